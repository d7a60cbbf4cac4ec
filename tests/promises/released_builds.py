"""Small seeded builds and refreshes, whose results release b4900d6 left in released_shards.json.

A scenario makes its own source, and yields each version that it publishes.

To record a new scenario, check out that release into a folder RELEASE, and run from this checkout:

    PYTHONPATH=RELEASE/pipeline:RELEASE/transforms:tests \\
        python -m promises.released_builds [--data FOLDER] [SCENARIO ...]

Without names it records them all. `--data` is the folder with flowers/ and mnist/. Never record
with later code: the file says what the release did.
"""

import argparse
import fcntl
import hashlib
import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import shardwright as sw
from building import manifest_of, splits_by_id
from promises import make_refreshable_datasets as stored
from promises.released_sources import (
    ANIMALS,
    class_folders,
    floats,
    manifest_rows,
    noise,
    picture,
    pictures,
    put,
    rows,
    write_csv,
    write_idx,
    write_jsonl,
    write_npy,
    write_npz,
)

RECORDED = Path(__file__).with_name("released_shards.json")
RECIPES = Path(__file__).resolve().parents[2] / "examples"

SCENARIOS = {}
USE_CODECS = set()
USE_REAL_DATA = set()


def scenario(codecs=False, real_data=False):
    """With `codecs`, the bytes depend on the image and compression libraries."""

    def register(function):
        SCENARIOS[function.__name__] = function
        if codecs:
            USE_CODECS.add(function.__name__)
        if real_data:
            USE_REAL_DATA.add(function.__name__)
        return function

    return register


class Workspace:
    """A scenario's folder. Each `build` starts a new dataset, which `refresh` continues."""

    def __init__(self, folder, data):
        self.folder, self.source, self.data = folder, folder / "source", data
        self.dataset = None

    def build(self, source=None, **options):
        self.dataset = Path(tempfile.mkdtemp(dir=self.folder))
        return self.build_again(self.source if source is None else source, **options)

    def build_again(self, source, workers=1, **options):
        return sw.build(source, self.dataset, workers=workers, **options)

    def refresh(self, workers=1, **options):
        return sw.refresh(self.dataset, workers=workers, **options)

    def files_in(self, split):
        names = sorted(name for name, its in splits_by_id(self.dataset).items() if its == split)
        return [self.source / name for name in names]


# Image files


@scenario(codecs=True)
def image_encodings(work):
    class_folders(work.source)
    pictures(work.source, ["cat/a.png", "dog/b.png"], "PNG")
    yield work.build()
    yield work.build(size=16, quality=80)
    yield work.build(size=16, encoding="png")
    yield work.build(encoding="raw")
    yield work.build(encoding="original")


@scenario(codecs=True)
def image_fits_and_channels(work):
    class_folders(work.source, 12)
    yield work.build(size="12x20", fit="crop", filter="bicubic", channels=1)
    yield work.build(size=14, fit="pad", filter="lanczos", channels=4)
    yield work.build(size=14, fit="inside", filter="nearest", encoding="raw")


@scenario(codecs=True)
def image_formats_and_modes(work):
    class_folders(work.source, 12)
    turned = Image.Exif()
    turned[274] = 6
    files = {
        "cat/turned.jpg": picture(1, exif=turned),
        "cat/grey.jpg": picture(2, mode="L"),
        "cat/cmyk.jpg": picture(3, mode="CMYK"),
        "cat/large.jpg": picture(4, zoom=60, progressive=True),
        "dog/alpha.png": picture(5, "PNG", "RGBA"),
        "dog/a.gif": picture(6, "GIF", "L"),
        "emu/a.bmp": picture(7, "BMP"),
        "emu/a.tiff": picture(8, "TIFF"),
        "emu/a.webp": picture(9, "WEBP", lossless=True),
        "emu/notes.txt": b"ignored",
    }
    for name, content in files.items():
        put(work.source / name, content)
    yield work.build()
    yield work.build(size=16)


