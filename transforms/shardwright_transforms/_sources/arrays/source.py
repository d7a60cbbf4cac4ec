"""The base class of the sources with many examples in a file, and with one."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._errors import BadInput, DataError, UsageError
from ..._model.encoding import conform
from ..._model.hashing import fingerprint_rows, halves
from ..._model.labels import is_number, label_text
from ..._model.recipe import flag
from ..._model.recipe.amounts import split_name
from ..._model.references import References
from ..._model.schema import Feature
from ..._model.source import Chunk, Layout, Root, Setting, Source
from ..._records.columns import Column
from ..._runtime.arrays import categories
from ..image_layout import pattern_label
from ..listing import entries, printable
from .labels import as_texts
from .layout import ArrayPlan
from .roles import LABEL, is_input, listed
from .stats import Origin

_TABLE_OPTIONS = ("types", "missing", "image_column", "image_root")
_IGNORED_PER_CHUNK = 4096
_NO_TEXT = pa.scalar(None, pa.string())


class ArraySource(Source):
    kind = "arrays"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        for name in _TABLE_OPTIONS:
            if getattr(self.recipe, name) and not setting.predicting:
                raise UsageError(
                    f"{flag(name)} is for tables, but {self.recipe.source} holds arrays. Leave it "
                    "out. A recipe's [features.NAME] sets an array's dtype."
                )

    def starts(self) -> list[Any]:
        return list(range(len(self.setting.roots)))

    def _listing(self, root: Root, wanted: Any) -> tuple[list[str], dict[str, str]]:
        """The files that `wanted` accepts by name, and why each of the others is ignored."""
        names, ignored = [], {}
        for entry in entries(root, self.setting):
            if entry.problem or not (root.files.kind == "file" or wanted(entry.name)):
                ignored[printable(entry.name)] = entry.problem or "not an array"
            elif printable(entry.name) != entry.name:
                raise DataError(
                    f"The name {printable(root.files.path(entry.name))} is not valid UTF-8. "
                    "Rename the file."
                )
            else:
                names.append(entry.name)
        if not names:
            raise DataError(
                f"{root.files.path(root.files.pattern)} holds no files of the type {self.kind}. "
                "Check the path, and that it is mounted."
            )
        return sorted(names), ignored

    def _ignoring(self, root: Root, reasons: Mapping[str, str]) -> Iterator[Chunk]:
        """Chunks for the ignored files. They have no note, and their blocks are references."""
        names = sorted(reasons)
        for start in range(0, len(names), _IGNORED_PER_CHUNK):
            some = names[start : start + _IGNORED_PER_CHUNK]
            ids, why = [relative(root, name) for name in some], [reasons[name] for name in some]
            yield Chunk(
                None, References.of(len(ids), id=ids, file=ids, reason=why, ignored=True).table
            )

    def _together(self, names: Mapping[str, str], origin: Origin) -> dict[tuple[str, ...], Origin]:
        """The roles that all examples must share, for `SourceStats.sets`.

        Labels, splits and groups may be absent, so they are left out.
        """
        roles = sorted(set(names) - {LABEL, "split", "group"})
        return {tuple(roles): origin._replace(name=listed([names[role] for role in roles]))}

    def _described(
        self, columns: Mapping[str, Column], layout: Layout, split: str | None, named: str | None
    ) -> dict[str, Any]:
        """The reference columns of some examples. `named` is the label that their path gives."""
        plan: ArrayPlan = layout.private
        count = len(next(iter(columns.values())))
        found: dict[str, Any] = {"fingerprint": fingerprint_of(columns), "split": split}
        faults: list[tuple[str, Any]] = []
        if plan.labelling and LABEL in columns:
            found["label"], details = plan.labelling.texts(columns[LABEL])
            faults.append(("bad-label" if "hot" in plan.labelling.form else "no-label", details))
        elif layout.task and split in plan.labelled:
            try:
                found["label"] = self._named_label(named, layout)
            except BadInput as error:
                faults.append((error.reason, pa.repeat(error.detail, count)))
        if "id" in columns:
            found["id"] = as_texts(columns["id"].values)
            faults.append(
                ("no-id", pc.if_else(found["id"].is_valid(), _NO_TEXT, "its id is empty"))
            )
        if "group" in columns:
            found["group"] = as_texts(columns["group"].values)
        if "split" in columns and split not in self.recipe.add_split:
            found["split"], details = _split_names(as_texts(columns["split"].values))
            faults.append(("no-split", details))
        elif "split" in plan.features and split is None:
            faults.append(("no-split", pa.repeat("it has no array for --split-column", count)))
        if meta := {role: columns[role] for role in ("split", "group") if role in columns}:
            found["metadata_hash"] = halves(fingerprint_rows(meta))[0]
        if faults := [(reason, texts) for reason, texts in faults if texts.null_count < count]:
            reasons = [pc.if_else(texts.is_valid(), reason, _NO_TEXT) for reason, texts in faults]
            found["reason"] = pc.coalesce(*reasons)
            found["detail"] = pc.coalesce(*(texts for _, texts in faults))
        return found

    def _label_in(self, name: str, folder: str | None = None) -> str | None:
        """The label that the recipe, or else its class folder, gives a file."""
        if self.recipe.label_pattern:
            return pattern_label(self.recipe.label_pattern, name)
        return folder if self.recipe.label_value is None else self.recipe.label_value

    def _named_label(self, label: str | None, layout: Layout) -> str:
        if layout.private.labelling:
            raise BadInput("no-label", "it has no label array, as the others have; add it")
        if not label and self.recipe.label_pattern:
            raise BadInput("no-label", "--label-pattern does not match its file")
        if not label:
            raise BadInput("no-label", "it is in no class folder; move it into one")
        if layout.task == "regress" and not is_number(label):
            raise BadInput("bad-label", f"the label {label!r} is not a number")
        if layout.task == "multilabel":
            parts = label.split(self.recipe.label_separator or "+")
            return label_text(filter(None, map(str.strip, parts)))
        return label

    def _finished(
        self, block: References, layout: Layout, columns: dict[str, Column]
    ) -> dict[str, Column]:
        """Key the columns by feature name instead of by role, and add those that no array gave.

        Those are a target that comes from the file's name, and blanks for absent metadata.
        """
        plan: ArrayPlan = layout.private
        if LABEL in plan.features and not plan.labelling and not block.label.null_count:
            columns[LABEL] = Column.from_numpy(np.array(block.label.to_pylist(), np.float64))
        for role, feature in plan.features.items():
            if feature.role == "meta" and role not in columns:
                dtype = "S1" if feature.dtype == "string" else feature.dtype
                shape = (len(block), *(side or 0 for side in feature.shape))
                columns[role] = Column.from_numpy(np.zeros(shape, dtype))
        return {plan.features[s].name: c for s, c in columns.items() if s in plan.features}


def first_changed(block: References, plan: ArrayPlan, columns: Mapping[str, Column]) -> int | None:
    """The first row whose values have changed since they were fingerprinted, if any."""
    same = pc.equal(fingerprint_of(columns), block.fingerprint)
    if plan.labelling and LABEL in columns:
        labels = pc.equal(plan.labelling.texts(columns[LABEL])[0], block.label)
        same = pc.and_(same, labels.fill_null(False))
    row: int = pc.index(same, False).as_py()
    return None if row < 0 else row


def fingerprint_of(columns: Mapping[str, Column]) -> Any:
    return fingerprint_rows({role: each for role, each in columns.items() if is_input(role)})


def column_of(values: NDArray[Any], shapes: NDArray[np.int64], feature: Feature | None) -> Column:
    """Make a column in native byte order. With a `feature`, convert to its dtype and shape."""
    try:
        column = Column(Column.from_numpy(values.reshape(-1)).values, shapes)
    except (UnicodeError, SystemError, pa.ArrowException):
        raise BadInput("bad-text", "an array holds text that is not valid Unicode") from None
    if feature is None:
        return column
    if not values.size:  # an empty list has no type of its own
        empty = np.empty(0, "S1" if feature.dtype == "string" else feature.dtype)
        column = Column(Column.from_numpy(empty).values, shapes)
    return conform(feature, column)


def own_splits(root: Root, splits: Sequence[str | None], places: Sequence[str]) -> list[str | None]:
    """Check the splits that names gave. If all name the same one, the source counts as unsplit."""
    if root.split or len(set(splits)) == 1:
        return [root.split] * len(splits)
    if None in splits:
        raise DataError(
            f"{places[splits.index(None)]} is in no split, but other arrays are in "
            f"{', '.join(sorted(set(filter(None, splits))))}. Name its split, as in x_train, or "
            "leave it out with --drop-columns."
        )
    return list(splits)


def relative(root: Root, name: str) -> str:
    return f"{root.split}/{name}" if root.split else name


def check_group_pattern(pattern: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--group-by {pattern!r} is not a regular expression ({error}).") from None


@contextmanager
def stopping() -> Iterator[None]:
    """Make `BadInput` stop the build, for files that hold too many examples to be one reject."""
    try:
        yield
    except BadInput as error:
        raise DataError(f"{error.detail}.") from None


def _split_names(texts: Any) -> tuple[Any, Any]:
    values, codes = categories(texts)
    names: list[str | None] = []
    details: list[str | None] = []
    for value in values:
        try:
            names.append(split_name((value or "").strip()))
            details.append(None)
        except ValueError as error:
            names.append(None)
            details.append(str(error))
    return pa.array(names, pa.string()).take(codes), pa.array(details, pa.string()).take(codes)
