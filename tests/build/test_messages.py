"""What the commands say, and with which status, where a user has to act."""

import numpy as np
import pytest

import shardwright as sw
import shardwright_transforms as swt
from building import photos
from shardwright._cli import main


def command(capsys, *words):
    status = main([*map(str, words)])
    return status, *capsys.readouterr()


def test_what_no_retry_can_mend_is_wrong_usage(tmp_path, capsys):
    source = photos(tmp_path / "in", cat=10)
    (tmp_path / "notes.txt").write_text("mine")
    sw.build({"x": np.arange(20.0), "y": np.arange(20) % 2}, tmp_path / "memory")
    for words, said in [
        (("build", source, tmp_path / "notes.txt"), "is a file"),
        (("build", source, tmp_path), "is not a Shardwright dataset"),
        (("refresh", tmp_path / "memory"), "data in memory"),
    ]:
        status, _, errors = command(capsys, *words)
        assert (status, said in errors) == (2, True)


def test_a_refresh_says_how_to_follow_a_moved_source(tmp_path, capsys):
    sw.build(photos(tmp_path / "in", cat=10), tmp_path / "out")
    (tmp_path / "in").rename(tmp_path / "moved")
    assert "--source PATH" in command(capsys, "refresh", tmp_path / "out")[2]
    assert "--source" not in command(capsys, "build", tmp_path / "in", tmp_path / "new")[2]


def test_one_example_is_not_a_plural(tmp_path, capsys):
    source, out = photos(tmp_path / "in", cat=1), tmp_path / "out"
    assert ": 1 example in 1 shard," in command(capsys, "build", source, out, "--split=none")[1]
    assert "valid: 1 example in 1 file." in command(capsys, "validate", out)[1]


def test_the_indexes_that_we_wrote_are_skipped_without_a_warning(tmp_path, capsys):
    dataset = sw.build(photos(tmp_path / "in", cat=3), tmp_path / "out", split="none")
    (folder := tmp_path / "theirs").mkdir()
    (tmp_path / dataset.path / "train-00000-of-00001.tfrecord").rename(folder / "a.tfrecord")
    assert command(capsys, "index", folder)[0] == 0
    (folder / "b.idx").write_text("not ours")
    assert sw.validate(folder).warnings == ("Skipped, as they are not TFRecord files: b.idx.",)


def test_a_step_offers_only_the_encodings_that_it_takes():
    with pytest.raises(sw.UsageError, match=r"'jpeg', 'png' or 'raw'\.$"):
        swt.encode_image(np.zeros((2, 2, 3), np.uint8), "webp")
