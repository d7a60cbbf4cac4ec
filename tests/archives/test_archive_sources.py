"""An archive is read as the folder that it unpacks to."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from archives.packing import pack, read
from building import picture, put
from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError
from shardwright_transforms._sources.archives import containers
from shardwright_transforms._sources.archives import zip as zips
from shardwright_transforms._storage import mounts

PETS = {"cats/1.jpg": 1, "cats/2.jpg": 2, "dogs/1.jpg": 3, "dogs/é.jpg": 4}
LABELLED = {name: (None, name[:4]) for name in PETS}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


GREY = np.arange(4 * 64, dtype=np.uint8).reshape(4, 8, 8)
LAYOUTS = {
    "class folders": PETS | {"notes.txt": b"hello", ".git/config": b"", "cats/.DS_Store": b"x"},
    "split folders": under("train", PETS) | under("test", {"cats/5.jpg": 5, "dogs/6.jpg": 6}),
    "labels in names": {"cat.1.jpg": 1, "cat.2.jpg": 2, "dog.1.jpg": 3, "dog.2.jpg": 4},
    "a manifest": under("images", {"a.jpg": 1, "b.jpg": 2})
    | {"labels.csv": b"id,label\na,cat\nb,dog\nc,dog\n"},
    "tables": {
        "train.csv": b"x,label\n1,a\n2,b\n",
        "test.csv.gz": gzip.compress(b"x,label\n3,a\n"),
    },
    "partitions": {f"year={y}/0.parquet": parquet(x=[y], label=["a"]) for y in (2023, 2024)},
    "arrays": {"x.npy": npy(GREY), "y.npy": npy(np.arange(4) % 2)},
    "an array a file": {f"{c}/{n}.npy": npy(GREY[n]) for c in ("cats", "dogs") for n in range(4)},
    "idx": {
        "train-images-idx3-ubyte.gz": gzip.compress(idx(GREY)),
        "train-labels-idx1-ubyte": idx(np.uint8([0, 1, 0, 1])),
    },
}


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(mounts, "_PAGE_MEMBERS", 3)


def same(first, second):
    assert first.examples
    for name in ("examples", "images", "values", "rejects", "ignored"):
        assert getattr(first, name) == getattr(second, name)
    assert first.layout.warnings == second.layout.warnings
    assert first.layout.doubts == second.layout.doubts


@pytest.mark.parametrize("ending", ["zip", "tar", "tar.gz"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read_as_its_folder(tmp_path, layout, ending):
    archive = pack(tmp_path / f"a.{ending}", under("wrapper", LAYOUTS[layout]))
    same(read(archive), read(put(tmp_path / "folder", LAYOUTS[layout])))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
@pytest.mark.parametrize("layout", ["tables", "arrays"])
def test_large_members_of_a_zip_are_read_in_ranges(tmp_path, monkeypatch, layout, method):
    monkeypatch.setattr(zips, "_MOST_BYTES_IN_PLACE", 10)
    archive = pack(tmp_path / "a.zip", under("wrapper", LAYOUTS[layout]), method)
    same(read(archive), read(put(tmp_path / "folder", LAYOUTS[layout])))


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("a.tar.bz2", "./{}".format),
        ("a.tar.xz", f"{'long' * 40}/inner/{{}}".format),
        ("a.tar.zst", str),
        ("a.zip", lambda name: f"all/{name}".replace("/", "\\")),
    ],
)
def test_compressions_and_spellings(tmp_path, name, spell):
    found = read(pack(tmp_path / name, {spell(name): each for name, each in PETS.items()}))
    assert found.examples == LABELLED
    assert found.images == {name: picture(number) for name, number in PETS.items()}


def test_a_zip_from_a_mac_with_zip64_and_unmarked_utf8(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    files = under("all", {"cats/1.jpg": 1, "dogs/XX.jpg": 2}) | {"__MACOSX/all/._cats": b"x"}
    path = pack(tmp_path / "a.zip", files)
    path.write_bytes(path.read_bytes().replace(b"XX.jpg", "é.jpg".encode()))
    found = read(path)
    assert found.images == {"cats/1.jpg": picture(1), "dogs/é.jpg": picture(2)}
    assert found.ignored == {"__MACOSX/": "system file"}


def test_links_devices_and_names_that_lead_outside_are_listed(tmp_path):
    kinds = {"link": tarfile.SYMTYPE, "hard": tarfile.LNKTYPE, "device": tarfile.CHRTYPE}
    files = under("all", PETS) | {"../out.jpg": 7, "/abs/x.jpg": 8}
    for name, kind in kinds.items():
        info = tarfile.TarInfo(f"all/cats/{name}.jpg")
        info.type, info.linkname = kind, "all/cats/1.jpg"
        files[info] = b""
    found = read(pack(tmp_path / "in/a.tar.gz", files))
    assert found.examples == LABELLED
    assert set(found.ignored) == {"../out.jpg", "/abs/x.jpg", *(f"cats/{n}.jpg" for n in kinds)}
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "a.tar.gz"]

    link = zipfile.ZipInfo("cats/link.jpg")
    link.external_attr = 0o120777 << 16
    found = read(pack(tmp_path / "a.zip", PETS | {link: b"1.jpg"}))
    assert found.ignored == {"cats/link.jpg": "a link or a device"}


SEVERAL = {
    "splits by name": (
        {"train.zip": {"cats/1.jpg": 1, "dogs/1.jpg": 2}, "test.tar.gz": {"cats/1.jpg": 3}},
        {1: ("train", "cats"), 2: ("train", "dogs"), 3: ("test", "cats")},
    ),
    "splits with wrappers": (
        {
            "pets_train.zip": {"pets/train/cats/1.jpg": 1, "pets/train/dogs/1.jpg": 2},
            "test1.zip": {"test1/1.jpg": 3},
        },
        {1: ("train", "cats"), 2: ("train", "dogs"), 3: ("test", None)},
    ),
    "splits in folders": (
        {"train/0.tar": {"cats/1.jpg": 1, "dogs/1.jpg": 2}, "val/0.tar": {"cats/1.jpg": 3}},
        {1: ("train", "cats"), 2: ("train", "dogs"), 3: ("validation", "cats")},
    ),
    "splits inside": (
        {"a.zip": {"train/cats/1.jpg": 1, "train/dogs/1.jpg": 2}, "b.zip": {"test/cats/1.jpg": 3}},
        {1: ("train", "cats"), 2: ("train", "dogs"), 3: ("test", "cats")},
    ),
    "equal names": (
        {
            "part1.zip": {"part1/cats/1.jpg": 1, "part1/dogs/1.jpg": 2, "part1/README": b""},
            "part2.zip": {"part2/cats/1.jpg": 3, "part2/README": b""},
        },
        {1: (None, "cats"), 2: (None, "dogs"), 3: (None, "cats")},
    ),
    "an archive a class": (
        {"cats.zip": {"1.jpg": 1}, "dogs.tar": {"dogs/1.jpg": 2}},
        {1: (None, "cats"), 2: (None, "dogs")},
    ),
    "an archive a synset": (
        {"n01440764.tar": {"1.jpg": 1}, "n01443537.tar": {"1.jpg": 2}},
        {1: (None, "n01440764"), 2: (None, "n01443537")},
    ),
    "numbered parts are no classes": (
        {"images_1.zip": {"images_1/a.jpg": 1}, "images_2.zip": {"a.jpg": 2}},
        {1: (None, None), 2: (None, None)},
    ),
    "a competition": (
        {
            "train.csv.zip": {"train.csv": b"id,label\n1,cat\n2,dog\n"},
            "train.zip": {"train/1.jpg": 1, "train/2.jpg": 2},
            "test.zip": {"1.jpg": 3},
        },
        {1: (None, "cat"), 2: (None, "dog"), 3: ("test", None)},
    ),
    "a manifest apart": (
        {
            "labels.csv.zip": {"labels.csv": b"file,label\n1.jpg,cat\n2.jpg,dog\n"},
            "images.zip": {"1.jpg": 1, "2.jpg": 2},
        },
        {1: (None, "cat"), 2: (None, "dog")},
    ),
}


@pytest.mark.parametrize("pattern", ["", "**"])
@pytest.mark.parametrize("case", SEVERAL)
def test_several_archives(tmp_path, case, pattern):
    archives, expected = SEVERAL[case]
    for name, files in archives.items():
        pack(tmp_path / name, files)
    found = read(put(tmp_path, {"README.md": b"About"}) / pattern)
    by_image = {data: found.examples[name] for name, data in found.images.items()}
    assert by_image == {picture(number): each for number, each in expected.items()}
    assert not found.rejects and not found.layout.doubts


def test_merging_outer_folders_that_may_be_classes_is_in_doubt(tmp_path):
    files = {"indoor/1.jpg": 1, "outdoor/2.jpg": 2}
    for name in ("cats", "dogs"):
        pack(tmp_path / f"zips/{name}.zip", under(name, files))
        put(tmp_path / "unpacked", under(name, files))
    [doubt] = read(tmp_path / "zips").layout.doubts
    assert "--label-pattern '^([^/]+)/'" in doubt
    advised = read(tmp_path / "unpacked", label_pattern="^([^/]+)/")
    assert set(advised.examples.values()) == {(None, "cats"), (None, "dogs")}


def test_manifests_in_two_archives_find_their_own_images(tmp_path):
    for number, label in enumerate([b"cat", b"dog"]):
        files = {"labels.csv": b"file,label\n1.jpg," + label, "1.jpg": number}
        pack(tmp_path / f"part{number}.zip", files)
    assert "--image-column" in read(tmp_path).layout.doubts[0]
    found = read(tmp_path, image_column="file")
    assert found.examples == {"part0/1.jpg": (None, "cat"), "part1/1.jpg": (None, "dog")}
    assert found.images["part1/1.jpg"] == picture(1) and not found.layout.doubts


def test_archives_in_an_archive(tmp_path):
    inner = {f"{n}.zip": pack(tmp_path / f"{n}.zip", PETS).read_bytes() for n in ("train", "test")}
    found = read(pack(tmp_path / "all.zip", inner | {"sampleSubmission.csv": b"id,label\n1,0\n"}))
    assert found.examples["test/dogs/1.jpg"] == ("test", "dogs") and len(found.examples) == 8


def test_a_stray_archive_is_ignored(tmp_path):
    pack(put(tmp_path, PETS) / "backup.zip", {"birds/1.jpg": 9})
    found = read(tmp_path)
    assert (found.examples, found.ignored) == (LABELLED, {"backup.zip": "not an image"})


def test_images_in_an_archive_beside_a_table_are_a_doubt(tmp_path):
    put(tmp_path, {"labels.csv": b"id,x,label\n1,5,cat\n2,6,dog\n"})
    pack(tmp_path / "download.zip", {"labels.csv": b"", "README": b""})
    assert not read(tmp_path).layout.doubts
    root = pack(tmp_path / "train.zip", {"train/1.jpg": 1, "train/2.jpg": 2})
    assert f"--image-root {root}." in read(tmp_path).layout.doubts[0]
    assert not read(tmp_path, source_type="table").layout.doubts
    found = read(tmp_path / "labels.csv", image_root=root)
    assert found.images == {"1.jpg": picture(1), "2.jpg": picture(2)}


def test_a_lone_table_needs_no_known_ending(tmp_path):
    found = read(pack(tmp_path / "a.zip", {"iris.data": b"x,label\n1,a\n2,b\n"}))
    assert list(found.values["x"].values()) == [1, 2]


def test_a_refresh_never_turns_an_archive_into_a_class(tmp_path):
    before = read(pack(tmp_path / "train.zip", PETS).parent)
    test = pack(tmp_path / "test.zip", {"cats/9.jpg": 9})
    with pytest.raises(DataError, match="give a new split with --add-split"):
        read(tmp_path, before)
    found = read(tmp_path, before, add_split={"test": test})
    assert found.examples == LABELLED | {"test/cats/9.jpg": ("test", "cats")}


def test_an_npz_file_may_be_called_zip(tmp_path):
    found = read(pack(tmp_path / "a.zip", LAYOUTS["arrays"]))
    assert list(found.examples) == [f"a.zip:{row}" for row in range(4)]


@pytest.mark.parametrize("inside", ["a.zip/all/{}", "a.zip/{}", "a.zip::/{}"])
def test_paths_into_an_archive(tmp_path, inside):
    pack(tmp_path / "a.zip", under("all", under("fit", PETS) | {"held/cats/5.jpg": 5}))
    added = {"test": tmp_path / inside.format("held")}
    found = read(tmp_path / inside.format("fit"), add_split=added)
    assert found.examples == LABELLED | {"test/cats/5.jpg": ("test", "cats")}
    with pytest.raises(DataError, match="does not exist"):
        read(tmp_path / inside.format("nothing"))


def test_an_added_archive_keeps_its_only_class(tmp_path):
    added = {"test": pack(tmp_path / "more.tar", {"dogs/9.jpg": 9})}
    found = read(put(tmp_path / "in", PETS), add_split=added)
    assert found.examples == LABELLED | {"test/dogs/9.jpg": ("test", "dogs")}


@pytest.mark.parametrize("files", [under("v2", PETS), under("v1", PETS) | {"README": b""}])
def test_ids_outlast_a_change_of_the_wrapper(tmp_path, files):
    before = read(pack(tmp_path / "a.zip", under("v1", PETS)))
    assert read(pack(tmp_path / "a.zip", files), before).examples == LABELLED


@pytest.mark.parametrize("ending", ["zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst"])
def test_an_archive_that_is_cut_off_anywhere_stops_the_build(tmp_path, ending):
    path = pack(tmp_path / f"a.{ending}", PETS)
    whole = path.read_bytes()
    end = len(whole.rstrip(b"\0")) if ending == "tar" else len(whole)
    for length in {*range(0, end, 512), *range(5, end, 301), end - 1}:
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=f"a.{ending} is cut off or damaged"):
            read(path)


def test_a_damaged_tar_header_does_not_end_the_archive_quietly(tmp_path):
    path = pack(tmp_path / "a.tar", PETS)
    path.write_bytes(path.read_bytes().replace(b"dogs/1.jpg", b"dogs/X.jpg"))
    with pytest.raises(DataError, match="no valid header at byte"):
        read(path)


def test_a_damaged_member_of_a_zip(tmp_path):
    path = pack(tmp_path / "a.zip", PETS, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(picture(2), picture(2)[::-1]))
    assert read(path).rejects == {"cats/2.jpg": "unreadable"}
    path = pack(path, {"t.csv": b"x,label\n123,a\n"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"123,a", b"124,a"))
    with pytest.raises(DataError, match="is damaged"):
        read(path)


def patched(path, offset, value):
    """Change a field of the first member in a zip's directory."""
    data = bytearray(path.read_bytes())
    start = data.index(b"PK\1\2") + offset
    data[start : start + len(value)] = value
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("name", "offset", "value", "message"),
    [
        ("a.jpg", 8, b"\1", "is encrypted"),
        ("a.jpg", 10, b"\x09", "compressed by Deflate64"),
        ("a.jpg", 24, struct.pack("<I", 2**30 + 1), "its limit is 1,073,741,824"),
        ("a.csv", 24, struct.pack("<I", 2**31), "unpacks to 2,147,483,648 bytes"),
    ],
)
def test_refusals_come_from_a_zips_directory(tmp_path, name, offset, value, message):
    with pytest.raises(DataError, match=message):
        read(patched(pack(tmp_path / "a.zip", {name: b"x"}), offset, value))


