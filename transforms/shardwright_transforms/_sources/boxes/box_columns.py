"""Which columns of a table hold an image's name, a class and a box, and what the numbers mean."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import DataError
from ..._model.box_formats import to_corners
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import split_and_affix
from ..tables.column_types import ColumnType
from ..tables.files import is_image
from ..tables.names import SPLIT_NAMES, numbered, require
from ..tables.rows import Rows, is_text
from ..tables.values import as_names, convert

Floats = NDArray[np.float64]

# Names are compared in lower case, without punctuation and without a prefix such as `bbox_`.
_PREFIX = re.compile(r"^(?:bounding.?box|bndbox|b?box|bb|roi|rect)[\W_]*(?=.)", re.IGNORECASE)
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("minx", "miny", "maxx", "maxy"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("left", "top", "right", "bottom"),
    ("xtl", "ytl", "xbr", "ybr"),
)
_POINTS = {
    **dict.fromkeys(
        [("xcenter", "ycenter"), ("centerx", "centery"), ("xcentre", "ycentre")], "center_xywh"
    ),
    **dict.fromkeys([("cx", "cy"), ("xc", "yc"), ("centrex", "centrey")], "center_xywh"),
    **dict.fromkeys([("xmin", "ymin"), ("x1", "y1"), ("x0", "y0"), ("left", "top")], "xywh"),
    ("x", "y"): None,
}
_LISTS = ("bbox", "box", "boundingbox", "bndbox", "bboxes", "boxes")
_IMAGES = (
    *("filename", "image", "imagename", "imagepath", "path", "filepath", "file", "img", "imgname"),
    *("imgpath", "imagefile", "imageid", "imgid", "frame", "fname", "id", "name"),
)
_CLASSES = (
    *("classname", "labelname", "categoryname", "class", "label", "category", "labels", "classes"),
    *("object", "objectclass", "type", "species", "tag", "name"),
    *("classid", "labelid", "categoryid", "cls", "target"),
)
_IMAGE_SIZES = (("imageheight", "imagewidth"), ("imgheight", "imgwidth"), ("imgh", "imgw"))
_FRACTION = 1.5  # a relative box may reach past the edge
_ENOUGH_ROWS = 20


@dataclass(frozen=True)
class BoxColumns:
    image: str
    box: tuple[str, ...]  # four columns, or one of lists
    layout: str | None  # xyxy, xywh or center_xywh, if the names tell
    label: str | None
    size: tuple[str, ...]  # the image's height and width
    crowd: str | None
    difficult: str | None
    split: str | None
    mark: str = "."  # the decimal mark

    def numbers(self, rows: Rows) -> tuple[Floats, NDArray[np.bool_]]:
        """Four for each row, NaN where there is none; and the rows whose cells are all empty."""
        if len(self.box) == 4:
            columns = [_numbers(rows.cells[name], self.mark) for name in self.box]
            values, gaps = zip(*columns, strict=True)
            return np.stack(values, axis=1), np.logical_and.reduce(gaps)
        lists = convert(rows.cells[self.box[0]], ColumnType("float64", (None,)))
        assert lists.shapes is not None
        lengths = lists.shapes[:, 0]
        good, result = (lengths == 4) & ~lists.bad, np.full((len(rows), 4), np.nan)
        result[good] = lists.flat[(np.cumsum(lengths) - lengths)[good, None] + np.arange(4)]
        return result, (lengths == 0) & ~lists.bad

    def sizes(self, rows: Rows) -> Floats:
        """Each image's declared height and width, or NaN."""
        if not self.size:
            return np.full((len(rows), 2), np.nan)
        return np.stack([_numbers(rows.cells[name], self.mark)[0] for name in self.size], axis=1)


def _numbers(cells: Any, mark: str = ".") -> tuple[Floats, NDArray[np.bool_]]:
    """With NaN for what is no number, and which cells are empty."""
    values = convert(cells, ColumnType("float64", mark=mark))
    return np.where(values.bad, np.nan, values.flat), values.gaps


