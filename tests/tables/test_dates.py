"""`--types NAME=date`."""

import json
import re
import shlex
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from tables.table_reading import read

DATES = {"types": "t=date"}


def texts(values):
    return [str(np.datetime64(int(v), "us")).removesuffix(".000000") for v in values]


@pytest.fixture
def column(tmp_path):
    usual = {"header": True, "label_column": "x"}

    def read_cells(cells, **options):
        pd.DataFrame({"t": cells, "x": range(len(cells))}).to_csv(tmp_path / "t.csv", index=False)
        return read(tmp_path / "t.csv", **DATES | usual | options)

    return read_cells


@pytest.mark.parametrize(
    ("expected", "cells"),
    [
        (
            "2024-03-05T00:00:00",
            "2024-03-05|2024-3-5|2024/03/05|20240305|20240305.0| 2024.03.05 |5 Mar 2024|05-MAR-2024"
            "|March 5, 2024|Mar. 5th 2024|Tuesday, the 5th of March 2024|05MAR2024|2024年3月5日"
            "|Mar 5, 2024 12 AM",
        ),
        (
            "2024-09-13T13:30:00",
            "2024-09-13T13:30|2024-09-13 1:30 PM|13/09/2024 13:30|13.9.2024, 13:30:00"
            "|Sept 13, 2024 at 1:30pm|13-09-2024  1:30 p.m.",
        ),
        (
            "2024-03-05T11:30:00.250000",
            "2024-03-05T13:30:00.25+02:00|2024-03-05 11:30:00.250Z|2024-03-05 11:30:00,25 UTC"
            "|Tue, 05 Mar 2024 06:00:00.25 -0530|2024/03/05 12:30:00.25 GMT+1",
        ),
        ("2024-03-01T00:00:00", "2024-03|March 2024|03/2024|2024/3"),
        ("1899-12-31T23:59:59.999999", "1899-12-31 23:59:59.999999"),
    ],
)
def test_dates_as_people_write_them(column, expected, cells):
    found = column(cells.split("|"))
    assert texts(found.values["t"]) == [expected] * len(cells.split("|"))
    assert found.layout.features[0] == sw.Feature("t", "int64", date=True)
    assert not found.warnings


def test_gaps_are_flagged_and_bad_cells_rejected(column):
    good = ["1970-01-01", "2024-02-29"] * 3
    bad = ["2023-02-29", "soon", "2024-03-05 10:00 EST", "2024-03-05 13:00 PM", "1701011200000"]
    found = column([*good, "", "NaT", "n/a", *bad])
    assert found.values["t_missing"] == [0] * 6 + [1] * 3
    assert [reason for reason, _ in found.rejects.values()] == ["bad-value"] * 5
    assert column(["2024-01-01", "NaT"]).values["t_missing"] == [0, 1]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024", "13/02/2024"], "2024-02-01"),
        (["1/2/2024", "2/13/2024"], "2024-01-02"),
        (["01022024", "13022024"], "2024-02-01"),
        (["01/01/2024", "02/02/2024"], "2024-01-01"),
    ],
)
def test_one_cell_settles_the_order_of_day_and_month(column, cells, first):
    assert texts(column(cells).values["t"])[0] == first + "T00:00:00"


@pytest.mark.parametrize(
    ("cells", "cause", "readings"),
    [
        (["01.02.2024 10:00", "03.04.2024"], "ambiguous", ["2024-02-01", "2024-01-02"]),
        (["13/02/24"], "13 February 2024 or 24 February 2013", ["2024-02-13", "2013-02-24"]),
        (["1/2/2024", "13/1/2024", "1/13/2024"], "varies", ["2024-02-01", "2024-01-02"]),
    ],
)
def test_an_unclear_order_stops_with_options_that_work(column, cells, cause, readings):
    with pytest.raises(sw.DataError, match=rf"column 't'.*{cause}") as caught:
        column(cells)
    assert "t.csv:" in str(caught.value)
    formats = [shlex.split(each)[1] for each in re.findall("`(.*?)`", str(caught.value))]
    found = [column(cells, date_format=each) for each in formats]
    assert [texts(each.values["t"])[0][:10] for each in found] == readings
    assert [len(each.rejects) for each in found] == [cause == "varies"] * 2


@pytest.mark.parametrize("later", [{}, {"predicting": True}])
def test_later_files_keep_the_order(column, later):
    first = column(["13/02/2024"])
    again = column(["01/02/2024", "2024-02-01"], previous=first, **later)
    assert texts(again.values["t"]) == ["2024-02-01T00:00:00"] * 2
    with pytest.raises(sw.DataError, match="the day came first, and in '02/13/2024'"):
        column(["01/02/2024", "02/13/2024"], previous=first, **later)
    with pytest.raises(sw.DataError, match="ambiguous"):
        column(["01/02/2024"], previous=column(["2024-02-01"]), **later)


@pytest.mark.parametrize(
    ("cells", "expected", "warning"),
    [
        (["1709645400", "1709645400.5"], "2024-03-05T13:30:00", "as seconds since 1970"),
        (["1701011200000", "0"], "2023-11-26T15:06:40", "as milliseconds"),
        (["1709645400000000001"], "2024-03-05T13:30:00", "loses its last digits"),
        (["2024-03-05 13:30:00.000000001"], "2024-03-05T13:30:00", "loses its last digits"),
        (["2024-03-05T13:30", "2024-03-05T13:30Z"], "2024-03-05T13:30:00", "taken for UTC"),
        (["2/13/55"], "2055-02-13T00:00:00", "read as 1969 to 2068"),
    ],
)
def test_what_was_assumed_or_lost_is_said(column, cells, expected, warning):
    found = column(cells)
    assert (texts(found.values["t"])[0], found.rejects) == (expected, {})
    assert warning in found.warnings


