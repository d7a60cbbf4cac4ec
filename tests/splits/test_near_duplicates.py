"""Near-duplicates in builds and refreshes."""

import io
import os
import shutil
from pathlib import Path

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shardwright as sw
import user_steps
from archives.packing import pack
from building import (
    manifest_of,
    near_copy,
    photos,
    picture,
    put,
    rejects_of,
    shard_hashes,
    sizes_of,
    splits_by_id,
)
from masks.mask_samples import ids_of, saved
from promises.released_sources import noise
from shardwright._building import driver
from shardwright._cli.summary import print_outcome

HALVES = "train=0.5,test=0.5"
# Twelve pictures have a near copy, and the last one's is in another class.
FILES = {f"cat/{n}.jpg": picture(n) for n in range(30)} | {"dog/30.jpg": picture(30)}
PAIRS = {f"{'dog' if n == 11 else 'cat'}/{n}-again.jpg": f"cat/{n}.jpg" for n in range(12)}
FILES |= {copy: near_copy(FILES[original]) for copy, original in PAIRS.items()}


def listed(dataset):
    return pd.read_csv(Path(dataset.path, "duplicates.csv"), dtype={"set": str})


def parted(dataset):
    splits = splits_by_id(dataset)
    return sum(splits[copy] != splits[original] for copy, original in PAIRS.items())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return put(tmp_path_factory.mktemp("in"), FILES)


@pytest.fixture(scope="module")
def together(source, tmp_path_factory):
    return sw.build(source, tmp_path_factory.mktemp("out"), size=8, split=HALVES, workers=1)


def test_they_share_a_split_and_conflicts_are_shown_first(together, tmp_path, capsys):
    assert parted(together) == 0
    assert sorted(sizes_of(together).values()) == [21, 22]
    rows = listed(together)
    assert set(rows["kind"]) == {"near"}
    assert set(rows.groupby("set")["id"].agg(frozenset)) == set(map(frozenset, PAIRS.items()))
    assert list(rows["id"][:2]) == list(rows["id"][rows["conflict"]])
    assert together.warnings == [
        "1 set of near-duplicates has conflicting labels. See duplicates.csv."
    ]

    print_outcome(driver.Outcome(None, together._version, True), "out", 1, as_json=False)
    split = splits_by_id(together)["cat/11.jpg"]
    assert (
        "Near-duplicates: 24 examples in 12 sets (1 with conflicting labels, 0 across splits). See "
        f"duplicates.csv.\n  cat/11.jpg ({split}) ~ dog/11-again.jpg ({split}): conflicting labels"
    ) in capsys.readouterr().out

    page = Path(sw.report(together, tmp_path / "report.html")).read_text()
    assert "Checked for leaks: identical inputs, near-duplicate pictures." in page
    sets = page.partition('<section id="duplicates">')[2].split('<div class="set">')[1:]
    assert [each.count("<img") for each in sets] == [2] * 12
    assert "conflicting labels" in sets[0] and "dog/11-again.jpg" in sets[0]


def test_an_archive_and_more_workers_give_the_same_bytes(together, tmp_path, monkeypatch):
    monkeypatch.setattr("shardwright_transforms._runtime.flow.BUCKET_BYTES", 1 << 12)
    archive = pack(tmp_path / "in.zip", FILES)
    built = sw.build(archive, tmp_path / "out", size=8, split=HALVES, workers=3)
    assert shard_hashes(built) == shard_hashes(together)
    assert listed(built).equals(listed(together))


def test_report_splits_as_ignore_does_and_names_the_leaks(source, tmp_path):
    ignoring = sw.build(source, tmp_path / "out", size=8, split=HALVES, near_duplicates="ignore")
    assert manifest_of(ignoring)["near_duplicates"] == {} and listed(ignoring).empty
    assert "only alike were not compared" in Path(sw.report(ignoring, tmp_path / "a")).read_text()

    built = sw.build(source, tmp_path / "other", size=8, split=HALVES, near_duplicates="report")
    assert shard_hashes(built) == shard_hashes(ignoring)
    assert manifest_of(built)["near_duplicates"]["leaks"] == parted(built) > 0
    assert "examples leak between splits" in Path(sw.report(built, tmp_path / "b")).read_text()

    # Earlier splits win over near-duplicates that are found only now.
    refreshed = sw.refresh(tmp_path / "out", near_duplicates="together")
    assert shard_hashes(refreshed) == shard_hashes(ignoring)
    assert listed(refreshed).equals(listed(built))
    assert (
        f"{parted(built)} sets of near-duplicates have members in several" in refreshed.warnings[1]
    )