def find_columns(rows: Rows, recipe: Recipe) -> BoxColumns | None:
    """None unless the first rows of a table look like boxes in images."""
    if list(rows.cells) == [numbered(n) for n in range(6)]:  # RetinaNet's, without a header
        image, *middle, last = rows.cells
        numbers = [np.isfinite(_numbers(rows.cells[name])[0]).any() for name in (*middle, last)]
        if numbers == [True] * 4 + [False] and names_images(rows.cells[image]):
            return BoxColumns(image, tuple(middle), "xyxy", last, (), None, None, None)
    plain = {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(rows.cells)}
    # `bbox_width` is the box's, also beside the image's `width`.
    prefixed = filter(_PREFIX.match, rows.cells)
    short = plain | {re.sub(r"[\W_]", "", _PREFIX.sub("", name).lower()): name for name in prefixed}
    found = _box(short, plain)
    if found is None:
        return None
    box, layout = found
    left = {key: name for key, name in plain.items() if name not in box}
    if recipe.image_column:
        image_column: str | None = require(recipe.image_column, rows.cells, "--image-column")
    else:
        with_paths = (name for name in left.values() if names_images(rows.cells[name]))
        image_column = min(with_paths, key=list(rows.cells).index, default=_first(_IMAGES, left))
    if image_column is None:
        return None
    left = {key: name for key, name in left.items() if name != image_column}
    label = _first(_CLASSES, left)
    if recipe.label_column:
        label = require(recipe.label_column, rows.cells, "--label-column")
    sides = next((s for s in (*_IMAGE_SIZES, ("height", "width")) if set(s) <= left.keys()), ())
    size = tuple(left[side] for side in sides)
    flags = _first(("iscrowd", "crowd", "isgroupof"), left), _first(("difficult",), left)
    columns = BoxColumns(
        image_column,
        box,
        layout,
        label,
        size,
        *flags,
        _split(rows, left, recipe),
        _decimal_mark(rows, box, recipe),
    )
    if size and layout == "xyxy":  # beside corners, a width and height may be the box's own
        corners, sizes = columns.numbers(rows)[0], columns.sizes(rows)
        own = np.abs(corners[:, 2:] - corners[:, :2] - sizes[:, ::-1]).max(axis=1) <= 1
        if 2 * own.sum() > len(rows) and corners[own, :2].max() > 1:
            return replace(columns, size=())
    return columns


def guess_format(columns: BoxColumns, rows: Rows) -> tuple[str, str | None]:
    """One of Keras's names for box formats, and another if that fits the rows as well."""
    values, sizes = columns.numbers(rows)[0], columns.sizes(rows)[:, ::-1]
    usable = np.isfinite(values).all(axis=1)
    values, sizes = values[usable], sizes[usable]
    relative = 2 * (values.max(axis=1, initial=0) <= _FRACTION).sum() > len(values)
    prefix = "rel_" if relative else ""
    if columns.layout or not len(values):
        return prefix + (columns.layout or "xywh"), None
    limits = np.ones_like(sizes) if relative else np.where(sizes > 0, sizes, np.inf)
    slack = 0.01 if relative else 2

    def fits(layout: str) -> bool:
        corners = corners_of(values, layout)
        inside = (corners[:, :2] >= -slack) & (corners[:, 2:] <= limits + slack)
        return bool((inside & (corners[:, 2:] > corners[:, :2])).all(axis=1).mean() >= 0.9)

    # In order of likelihood. Centres are YOLO's, which come as fractions.
    layouts = ["center_xywh", "xywh"] if relative else ["xywh", "center_xywh"]
    layouts = ["xyxy"] * (len(columns.box) == 1) + layouts
    best, *others = list(filter(fits, layouts)) or ["xywh"]
    if not relative:
        others = [each for each in others if each != "center_xywh"]
    if best == "xyxy" and len(values) >= _ENOUGH_ROWS:  # so many widths would not all exceed x
        others = []
    return prefix + best, prefix + others[0] if others else None


def corners_of(values: Floats, box_format: str) -> Floats:
    return np.stack(to_corners(list(values.T), box_format), axis=1)


def _decimal_mark(rows: Rows, box: tuple[str, ...], recipe: Recipe) -> str:
    """A comma if some cell can be read in no other way. No option is needed for `1,024` alone."""
    texts = [rows.cells[name] for name in box if len(box) > 1 and is_text(rows.cells[name])]
    cells = [cell.strip() for column in texts for cell in column.drop_null().to_pylist()]
    with_comma = [cell for cell in cells if re.fullmatch(r"-?[\d.]+,\d+", cell)]
    if recipe.decimal_mark or not with_comma:
        return recipe.decimal_mark or "."
    if not all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in with_comma):
        return ","
    if 2 * len(with_comma) > len(cells):
        raise DataError(
            f"In a table of boxes, {with_comma[0]} may have a decimal mark or a thousands mark. "
            "Give `--decimal-mark ,` or `--decimal-mark .`."
        )
    return "."


def _box(short: dict[str, str], plain: dict[str, str]) -> tuple[tuple[str, ...], str | None] | None:
    if "x3" in short:  # landmarks, or the four corners of a turned box
        return None
    for names in (names for names in _CORNERS if set(names) <= short.keys()):
        return tuple(short[name] for name in names), "xyxy"
    for point, layout in _POINTS.items():
        for names in ((*point, "w", "h"), (*point, "width", "height")):
            if set(names) <= short.keys():
                return tuple(short[name] for name in names), layout
    name = _first(_LISTS, plain)
    return ((name,), None) if name else None


def _split(rows: Rows, names: dict[str, str], recipe: Recipe) -> str | None:
    if recipe.split_column:
        return require(recipe.split_column, rows.cells, "--split-column")
    name = _first(SPLIT_NAMES, names)
    values = as_names(rows.cells[name]).drop_null().unique().to_pylist() if name else []
    return name if values and all(map(split_and_affix, values)) else None


def names_images(cells: Any) -> bool:
    if not is_text(cells):
        return False
    some = as_names(cells.slice(0, 50)).drop_null().to_pylist()
    return 2 * sum(map(is_image, some)) > len(some)


def _first(wanted: Collection[str], names: dict[str, str]) -> str | None:
    return next((names[each] for each in wanted if each in names), None)
