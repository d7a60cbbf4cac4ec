"""A table with a row for each box."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from ..._errors import DataError, ShardwrightError
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import split_and_affix, split_name
from ..tables import segments
from ..tables.files import format_of, is_workbook
from ..tables.limits import MAX_SPLITS
from ..tables.names import find
from ..tables.rows import Rows
from ..tables.values import as_names
from .box_columns import BoxColumns, corners_of, find_columns, guess_format
from .catalogue import Catalogue, Mention, Origin
from .objects import Box, as_side, class_name, unread
from .reading import File

_SAMPLE_BYTES = 1 << 18
_SEGMENT_BYTES = 2 << 20
_ONLY_CLASS = "object"
_YES = ("1", "true", "yes", "1.0")
# The header that the usual conversion script for the Object Detection API writes.
_USUAL = {"filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"}


def is_table(name: str) -> bool:
    return bool(format_of(name) or is_workbook(name)) and "submission" not in name.lower()


def first_rows(file: File, recipe: Recipe, strict: bool = False) -> Rows | None:
    """None if it has none, or unless `strict` if it cannot be read."""
    with nullcontext() if strict else suppress(ShardwrightError):
        return next(filter(len, _rows(file, recipe, _SAMPLE_BYTES)), None)
    return None


def are_objects(columns: BoxColumns, rows: Rows) -> bool:
    """One row for each image, in several classes, is as likely a class with its region."""
    images = as_names(rows.cells[columns.image]).drop_null()
    if len(images.unique()) < len(images) or {name.lower() for name in rows.cells} == _USUAL:
        return True
    if columns.label:
        return len(as_names(rows.cells[columns.label]).drop_null().unique()) == 1
    return len(rows.cells) == 1 + len(columns.box) + len(columns.size) + bool(columns.split)


def read(catalogue: Catalogue) -> None:
    recipe, lone = catalogue.recipe, catalogue.reading.annotations.kind != "folder"
    for file in [file for file in catalogue.files("") if lone or is_table(file.name)]:
        rows = first_rows(file, recipe, strict=is_table(file.name))
        if rows and (columns := find_columns(rows, recipe)):
            _read_file(catalogue, catalogue.add_origin(file), columns, rows)
        elif rows:
            catalogue.account_for(file.path, "a table without boxes")
        elif is_table(file.name):
            catalogue.account_for(file.path, "an empty table")


def _rows(file: File, recipe: Recipe, size: int) -> Iterator[Rows]:
    segment = segments.Segment(0, file.name, file.path, None, file.name)
    for chunk in segments.cut(segment, recipe, (), size):
        yield segments.rows_of(chunk, recipe)


def _read_file(catalogue: Catalogue, origin: Origin, columns: BoxColumns, first: Rows) -> None:
    recipe, box_format = catalogue.recipe, _format(catalogue, origin, columns, first)
    if columns.label is None:
        catalogue.findings.warnings.add(
            f"No column of {origin.name} is called like `class`, so every box has the class "
            f"{_ONLY_CLASS!r}. --task detect --label-column NAME names such a column."
        )
    group = recipe.group_by and find(recipe.group_by, first.cells)
    origins: dict[str | None, Origin] = {None: origin}  # each split may have its own `1.jpg`
    for rows in _rows(File(origin.name, origin.path), recipe, _SEGMENT_BYTES):
        for line, reason, detail in rows.faults:
            place = f"{origin.name}:{line}"
            catalogue.add_mentions(
                origin, [Mention(f"#{line}", place, reason=reason, detail=detail)]
            )
        cells = _texts(rows, columns.split) if len(rows) else []
        for cell in sorted(set(cells), key=str):
            if (split := _split(cell, origin)) not in origins:
                if len(origins) > MAX_SPLITS:
                    raise DataError(
                        f"The column {columns.split!r} of {origin.name} has too many values for "
                        "splits. To keep images together, use --group-by."
                    )
                origins[split] = catalogue.add_origin(File(origin.name, origin.path), split=split)
            own, some = origins[split], rows.without(np.array([each != cell for each in cells]))
            catalogue.add_mentions(own, _mentions(own, some, columns, box_format, group))
            catalogue.add_objects(own, _objects(own, some, columns, box_format))
    for each in origins.values():
        _merge_mentions(catalogue, each)


def _merge_mentions(catalogue: Catalogue, origin: Origin) -> None:
    """An image's rows may lie in several segments, and may disagree about its size."""
    by_image = f"FROM mentions WHERE origin = {origin.number} GROUP BY key"
    catalogue.query(
        "UPDATE mentions SET reason = 'bad-annotation', detail = ? WHERE origin = ? AND key IN "
        f"(SELECT key {by_image} HAVING count(DISTINCT height || 'x' || width) > 1)",
        *(f"its rows in {origin.name} give it two sizes; make them agree", origin.number),
    )
    sql = f"DELETE FROM mentions WHERE origin = ? AND id NOT IN (SELECT min(id) {by_image})"
    catalogue.query(sql, origin.number)


