"""Files that hold many examples each, along the first axis of their arrays."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError, UsageError
from ..._model.references import References
from ..._model.source import Chunk, Layout, Root, Setting, SourceFile, Survey
from ..._records.columns import Column
from . import carrying, files
from .files import ArrayPath
from .labels import depends_on_values, traits_of
from .layout import ArrayPlan, lay_out, suits
from .naming import SHAPES, Named, Namer, is_array_file, natural_order, settled
from .roles import LABEL, assign, has_other_labels, is_input, listed, matching
from .rows import changed
from .source import ArraySource, column_of, first_changed, own_splits, relative, stopping
from .stacks import RowRange, Stack, StackedArray, as_one_example, row_ranges, stacked_array_at
from .stats import ArrayStats, Origin, SourceStats, dtype_name
from .unnamed import examples_among

# Reading an example back from its file costs a system call or a request. Below these sizes it is
# cheaper to send the values through the shuffle.
_LEAST_LOCAL_BYTES = 4 << 10
_LEAST_REMOTE_BYTES = 256 << 10
_LEAST_ARRAY_BYTES = 16 << 20


class StackedArrays(ArraySource):
    title: ClassVar[str] = "NumPy arrays"
    evidence_types = SourceStats, ArrayStats, Origin

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        if self.recipe.per_file and self.kind != "arrays":
            raise UsageError(f"--per-file is for NumPy files, not {self.title}. Leave it out.")

    @property
    def has_ids(self) -> bool:
        return bool(self.recipe.id_column)

    def chunks(self, start: int) -> Iterator[Chunk]:
        return self.cut_files(self.listing(start))

    def listing(self, start: int) -> Iterator[Chunk | SourceFile]:
        root = self.setting.roots[start]
        with stopping():
            stacks, ignored = self._stacks(root)
        yield from self._ignoring(root, ignored)
        for stack in stacks:
            stamp = "" if self.setting.predicting else _stamp(stack)
            yield SourceFile(stack.file, stamp, stack)

    def chunks_of(self, file: SourceFile) -> Iterator[Chunk]:
        with stopping():
            for row_range, block in row_ranges(self._as_trained(file.note)):
                yield Chunk(row_range, block)

    def reading(self, layout: Layout) -> Any:
        return replace(layout.private, left_in_place=frozenset())

    def survey(self, chunk: Chunk) -> Survey:
        row_range: RowRange | None = chunk.note
        if row_range is None:
            return Survey(chunk, SourceStats(), len(chunk.block))
        stack, count = row_range.stack, row_range.stop - row_range.start
        later = (stack.split in self.recipe.add_split, stack.split not in (None, "train"))
        roles, traits, to_carry = {}, frozenset[str](), 0
        for role, part in stack.parts.items():
            array, shape = part.array, row_range.shape(role, chunk.block)
            origin = Origin(*later, str(array.place), part.name)
            size = (row_range.bounds[role][1] - row_range.bounds[role][0]) * array.row_bytes
            in_place = _is_worth_a_read(part)
            to_carry += count * len(array.place.path) if in_place else size + 8 * count
            dtypes, ragged = {dtype_name(array.dtype): origin}, part.shapes is not None
            roles[role] = ArrayStats(dtypes, {shape: origin}, origin, ragged, in_place, size)
            if role == LABEL and depends_on_values(shape, array.dtype):
                with stopping():
                    traits = traits_of(self._column(chunk, role, None))
        first = min(stats.origin for stats in roles.values())
        sets = self._together({role: part.name for role, part in stack.parts.items()}, first)
        labelled = frozenset([stack.split] if LABEL in roles or stack.label else [])
        evidence = SourceStats(count, roles, sets, stack.names, traits, labelled)
        return Survey(chunk, evidence, count, to_carry)

    def resolve(self, evidence: SourceStats) -> Layout:
        named = has_other_labels(self.setting)
        layout = lay_out(evidence, self.setting, False, self.title, named=named)
        plan: ArrayPlan = layout.private
        in_place = frozenset(
            role
            for role, feature in plan.features.items()
            if (stats := evidence.roles.get(role))
            and (is_input(role) or (role == LABEL and plan.labelling))
            and stats.addressable
            and stats.nbytes >= _LEAST_ARRAY_BYTES
            and list(stats.dtypes) == [feature.dtype] != ["string"]
        )
        return replace(layout, private=replace(plan, left_in_place=in_place))

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        row_range: RowRange | None = chunk.note
        if row_range is None:
            yield References(chunk.block)
            return
        plan: ArrayPlan = layout.private
        stack, count = row_range.stack, row_range.stop - row_range.start
        with stopping():
            roles = [role for role in stack.parts if role != LABEL or plan.labelling]
            columns = {role: self._column(chunk, role, plan) for role in roles}
        found = self._described(columns, layout, stack.split, stack.label)
        values: dict[str, Any] = {}
        sizes = np.zeros(count, np.int64)
        for role, feature in plan.features.items():
            if role not in columns:
                values |= carrying.absent(role, feature, count, role in plan.left_in_place)
            elif role in plan.left_in_place:
                array, row = stack.parts[role].array, row_range.bounds[role][0]
                values |= carrying.by_place(role, feature, columns[role], array, row)
                sizes += np.diff(columns[role].offsets) * array.dtype.itemsize
            else:
                values |= carrying.by_value(role, feature, columns[role])
        rows = pa.array(np.arange(row_range.start, row_range.stop))
        size = sizes if plan.left_in_place else None
        yield References.of(count, file=stack.file, row=rows, size=size, **found).carrying(values)

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        plan: ArrayPlan = layout.private
        columns = {}
        with stopping():
            for role, feature in plan.features.items():
                if not carrying.is_absent(block, role):
                    get = carrying.fetched if role in plan.left_in_place else carrying.unpacked
                    columns[role] = get(block, role, feature)
            fetched = sorted(plan.left_in_place & set(columns))
            if fetched and (row := first_changed(block, plan, columns)) is not None:
                paths = {block.carried(f"path.{role}")[row].as_py() for role in fetched}
                raise changed(" or ".join(sorted(paths)))
        return self._finished(block, layout, columns)

    def _column(self, chunk: Chunk, role: str, plan: ArrayPlan | None) -> Column:
        row_range: RowRange = chunk.note
        feature = plan.features.get(role) if plan else None
        return column_of(
            row_range.values(role, chunk.block), row_range.shapes(role, chunk.block), feature
        )

    def _stacks(self, root: Root) -> tuple[list[Stack], dict[str, str]]:
        """A root's stacks in order, and why each of its other files is ignored."""
        names, ignored = self._listing(root, is_array_file)
        namer = Namer(names, self.setting, per_file=False)
        groups: dict[tuple[str | None, str], dict[str, tuple[str, ArrayPath]]] = {}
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
        self,
        group: dict[str, tuple[str, ArrayPath]],
        root: Root,
        split: str | None,
        dropped: set[str],
    ) -> Stack:
        names = [n for n in group if not (n.endswith(SHAPES) and n.removesuffix(SHAPES) in group)]
        file, place = group[min(names)]
        parts = {}
        for role, name in assign(names, self.setting, place.path, per_file=False).items():
            shapes = group.get(name + SHAPES)
            parts[role] = stacked_array_at(name, group[name][1], shapes and shapes[1])
        label = self._label_in(file)
        if place.member and split:
            file = f"{file}[{split}]"
        return Stack(relative(root, file), parts, frozenset([*names, *dropped]), split, label)

    def _as_trained(self, stack: Stack) -> Stack:
        """In a prediction, add a first axis to an array that has the shape of a single example."""
        if not (self.setting.predicting and self.setting.previous):
            return stack
        parts = dict(stack.parts)
        for role, known in self.setting.previous["inputs"].items():
            shape, wanted = parts[role].array.shape, tuple(known["shape"])
            stacked = parts[role].shapes or (shape and suits(shape[1:], wanted))
            if not stacked and suits(shape, wanted):
                parts[role] = as_one_example(parts[role])
        return replace(stack, parts=parts)


