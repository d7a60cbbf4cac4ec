"""The defaults of a run that follow from its preset."""

import math
from dataclasses import replace

from shardwright_transforms._versions import Version

from .._reading.options import as_size
from .._reading.splits import uniform_size
from .model_choice import check_takes, is_preset
from .presets import Preset, open_preset
from .run_folder import Record
from .settings import Settings, settle

_EPOCHS = 5
_LEAST_STEPS = 100


def settle_with_preset(
    settings: Settings, version: Version, finished: Record | None
) -> tuple[Settings, Preset | None]:
    """The settings with every default filled in, and the preset that they name, if one is needed.

    A `finished` run needs none, and so no network: it recorded the defaults.
    """
    usual = settle(settings, version)  # first, as it refuses what no preset could mend
    if not is_preset(settings.model):
        return usual, None
    inputs, preset = version.manifest.schema.inputs, None
    check_takes(settings.model, inputs)
    if finished:
        size = settings.size or as_size(finished.settings["size"])
        rate = finished.settings["learning_rate"]
    else:
        preset = open_preset(settings.model)
        height, width = inputs[0].shape[:2]
        stored = (height, width) if height and width else None
        size = preset.size_for(settings.size, stored or uniform_size(version, "train"))
        size = None if size == stored and not settings.size else size
        rate = usual.learning_rate if settings.freeze else preset.learning_rate
    settings = replace(settings, size=size, learning_rate=settings.learning_rate or rate)
    if not (settings.freeze or settings.steps or settings.epochs):
        epoch = version.manifest.splits["train"].examples / settle(settings, version).batch_size
        settings = replace(settings, steps=max(_LEAST_STEPS, math.ceil(_EPOCHS * epoch)))
    return settle(settings, version), preset