def _format(catalogue: Catalogue, origin: Origin, columns: BoxColumns, rows: Rows) -> str:
    key, given = f"box_format:{origin.name}", catalogue.recipe.box_format
    if given and columns.layout and "yx" in given.replace("xyxy", ""):
        raise DataError(
            f"The columns of {origin.name} say which is x and which is y, so --box-format {given} "
            "cannot apply. Leave it out."
        )
    if given:
        return given
    guess, other = guess_format(columns, rows)
    chosen: str = catalogue.earlier.get(key, guess)
    if other := other if chosen == guess else guess:
        catalogue.findings.doubts.add(
            f"The boxes in {origin.name} were read as {chosen}, but could be "
            f"{other}. Look at the report, and give "
            f"`--box-format {chosen}` or `--box-format {other}`."
        )
    catalogue.findings.kept[key] = chosen
    return chosen


def _mentions(
    origin: Origin, rows: Rows, columns: BoxColumns, box_format: str, group: str | None
) -> Iterator[Mention]:
    sizes = np.nan_to_num(columns.sizes(rows)).tolist()
    groups = _texts(rows, group)
    relative, seen = box_format.startswith("rel_"), set[Any]()
    for row, image in enumerate(_texts(rows, columns.image)):
        if (image, *sizes[row]) in seen:
            continue
        if image is None:
            line, detail = rows.lines[row], f"the column {columns.image!r} is empty; fill it in"
            yield Mention(f"#{line}", f"{origin.name}:{line}", reason="no-image", detail=detail)
            continue
        seen.add((image, *sizes[row]))
        height, width = map(as_side, sizes[row])
        yield Mention(image, image, height, width, relative, groups[row])


def _objects(
    origin: Origin, rows: Rows, columns: BoxColumns, box_format: str
) -> Iterator[tuple[str, Box]]:
    values, empty = columns.numbers(rows)
    cells = zip(
        _texts(rows, columns.image),
        _texts(rows, columns.label),
        corners_of(values, box_format).tolist(),
        rows.lines.tolist(),
        np.isnan(values.sum(axis=1)).tolist(),
        empty.tolist(),
        *(
            [(c or "").lower() in _YES for c in _texts(rows, n)]
            for n in (columns.crowd, columns.difficult)
        ),
        strict=True,
    )
    for image, name, (xmin, ymin, xmax, ymax), line, is_bad, is_empty, crowd, difficult in cells:
        place, key = f"{origin.name}:{line}", image or f"#{line}"
        name = (name and class_name(name)) if columns.label else _ONLY_CLASS
        if is_empty and not (columns.label and name):
            continue  # the row of an image without objects
        if is_bad:
            yield key, unread(place, "bad-line", "its box is not four numbers; mend it", name)
        elif name is None:
            yield key, unread(place, "bad-line", f"{columns.label!r} is empty; give it a class")
        else:
            yield key, Box(name, xmin, ymin, xmax, ymax, place, crowd, difficult)


def _texts(rows: Rows, column: str | None) -> list[str | None]:
    return as_names(rows.cells[column]).to_pylist() if column else [None] * len(rows)


def _split(cell: str | None, origin: Origin) -> str | None:
    if cell is None:
        return None
    try:
        return found[0] if (found := split_and_affix(cell)) and not found[1] else split_name(cell)
    except ValueError as error:
        raise DataError(f"In the split column of {origin.path}, {error}.") from None
