"""What the other columns of a manifest hold, judged from its first rows."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..tables.column_types import ColumnType
from ..tables.files import is_image
from ..tables.names import fold
from ..tables.rows import Rows, is_text
from ..tables.typed import dtype_of
from ..tables.values import as_names, convert

_TEXT_NAMES = ("text", "caption", "captions", "prompt", "description", "sentence")
_SENTENCE_WORDS = 4
_FEWEST_CELLS = 5


def column_tags(rows: Rows, image: str) -> Iterator[tuple[str, str]]:
    """Tag the columns that hold "marks" (0 or 1 for a class), image "paths" or "captions"."""
    for name, cells in rows.cells.items():
        if name == image or not len(rows):
            continue
        if _marks(rows, name) is not None:
            yield "marks", name
        elif is_text(cells) and (texts := as_names(cells).drop_null().to_pylist()):
            named = fold(name) in _TEXT_NAMES
            varied = len(set(texts)) > (0.5 if named else 0.8) * len(texts)
            sentences = sum(len(text.split()) >= _SENTENCE_WORDS for text in texts)
            if varied and 2 * sum(map(is_image, texts)) > len(texts):
                yield "paths", name
            elif varied and (named or len(texts) >= _FEWEST_CELLS) and 2 * sentences > len(texts):
                yield "captions", name


def count_marks(rows: Rows, names: list[str]) -> Counter[str]:
    """Count the rows that mark exactly one of these columns, and those that do not."""
    present = [name for name in names if name in rows.cells]
    marks = [_marks(rows, name) for name in present]
    usable = [each for each in marks if each is not None]
    if len(usable) < len(marks):
        return Counter({"no marks": 1})
    if not usable:
        return Counter()
    table = np.stack(usable)
    totals = (table > 0).sum(axis=0)
    # Skip rows in which a blank may be the missing mark.
    totals = totals[(totals > 0) | ~np.isnan(table).any(axis=0)]
    return Counter({"one mark": int((totals == 1).sum()), "other marks": int((totals != 1).sum())})


def _marks(rows: Rows, name: str) -> np.ndarray | None:
    """A column's values, if they are 1 for yes and 0 or -1 for no. A blank is NaN."""
    if dtype_of(rows.cells[name].type) is None and rows.cells[name].null_count < len(rows):
        return None
    values = convert(rows.cells[name], ColumnType("float32"))
    fits = not values.bad.any() and np.isin(values.flat[~values.gaps], (-1, 0, 1)).all()
    return values.flat if fits else None
