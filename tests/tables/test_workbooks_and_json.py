"""Workbooks and JSON arrays give what the same table gives as CSV or JSON Lines."""

import gzip
import json
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest

import shardwright as sw
from building import photos, put, shard_hashes
from readings.judged import advice_in, judged
from shardwright import DataError, UsageError
from shardwright_transforms._sources.tables import limits, segments
from tables.table_reading import read

ROWS = [
    ["name", "born", "mass", "count", "tame", "zip", "label"],
    ['Al "A", jr', date(2024, 3, 5), 1.234, 3.0, True, "007", "a"],
    ["Bö\nBé", date(2023, 12, 30), 20, 1500, False, "123", "b"],
    ["Cy", date(2024, 1, 2), "#N/A", "7", True, "456", "a"],
]
CSV = """name,born,mass,count,tame,zip,label
"Al ""A"", jr",2024-03-05,1.234,3,TRUE,007,a
"Bö
Bé",2023-12-30,20,1500,FALSE,123,b
Cy,2024-01-02,#N/A,7,TRUE,456,a
"""
OTHER = [["x", "label"], [1, "c"], [2, "d"]]
RECORDS = [
    {"text": f"é ], {{\n{n}", "n": n, "tags": [n, 1], "at": {"x": n / 4}, "label": "ab"[n % 2]}
    for n in range(30)
]


def workbook(path, hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.active.title = "Empty"
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def text_file(path, text):
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("segment_bytes", [40, 1 << 20])
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Report"], [], *ROWS],
        [[], [], *([None, None, *row] for row in ROWS)],
        [["Report"], *([None, *row[:2], None, *row[2:]] for row in ROWS)],
        [*ROWS[:2], [], *ROWS[2:], [], [" "]],
    ],
    ids=["plain", "title", "margins", "blank columns", "blank rows"],
)
def test_a_sheet_reads_like_its_csv(tmp_path, monkeypatch, rows, segment_bytes):
    expected = read(text_file(tmp_path / "t.csv", CSV))
    monkeypatch.setattr(segments, "SEGMENT_BYTES", segment_bytes)
    found = read(workbook(tmp_path / "t.xlsx", Data=rows))
    assert (found.values, found.dtypes) == (expected.values, expected.dtypes)
    assert (found["label"], found.values["count"]) == (["a", "b", "a"], [3, 1500, 7])


def test_times_of_day_and_durations(tmp_path):
    rows = [
        ["at", "clock", "took"],
        [datetime(2024, 1, 2), time(3, 4, 5), timedelta(hours=30, minutes=5)],
        [datetime(2024, 1, 2, 13, 30), time(23, 0), timedelta(seconds=9)],
    ]
    assert read(workbook(tmp_path / "t.xlsx", Data=rows)).values == {
        "at": ["2024-01-02 00:00:00", "2024-01-02 13:30:00"],
        "clock": ["03:04:05", "23:00:00"],
        "took": ["30:05:00", "0:00:09"],
    }


def test_lines_are_the_rows_of_the_sheet(tmp_path):
    rows = [[], ["Two\nlines"], ["x", "label"], ["p\nq", "a"], ["r", None]]
    found = read(workbook(tmp_path / "t.xlsx", Data=rows), header_line=3)
    assert (found.values, list(found.rejects)) == ({"x": ["p\nq"]}, ["t.xlsx:5"])


def test_a_decimal_mark_is_for_text_cells_alone(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Data=[["x", "label"], [1.125, "a"], ["2,5", "b"]])
    assert read(path, decimal_mark=",").values == {"x": [1.125, 2.5]}


def test_text_with_decimal_commas_beside_true_numbers(tmp_path):
    rows = [["text", "number"], ["1.250,5", 1.125], ["2,5", 2]]
    found = read(workbook(tmp_path / "t.xlsx", Data=rows))
    assert found.values == {"text": [1250.5, 2.5], "number": [1.125, 2]}
    rows = [["text", "count"], ["1.250,5", "1.500"], ["2,5", 2]]
    assert read(workbook(tmp_path / "t.xlsx", Data=rows)).values["count"] == [1500, 2]


