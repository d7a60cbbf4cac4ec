"""Pictures with painted rectangles, so that a test can see where a box should be."""

import io

import numpy as np
from PIL import Image, ImageOps

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
# What makes the stored pixels of an upright picture, for each EXIF orientation.
_UNDO = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def paint(size, boxes, shade=0):
    """`boxes` has xmin, ymin, xmax and ymax by colour. They must not overlap."""
    pixels = np.full((*size, 3), shade, np.uint8)
    for name, (left, top, right, bottom) in boxes.items():
        pixels[top:bottom, left:right] = COLOURS[name]
    return pixels


def unturned(pixels, orientation):
    image = Image.fromarray(pixels)
    return np.asarray(image.transpose(_UNDO[orientation]) if orientation > 1 else image)


def as_file(pixels, orientation=1, kind="PNG"):
    """A file that a viewer shows as these pixels."""
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    image = Image.fromarray(unturned(pixels, orientation))
    image.save(file, kind, exif=exif, quality=95, subsampling=0, compress_level=1)
    assert ImageOps.exif_transpose(Image.open(file)).size == pixels.shape[1::-1]
    return file.getvalue()


def painted_area(pixels, name):
    return pixels[..., list(COLOURS).index(name)] > 127


def bounds(mask):
    """xmin, ymin, xmax and ymax of what is set, or None."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]) if len(rows) else None


def in_pixels(record):
    """A record's boxes as xmin, ymin, xmax and ymax."""
    height, width = record["image"].shape[:2]
    return record["boxes"][:, [1, 0, 3, 2]] * (width, height, width, height)


def assert_on_rectangles(record):
    """Every painted rectangle has its box, and any mask, within a pixel."""
    image, names = record["image"], [name.decode() for name in record["class_names"]]
    assert sorted(names) == sorted(name for name in COLOURS if painted_area(image, name).any())
    for number, (name, box) in enumerate(zip(names, in_pixels(record), strict=True)):
        seen = bounds(painted_area(image, name))
        np.testing.assert_allclose(box, seen, atol=1.001)
        if "masks" in record:
            assert record["masks"].shape == (len(names), *image.shape[:2])
            np.testing.assert_allclose(bounds(record["masks"][number]), seen, atol=1)


def row_of(number, size=(60, 90), orientation=1, masks=False):
    """A row for `build`. Every fourth has no objects, and every fifth a blue one."""
    boxes = {"red": (4 + number % 7, 6, 36, 26), "green": (50, 32, 70 + number % 9, 54)}
    boxes |= {} if number % 5 else {"blue": (40, 2, 62, 20)}
    boxes = boxes if number % 4 != 3 else {}
    pixels = paint(size, boxes, shade=number % 100)
    row = {"image": as_file(pixels, orientation), "source_id": f"photos/{number}.png"}
    row |= {"boxes": list(boxes.values()), "labels": list(boxes)}
    return row | ({"masks": [painted_area(pixels, name) for name in boxes]} if masks else {})


def all_records(dataset):
    return [record for split in dataset.splits for record in dataset.records(split)]
