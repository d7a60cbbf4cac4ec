"""What a TFDS folder says about its records: splits, class names, dtypes and shapes."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ... import _storage as storage
from ..._errors import DataError
from ..._model.labels import MAX_CLASSES, told_apart
from ..._model.recipe.amounts import split_name
from ..._model.schema import Feature
from ..._records.tensors import DTYPES


@dataclass
class Info:
    splits: list[str]
    inputs: list[str] = field(default_factory=list)  # the first of its supervised keys
    label: str | None = None  # and the second
    classes: dict[str, list[str]] = field(default_factory=dict)  # by key
    tensors: dict[str, Feature] = field(default_factory=dict)  # those of a fixed shape, by key

    def split_of(self, file: str) -> str | None:
        name = storage.basename(file)
        named = [s for s in self.splits if re.search(rf"(^|-){re.escape(s)}(\.|-[0-9])", name)]
        if not named:
            raise DataError(f"{file} is of no split that dataset_info.json lists. Move it away.")
        return split_name(re.sub(r"\W", "_", max(named, key=len)))


def read_info(folder: str) -> Info | None:
    try:
        about = _json(folder, "dataset_info.json")
        if not isinstance(about, dict) or not isinstance(about.get("splits"), list):
            return None
        info = Info([split["name"] for split in about["splits"]])
        supervised = about.get("supervisedKeys", {})
        items = supervised.get("tuple", {}).get("items") or [
            {"featureKey": supervised.get(part)} for part in ("input", "output")
        ]
        inputs = items[0].get("dict", {}).get("dict", {"": items[0]}).values()
        info.inputs = [each["featureKey"] for each in inputs if each.get("featureKey")]
        info.label = items[1].get("featureKey")
        _add_features(info, folder, "", _json(folder, "features.json") or {}, False)
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise DataError(
            f"The dataset_info.json or features.json in {folder} is damaged "
            f"({type(error).__name__}: {error}). Restore it, or move both away."
        ) from None
    return info


def _json(folder: str, name: str) -> Any:
    path = storage.join(folder, name)
    return json.loads(storage.read(path)) if storage.stat(path) else None


def _add_features(info: Info, folder: str, key: str, node: Any, in_sequence: bool) -> None:
    """Before version 4.5, TFDS wrote each feature as a `type` and a `content`."""
    kind = node.get("pythonClassName", node.get("type", "")).rpartition(".")[2]
    content = next((v for k, v in node.items() if isinstance(v, dict) and k != "description"), {})
    if kind == "FeaturesDict":
        for name, child in content.get("features", content).items():
            _add_features(info, folder, f"{key}/{name}" if key else name, child, in_sequence)
    elif kind == "Sequence":
        _add_features(info, folder, key, content["feature"], True)
    elif kind == "ClassLabel":
        count = int(content.get("numClasses") or content.get("num_classes") or 0)
        names = list(map(str, range(min(count, MAX_CLASSES))))
        for mark in "-.":
            path = storage.join(folder, f"{key.replace('/', mark)}.labels.txt")
            if storage.stat(path):
                lines = storage.read(path).decode().split("\n")
                names = [line.strip() for line in lines if line.strip()]
        info.classes[key] = told_apart(names)
    elif kind in ("Tensor", "Scalar") and not in_sequence and content.get("dtype") in DTYPES:
        sides = content.get("shape", {})
        sides = sides.get("dimensions", ()) if isinstance(sides, dict) else sides
        shape = tuple(None if side is None or int(side) < 0 else int(side) for side in sides)
        encoding, dtype = content.get("encoding", "none"), content["dtype"]
        if shape.count(None) < 2 and encoding in ("none", "bytes"):
            # A float list holds float32, whatever the tensor had.
            dtype = "float32" if encoding == "none" and dtype.startswith("float") else dtype
            info.tensors[key] = Feature(key, dtype, shape, "list" if encoding == "none" else "raw")
