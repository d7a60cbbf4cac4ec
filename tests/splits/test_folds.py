"""`--folds`, and reading several splits or parts of them."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from building import sizes_of, splits_by_id

FOLDS = [f"fold{n}" for n in (1, 2, 3)]
SELECTIONS = (
    "fold1+fold2", "test + fold3[:5]", "all", "fold1[:10%]", "fold2[25%:75%]", "fold3[-7:]",
    "fold1[:-15%]", "fold1[13:47]", "fold2[:12.5%]", "fold1[1shard]", "fold1[1shard:]",
    "fold1[:50%]+fold1[:50%]",
)  # fmt: skip


def table(count):
    """Groups of two, and pairs of identical rows in different groups."""
    x = np.arange(count)
    x[x % 50 == 2] -= 2
    return pd.DataFrame(
        {"id": range(count), "g": np.arange(count) // 2, "x": x, "label": x // 10 % 2}
    )


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    table(200).to_csv(folder / "t.csv", index=False)
    return sw.build(
        folder / "t.csv", folder / "out", folds=3, shards=3, group_by="g", id_column="id"
    )


def ids_in(dataset, split):
    return [row["id"] for row in dataset.records(split)]


def test_folds_are_even_and_stratified_with_groups_and_duplicates_whole(folded):
    assert sizes_of(folded) == dict.fromkeys(FOLDS, 60) | {"test": 20}
    index = folded.index
    assert (index[index["split"] != "test"].groupby(["split", "label"]).size() == 30).all()
    for column in ("group", "fingerprint"):
        assert index.groupby(column)["split"].nunique().max() == 1
    assert index["fingerprint"].nunique() == 196


def test_a_refresh_keeps_the_folds(folded, tmp_path):
    out = shutil.copytree(folded.path, tmp_path / "out" / "v0001").parent
    table(260).to_csv(tmp_path / "t.csv", index=False)
    refreshed = sw.refresh(out, source=tmp_path / "t.csv")
    assert splits_by_id(folded).items() <= splits_by_id(refreshed).items()
    assert all(abs(sizes_of(refreshed)[name] - 78) <= 2 for name in FOLDS)
    with pytest.raises(sw.UsageError, match=r"--folds 3, not 4.*--resplit"):
        sw.refresh(out, folds=4)


def test_a_sources_own_test_split_stays_and_its_validation_is_folded(tmp_path):
    rows = table(40).assign(split=["train", "train", "val", "test"] * 10)
    dataset = sw.build(rows, tmp_path, folds=3, id_column="id", duplicates="ignore")
    assert sizes_of(dataset) == dict.fromkeys([*FOLDS, "test"], 10)
    assert {int(name) % 4 for name in ids_in(dataset, "test")} == {3}


def test_records_takes_unions_and_slices(folded):
    first, second = ids_in(folded, "fold1"), ids_in(folded, "fold2")
    records = pickle.loads(pickle.dumps(folded.records("fold1[15:-5]+fold2[:10%]")))
    expected = first[15:-5] + second[:6]
    assert [row["id"] for row in records] == expected
    assert [records[n]["id"] for n in range(len(records))] == expected


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (None, "as in 'fold2\\+fold3'"),
        ("fold1+fold9", "no split 'fold9'"),
        ("fold1[:61]", "past the end"),
        ("fold1[:101%]", "past the end"),
        ("fold1[5:5]", "no examples"),
        *((wrong, "names no split") for wrong in ("fold1[5]", "fold1[a:]", "fold1+", "fold1[:2")),
    ],
)
def test_a_wrong_selection_is_explained(folded, split, message):
    with pytest.raises(sw.UsageError, match=message):
        folded.records(split)


@pytest.mark.slow
def test_selections_mean_what_they_do_in_tfds(folded):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(folded.path)
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    for split in SELECTIONS:
        theirs = builder.as_dataset(split, read_config=in_order).as_numpy_iterator()
        ours = folded.load(split, as_dict=True).as_numpy_iterator()
        expected = [row["id"] for row in theirs]
        assert [row["id"] for row in ours] == ids_in(folded, split) == expected, split
    halves = [folded.load("fold1[7:50]", as_dict=True, shuffle=True, shard=(n, 2)) for n in (0, 1)]
    found = [row["id"] for half in halves for row in half.as_numpy_iterator()]
    assert sorted(found) == sorted(ids_in(folded, "fold1")[7:50])


def test_train_says_which_folds_there_are(folded, tmp_path):
    with pytest.raises(sw.UsageError, match="Give --fold N, from 1 to 3"):
        sw.train(folded, tmp_path)
    with pytest.raises(sw.UsageError, match="has fold1, fold2, fold3"):
        sw.train(folded, tmp_path, fold=4)


@pytest.mark.slow
def test_train_validates_on_one_fold(folded, tmp_path):
    metrics = sw.train(folded, tmp_path, fold=2, steps=2, eval_train=True)
    assert (metrics["validation"]["examples"], metrics["test"]["examples"]) == (60, 20)
    assert metrics["history"][-1]["train"]["examples"] == 120
    assert sw.train(folded, tmp_path, fold=2, steps=2) == metrics
    with pytest.raises(sw.UsageError, match="--fold 2, not 1"):
        sw.train(folded, tmp_path, fold=1, steps=2)
