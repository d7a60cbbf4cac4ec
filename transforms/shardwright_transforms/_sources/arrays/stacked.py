"""Files that hold many examples each, along the first axis of their arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from ..._model.references import References
from ..._model.source import Chunk, Layout, Root, Survey
from ..._records.columns import Column
from . import carrying, files
from .evidence import Evidence, Origin, Seen, dtype_name
from .files import Place
from .labels import needs_a_look, traits_of
from .layout import Plan, lay_out, suits
from .naming import SHAPES, Named, Namer, is_array_file, natural_order, settled
from .rows import changed
from .slots import LABEL, assign, has_other_labels, is_input, listed, matching
from .source import ArraySource, column_of, first_changed, own_splits, relative, stopping
from .stacks import Part, Run, Stack, as_one_example, part_at, runs
from .unnamed import examples_among

# Reading an example from its place costs a system call or a request. For smaller ones, and for
# small arrays, it is cheaper to send the values through the shuffle.
_LEAST_LOCAL_BYTES = 4 << 10
_LEAST_REMOTE_BYTES = 256 << 10
_LEAST_ARRAY_BYTES = 16 << 20


class StackedArrays(ArraySource):
    title: ClassVar[str] = "NumPy arrays"

    @property
    def has_ids(self) -> bool:
        return bool(self.recipe.id_column)

    def chunks(self, start: int) -> Iterator[Chunk]:
        root = self.setting.roots[start]
        with stopping():
            stacks, ignored = self._stacks(root)
            yield from self._ignoring(root, ignored)
            for stack in stacks:
                for run, block in runs(self._as_trained(stack)):
                    yield Chunk(run, block)

    def survey(self, chunk: Chunk) -> Survey:
        run: Run | None = chunk.note
        if run is None:
            return Survey(chunk, Evidence(), len(chunk.block))
        stack, count = run.stack, run.stop - run.start
        later = (stack.split in self.recipe.add_split, stack.split not in (None, "train"))
        slots, traits, to_carry = {}, frozenset[str](), 0
        for slot, part in stack.parts.items():
            array, shape = part.array, run.shape(slot, chunk.block)
            origin = Origin(*later, str(array.place), part.name)
            size = (run.bounds[slot][1] - run.bounds[slot][0]) * array.row_bytes
            in_place = _is_worth_a_read(part)
            to_carry += count * len(array.place.path) if in_place else size + 8 * count
            dtypes, ragged = {dtype_name(array.dtype): origin}, part.shapes is not None
            slots[slot] = Seen(dtypes, {shape: origin}, origin, ragged, in_place, size)
            if slot == LABEL and needs_a_look(shape, array.dtype):
                with stopping():
                    traits = traits_of(self._column(chunk, slot, None))
        first = min(seen.origin for seen in slots.values())
        sets = self._together({slot: part.name for slot, part in stack.parts.items()}, first)
        labelled = frozenset([stack.split] if LABEL in slots or stack.label else [])
        evidence = Evidence(count, slots, sets, stack.names, traits, labelled)
        return Survey(chunk, evidence, count, to_carry)

    def resolve(self, evidence: Evidence) -> Layout:
        named = has_other_labels(self.setting)
        layout = lay_out(evidence, self.setting, False, self.title, named=named)
        plan: Plan = layout.private
        in_place = frozenset(
            slot
            for slot, feature in plan.features.items()
            if (seen := evidence.slots.get(slot))
            and (is_input(slot) or (slot == LABEL and plan.labelling))
            and seen.addressable
            and seen.nbytes >= _LEAST_ARRAY_BYTES
            and list(seen.dtypes) == [feature.dtype] != ["string"]
        )
        return replace(layout, private=replace(plan, left_in_place=in_place))

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        run: Run | None = chunk.note
        if run is None:
            yield References(chunk.block)
            return
        plan: Plan = layout.private
        stack, count = run.stack, run.stop - run.start
        with stopping():
            slots = [slot for slot in stack.parts if slot != LABEL or plan.labelling]
            columns = {slot: self._column(chunk, slot, plan) for slot in slots}
        found = self._described(columns, layout, stack.split, stack.label)
        values: dict[str, Any] = {}
        sizes = np.zeros(count, np.int64)
        for slot, feature in plan.features.items():
            if slot not in columns:
                values |= carrying.absent(slot, feature, count, slot in plan.left_in_place)
            elif slot in plan.left_in_place:
                array, row = stack.parts[slot].array, run.bounds[slot][0]
                values |= carrying.by_place(slot, feature, columns[slot], array, row)
                sizes += np.diff(columns[slot].offsets) * array.dtype.itemsize
            else:
                values |= carrying.by_value(slot, feature, columns[slot])
        rows = pa.array(np.arange(run.start, run.stop))
        size = sizes if plan.left_in_place else None
        yield References.of(count, file=stack.file, row=rows, size=size, **found).carrying(values)

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        plan: Plan = layout.private
        columns = {}
        with stopping():
            for slot, feature in plan.features.items():
                if not carrying.is_absent(block, slot):
                    get = carrying.fetched if slot in plan.left_in_place else carrying.unpacked
                    columns[slot] = get(block, slot, feature)
            fetched = sorted(plan.left_in_place & set(columns))
            if fetched and (row := first_changed(block, plan, columns)) is not None:
                paths = {block.carried(f"path.{slot}")[row].as_py() for slot in fetched}
                raise changed(" or ".join(sorted(paths)))
        return self._finished(block, layout, columns)

    def _column(self, chunk: Chunk, slot: str, plan: Plan | None) -> Column:
        run: Run = chunk.note
        feature = plan.features.get(slot) if plan else None
        return column_of(run.values(slot, chunk.block), run.shapes(slot, chunk.block), feature)

    def _stacks(self, root: Root) -> tuple[list[Stack], dict[str, str]]:
        """A root's stacks in order, and why each of its other files is ignored."""
        names, ignored = self._listing(root, is_array_file)
        namer = Namer(names, self.setting, per_file=False)
        groups: dict[tuple[str | None, str], dict[str, tuple[str, Place]]] = {}
        dropped: set[str] = set()
        found = []
        for name in names:
            for named, place in _arrays_in(name, root.files.path(name), namer):
                if matching([named.name.removesuffix(SHAPES)], self.recipe.drop_columns):
                    dropped.add(named.name)
                else:
                    found.append((named, name, place))
        for named, (_, name, place) in zip(settled([n for n, *_ in found]), found, strict=True):
            group = groups.setdefault((named.split, named.key), {})
            if named.name in group:
                raise DataError(
                    f"{group[named.name][1]} and {place} are both the array {named.name!r}. "
                    "Remove or rename one."
                )
            group[named.name] = name, place
        keys = sorted(groups, key=lambda key: (natural_order(key[1]), key[0] or "", key[1]))
        stacks = [self._stack(groups[key], root, key[0], dropped) for key in keys]
        stacks = [stack for stack in stacks if stack.parts]
        if not stacks:
            raise DataError(
                f"--columns and --drop-columns leave none of the arrays in {root.files.folder}: "
                f"{listed(dropped.union(*groups.values()))}. Keep one of those."
            )
        parts = [part for stack in stacks for part in stack.parts.values()]
        used = {each.place.path for p in parts for each in (p.array, p.shapes) if each}
        ignored |= {n: "left out by the recipe" for n in names if root.files.path(n) not in used}
        return in_splits(stacks, root), ignored

    def _stack(
        self, group: dict[str, tuple[str, Place]], root: Root, split: str | None, dropped: set[str]
    ) -> Stack:
        names = [n for n in group if not (n.endswith(SHAPES) and n.removesuffix(SHAPES) in group)]
        file, place = group[min(names)]
        parts = {}
        for slot, name in assign(names, self.setting, place.path, per_file=False).items():
            shapes = group.get(name + SHAPES)
            parts[slot] = part_at(name, group[name][1], shapes and shapes[1])
        label = self._label_in(file)
        if place.member and split:
            file = f"{file}[{split}]"
        return Stack(relative(root, file), parts, frozenset([*names, *dropped]), split, label)

    def _as_trained(self, stack: Stack) -> Stack:
        """For prediction, a file may also be one example."""
        if not (self.setting.predicting and self.setting.previous):
            return stack
        parts = dict(stack.parts)
        for slot, known in self.setting.previous["inputs"].items():
            shape, wanted = parts[slot].array.shape, tuple(known["shape"])
            stacked = parts[slot].shapes or (shape and suits(shape[1:], wanted))
            if not stacked and suits(shape, wanted):
                parts[slot] = as_one_example(parts[slot])
        return replace(stack, parts=parts)