def test_no_sheet_is_picked_silently(tmp_path):
    path = workbook(tmp_path / "t.xlsx", First=ROWS, Second=OTHER)
    with pytest.raises(DataError, match=r"'First', 'Second'.* --sheet 'First'"):
        read(path)
    second = read(path, sheet="second")
    assert (second.values, second.warnings) == ({"x": [1, 2]}, "")
    with pytest.raises(UsageError, match=r"'Third', but .* 'First', 'Second'"):
        read(path, sheet="Third")
    with pytest.raises(UsageError, match="has no sheet"):
        read(text_file(tmp_path / "t.csv", CSV), sheet="First")
    found = read(workbook(path, hidden=["First"], First=ROWS, Second=OTHER))
    assert found.values == {"x": [1, 2]}
    assert "'Second' of t.xlsx was read, and not 'First'" in found.warnings


def test_a_refresh_keeps_its_sheet_and_a_prediction_takes_the_only_one(tmp_path):
    first = read(workbook(tmp_path / "t.xlsx", Data=OTHER))
    again = read(workbook(tmp_path / "t.xlsx", Notes=ROWS, Data=OTHER), first)
    assert (again.values, "and not 'Notes'" in again.warnings) == ({"x": [1, 2]}, True)
    new = workbook(tmp_path / "new.xlsx", Sheet1=[["x"], [5]])
    assert read(new, first, predicting=True, sheet="Data").values == {"x": [5]}


def test_workbooks_in_a_folder(tmp_path):
    workbook(tmp_path / "train.xlsx", Data=OTHER)
    workbook(tmp_path / "test.xlsx", Data=OTHER[:2])
    put(tmp_path, {"~$train.xlsx": b"\x04lock"})
    assert read(tmp_path)["split"] == ["test", "train", "train"]
    text_file(tmp_path / "val.csv", "x,label\n9,c\n")
    assert (read(tmp_path).values, read(tmp_path).warnings) == ({"x": [9]}, "")
    assert "--sheet" in read(tmp_path).ignored["train.xlsx"]
    assert read(tmp_path, sheet="Data").values == {"x": [1, 1, 2, 9]}


def test_a_workbook_as_an_image_manifest(tmp_path):
    put(tmp_path, {f"images/{n}.jpg": n for n in range(4)})
    rows = [["image_id", "label"], *([float(n), "ab"[n % 2]] for n in range(4))]
    for source in (workbook(tmp_path / "labels.xlsx", Data=rows), tmp_path):
        found = read_manifest(source)
        assert found == {f"images/{n}.jpg": "ab"[n % 2] for n in range(4)}


def read_manifest(source):
    out = source.parent / f"{source.name}-out"
    index = sw.build(source, out, split="none").index
    return dict(zip(index["id"], index["label"], strict=True))


def test_a_stray_workbook_leaves_class_folders_alone(tmp_path):
    photos(tmp_path / "in", cat=2, dog=2)
    workbook(tmp_path / "in/metadata.xlsx", First=ROWS, Second=OTHER)
    assert list(sw.build(tmp_path / "in", tmp_path / "out", dry_run=True).classes) == ["cat", "dog"]


def test_the_limits_of_a_workbook(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(DataError, match="too large"):
        read(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 10_000)
    assert workbook(tmp_path / "t.xlsx", Data=ROWS).stat().st_size < 10_000
    with pytest.raises(DataError, match="when unpacked, which is the limit"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("segment_bytes", [52, 1 << 20])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps(RECORDS).encode()),
        ("t.json", json.dumps(RECORDS, indent=2, ensure_ascii=False).encode("utf-8-sig")),
        ("t.json.gz", gzip.compress(json.dumps(RECORDS, indent=1).encode("utf-16"))),
        ("t.jsonl", json.dumps(RECORDS, indent=1).replace("\n", "\r\n").encode()),
    ],
    ids=["one line", "indented", "compressed", "misnamed"],
)
def test_an_array_reads_like_its_lines(tmp_path, monkeypatch, name, content, segment_bytes):
    expected = read(text_file(tmp_path / "lines.jsonl", "\n".join(map(json.dumps, RECORDS))))
    monkeypatch.setattr(segments, "SEGMENT_BYTES", segment_bytes)
    found = read(put(tmp_path, {name: content}) / name)
    assert (found.values, found["label"]) == (expected.values, expected["label"])
    assert found.values["n"] == list(range(30))


def test_a_bad_row_of_an_array_goes_by_its_number(tmp_path):
    found = read(text_file(tmp_path / "t.json", '[{"a": 1}, 7, {"a": 2, "a": 3}, {"a": 4}]'))
    assert (found.values, list(found.rejects)) == ({"a": [1, 4]}, ["t.json:2", "t.json:3"])


