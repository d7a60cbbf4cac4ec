"""Boxes whose files are on a store."""

import pytest

from boxes.box_sources import coco, images, scan, voc
from building import put
from store_servers import upload

pytestmark = pytest.mark.slow

SOURCES = {
    "coco": {"annotations/instances.json": coco({"a b.jpg": [(3, 1, 2, 3, 4)]})},
    "voc": {"xml/a b.xml": voc(("cat", 1, 2, 3, 4)), "ImageSets/Main/train.txt": b"a b"},
    "yolo": {"labels/a b.txt": b"0 0.5 0.5 1 1", "d.yaml": b"train: ../images\nnames: [cat]"},
    "table": {"boxes.csv": b"file,class,x1,y1,x2,y2\na b.jpg,cat,1,2,3,4\n"},
}


def test_a_store_gives_what_a_folder_gives(bucket, tmp_path):
    for name, files in SOURCES.items():
        folder = put(tmp_path / name, files | images("images/a b.jpg"))
        local, remote = scan(folder), scan(upload(folder, f"{bucket}/{name}"))
        assert [box[0] for box in local.boxes["images/a b.jpg"]] == ["cat"]
        assert (remote.boxes, remote.messages, remote.ignored) == (local.boxes, (), {})
    for path in ("coco/annotations/instances.json", "yolo/d.yaml"):
        assert list(scan(f"{bucket}/{path}").rows) == ["images/a b.jpg"]
