"""The files with which `tfds.builder_from_directory` opens a version."""

import json
from typing import Any

from .._model.manifest import Manifest
from .._model.schema import IMAGE_ENCODINGS, Feature

_FEATURES = "tensorflow_datasets.core.features"


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """By name. TFDS reads only uncompressed `Example`s, so other datasets get none."""
    schema = manifest.schema
    if manifest.compression or schema.record != "example":
        return {}
    files: dict[str, bytes] = {}
    features = {}
    for feature in schema:
        features[feature.key] = _described(feature, manifest, files)
        if feature.shape_key:
            features[feature.shape_key] = _tensor("int64", (len(feature.shape),))
    info: dict[str, Any] = {
        "name": "shardwright",
        "version": "1.0.0",
        "description": manifest.detected["description"],
        "fileFormat": "tfrecord",
        "splits": [
            {
                "name": name,
                "filepathTemplate": "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}",
                "numBytes": str(sum(shard.bytes for shard in split.shards)),
                "shardLengths": [str(shard.examples) for shard in split.shards],
            }
            for name, split in manifest.splits.items()
        ],
    }
    if label := schema._with_role("label") or schema._with_role("one_hot"):
        inputs = {feature.key: {"featureKey": feature.key} for feature in schema.inputs}
        first = next(iter(inputs.values())) if len(inputs) == 1 else {"dict": {"dict": inputs}}
        info["supervisedKeys"] = {"tuple": {"items": [first, {"featureKey": label.key}]}}
    whole = _feature("features_dict.FeaturesDict", featuresDict={"features": features})
    texts = {"dataset_info.json": info, "features.json": whole}
    return files | {name: json.dumps(value, indent=1).encode() for name, value in texts.items()}


def _described(feature: Feature, manifest: Manifest, files: dict[str, bytes]) -> dict[str, Any]:
    if feature.encoding in IMAGE_ENCODINGS:
        image = {"shape": _shape(feature.shape), "dtype": "uint8"}
        return _feature("image_feature.Image", image=image)
    plain_ids = (
        feature.encoding == "list" and feature.dtype == "int64" and feature.shape in [(), (None,)]
    )
    if feature.role == "label" and manifest.classes and plain_ids:
        # TFDS reads one name from each line, and strips it.
        names = [
            name if name.isprintable() and name == name.strip() else repr(name)
            for name in manifest.classes
        ]
        if "/" not in feature.key and feature.key.isprintable():
            files[f"{feature.key}.labels.txt"] = "".join(f"{name}\n" for name in names).encode()
        label = _feature(
            "class_label_feature.ClassLabel", classLabel={"numClasses": str(len(names))}
        )
        if not feature.shape:
            return label
        return _feature("sequence_feature.Sequence", sequence={"feature": label, "length": "-1"})
    # TFDS looks for a shape of its own beside a tensor with several open axes.
    shape = feature.shape if feature.shape.count(None) < 2 else (None,)
    if feature.encoding == "list":
        return _tensor(feature.dtype, shape)
    if feature.encoding == "raw":
        return _tensor(feature.dtype, shape, "bytes")
    return _tensor("string", ())


def _tensor(dtype: str, shape: tuple[int | None, ...], encoding: str = "none") -> dict[str, Any]:
    tensor = {"shape": _shape(shape), "dtype": dtype, "encoding": encoding}
    return _feature("tensor_feature.Tensor", tensor=tensor)


def _shape(shape: tuple[int | None, ...]) -> dict[str, Any]:
    return {"dimensions": [str(-1 if side is None else side) for side in shape]}


def _feature(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"{_FEATURES}.{kind}", **content}
