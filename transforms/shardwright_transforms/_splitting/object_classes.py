"""The classes of a detection dataset. Class 0 is the background, so that ids count from 1."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from .._errors import DataError
from .._model.labels import MAX_CLASSES, in_order
from .._model.objects.features import BACKGROUND, BACKGROUND_OBJECT
from .._model.recipe import LabelOptions
from .._model.source import Layout
from .._model.wording import some

_UNUSED = re.compile(r"\(unused [0-9]+\)")


def object_classes(
    options: LabelOptions, layout: Layout, seen: Counter[str], earlier: Sequence[str]
) -> tuple[str, ...]:
    """`earlier` are the classes of the previous version."""
    listed = [name for name in layout.classes if name != BACKGROUND]
    given = [name for name in options.classes or () if name != BACKGROUND]
    if kept := options.keep_classes:
        wanted = {*kept, *seen, *earlier}
        listed, given = ([name for name in names if name in wanted] for names in (listed, given))
    names = {*seen, *listed}
    if len(names) > MAX_CLASSES:
        raise DataError(f"There are more than {MAX_CLASSES:,} classes. Check the annotations.")
    if options.label_as_id:
        return _by_own_ids(
            {*names, *(n for n in earlier if not is_placeholder(n))}, layout, earlier
        )
    if options.classes:
        return (BACKGROUND, *given)
    first = [*earlier[1:], *(listed if layout.has_class_ids else ())]
    return (BACKGROUND, *dict.fromkeys([*first, *in_order(names)]))


def is_placeholder(name: str) -> bool:
    """Whether it only holds an id's place among the classes."""
    return name == BACKGROUND or bool(_UNUSED.fullmatch(name))


def object_class_warnings(
    options: LabelOptions, classes: Sequence[str], seen: Counter[str], earlier: Sequence[str]
) -> Iterator[str]:
    if earlier and len(classes) > len(earlier):
        yield f"New classes were appended: {some(classes[len(earlier) :])}."
    if classes[0] != BACKGROUND:
        yield (
            f"With --label-as-id the class {classes[0]!r} has the id 0, which the Object Detection "
            "API and Model Garden take for the background. Without it, ids count from 1."
        )
    if BACKGROUND_OBJECT in seen:
        yield f"Class 0 is the background, so a class of that name became {BACKGROUND_OBJECT!r}."
    spellings = Counter(name.strip().casefold() for name in classes)
    if alike := [name for name in classes if spellings[name.strip().casefold()] > 1]:
        yield f"Some classes differ only in case or spaces: {some(alike)}."


def _by_own_ids(names: Iterable[str], layout: Layout, earlier: Sequence[str]) -> tuple[str, ...]:
    ids = {name: number for number, name in enumerate(earlier)} | layout.class_ids
    by_id: dict[int, str] = {}
    for name in sorted(names):
        number = ids.get(BACKGROUND if name == BACKGROUND_OBJECT else name, -1)
        if number < 0 and name.isascii() and name.isdigit():
            number = int(name)
        if not 0 <= number < MAX_CLASSES:
            raise DataError(
                f"The source gives the class {name!r} no number from 0 to {MAX_CLASSES - 1:,}, so "
                "it has no id to keep. Leave out --label-as-id."
            )
        if by_id.setdefault(number, name) != name:
            raise DataError(
                f"The classes {by_id[number]!r} and {name!r} both have the number {number} in the "
                "source. Leave out --label-as-id, and the names will decide."
            )
    by_id.setdefault(0, BACKGROUND)
    return tuple(by_id.get(number, f"(unused {number})") for number in range(max(by_id) + 1))
