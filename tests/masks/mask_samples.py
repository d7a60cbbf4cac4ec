"""Small masks, and a source of masks taken as far as its class ids without Beam."""

import io
import json
import pickle
from functools import reduce
from operator import add
from types import SimpleNamespace

import numpy as np
from PIL import Image

from building import picture
from shardwright_transforms._images.masks import decode_mask
from shardwright_transforms._model.masks.handover import given_masks
from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._sources import open_source, scanning

VOC_COLOURS = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)]


def ids_of(number, classes=2, size=(24, 32)):
    """A rectangle of one class on class 0. Each number puts it elsewhere."""
    ids = np.zeros(size, np.uint8)
    top, left = 2 + number % 7, 3 + number // 7 % 12
    ids[top : top + 12, left : left + 14] = 1 + number % (classes - 1)
    return ids


def saved(pixels, kind="PNG", palette=None, **options):
    image, file = (
        pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels),
        io.BytesIO(),
    )
    if palette is not None:
        image.putpalette(np.array(palette, np.uint8).tobytes())
    image.save(file, kind, **options)
    return file.getvalue()


def pairs(image, mask, numbers=range(6)):
    """Files by name, from two patterns with `{}` for the number."""
    kinds = {"jpg": "JPEG", "tif": "TIFF"}

    def kind(name):
        ending = name.rpartition(".")[2].lower()
        return kinds.get(ending, ending.upper())

    files = {image.format(n): picture(n, kind(image)) for n in numbers}
    return files | {mask.format(n): saved(ids_of(n) * 255, kind(mask)) for n in numbers}


def scanned(source, previous=None, **options):
    """`masks` has each example's class ids, or None where it has no mask."""
    recipe = make_recipe(None, {"source": source, **options})
    reader = pickle.loads(
        pickle.dumps(open_source(recipe, previous=previous and previous.detected))
    )
    surveys = [reader.survey(chunk) for start in reader.starts() for chunk in reader.chunks(start)]
    parts = (scanning.Surveyed(reader, s.evidence, s.rows, s.carried_bytes) for s in surveys)
    whole = scanning.resolve(reduce(add, parts), recipe, {}, 0, 1)
    layout = whole.layout
    found = SimpleNamespace(masks={}, splits={}, labels={}, rejects={}, details={}, ignored={})
    found.layout, found.classes, found.doubts = layout, layout.classes, layout.doubts
    found.detected = json.loads(json.dumps({"source": reader.kind, "layout": layout.detected}))
    for block in (block for each in surveys for block in whole.source.read(each.chunk, layout)):
        rows = zip(
            block.names().to_pylist(), block.table.to_pylist(), given_masks(block), strict=True
        )
        for name, row, mask in rows:
            if row.get("reason"):
                (found.ignored if row.get("ignored") else found.rejects)[name] = row["reason"]
                found.details[name] = row.get("detail")
                continue
            found.splits[name], found.labels[name] = row.get("split"), row.get("label")
            found.masks[name] = mask and layout.mask_values.ids(decode_mask(mask.read()))[0]
    return found


def assert_paired(found, image, numbers=range(6), classes=2):
    for number in numbers:
        assert np.array_equal(found.masks[image.format(number)], ids_of(number, classes)), number
