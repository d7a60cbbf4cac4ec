"""Free text as a bag of words and of short runs of characters, weighted by their rarity.

Keras's layers split words at ASCII spaces, and fold only ASCII letters. The runs of characters
make up for that: they ignore case and accents, need no spaces, and match parts of unseen words.
"""

import math
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers, ops
from numpy.typing import NDArray

_MOST_TERMS = 15_000  # words and pairs of words, and as many runs
_LONGEST_TERM = 64  # bytes
_LONGEST_RUN = 4
_MOST_SYMBOLS = 6000
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 64, 1024  # of a text, from which runs are taken
_COUNTED_CHARACTERS = 2_000_000
_WIDTH = 32

_PUNCTUATION = string.punctuation.encode()
_SPACE, _UNKNOWN = 0, 1  # the symbols of Keras's padding and of its unknown token
# Latin, Greek, Cyrillic and their neighbours; spaces; and the wide forms of East Asian text.
_FOLDABLE = (range(1, 0x600), range(0x1E00, 0x2070), range(0x3000, 0x3001), range(0xFF01, 0xFF5F))


class FreeText:
    """What is learnt from a sample of a column's distinct texts."""

    def __init__(self, texts: Sequence[bytes]) -> None:
        self.words = _by_rarity(Counter(chain.from_iterable(map(_terms, texts))), len(texts))
        decoded = [text.decode(errors="replace")[:_MOST_CHARACTERS] for text in texts]
        self._symbols = _symbols(Counter("".join(decoded)))
        self._length = max(_FEWEST_CHARACTERS, int(np.quantile([*map(len, decoded)], 0.99)))
        self.runs = self._count_runs(decoded[: _COUNTED_CHARACTERS // self._length])

    def encode(self, texts: Any) -> Any:
        bags = []
        if self.words:
            present = layers.TextVectorization(
                vocabulary=list(self.words), ngrams=2, output_mode="multi_hot"
            )(texts)
            bags.append(_weighted(present, self.words))
        if self.runs:
            lookup = layers.IntegerLookup(vocabulary=list(self.runs), output_mode="multi_hot")
            bags.append(_weighted(lookup(self._runs_in(texts)), self.runs))
        # With half its terms hidden, a text cannot be learnt by heart from a few rare ones.
        return layers.Dense(_WIDTH)(layers.Dropout(0.5)(ops.concatenate(bags, axis=-1)))

    def _runs_in(self, texts: Any) -> Any:
        """A number for each run of one to four symbols, which are its digits."""
        ids = layers.TextVectorization(
            standardize=None,
            split="character",
            vocabulary=list(self._symbols),
            output_sequence_length=self._length,
        )(texts)
        symbol_of = np.array([_SPACE, _UNKNOWN, *self._symbols.values()], np.int64)
        # A space on either side marks the start of the first word, and the end of the last.
        digits = ops.pad(ops.take(symbol_of + 1, ids), [[0, 0], [1, 1]], constant_values=_SPACE + 1)
        runs = [digits]
        for size in range(1, _LONGEST_RUN):
            shifted = ops.multiply(runs[-1][:, :-1], np.int64(_MOST_SYMBOLS + 3))
            runs.append(shifted + digits[:, size:])
        return ops.concatenate(runs, axis=1)

    def _count_runs(self, texts: list[str]) -> dict[int, float]:
        """The model's own layers make the runs, so that both agree on every odd character."""
        runs = np.sort(self._runs_in(tf.constant(texts)).numpy(), axis=1)
        is_first = np.diff(runs, axis=1, prepend=-1) != 0
        distinct, counts = np.unique(runs[is_first], return_counts=True)
        kept = np.argsort(-counts, kind="stable")[:_MOST_TERMS]
        return _by_rarity(dict(zip(distinct[kept].tolist(), counts[kept], strict=True)), len(texts))


def _terms(text: bytes) -> set[str]:
    """The words and pairs that `TextVectorization` finds, if a vocabulary can hold them."""
    words = text.lower().translate(None, _PUNCTUATION).split()
    terms = chain(words, map(b" ".join, pairwise(words)))
    found = {term.decode(errors="replace") for term in terms if len(term) <= _LONGEST_TERM}
    return {term for term in found if "\ufffd" not in term and "\0" not in term}


def _by_rarity(counts: dict[Any, int], texts: int) -> dict[Any, float]:
    """The commonest terms that two texts share, each with its inverse document frequency."""
    shared = sorted((-count, term) for term, count in counts.items() if count > 1)
    return {term: math.log((texts + 1) / -count) for count, term in shared[:_MOST_TERMS]}


def _symbols(counts: Counter[str]) -> dict[str, int]:
    """A number for each character. Those that differ only in case or accents share one."""
    folded = Counter[str]()
    for character, count in sorted(counts.items()):
        folded[_folded(character)] += count
    del folded[" "], folded["\0"]
    numbers = {each: n for n, (each, _) in enumerate(folded.most_common(_MOST_SYMBOLS), 2)}
    numbers[" "] = _SPACE
    characters = sorted({*counts, *map(chr, chain(*_FOLDABLE))})
    return {each: numbers[_folded(each)] for each in characters if _folded(each) in numbers}


def _folded(character: str) -> str:
    """All digits are alike, so that a run shows the form of a price or a telephone number."""
    if character.isspace() or character.isdecimal():
        return " " if character.isspace() else "0"
    parts = unicodedata.normalize("NFKD", character.casefold())
    has_accents_only = all("\u0300" <= mark <= "\u036f" for mark in parts[1:])
    return parts[0] if has_accents_only else character.lower()


def _weighted(present: Any, rarities: dict[Any, float]) -> Any:
    """Of length 1, so that a long text weighs no more than a short one. Unknown terms weigh 0."""
    weights: NDArray[np.float64] = np.round([0.0, *rarities.values()], 4)
    scaled = layers.Rescaling(weights.tolist(), dtype="float32")(present)
    return layers.UnitNormalization(dtype="float32")(scaled)
