"""The schema: what a source offers, with the labels added and the recipe applied."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from .._errors import DataError, UsageError
from .._images import MAX_PIXELS, ImageOptions
from .annotated import with_description
from .masks.handover import MASK_FORMAT
from .objects.features import OBJECT_FEATURES, masks_feature
from .recipe import FeatureOptions, PixelOptions, Recipe, flag
from .schema import (
    ANNOTATED_TASKS,
    IMAGE_ENCODINGS,
    Encoding,
    Feature,
    Schema,
    Shape,
    default_encoding,
)
from .source import Layout

MAX_ONE_HOT_CLASSES = 1000

_CHANNELS = (1, 3, 4)
_USUAL_BANDS = 16  # multispectral sensors have up to about this many
_AS_IT_IS = FeatureOptions()


def make_schema(
    recipe: Recipe, layout: Layout, classes: int, usual_encoding: Encoding | None
) -> tuple[Schema, dict[str, ImageOptions]]:
    """The schema, and by feature what its pictures go through.

    `usual_encoding` is what suits the image files, if the source is made of any.
    """
    offered = [*layout.features, *_label_features(recipe, layout, classes)]
    if layout.task in ANNOTATED_TASKS:
        offered = with_description(offered, recipe)
    _check_names(recipe, offered)
    _check_annotation_options(recipe, layout)
    planned = list(_planned(recipe, offered, usual_encoding))
    features = tuple(feature for feature, _ in planned)
    if layout.task == "detect":
        features = _with_objects(features, recipe)
    if layout.task == "segment":
        features = _with_mask(features, recipe)
    schema = Schema(features, layout.task, recipe.record)
    _check_schema(schema, recipe)
    return schema, {feature.name: options for feature, options in planned if options}


def image_plans(
    recipe: Recipe, offered: Iterable[Feature], usual_encoding: Encoding | None
) -> dict[str, tuple[Feature, ImageOptions]]:
    """The features whose images are converted: how each is stored, and what it goes through."""
    images = (f for f in offered if f.image or f.name in recipe.features)
    planned = _planned(recipe, images, usual_encoding)
    return {feature.name: (feature, options) for feature, options in planned if options}


def _planned(
    recipe: Recipe, offered: Iterable[Feature], usual_encoding: Encoding | None
) -> Iterator[tuple[Feature, ImageOptions | None]]:
    for feature in offered:
        options, image = recipe.features.get(feature.name, _AS_IT_IS), None
        if options.drop:
            continue
        if is_file := feature.encoding == "original":
            feature = replace(feature, encoding=usual_encoding or "png")
        feature = _reshaped(feature, options, is_file)
        if is_file or (feature.image and _wants_conversion(recipe, options)):
            image = _image_options(recipe, feature, options, is_file)
            feature = _as_picture(feature, image)
        yield _stored(feature, options, recipe, image), image


def _label_features(recipe: Recipe, layout: Layout, classes: int) -> list[Feature]:
    if layout.task not in ("classify", "multilabel"):
        return []
    label = Feature("label", "int64", (None,) if layout.task == "multilabel" else (), role="label")
    usual = classes <= MAX_ONE_HOT_CLASSES or "label_one_hot" in recipe.features
    if usual if recipe.one_hot is None else recipe.one_hot:
        return [label, Feature("label_one_hot", "int64", (classes,), role="one_hot")]
    return [label]


def _with_objects(features: tuple[Feature, ...], recipe: Recipe) -> tuple[Feature, ...]:
    image = next((each for each in features if each.name == "image" and each.image), None)
    if image is None:
        raise DataError("Boxes need their image. Keep the feature 'image'.")
    added = OBJECT_FEATURES + (masks_feature(image.shape[:2]),) * recipe.instance_masks
    for name in sorted({each.name for each in added} & {each.name for each in features}):
        raise DataError(f"The build adds a feature called {name!r} to boxes. Rename yours.")
    return features + added


def _with_mask(features: tuple[Feature, ...], recipe: Recipe) -> tuple[Feature, ...]:
    """It has the sides of its image."""
    options = recipe.features.get("mask", _AS_IT_IS)
    if options != FeatureOptions(key=options.key):
        raise UsageError("A mask is a PNG file of class ids, so [features.mask] takes only `key`.")
    sides = next((each.shape[:2] for each in features if each.name == "image"), (None, None))
    sized = (replace(f, shape=(*sides, 1)) if f.name == "mask" else f for f in features)
    return (*sized, MASK_FORMAT)


def _check_annotation_options(recipe: Recipe, layout: Layout) -> None:
    given = [name for name in ("instance_masks", "box_format") if getattr(recipe, name)]
    if given and layout.task != "detect":
        raise UsageError(f"{flag(given[0])} is for boxes, and this source has none. Leave it out.")
    for name in ("masks", "mask_values") if layout.task != "segment" else ():
        if getattr(recipe, name):
            raise UsageError(f"{flag(name)} is for masks, and none are read here. Leave it out.")
    if recipe.annotation_frame and layout.task not in ANNOTATED_TASKS:
        raise UsageError("--annotation-frame is for boxes and masks. Leave it out.")
    if recipe.one_hot and layout.task in ANNOTATED_TASKS:
        raise UsageError(
            "--one-hot is for the label of a whole image, not for boxes or masks. Leave it out."
        )


def _check_names(recipe: Recipe, offered: list[Feature]) -> None:
    names = Counter(feature.name for feature in offered)
    for name in (name for name, count in names.items() if count > 1):
        raise DataError(
            f"The source has a column or array called {name!r}, and the build adds a feature of "
            f"that name. Rename it, or leave it out with --drop-columns {name}."
        )
    for name, options in recipe.features.items():
        if name not in names and not (options.drop and name in ("label_one_hot", "source_id")):
            listed = ", ".join([*names][:20]) + (", ..." if len(names) > 20 else "")
            raise UsageError(f"The recipe has [features.{name}], but the features are: {listed}.")


def _reshaped(feature: Feature, options: FeatureOptions, is_file: bool) -> Feature:
    if options.shape is not None and is_file:
        raise UsageError(
            f"[features.{feature.name}] takes its shape from `size` and `channels`. Use those."
        )
    if options.shape is not None:
        feature = replace(feature, shape=tuple(None if n < 0 else n for n in options.shape))
    if options.image is not None or options.encoding in IMAGE_ENCODINGS:
        feature = replace(feature, image=is_file or options.image is not False)
    if feature.image and (len(feature.shape) not in (2, 3) or feature.dtype == "string"):
        raise UsageError(
            f"{feature.name!r} is {feature.dtype} of shape {feature.shape}, which is no image. "
            "Give it a shape of [height, width] or [height, width, channels]."
        )
    return feature


def _wants_conversion(recipe: Recipe, options: FeatureOptions) -> bool:
    return recipe._converts_arrays or options.encoding in ("jpeg", "png") or options.scale


def has_channels_first(shape: Shape, all_bands: bool) -> bool:
    """Whether an array is channels x height x width, as PyTorch and rasterio have it."""
    if len(shape) != 3 or shape[0] is None or shape[2] in _CHANNELS:
        return False
    if not all_bands:
        return shape[0] in _CHANNELS
    is_shortest = all(side is None or shape[0] < side for side in shape[1:])
    return is_shortest and (shape[0] <= _USUAL_BANDS or shape[1] == shape[2])


def _image_options(
    recipe: Recipe, feature: Feature, options: FeatureOptions, is_file: bool
) -> ImageOptions:
    all_bands, depth = recipe.channels == "all", recipe.depth or 8
    is_first = not is_file and has_channels_first(feature.shape, all_bands)
    own = feature.shape[0 if is_first else 2] if len(feature.shape) == 3 else 1
    if own is None or not (all_bands or own in _CHANNELS):
        raise DataError(
            f"{feature.name!r} has the shape {feature.shape}, without 1, 3 or 4 channels on its "
            "first or last axis. Keep any fixed number with --channels all, or leave out the "
            "image options."
        )
    image = ImageOptions(
        recipe.size,
        recipe.fit,
        recipe.filter,
        recipe.channels if isinstance(recipe.channels, int) else own,
        quality=recipe.quality,
        max_pixels=recipe.max_pixels or MAX_PIXELS,
        depth=depth,
        # Until the images have been measured, any range will do for planning.
        pixel_range=(0.0, 1.0) if recipe.pixel_range == "auto" else recipe.pixel_range,
        all_bands=all_bands,
        srgb=bool(recipe.srgb),
        channels_first=is_first,
        drops_fourth_band=recipe._drops_fourth_band,
        png_by_zlib=recipe._png_by_zlib,
    )
    return replace(image, encoding=_image_encoding(recipe, feature, options, is_file, image))


def _image_encoding(
    recipe: Recipe, feature: Feature, options: FeatureOptions, is_file: bool, image: ImageOptions
) -> Any:
    asked = options.encoding or recipe.encoding
    plain = options.scale or options.dtype not in (None, image.dtype) or recipe.record == "tensor"
    if plain and asked in IMAGE_ENCODINGS:
        raise UsageError(
            f"{feature.name!r} cannot be stored as {asked} with a dtype, a scale or tensor "
            "records. Leave out the encoding."
        )
    # The most compact encoding that holds such pixels.
    least = "png" if image.channels == 4 or image.depth == 16 else None
    if image.depth == "float" or image.channels not in _CHANNELS:
        least = "raw"
    if asked == "original" and least == "png" and image.depth == 16:
        asked = "png"
    if (least and asked == "jpeg") or (least == "raw" and asked in IMAGE_ENCODINGS):
        raise UsageError(
            f"{feature.name!r} has {image.channels} channels of {image.dtype}, which "
            f"{str(asked).upper()} cannot hold. Use --encoding {least}."
        )
    encoding = asked or ("raw" if plain or not is_file else least or feature.encoding)
    if encoding not in IMAGE_ENCODINGS or (encoding == "original" and not is_file):
        return "raw"
    return encoding


def _as_picture(feature: Feature, options: ImageOptions) -> Feature:
    sides: Shape = feature.shape[1:] if options.channels_first else feature.shape[:2]
    if options.size:
        sides = (None, None) if options.fit == "inside" else options.size
    return replace(feature, shape=(*sides, options.channels), encoding=options.encoding)


def _stored(
    feature: Feature, options: FeatureOptions, recipe: Recipe, image: ImageOptions | None
) -> Feature:
    name, scale = feature.name, options.scale
    if image and image.depth == "float":
        if scale and not image.pixel_range:
            raise UsageError(
                f"[features.{name}] has `scale`, which for floats needs --pixel-range."
            )
        scale = bool(image.pixel_range)
    natural = "float32" if scale else image.dtype if image else feature.dtype
    dtype = options.dtype or natural
    if scale and not (image and dtype.startswith("float")):
        raise UsageError(f"[features.{name}] has `scale`, which needs an image stored as floats.")
    encoding = options.encoding or feature.encoding
    if recipe.record == "tensor":
        if options.encoding not in (None, "tensor") or options.shape_key:
            raise UsageError(f"Records are tensors, so [features.{name}] takes no other encoding.")
        encoding = "tensor"
    elif not _holds(encoding, dtype):
        if options.encoding:
            fix = 'dtype = "float32" to round it' if dtype == "float64" else "another encoding"
            raise UsageError(f"A {encoding} cannot hold {name!r}, which is {dtype}. Declare {fix}.")
        encoding = default_encoding(dtype, feature.shape)
    key = options.key or feature.key
    unknown = feature.shape.count(None)
    hidden = encoding in ("list", "raw") and (unknown > 1 or (unknown and 0 in feature.shape))
    if options.shape_key and encoding in IMAGE_ENCODINGS:
        raise UsageError(f"A {encoding} image holds its own shape. Leave out `shape_key`.")
    own_key = feature.shape_key if encoding == feature.encoding and not image else None
    shape_key = options.shape_key or own_key or (f"{key}_shape" if hidden else None)
    scale = scale or (feature.scale and not image)
    return replace(
        feature, dtype=dtype, encoding=encoding, key=key, shape_key=shape_key, scale=scale
    )


def _holds(encoding: Encoding, dtype: str) -> bool:
    if encoding == "list":
        return dtype != "float64" and not dtype.startswith("complex")
    return encoding != "raw" or dtype != "string"


def _check_schema(schema: Schema, recipe: Recipe) -> None:
    if not schema.inputs:
        raise DataError("No input feature is left to store. Keep a column beside the label.")
    keys = Counter(feature.key for feature in schema)
    shapes: dict[str, set[int]] = {}
    for feature in schema:
        if feature.shape_key:
            shapes.setdefault(feature.shape_key, set()).add(len(feature.shape))
    keys.update({key: len(ranks) for key, ranks in shapes.items()})
    for key in (key for key, count in keys.items() if count > 1):
        raise UsageError(f"Two features would be stored under {key!r}. Give one another `key`.")
    if not any(feature.image for feature in schema):
        for name in (name for name in PixelOptions.model_fields if name in recipe._declared()):
            raise UsageError(
                f"{flag(name)} is for images, and this source has none. Leave it out, or mark "
                "a feature as one with `image = true` in a recipe. Arrays that are not uint8 need "
                "--depth 16 or --depth float, and those with other bands --channels all."
            )
