"""The options of a training run: checked, and with the defaults that follow from the data."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.schema import Feature
from shardwright_transforms._versions import Version

from .._reading.options import as_size
from .._reading.splits import uniform_size
from .kinds import is_photo
from .mask_defaults import mask_batch_size, mask_size
from .model_choice import is_own, is_preset, spelled_out

CHOICES = {
    "schedule": ("cosine", "step", "constant"),
    "augment": ("auto", "none", "shift", "flip"),
    "class_weights": ("balanced",),
    "precision": ("auto", "float32", "mixed_float16", "mixed_bfloat16"),
}
# Changing one of these makes it another run.
DEFINING = (
    "model", "weights", "steps", "batch_size", "seed", "schedule", "decay_factor", "decay_epochs",
    "size", "augment", "fold", "class_weights", "freeze",
)  # fmt: skip

_COUNTS = ("steps", "batch_size", "eval_every", "checkpoint_every", "fold")
_AMOUNTS = ("epochs", "learning_rate", "decay_factor", "decay_epochs")
_USUAL_SIZE = (128, 128)
_LARGEST_KEPT_SIDE = 256


@dataclass(frozen=True)
class Settings:
    """What `train` documents. A zero stands for an option that `settle` has yet to fill in."""

    model: str | Callable[..., Any] = "auto"
    weights: str | None = None
    steps: int = 0
    epochs: float = 0
    batch_size: int = 0
    learning_rate: float = 0
    seed: int = 0
    schedule: str = ""
    decay_factor: float = 0
    decay_epochs: float = 0
    size: tuple[int, int] | None = None
    augment: str = "auto"
    precision: str = "auto"
    eval_every: int = 0
    eval_train: bool = False
    checkpoint_every: int = 0
    fold: int | None = None
    class_weights: str | None = None
    freeze: bool = False

    def to_json(self) -> dict[str, Any]:
        model = self.model
        if not isinstance(model, str):
            model = f"{model.__module__}:{getattr(model, '__name__', type(model).__name__)}"
        value = asdict(replace(self, model=model)) | {"size": self.size and list(self.size)}
        return value | {name: value[name] or None for name in _AMOUNTS}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(**options: Any) -> Settings:
    """The options that are not None, if they make sense whatever the data is."""
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in options.items()
        if value is not None
    }
    given["model"] = spelled_out(given.get("model", "auto"))
    for name, value in given.items():
        if wanted := _lack(name, value):
            raise UsageError(f"{flag(name)} {value!r} is not valid. Give {wanted}.")
    if "steps" in given and "epochs" in given:
        raise UsageError("--steps and --epochs exclude each other. Keep one.")
    decays = [name for name in ("decay_factor", "decay_epochs") if name in given]
    if given.setdefault("schedule", "step" if decays else "cosine") != "step" and decays:
        raise UsageError(f"{flag(decays[0])} is for --schedule step. Leave out one of them.")
    given["size"] = as_size(given.get("size"))
    return _with_pretraining_checked(Settings(**given))


def _with_pretraining_checked(settings: Settings) -> Settings:
    if settings.weights and is_preset(settings.model):
        raise UsageError(
            "--weights is for a Keras application. A preset has its own: leave it out."
        )
    if not settings.freeze:
        return settings
    is_application = settings.model != "auto" and not is_own(settings.model)
    if not (is_preset(settings.model) or (is_application and settings.weights)):
        raise UsageError(
            "--freeze needs pretrained weights to keep. Give --model a preset, such as "
            "hf://timm/resnet18.a1_in1k, or a Keras application together with --weights."
        )
    if settings.augment in ("shift", "flip"):
        raise UsageError(
            f"--augment {settings.augment} changes the images in every epoch, and --freeze "
            "computes their features only once. Leave out one of them."
        )
    return replace(settings, augment="none")


def _lack(name: str, value: Any) -> str | None:
    """What the value should have been, if it is wrong."""
    if name in _COUNTS and not (type(value) is int and 1 <= value < 2**31):
        return "a whole number from 1"
    if name == "seed" and not (type(value) is int and 0 <= value < 2**32):
        return "a whole number from 0 to 4294967295"
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if name in _AMOUNTS and not (number and 0 < value < 1e38):
        return "a number above 0"
    if name == "decay_factor" and value > 1:
        return "a number above 0, and at most 1"
    if name in CHOICES and value not in CHOICES[name]:
        return f"one of {', '.join(CHOICES[name])}"
    if name == "model" and not (isinstance(value, str) or callable(value)):
        return "a KerasHub preset, the name of a Keras application, or package.module:function"
    if name == "freeze" and not isinstance(value, bool):
        return "True or False"
    return None


def settle(settings: Settings, version: Version) -> Settings:
    """The settings with every default filled in."""
    examples = version.manifest.splits["train"].examples
    photos = [feature for feature in version.manifest.schema.inputs if is_photo(feature)]
    if not photos and (settings.size or settings.augment in ("shift", "flip")):
        name = "size" if settings.size else "augment"
        raise UsageError(f"{flag(name)} is for images, and this dataset has none. Leave it out.")
    task = version.manifest.schema.task
    if settings.class_weights and task == "regress":
        raise UsageError(
            "--class-weights needs classes, and this dataset's label is a number. Leave it out, "
            "or build the dataset with --task classify."
        )
    if task == "segment":
        settings = _for_masks(settings, version)
    size = settings.size or _size(photos, version)
    side = max(size or [side or 0 for photo in photos for side in photo.shape[:2]], default=0)
    batch_size = settings.batch_size or (128 if side <= 40 and examples >= 5000 else 32)
    epoch = examples / batch_size
    steps = settings.steps or math.ceil(settings.epochs * epoch or max(1000, 10 * epoch))
    eval_every = settings.eval_every or max(25, math.ceil(steps / 20))
    stepped = settings.schedule == "step"
    fine_tuned = settings.weights and not settings.freeze
    return replace(
        settings,
        size=size,
        steps=steps,
        epochs=steps / epoch,
        batch_size=batch_size,
        learning_rate=settings.learning_rate or (3e-4 if fine_tuned else 3e-3),
        decay_factor=settings.decay_factor or 0.1 * stepped,
        decay_epochs=settings.decay_epochs or steps / epoch / 3 * stepped,
        eval_every=eval_every,
        checkpoint_every=settings.checkpoint_every or min(eval_every, 1000),
    )


def _for_masks(settings: Settings, version: Version) -> Settings:
    """Every pixel is a label, so masks take a finer size, and smaller and fewer batches."""
    model = settings.model
    if model != "auto" and not is_own(model):
        raise UsageError(
            f"--model {model} gives one answer for a whole image, and masks need one for each "
            "pixel. Leave it out to train the U-Net, or give your own as package.module:function."
        )
    size, examples = settings.size or mask_size(version), version.manifest.splits["train"].examples
    sides = size or version.manifest.schema.inputs[0].shape[:2]
    pixels = math.prod(side or 1 for side in sides)
    batch_size = settings.batch_size or mask_batch_size(pixels, examples)
    epoch = examples / batch_size
    steps = settings.steps or math.ceil(settings.epochs * epoch or max(500, 10 * epoch))
    return replace(settings, size=size, batch_size=batch_size, steps=steps)


def _size(photos: list[Feature], version: Version) -> tuple[int, int] | None:
    """A batch needs one size, so images that kept their own are resized as they are read."""
    if all(None not in photo.shape for photo in photos):
        return None
    shared = uniform_size(version, "train")
    return shared if shared and max(shared) <= _LARGEST_KEPT_SIDE else _USUAL_SIZE
