"""Tables that could be published as something other than their maker meant."""

import random
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardwright as sw
from building import put
from shardwright import DataError
from shardwright._cli import main
from shardwright_transforms._sources.tables import segments
from tables.table_reading import read


@pytest.fixture
def column(tmp_path):
    def saved(cells, previous=None, **options):
        rows = "".join(f'"{cell}",k\n' for cell in cells)
        (tmp_path / "t.csv").write_bytes(f"unit price,label\n{rows}".encode())
        return read(tmp_path / "t.csv", previous, header_line=1, data_line=2, **options)

    return saved


def advised_types(found):
    [doubt] = found.layout.doubts
    return shlex.split(re.search(r"--types ('.*?'|\S+\w)", doubt)[1])[0]


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_uncommitted_spark_output_is_skipped(tmp_path):
    parquet(tmp_path / "part-0.parquet", x=[1, 2])
    parquet(tmp_path / "_temporary/0/task_1/part-1.parquet", x=[3])
    assert read(tmp_path).values == read(f"{tmp_path}/**/*.parquet").values == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("Delta Lake", "_delta_log/0.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
    ],
)
def test_tables_with_a_log_are_refused_by_name(tmp_path, name, log):
    parquet(tmp_path / "t/data/day=1/part-0.parquet", x=[1, 2])
    before = read(tmp_path / "t")
    put(tmp_path / "t", {log: b"{}"})
    for source in ("", "t", "t/data", "t/data/day=1/*.parquet"):
        with pytest.raises(DataError, match=f"/t is an? {name} table.*--source-type table"):
            read(f"{tmp_path}/{source}")
    asked = read(tmp_path / "t", source_type="table")
    assert (asked.values["x"], asked.layout.doubts) == ([1, 2], ())
    assert name in read(tmp_path / "t", before).layout.doubts[0]


@pytest.mark.parametrize(
    "cells",
    [
        [1234567.891 + n / 1000 for n in range(20)],
        [1234567.89, 1234567.91, 2.5, "NA"],
        [47.6062095, 47.6062101, 47.6],
        [1700000000.25 + 30 * n for n in range(2000)],
    ],
    ids=["readings", "prices", "latitudes", "times"],
)
def test_float32_merging_values_is_told(column, monkeypatch, cells):
    found = column(cells)
    assert found.dtypes["unit price"] == "float32"
    wide = column(cells, types=advised_types(found))
    assert wide.values["unit price"] == [None if cell == "NA" else cell for cell in cells]
    assert wide.layout.doubts == column(cells, types="unit price=float32").layout.doubts == ()
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 4000)
    assert column(cells).layout.doubts == found.layout.doubts


def test_parquet_doubles_that_merge_and_that_do_not(tmp_path):
    draw = random.Random(0)
    count = 20_000
    found = read(
        parquet(
            tmp_path / "t.parquet",
            uniform=[draw.random() for _ in range(count)],
            normal=[draw.gauss(100, 15) for _ in range(count)],
            price=[round(draw.uniform(0, 5000), 2) for _ in range(count)],
            sums=[0.3, 0.1 + 0.2] * (count // 2),
            time=[1.7e9 + n + 0.5 for n in range(count)],
        )
    )
    assert advised_types(found) == "time=float64"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,250.50", "$-4.5", "-$2", "($3.25)", "0", "n/a"], [1250.5, -4.5, -2, -3.25, 0, None]),
        (["1.250,50 €", "3,25\u00a0€"], [1250.5, 3.25]),
        (["USD 5", "USD 7.5"], [5, 7.5]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["3 kg", "4.5kg", "5 kg", "unknown"], [3, 4.5, 5]),
    ],
    ids=["dollars", "euros", "code", "percent", "kilograms"],
)
def test_amounts_are_text_with_a_warning_and_numbers_on_request(column, cells, values):
    found = column(cells)
    assert found.values["unit price"] == cells
    numbers = column(cells, types=advised_types(found))
    assert (numbers.values["unit price"], numbers.layout.doubts) == (values, ())
    assert column(cells, types="unit price=string").layout.doubts == ()


