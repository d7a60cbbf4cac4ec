"""Which devices train, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import keras
import tensorflow as tf

from shardwright_transforms._errors import ShardwrightError, UsageError

from .settings import Settings


@dataclass(frozen=True)
class Devices:
    strategy: Any
    names: list[str]
    precision: str

    @property
    def replicas(self) -> int:
        return len(self.names)

    def __str__(self) -> str:
        return f"{', '.join(self.names)}{', mirrored' * (self.replicas > 1)}; {self.precision}"


def find_devices(settings: Settings, require_gpu: bool) -> Devices:
    """Every GPU, or else every logical CPU device, of which there is one unless more were made."""
    if keras.backend.backend() != "tensorflow":
        raise ShardwrightError(
            f"Keras is set to the {keras.backend.backend()} backend. Set KERAS_BACKEND=tensorflow."
        )
    cards = tf.config.get_visible_devices("GPU")
    if require_gpu and not cards:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
        raise ShardwrightError(
            f"--require-gpu was given, and TensorFlow found no GPU.{hidden} Check `nvidia-smi`, "
            "and install the `gpu` extra: pip install '.[gpu]'"
        )
    for card in cards:
        # A program that has used or divided the card already has made its own choice.
        with suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(card, True)
    details = [tf.config.experimental.get_device_details(card) for card in cards]
    logical = [device.name for device in tf.config.list_logical_devices("GPU" if cards else "CPU")]
    if settings.batch_size < len(logical):
        raise UsageError(
            f"--batch-size {settings.batch_size} cannot be shared among {len(logical)} devices. "
            "Give a larger one."
        )
    names = [name.removeprefix("/device:") for name in logical]
    if len(details) == len(names):
        pairs = zip(names, details, strict=True)
        names = [f"{name} ({detail.get('device_name', 'unnamed')})" for name, detail in pairs]
    precision = settings.precision
    if precision == "auto":
        precision = precision_for([detail.get("compute_capability") for detail in details])
    strategy = _mirrored(*logical) if len(logical) > 1 else tf.distribute.get_strategy()
    return Devices(strategy, names, precision)


@cache
def _mirrored(*devices: str) -> Any:
    """One for the process: a second would number its exchanges as the first did, and collide."""
    return tf.distribute.MirroredStrategy(list(devices))


def precision_for(capabilities: list[tuple[int, int] | None]) -> str:
    """Cards have float16 arithmetic from compute capability 7.0, and bfloat16 from 8.0."""
    oldest = min((capability or (0, 0) for capability in capabilities), default=(0, 0))
    if oldest >= (8, 0):
        return "mixed_bfloat16"
    return "mixed_float16" if oldest >= (7, 0) else "float32"


@contextmanager
def precision_policy(name: str) -> Iterator[None]:
    """The policy is global, so the caller's own is put back."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
