"""Which files a path means, and what their names say about each other."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import _storage as storage
from .._errors import DataError
from .._model import wording as _wording
from .._records.files import (
    Compression,
    detect_compression,
    inflate,
    read_file,
)
from .._records.framing import (
    HEADER_BYTES,
    DamagedRecord,
    RecordBatch,
    starts_with_record,
)
from .._storage.patterns import Selection, select

_HEAD_BYTES = 1 << 17  # past the longest gzip header
INDEX_ENDING = ".idx"
_RECORD_NAME = re.compile(
    r"(\.(tf_?records?|tfrecs?|tfr|records?)([-_.][0-9]+)?|[0-9]-of-[0-9]+)(\.(gz|gzip|zz|zlib|z))?$",
    re.IGNORECASE,
)
_SERIES = re.compile(r"(.*[^0-9]|)([0-9]{1,12})-of-([0-9]{1,12})([^/0-9][^/]*|)", re.DOTALL)
_ENDING = re.compile(r"\.(tf_?records?|tfrecs?|tfr|records?|gz|gzip|zz|zlib)\b", re.IGNORECASE)
_NUMBERING = re.compile(r"[-_.]?[0-9]+(-of-[0-9]+)?")


class File(NamedTuple):
    path: str
    name: str  # relative to the folder that was given
    size: int
    compression: Compression | None

    @property
    def family(self) -> str:
        """The name without numbers and endings, which the shards of one set have in common."""
        return _NUMBERING.sub("", _ENDING.sub("", self.name)).strip("/") or "records"

    def batches(self) -> Iterator[RecordBatch]:
        try:
            yield from read_file(self.path, self.name)
        except DamagedRecord as error:
            if error.record or "the length does not match" not in error.problem:
                raise
            problem = f"{error.problem}, so this is not a TFRecord file or its start is damaged"
            raise DamagedRecord(self.name, 0, 0, problem) from None


@dataclass
class Found:
    files: list[File]
    gaps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find(path: str) -> Found:
    """The TFRecord files that a file's, folder's or glob's absolute path means, in order."""
    selection = select(path)
    if selection is None:
        raise DataError(f"{path} does not exist. Give a TFRecord file, a folder or a quoted glob.")
    return find_in(
        selection, path, selection.entries(lambda f: "hidden" if _is_hidden(f) else None)
    )


def find_in(selection: Selection, path: str, entries: Iterable[storage.Entry]) -> Found:
    """The TFRecord files among some of a selection's entries. Messages call it `path`."""
    if selection.kind != "file":
        entries = (entry for entry in entries if not _is_hidden(entry.name))
    listed = sorted(entries, key=lambda entry: _natural(entry.name))

    def look(entry: storage.Entry) -> tuple[File, bool]:
        named = selection.kind == "file" or _RECORD_NAME.search(entry.name) is not None
        place = selection.path(entry.name)
        if entry.problem and named:
            raise DataError(f"{place} is {entry.problem}. Restore it, or move it away.")
        compression, framed = (None, False) if entry.problem else sniff_records(place)
        return File(place, entry.name, entry.size, compression), named or framed

    looked = list(storage.overlapped(look, listed, near=path))
    # A shard whose start is damaged is still known by its siblings' names.
    patterns = {_NUMBERING.sub("", file.name) for file, wanted in looked if wanted}
    found, others = Found([]), []
    for file, wanted in looked:
        if wanted or _NUMBERING.sub("", file.name) in patterns:
            found.files.append(file)
        else:
            others.append(file.name)
    if not found.files:
        held = f"only other files: {some(others)}" if others else "no files"
        verb = "matches" if selection.kind == "glob" else "holds"
        raise DataError(f"{path} {verb} {held}. Give TFRecord files, plain, gzip or zlib.")
    indexes = {file.name + INDEX_ENDING for file in found.files}
    if others := [name for name in others if name not in indexes]:
        found.warnings.append(f"Skipped, as they are not TFRecord files: {some(others)}.")
    if selection.kind != "file":
        _check_series(found, selection.folder)
    return found


def some(names: Iterable[str]) -> str:
    return _wording.some(names, shown=str)


def _is_hidden(name: str) -> bool:
    return storage.basename(name).startswith((".", "__MACOSX"))


def _natural(name: str) -> tuple[list[str], str]:
    return [part.zfill(24) if part.isdigit() else part for part in re.split("([0-9]+)", name)], name


def sniff_records(path: str) -> tuple[Compression | None, bool]:
    """A file's compression, and whether what it holds starts as a record does."""
    head = storage.read(path, 0, HEADER_BYTES)
    compression = detect_compression(head)
    if compression:
        try:
            stream = io.BytesIO(storage.read(path, 0, _HEAD_BYTES))
            head = inflate(stream, compression).read(HEADER_BYTES)
        except DataError:
            return compression, False
    return compression, starts_with_record(head)


def _check_series(found: Found, folder: str) -> None:
    series = _series(file.name for file in found.files)
    # A glob may pick part of a series on purpose, so only what is not there at all is a gap.
    beside = _series(
        parent + child.name
        for parent in {start[: start.rfind("/") + 1] for start, _, _ in series}
        for child in storage.children(storage.join(folder, parent))
    )
    totals: dict[tuple[str, str], list[str]] = {}
    for key in series:
        start, total, end = key
        totals.setdefault((start, end), []).append(total)
        numbers, count = beside.get(key, series[key]), int(total)
        first = int(count in numbers and 0 not in numbers)  # some tools count from 1
        pattern = f"{start}*-of-{total}{end}"
        inside = sorted(n for n in numbers if first <= n < first + count)
        if lacking := count - len(inside):
            pairs = zip([first - 1, *inside], [*inside, first + count], strict=True)
            runs = (_run(a + 1, b - 1, len(total)) for a, b in pairs if b - a > 1)
            found.gaps.append(f"{pattern} lacks {lacking:,} of its {count:,} files: {some(runs)}")
        if beyond := sorted(numbers.difference(inside)):
            found.gaps.append(f"{pattern} has numbers past its end: {some(map(str, beyond))}")
    for (start, end), several in totals.items():
        if len(several) > 1:
            found.warnings.append(
                f"{start}*{end} holds several series ({some('-of-' + n for n in several)}). "
                "An earlier run may have left some, and then its records count twice."
            )


def _series(names: Iterable[str]) -> dict[tuple[str, str, str], set[int]]:
    series: dict[tuple[str, str, str], set[int]] = {}
    for name in names:
        if "-of-" in name and (match := _SERIES.fullmatch(name)):
            series.setdefault((match[1], match[3], match[4]), set()).add(int(match[2]))
    return series


def _run(first: int, last: int, width: int) -> str:
    return f"{first:0{width}}" + (f" to {last:0{width}}" if last > first else "")
