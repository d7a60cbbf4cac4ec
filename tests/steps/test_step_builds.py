"""Builds with the user's own steps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shardwright as sw
from building import manifest_of, picture, put, rejects_of, shard_hashes, sizes_of
from shardwright._cli import main
from user_steps import halves, inverted, no_birds, noted, same, twice

TABLE = "name,size,legs,colour,kind\n" + "".join(
    f"r{n},{'' if n == 3 else n + 0.5},{'' if n == 4 else n % 5},{'red' * (n % 7 > 0)},{n % 3}\n"
    for n in range(30)
)


@pytest.fixture
def table(tmp_path):
    return put(tmp_path, {"table.csv": TABLE.encode()}) / "table.csv"


def by_id(dataset):
    rows = [row for split in dataset.splits for row in dataset.records(split)]
    return dict(zip(dataset.index["id"], rows, strict=True))


def splits_of_inputs(dataset):
    index = dataset.index
    return index.groupby(index["id"].str.partition("#")[0])["split"].agg(set).to_dict()


def test_a_step_drops_a_class_and_tiles_the_rest(pets, tmp_path, capsys):
    put(pets, {"cats/empty.jpg": b"", "cats/0.png": picture(99, "PNG")})
    out, steps = tmp_path / "out", ["--step=user_steps:no_birds", "--step=user_steps:halves"]
    assert main(["build", str(pets), str(out), *steps, "--encoding=png", "--quiet"]) == 0
    said = capsys.readouterr().out
    assert "Steps: user_steps:no_birds, user_steps:halves\n" in said
    assert "Filtered: 10 (user_steps:no_birds 10). See filtered.csv.\nRejected: 1 (empty 1)" in said
    dataset = sw.open(out)
    assert dataset.classes == ["cats", "dogs"]
    assert manifest_of(out)["counts"] == {
        "inputs": 32, "written": 42, "rejected": 1, "ignored": 0, "filtered": 10,
        "added_by_steps": 21,
    }  # fmt: skip
    listed = pd.read_csv(Path(dataset.path, "filtered.csv"))
    assert listed.to_numpy().tolist() == [
        [f"birds/{n}.jpg", "user_steps:no_birds"] for n in range(10)
    ]
    whole, right = np.array(Image.open(pets / "cats/0.png")), by_id(dataset)["cats/0.png#1"]
    assert np.array_equal(right["image"], whole[:, 16:]) and right["source_id"] == b"cats/0.png#1"
    assert {len(splits) for splits in splits_of_inputs(dataset).values()} == {1}
    assert sw.validate(out, deep=True).ok
    page = Path(sw.report(out, tmp_path / "page.html")).read_text()
    assert "10 examples filtered out" in page and "birds/3.jpg" in page
    assert "<b>42</b><span>made of 32 inputs" in page
    assert main(["refresh", str(out), "--json", "--quiet"]) == 0
    told = json.loads(capsys.readouterr().out)
    assert not told["published"] and told["filtered"] == {"user_steps:no_birds": 10}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"duplicates": "drop"},
        {"duplicates": "ignore"},
        {"shuffle": False},
        {"group_by": r"(\d)\."},
    ],
    ids=str,
)
@pytest.mark.slow
def test_nested_tiles_share_a_split_on_any_workers(pets, tmp_path, options):
    put(pets, {"cats/copy1.jpg": 11, "dogs/copy1.jpg": 11})
    options = options | {"steps": [halves, halves], "size": 8}
    dataset = sw.build(pets, tmp_path / "one", workers=1, **options)
    splits, dropped = splits_of_inputs(dataset), options.get("duplicates") == "drop"
    assert len(splits) == (30 if dropped else 32) and len(dataset.index) == 4 * len(splits)
    assert {len(each) for each in splits.values()} == {1} and len(dataset.splits) == 3
    assert set(dataset.index["piece"]) == {"0.0", "0.1", "1.0", "1.1"}
    if dropped:
        assert {name[:-4] for name in rejects_of(dataset)} == {"cats/copy1.jpg", "dogs/copy1.jpg"}
    elif "duplicates" not in options and "shuffle" not in options:
        assert splits["cats/11.jpg"] == splits["cats/copy1.jpg"] == splits["dogs/copy1.jpg"]
    if "group_by" in options:
        assert splits["birds/2.jpg"] == splits["cats/12.jpg"] == splits["dogs/22.jpg"]
    how = [] if options.keys() - {"steps", "size"} else ["--direct_running_mode=multi_processing"]
    other = sw.build(pets, tmp_path / "more", workers=2 if how else 5, beam_options=how, **options)
    assert shard_hashes(other) == shard_hashes(dataset)


def test_writing_to_one_piece_leaves_the_others_alone(tmp_path):
    source = put(tmp_path / "in", {"a/1.png": picture(1, "PNG")})
    rows = by_id(sw.build(source, tmp_path / "out", steps=[twice, inverted])).values()
    expected = 255 - np.array(Image.open(source / "a/1.png"))
    assert [np.array_equal(row["image"], expected) for row in rows] == [True, True]


@sw.step(batched=True)
def same_frame(frame):
    return frame


def sources(kind, folder, pets, table):
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (20, 6, 6), np.uint8)
    if kind == "manifest":
        lines = [
            f"{p.relative_to(pets)},{n},a+{p.parent.name}"
            for n, p in enumerate(sorted(pets.glob("*/*")))
        ]
        put(pets, {"list.csv": "\n".join(["path,weight,label", *lines]).encode()})
        return pets / "list.csv", {"size": 8, "task": "multilabel", "label_separator": "+"}
    if kind.endswith("arrays"):
        y = rng.normal(size=(20, 2)) if kind == "arrays" else np.arange(20) % 2
        np.savez(folder / "a.npz", x=images, y=y)
        return folder / "a.npz", {} if kind == "arrays" else {"size": 4, "encoding": "png"}
    return {
        "images": (pets, {}),
        "resized images": (pets, {"size": 8, "fit": "pad"}),
        "rows": (table, {"label_column": "kind"}),
        "rows with ids": (table, {"label_column": "size", "id_column": "name"}),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    ["images", "resized images", "manifest", "rows", "rows with ids", "arrays", "resized arrays"],
)
@pytest.mark.slow
def test_steps_that_change_nothing_give_the_shards_of_no_step(pets, table, tmp_path, kind):
    source, options = sources(kind, tmp_path, pets, table)
    plain = sw.build(source, tmp_path / "plain", **options)
    stepped = sw.build(source, tmp_path / "stepped", steps=[same, same_frame], **options)
    assert stepped.schema == plain.schema
    assert shard_hashes(stepped) == shard_hashes(plain)
    assert sw.refresh(tmp_path / "stepped").version == 1


def test_rows_are_filtered_relabelled_and_given_features(table, tmp_path):
    @sw.step
    def reshape(row):
        if row["name"] == "r0":
            return None
        row["kind"] = "none" if row["kind"] == 0 else "some"
        row["area"] = None if row["size"] is None else row["size"] ** 2
        row["steps"] = list(range(row["legs"] or 0))
        del row["colour"]
        return row

    dataset = sw.build(
        table, tmp_path / "out", label_column="kind", id_column="name", steps=[reshape]
    )
    rows = by_id(dataset)
    assert dataset.classes == ["none", "some"] and len(rows) == 29
    assert "colour" not in dataset.schema and dataset.schema["steps"].shape == (None,)
    assert (rows["r2"]["area"], rows["r2"]["area_missing"], rows["r2"]["label"]) == (6.25, 0, 1)
    assert np.isnan(rows["r3"]["area"]) and (rows["r3"]["area_missing"], rows["r3"]["label"]) == (
        1,
        0,
    )
    assert rows["r3"]["steps"].tolist() == [0, 1, 2] and rows["r4"]["legs_missing"] == 1


def test_a_batched_step_filters_explodes_and_rejects(table, tmp_path):
    @sw.step(batched=True)
    def spread(frame):
        if (frame["name"] == "r7").any():
            raise sw.BadInput("unlucky", "it is the seventh")
        frame = frame.assign(double=frame["size"] * 2)[frame["kind"] != 0]
        return frame.assign(copy=[[0, 1]] * len(frame)).explode("copy")

    dataset = sw.build(table, tmp_path / "out", label_column="kind", steps=[spread])
    rows = {(row["name"], int(row["copy"])): row for row in by_id(dataset).values()}
    assert len(rows) == 38 and rows[b"r2", 1]["double"] == 5
    assert dataset.rejects[["reason", "detail"]].to_numpy().tolist() == [
        ["unlucky", "it is the seventh"]
    ]
    assert {len(splits) for splits in splits_of_inputs(dataset).values()} == {1}


def test_a_resized_step_gets_the_small_image(pets, tmp_path):
    @sw.step(resized=True)
    def measure(row):
        return row | {"image": row["image"][::-1], "shape": row["image"].shape}

    plain = by_id(sw.build(pets, tmp_path / "plain", size=8, encoding="raw"))
    rows = by_id(sw.build(pets, tmp_path / "out", size=8, encoding="raw", steps=[measure]))
    for name, row in rows.items():
        assert np.array_equal(row["image"], plain[name]["image"][::-1])
        assert row["shape"].tolist() == [8, 8, 3]
    with pytest.raises(sw.UsageError, match="resized=True last"):
        sw.build(pets, tmp_path / "other", size=8, steps=[measure, same])


@pytest.mark.parametrize(
    ("source", "label", "options", "task", "stored"),
    [
        ("images", "b", {"classes": ["a", "b"]}, "classify", 1),
        ("images", ["b", "a"], {}, "multilabel", [0, 1]),
        ("rows", 3, {"task": "regress"}, "regress", 3.0),
        ("arrays", 2.5, {"task": "regress"}, "regress", 2.5),
    ],
)
@pytest.mark.slow
def test_a_step_labels_an_unlabelled_source(tmp_path, source, label, options, task, stored):
    folder = put(tmp_path / "in", {"images/1.jpg": 1, "rows/t.csv": b"u,v\n1,2\n3,4\n"})
    (folder / "arrays").mkdir()
    np.save(folder / "arrays/x.npy", np.eye(3))
    step = sw.step(lambda row: row | {"label": label})
    dataset = sw.build(folder / source, tmp_path / "out", steps=[step], split="none", **options)
    assert dataset.schema.task == task and dataset.records()[0]["label"].tolist() == stored
    assert not any("No label" in warning for warning in dataset.warnings)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda row: None, {}, "The steps left no example: 2 were filtered"),
        (lambda row: row["image"], {}, r"gave 'ndarray' for \d.jpg. Return the row"),
        (lambda row: row | {"image": row["image"] / 255}, {}, "whole numbers from 0 to 255"),
        (lambda row: row | {"extra": object()}, {}, "'extra' = .* cannot be stored"),
        (lambda row: row, {"task": "classify"}, "and the steps gave none"),
    ],
)
def test_what_cannot_be_stored_is_named(tmp_path, function, options, message):
    source = put(tmp_path / "in", {"1.jpg": 1, "2.jpg": 2})
    with pytest.raises(sw.DataError, match=message):
        sw.build(source, tmp_path / "out", steps=[sw.step(function)], **options)


def test_a_bad_piece_rejects_its_input_and_counts_against_the_limit(pets, tmp_path):
    @sw.step
    def picky(row):
        if row["source_id"] in ("cats/10.jpg", "cats/11.jpg"):
            raise sw.BadInput("blurred", "take it again")
        return row

    with pytest.raises(sw.DataError, match=r"2 of 30 inputs were rejected \(blurred 2\)"):
        sw.build(pets, tmp_path / "out", steps=[halves, picky])
    options = {"steps": [halves, picky], "classes": ["cats", "dogs"], "max_rejects": 12}
    dataset = sw.build(pets, tmp_path / "out", **options)
    birds = {f"birds/{n}.jpg": "unknown-class" for n in range(10)}
    assert rejects_of(dataset) == birds | {"cats/10.jpg": "blurred", "cats/11.jpg": "blurred"}
    assert sum(sizes_of(dataset).values()) == 36


@sw.step
def fails(row):
    return row | {"ratio": 1 / (row["source_id"] != "cats/12.jpg")}


@pytest.mark.parametrize("workers", ["multi_threading", "multi_processing"])
def test_another_error_names_the_example_and_shows_the_users_traceback(
    pets, tmp_path, capsys, workers
):
    command = ["build", str(pets), str(tmp_path / "out"), "--quiet", f"--step={__name__}:fails"]
    assert main([*command, "--workers=2", f"--direct_running_mode={workers}"]) == 1
    first, *rest = capsys.readouterr().err.splitlines()
    assert first == f"error: The step {__name__}:fails failed on cats/12.jpg:"
    assert [line.split('"')[1] for line in rest if "File" in line] == [__file__]
    assert rest[-1] == "ZeroDivisionError: division by zero"


def test_a_resized_step_may_replace_the_image_and_give_the_labels(pets, tmp_path):
    @sw.step(resized=True)
    def colour(row):
        mean = row["image"].mean((0, 1))
        return {"mean": mean, "label": "red" if mean.argmax() == 0 else "other"}

    options = {"steps": [colour], "size": 4, "unlabelled": True}
    plan = sw.build(pets, tmp_path / "out", dry_run=True, **options)
    dataset = sw.build(pets, tmp_path / "out", **options)
    assert [(f.name, f.shape) for f in dataset.schema.inputs] == [("mean", (3,))]
    assert plan.schema == dataset.schema and plan.classes == dataset.classes == ["other", "red"]
    assert sw.refresh(tmp_path / "out").version == 1


def test_a_dry_run_tries_the_steps_on_a_sample(pets, tmp_path, calls):
    put(pets, {f"birds/{n}.jpg": n for n in range(30, 100)})
    shout = sw.step(lambda row: row | {"label": row["label"].upper(), "n": 1})
    steps, out = [noted, no_birds, shout, halves], tmp_path / "out"
    plan = sw.build(pets, out, steps=steps, classes=["CATS", "DOGS"], dry_run=True)
    sample = set(calls())
    assert len(sample) == 32 and "n" in plan.schema and not out.exists()
    assert plan.filtered == {"user_steps:no_birds": sum("birds" in name for name in sample)}
    assert plan.steps[1] == "user_steps:no_birds" and plan.estimated_bytes > 0
    assert any("ran on 32 inputs only" in warning for warning in plan.warnings)
