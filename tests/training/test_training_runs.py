"""What a run leaves, how it resumes, and what it refuses."""

import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from shardwright._cli import main
from shardwright._training.run_folder import RunFolder
from shardwright._training.settings import checked, settle


def arrays_in(run):
    with np.load(run / "checkpoint.npz") as file:
        return dict(file)


def step_of(run):
    return json.loads(arrays_in(run)["state"].tobytes())["step"]


def test_the_figures_are_those_of_the_saved_model_on_every_example(points, points_run):
    import keras

    metrics = json.loads((points_run / "metrics.json").read_text())
    model = keras.saving.load_model(points_run / "model.keras")
    for split in ("validation", "test"):
        ((x, y),) = sw.load(points, split, batch_size=1000)
        output, y = model(x).numpy(), y.numpy()
        figures = metrics[split]
        assert figures["examples"] == 30  # a batch of 28 and one of 2
        assert figures["accuracy"] == np.mean(output.argmax(1) == y) > 0.8
        assert figures["confusion"][1][0] == np.sum((y == 1) & (output.argmax(1) == 0))
        assert figures["per_class"]["1"]["recall"] == np.mean(output.argmax(1)[y == 1])
        loss = -np.sum((np.eye(2)[y] * 0.9 + 0.05) * np.log(output), axis=1).mean()
        assert figures["loss"] == pytest.approx(loss, rel=1e-4)
    assert [entry["train"]["examples"] for entry in metrics["history"]] == [240] * 3
    assert metrics["dataset"]["version"] == 1
    assert metrics["settings"]["batch_size"] == 28
    for name in ("learning_curves.png", "confusion_matrix.png"):
        assert np.asarray(Image.open(points_run / name)).std() > 10


def test_tensorboard_reads_the_logs(points_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(str(points_run / "logs")).Reload().Tensors("validation/loss")
    history = json.loads((points_run / "metrics.json").read_text())["history"]
    assert {event.step: make_ndarray(event.tensor_proto) for event in events} == pytest.approx(
        {entry["step"]: entry["validation"]["loss"] for entry in history}
    )


def test_validation_chooses_the_weights_and_train_alone_the_statistics(from_arrays, tmp_path):
    import keras

    random = np.random.default_rng(0)
    x = random.normal(size=(100, 20)).astype("float32")
    x[80:] += 100
    split = "train=60,validation=20,test=20"
    dataset = from_arrays(x, random.integers(0, 2, 100), split=split, shuffle=False)
    metrics = sw.train(dataset, tmp_path, steps=60, eval_every=10)
    losses = {entry["step"]: entry["validation"]["loss"] for entry in metrics["history"]}
    assert metrics["chosen_step"] == min(losses, key=losses.get) < 60  # noise is only overfitted
    model = keras.saving.load_model(tmp_path / "model.keras")
    ((features, y),) = sw.load(dataset, "validation", batch_size=20, one_hot=True)
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)(y, model(features))
    assert float(loss) == pytest.approx(min(losses.values()), rel=1e-4)
    centring = next(each for each in model.layers if isinstance(each, keras.layers.Rescaling))
    assert centring.offset == pytest.approx(-x[:60].mean(axis=0), abs=1e-5)


def test_without_labelled_splits_the_last_weights_are_kept(points, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.eye(4, dtype="float32"))
    added = {"test": tmp_path / "x.npy"}
    dataset = sw.build(points.parent / "source.npz", tmp_path / "d", split="none", add_split=added)
    metrics = sw.train(dataset, tmp_path / "run", epochs=1, validate=True)
    assert (metrics["validation"], metrics["test"], metrics["chosen_step"]) == (None, None, 10)
    assert "last weights will be kept" in capsys.readouterr().err


