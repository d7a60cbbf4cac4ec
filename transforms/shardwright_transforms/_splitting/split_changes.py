"""Counting the examples that a refresh puts in another split than they had."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._model.references import References
from .._model.wording import counted
from .._runtime.arrays import count_values, is_set
from .rules import SplitRules


@dataclass(frozen=True)
class SplitChanges:
    moves: Counter[tuple[str, str]] = field(default_factory=Counter)  # by earlier and new split
    # Identical rows without ids cannot be told apart, so only what each split gains of them counts.
    gains: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, references: References, split: str) -> "SplitChanges":
        found, alike = cls(), is_set(references.copies) & ~is_set(references.id)
        for earlier, count in count_values(references.previous_split.filter(~alike)).items():
            if earlier not in (None, split):
                found.moves[earlier, split] = count
        for earlier, count in count_values(references.previous_split.filter(alike)).items():
            if earlier:
                found.gains[earlier] -= count
                found.gains[split] += count
        return found

    def __add__(self, other: "SplitChanges") -> "SplitChanges":
        self.moves.update(other.moves)
        self.gains.update(other.gains)
        return self

    def to_json(self) -> dict[str, int]:
        """Such as `{"test to train": 10}`."""
        moves, gains = self.moves.copy(), self.gains.copy()
        for earlier in sorted(-gains):
            for split in sorted(+gains):
                moves[earlier, split] += (count := min(-gains[earlier], gains[split]))
                gains.update({earlier: count, split: -count})
        return {f"{earlier} to {split}": n for (earlier, split), n in sorted((+moves).items())}


def split_change_warnings(changes: dict[str, int], rules: SplitRules) -> Iterator[str]:
    if not changes:
        return
    cause = "The source now puts them there."
    if rules.resplit:
        cause = "That is what --resplit does."
    elif rules.split_at:
        cause = "Their values crossed a border of --split-at, or the source puts them there."
    elif rules.by_time:
        cause = "The latest rows are held out, so the borders move. --split-at would fix them."
    elif not rules.shuffle:
        cause = "With --no-shuffle, the borders move. --order-by with --split-at would fix them."
    listed = ", ".join(f"{count:,} from {move}" for move, count in changes.items())
    yield (
        f"{counted(sum(changes.values()), 'example')} changed split: {listed}. {cause} Figures "
        "from before and after cannot be compared."
    )
