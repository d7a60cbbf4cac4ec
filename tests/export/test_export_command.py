"""The command, its folder and its refusals, mostly on a run that the release stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from serving import names, predicted, signature
from shardwright._cli import main
from shardwright._training.exporting import folder as export_folder
from shardwright_transforms import _storage as storage

RELEASED_RUN = Path(__file__).parents[1] / "training/run-format-1"


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def test_a_released_run_and_the_code_that_is_printed(tmp_path, capsys):
    out = tmp_path / "it's new/1"
    assert main(["export", str(RELEASED_RUN), str(out)]) == 0
    printed = capsys.readouterr().out
    assert [path.name for path in out.parent.iterdir()] == ["1"]
    code, scope = printed[printed.index("  import numpy") :], {}
    exec("\n".join(line[2:] for line in code.splitlines()), scope)

    (tmp_path / "rows.csv").write_text("colour,weight\nred,1\nblue,90\n,NA\n")
    expected, scores = predicted(RELEASED_RUN, tmp_path / "rows.csv")
    found = scope["serve"](colour=["red", "blue", ""], weight=[1, 90, np.nan])
    assert names(found["prediction"]) == expected
    np.testing.assert_allclose(found["scores"], scores, atol=1e-6)
    labels = (out / "labels.txt").read_text().splitlines()
    assert [labels[number] for number in scores.argmax(1)] == expected
    assert json.loads((out / "export.json").read_text())["classes"] == labels


def test_nothing_is_written_over(tmp_path):
    (tmp_path / ".notes").write_text("mine")
    with pytest.raises(sw.UsageError, match="is not empty"):
        sw.export(RELEASED_RUN, tmp_path)
    with pytest.raises(sw.UsageError, match="is a file"):
        sw.export(RELEASED_RUN, tmp_path / ".notes")
    with pytest.raises(sw.UsageError, match="saved-model or tflite"):
        sw.export(RELEASED_RUN, tmp_path / "new", format="onnx")
    with pytest.raises(sw.UsageError, match="built without steps"):
        sw.export(RELEASED_RUN, tmp_path / "new", without_steps=True)
    with pytest.raises(sw.DataError, match="is not a training run"):
        sw.export(tmp_path, tmp_path / "new")
    with pytest.raises(sw.UsageError, match="takes 'colour' as text"):
        sw.export(RELEASED_RUN, tmp_path / "new", format="tflite")
    assert [path.name for path in tmp_path.iterdir()] == [".notes"]


def test_a_model_that_calls_python_is_refused(tmp_path, monkeypatch):
    import keras
    import tensorflow as tf

    from shardwright._training import prediction

    inputs = {"colour": keras.Input((), dtype="string"), "weight": keras.Input(())}
    layer = keras.layers.Lambda(
        lambda x: tf.reshape(tf.numpy_function(np.tanh, [[x, x]], tf.float32), [-1, 2]), (2,)
    )
    model = keras.Model(inputs, layer(inputs["weight"]))
    monkeypatch.setattr(prediction, "load_model", lambda *_: model)
    with pytest.raises(sw.DataError, match="The model calls Python"):
        sw.export(RELEASED_RUN, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def written(tmp_path):
    for name in ("export.json", "saved_model.pb", "variables/variables.index"):
        storage.write(str(tmp_path / "written" / name), b"new")
    return tmp_path / "written"


def test_a_folder_that_filled_up_meanwhile_is_kept(written, tmp_path):
    storage.write(str(tmp_path / "out/saved_model.pb"), b"theirs")
    with pytest.raises(sw.UsageError, match="is not empty"):
        export_folder.publish(written, str(tmp_path / "out"))
    assert files_in(tmp_path / "out") == ["saved_model.pb"]
    assert (tmp_path / "out/saved_model.pb").read_bytes() == b"theirs"


@pytest.mark.parametrize("exists", [False, True])
def test_a_full_disk_leaves_nothing_in_the_way(written, tmp_path, monkeypatch, exists):
    def fail(*_):
        raise OSError(28, "No space left on device")

    out = tmp_path / "models/out"
    (out if exists else out.parent).mkdir(parents=True)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(shutil, "copyfileobj", fail)
        export_folder.publish(written, str(out))
    assert list(out.parent.rglob("*")) == [out] * exists
    export_folder.publish(written, str(out))
    assert files_in(out) == files_in(written)


@pytest.mark.slow
def test_from_a_store_to_a_store(tmp_path):
    from store_servers import names_in, serving, upload

    with serving("s3") as front:
        bucket = front.new_bucket()
        upload(RELEASED_RUN, f"{bucket}/run")
        sw.export(f"{bucket}/run", f"{bucket}/model")
        with pytest.raises(sw.UsageError, match="is not empty"):
            sw.export(f"{bucket}/run", f"{bucket}/model")
        for name in names_in(f"{bucket}/model"):
            storage.write(str(tmp_path / name), storage.read(f"{bucket}/model/{name}"))
    assert signature(tmp_path)(colour=["red"], weight=[1.0])["scores"].shape == (1, 2)
