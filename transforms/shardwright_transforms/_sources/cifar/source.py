"""CIFAR's binary batches, as stacks of an `image` and a `label` array."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ... import _storage as storage
from ..._errors import DataError
from ..._model.source import Chunk, Layout, Root, Setting, SourceFile
from ..arrays.files import Array, ArrayPath
from ..arrays.naming import natural_order
from ..arrays.roles import LABEL, assign
from ..arrays.source import relative
from ..arrays.stacked import StackedArrays, in_splits
from ..arrays.stacks import RowRange, Stack, StackedArray
from ..arrays.stats import SourceStats
from ..tables.files import split_in
from . import PIXEL_BYTES, is_batch, label_bytes

_RANGE_RECORDS = 2500
_COARSE = "coarse_label"
_NAMES_FILES: dict[str, tuple[str, ...]] = {
    LABEL: ("batches.meta.txt", "fine_label_names.txt"),
    _COARSE: ("coarse_label_names.txt",),
}


class CifarBatches(StackedArrays):
    kind = "cifar"
    title = "CIFAR batches"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._label = _COARSE if self.recipe.label_column == _COARSE else LABEL

    def chunks_of(self, file: SourceFile) -> Iterator[Chunk]:
        stack: Stack = file.note
        count = next(iter(stack.parts.values())).array.shape[0]
        for first in range(0, count, _RANGE_RECORDS):
            yield self._row_range(stack, first, min(count, first + _RANGE_RECORDS))

    def resolve(self, evidence: SourceStats) -> Layout:
        layout = super().resolve(evidence)
        plan = layout.private
        if plan.labelling is None or plan.labelling.names or layout.task != "classify":
            return layout
        names = self._class_names(storage.parent(evidence.roles[LABEL].origin.place))
        if not names:
            return layout
        plan = replace(plan, labelling=replace(plan.labelling, names=names))
        return replace(layout, classes=names, private=plan, label_is_number=False)

    def _stacks(self, root: Root) -> tuple[list[Stack], dict[str, str]]:
        names, ignored = self._listing(root, is_batch)
        ignored |= {n: "class names" for n in ignored if n.endswith(sum(_NAMES_FILES.values(), ()))}
        # data_batch_1.bin names no split.
        splits = {name: split_in(name) or "train" for name in sorted(names, key=natural_order)}
        return in_splits([self._batch(root, *each) for each in splits.items()], root), ignored

    def _batch(self, root: Root, name: str, split: str) -> Stack:
        """Each array's `start` is its place in a record."""
        path = root.files.path(name)
        labels, found = label_bytes(path), storage.stat(path)
        if labels is None or found is None:
            raise DataError(
                f"{path} is cut off, or is no CIFAR batch: those are records of 3,073 or 3,074 "
                "bytes. Download it again, or move it out of the source."
            )
        count, byte = found.size // (labels + PIXEL_BYTES), np.dtype("u1")
        arrays = {"image": Array(ArrayPath(path), byte, (count, 32, 32, 3), False, labels, None)}
        label = self._label if labels == 2 else LABEL
        start = 0 if label == _COARSE else labels - 1
        arrays[label] = Array(ArrayPath(path), byte, (count,), False, start, None)
        roles = assign(arrays, self.setting, path, per_file=False)
        parts = {role: StackedArray(name, arrays[name]) for role, name in roles.items()}
        return Stack(relative(root, name), parts, frozenset(arrays), split, self._label_in(name))

    def _row_range(self, stack: Stack, start: int, stop: int) -> Chunk:
        path = next(iter(stack.parts.values())).array.place.path
        size = (label_bytes(path) or 0) + PIXEL_BYTES
        data = storage.read(path, start * size, (stop - start) * size)
        records, cells = np.frombuffer(data, np.uint8).reshape(stop - start, size), {}
        for role, part in stack.parts.items():
            values = records[:, part.array.start :]
            is_image = part.name == "image"  # which is stored as three planes
            values = values.reshape(-1, 3, 1024).transpose(0, 2, 1) if is_image else values[:, 0]
            cells[role] = pa.array([values.tobytes()], pa.large_binary())
        return Chunk(
            RowRange(stack, start, stop, dict.fromkeys(cells, (start, stop))), pa.table(cells)
        )

    def _class_names(self, folder: str) -> tuple[str, ...]:
        for name in _NAMES_FILES[self._label]:
            if storage.stat(path := storage.join(folder, name)):
                lines = storage.read(path).decode("utf-8-sig", "replace").splitlines()
                return tuple(filter(None, map(str.strip, lines)))
        return ()
