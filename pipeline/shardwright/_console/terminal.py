"""Writing to the terminal. Names and labels come from users' files, and must stay text."""

import json
import sys
from collections.abc import Sequence
from typing import Any


def plain(text: object) -> str:
    """Text with anything that a terminal would act on written as an escape."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str = "") -> None:
    """A result, on standard output."""
    print("\n".join(map(plain, text.split("\n"))))


def note(text: str) -> None:
    """Progress or a complaint, on standard error."""
    print("\n".join(map(plain, text.split("\n"))), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def table(rows: Sequence[Sequence[object]], indent: str = "") -> str:
    """Aligned columns under a first row of headings. Whole numbers go to the right."""
    cells = [[f"{c:,}" if isinstance(c, int) else plain(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    right = [any(isinstance(c, int) for c in column) for column in zip(*rows, strict=True)]
    formats = [f"{{:{'>' if r else '<'}{w}}}" for r, w in zip(right, widths, strict=True)]
    return "\n".join(indent + "  ".join(formats).format(*row).rstrip() for row in cells)


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