def test_a_refresh_compares_new_pictures_with_old_and_deleted_ones(together, tmp_path):
    source, out = put(tmp_path / "in", FILES), tmp_path / "out"
    shutil.copytree(Path(together.path).parent, out)
    before, singles = splits_by_id(together), [f"cat/{n}.jpg" for n in range(12, 30)]
    for name in singles[:8]:
        os.remove(source / name)
    sw.refresh(out, source=source)
    for name in singles[8:12]:  # these go in the same refresh as their copies come
        os.remove(source / name)
    put(source, {f"{name}.jpg": near_copy(FILES[name]) for name in singles})
    refreshed = sw.refresh(out)
    splits = splits_by_id(refreshed)
    assert [splits[f"{name}.jpg"] for name in singles] == [before[name] for name in singles]
    assert manifest_of(refreshed)["near_duplicates"]["sets"] == 12 + 6


def test_drop_keeps_the_largest_and_then_the_one_that_it_has(tmp_path):
    source = put(tmp_path / "in", FILES)
    built = sw.build(source, tmp_path / "out", size=8, near_duplicates="drop")
    assert rejects_of(built) == dict.fromkeys(PAIRS.values(), "duplicate")
    detail = "a near-duplicate of dog/11-again.jpg, which was kept with the label 'dog', not 'cat'"
    assert detail in set(built.rejects["detail"]) and listed(built).empty
    put(source, {"cat/0-larger.jpg": near_copy(FILES["cat/20.jpg"])})
    refreshed = sw.refresh(tmp_path / "out")
    assert rejects_of(refreshed) == rejects_of(built) | {"cat/0-larger.jpg": "duplicate"}
    assert shard_hashes(refreshed) == shard_hashes(built)


def test_groups_copies_near_copies_and_tiles_are_connected(tmp_path):
    """Group a has a near copy in group b, and another picture of b has an exact copy in c."""
    files = {}
    for n in range(8):
        first, second = picture(n), picture(n + 100)
        files |= {f"x/{n}a-0.jpg": first, f"x/{n}b-0.jpg": near_copy(first)}
        files |= {f"x/{n}b-1.jpg": second, f"x/{n}c-0.jpg": second, f"x/{n}c-1.jpg": n + 200}
    options = {"group_by": "([0-9][a-c])-", "steps": [user_steps.halves], "split": HALVES}
    built = sw.build(put(tmp_path / "in", files), tmp_path / "out", size=8, **options)
    index = built.index
    assert index.groupby(index["id"].str[2])["split"].nunique().tolist() == [1] * 8
    assert sizes_of(built) == {"train": 40, "test": 40}
    assert manifest_of(built)["near_duplicates"]["sets"] == 8


def test_given_splits_win_in_a_parquet_file_and_the_leak_is_reported(tmp_path):
    images = [*map(picture, range(8)), near_copy(picture(0))]
    rows = {"image": images, "label": ["a", "b"] * 4 + ["a"], "split": ["train"] * 7 + ["test"] * 2}
    pd.DataFrame(rows).to_parquet(tmp_path / "in.parquet")
    built = sw.build(tmp_path / "in.parquet", tmp_path / "out", size=8, split_column="split")
    assert sizes_of(built) == {"train": 7, "test": 2}
    assert sorted(listed(built).query("leak")["split"]) == ["test", "train"]
    found = sw.validate(built)
    assert found.ok and "1 sets of near-duplicates" in found.warnings[0]