def in_splits(stacks: list[Stack], root: Root) -> list[Stack]:
    """Stacks in their final splits, with file names that sort in the order given."""
    places = [str(next(iter(stack.parts.values())).array.place) for stack in stacks]
    splits = own_splits(root, [stack.split for stack in stacks], places)
    names = [stack.file for stack in stacks]
    if len(stacks) > len({stack.split for stack in stacks}) and names != sorted(names):
        names = [f"{n:0{len(str(len(names)))}} {name}" for n, name in enumerate(names)]
    pairs = zip(stacks, splits, names, strict=True)
    return [replace(stack, split=split, file=name) for stack, split, name in pairs]


def _arrays_in(name: str, path: str, namer: Namer) -> Iterator[tuple[Named, Place]]:
    inside = files.members(path) or []
    examples = set(examples_among(inside))
    if examples or not inside:
        named = namer.file(name)
        yield (named._replace(key=name) if len(examples) < len(inside) else named), Place(path)
    for member in (member for member in inside if member not in examples):
        yield namer.member(name, member, alone=len(inside) == 1), Place(path, member)


def _is_worth_a_read(part: Part) -> bool:
    least = _LEAST_REMOTE_BYTES if storage.is_remote(part.array.place.path) else _LEAST_LOCAL_BYTES
    return part.array.addressable and part.array.nbytes >= least * part.count