@pytest.mark.slow
def test_a_killed_run_ends_as_if_it_had_never_stopped(points, tmp_path, capsys):
    source, dataset, run = tmp_path / "source.npz", tmp_path / "dataset", tmp_path / "run"
    shutil.copy(points.parent / "source.npz", source)
    sw.build(source, dataset)
    options = ["--steps", "250", "--eval-every", "100", "--checkpoint-every", "70"]
    command = ["train", str(dataset), "--out", str(run), *options]
    # Both processes have to compute alike, whichever of them chose TensorFlow's kernels.
    code = "import sys, tensorflow; from shardwright._cli import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", code, *command]) as process:
        while not (run / "checkpoint.npz").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    stopped = step_of(run)
    assert not (run / "metrics.json").exists()

    with np.load(source) as file:
        np.savez(tmp_path / "more.npz", x=file["x"][5:], y=file["y"][5:])
    (tmp_path / "more.npz").replace(source)
    assert sw.refresh(dataset).version == 2
    assert main(command) == 0
    told = capsys.readouterr().err
    assert f"Resuming from step {stopped}" in told
    assert "newer version, 2" in told

    whole = tmp_path / "whole"
    assert main(["train", str(dataset), "--out", str(whole), "--version", "1", *options]) == 0
    resumed, expected = arrays_in(run), arrays_in(whole)
    assert resumed["optimizer/0"] == 250
    for name in expected.keys() - {"state"}:
        np.testing.assert_allclose(resumed[name], expected[name], rtol=1e-3, atol=1e-6)
    histories = [json.loads((r / "metrics.json").read_text())["history"] for r in (run, whole)]
    for name in ("step", "loss", "learning_rate"):
        first, second = ([entry[name] for entry in history] for history in histories)
        assert first == pytest.approx(second, rel=1e-3)


def test_a_resumed_feed_goes_on_with_the_same_batches(points, monkeypatch):
    from shardwright._training.feeding import Feed

    monkeypatch.setattr("shardwright._training.feeding._LEAST_LEG_STEPS", 20)
    version = sw.open(points)._version
    feed = Feed(version, settle(checked(steps=50, batch_size=60), version))
    whole, rest = ([x.numpy() for leg in feed.legs(n) for x, _, _ in leg] for n in (0, 27))
    assert len(whole) == 50
    assert np.array_equal(whole[27:], rest)
    assert not np.array_equal(whole[:20], whole[20:40])
    assert len(np.unique(np.concatenate(whole[4:8]), axis=0)) == 240


def test_a_nan_stops_the_run_and_keeps_the_checkpoint(from_arrays, tmp_path, capsys):
    x = np.random.default_rng(0).normal(size=(100, 3)).astype("float32")
    command = ["train", str(from_arrays(x, x[:, 0])), "--out", str(tmp_path), "--steps", "300"]
    command += ["--checkpoint-every", "1", "--eval-every", "300", "--schedule", "constant"]
    # At this rate the weight decay alone multiplies the weights by four at every step.
    assert main([*command, "--learning-rate", "100"]) == 1
    step = step_of(tmp_path)
    assert f"at step {step + 1}. The checkpoint of step {step} is kept" in capsys.readouterr().err
    weights = [v for name, v in arrays_in(tmp_path).items() if name.startswith("model/")]
    assert all(np.isfinite(array).all() for array in weights)
    assert not (tmp_path / "model.keras").exists()

    (tmp_path / "checkpoint.npz").write_bytes((tmp_path / "checkpoint.npz").read_bytes()[:-99])
    assert main([*command, "--learning-rate", "0.01"]) == 1
    told = capsys.readouterr().err
    assert "The learning rate was 100, and is 0.01" in told
    assert "checkpoint.npz is damaged" in told


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({}, {0: 0.02, 5: 0.1, 24: 0.0905, 100: 0}),
        ({"decay_factor": 0.5, "decay_epochs": 2}, {0: 0.1, 19: 0.1, 20: 0.05, 99: 0.00625}),
        ({"schedule": "constant"}, {0: 0.1, 99: 0.1}),
    ],
)
def test_schedules(points, options, rates):
    from shardwright._training.loop import make_schedule

    given = checked(epochs=10, batch_size=24, learning_rate=0.1, **options)
    schedule = make_schedule(settle(given, sw.open(points)._version))
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, abs=1e-4)


