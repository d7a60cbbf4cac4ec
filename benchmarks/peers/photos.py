"""Class folders to shuffled, split 224x224 records, as people write it without us.

python photos.py tfdata|threads|antialiased|pillow|daft|tfds|beam SOURCE OUTPUT

JPEG files become JPEG, and PNG files PNG.
"""

import io
import os
import random
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SIZE = (224, 224)
QUALITY = 95
THREADS = (os.cpu_count() or 1) + 1

Item = tuple[str, int]


def listing(source: Path) -> tuple[list[str], dict[str, list[Item]]]:
    classes = sorted(os.listdir(source))
    items = [
        (str(p), n) for n, name in enumerate(classes) for p in sorted((source / name).iterdir())
    ]
    random.Random(0).shuffle(items)
    a, b = len(items) * 8 // 10, len(items) * 9 // 10
    return classes, {"train": items[:a], "validation": items[a:b], "test": items[b:]}


def example(protos: Any, image: bytes, path: str, label: int, classes: int) -> Any:
    message = protos.Example()
    features = message.features.feature
    features["image"].bytes_list.value.append(image)
    features["source_id"].bytes_list.value.append("/".join(path.split("/")[-2:]).encode())
    features["label"].int64_list.value.append(label)
    features["label_one_hot"].int64_list.value.extend(int(n == label) for n in range(classes))
    return message


def resized(path: str) -> bytes:
    from PIL import Image

    with Image.open(path) as image:
        image.draft("RGB", (SIZE[0] * 2, SIZE[1] * 2))  # the same scaled decoding as ours
        small = image.convert("RGB").resize(SIZE, Image.Resampling.BILINEAR)
    file = io.BytesIO()
    small.save(file, "PNG" if path.endswith(".png") else "JPEG", quality=QUALITY)
    return file.getvalue()


def pillow_record(task: tuple[Item, int]) -> bytes:
    """A framed record. Spelling it out spares every worker the import of TensorFlow."""
    import google_crc32c

    def varint(n: int) -> bytes:
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    def field(number: int, data: bytes) -> bytes:
        return bytes([number << 3 | 2]) + varint(len(data)) + data

    def checked(data: bytes) -> bytes:
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    (path, label), classes = task
    values = [
        (b"image", 1, resized(path)),
        (b"source_id", 1, "/".join(path.split("/")[-2:]).encode()),
        (b"label", 3, varint(label)),
        (b"label_one_hot", 3, bytes(n == label for n in range(classes))),
    ]
    entries = (field(1, field(1, k) + field(2, field(kind, field(1, v)))) for k, kind, v in values)
    payload = field(1, b"".join(entries))
    return checked(struct.pack("<Q", len(payload))) + checked(payload)


def tfdata(source: Path, output: Path, exact: bool = False, threads: int | None = None) -> None:
    """TensorFlow's defaults are the fast DCT and no antialiasing. `exact` gives our pixels."""
    import tensorflow as tf

    classes, splits = listing(source)
    is_png = splits["train"][0][0].endswith(".png")

    def convert(path: Any) -> Any:
        data, method = tf.io.read_file(path), "INTEGER_ACCURATE" if exact else ""
        image = (
            tf.io.decode_png(data, 3) if is_png else tf.io.decode_jpeg(data, 3, dct_method=method)
        )
        image = tf.cast(tf.image.resize(image, SIZE, antialias=exact), tf.uint8)
        return tf.io.encode_png(image) if is_png else tf.io.encode_jpeg(image, quality=QUALITY)

    for split, items in splits.items():
        paths = tf.data.Dataset.from_tensor_slices([path for path, _ in items])
        batches = (
            paths.map(convert, num_parallel_calls=threads or tf.data.AUTOTUNE).batch(64).prefetch(4)
        )
        images = (image for batch in batches.as_numpy_iterator() for image in batch)
        with tf.io.TFRecordWriter(str(output / f"{split}.tfrecord")) as writer:
            for image, item in zip(images, items, strict=True):
                writer.write(example(tf.train, image, *item, len(classes)).SerializeToString())


