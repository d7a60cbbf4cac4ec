"""The decisions about a table: each column's role and type, and the features they make."""

import math
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ..._errors import DataError, UsageError
from ..._model.recipe import FeatureOptions
from ..._model.schema import Feature, Role, Task, default_encoding
from ..._model.source import Layout, Setting
from ..._model.wording import counted, some
from .column_stats import ColumnStats
from .column_types import ColumnType, TypeInference, common_dtype, shape_of
from .date_columns import DATE, PLACEHOLDERS, date_hints, date_type
from .doubts import column_doubts, unit_of, unread_cell_doubts
from .labels import Labelling, choose_labelling, splits_by_cell
from .names import find, select
from .order_column import OrderColumn, choose_order
from .packed_columns import PackedColumns
from .roles import Roles, assign, check_present, passed_over_split_column
from .table_stats import TableStats


@dataclass(frozen=True)
class TablePlan:
    spellings: dict[str, str]
    roles: Roles
    types: dict[str, ColumnType]
    flags: frozenset[str]  # the features that get a `NAME_missing` flag
    labelling: Labelling
    inputs: PackedColumns
    others: PackedColumns
    target: PackedColumns
    splits: dict[str | None, str | None]  # the split for each value of the split column
    order: OrderColumn | None

    def needs_text(self, spelling: str, parsed: Any) -> bool:
        """Whether a column that the survey kept as numbers of the type `parsed` must be read again.

        It must if its spelling matters, as for a column that turned out to be text.
        """
        name = self.spellings[spelling]
        column_type = self.types.get(name)
        if self.order and name == self.order.scale.column and parsed != pa.int64():
            return True
        if column_type is None or column_type.shape or column_type.dtype == "bool":
            return column_type is not None
        if parsed == pa.int64():  # plain integers have one spelling, so their text can be restored
            return False
        stored = name in self.inputs.types or name in self.target.types
        return not (stored and column_type.dtype.startswith("float") and column_type.mark == ".")


def make_layout(evidence: TableStats, setting: Setting, image: str | None, has_ids: bool) -> Layout:
    """Make all the decisions about a table. `image` is a manifest's column of paths."""
    recipe, previous = setting.recipe, setting.previous
    earlier = Roles(**previous["roles"]) if previous else None
    spellings = evidence.spellings([*earlier.used, *earlier.left_out] if earlier else ())
    evidence = evidence.renamed(spellings)
    warnings = list(evidence.notes)
    if earlier and setting.predicting:
        roles = _inputs_of(earlier, has_ids, set(evidence.columns if recipe.steps else ()))
    else:
        roles = earlier or assign(evidence, recipe, image, warnings)
        known = {*roles.used, *roles.left_out, *evidence.tagged("unnamed")}
        if new := [name for name in evidence.columns if name not in known]:
            warnings.append(
                f"The source has the new column {some(new)}, which was left out so that the "
                "dataset keeps its features. A new dataset would hold it."
            )
    check_present(evidence, roles, bool(previous) and not setting.predicting)
    unread = tuple(unread_cell_doubts(evidence, spellings, set(roles.used)))
    commas = "," in evidence.tagged("delimiter")
    inference = TypeInference(
        (evidence.columns[name] for name in roles.used), recipe.decimal_mark, commas
    )
    types = _column_types(evidence, setting, roles, inference)
    labelling = choose_labelling(evidence, setting, roles, types, warnings)
    flags = _flags(evidence, setting, roles, types, warnings)
    stored = {name: key for key, names in roles.features.items() for name in names}
    carried = set(roles.carried)
    inputs = {name: types[name] for name, key in stored.items() if key not in carried}
    others = {name: types[name] for name in stored if name not in inputs}
    target = {name: types[name] for name in roles.label if labelling.task == "regress"}
    packings = (
        PackedColumns("inputs", inputs),
        PackedColumns("others", others),
        PackedColumns("target", target),
    )
    splits = splits_by_cell(evidence, setting)
    is_ordered = recipe.order_by and not setting.predicting
    order = choose_order(evidence, recipe, inference, warnings, types) if is_ordered else None
    plan = TablePlan(spellings, roles, types, frozenset(flags), labelling, *packings, splits, order)
    if not inputs and not image:
        raise DataError(
            f"No column of {recipe.source} is left to store beside the label. It has "
            f"{some(list(evidence.columns), 20)}. Check --columns and --delimiter."
        )
    declared = _declared(evidence, setting, roles)
    if not setting.predicting:
        singles = (key for key in roles.features if key in inputs and key not in declared)
        warnings += date_hints(evidence, [n for n in singles if inputs[n] == ColumnType("string")])
    detected = {
        "roles": roles.to_json(),
        "columns": {name: column_type.to_json() for name, column_type in types.items()},
        "flags": list(flags),
        "task": labelling.task,
        "label_separator": labelling.separator,
        "reads_placeholders": labelling.reads_placeholders,
    }
    return Layout(
        _describe(evidence, roles, labelling.task),
        tuple(_features(plan, setting)),
        labelling.task,
        tuple(roles.label) if labelling.task != "regress" and labelling.packed else (),
        (*warnings, *inference.warnings),
        detected,
        plan,
        unread
        + labelling.doubts
        + column_doubts(evidence, setting, inputs | target, declared)
        + tuple(passed_over_split_column(evidence, setting, roles)),
        order=order.scale if order else None,
        with_gaps=tuple(key for key in flags if key not in roles.packed),
        label_name=roles.label[0] if len(roles.label) == 1 else None,
        label_is_number=len(roles.label) == 1 and "int" in types[roles.label[0]].dtype,
    )


