"""Parsers for `load`, from an inferred layout or from the schema that the user gave."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from shardwright_transforms._errors import UsageError
from shardwright_transforms._foreign.inference import Layout
from shardwright_transforms._model.schema import Feature, Schema

from ..._running.tensorflow_import import import_tensorflow
from ..decoding import stored_spec
from ..options import LoadOptions
from ..parsing import schema_parser
from ..pixels import pictures
from ..stream import Parser, Tensors

tf = import_tensorflow()

_SPECS = (
    tf.io.FixedLenFeature,
    tf.io.FixedLenSequenceFeature,
    tf.io.RaggedFeature,
    tf.io.VarLenFeature,
)


def layout_parser(layout: Layout, options: LoadOptions) -> Parser:
    """A dict for records with keys, even for one key, and the value for those without."""
    _refuse_one_hot(options)
    if layout.record == "tensor":
        return schema_parser(Schema(layout.features, record="tensor"), options)
    if layout.record == "example":
        return schema_parser(Schema(layout.features), replace(options, as_dict=True))
    if layout.record == "sequence_example":
        return _with_lists(layout, options)
    return _bare(layout.features[0], options)


def given_parser(schema: Any, options: LoadOptions) -> Parser:
    if isinstance(schema, Feature):
        schema = [schema]
    if isinstance(schema, list | tuple) and schema and all(isinstance(f, Feature) for f in schema):
        schema = Schema(tuple(schema))
    if isinstance(schema, Schema):
        return schema_parser(schema, options)
    pair = isinstance(schema, tuple) and len(schema) == 2
    specs: Any = schema if pair else (schema, {})
    if not all(map(_is_spec_dict, specs)) or not any(specs):
        raise UsageError(
            f"schema={schema!r} is not valid. Give a list of shardwright.Feature, a dict of "
            "tf.io.FixedLenFeature and its kin, or for SequenceExamples a pair of such dicts."
        )
    _refuse_one_hot(options)
    if options.size or options.scale:
        raise UsageError(
            "size= and scale= need to know the images. Give schema= a list of shardwright.Feature."
        )
    context = {key: _unpadded(spec) for key, spec in specs[0].items()}
    lists = {
        key: spec if isinstance(spec, tf.io.FixedLenSequenceFeature) else _unpadded(spec)
        for key, spec in specs[1].items()
    }
    padding = {
        key: spec.default_value
        for key, spec in specs[0].items()
        if isinstance(spec, tf.io.FixedLenSequenceFeature) and spec.default_value is not None
    }
    if not pair:
        return Parser(lambda records: tf.io.parse_example(records, context), padding=padding)
    names = _list_names(list(lists), list(context))

    def batch(records: Any) -> Tensors:
        plain, steps, _ = tf.io.parse_sequence_example(records, context, _ragged_steps(lists))
        return dict(plain) | {names[key]: _steps(steps[key], lists[key]) for key in lists}

    return Parser(batch, padding=padding)


def pictured(sets: Sequence[Any], options: LoadOptions) -> list[LoadOptions]:
    """The options for each of several sets: `size` and `scale` go to those that hold images."""
    shares = [options] * len(sets)
    for option, off in (("size", None), ("scale", False)):
        if len(sets) > 1 and getattr(options, option):
            has = [_has_pictures(each) for each in sets]
            for number in range(len(sets)):
                if not has[number] and (any(has) or number):
                    shares[number] = replace(shares[number], **{option: off})  # type: ignore[arg-type]
    return shares


def zipped(parsers: Sequence[Parser]) -> Parser:
    """A tuple with each set's element."""

    def join(parts: Sequence[Mapping[str, Any]]) -> Tensors:
        return {f"{n}:{key}": value for n, part in enumerate(parts) for key, value in part.items()}

    def apart(columns: Tensors) -> list[tuple[Parser, Tensors]]:
        parts: list[Tensors] = [{} for _ in parsers]
        for place, value in columns.items():
            number, _, key = place.partition(":")
            parts[int(number)][key] = value
        return list(zip(parsers, parts, strict=True))

    def each(row: Tensors) -> Tensors:
        return join([(parser.each or dict)(part) for parser, part in apart(row)])

    return Parser(
        lambda *streams: join([p.batch(s) for p, s in zip(parsers, streams, strict=True)]),
        each if any(parser.each for parser in parsers) else None,
        lambda columns: tuple(parser.finish(part) for parser, part in apart(columns)),
        join([parser.padding for parser in parsers]),
    )


