"""The classes of a version after `--rename-class` and `--drop-empty-classes`.

A rename never changes an id. Dropping does, so it is asked for run by run. The manifest remembers
what was dropped, since the source or `--classes` may still list it.
"""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._errors import DataError, UsageError
from .._model.hashing import digest, mix
from .._model.labels import has_classes, in_order, names_in
from .._model.manifest import Manifest
from .._model.recipe import Recipe
from .._model.references import References
from .._model.renaming import renamed, renamed_in_place
from .._model.schema import ANNOTATED_TASKS
from .._model.source import Layout, Scanned
from .._model.wording import some
from .._runtime.arrays import categories, numbers
from .classes import choose_classes

DROPPED = "dropped_classes"  # a key of `Manifest.detected`
_LISTED = 50


def with_class_edits(scanned: Scanned, previous: Manifest | None) -> Scanned:
    """The layout, `--classes` and `--keep-classes` under the new names."""
    recipe, layout, renames = scanned.recipe, scanned.layout, scanned.recipe.rename_class
    if not (renames or recipe.drop_empty_classes or _dropped(previous)):
        return scanned
    _check_options(recipe, layout)
    met = frozenset(renames).intersection(layout.classes)
    own_ids = layout.class_ids
    ids = dict(zip(renamed_in_place(own_ids, renames), own_ids.values(), strict=True))
    layout = replace(layout, classes=renamed(layout.classes, renames), class_ids=ids)
    offered: tuple[str, ...] = ()
    if layout.mask_values:
        offered = renamed_in_place(layout.mask_values.classes, renames)
        layout = _with_mask_classes(layout, recipe, previous)
    listed = recipe.classes and renamed_in_place(recipe.classes, renames)
    kept = recipe.keep_classes and renamed(recipe.keep_classes, renames)
    recipe = recipe.model_copy(update={"classes": listed, "keep_classes": kept})
    return replace(scanned, recipe=recipe, layout=layout, renamed=met, offered_classes=offered)


def _check_options(recipe: Recipe, layout: Layout) -> None:
    asked = "--rename-class" if recipe.rename_class else "--drop-empty-classes"
    is_asked = recipe.rename_class or recipe.drop_empty_classes
    if is_asked and not (has_classes(layout.task) or (recipe.steps and not layout.task)):
        raise UsageError(
            f"{asked} needs labels that are classes, and this source has none. Leave it out."
        )
    if recipe.drop_empty_classes and recipe.steps and layout.task == "segment":
        raise UsageError(
            "Steps work on the class ids in masks, which --drop-empty-classes would change. "
            "Leave it out, or build a new dataset with --keep-classes."
        )


def _with_mask_classes(layout: Layout, recipe: Recipe, previous: Manifest | None) -> Layout:
    """Masks hold ids, so their classes are settled before any mask is converted."""
    table, renames = layout.mask_values, recipe.rename_class
    assert table is not None
    names = {value: name and renames.get(name, name) for value, name in table.names.items()}
    seen = {renames.get(name, name) for name in layout.mask_classes}
    offered = renamed_in_place(table.classes, renames)
    earlier = earlier_classes(recipe, layout, previous)
    classes = _in_earlier_order(offered, seen, earlier, _dropped(previous))
    if recipe.drop_empty_classes:
        classes = _without_empty(classes, seen, layout)
    table = replace(table, names=names, classes=classes)
    dropped = bool(_dropped(previous)) or not {*earlier, *offered} <= set(classes)
    return replace(layout, classes=classes, mask_values=table, mask_ids_moved=dropped)


def with_mask_ids(references: References, layout: Layout) -> References:
    """Once classes have been dropped, their names no longer tell which ids a stored mask holds."""
    ids = {name: number for number, name in enumerate(layout.classes)}
    labels, codes = categories(references.label)
    marks = [int(digest([ids.get(n) for n in names_in(label, True)])[:16], 16) for label in labels]
    hashes = mix(numbers(references.metadata_hash), np.array(marks, np.uint64)[codes])
    return references.replace(metadata_hash=hashes)


