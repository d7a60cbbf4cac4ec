"""The public transforms, in pipelines."""

import json
import runpy
from collections import Counter
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image

import shardwright as sw
import shardwright_transforms as swt
from building import photos, picture, put
from shardwright_transforms._records.files import read_file
from shardwright_transforms._records.protos import Example

EXAMPLE = Path(__file__).parents[2] / "examples" / "custom_pipeline.py"


def local_pipeline(*flags):
    return beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags)))


def test_the_example_pipeline(tmp_path, caplog):
    source, out = photos(tmp_path / "in", **{"2": 20, "10": 8}), tmp_path / "out"
    put(source, {"10/cut.jpg": picture(77)[:-200], "loose.jpg": 78, "2/notes.txt": b""})
    Image.new("RGB", (9, 9)).save(source / "10/night.png")
    runpy.run_path(str(EXAMPLE))["main"]([str(source), str(out), "--size=12"])
    assert "type hint" not in caplog.text

    rejects = map(json.loads, (out / "rejects.jsonl").read_text().splitlines())
    assert {reject["id"]: reject["reason"] for reject in rejects} == {
        "10/cut.jpg": "truncated",
        "10/night.png": "too-dark",
        "loose.jpg": "no-label",
        "2/notes.txt": "ignored",
    }
    assert (out / "classes.txt").read_text() == "2\n10\n"
    found = {}
    for path in out.glob("*.tfrecord"):
        for record in (record for batch in read_file(str(path)) for record in batch):
            feature = Example.FromString(record).features.feature
            name = feature["source_id"].bytes_list.value[0].decode()
            assert name not in found
            found[name] = path.name.partition("-")[0]
            label = int(name.startswith("10/"))
            assert feature["label"].int64_list.value == [label]
            assert feature["label_one_hot"].int64_list.value == [1 - label, label]
            pixels = swt.resize_image(
                swt.decode_image((source / name).read_bytes()), 12, fit="crop"
            )
            assert feature["image"].bytes_list.value == [swt.encode_image(pixels)]
            assert feature["brightness"].float_list.value == [np.float32(pixels.mean() / 255)]
    assert len(found) == 28
    commoner = Counter(split for name, split in found.items() if name.startswith("2/"))
    assert commoner == {"train": 16, "validation": 2, "test": 2}


@pytest.mark.parametrize("count", [0, 200])
def test_splits_are_those_of_the_plain_function(count):
    rows = [{"source_id": n, "label": n % 7 % 3} for n in range(count)]
    with local_pipeline("--direct_num_workers=3") as pipeline:
        result = pipeline | beam.Create(rows) | swt.AssignSplits({"test": 0.3}, seed=5)
        assert_that(result.rows, equal_to(swt.assign_splits(rows[::-1], "test=0.3", seed=5)))


def test_rejects_of_every_step_come_out_together_and_are_counted(tmp_path):
    put(tmp_path, {"good": 1, "text": b"<html>", "other": 2})
    labels = {"good": "b", "text": "a", "gone": "a", "other": "z"}
    rows = [{"source_id": n, "path": tmp_path / n, "label": label} for n, label in labels.items()]
    pipeline = local_pipeline()
    result = pipeline | beam.Create(rows) | swt.ReadImages() | swt.DecodeImages(channels=1)
    result |= swt.OneHot(["a", "b"])
    kept = result.rows | beam.Map(lambda row: (row["source_id"], row["label"], row["image"].shape))
    assert_that(kept, equal_to([("good", 1, (24, 32, 1))]), "kept")
    reasons = [("text", "not-an-image"), ("gone", "missing"), ("other", "unknown-class")]
    assert_that(result.rejects | beam.Map(lambda r: (r.id, r.reason)), equal_to(reasons))
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("shardwright"))
    assert {each.key.metric.name: each.result for each in counters["counters"]} == {
        f"rejected-{reason}": 1 for _, reason in reasons
    }


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda: swt.MapRows(lambda _: None), "returned None"),
        (swt.DecodeImages, "ReadImages first"),
        (swt.ReadImages, "no `path`"),
    ],
)
def test_a_mistake_in_the_pipeline_is_not_a_reject(step, words):
    with pytest.raises(Exception, match=words), local_pipeline() as pipeline:
        _ = pipeline | beam.Create([{"source_id": "a"}]) | step()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: swt.ResizeImages(0), "size=0"),
        (lambda: swt.ResizeImages(None), "size=None"),
        (lambda: swt.ResizeImages(8, fit="squash"), "fit='squash'.*'crop'"),
        (lambda: swt.DecodeImages(channels=2), "channels=2"),
        (lambda: swt.EncodeImages("original"), "encoding='original'"),
        (lambda: swt.OneHot(["a", "a"]), "'a' is named 2 times"),
        (lambda: swt.OneHot("ab"), "list of names"),
        (lambda: swt.AssignSplits({"train": 0.5, "test": 0.2}), "add up to 0.7"),
        (lambda: swt.ToExamples("image"), "list of names"),
        (lambda: swt.MapRows(3), "not a function"),
    ],
)
def test_options_are_checked_at_construction(make, words):
    with pytest.raises(sw.UsageError, match=words):
        make()
