"""Folders that were taken for classes, and look like something else."""

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain, pairwise

from .._model.observations import Observed, names_no_class
from .._model.recipe.amounts import everyday_splits, split_and_affix
from .._model.source import Setting
from .._model.wording import some
from .findings import KEEP, Finding, command

_SHARD = re.compile(r"(?:(?:data|images?|img)[ _-]?)?(?:part|shard|chunk|batch|fold)[ _-]?\d+")
_INPUTS = re.compile(r"(?:jpe?g)?(?:images?|imgs?)|inputs?|rgb")
_SPLIT = "training|train|validation|valid|val|dev|testing|test"
_SPLIT_AT_AN_END = re.compile(rf"(?P<first>{_SPLIT}).+|.+?(?P<last>{_SPLIT})", re.IGNORECASE)
_STRAY_IMAGES = 5


def not_classes(seen: Observed, setting: Setting) -> Iterator[Finding]:
    """The first explanation that fits."""
    if seen.class_folders:
        # With --group-by, the folders inside a class are likely its groups.
        nested = () if setting.recipe.group_by else _nested(seen)
        found = chain(
            _splits(seen, setting),
            _splits_inside(seen, setting),
            _pairs(seen),
            nested,
            _shards(seen),
        )
        if first := next(found, None):
            yield first._replace(message=f"{first.message} {KEEP}")


def _splits(seen: Observed, setting: Setting) -> Iterator[Finding]:
    parts = {name: found for name in sorted(seen.classes) if (found := split_and_affix(name))}
    affixes = [affix for _, affix in set(parts.values())]
    if names := [name for name, (_, affix) in parts.items() if affixes.count(affix) > 1]:
        stops = len(names) == len(seen.classes)
        top = min(path[:-1] for path in seen.class_folders if path[-1] in names)
        what, (patterns, options) = "splits and classes", _by_split_and_class(names, seen.classes)
        if not patterns:
            what, patterns = "splits", _a_split_each(names)
        paths = {split: seen.files.path("/".join([*top, each])) for split, each in patterns.items()}
        source = paths.pop(min(paths, key=lambda split: ("train" not in split.lower(), split)))
        added = [f"--add-split={split}={path}" for split, path in paths.items()]
        yield Finding(
            f"The folders {some(names)} are named like splits, but were taken for classes. To read "
            f"them as {what}, run {command(setting, source, *added, *options, stops=stops)}.",
            stops,
        )


def _by_split_and_class(
    names: list[str], every: frozenset[str]
) -> tuple[dict[str, str], list[str]]:
    """For folders such as `trainA` and `testB`: each split's glob, and the option for the labels.

    Both are empty unless the names begin or end alike within each split.
    """
    globs: dict[str, str] = {}
    before, after, affixes = set[str](), set[str](), set[str]()
    for name in names:
        match, found = _SPLIT_AT_AN_END.fullmatch(name), split_and_affix(name)
        if not (match and found):
            return {}, []
        glob = f"{match['first']}*" if match["first"] else f"*{match['last']}"
        if globs.setdefault(found[0], glob) != glob:
            return {}, []
        (before if match["first"] else after).add(match["first"] or match["last"])
        affixes.add(found[1])
    matched = [name for glob in globs.values() for name in every if fnmatchcase(name, glob)]
    if len(affixes) < 2 or sorted(matched) != names:
        return {}, []
    start = f"(?:{'|'.join(sorted(before))})[ _.-]*" if before else ""
    end = f"[ _.-]*(?:{'|'.join(sorted(after))})" if after else ""
    start, end = (f"(?:{part})?" if before and after else part for part in (start, end))
    pattern = f"--label-pattern=^{start}([^/]+?){end}/"
    return {split: f"{glob}/**" for split, glob in globs.items()}, [pattern]


def _a_split_each(names: list[str]) -> dict[str, str]:
    """Each folder by the name of its split. Two that name one split keep their own names."""
    splits = {name: found[0] for name in names if (found := split_and_affix(name))}
    counts = Counter(splits.values())
    return {
        split if counts[split] == 1 else re.sub(r"\W", "_", name, flags=re.ASCII): name
        for name, split in splits.items()
    }


