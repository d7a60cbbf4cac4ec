"""Public detection datasets, built with no option but the size, and held to other readers."""

import numpy as np
import pytest
from pycocotools.coco import COCO

import shardwright as sw
from building import manifest_of, sizes_of
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.protos import Example


@pytest.fixture(scope="module")
def built(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")

    def build(name):
        if not (folder / name).exists():
            sw.build(data / "annotated" / name, folder / name, size=32, workers=1)
        return sw.open(folder / name)

    return build


def records_of(dataset):
    return [record for split in dataset.splits for record in dataset.records(split)]


@pytest.mark.parametrize(
    ("name", "images", "objects"),
    [
        ("coco", 16, 197),
        ("csv", 40, 44),
        ("roboflow", {"validation": 58, "test": 29}, [386, 376]),
        ("yolo", {"train": 32, "validation": 16}, [209, 111]),
    ],
)
def test_counts(built, name, images, objects):
    dataset = built(name)
    manifest, sizes = manifest_of(dataset), sizes_of(dataset)
    counts = [sum(manifest["annotations"]["objects"][split]) for split in sizes]
    if isinstance(images, int):
        sizes, counts = sum(sizes.values()), sum(counts)
    assert (sizes, counts) == (images, objects)


def test_voc(built):
    dataset = built("voc")
    assert sizes_of(dataset) == {"train": 205, "validation": 87, "test": 72}
    counts = manifest_of(dataset)["annotations"]
    assert (counts["read"], counts["written"], counts["dropped"]) == (4888, 4886, {"no-area": 2})
    totals = np.sum(list(counts["objects"].values()), axis=0).tolist()
    expected = {"background": 0, "Platelets": 361, "RBC": 4153, "WBC": 372}
    assert dict(zip(dataset.classes, totals, strict=True)) == expected


def test_the_table_gives_the_boxes_that_its_author_wrote(built, data):
    ours = {record["source_id"].decode(): record["boxes"] for record in records_of(built("csv"))}
    batches = read_file(str(data / "containers/raccoon.record"))
    theirs = [Example.FromString(each).features.feature for batch in batches for each in batch]
    assert len(theirs) == len(ours) == 40
    for record in theirs:
        name = record["image/filename"].bytes_list.value[0].decode()
        size = [record[f"image/{side}"].int64_list.value[0] for side in ("height", "width")] * 2
        corners = ("ymin", "xmin", "ymax", "xmax")
        boxes = np.transpose([record[f"image/object/bbox/{c}"].float_list.value for c in corners])
        np.testing.assert_allclose(ours[f"images/{name}"] * size, boxes * size, atol=1)


def test_coco_gives_what_pycocotools_reads(built, data):
    coco = COCO(data / "annotated/coco/instances_train2017_small.json")
    dataset = built("coco")
    assert list(dataset.classes[1:]) == [each["name"] for each in coco.cats.values()]
    records = records_of(dataset)
    assert sorted(int(record["image_id"]) for record in records) == sorted(coco.imgs)
    for record in records:
        image = coco.imgs[int(record["image_id"])]
        objects = coco.imgToAnns[image["id"]]
        x, y, width, height = np.reshape([each["bbox"] for each in objects], (-1, 4)).T
        scale = [image["height"], image["width"]] * 2
        assert record["source_id"].decode().endswith(image["file_name"])
        expected = np.stack([y, x, y + height, x + width], axis=1)
        np.testing.assert_allclose(record["boxes"] * scale, expected, atol=0.02)
        names = [coco.cats[each["category_id"]]["name"] for each in objects]
        assert [dataset.classes[label] for label in record["labels"]] == names
        assert record["is_crowd"].tolist() == [each["iscrowd"] for each in objects]
