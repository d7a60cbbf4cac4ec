"""The arithmetic of splits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import DataError
from shardwright_transforms._splitting.quotas import fill, interleave, round_table, split_totals

sizes = st.lists(st.integers(0, 300), min_size=1, max_size=12).filter(sum).map(np.array)
weights = st.lists(st.integers(1, 20), min_size=1, max_size=5)


def totals_of(weights, examples):
    return split_totals({f"s{n}": w / sum(weights) for n, w in enumerate(weights)}, examples)


@given(weights, st.integers(0, 10**9))
def test_totals_add_up_and_are_within_one(weights, examples):
    totals = totals_of(weights, examples)
    assert totals.sum() == examples
    assert (np.abs(totals - np.array(weights) * examples / sum(weights)) < 1 + 1e-6).all()


def test_counts_fractions_and_the_rest():
    assert split_totals({"train": "rest", "a": 5000, "b": 0.1}, 60000).tolist() == [
        49000,
        5000,
        6000,
    ]
    with pytest.raises(DataError, match="asks for 70 examples, and there are 60"):
        split_totals({"train": "rest", "test": 70}, 60)
    with pytest.raises(DataError, match="places 30 of the 60"):
        split_totals({"train": 20, "test": 10}, 60)


@settings(max_examples=300)
@given(sizes, weights)
def test_rounding_keeps_both_totals_and_each_cell_within_one(sizes, weights):
    totals = totals_of(weights, int(sizes.sum()))
    table = round_table(sizes, totals, None, np.zeros((len(sizes), len(totals)), int))
    assert table.sum(axis=1).tolist() == sizes.tolist()
    assert table.sum(axis=0).tolist() == totals.tolist()
    assert (np.abs(table - np.outer(sizes, totals) / sizes.sum()) <= 1).all()


@settings(max_examples=300)
@given(st.lists(st.sampled_from([1, 1, 2, 3, 50]), min_size=1, max_size=30).map(np.array), weights)
def test_each_class_is_in_train_when_there_is_room(sizes, weights):
    totals = totals_of(weights, int(sizes.sum()))
    table = round_table(sizes, totals, 0, np.zeros((len(sizes), len(totals)), int))
    assert table.min() >= 0
    assert table.sum(axis=1).tolist() == sizes.tolist()
    assert table.sum(axis=0).tolist() == totals.tolist()
    assert totals[0] < len(sizes) or table[:, 0].min() >= 1


@settings(max_examples=300)
@given(sizes, weights, st.integers(0, 2**32), st.booleans())
def test_filling_places_every_free_example(sizes, weights, seed, exact):
    random = np.random.default_rng(seed)
    totals = totals_of(weights, int(sizes.sum()))
    placed = random.multinomial(
        random.integers(0, sizes + 1), random.dirichlet(np.ones(len(totals)))
    )
    quotas = round_table(sizes, totals, 0, placed)
    table = fill(quotas, placed, 0, [exact and n > 0 for n in range(len(totals))])
    assert table.min() >= 0
    assert (table + placed).sum(axis=1).tolist() == sizes.tolist()
    if (placed <= quotas).all():
        assert (table + placed).tolist() == quotas.tolist()


def test_a_whole_count_is_met_although_a_group_overfilled_a_cell():
    quotas, placed = np.array([[40, 10], [40, 10]]), np.array([[48, 0], [0, 0]])
    assert (fill(quotas, placed, 0, [False, True]) + placed).tolist() == [[48, 2], [32, 18]]
    assert (fill(quotas, placed, 0, [False, False]) + placed).tolist() == [[48, 2], [40, 10]]


@given(st.lists(st.integers(0, 200), min_size=1, max_size=5).filter(sum))
def test_interleaving_gives_each_split_its_count(counts):
    splits = interleave(np.arange(sum(counts)), np.tile(counts, (sum(counts), 1)))
    assert np.bincount(splits, minlength=len(counts)).tolist() == counts
