"""Two formats that arrive in tar files."""

import pickle

import numpy as np
import pytest

from archives.packing import pack, read
from building import picture, put
from shardwright_transforms._errors import DataError, UsageError


def shard(*numbers, label=lambda number: b"%d\n" % (number % 2)):
    files = {}
    for key, number in enumerate(numbers):
        files |= {f"{key}.cls": label(number), f"{key}.jpg": number}
        files |= {f"{key}.json": b'{"n": %d}' % number, f"{key}.txt": f"café {number}".encode()}
    return files


def test_shards_with_labels_texts_and_splits(tmp_path):
    pack(tmp_path / "pets-train-0000.tar", shard(1, 2))
    pack(tmp_path / "pets-train-0001.tar.gz", shard(3))
    pack(tmp_path / "pets-test-0000.tar", shard(4, label=lambda _: b"-1"))
    found = read(put(tmp_path, {"_info.json": b"{}"}))
    assert found.examples == {
        "pets-train-0000.tar/0": ("train", "1"),
        "pets-train-0000.tar/1": ("train", "0"),
        "pets-train-0001.tar.gz/0": ("train", "1"),
        "pets-test-0000.tar/0": ("test", None),
    }
    third = "pets-train-0001.tar.gz/0"
    assert found.images[third] == picture(3)
    assert found.values["txt"][third] == "café 3".encode()
    assert found.values["json"][third] == b'{"n": 3}'
    assert "json" not in read(tmp_path, drop_columns=["json"]).values


def test_keys_that_are_no_example_are_listed(tmp_path):
    files = shard(1, 2, 3, 4, 5) | {"a.jpg": 6, "b.cls": b"1", "c.jpg": 7, "c.seg.png": 8}
    files |= {"d.jpg": 9, "d.cls": b"1", "d.txt": b"\xff", "d.npy": b"", "README.txt": b"hi"}
    found = read(pack(tmp_path / "s.tar", files))
    reasons = {"a": "no-label", "b": "no-image", "c": "several-images", "d": "bad-text"}
    assert found.rejects == {f"s.tar/{key}": reason for key, reason in reasons.items()}
    assert set(found.ignored) == {"s.tar/d.npy", "s.tar/README.txt"}
    assert len(found.examples) == 5


def test_an_added_shard_in_the_same_folder_is_read_once(tmp_path):
    pack(tmp_path / "a.tar", shard(1))
    found = read(tmp_path, add_split={"test": pack(tmp_path / "b.tar", shard(2))})
    assert found.examples == {"a.tar/0": (None, "1"), "test/b.tar/0": ("test", "0")}


def test_class_folders_with_text_files_are_no_webdataset(tmp_path):
    files = {"cats/1.jpg": 1, "cats/1.txt": b"a", "dogs/1.jpg": 2, "dogs/1.txt": b"b"}
    found = read(pack(tmp_path / "a.tar", files))
    assert found.examples == {"cats/1.jpg": (None, "cats"), "dogs/1.jpg": (None, "dogs")}
    assert read(tmp_path / "a.tar", source_type="webdataset").values["txt"]["a.tar/dogs/1"] == b"b"


def test_shards_can_be_read_as_a_folder(tmp_path):
    path = pack(tmp_path / "a.tar", shard(1))
    with pytest.raises(UsageError, match="--source-type images"):
        read(path, group_by="(.)")
    assert list(read(path, group_by="(.)", source_type="images").examples) == ["0.jpg"]
    assert read(path, label_value="cat").examples == {"0.jpg": (None, "cat")}


def test_a_refresh_doubts_new_splits_in_the_shards_names(tmp_path):
    before = read(pack(tmp_path / "train-0.tar", shard(1)).parent)
    pack(tmp_path / "val-0.tar", shard(2))
    assert "new dataset" in read(tmp_path, before).layout.doubts[0]
    assert read(tmp_path).examples["val-0.tar/0"] == ("validation", "0")


PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


def batch(*labels):
    planes = PIXELS.transpose(0, 3, 1, 2)
    return b"".join(bytes(each) + planes[n].tobytes() for n, each in enumerate(labels))


def test_cifar_10(tmp_path):
    files = {"data_batch_1.bin": batch([2], [0]), "data_batch_2.bin": batch([1])}
    files |= {"test_batch.bin": batch([1]), "batches.meta.txt": b"ship\ncat\nfrog\n\n"}
    found = read(pack(tmp_path / "c.tar.gz", {f"bin/{n}": each for n, each in files.items()}))
    assert found.examples == {
        "data_batch_1.bin:0": ("train", "frog"),
        "data_batch_1.bin:1": ("train", "ship"),
        "data_batch_2.bin:0": ("train", "cat"),
        "test_batch.bin:0": ("test", "cat"),
    }
    assert found.layout.classes == ("ship", "cat", "frog")
    np.testing.assert_array_equal(found.values["image"]["data_batch_1.bin:1"], PIXELS[1])

    put(tmp_path / "cut", files | {"data_batch_2.bin": batch([1])[:-1]})
    with pytest.raises(DataError, match=r"data_batch_2.bin is cut off"):
        read(tmp_path / "cut")


def test_cifar_100_has_two_labels(tmp_path):
    put(tmp_path, {"train.bin": batch([1, 0], [0, 2]), "test.bin": batch([0, 1])})
    assert read(tmp_path).examples["train.bin:1"] == ("train", "2")
    put(tmp_path, {"fine_label_names.txt": b"a\nb\nc\n", "coarse_label_names.txt": b"X\nY\n"})
    fine, coarse = read(tmp_path), read(tmp_path, label_column="coarse_label")
    assert [label for _, label in fine.examples.values()] == ["b", "a", "c"]
    assert [label for _, label in coarse.examples.values()] == ["X", "Y", "X"]
    np.testing.assert_array_equal(coarse.values["image"]["train.bin:1"], PIXELS[1])


def test_pickled_batches_are_refused(tmp_path):
    files = {f"py/{name}": pickle.dumps({}, 2) for name in ("data_batch_1", "test_batch")}
    with pytest.raises(DataError, match=r"is a pickle.*Download the binary version"):
        read(pack(tmp_path / "c.tar.gz", files))
