"""Print the seconds that a shuffled epoch of `train` takes, after a short warm-up.

python readers.py shardwright|tuned|tfds photos|table VERSION
"""

import sys
import time
from pathlib import Path
from typing import Any

import tensorflow as tf

BATCH = {"photos": 64, "table": 1024}
SHUFFLE = {"photos": 8192, "table": 65536}  # about what `load` holds
AUTO = tf.data.AUTOTUNE


def shardwright(kind: str, version: str) -> Any:
    import shardwright as sw

    return sw.load(version, "train", batch_size=BATCH[kind])


def tuned(kind: str, version: str) -> Any:
    def scalar(dtype: Any) -> Any:
        return tf.io.FixedLenFeature([], dtype)

    def photo(record: Any) -> Any:
        row = tf.io.parse_single_example(
            record, {"image": scalar(tf.string), "label": scalar(tf.int64)}
        )
        image = tf.io.decode_jpeg(row["image"], 3, dct_method="INTEGER_ACCURATE")
        return tf.ensure_shape(image, (224, 224, 3)), row["label"]

    def rows(records: Any) -> Any:
        kinds = [("f", 10, tf.float32), ("i", 5, tf.int64), ("s", 4, tf.string)]
        spec = {f"{k}{n}": scalar(dtype) for k, count, dtype in kinds for n in range(count)}
        columns = tf.io.parse_example(records, spec | {"label": scalar(tf.int64)})
        return columns, columns.pop("label")

    files = sorted(map(str, Path(version).glob("train-*.tfrecord")))
    records = tf.data.TFRecordDataset(files, num_parallel_reads=AUTO).shuffle(SHUFFLE[kind])
    if kind == "photos":
        return records.map(photo, AUTO).batch(BATCH[kind]).prefetch(AUTO)
    return records.batch(BATCH[kind]).map(rows, AUTO).prefetch(AUTO)


def tfds(kind: str, version: str) -> Any:
    import tensorflow_datasets as datasets

    config = datasets.ReadConfig(try_autocache=False)
    builder = datasets.builder_from_directory(version)
    pairs = builder.as_dataset(
        split="train", as_supervised=True, shuffle_files=True, read_config=config
    )
    return pairs.shuffle(SHUFFLE[kind] // 4).batch(BATCH[kind]).prefetch(AUTO)


if __name__ == "__main__":
    reader, kind, version = sys.argv[1:]
    batches = {"shardwright": shardwright, "tuned": tuned, "tfds": tfds}[reader](kind, version)
    for _ in batches.take(3):
        pass
    started = time.perf_counter()
    examples = sum(len(labels) for _, labels in batches)
    print(examples, time.perf_counter() - started)
