"""One pass over some files: every record counted, and as many described as is quick."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright_transforms._foreign.finding import File, some
from shardwright_transforms._foreign.survey import MAX_KEYS, Survey
from shardwright_transforms._model.problems import Problem
from shardwright_transforms._records.framing import DamagedRecord
from shardwright_transforms._records.memory import enough_memory

# A few seconds of describing. After that much, only a sample is described.
_WORK = 2_000_000
_LEAST_RECORDS = 200  # of each set of files, however late it comes
_SAMPLE_STEP = 199  # a prime, so that it does not fall in with a pattern in the records
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|dev|eval|test(ing)?)(?![a-z])", re.IGNORECASE
)


class Sample(NamedTuple):
    file: File
    record: int
    payload: bytes


@dataclass
class Group:
    """Files whose records look alike."""

    survey: Survey
    counts: dict[File, int] = field(default_factory=dict)
    head: list[Sample] = field(default_factory=list)

    @property
    def examples(self) -> int:
        return sum(self.counts.values())

    @property
    def name(self) -> str:
        return some(dict.fromkeys(file.family for file in self.counts))

    def warnings(self) -> Iterator[str]:
        survey = self.survey
        if survey.record == "mixed":
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in survey.kinds.most_common())
            yield f"The records of {self.name} are of several kinds: {kinds}."
        if mixed := [repr(key.name) for key in survey.features if key.type == "mixed"]:
            yield f"TensorFlow cannot parse a key whose type varies, as in {some(mixed)}."
        if survey.overflowed:
            yield f"{self.name} has over {MAX_KEYS:,} keys. Only that many are described."


@dataclass
class Scan:
    groups: list[Group] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def scan(files: Sequence[File], *, head: int = 0, everything: bool = False) -> Scan:
    result, work = Scan(), 0
    families: dict[str, Group] = {}
    for file in files:
        if file.family not in families:
            families[file.family] = Group(Survey(_stream_name(file)))
        group = families[file.family]
        group.counts[file] = 0
        try:
            with enough_memory(file.path):
                for batch in file.batches():
                    first = batch.first_record
                    group.counts[file] += len(batch)
                    for place in range(min(head - len(group.head), len(batch))):
                        group.head.append(Sample(file, first + place, batch[place]))
                    place = 0
                    while place < len(batch):
                        work += group.survey.add(batch[place])
                        every = everything or work < _WORK or group.survey.records < _LEAST_RECORDS
                        place += 1 if every else _SAMPLE_STEP
        except DamagedRecord as error:
            result.problems.append(as_problem(error))
    # Families without records come last, so that they join a group and never start one.
    for group in sorted(families.values(), key=lambda group: not group.examples):
        if alike := next((g for g in result.groups if g.survey.resembles(group.survey)), None):
            alike.survey.merge(group.survey)
            alike.counts |= group.counts
            alike.head = (alike.head + group.head)[:head]
        else:
            result.groups.append(group)
    return result


def as_problem(error: DamagedRecord) -> Problem:
    return Problem(error.problem, error.file, error.record, error.offset)


def _stream_name(file: File) -> str:
    """`image` for `v0001/train.image-00000-of-00004.tfrecord`."""
    parts = _SPLIT_WORD.sub("", file.family).removeprefix("v/").split("/")
    return "/".join(filter(None, (part.strip("-_. ") for part in parts))) or "record"
