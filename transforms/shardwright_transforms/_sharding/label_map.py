"""`label_map.pbtxt`: the classes, as the Object Detection API reads them."""

import json

from .._model.manifest import Manifest
from .._model.schema import ANNOTATED_TASKS
from .._splitting.object_classes import is_placeholder


def label_map_files(manifest: Manifest) -> dict[str, bytes]:
    """By name. Only a dataset with boxes or masks has one."""
    if manifest.schema.task not in ANNOTATED_TASKS:
        return {}
    # The text format of protocol buffers reads all of JSON's escapes.
    items = (
        f"item {{\n  id: {number}\n  name: {json.dumps(name, ensure_ascii=False)}\n}}\n"
        for number, name in enumerate(manifest.classes)
        if not is_placeholder(name)
    )
    return {"label_map.pbtxt": "".join(items).encode()}
