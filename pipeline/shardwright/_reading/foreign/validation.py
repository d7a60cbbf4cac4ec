"""`validate` for files that have no manifest to be held against."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from shardwright_transforms._errors import BadInput
from shardwright_transforms._foreign.contents import byte_strings, parse_record, recognise
from shardwright_transforms._foreign.finding import File, find, some
from shardwright_transforms._model.problems import Problem
from shardwright_transforms._records.framing import DamagedRecord, RecordBatch
from shardwright_transforms._records.memory import enough_memory
from shardwright_transforms._validation.findings import MAX_PROBLEMS

from ..validation import Validation
from .scanning import as_problem

# Raw bytes begin with a short signature by chance, but hardly with these.
_SURE_SIGNATURES = (b"\xff\xd8\xff\xe0\0\x10JFIF", b"\x89PNG\r\n\x1a\n")
# A few bytes can claim a canvas of gigabytes. Deflate packs about this many pixels into one.
_PIXELS_PER_BYTE = 1024
_SMALL_PIXELS = 1 << 22
# How a build names the aligned files of bare tensors.
_STREAM = re.compile(
    r"((?:.*/)?(?:train|validation|test))\.([^/]+)-[0-9]+-of-[0-9]+\.tfrecord[^/]*"
)


def validate_files(path: str, *, deep: bool = False, expect: int | None = None) -> Validation:
    with enough_memory(path):
        return _validate_files(path, deep, expect)


def _validate_files(path: str, deep: bool, expect: int | None) -> Validation:
    found = find(path)
    problems = [Problem(gap) for gap in found.gaps]
    warnings, empty = found.warnings, []
    examples = unlisted = 0
    streams: dict[str, Counter[str]] = {}
    for file in found.files:
        count, kinds, tensors = 0, Counter[str](), True
        try:
            for batch in file.batches():
                tensors = tensors and parse_record(batch[0])[0] == "tensor"
                count += len(batch)
                for problem in _look_inside(file, batch, kinds) if deep else ():
                    if len(problems) < MAX_PROBLEMS:
                        problems.append(problem)
                    else:
                        unlisted += 1
            if not count:
                empty.append(file.name)
        except DamagedRecord as error:
            problems.append(as_problem(error))
        examples += count
        if tensors and (match := _STREAM.fullmatch(file.name)):
            streams.setdefault(match[1], Counter())[match[2]] += count
        messages = kinds["example"] + kinds["sequence_example"]
        if messages and (others := kinds["tensor"] + kinds["bytes"]):
            warnings.append(f"{others:,} of the {count:,} records of {file.name} are no Examples.")
        if kinds["undecoded"]:
            warnings.append(
                f"{kinds['undecoded']:,} of the images in {file.name} were not decoded: they claim "
                f"over {_PIXELS_PER_BYTE:,} pixels for each of their bytes."
            )
    for split, counts in streams.items():
        if len(set(counts.values())) > 1:
            held = some(f"{split}.{name} has {count:,}" for name, count in counts.items())
            problems.append(Problem(f"aligned sets differ in their number of records: {held}"))
    if empty:
        warnings.append(f"There are no records in {some(empty)}.")
    if unlisted:
        problems.append(Problem(f"and {unlisted:,} more problems"))
    if expect not in (None, examples):
        problems.append(Problem(f"there are {examples:,} examples, not {expect:,}"))
    return Validation(path, examples, len(found.files), tuple(problems), tuple(warnings))


def _look_inside(file: File, batch: RecordBatch, kinds: Counter[str]) -> Iterator[Problem]:
    from shardwright_transforms._images import MAX_PIXELS, ImageOptions, convert

    places = zip(batch, batch.offsets.tolist(), strict=True)
    for record, (payload, offset) in enumerate(places, batch.first_record):
        kinds[parse_record(payload)[0]] += 1
        for key, values in byte_strings(payload):
            for data in values:
                content = recognise(data)
                if content.kind != "image" and not data.startswith(_SURE_SIGNATURES):
                    continue
                most = max(_SMALL_PIXELS, _PIXELS_PER_BYTE * len(data))
                if math.prod(content.shape[:2]) > most:
                    kinds["undecoded"] += 1
                    continue
                try:
                    convert(
                        data, ImageOptions((8, 8), encoding="raw", max_pixels=min(most, MAX_PIXELS))
                    )
                except BadInput as error:
                    message = f"the image{f' in {key!r}' if key else ''} does not decode ({error})"
                    yield Problem(message, file.name, record, offset)