def test_a_finished_run_is_reported_and_left_alone(points, points_run, from_arrays, capsys):
    before = {path: path.stat().st_mtime_ns for path in points_run.rglob("*")}
    options = ["--out", str(points_run), "--batch-size", "28", "--steps"]
    assert main(["train", str(points), *options, "60"]) == 0
    told = capsys.readouterr()
    assert "already finished" in told.err
    assert "(30 examples)" in told.out
    assert main(["train", str(points), *options, "61"]) == 2
    assert "--steps 60, not 61" in capsys.readouterr().err
    other = from_arrays(np.eye(20, dtype="float32"), np.arange(20) % 2)
    assert main(["train", str(other), *options, "60"]) == 2
    assert "was begun on" in capsys.readouterr().err
    assert before == {path: path.stat().st_mtime_ns for path in points_run.rglob("*")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--steps 0", "--steps 0 is not valid"),
        ("--learning-rate nan", "--learning-rate nan is not valid"),
        ("--seed -1", "--seed -1 is not valid"),
        ("--steps 1 --epochs 1", "exclude each other"),
        ("--schedule cosine --decay-factor 0.5", "is for --schedule step"),
        ("--precision half", "Give one of auto"),
        ("--size 32", "this dataset has none"),
        ("--model resnet5", "Did you mean ResNet50?"),
        ("--model ResNet50", "takes one image"),
        ("--model nowhere:build", "cannot be imported"),
        ("--model json:build", "has no function 'build'"),
        ("--weights imagenet", "is for a Keras application"),
    ],
)
def test_wrong_options_write_nothing(points, tmp_path, capsys, options, message):
    assert main(["train", str(points), "--out", str(tmp_path / "run"), *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_numpy_scalars_are_options_like_any_other():
    plain = {"steps": 3, "seed": 1, "learning_rate": 0.5, "eval_train": True}
    scalars = {name: np.array(value)[()] for name, value in plain.items()}
    scalars["learning_rate"] = np.float32(0.5)
    assert json.dumps(checked(**scalars).to_json()) == json.dumps(checked(**plain).to_json())


def test_importing_a_model_leaves_the_python_path_as_it_was(tmp_path, monkeypatch):
    from shardwright._training.own_models import import_own

    monkeypatch.chdir(tmp_path)
    for before in (list(sys.path), [str(tmp_path), *sys.path]):
        monkeypatch.setattr(sys, "path", list(before))
        import_own("json")
        assert sys.path == before


@pytest.mark.parametrize("name", ["notes.txt", "run.json", "metrics.json"])
def test_a_folder_of_other_files_is_refused(points, tmp_path, name):
    (tmp_path / name).write_text('{"format_version": 1}')
    for out in (tmp_path, tmp_path / name, points, points / "v0001/run"):
        with pytest.raises(sw.UsageError, match="Give --out a"):
            sw.train(points, out)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_two_runs_cannot_share_a_folder(points, tmp_path):
    with RunFolder(str(tmp_path)).locked(), pytest.raises(sw.ShardwrightError, match="Another"):
        sw.train(points, tmp_path)


def test_damage_is_found_before_training(points, tmp_path):
    dataset = shutil.copytree(points, tmp_path / "dataset")
    (shard,) = dataset.glob("v0001/test-*")
    data = shard.read_bytes()
    shard.write_bytes(data[:-1])
    with pytest.raises(sw.DataError, match="but the manifest says"):
        sw.train(dataset, tmp_path / "run")
    shard.write_bytes(data[:40] + bytes([data[40] ^ 1]) + data[41:])
    with pytest.raises(sw.DataError, match=shard.name):
        sw.train(dataset, tmp_path / "run", validate=True)
    assert not (tmp_path / "run").exists()
    with pytest.raises(sw.DataError, match="cannot be read"):
        sw.train(dataset, tmp_path / "run", steps=1)


def test_without_tensorflow_the_extra_is_named(points, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    assert main(["train", str(points), "--out", str(tmp_path)]) == 1
    assert "`train` extra" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_dataset_and_run_on_an_object_store(points, scheme):
    from store_servers import serving

    source = points.parent / "source.npz"
    with serving(scheme) as front:
        bucket = front.new_bucket()
        sw.build(source, f"{bucket}/dataset")
        metrics = sw.train(f"{bucket}/dataset", f"{bucket}/run", steps=40)
        assert metrics["test"]["accuracy"] > 0.8
        assert sw.train(f"{bucket}/dataset", f"{bucket}/run", steps=40) == metrics
        assert len(sw.predict(f"{bucket}/run", split="test")) == 30
        with pytest.raises(sw.UsageError, match="not a training run"):
            sw.train(f"{bucket}/dataset", f"{bucket}/dataset")
