"""Python functions as steps of a `tf.data` pipeline."""

from collections.abc import Callable
from typing import Any

from .._running.tensorflow_import import import_tensorflow

tf = import_tensorflow()


def mapped(dataset: Any, function: Callable[..., Any]) -> Any:
    """In parallel, and in order."""
    return dataset.map(
        as_written(function), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True
    )


def as_written(function: Callable[..., Any]) -> Any:
    """No function here branches on a tensor, so AutoGraph would only cost time."""
    return tf.autograph.experimental.do_not_convert(lambda *values: function(*values))
