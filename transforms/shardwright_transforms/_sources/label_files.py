"""A file with the labels of a held-out split whose images are in no class folders."""

import csv
import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from unicodedata import normalize

from .._errors import DataError
from .._model.observations import FileSample
from .._storage.patterns import Selection
from .image_layout import FolderLayout
from .tables.files import ending, is_image, split_in

_ENDINGS = (".txt", ".csv", ".tsv", ".lst")
_MAX_FILES = 8  # that are tried for one split
_MAX_BYTES = 64 << 20
_MAX_COLUMNS = 16
_USUAL = 0.9  # the share of a column's cells that must be known classes


@dataclass(frozen=True)
class LabelFile:
    name: str
    labels: dict[str, str | None]  # by the stem of an image's name; None where lines disagree

    def label_of(self, image: str) -> str | None:
        return self.labels.get(_stem(image))


def find_label_files(
    files: Selection,
    layout: FolderLayout,
    images: FileSample,
    others: FileSample,
    classes: Collection[str],
    earlier: dict[str, str] | None,
) -> dict[str, LabelFile]:
    """By split. `earlier` names those that the previous version read, which are the only ones."""
    found = {}
    for folder, zone in layout.zones.items():
        if zone.labels != "none" or zone.split in (None, "train") or not classes:
            continue
        assert zone.split is not None
        inside = "/".join([*layout.top, folder, ""])
        sample = [name for name in _names(images) if name.startswith(inside)]
        if earlier is None:
            lists = (name for name in _names(others) if ending(name) in _ENDINGS)
            names = sorted(n for n in lists if n.startswith(inside) or split_in(n) == zone.split)
            names = [name for name in names if "submission" not in name.lower()][:_MAX_FILES]
        else:
            names = [earlier[zone.split]] if zone.split in earlier else []
        for name in names:
            file = LabelFile(name, _read(files.path(name), classes))
            if 2 * sum(file.label_of(image) is not None for image in sample) > len(sample):
                found[zone.split] = file
                break
        if earlier and zone.split in earlier.keys() - found.keys():
            raise DataError(
                f"{earlier[zone.split]} gave the labels of {folder}/, and is now gone or names "
                "other images or classes. Restore it, or build a new dataset."
            )
    return found


def without(others: FileSample, used: dict[str, LabelFile]) -> FileSample:
    """The files that are still unused."""
    names = {file.name for file in used.values()}
    return FileSample({key: g for key, g in others.groups.items() if not names >= set(g.names)})


def _read(path: str, classes: Collection[str]) -> dict[str, str | None]:
    """Empty unless the first column names images, and another holds the classes."""
    lines = _lines(path)
    for rows in _divisions(lines):
        for column in range(1, min(max(map(len, rows), default=0), _MAX_COLUMNS)):
            pairs = [
                (row[0], normalize("NFC", row[column].strip())) for row in rows if row[column:]
            ]
            pairs = pairs[1:] if pairs and pairs[0][1] not in classes else pairs  # a header
            known = [label for _, label in pairs if label in classes]
            # One class throughout is a template to fill in.
            if len(set(known)) > 1 and len(known) >= _USUAL * len(pairs):
                labels: dict[str, str | None] = {}
                for image, label in pairs:
                    same = labels.get(_stem(image), label) == label
                    labels[_stem(image)] = label if same and label else None
                return labels
    return {}


def _divisions(lines: list[str]) -> Iterator[list[list[str]]]:
    """The ways in which the lines may divide into cells."""
    from .tables.path_lists import cells_of_line

    for delimiter in (sign for sign in "\t,;" if lines and sign in lines[-1]):
        try:
            yield list(csv.reader(lines, delimiter=delimiter))
        except csv.Error:
            continue
    yield [cells_of_line(line, 2) for line in lines]
    yield [line.replace(",", " ").split() for line in lines]


def _lines(path: str) -> list[str]:
    from .tables.text import Text

    data = b""
    try:
        for block in Text(path, None, _MAX_BYTES // 8):
            data += block
            if len(data) > _MAX_BYTES:
                return []
    except (DataError, FileNotFoundError, PermissionError):
        return []
    return [line.strip() for line in data.decode(errors="replace").splitlines() if line.strip()]


def _names(sample: FileSample) -> Iterable[str]:
    return (name for group in sample.groups.values() for name in group.names)


def _stem(path: str) -> str:
    name = normalize("NFC", path.strip().replace("\\", "/").rpartition("/")[2])
    return posixpath.splitext(name)[0] if is_image(name) else name