def _splits_inside(seen: Observed, setting: Setting) -> Iterator[Finding]:
    inside = {}
    for path, below in seen.class_folders.items():
        splits = everyday_splits(key[0] for key in below if key)
        if "train" in splits.values() and len(set(splits.values())) > 1:
            inside[path] = splits
    if not inside:
        return
    path = min(inside)
    text = f"{'/'.join(path)}/ was taken for a class, but holds the splits {some(inside[path])}."
    if len(inside) == 1:
        build = command(setting, seen.files.path("/".join(path)), stops=False)
        yield Finding(f"{text} To read that folder alone, run {build}.")
        return
    globs = {
        s: seen.files.path("/".join([*path[:-1], "*", n, "**"])) for n, s in inside[path].items()
    }
    source = globs.pop("train")
    added = [f"--add-split={split}={glob}" for split, glob in globs.items()]
    yield Finding(f"{text} To keep them, run {command(setting, source, *added, stops=False)}.")


def _pairs(seen: Observed) -> Iterator[Finding]:
    """Such as depth maps or targets, whose pixels do not tell them from photos."""
    groups = [(folder.split("/"), group) for (folder, _), group in seen.images.groups.items()]
    inputs = {name for name in seen.classes if _INPUTS.fullmatch(name.lower())}
    for path, group in groups if inputs else ():
        others = (other for theirs, other in groups if inputs.isdisjoint(theirs))
        if not inputs.isdisjoint(path) and (
            pairs := next(filter(None, map(group.pairs, others)), None)
        ):
            yield Finding(
                f"{' and '.join(pairs[0])} were taken for examples of two classes, but seem to be "
                "two parts of one example. If so, give the folder of the first as SOURCE."
            )


def _nested(seen: Observed) -> Iterator[Finding]:
    folders = seen.class_folders
    nested = {path: below for path, below in folders.items() if 2 * below[()] < below.total()}
    branching = [path for path, below in nested.items() if len(below.keys() - {()}) > 1]
    others = sum(below.total() for path, below in folders.items() if path not in nested)
    # Beside one folder that wraps the classes, a few images are a logo or a preview.
    strays = others <= _STRAY_IMAGES and len(nested) == 1 and 2 * others < seen.image_count
    if not branching or (others and not strays):
        return
    path = min(branching)
    inner = sorted({key[-1] for key in folders[path] if key})
    yield Finding(
        f"The class folders, such as {'/'.join(path)}/, hold their images in further folders, "
        f"such as {some(inner, 3)}. If those are the classes, build a new dataset with "
        "`--label-pattern '([^/]+)/[^/]+$'`.",
        stops=any(split_and_affix(each[-1]) and names_no_class(each[-1]) for each in branching),
    )


def _shards(seen: Observed) -> Iterator[Finding]:
    names = sorted({path[-1] for path in seen.class_folders})
    unnamed = all(names_no_class(name) or _SHARD.fullmatch(name.lower()) for name in names)
    if unnamed or (len(names) > 1 and all(map(str.isdecimal, names)) and _are_shards(seen, names)):
        yield Finding(
            f"The folders {some(names, 3)} were taken for classes, but seem only to hold the "
            "files, as shards do. If so, build a new dataset with `--unlabelled`."
        )


def _are_shards(seen: Observed, numbers: list[str]) -> bool:
    """Each has a file of its name beside it, or is named for the number of its first image."""
    beside = {name.partition(".")[0] for g in seen.unused.groups.values() for name in g.names}
    paths = {"/".join(path) for path in seen.class_folders}
    if 2 * len(paths & beside) > min(len(paths), 8):
        return True
    steps = {after - before for before, after in pairwise(sorted(map(int, numbers)))}
    sizes = [below.total() for below in seen.class_folders.values()]
    return int(numbers[0]) == 0 and steps == {max(sizes)} and max(sizes) >= 10
