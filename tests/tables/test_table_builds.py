"""Whole builds of tables and manifests."""

import csv
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from building import manifest_of, picture, put, rejects_of, shard_hashes, sizes_of
from shardwright._cli import main


def records_of(dataset):
    dataset = sw.open(dataset)
    return [(split, record) for split in dataset.splits for record in dataset.records(split)]


def test_penguins(data, tmp_path):
    source = data / "tables/penguins_raw.csv"
    assert main(["build", str(source), str(tmp_path / "out"), "--label-column", "Species"]) == 0
    classes = sw.open(tmp_path / "out").classes
    assert (sum(sizes_of(tmp_path / "out").values()), len(classes)) == (344, 3)
    stored = {(r["studyName"], r["Individual ID"]): r for _, r in records_of(tmp_path / "out")}
    with source.open(newline="") as file:
        for row in csv.DictReader(file):
            record = stored[row["studyName"].encode(), row["Individual ID"].encode()]
            mass = row["Body Mass (g)"]
            assert classes[record["label"]] == row["Species"]
            assert record["Date Egg"].decode() == row["Date Egg"]
            assert record["Body Mass (g)"] == (0 if mass == "NA" else int(mass))
            assert record["Body Mass (g)_missing"] == (mass == "NA")


def test_columns_packed_as_an_image(data, tmp_path):
    image = {"columns": ["pixel*"], "dtype": "uint8", "shape": [28, 28], "encoding": "png"}
    source = data / "tables/digits.csv"
    built = sw.build(source, tmp_path, features={"image": image}, split="none", shuffle=False)
    rows = np.loadtxt(source, np.uint8, delimiter=",", skiprows=1)
    records = list(built.records("train"))
    assert np.array_equal([r["image"].reshape(-1) for r in records], rows[:, 1:])
    assert [r["label"] for r in records] == rows[:, 0].tolist()


def test_a_refresh_keeps_splits_when_rows_are_reordered_added_and_relabelled(tmp_path):
    def save(rows):
        text = "".join(f"{n},{n / 4 if n < 230 else ''},{label}\n" for n, label in rows)
        (tmp_path / "t.csv").write_text("n,x,label\n" + text)

    def stored():
        classes = sw.open(out).classes
        return {int(r["n"]): (split, classes[r["label"]]) for split, r in records_of(out)}

    out, rows = tmp_path / "out", [(n, "bc"[n % 2]) for n in range(200)]
    save(rows)
    sw.build(tmp_path / "t.csv", out)
    before = stored()
    save(rows[::-1])
    assert sw.refresh(out).version == 1
    rows = [(n, "a" if n < 20 else label) for n, label in rows] + [
        (n, "b") for n in range(200, 240)
    ]
    save([rows[n] for n in np.random.default_rng(0).permutation(240)])
    assert sw.refresh(out).classes == ["b", "c", "a"]
    after = stored()
    assert {n: after[n][0] for n in before} == {n: split for n, (split, _) in before.items()}
    assert {n: label for n, (_, label) in after.items()} == dict(rows)
    assert {int(r["n"]) for _, r in records_of(out) if r["x_missing"]} == set(range(230, 240))
    changes = manifest_of(out)["changes"]
    assert (changes["added"], changes["relabelled"], changes["deleted"]) == (40, 20, 0)


def test_a_data_frame_gives_the_shards_of_its_csv_file(tmp_path):
    frame = pd.DataFrame({"x": np.arange(40) / 7, "word": list("abcd") * 10, "target": 0.25})
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", encoding="utf-16")
    sw.build(frame[::-1], tmp_path / "frame")
    assert sw.build(tmp_path / "t.csv", tmp_path / "file").schema.task == "regress"
    assert shard_hashes(tmp_path / "frame") == shard_hashes(tmp_path / "file")


