"""Types, gaps, labels, packing, and what a later reading keeps of an earlier one."""

import datetime
import decimal
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from building import put
from shardwright_transforms._errors import DataError, UsageError
from shardwright_transforms._sources.tables import jsonl, save_frame, segments
from tables.table_reading import read


@pytest.fixture
def table(tmp_path):
    def saved(text, name="t.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        return read(tmp_path / name, **options)

    return saved


@pytest.fixture
def column(table):
    def saved(cells, **options):
        rows = "".join(f"{cell},k\n" for cell in cells)
        return table(f"x,label\n{rows}", header_line=1, data_line=2, **options)

    return saved


@pytest.fixture
def records(table):
    return lambda rows, **options: table("\n".join(map(json.dumps, rows)), "t.jsonl", **options)


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "-2", "+3", " 4 ", "-0"], "int64", [1, -2, 3, 4, 0]),
        ([2**63 - 1, -(2**63)], "int64", [2**63 - 1, -(2**63)]),
        ([2**63 - 1, "NA", "+1"], "int64", [2**63 - 1, 0, 1]),
        (["1", "2.5", "1e3", "-inf", "NaN"], "float32", [1, 2.5, 1000, -np.inf, None]),
        (["1", "", "N/A", "#DIV/0!"], "int64", [1, 0, 0, 0]),
        (["True", "false", ""], "bool", [True, False, False]),
        (["007", "12"], "string", None),
        (["0x1F", "12"], "string", None),
        (["+4930123456", "12"], "string", None),
        ([str(2**63), "1"], "string", None),
        ([str(2**60 + 1), "1.5"], "string", None),
        (["1e300", "1"], "string", None),
        (["192.168.100.200", "10.100.100.100"], "string", None),
        (["2024-01-31", "2024-02-01"], "string", None),
        (["NA", "None", "EU", " x "], "string", None),
    ],
)
def test_inferred_types(column, cells, dtype, values):
    found = column(cells)
    assert (found.dtypes["x"], found.values["x"]) == (dtype, values or cells)


def test_only_gaps_are_flagged_and_counted(table):
    found = table("n,f,t,whole\n1,NA,NA,1\n,2.5,,2\n-9,1.5,b,3\n", missing="-9")
    assert {name: values for name, values in found.values.items() if "_" in name} == {
        "n_missing": [0, 1, 1],
        "f_missing": [1, 0, 0],
        "t_missing": [0, 1, 0],
    }
    assert (found.values["n"], found.values["t"]) == ([1, 0, 0], ["NA", "", "b"])
    assert "'n' 2, 'f' 1, 't' 1" in found.warnings
    assert len(set(table("n,label\n0,a\n,a\n")["fingerprint"])) == 2


@pytest.mark.parametrize(("late", "dtype", "first"), [(0.5, "float32", 7), ("x", "string", "7")])
def test_a_late_value_decides_for_the_whole_column(column, monkeypatch, late, dtype, first):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1 << 16)
    found = column([7] * 90_000 + [late])
    assert (found.dtypes["x"], found.values["x"][0], found.values["x"][-1]) == (dtype, first, late)
    assert ("'x' (t.csv:90002)" in found.warnings) == (late == "x")


def test_numbers_keep_their_spelling_when_another_file_makes_them_text(tmp_path):
    put(tmp_path, {"a.csv": b"x,label\n1.50,1\n2e3,1\n", "b.csv": b"x,label\nten,1\n"})
    assert read(tmp_path).values == {"x": ["1.50", "2e3", "ten"]}


def test_declared_types_make_rejects_of_what_does_not_fit(column):
    found = column(["007", "3.0", "2.5", "256", "x", "-1"], types="X=uint8")
    assert found.values["x"] == [7, 3]
    assert list(found.rejects) == ["t.csv:4", "t.csv:5", "t.csv:6", "t.csv:7"]
    assert "'2.5' in the column 'x' is not uint8" in found.rejects["t.csv:4"][1]
    assert column(["0.1", "1e300"], types="x=float64").values["x"] == [0.1, 1e300]
    assert column(["0.1"], features={"x": {"dtype": "float64"}}).values["x"] == [0.1]
    assert column([2**64 - 1, 2**64], types="x=uint64").values["x"] == [2**64 - 1]
    lists = column(['"[1, 2]"', "[]", "3 4", "a 5", "6"], types="x=int[]")
    assert (lists.values["x"], list(lists.rejects)) == ([[1, 2], [], [3, 4], [6]], ["t.csv:5"])


