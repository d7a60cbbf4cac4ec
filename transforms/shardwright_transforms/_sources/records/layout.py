"""How the contents of some records are stored again: as they were, unless an option says not."""

import re
from dataclasses import dataclass, replace
from typing import Any

from ..._errors import UsageError
from ..._model.recipe import FeatureOptions, PixelOptions, Recipe
from ..._model.schema import IMAGE_ENCODINGS, Feature, Schema
from ..._model.source import Layout, Setting
from ..._model.wording import some
from ..arrays.layout import is_image
from .contents import Contents

_SIDES = ("height", "width")
_PLACE = re.compile(r"(?i)box|keypoint|landmark|(^|[/_])([xy]_?m(in|ax)s?)$")
_MASK = re.compile(r"(?i)mask|segmentation")


@dataclass(frozen=True)
class Plan:
    contents: Contents
    pooled: frozenset[str]  # the source's splits that --split deals anew
    sides: tuple[str, ...] = ()  # the keys with the height and width of an image that is resized
    format: tuple[str, bytes] | None = None  # the key with its format, and what that becomes
    coordinates: tuple[str, ...] = ()  # keys with places in an image that is converted


def make_layout(contents: Contents, setting: Setting, what: str, pooled: frozenset[str]) -> Layout:
    recipe, stored = setting.recipe, contents.features
    files = [f for f in stored if f.encoding in IMAGE_ENCODINGS and f.dtype == "uint8"]
    declared = recipe._declared().keys() & PixelOptions.model_fields.keys() - {"max_pixels"}
    asked = [recipe.features.get(f.name, FeatureOptions()) for f in files]
    changed = bool(declared or recipe.steps or recipe.record == "tensor") or any(
        each.dtype or each.encoding or each.scale for each in asked
    )
    implied = {name: value for name, value in contents.implied.items() if name == "group_by"}
    if files and not changed:
        implied = dict(contents.implied)
    implied = {name: value for name, value in implied.items() if name not in recipe._declared()}

    options = dict(recipe.features)

    def imply(name: str, **values: Any) -> None:
        given = options.get(name, FeatureOptions())
        options[name] = given.model_copy(update=values | given.model_dump(exclude_defaults=True))

    plan, doubts = Plan(contents, pooled), list[str]()
    for feature, each in zip(files, asked, strict=True):
        plain = each.dtype or each.scale or recipe.record == "tensor"
        fits = feature.encoding != "jpeg" or recipe.channels != 4
        if not changed:
            imply(feature.name, encoding=feature.encoding)
        elif fits and not (recipe.encoding or plain):
            imply(feature.name, encoding="jpeg" if feature.encoding == "jpeg" else "png")
    if files and changed:
        chosen = options.get(files[0].name, FeatureOptions()).encoding
        plan = _following(plan, files[0], chosen or recipe.encoding or "raw", recipe, doubts)
    if len(files) > 1 and recipe.size and recipe.filter != "nearest":
        doubts.append(
            f"{some([f.name for f in files])} are all resized with a filter that blends pixels. "
            "If one is a mask, give --filter nearest."
        )

    features = [replace(f, encoding="original") if f in files else f for f in stored]
    for position, array in enumerate(features if declared else ()):
        if array.role == "input" and is_image(array.name, array.dtype, array.shape, setting):
            features[position] = replace(array, image=True)
    label, task = contents.label, "classify" if recipe.label_value is not None else contents.task
    if recipe.unlabelled:
        task = None
    elif label and task == "regress":
        features.append(label)
    elif task:
        has_one_hot = bool(contents.one_hot) or "label_one_hot" in options
        implied["one_hot"] = has_one_hot if recipe.one_hot is None else recipe.one_hot
        as_stored = [label] if contents.classes else []
        for kept in filter(None, [*as_stored, contents.one_hot if implied["one_hot"] else None]):
            values = {"key": kept.key, "dtype": kept.dtype, "encoding": kept.encoding}
            imply(kept.name, **({"key": kept.key} if recipe.record == "tensor" else values))
    has_classes = task == contents.task and recipe.label_value is None
    return Layout(
        f"{what}, label {label.key!r}" if label and task else what,
        tuple(features),
        task,
        tuple(contents.classes) if has_classes else (),
        tuple(contents.warnings),
        {"schema": Schema(tuple(stored)).to_json(), "label": label and label.key, "task": task}
        | ({"origin": contents.origin} if contents.origin else {}),
        plan,
        tuple(doubts),
        has_class_ids=True,
        implied=implied | {"features": options},
        keeps_files=not changed,
    )


def _following(
    plan: Plan, image: Feature, encoding: str, recipe: Recipe, doubts: list[str]
) -> Plan:
    """Keys that describe the image follow it, or else the user is told."""
    by_key = {f.key: f for f in plan.contents.features}
    prefix = image.key[: image.key.rfind("/") + 1]
    sides = tuple(prefix + side for side in _SIDES)
    places = [key for key in by_key if _PLACE.search(key)]
    masks = [key for key in by_key if _MASK.search(key) and key != image.key]
    plan = replace(plan, coordinates=(*places, *masks))
    if places and recipe.size and recipe.fit in ("crop", "pad"):
        raise UsageError(
            f"--fit {recipe.fit} would move the picture under {some(places)}. Use --fit stretch "
            "or --fit inside, which keep coordinates from 0 to 1 right, or --task detect, with "
            "which boxes follow their image."
        )
    if recipe.steps:
        return plan
    if recipe.size and all(_is(by_key.get(key), "int64") for key in sides):
        plan = replace(plan, sides=sides)
    if _is(by_key.get(prefix + "format"), "string") and encoding != "original":
        plan = replace(plan, format=(prefix + "format", encoding.encode()))
    in_pixels = [key for key in places if by_key[key].dtype == "int64"]
    in_pixels += [key for key in by_key if key.endswith(("/area", "/mask"))]
    if recipe.size and (in_pixels := [key for key in in_pixels if not by_key[key].image]):
        doubts.append(
            f"{some(in_pixels)} may count the pixels of the source's images, and was not resized. "
            f"Leave out --size, or give --drop-columns '{','.join(in_pixels)}'."
        )
    return plan


def _is(feature: Feature | None, dtype: str) -> bool:
    return feature is not None and (feature.dtype, feature.shape) == (dtype, ())
