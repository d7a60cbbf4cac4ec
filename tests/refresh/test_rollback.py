"""`rollback`, `tag`, and numbers that are never used twice."""

import json
import shutil

import pandas as pd
import pytest

import shardwright as sw
from building import manifest_of, photos, shard_hashes, splits_by_id
from shardwright._building import history as pruning
from shardwright._cli import main
from shardwright_transforms import ReadDataset
from shardwright_transforms._versions.target import holding

SPLIT = "train=0.5,test=0.5"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The second version has 16 more photos, and a new class."""
    folder = tmp_path_factory.mktemp("built")
    sw.build(photos(folder / "in", cat=4, dog=4), folder / "out", size=8, split=SPLIT, workers=1)
    photos(folder / "in", 100, cat=8, owl=8)
    sw.refresh(folder / "out", size=12, workers=1)
    return folder


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built / "out", tmp_path / "out")


def numbers(out):
    return [each["version"] for each in sw.versions(out)]


def test_a_rollback_is_the_old_content_under_a_new_number(out, capsys):
    assert main(["rollback", str(out), "--to", "1", "--json"]) == 0
    told = json.loads(capsys.readouterr().out)
    assert (told["version"], told["rolled_back_to"], told["published"]) == (3, 1, True)
    assert {kind: n for kind, n in told["changes"].items() if n} == {"deleted": 16, "unchanged": 8}
    assert shard_hashes(out) == shard_hashes(out / "v0001")
    assert manifest_of(out)["recipe"] == manifest_of(out / "v0001")["recipe"]
    assert sw.rollback(out, 1).version == sw.rollback(out, 3).version == 3
    assert main(["versions", str(out)]) == 0
    assert "rollback to v0001" in capsys.readouterr().out
    sw.prune(out, keep=1)
    assert sw.open(out).classes == ["cat", "dog"]
    assert sw.validate(out, expect=8, workers=1).ok


def test_undone_examples_come_back_to_their_splits(built, out, tmp_path):
    was = splits_by_id(out)
    sw.rollback(out, 1)
    sw.rollback(out, 2)
    sw.rollback(out, 1)
    sw.prune(out, keep=1)
    assert len(pd.read_parquet(out / "v0005/index/_deleted.parquet")) == 16
    # Were they dealt again, half of these would go to train.
    source = shutil.copytree(built / "in", tmp_path / "in")
    first = splits_by_id(out)
    for name in (name for name in was if name not in first and was[name] == "train"):
        (source / name).unlink()
    after = sw.refresh(out, source=source, workers=1)
    assert (after.version, after.changes["added"]) == (6, 8)
    assert splits_by_id(after).items() <= was.items()


@pytest.mark.slow
def test_a_rollback_over_a_resplit_warns_and_keeps_groups_whole(tmp_path):
    def build(rows, **options):
        table = pd.DataFrame({"key": range(rows), "g": [n % 20 for n in range(rows)]})
        table.assign(x=table["key"] / 7).to_csv(tmp_path / "rows.csv", index=False)
        options |= {"id_column": "key", "group_by": "g", "split": SPLIT, "workers": 1}
        return sw.build(tmp_path / "rows.csv", tmp_path / "out", **options)

    first = splits_by_id(build(40))
    second = splits_by_id(build(80, seed=5, resplit=True))
    moved = sum(first[name] != second[name] for name in first)
    assert f"put {moved} examples back" in sw.rollback(tmp_path / "out", 1).warnings[-1]
    after = build(80)
    assert splits_by_id(after).items() >= first.items()
    assert manifest_of(after)["duplicates"]["group_leaks"] == 0


def test_a_number_outlasts_its_folder(out):
    shutil.rmtree(out / "v0002")
    assert sw.refresh(out, workers=1).version == 3
    assert sw.rollback(out, 1).version == 4
    sw.prune(out, keep=1)
    shutil.rmtree(out / "v0004")
    assert sw.prune(out, keep=1)["kept"] == []
    assert sw.build(photos(out.parent / "in", a=2), out, split="none", workers=1).version == 5


def test_a_damaged_version_is_not_published_again(out):
    shard = min(out.glob("v0001/train-*"))
    shard.write_bytes(shard.read_bytes()[::-1])
    with pytest.raises(sw.DataError, match=f"{shard.name} does not match its checksum"):
        sw.rollback(out, 1)
    assert numbers(out) == [1, 2]


@pytest.mark.parametrize(("lost", "remembered"), [("index/train-*", 8), ("manifest.json", 16)])
def test_leaving_a_version_whose_splits_are_damaged_needs_repair(out, lost, remembered):
    for path in (out / "v0002").glob(lost):
        path.unlink()
    with pytest.raises(sw.DataError, match="add --repair"):
        sw.rollback(out, 1)
    restored = sw.rollback(out, 1, repair=True)
    assert (restored.version, "was damaged" in restored.warnings[-1]) == (3, True)
    assert len(pd.read_parquet(out / "v0003/index/_deleted.parquet")) == remembered


def test_a_running_refresh_bars_a_rollback_but_not_a_tag(out):
    with holding(str(out)):
        with pytest.raises(sw.DataError, match="Another run is working"):
            sw.rollback(out, 1)
        assert sw.tag(out, 1, "good") == {"good": 1}


def test_tags_are_set_listed_moved_and_removed(out, capsys):
    assert main(["tag", str(out), "v0001", "paper-1.0"]) == 0
    assert sw.tag(out, "paper-1.0", "best") == {"best": 1, "paper-1.0": 1}
    assert sw.tag(out, 2, "best") == sw.tag(out) == {"best": 2, "paper-1.0": 1}
    assert [each["tags"] for each in sw.versions(out)] == [["paper-1.0"], ["best"]]
    assert sw.prune(out, keep=1)["kept"] == numbers(out) == [1, 2]
    capsys.readouterr()
    assert main(["tag", str(out), "--remove", "paper-1.0"]) == 0
    assert capsys.readouterr().out.split() == ["tag", "version", "best", "v0002"]
    assert sw.prune(out, keep=1)["removed"] == [1]


def test_a_tag_names_a_version_everywhere(out, tmp_path, capsys):
    sw.tag(out, 1, "good")
    assert sw.open(out, version="good").version == sw.open(out / "v0001", "good").version == 1
    assert ReadDataset(out, version="good").label == ReadDataset(out, version=1).label
    for command in (["inspect"], ["validate", "--workers=1"]):
        assert main([*command, str(out), "--version", "good", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["version"] == 1
    assert main(["index", str(out), "--version", "good"]) == 0
    assert (out / "v0001.idx").is_dir()
    assert main(["report", str(out), "--version", "good", "-o", str(tmp_path / "page.html")]) == 0
    assert "version 1<" in (tmp_path / "page.html").read_text()
    assert sw.rollback(out, "good").version == 3
    with pytest.raises(sw.UsageError, match="is version 2, not 'good'"):
        sw.open(out / "v0002", "good")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("tag 1 ../up", 2, "cannot be a tag"),
        ("tag 1 v0002", 2, "reads as a version's number"),
        ("tag 1 GOOD", 2, "cannot tell"),
        ("tag 1", 2, "Give a version and a name"),
        ("tag 9 new", 1, "has no version 9"),
        ("tag --remove bad", 1, "has no tag 'bad'. It has good"),
        ("rollback --to bad", 1, "has no tag 'bad'"),
        ("rollback --to 0", 1, "has no version 0"),
    ],
)
def test_mistakes_change_nothing(out, capsys, words, status, message):
    sw.tag(out, 1, "good")
    command, *rest = words.split()
    assert main([command, str(out), *rest]) == status
    assert message in capsys.readouterr().err
    assert (sw.tag(out), numbers(out)) == ({"good": 1}, [1, 2])


def test_a_damaged_tag_stops_prune_until_it_is_set_again(out):
    sw.tag(out, 1, "good")
    (out / ".tags/good").write_text("")
    with pytest.raises(sw.DataError, match="good is damaged"):
        sw.prune(out, keep=1)
    sw.tag(out, 1, "good")
    assert sw.prune(out, keep=1)["kept"] == [1, 2]


def test_a_tag_that_arrives_during_prune_saves_its_version(out, monkeypatch):
    withdraw = pruning._withdraw
    monkeypatch.setattr(pruning, "_withdraw", lambda *a: sw.tag(out, 1, "late") and withdraw(*a))
    result = sw.prune(out, keep=1)
    assert (result["removed"], result["kept"]) == ([], [1, 2])
    assert sw.validate(out, version="late", workers=1).ok