def test_rounding_a_whole_number_is_told(column):
    assert "rounds '16777217' (t.csv:2)" in column(["16777217", "0.5"]).warnings


def test_labels(table):
    text = "label,x\nNone,1\n cat ,2\n,3\n"
    found = table(text)
    assert (found["label"], found.values) == (["None", "cat"], {"x": [1, 2]})
    assert "spelled like a missing value" in found.warnings
    assert list(table(text, missing="None").rejects) == ["t.csv:2", "t.csv:4"]
    numbers = table("x,target\n1,10\n2,NA\n")
    assert (numbers.layout.task, numbers["label"], len(numbers.rejects)) == ("classify", ["10"], 1)
    floats = table("x,y2\n1,0.5\n2,\n", label_column="y2")
    assert (floats.layout.task, floats.values["label"]) == ("regress", [0.5])
    asked = table("x,label\n1,3\n2,many\n", task="regress")
    assert (asked.values["label"], asked.rejects["t.csv:3"][0]) == ([3], "bad-label")
    assert "--task classify" in table("x,label\n1,1.0\n").warnings
    assert "--task classify" not in floats.warnings
    assert table("x,label\n1,1.0\n2,1\n", task="classify")["label"] == ["1", "1"]
    assert table("x,y\n1,2\n").layout.task is None
    assert table("x\n1\n", label_value="k")["label"] == ["k"]
    with pytest.raises(DataError, match="'label', 'class'"):
        table("x,label,class\n1,a,b\n")


def test_several_labels(table, records):
    both = ['["a", "b c"]', '["a"]', "[]"]
    assert table("x,label\n1,b c|a\n2,a\n3,[]\n", task="multilabel")["label"] == both
    assert table("x,label\n1,\"['b c', 'a']\"\n2,a\n3,[]\n", label_separator="+")["label"] == both
    assert records([{"x": 1, "labels": json.loads(each)} for each in both])["label"] == both
    wide, packed = "x,a,b c\n1,1,1\n2,1,-1\n3,0,0\n", {"label": {"columns": ["a", "b c"]}}
    assert table(wide, task="multilabel", features=packed)["label"] == both
    assert table(wide, features=packed).values["label"] == [[1, 1], [1, -1], [0, 0]]


def test_ids_splits_and_groups_are_no_inputs(table):
    text = "key,split,who,x,label\n01,train,p,1,a\n02,Val,p,1,b\n03,test,,2,\n,train,q,3,a\n"
    found = table(text, id_column="key", group_by="who")
    roles = {feature.name: feature.role for feature in found.layout.features}
    assert roles == {"key": "id", "split": "meta", "who": "meta", "x": "input"}
    assert (found["id"], found["group"]) == (["01", "02", "03"], ["p", "p", None])
    assert (found["split"], found["label"]) == (["train", "validation", "test"], ["a", "b", None])
    assert found["fingerprint"][0] == found["fingerprint"][1] != found["fingerprint"][2]
    assert found.rejects["t.csv:5"][0] == "no-id"
    assert table("split,label\nleft,a\nright,b\n")["split"] == [None, None]


def test_choosing_and_packing_columns(table):
    text = "p0,label,p1,name,q\n1,a,2,x,0.5\n3,b,,y,1.5\n"
    assert list(table(text, columns="q,p*").values) == ["q", "p0", "p1", "p1_missing"]
    packs = {"rest": {"columns": ["*"]}, "words": {"columns": ["name"]}}
    assert table(text, features=packs).values == {
        "rest": [[1, 2, 0.5], [3, None, 1.5]],
        "rest_missing": [[0, 0, 0], [0, 1, 0]],
        "words": [["x"], ["y"]],
    }
    with pytest.raises(DataError, match=r"'name' holds 'x' \(t.csv:2\)"):
        table(text, features={"all": {"columns": ["*"]}})
    with pytest.raises(UsageError, match="packs 2 columns"):
        table(text, features={"p": {"columns": ["p*"], "shape": [2, 2]}})
    with pytest.raises(UsageError, match="is the label"):
        table(text, features={"p": {"columns": ["p0", "label"]}})


