"""What `--model` names, judged without TensorFlow, and whether it suits the dataset."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._model.schema import Feature

from .._console.terminal import note
from .._reading.pixels import has_photographs
from .kinds import is_photo

Choice = str | Callable[..., Any]

_FEW_PHOTOS = 10_000
_APPLICATION = re.compile(
    r"convnext(tiny|small|base|x?large)|densenet(121|169|201)|efficientnet(b[0-7]|v2(b[0-3]|[sml]))"
    r"|inception(v3|resnetv2)|mobilenet(v2|v3large|v3small)?|nasnet(large|mobile)"
    r"|resnet(50|101|152)(v2)?|vgg1[69]|xception",
    re.IGNORECASE,
)


def spelled_out(choice: Any) -> Any:
    """A local folder as an absolute path, which a later reader cannot take for anything else."""
    if isinstance(choice, os.PathLike):
        return storage.absolute(choice)
    if not isinstance(choice, str) or choice == "auto" or storage.is_remote(choice):
        return choice
    is_folder = "/" in choice or os.path.isfile(os.path.join(choice, "config.json"))
    if is_folder and _APPLICATION.fullmatch(choice):
        note(
            f"warning: --model {choice} is the Keras application. For the folder, give ./{choice}."
        )
        return choice
    return storage.absolute(choice) if is_folder else choice


def is_preset(choice: Choice) -> TypeGuard[str]:
    """Whether it is a KerasHub preset: a URL, a folder, or one of KerasHub's own names."""
    return isinstance(choice, str) and ("/" in choice or is_built_in_preset(choice))


def is_built_in_preset(choice: Choice) -> bool:
    """Each of KerasHub's image backbones has an underscore in its name, and no application has."""
    return isinstance(choice, str) and "_" in choice and not {"/", ":"} & set(choice)


def is_own(choice: Choice) -> bool:
    """Whether it is the user's function, or `package.module:function`."""
    return not isinstance(choice, str) or (":" in choice and not is_preset(choice))


def check_takes(name: str, features: Sequence[Feature]) -> None:
    """Presets and applications take one image, which is made RGB."""
    feature = features[0]
    if len(features) > 1 or not is_photo(feature):
        raise UsageError(f"--model {name} takes one image, and this dataset has other inputs.")
    if feature.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(
            f"--model {name} takes 1, 3 or 4 channels, and {feature.name!r} has the shape "
            f"{feature.shape}. Leave out --model: the built-in one takes any number."
        )


def pretraining_hint(choice: Choice, weights: str | None, manifest: Manifest) -> str | None:
    """Advice for a run that is about to learn a few colour photographs from nothing."""
    first, *others = manifest.schema.inputs
    examples = manifest.splits["train"].examples
    photos = not others and has_photographs(manifest) and first.shape[2:] == (3,)
    from_scratch = not (weights or is_preset(choice) or is_own(choice))
    if not (photos and from_scratch and examples < _FEW_PHOTOS):
        return None
    if manifest.schema.task == "segment":
        return None
    return (
        f"Hint: {examples:,} photos are few to train on from scratch. A pretrained model usually "
        "does far better: try --model hf://timm/resnet18.a1_in1k --freeze, with the `pretrained` "
        "extra."
    )
