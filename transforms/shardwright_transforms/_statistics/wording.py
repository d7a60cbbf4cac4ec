"""Numbers and shares, as findings give them."""

import math


def number(value: float, digits: int = 3) -> str:
    """So many significant digits: 501,000 or 0.0312."""
    if not value:
        return "0"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, places):,.{max(0, places)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def was_and_is(before: float, now: float) -> str:
    """With enough digits to tell the two apart."""
    digits = next((n for n in range(3, 17) if number(before, n) != number(now, n)), 3)
    return f"was {number(before, digits)}, and is {number(now, digits)}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"
