"""Rows from a pipeline to a dataset and back, and the stages composed by hand."""

import dataclasses
import datetime
import io
import json
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pandas as pd
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image

import shardwright as sw
import shardwright_transforms as swt
from building import photos, picture, put, rejects_of, shard_hashes, sizes_of, splits_by_id
from shardwright_transforms._sources.rows import batches


def local_pipeline(*flags):
    return beam.Pipeline(FnApiRunner(), PipelineOptions(list(flags)))


def write(rows, out, *flags, **options):
    with local_pipeline(*flags) as pipeline:
        _ = pipeline | beam.Create(rows) | swt.WriteDataset(out, **options)
    assert not (out / ".staging").exists()
    return sw.open(out)


READ = []


def remember(row):
    sys.modules[__name__].READ.append(row)


def read(dataset, split=None, **options):
    READ.clear()
    with local_pipeline() as pipeline:
        _ = pipeline | swt.ReadDataset(dataset, split, **options) | beam.Map(remember)
    return list(READ)


def orders(count=60):
    return [
        {
            "order": n,
            "amount": n * 1.5 if n % 3 else n,
            "items": None if n < 20 else n % 7,
            "city": None if n % 11 == 0 else "äbc"[n % 3],
            "day": datetime.date(2024, 1, 1 + n % 28),
            "churn": ["no", "yes"][n % 4 == 0],
        }
        for n in range(count)
    ]


def test_rows_with_nulls_are_kept_and_equal_their_dataframe(data, tmp_path):
    frame = pd.read_csv(data / "tables/penguins_raw.csv")
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert sum(None in row.values() for row in rows) > len(rows) / 2
    options = {"label_column": "Species", "group_by": "Individual ID", "drop_columns": "Region"}
    written = write(rows, tmp_path / "rows", **options)
    sw.build(frame, tmp_path / "frame", **options)
    assert sum(sizes_of(written.path).values()) == len(rows)
    assert shard_hashes(tmp_path / "rows") == shard_hashes(tmp_path / "frame")
    assert not sw.validate(tmp_path / "rows").problems


@pytest.mark.slow
def test_shards_depend_on_neither_order_nor_batches_nor_workers(tmp_path, monkeypatch):
    rows = [*orders(), orders()[5] | {"amount": 99}, {"churn": "no", "order": 70, "extra": 1}]
    for n, row in enumerate(rows):
        row["mixed"] = [True, 1.0, "a", 2**40, float("nan"), Decimal("1.50")][n % 6]
        row["at"] = None if n % 5 == 0 else {"x": n, "y": [n, 0.5] if n % 2 else [n, 1]}
    options = {"label_column": "churn", "id_column": "order"}
    first = write(rows, tmp_path / "a", **options)
    random.Random(0).shuffle(rows)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    second = write(rows[::-1], tmp_path / "b", "--direct_num_workers=3", **options)
    assert shard_hashes(first.path) == shard_hashes(second.path)
    assert first.schema == second.schema
    assert first.rejects.equals(second.rejects)
    assert rejects_of(first.path) == {"5": "repeated-id"}
    dtypes = [first.schema[name].dtype for name in ("amount", "items", "mixed", "at.x", "at.y")]
    assert dtypes == ["float32", "int64", "string", "int64", "float32"]
    assert write(rows, tmp_path / "a", **options).version == 1


class Pair(NamedTuple):
    x: int
    label: str


@dataclasses.dataclass
class Point:
    x: int
    label: str


@pytest.mark.slow
def test_kinds_of_row_and_several_datasets_in_one_pipeline(tmp_path):
    with local_pipeline() as pipeline:
        numbers = pipeline | beam.Create(range(20))
        makers = {
            "dict": beam.Map(lambda n: {"x": n, "label": "ab"[n % 2]}),
            "row": beam.Select(x=lambda n: n, label=lambda n: "ab"[n % 2]),
            "tuple": beam.Map(lambda n: Pair(n, "ab"[n % 2])).with_output_types(Pair),
            "class": beam.Map(lambda n: Point(n, "ab"[n % 2])),
        }
        for name, make in makers.items():
            folder = numbers | name >> make | swt.WriteDataset(tmp_path / name)
            assert_that(folder, equal_to([str(tmp_path / name / "v0001")]), f"Check {name}")
    assert len({str(shard_hashes(tmp_path / name)) for name in makers}) == 1
    assert not list(tmp_path.glob("*/.staging"))


