"""`predict` gives masks at the size of their sources."""

import csv
import io

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from shardwright._cli import main
from shardwright._training import mask_outputs
from shardwright._training.mask_outputs import MaskFolder, on_source
from shardwright_transforms._images import Geometry, ImageOptions


def scene(height, width):
    """Class 1 is a bright block that no turn or flip leaves in its place."""
    ids = np.zeros((height, width), np.uint8)
    ids[: height // 2, width // 4 : width * 5 // 8] = 1
    return ids


def bright(inputs, outputs):
    import keras

    weights = keras.initializers.Constant(np.reshape([[-1, 1]] * 3, (1, 1, 3, 2)))
    scores = keras.layers.Conv2D(outputs, 1, kernel_initializer=weights)
    return keras.Model(inputs, scores(keras.layers.Rescaling(1 / 128, -1)(inputs)))


def trained(folder, **options):
    for kind, white in (("images", 255), ("masks", 1)):
        (folder / "scenes" / kind).mkdir(parents=True)
        for n in range(4):
            ids = scene(64, 96 + 32 * n)
            Image.fromarray(ids * white).save(folder / "scenes" / kind / f"{n}.png")
    dataset = sw.build(folder / "scenes", folder / "dataset", split="none", workers=1, **options)
    sw.train(dataset, folder / "run", model=bright, steps=1, learning_rate=1e-9, augment="none")
    return folder / "run"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("segment"), size=32, fit="pad")


def agreement(found, expected):
    assert found.shape == expected.shape
    return (found == expected).mean()


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad", "inside"])
@pytest.mark.parametrize("size", [(80, 200), (333, 97)])
def test_each_fit_is_undone(fit, size, monkeypatch):
    monkeypatch.setattr(mask_outputs, "_BAND_VALUES", 5000)
    ids, geometry = scene(*size), Geometry.of(*size, 1, ImageOptions((96, 128), fit))
    # The model answers a third class on the bars, and was trained at yet another size.
    stored = Image.fromarray(geometry.mask(ids, fill=2)).resize((256, 192), Image.NEAREST)
    found = on_source(np.eye(3, dtype="float32")[np.asarray(stored)], geometry)
    seen = np.zeros(size, bool)
    top, left, height, width = map(int, geometry.window)
    seen[top : top + height, left : left + width] = True
    assert seen.all() == (fit != "crop")
    assert np.array_equal(found == 255, ~seen)
    assert agreement(found[seen], ids[seen]) > 0.985
    assert 2 not in found


def test_at_the_models_size_a_mask_is_its_best_classes():
    scores = np.random.default_rng(0).random((9, 7, 5), "float32")
    assert np.array_equal(
        on_source(scores, Geometry.of(9, 7, 1, ImageOptions())), scores.argmax(-1)
    )


def test_names_neither_collide_nor_leave_the_folder(tmp_path):
    names = ["a.jpg", "A.png", "a-2.tif", "a.jpg", "../../b", "/etc/c", "a.png/d", "..\\e\n", ""]
    names += ["é" * 500, "x/" * 3000 + "f.jpg#1.2", "\udcff"]
    folder = MaskFolder(tmp_path / "out")
    paths = [folder.write(name, np.full((1, 1), n, "uint8")) for n, name in enumerate(names)]
    assert [path.removeprefix(f"{tmp_path}/out/")[:-4] for path in paths] == [
        *["a", "A-2", "a-2-2", "a-3", "b", "etc/c", "a.png_/d", "_._e_", "_"],
        *["é" * 60, "x/x/x/x/x/f#1.2", "_-2"],
    ]
    assert [Image.open(path).getpixel((0, 0)) for path in paths] == list(range(len(names)))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_masks_are_written_upright_beside_their_shares(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ids, exif = scene(128, 64), Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "new/day").mkdir(parents=True)
    Image.fromarray(np.rot90(ids) * 255).save("new/day/a.jpg", exif=exif)
    (tmp_path / "new/bad.jpg").write_bytes(b"no image")
    assert main(["predict", str(run), "new", "--out", "out", "--format", "csv"]) == 1
    bad, good = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert (bad["prediction"], good["prediction"]) == ("", str(tmp_path / "out/day/a.png"))
    written = np.asarray(Image.open(good["prediction"]))
    assert agreement(written, ids) > 0.99
    assert float(good["share:1"]) == pytest.approx(written.mean(), abs=1e-6)
    [row] = sw.predict(run, (tmp_path / "new/day/a.jpg").read_bytes())
    assert np.array_equal(row["prediction"], written)

    assert main(["predict", str(run), "new"]) == 2
    assert "Give --out" in capsys.readouterr().err
    with pytest.raises(sw.UsageError, match="holds files already"):
        sw.predict(run, "new", out="new")


def test_a_splits_masks_have_the_size_of_its_sources(run, points_run, tmp_path):
    rows = sw.predict(run)
    assert len(rows) == 4
    for row in rows:
        source = np.asarray(Image.open(run.parent / "scenes" / row["id"])) // 255
        assert agreement(row["prediction"], source) > 0.96
    with pytest.raises(sw.UsageError, match="this model makes none"):
        sw.predict(points_run, out=tmp_path)


@sw.step
def halves(row):
    middle = row["image"].shape[1] // 2
    return [
        {
            "image": row["image"][:, part],
            "mask": row["mask"] if row["mask"] is None else row["mask"][:, part],
        }
        for part in (slice(middle), slice(middle, None))
    ]


@sw.step(resized=True)
def darker(row):
    return row | {"image": row["image"] // 8 * 7}


@pytest.mark.slow
@pytest.mark.parametrize("steps", [[halves], [darker]])
def test_with_steps_a_mask_fits_the_image_that_was_resized(tmp_path, steps):
    run, ids = trained(tmp_path, size=32, fit="pad", steps=steps), scene(64, 128)
    rows = sw.predict(run, ids * 255, steps=steps, out=tmp_path / "out")
    masks = [np.asarray(Image.open(row["prediction"])) for row in rows]
    assert len(masks) == 1 + (halves in steps)
    assert agreement(np.hstack(masks), ids) > 0.98