def earlier_classes(recipe: Recipe, layout: Layout, previous: Manifest | None) -> tuple[str, ...]:
    """The previous version's, under their new names."""
    classes = tuple(previous.classes) if previous else ()
    if recipe.label_as_id and layout.task not in ANNOTATED_TASKS:  # there the name is the id
        return classes
    return renamed_in_place(classes, recipe.rename_class)


def settle_classes(
    scanned: Scanned, seen: Counter[str], previous: Manifest | None
) -> tuple[tuple[str, ...], list[str]]:
    """The classes, and all that have been dropped so far."""
    recipe, layout, dropped = scanned.recipe, scanned.layout, _dropped(previous)
    earlier = earlier_classes(recipe, layout, previous)
    if layout.task == "segment":
        is_edited = layout.mask_ids_moved
        classes = layout.classes if is_edited else choose_classes(recipe, layout, seen, earlier)
        offered = (*earlier, *scanned.offered_classes) if is_edited else ()
    elif dropped and has_classes(layout.task) and not recipe.label_as_id:
        offered = choose_classes(recipe, layout, seen, ())
        classes = offered = _in_earlier_order(offered, seen, earlier, dropped)
    else:
        classes = offered = choose_classes(recipe, layout, seen, earlier)
    if recipe.drop_empty_classes and layout.task != "segment":
        classes = _without_empty(classes, seen, layout)
    return classes, sorted({*dropped, *set(offered).difference(classes)})


def _dropped(previous: Manifest | None) -> frozenset[str]:
    return frozenset(previous.detected.get(DROPPED, ()) if previous else ())


def _in_earlier_order(
    offered: Sequence[str], seen: Collection[str], earlier: Sequence[str], dropped: Collection[str]
) -> tuple[str, ...]:
    """A class that was dropped returns only with an example, and then as a new class."""
    wanted = (name for name in offered if name in seen or name not in dropped)
    return tuple(dict.fromkeys([*earlier, *wanted]))


def _without_empty(
    classes: Sequence[str], seen: Collection[str], layout: Layout
) -> tuple[str, ...]:
    is_annotated = layout.task in ANNOTATED_TASKS
    return tuple(
        name
        for number, name in enumerate(classes)
        if name in seen or (is_annotated and not number and name == "background")
    )


def check_renames(
    scanned: Scanned, met: Collection[str], seen: Collection[str], previous: Manifest | None
) -> None:
    """Raise for a new rename that names no class. A stored one may outlast the typo it mends."""
    stored = previous.recipe.get("rename_class", {}) if previous else {}
    known = {*seen, *scanned.layout.classes, *(previous.classes if previous else ())}
    for name in sorted(
        set(scanned.recipe.rename_class).difference(stored, met, scanned.renamed, known)
    ):
        close = difflib.get_close_matches(name, sorted(known), 1)
        raise DataError(
            f"--rename-class names {name!r}, which the source does not have. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Its classes are {some(in_order(known), _LISTED)}."
        )


def edit_warnings(
    scanned: Scanned, classes: Sequence[str], dropped: Collection[str], previous: Manifest | None
) -> Iterator[str]:
    recipe = scanned.recipe
    earlier = earlier_classes(recipe, scanned.layout, previous)
    ids = {name: number for number, name in enumerate(classes)}
    if emptied := [name for name in classes if name in recipe.rename_class]:
        fix = (
            ""
            if recipe.label_as_id
            else " --drop-empty-classes removes that, and changes later ids."
        )
        yield f"--rename-class left {some(emptied)} empty, so that no class id changes.{fix}"
    gone = [name for name in earlier if name not in ids] if previous else sorted(dropped)
    if recipe.drop_empty_classes and gone:
        moves = [
            f"{name!r} from {n} to {ids[name]}"
            for n, name in enumerate(earlier)
            if ids.get(name, n) != n
        ]
        effect = (
            f"Class ids changed: {some(moves, _LISTED, shown=str)}."
            if moves
            else "No class id changed."
        )
        retrain = " A model trained on an earlier version has the old classes." * bool(previous)
        yield f"Empty classes were dropped: {some(gone, _LISTED)}. {effect}{retrain}"
