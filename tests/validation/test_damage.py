"""Each kind of damage to a version is found, and named with its place."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from building import photos
from shardwright._cli import main
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.framing import frame
from shardwright_transforms._records.protos import Example
from shardwright_transforms._sharding import packing
from shardwright_transforms._versions.output import checksum_of

FIRST, SECOND = (f"train-0000{n}-of-00002.tfrecord" for n in (0, 1))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return sw.build(photos(folder / "in", cat=20, dog=20), folder / "out", size=16, shards=2)


@pytest.fixture
def version(whole, tmp_path):
    return Path(shutil.copytree(whole.path, tmp_path / "moved"))


def problems(version, **options):
    return [str(problem) for problem in sw.validate(version, workers=1, **options).problems]


def offsets(whole):
    return whole.index.query("shard == @FIRST")["offset"].tolist()


def reseal(version, change=lambda manifest: None):
    """Give the manifest the checksums of the files as they are, as a faulty writer would."""
    manifest = json.loads((version / "manifest.json").read_text())
    for shard in (shard for split in manifest["splits"].values() for shard in split["shards"]):
        path = version / shard["file"]
        shard.update(checksum=checksum_of(str(path)), bytes=path.stat().st_size)
    manifest["files"] = {name: checksum_of(str(version / name)) for name in manifest["files"]}
    change(manifest)
    (version / "manifest.json").write_text(json.dumps(manifest))


def test_a_moved_version_is_whole(version):
    assert problems(version, deep=True, expect=40) == []
    assert problems(version, expect=41) == ["there are 40 examples, not 41"]


@pytest.mark.parametrize(
    ("byte", "part"), [(1, "length"), (9, "length"), (60, "data"), (-1, "data")]
)
def test_a_flipped_byte(whole, version, capsys, byte, part):
    data, at = bytearray((version / FIRST).read_bytes()), offsets(whole)
    data[at[3 if byte > 0 else 4] + byte] ^= 1
    (version / FIRST).write_bytes(data)
    assert main(["validate", str(version)]) == 1
    expected = f"{FIRST}, record 3 at byte {at[3]}: the {part} does not match its CRC\n"
    assert capsys.readouterr().out.startswith(expected)


def test_a_truncated_shard(whole, version):
    data, at = (version / FIRST).read_bytes(), offsets(whole)
    (version / FIRST).write_bytes(data[: at[5] + 20])
    assert problems(version)[0].startswith(f"{FIRST}, record 5 at byte {at[5]}: ")
    (version / FIRST).write_bytes(data[: at[5]])
    assert problems(version) == [f"{FIRST}: it holds 5 records, but the manifest says 16"]


def test_deleted_added_and_swapped_files(version):
    (version / FIRST).rename(version / "train-extra.tfrecord")
    (version / "rejects.csv").write_text("")
    (version / "index/test-00000-of-00002.parquet").unlink()
    assert [problem.split(": ")[0] for problem in problems(version)] == [
        "index/test-00000-of-00002.parquet",
        "rejects.csv",
        FIRST,
        "train-extra.tfrecord",
    ]
    (version / SECOND).rename(version / FIRST)
    (version / "train-extra.tfrecord").rename(version / SECOND)
    assert {FIRST, SECOND} < {problem.file for problem in sw.validate(version).problems}


def flip_one_hot(features):
    features["label_one_hot"].int64_list.value.reverse()


def flip_both(features):
    flip_one_hot(features)
    features["label"].int64_list.value[0] ^= 1


def spoil_image(features):
    image = features["image"].bytes_list.value
    image[0] = image[0][:20] + bytes(len(image[0]) - 20)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (flip_one_hot, "its one-hot label does not match its label"),
        (flip_both, "its label is not the one in the index"),
        (lambda f: f.pop("label"), "the record has no key 'label'"),
        (lambda f: f["label"].float_list.value.append(1), "holds a float_list"),
        (lambda f: f["label_one_hot"].int64_list.value.append(0), "3 values do not fill"),
        (lambda f: f["more"].int64_list.value.append(0), "it has the key 'more'"),
        (spoil_image, "the image does not decode"),
    ],
)
def test_a_wrong_record_with_right_checksums(whole, version, change, message):
    payloads = [payload for batch in read_file(str(version / FIRST)) for payload in batch]
    example = Example.FromString(payloads[2])
    change(example.features.feature)
    payloads[2] = example.SerializeToString(deterministic=True)
    (version / FIRST).write_bytes(b"".join(map(frame, payloads)))
    reseal(version)
    [problem] = problems(version, deep=change is spoil_image)
    assert problem.startswith(f"{FIRST}, record 2 at byte {offsets(whole)[2]}: ")
    assert message in problem


def test_counts_that_do_not_add_up(version):
    def miscount(manifest):
        manifest["counts"]["inputs"] += 1
        manifest["splits"]["test"]["class_counts"] = [3, 1]

    reseal(version, miscount)
    found = problems(version)
    assert "'test' has 2 examples of 'cat', but the manifest says 3" in found
    assert "41 inputs" in found[-1]


@pytest.mark.parametrize(
    ("pinned", "message"),
    [(False, "identical inputs are in both 'train' and 'test'"), (True, "the manifest reports 0")],
)
def test_an_unreported_leak(whole, version, pinned, message):
    path = version / "index/test-00000-of-00002.parquet"
    rows = pq.read_table(path)
    first = rows.to_pylist()[0] | {"fingerprint": whole.index["fingerprint"][0], "pinned": pinned}
    pq.write_table(pa.Table.from_pylist([first, *rows.to_pylist()[1:]], rows.schema), path)
    reseal(version)
    [problem] = problems(version)
    assert message in problem


def test_a_build_does_not_publish_what_fails_validation(tmp_path, monkeypatch):
    records = packing.records_of

    def cut(*arguments):
        for streams in records(*arguments):
            yield [each._replace(data=[run[:-1] for run in each.data]) for each in streams]

    monkeypatch.setattr(packing, "records_of", cut)
    with pytest.raises(sw.DataError, match=r"(?s)was not published.*record \d+ at byte"):
        sw.build(photos(tmp_path / "in", cat=5), tmp_path / "out")
    assert not (tmp_path / "out").exists()
