"""Refreshes of datasets that have steps, and where their functions are found."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import shardwright as sw
from building import manifest_of, put, shard_hashes
from user_steps import halves, no_birds, noted, same, twice


def splits_of_inputs(dataset):
    index = dataset.index
    return index.groupby(index["id"].str.partition("#")[0])["split"].agg(set).to_dict()


def images_by_id(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {row["source_id"]: row["image"].tobytes() for row in rows}


def flip_a_bit(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_only_new_inputs_go_through_unchanged_steps(pets, tmp_path, calls, compression):
    out = tmp_path / "out"
    first = sw.build(pets, out, steps=[noted, no_birds, halves], compression=compression)
    assert len(calls()) == 30
    # With its size and time kept, a filtered file would be rejected if it were read again.
    bird = pets / "birds/0.jpg"
    before = bird.stat()
    bird.write_bytes(bytes(before.st_size))
    os.utime(bird, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sw.refresh(out).version == 1 and calls() == []
    put(pets, {"ants/40.jpg": 40, "birds/41.jpg": 41})
    second = sw.refresh(out)
    assert calls() == ["ants/40.jpg", "birds/41.jpg"] and second.classes == ["cats", "dogs", "ants"]
    assert {k: n for k, n in second.changes.items() if n} == {"added": 2, "unchanged": 40}
    assert manifest_of(out)["filtered"] == {"user_steps:no_birds": 11} and second.rejects.empty
    assert images_by_id(first).items() < images_by_id(second).items()
    assert splits_of_inputs(first).items() <= splits_of_inputs(second).items()


@pytest.mark.parametrize("kind", ["images", "rows"])
def test_splits_stay_whatever_the_steps_become(pets, tmp_path, kind):
    rows = "".join(f"{n % 28},{('birds', 'cats')[n % 2]}\n" for n in range(30))
    table = put(tmp_path, {"t.csv": f"x,label\n{rows}".encode()}) / "t.csv"
    out = tmp_path / "out"
    first = sw.build(pets if kind == "images" else table, out)
    splits, hashes = splits_of_inputs(first), shard_hashes(first)
    for version, steps in enumerate([[twice, twice], [no_birds, twice], [same], []], 2):
        dataset = sw.refresh(out, steps=steps)
        assert dataset.version == version
        assert splits_of_inputs(dataset).items() <= splits.items()
        assert len(dataset.index) == {2: 120, 3: 40 if kind == "images" else 30}.get(version, 30)
    assert shard_hashes(dataset) == hashes and "steps" not in manifest_of(out)["recipe"]


def test_a_real_loss_is_still_caught_when_the_steps_change(pets, tmp_path):
    sw.build(pets, tmp_path / "out", steps=[twice, twice])
    for file in (pets / "birds").iterdir():
        file.unlink()
    with pytest.raises(sw.DataError, match="40 of the 120 examples of version 1 are gone"):
        sw.refresh(tmp_path / "out", steps=[same])


def test_a_first_gap_in_a_refresh_adds_its_flag_to_earlier_rows(tmp_path, calls):
    text = "x,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(1, 11))
    table, out = put(tmp_path, {"t.csv": text.encode()}) / "t.csv", tmp_path / "out"
    step = sw.step(lambda row: row | {"inverse": 1 / row["x"] if row["x"] else None})
    sw.build(table, out, steps=[noted, step], split="none")
    table.write_text(text + "0,a\n")
    rows = {int(row["x"]): row for row in sw.refresh(out).records()}
    assert len(calls()) == 11
    assert (rows[4]["inverse"], rows[4]["inverse_missing"], rows[0]["inverse_missing"]) == (
        0.25,
        0,
        1,
    )


def test_damage_in_the_previous_version_is_made_good(pets, tmp_path, calls):
    out = tmp_path / "out"
    first = sw.build(pets, out, steps=[noted, no_birds, halves])
    images, hit = images_by_id(first), first.index.iloc[0]
    flip_a_bit(Path(first.path, hit["shard"]), hit["offset"] + 200)
    flip_a_bit(Path(first.path, "index/_filtered.parquet"), -3)
    calls()
    second = sw.refresh(out)
    assert set(calls()) == {hit["id"].partition("#")[0], *(f"birds/{n}.jpg" for n in range(10))}
    assert images_by_id(second) == images and sw.validate(out).ok

    Path(second.path, "manifest.json").write_text("{")
    Path(second.path, "index/_filtered.parquet").write_bytes(b"PAR1")
    third = sw.build(pets, out, steps=[noted, no_birds, halves], repair=True)
    assert images_by_id(third) == images and splits_of_inputs(third) == splits_of_inputs(first)


STEP = """
import shardwright as sw
SIDE = 8
@sw.step
def corner(row):
    return row | {"image": row["image"][:SIDE, :SIDE]}
"""


def python(folder, *arguments):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=folder, env=os.environ | paths, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_scripts_step_is_found_again_and_an_edit_converts_again(pets, tmp_path):
    script = STEP + 'if __name__ == "__main__":\n    sw.build("in", "out", steps=[corner])\n'
    (tmp_path / "make.py").write_text(script)
    assert python(tmp_path, "make.py").returncode == 0
    assert "Nothing has changed" in python(tmp_path, "-m", "shardwright", "refresh", "out").stdout
    (tmp_path / "make.py").write_text(script.replace("SIDE = 8", "SIDE = 6"))
    (tmp_path / "recipe.toml").write_text('source = "in"\ndataset = "out"\nsteps = ["make:corner"]')
    done = python(tmp_path, "-m", "shardwright", "build", "--recipe=recipe.toml")
    assert "Changes: 30 changed" in done.stdout, done.stderr
    assert sw.open(tmp_path / "out").records("test")[0]["image"].shape == (6, 6, 3)


@pytest.mark.slow
def test_a_notebooks_step_has_to_be_passed_again(pets, tmp_path):
    processes = "workers=2, beam_options=['--direct_running_mode=multi_processing']"
    done = python(tmp_path, "-c", STEP + f"sw.build('in', 'out', steps=[corner], {processes})")
    assert done.returncode == 0, done.stderr
    with pytest.raises(sw.UsageError, match=r"defined in a notebook.*steps=\[...\]"):
        sw.refresh(tmp_path / "out")
    again = python(tmp_path, "-c", STEP + "print(sw.refresh('out', steps=[corner]).version)")
    assert again.stdout == "1\n", again.stderr
