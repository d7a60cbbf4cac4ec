"""The usual loops, with one `tf.train.Example` for each row.

python loops.py table|mnist|coco SOURCE OUTPUT
"""

import gzip
import io
import json
import os
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def integers(values: Any) -> Any:
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def floats(values: Any) -> Any:
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def strings(values: Any) -> Any:
    return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))


def write(writer: Any, features: dict[str, Any]) -> None:
    writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())


def table(source: Path, output: Path) -> None:
    import pandas as pd

    frame = pd.read_csv(source).sample(frac=1, random_state=0)
    labels, classes = pd.factorize(frame.pop("label"), sort=True)
    one_hots = np.eye(len(classes), dtype=int).tolist()
    makers = {"f": floats, "i": integers, "O": lambda values: strings([values[0].encode()])}
    columns = [(name, makers[kind.kind]) for name, kind in frame.dtypes.items()]
    bounds = [0, len(frame) * 8 // 10, len(frame) * 9 // 10, len(frame)]
    for split, start, stop in zip(
        ["train", "validation", "test"], bounds, bounds[1:], strict=False
    ):
        rows = frame[start:stop].itertuples(index=False, name=None)
        with tf.io.TFRecordWriter(str(output / f"{split}.tfrecord")) as writer:
            for row, label in zip(rows, labels[start:stop].tolist(), strict=True):
                features = {name: make([v]) for (name, make), v in zip(columns, row, strict=True)}
                features["label"] = integers([label])
                features["label_one_hot"] = integers(one_hots[label])
                write(writer, features)


def mnist(source: Path, output: Path) -> None:
    def read(prefix: str, skip: int) -> Any:
        return np.frombuffer(
            gzip.decompress(next(source.glob(f"{prefix}*")).read_bytes())[skip:], np.uint8
        )

    images, labels = read("train-images", 16).reshape(-1, 784), read("train-labels", 8)
    order, one_hots = (
        np.random.default_rng(0).permutation(len(images)),
        np.eye(10, dtype=int).tolist(),
    )
    splits = {
        "train": (images[order[5000:]], labels[order[5000:]]),
        "validation": (images[order[:5000]], labels[order[:5000]]),
        "test": (read("t10k-images", 16).reshape(-1, 784), read("t10k-labels", 8)),
    }
    for split, (images, labels) in splits.items():
        with tf.io.TFRecordWriter(str(output / f"{split}.tfrecord")) as writer:
            for image, label in zip(images, labels.tolist(), strict=True):
                features = {"label": integers([label]), "label_one_hot": integers(one_hots[label])}
                write(writer, features | {"image": strings([image.tobytes()])})


def coco(source: Path, output: Path) -> None:
    from PIL import Image

    document = json.loads((source / "labels/instances.json").read_text())
    names = {each["id"]: each["name"].encode() for each in document["categories"]}
    objects: dict[int, list[Any]] = {each["id"]: [] for each in document["images"]}
    for each in document["annotations"]:
        objects[each["image_id"]].append(each)
    images = random.Random(0).sample(document["images"], len(objects))
    a, b = len(images) * 8 // 10, len(images) * 9 // 10
    for split, some in {"train": images[:a], "validation": images[a:b], "test": images[b:]}.items():
        with tf.io.TFRecordWriter(str(output / f"{split}.tfrecord")) as writer:
            for entry in some:
                file = io.BytesIO()
                with Image.open(source / "images" / entry["file_name"]) as image:
                    small = image.convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
                small.save(file, "JPEG", quality=95)
                own, width, height = objects[entry["id"]], entry["width"], entry["height"]
                boxes, labels = [o["bbox"] for o in own], [o["category_id"] for o in own]
                features = {
                    "encoded": strings([file.getvalue()]),
                    "format": strings([b"jpeg"]),
                    "height": integers([224]),
                    "width": integers([224]),
                    "filename": strings([entry["file_name"].encode()]),
                    "source_id": strings([str(entry["id"]).encode()]),
                    "object/bbox/xmin": floats([x / width for x, _, _, _ in boxes]),
                    "object/bbox/ymin": floats([y / height for _, y, _, _ in boxes]),
                    "object/bbox/xmax": floats([(x + w) / width for x, _, w, _ in boxes]),
                    "object/bbox/ymax": floats([(y + h) / height for _, y, _, h in boxes]),
                    "object/class/label": integers(labels),
                    "object/class/text": strings([names[label] for label in labels]),
                    "object/area": floats([each["area"] for each in own]),
                    "object/is_crowd": integers([each["iscrowd"] for each in own]),
                }
                write(writer, {f"image/{key}": value for key, value in features.items()})


if __name__ == "__main__":
    peer, source, output = sys.argv[1:]
    os.makedirs(output)
    {"table": table, "mnist": mnist, "coco": coco}[peer](Path(source), Path(output))