def test_frames_of_a_fixed_camera_meet_their_shares_with_a_warning(tmp_path):
    files = {}
    for n in range(40):
        frame, file = noise("scene", 24, 24).copy(), io.BytesIO()
        frame[n % 5 * 4 :, n // 5 * 2 :][:8, :8] = noise(n, 8, 8)
        Image.fromarray(frame).resize((96, 96)).save(file, "PNG")
        files[f"{'ab'[n % 2]}/{n}.png"] = file.getvalue()
    built = sw.build(put(tmp_path / "in", files), tmp_path / "out", size=8)
    assert sizes_of(built) == {"train": 32, "validation": 4, "test": 4}
    [warning] = built.warnings
    assert warning.startswith("40 of the 40 pictures look alike") and "--group-by" in warning


def test_only_image_files_are_compared_and_others_pay_nothing(tmp_path, monkeypatch):
    arrays = np.zeros((4, 32, 32, 3), np.uint8)
    with pytest.raises(sw.UsageError, match="--near-duplicates compares the image files"):
        sw.build(arrays, tmp_path / "out", near_duplicates="together")

    build_graph, source = driver.build_graph, photos(tmp_path / "in", cat=2)

    def look(pipeline: beam.Pipeline, **arguments):
        build_graph(pipeline, **arguments)
        raise EOFError(any("near" in label for label in pipeline.applied_labels))

    def searches(source, **options):
        with pytest.raises(EOFError) as found:
            sw.build(source, tmp_path / "out", **options)
        return found.value.args[0]

    monkeypatch.setattr(driver, "build_graph", look)
    assert searches(source)
    assert not searches(source, duplicates="ignore")
    assert not searches(pd.DataFrame({"x": [1, 2]}))


@pytest.mark.slow
def test_the_blood_cells_and_the_chess_boards_meet_their_shares(data, tmp_path):
    for name, sizes in (("voc", [291, 37, 36]), ("roboflow", [69, 9, 9])):
        files = {path.name: path.read_bytes() for path in data.glob(f"annotated/{name}/**/*.jpg")}
        plain = put(tmp_path / name, files)
        built = sw.build(plain, tmp_path / f"{name}-out", size=32, unlabelled=True)
        assert list(sizes_of(built).values()) == sizes
        assert ["--group-by" in each for each in built.warnings] == [True] * (name == "roboflow")


@pytest.mark.slow
def test_images_with_boxes_are_compared_and_dropped_with_their_boxes(tmp_path):
    files = {f"images/{name[4:]}": content for name, content in FILES.items()}
    files |= {f"labels/{name[4:-4]}.txt": b"0 0.5 0.5 0.2 0.2" for name in FILES}
    source = put(tmp_path / "in", files | {"classes.txt": b"cat"})
    built = sw.build(source, tmp_path / "out", size=8, split=HALVES)
    assert built.schema.task == "detect"
    assert listed(built).groupby("set")["split"].nunique().tolist() == [1] * 12
    counts = manifest_of(sw.refresh(tmp_path / "out", near_duplicates="drop", max_loss="50%"))
    assert (counts["annotations"]["read"], counts["annotations"]["written"]) == (43, 31)
    assert sum(counts["annotations"]["dropped"].values()) == 12


@pytest.mark.slow
def test_images_with_masks_are_compared(tmp_path):
    files = {f"images/{name[4:]}": content for name, content in FILES.items()}
    files |= {f"masks/{name[4:-4]}.png": saved(ids_of(0) * 255) for name in FILES}
    built = sw.build(put(tmp_path / "in", files), tmp_path / "out", size=8, task="segment")
    assert listed(built).groupby("set")["split"].nunique().tolist() == [1] * 12


@pytest.mark.slow
def test_records_and_manifests_are_compared_too(source, tmp_path):
    stored = sw.build(source, tmp_path / "stored", split="none", near_duplicates="ignore")
    labels = pd.DataFrame({"path": [source / name for name in FILES], "label": "a"})
    labels.to_csv(tmp_path / "labels.csv", index=False)
    for name, given in (("records", stored.path), ("manifest", tmp_path / "labels.csv")):
        built = sw.build(given, tmp_path / name, size=8, split=HALVES)
        assert listed(built).groupby("set")["split"].nunique().tolist() == [1] * 12
