"""Which encoding some bytes of text have."""

from typing import NamedTuple

from charset_normalizer import from_bytes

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
        sample, threshold=_MAX_CHAOS, cp_isolation=list(_RANKS), preemptive_behaviour=False
    )
    best = min(matches, key=lambda match: _RANKS[match.encoding], default=None)
    return (
        None if best is None else TextEncoding(best.encoding, best.bom, _RANKS[best.encoding] > 0)
    )