def test_a_competition_of_images_builds_and_refreshes(tmp_path):
    rows = [f"{n},{n}.5,{'cat dog' if n % 2 else 'cat'}\n" for n in range(7)]
    files = {f"train/{n}.jpg": n for n in range(6)} | {"test/0.jpg": 10, "test/1.jpg": 11}
    source = put(
        tmp_path / "in", files | {"labels.csv": "".join(["id,age,labels\n", *rows]).encode()}
    )
    out = tmp_path / "out"
    built = sw.build(source, out, label_separator=" ", max_rejects=1)
    assert (sizes_of(out), rejects_of(out)) == ({"train": 6, "test": 2}, {"train/6.jpg": "missing"})
    assert not built.splits["test"].labelled
    put(source, {"train/6.jpg": picture(6)})
    sw.refresh(out)
    stored = {r["source_id"].decode(): r for _, r in records_of(out)}
    for n in range(7):
        record = stored[f"train/{n}.jpg"]
        assert (record["age"], record["label_one_hot"].tolist()) == (n + 0.5, [1, n % 2])
    assert stored["test/0.jpg"]["age_missing"] == 1


def random_rows(seed, count=300):
    """Numbers of every bit pattern, and text of every awkward character."""
    random = np.random.default_rng(seed)

    def numbers(dtype, size):
        return np.frombuffer(random.bytes(size * np.dtype(dtype).itemsize), dtype).tolist()

    def text():
        return "".join(random.choice(list('a7 ,;"\\\t\r\né\U0001f600'), random.integers(6)))

    return [
        {
            "whole": numbers("int64", 1)[0],
            "single": numbers("float32", 1)[0],
            "double": numbers("float64", 1)[0],
            "text": text(),
            "truth": bool(random.integers(2)),
            "wholes": numbers("int64", random.integers(5)),
            "texts": [text() for _ in range(random.integers(4))],
        }
        for _ in range(count)
    ]


EDGES = [
    {"whole": n, "single": x, "double": x, "text": t, "truth": True, "wholes": w, "texts": s}
    for n, x, t, w, s in [
        (2**63 - 1, float("nan"), "", [], []),
        (-(2**63), float("inf"), "NA", [-(2**63), 2**63 - 1], ["", "a"]),
        (0, float("-inf"), '\0"\r\n,', [0], [""]),
        (-1, -0.0, " 007 ", [1, 2, 3], ["é"]),
    ]
]


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_values_come_back_through_tensorflows_parser(tmp_path, name):
    tf = pytest.importorskip("tensorflow")
    rows, folder = EDGES + random_rows(len(name)), tmp_path
    path, types = folder / name, {"double": "float64"}
    if name == "t.parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif name == "t.jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        rows = [{key: value for key, value in row.items() if key != "texts"} for row in rows]
        types |= {"wholes": "int64[]"}
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    built = sw.build(path, folder / "out", types=types, split="none", shuffle=False, shards=1)
    fixed = {"whole": tf.int64, "single": tf.float32, "double": tf.string, "text": tf.string}
    fixed |= {"truth": tf.int64, "single_missing": tf.int64}
    spec = {key: tf.io.FixedLenFeature([], dtype) for key, dtype in fixed.items()}
    spec |= {"wholes": tf.io.RaggedFeature(tf.int64), "texts": tf.io.RaggedFeature(tf.string)}
    [shard] = Path(built.path).glob("*.tfrecord")
    [batch] = tf.data.TFRecordDataset(str(shard)).batch(len(rows) + 1)
    parsed = tf.io.parse_example(batch, spec)
    parsed["double"] = tf.io.decode_raw(parsed["double"], tf.float64)[:, 0]

    def bits(values):
        return [struct.pack("d", x) if x == x else None for x in values]

    for key in ("whole", "truth"):
        assert parsed[key].numpy().tolist() == [row[key] for row in rows]
    for key in ("single", "double"):
        assert bits(parsed[key].numpy().tolist()) == bits(row[key] for row in rows)
    assert parsed["single_missing"].numpy().tolist() == [np.isnan(row["single"]) for row in rows]
    assert parsed["text"].numpy().tolist() == [row["text"].encode() for row in rows]
    assert parsed["wholes"].to_list() == [row["wholes"] for row in rows]
    assert parsed["texts"].to_list() == [[t.encode() for t in r.get("texts", [])] for r in rows]
