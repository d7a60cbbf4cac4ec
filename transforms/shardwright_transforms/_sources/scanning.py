"""The scan: cutting a source into chunks, and deciding what it holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import DataError, UsageError
from .._judging import judge_layout
from .._model.keys import Keys
from .._model.recipe import Recipe
from .._model.schema import ANNOTATED_TASKS
from .._model.source import Chunk, Scanned, Source, StoredChunk
from .._runtime.flow import Tally, bucket_count
from .._runtime.scratch import Scratch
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


def survey(stored: StoredChunk, scratch: Scratch, source: Source) -> Iterator[StoredChunk | Tally]:
    chunk: Chunk = stored.fetch(scratch)
    found = source.survey(chunk)
    yield stored if found.chunk is chunk else StoredChunk.of(found.chunk, scratch)
    yield Tally(Surveyed(source, found.evidence, found.rows, found.carried_bytes))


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
    keys = Keys(recipe.seed, has_ids, bool(recipe.id_column))
    return Scanned(recipe, declared, source, layout, keys, buckets)
