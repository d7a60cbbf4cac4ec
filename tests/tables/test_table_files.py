"""Files as people save them, and files that are broken."""

import bz2
import csv
import gzip
import io
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._sources.tables import segments
from tables.table_reading import read

CLEAN = "name,mass,count,label\nZoë,1.5,1,a\nBob,1234.5,20,b\nCy,-2.25,3000,a\nDi,4,4,b\n"
VALUES = {
    "name": ["Zoë", "Bob", "Cy", "Di"],
    "mass": [1.5, 1234.5, -2.25, 4],
    "count": [1, 20, 3000, 4],
}
LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def lines(each):
    return "".join(f"{line}\n" for line in each)


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "space after commas": CLEAN.replace(",", ", "),
    "quotes and spaces": lines(", ".join(f'"{c}"' for c in row.split(",")) for row in LINES),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank rows": "\n" + CLEAN.replace("\nCy", "\n\n  \n,,,\nCy") + ",,,\n\n",
    "title": "Report, 2024\n\n" + CLEAN,
    "padded title": "Report,,,\nExported:,2024,,\n,,,\n" + CLEAN,
    "title with a comma": "Report, May\n" + GERMAN,
    "comments": "# made by hand\n# in May\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "spaces in names": CLEAN.replace("name,mass,count", " name ,mass , count"),
    "index": lines(f"{n - 1 if n else ''},{row}" for n, row in enumerate(LINES)),
    "index from R": lines(
        f'"{n}",{row}' if n else '"name","mass","count","label"' for n, row in enumerate(LINES)
    ),
    "last commas": CLEAN.replace("\n", ",\n"),
    "last commas in rows": lines([LINES[0], *(row + "," for row in LINES[1:])]),
    "joined files": lines([*LINES[:3], LINES[0], *LINES[3:]]),
    "totals": CLEAN + "Total,1237.75,3025,\n",
    "columns reversed": lines(",".join(row.split(",")[::-1]) for row in LINES),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
}


@pytest.fixture
def table(tmp_path):
    def saved(content, name="t.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, **options)

    return saved


@pytest.mark.parametrize("how", SAVED)
def test_a_saved_file_gives_what_the_clean_one_does(table, how):
    found = table(SAVED[how])
    assert (found.values, found["label"], found.rejects) == (VALUES, list("abab"), {})
    assert found.dtypes == {"name": "string", "mass": "float32", "count": "int64"}
    assert found["fingerprint"] == table(CLEAN)["fingerprint"]


def test_names_in_another_case_match_options_and_keep_fingerprints(table):
    found = table(CLEAN.replace(LINES[0], "NAME,Mass,count,Kind"), label_column="kind ")
    assert list(found.values) == ["NAME", "Mass", "count"]
    assert found["fingerprint"] == table(CLEAN)["fingerprint"]


def test_export_details_as_wide_as_the_table_are_a_title(table):
    found = table("Exported,today\nBy,me\n\nx,label\n1,a\n2,b\n3,a\n")
    assert (found.values, found["label"]) == ({"x": [1, 2, 3]}, ["a", "b", "a"])


def test_no_header(table):
    found = table(lines(LINES[1:]), label_column="column_4")
    assert list(found.values.values()) == list(VALUES.values())
    assert "has no header" in found.warnings
    for text in (CLEAN, lines(LINES[1:])):
        assert table(text, column_names="name,mass,count,label").values == VALUES


@pytest.mark.parametrize("header", ["0,1,2", "land,2019,2020", "label,1,2"])
def test_numbers_can_be_names(table, header):
    first = "5.5" if header[0] == "0" else "x"
    found = table(f"{header}\n{first},1.5,7\n{first},2.5,8\n", unlabelled=True)
    assert list(found.values) == header.split(",")


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        ("a;b\n1,234;x\n2,500;y\n", "--decimal-mark", {"decimal_mark": "."}, [1234, 2500]),
        ("a;b\n1,250;x\n2,500;y\n", "--decimal-mark", {"decimal_mark": ","}, [1.25, 2.5]),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", "--data-line 3", {"data_line": 3}, [1, 3, 5]),
        ("a,b\n-,-\n1,2\n3,4\n5,6\n", "--data-line 3", {"data_line": 3}, [1, 3, 5]),
        ("x,y\na,b\n1,2\n3,4\n5,6\n", "--header-line 2", {"header_line": 2}, [1, 3, 5]),
        ("a\n1,5\n2,5\n", "--delimiter", {"delimiter": ";"}, [1.5, 2.5]),
        ("0,1\n2,3\n", "--no-header", {"header": False, "column_names": "a,b"}, [0, 2]),
        ("a,a\n1,2\n", "--column-names", {"column_names": "a,b"}, [1]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    table, content, message, options, values
):
    with pytest.raises(DataError, match=message):
        table(content)
    assert table(content, **options).values["a"] == values


def test_malformed_rows_are_rejects_with_their_lines(table):
    rows = [b"a,b,label", b'1,"two\nlines",x', b"", b"2,short", b"3,c,x,long", b'4,"open,x']
    rows += ['5,5" pipé é,y'.encode(), b"6,\xff,y", b'7,"so" she said,y', b"8,h,"]
    found = table(b"\r\n".join([*rows, *[b"9,i,y"] * 4, b""]), text_encoding="utf-8")
    assert {place: reason for place, (reason, _) in found.rejects.items()} == {
        **{f"t.csv:{line}": "malformed-row" for line in (5, 6, 7, 9)},
        "t.csv:11": "no-label",
    }
    assert "2 cells instead of 3" in found.rejects["t.csv:5"][1]
    assert found.values["b"][:3] == ["two\nlines", '5" pipé é', '"so" she said']
    assert found["row"][:3] == [2, 8, 10]


def test_quotes_can_be_plain_characters(table):
    found = table('a\tb\n"x\t1\ny"\t2\n', "t.tsv", quotes=False)
    assert found.values == {"a": ['"x', 'y"'], "b": [1, 2]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", CLEAN[:-5], "line 5, so it seems cut off"),
        ("t.csv", CLEAN + 'Ed,1,2,"a', "line 6, so it seems cut off"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut off or damaged"),
        ("t.csv", CLEAN.encode("utf-16")[:-1], "cut off"),
        ("t.jsonl", '{"a": 1}\n{"a": ', "line 2, so it seems cut off"),
        ("t.parquet", b"PAR1\x15" + bytes(50), "cut off, damaged or not Parquet"),
        ("t.json", '[{"a": 1}, {"a"', "cut off or is not valid JSON at row 2"),
        ("t.xlsx", b"PK\x03\x04", "cut off, damaged, too large or no workbook"),
        ("t.csv", b"PK\x03\x04", "save it as CSV"),
        ("t.csv", "", "is empty"),
        ("t.csv", LINES[0], "no rows of data"),
        ("t.csv", "," * 100_001 + "a\n", "more than 100,000 columns"),
    ],
    ids=range(12),
)
def test_a_broken_file_stops_the_build(table, name, content, message):
    with pytest.raises(DataError, match=message):
        table(content, name)


def test_a_row_past_the_limit_is_refused(table, monkeypatch):
    monkeypatch.setattr(segments, "MAX_ROW_BYTES", 1 << 20)
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1 << 18)
    with pytest.raises(DataError, match=r"line 6 of .* longer than 1 MiB"):
        table(CLEAN + '"Ed' + "x,1,2,a\n" * 300_000)


