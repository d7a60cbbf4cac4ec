"""An image file as a model trained on the dataset expects it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import BadInput, DataError, UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._steps.examples import Example
from shardwright_transforms._steps.images import ImageStep, image_options
from shardwright_transforms._steps.serving import ServedSteps
from shardwright_transforms._versions import number_of

from .._running.tensorflow_import import import_tensorflow
from .options import Size, as_flag, as_size
from .pixels import has_photographs, is_picture, resized, scale_factor


def served_steps(manifest: Manifest, given: Any, version: str, *others: str) -> ServedSteps | None:
    """No code is imported from the dataset that holds the folder `version`, or from `others`."""
    if "steps" not in manifest.detected:
        if given:
            raise UsageError("This dataset was built without steps. Leave out steps=[...].")
        return None
    dataset = version if number_of(storage.basename(version)) is None else storage.parent(version)
    return ServedSteps.of(manifest, given, [dataset, *others])


def preprocess(
    manifest: Manifest,
    data: bytes,
    *,
    scale: bool = False,
    size: Size | None = None,
    steps: ServedSteps | None = None,
) -> NDArray[Any]:
    """What `load` yields for a file. A bad one raises `BadInput`. Only `size` needs TensorFlow."""
    scale, sides = as_flag("scale", scale), as_size(size)
    if not isinstance(data, bytes | bytearray | memoryview):
        raise UsageError(
            f"preprocess takes the bytes of an image file, not a {type(data).__name__}. "
            "Give it Path(name).read_bytes()."
        )
    options = image_options(manifest)
    feature = next(filter(is_picture, manifest.schema.inputs), None)
    if options is None or feature is None:
        raise UsageError(
            "preprocess repeats what the build did to image files, and this dataset was not built "
            "from any. Give the model values like those of records()."
        )
    if steps:
        pixels = _after_steps(steps, feature, bytes(data))
    else:
        pixels = ImageStep(feature, options).as_read(bytes(data))
    if None not in feature.shape:
        pixels = _fitted(pixels, tuple(side or 0 for side in feature.shape))
    if sides:
        pixels = resized(import_tensorflow().constant(pixels), sides).numpy()
    if scale:
        pixels = pixels.astype(np.float32) * np.float32(
            scale_factor(feature, has_photographs(manifest))
        )
    return pixels


def _after_steps(steps: ServedSteps, feature: Feature, data: bytes) -> NDArray[Any]:
    made = list(steps.run([Example(0, "the image", {steps.stepper.layout.files[0]: data})]))
    if made[0].reject:
        raise made[0].reject
    kept = [example for example in made if example.is_alive]
    if not kept:
        raise BadInput(
            "filtered",
            f"the step {made[0].filtered_by} leaves this image out; to get its pixels anyway, "
            "pass steps=[...] without that step",
        )
    if len(kept) > 1:
        raise DataError(
            f"The steps make {len(kept)} examples of this image, and preprocess gives one. "
            "sw.predict takes them all. Or cut it up yourself, and pass each part with steps=[]."
        )
    return steps.value(feature, kept[0].row)


def _fitted(pixels: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    try:
        return pixels.reshape(shape)
    except ValueError:
        raise DataError(
            f"The image has the shape {pixels.shape}, but the dataset's have {shape}. Resize it."
        ) from None