def in_splits(stacks: list[Stack], root: Root) -> list[Stack]:
    """Give stacks their final splits, and file names that sort in the order of the list."""
    places = [str(next(iter(stack.parts.values())).array.place) for stack in stacks]
    splits = own_splits(root, [stack.split for stack in stacks], places)
    names = [stack.file for stack in stacks]
    if len(stacks) > len({stack.split for stack in stacks}) and names != sorted(names):
        names = [f"{n:0{len(str(len(names)))}} {name}" for n, name in enumerate(names)]
    pairs = zip(stacks, splits, names, strict=True)
    return [replace(stack, split=split, file=name) for stack, split, name in pairs]


def _arrays_in(name: str, path: str, namer: Namer) -> Iterator[tuple[Named, ArrayPath]]:
    inside = files.members(path) or []
    examples = set(examples_among(inside))
    if examples or not inside:
        named = namer.file(name)
        yield (named._replace(key=name) if len(examples) < len(inside) else named), ArrayPath(path)
    for member in (member for member in inside if member not in examples):
        yield namer.member(name, member, alone=len(inside) == 1), ArrayPath(path, member)


def _stamp(stack: Stack) -> str:
    """It has the paths, since the evidence names them."""
    arrays = [
        (role, str(array.place), storage.stat(array.place.path))
        for role, part in sorted(stack.parts.items())
        for array in filter(None, (part.array, part.shapes))
    ]
    return repr([arrays, sorted(stack.names), stack.split, stack.label])


def _is_worth_a_read(part: StackedArray) -> bool:
    least = _LEAST_REMOTE_BYTES if storage.is_remote(part.array.place.path) else _LEAST_LOCAL_BYTES
    return part.array.addressable and part.array.nbytes >= least * part.count
