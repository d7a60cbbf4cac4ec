"""Which inputs a trained model uses, so that `predict` asks for no others."""

from dataclasses import replace
from typing import Any

import tensorflow as tf

from shardwright_transforms._model.manifest import Manifest


def unused_inputs(model: Any) -> dict[str, Any]:
    """A `tf.TensorSpec` for each input that the model's output does not depend on.

    The traced graph is asked, which works for a user's own model and for any stored run.
    """
    if not isinstance(model.input, dict):
        return {}
    specs = {name: tf.TensorSpec(each.shape, each.dtype) for name, each in model.input.items()}
    placeholders: dict[str, Any] = {}

    def forward(inputs: dict[str, Any]) -> Any:
        placeholders.update(inputs)
        return model(inputs, training=False)

    traced = tf.function(forward, autograph=False).get_concrete_function(specs)
    reached, pending = set[str](), [output.op for output in traced.outputs]
    while pending:
        operation = pending.pop()
        if operation.name not in reached:
            reached.add(operation.name)
            pending += [tensor.op for tensor in operation.inputs] + operation.control_inputs
    unused = {name: specs[name] for name in specs if placeholders[name].op.name not in reached}
    return unused if len(unused) < len(specs) else {}


def blanks(specs: dict[str, Any], rows: int) -> dict[str, Any]:
    """Zeros or empty strings for unused inputs, which Keras still wants to be given."""
    return {
        name: tf.zeros([rows, *(side or 1 for side in spec.shape[1:])], spec.dtype)
        for name, spec in specs.items()
    }


def without_inputs(manifest: Manifest, unused: dict[str, Any]) -> Manifest:
    """The manifest, as if the build had left out the source's columns that the model ignores.

    Those are the `unused` inputs, and the features that the recipe dropped.
    """
    features = tuple(each for each in manifest.schema.features if each.name not in unused)
    schema = replace(manifest.schema, features=features)
    if "steps" in manifest.detected:  # which may read any column
        return replace(manifest, schema=schema)
    used = {feature.name for feature in schema.inputs}
    layout = dict(manifest.detected.get("layout") or {})
    if "roles" in layout:  # a table
        # A column is still read if the model uses the flag that marks its gaps.
        used |= {name for name in layout["flags"] if f"{name}_missing" in used}
        layout["roles"] = _table_roles(layout["roles"], used)
    elif "inputs" in layout:  # arrays
        layout["inputs"] = {k: each for k, each in layout["inputs"].items() if each["name"] in used}
    return replace(manifest, schema=schema, detected=manifest.detected | {"layout": layout})


def _table_roles(roles: dict[str, Any], used: set[str]) -> dict[str, Any]:
    kept = used | set(roles["carried"])
    features = roles["features"]
    ignored = [column for name in features if name not in kept for column in features[name]]
    return roles | {
        "features": {name: columns for name, columns in features.items() if name in kept},
        "packed": [name for name in roles["packed"] if name in kept],
        "left_out": [*roles["left_out"], *ignored],
    }
