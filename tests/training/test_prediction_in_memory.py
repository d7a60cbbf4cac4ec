"""Values in memory reach the model as the same data in files does."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import shardwright as sw
from building import picture, put
from shardwright._training.raw_inputs import items_of, listed
from shardwright._training.run_folder import Record

FORMAT_1 = Path(__file__).with_name("run-format-1")
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 14, 18, 3), "uint8")


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def built(source, folder, **options):
    """A function from inputs to what a model of that dataset would be given, by id."""
    dataset = sw.build(source, folder / "dataset", split="none", workers=1, **options)
    record = Record("", dataset._version.manifest, {"size": None})

    def fed(inputs):
        items = items_of(listed(inputs), record, None, options.get("steps"))
        return {
            each.id: each.error or {name: repr(v.tolist()) for name, v in each.values.items()}
            for each in items
        }

    return fed


def values(found):
    return list(found.values())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    named = {f"{'ab'[n // 3]}/{n}.png": png(each) for n, each in enumerate(PIXELS)}
    return put(tmp_path_factory.mktemp("files"), named)


@pytest.fixture(scope="module")
def of_photos(files, tmp_path_factory):
    return built(files, tmp_path_factory.mktemp("photos"), size=8, fit="pad", encoding="jpeg")


def test_an_image_in_any_form_gives_the_pixels_of_its_file(files, of_photos):
    expected, paths = values(of_photos(files)), sorted(files.glob("*/*"))
    encoded = [path.read_bytes() for path in paths]
    for images in [
        PIXELS,
        PIXELS.astype("float32"),
        PIXELS.tolist(),
        list(PIXELS),
        encoded,
        map(io.BytesIO, encoded),
        map(Image.open, paths),
        [np.frombuffer(each, "uint8") for each in encoded],
        {"image": PIXELS},
        [{"image": {"bytes": each, "path": None}, "label": 1} for each in encoded],
        pd.DataFrame({"image": paths}),
        pa.table({"image": encoded}),
    ]:
        assert of_photos(images) == dict(zip("012345", expected, strict=True))
    assert of_photos(PIXELS[2]) == of_photos(encoded[2]) == {"0": expected[2]}
    assert of_photos(PIXELS[:0]) == {}
    for paths_as_before in (np.array(list(map(str, paths))), pd.Series(paths, list("uvwxyz"))):
        assert of_photos(paths_as_before) == of_photos(files)
    mixed = of_photos([PIXELS[0], paths[1], PIXELS[2:4], encoded[4]])
    assert list(mixed) == ["0", str(paths[1]), "2:0", "2:1", "3"]
    assert values(mixed) == expected[:5]


def test_grey_transparent_and_turned_images(of_photos):
    grey, clear = PIXELS[..., 0], np.dstack([PIXELS[0], PIXELS[1, ..., 0]])
    assert of_photos(grey) == of_photos(grey[..., None]) == of_photos(list(map(png, grey)))
    assert of_photos(clear) == of_photos(png(clear))
    turned = Image.fromarray(PIXELS[0])
    turned.getexif()[0x0112] = 6
    assert of_photos(turned) == of_photos(np.rot90(PIXELS[0], -1))


def test_a_bad_image_keeps_its_row_with_the_error_of_its_file(of_photos, tmp_path):
    cut = picture(1)[:200]
    found = of_photos([cut, PIXELS[0] / 255, PIXELS[0] > 9, PIXELS[0]])
    assert [found["0"]] == values(of_photos(put(tmp_path, {"cut.jpg": cut})))
    assert "float64 from 0 to 1; give whole numbers" in found["1"]
    assert "bool" in found["2"]
    assert list(found["3"]) == ["image"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((3, 9, 9), "uint8"), "could be 3 grey images, or one with its channels first"),
        (np.zeros((2, 3, 9, 9), "uint8"), "Put the channels last"),
        ([PIXELS[0], np.zeros(9, "uint8")], r"Input 1 has the shape \(9,\)"),
        ({"photo": PIXELS}, "needs an image under 'image'"),
    ],
)
def test_unclear_images_are_refused(of_photos, inputs, message):
    with pytest.raises(sw.ShardwrightError, match=message):
        of_photos(inputs)


def test_rows_in_any_form_get_the_answers_of_their_file(tmp_path):
    (tmp_path / "new.csv").write_text("colour,weight\nred,10\nblue,90\ngreen,NA\n,5\n")
    expected = [row["score"] for row in sw.predict(FORMAT_1, tmp_path / "new.csv")]
    frame = pd.read_csv(tmp_path / "new.csv")
    for rows in [
        frame.assign(junk=object()),
        pa.table(frame),
        frame.to_dict("records"),
        frame.to_dict("list"),
        frame.itertuples(index=False),
        [*frame[:2].to_dict("records"), {"colour": "green", "junk": object()}, {"weight": 5}],
    ]:
        found = sw.predict(FORMAT_1, rows)
        assert [row["id"] for row in found] == list("0123")
        assert [row["score"] for row in found] == pytest.approx(expected)
    assert [row["id"] for row in sw.predict(FORMAT_1, frame[1:3])] == ["1", "2"]
    for row in (frame.iloc[1], {"Weight": 90, "colour": "blue"}):
        assert sw.predict(FORMAT_1, row)[0]["score"] == pytest.approx(expected[1])
    assert sw.predict(FORMAT_1, frame[:0]) == []


def test_bad_rows_and_unclear_tables():
    rows = [{"colour": "red", "weight": weight} for weight in ("heavy", object(), 10)]
    first, second, third = sw.predict(FORMAT_1, rows)
    assert first["error"].startswith("bad-value: 'heavy' in the column 'weight' is not")
    assert "the column 'weight' holds a value of the type object" in second["error"]
    assert third == sw.predict(FORMAT_1, rows[2])[0] | {"id": "2"}
    for inputs, message in [
        ({"colour": "red"}, r"^[^/]*the column 'weight'[^/]*$"),
        ({"colour": "red", "weight": [1, 2]}, "not clear how many rows"),
        (np.zeros((3, 2)), "an array does not say which is which"),
        (png(PIXELS[0]), "The input is an image, and the model takes"),
    ]:
        with pytest.raises(sw.ShardwrightError, match=message):
            sw.predict(FORMAT_1, inputs)
    with pytest.raises(sw.UsageError, match="split= is for a dataset"):
        sw.predict(FORMAT_1, rows, split="test")


def test_arrays_get_the_answers_of_their_file(points, points_run):
    x = np.load(points.parent / "source.npz")["x"][:4]
    scores = [row["score"] for row in sw.predict(points_run, points.parent / "source.npz")[:4]]
    for rows in (x, x.astype("float64"), x.tolist(), list(x), {"x": x}, [{"x": r} for r in x]):
        found = sw.predict(points_run, rows)
        assert [row["id"] for row in found] == list("0123")
        assert [row["score"] for row in found] == pytest.approx(scores)
    for row in (x[1], x[1].tolist()):
        assert [each["score"] for each in sw.predict(points_run, row)] == pytest.approx(scores[1:2])
    with pytest.raises(sw.DataError, match=r"is \(4, 3\), but the model was trained on \(4,\)"):
        sw.predict(points_run, x[:, :3])


def test_a_model_is_loaded_and_traced_once_until_its_file_changes(tmp_path, monkeypatch):
    from shardwright._training import prediction

    run, models, load = shutil.copytree(FORMAT_1, tmp_path / "run"), [], prediction._Model
    monkeypatch.setattr(prediction, "_Model", lambda *a: models.append(load(*a)) or models[-1])
    for count in (1, 2, 5):
        sw.predict(run, [{"colour": "red", "weight": 1}] * count)
    assert [each._function.experimental_get_tracing_count() for each in models] == [1]
    (run / "model.keras").write_bytes(b"replaced")
    with pytest.raises(sw.DataError, match="damaged"):
        sw.predict(run, {"colour": "red", "weight": 1})


@pytest.mark.slow
def test_a_dataframe_of_a_csv_file_gets_its_answers_although_pandas_read_na_as_nan(data, tmp_path):
    source = data / "tables/penguins.csv"
    dataset = sw.build(source, tmp_path / "dataset", label_column="species", workers=1)
    sw.train(dataset, tmp_path / "run", steps=2)
    frame = pd.read_csv(source)
    expected = [row["score"] for row in sw.predict(tmp_path / "run", source)]
    for rows in (frame, frame.astype({"sex": "category"}), frame.to_dict("records")):
        assert [row["score"] for row in sw.predict(tmp_path / "run", rows)] == expected
    assert frame["sex"].isna().sum() == 11


@pytest.mark.slow
def test_arrays_of_varying_shapes_and_by_name(tmp_path):
    grids = [PIXELS[n, : 8 + n, : 14 - n, :1] for n in range(6)]
    source = {"grid": grids, "weight": np.arange(6.0), "y": np.arange(6) % 2}
    fed = built(source, tmp_path)
    rows = [{"grid": grid, "weight": n} for n, grid in enumerate(grids)]
    assert fed(source) == fed(rows) == fed(pd.DataFrame(rows))
    assert fed(rows[3])["0"] == fed(rows)["3"] == {"grid": repr(grids[3].tolist()), "weight": "3.0"}
    for inputs, message in [
        (grids[0], "takes the arrays 'grid', 'weight'"),
        ({"grid": grids, "weight": 1}, "grid has 6, weight has one"),
    ]:
        with pytest.raises(sw.ShardwrightError, match=message):
            fed(inputs)


@pytest.mark.slow
def test_a_file_is_stretched_to_arrays_that_were_only_encoded(tmp_path):
    fed = built((PIXELS, np.arange(6) % 2), tmp_path, encoding="png")
    assert fed(png(np.full((40, 30, 3), 7, "uint8"))) == fed(np.full((14, 18, 3), 7, "uint8"))


@sw.step
def halves(row):
    return [{"image": row["image"][:, :9]}, {"image": row["image"][:, 9:]}]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"steps": [halves]}, {"depth": 16}, {"depth": "float"}])
def test_pixels_with_steps_and_deep_samples(files, tmp_path, options):
    import tifffile

    pixels = PIXELS
    if "depth" in options:
        pixels = PIXELS * (np.uint16(200) if options["depth"] == 16 else np.float32(0.3))
        files = tmp_path / "deep"
        for n, each in enumerate(pixels):
            (files / "ab"[n // 3]).mkdir(parents=True, exist_ok=True)
            tifffile.imwrite(files / "ab"[n // 3] / f"{n}.tif", each, photometric="rgb")
    fed = built(files, tmp_path, size=8, **options)
    assert values(fed(pixels)) == values(fed(files))
    assert list(fed(pixels[0])) == (["0#0", "0#1"] if "steps" in options else ["0"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["manifest", "rows"])
def test_rows_with_images(files, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(files)
    paths = sorted(str(path.relative_to(files)) for path in files.glob("*/*"))
    frame = pd.DataFrame({"path": paths, "weight": range(6), "label": list("aaabbb")})
    source = frame if kind == "manifest" else frame.to_dict("records")
    fed = built(source, tmp_path, size=8, columns=["weight"])
    frame.assign(path=[files / path for path in paths]).to_csv(tmp_path / "new.csv", index=False)
    expected = values(fed(tmp_path / "new.csv"))
    assert sorted(expected[0]) == ["image", "weight"]
    assert fed(frame) == dict(zip(paths, expected, strict=True))
    by_position = dict(zip("012345", expected, strict=True))
    assert fed({"image": PIXELS, "weight": range(6)}) == by_position
    assert fed([{"path": png(each), "weight": n} for n, each in enumerate(PIXELS)]) == by_position


@pytest.mark.slow
def test_packed_columns_ids_and_other_peoples_records(tmp_path):
    x = np.arange(24).reshape(6, 4)
    frame = pd.DataFrame(x, columns=["p0", "p1", "p2", "p3"]).assign(key=list("uvwxyz"), label=1)
    features = {"p": {"columns": ["p*"], "shape": [2, 2]}}
    fed = built(frame, tmp_path / "packed", id_column="key", features=features)
    assert list(fed(frame)) == list(fed(frame.set_index("key"))) == list("uvwxyz")
    assert values(fed(frame)) == values(fed(x)) == values(fed(x.reshape(6, 2, 2)))

    sw.build((x, x[:, 0] % 8), tmp_path / "theirs", split="none", workers=1)
    shard = shutil.copy(next((tmp_path / "theirs").glob("v*/*.tfrecord")), tmp_path / "a.tfrecord")
    fed = built(shard, tmp_path / "foreign", drop_columns=["label_one_hot"])
    assert sorted(values(fed(x)), key=str) == sorted(values(fed(shard)), key=str)
