import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import shardwright as sw
from building import photos, picture
from foreign.foreign_files import example, features_of, run_parser, sequence, tensor, write
from shardwright._cli import main
from shardwright._reading.foreign import scanning

REAL = {
    "penguins.gz": (234, "example"),
    "taxi.gz": (424, "example"),
    "sequences.gz": (15_000, "sequence_example"),
    "raw-bytes.tfrecord": (5, "bytes"),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_are_counted_and_their_parser_runs(name, data, capsys):
    assert main(["inspect", str(data / "tfrecords" / name), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["examples"], result["record"]) == REAL[name]
    parsed = run_parser(result)["dataset"]
    assert parsed.reduce(0, lambda count, _: count + 1) == REAL[name][0]


def test_unlike_files_in_a_folder_are_described_apart(data):
    result = sw.inspect(data / "tfrecords")
    assert [group["examples"] for group in result["groups"]] == [234, 5, 15_000, 424]
    datasets = run_parser(result)["datasets"]
    assert next(iter(datasets["taxi"]))["fare"] == 12.25
    assert next(iter(datasets["sequences"]))[1]["s"].numpy().tolist() == [b"0", b"1"]


def test_the_json_keys(tmp_path):
    path = write(tmp_path / "a.bin", [example(x=[1, 2], y=0.1), example(x=[3])], "zlib")
    result = sw.inspect(path, head=1)
    unknown = dict.fromkeys(["steps", "bytes", "content", "sides", "role"])
    plain = unknown | {"group": 0, "sequence": False, "contents": {}, "formats": []}
    assert result.pop("parser").startswith("import tensorflow as tf\n")
    assert result == {
        "path": str(path),
        "version": None,
        "examples": 2,
        "record": "example",
        "splits": {},
        "classes": [],
        "groups": [{"record": "example", "examples": 2, "described": 2}],
        "files": [
            {"file": "a.bin", "group": 0, "examples": 2, "compression": "zlib"}
            | {"bytes": path.stat().st_size}
        ],
        "features": [
            {"name": "x", "type": "int64", "present": 2, "length": [1, 2], "dtype": "int64"}
            | {"shape": [None], **plain},
            {"name": "y", "type": "float", "present": 1, "length": [1, 1], "dtype": "float32"}
            | {"shape": [None], **plain},
        ],
        "head": [
            {
                "file": "a.bin",
                "group": 0,
                "record": 0,
                "features": {
                    "x": {"length": 2, "values": [1, 2]},
                    "y": {"length": 1, "values": [0.1]},
                },
            }
        ],
        "extracted": None,
        "problems": [],
        "warnings": [],
    }


def test_images_tensors_text_and_raw_bytes_are_told_apart(tmp_path, capsys):
    records = [
        example(
            photo=picture(n, "JPEG", (20 + n, 30)),
            mask=picture(n, "PNG"),
            weights=tensor(np.full((n + 1, 2), 0.5)),
            name=f"Zoë {n}".encode(),
            pixels=np.arange(6, dtype=np.float32).tobytes(),
            fake=b"\xff\xd8\xff" + bytes(9),
        )
        for n in range(3)
    ]
    path = write(tmp_path / "a.tfrecord", records)
    result = sw.inspect(path)
    found = {k: (f["content"], f["dtype"], f["shape"]) for k, f in features_of(result).items()}
    assert found == {
        "photo": ("image", "uint8", [None, 30, 3]),
        "mask": ("image", "uint8", [24, 32, 3]),
        "weights": ("tensor", "float64", [None, 2]),
        "name": ("text", "string", []),
        "pixels": ("raw", None, None),
        "fake": ("raw", None, None),
    }
    last = list(run_parser(result)["dataset"].as_numpy_iterator())[-1]
    assert np.array_equal(last["mask"], Image.open(io.BytesIO(picture(2, "PNG"))))
    assert (last["photo"].shape, last["weights"].tolist()) == ((22, 30, 3), [[0.5, 0.5]] * 3)
    assert last["pixels"] == np.arange(6, dtype=np.float32).tobytes()
    assert main(["inspect", str(path)]) == 0
    text = capsys.readouterr().out
    assert "raw bytes of unknown dtype, 24 bytes" in text
    assert "JPEG image, 20-22 x 30 x 3" in text


@pytest.mark.parametrize(("mode", "channels"), [("P", 3), ("L", 1), ("1", 1), ("LA", 4)])
def test_no_channel_of_a_png_is_lost(tmp_path, mode, channels):
    file = io.BytesIO()
    Image.open(io.BytesIO(picture(0))).convert(mode).save(file, "PNG")
    result = sw.inspect(write(tmp_path / "a", [file.getvalue()]))
    assert next(iter(run_parser(result)["dataset"])).shape == (24, 32, channels)


def test_a_16_bit_png_is_not_cut_to_8_bits(tmp_path):
    file = io.BytesIO()
    Image.fromarray(np.full((2, 2), 300, np.uint16)).save(file, "PNG")
    result = sw.inspect(write(tmp_path / "a", [example(depth=file.getvalue())]))
    assert next(iter(run_parser(result)["dataset"]))["depth"] == file.getvalue()
    assert "dtype=tf.uint16" in result["parser"]


def test_sequences_with_uneven_steps_and_absent_lists(tmp_path):
    records = [
        sequence({"id": 1}, xy=[[1.0, 2.0], [3.0, 4.0]], words=[[b"a"], [b"b", b"c"]]),
        sequence({"id": 2}, words=[]),
        example(id=3),
    ]
    result = sw.inspect(write(tmp_path / "a", records))
    words = features_of(result)["words"]
    assert (words["steps"], words["length"], words["present"]) == ([0, 2], [1, 2], 2)
    first, second, third = run_parser(result)["dataset"]
    assert first[1]["words"].to_list() == [[b"a"], [b"b", b"c"]]
    assert first[1]["xy"].numpy().tolist() == [[1, 2], [3, 4]]
    assert (second[1]["xy"].shape, third[0]["id"]) == ((0, 2), 3)


def test_tensors_with_listed_values_are_shown_without_being_filled_in(tmp_path):
    import tensorflow as tf

    huge = tf.make_tensor_proto(7, tf.int32, [10**6, 10**6]).SerializeToString()
    shown = sw.inspect(write(tmp_path / "a", [huge]))["head"][0]["features"]["a"]["values"]
    assert shown == [{"content": "tensor", "dtype": "int32", "shape": [10**6] * 2, "values": [7]}]


def test_a_key_whose_type_varies_is_named_and_left_out_of_the_parser(tmp_path):
    result = sw.inspect(write(tmp_path / "a", [example(x=1, y=1), example(x=0.5, y=2)]))
    assert features_of(result)["x"]["type"] == "mixed"
    assert "'x'" in result["warnings"][0]
    assert list(run_parser(result)["dataset"].as_numpy_iterator()) == [{"y": 1}, {"y": 2}]


def test_keys_stay_text_in_code_and_in_the_terminal(tmp_path, capsys):
    keys = ['a"b', "it's", "x\nraise SystemExit", "\x1b[2J", "back\\", "名前", "'\"", "{0}"]
    path = write(tmp_path / 'we"ird\n.tfrecord', [example(dict.fromkeys(keys, b"\x1b[31m"))])
    assert set(next(iter(run_parser(sw.inspect(path))["dataset"]))) == set(keys)
    assert main(["inspect", str(path)]) == 0
    assert "\x1b" not in capsys.readouterr().out


def test_floats_that_json_lacks_are_text(tmp_path, capsys):
    path = write(tmp_path / "a", [example(x=[float("nan"), float("-inf")])])
    assert main(["inspect", str(path), "--json"]) == 0
    shown = json.loads(capsys.readouterr().out)["head"][0]["features"]["x"]
    assert shown["values"] == ["nan", "-inf"]


def test_large_files_are_counted_exactly_and_sampling_is_admitted(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(scanning, "_WORK", 30)
    path = write(tmp_path / "a", [example(x=[0] * (1 + (n == 250))) for n in range(300)])
    assert main(["inspect", str(path)]) == 0
    assert "This describes 200 of 300 records." in capsys.readouterr().out
    assert sw.inspect(path, full=True)["features"][0]["length"] == [1, 2]


def test_damage_shows_what_came_before_it_and_fails(tmp_path, capsys):
    path = write(tmp_path / "a.tfrecord", [example(x=n) for n in range(3)])
    path.write_bytes(path.read_bytes()[:-1])
    assert main(["inspect", str(path)]) == 1
    told = capsys.readouterr()
    assert "2 records before the damage" in told.out
    assert "a.tfrecord, record 2 at byte 60" in told.err
    with pytest.raises(sw.DataError, match="record 2"):
        sw.inspect(path)


def test_extract_stays_inside_its_folder(tmp_path):
    keys = ["../../up", "/abs", "a/b", "a_b", "..", "x" * 500]
    images = {key: picture(n, "PNG") for n, key in enumerate(keys)}
    path = write(tmp_path / "in" / "a.tfrecord", [example(images, name=b"../evil.png")] * 2)
    out = tmp_path / "deep" / "out"
    assert sw.inspect(path, extract=out, head=1)["extracted"] == len(keys)
    written = {each for each in tmp_path.rglob("*") if each.is_file()} - {path}
    assert {each.parent for each in written} == {out}
    assert {each.read_bytes() for each in written} == set(images.values())
    assert sw.inspect(path, extract=out)["extracted"] == 2 * len(keys)


def test_extract_neither_follows_a_link_nor_replaces_a_file(tmp_path):
    path = write(tmp_path / "a", [picture(1)])
    (tmp_path / "mine").write_text("precious")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "a-000000.jpg").symlink_to(tmp_path / "mine")
    with pytest.raises(sw.UsageError, match="exists with other content"):
        sw.inspect(path, extract=tmp_path / "out")
    assert (tmp_path / "mine").read_text() == "precious"


def test_our_own_dataset_has_its_dtypes_and_its_raw_pixels_are_extracted(tmp_path):
    source = photos(tmp_path / "in", cat=5, dog=5)
    dataset = sw.build(source, tmp_path / "out", size=8, encoding="raw", workers=1)
    result = sw.inspect(tmp_path / "out", extract=tmp_path / "images")
    assert (result["version"], result["examples"], result["extracted"]) == (1, 10, 10)
    assert result["classes"] == ["cat", "dog"]
    image = features_of(result)["image"]
    assert (image["content"], image["dtype"], image["shape"]) == ("raw", "uint8", [8, 8, 3])
    first = dataset.records("train")[0]["image"]
    assert np.array_equal(next(iter(run_parser(result)["dataset"]))["image"], first)
    saved = next((tmp_path / "images").glob("train*-000000-image.png"))
    assert np.array_equal(Image.open(saved), first)
    with pytest.raises(sw.UsageError, match="never changes"):
        sw.inspect(dataset, extract=f"{dataset.path}/images")


def test_inspect_and_validate_import_nothing_heavy(tmp_path):
    path = write(tmp_path / "a.tfrecord", [example(image=picture(0), label=1)])
    code = (
        "import sys; from shardwright._cli import main\n"
        f"assert main(['inspect', {str(path)!r}]) == main(['validate', {str(path)!r}]) == 0\n"
        "heavy = {'apache_beam', 'tensorflow', 'pandas', 'pyarrow', 'pydantic', 'jinja2'}\n"
        "assert not heavy & set(sys.modules), heavy & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
