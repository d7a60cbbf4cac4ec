"""Checks on the counted labels, which any kind of source has."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterator

from .._model.labels import in_order, is_number
from .._model.source import Scanned
from .._model.wording import some
from .._splitting.census import Labels
from .findings import Finding

_MANY_ROWS = 200
_LISTED_CLASSES = 24
_FEW_TARGETS = 5
_BOX_COLUMNS = (
    {"xmin", "ymin", "xmax", "ymax"},
    {"x1", "y1", "x2", "y2"},
    {"x", "y", "w", "h"},
    {"x", "y", "width", "height"},
    {"xcenter", "ycenter"},
    {"bbox"},
)


def rows_are_boxes(scanned: Scanned, counted: Labels, rejects: Counter[str]) -> Iterator[Finding]:
    """A box beside each image's own class is ordinary. Several for one image are objects."""
    layout, recipe = scanned.layout, scanned.recipe
    settled = recipe.unlabelled or recipe.id_column or recipe.source_type
    if not layout.files or not _is_guessed(scanned) or settled:
        return
    columns = {re.sub(r"^b?box_|[\W_]", "", each.name.lower()) for each in layout.features}
    if not any(names <= columns for names in _BOX_COLUMNS):
        return
    if rejects["repeated-id"] or len(counted.classes) == 1:
        label = layout.label_name
        keep = f"--label-column {shlex.quote(label)}" if label else "--unlabelled"
        yield Finding(
            "Each row seems to be a box around an object. To read them as such, give `--task "
            "detect`. To store the rows without their images, give `--source-type table`. To "
            f"store each image with its first row alone, give `{keep} --max-rejects 100%`.",
            stops=True,
        )


def a_class_each(scanned: Scanned, counted: Labels) -> Iterator[Finding]:
    rows, classes, label = counted.classes.total(), counted.classes, scanned.layout.label_name
    if scanned.layout.task != "classify" or not _is_guessed(scanned):
        return
    if rows < _MANY_ROWS or len(classes) < 0.9 * rows:
        return
    text = f"{rows:,} examples have {len(classes):,} different labels, such as {min(classes)!r}."
    if label:
        text = f"{label!r} was taken for the label, but {text}"
    if all(map(is_number, classes)):
        text += " For measurements, give `--task regress`."
    yield Finding(
        f"{text} For no label, give `--unlabelled`. If they are classes, give `--task classify`.",
        stops=label is not None,
    )


def splits_disagree(scanned: Scanned, counted: Labels) -> Iterator[Finding]:
    if scanned.recipe.classes or scanned.recipe.label_as_id:
        return
    held: dict[str, Counter[str]] = {}
    for (split, name), count in counted.held_out.items():
        held.setdefault(split, Counter())[name] = count
    train = set(counted.classes - sum(held.values(), Counter[str]()))
    for split, own in sorted(held.items()) if train else ():
        spellings = {_letters(name): name for name in sorted(train - set(own))}
        twins = {
            n: spellings[_letters(n)]
            for n in sorted(own.keys() - train)
            if _letters(n) in spellings
        }
        if twins:
            name, twin = min(twins.items())
            yield Finding(
                f"{split} has the class {name!r} where train has {twin!r}. They differ only in "
                f"case, spaces or punctuation, as do {len(twins):,} of its {len(own):,} classes. "
                f"Spell them alike in the source. {_keep(counted)}",
                stops=2 * len(twins) > len(own),
            )
        elif train.isdisjoint(own) and scanned.recipe.split != "none":
            yield Finding(
                f"{split} shares no class with train: it has {some(in_order(own), 3)}, and train "
                f"has {some(in_order(train), 3)}. Unless it is a few-shot set, check its labels. "
                f"{_keep(counted)}"
            )


def constant_target(counted: Labels) -> Iterator[Finding]:
    """A competition's test set often has 0 or -1 where the target would be."""
    trained = counted.targets.get("train", frozenset()) | counted.targets.get(None, frozenset())
    for split in sorted(filter(None, counted.targets)) if len(trained) > 1 else ():
        rows = counted.splits[split, True]
        if split != "train" and len(counted.targets[split]) == 1 and rows >= _FEW_TARGETS:
            yield Finding(
                f"All {rows:,} examples of {split} have the same target, which seems to be a "
                f"placeholder. If so, remove the targets of {split} from the source, and it is "
                "stored without labels."
            )


def _is_guessed(scanned: Scanned) -> bool:
    """Whether no option says where the labels are, or what they mean."""
    recipe = scanned.recipe
    named = recipe.label_column or recipe.label_pattern or "label" in recipe.features
    meant = recipe.task or recipe.classes or recipe.label_as_id or recipe.label_value is not None
    return not (named or meant)


def _letters(name: str) -> str:
    """A number stays whole, since its sign and point are no mere punctuation."""
    letters = re.sub(r"[\s_.,;:!?'\"()/]|(?<=\w)-(?=\w)", "", unicodedata.normalize("NFC", name))
    return repr(float(name)) if is_number(name) else letters.casefold() or name


def _keep(counted: Labels) -> str:
    names = in_order(counted.classes)
    if len(names) > _LISTED_CLASSES or any("," in n or n != n.strip() for n in names):
        return "If all are meant, list them in a file, one on each line, and give --classes FILE."
    return f"If all are meant, give `--classes={shlex.quote(','.join(names))}`."