@pytest.mark.parametrize("cells", [["3 kg", "500 g"], ["$3", "€4"], ["2k", "3k", "500"]])
def test_different_units_are_never_read_as_one(column, cells):
    assert "units differ" in column(cells).layout.doubts[0]
    assert len(column(cells, types="unit price=float32").rejects) == 2


@pytest.mark.parametrize(("cells", "mark"), [(["$1,250", "$30"], "."), (["1.250 €", "30 €"], ",")])
def test_the_advice_for_amounts_with_thousands(column, cells, mark):
    found = column(cells)
    assert f"with --decimal-mark {mark} if" in found.layout.doubts[0]
    numbers = column(cells, types=advised_types(found), decimal_mark=mark)
    assert numbers.values["unit price"] == [1250, 30]


def test_a_refresh_keeps_the_unit(column):
    first = column(["$3", "$4"], types="unit price=float32")
    again = column(["$3", "€4", "€5", "$6"], first, types="unit price=float32")
    assert (again.values["unit price"], len(again.rejects)) == ([3, 6], 2)


@pytest.mark.parametrize(
    "cells",
    [["1st", "2nd", "3rd"], ["12 Main", "4 Elm"], ["A1", "B2"], ["2024-01-02"], ["a b", "ab", " "]],
)
def test_ordinary_text_raises_no_doubt(column, cells):
    assert column(cells).layout.doubts == ()


def test_values_that_differ_only_in_spaces(column):
    cells = ["New York", "New York ", "New\u00a0 York", "Rome"]
    found = column(cells)
    assert found.values["unit price"] == cells
    assert "'New York' and 'New York '. To make them one, give --trim" in found.layout.doubts[0]
    trimmed, kept = column(cells, trim_spaces=True), column(cells, trim_spaces=False)
    assert trimmed.values["unit price"] == ["New York"] * 3 + ["Rome"]
    assert (trimmed.layout.doubts, kept.layout.doubts, kept.values) == ((), (), found.values)


def test_values_that_differ_only_in_how_accents_are_encoded(column):
    cells = ["Köln", "Ko\u0308ln"]
    assert column(cells, types=advised_types(column(cells))).layout.doubts == ()


def test_numbers_that_a_file_declares_as_text(tmp_path):
    path = parquet(tmp_path / "t.parquet", id=["1", "2"], price=["2.5", "3"])
    found = read(path, types=advised_types(read(path)))
    assert (found.values, found.layout.doubts) == ({"id": ["1", "2"], "price": [2.5, 3]}, ())
    assert "units differ" in read(parquet(path, views=["2k", "3k", "500"])).layout.doubts[0]


def test_spaced_rows_under_a_tight_header(tmp_path):
    path = put(tmp_path, {"t.csv": b"age,job,label\n20, cook, a\n30, vet, b\n"}) / "t.csv"
    found = read(path)
    assert found.values["job"] == read(path, found).values["job"] == ["cook", "vet"]
    assert read(path, trim_spaces=False).values["job"] == [" cook", " vet"]
    del found.detected["layout"]["keeps_padding"]  # as the first release stored it
    refreshed = read(path, found)
    assert refreshed.values["job"] == read(path, refreshed).values["job"] == [" cook", " vet"]
    assert "A new dataset would leave it out" in refreshed.warnings


def test_one_files_decimal_mark_does_not_decide_for_another(tmp_path):
    first = read(put(tmp_path, {"a.csv": b"x;label\n1,5;a\n2,25;b\n"}))
    put(tmp_path, {"b.csv": b"x;label\n1.250;a\n"})
    with pytest.raises(DataError, match=r"'1.250' \(b.csv:2\).* --decimal-mark ,"):
        read(tmp_path)
    assert read(tmp_path, decimal_mark=",").values == {"x": [1.5, 2.25, 1250]}
    assert "read as thousands" in read(tmp_path, first).layout.doubts[0]
    put(tmp_path, {"b.csv": b"x;label\n1.250;a\n0,5;b\n"})
    assert read(tmp_path).values == {"x": [1.5, 2.25, 1250, 0.5]}


