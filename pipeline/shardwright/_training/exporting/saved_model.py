"""Writing a SavedModel."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from shardwright_transforms._errors import DataError
from shardwright_transforms._model.manifest import Manifest

from ..kinds import is_photo
from ..run_folder import Record
from .inputs import Form, Inputs
from .limits import fits_a_file, is_from_files, options_of
from .names import distinct_names, restore_names, stand_ins
from .outputs import answers

DEFAULT = "serving_default"
# From the model's output and the sizes that the images came in, to a signature's outputs.
Finish = Callable[[Any, Any], dict[str, Any]]

_PYTHON_OPERATIONS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}


def write_saved_model(model: Any, record: Record, folder: Path) -> dict[str, Any]:
    """Returns its part of `export.json`."""
    manifest = record.manifest
    signatures = {name: Inputs(model, record, form) for name, form in _forms(manifest).items()}
    return {"signatures": save(model, signatures, partial(answers, manifest=manifest), folder)}


def _forms(manifest: Manifest) -> dict[str, Form]:
    """Where images may come either as files or as arrays, there is a signature for each."""
    first, *others = features = manifest.schema.inputs
    files = [each for each in features if is_from_files(manifest, each)]
    if files and all(fits_a_file(options_of(manifest, each)) for each in files):
        return {DEFAULT: "source", "pixels": "pixels"}
    if not (files or others) and is_photo(first) and fits_a_file(options_of(manifest, first)):
        return {DEFAULT: "source", "encoded": "encoded"}
    return {DEFAULT: "source"}


def save(
    model: Any,
    signatures: Mapping[str, Inputs],
    finish: Finish,
    folder: Path,
) -> dict[str, Any]:
    """Returns a description of each signature."""
    # Traced once, however many signatures call it.
    forward = tf.function(lambda batch: model(batch, training=False), autograph=False)
    functions = {name: _traced(inputs, forward, finish) for name, inputs in signatures.items()}
    tf.saved_model.save(_state(model, functions.values()), str(folder), functions)
    described = {name: _describe(signatures[name], functions[name]) for name in signatures}
    restore_names(folder, {name: list(each["inputs"]) for name, each in described.items()})
    return described


def _traced(inputs: Inputs, forward: Any, finish: Finish) -> Any:
    names = distinct_names(inputs.wanted)
    stand_in = stand_ins(names.values())
    keywords = {column: stand_in[name] for column, name in names.items()}

    def serve(**batch: Any) -> Any:
        features, sizes = inputs.features({column: batch[keywords[column]] for column in keywords})
        return finish(forward(features), sizes)

    specs = {keyword: inputs.wanted[column].spec(keyword) for column, keyword in keywords.items()}
    function = tf.function(serve, autograph=False).get_concrete_function(**specs)
    library = function.graph.as_graph_def().library
    if any(node.op in _PYTHON_OPERATIONS for each in library.function for node in each.node_def):
        raise DataError(
            "The model calls Python, with tf.py_function or tf.numpy_function, and an export "
            "cannot carry that. Write that layer with Keras's or TensorFlow's operations."
        )
    return function


def _state(model: Any, functions: Iterable[Any]) -> Any:
    """The weights and the vocabularies, without the Keras objects around them."""
    state, resource = tf.Module(), tf.saved_model.experimental.TrackableResource
    state.weights = list({id(v): v for each in functions for v in each.variables}.values())
    parts = tf.train.TrackableView(model).descendants()
    state.tables = [part for part in parts if isinstance(part, resource)]
    return state


def _describe(inputs: Inputs, function: Any) -> dict[str, Any]:
    names = distinct_names(inputs.wanted)
    arguments = {
        names[column]: {"dtype": each.dtype, "shape": [None, *each.shape], "kind": each.kind}
        | ({"column": column} if names[column] != column else {})
        for column, each in inputs.wanted.items()
    }
    outputs = {
        name: {"dtype": tensor.dtype.name, "shape": tensor.shape.as_list()}
        for name, tensor in function.structured_outputs.items()
    }
    return {"inputs": arguments, "outputs": outputs}
