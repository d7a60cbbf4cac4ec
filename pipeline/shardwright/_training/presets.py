"""What a preset's configuration says of its model, read before any of it is built.

KerasHub loads three formats: its own, timm's and Transformers'. Each has a `config.json`.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shardwright_transforms._errors import DataError, UsageError

from .preset_files import CONFIG, CONVERTER, PROCESSOR, PresetFiles, not_for_images

Size = tuple[int, int]

_USUAL_SIDE = 224
# Keras runs the code or the graph that these carry, if the host program has left its safe mode.
_CODE_CARRIERS = ("__lambda__", "Lambda", "TFSMLayer", "TorchModuleWrapper")
_TRUSTED_PACKAGES = ("keras", "keras_hub", "builtins")  # the last is for activations by name


@dataclass(frozen=True)
class Preset:
    files: PresetFiles
    own_size: Size  # what it was trained at
    is_transformer: bool
    is_fixed: bool  # it takes no other size
    patch: int | None  # it takes any square of whole patches
    shape_keyword: str | None  # by which its backbone is told another size
    processor: dict[str, Any]  # Transformers' preprocessing, where it has that

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def learning_rate(self) -> float:
        """For fine-tuning. A rate that suits a convolutional net makes a transformer forget."""
        return 1e-5 if self.is_transformer else 1e-4

    def size_for(self, asked: Size | None, stored: Size | None) -> Size:
        """The size to train at: `--size`, else the images' if that is near the model's own."""
        if asked:
            if asked != (nearest := self._nearest(asked)):
                takes = f"squares of whole {self.patch}-pixel patches" if self.patch else "one size"
                raise UsageError(
                    f"--model {self.name} takes only {takes}, and not {asked[0]}x{asked[1]}. Give "
                    f"--size {nearest[0]}x{nearest[1]}, or leave it out."
                )
            return asked
        pairs = zip(stored or (0, 0), self.own_size, strict=True)
        is_near = all(own / 2 <= side <= own * 2 for side, own in pairs)
        return self._nearest(stored if stored and is_near else self.own_size)

    def _nearest(self, size: Size) -> Size:
        if self.patch:
            side = self.patch * max(1, round(math.sqrt(size[0] * size[1]) / self.patch))
            return side, side
        return self.own_size if self.is_fixed else size


def open_preset(name: str) -> Preset:
    """Fetch the preset's configuration, and refuse all but an image backbone without code."""
    files = PresetFiles(name)
    folder = files.configuration
    try:
        config, converter, processor = (
            dict(json.loads(path.read_bytes())) if path.is_file() else {}
            for path in (folder / CONFIG, folder / CONVERTER, folder / PROCESSOR)
        )
        _refuse_code(name, [config, converter])
        return _described(files, config, converter.get("config", {}), processor)
    except (UsageError, DataError):
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"The configuration of {name} cannot be read ({type(error).__name__}: {error}). "
            "Get the preset again, or choose another."
        ) from None


def _refuse_code(name: str, configs: Any) -> None:
    for part in _objects(configs):
        kind, package = part["class_name"], (part.get("module") or "keras").partition(".")[0]
        if kind in _CODE_CARRIERS or package not in _TRUSTED_PACKAGES:
            raise UsageError(
                f"--model {name} needs code that is not Keras's or KerasHub's ({kind}), and a "
                "preset's code is never run. If you trust it, load it in a function of your own: "
                "--model package.module:function."
            )


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """Every serialised Keras object in a configuration."""
    if isinstance(value, dict):
        if "class_name" in value:
            yield value
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _objects(each)


def _described(
    files: PresetFiles, config: dict[str, Any], converter: dict[str, Any], processor: dict[str, Any]
) -> Preset:
    if "registered_name" in config:  # KerasHub's own
        family, outer = config["class_name"], config["config"]
        encoder = outer.get("vision_encoder") or outer.get("image_encoder")
        network = encoder["config"] if encoder else outer
        keyword = next((key for key in ("image_shape", "input_shape") if key in outer), None)
        built_for = _size_in(network.get("image_shape") or network.get("input_shape"))
        trained_at = _size_in(converter.get("image_size")) or _size_in(converter)
        takes_text = "vocabulary_size" in outer
    elif "model_type" in config:  # Transformers'
        family, network = config["model_type"], config.get("vision_config", config)
        keyword, built_for = "image_shape", _size_in(network.get("image_size"))
        trained_at = _size_in(processor.get("crop_size")) or _size_in(processor.get("size"))
        # Of the models that read text too, KerasHub can use only MetaCLIP's image half alone.
        takes_text = family != "metaclip_2" and bool({"vocab_size", "text_config"} & set(config))
    elif "architecture" in config:  # timm's
        family, network, keyword, built_for = config["architecture"], {}, None, None
        trained_at = _size_in(config.get("pretrained_cfg", {}).get("input_size", [])[1:])
        takes_text = False
    else:
        raise UsageError(
            f"--model {files.name} is not a preset: its {CONFIG} is not one of KerasHub, timm or "
            "Transformers. Write one with a backbone's save_to_preset."
        )
    if takes_text:
        raise not_for_images(files.name)

    own_size = trained_at or built_for or (_USUAL_SIDE, _USUAL_SIDE)
    is_transformer = "patch_size" in network
    if family.lower().startswith("dinov"):
        # These adapt their positions to any size. DINOv2 stores them for 518 pixels, but did
        # nearly all its training at 224, which costs a sixth as much.
        side = min(*own_size, _USUAL_SIDE)
        return Preset(files, (side, side), True, False, network["patch_size"], keyword, processor)
    if built_for and (is_transformer or keyword is None):
        return Preset(files, built_for, is_transformer, True, None, None, processor)
    keyword = keyword if built_for else None
    return Preset(files, own_size, is_transformer, False, None, keyword, processor)


def _size_in(value: Any) -> Size | None:
    """A height and width, in any of the ways that the formats write them."""
    if isinstance(value, dict):
        if "class_name" in value:  # a tuple, as Keras writes it
            return _size_in(value["config"]["value"])
        return _size_in(value.get("shortest_edge") or [value.get("height"), value.get("width")])
    sides = [value, value] if isinstance(value, int) else list(value or ())[:2]
    return (int(sides[0]), int(sides[1])) if len(sides) == 2 and all(sides) else None
