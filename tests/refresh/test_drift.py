"""Statistics and drift, in whole refreshes."""

import io
import json
import shlex
import shutil
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shardwright as sw
import shardwright_transforms as swt
from building import manifest_of, photos, put
from shardwright._cli import main
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._statistics.summary import describe_differences

OPTIONS = {"label_column": "churn", "id_column": "id"}


def customers(day, rows=200):
    random = np.random.default_rng(day)
    age = random.integers(18, 80, rows)
    return pd.DataFrame(
        {
            "id": day * 100_000 + np.arange(rows),
            "date": f"2024-06-{day + 1:02d}",
            "age": age,
            "income": random.normal(50, 8, rows).round(2),
            "plan": random.choice(["free", "plus"], rows),
            "churn": np.where(age + random.normal(0, 5, rows) > 49, "yes", "no"),
        }
    )


def write(folder, day, table):
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / f"day-{day:02d}.csv", index=False)


def run(capsys, *words):
    status = main([*map(str, words), "--quiet"])
    return status, *capsys.readouterr()


def statistics_of(dataset):
    return json.loads(Path(sw.open(dataset).path, "statistics.json").read_text())


def kinds(dataset):
    return {(each["column"], each["kind"]) for each in dataset.drift}


def test_a_bad_day_stops_until_it_is_accepted(tmp_path, capsys):
    source, out = tmp_path / "in", tmp_path / "my out"
    first = customers(0, 600)
    write(source, 0, first.assign(income=first.income.mask(first.index < 3)))
    (tmp_path / "recipe.toml").write_text('on-drift = "stop"\nappend = true\ntypes = "date=string"')
    [gap_warning] = sw.build(source, out, recipe=tmp_path / "recipe.toml", **OPTIONS).warnings
    before = statistics_of(out)
    assert before["columns"]["income"]["gaps"] == pytest.approx(3 / 600)
    assert before["columns"]["age"]["quantiles"]["most"] == first.age.max()
    assert dict(before["columns"]["plan"]["commonest"])["free"] == (first.plan == "free").mean()
    assert before["classes"]["yes"] == (first.churn == "yes").mean()

    write(source, 1, customers(1))
    (source / "late.pdf").write_text("no table")
    status, printed, warned = run(capsys, "refresh", out)
    assert status == 0
    assert "Compared 200 new or changed examples with version 1: no drift." in printed
    assert "As in the previous version: 1 warning." in printed
    assert gap_warning in sw.open(out).warnings
    [line] = warned.splitlines()
    assert "late.pdf" in line

    bad = customers(2).assign(income=501_000.0, age=None)
    bad.loc[5, "plan"] = "gold"
    write(source, 2, bad)
    status, _, warned = run(capsys, "refresh", out)
    assert (status, sw.open(out).version) == (1, 2)
    assert ", and is 501,000." in warned
    assert "age: gaps were 0%, and are 100%." in warned
    assert "plan: 'gold' is new, in 1 example." in warned

    program, *command = shlex.split(warned.splitlines()[-1])
    status, _, warned = run(capsys, *command)
    assert (program, status, sw.open(out).version) == ("shardwright", 0, 3)
    assert "warning: Drift: income: the median was" in warned
    assert kinds(sw.open(out)) == {("income", "values"), ("age", "gaps"), ("plan", "new-category")}
    assert manifest_of(out)["recipe"]["on_drift"] == "stop"
    assert "age: gaps were 0%, and are 20%" in describe_differences(before, statistics_of(out))
    page = Path(sw.report(out, tmp_path / "report.html")).read_text()
    assert "Ready to train" not in page
    assert "the data has drifted since version 2" in page
    assert "and is 501,000" in page
    assert 'id="quantiles"' in page

    write(source, 3, customers(3).assign(income=501_500.0))
    status, printed, warned = run(capsys, "refresh", out)
    assert (status, "Drift" in warned) == (0, False)
    assert "1 finding, 1 as last time" in printed


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"compression": "gzip"}, {"record": "tensor"}])
def test_statistics_are_those_of_a_fresh_build_after_any_history(tmp_path, options):
    source, out, options = tmp_path / "in", tmp_path / "out", OPTIONS | options
    write(source, 0, customers(0, 3800))
    sw.build(source, out, append=True, workers=1, **options)
    write(source, 1, customers(1, 400))
    assert sw.refresh(out).drift == []
    assert manifest_of(out)["appended"]["kept"]
    fresh = sw.build(source, tmp_path / "fresh", workers=3, **options)
    assert statistics_of(out) == statistics_of(fresh)
    assert 1900 < statistics_of(out)["sampled"] < 2300
    # Now every example is wanted again, also those in kept shards that the sample had lost.
    (source / "day-01.csv").unlink()
    sw.refresh(out)
    assert manifest_of(out)["appended"]["kept"]
    assert statistics_of(out) == statistics_of(out / "v0001")


