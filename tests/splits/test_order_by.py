"""`--order-by`, `--split-at` and `--date-format`."""

import re
import shlex
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shardwright as sw
from building import manifest_of, photos, put, sizes_of
from shardwright._cli import main
from shardwright_transforms._model.order_values import Scale, number_keys
from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._runtime import flow
from shardwright_transforms._sources.tables.column_stats import stats_of
from shardwright_transforms._sources.tables.column_types import TypeInference
from shardwright_transforms._sources.tables.order_column import choose_order, order_stats
from shardwright_transforms._sources.tables.rows import Rows
from shardwright_transforms._sources.tables.table_stats import TableStats
from shardwright_transforms._sources.tables.typed import simplified


def read(cells, date_format=None):
    """Each cell as `--split-at` would spell it, or None for a reject; and the warnings."""
    if isinstance(cells, list):
        cells = pa.array(cells, pa.string())
    else:
        [(_, cells)] = simplified("t", cells)
    recipe, warnings = sw.Recipe(order_by="t", date_format=date_format), []
    rows = Rows({"t": cells}, np.arange(len(cells)))
    columns = {"t": stats_of(cells, "t.csv", rows.lines)}
    stats = TableStats(columns=columns) + order_stats(rows, recipe)
    order = choose_order(stats, recipe, TypeInference([], None, False), warnings)
    keys, gaps, bad, _ = order.keys(cells)
    texts = [order.scale.text(key) for key in keys.tolist()]
    return [None if no else text for text, no in zip(texts, gaps | bad, strict=True)], warnings


def values_by_split(dataset, name="x"):
    return {split: [int(row[name]) for row in dataset.records(split)] for split in dataset.splits}


NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", "9", "NA", "", "soon", "-2"], ["10", "9", None, None, None, "-2"]),
        (["1700000000000000001", "007"], ["1700000000000000001", "7"]),
        (["-1.5", "2", "1e3"], ["-1.5", "2.0", "1000.0"]),
        (["2024-02-29", "2023-02-29", "2024-03", None], ["2024-02-29", None, "2024-03-01", None]),
        (["2024-03-01 12:00", "9999-12-31"], ["2024-03-01T12:00:00", "9999-12-31"]),
        (["2024-03-01T01:00+02:00", "2024-03-01T00:00Z"], ["2024-02-29T23:00:00", "2024-03-01"]),
        (pa.array([date(1960, 1, 2), None]), ["1960-01-02", None]),
        (pa.array([NOON], pa.timestamp("ns", "Asia/Kolkata")), ["2024-03-01T12:00:00"]),
        (pa.array([1_500_000_001], pa.timestamp("ns")), ["1970-01-01T00:00:01.500000"]),
        (pa.array([0.7], pa.float32()), ["0.7"]),
    ],
)
def test_values_are_read(cells, expected):
    assert read(cells) == (expected, [])


def test_times_with_and_without_a_zone_are_warned_of():
    texts, [warning] = read(["2024-03-01T01:00+02:00", "2024-03-01T00:30"])
    assert texts == ["2024-02-29T23:00:00", "2024-03-01T00:30:00"]
    assert "taken for UTC" in warning


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (["01/02/2024", "03/04/2024"], ["2024-02-01", "2024-01-02"]),
        (["01/02/2024", "13/02/2024"], ["2024-02-01"]),
        (["1/2/2024 3:04 PM", "1/13/2024 11:00 AM"], ["2024-01-02T15:04:00"]),
        (["31.12.2023 23:59:58", "2024-01-01"], ["2023-12-31T23:59:58"]),
        (["2024/01/02 03:04:05.5 +0100"], ["2024-01-02T02:04:05.500000"]),
        (["Mar 5, 2024"], ["2024-03-05"]),
        (["01022024", "13022024"], ["2024-02-01"]),
    ],
)
def test_other_dates_stop_with_formats_that_work(cells, readings):
    with pytest.raises(sw.DataError) as caught:
        read(cells)
    formats = [shlex.split(each)[1] for each in re.findall("`(.*?)`", str(caught.value))]
    found = [read(cells, each)[0] for each in formats]
    assert [texts[0] for texts in found] == readings
    assert all(map(all, found))
    assert ("ambiguous" in str(caught.value)) == (len(readings) > 1)


def test_a_column_of_words_or_a_wrong_format_stops():
    with pytest.raises(sw.DataError, match="'early' is no number or ISO date"):
        read(["early", "late"])
    with pytest.raises(sw.DataError, match=r"does not fit '%Y/%m/%d'.*%d\.%m\.%Y"):
        read(["31.12.2023"], "%Y/%m/%d")


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=2))
def test_keys_sort_as_their_numbers_do(pair):
    keys = number_keys(np.array(pair)).tolist()
    assert (keys[0] < keys[1], keys[0] == keys[1]) == (pair[0] < pair[1], pair[0] == pair[1])
    assert float(Scale("t", "number").text(keys[0])) == pair[0]


