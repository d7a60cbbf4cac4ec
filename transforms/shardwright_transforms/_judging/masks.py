"""Telling segmentation masks from photos, and stopping for masks that no image is paired with."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from statistics import median
from typing import NamedTuple

import numpy as np

from .. import _storage as storage
from .._errors import BadInput
from .._images import ImageOptions, stored_pixels
from .._images.masks import decode_mask
from .._model.observations import MASK_WORD, FileGroup, Observed
from .._model.source import Setting
from .findings import KEEP, Finding, command

LOSSLESS = (".png", ".gif", ".tif", ".tiff", ".bmp", ".pgm")
_THUMBNAIL = ImageOptions(size=(64, 64), filter="nearest", encoding="raw")
_MAX_SUSPECTS = 3
_MAX_PAIRS = 5
_MAX_COMPARED = 8
_FEW_CLASSES = 4
_MASK_COLOURS = 12
_NAMED_MASK_COLOURS = 32
_PHOTO_COLOURS = 16


class _Look(NamedTuple):
    size: tuple[int, int]
    colours: int  # how many cover nine tenths of it, which passes over JPEG's noise at edges
    blank: bool


def among_images(seen: Observed, setting: Setting) -> Iterator[Finding]:
    """Pixels are read only when names give cause, so ordinary class folders are read once."""
    for pairs, named in islice(_suspects(seen), _MAX_SUSPECTS):
        if are_masks(_paths(seen, pairs[:_MAX_PAIRS]), named=named):
            mask, photo = pairs[0]
            yield Finding(
                f"Files such as {mask} are masks: they have only a few colours, unlike {photo}. "
                f"They would be stored as examples of their own. {_as_masks(setting)} "
                f"{_without_masks(seen, setting, mask, photo)} {KEEP}",
                stops=True,
            )
            return


def _as_masks(setting: Setting) -> str:
    if setting.previous or setting.recipe.task:
        return "To read them as masks, build a new dataset with --task segment."
    return (
        "To read them as masks, give each the name of its image and name their folder with "
        "--masks, or give as SOURCE a CSV file with the columns image and mask."
    )


def _suspects(seen: Observed) -> Iterator[tuple[list[tuple[str, str]], bool]]:
    """Samples of (possible mask, photo), and whether the first is called a mask."""
    groups = seen.images.groups
    words = {key: set(MASK_WORD.findall("/".join(key).lower())) for key in groups}
    everywhere = set.intersection(*words.values()) if words else set()
    named = [key for key in groups if words[key] - everywhere]
    others = [groups[key] for key in groups if key not in named]
    for key in named if others else ():
        # `train_masks/1.png` belongs to `train_images/1.png`, and not to `test_images/1.png`.
        own = set(re.split(r"[\W_]", key[0]))
        near = sorted(others, key=lambda other: -len(own & set(re.split(r"[\W_]", other.names[0]))))
        paired = next(filter(None, map(groups[key].pairs, near)), None)
        largest = max(others, key=lambda group: group.size)
        yield paired or list(zip(groups[key].names, largest.names, strict=False)), True
    others = others[:_MAX_COMPARED]
    lossless = [group for group in others if group.names[0].lower().endswith(LOSSLESS)]
    for group in lossless if len(seen.classes) <= _FEW_CLASSES else ():
        paired = next((p for o in others if (p := _lighter_pairs(seen, group, o))), None)
        if paired:
            yield paired, False


def _lighter_pairs(seen: Observed, group: FileGroup, other: FileGroup) -> list[tuple[str, str]]:
    """Files with matching stems, unless both are PNG files of about the same size."""
    alike = group is not other and other.size <= 2 * group.size <= 4 * other.size
    pairs = group.pairs(other) if alike else []
    return pairs if pairs and is_lighter(_paths(seen, pairs)) else []


def is_lighter(pairs: list[tuple[str, str]]) -> bool:
    """False if the paths of (possible mask, photo) are PNG files of about the same size."""
    if not all(path.lower().endswith(".png") for path in pairs[0]):
        return True
    mine, theirs = (
        sum(found.size for path in paths if (found := storage.stat(path)))
        for paths in zip(*pairs[:2], strict=True)
    )
    return 2 * mine < theirs


def are_masks(
    pairs: Sequence[tuple[str | bytes, str | bytes]], *, named: bool, sure: bool = False
) -> bool:
    """By the pixels of some (possible mask, photo) pairs. Text is a path.

    `named` says that the first is called a mask, and `sure` that the second is called an image too.
    """
    masks = [_look(mask, is_mask=True, coarse=sure) for mask, _ in pairs]
    most = _NAMED_MASK_COLOURS if sure else _MASK_COLOURS
    flat = [look for look in masks if look and look.colours <= most]
    if 2 * len(flat) <= len(masks):
        return False
    if sure:
        return True
    photos = [_look(photo) for _, photo in pairs]
    richness = median(look.colours if look else 0 for look in photos)
    if richness < max(_PHOTO_COLOURS, 4 * median(look.colours for look in flat)):
        return False
    same_size = all(a.size == b.size for a, b in zip(masks, photos, strict=True) if a and b)
    return named or (same_size and not all(look.blank for look in flat))


def _paths(seen: Observed, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(seen.files.path(mask), seen.files.path(photo)) for mask, photo in pairs]


def _look(image: str | bytes, is_mask: bool = False, coarse: bool = False) -> _Look | None:
    """With `coarse`, colours that JPEG may have made of one count as one."""
    with suppress(BadInput, FileNotFoundError, PermissionError):  # the build will reject it
        data = storage.read(image) if isinstance(image, str) else image
        pixels, source = stored_pixels(data, _THUMBNAIL)
        pixels = pixels // 16 if coarse and source.source_format == "jpeg" else pixels
        counts = np.unique(pixels.reshape(-1, 3) @ (1 << 16, 1 << 8, 1), return_counts=True)[1]
        colours = int(np.searchsorted(np.sort(counts)[::-1].cumsum(), 0.9 * counts.sum())) + 1
        # Small ids in 16 bits all look black.
        blank = len(counts) == 1 and not (is_mask and np.ptp(decode_mask(data).values))
        return _Look((source.source_height, source.source_width), colours, blank)
    return None


def _without_masks(seen: Observed, setting: Setting, mask: str, photo: str) -> str:
    *theirs, mask_file = mask.split("/")
    *ours, photo_file = photo.split("/")
    fork = next((n for n, name in enumerate(ours) if theirs[n : n + 1] != [name]), None)
    if fork is not None:
        # The folders above the fork may be splits or classes, and then all of them are wanted.
        paths = [folder.split("/") for folder, _ in seen.images.groups]
        above = [
            "*" if any(p[n : n + 1] != [ours[n]] for p in paths) else ours[n] for n in range(fork)
        ]
        pattern = "/".join([*above, ours[fork], *["**"] * ("*" in above)])
        labelled = bool(seen.classes) and ours[fork] not in seen.classes
    elif (ending := photo_file.rpartition(".")[2]) != mask_file.rpartition(".")[2]:
        pattern, labelled = f"**/*.{ending}", len(seen.classes) > 1
    else:
        return "To store the photos alone, move the masks out of the source."
    options = [] if labelled else ["--unlabelled"]
    build = command(setting, seen.files.path(pattern), *options, stops=True)
    return f"To store the photos alone, run {build}."
