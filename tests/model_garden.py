"""Importing the input code of TensorFlow's Model Garden, which tests/run.sh installs.

It is installed without its requirements, because they name an older TensorFlow. Its decoders and
parsers need none of them, and run unchanged.
"""

import importlib
import importlib.util
import sys
import types

import tensorflow as tf

import shardwright as sw

# Their `__init__.py` imports models and trainers, which do need those requirements.
PACKAGES_TO_LEAVE_EMPTY = (
    "official.core",
    "official.modeling.optimization",
    "official.vision",
    "official.vision.configs",
)


def dataloader(name):
    """A module of `official.vision.dataloaders`."""
    # Every module imports Keras 2 under this name, and these never use it.
    sys.modules.setdefault("tf_keras", types.ModuleType("tf_keras"))
    for package in PACKAGES_TO_LEAVE_EMPTY:
        if package not in sys.modules:
            spec = importlib.util.find_spec(package)
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"official.vision.dataloaders.{name}")


def stored_records(dataset, split="*"):
    """The serialized records, found by a file pattern as Model Garden finds them."""
    return tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(f"{sw.open(dataset).path}/{split}-*")))
