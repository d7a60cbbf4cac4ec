"""A detection dataset as `(image, {"boxes", "labels"})`."""

from dataclasses import replace
from typing import Any

from shardwright_transforms._errors import UsageError
from shardwright_transforms._model.box_formats import from_corners, is_relative
from shardwright_transforms._model.schema import Schema

from .._running.tensorflow_import import import_tensorflow
from .options import LoadOptions
from .parsing import schema_parser
from .stream import Parser, Tensors

tf = import_tensorflow()

_TARGETS = ("boxes", "labels", "masks")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def detection_parser(
    schema: Schema, options: LoadOptions, *, labelled: bool, photographs: bool
) -> Parser:
    if options.one_hot:
        raise UsageError("one_hot=True is for one label of an image, not for boxes. Leave it out.")
    wanted = [
        each
        for each in schema
        if (labelled or each.role != "label")
        and (options.as_dict or each.role == "input" or each.name in _TARGETS)
    ]
    # The generic parser reads each key as a feature of its own.
    keys = Schema(tuple(wanted))._as_stored
    plain = Schema(tuple(f if f.role == "input" else replace(f, role="meta") for f in keys))
    inner = schema_parser(plain, replace(options, as_dict=True), photographs=photographs)

    def each(row: Tensors) -> Tensors:
        values: Tensors = inner.finish(inner.each(row) if inner.each else row)
        image = values["image"]
        height, width = tf.unstack(tf.shape(image, tf.int64)[:2])
        if options.as_dict and options.size:
            if labelled:
                scale = height * width / (values["height"] * values["width"])
                values["area"] *= tf.cast(scale, tf.float32)
            values |= {"height": height, "width": width}
        if labelled:
            corners = [values.pop(f"{schema['boxes'].key}/{corner}") for corner in _CORNERS]
            if not is_relative(options.box_format):
                sides = tf.unstack(tf.cast([width, height, width, height], tf.float32))
                corners = [corner * side for corner, side in zip(corners, sides, strict=True)]
            values["boxes"] = tf.stack(from_corners(corners, options.box_format), axis=-1)
        if labelled and "masks" in schema:
            values["masks"] = _masks(values["masks"], image)
        # A list straight from the parser is typed as ragged, which cannot be padded.
        return {feature.name: tf.identity(values[feature.name]) for feature in wanted}

    def finish(values: Tensors) -> Any:
        if options.as_dict:
            return values
        inputs = {feature.name: values[feature.name] for feature in schema.inputs}
        features = inputs["image"] if len(inputs) == 1 else inputs
        targets = {f.name: values[f.name] for f in wanted if f.role == "label"}
        return (features, targets) if labelled else features

    return Parser(inner.batch, each, finish, {"boxes": -1, "labels": -1})


def _masks(files: Any, image: Any) -> Any:
    """Objects x height x width, at the size that the image has now."""
    size = tf.shape(image)[:2]

    def decoded(file: Any) -> Any:
        return tf.image.resize(tf.io.decode_png(file, 1), size, "nearest")[..., 0]

    masks = tf.cond(
        tf.size(files) > 0,
        lambda: tf.map_fn(decoded, files, fn_output_signature=tf.uint8),
        lambda: tf.zeros(tf.concat([[0], size], axis=0), tf.uint8),
    )
    return tf.ensure_shape(masks, [None, *image.shape[:2]])