def test_a_title_padded_to_the_width_of_two_text_columns(tmp_path):
    put(tmp_path, {"t.csv": b"Values,\nfile,kind\np0.png,cat\np1.png,dog\n"})
    found = read(tmp_path / "t.csv", source_type="table")
    assert found.values == {"file": ["p0.png", "p1.png"], "kind": ["cat", "dog"]}
    put(tmp_path, {"t.csv": b"name,\nAl,tall\nBo,short\n"})
    with pytest.raises(DataError, match="line 1 has 1 filled in and most rows have 2"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "page",
    [
        b"<!DOCTYPE html>\n<html>\n<body>Not found, sorry</body>\n</html>\n",
        b"<html><body>503</body></html>",
        b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    ],
    ids=range(3),
)
def test_a_web_page_among_tables_is_a_reject(tmp_path, page):
    found = read(put(tmp_path, {"a.csv": page, "b.csv": b"x,label\n1,a\n2,b\n"}))
    assert (found.values, found.rejects["a.csv:1"][0]) == ({"x": [1, 2]}, "not-a-table")
    assert "'a.csv'" in found.layout.doubts[0]
    with pytest.raises(DataError, match="web page"):
        read(tmp_path / "a.csv")


def test_measurements_taken_for_classes_get_a_hint(tmp_path):
    def warnings(labels, **options):
        rows = "".join(f"{n},{label}\n" for n, label in enumerate(labels))
        (tmp_path / "t.csv").write_text("x,target\n" + rows)
        plan = sw.build(tmp_path / "t.csv", tmp_path / "out", dry_run=True, **options)
        return "\n".join(plan.warnings)

    prices = [*range(500, 2000, 10)] * 4
    assert re.search("150 classes.* --task regress", warnings(prices))
    assert warnings(prices, task="regress") == ""
    assert "regress" not in warnings([*range(150)] * 4)


def test_a_refresh_that_changes_nothing_names_a_new_file_that_it_ignores(tmp_path, capsys):
    rows = {"train.csv": b"x,label\n1,a\n2,b\n", "test.csv": b"x,label\n3,a\n", "old.txt": b"."}
    sw.build(put(tmp_path / "in", rows), tmp_path / "out")
    put(tmp_path / "in", {"june.csv": b"x,label\n4,a\n", "july.csv.zst": b"."})
    assert main(["refresh", str(tmp_path / "out"), "--quiet"]) == 0
    said, warned = capsys.readouterr()
    assert "Nothing has changed" in said
    assert ("june.csv" in warned, "july.csv.zst" in warned, "old.txt" in warned) == (1, 1, 0)
    with pytest.warns(UserWarning) as told:
        assert sw.refresh(tmp_path / "out").version == 1
    assert {each.filename for each in told if "june.csv" in str(each.message)} == {__file__}
    (tmp_path / "in/june.csv").rename(tmp_path / "in/train-2.csv")
    assert read(tmp_path / "in").values == {"x": [3, 4, 1, 2]}


def test_late_columns_of_a_wide_table_are_checked_or_named(tmp_path):
    rows = [[*(f"f{n}" for n in range(210)), "time", "price", "label"]]
    for n in range(4):
        rows.append([*[f"{n}.25"] * 210, f"1700000000.{n + 1}", f"${n}.50", "ab"[n % 2]])
    path = tmp_path / "wide.csv"
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    unchecked, amounts = read(path).layout.doubts
    assert "may merge distinct values of 'time'. Only the first 200 columns" in unchecked
    assert "'price' holds amounts" in amounts
    found = read(path, types="time=float64,price=float32")
    assert (found.values["price"], found.layout.doubts) == ([0.5, 1.5, 2.5, 3.5], ())
