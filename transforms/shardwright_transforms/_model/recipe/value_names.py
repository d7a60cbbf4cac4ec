"""Names for the values of masks, from `--mask-values` or a file such as `class_dict.csv`."""

import re
from collections.abc import Mapping
from typing import Any

_HEX = re.compile(r"#[0-9a-fA-F]{6}\b")
_NUMBER = re.compile(r"-?[0-9]+")
# Signs that divide a line. Spaces do so only around numbers, as a name may have several words.
_DIVIDER = re.compile(r"""[,;:=\t|()\[\]"]|(?<![^\s,;:=(\[])(-?[0-9]+|#[0-9a-fA-F]{6})(?=\s|$)""")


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

    Other lines, such as a header, are passed over. Without any such line the result is empty.
    """
    names: dict[str, str] = {}
    for line in text.splitlines():
        cells = [cell.strip() for cell in _DIVIDER.split(line) if cell and cell.strip()]
        numbers = [int(cell) for cell in cells if _NUMBER.fullmatch(cell)]
        colours = list(filter(_HEX.fullmatch, cells))
        words = [cell for cell in cells if not (_NUMBER.fullmatch(cell) or cell in colours)]
        if not words or words[0].startswith("#"):
            continue
        if colours:
            names.setdefault(_spelled(colours[0]), words[0])
        elif len(numbers) in (3, 4) and all(0 <= n <= 255 for n in numbers[-3:]):
            names.setdefault(_spelled(numbers[-3:]), words[0])  # a fourth number is the line's own
        elif len(numbers) == 1:
            names.setdefault(str(numbers[0]), words[0])
    return names


def _spelled(value: Any) -> str:
    if isinstance(value, tuple | list) and len(value) == 3:
        value = "#" + bytes(value).hex()
    text = str(value).strip().lower()
    if _NUMBER.fullmatch(text):
        return str(int(text))
    if not _HEX.fullmatch(text):
        raise ValueError(f"{text!r} is neither a whole number nor a colour such as #804080")
    return text
