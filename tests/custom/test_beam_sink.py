"""`build --sink beam`."""

from collections import Counter
from pathlib import Path

import pytest
from apache_beam.io import tfrecordio

import shardwright as sw
from building import manifest_of, photos, put, splits_by_id
from shardwright_transforms._records.files import read_file
from shardwright_transforms._sharding import beam_sink

OPTIONS = {"size": 16, "max_rejects": "50%", "workers": 2}
BEAM = {"sink": "beam", "beam_options": ["--direct_running_mode=multi_threading"]}


def records_in(dataset):
    """The payloads in each split, whatever their order."""
    found = Counter()
    for path in Path(sw.open(dataset).path).glob("*.tfrecord*"):
        split = path.name.partition("-")[0]
        found.update((split, record) for batch in read_file(str(path)) for record in batch)
    return found


@pytest.fixture(scope="module")
def ordered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ordered")
    source = put(photos(folder / "in", cat=15, dog=14), {"dog/twin.jpg": 0, "dog/bad.jpg": b"x"})
    sw.build(source, folder / "out", **OPTIONS)
    return source, folder / "out"


def test_the_stock_sink_writes_the_same_examples(ordered, tmp_path, monkeypatch):
    written, write = Counter(), tfrecordio._TFRecordUtil.write_record

    def spy(file, record):
        written[record] += 1
        write(file, record)

    monkeypatch.setattr(tfrecordio._TFRecordUtil, "write_record", spy)
    monkeypatch.setattr(beam_sink, "_ROW_BITS", 2)
    dataset = sw.build(ordered[0], tmp_path, **OPTIONS, **BEAM)
    assert records_in(tmp_path) == records_in(ordered[1])
    assert written == Counter(record for _, record in records_in(tmp_path).elements())
    assert splits_by_id(tmp_path) == splits_by_id(ordered[1])
    for name in ("counts", "duplicates", "rejects"):
        assert manifest_of(tmp_path)[name] == manifest_of(ordered[1])[name]
    assert sw.validate(tmp_path, deep=True, workers=1)
    ids = dataset.index.query("split == 'train'")["id"].tolist()
    by_position = [dataset.records("train")[n]["source_id"].decode() for n in range(len(ids))]
    assert by_position == ids
    assert sorted(path.name for path in tmp_path.iterdir()) == [".shardwright", "v0001"]


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_shards_compression_and_a_refresh(tmp_path, compression):
    source, out = photos(tmp_path / "in", cat=10, dog=10), tmp_path / "out"
    # Without ids, which are dropped, the twins' records are the same bytes.
    put(source, {f"cat/twin{n}.jpg": 0 for n in range(2)})
    options = {"split": "train=0.5,holdout=0.5", "features": {"source_id": {"drop": True}}}
    first = sw.build(source, out, shards=2, compression=compression, **options, **OPTIONS, **BEAM)
    before, old = splits_by_id(out), records_in(out)
    assert max(old.values()) == 3
    end = {"gzip": "gz", "zlib": "zz"}[compression]
    assert {path.name for path in Path(first.path).glob("*.tfrecord*")} == {
        f"{split}-0000{n}-of-00002.tfrecord.{end}" for split in ("train", "holdout") for n in (0, 1)
    }
    put(source, {"dog/new.jpg": 99})
    assert sw.refresh(out, workers=1).version == 2
    after = splits_by_id(out)
    assert after == before | {"dog/new.jpg": after["dog/new.jpg"]}
    assert records_in(out) > old
    assert sw.refresh(out, workers=1).version == 2


@pytest.mark.slow
def test_it_loads(ordered, tmp_path):
    sw.build(ordered[0], tmp_path, **OPTIONS, **BEAM)

    def examples(path):
        return Counter((x.tobytes(), int(y)) for x, y in sw.load(path, "train").as_numpy_iterator())

    assert examples(tmp_path) == examples(ordered[1])
    assert examples(tmp_path).total() == 24


def test_a_record_that_the_sink_loses_stops_the_build(ordered, tmp_path, monkeypatch):
    write = tfrecordio._TFRecordUtil.write_record
    monkeypatch.setattr(
        tfrecordio._TFRecordUtil,
        "write_record",
        lambda file, record: b"cat/3.jpg" in record or write(file, record),
    )
    with pytest.raises(sw.DataError, match="did not write exactly"):
        sw.build(ordered[0], tmp_path, **OPTIONS, **BEAM)
    assert not list(tmp_path.glob("v*"))


@pytest.mark.parametrize(
    ("folder", "options", "words"),
    [
        ("out", {"shard_size": "1MB"}, "cannot cut shards by size"),
        ("out[1]", {}, "as a pattern"),
        pytest.param("out", {"shards": 4}, "'validation' has 3", marks=pytest.mark.slow),
    ],
)
def test_what_the_sink_cannot_do_is_refused(ordered, tmp_path, folder, options, words):
    with pytest.raises(sw.ShardwrightError, match=words):
        sw.build(ordered[0], tmp_path / folder, **options, **OPTIONS, **BEAM)


def table(path, splits):
    rows = [f"{n % 3},{'ab'[n % 2]},fold{n % splits}" for n in range(90)]
    path.write_text("\n".join(["x,label,split", *rows]))
    return path


@pytest.mark.slow
def test_a_tables_own_splits_and_identical_rows_in_worker_processes(tmp_path):
    source, options = table(tmp_path / "t.csv", 5), {"split_column": "split", "workers": 2}
    processes = ["--direct_running_mode=multi_processing"]
    sw.build(source, tmp_path / "ours", **options)
    dataset = sw.build(source, tmp_path / "beams", sink="beam", beam_options=processes, **options)
    assert sorted(dataset.splits) == [f"fold{n}" for n in range(5)]
    assert records_in(tmp_path / "beams") == records_in(tmp_path / "ours")
    assert splits_by_id(tmp_path / "beams") == splits_by_id(tmp_path / "ours")
    with pytest.raises(sw.DataError, match="There are 9 splits"):
        sw.build(table(source, 9), tmp_path / "more", sink="beam", **options)