def _inputs_of(roles: Roles, has_ids: bool, for_steps: set[str]) -> Roles:
    """The roles for a prediction: the inputs, and the columns that steps may need."""
    carried = set(roles.carried) - for_steps
    features = {key: names for key, names in roles.features.items() if key not in carried}
    return Roles([], roles.id if has_ids else None, None, None, roles.image, features, roles.packed)


def _column_types(
    evidence: TableStats, setting: Setting, roles: Roles, inference: TypeInference
) -> dict[str, ColumnType]:
    declared = _declared(evidence, setting, roles)
    if setting.recipe.task == "regress":
        declared = dict.fromkeys(roles.label, "float32") | declared
    earlier = setting.previous["columns"] if setting.previous else {}
    types: dict[str, ColumnType] = {}
    rows, labels = evidence.counts["rows"], set(roles.label)
    was_classes = setting.previous is not None and setting.previous["task"] != "regress"
    for name in roles.used:
        stats = evidence.columns[name]
        if name in (*roles.keys, roles.image) and shape_of(name, stats):
            raise DataError(
                f"The column {name!r} holds lists, so it cannot identify or place a row."
            )
        was = ColumnType.from_json(earlier[name]) if name in earlier else None
        reading = was.dates if was else None
        if reading or (not was and declared.get(name) == DATE):
            _check_date_role(name, roles)
            types[name] = date_type(name, stats, setting, reading, inference.warnings)
        elif was:
            if roles.label == [name] and was_classes:  # any value may be a new class
                types[name] = replace(was, dtype="string") if "word" in stats.first_cells else was
            elif setting.predicting:
                types[name] = was
            else:
                types[name] = inference.kept(name, stats, was, name in declared)
        elif name in declared:
            sample, dtype = evidence.samples.get(name), declared[name]
            is_number = dtype not in ("string", "bool") and not dtype.endswith("[]")
            if is_number and sample and (unit := unit_of(stats, sample)):
                types[name] = inference.with_unit(name, sample.amounts, dtype, unit)
            else:
                types[name] = inference.declared(name, stats, dtype)
        elif name in (*roles.keys, roles.image):
            types[name] = ColumnType("string")
        else:
            types[name] = inference.inferred(
                name, stats, quiet=name in labels and _has_classes(setting)
            )
        if name not in earlier and (stats.counts["present"] < rows or name in labels):
            loose = name not in labels or not types[name].dtype.startswith("float")
            shape = tuple(None if loose else side for side in types[name].shape)
            types[name] = replace(types[name], shape=shape)
    packs = [roles.features[key] for key in roles.packed]
    for members in [*packs, roles.label] if len(roles.label) > 1 else packs:
        _unify(members, types, evidence.columns, inference)
    return types


def _check_date_role(name: str, roles: Roles) -> None:
    is_packed = any(name in roles.features[key] for key in roles.packed)
    if is_packed or name in (*roles.label, roles.image):
        role = "packed with others" if is_packed else "the label or the images"
        raise UsageError(
            f"--types makes dates of the column {name!r}, so it cannot be {role}. Give it another "
            "type, or make a number of it in a step."
        )


def _has_classes(setting: Setting) -> bool:
    recipe = setting.recipe
    return bool(recipe.task or recipe.classes or recipe.label_separator)


def _declared(evidence: TableStats, setting: Setting, roles: Roles) -> dict[str, str]:
    recipe, declared = setting.recipe, dict[str, str]()
    if setting.predicting:
        return declared
    for pattern, text in recipe.types.items():
        declared |= dict.fromkeys(select([pattern], evidence.columns, "--types"), text)
    for key, options in recipe.features.items():
        if key not in roles.features and (spelled := find(key, roles.features)):
            raise UsageError(f"The recipe has [features.{key}], but that column is {spelled!r}.")
        regress = key == "label" and (recipe.task == "regress" or options.dtype == "float64")
        for name in roles.label if regress else roles.features.get(key, ()):
            dtype = options.dtype
            if declared.get(name) == DATE and key == name and (dtype or options.shape is not None):
                raise UsageError(
                    f"A date is stored as one int64, so [features.{key}] takes no `dtype` or "
                    "`shape`. Leave them out."
                )
            if dtype and not dtype.startswith("complex"):
                lists = "[]" if declared.get(name, "").endswith("[]") else ""
                declared[name] = dtype + lists
    return declared


