"""Writing a TensorFlow Lite model, of the operations that every interpreter has."""

import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._model.wording import some

from ..kinds import is_photo
from ..run_folder import Record
from .folder import TFLITE
from .inputs import Inputs
from .limits import options_of
from .saved_model import DEFAULT, save


def write_tflite(model: Any, record: Record, folder: Path) -> dict[str, Any]:
    """Returns its part of `export.json`."""
    manifest, inputs = record.manifest, Inputs(model, record, "resized")
    if texts := [name for name, each in inputs.wanted.items() if each.dtype == "string"]:
        raise UsageError(
            f"TFLite has no operations for text, and the model takes {some(texts)} as text. "
            "Leave out --format for a SavedModel, or build the dataset with --drop-columns."
        )
    name = "prediction" if manifest.schema.task == "regress" else "scores"
    with tempfile.TemporaryDirectory() as saved:
        signatures = save(model, {DEFAULT: inputs}, lambda output, _: {name: output}, Path(saved))
        (folder / TFLITE).write_bytes(_converted(saved))
    for feature in filter(is_photo, manifest.schema.inputs):
        if described := signatures[DEFAULT]["inputs"].get(feature.name):
            options = options_of(manifest, feature)
            # What the caller has to do, since there is no decoder in TFLite.
            described["resize"] = options.size and {
                "size": list(options.size),
                "fit": options.fit,
                "filter": options.filter,
            }
            described["pixel_range"] = options.pixel_range and list(options.pixel_range)
            is_unscaled = options.depth == "float" and not options.pixel_range
            described["white"] = None if is_unscaled else 1 if feature.scale else options.white
    return {"signatures": signatures}


def _converted(saved: str) -> bytes:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return bytes(tf.lite.TFLiteConverter.from_saved_model(saved).convert())
    except Exception as error:  # the converter's own class is not public
        lacking = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
        cause = f"it lacks {some(lacking)}" if lacking else str(error).strip()[:300]
        raise DataError(
            f"TFLite cannot hold this model: {cause}. Leave out --format for a SavedModel."
        ) from None