def test_running_again_is_a_refresh(tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('label_column = "churn"\nid_column = "order"\n')
    before = splits_by_id(write(orders(), tmp_path / "out", recipe=recipe).path)
    after = write(orders(80), tmp_path / "out", recipe=recipe)
    assert after.version == 2 and before.items() < splits_by_id(after.path).items()
    assert len(read(tmp_path / "out", version=1)) == 60
    with pytest.raises(sw.UsageError, match="run that pipeline again"):
        sw.refresh(tmp_path / "out")


def test_values_come_back_and_can_be_written_again(tmp_path):
    zone = datetime.timezone(datetime.timedelta(hours=2))
    rows = [
        {
            "n": n,
            "small": np.int8(n),
            "wide": np.float64(n / 3),
            "matrix": np.full((2, n % 3 + 1), n / 7),
            "words": ["é"] * (n % 3),
            "gap": None if n % 2 else "NA",
            "price": Decimal(n) / 4,
            "when": datetime.datetime(2024, 1, 1, n, tzinfo=zone if n % 2 else None),
            "clock": datetime.time(n),
            "label": ["a", "b"][: n % 2 + 1],
        }
        for n in range(20)
    ]
    write(rows, tmp_path / "a", compression="gzip", shards=2)
    with local_pipeline() as pipeline:
        _ = pipeline | swt.ReadDataset(tmp_path / "a") | swt.WriteDataset(tmp_path / "b")
    first, second = (sorted(read(tmp_path / name), key=lambda row: row["n"]) for name in "ab")
    np.testing.assert_equal(first, second)
    for given, found in zip(rows, first, strict=True):
        n = given["n"]
        assert found.pop("split") in ("train", "validation", "test")
        texts = {"when": f"2024-01-01 {n:02}:00:00" + "+0200" * (n % 2), "price": n / 4}
        texts |= {"clock": f"{n:02}:00:00.000000"}
        assert list(found.pop("words")) == given.pop("words")
        np.testing.assert_equal(found, given | texts)
        assert (found["small"].dtype, found["matrix"].dtype) == ("int8", "float64")
    assert len(read(tmp_path / "a", "test")) == 2 and "split" not in read(tmp_path / "a", "test")[0]


def test_a_bad_row_is_a_reject_that_can_be_found(tmp_path):
    rows = [{"name": f"n{n}", "x": n, "junk": object(), "label": n % 2} for n in range(20)]
    rows += [{"name": "Ada", "x": 1j, "label": 0}, {"name": "Bo", "x": 3}, 17]
    options = {"max_rejects": 3, "drop_columns": "junk"}
    assert rejects_of(write(rows, tmp_path / "a", **options).path) == {
        "{name=Ada, label=0}": "bad-value",
        "{name=Bo, x=3}": "no-label",
        "rows": "not-a-row",
    }
    sw.build(rows, tmp_path / "b", **options)
    assert rejects_of(tmp_path / "b") == {
        "rows:21": "bad-value",
        "rows:22": "no-label",
        "rows:23": "not-a-row",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shuffle": False}, "no order"),
        ({"sise": 3}, "Did you mean 'size'"),
        ({"source": "photos"}, "takes no 'source'"),
        ({"add_split": "test=x"}, "--split-column"),
        ({"steps": ["nowhere:f"]}, "nowhere"),
    ],
)
def test_a_wrong_option_stops_before_the_run_and_leaves_nothing(tmp_path, options, words):
    with pytest.raises(sw.UsageError, match=words):
        _ = local_pipeline() | beam.Create(orders()) | swt.WriteDataset(tmp_path / "out", **options)
    assert not list(tmp_path.glob("out/*")) and not list(tmp_path.glob("out/.*"))


def test_no_rows_are_an_error(tmp_path):
    with pytest.raises(Exception, match="gave no rows"):
        write([], tmp_path / "out")


