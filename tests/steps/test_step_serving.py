"""`preprocess`, `predict` and the readers, on datasets that have steps."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import photos, picture, put
from shardwright._cli import main
from user_steps import halves, inverted, same


@sw.step
def no_small(row):
    return row if row["image"].shape[0] > 10 else None


def test_preprocess_gives_the_stored_pixels_or_says_why_not(pets, tmp_path):
    dataset = sw.build(pets, tmp_path / "out", size=8, steps=[no_small, inverted])
    for row in dataset.records("test"):
        file = (pets / row["source_id"].decode()).read_bytes()
        assert np.array_equal(dataset.preprocess(file), row["image"])
    with pytest.raises(sw.BadInput, match=r"filtered: the step \S+no_small leaves this image out"):
        dataset.preprocess(picture(1, size=(4, 4)))
    with pytest.raises(sw.BadInput, match="truncated"):
        dataset.preprocess(file[:-100])
    assert dataset.preprocess(picture(1, size=(4, 4)), steps=[inverted]).shape == (8, 8, 3)
    with (
        pytest.warns(UserWarning, match="user_steps:halves is not what the dataset was built"),
        pytest.raises(sw.DataError, match=r"make 2 examples of this image.*steps=\[\]"),
    ):
        dataset.preprocess(file, steps=[halves])
    shout = sw.step(lambda row: row | {"label": row["label"].upper()})
    with pytest.warns(UserWarning), pytest.raises(sw.ShardwrightError, match=r"None for.* 'label'"):
        dataset.preprocess(file, steps=[shout])


def test_no_code_is_imported_from_the_dataset_or_the_run(pets, tmp_path, monkeypatch):
    out, run = tmp_path / "out", tmp_path / "run"
    dataset = sw.build(pets, out, size=8, steps=[same])
    sw.train(out, run, steps=1, batch_size=4)
    for file in (Path(dataset.path, "manifest.json"), run / "run.json"):
        file.write_text(file.read_text().replace("user_steps:same", "planted:same"))
    for folder in (out, run):
        (folder / "planted.py").write_text(
            "import shardwright as sw\n@sw.step\ndef same(r): return r"
        )
        monkeypatch.chdir(folder)
        with pytest.raises(sw.UsageError, match="Code is never imported from"):
            sw.predict(run, pets / "cats")
    monkeypatch.chdir(out)
    with pytest.raises(sw.UsageError, match="Code is never imported from"):
        sw.open(out).preprocess(picture(1))
    assert "planted" not in sys.modules
    assert len(sw.predict(run)) == 3  # the dataset's own examples need no steps


@pytest.mark.slow
def test_each_tile_is_predicted_as_its_stored_example_is(tmp_path, capsys):
    import tensorflow_datasets as tfds

    source, run = photos(tmp_path / "in", cats=10, dogs=10), tmp_path / "run"
    dataset = sw.build(source, tmp_path / "out", size=8, steps=[no_small, halves])
    assert len(list(tfds.builder_from_directory(dataset.path).as_dataset(split="test"))) == 4
    sw.train(dataset, run, steps=3, batch_size=4)
    stored = {f"{source}/{row['id']}": row["score"] for row in sw.predict(run)}
    put(source, {"cats/small.jpg": picture(1, size=(4, 4))})
    capsys.readouterr()
    assert main(["predict", str(run), str(source), "--json"]) == 0
    said = capsys.readouterr()
    rows = {row["id"]: row for row in json.loads(said.out)}
    assert len(rows) == 41 and len(stored) == 4
    assert {name: rows[name]["score"] for name in stored} == pytest.approx(stored, abs=1e-5)
    small = rows[f"{source}/cats/small.jpg"]
    assert (small["prediction"], small["filtered_by"]) == (None, f"{__name__}:no_small")
    assert "small.jpg, by the step" in said.err and "warning" not in said.err


@sw.step(batched=True)
def with_ratio(frame):
    return frame.assign(ratio=frame["a"] / frame["b"]).drop(columns="b")


@sw.step
def with_mean(row):
    return row | {"mean": row["x"].mean() if "x" in row else row["image"].mean() * row["weight"]}


@pytest.mark.parametrize("kind", ["table", "arrays", "manifest"])
def test_the_model_gets_the_features_that_the_build_stored(tmp_path, kind):
    from shardwright._training.raw_inputs import items_of, listed
    from shardwright._training.run_folder import Record

    rows = "".join(f"r{n},{n},{n + 1 if n % 4 else ''},{n % 2}\n" for n in range(10))
    files = "".join(f"{n}.jpg,{n},{n % 2}\n" for n in range(10))
    put(tmp_path, {"t/table.csv": f"id,a,b,label\n{rows}".encode()})
    put(tmp_path / "m", {f"{n}.jpg": n for n in range(10)})
    put(tmp_path, {"m/list.csv": f"path,weight,label\n{files}".encode()})
    np.savez(
        tmp_path / "a.npz", x=np.arange(160, dtype="uint8").reshape(10, 4, 4), y=np.arange(10) % 2
    )
    name, options = {
        "table": ("t/table.csv", {"steps": [with_ratio], "id_column": "id"}),
        "arrays": ("a.npz", {"steps": [with_mean], "size": 2, "encoding": "png"}),
        "manifest": ("m/list.csv", {"steps": [with_mean], "size": 8}),
    }[kind]
    dataset = sw.build(tmp_path / name, tmp_path / "out", split="none", shuffle=False, **options)
    record = Record(dataset.path, dataset._version.manifest, {"size": None})
    for item, stored in zip(
        items_of(listed(tmp_path / name), record, None), dataset.records(), strict=True
    ):
        assert list(item.values) == [feature.name for feature in dataset.schema.inputs]
        for key, value in item.values.items():
            np.testing.assert_array_equal(value, stored[key], strict=True)