@scenario(codecs=True)
def pixel_layouts(work):
    class_folders(work.source, 12)
    scaled = {"dtype": "float32", "scale": True}
    yield work.build(size=10, filter="tf-bilinear", features={"image": scaled})
    yield work.build(size=6, features={"image": {"encoding": "list"}})
    yield work.build(features={"image": {"encoding": "list", "dtype": "float32", "key": "px"}})
    yield work.build(size=6, features={"image": {"encoding": "tensor"}}, one_hot=False)


@scenario(codecs=True)
def dropped_image(work):
    table = manifest_rows(work.source, 24)
    listed = write_csv(work.source / "labels.csv", table)
    yield work.build(listed, columns=["weight"], features={"image": {"drop": True}})
    write_csv(listed, table[2:] + manifest_rows(work.source, 6, 24))
    yield work.refresh()


@scenario(codecs=True)
def jpeg_and_png_around_half(work):
    class_folders(work.source, 10)
    class_folders(work.source, 9, 10, kind="PNG")
    yield work.build(size=12)
    class_folders(work.source, 1, 19, kind="PNG")
    yield work.build(size=12)
    class_folders(work.source, 1, 20, kind="PNG")
    yield work.build()
    class_folders(work.source, 9, 21)
    yield work.refresh()  # most are JPEG now, and the dataset stays PNG


@scenario(codecs=True)
def png_files_named_jpg(work):
    class_folders(work.source, 6)
    pictures(work.source, [f"{ANIMALS[n % 3]}/p{n}.jpg" for n in range(14)], "PNG")
    yield work.build()
    yield work.build(size=12, workers=2)


@scenario(codecs=True)
def files_without_an_ending(work):
    class_folders(work.source, 5, kind="PNG")
    pictures(work.source, [f"{ANIMALS[n % 3]}/p{n}" for n in range(15)])
    yield work.build(size=12)


@scenario(codecs=True)
def identical_jpegs_around_half(work):
    """Most files are JPEG, but most distinct ones are PNG."""
    class_folders(work.source, 8, kind="PNG")
    for n in range(12):
        put(work.source / f"cat/copy{n}.jpg", picture(n % 3))
    yield work.build(size=12)
    yield work.build(size=12, duplicates="drop")


@scenario(codecs=True)
def split_folders(work):
    for start, (split, count) in enumerate({"train": 24, "val": 6, "test": 6}.items()):
        class_folders(work.source / split, count, 100 * start)
    yield work.build(size=12)
    yield work.build(size=12, split="none")
    shutil.rmtree(work.source / "val")
    yield work.build(size=12, split="validation=5")
    (work.source / "test/cat/200.jpg").rename(work.source / "train/cat/200.jpg")
    class_folders(work.source / "train", 6, 300)
    yield work.refresh()


@scenario(codecs=True)
def labels_in_names(work):
    pictures(work.source, [f"{ANIMALS[n % 3]}.{n}.jpg" for n in range(24)])
    yield work.build(size=12)
    yield work.build(size=12, unlabelled=True)


@scenario(codecs=True)
def numbers_in_names(work):
    pictures(work.source, [f"{n}_{n % 3 * 4 + 2}.jpg" for n in range(24)])
    yield work.build(size=12, label_pattern=r"_(\d+)\.", task="regress")
    yield work.build(size=12, label_pattern=r"_(\d+)\.", label_as_id=True)


@scenario(codecs=True)
def several_labels_in_names(work):
    labels = ["cat", "cat+dog", "dog+emu", "cat", "fox+cat+dog"]
    pictures(work.source, [f"{n}_{labels[n % 5]}.jpg" for n in range(32)])
    yield work.build(size=12, label_pattern=r"_(.+)\.", task="multilabel")
    pictures(work.source, [f"{n}_ant+dog.jpg" for n in range(32, 36)])
    yield work.refresh()


@scenario(codecs=True)
def added_unlabelled_split(work):
    class_folders(work.source)
    extra = pictures(work.folder / "extra", [f"{n}.jpg" for n in range(7)])
    yield work.build(size=12, add_split={"test": extra})


