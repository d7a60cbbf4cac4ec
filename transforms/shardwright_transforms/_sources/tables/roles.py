"""What each column is for: the label, an id, a split, a group, an image, or a feature."""

import shlex
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from ..._errors import DataError, UsageError
from ..._model.recipe import Recipe
from ..._model.recipe.amounts import everyday_splits
from ..._model.source import Setting
from ..._model.wording import some
from .names import LABEL_NAMES, find, fold, require, select
from .table_stats import TableStats, split_column_in


@dataclass
class Roles:
    """`features` has each feature's columns. A feature that is not in `packed` has one."""

    label: list[str] = field(default_factory=list)
    id: str | None = None
    split: str | None = None
    group: str | None = None
    image: str | None = None
    features: dict[str, list[str]] = field(default_factory=dict)
    packed: list[str] = field(default_factory=list)
    # Features that are stored, but are not inputs of a model.
    carried: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """The columns that identify or place a row."""
        return list(dict.fromkeys(name for name in (self.id, self.split, self.group) if name))

    @property
    def used(self) -> list[str]:
        members = [name for names in self.features.values() for name in names]
        image = [self.image] if self.image else []
        return list(dict.fromkeys([*image, *self.keys, *members, *self.label]))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def assign(evidence: TableStats, recipe: Recipe, image: str | None, warnings: list[str]) -> Roles:
    columns = evidence.columns
    roles = Roles(image=image and require(image, columns, "--image-column"))
    roles.id = recipe.id_column and require(recipe.id_column, columns, "--id-column")
    roles.group = recipe.group_by and require(recipe.group_by, columns, "--group-by")
    roles.split = _split_column(evidence, recipe)
    dropped = set(select(recipe.drop_columns, columns, "--drop-columns"))
    chosen = select(recipe.columns, columns, "--columns") if recipe.columns else None
    if roles.split and not recipe.split_column and roles.split in {*dropped, *(chosen or ())}:
        roles.split = None
    unwanted = dropped | {name for name in _unwanted(evidence, chosen, warnings) if name}
    taken = {*unwanted, *roles.keys, roles.image}
    free = [name for name in columns if name not in taken]
    ordering = recipe.order_by and require(recipe.order_by, columns, "--order-by")
    free = [name for name in free if name != ordering or fold(name) in LABEL_NAMES]
    roles.label = _label(evidence, recipe, free, bool(image) and not chosen)
    if (
        not recipe.label_column
        and len(roles.label) == 1
        and roles.label[0] in evidence.tagged("paths")
    ):
        raise DataError(second_images(roles.label[0]))
    if roles.split in roles.label and not recipe.split_column:
        roles.split = None
    taken = {*unwanted, *roles.keys, roles.image, *roles.label}
    rest = [name for name in chosen or columns if name not in taken]
    packs = _packs(recipe, rest, columns, roles)
    members = {name for names in packs.values() for name in names}
    singles = [name for name in rest if name not in members]
    keys = [name for name in roles.keys if name not in {*dropped, *roles.label, roles.image}]
    for name in packs.keys() & {*singles, *keys}:
        raise UsageError(f"[features.{name}] packs columns, and a column has that name. Rename it.")
    roles.features = {name: [name] for name in (*keys, *singles)} | packs
    roles.packed = list(packs)
    roles.carried = keys + (singles if image and not chosen else [])
    used = set(roles.used)
    roles.left_out = [name for name in columns if name not in used]
    return roles


def second_images(name: str) -> str:
    return (
        f"The column {name!r} lists images too, and they were not recognised as masks. If they "
        "are, give --task segment. Any other second column of images is not supported. To store "
        "its paths as text, give `--unlabelled`. If they are the names of "
        f"classes, give `--label-column {shlex.quote(name)}`."
    )


def check_present(evidence: TableStats, roles: Roles, refresh: bool) -> None:
    """Raise unless every file has every column that is needed from it."""
    carried = set(roles.carried)
    inputs = [n for key, names in roles.features.items() if key not in carried for n in names]
    needed = [*inputs, *filter(None, [roles.id, roles.image])]
    for name in (name for name in roles.used if name not in evidence.columns):
        fix = "Mend the source, or build a new dataset" if refresh else "Add it"
        raise DataError(
            f"The dataset has the column {name!r}, but the source has only "
            f"{some(list(evidence.columns), 20)}. {fix}."
        )
    for header, file in evidence.headers.items():
        training = header.split in (None, "train")
        wanted = [*needed, *roles.label, *roles.keys] if training else needed
        names = set(header.names)
        lacking = [name for name in wanted if name not in names and header.fixed]
        if header.split and roles.split in lacking:
            lacking.remove(roles.split)
        if lacking:
            raise DataError(
                f"{file} lacks the column {some(lacking)}, which other files have. Mend it, leave "
                "the column out with --drop-columns, or pick the right files with a glob. Rows "
                "without labels go in a split of their own: --add-split test=PATH."
            )