COCO = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"id": 1, "image_id": 1}]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(COCO), "is not a table: it is one JSON object"),
        (json.dumps(COCO, indent=1), "is not a table"),
        ('{"data": [\n{"a": 1},\n{"a": 2}\n]}', "is not a table"),
        ('{"a": {"0": 1, "1": 2}}', "is not a table"),
        ('{"a": [1, 2], "b": [3, 4]}', "is not a table"),
        ('["cat", "dog"]', "does not hold objects"),
        ('[{"a": 1}]\n[{"a": 2}]', "more follows"),
        ('[{"a": 1}, {"a": 2}', "cut off .* row 2"),
        ('[{"a": 1} {"a": 2}]', "not valid JSON at row 1"),
        ("[]", "is empty"),
        ('// rows\n[\n{"a": 1}\n]', "starts with neither"),
    ],
    ids=range(11),
)
def test_json_that_is_no_array_of_rows(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(text_file(tmp_path / "t.json", text))


def test_one_object_is_a_row_on_request(tmp_path):
    path = text_file(tmp_path / "t.json", '{"a": {"b": 1}}')
    assert read(path, source_type="table").values == {"a.b": [1]}


@pytest.mark.slow
def test_the_formats_give_the_same_shards(tmp_path):
    rows = [{"x": n / 4, "n": n, "city": f"c{n % 3}", "label": "ab"[n % 2]} for n in range(30)]
    cells = [list(rows[0]), *(list(row.values()) for row in rows)]
    sources = [
        text_file(tmp_path / "t.csv", "".join(",".join(map(str, row)) + "\n" for row in cells)),
        text_file(tmp_path / "t.json", json.dumps(rows)),
        workbook(tmp_path / "t.xlsx", Data=cells),
    ]
    for source in sources:
        sw.build(source, tmp_path / source.suffix[1:])
    csv, *others = (shard_hashes(tmp_path / source.suffix[1:]) for source in sources)
    assert others == [csv, csv]


def rewritten(path, old, new):
    """Change the XML of a workbook's sheets, to get what other programs write."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, re.sub(old, new, data) if "worksheets/" in name else data)
    return path


@pytest.mark.parametrize("margin", [0, 27])
def test_error_cells_are_doubted(tmp_path, margin):
    rows = [["x", "word", "label"], [1, "#N/A", "a"], ["#DIV/0!", "b", "b"], ["#DIV/0!", "c", "a"]]
    path = workbook(tmp_path / "t.xlsx", Data=[[None] * margin + row for row in rows])
    found = read(path)
    assert (found.values["x_missing"], found.values["word"]) == ([0, 1, 1], ["", "b", "c"])
    division, absent = found.layout.doubts
    assert (
        "#DIV/0! were read as missing: 2 of them, the first in the column 'x' (t.xlsx:3)"
        in division
    )
    assert "'word' (t.xlsx:2)" in absent
    assert judged(**advice_in(division, path)[0]).doubts == (absent,)
    assert read(path, drop_columns="word").layout.doubts == (division,)


@pytest.mark.parametrize("result", [b"<v />", b"", b"<v>0</v>"], ids=["openpyxl", "none", "zero"])
def test_formulas_with_no_saved_result(tmp_path, result):
    rows = [["x", "twice", "label"], [1, "=A2*2", "a"], ["=A2+1", "=A3*2", "b"]]
    path = rewritten(workbook(tmp_path / "t.xlsx", Data=rows), rb"<v ?/>|<v></v>", result)
    with pytest.raises(DataError, match="'twice' holds only formulas") as stop:
        read(path)
    [options] = advice_in(stop.value, path)
    found = read(options.pop("source"), **options)
    assert found.values["x_missing"] == [0, 1]
    assert "no saved result were read as missing: 1 of them" in found.layout.doubts[0]


def test_formulas_with_a_saved_result(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Data=[["x", "label"], ["=0", "a"], ["=7", "b"]])
    found = read(rewritten(path, rb"<f>(\d)</f>(<v ?/>|<v></v>)", rb"<f>\1</f><v>\1</v>"))
    assert (found.values, found.layout.doubts) == ({"x": [0, 7]}, ())


def test_gaps_in_a_format_that_hides_errors_get_a_warning(tmp_path):
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
    rows = (map(cell.format, row) for row in (["x", "label"], ["1", "a"], ["", "b"]))
    table = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{table}</table:table>')
    found = read(tmp_path / "t.ods")
    assert found.values["x_missing"] == [0, 1]
    assert "cannot be told from empty cells" in found.warnings
