"""Whether a column of text holds categories, free text or ids, judged by its values in `train`."""

import re
from collections import Counter
from functools import cached_property
from typing import Any, Literal

import numpy as np
import xxhash
from numpy.typing import NDArray

from .free_text import FreeText

_LONGEST_CATEGORY = 1000  # bytes
_SAMPLE_BYTES = 3_000_000
_BYTES_OF_ONE = 4000
_JUDGED = 2000  # texts

# Thai, Lao, Burmese, Khmer, Japanese and Chinese have no spaces. Two characters count as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+")


class TextColumn:
    """Its memory follows the number of values, and not their length."""

    def __init__(self) -> None:
        self._counts = Counter[int]()  # by hash
        self._repeated: dict[int, bytes] = {}
        # Of distinct texts, since a word is not common for being in a message that was sent twice.
        self._sample: list[bytes] = []
        self._room = _SAMPLE_BYTES

    def add(self, values: NDArray[Any]) -> None:
        for value in filter(None, values.tolist()):
            key = xxhash.xxh3_64_intdigest(value)
            self._counts[key] += 1
            if self._counts[key] == 2 and len(value) <= _LONGEST_CATEGORY:
                self._repeated[key] = value
            elif self._counts[key] == 1 and self._room > 0:
                self._sample.append(value[:_BYTES_OF_ONE])
                self._room -= len(self._sample[-1])

    @property
    def distinct(self) -> int:
        return len(self._counts)

    @property
    def repeated(self) -> Counter[bytes]:
        return Counter({value: self._counts[key] for key, value in self._repeated.items()})

    @cached_property
    def kind(self) -> Literal["category", "free text", "id"]:
        counts = np.array([*self._counts.values()])
        # Good and Turing: the share of values seen once is the chance that the next one is new.
        new = np.count_nonzero(counts == 1) / max(1, counts.sum())
        words = _words_in_each(self._sample[:_JUDGED])
        # Sentences are free text however often each was sent. Short phrases, if they keep coming.
        if (words >= 4 and len(counts) >= 20) or (words >= 1.5 and new >= 0.2):
            return "free text"
        # Rows that were entered twice repeat an id, which does not make it a category.
        is_id = len(counts) >= 100 and new > 0.5 and counts.max() < 5
        return "id" if is_id or not self._repeated else "category"

    @cached_property
    def free_text(self) -> FreeText:
        return FreeText(self._sample)


def _words_in_each(texts: list[bytes]) -> float:
    """The mean number of words, or 0 if they teach nothing, as in `order 17` and `order 18`."""
    split = (_WORD.findall(text.decode(errors="replace").casefold()) for text in texts)
    rows = [[word for word in words if any(map(str.isalpha, word))] for words in split]
    counts = Counter(word for words in rows for word in set(words))
    telling = {word for word, count in counts.items() if 1 < count < len(rows)}
    if 4 * sum(not telling.isdisjoint(words) for words in rows) <= len(rows):
        return 0.0
    return sum(map(len, rows)) / len(rows)
