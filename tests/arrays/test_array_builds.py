"""Arrays through whole builds: order, refreshes and reading."""

import numpy as np
import pytest

import shardwright as sw
from building import shard_hashes, sizes_of
from shardwright._cli import main
from store_servers import serving, upload


def splits_by_row(dataset):
    """Each row starts with its own number."""
    return {int(r["x"].flat[0]): name for name in dataset.splits for r in dataset.records(name)}


def numbered(count, width):
    x = np.random.default_rng(0).random((count, width), np.float32)
    x[:, 0] = np.arange(count)
    return x


@pytest.mark.slow
def test_large_examples_are_shuffled_in_place_and_refreshed(save, tmp_path):
    x, y = numbered(560, 9000), np.arange(560) % 4
    source = save({"x.npy": x[:500], "y.npy": y[:500]})
    first = sw.build(source, tmp_path / "out")
    assert sizes_of(first) == {"train": 400, "validation": 50, "test": 50}
    assert set(first.index["size"]) == {36000}
    order = [int(record["x"][0]) for record in first.records("train")]
    assert abs(np.corrcoef(order, np.arange(400))[0, 1]) < 0.2

    packed = tmp_path / "packed.npz"
    np.savez(packed, x=np.asfortranarray(x[:500].astype(">f4")), y=y[:500].astype(np.uint8))
    assert shard_hashes(sw.build(packed, tmp_path / "same", workers=1)) == shard_hashes(first)

    y[20] = 3
    save({"x.npy": x[:9:-1], "y.npy": y[:9:-1]})
    second = sw.refresh(tmp_path / "out")
    changes = {name: count for name, count in second.changes.items() if count}
    assert changes == {"added": 60, "deleted": 10, "relabelled": 1, "unchanged": 489}
    before, after = splits_by_row(first), splits_by_row(second)
    assert sorted(after) == list(range(10, 560))
    assert all(after[row] == before[row] for row in range(10, 500))
    for record in (record for name in second.splits for record in second.records(name)):
        row = int(record["x"][0])
        assert (record["x"].tobytes(), record["label"]) == (x[row].tobytes(), y[row])
    assert sw.refresh(tmp_path / "out").version == 2

    save({"x.npy": x[:, :5], "y.npy": y})
    with pytest.raises(sw.DataError, match=r"'x' was float32 \(9000,\)"):
        sw.refresh(tmp_path / "out", max_loss="100%")


def test_memory_is_refreshed_by_building_again(tmp_path):
    x = numbered(40, 3)
    y = x[:, :2] * 2
    first = sw.build((x[:30], y[:30]), tmp_path / "out")
    y[3, 1] = -1
    second = sw.build((x, y), tmp_path / "out")
    assert (second.changes["added"], second.changes["relabelled"]) == (10, 1)
    assert splits_by_row(first).items() <= splits_by_row(second).items()
    for record in (record for name in second.splits for record in second.records(name)):
        assert record["label"].tolist() == y[int(record["x"][0])].tolist()
    assert not list((tmp_path / "out").rglob("*.npz"))


@pytest.mark.slow
def test_a_folder_of_examples_is_refreshed(save, tmp_path):
    source = save({f"{'ab'[n % 2]}/{n}.npy": np.full((1 + n % 3, 2), n) for n in range(20)})
    first = sw.build(source, tmp_path / "out", max_rejects=1)
    save({"a/0.npy": np.full((9, 2), 99), "b/20.npy": np.zeros((0, 2)), "b/21.npy": b""})
    second = sw.refresh(tmp_path / "out")
    assert (second.changes["changed"], second.changes["added"]) == (1, 1)
    assert second.rejects[["id", "reason"]].values.tolist() == [["b/21.npy", "empty"]]
    records = {r["source_id"]: r for name in second.splits for r in second.records(name)}
    assert len(records) == 21
    for name, record in records.items():
        name = name if isinstance(name, str) else bytes(name).decode()
        assert record["data"].tolist() == np.load(source / name).tolist()
        assert second.classes[record["label"]] == name[0]
    before, after = (
        set(zip(d.index["id"], d.index["split"], strict=True)) for d in (first, second)
    )
    assert before <= after


def test_sequences_load_padded_or_ragged(tmp_path):
    tokens = [[5, 6, 7], [], [8], []]
    frames = [np.full((n, 2), n, np.float64) for n in (0, 2, 1, 0)]
    source = ({"tokens": tokens, "frames": frames}, [[0.5], [], [1.5, 2.5], []])
    dataset = sw.build(source, tmp_path / "out", split="none", shuffle=False)
    [(padded, labels)] = dataset.load(batch_size=4, shuffle=False)
    assert padded["tokens"].numpy().tolist() == [[5, 6, 7], [0, 0, 0], [8, 0, 0], [0, 0, 0]]
    assert padded["frames"].numpy()[:, :, 0].tolist() == [[0, 0], [2, 2], [1, 0], [0, 0]]
    assert labels.numpy().tolist() == [[0.5, 0], [0, 0], [1.5, 2.5], [0, 0]]
    [(ragged, labels)] = dataset.load(batch_size=4, shuffle=False, ragged=True)
    assert ragged["tokens"].to_list() == tokens
    assert ragged["frames"].to_list() == [each.tolist() for each in frames]
    assert labels.to_list() == source[1]


def test_pixels_take_the_image_options_and_test_needs_no_labels(save, tmp_path):
    x = np.repeat(np.arange(12, dtype=np.uint8), 64).reshape(12, 8, 8)
    arrays = {"x_train": x[:10], "y_train": np.eye(2)[np.arange(10) % 2], "x_test": x[10:]}
    dataset = sw.build(save({"set.npz": arrays}), tmp_path / "out", size=4, encoding="png")
    [images] = dataset.load("test", batch_size=2).as_numpy_iterator()
    assert np.sort(images, axis=0).tolist() == x[10:, :4, :4, None].tolist()
    for image, label in dataset.load("train").as_numpy_iterator():
        assert label == image[0, 0, 0] % 2


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros((5, 2)), "x.npy has 5, "),
        (np.zeros((0, 2)), "x.npy has 0, "),
        (b"\x93", "cut off"),
    ],
)
def test_the_command_gives_the_facts(save, tmp_path, capsys, x, message):
    source = save({"x.npy": x, "y.npy": np.arange(4)})
    assert main(["build", str(source), str(tmp_path / "out")]) == 1
    error = " ".join(capsys.readouterr().err.split())
    assert message in error
    assert "Traceback" not in error


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_arrays_in_an_object_store(save, tmp_path, scheme):
    x, y = numbered(70, 1 << 16), np.arange(70) % 2
    source = save({"x.npy": x, "rest.npz": {"arr_0": -x[:, :3]}, "y.npy": y})
    with serving(scheme) as front:
        bucket = front.new_bucket()
        upload(source, f"{bucket}/source")
        remote = sw.build(f"{bucket}/source", tmp_path / "remote")
    assert set(remote.index["size"]) == {4 << 16}
    assert shard_hashes(remote) == shard_hashes(sw.build(source, tmp_path / "local"))
