"""`label_map.pbtxt`: the classes, as the Object Detection API reads them."""

import json

from .._model.manifest import Manifest
from .._splitting.object_classes import is_placeholder


def label_map_files(manifest: Manifest) -> dict[str, bytes]:
    """By name. Only a detection dataset has one."""
    if manifest.schema.task != "detect":
        return {}
    # The text format of protocol buffers reads all of JSON's escapes.
    items = (
        f"item {{\n  id: {number}\n  name: {json.dumps(name, ensure_ascii=False)}\n}}\n"
        for number, name in enumerate(manifest.classes)
        if not is_placeholder(name)
    )
    return {"label_map.pbtxt": "".join(items).encode()}