@scenario(codecs=True)
def shards_and_seeds(work):
    class_folders(work.source, 41)
    yield work.build(shards=3, seed=7)
    yield work.build(shard_size=5000, split="train=rest,validation=7,test=4")
    yield work.build(shuffle=False, shards=2, compression="gzip")
    class_folders(work.source, 5, 41)
    yield work.refresh()


@scenario(codecs=True)
def many_images_on_two_workers(work):
    class_folders(work.source, 700)
    yield work.build(size=8, shards=3, workers=2)
    for path in work.files_in("test")[::7]:
        path.unlink()
    class_folders(work.source, 90, 700)
    yield work.refresh(workers=2)
    yield work.build(size=8, shuffle=False, workers=2)


@scenario(codecs=True)
def closed_classes(work):
    class_folders(work.source)
    yield work.build(size=12, classes=["emu", "yak", "cat"], max_rejects="50%")
    yield work.refresh(classes=["emu", "yak", "cat", "dog"])


@scenario(codecs=True)
def fewer_images_than_classes_need(work):
    class_folders(work.source, 7, classes="abcdef")
    yield work.build(size=8)


@scenario(codecs=True)
def duplicate_images(work):
    class_folders(work.source)
    for n in range(14):  # sets of three or four, with conflicting labels
        put(work.source / f"{ANIMALS[n % 3]}/copy{n}.jpg", picture(n % 4))
    for duplicates in ("ignore", "drop", "together"):
        yield work.build(size=12, duplicates=duplicates)
    for n, path in enumerate(work.files_in("test")):
        shutil.copy(path, work.source / f"dog/again{n}.jpg")
    (work.source / "cat/copy0.jpg").unlink()
    yield work.refresh()
    yield work.refresh(duplicates="drop", max_loss="100%")


@scenario(codecs=True)
def duplicates_across_given_splits(work):
    class_folders(work.source / "train", 24)
    class_folders(work.source / "test", 6, 100)
    for n in range(5):
        for place in ("train/cat/a", "train/cat/b", f"test/{ANIMALS[n % 2]}/c"):
            put(work.source / f"{place}{n}.jpg", picture(n))
    yield work.build(size=12, split="validation=0.3")
    yield work.build(size=12, duplicates="drop")


