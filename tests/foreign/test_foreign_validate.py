import gzip
import json
import subprocess
import sys

import pytest

import shardwright as sw
from building import photos, picture
from foreign.foreign_files import example, framed, header, tensor, write
from shardwright._cli import main

RECORDS = [example(x=n) for n in range(4)]  # 30 bytes each when framed


def with_tfrecord(expression):
    """That package declares TensorFlow's messages again, so the two cannot share a process."""
    code = (
        "import json; from tfrecord.reader import tfrecord_loader\n"
        "from tfrecord.tools.tfrecord2idx import create_index\n"
        f"print(json.dumps({expression}))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", code]))


def messages(result):
    return [str(problem) for problem in result.problems]


def series(folder, numbers, total):
    for number in numbers:
        write(folder / f"train-{number:05}-of-{total:05}", RECORDS)
    return folder


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_compression_is_known_by_content(tmp_path, compression):
    write(tmp_path / "misleading.gz", RECORDS, compression)
    assert sw.validate(tmp_path, expect=4).ok
    assert messages(sw.validate(tmp_path, expect=5)) == ["there are 4 examples, not 5"]


@pytest.mark.parametrize(
    ("byte", "part"), [(60, "length"), (69, "length"), (75, "data"), (89, "data")]
)
def test_damage_has_its_file_record_and_offset(tmp_path, byte, part):
    data = bytearray(framed(RECORDS))
    data[byte] ^= 1
    (tmp_path / "a.tfrecord").write_bytes(data)
    write(tmp_path / "b.tfrecord", RECORDS)
    result = sw.validate(tmp_path)
    (problem,) = result.problems
    assert (problem.file, problem.record, problem.offset) == ("a.tfrecord", 2, 60)
    assert result.examples == 6
    assert problem.message == f"the {part} does not match its CRC"


@pytest.mark.parametrize("squeeze", [bytes, gzip.compress])
def test_a_length_past_the_end_is_refused(tmp_path, squeeze):
    (tmp_path / "a").write_bytes(squeeze(framed(RECORDS) + header(2**60) + b"abc"))
    (message,) = messages(sw.validate(tmp_path / "a"))
    assert message.startswith(f"a, record 4 at byte 120: it claims {2**60} bytes")


def test_gaps_in_a_series(tmp_path):
    assert sw.validate(series(tmp_path / "from0", range(3), 3)).ok
    assert sw.validate(series(tmp_path / "from1", range(1, 4), 3)).ok
    assert messages(sw.validate(series(tmp_path / "gaps", [1, 2, 6], 8))) == [
        "train-*-of-00008 lacks 5 of its 8 files: 00000, 00003 to 00005, 00007"
    ]
    assert not sw.validate(tmp_path / "gaps" / "train-*")
    assert (
        "lacks 999,999,999,998" in messages(sw.validate(series(tmp_path / "n", [0], 10**12 - 1)))[0]
    )
    assert "past its end: 7" in messages(sw.validate(series(tmp_path / "past", [0, 7], 1)))[0]


def test_part_of_a_whole_series_may_be_asked_for(tmp_path):
    series(tmp_path, range(3), 3)
    assert sw.validate(tmp_path / "train-0000[01]*", expect=8).ok
    assert sw.validate(tmp_path / "train-00001-of-00003", expect=4).ok


def test_shards_left_by_an_earlier_run_are_noticed(tmp_path):
    series(series(tmp_path, range(2), 2), range(1), 1)
    assert "several series" in sw.validate(tmp_path).warnings[0]


def test_paired_tensor_files_must_be_equally_long(tmp_path):
    for name, count in {
        "train.image": 3,
        "train.label": 2,
        "test.image": 1,
        "test.label": 1,
    }.items():
        write(tmp_path / f"{name}-00000-of-00001.tfrecord", [tensor([1])] * count)
    assert messages(sw.validate(tmp_path)) == [
        "aligned sets differ in their number of records: train.image has 3, train.label has 2"
    ]
    assert sw.validate(tmp_path / "test.*").ok


