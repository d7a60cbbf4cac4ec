"""Whole builds from archives."""

import numpy as np
import pytest

import shardwright as sw
from archives.packing import pack
from archives.test_webdataset_and_cifar import PIXELS, batch, shard
from building import picture, put, shard_hashes, sizes_of
from shardwright._training import raw_inputs
from shardwright_transforms import _storage as storage
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._steps.images import ImageStep
from store_servers import serving, upload

IN_PROCESS = {"workers": 1, "beam_options": ["--direct_running_mode=in_memory"]}
PETS = {f"pets/{'cats' if n % 2 else 'dogs'}/{n}.jpg": n for n in range(10)}


@pytest.mark.slow
def test_the_flowers_have_the_folders_shards(data, tmp_path):
    folder = data / "flowers"
    files = {f"flower_photos/{p.relative_to(folder)}": p.read_bytes() for p in folder.rglob("*.*")}
    sw.build(folder, tmp_path / "folder", size=32)
    for ending in ("zip", "tar.gz"):
        sw.build(pack(tmp_path / f"a.{ending}", files), tmp_path / ending, size=32)
        assert shard_hashes(tmp_path / ending) == shard_hashes(tmp_path / "folder")


@pytest.mark.parametrize("ending", [pytest.param("zip", marks=pytest.mark.slow), "tar.gz"])
def test_a_refresh_decodes_only_what_changed(tmp_path, monkeypatch, ending):
    def bitmap(shade):  # of one size, and with one time in the archive
        return picture(shade, "BMP")

    path, out = (
        pack(tmp_path / f"a.{ending}", PETS | {"pets/cats/b.bmp": bitmap(0)}),
        tmp_path / "o",
    )
    sw.build(path, out, size=8, **IN_PROCESS)
    pack(path, {"pets/dogs/new.jpg": 50} | PETS | {"pets/cats/b.bmp": bitmap(1)})
    decoded, store = [], ImageStep.store
    monkeypatch.setattr(ImageStep, "store", lambda *a: decoded.append(a[1]) or store(*a))
    dataset = sw.refresh(out, **IN_PROCESS)
    assert set(decoded) == {picture(50), bitmap(1)}
    assert sum(sizes_of(out).values()) == 12
    assert not list(out.glob(".staging/run-*"))

    manifest = Manifest.read(dataset.path)
    items = list(raw_inputs._open(str(path), manifest, None, None))
    assert len(items) == 12 and items[0].id == f"{path}::/cats/1.jpg"
    np.testing.assert_array_equal(items[0].values["image"], dataset.preprocess(picture(1)))


@pytest.mark.slow
def test_a_table_is_built_and_predicted_from_an_archive(tmp_path):
    path = pack(tmp_path / "a.zip", {"t.csv": b"x,label\n1,a\n2,b\n"})
    manifest = Manifest.read(sw.build(path, tmp_path / "out", split="none", **IN_PROCESS).path)
    path = pack(tmp_path / "b.tar.gz", {"new/t.csv": b"x\n7\n"})
    [item] = raw_inputs._open(str(path), manifest, None, None)
    assert item.values == {"x": 7}


@pytest.mark.slow
def test_webdataset_with_a_changed_caption(tmp_path):
    path, out = pack(tmp_path / "s.tar.gz", shard(1, 2)), tmp_path / "out"
    sw.build(path, out, split="none", **IN_PROCESS)
    pack(path, shard(1, 2) | {"1.txt": b"new"})
    records = sw.refresh(out, **IN_PROCESS).records("train")
    assert {(each["txt"], each["label"]) for each in records} == {
        ("café 1".encode(), 1),
        (b"new", 0),
    }


@pytest.mark.slow
def test_cifar(tmp_path):
    files = {"data_batch_1.bin": batch([1], [0], [1]), "test_batch.bin": batch([1])}
    put(tmp_path / "in", files | {"batches.meta.txt": b"ship\ncat\n"})
    dataset = sw.build(tmp_path / "in", tmp_path / "out", split="validation=1", **IN_PROCESS)
    [example] = dataset.records("test")
    assert dataset.classes[example["label"]] == "cat"
    np.testing.assert_array_equal(example["image"], PIXELS[0])


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_archives_and_their_dataset_on_a_store(tmp_path, scheme):
    halves = list(PETS.items())[:5], list(PETS.items())[5:]
    pack(tmp_path / "in/1.zip", dict(halves[0]))
    pack(tmp_path / "in/2.tar.gz", dict(halves[1]))
    local = sw.build(put(tmp_path, PETS) / "pets", tmp_path / "out", size=8, **IN_PROCESS)
    with serving(scheme) as server:
        bucket = server.new_bucket()
        upload(tmp_path / "in", f"{bucket}/in")
        remote = sw.build(f"{bucket}/in", f"{bucket}/out", size=8, **IN_PROCESS)
        for name in shard_hashes(tmp_path / "out"):
            assert storage.read(f"{remote.path}/{name}") == storage.read(f"{local.path}/{name}")
