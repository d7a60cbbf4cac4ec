"""Turn rows of cells into references, each with its values or the reason for rejecting it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._model.hashing import halves, mix
from ..._model.labels import label_text
from ..._model.references import References
from ..._model.source import Setting
from ..._runtime.arrays import categories
from ..._splitting.rules import SplitRules
from .labels import class_labels, marked_class, marked_labels, named_split
from .plan import TablePlan
from .rows import Rows, is_text, mask_of, nulls_of
from .segments import Segment
from .values import Mask, Values, as_names, convert, trimmed


class ReferenceBuilder:
    """Makes the references of one segment. A row with several faults is rejected for the first."""

    def __init__(self, rows: Rows, segment: Segment, plan: TablePlan, setting: Setting) -> None:
        self.rows, self.segment, self.plan, self.setting = rows, segment, plan, setting
        self._cells = {plan.spellings[name]: cells for name, cells in rows.cells.items()}
        self._faults: dict[int, tuple[str, str]] = {}
        self.splits = self._splits()
        self.ids = self._ids()
        self.more: dict[str, Any] = {}  # further columns of the references

    def cells(self, name: str) -> Any:
        return self._cells[name] if name in self._cells else pa.nulls(len(self.rows))

    def reject(self, mask: Mask, reason: str, detail: str, cells: Any = None) -> None:
        """Reject the rows in `mask`. With `cells`, the message starts with the row's value."""
        for row in np.flatnonzero(mask).tolist():
            value = "" if cells is None else f"{_shown(cells[row].as_py())} "
            self._faults.setdefault(row, (reason, value + detail))

    def references(self) -> Iterator[References]:
        plan, rows = self.plan, self.rows
        names = [*plan.inputs.types, *plan.others.types]
        values = {name: self._values(name, "bad-value") for name in names}
        if self.setting.predicting:
            self._refuse_unmarked_gaps(values)
        labels, targets = self._labels()
        order = self._order_values()
        if rows.faults or self._faults:
            yield self._rejects()
        keep = np.ones(len(rows), np.bool_)
        keep[list(self._faults)] = False
        if not keep.any():
            return
        values = {name: _only(each, keep) for name, each in (values | targets).items()}
        carried, hashes = plan.inputs.pack(values)
        others, other_hashes = plan.others.pack(values)
        target, target_hashes = plan.target.pack(values)
        if target_hashes is not None:
            flat, _, _, shapes = values[plan.roles.label[0]]
            single = len(targets) == 1 and shapes is None and flat.dtype != np.float16
            text = pa.array(flat if single else halves(target_hashes)[0])
            labels = pc.if_else(labels.filter(keep).is_valid(), text.cast(pa.string()), None)
        elif not keep.all():
            labels = labels.filter(keep)
        extra = None if other_hashes is None else halves(other_hashes)[0]
        # Rows with the same image are duplicates, whatever their other columns hold.
        if plan.roles.image and hashes is not None:
            extra, hashes = mix(halves(hashes)[0], 0 if extra is None else extra), None
        group = as_names(self.cells(plan.roles.group)) if plan.roles.group else None
        columns = {"id": self.ids, "split": self.splits, "group": group, "order_value": order}
        columns |= self.more
        yield References.of(
            int(keep.sum()),
            file=self.segment.file,
            row=rows.lines[keep],
            label=labels,
            fingerprint=hashes,
            metadata_hash=extra,
            **{name: column.filter(keep) for name, column in columns.items() if column is not None},
        ).carrying(carried | others | target)

    def gaps(self) -> tuple[dict[str, Any], Any]:
        """The carried columns and the metadata hashes of inputs that have no row in the table."""
        plan = self.plan
        values = {
            name: convert(self.cells(name), column_type) for name, column_type in plan.types.items()
        }
        others, hashes = plan.others.pack(values)
        return others | plan.target.pack(values)[0], None if hashes is None else halves(hashes)[0]

    def _values(self, name: str, reason: str, among: Mask | bool = True) -> Values:
        cells, column_type = self.cells(name), self.plan.types[name]
        if self.setting.recipe.trim_spaces and is_text(cells):
            cells = trimmed(cells)
        values = convert(cells, column_type)
        fix = "give it even sides and no gaps" if column_type.shape else "mend it, or see --missing"
        problem = f"is not {column_type}; {fix}"
        if column_type.dates:
            problem = f"is no date as the column has them; {fix} and --date-format"
        self.reject(values.bad & among, reason, f"in the column {name!r} {problem}", cells)
        return values

    def _refuse_unmarked_gaps(self, values: dict[str, Values]) -> None:
        for key, names in self.plan.roles.features.items():
            for name in names if key not in self.plan.flags else ():
                column_type = self.plan.types[name]
                if not column_type.dtype.startswith(("float", "string")) and not column_type.shape:
                    detail = f"the column {name!r} is empty, as it never was in training; fill it"
                    self.reject(values[name].gaps, "missing-value", detail)

    def _splits(self) -> Any:
        own, name, count = self.segment.split, self.plan.roles.split, len(self.rows)
        if name is None or name not in self._cells or own in self.setting.recipe.add_split:
            return pa.repeat(pa.scalar(own, pa.string()), count)
        cells = as_names(self._cells[name])
        distinct, codes = categories(cells)
        named = [self.plan.splits.get(c, named_split(c)) if c else own for c in distinct]
        splits = pa.array(named, pa.string()).take(codes)
        self.reject(nulls_of(splits) & nulls_of(cells), "no-split", f"the column {name!r} is empty")
        detail = f"in the column {name!r} cannot name a split; use letters, digits and _"
        self.reject(nulls_of(splits), "no-split", detail, cells)
        return splits

    def _ids(self) -> Any:
        name, own = self.plan.roles.id, self.segment.split
        if name is None or name == self.plan.roles.image:
            return None
        ids = as_names(self.cells(name))
        self.reject(nulls_of(ids), "no-id", f"the column {name!r} is empty; give the row an id")
        # Prefix held-out ids with their split, since each split's file often counts from 0.
        return ids if own in (None, "train") else pc.binary_join_element_wise(own, ids, "/")

    def _order_values(self) -> Any:
        """Rows that are in a split of the user's own need no value."""
        if not (order := self.plan.order):
            return None
        name, is_time = order.scale.column, order.scale.kind == "time"
        keys, gaps, bad, _ = order.keys(self.cells(name))
        rules = SplitRules.of(self.setting.recipe)
        needed = ~rules.given(References.of(len(self.rows), split=self.splits))
        detail = f"the column {name!r} has no value for --order-by; fill it in"
        self.reject(gaps & needed, "no-order", detail)
        fix = "date; mend it, or see --date-format" if is_time else "number; mend it"
        self.reject(
            bad & needed, "no-order", f"in the column {name!r} is no {fix}", self.cells(name)
        )
        return pa.array(keys, pa.int64(), mask=gaps | bad)

    def _labels(self) -> tuple[Any, dict[str, Values]]:
        """Return each row's label text, and the values of a regression target.

        For regression the text is only a stand-in that says which rows have a label.
        """
        labelling, names, count = self.plan.labelling, self.plan.roles.label, len(self.rows)
        if not names:
            value = self.setting.recipe.label_value if labelling.task else None
            return pa.repeat(pa.scalar(value, pa.string()), count), {}
        wanted = ~mask_of(pc.is_in(self.splits, pa.array(labelling.unlabelled, pa.string())))
        values: dict[str, Values] = {}
        if labelling.task == "regress" or labelling.packed:
            values = {name: self._values(name, "bad-label", wanted) for name in names}
            gaps = {name: each.gaps for name, each in values.items()}
            labels = pa.repeat("", count) if labelling.task == "regress" else marked_labels(values)
        else:
            labels = class_labels(self.cells(names[0]), self.plan.types[names[0]], labelling)
            gaps = {names[0]: nulls_of(labels)}
        has_classes = labelling.task == "multilabel" or (
            labelling.packed and labelling.task != "regress"
        )
        if has_classes and self.setting.recipe.blank_as_absent:
            labels, gaps = labels.fill_null(label_text([])), {}
        fix = "fill it in" + ", or give --blank-as-absent" * has_classes
        for name, mask in gaps.items():
            self.reject(mask & wanted, "no-label", f"the column {name!r} has no value; {fix}")
        if labelling.packed and labelling.task == "classify":
            labels = marked_class(values)
            detail = "it marks no class or several; mark one, or build with --task multilabel"
            self.reject(nulls_of(labels) & wanted, "bad-label", detail)
        labels = labels if wanted.all() else pc.if_else(wanted, labels, None)
        return labels, values if labelling.task == "regress" else {}

    def _rejects(self) -> References:
        file, lines = self.segment.file, self.rows.lines
        ids = [None] * len(self.rows.faults)
        ids += [None if self.ids is None else self.ids[row].as_py() for row in self._faults]
        faults = [
            *self.rows.faults,
            *((int(lines[r]), *fault) for r, fault in self._faults.items()),
        ]
        return References.of(
            len(faults),
            id=ids,
            file=file,
            row=[line for line, _, _ in faults],
            reason=[reason for _, reason, _ in faults],
            # A reject with an id is listed under that, so put its file and line in the detail.
            detail=[
                f"{file}:{line}: {detail}" if name else detail
                for name, (line, _, detail) in zip(ids, faults, strict=True)
            ],
            ignored=[detail is None for _, _, detail in faults],
        )


def _only(values: Values, keep: Mask) -> Values:
    if keep.all():
        return values
    flat, gaps, bad, shapes = values
    mask = keep if shapes is None else np.repeat(keep, shapes.prod(axis=1))
    flat = flat[mask] if isinstance(flat, np.ndarray) else flat.filter(mask)
    return Values(flat, gaps[keep], bad[keep], None if shapes is None else shapes[keep])


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
