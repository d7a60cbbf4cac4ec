"""The files that the manual's examples speak of. Each is made when a snippet first names it."""

import io
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

import shardwright as sw
from archives.packing import pack
from building import picture, put

FLOWERS = ("daisy", "roses", "tulips")


def images(count=12, start=0, classes=FLOWERS, under=""):
    names = [name for name in classes for _ in range(count)]
    return {
        f"{under}{name}/{n}.jpg": picture(n, size=(72, 96)) for n, name in enumerate(names, start)
    }


def folder_of(files):
    return lambda path, _: put(path, files())


def archive_of(files):
    return lambda path, _: pack(path, files())


def real(name):
    """A copy of some real public data."""

    def copy(path, data):
        source = data / name
        shutil.copytree(source, path) if source.is_dir() else shutil.copyfile(source, path)

    return copy


def one_photo(path, _):
    path.write_bytes(picture(1000, size=(400, 300)))


def downloads(path, _):
    pack(path / "train.zip", images())
    pack(path / "test.zip", images(2, 100))


def image_list(path, _):
    files = images()
    rows = "".join(f"{name},{name.partition('/')[0]}\n" for name in files)
    path.write_text(f"file,label\n{rows}")
    put(path.parent, files)
    pack(path.with_name("train.zip"), files)


def competition():
    files = images()
    rows = "".join(f"{Path(name).name},{name.partition('/')[0]}\n" for name in files)
    train = {f"train/{Path(name).name}": data for name, data in files.items()}
    return train | {"train.csv": f"file,label\n{rows}".encode(), "test/100.jpg": 100}


def web_shards(path, _):
    for shard in range(2):
        numbers = range(10 * shard, 10 * shard + 10)
        members = [((f"{n}.cls", b"%d" % (n % 2)), (f"{n}.jpg", n)) for n in numbers]
        pack(path / f"imagenet-000{shard}.tar", dict(pair for both in members for pair in both))


def cifar(train, test, labels):
    random = np.random.default_rng(0)
    rows = [bytes([n % 2] * labels) + random.bytes(3072) for n in range(24)]
    return {train: b"".join(rows[:20]), test: b"".join(rows[20:])}


def mnist():
    """More than the 5,000 that the examples hold out."""
    random, files = np.random.default_rng(0), {}
    for split, count in (("train", 5100), ("t10k", 10)):
        sizes = b"".join(n.to_bytes(4) for n in (count, 28, 28))
        files[f"{split}-images-idx3-ubyte"] = b"\0\0\x08\x03" + sizes + random.bytes(count * 784)
        labels = bytes(n % 10 for n in range(count))
        files[f"{split}-labels-idx1-ubyte"] = b"\0\0\x08\x01" + sizes[:4] + labels
    return files


def vectors(count=40, seed=0):
    return np.random.default_rng(seed).random((count, 3), np.float32), np.arange(count) % 2


def npz(path, _):
    (x, y), (test_x, test_y) = vectors(), vectors(10, 1)
    np.savez(path, x_train=x, y_train=y, x_test=test_x, y_test=test_y)


def npy_folder(path, _):
    path.mkdir()
    for name, values in zip(("X.npy", "y.npy"), vectors(), strict=True):
        np.save(path / name, values)


def tiffs(*shape):
    def write(path, _):
        random = np.random.default_rng(0)
        for n in range(12):
            (path / "ab"[n % 2]).mkdir(parents=True, exist_ok=True)
            values = random.integers(0, 4096, shape, np.uint16)
            bands = {"photometric": "minisblack", "planarconfig": "contig"} if shape[2:] else {}
            tifffile.imwrite(path / "ab"[n % 2] / f"{n}.tif", values, **bands)

    return write


def scenes():
    files = {}
    for n in range(20):
        mask, file = np.zeros((24, 32), np.uint8), io.BytesIO()
        mask[:, : 5 + n] = 1
        Image.fromarray(mask).save(file, "PNG")
        files |= {f"images/{n}.jpg": n, f"masks/{n}.png": file.getvalue()}
    return files


def voc(path, data):
    for kind, ending in (("Annotations", "xml"), ("JPEGImages", "jpg")):
        files = sorted((data / "annotated/voc" / kind).glob(f"*.{ending}"))[:20]
        put(path / kind, {file.name: file.read_bytes() for file in files})


def coco(path, data):
    source = data / "annotated/coco"
    put(path / "val2017", {f.name: f.read_bytes() for f in source.glob("*/*.jpg")})
    put(path, {"annotations/instances_val2017.json": next(source.glob("*.json")).read_bytes()})


def frame(count=120, seed=0):
    random = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", "2024-12-31", count).strftime("%Y-%m-%d")
    income = random.integers(20, 90, count)
    columns = {
        "id": np.arange(count) + 1000 * seed,
        "date": days,
        "joined": days,
        "income": income,
        "leak": random.random(count),
    }
    return pd.DataFrame(columns | {"label": np.where(income > 55, "stays", "leaves")})


def table(path, _):
    frame(seed=len(path.name) + int(path.stem == "2024")).to_csv(path, index=False)


def workbook(path, _):
    frame().to_excel(path, sheet_name="2024", index=False)


def messages(path, _):
    random = np.random.default_rng(0)
    words = {"ham": "see you at lunch today mum", "spam": "win a free prize now today"}
    rows = [
        (label, f"{' '.join(random.choice(words[label].split(), 6))} {n}")
        for n, label in enumerate(["ham", "ham", "ham", "spam"] * 50)
    ]
    pd.DataFrame(rows, columns=["label", "message"]).to_csv(path, index=False)


