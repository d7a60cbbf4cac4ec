"""Decide the features and labels from the statistics of all the arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..._errors import DataError
from ..._model.features import has_channels_first
from ..._model.recipe import PixelOptions
from ..._model.schema import Feature, Role, Shape, Task, default_encoding
from ..._model.source import Layout, Setting
from . import labels
from .labels import Labelling
from .naming import passed_over_splits, takes_everyday_splits
from .roles import LABEL, check_asked, feature_name, has_other_labels, is_input, listed
from .stats import ArrayStats, Origin, SourceStats, by_rank, covering, fits

_IMAGE_NAMES = ("image", "images", "img", "imgs")
_LEAST_IMAGE_SIDE = 8
_FORMS = {
    "class": "classes",
    "one-hot": "one-hot classes",
    "multi-hot": "multi-hot classes",
    "list": "lists of classes",
    "target": "a target",
}


@dataclass(frozen=True)
class ArrayPlan:
    """The decisions that reading needs. It is stored as `Layout.private`."""

    features: dict[str, Feature]  # by role
    labelling: Labelling | None  # None unless the label is an array
    labelled: frozenset[str | None]  # the splits that have labels
    # Roles whose values stay in their files, and do not travel through the shuffle.
    left_in_place: frozenset[str] = field(default_factory=frozenset)


def lay_out(
    evidence: SourceStats, setting: Setting, per_file: bool, title: str, *, named: bool
) -> Layout:
    """Make the layout. With `named`, file paths or the recipe give the labels if no array does."""
    recipe, before = setting.recipe, setting.previous or {}
    _check_complete(evidence, setting, per_file)
    inputs = {role: stats for role, stats in sorted(evidence.roles.items()) if is_input(role)}
    arrays = [stats.origin.name for stats in inputs.values()]
    features = {}
    for role, stats in inputs.items():
        known = before.get("inputs", {}).get(role)
        name = known["name"] if known else feature_name(stats.origin.name, setting, arrays)
        features[role] = _feature(name, "input", stats, setting, known)
    if not (setting.predicting or any(f.image for f in features.values())):
        features |= _images_on_request(features, recipe)
    told = [f"{f.name} {f.dtype} {f.shape}" for f in features.values()]
    labelling, warnings = None, list[str]()
    task: Task | None = None
    label = evidence.roles.get(LABEL)
    if label and not has_other_labels(setting):
        shapes = [feature.shape for feature in features.values()]
        labelling, warnings = labels.choose(
            label, evidence.traits, shapes, recipe, before.get("form")
        )
        task = labels.TASKS[labelling.form]
        told.append(f"{_FORMS[labelling.form]} from {label.origin.name}")
        if task == "regress":
            known = before.get("target")
            features[LABEL] = _feature(LABEL, "label", label, setting, known)
            warnings += _unresized(label.origin.name, features, recipe.size)
    elif named and not (recipe.unlabelled or setting.predicting):
        task = recipe.task or ("multilabel" if recipe.label_separator else "classify")
        if task == "regress":
            features[LABEL] = Feature(LABEL, "float32", role="label")
    elif not (recipe.unlabelled or setting.predicting):
        fix = (
            "Keep them in SOURCE as an array called y or label, or give --label-column or "
            "--label-pattern."
        )
        if ((recipe.task or recipe.classes) and not recipe.steps) or before.get("form"):
            raise DataError(f"No labels were found among {listed(evidence.names)}. {fix}")
        warnings.append(f"No labels were found. {fix}")
    if label and not labelling:
        name = label.origin.name
        warnings.append(f"The array {name!r} was left out. To store it, name it in --columns.")
    for role in ("id", "split", "group"):
        carried = evidence.roles.get(role)
        if carried and all(f.name != carried.origin.name for f in features.values()):
            feature_role: Role = "id" if role == "id" else "meta"
            features[role] = _feature(carried.origin.name, feature_role, carried, setting, None)
    detected = {
        "per_file": per_file,
        "everyday_splits": takes_everyday_splits(setting),
        "inputs": {s: _noted(features[s]) | {"array": inputs[s].origin.name} for s in inputs},
        "form": labelling and labelling.form,
        "target": _noted(features[LABEL]) if LABEL in features else None,
    }
    classes = labelling.names if labelling else ()
    description = f"{title}: {', '.join(told[:8])}{', ...' if len(told) > 8 else ''}"
    is_number = bool(label and labelling and "string" not in label.dtypes)
    plan = ArrayPlan(features, labelling, evidence.labelled)
    return Layout(
        description,
        tuple(features.values()),
        task,
        classes,
        tuple(warnings),
        detected,
        plan,
        tuple(passed_over_splits(setting)),
        label_is_number=is_number,
    )


def _unresized(name: str, features: dict[str, Feature], size: tuple[int, int] | None) -> list[str]:
    """A warning if the target has a value for each pixel of an image that is resized."""
    sides = features[LABEL].shape[:2]
    if size in (None, sides) or not any(
        f.image and f.shape[:2] == sides for f in features.values()
    ):
        return []
    return [
        f"--size resizes the images but not the target {name!r}, so their pixels no longer line "
        "up. Leave it out, and resize both when you read them."
    ]


def _check_complete(evidence: SourceStats, setting: Setting, per_file: bool) -> None:
    if evidence.problem and not evidence.rows:
        raise DataError(f"No example can be read. For one, {evidence.problem}.")
    if not evidence.rows:
        raise DataError(
            f"{setting.recipe.source} holds no examples in arrays. Check the path, and that it is "
            "mounted."
        )
    if not setting.predicting:
        check_asked(evidence.names, setting, per_file)
    if setting.recipe.label_pattern and not (evidence.labelled or setting.predicting):
        raise DataError(
            f"--label-pattern {setting.recipe.label_pattern!r} matches no file's name. Put the "
            "label in parentheses, as in '([a-z]+)[.]npy'."
        )
    for roles, origin in sorted(evidence.sets.items(), key=lambda item: item[1]):
        if not any(map(is_input, roles)):
            raise DataError(
                f"{origin.place} has no input array to go with it. Add one, or if this array is "
                "the input, name it in --columns."
            )
    if len(evidence.sets) > 1:
        sets = sorted(evidence.sets.values())
        raise DataError(
            f"The examples differ in their arrays: {sets[0].name} with {sets[0].place}, but "
            f"{sets[1].name} with {sets[1].place}. Add what is missing, or leave it out with "
            "--drop-columns."
        )
    for role in ("id", "split", "group"):
        stats = evidence.roles.get(role)
        if stats and any(shape not in ((), (1,)) for shape in stats.shapes):
            raise DataError(
                f"{stats.origin.place} has several values for an example, so it cannot be its "
                f"{role}. Choose an array with one value for each."
            )


def _feature(name: str, role: Role, stats: ArrayStats, setting: Setting, known: Any) -> Feature:
    declared = setting.recipe.features.get(name)
    dtype = next(iter(stats.dtypes), known["dtype"] if known else "float32")
    if setting.predicting and known:
        return _as_trained(name, stats, known)
    if len(stats.dtypes) > 1:
        if not (declared and declared.dtype):
            fix = f"Save them alike, or declare a `dtype` under [features.{name}] in a recipe."
            raise DataError(f"The arrays for {name!r} differ in type: {_two(stats.dtypes)}. {fix}")
        dtype = declared.dtype
    shapes = by_rank(stats.shapes)
    free = stats.ragged or (declared and declared.shape)
    if len(shapes) > 1 or (len(stats.shapes) > 1 and not free):
        fix = f"Save them alike, or declare a `shape` with -1 under [features.{name}] in a recipe."
        raise DataError(
            f"The examples for {name!r} differ in shape: {_two(stats.shapes)}. "
            + ("Save them with one number of axes." if len(shapes) > 1 else fix)
        )
    [shape] = shapes
    if known and len(known["shape"]) == len(shape):
        shape = covering(shape, tuple(known["shape"]))
    image = role == "input" and is_image(name, dtype, shape, setting)
    return Feature(name, dtype, shape, default_encoding(dtype, shape), role, image=image)


def _as_trained(name: str, stats: ArrayStats, known: dict[str, Any]) -> Feature:
    wanted, dtype = tuple(known["shape"]), known["dtype"]
    for shape, origin in stats.shapes.items():
        if not suits(shape, wanted):
            raise DataError(
                f"An example in {origin.place} has the shape {shape}, but the model was trained "
                f"on {wanted}. Reshape it."
            )
    return Feature(name, dtype, wanted, default_encoding(dtype, wanted), image=known["image"])


def suits(shape: Shape, wanted: Shape) -> bool:
    """Whether `shape` fits `wanted`. A grey image may lack its channel axis."""
    return fits(shape, wanted) or (len(shape) == 2 and fits((*shape, 1), wanted))


def is_image(name: str, dtype: str, shape: Shape, setting: Setting) -> bool:
    if dtype != "uint8" or not (len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))):
        return False
    if (
        name.lower() in _IMAGE_NAMES
        or setting.recipe._declared().keys() & PixelOptions.model_fields
    ):
        return True
    return len(shape) == 3 and all(n is None or n >= _LEAST_IMAGE_SIDE for n in shape[:2])


def _images_on_request(features: dict[str, Feature], options: PixelOptions) -> dict[str, Feature]:
    """The arrays that count as images only when pixel options are given.

    Those are arrays of another dtype than uint8, or with their channels first.
    """

    def suits_options(feature: Feature) -> bool:
        if options._uses_samples:
            return feature.dtype != "string" and not feature.dtype.startswith("complex")
        is_first = has_channels_first(feature.shape, all_bands=False)
        return options._converts_arrays and feature.dtype == "uint8" and is_first

    for rank in (3, 2):
        found = {s: f for s, f in features.items() if len(f.shape) == rank and suits_options(f)}
        if found:
            return {role: replace(feature, image=True) for role, feature in found.items()}
    return {}


def _noted(feature: Feature) -> dict[str, Any]:
    shape = list(feature.shape)
    return {"name": feature.name, "dtype": feature.dtype, "shape": shape, "image": feature.image}


def _two(found: dict[Any, Origin]) -> str:
    first, second, *_ = sorted(found.items(), key=lambda item: item[1])
    return f"{first[0]} in {first[1].place}, but {second[0]} in {second[1].place}"