def test_borders_are_given_in_several_ways():
    both = {"validation": "2024-01-01", "test": "2024-06-01"}
    days = [date(2024, 1, 1), date(2024, 6, 1)]
    for given_as in ("val=2024-01-01,test=2024-06-01", "2024-01-01,2024-06-01", days, both):
        assert make_recipe(None, {"split_at": given_as}).split_at == both
    assert make_recipe(None, {"split_at": 5}).split_at == {"test": "5"}
    assert Scale("t", "whole").borders({"test": "2.5"}) == {"test": 3}
    with pytest.raises(sw.UsageError, match="must begin before"):
        Scale("t", "whole").borders({"validation": "9", "test": "3"})
    with pytest.raises(sw.UsageError, match="holds numbers"):
        Scale("t", "whole").borders(both)
    for wrong in ({"split_at": "train=3"}, {"split_at": 3, "folds": 2}, {"date_format": "DD"}):
        with pytest.raises(sw.UsageError):
            make_recipe(None, wrong)


def test_the_latest_rows_are_held_out_exactly_over_many_buckets(tmp_path, monkeypatch):
    monkeypatch.setattr(flow, "BUCKET_BYTES", 20_000)
    times = np.random.default_rng(0).permutation(1000)
    rows = pd.DataFrame({"t": (times // 2 - 300) / 4, "x": times, "label": times % 3})
    dataset = sw.build(rows, tmp_path, order_by="t", split="test=10,validation=0.2,train=rest")
    found = values_by_split(dataset)
    assert sorted(found["test"]) == list(range(990, 1000))
    assert sorted(found["validation"]) == list(range(790, 990))
    assert found["train"] not in (sorted(found["train"]), [t for t in times if t < 790])
    assert manifest_of(dataset)["detected"]["borders"] == {"validation": "23.75", "test": "48.75"}


def days(count):
    when = [date(2024, 1, 1) + timedelta(n // 3) for n in range(3 * count)]
    texts = [f"{day:%d/%m/%Y}" for day in when]
    return pd.DataFrame({"day": texts, "user": [0, 1, 2] * count, "x": range(3 * count)})


def test_fixed_borders_outlast_a_refresh(tmp_path, capsys):
    source, out = tmp_path / "days.csv", tmp_path / "out"
    rows = days(20).assign(label=lambda rows: rows.x % 2)
    rows.loc[0, "day"] = None
    rows[::-1].to_csv(source, index=False)
    options = "--order-by day --split-at validation=2024-01-11,test=16/01/2024 --drop-columns day"
    options += " --date-format %d/%m/%Y --no-shuffle --group-by user"
    assert main(["build", str(source), str(out), *options.split()]) == 0
    printed = capsys.readouterr()
    assert "By day: validation from 2024-01-11, test from 2024-01-16" in printed.out
    assert "3 groups have members in several splits" in printed.err
    assert manifest_of(out)["rejects"] == {"no-order": 1}

    days(40).assign(label=lambda rows: rows.x % 2).to_csv(source, index=False)
    dataset = sw.refresh(out)
    expected = {"train": range(30), "validation": range(30, 45), "test": range(45, 120)}
    assert values_by_split(dataset) == {name: list(each) for name, each in expected.items()}
    assert manifest_of(dataset)["split_changes"] == {}
    with pytest.raises(sw.UsageError, match="--resplit"):
        sw.refresh(out, split_at="test=2024-02-01")


@pytest.mark.slow
def test_shares_move_on_in_a_refresh_and_equal_values_stay_together(tmp_path):
    options = {"order_by": "day", "date_format": "%d/%m/%Y", "split": "train=rest,test=4"}
    first = sw.build(days(10).to_dict("records"), tmp_path, **options)
    assert sorted(values_by_split(first)["test"]) == [27, 28, 29]
    assert any("27 / 3 examples instead of 26 / 4" in each for each in first.warnings)
    second = sw.build(days(12).to_dict("records"), tmp_path, **options)
    assert sorted(values_by_split(second)["test"]) == [33, 34, 35]
    assert manifest_of(second)["split_changes"] == {"test to train": 3}


@pytest.mark.slow
@pytest.mark.parametrize(("duplicates", "leaks"), [("together", 1), ("drop", 0)])
def test_a_manifest_is_ordered_and_time_wins_over_duplicates(tmp_path, duplicates, leaks):
    put(photos(tmp_path / "in", cat=9), {"cat/a-copy.jpg": 0})
    names = [*range(9), "a-copy"]
    lines = [f"cat/{name}.jpg,2024-01-1{n},{'ab'[n % 2]}" for n, name in enumerate(names)]
    put(tmp_path / "in", {"list.csv": "\n".join(["path,taken,kind", *lines]).encode()})
    options = {"order_by": "taken", "split_at": "2024-01-18", "duplicates": duplicates}
    dataset = sw.build(tmp_path / "in" / "list.csv", tmp_path / "out", **options)
    assert (dataset.classes, sizes_of(dataset)) == (["a", "b"], {"train": 8, "test": 1 + leaks})
    assert manifest_of(dataset)["duplicates"]["leaks"] == leaks


@pytest.mark.slow
def test_options_that_cannot_be_met_say_why(tmp_path):
    rows = pd.DataFrame({"t": [1, 2] * 10, "x": range(20)})
    for source, options, message in (
        (rows, {"split_at": 2}, "Name it with --order-by"),
        (rows, {"order_by": "t", "split_at": 7}, "leaves 'test' empty.*from 1 to 2"),
        (rows, {"order_by": "t"}, "2 distinct values, too few for 3 splits"),
        (photos(tmp_path / "in", cat=2), {"order_by": "t"}, "type 'images' has none"),
    ):
        with pytest.raises(sw.ShardwrightError, match=message):
            sw.build(source, tmp_path / "out", **options)
