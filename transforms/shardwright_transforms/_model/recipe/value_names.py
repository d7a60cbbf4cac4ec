"""Names for the values of masks, from `--mask-values` or a file such as `class_dict.csv`."""

import re
from collections.abc import Mapping
from typing import Any
from unicodedata import normalize

_HEX = re.compile(r"#[0-9a-fA-F]{6}\b")
_NUMBER = re.compile(r"-?[0-9]+")
_WHOLE = re.compile(r"-?[0-9]+(?:\.0+)?")
_SIGN = re.compile(r"[,;:=\t|()\[\]]")
# Spaces divide a line only around numbers, as a name may have several words.
_SPACED = re.compile(rf"(?<!\S)({_WHOLE.pattern}|{_HEX.pattern})(?!\S)")
_CHANNELS = (("r", "g", "b"), ("red", "green", "blue"))


def as_value_names(given: Any) -> Any:
    """`0=background,#804080=road`, or a mapping, with each value in its usual spelling."""
    if isinstance(given, str):
        pairs = [item.partition("=")[::2] for item in given.split(",")]
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        return given
    names = {_spelled(value): str(name).strip() for value, name in pairs}
    if len(names) < len(pairs) or not names or not all(names.values()):
        raise ValueError("give each value once, with a name, as in 0=background,#804080=road")
    return names


def names_in_table(text: str) -> dict[str, str]:
    """Lines with a name and a number, a `#rrggbb` or three channels, in any order.

    A header may say which column is which channel. Other lines are passed over.
    """
    names: dict[str, str] = {}
    channels: list[int] = []
    for line in normalize("NFC", text).splitlines():
        cells = [cell.strip().strip('"') for cell in _SIGN.split(line)]
        if header := next((c for c in _CHANNELS if set(c) <= set(map(str.lower, cells))), None):
            channels = [[*map(str.lower, cells)].index(channel) for channel in header]
            continue
        own = [cells[n] for n in channels if n < len(cells)]
        if not any(map(_is_value, cells)):
            cells = [part.strip() for cell in cells for part in _SPACED.split(cell)]
        numbers = [int(float(cell)) for cell in own or cells if _WHOLE.fullmatch(cell)]
        name = next((cell for cell in cells if cell and not _is_value(cell)), "#")
        if name.startswith("#"):
            continue
        if colour := next(filter(_HEX.fullmatch, cells), None):
            names.setdefault(_spelled(colour), name)
        elif len(numbers) in (3, 4) and all(0 <= n <= 255 for n in numbers[-3:]):
            names.setdefault(_spelled(numbers[-3:]), name)  # a fourth number is the line's own
        elif len(numbers) == 1 and not channels:
            names.setdefault(str(numbers[0]), name)
    return names


def _is_value(cell: str) -> bool:
    return bool(_WHOLE.fullmatch(cell) or _HEX.fullmatch(cell))


def _spelled(value: Any) -> str:
    if isinstance(value, tuple | list) and len(value) == 3:
        value = "#" + bytes(value).hex()
    text = str(value).strip().lower()
    if _NUMBER.fullmatch(text):
        return str(int(text))
    if not _HEX.fullmatch(text):
        raise ValueError(f"{text!r} is neither a whole number nor a colour such as #804080")
    return text
