"""Records and files, framed without any of our writers."""

import gzip
import struct
import zlib
from pathlib import Path

import google_crc32c
import numpy as np

from shardwright_transforms._records.protos import Example, SequenceExample


def crc(data):
    value = google_crc32c.value(data)
    return struct.pack("<I", ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + crc(packed)


def framed(payloads):
    return b"".join(header(len(payload)) + payload + crc(payload) for payload in payloads)


def write(path, payloads, compression=None):
    squeeze = {None: bytes, "gzip": gzip.compress, "zlib": zlib.compress}[compression]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(squeeze(framed(payloads)))
    return Path(path)


def feature(value):
    if value is None:
        return {}
    values = value if isinstance(value, list) else [value]
    kind = {bytes: "bytes_list", float: "float_list"}.get(type(values[0]), "int64_list")
    return {kind: {"value": values}}


def features(values):
    return {"feature": {key: feature(value) for key, value in values.items()}}


def example(values=(), /, **more):
    return Example(features=features(dict(values) | more)).SerializeToString(deterministic=True)


def sequence(context, **lists):
    steps = {key: {"feature": list(map(feature, each))} for key, each in lists.items()}
    message = SequenceExample(context=features(context), feature_lists={"feature_list": steps})
    return message.SerializeToString(deterministic=True)


def tensor(values):
    import tensorflow as tf

    return tf.io.serialize_tensor(np.asarray(values)).numpy()


def run_parser(result):
    """What the printed program defines."""
    names = {}
    exec(result["parser"], names)
    return names


def features_of(result):
    return {feature["name"]: feature for feature in result["features"]}