def test_images_as_bytes_paths_pillow_and_pixels(tmp_path):
    files = [picture(n, "PNG") for n in range(12)]
    put(tmp_path, {f"{n}.png": data for n, data in enumerate(files)})
    rows = [
        {
            "n": n,
            "held": data,
            "loose": tmp_path / f"{n}.png" if n % 3 else data,
            "pillow": Image.open(io.BytesIO(data)),
            "pixels": swt.decode_image(data),
            "label": "ab"[n % 2],
        }
        for n, data in enumerate(files)
    ]
    rows += [rows[0] | {"n": 12, "held": files[1][:-40]}, rows[0] | {"n": 13, "pixels": None}]
    rows += [rows[0] | {"n": 14, "loose": "gone.png"}]
    for out, key in ((tmp_path / "a", None), (tmp_path / "b", "n")):
        dataset = write(rows, out, size=8, max_rejects=3, id_column=key)
        assert sorted(dataset.rejects["reason"]) == ["missing", "no-image", "truncated"]
        found = read(out)
        assert len(found) == 12
        for row in found:
            expected = swt.resize_image(swt.decode_image(files[int(row["n"])]), 8)
            for name in ("held", "loose", "pillow", "pixels"):
                assert dataset.schema[name].image
                np.testing.assert_array_equal(row[name], expected)


@pytest.mark.slow
def test_listed_images_give_the_shards_of_a_build_and_notice_a_changed_file(tmp_path):
    source = photos(tmp_path / "in", cats=10, dogs=10)
    for version in (1, 2):
        with local_pipeline() as pipeline:
            _ = (pipeline | swt.ListImages(source)).rows | swt.WriteDataset(tmp_path / "a", size=8)
        assert sw.build(source, tmp_path / "b", size=8).version == version
        assert shard_hashes(tmp_path / "a") == shard_hashes(tmp_path / "b")
        put(source, {"cats/0.jpg": 77})
    with local_pipeline() as pipeline:
        _ = pipeline | swt.ReadDataset(tmp_path / "a") | swt.WriteDataset(tmp_path / "c")
    assert splits_by_id(tmp_path / "c") == splits_by_id(tmp_path / "a")
    first, second = ({row["source_id"]: row for row in read(tmp_path / name)} for name in "ac")
    np.testing.assert_equal(first, second)


@pytest.mark.slow
def test_reading_and_writing_need_no_tensorflow(tmp_path):
    script = f"""
import sys, apache_beam as beam, shardwright_transforms as swt
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
with beam.Pipeline(FnApiRunner()) as pipeline:
    pipeline | swt.ReadDataset({str(tmp_path / "a")!r}) | swt.WriteDataset({str(tmp_path / "b")!r})
assert "tensorflow" not in sys.modules
"""
    sw.build(photos(tmp_path / "in", cats=5, dogs=5), tmp_path / "a")
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sizes_of(tmp_path / "b") == sizes_of(tmp_path / "a")


def by_hand(source, out, scan, convert):
    with local_pipeline() as pipeline:
        _ = (
            pipeline
            | swt.Scan(source, out, **scan)
            | swt.Convert(**convert)
            | swt.Group(duplicates="drop")
            | swt.Split(seed=3)
            | swt.Pack(shards=2)
            | swt.Validate()
            | swt.Publish(max_rejects=2)
        )


@pytest.mark.parametrize("kind", ["photos", "table"])
def test_build_equals_the_stages_composed_by_hand(tmp_path, kind):
    is_table = kind == "table"
    source = tmp_path / ("in.csv" if is_table else "in")
    scan, convert = ({"label_column": "churn"}, {}) if is_table else ({}, {"size": 8})
    for version, count in ((1, 20), (2, 26)):
        if is_table:
            pd.DataFrame(orders(count)).to_csv(source, index=False)
        else:
            put(photos(source, cats=10, dogs=count - 10), {"cats/empty.jpg": b"", "cats/a.jpg": 1})
        by_hand(source, tmp_path / "hand", scan, convert)
        options = {"duplicates": "drop", "seed": 3, "shards": 2, "max_rejects": 2}
        built = sw.build(source, tmp_path / "built", **scan, **convert, **options)
        assert built.version == version
        assert files_of(sw.open(tmp_path / "hand")) == files_of(built)
    assert not (tmp_path / "hand/.staging").exists()


def files_of(dataset):
    folder = Path(dataset.path)
    files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    manifest = json.loads(files["manifest.json"])
    return files | {"manifest.json": manifest | {"created": None, "checksum": None}}
