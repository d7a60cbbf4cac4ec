"""The scan: cutting a source into chunks, and deciding what it holds."""

import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import DataError, UsageError
from .._judging import judge_layout
from .._model import typed_json
from .._model.hashing import digest, fingerprint
from .._model.keys import Keys
from .._model.recipe import Recipe
from .._model.schema import ANNOTATED_TASKS
from .._model.source import Chunk, Remembered, Scanned, Source, StoredChunk
from .._release import RELEASE
from .._runtime.flow import Tally, bucket_count
from .._runtime.scratch import Scratch
from .._steps.plan import may_convert
from .._versions.draft import Parent
from .._versions.parsed_files import read_parsed
from .archives import with_archives


class _Sizes(NamedTuple):
    reference_bytes: int  # beside what it carries
    rows_worth_a_bucket: int


_FILES, _ROWS = _Sizes(400, 128), _Sizes(100, 8192)


@dataclass(frozen=True)
class Surveyed:
    source: Source
    evidence: Any
    rows: int
    carried_bytes: int

    def __add__(self, other: "Surveyed") -> "Surveyed":
        evidence = self.source.merge(self.evidence, other.evidence)
        rows, carried = self.rows + other.rows, self.carried_bytes + other.carried_bytes
        return Surveyed(self.source, evidence, rows, carried)


def cut_source(start: Any, scratch: Scratch, source: Source) -> Iterator[StoredChunk]:
    for chunk in source.chunks(start):
        scratch.check_running()
        yield StoredChunk.of(chunk, scratch)


def cut_changed_files(
    start: Any, scratch: Scratch, source: Source, parent: Parent | None, known: Collection[str]
) -> Iterator[StoredChunk]:
    """Like `cut_source`, but a file with a `known` stamp gives what `parent` remembers of it."""
    # Evidence that was stored in another form cannot be used.
    form = [RELEASE, *([each.__name__, *each.__match_args__] for each in source.evidence_types)]  # type: ignore[attr-defined]
    unchanged = {}
    for item in source.listing(start):
        scratch.check_running()
        if isinstance(item, Chunk):
            yield StoredChunk.of(item, scratch)
        elif (file := item._replace(stamp=digest([item.name, item.stamp, form]))).stamp in known:
            unchanged[file.stamp] = file
        else:
            for chunk in source.chunks_of(file):
                scratch.check_running()
                yield StoredChunk.of(chunk, scratch)._replace(file=file)
    begun = set()
    for parsed in read_parsed(parent, list(unchanged)) if parent else ():
        file = unchanged[parsed.column("stamp")[0].as_py()]
        chunk = Chunk(Remembered(file.name not in begun), parsed.table)
        begun.add(file.name)
        yield StoredChunk.of(chunk, scratch)._replace(file=file)


def survey(stored: StoredChunk, scratch: Scratch, source: Source) -> Iterator[StoredChunk | Tally]:
    chunk: Chunk = stored.fetch(scratch)
    if isinstance(chunk.note, Remembered):
        [row] = chunk.block.to_pylist()
        evidence = typed_json.loads(zlib.decompress(row["evidence"]), source.evidence_types)
        yield stored
        yield Tally(Surveyed(source, evidence, row["surveyed_rows"], row["carried_bytes"]))
        return
    found, file = source.survey(chunk), stored.file
    stored = stored if found.chunk is chunk else StoredChunk.of(found.chunk, scratch)
    yield stored._replace(file=file, survey=found._replace(chunk=Chunk(None))) if file else stored
    yield Tally(Surveyed(source, found.evidence, found.rows, found.carried_bytes))


def can_remember(source: Source, recipe: Recipe, declared: dict[str, Any]) -> bool:
    """Whether each usable input is stored as it was read, and is in a file that will stay."""
    takes_all = not (recipe.keep_classes or recipe.limit)
    is_as_read = not may_convert(recipe, source.may_have_files)
    return bool(source.evidence_types and declared.get("source")) and takes_all and is_as_read


def resolve(
    found: Surveyed | None,
    recipe: Recipe,
    declared: dict[str, Any],
    earlier_rows: int,
    workers: int,
) -> Scanned:
    """`earlier_rows` is the size of the previous version, whose index shares the buckets."""
    if found is None:
        name = recipe.source or "The source"
        raise DataError(f"{name} is empty. Check the path, and that it is mounted.")
    source = found.source.using(recipe)
    from_steps = recipe.task == "detect" and recipe.steps and source.kind == "images"
    if recipe.task in ANNOTATED_TASKS and not (recipe.task in source.annotates or from_steps):
        wanted = "boxes" if recipe.task == "detect" else "masks"
        raise UsageError(
            f"--task {recipe.task} needs {wanted}, and none were found in "
            f"{recipe.source or 'the source'}. Say where they are with "
            f"{'--annotations' if recipe.task == 'detect' else '--masks'} PATH."
        )
    layout = with_archives(source.resolve(found.evidence), source.setting)
    layout = judge_layout(layout, source.setting)
    recipe = recipe.model_copy(update=layout.implied)
    if layout.order:
        layout.order.borders(recipe.split_at or {})  # to refuse wrong ones before any decoding
    elif recipe.order_by:
        raise UsageError(
            f"--order-by names a column, and a source of type {source.kind!r} has none. List the "
            "inputs and their times in a table, or see --no-shuffle."
        )
    sizes = _FILES if layout.files else _ROWS
    size = found.carried_bytes + (found.rows + earlier_rows) * sizes.reference_bytes
    buckets = bucket_count(
        size, len(layout.features), found.rows // sizes.rows_worth_a_bucket, workers
    )
    has_ids = source.has_ids if layout.has_ids is None else layout.has_ids
    if recipe.repeated_ids == "last" and not (has_ids and source.is_ordered):
        raise UsageError(
            "--repeated-ids last needs rows that come in an order, and a PCollection has none. "
            "Leave it out."
            if has_ids
            else "--repeated-ids needs ids. Name their column with --id-column."
        )
    keys = Keys(recipe.seed, has_ids, bool(recipe.id_column))
    reading = None
    if can_remember(source, recipe, declared):
        decisions = source.reading(layout), layout.features, layout.task, layout.classes
        reading = fingerprint(typed_json.dumps(decisions)).hex()
    return Scanned(recipe, declared, source, layout, keys, buckets, reading)
