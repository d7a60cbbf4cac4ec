"""A KerasHub preset as the body of a model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np

from shardwright_transforms._errors import ShardwrightError, UsageError

from .._console.terminal import note
from .applications import prepared
from .preset_files import CONVERTER, PROCESSOR, import_keras_hub, not_for_images
from .presets import Preset

_WITH_CLASS_TOKEN = ("ViT", "DeiT", "DINOV2", "DINOV3")
# DINOv2 does not save its position embeddings as they are, but interpolates them anew on loading.
# Were they trained, model.keras would not be the model that was tested. Its mask token is unused.
_NEVER_TRAINED = ("interpolated_position_embeddings", "mask_token")


def preset_body(preset: Preset, images: Any, white: float) -> tuple[str, Any]:
    """The name of the preset's family, and its pooled features of the images."""
    hub = import_keras_hub(preset.name)
    height, width = images.shape[1:3]
    with _explaining(preset, height, width):
        normalise = _normalisation(hub, preset)
        shape = {preset.shape_keyword: (height, width, 3)} if preset.shape_keyword else {}
        backbone = hub.models.Backbone.from_preset(str(preset.files.with_weights), **shape)
        features = _pooled(preset, backbone, prepared(images, normalise, 255 / white))
    for variable in backbone.weights:
        if variable.name in _NEVER_TRAINED:
            variable.trainable = False
    return _family(backbone), features


def _family(backbone: Any) -> str:
    return type(backbone).__name__.removesuffix("Backbone")


def _normalisation(hub: Any, preset: Preset) -> Callable[[Any], Any]:
    """From RGB in 0 to 255 to what the model was trained on."""
    converter = None
    with suppress(FileNotFoundError):  # a backbone may be saved without its converter
        converter = hub.layers.ImageConverter.from_preset(str(preset.files.configuration))
    if converter is not None:
        scale = 1.0 if converter.scale is None else np.array(converter.scale)
        offset = 0.0 if converter.offset is None else np.array(converter.offset)
    elif config := preset.processor:
        # KerasHub has no converter for ViT, DeiT or DINO in Transformers' format.
        scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0
        offset = 0.0
        if config.get("do_normalize", True):
            mean, deviation = (
                np.array(config.get(key, 0.5)) for key in ("image_mean", "image_std")
            )
            scale, offset = scale / deviation, -mean / deviation
    else:
        note(
            f"warning: {preset.name} does not say how to normalise pixels, so it gets them from 0 "
            f"to 1. If it expects others, add its {CONVERTER} or {PROCESSOR}."
        )
        scale, offset = 1 / 255, 0.0
    return lambda pixels: pixels * scale + offset


def _pooled(preset: Preset, backbone: Any, pixels: Any) -> Any:
    """One vector for each image."""
    if hasattr(backbone, "get_vision_embeddings"):  # CLIP and its kin, without their text half
        return backbone.get_vision_embeddings(pixels)
    encoder = getattr(backbone, "image_encoder", backbone)  # of a detector or a segmenter
    if [len(each.shape) for each in encoder.inputs] != [4]:
        raise not_for_images(preset.name)
    features = encoder(keras.tree.pack_sequence_as(encoder.input, [pixels]))
    if isinstance(features, dict):  # several stages, of which the deepest is the widest
        features = max(features.values(), key=lambda stage: stage.shape[-1])
    if len(features.shape) == 4:
        return keras.layers.GlobalAveragePooling2D()(features)
    if _family(encoder) in _WITH_CLASS_TOKEN and getattr(encoder, "use_class_token", True):
        return features[:, 0]
    return keras.layers.GlobalAveragePooling1D()(features)


@contextmanager
def _explaining(preset: Preset, height: int, width: int) -> Iterator[None]:
    try:
        yield
    except ShardwrightError:
        raise
    except Exception as error:  # KerasHub, h5py and safetensors each have their own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")
        raise UsageError(
            f"--model {preset.name} cannot be loaded for images of {height}x{width}: {cause}. "
            "Check that the preset is whole, and that KerasHub supports its architecture."
        ) from error
