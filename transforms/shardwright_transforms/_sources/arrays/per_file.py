"""Folders in which each example has its own .npz file, or its own .npy file for each array."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import BadInput, DataError
from ..._model.references import References
from ..._model.schema import Feature
from ..._model.source import Chunk, Layout, Root, Setting, Survey
from ..._records.columns import Column
from . import files
from .files import Array, ArrayPath
from .labels import depends_on_values, traits_of
from .layout import ArrayPlan, lay_out
from .naming import UNNAMED, Namer, is_array_file, natural_order, stem
from .roles import LABEL, assign, is_input, listed
from .rows import changed
from .source import ArraySource, check_group_pattern, column_of, first_changed, relative, stopping
from .stats import ArrayStats, Origin, SourceStats, dtype_name

_CHUNK_EXAMPLES = 256
_FEW_FILES = 20
# Added to `SourceStats.traits`, beside those from `traits_of`.
_STACK_LIKE, _SINGLE, _GROUPED = "stack-like", "single", "grouped"


class _Example(NamedTuple):
    id: str
    rank: int  # its position when sorted by name, with 9 before 10
    split: str | None
    label: str | None  # from its path
    paths: dict[str, str]  # by array name; an .npz file has the key ""
    fault: tuple[str, str] | None = None


class ArrayFiles(ArraySource):
    has_ids = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        if self.recipe.group_by:
            check_group_pattern(self.recipe.group_by)

    def chunks(self, start: int) -> Iterator[Chunk]:
        root = self.setting.roots[start]
        names, ignored = self._listing(root, is_array_file)
        yield from self._ignoring(root, ignored)
        examples = self._examples(root, names)
        for first in range(0, len(examples), _CHUNK_EXAMPLES):
            yield Chunk(examples[first : first + _CHUNK_EXAMPLES])

    def survey(self, chunk: Chunk) -> Survey:
        if chunk.note is None:
            return Survey(chunk, SourceStats(), len(chunk.block))
        near = self.setting.roots[0].files.folder
        evidence = sum(storage.overlapped(self._look, chunk.note, near=near), SourceStats())
        paths = sum(len(path) for example in chunk.note for path in example.paths.values())
        return Survey(chunk, evidence, len(chunk.note), 3 * paths)

    def resolve(self, evidence: SourceStats) -> Layout:
        recipe, guessed = self.recipe, self.recipe.per_file is None and not self.setting.previous
        if guessed and _STACK_LIKE in evidence.traits and _SINGLE not in evidence.traits:
            raise DataError(
                f"{evidence.roles[LABEL].origin.place} has a label for each row of its input. If "
                "each row is an example, use --no-per-file. If each file is one, use --per-file."
            )
        if recipe.group_by and _GROUPED not in evidence.traits and not self.setting.predicting:
            raise DataError(
                f"--group-by {recipe.group_by!r} matches no file's path. Put what the members of "
                "a group share in parentheses, as in '(patient[0-9]+)'."
            )
        title, named = "NumPy files, one example each", bool(evidence.labelled)
        layout = lay_out(evidence, self.setting, True, title, named=named)
        if guessed and evidence.rows <= _FEW_FILES and not (named and LABEL not in evidence.roles):
            hint = "Each file was taken for one example. If its rows are, use --no-per-file."
            layout = replace(layout, warnings=(*layout.warnings, hint))
        if recipe.record == "tensor" and "source_id" not in recipe.features:
            return layout
        return replace(
            layout, features=(*layout.features, Feature("source_id", "string", role="id"))
        )

    def read(self, chunk: Chunk, layout: Layout) -> Iterator[References]:
        if chunk.note is None:
            yield References(chunk.block)
            return

        def refer(example: _Example) -> Any:
            return self._reference(example, layout)

        rows = list(storage.overlapped(refer, chunk.note, near=self.setting.roots[0].files.folder))
        paths = pa.array([list(e.paths.items()) for e in chunk.note], pa.map_("string", "string"))
        names = {name for row in rows for name in row}
        columns = {name: [row.get(name) for row in rows] for name in names}
        ranks = [example.rank for example in chunk.note]
        yield References.of(len(rows), file="", row=ranks, **columns).carrying({"paths": paths})

    def load(self, block: References, layout: Layout) -> dict[str, Column]:
        plan: ArrayPlan = layout.private
        paths = [dict(pairs) for pairs in block.carried("paths").to_pylist()]

        def load(own: dict[str, str]) -> dict[str, Column]:
            return self._load(own, plan, stored_only=True)

        with stopping():
            near = min(paths[0].values())
            examples = list(storage.overlapped(load, paths, near=near))
            for own, example in zip(paths, examples, strict=True):
                if example.keys() != examples[0].keys():
                    raise changed(min(own.values()))
            columns = {role: _joined([each[role] for each in examples]) for role in examples[0]}
            if (row := first_changed(block, plan, columns)) is not None:
                raise changed(" or ".join(paths[row].values()))
        ids = {"source_id": Column.from_arrow(block.id)}
        return ids | self._finished(block, layout, columns)

    def _examples(self, root: Root, names: list[str]) -> list[_Example]:
        namer = Namer(names, self.setting, per_file=True)
        groups: dict[tuple[str | None, str], dict[str, str]] = {}
        folders: dict[str, str | None] = {}
        expected: dict[str | None, set[str]] = {}
        for name in names:
            named = namer.archive(name) if name.lower().endswith(".npz") else namer.file(name)
            group = groups.setdefault((named.split, named.key), {})
            if group.setdefault(named.name, name) != name:
                raise DataError(
                    f"{root.files.path(name)} and {group[named.name]} are both the array "
                    f"{named.name!r} of one example. Remove or rename one."
                )
            folders[name] = named.folder
            expected.setdefault(named.split, set()).update(filter(None, [named.name]))
        is_split = len(expected) > 1 and not (root.split or self.setting.predicting)
        examples = []
        order = sorted(groups, key=lambda key: (natural_order(key[1]), key[0] or "", key[1]))
        for rank, (split, key) in enumerate(order):
            group, fault = groups[split, key], None
            roles = (
                assign(expected[split], self.setting, root.files.folder, True)
                if "" not in group
                else {}
            )
            inputs = [group[n] for role, n in roles.items() if is_input(role) and n in group]
            lead = inputs[0] if inputs else min(group.values())
            if lacking := set(roles.values()) - set(group):
                fault = "missing", f"it has no file for {listed(lacking)}; add it"
            elif is_split and split is None:
                fault = "no-split", "it is in no split folder; move it into one"
            paths = {array: root.files.path(name) for array, name in group.items()}
            label, own = self._label_in(lead, folders[lead]), split if is_split else root.split
            examples.append(_Example(relative(root, lead), rank, own, label, paths, fault))
        return examples

    def _arrays(self, paths: dict[str, str]) -> tuple[dict[str, tuple[str, Array]], list[str]]:
        """Return an example's name and header for each role, and the names of all its arrays."""
        places = {name: ArrayPath(path) for name, path in paths.items()}
        if archive := places.pop("", None):
            inside = files.members(archive.path) or []
            places = {stem(member): ArrayPath(archive.path, member) for member in inside}
            if list(places) in ([], ["arr_0"]):
                places = {UNNAMED: places.get("arr_0", archive)}
        roles = assign(places, self.setting, min(paths.values()), per_file=True)
        return {role: (n, files.header(places[n])) for role, n in roles.items()}, list(places)

    def _look(self, example: _Example) -> SourceStats:
        if example.fault:
            return SourceStats(problem=f"{example.id}: {example.fault[1]}")
        traits = set[str]()
        try:
            arrays, names = self._arrays(example.paths)
            label = arrays[LABEL][1] if LABEL in arrays else None
            if label and depends_on_values(label.shape, label.dtype):
                traits |= traits_of(_column(label, None))
        except BadInput as error:
            return SourceStats(problem=error.detail)
        later = (example.split in self.recipe.add_split, example.split not in (None, "train"))
        roles = {}
        for role, (name, array) in arrays.items():
            origin = Origin(*later, str(array.place), name)
            dtypes = {} if 0 in array.shape else {dtype_name(array.dtype): origin}
            roles[role] = ArrayStats(dtypes, {array.shape: origin}, origin)
        inputs = [array.shape for role, (_, array) in arrays.items() if is_input(role)]
        if label and label.shape[:1] != (1,):
            lower = all(s[:1] == label.shape[:1] and len(s) > len(label.shape) for s in inputs)
            traits.add(_STACK_LIKE if lower and len(label.shape) == 1 else _SINGLE)
        if self._group(example.id):
            traits.add(_GROUPED)
        origin = Origin(*later, min(example.paths.values()), "")
        labelled = frozenset([example.split] if label or example.label else [])
        sets = self._together({role: name for role, (name, _) in arrays.items()}, origin)
        return SourceStats(1, roles, sets, frozenset(names), frozenset(traits), labelled)

    def _reference(self, example: _Example, layout: Layout) -> dict[str, Any]:
        try:
            if example.fault:
                raise BadInput(*example.fault)
            columns = self._load(example.paths, layout.private, stored_only=False)
        except BadInput as error:
            # The detail is stored in the dataset, so it must not show where the source is.
            detail = error.detail
            for path in example.paths.values():
                detail = detail.replace(path, storage.basename(path))
            return {"id": example.id, "reason": error.reason, "detail": detail}
        found = self._described(columns, layout, example.split, example.label)
        row = {"id": example.id, "group": self._group(example.id)}
        row |= {name: _only(value) for name, value in found.items()}
        return row | {"size": sum(column.values.nbytes for column in columns.values())}

    def _load(self, paths: dict[str, str], plan: ArrayPlan, stored_only: bool) -> dict[str, Column]:
        return {
            role: _column(array, plan.features.get(role))
            for role, (_, array) in self._arrays(paths)[0].items()
            if (role != LABEL or plan.labelling) and (role in plan.features or not stored_only)
        }

    def _group(self, name: str) -> str | None:
        match = self.recipe.group_by and re.search(self.recipe.group_by, name)
        return match[1 if match.re.groups else 0] if match else None


def _column(array: Array, feature: Feature | None) -> Column:
    return column_of(files.load(array), np.array([array.shape], np.int64), feature)


def _joined(columns: list[Column]) -> Column:
    values = [column.values for column in columns]
    flat = np.concatenate(values) if isinstance(values[0], np.ndarray) else pa.concat_arrays(values)
    return Column(flat, np.concatenate([column.shapes for column in columns]))


def _only(value: Any) -> Any:
    if isinstance(value, pa.Array):
        return value[0].as_py()
    return value.item() if isinstance(value, np.ndarray) else value
