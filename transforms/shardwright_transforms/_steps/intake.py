"""Reading the references, and meeting those that have one id, now and in the previous version."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import hash_text, mix
from .._model.keys import Keys, input_hashes
from .._model.labels import names_in
from .._model.references import Change, References
from .._model.renaming import with_renamed_classes
from .._model.source import Remembered, Scanned, StoredChunk
from .._model.spellings import plain_numbers
from .._runtime.arrays import (
    ArrowArray,
    Hashes,
    Mask,
    Numbers,
    bucket_of,
    categories,
    count_values,
    flags,
    is_set,
    numbers,
    pick,
    positions_in,
)
from .._runtime.flow import Bucket, Counted, Listed, Routed, Tally
from .._runtime.scratch import Scratch
from .._splitting.census import (
    Census,
    Labels,
    account_for_rejects,
    account_for_skipped,
    without_rejects,
)
from .._splitting.class_edits import with_mask_ids
from .._splitting.guards import SUPERSEDED
from .._splitting.kept_classes import with_kept_classes
from .._splitting.untouched import UNTOUCHED, summarise
from .._versions.history import EarlierTable, read_earlier
from .._versions.parsed_files import INDEX_COLUMNS
from .objects import census_of_objects, with_annotation_hashes, with_source_classes
from .parts import receipt_of
from .plan import ConversionPlan, Intake
from .rows import UNKNOWN_CLASS
from .unchanged_files import ChunkRecorder, Seen, needed_columns, recalled

Output = Iterator[Routed | Listed | Tally | Counted]
# One of the methods of `Keys`: it says where the next step wants the rows.
Key = Callable[[Keys, References], Hashes]

# What the bytes of a file decide, as long as the libraries stay the same.
_LASTING_REASONS = ("empty", "not-an-image", "truncated", "corrupt")


def routed(references: References, scanned: Scanned, key: Key, side: str = "new") -> Routed:
    return Routed(references, bucket_of(key(scanned.keys, references), scanned.buckets), side)


def read_references(
    chunk: StoredChunk, scratch: Scratch, plan: ConversionPlan, *, key: Key, converts: bool
) -> Iterator[Routed | Listed | Tally | Counted | StoredChunk]:
    """The chunks of unchanged files go on unread. See `unchanged_files`."""
    if chunk.file and isinstance(chunk.note, Remembered):
        yield chunk
        yield Tally(Seen(frozenset([chunk.file.name])))
        return
    scanned, fetched = plan.scanned, chunk.fetch(scratch)
    scratch.discard(chunk.handle)
    if chunk.file and not chunk.survey:  # the scan passed it by
        survey = scanned.source.survey(fetched)
        chunk, fetched = chunk._replace(survey=survey), survey.chunk
    recorder = ChunkRecorder(chunk, scanned, plan.draft.parent) if chunk.file else None
    for references in scanned.source.read(fetched, scanned.layout):
        ignored = flags(references.ignored)
        if ignored.any():
            rows = references.without_carried().filter(ignored)
            if recorder:
                recorder.add(rows)
            yield Listed("ignored", rows.replace(id=rows.names()))
        references = references.filter(~ignored)
        yield Tally(Census(inputs=len(references)))
        yield Counted("inputs", len(references))
        if renames := scanned.recipe.rename_class:
            references, met = with_renamed_classes(references, renames, scanned.layout.task)
            yield Tally(Census(renamed=Counter(met)))
        if scanned.layout.mask_ids_moved:
            references = with_mask_ids(references, scanned.layout)
        if scanned.layout.task == "detect":  # here the options for classes apply to objects
            references = with_annotation_hashes(references, scanned.recipe)
            yield Tally(census_of_objects(references))
        elif kept := scanned.recipe.keep_classes:
            yield Tally(Census(offered=Labels.of(references, scanned.layout.task)))
            references = with_kept_classes(references, kept, scanned.layout)
            yield from account_for_skipped(references.filter(is_set(references.filtered_by)))
            references = references.filter(~is_set(references.filtered_by))
        if not plan.converter.steps:  # which may change the labels, and check them afterwards
            references = with_closed_classes(references, scanned)
        if references.group.null_count < len(references):
            references = references.replace(group=plain_numbers(references.group))
        if recorder:
            recorder.add(references)
            references = references.replace(source_split=references.split)
        yield from screening_rejects(references, scanned)
        references = scanned.source.with_direct_paths(without_rejects(references))
        if scanned.recipe.limit:  # see `limiting`
            task = scanned.layout.task
            labelled = with_source_classes(references) if task == "detect" else references
            yield Tally(Census(eligible=Labels.of(labelled, task)))
            yield routed(references, scanned, Keys.by_id)
        else:
            yield from admitted(references, scanned, key, converts)
    yield from recorder.finish() if recorder else ()


def screening_rejects(references: References, scanned: Scanned) -> Output:
    """Account for the rejects that are known before `--limit` chooses."""
    yield from account_for_rejects(references, scanned.recipe.shuffle)
    if scanned.recipe.limit:
        yield Tally(Census(screened=count_values(references.reason.drop_null())))


def admitted(references: References, scanned: Scanned, key: Key, converts: bool) -> Output:
    """Send on the inputs that the build will use."""
    if converts:
        yield Tally(_intake(references, scanned))
    yield routed(references, scanned, key)


def read_history(
    table: EarlierTable, _: Scratch, plan: ConversionPlan, seen: Seen | None = None, *, key: Key
) -> Output:
    """Send earlier rows to the bucket where the inputs that may be the same will arrive."""
    assert plan.draft.parent is not None
    if seen and (found := summarise(table, seen.candidates, plan.scanned, plan.draft.parent)):
        summary, census = found
        yield Routed(summary, numbers(summary.previous_shard) % plan.scanned.buckets, UNTOUCHED)
        yield Tally(census)
    elif table.side != "rejected" or (plan.scanned.layout.files and plan.scanned.keys.has_ids):
        grouped_by = plan.draft.parent.manifest.recipe.get("group_by")
        is_regrouped = grouped_by not in (None, plan.scanned.recipe.group_by)
        parent, seen = plan.draft.parent, seen if table.shard is not None else None
        columns = needed_columns(plan.scanned, seen, parent) if seen else None
        for references in read_earlier(table, parent, bool(plan.scanned.recipe.append), columns):
            rows = references.drop("group") if is_regrouped else references
            if seen and seen.unchanged:
                new, rows = recalled(rows, plan.scanned, seen)
                yield routed(new, plan.scanned, key)
            yield routed(rows.drop(*INDEX_COLUMNS), plan.scanned, key, table.side)


def match_ids(bucket: Bucket, scratch: Scratch, plan: ConversionPlan, *, key: Key) -> Output:
    """Reject repeated ids, and in a refresh find out which files need not be read."""
    scanned, sides = plan.scanned, ("new", "old", "filtered", "rejected")
    new, old, filtered, rejected = bucket.gather(scratch, References, *sides)
    if scanned.keys.has_ids:
        # Size and time are taken before the bytes, so a later write always shows in a refresh.
        new = with_distinct_ids(new, old, scanned)
        new = scanned.source.with_stats(new) if len(new) else new
        if plan.draft.parent:
            new = _with_earlier_ids(new, old)
            live = References.concat([old.filter(is_set(old.previous_shard)), filtered])
            new = _with_known_files(new, live, rejected, plan)
        yield from account_for_rejects(new, scanned.recipe.shuffle)
        new = without_rejects(new)
        old = old.replace(id_in_use=positions_in(old.input_ids(), new.id) >= 0)
    for side, references in zip(sides, (new, old, filtered), strict=False):
        yield routed(references, scanned, key, side)
    [summary] = bucket.gather(scratch, References, UNTOUCHED)
    bucket.discard(scratch)
    yield Routed(summary, np.full(len(summary), bucket.number), UNTOUCHED)


def with_closed_classes(references: References, scanned: Scanned) -> References:
    """With `--classes`, any other label makes a reject."""
    if not scanned.recipe.classes or scanned.layout.task in ("regress", "detect", "segment"):
        return references
    allowed, several = set(scanned.recipe.classes), scanned.layout.task == "multilabel"
    labels, codes = categories(references.label)
    unknown = [[n for n in names_in(label, several) if n not in allowed] for label in labels]
    texts = [UNKNOWN_CLASS.format(n[0]) if n else None for n in unknown]
    return references.rejecting("unknown-class", pa.array(texts, pa.string()).take(codes))


def listing_hashes(references: References) -> Hashes:
    """They change with an input's name, size, time or known content, without reading it."""
    hashes = mix(hash_text(references.id), input_hashes(references))
    for values in (references.size, references.time, references.row):
        hashes = mix(hashes, numbers(values).view(np.uint64))
    return mix(mix(hashes, numbers(references.metadata_hash)), hash_text(references.label))


