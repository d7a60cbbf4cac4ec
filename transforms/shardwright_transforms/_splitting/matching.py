"""Meeting the inputs that have one fingerprint: duplicates, and survivors of the last version."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._model.hashing import Hashes, halves, hash_categories, hash_text, mix
from .._model.job import Job
from .._model.labels import names_in
from .._model.recipe import Recipe
from .._records.columns import spans
from .._runtime import blocks
from .._runtime.blocks import (
    Block,
    Mask,
    Numbers,
    column,
    flags,
    numbers,
    pick,
    present,
    with_columns,
)
from .._runtime.flow import Bucket, Listed, Tally
from .._sources.scanning import Scope
from .._steps.intake import reject
from .._versions.history import Change, id_keys
from .census import Census, Sample, digest_of

TOMBSTONE = ("id", "fingerprint", "label", "split", "extra", "deleted_in")

_HEX = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)
_ESTIMATE_EXAMPLES = 32
_PLACES_PER_BUCKET = 32


def match(bucket: Bucket, job: Job, scope: Scope) -> Iterator[object]:
    new, old = bucket.gather(job.scratch, "new", "old")
    new = _with_twins(new.combine_chunks(), job)
    if job.recipe.duplicates == "drop" and present(new, "twins").any():
        new, copies = _without_copies(new)
        yield from reject(copies, np.ones(len(copies), np.bool_), job)
    if len(old):
        new, gone = _with_history(new, old.combine_chunks(), job)
        named_again = present(gone, "old") & flags(column(gone, "named_again"))
        yield Tally(Census(Counter(named_again=int(named_again.sum()))))
        assert job.previous is not None
        when = numbers(gone, "deleted_in", job.previous.manifest.version + 1)
        if not job.recipe.resplit:
            yield Listed("deleted", blocks.only(with_columns(gone, deleted_in=when), TOMBSTONE))
    if len(new):
        links: frozenset[tuple[int, int]] = frozenset()
        if job.recipe.group_by and job.recipe.duplicates == "together":
            new, links = _with_twin_groups(new, job.recipe)
        yield Tally(_census(new, job, scope) + Census(links=links))
        yield Bucket(bucket.number, [("new", job.scratch.put(blocks.lean(new), "match"))])


def given(block: Block, recipe: Recipe) -> Mask:
    """The rows whose split the user chose. The rest are the pool that `--split` divides."""
    names, codes = blocks.categories(column(block, "split"))
    return np.array([is_given(name, recipe) for name in names], np.bool_)[codes]


def is_given(split: str | None, recipe: Recipe) -> bool:
    if split is None or split in recipe.add_split:
        return split is not None
    return recipe.split is None or (recipe.split != "none" and split != "train")


def with_ids(block: Block) -> Block:
    """Rows without ids get theirs: the fingerprint in hexadecimal, and the occurrence."""
    if not len(block) or column(block, "id").null_count == 0:
        return block
    marks = column(block, "fingerprint")
    raw = np.frombuffer(marks.buffers()[1], np.uint8, 16 * len(marks), 16 * marks.offset)
    digits = spans(_HEX[raw], np.arange(len(marks) + 1) * 32).view(pa.large_string())
    occurrences = pa.array(numbers(block, "occurrence")).cast(pa.string())
    ids = pc.binary_join_element_wise(digits.cast(pa.string()), occurrences, "-")
    return with_columns(block, id=ids)


def example_keys(block: Block, job: Job) -> Hashes:
    """A seeded hash of each example's id."""
    if job.source.has_ids:
        return mix(id_keys(block), job.recipe.seed)
    occurrences = numbers(block, "occurrence").astype(np.uint64)
    return mix(mix(_content(block), occurrences), job.recipe.seed)


def _content(block: Block) -> Hashes:
    # The other half chose the bucket.
    return halves(column(block, "fingerprint"))[1]


def _with_twins(block: Block, job: Job) -> Block:
    """Mark identical inputs. They go to the end, in an order that no listing has a part in."""
    contents = _content(block)
    ordered = np.sort(contents)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not len(repeated):
        return block
    sets = blocks.find(contents, repeated)
    singles = block.filter(sets < 0)
    twins, sets = block.filter(sets >= 0), sets[sets >= 0]
    names = ["id", "label", "split", "group", "extra", "file", "row"]
    # An input that the user put outside `train` comes first, so it is the one that `drop` keeps.
    held_out = given(twins, job.recipe) & ~flags(pc.equal(column(twins, "split"), "train"))
    keys = pa.table({"set": sets, "late": ~held_out} | {n: column(twins, n) for n in names})
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.schema.names]).to_numpy()
    twins, sets = twins.take(order), sets[order]
    twins = with_columns(
        twins,
        twins=np.bincount(sets)[sets].astype(np.int32),
        occurrence=blocks.sums_before(sets).astype(np.int32),
    )
    return blocks.concat([singles, twins]).combine_chunks()


def _without_copies(block: Block) -> tuple[Block, Block]:
    occurrences = numbers(block, "occurrence")
    copies = np.flatnonzero(occurrences > 0)
    kept = block.take(copies - occurrences[copies])
    names = blocks.only(kept, ["id", "file", "row", "label"]).to_pylist()
    details = [
        f"identical to {row['id'] or str(row['file']) + ':' + str(row['row'])}, which was kept"
        + ("" if label == row["label"] else f" with the label {row['label']!r}, not {label!r}")
        for row, label in zip(names, column(block, "label").take(copies).to_pylist(), strict=True)
    ]
    dropped = with_columns(block.take(copies), reason="duplicate", detail=details)
    return blocks.without(block.filter(occurrences == 0), "twins"), dropped


