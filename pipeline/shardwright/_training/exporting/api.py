"""`export`. TensorFlow is imported only once the arguments are known to be good."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from shardwright_transforms._errors import UsageError
from shardwright_transforms._release import RELEASE

from ..._console.terminal import note
from ..._reading.dataset import as_path
from ..._reading.options import as_flag
from ..api import finished_run, start_tensorflow
from ..host_program import preserving_host_state
from .folder import DESCRIPTION, LABELS, free_folder, publish
from .limits import check_steps, warnings_about

FORMATS = ("saved-model", "tflite")


@preserving_host_state()
def export(
    run: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    format: str = "saved-model",
    without_steps: bool = False,
) -> dict[str, Any]:
    """Write a run's model, with its preprocessing, so that it needs nothing of Shardwright.

    Args:
        run: The folder of a finished run.
        folder: A new or empty folder, local or on an object store.
        format: `saved-model`, which takes image files, a table's columns or arrays, and names
            the classes. Or `tflite`, which takes resized pixels or numbers, and gives scores.
        without_steps: Export although the dataset was built with steps, which no export can
            carry. The model then takes what the steps give.

    Returns:
        The content of the folder's `export.json`: `format`, `task`, `classes`, each of the
        `signatures` with its `inputs` and `outputs`, and `warnings`.
    """
    if format not in FORMATS:
        raise UsageError(f"--format {format!r} is not valid. Give {' or '.join(FORMATS)}.")
    run_folder, record = finished_run(run)
    manifest = record.manifest
    check_steps(manifest, as_flag("without_steps", without_steps))
    target = free_folder(as_path(folder))
    start_tensorflow()
    from ..prediction import load_model

    model = load_model(run_folder, record)
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "export")
        written.mkdir()
        if format == "tflite":
            from .tflite import write_tflite

            details = write_tflite(model, record, written)
        else:
            from .saved_model import write_saved_model

            details = write_saved_model(model, record, written)
        description = {
            "format": format,
            "shardwright": RELEASE,
            "task": manifest.schema.task,
            "classes": list(manifest.classes),
            **details,
            "warnings": list(warnings_about(record, details["signatures"])),
        }
        if manifest.classes:
            # One line for each class, even for a name that has a line break in it.
            lines = ("\\n".join(name.splitlines()) + "\n" for name in manifest.classes)
            (written / LABELS).write_text("".join(lines), "utf-8")
        (written / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n")
        publish(written, target)
    for warning in description["warnings"]:
        note(f"warning: {warning}")
    return description
