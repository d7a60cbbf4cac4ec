"""TFRecord files as a source: ours, TFDS's and anybody's."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from archives.packing import pack
from building import photos, picture, shard_hashes, sizes_of, splits_by_id
from shardwright._cli import main
from shardwright_transforms._records.framing import frame
from shardwright_transforms._records.protos import Example, SequenceExample
from tables.table_reading import read

LISTS = {int: "int64_list", float: "float_list", bytes: "bytes_list"}


def encoded(row):
    example = Example()
    for key, values in row.items():
        values = values if isinstance(values, list) else [values]
        kind = LISTS[type(values[0])] if values else "float_list"
        getattr(example.features.feature[key], kind).value.extend(values)
        getattr(example.features.feature[key], kind).SetInParent()
    return example.SerializeToString()


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = b"".join(frame(row if isinstance(row, bytes) else encoded(row)) for row in rows)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def detection(number, image=None):
    return {
        "image/encoded": image or picture(number),
        "image/format": b"jpg",
        "image/height": 24,
        "image/width": 32,
        "image/filename": b"\xff%d\0" % number,
        "image/object/bbox/xmin": [0.1 * number, float("inf")][: number % 3],
        "image/object/class/label": [1] * (1 + number % 2),
    }


def parsed_by_tensorflow(*paths):
    import tensorflow as tf

    records = tf.data.TFRecordDataset(list(map(str, paths))).as_numpy_iterator()
    examples = map(tf.train.Example.FromString, records)
    return sorted(example.SerializeToString(deterministic=True) for example in examples)


def shards(dataset):
    return sorted(Path(dataset.path).glob("*.tfrecord"))


def test_a_new_split_changes_no_value_and_a_refresh_keeps_it(tmp_path):
    grey, turned, exif = io.BytesIO(), io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.open(io.BytesIO(picture(20))).convert("L").save(grey, "JPEG")
    Image.open(io.BytesIO(picture(21))).save(turned, "JPEG", exif=exif)
    odd = [grey.getvalue(), turned.getvalue(), picture(22, "PNG")]
    rows = [*map(detection, range(7)), *map(detection, range(7, 10), odd)]
    first = write(tmp_path / "src/a.record", rows)
    dataset = sw.build(tmp_path / "src", tmp_path / "out", split="train=0.7,test=0.3", workers=1)
    assert sizes_of(dataset.path) == {"train": 7, "test": 3}
    assert parsed_by_tensorflow(*shards(dataset)) == parsed_by_tensorflow(first)

    before = splits_by_id(dataset.path)
    second = write(tmp_path / "src/b.record", map(detection, range(10, 13)))
    dataset = sw.refresh(tmp_path / "out", workers=1)
    assert before.items() < splits_by_id(dataset.path).items()
    assert parsed_by_tensorflow(*shards(dataset)) == parsed_by_tensorflow(first, second)


def test_our_datasets_are_resharded_and_merged(tmp_path):
    source = photos(tmp_path / "photos", zebra=5, ant=5)
    options = {"workers": 1, "size": 8, "classes": ["zebra", "ant"]}
    one = sw.build(source, tmp_path / "sets/one", **options)
    same = sw.build(tmp_path / "sets/one", tmp_path / "same", workers=1)
    assert (same.schema, same.classes) == (one.schema, one.classes)
    assert shard_hashes(same.path) == shard_hashes(one.path)
    photo = (source / "ant/5.jpg").read_bytes()
    assert np.array_equal(same.preprocess(photo), one.preprocess(photo))

    other = sw.build(photos(tmp_path / "more", 20, ant=2, moth=2), tmp_path / "sets/two", workers=1)
    merged = sw.build(tmp_path / "sets", tmp_path / "merged", size=4, shards=1, workers=1)
    assert list(merged.classes) == ["zebra", "ant", "moth"]
    assert splits_by_id(merged.path) == {
        f"{name}/{key}": split
        for name, dataset in (("one", one), ("two", other))
        for key, split in splits_by_id(dataset.path).items()
    }
    for row in merged.records("train"):
        assert row["image"].shape == (4, 4, 3)
        assert merged.classes[row["label"]].encode() in bytes(np.asarray(row["source_id"]).item())

    as_table = read(tmp_path / "sets/one/v0001/index/train*", source_type="table")
    assert "offset" in as_table.dtypes
    assert set(read(tmp_path / "sets/one/v0001/test-*")["split"]) == {"test"}
    assert set(read(tmp_path / "sets/one", split="train=0.5,test=0.5")["split"]) == {None}
    assert len(read(tmp_path / "sets/t*")["id"]) == 4


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"record": "tensor"}])
def test_a_dataset_of_a_table_gives_its_examples(tmp_path, options):
    rows = [f"{n or ''},word{n % 3},{n}.5" for n in range(12)]
    (tmp_path / "a.csv").write_text("\n".join(["n,word,target", *rows]))
    one = sw.build(tmp_path / "a.csv", tmp_path / "one", workers=1, **options)
    two = sw.build(tmp_path / "one", tmp_path / "two", shards=1, workers=1, **options)
    assert two.schema == one.schema
    for split in one.splits:
        assert sorted(map(repr, two.records(split))) == sorted(map(repr, one.records(split)))


def test_resizing_updates_the_keys_that_describe_the_image(tmp_path):
    path = write(tmp_path / "a.record", map(detection, range(3)))
    values = read(path, size=8, fit="inside", encoding="png").values
    assert [values[f"image/{key}"][0] for key in ("height", "width", "format")] == [6, 8, "png"]
    with pytest.raises(sw.UsageError, match="--fit stretch"):
        read(path, size=8, fit="crop")


def test_class_ids_names_and_splits_of_plain_files(tmp_path):
    def row(number, name):
        return {"x": [0.5, 1.0], "image/class/label": number, "image/class/text": name}

    write(tmp_path / "train-0.tfrec.gz", [row(2, b"ant"), row(1, b"zebra"), b"junk"])
    write(tmp_path / "test-0.tfrec", [row(-1, b"")])
    found = read(tmp_path)
    assert found.layout.classes == ("0", "zebra", "ant")
    assert found["label"] == [None, "ant", "zebra"]
    assert found["split"] == ["test", "train", "train"]
    assert found.rejects["train-0.tfrec.gz:2"][0] == "not-an-example"


@pytest.mark.parametrize("labels", [[-1, 1], [b"cat", b"dog"]])
def test_a_label_that_would_be_renumbered_has_to_be_asked_for(tmp_path, labels):
    path = write(tmp_path / "a.tfrecord", [{"x": 1.0, "label": label} for label in labels])
    assert "--label-column" in read(path).warnings
    assert read(path, label_column="label")["label"] in (["-1", "1"], ["cat", "dog"])


def test_what_cannot_be_read_stops_with_its_cause(tmp_path):
    mixed = write(tmp_path / "mixed.tfrecord", [{"x": 1, "y": 1}, {"x": 2, "y": b"a"}])
    with pytest.raises(sw.DataError, match="--drop-columns 'y'"):
        read(mixed)
    assert read(mixed, drop_columns="y").values == {"x": [1, 2]}
    mixed.write_bytes(mixed.read_bytes()[:-3])
    with pytest.raises(sw.DataError, match=r"record 1 .* download"):
        read(mixed)
    sequence = SequenceExample()
    sequence.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(1)
    with pytest.raises(sw.DataError, match="sequence example"):
        read(write(tmp_path / "steps.tfrecord", [sequence.SerializeToString()]))


def test_a_missing_shard_is_a_doubt(tmp_path):
    write(tmp_path / "part-00000-of-00002", [{"x": 1}])
    assert "lacks 1 of its 2 files" in read(tmp_path).layout.doubts[0]


def test_records_beside_a_table_leave_it_the_source(tmp_path):
    write(tmp_path / "a.tfrecord", [{"x": 1}])
    (tmp_path / "a.csv").write_text("z,label\n3,a\n")
    assert read(tmp_path).values == {"z": [3]}
    assert read(tmp_path, source_type="records").values == {"x": [1]}


@pytest.fixture
def tfds_folder(tmp_path):
    import tensorflow_datasets as tfds

    features = tfds.features.FeaturesDict(
        {
            "image": tfds.features.Image(shape=(8, 8, 1)),
            "kind": tfds.features.ClassLabel(names=["zebra", "ant"]),
            "corners": tfds.features.Tensor(shape=(2, 2), dtype=np.int32),
        }
    )
    folder = tmp_path / "pets/1.0.0"
    for split, count in (("train", 8), ("test", 4)):
        pixels = np.random.default_rng(count).integers(0, 256, (count, 8, 8, 1), np.uint8)
        rows = [
            {"image": image, "kind": n % 2, "corners": np.full((2, 2), n, np.int32)}
            for n, image in enumerate(pixels)
        ]
        path = folder / f"pets-{split}.tfrecord-00000-of-00001"
        write(path, map(features.serialize_example, rows))
    features.save_config(folder)
    keys = {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "kind"}]}}
    info = {"name": "pets", "splits": [{"name": "train"}, {"name": "test"}], "supervisedKeys": keys}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    return folder


@pytest.mark.slow
def test_a_tfds_folder_needs_no_option(tmp_path, tfds_folder):
    dataset = sw.build(tfds_folder.parent, tmp_path / "out", workers=1)
    assert list(dataset.classes) == ["zebra", "ant"]
    assert sizes_of(dataset.path) == {"train": 8, "test": 4}
    assert [feature.name for feature in dataset.schema.inputs] == ["image"]
    assert (dataset.schema["corners"].dtype, dataset.schema["corners"].shape) == ("int32", (2, 2))
    originals = tfds_folder.glob("*.tfrecord-*")
    assert parsed_by_tensorflow(*shards(dataset)) == parsed_by_tensorflow(*originals)


@pytest.mark.slow
def test_train_and_report_take_a_tfds_folder(tmp_path, tfds_folder):
    sw.report(tfds_folder.parent, tmp_path / "page.html")
    assert "zebra" in (tmp_path / "page.html").read_text()
    assert main(["train", str(tfds_folder), "--out", str(tmp_path / "run"), "--steps", "2"]) == 0
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert list(metrics["test"]["per_class"]) == ["zebra", "ant"]
    assert sw.train(tfds_folder, tmp_path / "run", steps=2) == metrics


@pytest.mark.slow
def test_a_dataset_of_grey_arrays_is_resized(tmp_path):
    grey = np.arange(6, dtype=np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    sw.build((grey, np.arange(6) % 2), tmp_path / "one", split="none", workers=1)
    smaller = sw.build(tmp_path / "one", tmp_path / "two", size=4, workers=1)
    found = sorted(row["x"].tolist() for row in smaller.records("train"))
    assert found == grey[:, :4, :4, None].tolist()


@pytest.mark.parametrize("archive", ["a.zip", "a.tar", "a.tar.gz"])
@pytest.mark.parametrize("names", [["train.tfrecord", "test.tfrecord.gz"], ["one.record"]])
def test_records_in_an_archive_read_like_their_folder(tmp_path, archive, names):
    for number, name in enumerate(names):
        write(tmp_path / "src" / name, [{"x": 9 * number + n, "label": n % 2} for n in range(4)])
    files = {f"set/{name}": (tmp_path / "src" / name).read_bytes() for name in names}
    plain, packed = read(tmp_path / "src"), read(pack(tmp_path / archive, files))
    assert len(plain.references) == 4 * len(names)
    assert (packed.values, packed.references) == (plain.values, plain.references)


@pytest.mark.slow
def test_a_tfds_folder_and_a_dataset_in_archives(tmp_path, tfds_folder):
    def packed(folder, name):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        return pack(tmp_path / name, {str(p.relative_to(tmp_path)): p.read_bytes() for p in paths})

    dataset = sw.build(packed(tfds_folder, "pets.tar.gz"), tmp_path / "out", workers=1)
    assert (list(dataset.classes), sizes_of(dataset.path)) == (
        ["zebra", "ant"],
        {"train": 8, "test": 4},
    )
    again, plain = read(packed(tmp_path / "out", "out.zip")), read(tmp_path / "out")
    assert (again.references, again.layout.classes) == (plain.references, ("zebra", "ant"))


@pytest.mark.slow
def test_a_model_of_a_resharded_table_predicts_on_a_table(tmp_path):
    rows = [f"{n or ''};word{n % 3};{n},5;{'ab'[n % 2]}" for n in range(20)]
    (tmp_path / "a.csv").write_text("\n".join(["n;word;size;kind", *rows]))
    (tmp_path / "new.csv").write_text("size;n\n3,5;3\n1,5;\n")
    sw.build(tmp_path / "a.csv", tmp_path / "one", label_column="kind", split="none", workers=1)
    sw.build(tmp_path / "one", tmp_path / "two", shards=2, drop_columns="word", workers=1)
    sw.train(tmp_path / "two", tmp_path / "run", steps=2)
    numbers = [int(row["n"]) for row in sw.open(tmp_path / "two").records("train")]
    stored = sw.predict(tmp_path / "run", split="train")[numbers.index(3)]
    three, gap = sw.predict(tmp_path / "run", tmp_path / "new.csv")
    assert three["score"] == pytest.approx(stored["score"], abs=1e-6)
    assert (three["prediction"], gap["id"]) == (stored["prediction"], "new.csv:3")
    assert gap["prediction"] in ("a", "b")