@pytest.mark.parametrize(
    ("name", "short", "long"),
    [
        ("t.csv", "a,1\n", "x" * 110_000 + ",2\n"),
        ("t.csv", "a,1\n", '"' + "x\n" * 55_000 + '",2\n'),
        ("t.jsonl", '{"a": "b"}\n', '{"a": "' + "x" * 110_000 + '"}\n'),
    ],
    ids=["one line", "many lines", "json"],
)
@pytest.mark.parametrize("after", [0, 3])
def test_a_row_just_past_the_limit_is_refused(table, monkeypatch, name, short, long, after):
    monkeypatch.setattr(segments, "MAX_ROW_BYTES", 100_000)
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1 << 16)
    with pytest.raises(DataError, match=r"line 21 of .* longer than"):
        table(short * 20 + long + short * after, name, header=False)


def test_an_unknown_column_is_named_with_the_likely_one(table):
    with pytest.raises(UsageError, match=r"'lable', but the columns are .* Did you mean 'label'"):
        table(CLEAN, label_column="lable")


def test_a_file_that_changes_while_it_is_read_stops_the_build(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    path.write_text(CLEAN)
    rows_of = segments.rows_of

    def after_an_edit(chunk, recipe):
        path.write_text(CLEAN.replace("Bob", "Rob"))
        return rows_of(chunk, recipe)

    monkeypatch.setattr(segments, "rows_of", after_an_edit)
    with pytest.raises(DataError, match="changed while it was being read"):
        read(path, source_type="table")


def in_segments(path, size, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "SEGMENT_BYTES", size)
        patch.setattr(segments, "_HEAD_BYTES", 1)
        patch.setattr(segments, "_HEAD_LINES", 1)
        return read(path, source_type="table", delimiter=",", header_line=1, data_line=2, **options)


@given(
    st.lists(st.text(',"\n\r x\ufeffé', max_size=6), min_size=1, max_size=12),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(8, 40),
)
def test_quoted_text_survives_any_cut(tmp_path_factory, texts, end, encoding, size):
    file = io.StringIO()
    writer = csv.writer(file, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("text", "n"), *((text, n) for n, text in enumerate(texts))])
    path = tmp_path_factory.mktemp("cut") / "t.csv"
    path.write_bytes(file.getvalue().encode(encoding))
    found = in_segments(path, size)
    assert (found.values["text"], found.values["n"]) == (texts, list(range(len(texts))))
    spans = [len((text + ".").encode().splitlines()) for text in texts]
    assert found["row"] == [2 + sum(spans[:n]) for n in range(len(texts))]


@given(st.text(',,"\n\n\r x1', max_size=60), st.integers(4, 24))
def test_any_text_reads_the_same_whole_and_in_segments(tmp_path_factory, text, size):
    path = tmp_path_factory.mktemp("cut") / "t.csv"
    path.write_bytes(f"a,b\nx,y\nx,y\nx,y\n{text}\n".encode())
    whole, cut = in_segments(path, 1 << 20), in_segments(path, size)
    assert (cut.values, cut["row"], cut.rejects) == (whole.values, whole["row"], whole.rejects)
