"""Which encoding some bytes of text have."""

import math
from typing import NamedTuple

from charset_normalizer import CharsetMatch, from_bytes

# Given all the encodings it knows, the library takes most Windows-1252 files for something else.
# Where several of these fit, the lowest rank wins.
_RANKS = {
    **dict.fromkeys(("ascii", "utf_8", "utf_16", "utf_32"), 0),
    "cp1252": 1,
    **dict.fromkeys(("utf_16_le", "utf_16_be"), 2),  # without a byte order mark
}
# How unlike prose the text may be. Tables have more symbols than the library's default allows.
_MAX_CHAOS = 0.35


class TextEncoding(NamedTuple):
    name: str  # of Python's codec
    has_bom: bool = False
    guessed: bool = False  # other encodings could fit these bytes as well


def detect_encoding(sample: bytes) -> TextEncoding | None:
    """None unless the sample is Unicode or Windows-1252. It must end with a whole character."""
    matches = from_bytes(
        sample, threshold=math.inf, cp_isolation=list(_RANKS), preemptive_behaviour=False
    )
    fits = (match for match in matches if _fits(match, has_zeros=b"\0" in sample))
    best = min(fits, key=lambda match: _RANKS[match.encoding], default=None)
    return (
        None if best is None else TextEncoding(best.encoding, best.bom, _RANKS[best.encoding] > 0)
    )


def _fits(match: CharsetMatch, has_zeros: bool) -> bool:
    """Valid UTF-8 may have any number of symbols. In UTF-16, each line's end has a zero byte."""
    if match.bom or (match.encoding in ("ascii", "utf_8") and not has_zeros):
        return True
    return match.chaos < _MAX_CHAOS and (has_zeros or match.encoding == "cp1252")
