"""Boxes and instance masks lie on their rectangles, whatever is done to the image."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pytest

from detection.painted import COLOURS, as_file, bounds, paint, painted_area, unturned
from shardwright_transforms._images import Geometry, ImageOptions, convert, decode_stored, glance
from shardwright_transforms._images.jpeg import shrink_factor
from shardwright_transforms._images.jpeg_segments import read_header
from shardwright_transforms._model.objects import masks
from shardwright_transforms._model.objects.columns import ANNOTATION, CORNERS
from shardwright_transforms._model.objects.placing import Placer

FITS = ("stretch", "crop", "pad", "inside", None)


def rectangles(random, height, width):
    """One in each third of the width, so that a crop cuts some and leaves others out."""
    boxes = {}
    for third, name in enumerate(COLOURS):
        left, right = (third + random.uniform([0.05, 0.65], [0.3, 0.95])) * width / 3
        top, bottom = random.uniform([0, 0.6], [0.35, 1]) * height
        boxes[name] = tuple(map(int, (left, top, right, bottom)))
    return boxes


def annotation_of(pixels, relative, declares, run_lengths):
    height, width = pixels.shape[:2]
    objects = []
    for name in COLOURS:
        corners = bounds(painted_area(pixels, name)) / ((width, height) * 2 if relative else 1)
        outline = json.dumps([corners[[0, 1, 2, 1, 2, 3, 0, 3]].tolist()])
        if run_lengths:
            outline = masks.as_outline(painted_area(pixels, name))
        objects.append(dict(zip(CORNERS, corners, strict=True), name=name, outline=outline))
    size = {"height": height, "width": width} if declares else {}
    return {"objects": objects, "relative": relative, **size}


@pytest.mark.parametrize("is_large", [False, True], ids=["small", "shrinks in decoding"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_and_masks_lie_on_their_rectangles(orientation, is_large):
    random = np.random.default_rng([orientation, is_large])
    sides = random.integers([1001, 1400], [1200, 1600]) if is_large else random.integers(60, 200, 2)
    height, width = random.permutation(sides + np.array([0, 7])).tolist()
    pixels = paint((height, width), rectangles(random, height, width))
    file = as_file(pixels, orientation, "JPEG" if is_large or orientation % 2 else "PNG")
    frames = {"upright": pixels, "stored": unturned(pixels, orientation)}
    annotations = {
        frame: [annotation_of(seen, *(random.random(3) < 0.5).tolist()) for _ in range(2)]
        for frame, seen in frames.items()
    }
    for fit in FITS[:-1] if is_large else FITS:
        size = fit and tuple(random.integers(24, 100, 2).tolist())
        options = ImageOptions(size, fit or "stretch", encoding="png")
        assert not is_large or shrink_factor(read_header(file), options) > 1
        converted = convert(file, options)
        assert glance(file, options)[4:6] == converted[4:6] == (height, width)
        stored = decode_stored(converted.data, 3)
        geometry = Geometry.of(height, width, converted.orientation, options)
        assert geometry.canvas == stored.shape[:2]
        for frame, annotation in itertools.product(frames, range(2)):
            given = annotations[frame][annotation]
            size_tells = "height" in given and orientation > 4
            placer = Placer(None if size_tells or frame == "upright" else frame, masks=True)
            placed, outlines, *_ = placer.place(pa.array([given], ANNOTATION), [geometry])
            check(stored, placed[0].as_py(), outlines[0].as_py(), geometry)


def check(stored, placed, outlines, geometry):
    found = {
        each["name"]: (each, held) for each, held in zip(placed["objects"], outlines, strict=True)
    }
    dropped = [note["label"] for note in placed["notes"] if note["action"] == "dropped"]
    assert sorted([*found, *dropped]) == sorted(COLOURS)
    for name in COLOURS:
        seen = bounds(painted_area(stored, name))
        if name not in found:
            assert seen is None
            continue
        each, held = found[name]
        box = np.array([each[corner] for corner in CORNERS]) * (stored.shape[1::-1] * 2)
        mask = decode_stored(masks.as_png(held, geometry), 1)[..., 0]
        assert mask.shape == stored.shape[:2]
        assert set(np.unique(mask)) <= {0, 1}
        assert each["area"] == pytest.approx(np.prod(box[2:] - box[:2]), rel=1e-3)
        if min(box[2:] - box[:2]) >= 1:  # a crop may leave a sliver that no pixel shows
            np.testing.assert_allclose(box, seen, atol=1)
            np.testing.assert_allclose(bounds(mask), seen, atol=1)


def test_a_mask_gets_no_id_that_its_source_lacks():
    ids = np.random.default_rng(0).choice(np.array([0, 7, 200], np.uint8), (37, 53))
    for fit in FITS[:-1]:
        moved = Geometry.of(37, 53, 1, ImageOptions((80, 64), fit)).mask(ids)
        assert set(np.unique(moved)) == {0, 7, 200} | ({255} if fit == "pad" else set())
