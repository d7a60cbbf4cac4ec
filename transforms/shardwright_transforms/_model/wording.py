"""Counts and lists, as messages give them."""

from collections.abc import Callable, Iterable


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Iterable[str], most: int = 5, *, shown: Callable[[str], str] = repr) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(shown, listed[:most])) + more
