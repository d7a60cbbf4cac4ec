"""Making a dataset's table of values from its masks, its options, and a file of names."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..._errors import DataError, UsageError
from ..._images.masks import COLOUR
from ..objects.features import BACKGROUND
from ..recipe import Recipe
from ..wording import counted, some
from .contents import LEAST_LEVEL, AllContents, distances, main_values
from .table import IGNORE, ValueTable, value_of, value_text

_IGNORED_NAMES = ("ignore", "void")
_IGNORED_VALUES = (255, 65535, -1)  # beside class ids
_VOC_VOID = COLOUR + 0xE0E0C0
_LEAST_STEP = 8  # between grey levels that are meant to look different
_UNNAMED = re.compile(rf"{BACKGROUND}|-?[0-9]+|#[0-9a-f]{{6}}")


class NameFile(NamedTuple):
    """A file in the source that names the classes: by value, or only in order."""

    name: str = ""
    by_value: dict[str, str] | None = None
    in_order: tuple[str, ...] = ()


class Choice(NamedTuple):
    table: ValueTable
    offered: tuple[str, ...]  # the classes before --keep-classes
    detected: dict[str, Any]
    warnings: tuple[str, ...]
    doubts: tuple[str, ...]
    present: tuple[str, ...]  # the classes that some mask has


def choose_table(
    seen: AllContents, recipe: Recipe, file: NameFile, previous: dict[str, Any] | None
) -> Choice:
    """`previous` is the `detected` of an earlier choice, whose values keep their classes."""
    warnings = list[str]()
    if recipe.mask_values:
        table = _given(recipe.mask_values, seen)
    else:
        earlier = ValueTable.from_json(previous["table"]) if previous else None
        table = _found(seen, recipe, file, earlier, warnings)
    listed = replace(table, classes=recipe.classes or table.classes)
    final = _with_kept_classes(listed, recipe)
    if len(final.classes) > IGNORE:
        raise DataError(
            f"The masks have {len(final.classes):,} or more classes, and a stored mask holds "
            f"{IGNORE}. If they number objects, or were resized with smoothing, export masks of "
            "classes. --mask-values can give several values one class."
        )
    detected = {"table": table.to_json(), "names": final.to_json()["names"]}
    present = {final.names.get(value) for value in _values(seen, final.by_colour, final.names)}
    doubts = tuple(_doubts(table, seen, recipe))
    return Choice(
        final,
        listed.classes,
        detected,
        tuple(warnings),
        doubts,
        tuple(sorted(filter(None, present))),
    )


def _given(listed: dict[str, str], seen: AllContents) -> ValueTable:
    names = _parsed(listed)
    by_colour = any(text.startswith("#") for text in listed)
    table = _in_listed_order(names, by_colour)
    values = _values(seen, by_colour)
    implied = _usual_ignored(values - names.keys(), table.keeps_ids)
    return replace(table, names=names | implied, is_given=True)


def _found(
    seen: AllContents,
    recipe: Recipe,
    file: NameFile,
    earlier: ValueTable | None,
    warnings: list[str],
) -> ValueTable:
    if earlier:
        named = _parsed(file.by_value or {})
        return _extended(earlier, _values(seen, earlier.by_colour, earlier.names), named, recipe)
    has_colours = any(value >= COLOUR for value in seen.plain)
    by_colour = has_colours or (seen.palettes_differ and not recipe.label_as_id)
    if by_colour and seen.palettes_differ and not has_colours:
        warnings.append(
            "The masks' palettes differ, so their colours were read. --label-as-id reads the "
            "indices."
        )
    values = _values(seen, by_colour)
    if recipe.label_as_id:
        return _as_ids(values)
    own = set(recipe.classes or ()) - {BACKGROUND}
    if own and own.isdisjoint([*(file.by_value or {}).values(), *file.in_order]):
        file = NameFile()
    if file.by_value:
        named = _parsed(file.by_value)
        has_hex = any(text.startswith("#") for text in file.by_value)
        shown = _values(seen, True, named) if has_hex else values
        if shown - {0} <= named.keys() or 2 * len((shown - {0}) & named.keys()) > len(shown - {0}):
            unnamed = {0: BACKGROUND} if 0 in shown and 0 not in named else {}
            table = _in_listed_order({**unnamed, **named}, by_colour or has_hex)
            table = _extended(table, shown, named, recipe)
            if more := [value_text(v) for v, n in table.names.items() if n and v not in named]:
                warnings.append(f"{file.name} does not name the masks' values {some(more)}.")
            return table
        # A table of colours may stand beside masks of ids, which then count its lines.
        file = file._replace(in_order=tuple(file.by_value.values()) if has_hex else ())
    table = _extended(ValueTable({}, (), by_colour, _are_ids(values)), values, {}, recipe)
    if file.in_order and (renamed := _named_in_order(table, file.in_order)):
        return renamed
    if file.name:
        warnings.append(
            f"The names in {file.name} do not fit the masks' values, and were not used."
        )
    if recipe.classes and not all(map(_UNNAMED.fullmatch, recipe.classes)):
        return _named_by_option(table, recipe.classes)
    return table


def _values(seen: AllContents, by_colour: bool, known: Collection[int] = ()) -> set[int]:
    values = {*seen.plain, *(pair[by_colour] for pair in seen.indexed)}
    if values <= {0, 255} or 2 * seen.counts["blended"] > seen.counts["all"]:
        exact = sorted({*values, *known})
        regions = main_values(seen.regions, exact)[len(exact) :]
        # Black and white come out of JPEG a few levels off.
        values |= {
            0 if v < _LEAST_STEP else 255 if 255 - _LEAST_STEP < v < 256 else v for v in regions
        }
    return values | {0, 255} if values <= {0, 255} and not known else values


def _are_ids(values: set[int]) -> bool:
    """Ids are small or close together. Grey levels are far apart, and 0 and 255 are two classes."""
    ids = sorted(values - set(_IGNORED_VALUES))
    if not ids or ids[0] < 0 or ids[-1] >= IGNORE or (ids == [0] and -1 not in values):
        return False
    return ids[-1] < LEAST_LEVEL or any(b - a < _LEAST_STEP for a, b in pairwise(ids))


def _usual_ignored(values: set[int], are_ids: bool) -> dict[int, str | None]:
    return dict.fromkeys(sorted(values & {_VOC_VOID, *(_IGNORED_VALUES if are_ids else ())}))


def _extended(
    table: ValueTable, values: set[int], named: dict[int, str | None], recipe: Recipe
) -> ValueTable:
    """With a class for each new value. Those that it has keep their ids."""
    names, classes = dict(table.names), list(table.classes)
    names |= _usual_ignored(values - names.keys(), table.keeps_ids)
    listed = recipe.classes or ()
    for value in sorted(values - names.keys()):
        is_zero = value == 0 and "0" not in listed and not recipe.label_as_id
        name = named.get(value, BACKGROUND if is_zero and BACKGROUND not in classes else None)
        if table.keeps_ids and 0 <= value < IGNORE:
            classes += map(str, range(len(classes), value + 1))
            is_listed = table.classes and listed[: len(table.classes)] == table.classes
            if is_listed and value < len(listed):
                classes[len(table.classes) : value + 1] = listed[len(table.classes) : value + 1]
            elif name and value >= len(table.classes) and name not in classes:
                classes[value] = name
            names[value] = classes[value]
        else:
            names[value] = name = name or value_text(value)
            classes += [name] * (name not in classes)
    return replace(table, names=names, classes=tuple(classes))


def _as_ids(values: set[int]) -> ValueTable:
    ids = values - set(_IGNORED_VALUES)
    for value in sorted(value for value in ids if not 0 <= value < IGNORE):
        raise DataError(
            f"The masks have the value {value_text(value)}, and class ids run from 0 to "
            f"{IGNORE - 1}. Leave out --label-as-id."
        )
    names = {value: str(value) if value in ids else None for value in sorted(values)}
    return ValueTable(names, tuple(map(str, range(max(ids, default=0) + 1))), keeps_ids=True)


def _parsed(listed: dict[str, str]) -> dict[int, str | None]:
    return {value_of(text): _class_name(name) for text, name in listed.items()}


def _class_name(name: str) -> str | None:
    bare = name.strip("_").lower()
    return None if bare in _IGNORED_NAMES else BACKGROUND if name == "_background_" else name


def _in_listed_order(names: dict[int, str | None], by_colour: bool) -> ValueTable:
    """Values that can be ids stay so. Otherwise the classes count from 0, as they are listed."""
    ids = {value: name for value, name in names.items() if name}
    classes = tuple(dict.fromkeys(ids.values()))
    if by_colour or len(classes) < len(ids) or IGNORE in ids or not _are_ids(set(ids)):
        return ValueTable(names, classes, by_colour)
    by_id = tuple(ids.get(n, str(n) if n else BACKGROUND) for n in range(max(ids) + 1))
    return ValueTable(names, by_id if len(set(by_id)) == len(by_id) else classes, False, True)


def _named_in_order(table: ValueTable, listed: Sequence[str]) -> ValueTable | None:
    """None unless the names fit the classes one to one."""
    listed = list(listed[1:] if listed[0] == "__ignore__" else listed)  # LabelMe's is -1
    if len(listed) == len(table.classes) - 1 and BACKGROUND not in map(_class_name, listed):
        listed.insert(0, BACKGROUND)
    is_ordered = len(table.classes) == 2 or all(value < COLOUR for value in table.names)
    fits = (
        len(listed) >= len(table.classes) if table.keeps_ids else len(listed) == len(table.classes)
    )
    if not (is_ordered and fits) or len(set(listed)) < len(listed):
        return None
    return _renamed(table, table.classes, [_class_name(name) or name for name in listed])


def _named_by_option(table: ValueTable, listed: Sequence[str]) -> ValueTable:
    used = [name for name in table.classes if name in table.names.values()]
    if len(used) > 2 and any(name and value >= COLOUR for value, name in table.names.items()):
        raise UsageError(
            f"The masks have the colours {some(used, shown=str)}, which have no order, so "
            f"--classes cannot name them. Give --mask-values '{used[-1]}=NAME,...'."
        )
    if len(used) == len(listed) < len(table.classes):  # such as 1, 2 and 3, with three names
        return replace(_renamed(table, used, listed), keeps_ids=False)
    return _renamed(table, table.classes, listed)


def _renamed(table: ValueTable, old: Sequence[str], new: Sequence[str]) -> ValueTable:
    renaming: dict[str | None, str] = dict(zip(old, new, strict=False))
    names = {value: renaming.get(name, name) for value, name in table.names.items()}
    return replace(table, names=names, classes=(*new, *old[len(new) :]))


def _with_kept_classes(table: ValueTable, recipe: Recipe) -> ValueTable:
    """All other classes become the background."""
    if not recipe.keep_classes:
        return table
    rest = table.classes[0] if recipe.label_as_id else BACKGROUND
    kept = [name for name in table.classes if name in recipe.keep_classes and name != rest]
    names = {v: name if name is None or name in kept else rest for v, name in table.names.items()}
    return replace(
        table, names=names, classes=table.classes if recipe.label_as_id else (rest, *kept)
    )


def _doubts(table: ValueTable, seen: AllContents, recipe: Recipe) -> Iterator[str]:
    if table.is_given or recipe.label_as_id:
        return
    ids = {value for value, name in table.names.items() if name}
    if ids - {255} == {0, 1} and seen.plain[255] and not seen.counts["255 beside ids"]:
        yield (
            f"No mask has both 1 and 255, and {counted(seen.plain[255], 'mask')} 255. If both mean "
            "the object, give `--mask-values 0=background,1=object,255=object`. If 255 means "
            '"ignore", give `--mask-values 0=background,1=object,255=ignore`.'
        )
    unnamed = [value for value in sorted(ids) if table.names[value] == value_text(value)]
    if not table.keeps_ids and len(unnamed) > 1 and max(unnamed) not in range(256, COLOUR):
        apart = distances(np.array(unnamed), unnamed) + _LEAST_STEP * np.eye(len(unnamed))
        if apart.min() < _LEAST_STEP:
            first, second = (unnamed[n] for n in np.unravel_index(apart.argmin(), apart.shape))
            yield (
                f"The masks' values {value_text(first)} and {value_text(second)} look alike, but "
                "are two classes. If they are one, give them one name with --mask-values."
            )