def test_counts_in_another_unit_are_rejects(column):
    found = column(["1709645400000", "1709645400001", "1709645400"])
    assert list(found.rejects) == ["t.csv:4"]
    assert "loses" not in column(["1709645400000001"]).warnings


def test_what_cannot_be_a_date_stops(column):
    with pytest.raises(sw.DataError, match=r"'13:30' \(t.csv:2\) is no date.*--date-format"):
        column(["13:30", "14:00"])
    with pytest.raises(sw.DataError, match="format the cells there as dates"):
        column(["45356"])
    for options in ({"label_column": "t"}, {"features": {"t": {"dtype": "float32"}}}):
        with pytest.raises(sw.UsageError, match="date"):
            column(["2024-03-05"], **options)
    with pytest.raises(sw.UsageError, match="one value"):
        column(["2024-03-05"], types="t=date[]")


def test_text_that_looks_like_dates_gets_a_hint(column):
    for cells in (["2024-03-05", ""], ["05/03/2024 10:00"], ["Mar 5, 2024"]):
        assert "give --types t=date" in column(cells, types={}).warnings
        assert "date" not in column(cells, types="t=string").warnings
    for cells in (["1.2.10"], ["May"], ["10-11-12"], ["2024-03-05", "a", "b"]):
        assert "date" not in column(cells, types={}).warnings


def test_typed_files(tmp_path):
    moment = datetime(2024, 3, 5, 13, 30, 0, 250000, UTC)
    table = {
        "t_zoned": pa.array([moment, None], pa.timestamp("ns", "Asia/Kolkata")),
        "t_plain": pa.array([moment.replace(tzinfo=None), None], pa.timestamp("ms")),
        "t_count": pa.array([moment.timestamp(), None]),
        "t_day": pa.array([moment.date(), None]),
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet")
    frame = pa.table(table).to_pandas().assign(x=1)
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso")
    frame.assign(t_zoned=frame["t_plain"]).to_excel(tmp_path / "t.xlsx", index=False)
    for name in ("t.parquet", "t.jsonl", "t.xlsx"):
        values = read(tmp_path / name, types="t_*=date").values
        firsts = texts(values[key][0] for key in table)
        assert firsts == ["2024-03-05T13:30:00.250000"] * 3 + ["2024-03-05T00:00:00"], name
        assert all(values[f"{key}_missing"] == [0, 1] for key in table), name


def stored(dataset, name="t"):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {int(row["x"]): int(row[name]) for row in rows}


def test_a_dataset_of_dates_is_ordered_appended_to_and_reported(tmp_path):
    days = [date(2024, 1, 1) + timedelta(n) for n in range(120)]

    def write(name, numbers):
        lines = [f"{days[n]:%d/%m/%Y},{n % 7 + n / 1000},{n},{'ab'[n % 2]}\n" for n in numbers]
        (tmp_path / "source" / name).write_text("t,v,x,label\n" + "".join(lines))

    (tmp_path / "source").mkdir()
    write("1.csv", range(100))
    out, options = tmp_path / "out", {"id_column": "x", "order_by": "t", "workers": 1}
    sw.build(tmp_path / "source", out, split_at="2024-02-20", append=True, **DATES, **options)
    write("2.csv", range(100, 120))
    dataset = sw.refresh(out, workers=1, on_drift="stop")
    assert texts(np.sort([*stored(dataset).values()])) == [f"{day}T00:00:00" for day in days]
    assert dataset.splits["train"].examples == 50
    assert dataset.schema["t"].date
    manifest = json.loads(next(out.glob("*2/manifest.json")).read_text())
    assert manifest["appended"]["kept"]["train"] == 1
    assert manifest["schema"]["dates"] == ["t"]
    assert not any("date" in feature for feature in manifest["schema"]["features"])
    sw.report(out, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert ">2024-04-29<" in page
    assert not re.search(r"e\+15|17\d{14}", page)


@sw.step
def a_day_later(row):
    return row | {"t": row["t"] and row["t"] + timedelta(1), "year": row["year"].year}


@pytest.mark.slow
def test_rows_frames_steps_and_other_readers(tmp_path):
    import tensorflow_datasets as tfds

    noon = datetime(2024, 3, 5, 12, 0, 0, 1)
    rows = [{"x": 0, "t": noon, "year": noon.date()}, {"x": 1, "t": None, "year": "1999-01-01"}]
    options = {"types": "t=date,year=date", "split": "none", "workers": 1}
    plain = sw.build(rows, tmp_path / "rows", **options)
    assert stored(plain) == {0: 1709640000000001, 1: 0}
    examples = tfds.builder_from_directory(plain.path).as_dataset("train")
    assert {int(each["x"]): int(each["t"]) for each in examples} == stored(plain)

    stepped = sw.build(pd.DataFrame(rows), tmp_path / "frame", steps=[a_day_later], **options)
    assert stored(stepped) == {0: 1709640000000001 + 86400 * 10**6, 1: 0}
    assert stored(stepped, "year") == {0: 2024, 1: 1999}
    assert [each.name for each in stepped.schema if each.date] == ["t"]
