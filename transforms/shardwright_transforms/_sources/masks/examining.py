"""What every source of masks does: look at each mask, settle the classes, and label its image."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import BadInput
from ..._images.masks import decode_mask
from ..._model.hashing import fingerprint, mix
from ..._model.labels import label_text
from ..._model.masks.choosing import NameFile, choose_table
from ..._model.masks.contents import AllContents, Contents, contents_of
from ..._model.masks.handover import MASK, MASK_DATA, MASK_PATH, from_bytes
from ..._model.masks.table import ValueTable
from ..._model.recipe import Recipe
from ..._model.references import References
from ..._model.source import Layout, Setting
from ..._runtime.arrays import numbers
from ..._splitting.kept_classes import check_kept_classes
from ..._storage.mounts import direct_path
from ..image_files import read_input

Given = str | bytes | None  # a path, or the bytes of a file or an array


class Examined(NamedTuple):
    """One mask, or with a `reason` why it cannot be used."""

    contents: Contents | None = None
    mark: str = ""  # its fingerprint
    reason: str | None = None
    detail: str | None = None


def examine(masks: Sequence[Given], max_pixels: int | None) -> list[Examined | None]:
    def one(mask: Given) -> Examined | None:
        if mask is None:
            return None
        try:
            data = read_input(mask) if isinstance(mask, str) else mask
            pixels = decode_mask(from_bytes(data), max_pixels)
            mark = fingerprint(data).hex()
            return Examined(contents_of(pixels), mark)
        except BadInput as error:
            name = f" {storage.basename(mask)}" if isinstance(mask, str) else ""
            reason = "no-mask" if error.reason == "missing" else "bad-mask"
            return Examined(reason=reason, detail=f"its mask{name}: {error.detail}")

    near = next((mask for mask in masks if isinstance(mask, str)), ".")
    return list(storage.overlapped(one, masks, near=near))


def to_texts(examined: Iterable[Examined | None]) -> list[str]:
    """For the way from the survey to `read`. Each is one line."""
    return list(map(json.dumps, examined))


def from_texts(texts: Iterable[str]) -> list[Examined | None]:
    rows = map(json.loads, texts)
    return [row and Examined(row[0] and Contents(*row[0]), *row[1:]) for row in rows]


def all_contents(examined: Iterable[Examined | None]) -> AllContents:
    return AllContents.of(each.contents for each in examined if each and each.contents)


def without_labels(recipe: Recipe, *dropped: str) -> Recipe:
    """The options by which a table or records are read, apart from their masks."""
    unset = dict.fromkeys(["task", "label_column", "classes", "keep_classes"])
    hidden = {"unlabelled": True, "drop_columns": (*recipe.drop_columns, *dropped)}
    return recipe.model_copy(update=unset | hidden | {"label_as_id": False})


def with_classes(layout: Layout, seen: AllContents, names: NameFile, setting: Setting) -> Layout:
    """The layout of the images, with masks as their label."""
    earlier = setting.previous["masks"] if setting.previous else None
    table, offered, detected, warnings, doubts, present = choose_table(
        seen, setting.recipe, names, earlier
    )
    if setting.recipe.keep_classes:
        check_kept_classes(setting.recipe.keep_classes, offered)
    return replace(
        layout,
        features=(*layout.features, MASK),
        task="segment",
        classes=table.classes,
        has_class_ids=True,
        warnings=(*layout.warnings, *warnings),
        doubts=(*layout.doubts, *doubts),
        detected=layout.detected | {"masks": detected},
        mask_values=table,
        mask_classes=present,
    )


def with_masks(
    references: References,
    masks: Sequence[Given],
    examined: Sequence[Examined | None],
    layout: Layout,
    setting: Setting,
) -> References:
    """With each mask's classes as the label, and with what `Convert` needs to read it again."""
    table = layout.mask_values
    assert table is not None
    labels, marks, reasons, details = zip(
        *(_outcome(each, table) for each in examined), strict=True
    )
    paths = [
        mask if isinstance(mask, str) and label else None
        for mask, label in zip(masks, labels, strict=True)
    ]
    if setting.mounts:
        paths = [path and direct_path(path) for path in paths]
    held = [m if isinstance(m, bytes) and n else None for m, n in zip(masks, labels, strict=True)]
    hashes = np.array(marks, np.uint64)
    frame = (None, "upright", "stored").index(setting.recipe.annotation_frame)
    own = references.reason.to_pylist(), references.detail.to_pylist()
    return references.replace(
        label=list(labels),
        annotation_hash=hashes,
        metadata_hash=mix(mix(numbers(references.metadata_hash), hashes), frame),
        reason=[first or second for first, second in zip(own[0], reasons, strict=True)],
        detail=[d if first else second for first, d, second in zip(*own, details, strict=True)],
    ).carrying(
        {
            MASK_PATH: pa.array(paths, pa.string()),
            MASK_DATA: pa.array(held, pa.large_binary()),
        }
    )


def _outcome(
    mask: Examined | None, table: ValueTable
) -> tuple[str | None, int, str | None, str | None]:
    """The label, a hash of all that decides the stored mask, and any reason and detail."""
    if mask is None or mask.contents is None:
        return None, 0, mask and mask.reason, mask and mask.detail
    try:
        names = table.names_in(mask.contents)
    except BadInput as error:
        return None, 0, error.reason, error.detail
    mark = int.from_bytes(fingerprint(json.dumps([mask.mark, names]).encode())[:8])
    return label_text(filter(None, names)), mark, None, None
