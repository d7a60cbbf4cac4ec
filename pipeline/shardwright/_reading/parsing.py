"""A schema and `load`'s options as a parser: which features are read, and what becomes of them."""

from collections.abc import Callable
from typing import Any

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.schema import Feature, Schema

from .._running.tensorflow_import import import_tensorflow
from .decoding import decode_batch, decode_one, decodes_in_batches, stored_spec
from .options import LoadOptions
from .pixels import is_picture, pictures, resized, scale_factor
from .stream import Parser, Tensors

tf = import_tensorflow()

_NO_CLASS = -1
_SIDES = ("height", "width")


def schema_parser(
    schema: Schema,
    options: LoadOptions,
    *,
    classes: int = 0,
    labelled: bool = True,
    photographs: bool = False,
) -> Parser:
    """`classes` is their number, and `photographs` says that the images came from image files."""
    label = _label(schema) if labelled else None
    convert = _label_form(schema, label, classes, options) if label else None
    wanted = [f for f in schema if _is_wanted(f, label, options)]
    to_resize = {f.name for f in pictures(schema, "size")} if options.size else set()
    mask = label if schema.task == "segment" else None
    to_resize |= {mask.name} if mask and options.size else set()
    to_scale = pictures(schema, "scale") if options.scale else []
    factors = {feature.name: scale_factor(feature, photographs) for feature in to_scale}
    _check_batchable(wanted, to_resize, options)
    singly = {f for f in wanted if schema.record == "tensor" or not decodes_in_batches(f)}
    # Columns travel under numbers, because a name may be any text and shapes need places too.
    places = {feature.name: str(number) for number, feature in enumerate(wanted)}

    def batch(*streams: Any) -> Tensors:
        if schema.record == "tensor":
            found = dict(zip(schema._streams, streams, strict=True))
            return {place: found[name] for name, place in places.items()}
        specs = {feature.key: stored_spec(feature) for feature in wanted}
        for feature in wanted:
            if feature in singly and feature.shape_key:
                specs[feature.shape_key] = tf.io.FixedLenFeature([len(feature.shape)], tf.int64)
        stored = tf.io.parse_example(streams[0], specs)
        columns = {}
        for feature in wanted:
            place, column = places[feature.name], stored[feature.key]
            columns[place] = column if feature in singly else decode_batch(feature, column)
            if feature in singly and feature.shape_key:
                columns[f"{place}.shape"] = stored[feature.shape_key]
        return columns

    def each(row: Tensors) -> Tensors:
        values = {}
        for feature in wanted:
            place = places[feature.name]
            value = row[place]
            if schema.record == "tensor":
                value = tf.ensure_shape(tf.io.parse_tensor(value, feature.dtype), feature.shape)
            elif feature in singly:
                value = decode_one(feature, value, row.get(f"{place}.shape"))
            if options.size and feature == mask:
                value = tf.image.resize(value, options.size, "nearest")
            elif options.size and feature.name in to_resize:
                value = resized(value, options.size)
            elif options.size and schema.task == "segment" and feature.name in _SIDES:
                value = tf.constant(options.size[_SIDES.index(feature.name)], value.dtype)
            values[place] = value
        return values

    def finish(columns: Tensors) -> Any:
        values = {name: columns[place] for name, place in places.items()}
        for name, factor in factors.items():
            values[name] = tf.cast(values[name], tf.float32) * factor
        if label and convert:
            values[label.name] = convert(values[label.name])
        if options.as_dict:
            return values
        inputs = {feature.name: values[feature.name] for feature in schema.inputs}
        features = next(iter(inputs.values())) if len(inputs) == 1 else inputs
        return (features, values[label.name]) if label else features

    # Zero is a class, so it cannot pad a list of them.
    lists = label is not None and label.role == "label" and schema.task == "multilabel"
    padding = {places[label.name]: _NO_CLASS} if label and lists else {}
    return Parser(batch, each if singly or to_resize else None, finish, padding)


def _label(schema: Schema) -> Feature | None:
    return schema._with_role("label") or schema._with_role("one_hot")


def _is_wanted(feature: Feature, label: Feature | None, options: LoadOptions) -> bool:
    if feature.role in ("label", "one_hot"):
        return feature == label or (options.as_dict and label is not None)
    return feature.role == "input" or options.as_dict


def _check_batchable(features: list[Feature], to_resize: set[str], options: LoadOptions) -> None:
    if (options.batch_size or 1) == 1 or options.ragged:
        return
    for feature in features:
        if is_picture(feature) and None in feature.shape and feature.name not in to_resize:
            raise UsageError(
                f"The images in {feature.name!r} kept their own sizes, so they do not fit one "
                "batch. Give a size, such as size=224, or ragged=True."
            )


def _label_form(
    schema: Schema, label: Feature, classes: int, options: LoadOptions
) -> Callable[[Any], Any] | None:
    """From the stored label, batched or not, to the form that was asked for."""
    several = schema.task == "multilabel"
    if schema.task == "regress" or (label.role == "label" and not classes):
        if options.one_hot:
            raise UsageError(
                f"one_hot=True needs classes, and {label.name!r} has none. Leave it out."
            )
        return None
    if options.as_dict and options.one_hot is None:
        return None
    if label.role == "one_hot":
        if options.one_hot is not False:
            return lambda rows: tf.cast(rows, tf.float32)
        if several:
            raise UsageError(
                f"one_hot=False needs class ids, and only {label.name!r} is stored. Leave it out."
            )
        return lambda rows: tf.argmax(tf.cast(rows, tf.float32), axis=-1)
    if several:
        return None if options.one_hot is False else lambda ids: _multi_hot(ids, classes)
    return (lambda ids: _one_hot(ids, label, classes)) if options.one_hot else None


def _one_hot(ids: Any, label: Feature, classes: int) -> Any:
    if label.shape[-1:] == (1,):
        ids = tf.squeeze(ids, -1)
    return tf.one_hot(tf.cast(ids, tf.int64), classes)


def _multi_hot(ids: Any, classes: int) -> Any:
    ids = tf.cast(ids, tf.int64)
    if isinstance(ids, tf.RaggedTensor):
        ids = ids.to_tensor(_NO_CLASS)
    # Shifted by one, so that the padding is counted in a column that is then cut off.
    counts = tf.raw_ops.DenseBincount(
        input=ids + 1,
        size=tf.constant(classes + 1, tf.int64),
        weights=tf.zeros([0]),
        binary_output=True,
    )
    return tf.ensure_shape(counts[..., 1:], [*ids.shape[:-1], classes])
