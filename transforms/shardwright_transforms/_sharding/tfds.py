"""The files with which `tfds.builder_from_directory` opens a version."""

import json
from typing import Any

from .._model.kinds.base import tfds_feature, tfds_tensor
from .._model.manifest import Manifest
from .._model.schema import Feature


def tfds_files(manifest: Manifest) -> dict[str, bytes]:
    """By name. TFDS reads only uncompressed `Example`s, so other datasets get none."""
    schema = manifest.schema
    if manifest.compression or schema.record != "example":
        return {}
    files: dict[str, bytes] = {}
    features = {}
    for feature in schema._as_stored:
        features[feature.key] = _described(feature, manifest, files)
        if feature.shape_key:
            features[feature.shape_key] = tfds_tensor("int64", (len(feature.shape),))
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
    label = schema._with_role("label") or schema._with_role("one_hot")
    if label and label.key in features:
        inputs = {feature.key: {"featureKey": feature.key} for feature in schema.inputs}
        first = next(iter(inputs.values())) if len(inputs) == 1 else {"dict": {"dict": inputs}}
        info["supervisedKeys"] = {"tuple": {"items": [first, {"featureKey": label.key}]}}
    whole = tfds_feature("features_dict.FeaturesDict", featuresDict={"features": features})
    texts = {"dataset_info.json": info, "features.json": whole}
    return files | {name: json.dumps(value, indent=1).encode() for name, value in texts.items()}


def _described(feature: Feature, manifest: Manifest, files: dict[str, bytes]) -> dict[str, Any]:
    plain_ids = (
        feature.encoding == "list" and feature.dtype == "int64" and feature.shape in [(), (None,)]
    )
    if (
        feature.name in ("label", "labels")
        and feature.role == "label"
        and manifest.classes
        and plain_ids
    ):
        # TFDS reads one name from each line, and strips it.
        names = [
            name if name.isprintable() and name == name.strip() else repr(name)
            for name in manifest.classes
        ]
        if feature.key.isprintable() and ("/" not in feature.key or feature.name == "labels"):
            file = feature.key.replace("/", ".") + ".labels.txt"
            files[file] = "".join(f"{name}\n" for name in names).encode()
        label = tfds_feature(
            "class_label_feature.ClassLabel", classLabel={"numClasses": str(len(names))}
        )
        if not feature.shape:
            return label
        return tfds_feature(
            "sequence_feature.Sequence", sequence={"feature": label, "length": "-1"}
        )
    return feature._kind.describe_for_tfds(feature)
