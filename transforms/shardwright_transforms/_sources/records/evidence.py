"""What other people's records hold, and which values their possible labels have."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from ..._foreign.contents import parse_record
from ..._foreign.survey import Survey
from ..._model.labels import MAX_CLASSES
from ..tables.names import LABEL_NAMES

_MOST_IDS = 2 * MAX_CLASSES


@dataclass
class Evidence:
    survey: Survey = field(default_factory=lambda: Survey("record"))
    # By possible label: its whole numbers, each with the text that the record has beside it.
    ids: dict[str, set[tuple[int, bytes | None]]] = field(default_factory=dict)
    # Pairs of a possible label and a split in which it has a value other than -1.
    labelled: set[tuple[str, str | None]] = field(default_factory=set)

    def __add__(self, other: "Evidence") -> "Evidence":
        survey = deepcopy(self.survey)
        survey.merge(other.survey)
        ids = self.ids | other.ids
        for key in self.ids.keys() & other.ids.keys():
            ids[key] = self.ids[key] | other.ids[key]
            if len(ids[key]) > _MOST_IDS:
                ids[key] = set(sorted(ids[key], key=_size)[-_MOST_IDS:])
        return Evidence(survey, ids, self.labelled | other.labelled)


def _size(pair: tuple[int, bytes | None]) -> tuple[bool, int, bytes]:
    """Where there are too many to keep, those that rule out class ids stay."""
    return pair[0] < 0, pair[0], pair[1] or b""


def is_label_name(key: str) -> bool:
    """Not the labels of an image's objects, which belong to their boxes."""
    *parents, last = key.lower().split("/")
    return last in LABEL_NAMES[:-1] and {"object", "objects"}.isdisjoint(parents)


def values_of(keys: Any, key: str) -> list[Any]:
    kind = keys[key].WhichOneof("kind") if key in keys else None
    return list(getattr(keys[key], kind).value) if kind else []


def gather(records: Iterable[bytes], split: str | None, named: Collection[str]) -> Evidence:
    """`named` are the keys that may be the label whatever they are called."""
    found, candidates, known = Evidence(), list[str](), 0
    for record in records:
        found.survey.add(record)
        if known != len(found.survey.keys):
            known = len(found.survey.keys)
            candidates = [key for _, key in found.survey.keys if key in named or is_label_name(key)]
        message = parse_record(record)[1] if candidates else None
        keys = message.context.feature if message else {}
        for key in candidates:
            values = values_of(keys, key)
            texts = values_of(keys, key.removesuffix("label") + "text") if "/" in key else []
            if values not in ([], [-1]):
                found.labelled.add((key, split))
            if values and isinstance(values[0], int):
                has_names = len(texts) == len(values) and isinstance(texts[0], bytes)
                pairs = zip(values, texts if has_names else [None] * len(values), strict=True)
                found.ids.setdefault(key, set()).update(pairs)
    return found
