"""Two small datasets whose right values are known, for the tests of what reads them.

Every image is 64 high and 128 wide. It is stored at half that size, with 16 rows of padding above
and below, so (x, y) in the source is (x / 2, y / 2 + 16) in the record.
"""

import json

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from building import picture, put
from report_pages import MARKUP

OPTIONS = {"size": 64, "fit": "pad", "split": "none", "encoding": "png", "workers": 1}
CAT, OTHER, UNUSED = 3, 7, 9
# By the image's id: each object's category, x, y, width, height and whether it is a crowd.
OBJECTS = {
    11: [(CAT, 16, 8, 48, 32, 0), (OTHER, 80, 16, 32, 40, 1)],
    12: [(CAT, 96, 32, 64, 16, 0), (CAT, 10, 10, 0, 8, 0)],  # past the edge, and of no area
    13: [],
    14: [(CAT, 0, 0, 128, 64, 0)],
}


@pytest.fixture(scope="session")
def detection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detection")
    names = {n: f"{MARKUP if n == 12 else n}.png" for n in OBJECTS}
    annotations = [
        {
            "id": image * 10 + number,
            "image_id": image,
            "category_id": category,
            "bbox": [x, y, w, h],
            "iscrowd": crowd,
            "segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]],
        }
        for image, objects in OBJECTS.items()
        for number, (category, x, y, w, h, crowd) in enumerate(objects)
    ]
    categories = {CAT: "cat", OTHER: MARKUP, UNUSED: "unicorn"}
    coco = {
        "images": [{"id": n, "file_name": names[n], "height": 64, "width": 128} for n in names],
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
    }
    files = {f"images/{name}": picture(n, "PNG", (64, 128)) for n, name in names.items()}
    source = put(folder / "in", files | {"instances.json": json.dumps(coco).encode()})
    return sw.build(source, folder / "out", instance_masks=True, **OPTIONS)


@pytest.fixture(scope="session")
def segmentation(tmp_path_factory):
    """Mask N has class 1 in its first 16 (N + 1) columns. The last also has a corner of class 2."""
    folder = tmp_path_factory.mktemp("segmentation")
    source = put(folder / "in", {f"images/{n}.png": picture(n, "PNG", (64, 128)) for n in range(4)})
    (source / "masks").mkdir()
    for number in range(4):
        ids = np.zeros((64, 128), np.uint8)
        ids[:, : 16 * (number + 1)] = 1
        ids[:16, -16:] = 2 * (number == 3)
        Image.fromarray(ids).save(source / f"masks/{number}.png")
    return sw.build(source, folder / "out", **OPTIONS)