def test_black_images_stop_a_refresh_that_keeps_its_work(tmp_path, monkeypatch):
    source, out = photos(tmp_path / "in", cat=20, dog=20), tmp_path / "out"
    sw.build(source, out, size=16, near_duplicates="ignore")
    pixels = [np.asarray(Image.open(path)).mean() for path in source.glob("*/*.jpg")]
    measured = statistics_of(out)["images"]
    assert measured["brightness"]["quantiles"]["median"] == pytest.approx(np.median(pixels), abs=3)
    assert (measured["width"]["commonest"], measured["format"]["commonest"]) == (
        [[32, 1]],
        [["jpeg", 1]],
    )

    Image.new("RGB", (32, 24)).save(black := io.BytesIO(), "JPEG")
    put(source, {f"{name}/b{n}.jpg": black.getvalue() for name in ("cat", "dog") for n in range(5)})
    with pytest.raises(sw.DataError, match="0% of the images were black, and 100% are") as stop:
        sw.refresh(out, on_drift="stop", max_loss="50%")
    assert str(stop.value).endswith(f"refresh {out} --max-loss=50% --on-drift stop --accept-drift")
    assert sw.open(out).version == 1

    def converted_again(*_):
        raise AssertionError

    monkeypatch.setattr("shardwright_transforms._steps.images.convert", converted_again)
    assert kinds(sw.refresh(out, on_drift="warn")) == {("image brightness", "black")}
    quantiles = statistics_of(out)["images"]["brightness"]["quantiles"]
    assert (quantiles["least"], quantiles["most"]) == (
        0,
        measured["brightness"]["quantiles"]["most"],
    )


def as_released(dataset):
    """Take the statistics out of a version, as the release had none."""
    folder = Path(dataset.path)
    manifest = Manifest.read(dataset.path)
    for name in ("statistics.json", "index/_sample.parquet"):
        (folder / name).unlink()
        del manifest.files[name]
    (folder / "manifest.json").write_bytes(manifest.to_bytes())


@pytest.mark.slow
def test_a_version_without_statistics(tmp_path, capsys):
    source, out = tmp_path / "in", tmp_path / "out"
    write(source, 0, customers(0))
    as_released(sw.build(source, out, append=True, **OPTIONS))
    shutil.copytree(out, tmp_path / "copy")
    write(source, 1, customers(1, 30).assign(income=1e6))
    assert kinds(sw.refresh(out)) == {("income", "values")}
    assert statistics_of(out)["sampled"] == 230

    (source / "day-00.csv").unlink()
    printed = run(capsys, "refresh", tmp_path / "copy", "--max-loss", "100%")[1]
    assert "Not compared with version 1: it has no statistics" in printed


@pytest.mark.slow
def test_inverted_labels_old_and_new(tmp_path):
    source, out, inverse = tmp_path / "in", tmp_path / "out", {"yes": "no", "no": "yes"}
    write(source, 0, first := customers(0))
    sw.build(source, out, **OPTIONS)
    write(
        source, 0, first.assign(churn=first.churn.mask(first.index < 100, first.churn.map(inverse)))
    )
    write(source, 1, (second := customers(1)).assign(churn=second.churn.map(inverse)))
    with pytest.raises(sw.DataError) as stop:
        sw.build(source, out, on_drift="stop", **OPTIONS)
    assert "churn: 100 of the 200 earlier examples were relabelled (50%)" in str(stop.value)
    assert "They may be inverted" in str(stop.value)
    assert sw.refresh(out, on_drift="ignore").drift == []
    assert statistics_of(out)["examples"] == 400


@pytest.mark.slow
def test_write_dataset_stops_too(tmp_path):
    def publish(table, **options):
        with beam.Pipeline("FnApiRunner") as pipeline:
            rows = pipeline | beam.Create(table.to_dict("records"))
            _ = rows | swt.WriteDataset(tmp_path / "out", on_drift="stop", **OPTIONS, **options)

    publish(customers(0, 60))
    both = pd.concat([customers(0, 60), customers(1, 20).assign(income=5e5)])
    with pytest.raises(Exception, match="run the same code with accept_drift=True"):
        publish(both)
    assert sw.open(tmp_path / "out").version == 1
    publish(both, accept_drift=True)
    assert kinds(sw.open(tmp_path / "out")) == {("income", "values")}


def test_new_rows_are_compared_when_they_are_shuffled_in_among_copied_records(tmp_path):
    write(tmp_path / "in", 0, customers(0, 600))
    sw.build(tmp_path / "in", tmp_path / "out", workers=1, **OPTIONS)
    write(tmp_path / "in", 1, customers(1).assign(income=501_000.5))
    assert kinds(sw.refresh(tmp_path / "out", workers=1)) == {("income", "values")}
    assert statistics_of(tmp_path / "out")["columns"]["income"]["quantiles"]["most"] == 501_000.5
