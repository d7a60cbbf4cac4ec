import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import picture, put
from shardwright._cli import main
from shardwright._training.run_folder import Record

FORMAT_1 = Path(__file__).with_name("run-format-1")
CLASSES = ("=1+1", "$\\oops$\x1b[31m")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    files = {
        f"{CLASSES[n % 2]}/{n:02}.jpg": picture(
            n, "PNG" if n % 5 == 0 else "JPEG", (20 + n, 50 - n)
        )
        for n in range(20)
    }
    return put(tmp_path_factory.mktemp("photos"), files)


@pytest.fixture(scope="module")
def run(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    sw.build(photos, folder / "dataset", size=16, fit="crop")
    sw.train(folder / "dataset", folder / "run", steps=20, batch_size=8)
    (folder / "dataset").rename(folder / "moved")
    return folder / "run"


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"size": (18, 14), "fit": "pad", "filter": "lanczos", "quality": 60}, None),
        ({"size": 16, "channels": 1, "features": {"image": {"scale": True}}}, None),
        ({}, [12, 20]),
    ],
)
def test_a_file_gives_the_model_the_pixels_of_load(photos, tmp_path, options, size):
    from shardwright._training.prediction import features_of
    from shardwright._training.raw_inputs import items_of, listed

    dataset = sw.build(photos, tmp_path / "dataset", split="none", **options)
    (loaded,) = dataset.load(batch_size=20, size=size, as_dict=True)
    paths = [str(photos / name.decode()) for name in loaded["source_id"].numpy()]
    record = Record("", dataset._version.manifest, {"size": size})
    fed = features_of(list(items_of(listed(paths), record, None)), record.manifest)
    assert fed.dtype == loaded["image"].dtype
    assert np.array_equal(fed, loaded["image"])


def test_arrays_are_resized_and_encoded_as_the_build_did(from_arrays):
    from shardwright._training.raw_inputs import items_of, listed

    x = np.random.default_rng(0).integers(0, 256, (6, 20, 20), "uint8")
    dataset = from_arrays(
        x, np.arange(6) % 2, size=12, encoding="jpeg", split="none", shuffle=False
    )
    record = Record("", sw.open(dataset)._version.manifest, {"size": None})
    items = items_of(listed(dataset.parent / "source.npz"), record, None)
    fed = [values for item in items for values in item.values.values()]
    assert np.array_equal(fed, [image for image, _ in sw.load(dataset, shuffle=False)])


def test_files_and_splits_score_as_the_saved_model_does(photos, run):
    import keras

    dataset = sw.open(run.parent / "moved")
    (loaded,) = dataset.load("train", batch_size=20, shuffle=False, as_dict=True)
    expected = keras.saving.load_model(run / "model.keras")(loaded["image"]).numpy()
    names = [name.decode() for name in loaded["source_id"].numpy()]
    of_split = sw.predict(run, dataset, split="train", all_scores=True)
    of_files = sw.predict(run, [photos / name for name in names], all_scores=True)
    assert [row["id"] for row in of_split] == names
    for rows in (of_split, of_files):
        scores = [[row["scores"][name] for name in dataset.classes] for row in rows]
        np.testing.assert_allclose(scores, expected, atol=1e-5)
        assert [r["prediction"] for r in rows] == [dataset.classes[n] for n in expected.argmax(1)]


def test_bad_files_keep_their_place_and_names_stay_text(run, tmp_path, monkeypatch, capsys):
    files = {"new/b.jpg": 1, "new/a.jpg": picture(2)[:200], "new/.DS_Store": b"", "@z.jpg": 3}
    monkeypatch.chdir(put(tmp_path, files))
    command = ["predict", str(run), "@z.jpg", "new", "new/b*", "--all-scores"]
    assert main([*command, "--format", "json"]) == 1
    told = capsys.readouterr()
    rows = json.loads(told.out)
    assert [row["id"] for row in rows] == ["@z.jpg", "new/a.jpg", "new/b.jpg", "new/b.jpg"]
    assert [row["prediction"] in CLASSES for row in rows] == [True, False, True, True]
    assert "new/a.jpg: truncated" in told.err
    assert "ignored 1" in told.err

    main([*command, "--format", "csv"])
    cells = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert cells[0]["id"] == "'@z.jpg"
    assert float(cells[0]["score:=1+1"]) == rows[0]["scores"]["=1+1"]
    main(command)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5
    assert "\\x1b[31m" in lines[0]


def test_without_an_input_the_test_split_is_predicted(points, points_run, capsys):
    assert main(["predict", str(points_run), "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert len(rows) == 30
    assert rows == sw.predict(points_run) == sw.predict(points_run, points, split="test")


def test_inputs_that_do_not_suit_the_model(photos, run, points, points_run, tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((2, 5), "float32"))
    for folder, inputs, options, message in [
        (points_run, photos, {}, "holds images, and the model takes"),
        (points_run, tmp_path / "wide.npy", {}, "trained on"),
        (run, points, {}, "Build it like the training set"),
        (run, tmp_path / "nothing.jpg", {}, "does not exist"),
        (run, photos, {"split": "test"}, "is not one"),
        (run, (), {}, "No input was given, and .*dataset/v0001, .* is no longer there"),
        (tmp_path, photos, {}, "is not a training run"),
    ]:
        with pytest.raises(sw.ShardwrightError, match=message):
            sw.predict(folder, inputs, **options)


def test_what_is_neither_a_path_nor_data_is_refused(points_run):
    for inputs in (None, [object()], 7):
        with pytest.raises(sw.UsageError, match=r"^predict was given a value of type"):
            sw.predict(points_run, inputs)
    with pytest.raises(sw.UsageError, match=r"(?s)^.{,200} is not a path"):
        sw.predict(b"\xff" * 999, "a.jpg")


def test_a_run_of_format_1_still_predicts(tmp_path):
    """The folder was written by the first release. Never generate it again."""
    (tmp_path / "new.csv").write_text("colour,weight\nred,10\nblue,90\ngreen,NA\n")
    rows = sw.predict(FORMAT_1, tmp_path / "new.csv", all_scores=True)
    assert [row["scores"]["heavy"] for row in rows] == pytest.approx(
        [0.23431, 0.98329, 0.47034], abs=1e-4
    )


def test_a_newer_or_damaged_run_is_refused(points, tmp_path):
    run = shutil.copytree(FORMAT_1, tmp_path / "run")
    (tmp_path / "new.csv").write_text("colour,weight\nred,10\n")
    (run / "model.keras").write_bytes((run / "model.keras").read_bytes()[:-500])
    with pytest.raises(sw.DataError, match=r"model\.keras is damaged"):
        sw.predict(run, tmp_path / "new.csv")
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format_version": 2}))
    with pytest.raises(sw.DataError, match="Upgrade shardwright"):
        sw.predict(run, tmp_path / "new.csv")
    with pytest.raises(sw.DataError, match="Upgrade shardwright"):
        sw.train(points, run)