def threads(source: Path, output: Path) -> None:
    """AUTOTUNE sometimes settles on one core."""
    tfdata(source, output, threads=THREADS)


def antialiased(source: Path, output: Path) -> None:
    tfdata(source, output, exact=True, threads=THREADS)


def daft(source: Path, output: Path) -> None:
    """It writes Parquet, as it has no TFRecord writer. Its JPEG quality is fixed at 75."""
    os.environ["DO_NOT_TRACK"] = "1"  # or importing it would send telemetry
    import daft
    from daft.functions import decode_image, download, encode_image, resize

    for split, items in listing(source)[1].items():
        paths, labels = map(list, zip(*items, strict=True))
        pixels = resize(decode_image(download(daft.col("source_id"))), *SIZE)
        image = encode_image(pixels, "PNG" if paths[0].endswith(".png") else "JPEG")
        frame = daft.from_pydict({"source_id": paths, "label": labels})
        frame.with_column("image", image).write_parquet(str(output / split))


def pillow(source: Path, output: Path) -> None:
    from multiprocessing import Pool

    classes, splits = listing(source)
    with Pool() as pool:
        for split, items in splits.items():
            tasks = [(item, len(classes)) for item in items]
            with (output / f"{split}.tfrecord").open("wb") as file:
                file.writelines(pool.imap(pillow_record, tasks, max(1, min(64, len(tasks) // 32))))


def tfds(source: Path, output: Path) -> None:
    import numpy as np
    import tensorflow_datasets as datasets

    datasets.core.utils.gcs_utils._is_gcs_disabled = True  # it would ask a bucket for metadata
    classes, splits = listing(source)

    def examples(items: list[Item]) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, label in items:
            one_hot = np.eye(len(classes), dtype=np.int64)[label]
            values = {"label": label, "label_one_hot": one_hot, "source_id": path}
            yield path, {"image": io.BytesIO(resized(path)), **values}

    class Photos(datasets.core.GeneratorBasedBuilder):
        VERSION = datasets.core.Version("1.0.0")

        def _info(self) -> Any:
            features = {
                "image": datasets.features.Image(shape=(*SIZE, 3), encoding_format="jpeg"),
                "label": datasets.features.ClassLabel(names=classes),
                "label_one_hot": datasets.features.Tensor(shape=(len(classes),), dtype=np.int64),
                "source_id": datasets.features.Text(),
            }
            return datasets.core.DatasetInfo(
                builder=self, features=datasets.features.FeaturesDict(features)
            )

        def _split_generators(self, _: Any) -> Any:
            return {name: self._generate_examples(items) for name, items in splits.items()}

        def _generate_examples(self, items: list[Item]) -> Any:
            return examples(items)

    config = datasets.download.DownloadConfig(try_download_gcs=False)
    Photos(data_dir=output).download_and_prepare(download_config=config)


def beam_record(item: Item, classes: int) -> bytes:
    return pillow_record((item, classes))[12:-4]


def beam(source: Path, output: Path) -> None:
    import apache_beam as beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    classes, splits = listing(source)
    options = PipelineOptions([], direct_num_workers=0, direct_running_mode="multi_threading")
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        for split, items in splits.items():
            _ = (
                pipeline
                | f"List {split}" >> beam.Create(items)
                | f"Encode {split}" >> beam.Map(beam_record, len(classes))
                | f"Shuffle {split}" >> beam.Reshuffle()
                | f"Write {split}"
                >> beam.io.WriteToTFRecord(str(output / split), file_name_suffix=".tfrecord")
            )


if __name__ == "__main__":
    peer, source, output = sys.argv[1:]
    os.makedirs(output)
    peers = (tfdata, threads, antialiased, pillow, daft, tfds, beam)
    {each.__name__: each for each in peers}[peer](Path(source), Path(output))