def _intake(references: References, scanned: Scanned) -> Intake:
    formats = count_values(references.source_format.drop_null())
    listing = int(listing_hashes(references).sum(dtype=np.uint64))
    return Intake(Labels.of(references, scanned.layout.task), formats, listing)


def with_distinct_ids(new: References, old: References, scanned: Scanned) -> References:
    """Reject repeated ids. In a column, `3` and `3.0` are one, spelled as the dataset has it.

    An early release took those for two ids. Where a dataset holds both, they stay two.
    """
    if not scanned.keys.has_id_column:
        return _rejecting_repeats(new, new.id, scanned)
    known = old.input_ids()

    def as_known(ids: ArrowArray) -> ArrowArray:
        alike = positions_in(*(plain_numbers(each, are_ids=True) for each in (ids, known)))
        exact = positions_in(ids, known)
        return pick(known, np.where(exact >= 0, exact, alike))

    ids = pc.coalesce(as_known(new.id), plain_numbers(new.id, are_ids=True))
    new = _rejecting_repeats(new, ids, scanned)
    respelled = pc.if_else(new.reason.is_valid(), None, as_known(new.id))
    return new.replace(id=pc.coalesce(respelled, new.id))


def _rejecting_repeats(references: References, ids: ArrowArray, scanned: Scanned) -> References:
    """Of the rows with one id, the first in the source stays, or else the first by its values."""
    if len(ids.unique()) == len(references):
        return references
    if scanned.recipe.repeated_ids == "last":
        return _superseding(references, ids, bool(scanned.recipe.split_column))
    values = (
        ()
        if scanned.source.is_ordered
        else ("label", "split", "group", "metadata_hash", "fingerprint", "time")
    )
    order = references.order_by(*values, "file", "row")
    references, ids = references.take(order), ids.take(order)
    firsts = positions_in(ids, ids)
    places = references.select(["file", "row"]).names()
    details = pc.binary_join_element_wise(
        places, " has the id of ", places.take(firsts), "; give each row its own", ""
    )
    repeated = firsts != np.arange(len(references))
    return references.rejecting("repeated-id", pc.if_else(repeated, details, None))