@scenario(codecs=True)
def grouped_images(work):
    def visits(numbers):
        return [f"{ANIMALS[n % 3]}/patient{n * n % 23}_{n}.jpg" for n in numbers]

    pictures(work.source, [*visits(range(48)), "cat/alone.jpg", "dog/alone.jpg"])
    for n, name in enumerate(["patient1", "patient4", "patient4", "patient9", "patient2", "x"]):
        put(work.source / f"cat/{name}_copy{n}.jpg", picture(n // 2))
    yield work.build(size=12, group_by=r"(patient\d+)", duplicates="ignore")
    yield work.build(size=12, group_by=r"(patient\d+)")
    pictures(work.source, [*visits(range(48, 56)), *(f"dog/patient9{n}_0.jpg" for n in range(5))])
    yield work.refresh()


@scenario(codecs=True)
def image_history(work):
    class_folders(work.source, 50)
    yield work.build(size=12, shards=2)
    class_folders(work.source, 11, 50)
    yield work.refresh()
    renamed, relabelled, edited, deleted, *_ = work.files_in("test")
    renamed.rename(renamed.with_stem("renamed"))
    relabelled.rename(work.source / "emu/relabelled.jpg")
    put(edited, picture("edited"))
    content = deleted.read_bytes()
    deleted.unlink()
    yield work.refresh(workers=2)
    class_folders(work.source, 9, 61, ["ant", "cat"])
    yield work.refresh()
    put(deleted.with_stem("restored"), content)
    one, other = work.files_in("train")[-1], work.files_in("validation")[0]
    contents = one.read_bytes(), other.read_bytes()
    put(one, contents[1])
    put(other, contents[0])
    yield work.refresh()


@scenario(codecs=True)
def new_image_options(work):
    class_folders(work.source)
    yield work.build(size=12)
    class_folders(work.source, 5, 30)
    yield work.refresh(size=16, encoding="png")
    yield work.refresh(one_hot=False, shards=2, features={"image": {"key": "picture"}})
    work.files_in("test")[0].unlink()
    yield work.refresh(resplit=True, seed=3, split="train=0.5,test=0.5")


@scenario(codecs=True)
def compressed_history(work):
    class_folders(work.source)
    yield work.build(size=12, compression="gzip", shards=2)
    class_folders(work.source, 5, 30)
    yield work.refresh()
    class_folders(work.source, 3, 35, ["ant"])
    yield work.refresh(compression="zlib")


@scenario(codecs=True)
def tensor_history(work):
    class_folders(work.source)
    yield work.build(size=8, record="tensor", shards=2)
    class_folders(work.source, 5, 30)
    work.files_in("train")[0].unlink()
    yield work.refresh()
    class_folders(work.source, 3, 35, ["ant"])
    yield work.refresh()


# Image manifests


@scenario(codecs=True)
def manifest_history(work):
    table = manifest_rows(work.source, 40)
    listed = write_csv(work.source / "labels.csv", table)
    yield work.build(listed, size=12)
    table[0]["note"], table[1]["label"] = "another note", "ant"
    put(work.source / table[2]["path"], picture("edited"))
    write_csv(listed, manifest_rows(work.source, 6, 40) + table[:-3][::-1])
    yield work.refresh()
    write_csv(listed, table + manifest_rows(work.source, 6, 40))
    yield work.refresh(workers=2)


@scenario(codecs=True)
def manifest_options(work):
    table = [row | {"site": f"s{row['n'] % 9}"} for row in manifest_rows(work.source, 40)]
    listed = write_csv(work.source / "labels.csv", [*table[::-1], table[0] | {"n": 99}])
    yield work.build(listed, size=12, group_by="site", columns=["weight"])
    yield work.build(
        listed, size=12, shuffle=False, label_column="n", task="regress", drop_columns=["label"]
    )
    yield work.build(listed, size=12, id_column="n", max_rejects="10%")


@scenario(codecs=True)
def manifest_with_an_unlisted_test_folder(work):
    table = [{"file": f"{n}.jpg", "label": ANIMALS[n % 3]} for n in range(21)]
    pictures(work.source, [f"train/{row['file']}" for row in table])
    pictures(work.source, [f"test/{n}.jpg" for n in range(5)])
    write_csv(work.source / "labels.csv", table)
    yield work.build(size=12, split="validation=0.2")


# Tables


@scenario(codecs=True)
def csv_options(work):
    table = write_csv(work.source / "table.csv", rows(120))
    yield work.build(table)
    yield work.build(table, seed=5, shard_size=4000, one_hot=False, compression="gzip")
    yield work.build(table, shuffle=False, split="train=70,test=rest", shards=3)
    yield work.build(
        table, label_column="weight", drop_columns=["label"], max_rejects="20%", record="tensor"
    )


@scenario()
def split_tables(work):
    write_csv(work.source / "train.csv", rows(60))
    unlabelled = [{k: v for k, v in row.items() if k != "label"} for row in rows(12, 55)]
    write_csv(work.source / "test.csv", unlabelled)
    yield work.build(split="validation=10")
    yield work.build(id_column="n")
    table = [row | {"split": ("train", "val", "train", "test")[row["n"] % 4]} for row in rows(40)]
    marked = write_csv(work.folder / "marked.csv", table)
    yield work.build(marked)
    yield work.build(marked, split="none")


@scenario()
def json_lines(work):
    table = [
        row | {"tokens": [*range(n % 5)], "home": {"x": n / 4}, "label": [*ANIMALS[n % 2 : n % 4]]}
        for n, row in enumerate(rows(60))
    ]
    yield work.build(write_jsonl(work.source / "table.jsonl", table))


@scenario()
def parquet_files(work):
    for year in (2023, 2024):
        table = pa.Table.from_pylist(rows(40, year))
        table = table.append_column("vector", pa.array(floats(year, 40, 3).tolist()))
        (work.source / f"year={year}").mkdir(parents=True)
        pq.write_table(table, work.source / f"year={year}/part.parquet", row_group_size=16)
    yield work.build(types={"weight": "float64"}, workers=2)


@scenario()
def data_frame(work):
    yield work.build(pd.DataFrame(rows(60)))
    yield work.build_again(pd.DataFrame(rows(70, 5)))


@scenario()
def duplicate_rows(work):
    copies = [row | {"label": ANIMALS[n % 3]} for n, row in enumerate(rows(10) * 2)]
    table = write_csv(work.source / "table.csv", rows(80) + copies)
    for duplicates in ("ignore", "drop", "together"):
        yield work.build(table, duplicates=duplicates)
    write_csv(table, copies[4:] + rows(90) + rows(5, 40))
    yield work.refresh()


@scenario()
def few_distinct_rows(work):
    table = [{"a": n % 2, "b": n % 3, "label": ANIMALS[n % 5 % 3]} for n in range(130)]
    yield work.build(write_csv(work.source / "table.csv", table[:100]))
    write_csv(work.source / "table.csv", table[7:])
    yield work.refresh()


@scenario()
def table_history_without_ids(work):
    table = rows(100)
    path = write_csv(work.source / "table.csv", table)
    yield work.build(path)
    table[0]["note"], table[1]["label"] = "edited", "ant"
    write_csv(path, rows(20, 100) + table[:85][::-1])
    yield work.refresh()
    write_csv(path, table + rows(20, 100))
    yield work.refresh()
    yield work.refresh(resplit=True)


@scenario()
def table_history_with_ids(work):
    table = rows(100)
    repeats = [row | {"note": "repeated id"} for row in table[10:13]]
    path = write_csv(work.source / "table.csv", repeats[:1] + table + repeats[1:])
    yield work.build(path, id_column="n")
    table[0]["note"], table[1]["label"], table[2]["n"] = "edited", "ant", 1000
    write_csv(path, rows(20, 100) + table[:85][::-1])
    yield work.refresh()
    table[90]["note"] = "edited while it was deleted"
    write_csv(path, table + rows(20, 100))
    yield work.refresh()


@scenario()
def grouped_rows(work):
    table = [
        row | {"site": f"s{n * n % 61}" if n % 13 else None} for n, row in enumerate(rows(180))
    ]
    links = [row | {"site": f"s{n}"} for n, row in enumerate(table[:6])]
    # One row in 20 groups: too many to be dealt as one.
    links += [table[50] | {"site": f"t{n}"} for n in range(20)]
    path = write_csv(work.source / "table.csv", table[:150] + links)
    yield work.build(path, group_by="site")
    write_csv(path, table[10:] + links + [row | {"site": "new"} for row in rows(6, 200)])
    yield work.refresh()


@scenario()
def many_rows_on_two_workers(work):
    """Enough rows to be divided among the workers, and more groups than are placed one by one."""
    table = [row | {"site": row["n"] * 7 % 9001} for row in rows(36_000)]
    path = write_csv(work.source / "table.csv", table[:34_000] + table[:500])
    yield work.build(path, shuffle=False, shards=3, workers=2)
    yield work.build(path, group_by="site", workers=2)
    yield work.build(path, shard_size=1_000_000, workers=2)
    write_csv(path, table[1000:])
    yield work.refresh(workers=2)


@scenario(codecs=True)
def pixel_columns_as_png(work):
    packed = {"columns": ["pixel*"], "dtype": "uint8", "shape": [4, 4], "encoding": "png"}
    yield work.build(pixel_table(work), features={"image": packed})


def pixel_table(work):
    table = [
        {"label": n % 4 * 2} | {f"pixel{i}": value for i, value in enumerate(values)}
        for n, values in enumerate(noise("pixels", 40, 16).tolist())
    ]
    return write_csv(work.source / "digits.csv", table)


# Arrays


@scenario()
def stacked_arrays(work):
    write_npy(work.source, {"X": floats(1, 60, 5), "y": noise(2, 60) % 3 * 4 + 1})
    yield work.build()
    yield work.build(label_as_id=True, record="tensor")
    arrays = {"x_train": noise(3, 40, 8, 8, 3), "y_train": np.eye(4)[noise(4, 40) % 4]}
    arrays |= {"x_test": noise(5, 9, 8, 8, 3), "y_test": np.eye(4)[noise(6, 9) % 4]}
    yield work.build(write_npz(work.folder / "split.npz", **arrays), split="validation=8")


@scenario()
def arrays_in_memory(work):
    inputs = {"a": np.asfortranarray(floats(1, 50, 2, 3)), "b": noise(2, 50, 2, dtype=">i4")}
    yield work.build((inputs, floats(3, 50)))
    yield work.build((floats(4, 50, 3), noise(5, 50, 4) % 2))


@scenario(codecs=True)
def arrays_as_images(work):
    path = write_npz(work.source / "a.npz", x=noise(1, 30, 10, 12, 3), y=noise(2, 30) % 3)
    yield work.build(path, channels=1)
    yield work.build(path, encoding="png")
    yield work.build(path, size=8, encoding="jpeg")
    yield work.build(path, size=6, filter="tf-bilinear", features={"x": {"scale": True}})


@scenario(codecs=True)
def resized_array_history(work):
    x, y = noise(1, 60, 10, 12, 3), noise(2, 60) % 3
    yield work.build(write_npy(work.source, {"x": x[:40], "y": y[:40]}), size=8)
    y[10] = (y[10] + 1) % 3
    write_npy(work.source, {"x": x[4:50][::-1], "y": y[4:50][::-1]})
    yield work.refresh()
    y[55:] = 7
    write_npy(work.source, {"x": x, "y": y})
    yield work.refresh()
    yield work.refresh(size=6)


def large_stack(work, start):
    """Over 16 MiB in rows of over 4 KiB, which are read in place. Two rows are identical."""
    x, y = noise("large", 360, 128, 128, 3).copy(), noise("large labels", 360) % 3
    x[21] = x[20]
    return write_npy(work.source, {"x": x[start : start + 350], "y": y[start : start + 350]})


@scenario()
def large_arrays(work):
    yield work.build(large_stack(work, 0), shard_size="4MiB", workers=2)
    large_stack(work, 10)
    yield work.refresh()


@scenario(codecs=True)
def large_arrays_resized(work):
    yield work.build(large_stack(work, 0), size=16)


@scenario()
def an_array_in_each_file(work):
    files = {f"{ANIMALS[n % 3]}/{n}": floats(n, 2 + n % 3, 4) for n in range(36)}
    yield work.build(write_npy(work.source, dict([*files.items()][:30])))
    write_npy(work.source, files | {"cat/0": floats("edited", 2, 4)})
    (work.source / "dog/1.npy").rename(work.source / "emu/1.npy")
    yield work.refresh()
    pairs = {
        f"{kind}/{n}": noise((kind, n), 8, 8) for kind in ("images", "masks") for n in range(24)
    }
    yield work.build(write_npy(work.folder / "pairs", pairs))


@scenario()
def ragged_arrays(work):
    labels = [n % 2 for n in range(30)]
    yield work.build(([noise(n, n % 6).astype(np.int64) for n in range(30)], labels))
    yield work.build(([floats(n, 1 + n % 3, 1 + n % 4) for n in range(30)], labels))


@scenario()
def idx_files(work):
    write_idx(work.source, train=80, t10k=20)
    yield work.build()
    yield work.build(split="none", shuffle=False)


# The recipes in examples/


@scenario()
def recipe_csv_pixels(work):
    yield work.build(pixel_table(work), recipe=RECIPES / "csv-pixels.toml")


@scenario()
def recipe_dense_targets(work):
    write_npy(work.source, {"data": floats(1, 1050, 2, 3), "label": floats(2, 1050, 2, 3)})
    yield work.build(recipe=RECIPES / "dense-targets.toml")


@scenario()
def recipe_fixed_vectors(work):
    path = write_npz(work.source / "a.npz", X=floats(1, 31, 6), y=noise(2, 31) % 5)
    yield work.build(path, recipe=RECIPES / "fixed-vectors.toml")


@scenario()
def recipe_mnist(work):
    yield work.build(write_idx(work.source, train=5200, t10k=30), recipe=RECIPES / "mnist.toml")


@scenario(codecs=True)
def recipe_paired_tensors(work):
    pictures(work.source, [f"{word}_{n}.jpg" for word in ("dis", "undis") for n in range(5)])
    yield work.build(recipe=RECIPES / "paired-tensors.toml")


@scenario(codecs=True)
def recipe_raw_image(work):
    path = put(work.source / "photo.jpg", picture(1))
    yield work.build(path, recipe=RECIPES / "raw-image.toml", label_value="7")


# Datasets that the release stored, and real files


@scenario(codecs=True)
def stored_datasets_with_additions(work):
    stored.restore_deleted_photo(stored.unpack(work.folder))
    for kind, source in stored.SOURCES.items():
        stored.add_examples(work.folder, kind)
        work.dataset = work.folder / kind
        yield work.refresh(source=work.folder / source)


@scenario(codecs=True, real_data=True)
def flowers(work):
    yield work.build(shutil.copytree(work.data / "flowers", work.source), size=224, workers=2)


@scenario(real_data=True)
def mnist(work):
    shutil.copytree(work.data / "mnist", work.source)
    yield work.build(recipe=RECIPES / "mnist.toml", workers=2)


# Running and recording


def temporary_folder_hash():
    return hashlib.sha256(tempfile.gettempdir().encode()).hexdigest()[:16]


@contextmanager
def fixed_folder(name):
    """The same path in every run, since a manifest's digest covers the source's path."""
    folder = Path(tempfile.gettempdir(), "shardwright-released-builds", name)
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another checkout may be running the same scenario
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def describe(dataset):
    shards, manifest = hashlib.sha256(), manifest_of(dataset)
    for path in sorted(Path(dataset.path).glob("*.tfrecord*")):
        shards.update(f"{path.name} {path.stat().st_size}\n".encode() + path.read_bytes())
    return {
        "version": dataset.version,
        "classes": list(dataset.classes),
        "splits": {name: split.examples for name, split in dataset.splits.items()},
        "changes": manifest["changes"],
        "rejects": manifest["rejects"],
        "shards": shards.hexdigest(),
        "digest": manifest["digest"],
    }


def run(name, data=None):
    """A description of each version that the scenario publishes."""
    with fixed_folder(name) as folder:
        return [describe(dataset) for dataset in SCENARIOS[name](Workspace(folder, data))]


def installed_libraries():
    """What a manifest made here lists, other than Shardwright itself."""
    with tempfile.TemporaryDirectory() as folder:
        built = sw.build(floats(0, 2, 2), folder, split="none", workers=1)
        return {k: v for k, v in manifest_of(built)["libraries"].items() if k != "shardwright"}


def main():
    parser = argparse.ArgumentParser(description="Record scenarios with the release's code.")
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if Path(sw.__file__).resolve().is_relative_to(RECIPES.parent):
        parser.error("This is the checkout's own code. Put the release first on PYTHONPATH.")
    if not arguments.data and USE_REAL_DATA & {*arguments.scenarios}:
        parser.error("The flowers and MNIST need --data.")
    setting = {"libraries": installed_libraries(), "temporary_folder": temporary_folder_hash()}
    recorded = json.loads(RECORDED.read_text()) if RECORDED.exists() else setting | {"builds": {}}
    if any(recorded[key] != value for key, value in setting.items()):
        parser.error(f"The libraries or the temporary folder differ from those in {RECORDED.name}.")
    for name in arguments.scenarios:
        recorded["builds"][name] = run(name, arguments.data)
        RECORDED.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