def hub_parquet(path, _):
    cells = [{"bytes": picture(n), "path": None} for n in range(20)]
    kinds = {"image": {"_type": "Image"}, "labels": {"names": ["a", "b"], "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": kinds}})}
    (path / "data").mkdir(parents=True)
    rows = pa.table({"image": cells, "labels": [0, 1] * 10}, metadata=about)
    pq.write_table(rows, path / "data/train-00000-of-00001.parquet")


def tfds_folder(path, _):
    """A version of ours is a TFDS folder too. Without its manifest, it is only that."""
    version = Path(photo_dataset(Path(".beans")).path)
    (path / "beans/1.0.0").mkdir(parents=True)
    for pattern in ("*.tfrecord", "dataset_info.json", "features.json", "*.labels.txt"):
        for file in version.glob(pattern):
            shutil.copy(file, path / "beans/1.0.0")


def records(path, rows, raw_images=False):
    import tensorflow as tf

    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for n in range(rows):
            example = tf.train.Example()
            example.features.feature["label"].int64_list.value.append(n % 2)
            key, image = ("img_raw", bytes(784)) if raw_images else ("image", picture(n))
            example.features.feature[key].bytes_list.value.append(image)
            writer.write(example.SerializeToString())


def record_folder(path, _):
    records(path / "train-0.tfrecord", 40)
    records(path / "test-0.tfrecord", 10)


def tensor_files(path, _):
    import tensorflow as tf

    for name, values in zip(("images", "labels"), vectors(), strict=True):
        with tf.io.TFRecordWriter(str(path.with_name(f"{name}-0"))) as writer:
            for value in values:
                writer.write(tf.io.serialize_tensor(value).numpy())


def my_steps(path, _):
    path.write_text("import shardwright as sw\n\n@sw.step\ndef drop_small(row):\n    return row\n")


def photo_dataset(path, _=None, **options):
    return sw.build(put(Path("photos"), images()), path, size=32, **options)


def two_versions(path, _):
    photo_dataset(path)
    put("photos", images(1, 100))
    sw.refresh(path)


def indexed_dataset(path, _):
    from shardwright._cli import main

    photo_dataset(path, shards=4)
    assert main(["index", str(path)]) == 0


def mistyped_class(path, _):
    sw.build(put("animals", images(classes=("cat", "cta", "dog"))), path, size=32)


def limited_table(path, data):
    table(Path("customers.csv"), data)
    sw.build("customers.csv", path, limit=100, id_column="id")


# Raw inputs, which mean the same on every page.
RAW = {
    "photos": folder_of(images),
    "new-photos": folder_of(lambda: images(1, 200)),
    "dog.jpg": one_photo,
    "photo.jpg": one_photo,
    "flowers.zip": archive_of(lambda: images(under="flowers/")),
    "flower_photos.tgz": archive_of(lambda: images(under="flower_photos/")),
    "all.zip": archive_of(lambda: images(under="train/") | images(2, 100, under="holdout/")),
    "downloads": downloads,
    "labels.csv": image_list,
    "competition": folder_of(competition),
    "shards": web_shards,
    "cifar-10-binary.tar.gz": archive_of(lambda: cifar("data_batch_1.bin", "test_batch.bin", 1)),
    "cifar-100-binary.tar.gz": archive_of(lambda: cifar("train.bin", "test.bin", 2)),
    "mnist": folder_of(mnist),
    "data.npz": npz,
    "folder": npy_folder,
    "scans": tiffs(24, 32),
    "tiles": tiffs(24, 32, 6),
    "scenes": folder_of(scenes),
    "VOC2012": voc,
    "coco": coco,
    "raccoons": real("annotated/csv/images"),
    "exports/boxes.csv": real("annotated/csv/test_labels.csv"),
    "raccoon.record": real("containers/raccoon.record"),
    "train.record": real("containers/raccoon.record"),
    "taxi.gz": real("tfrecords/taxi.gz"),
    "penguins.csv": real("tables/penguins.csv"),
    "orders.csv": table,
    "customers.csv": table,
    "2023.csv": table,
    "2024.csv": table,
    "sales.xlsx": workbook,
    "messages.csv": messages,
    "beans-repo": hub_parquet,
    "~/tensorflow_datasets": tfds_folder,
    "my_steps": lambda path, data: my_steps(path.with_suffix(".py"), data),
}

# What a page takes for granted that the reader has made.
EARLIER = {
    "format.md": {"out": photo_dataset},
    "history.md": {"out": two_versions},
    "inspect.md": {
        "data": record_folder,
        "records": record_folder,
        "a.tfrecord": lambda path, _: records(path, 5),
        "b.tfrecord": lambda path, _: records(path, 5),
        "mnist.tfrecord": lambda path, _: records(path, 5, raw_images=True),
        "images-*": tensor_files,
        "out": indexed_dataset,
    },
    "reading.md": {"out": photo_dataset},
    "records.md": {"flowers": photo_dataset},
    "refresh.md": {"out": two_versions, "customers": limited_table, "pets": mistyped_class},
    "report.md": {"out": two_versions},
    "training.md": {"dataset": photo_dataset},
}


def provide(page, text, data):
    for name, make in (RAW | EARLIER.get(page, {})).items():
        path = Path(os.path.expanduser(name))
        if re.search(rf"(?<![\w./-]){re.escape(name)}(?![\w.-])", text) and not path.exists():
            path.parent.mkdir(exist_ok=True)
            make(path, data)
