"""Segmentation datasets, from their source to their readers."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import shardwright as sw
from archives.packing import pack
from building import manifest_of, picture, put, rejects_of, shard_hashes, sizes_of
from images.image_samples import exif
from masks import mask_steps
from masks.mask_samples import VOC_COLOURS, ids_of, saved
from shardwright._cli import main
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.framing import frame
from shardwright_transforms._records.protos import Example
from shardwright_transforms._steps.images import ImageStep
from shardwright_transforms._validation.records import RecordChecker

MASK_KEY = "image/segmentation/class/encoded"


def true_ids(number):
    """Class 3 is in four images, and the others in many."""
    ids = ids_of(number, 3)
    ids[-3:, -3:] = 3 if number < 4 else 0
    return ids


def scenes(count=20):
    files = {f"images/{n}.jpg": n for n in range(count)}
    return files | {f"masks/{n}.png": saved(true_ids(n), palette=VOC_COLOURS) for n in range(count)}


def masks_of(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {row["source_id"].decode(): row["mask"][..., 0] for row in rows if "mask" in row}


def padded(ids):
    return np.pad(ids, ((4, 4), (0, 0)), constant_values=255)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    files = scenes(23) | {
        "masks/19.png": saved(true_ids(19).repeat(2, 0).repeat(2, 1)),
        "masks/20.png": saved(true_ids(20)[:12]),
        "images/18.jpg": saved(np.zeros((32, 24, 3), np.uint8), "JPEG", exif=exif(6)),
        "masks/18.png": saved(np.rot90(true_ids(18))),
        "classes.txt": b"background\ncat\ndog\nfox\n",
    }
    del files["masks/21.png"], files["images/22.jpg"]
    options = {"size": 32, "fit": "pad", "max_rejects": 2, "split": "train=0.5,test=0.5"}
    return sw.build(put(folder / "in", files), folder / "out", **options)


def test_masks_follow_their_images_and_everything_is_listed(built):
    stored = masks_of(built)
    assert len(stored) == 20
    for number in range(20):
        assert np.array_equal(stored[f"images/{number}.jpg"], padded(true_ids(number))), number
    assert rejects_of(built.path) == {"images/20.jpg": "size-mismatch", "images/21.jpg": "no-mask"}
    assert '"masks/22.png","a mask with no image"' in Path(built.path, "ignored.csv").read_text()
    mended = pd.read_csv(Path(built.path, "annotations.csv"))
    assert mended[["id", "reason"]].to_numpy().tolist() == [["images/19.jpg", "scaled"]]


def test_the_rarest_class_is_shared_out_and_pixels_are_counted(built):
    manifest = manifest_of(built.path)
    assert manifest["classes"] == ["background", "cat", "dog", "fox"]
    for name, split in manifest["splits"].items():
        assert split["class_counts"][3] == 2
        counts = np.bincount(np.ravel([row["mask"] for row in built.records(name)]))
        assert manifest["annotations"]["pixels"][name] == counts[:4].tolist()
        assert manifest["annotations"]["ignored_pixels"][name] == counts[255] == 10 * 8 * 32
    assert built.records("test")[0]["mask_format"] == b"png"
    assert 'id: 3\n  name: "fox"' in Path(built.path, "label_map.pbtxt").read_text()


def test_load_gives_images_and_masks(built):
    wanted = np.stack([row["mask"] for row in built.records("test")])
    [(images, masks)] = sw.load(built, "test", batch_size=10).as_numpy_iterator()
    assert (images.shape, masks.dtype) == ((10, 32, 32, 3), np.uint8)
    assert np.array_equal(masks, wanted)
    [row] = sw.load(built, "test", batch_size=10, size=(16, 64), as_dict=True).as_numpy_iterator()
    assert np.array_equal(row["mask"], wanted[:, 1::2].repeat(2, axis=2))
    assert (row["image"].shape, row["height"][0], row["width"][0]) == ((10, 16, 64, 3), 16, 64)
    [(_, rows)] = sw.load(built, "test", batch_size=10, one_hot=True).as_numpy_iterator()
    assert np.array_equal(rows, wanted == np.arange(4))


@pytest.mark.slow
def test_tfds_opens_it(built):
    import tensorflow_datasets as tfds

    pairs = tfds.builder_from_directory(built.path).as_dataset(split="test", as_supervised=True)
    for (image, mask), row in zip(tfds.as_numpy(pairs), built.records("test"), strict=True):
        assert image.shape == (32, 32, 3)
        assert np.array_equal(mask, row["mask"])


@pytest.mark.parametrize(
    ("mask", "problem"),
    [
        (saved(np.full((32, 32), 4, np.uint8)), "has the id 4, which is no class"),
        (saved(np.zeros((32, 31), np.uint8)), "is 32x31, and its image 32x32"),
        (saved(np.zeros((32, 32), np.uint8), palette=VOC_COLOURS), "is not an 8-bit grey PNG"),
        (saved(np.zeros((32, 32), np.uint8))[:40], "does not decode"),
    ],
    ids=["id", "size", "palette", "cut off"],
)
def test_validation_finds_a_wrong_mask(built, tmp_path, mask, problem):
    manifest = Manifest.read(built.path)
    [batch] = read_file(str(Path(built.path, manifest.splits["test"].shards[0].file)))
    assert RecordChecker(manifest, None, False).check(batch, None) == []
    examples = [Example.FromString(payload) for payload in batch]
    examples[2].features.feature[MASK_KEY].bytes_list.value[0] = mask
    (tmp_path / "x").write_bytes(b"".join(frame(each.SerializeToString()) for each in examples))
    [(position, found)] = RecordChecker(manifest, None, False).check(
        *read_file(str(tmp_path / "x")), None
    )
    assert position == 2 and problem in found


def test_a_refresh_finds_edited_masks_and_decodes_no_image(built, tmp_path, monkeypatch):
    shutil.copytree(Path(built.path).parents[1], tmp_path, dirs_exist_ok=True)
    edits = {
        "masks/5.png": saved(ids_of(40)),
        "masks/6.png": saved(ids_of(6) * 4),
        "masks/20.png": None,
        "images/20.jpg": None,
        "masks/7.png": saved(true_ids(7)[:, :12]),
    }
    for name, data in edits.items():
        (tmp_path / "in" / name).write_bytes(data) if data else (tmp_path / "in" / name).unlink()
    monkeypatch.setattr(ImageStep, "store", lambda *_: pytest.fail("an image was converted"))
    again = sw.refresh(tmp_path / "out", source=tmp_path / "in", workers=1)
    stored, manifest = masks_of(again), manifest_of(again.path)
    expected = {n: true_ids(n) for n in range(20) if n != 7} | {5: ids_of(40), 6: ids_of(6) * 4}
    assert {name: ids.tolist() for name, ids in stored.items()} == {
        f"images/{n}.jpg": padded(ids).tolist() for n, ids in expected.items()
    }
    assert again.classes == [*built.classes, "4"]
    assert rejects_of(again.path)["images/7.jpg"] == "size-mismatch"
    assert (manifest["changes"]["unchanged"], manifest["annotations"]["mended"]) == (
        17,
        {"scaled": 1},
    )
    monkeypatch.undo()  # the image of a rejected pair is tried again
    assert sw.refresh(tmp_path / "out", workers=1).version == 2


def test_the_real_micrographs(data, tmp_path, capsys):
    source = data / "annotated/masks"
    assert main(["build", str(source), str(tmp_path), "--size", "128"]) == 0
    said = capsys.readouterr()
    assert "warning" not in said.err and "background  2" in said.out
    dataset = sw.open(tmp_path)
    assert sizes_of(tmp_path) == {"train": 24, "validation": 3, "test": 3}
    assert dataset.classes == ["background", "255"]
    for name, ids in masks_of(dataset).items():
        with Image.open(source / name.replace("image", "label")) as mask:
            small = mask.resize((128, 128), Image.Resampling.NEAREST)
        assert np.array_equal(ids * 255, small)


def test_steps_see_and_change_the_mask(tmp_path):
    source = put(
        tmp_path / "in",
        {f"train/{name}": data for name, data in scenes(6).items()} | {"test/1.jpg": 50},
    )
    steps = [mask_steps.halves, mask_steps.without_top_row]
    dataset = sw.build(source, tmp_path / "out", steps=steps, size=(12, 8))
    stored = masks_of(dataset)
    for number in range(6):
        ids = np.minimum(true_ids(number), 2)
        for piece, half in enumerate([ids[:, :16], ids[:, :15:-1]]):
            expected = half[1::2, 1::2].copy()
            expected[0] = 255
            assert np.array_equal(stored[f"train/images/{number}.jpg#{piece}"], expected)
    assert (len(stored), dataset.splits["test"].labelled) == (12, False)
    assert next(iter(sw.load(dataset, "test"))).shape == (12, 8, 3)
    assert dataset.preprocess(picture(1), steps=steps).shape == (12, 8, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "words"),
    [
        (mask_steps.crops_only_the_image, "an image of 22x32 and a mask of"),
        (mask_steps.flips_only_the_image, "left the mask as it was"),
        (mask_steps.invents_a_class, "the value 4. Class ids run from 0 to 3"),
    ],
)
def test_a_step_that_spoils_the_mask_stops(tmp_path, step, words):
    with pytest.raises(sw.DataError, match=words):
        sw.build(put(tmp_path / "in", scenes(6)), tmp_path / "out", steps=[step])


@pytest.mark.slow
def test_a_refresh_with_steps(tmp_path):
    source = put(tmp_path / "in", scenes(6))
    sw.build(source, tmp_path / "out", steps=[mask_steps.halves], split="none")
    put(source, {"masks/5.png": saved(ids_of(40))})
    stored = masks_of(sw.refresh(tmp_path / "out"))
    assert np.array_equal(stored["images/5.jpg#0"], ids_of(40)[:, :16])
    assert np.array_equal(stored["images/4.jpg#0"], true_ids(4)[:, :16])


def rows(count=6):
    for n in range(count):
        pixels = np.asarray(Image.open(io.BytesIO(picture(n))))
        yield {"image": pixels, "mask": true_ids(n).astype(np.int64), "site": f"s{n}"}


def test_rows_with_masks(tmp_path):
    dataset = sw.build(rows(), tmp_path, split="none")
    by_site = {row["site"].decode(): row for row in dataset.records("train")}
    for row in rows():
        assert np.array_equal(by_site[row["site"]]["mask"][..., 0], row["mask"])
        assert np.array_equal(by_site[row["site"]]["image"], row["image"])
    [(_, masks)] = sw.load(dataset, batch_size=6)
    assert masks.shape == (6, 24, 32, 1)


@pytest.mark.slow
def test_a_pipeline_reads_a_dataset_and_writes_its_rows_again(built, tmp_path):
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    import shardwright_transforms as swt

    with beam.Pipeline(FnApiRunner()) as pipeline:
        write = swt.WriteDataset(tmp_path, task="segment", classes=built.classes)
        _ = pipeline | swt.ReadDataset(built.path) | write
    copy = sw.open(tmp_path)
    assert (copy.classes, sizes_of(tmp_path)) == (built.classes, sizes_of(built.path))
    assert {n: ids.tolist() for n, ids in masks_of(copy).items()} == {
        n: ids.tolist() for n, ids in masks_of(built).items()
    }


@pytest.mark.slow
def test_an_archive_and_a_manifest_give_the_shards_of_the_folder(tmp_path):
    files = scenes(8)
    lines = "".join(f"images/{n}.jpg,masks/{n}.png\n" for n in range(8))
    put(tmp_path / "in", files | {"t.csv": b"image,mask\n" + lines.encode()})
    sources = (
        put(tmp_path / "plain", files),
        pack(tmp_path / "a.tar.gz", files),
        tmp_path / "in/t.csv",
    )
    built = [
        sw.build(each, tmp_path / f"out{n}", size=16, workers=n + 1)
        for n, each in enumerate(sources)
    ]
    assert shard_hashes(built[0].path) == shard_hashes(built[1].path) == shard_hashes(built[2].path)


def test_a_dry_run_gives_the_classes(tmp_path, capsys):
    arguments = [str(put(tmp_path / "in", scenes(6))), str(tmp_path / "out"), "--keep-classes", "3"]
    assert main(["build", *arguments, "--dry-run", "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["classes"], plan["inputs"]) == (["background", "3"], 6)
    assert plan["estimated_bytes"] > 0 and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_dataset_is_a_source_and_is_resized_with_its_masks(built, tmp_path):
    smaller = sw.build(built.path, tmp_path, size=16)
    assert (smaller.classes, sizes_of(tmp_path)) == (built.classes, sizes_of(built.path))
    assert {name: ids.tolist() for name, ids in masks_of(smaller).items()} == {
        name: ids[1::2, 1::2].tolist() for name, ids in masks_of(built).items()
    }


@pytest.mark.slow
def test_other_peoples_records_through_beams_sink(built, tmp_path):
    shard = shutil.copy(next(Path(built.path).glob("train*.tfrecord")), tmp_path / "x.tfrecord")
    options = {"task": "segment", "id_column": "source_id", "split": "none", "sink": "beam"}
    copy = sw.build(shard, tmp_path / "out", **options)
    stored, wanted = masks_of(copy), masks_of(built)
    assert len(stored) == 10
    assert all(np.array_equal(ids, wanted[name]) for name, ids in stored.items())
    pixels = [manifest_of(each.path)["annotations"]["pixels"]["train"] for each in (copy, built)]
    assert pixels[0] == pixels[1]