def test_other_files_are_skipped_but_damaged_shards_are_not(tmp_path):
    write(tmp_path / "part1.dat", RECORDS)
    (tmp_path / "part2.dat").write_bytes(b"x" * 40)
    (tmp_path / "other.tfrecords").write_bytes(b"x" * 40)
    (tmp_path / "labels.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 9))
    (tmp_path / "._part1.tfrecord").write_bytes(b"x" * 40)
    result = sw.validate(tmp_path)
    assert [problem.file for problem in result.problems] == ["other.tfrecords", "part2.dat"]
    assert result.warnings == ("Skipped, as they are not TFRecord files: labels.csv.gz.",)


def test_nothing_to_read_is_an_error(tmp_path):
    (tmp_path / "notes.txt").write_text("hello, this is some text")
    for path, told in [("", "only other files"), ("*.x", "matches no files"), ("x", "not exist")]:
        with pytest.raises(sw.DataError, match=told):
            sw.validate(tmp_path / path)
    assert "not a TFRecord file" in messages(sw.validate(tmp_path / "notes.txt"))[0]


def test_deep_decodes_images(tmp_path):
    records = [example(image=picture(0)), example(image=picture(1)[:-60]), b"hello"]
    path = write(tmp_path / "a", records)
    assert sw.validate(path).ok
    result = sw.validate(path, deep=True)
    assert [(p.record, p.offset) for p in result.problems] == [(1, len(records[0]) + 16)]
    assert result.warnings == ("1 of the 3 records of a are no Examples.",)


def test_deep_does_not_allocate_what_a_tiny_image_claims(tmp_path):
    gif = picture(0, "GIF")
    result = sw.validate(write(tmp_path / "a", [gif[:6] + b"\0\x20\0\x20" + gif[10:]]), deep=True)
    assert "1 of the images in a were not decoded" in result.warnings[0]


def test_the_index_is_the_tfrecord_packages_own(tmp_path):
    path = write(tmp_path / "in" / "a.tfrecord", [example(x=[n] * (n + 1)) for n in range(9)])
    with_tfrecord(f"create_index({str(path)!r}, {str(tmp_path / 'theirs')!r})")
    assert main(["index", str(path.parent)]) == main(["index", str(path.parent)]) == 0
    assert (path.parent / "a.tfrecord.idx").read_text() == (tmp_path / "theirs").read_text()
    last = f"tfrecord_loader({str(path)!r}, {f'{path}.idx'!r}, shard=(2, 3))"
    assert with_tfrecord(f"[int(each['x'][0]) for each in {last}]") == [6, 7, 8]
    assert main(["index", str(path), "-o", str(tmp_path / "elsewhere")]) == 0
    assert (tmp_path / "elsewhere" / "a.tfrecord.idx").exists()


def test_no_index_is_left_of_a_compressed_or_damaged_file(tmp_path, capsys):
    assert main(["index", str(write(tmp_path / "a", RECORDS, "gzip"))]) == 1
    assert "compressed with gzip" in capsys.readouterr().err
    (tmp_path / "b").write_bytes(framed(RECORDS)[:-1])
    assert main(["index", str(tmp_path / "b")]) == 1
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a", "b"]


def test_a_versions_index_goes_beside_it(tmp_path, capsys):
    source = photos(tmp_path / "in", cat=4, dog=4)
    dataset = sw.build(source, tmp_path / "out", split="none", workers=1)
    assert main(["index", str(tmp_path / "out"), "--json"]) == 0
    (told,) = json.loads(capsys.readouterr().out)
    assert told["index"] == f"{dataset.path}.idx/train-00000-of-00001.tfrecord.idx"
    half = f"tfrecord_loader({told['file']!r}, {told['index']!r}, shard=(1, 2))"
    ids = with_tfrecord(f"[each['source_id'].decode() for each in {half}]")
    assert ids == list(dataset.index["id"][4:])
    assert main(["index", told["file"]]) == 0
    assert capsys.readouterr().out == told["index"] + "\n"
    assert main(["index", dataset.path, "-o", f"{dataset.path}/index"]) == 2
    sw.refresh(tmp_path / "out", workers=1)
    assert [each["version"] for each in sw.versions(tmp_path / "out")] == [1]
