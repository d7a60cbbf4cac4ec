"""The text of a TensorFlow program that reads some files.

Keys and paths are other people's text. They appear only as ASCII literals, never in comments.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from shardwright_transforms._foreign.finding import File
from shardwright_transforms._foreign.inference import Layout
from shardwright_transforms._model.schema import IMAGE_ENCODINGS, Feature

_LIST_DTYPES = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}
_SIGNED = {"uint32": "int32", "uint64": "int64"}  # `decode_raw` lacks these two


class Reading(NamedTuple):
    """Sets of files by name, all parsed alike. A set is one list of files for each stream."""

    layout: Layout
    sets: Mapping[str, Sequence[Sequence[File]]]


def program(readings: Sequence[Reading]) -> str:
    """It defines `dataset`, and where there are several sets of files, `datasets` by name."""
    lines, datasets = ["import tensorflow as tf"], {}
    for number, (layout, sets) in enumerate(readings, 1):
        parse = "parse" if len(readings) == 1 else f"parse_{number}"
        lines += ["", "", *_function(parse, layout)]
        for name, streams in sets.items():
            datasets[name] = f"{_records(streams)}.map({parse})"
    lines += ["", ""]
    if len(datasets) == 1:
        return "\n".join([*lines, f"dataset = {datasets.popitem()[1]}", ""])
    lines += ["datasets = {", *(_indent(f"{_text(n)}: {code},") for n, code in datasets.items())]
    first = "train" if "train" in datasets else next(iter(datasets))
    return "\n".join([*lines, "}", f"dataset = datasets[{_text(first)}]", ""])


def _records(streams: Sequence[Sequence[File]]) -> str:
    if len(streams) > 1:
        parts = "".join(_indent(f"{_records([files])},") + "\n" for files in streams)
        return f"tf.data.Dataset.zip(\n{parts})"
    runs = []
    for compression, files in groupby(streams[0], lambda file: file.compression):
        lines = ["[", *(f"    {_text(file.path)}," for file in files), "],"]
        lines += [f'compression_type="{compression.upper()}",'] if compression else []
        runs.append("\n".join(["tf.data.TFRecordDataset(", *map(_indent, lines), ")"]))
    return runs[0] + "".join(f".concatenate({run})" for run in runs[1:])


def _function(name: str, layout: Layout) -> Iterator[str]:
    several = layout.record == "tensor" and len(layout.features) > 1
    yield f"def {name}({'*records' if several else 'record'}):"
    if several:
        pairs = enumerate(layout.features)
        values = (f"    {_text(f.name)}: {_decoded(f, f'records[{n}]')}," for n, f in pairs)
        body = ["return {", *values, "}"]
    elif layout.record in ("tensor", "bytes"):
        feature = layout.features[0]
        body = [f"return {_decoded(feature, 'record')}{_comment(layout, feature)}"]
    else:
        body = list(_example(layout))
    yield from map(_indent, body)


def _example(layout: Layout) -> Iterator[str]:
    if layout.unreadable:
        yield "# Left out, because their type varies from record to record:"
        yield f"unreadable = [{', '.join(map(_text, layout.unreadable))}]"
    if not layout.features and not layout.lists:
        yield "return record"
        return
    yield "features = {"
    for feature in layout.features:
        yield f"    {_text(feature.key)}: {_spec(feature)},{_comment(layout, feature)}"
    for key, rank in {f.shape_key: len(f.shape) for f in layout.features if f.shape_key}.items():
        yield f"    {_text(key)}: tf.io.FixedLenFeature([{rank}], tf.int64),"
    yield "}"
    if layout.record == "example":
        yield "example = tf.io.parse_single_example(record, features)"
    else:
        yield "steps = {"
        for feature in layout.lists:
            yield f"    {_text(feature.key)}: {_step_spec(feature)},{_comment(layout, feature)}"
        yield "}"
        yield "example, lists = tf.io.parse_single_sequence_example(record, features, steps)"
    for feature in layout.features:
        stored = f"example[{_text(feature.key)}]"
        if (decoded := _decoded(feature, stored)) != stored:
            yield f"{stored} = {decoded}"
    yield "return example" if layout.record == "example" else "return example, lists"


def _spec(feature: Feature) -> str:
    dtype = _LIST_DTYPES[feature._list_kind]
    if feature.encoding != "list":
        return "tf.io.FixedLenFeature([], tf.string)"
    if feature._size:
        return f"tf.io.FixedLenFeature({list(feature.shape)}, tf.{dtype})"
    return f"tf.io.RaggedFeature(tf.{dtype})"


def _step_spec(feature: Feature) -> str:
    if feature._size:
        arguments = f"{list(feature.shape)}, tf.{feature.dtype}, allow_missing=True"
        return f"tf.io.FixedLenSequenceFeature({arguments})"
    return f"tf.io.RaggedFeature(tf.{feature.dtype})"


def _decoded(feature: Feature, value: str) -> str:
    shape, dtype = list(feature.shape), feature.dtype
    if feature.encoding == "tensor":
        return f"tf.ensure_shape(tf.io.parse_tensor({value}, tf.{dtype}), {shape})"
    if feature.encoding in IMAGE_ENCODINGS:
        channels = shape[-1] or 3
        if feature.encoding == "png" or channels == 4:
            depth = ", tf.uint16" if feature.dtype == "uint16" else ""
            image = f"tf.io.decode_png({value}, {channels}{depth})"
        else:
            image = f'tf.io.decode_jpeg({value}, {channels}, dct_method="INTEGER_ACCURATE")'
        return image if None in shape else f"tf.ensure_shape(\n    {image}, {shape}\n)"
    if feature.encoding == "raw":
        value = f"tf.io.decode_raw({value}, tf.{_SIGNED.get(dtype, dtype)})"
        value = f"tf.bitcast({value}, tf.{dtype})" if dtype in _SIGNED else value
    elif dtype != _LIST_DTYPES[feature._list_kind]:
        value = f"tf.cast({value}, tf.{dtype})"
    if feature.shape_key:
        return f"tf.reshape({value}, example[{_text(feature.shape_key)}])"
    if feature.encoding == "list" and (feature._size or len(shape) == 1):
        return value
    return f"tf.reshape({value}, {[-1 if side is None else side for side in shape]})"


def _comment(layout: Layout, feature: Feature) -> str:
    return f"  # {layout.notes[feature.name]}" if feature.name in layout.notes else ""


def _text(text: str) -> str:
    literal = ascii(text)
    return literal if '"' in text else f'"{literal[1:-1]}"'


def _indent(code: str) -> str:
    return "    " + code.replace("\n", "\n    ")