@pytest.mark.parametrize("sample", [1, 500])
def test_json_lines(records, monkeypatch, sample):
    monkeypatch.setattr(jsonl, "_SAMPLE_LINES", sample)
    first = {"day": "2024-01-31", "n": 1, "seq": [], "at": {"x": 1}, "e": [1.5, 2], "code": "007"}
    second = first | {"n": 2**62 + 1, "seq": [1, 2], "at": None, "e": [None, 4], "code": 12}
    found = records([first, second, {"e": [5, 6]}])
    assert {name: values for name, values in found.values.items() if "_" not in name} == {
        "day": ["2024-01-31", "2024-01-31", ""],
        "n": [1, 2**62 + 1, 0],
        "seq": [[], [1, 2], []],
        "at.x": [1, 0, 0],
        "e": [[1.5, 2], [None, 4], [5, 6]],
        "code": ["007", "12", ""],
    }
    assert found.values["seq_missing"] == [0, 0, 1]
    shapes = {feature.name: feature.shape for feature in found.layout.features}
    assert (shapes["seq"], shapes["e"]) == ((None,), (2,))


def test_bad_json_lines_are_rejects(table):
    bad = ["{oops}", "[1]", '{"a": 1, "a": 2}', '{"a": "\\ud800"}', '{"a":' + "[" * 5000 + "}"]
    bad += ['{"a": [[1], [2, 3]]}', '{"a": [[null]]}', '{"a": [[1]]} {"a": [[1]]}']
    found = table("\n".join(['{"a": [[1, 2]]}', "", *bad, '{"a": []}']), "t.jsonl")
    assert list(found.rejects) == [f"t.jsonl:{line}" for line in range(3, 11)]
    assert found.values == {"a": [[[1, 2]], []]}
    mixed = '{"a": 1, "b": 1}\n{"a": [1], "b": 2}\n'
    with pytest.raises(DataError, match="--drop-columns 'a'"):
        table(mixed, "t.jsonl")
    assert table(mixed, "t.jsonl", drop_columns="a").values == {"b": [1, 2]}


def test_a_late_null_line_is_no_row(table):
    found = table('{"a": 1}\n' * 600 + "null\n", "t.jsonl")
    assert (len(found.values["a"]), list(found.rejects)) == (600, ["t.jsonl:601"])


def test_parquet_types(tmp_path):
    when = datetime.datetime(2024, 1, 31, 12, 0, 10)
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "half": pa.array(np.array([0.5, np.nan], np.float16)),
        "when": pa.array([when, when.replace(microsecond=500)], pa.timestamp("ns")),
        "day": [when.date()] * 2,
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
        "kind": pa.array(["007", ""]).dictionary_encode(),
        "flags": [[True], []],
        "boxes": [[{"w": 1, "tag": "a"}], []],
        "pairs": pa.array([[("k", 1)], []], pa.map_(pa.string(), pa.int8())),
        "label": [3, 4],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=1)
    with pytest.raises(DataError, match="--drop-columns 'pairs'"):
        read(tmp_path / "t.parquet")
    found = read(tmp_path / "t.parquet", drop_columns="pairs")
    assert found.values == {
        "small": [1, 0],
        "small_missing": [0, 1],
        "big": [2**64 - 1, 0],
        "half": [0.5, None],
        "half_missing": [0, 1],
        "when": ["2024-01-31 12:00:10", "2024-01-31 12:00:10.0005"],
        "day": ["2024-01-31"] * 2,
        "price": [1.5, 2.25],
        "kind": ["007", ""],
        "flags": [[True], []],
        "boxes.w": [[1], []],
        "boxes.tag": [["a"], []],
    }
    assert (found.dtypes["small"], found["label"]) == ("int8", ["3", "4"])


