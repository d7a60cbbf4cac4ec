"""A refresh takes any option of a build, and the advice that it gives works."""

import re
import shlex

import pytest

import shardwright as sw
from building import put, splits_by_id
from shardwright._cli import main
from shardwright_transforms._model.recipe import Recipe
from shardwright_transforms._model.recipe.merging import merged


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows), ""]).encode()


def rows(start, stop):
    return [(n, n, "ab"[n % 2]) for n in range(start, stop)]


@pytest.mark.parametrize(
    ("stored", "given", "result"),
    [
        ({"types": "a=int"}, {"types": "b=str"}, {"types": {"a": "int64", "b": "string"}}),
        ({"types": "a=int"}, {"types": {}}, {}),
        ({"drop_columns": "a"}, {"drop_columns": "b,a"}, {"drop_columns": ["a", "b"]}),
        ({"shards": 2}, {"shard_size": 100}, {"shard_size": 100}),
        ({"label_column": "y", "classes": "a,b"}, {"unlabelled": True}, {"unlabelled": True}),
        ({"seed": 3, "size": 8}, {"seed": None}, {"size": [8, 8]}),
    ],
)
def test_options_are_merged(stored, given, result):
    assert merged(Recipe(**stored), None, given)._declared() == result


def test_options_are_unset_by_their_flags():
    stored = Recipe(label_as_id=True, shuffle=False, limit=5)
    assert merged(stored, None, {}, ["label-as-id", "no-shuffle"])._declared() == {"limit": 5}
    with pytest.raises(sw.UsageError, match="Did you mean 'limit'"):
        merged(stored, None, {}, ["limt"])


def test_the_advice_for_a_changed_type_works(tmp_path):
    source, out = put(tmp_path / "in", {"a.csv": table("id,x,y", rows(0, 30))}), tmp_path / "out"
    sw.build(source, out, id_column="id", label_column="y")
    before = splits_by_id(out)
    put(source, {"b.csv": table("id,x,y", [(30, "7.0", "a"), (31, 2.5, "b")])})
    with pytest.raises(sw.DataError, match=r"now holds '2\.5'") as stop:
        sw.refresh(out)
    advice = shlex.split(re.findall(r"--types '.*?'", str(stop.value))[-1])
    assert main(["refresh", str(out), "--quiet", *advice]) == 0
    assert splits_by_id(out).items() > before.items()
    assert any("'x' was int64 and is float32" in each for each in sw.open(out).warnings)


@pytest.mark.slow
def test_ids_from_another_column_do_not_pass_for_the_old_ones(tmp_path):
    data = table("a,b,c,label", [(n, 29 - n, n, "xy"[n % 2]) for n in range(30)])
    sw.build(put(tmp_path / "in", {"a.csv": data}), tmp_path / "out", id_column="a")
    with pytest.raises(sw.DataError, match="--resplit"):
        sw.refresh(tmp_path / "out", id_column="b")


def test_rows_without_ids_are_not_dealt_anew_silently(tmp_path):
    source, out = put(tmp_path / "in", {"a.csv": table("n,x,label", rows(0, 30))}), tmp_path / "out"
    sw.build(source, out)
    put(source, {"b.csv": table("n,x,label", [(30, "7.0", "a"), (31, "", "b")])})
    dataset = sw.refresh(out)
    assert (dataset.changes["added"], dataset.changes["deleted"]) == (2, 0)
    assert dataset.schema["x"].dtype == "int64"
    assert [r["x"] for s in dataset.splits for r in dataset.records(s) if r["n"] == 30] == [7]
    with pytest.raises(sw.DataError, match=r"--drop-columns, 3\d of the 32 .* Add --resplit"):
        sw.refresh(out, drop_columns="n")
    warnings = sw.refresh(out, drop_columns="n", resplit=True).warnings
    assert any("held-out examples may now be in `train`" in each for each in warnings)
