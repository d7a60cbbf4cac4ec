"""Masks lie on their images, through every orientation and fit."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from images.image_samples import exif
from masks.mask_samples import saved
from shardwright_transforms._images import Geometry, ImageOptions, stored_pixels
from shardwright_transforms._images.masks import decode_mask
from shardwright_transforms._model.masks.handover import GivenMask
from shardwright_transforms._model.masks.table import ValueTable
from shardwright_transforms._steps.masks import MaskStep

# The source has the ids 0, 3 and 9. A blend of them would be one of the others.
TABLE = ValueTable({n: str(n) for n in (0, 3, 9)}, tuple(map(str, range(10))))
COLOURS = np.zeros((10, 3), np.uint8)
COLOURS[[0, 3, 9]] = [(0, 0, 255), (255, 0, 0), (0, 255, 0)]


def turned(pixels, orientation):
    """By Pillow, and so not by the code under test."""
    image = Image.fromarray(pixels)
    image.getexif()[0x0112] = orientation
    return np.asarray(ImageOps.exif_transpose(image))


def is_near_an_edge(ids):
    padded = np.pad(ids, 1, "edge")
    rows, columns = ids.shape
    shifts = [padded[y : y + rows, x : x + columns] for y in range(3) for x in range(3)]
    return np.ptp(shifts, axis=0) > 0


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**16),
    size=st.tuples(st.integers(24, 64), st.integers(24, 64)),
    large=st.booleans(),
    frame=st.sampled_from(["upright", "stored", "own tag"]),
)
def test_each_mask_lies_on_its_rectangles(seed, size, large, frame):
    rng = np.random.default_rng(seed)
    sides = rng.integers(560, 700, 2) if large else rng.integers(64, 100, 2)
    ids = np.zeros(sides, np.uint8)
    for number, left in ((3, 0.05), (9, 0.55)):
        top, bottom = (
            np.array([rng.uniform(0.05, 0.4), rng.uniform(0.6, 0.95)]) * sides[0]
        ).astype(int)
        start, stop = (
            (left + np.array([rng.uniform(0, 0.1), rng.uniform(0.3, 0.4)])) * sides[1]
        ).astype(int)
        ids[top:bottom, start:stop] = number
    for orientation in range(1, 9):
        photo = saved(COLOURS[ids], "JPEG", quality=95, subsampling=0, exif=exif(orientation))
        mask = {
            "upright": lambda n: saved(turned(ids, n)),
            "stored": lambda _: saved(ids),
            "own tag": lambda n: saved(ids, exif=exif(n)),
        }[frame](orientation)
        for fit in ("stretch", "crop", "pad", "inside"):
            options = ImageOptions(size, fit, encoding="raw")
            pixels, image = stored_pixels(photo, options)
            geometry = Geometry.of(
                image.source_height, image.source_width, image.orientation, options
            )
            step = MaskStep(TABLE, options, "stored" if frame == "stored" else None)
            stored = decode_mask(step.convert(GivenMask(None, mask), geometry).data).values
            painted = np.where(pixels.any(axis=2), np.array([3, 9, 0])[pixels.argmax(axis=2)], 255)
            assert set(np.unique(stored)) <= {0, 3, 9, 255}
            assert np.array_equal(stored == 255, painted == 255)
            assert (stored == painted)[~is_near_an_edge(painted)].all()
            assert (stored == painted).mean() > 0.9