def test_limits_are_checked_on_a_tars_headers(tmp_path, monkeypatch):
    info = tarfile.TarInfo("cats/huge.jpg")
    info.size = 50 << 30
    with pytest.raises(DataError, match=r"cats/huge.jpg in .* unpacks to 53,687,091,200 bytes"):
        read(put(tmp_path, {"a.tgz": gzip.compress(info.tobuf())}) / "a.tgz")
    monkeypatch.setattr(containers, "MAX_MEMBERS", 3)
    with pytest.raises(DataError, match="over 3 members"):
        read(pack(tmp_path / "a.tar", PETS))


def test_a_member_takes_one_read_and_shows_a_replaced_archive(tmp_path, monkeypatch):
    path = pack(tmp_path / "a.tar", {"1.jpg": b"one", "2.jpg": b"two"})
    direct = [each.location.as_path() for each in containers.members(str(path), None)]
    reads, real = [], storage._LOCAL.read
    monkeypatch.setattr(storage._LOCAL, "read", lambda *a: reads.append(a) or real(*a))
    assert storage.read(direct[1]) == b"two" and reads == [(str(path), 1024, 515)]
    pack(path, {"2.jpg": b"two", "1.jpg": b"one"})
    with pytest.raises(DataError, match="changed while it was being read"):
        storage.read(direct[1])