def passed_over_split_column(evidence: TableStats, setting: Setting, roles: Roles) -> Iterator[str]:
    """Warn when a refresh keeps as a feature a column that a new build would split by."""
    settled = roles.split or setting.recipe.columns or setting.predicting
    name = None if settled else _split_column(evidence, setting.recipe)
    if name in roles.features:
        yield (
            f"This dataset keeps its reading, but a new build would split by the column {name!r}. "
            "To get that, build a new dataset."
        )


def _split_column(evidence: TableStats, recipe: Recipe) -> str | None:
    if recipe.split_column:
        return require(recipe.split_column, evidence.columns, "--split-column")
    cells = {cell for _, cell in evidence.filled if cell}
    splits = everyday_splits(cells)
    usual = splits.keys() == cells and "train" in splits.values()
    return split_column_in(evidence.columns, recipe) if usual else None


def _unwanted(evidence: TableStats, chosen: list[str] | None, warnings: list[str]) -> Iterator[str]:
    if chosen:
        return
    unnamed, index = evidence.tagged("unnamed"), evidence.tagged("index")
    for name in sorted(unnamed & evidence.columns.keys()):
        stats = evidence.columns[name]
        if name in index or not stats.counts["values"]:
            yield name
            if stats.first_cells.keys() & {"text.", "fraction."}:
                warnings.append(
                    "The first column has no name, so it was taken for an index and left out. "
                    f"--columns '*' keeps it as {name!r}."
                )
    training = [header for header in evidence.headers if header.split in (None, "train")]
    if training and all(header.fixed for header in training):
        own = {name for header in training for name in header.names}
        extra = [name for name in evidence.columns if name not in own]
        yield from extra
        if extra := [name for name in extra if name not in unnamed]:
            warnings.append(f"Only held-out files have {some(extra)}, which was left out.")


def _label(evidence: TableStats, recipe: Recipe, free: list[str], manifest: bool) -> list[str]:
    if (options := recipe.features.get("label")) and options.columns:
        if recipe.label_column or recipe.label_value or recipe.unlabelled:
            raise UsageError("[features.label] has `columns`. Leave out the other label options.")
        return select(options.columns, free, "[features.label]")
    if recipe.label_column:
        return [require(recipe.label_column, evidence.columns, "--label-column")]
    if recipe.unlabelled or recipe.label_value is not None:
        return []
    # In a competition's files, the one column that the test file lacks is the label.
    tests = [set(h.names) for h in evidence.headers if h.split not in (None, "train") and h.fixed]
    lacking = [name for name in free if any(name not in names for names in tests)]
    named = [name for name in free if fold(name) in LABEL_NAMES[:-1]]
    if not named and not find("x", free):
        named = [name for name in free if fold(name) == "y"]
    if len(lacking) == 1 and not (named and manifest):
        return lacking
    if len(named) > 1:
        raise DataError(f"The label could be {some(named)}. Name it with --label-column.")
    return named or (_manifest_label(evidence, recipe, free) if manifest else [])


def _manifest_label(evidence: TableStats, recipe: Recipe, free: list[str]) -> list[str]:
    """The one column beside the paths, or a column of 0 and 1 for each class."""
    if len(free) > 1:
        packs = any(options.columns for options in recipe.features.values())
        return free if not packs and marks_classes(evidence, free) else []
    asked = recipe.task or recipe.classes or recipe.label_separator or recipe.label_as_id
    return [name for name in free if asked or name not in evidence.tagged("captions")]


def marks_classes(evidence: TableStats, names: Collection[str]) -> bool:
    """Whether these columns of a manifest say yes or no in every row."""
    marked = evidence.tagged("marks") & evidence.columns.keys()
    whole = all(evidence.columns[name].counts["values"] for name in names)
    return len(names) > 1 and set(names) <= marked and whole and not evidence.counts["no marks"]


def _packs(
    recipe: Recipe, rest: list[str], every: Collection[str], roles: Roles
) -> dict[str, list[str]]:
    wanted = {n: o.columns for n, o in recipe.features.items() if o.columns and n != "label"}
    packs: dict[str, list[str]] = {}
    free = dict.fromkeys(rest)
    # A bare * takes what the other features leave.
    for name in sorted(wanted, key=lambda name: "*" in wanted[name]):
        option = f"[features.{name}]"
        for pattern in wanted[name]:
            found = select([pattern], every, option)
            if not any(column in free for column in found):
                role = "is the label" if found[0] in roles.label else "is left out or already used"
                raise UsageError(
                    f"{option} names {pattern!r}, which {role}. Take it from the list."
                )
        packs[name] = select(wanted[name], free, option)
        for member in packs[name]:
            del free[member]
    return {name: packs[name] for name in wanted}
