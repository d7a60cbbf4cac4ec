"""Which classes a version has, and in what order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._errors import DataError
from .._model.labels import MAX_CLASSES, in_order, is_number
from .._model.recipe import LabelOptions
from .._model.source import Layout
from .._model.wording import some
from .object_classes import object_classes

_MANY_CLASSES = 100


def choose_classes(
    options: LabelOptions, layout: Layout, seen: Counter[str], earlier: Sequence[str]
) -> tuple[str, ...]:
    """`earlier` are the classes of the previous version."""
    if layout.task == "detect":
        return _checked(object_classes(options, layout, seen, earlier), earlier)
    if layout.task == "segment":  # masks hold ids, so the source has settled them already
        return _checked(layout.classes, earlier)
    if layout.task not in ("classify", "multilabel"):
        return ()
    if options.keep_classes:
        wanted = {*options.keep_classes, *seen, *earlier}
        listed = options.classes and tuple(name for name in options.classes if name in wanted)
        options = options.model_copy(update={"classes": listed})
        layout = replace(layout, classes=tuple(name for name in layout.classes if name in wanted))
    names = {*seen, *layout.classes}
    if len(names) > MAX_CLASSES:
        raise DataError(
            f"There are more than {MAX_CLASSES:,} different labels. If they are measurements, use "
            "--task regress. If not, check that the right column or folder is the label."
        )
    if options.classes:
        classes = options.classes
    elif options.label_as_id:
        classes = _as_ids({*names, *earlier})
    else:
        known = dict.fromkeys([*earlier, *(layout.classes if layout.has_class_ids else ())])
        classes = (*known, *in_order(names - known.keys()))
    return _checked(classes, earlier)


def _checked(classes: tuple[str, ...], earlier: Sequence[str]) -> tuple[str, ...]:
    for number, name in enumerate(earlier):
        if classes[number : number + 1] != (name,):
            raise DataError(
                f"Class {number} of this dataset is {name!r}, and class ids never change. Start "
                "--classes with the present classes in their order, or build a new dataset."
            )
    return classes


def _as_ids(names: set[str]) -> tuple[str, ...]:
    for name in sorted(names):
        if not (name.isascii() and name.isdigit() and len(name) < 9) or str(int(name)) != name:
            raise DataError(
                f"The label {name!r} is not a plain whole number, so it cannot be its own class "
                "id. Leave out --label-as-id."
            )
    count = max(map(int, names), default=-1) + 1
    if count > MAX_CLASSES:
        raise DataError(f"The label {count - 1} is too large for an id. Leave out --label-as-id.")
    return tuple(map(str, range(count)))


def measurement_doubts(options: LabelOptions, layout: Layout, seen: Counter[str]) -> Iterator[str]:
    """Class ids run without gaps and each has several examples. Counts and prices do not."""
    chosen = options.task or options.classes or options.label_as_id
    if chosen or layout.files or not layout.label_is_number or len(seen) < _MANY_CLASSES:
        return
    if not all(name.removeprefix("-").isdecimal() for name in seen) or _are_mostly_single(seen):
        return
    low, high = min(map(int, seen)), max(map(int, seen))
    single = sum(count == 1 for count in seen.values())
    if high - low > 1.05 * len(seen) or 10 * single > len(seen):
        yield (
            f"The label {layout.label_name!r} was taken for {len(seen):,} classes, but its values, "
            f"from {low} to {high}, look like measurements. If they are, build a new dataset with "
            "--task regress. --task classify says that they are classes."
        )


def _are_mostly_single(seen: Counter[str]) -> bool:
    return len(seen) > max(20, seen.total() // 2)


def class_warnings(
    options: LabelOptions, classes: Sequence[str], seen: Counter[str], earlier: Sequence[str]
) -> Iterator[str]:
    if earlier and len(classes) > len(earlier):
        yield f"New classes were appended: {some(classes[len(earlier) :])}."
    if len(classes) == 1 and options.label_value is None:
        yield f"There is only one class, {classes[0]!r}."
    if options.classes:
        return
    renumbered = [(n, name) for n, name in enumerate(classes) if name != str(n)]
    if len(classes) > 1 and renumbered and all(name.isdigit() for name in classes):
        yield (
            f"The labels are numbers, but class ids count from 0: the label {renumbered[0][1]} "
            f"is stored as {renumbered[0][0]}. --label-as-id keeps the numbers."
        )
    if _are_mostly_single(seen):
        fix = " For measurements, use --task regress." if all(map(is_number, seen)) else ""
        yield f"There are {len(seen):,} classes for {seen.total():,} examples.{fix}"
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name.strip().casefold(), []).append(name)
    if alike := [name for names in spellings.values() if len(names) > 1 for name in names]:
        yield f"Some classes differ only in case or spaces: {some(alike)}."
