"""Image files and mask files, paired by their names."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa

from ..._errors import DataError
from ..._model.masks.contents import AllContents
from ..._model.recipe.amounts import everyday_splits, split_and_affix
from ..._model.references import References
from ..._model.source import Chunk, Layout, Setting, Survey
from ..._model.wording import counted, some
from ..image_files import formats_by_name, image_features
from ..images import ImageFiles, check_options
from .discovering import Found
from .examining import all_contents, examine, from_texts, to_texts, with_classes, with_masks
from .joining import NAMES, NO_IMAGE, NO_PAIR, UNLISTED, Joined, join
from .naming import Naming
from .notes import read_names

_CHUNK_FILES = 128  # each mask is decoded in the survey
_MAX_NAME_FILES = 8
_MAX_SPLIT_FOLDERS = 64

# What may give an image its split: the one that it was given, or else its split-like folders.
Origin = str | tuple[str, ...]


@dataclass(frozen=True)
class _Evidence:
    contents: AllContents = field(default_factory=AllContents)
    images: Counter[tuple[Origin, bool]] = field(default_factory=Counter)  # and if they have masks
    counts: Counter[str] = field(default_factory=Counter)  # "grouped", "listed", and by reason
    firsts: tuple[tuple[str, str], ...] = ()  # for each reason, the first files

    def __add__(self, other: "_Evidence") -> "_Evidence":
        firsts = sorted({*self.firsts, *other.firsts})
        kept = [
            f
            for n, f in enumerate(firsts)
            if n < _MAX_NAME_FILES or firsts[n - _MAX_NAME_FILES][0] != f[0]
        ]
        sums = self.contents + other.contents, self.images + other.images
        return _Evidence(*sums, self.counts + other.counts, tuple(kept))

    def named(self, reason: str) -> list[str]:
        return [name for each, name in self.firsts if each == reason]


class PairedFiles(ImageFiles):
    kind = "masks"
    annotates = ("segment",)

    def __init__(self, setting: Setting, naming: Naming, found: Found) -> None:
        super().__init__(setting)
        check_options(setting, has_tables=False)
        self._naming, self._found = naming, found

    def starts(self) -> list[Any]:
        return [0]

    def chunks(self, start: int) -> Iterator[Chunk]:
        previous = self.setting.previous
        joined = join(
            self.setting, self._naming, self._found.rules, not previous or previous["lists"]
        )
        while some_files := list(islice(joined, _CHUNK_FILES)):
            columns = map(list, zip(*some_files, strict=True))
            yield Chunk(None, pa.table(dict(zip(Joined._fields, columns, strict=True))))

    def survey(self, chunk: Chunk) -> Survey:
        files = _files_in(chunk)
        examined = examine([None if f.reason else f.mask for f in files], self.recipe.max_pixels)
        images = [file for file in files if file.path]
        notable = [
            f
            for f in files
            if f.reason in (NAMES, NO_IMAGE, NO_PAIR) or (f.reason == UNLISTED and f.mask)
        ]
        counts = Counter(str(file.reason) for file in notable)
        counts["grouped"] = sum(self._group(file.name) is not None for file in images)
        counts["listed"] = sum(f.split not in (None, *self.recipe.add_split) for f in images)
        evidence = _Evidence(
            all_contents(examined),
            Counter((_origin(file), file.mask is not None) for file in images),
            counts,
            tuple((str(file.reason), file.name) for file in notable),
        )
        block = chunk.block.append_column("examined", pa.array(to_texts(examined)))
        return Survey(Chunk(None, block), _Evidence() + evidence, len(files), 150 * len(images))

    def merge(self, first: Any, second: Any) -> Any:
        return first + second

    def resolve(self, evidence: Any) -> Layout:
        found: _Evidence = evidence
        previous, rules = self.setting.previous, self._found.rules
        splits = _split_folders(found)
        if previous:
            splits = splits | previous["folders"] if previous["folders"] else {}
        with_any = {_split(origin, splits) for origin, has_mask in found.images if has_mask}
        if not with_any:
            raise DataError(
                f"No image in {self.recipe.source} has a mask by the rule {rules[0]}. Restore the "
                "masks, or build a new dataset."
            )
        held_out = {_split(origin, splits) for origin, _ in found.images} - {None, "train"}
        told = "; ".join(map(str, rules[:3])) + ("; and more" if len(rules) > 3 else "")
        told += ", split by their lists" if found.counts["listed"] else ""
        told += f", in {', '.join(f'{name}/' for name in splits)}" if splits else ""
        layout = Layout(
            f"Images {told}",
            image_features(self.recipe),
            warnings=(
                *self._left_out(found),
                *self._ungrouped(found.images.total(), found.counts["grouped"]),
            ),
            detected={
                "rules": [[[list(side.folders), *side[1:]] for side in rule] for rule in rules],
                "folders": splits,
                "lists": previous["lists"] if previous else bool(found.counts["listed"]),
            },
            private=held_out - with_any,
            doubts=tuple(self._doubts(found, splits)),
        )
        names = read_names((name, self._naming.path(name)) for name in found.named(NAMES))
        return with_classes(layout, found.contents, names, self.setting)

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        files, examined = _files_in(chunk), from_texts(chunk.block["examined"].to_pylist())
        splits = [_split(_origin(file), layout.detected["folders"]) for file in files]
        detail = f"no file is its mask by the rule {self._found.rules[0]}; add one, or remove it"
        files = [
            file
            if file.reason or file.mask or split in layout.private
            else file._replace(reason="no-mask", detail=detail)
            for file, split in zip(files, splits, strict=True)
        ]
        names, paths, sizes, times, _, masks, _, reasons, details = map(
            list, zip(*files, strict=True)
        )
        references = References.of(
            len(files),
            id=names,
            file=names,
            row=0,
            split=splits,
            group=list(map(self._group, names)) if self.recipe.group_by else None,
            path=paths,
            source_format=formats_by_name(names),
            size=sizes,
            time=times,
            reason=["not an image" if reason == NAMES else reason for reason in reasons],
            detail=details,
            ignored=[bool(file.reason and not file.detail) for file in files],
        )
        yield with_masks(references, masks, examined, layout, self.setting)

    def _left_out(self, found: _Evidence) -> Iterator[str]:
        for reason, noun, problem in (
            (NO_IMAGE, "mask", "without an image"),
            (NO_PAIR, "other picture", "in no pair"),
            (UNLISTED, "image", "with a mask, but in no list of a split"),
        ):
            if count := found.counts[reason]:
                first = found.named(reason)[0]
                yield f"Left out: {counted(count, noun)} {problem}, such as {first}."

    def _doubts(self, found: _Evidence, splits: dict[str, str]) -> Iterator[str]:
        if not (self._found.is_named or self.recipe.task or self.setting.previous):
            yield (
                f"{self._found.rules[0].mask.pattern()} were taken for masks by their pixels "
                "alone. If they are, `--task segment` says so. If they are a class of images, give "
                "`--source-type images`."
            )
        if not splits and (new := _split_folders(found)):
            yield (
                f"This dataset keeps its reading, but a new build would take {some(new)} for "
                "splits. To get that, build a new dataset."
            )


def _files_in(chunk: Chunk) -> list[Joined]:
    return [Joined(**row) for row in chunk.block.select(Joined._fields).to_pylist()]


def _origin(file: Joined) -> Origin:
    """Where the images are in one folder, the masks' folders may still name the splits."""
    folders = (
        tuple(filter(split_and_affix, name.split("/")[:-1]))
        for name in (file.name, file.mask_name or "")
    )
    return file.split or next(filter(None, folders), ())


def _split_folders(found: _Evidence) -> dict[str, str]:
    """A lone `train/` around everything is no split."""
    names = {name for origin, _ in found.images if isinstance(origin, tuple) for name in origin}
    splits = everyday_splits(names) if len(names) <= _MAX_SPLIT_FOLDERS else {}
    own = {_split(origin, splits) for origin, _ in found.images if isinstance(origin, tuple)}
    return splits if len(own) > 1 else {}


def _split(origin: Origin, folders: dict[str, str]) -> str | None:
    if isinstance(origin, str):
        return origin
    return next(filter(None, map(folders.get, reversed(origin))), None)