def _has_pictures(described: Any) -> bool:
    features = described.features if isinstance(described, Layout | Schema) else described
    features = [features] if isinstance(features, Feature) else features
    try:
        return bool(pictures(Schema(tuple(f for f in features if isinstance(f, Feature))), "size"))
    except (UsageError, TypeError):
        return False


def _bare(feature: Feature, options: LoadOptions) -> Parser:
    """Records that are an image file each, or just bytes."""
    inner = schema_parser(Schema((feature,)), options)
    # One wanted feature travels as column "0", and here the record itself is its stored value.
    return replace(inner, batch=lambda records: {"0": records})


def _with_lists(layout: Layout, options: LoadOptions) -> Parser:
    # `parse_example` reads a context, because it is where an `Example` has its features.
    context = schema_parser(Schema(layout.features), replace(options, as_dict=True))
    specs = {f.key: _step_spec(f) for f in layout.lists}
    names = _list_names(list(specs), [f.key for f in layout.features])

    def batch(records: Any) -> Tensors:
        steps = tf.io.parse_sequence_example(records, None, _ragged_steps(specs))[1]
        lists = {f"list:{key}": _steps(steps[key], spec) for key, spec in specs.items()}
        return (context.batch(records) if layout.features else {}) | lists

    def each(row: Tensors) -> Tensors:
        lists = {place: value for place, value in row.items() if place.startswith("list:")}
        if options.batch_size and not options.ragged:
            lists = {place: _dense(value) for place, value in lists.items()}
        return (context.each or dict)(row) | lists

    def finish(columns: Tensors) -> Any:
        return context.finish(columns) | {names[key]: columns[f"list:{key}"] for key in specs}

    return Parser(batch, each if context.each else None, finish)


def _step_spec(feature: Feature) -> Any:
    if feature._size:
        return tf.io.FixedLenSequenceFeature(feature.shape, feature.dtype)
    return stored_spec(feature)


def _ragged_steps(specs: Mapping[str, Any]) -> dict[str, Any]:
    """Dense steps would come padded to the longest in a block, even without a batch size."""
    return {
        key: spec
        if isinstance(spec, tf.io.RaggedFeature)
        else tf.io.RaggedFeature(tf.as_dtype(spec.dtype), row_splits_dtype=tf.int64)
        for key, spec in specs.items()
    }


def _steps(column: Any, spec: Any) -> Any:
    if isinstance(spec, tf.io.RaggedFeature):
        return column
    size = tf.constant(tf.TensorShape(spec.shape).num_elements(), tf.int64)
    with tf.control_dependencies([tf.debugging.assert_equal(column.values.row_lengths(), size)]):
        return column.with_values(tf.reshape(column.flat_values, [-1, *spec.shape]))


def _dense(value: Any) -> Any:
    return value.to_tensor() if isinstance(value, tf.RaggedTensor) else value


def _list_names(lists: Sequence[str], context: Sequence[str]) -> dict[str, str]:
    taken = set(context)
    return {key: f"feature_lists/{key}" if key in taken else key for key in lists}


def _is_spec_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and all(isinstance(s, _SPECS) for s in value.values())


def _unpadded(spec: Any) -> Any:
    """Records are parsed in blocks, and a row must not be padded to its neighbours' length."""
    if isinstance(spec, tf.io.FixedLenSequenceFeature):
        rows = [tf.io.RaggedFeature.UniformRowLength(side) for side in spec.shape]
        return tf.io.RaggedFeature(spec.dtype, partitions=rows, row_splits_dtype=tf.int64)
    if isinstance(spec, tf.io.VarLenFeature):
        return tf.io.RaggedFeature(spec.dtype, row_splits_dtype=tf.int64)
    return spec


def _refuse_one_hot(options: LoadOptions) -> None:
    if options.one_hot:
        raise UsageError(
            "one_hot=True needs the number of classes, which these files do not say. "
            "Leave it out, and use tf.one_hot."
        )