def _with_history(new: Block, old: Block, job: Job) -> tuple[Block, Block]:
    """The inputs with what the previous version knows of them, and its rows that none matches."""
    ages = pa.table({"age": -numbers(old, "deleted_in"), "id": column(old, "id")})
    if len(np.unique(_content(old))) < len(old):
        old = old.take(pc.sort_indices(ages, [("age", "ascending"), ("id", "ascending")]))
    live = present(old, "old")
    partners = _partners(new, old, live, job)
    matched = partners >= 0
    survives = matched & live[partners]

    def agree(name: str) -> Mask:
        return blocks.same(column(new, name), pick(column(old, name), partners))

    same_id = agree("id") if job.source.has_ids else matched
    same_label, same_extra = agree("label"), agree("extra")
    change = np.select(
        [~survives, ~same_label, ~same_id, ~same_extra],
        [numbers(new, "change"), Change.RELABELLED, Change.MOVED, Change.ALTERED],
        Change.UNCHANGED,
    ).astype(np.int8)
    # Any earlier example with the same bytes has an encoded image to offer.
    alive = np.append(np.flatnonzero(live), -1)
    donors = np.where(survives, partners, alive[blocks.find(_content(new), _content(old)[live])])
    places = [name for name in old.schema.names if name.partition(".")[0] in ("offset", "length")]
    stored = ["old", "source_height", "source_width", *places]
    new = with_columns(
        new,
        was=pc.coalesce(pick(column(old, "split"), partners), column(new, "was")),
        change=change,
        copy=change == Change.UNCHANGED,
        **{name: pick(column(old, name), donors) for name in stored},
    )
    unmatched = np.ones(len(old), np.bool_)
    unmatched[partners[matched]] = False
    return new, old.filter(unmatched)


def _partners(new: Block, old: Block, live: Mask, job: Job) -> Numbers:
    """For each input, the earlier row that it continues, or -1. The closest likeness goes first."""
    ours, theirs = _likenesses(new, job), _likenesses(old, job)
    partners = np.full(len(new), -1, np.int64)
    taken = np.zeros(len(old), np.bool_)
    exact_first = [(0, live), (0, ~live)] if job.source.has_ids else []
    rounds = [(level, among) for among in (live, ~live) for level in range(len(ours))]
    for level, among in [*exact_first, *rounds]:
        seeking, offered = np.flatnonzero(partners < 0), np.flatnonzero(among & ~taken)
        if len(seeking) and len(offered):
            found = blocks.find(_numbered(ours[level][seeking]), _numbered(theirs[level][offered]))
            partners[seeking[found >= 0]] = offered[found[found >= 0]]
            taken[offered[found[found >= 0]]] = True
    return partners


def _likenesses(block: Block, job: Job) -> list[Hashes]:
    content = _content(block)
    labelled = mix(content, hash_categories(column(block, "label")))
    if job.source.has_ids:
        return [mix(content, id_keys(block)), labelled, content]
    return [mix(labelled, numbers(block, "extra")), labelled, content]


def _numbered(keys: Hashes) -> Hashes:
    """Keys made distinct, so that the nth of one side meets the nth of the other."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return mix(keys, 0)
    return mix(keys, blocks.sums_before(keys).astype(np.uint64))


def _with_twin_groups(block: Block, recipe: Recipe) -> tuple[Block, frozenset[tuple[int, int]]]:
    grouped = present(block, "twins") & present(block, "group") & ~given(block, recipe)
    groups, contents = hash_text(column(block, "group").filter(grouped)), _content(block)
    order = np.argsort(groups)
    leaders = pick(pa.array(groups[order]), blocks.find(contents, contents[grouped][order]))
    pairs = zip(leaders.filter(grouped).to_pylist(), groups.tolist(), strict=True)
    return with_columns(block, twin_group=leaders), frozenset(p for p in pairs if p[0] != p[1])


def _census(block: Block, job: Job, scope: Scope) -> Census:
    recipe, task = job.recipe, scope.layout.task
    classes = Counter[str]()
    if task in ("classify", "multilabel"):
        for label, count in blocks.count_values(column(block, "label")).items():
            classes.update(dict.fromkeys(names_in(label, task == "multilabel"), count))
    splits, labelled = column(block, "split"), present(block, "label")
    by_split = Counter[tuple[str | None, bool]]()
    for state in (False, True):
        for name, count in blocks.count_values(splits.filter(labelled == state)).items():
            by_split[name, state] = count
    twins = numbers(block, "twins")
    sizes = twins[(twins > 0) & (numbers(block, "occurrence") == 0)]
    counts = Counter(
        usable=len(block),
        pool=int((~given(block, recipe)).sum()),
        digest=digest_of(block, recipe),
    )
    places = examples = Sample()
    if not recipe.shuffle:
        size = _PLACES_PER_BUCKET * scope.buckets
        places = Sample.of(blocks.only(block, ["file", "row"]), example_keys(block, job), size)
    if recipe.dry_run:
        examples = Sample.of(block, example_keys(block, job), _ESTIMATE_EXAMPLES)
    return Census(
        counts,
        classes=classes,
        given=by_split,
        formats=blocks.count_values(column(block, "source_format").drop_null()),
        set_sizes=blocks.count_values(pa.array(sizes)),
        changes=blocks.count_values(pa.array(numbers(block, "change"))),
        places=places,
        examples=examples,
    )
