"""Signatures whose inputs have the columns' own names.

A traced function takes only ASCII identifiers. So it is traced with stand-ins, and those are
replaced in the `saved_model.pb` that was written, where a name may be any text.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


def distinct_names(names: Iterable[str]) -> dict[str, str]:
    """Each name as it is, unless TensorFlow would take it for another. It then gets a number."""
    names = list(names)
    reserved, distinct = set(map(_as_keyword, names)), {}
    taken = {"self"}  # Python passes the signature itself under that name
    for name in names:
        new, number = name, 1
        while _as_keyword(new) in taken or (new != name and _as_keyword(new) in reserved):
            number += 1
            new = f"{name}_{number}"
        taken.add(_as_keyword(new))
        distinct[name] = new
    return distinct


def _as_keyword(name: str) -> str:
    """What a loaded signature makes of a keyword, before it looks for the input."""
    word = "".join(letter if letter.isalnum() else "_" for letter in name)
    return word if word[:1].isalpha() else f"arg_{word}"


def stand_ins(names: Iterable[str]) -> dict[str, str]:
    """They sort as the names do, since TensorFlow matches keywords to inputs in sorted order."""
    return {
        name: f"input_{number:06}" for number, name in enumerate(sorted(names, key=_as_keyword))
    }


def restore_names(folder: Path, signatures: Mapping[str, Iterable[str]]) -> None:
    path = folder / tf.saved_model.SAVED_MODEL_FILENAME_PB
    saved = SavedModel.FromString(path.read_bytes())
    [graph] = saved.meta_graphs
    objects = graph.object_graph_def
    functions = _child(objects, objects.nodes[0], "signatures")
    for signature, names in signatures.items():
        real = {stand_in: name for name, stand_in in stand_ins(names).items()}
        # TensorFlow Serving, and the C++ and Java loaders, go by this.
        _rename_keys(graph.signature_def[signature].inputs, real)
        # `tf.saved_model.load` goes by these.
        function = _child(objects, functions, signature).bare_concrete_function
        function.argument_keywords[:] = [real[each] for each in function.argument_keywords]
        traced = objects.concrete_functions[function.concrete_function_name]
        keywords = traced.canonicalized_input_signature.tuple_value.values[1].dict_value.fields
        _rename_keys(keywords, real)
        for name in keywords:
            keywords[name].tensor_spec_value.name = name
        for part in function.function_spec.fullargspec.named_tuple_value.values:
            for each in part.value.list_value.values if part.key == "kwonlyargs" else ():
                each.string_value = real[each.string_value]
    path.write_bytes(saved.SerializeToString(deterministic=True))


def _child(objects: Any, node: Any, name: str) -> Any:
    return next(objects.nodes[each.node_id] for each in node.children if each.local_name == name)


def _rename_keys(messages: Any, names: Mapping[str, str]) -> None:
    renamed = {names[key]: message.SerializeToString() for key, message in messages.items()}
    messages.clear()
    for name, data in renamed.items():
        messages[name].ParseFromString(data)