def _superseding(references: References, ids: ArrowArray, may_move: bool) -> References:
    """Of the rows with one id, the last stays. Numbers in files' names count by their values.

    The files of two splits may each count their rows from 0, so one does not correct the other.
    """
    files, codes = categories(references.file)
    padded = [re.sub("[0-9]+", lambda n: n[0].zfill(30), name or "") for name in files]
    by_number = references.replace(path=pa.array(padded, pa.string()).take(codes))
    order = by_number.order_by("-path", "-file", "-row")
    references, ids = references.take(order), ids.take(order)
    lasts = positions_in(ids, ids)
    repeated = lasts != np.arange(len(references))
    splits = categories(references.split)[1]
    corrected = repeated & ((splits == splits[lasts]) | may_move)
    places = references.select(["file", "row"]).names()
    for reason, which, words in (
        (SUPERSEDED, corrected, (" was replaced by ", "")),
        ("repeated-id", repeated, (" has the id of ", " in another split; give each row its own")),
    ):
        details = pc.binary_join_element_wise(places, words[0], places.take(lasts), words[1], "")
        references = references.rejecting(reason, pc.if_else(which, details, None))
    return references


def _with_earlier_ids(new: References, old: References) -> References:
    # Of the earlier examples with one id, the live one counts, and then the last to be deleted.
    old = old.take(np.argsort(-numbers(old.deleted_in, 2**31 - 1), kind="stable"))
    earlier = positions_in(new.id, old.input_ids())
    change = np.where(is_set(pick(old.previous_shard, earlier)), Change.CHANGED, Change.ADDED)
    return new.replace(previous_split=pick(old.split, earlier), change=change.astype(np.int8))


def _with_known_files(
    new: References, live: References, rejected: References, plan: ConversionPlan
) -> References:
    """Give unread files the fingerprint or the reject that they had, if they are untouched.

    Others are fingerprinted now, where that may show that they were only renamed.
    """
    unread = ~is_set(new.fingerprint) & ~is_set(new.reason)
    assert plan.draft.parent is not None
    if not unread.any():
        return new
    if plan.draft.parent.manifest.libraries != plan.draft.libraries or not plan.reuses:
        rejected = rejected.slice(0, 0)
    rejected = rejected.filter(flags(pc.is_in(rejected.reason, pa.array(_LASTING_REASONS))))
    known = References.concat([live.replace(id=live.input_ids()), rejected])
    earlier = positions_in(new.id, known.id)
    earlier[~(unread & _is_untouched(new, known, earlier)) | plan.scanned.recipe.rehash] = -1
    if plan.reuses and (others := unread & (earlier < 0)).any():
        examined = receipt_of(plan.converter.examine(new.filter(others))).without_carried()
        earlier[others] = len(known) + np.arange(len(examined))
        known = References.concat([known, examined])
    names = "fingerprint", "source_format", "reason", "detail"
    return new.replace(
        **{
            n: pc.if_else(earlier >= 0, pick(known.column(n), earlier), new.column(n))
            for n in names
        }
    )


def _is_untouched(new: References, known: References, positions: Numbers) -> Mask:
    same_size = flags(pc.equal(new.size, pick(known.size, positions)))
    return same_size & flags(pc.equal(new.time, pick(known.time, positions)))