def test_a_data_frame(tmp_path):
    columns = {0: [1.5, np.nan], "mixed": [1, "x"], "n": pd.array([2**60 + 1, None], "Int64")}
    columns |= {"grid": [np.eye(2, dtype=int)] * 2, "bin": pd.cut([1, 2], [0, 1, 2])}
    frame = pd.DataFrame(columns, pd.Index(["p", "q"], name="key"))
    values = read(save_frame(frame, str(tmp_path))).values
    assert {name: each for name, each in values.items() if "_" not in name} == {
        "key": ["p", "q"],
        "0": [1.5, None],
        "mixed": ["1", "x"],
        "n": [2**60 + 1, 0],
        "grid": [[[1, 0], [0, 1]]] * 2,
        "bin": ["(0, 1]", "(1, 2]"],
    }
    with pytest.raises(DataError, match="column 'x' cannot be stored"):
        save_frame(pd.DataFrame({"x": [object()]}), str(tmp_path))


def test_many_files_are_one_table(tmp_path):
    files = {"a.csv": b"x,label\n1,k\n", "b.tsv": b"Label\tX\nk\t2.5\n", "notes.txt": b"hello"}
    files |= {"c.jsonl": b'{"x": 3, "label": "k"}', "d.csv": b"", "_SUCCESS": b""}
    found = read(put(tmp_path, files))
    assert found.values == {"x": [1, 2.5, 3]}
    assert set(found.ignored) == {"notes.txt", "d.csv", "_SUCCESS"}
    assert read(tmp_path / "[ab].*sv").values == {"x": [1, 2.5]}
    with pytest.raises(DataError, match=r"e.csv lacks the column 'x'"):
        read(put(tmp_path, {"e.csv": b"label\nk\n"}))


def test_partition_folders_are_columns(tmp_path):
    put(tmp_path, {"year=2020/a.csv": b"x\n1\n", "year=2021/a.csv": b"x\n2\n"})
    assert read(tmp_path).values == {"x": [1, 2], "year": [2020, 2021]}


def test_a_competition_has_its_label_in_the_training_file_alone(tmp_path):
    files = {"train.csv": b"Id,Sold,x\n1,0,5\n2,1,6\n", "test.csv": b"Id,x\n1,7\n"}
    put(tmp_path, files | {"sample_submission.csv": b"Id,Sold\n1,0\n"})
    found = read(tmp_path, id_column="Id")
    assert (found["split"], found["label"]) == (["test", "train", "train"], [None, "0", "1"])
    assert (found["id"], list(found.ignored)) == (["test/1", "1", "2"], ["sample_submission.csv"])
    (tmp_path / "test.csv").rename(tmp_path / ".later")
    assert read(tmp_path, label_column="Sold")["split"] == [None, None]
    (tmp_path / ".later").rename(tmp_path / "test.csv")
    added = read(tmp_path / "train.csv", add_split={"test": tmp_path / "test.csv"})
    assert (added["split"], added["label"]) == (["test", None, None], [None, "0", "1"])


def test_a_refresh_keeps_earlier_decisions(table):
    first = table("f,t,n,label\n1,x,,1\n0.5,7,2,2\n")
    found = table("N,F,t,new,label\n3,1,7,z,other\n", previous=first)
    assert found.dtypes == first.dtypes
    assert found.values == {"f": [1], "t": ["7"], "n": [3], "n_missing": [0]}
    assert "new column 'new'" in found.warnings
    gap = table("f,t,n,label\n1,x,,1\n,7,2,2\n", previous=first)
    assert gap["fingerprint"][0] == first["fingerprint"][0]
    assert gap.values["f_missing"] == [0, 1]
    with pytest.raises(DataError, match=r"'n' was int64, and now holds '2.5' \(t.csv:2\)"):
        table("f,t,n,label\n1,x,2.5,1\n", previous=first)
    with pytest.raises(DataError, match="has the column 't', but"):
        table("f,n,label\n1,2,1\n", previous=first)


def test_a_prediction_reads_the_inputs_alone(table):
    options = {"id_column": "key", "group_by": "who", "features": {"v": {"columns": ["a", "b"]}}}
    first = table("key,who,a,b,n,m,label\nk,p,1,0.5,,1,x\nl,p,2,1,4,1,y\n", **options)
    found = table("m,n,b,a\n1,3,2,1\n1,x,2,1\n,3,2,1\n", previous=first, predicting=True, **options)
    assert found.values == {"n": [3], "n_missing": [0], "m": [1], "v": [[1, 2]]}
    assert (found["label"], found["id"], found.layout.task) == ([None], [None], None)
    assert [reason for reason, _ in found.rejects.values()] == ["bad-value", "missing-value"]