def _unify(
    names: list[str],
    types: dict[str, ColumnType],
    columns: dict[str, ColumnStats],
    inference: TypeInference,
) -> None:
    """Columns that are packed together get one dtype."""
    for name in (name for name in names if types[name].shape):
        raise DataError(f"The column {name!r} holds lists, so it cannot be packed with others.")
    dtypes = {types[name].dtype for name in names if columns[name].counts["values"]}
    if "string" in dtypes and len(dtypes) > 1:
        name = next(n for n in names if types[n].dtype == "string" and columns[n].counts["values"])
        first_cells = columns[name].first_cells
        found = (
            first_cells.get("word") or first_cells.get("code") or first_cells.get("text.") or "text"
        )
        raise DataError(
            f"The column {name!r} holds {found}, so it cannot be packed with numbers. Leave it "
            "out, or give the feature a `dtype`, which makes rejects of the rows that do not fit."
        )
    dtype = common_dtype(dtypes or {types[name].dtype for name in names})
    for name in names:
        cell = columns[name].first_cells.get("rounded") or columns[name].first_cells.get("long")
        if cell and dtype == "float32" != types[name].dtype:
            inference.warnings.append(
                f"float32 rounds {cell} in the column {name!r}. Pack it as float64 to keep it."
            )
        types[name] = replace(types[name], dtype=dtype)


def _flags(
    evidence: TableStats,
    setting: Setting,
    roles: Roles,
    types: dict[str, ColumnType],
    warnings: list[str],
) -> tuple[str, ...]:
    earlier = set(setting.previous["flags"] if setting.previous else ())
    if setting.predicting:
        return tuple(key for key in roles.features if key in earlier)
    gaps = {}
    for key, names in roles.features.items():
        gaps[key] = 0
        for name in names if key not in roles.keys else ():
            counts, column_type = evidence.columns[name].counts, types[name]
            na = counts["na"] if column_type.dtype != "string" and not column_type.shape else 0
            na = counts[PLACEHOLDERS] if column_type.dates else na
            gaps[key] += evidence.counts["rows"] - counts["present"] + na
    options = setting.recipe.features
    gaps = {key: n for key, n in gaps.items() if n and not (key in options and options[key].drop)}
    if gaps:
        listed = ", ".join(f"{key!r} {count:,}" for key, count in list(gaps.items())[:10])
        more = f" and {len(gaps) - 10:,} more columns" if len(gaps) > 10 else ""
        warnings.append(f"Missing values, each marked in NAME_missing: {listed}{more}.")
    if gaps and (files := sorted(evidence.tagged("errors look blank"))):
        warnings.append(
            f"In {some(files)}, errors such as #DIV/0! cannot be told from empty cells. To have "
            "them listed, save the workbook as .xlsx."
        )
    if setting.previous and (new := [key for key in gaps if key not in earlier]):
        warnings.append(f"There are gaps in {some(new)} for the first time, so a flag was added.")
    flags = tuple(key for key in roles.features if key in gaps or key in earlier)
    for key in (key for key in flags if f"{key}_missing" in roles.features):
        raise DataError(
            f"The column {key!r} has gaps, and their flag would take the name of the column "
            f"'{key}_missing'. Rename that, or give --drop-columns '{key}_missing'."
        )
    return flags


def _features(plan: TablePlan, setting: Setting) -> list[Feature]:
    roles, features, carried = plan.roles, [], set(plan.roles.carried)

    def feature(key: str, names: list[str], packed: bool, role: Role) -> Feature:
        column_type = plan.types[names[0]]
        shape = (len(names),) if packed else column_type.shape
        asked = setting.recipe.features.get(key, FeatureOptions()).shape
        if packed and asked and -1 not in asked and math.prod(asked) != len(names):
            raise UsageError(
                f"[features.{key}] packs {len(names):,} columns ({some(names, 3)}), but the shape "
                f"{list(asked)} holds {math.prod(asked):,} values. Correct one of them."
            )
        varies = None in shape and not column_type.dtype.endswith(("float64", "float16"))
        encoding = "list" if varies else default_encoding(column_type.dtype, shape)
        return Feature(key, column_type.dtype, shape, encoding, role, date=bool(column_type.dates))

    for key, names in roles.features.items():
        role: Role = "id" if key == roles.id else "meta" if key in carried else "input"
        features.append(feature(key, names, key in roles.packed, role))
        if key in plan.flags:
            shape = (len(names),) if key in roles.packed else ()
            features.append(Feature(f"{key}_missing", "int64", shape, role=role))
    if plan.labelling.task == "regress":
        features.append(feature("label", roles.label, plan.labelling.packed, "label"))
    return features


def _describe(evidence: TableStats, roles: Roles, task: Task | None) -> str:
    count = len(evidence.columns)
    parts: list[Any] = [
        f"Images listed in the column {roles.image!r}"
        if roles.image
        else f"A table of {counted(count, 'column')}",
        roles.label and f"{'target' if task == 'regress' else 'label'} {some(roles.label, 3)}",
        not task and "no label",
        roles.split and f"split by {roles.split!r}",
    ]
    return ", ".join(filter(None, parts))
