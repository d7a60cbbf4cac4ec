"""Finding the rules that pair images with masks, from a sample of names and of pixels."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from ..._errors import DataError
from ..._judging.masks import LOSSLESS, are_masks, is_lighter
from ..._model.observations import mentions_masks
from ..._model.wording import some
from .rules import (
    File,
    Rule,
    Side,
    is_split_folder,
    match,
    pairs_among,
    parts_of,
    split_hint,
    splits_agree,
)

_MAX_SEEDS = 400
_SEEDS_PER_FOLDER, _TRIES_PER_FOLDER = 8, 64
_MAX_RULES = 24
_MAX_UNNAMED_RULES = 4
_FEW_NAMESAKES, _MAX_NAMESAKES = 9, 400
_LOOKED_AT = 5
_LEAST_PAIRED_SHARE = 0.3
_WORD = r"[a-z][a-z0-9]*"
# What may follow, or precede, the part of a name that an image shares with its mask.
_SUFFIX = re.compile(rf"(?:[-_. ]+{_WORD}|(?<=[0-9])[a-z]+)$")
_PREFIX = re.compile(r"[a-z]+(?:[-_. ]+|(?=[0-9]))")
_PHOTO_WORD = re.compile(
    r"image|img|photo|(?<![a-z])(?:pics?|rgb|raw|inputs?|frames?|originals?|sat|data|x)(?![a-z])"
)
# Beside a set of class masks, these hold something else.
_LESSER = re.compile(r"object|inst|panoptic|colou?r|rgb|vis|overlay|depth|part")


class Found(NamedTuple):
    rules: tuple[Rule, ...] = ()
    is_named: bool = True  # whether names say that they are masks, and not only pixels


def discover(
    files: list[File], path_of: Callable[[str], str], known: Sequence[Rule], is_asked: bool
) -> Found:
    """The `known` rules, and any for files that those leave over.

    `is_asked` says that an option has asked for masks, so that less evidence will do.
    """
    files = [file for file in files if not (known and match(file, known))]
    rules, is_named, unnamed = list(known), True, 0
    taken: dict[str, Rule] = {}  # by image
    for rule, pairs in _candidates(files, is_asked):
        if any(
            _is_mask_under(File(pairs[0][1]), [each]) for each in rules if each.mask != rule.mask
        ):
            continue
        declared, named = files[0].is_mask is not None, _is_named(rule)
        rivals = {taken[image] for image, _ in pairs if image in taken}
        if rivals and _is_lesser(rule) > min(map(_is_lesser, rivals)):
            continue
        paths = [(path_of(mask), path_of(image)) for image, mask in pairs[:_LOOKED_AT]]
        if not (declared or named or is_asked):
            unnamed += 1
            if unnamed > _MAX_UNNAMED_RULES or not is_lighter(paths):
                continue
        is_said = declared or (named and is_asked)
        if not (is_said or are_masks(paths, named=named, sure=named and _shows_photos(rule))):
            continue
        if rivals:
            sets = some(sorted(each.mask.pattern() for each in (*rivals, rule)), shown=str)
            raise DataError(
                f"The images have several sets of masks: {sets}. Name one with --masks, as a "
                "folder or a pattern. An image takes one mask, with a value for each class."
            )
        rules.append(rule)
        taken |= dict.fromkeys(pairs_among(files, [rule]), rule)
        is_named &= named or declared
    plain = is_asked or bool(known) or any(_is_named(r) and _shows_photos(r) for r in rules)
    if not plain and len(taken) < _LEAST_PAIRED_SHARE * _images_among(files, rules):
        return Found()
    return Found(tuple(rules), is_named)


def _candidates(files: list[File], is_asked: bool) -> list[tuple[Rule, list[tuple[str, str]]]]:
    """Rules with some of their (image, mask) pairs. The likeliest come first."""
    keys = {file: _keys(parts_of(file.name)[1].lower()) for file in files}
    by_key = defaultdict(list)
    for file in files:
        for key in keys[file]:
            by_key[key].append(file)
    namesakes = {file: max(len(by_key[key]) for key in keys[file] or [""]) for file in files}
    sharing = [file for file in files if namesakes[file] > 1]
    named = {f for f in sharing if (mentions_masks(f.name) if f.is_mask is None else f.is_mask)}
    # Where many folders have the same names, they are classes.
    unnamed = [
        file
        for file in sharing
        if file.is_mask is None and file not in named and namesakes[file] <= _FEW_NAMESAKES
        if is_asked or file.name.lower().endswith(LOSSLESS)
    ]
    votes: dict[Rule, list[tuple[str, str]]] = defaultdict(list)
    seeds, tries = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for mask in (*sorted(named), *unnamed):
        kind = mask.name.rpartition("/")[0], os.path.splitext(mask.name)[1]
        tries[kind] += 1
        is_wanted = seeds[kind] < _SEEDS_PER_FOLDER and tries[kind] <= _TRIES_PER_FOLDER
        if is_wanted and (found := _image_for(mask, by_key)):
            seeds[kind] += 1
            votes[found[0]].append((found[1], mask.name))
            if seeds.total() == _MAX_SEEDS:
                break
    likely = [rule for rule in votes if len(votes[rule]) > 1 or _is_named(rule) or is_asked]
    likely.sort(key=lambda rule: (_is_lesser(rule), not _is_named(rule), -len(votes[rule]), rule))
    return [(rule, votes[rule]) for rule in likely[:_MAX_RULES]]


def _keys(stem: str) -> list[str]:
    """The stem, and what is left of it without some words at its ends. The longest come first."""
    keys = [stem]
    while len(keys) < 4 and (suffix := _SUFFIX.search(keys[-1])) and suffix.start():
        keys.append(keys[-1][: suffix.start()])
    keys += [key[found.end() :] for key in keys if (found := _PREFIX.match(key))]
    # In a folder for each example, the files may be called just `image` and `mask`.
    return [*sorted(filter(None, keys), key=len, reverse=True), *[""] * stem.isalpha()]


def _image_for(mask: File, by_key: dict[str, list[File]]) -> tuple[Rule, str] | None:
    """The nearest file with a like name. None if several are as likely."""
    folders, stem, _ = parts_of(mask.name)
    options = []
    for key in _keys(stem.lower()):
        near = (f for f in by_key[key] if key or parts_of(f.name)[0] == folders)
        for image in islice(near, _MAX_NAMESAKES):
            if image != mask and not image.is_mask and splits_agree(image.name, mask.name):
                rule, apart = _rule_for(image.name, mask.name, key)
                is_other_mask = _is_named(Rule(Side(), rule.image)) and not _shows_photos(rule)
                if mask.is_mask or not (is_other_mask or _shares_mask_word(image, mask, rule)):
                    other_split = split_hint(image.name) != split_hint(mask.name)
                    rank = -len(key), other_split, apart, not _shows_photos(rule)
                    options.append((rank, rule, image.name))
    # `rgb/1.png` is the image rather than `depth/1.png`, also if that lies nearer.
    best = sorted([each for each in options if _shows_photos(each[1])] or options)[:2]
    if not best or (len(best) > 1 and best[0][0] == best[1][0] and best[0][1] != best[1][1]):
        return best[0][1:] if best and (mask.is_mask or _shows_photos(best[0][1])) else None
    return best[0][1:]


def _shares_mask_word(image: File, mask: File, rule: Rule) -> bool:
    """Whether both are annotations, as `gtFine/1_color.png` and `gtFine/1_ids.png`."""
    own = [parts_of(file.name)[1] for file in (image, mask)]
    return all(map(mentions_masks, own)) and not (_shows_photos(rule) or _is_plain(rule.image))


def _is_plain(side: Side) -> bool:
    return not (side.prefix or side.suffix)


def _rule_for(image: str, mask: str, key: str) -> tuple[Rule, int]:
    """The rule that pairs two files, and how many folders lie between them."""
    (ours, stem, ending), (theirs, mask_stem, mask_ending) = parts_of(image), parts_of(mask)
    while ours and theirs and (ours[0] == theirs[0] or ours[-1] == theirs[-1]):
        kept = slice(1, None) if ours[0] == theirs[0] else slice(-1)
        ours, theirs = ours[kept], theirs[kept]
    first, second = (
        Side(_own_folders(folders, is_mask), *_around(text.lower(), key))
        for is_mask, (folders, text) in enumerate([(ours, stem), (theirs, mask_stem)])
    )
    if first.folders == second.folders and ours != theirs:
        first, second = first._replace(folders=ours), second._replace(folders=theirs)
    if first == second:
        first, second = first._replace(ending=""), second._replace(ending=mask_ending)
        first = first._replace(ending=ending) if ending == mask_ending else first
    return Rule(first, second), len(ours) + len(theirs)


def _around(stem: str, key: str) -> tuple[str, str]:
    before, _, after = stem.partition(key) if key else ("", "", stem)
    return before, after


def _own_folders(folders: tuple[str, ...], is_mask: int) -> tuple[str, ...]:
    """Less those of splits, and for images those of classes, so that one rule serves them all."""
    while len(folders) > 1 and (is_split_folder(folders[0]) or is_split_folder(folders[-1])):
        folders = folders[1:] if is_split_folder(folders[0]) else folders[:-1]
    named = [n for n, name in enumerate(folders) if _PHOTO_WORD.search(name.lower())]
    return folders[: named[-1] + 1] if named and not is_mask else folders


def _is_named(rule: Rule) -> bool:
    return mentions_masks(rule.mask.pattern())


def _shows_photos(rule: Rule) -> bool:
    """Whether the images' names say nothing else than that they are images."""
    side = rule.image
    words = _PHOTO_WORD.search(side.pattern().lower()) and not mentions_masks(side.pattern())
    return bool(words) or (_is_plain(side) and all(map(is_split_folder, side.folders)))


def _is_lesser(rule: Rule) -> bool:
    return _LESSER.search(rule.mask.pattern().lower()) is not None


def _is_mask_under(file: File, rules: Sequence[Rule]) -> bool:
    return (found := match(file, rules)) is not None and found.is_mask


def _images_among(files: list[File], rules: Sequence[Rule]) -> int:
    """Those that should have a mask. A test split often has none."""
    return sum(not _is_mask_under(f, rules) and split_hint(f.name) != "test" for f in files)
