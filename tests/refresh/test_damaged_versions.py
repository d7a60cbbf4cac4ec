"""A refresh of a damaged version publishes a whole one, or stops and names a way that does."""

import json
import shutil
import subprocess

import pytest

import shardwright as sw
from building import manifest_of, photos, put, shard_hashes, splits_by_id
from shardwright._cli import main
from store_servers import serving, upload

SHARD = "train-00000-of-00002.tfrecord"
OPTIONS = ["--size=16", "--shards=2", "--seed=3"]


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove(path):
    path.unlink()


def run(*words):
    return main([*map(str, words), "--quiet", "--workers=1"])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two versions, so that dealing anew would give other splits and class ids."""
    folder = tmp_path_factory.mktemp("original")
    source = put(photos(folder / "in", cat=15, dog=15), {"cat/empty.jpg": b""})
    assert run("build", source, folder / "out", *OPTIONS) == 0
    (source / "cat/0.jpg").unlink()
    photos(source, 100, ant=10, cat=11)
    assert run("refresh", folder / "out") == 0
    return folder / "out"


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def assert_mended(out, original):
    assert sw.open(out).version == 3
    assert splits_by_id(out) == splits_by_id(original)
    assert sw.open(out).classes == sw.open(original).classes
    assert shard_hashes(out) == shard_hashes(original)


@pytest.mark.parametrize(
    ("name", "damage"),
    [(SHARD, remove), (SHARD, cut), ("rejects.csv", remove), ("index/_rejected.parquet", flip)],
)
def test_what_the_source_can_give_is_written_again(out, original, capsys, name, damage):
    damage(out / "v0002" / name)
    assert run("refresh", out) == 0
    assert f"v0002 is damaged: {name}" in capsys.readouterr().err
    assert_mended(out, original)


def test_rehash_finds_a_flipped_bit_in_a_shard(out, original):
    flip(out / "v0002" / SHARD)
    assert sw.refresh(out, rehash=True, workers=1).version == 3
    assert_mended(out, original)
    assert sw.refresh(out, rehash=True, workers=1).version == 3


def test_no_record_is_taken_from_a_shard_that_has_lost_one(tmp_path):
    """Its other records have valid CRCs, and lie where the index expects their neighbours."""
    source = put(tmp_path / "in", {f"{n % 2}/{n}.jpg": n for n in range(10, 30)})
    built = sw.build(source, tmp_path / "out", size=8, encoding="raw", split="none", workers=1)
    expected, shard = shard_hashes(built), tmp_path / "out/v0001/train-00000-of-00001.tfrecord"
    shard.write_bytes(shard.read_bytes()[built.index["length"][0] :])
    assert shard_hashes(sw.refresh(tmp_path / "out", workers=1)) == expected


@pytest.mark.parametrize(
    ("name", "damage"),
    [("test-00000-of-00002", flip), ("train-00001-of-00002", remove), ("_deleted", flip)],
)
def test_repair_keeps_the_splits_of_a_damaged_index(out, original, capsys, name, damage):
    damage(out / f"v0002/index/{name}.parquet")
    assert run("refresh", out) == 1
    message = capsys.readouterr().err
    assert name in message and "--repair" in message
    assert run("refresh", out, "--repair") == 0
    assert_mended(out, original)


def test_rows_without_ids_stay_in_test_while_the_table_grows(tmp_path):
    table, out = tmp_path / "rows.csv", tmp_path / "out"
    rows = [f"{n}.5,{'ab'[n % 2]}\n" for n in range(120)]
    table.write_text("x,label\n" + "".join(rows[:100]))
    before = splits_by_id(sw.build(table, out, workers=1))
    flip(out / "v0001/index/test-00000-of-00001.parquet")
    table.write_text("x,label\n" + "".join(rows))
    after = splits_by_id(sw.refresh(out, repair=True, workers=1))
    assert len(after) == 120 and before.items() <= after.items()


def test_two_lost_splits_need_resplit(out, capsys):
    for split in ("train", "test"):
        flip(out / f"v0002/index/{split}-00000-of-00002.parquet")
    assert run("refresh", out, "--repair") == 1
    assert "--resplit" in capsys.readouterr().err
    assert run("refresh", out, "--resplit") == 0
    assert sw.validate(out, expect=50, workers=1).ok


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["detected"]["layout"].clear(),
        # Without a checksum, as the first release wrote them:
        lambda manifest: (manifest.pop("checksum"), manifest["detected"].clear()),
        lambda manifest: (manifest.pop("checksum"), manifest["splits"].pop("test")),
    ],
    ids=["layout", "detected", "splits"],
)
def test_repair_gets_past_an_altered_manifest(out, original, capsys, edit):
    manifest = manifest_of(out)
    edit(manifest)
    (out / "v0002/manifest.json").write_text(json.dumps(manifest))
    assert run("refresh", out) == 1
    assert "manifest.json is damaged" in (message := capsys.readouterr().err)
    assert "with --repair" in message
    assert run("refresh", out, "--repair") == 0
    assert_mended(out, original)


def test_validate_warns_of_an_altered_manifest(out):
    path = out / "v0002/manifest.json"
    path.write_text(path.read_text().replace('"seed": 3', '"seed": 2'))
    [warning] = sw.validate(out, workers=1).warnings
    assert "does not match its own checksum" in warning


@pytest.mark.parametrize("damage", [cut, remove])
def test_a_build_with_repair_needs_no_manifest(out, original, capsys, damage):
    damage(out / "v0002/manifest.json")
    assert run("refresh", out) == 1
    assert "build SOURCE DATASET --repair" in capsys.readouterr().err
    assert run("build", original.parent / "in", out, *OPTIONS, "--repair") == 0
    assert_mended(out, original)
    assert main(["versions", str(out)]) == 0
    assert sw.prune(out, keep=1)["kept"] == [3]
    assert [each["version"] for each in sw.versions(out)] == [3]


def test_a_manifest_that_is_gone_from_a_store_is_noticed(out, original):
    remove(out / "v0002/manifest.json")
    with serving("s3") as front:
        url = upload(out, f"{front.new_bucket()}/out")
        with pytest.raises(sw.DataError, match=r"v0002/manifest\.json is missing"):
            sw.refresh(url, workers=1)
        assert run("build", original.parent / "in", url, *OPTIONS, "--repair") == 0
        assert (sw.open(url).version, splits_by_id(url)) == (3, splits_by_id(original))


def test_prune_finishes_what_an_earlier_release_began(out):
    (out / ".staging/pruning").mkdir(parents=True)
    (out / "v0001/manifest.json").rename(out / ".staging/pruning/v0001")
    sw.prune(out, keep=1)
    assert sorted(path.name for path in out.iterdir()) == [".shardwright", "v0002"]


@pytest.mark.slow
def test_prune_frees_a_disk_that_is_really_full(original, tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        out = shutil.copytree(original, tmp_path / "out")
        (tmp_path / "filler").write_bytes(bytes(shutil.disk_usage(tmp_path).free))
        assert sw.prune(out, keep=1)["removed"] == [1]
        assert shutil.disk_usage(tmp_path).free > 0
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
