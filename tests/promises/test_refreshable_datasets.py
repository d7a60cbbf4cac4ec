"""Datasets that release b4900d6 stored refresh with their splits and class ids intact."""

import pytest

import shardwright as sw
from building import near_copy, put, shard_hashes, splits_by_id
from promises.make_refreshable_datasets import (
    ADDED,
    COUNT,
    NEW_CLASS,
    SOURCES,
    add_examples,
    in_memory,
    restore_deleted_photo,
    unpack,
)


@pytest.fixture
def stored(tmp_path):
    return unpack(tmp_path)


def refresh(stored, kind):
    return sw.refresh(stored / kind, source=stored / SOURCES[kind], workers=1)


def places_of(dataset):
    """By example id: its split, and the class id that its record holds."""
    index = dataset.index
    return {
        name: (split, int(record["label"]))
        for split in dataset.splits
        for name, record in zip(
            index["id"][index["split"] == split], dataset.records(split), strict=True
        )
    }


def changes_of(dataset):
    return {name: count for name, count in dataset.changes.items() if count}


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_that_only_moved_gives_the_same_shards(stored, kind):
    before = shard_hashes(stored / kind)
    refreshed = refresh(stored, kind)
    assert changes_of(refreshed) == {"unchanged": COUNT}
    assert shard_hashes(refreshed) == before


@pytest.mark.parametrize("kind", SOURCES)
def test_splits_and_class_ids_stay_when_examples_and_a_class_are_added(stored, kind):
    old = sw.open(stored / kind)
    add_examples(stored, kind)
    new = refresh(stored, kind)
    assert changes_of(new) == {"unchanged": COUNT, "added": ADDED}
    assert list(new.classes) == [*old.classes, NEW_CLASS]
    assert len(places_of(old)) == COUNT
    assert places_of(old).items() <= places_of(new).items()
    assert sw.validate(new, deep=True, expect=COUNT + ADDED, workers=1).problems == ()


@pytest.mark.parametrize("refreshed_between", [False, True])
def test_a_deleted_test_image_returns_to_test(stored, refreshed_between):
    if refreshed_between:
        refresh(stored, "photos")
    before = splits_by_id(stored / "photos")
    name = restore_deleted_photo(stored)
    assert name not in before
    assert splits_by_id(refresh(stored, "photos")) == before | {name: "test"}


def test_an_unknown_image_in_its_place_does_not_go_to_test(stored):
    """So the test above passes because of the tombstone, and not by chance."""
    path = stored / SOURCES["photos"] / restore_deleted_photo(stored)
    other = path.rename(path.with_stem("other"))
    other.write_bytes(other.read_bytes() + b"\0")
    splits = splits_by_id(refresh(stored, "photos"))
    assert splits[f"{other.parent.name}/{other.name}"] != "test"


def test_it_gains_signatures_so_that_a_near_duplicate_joins_its_original(stored):
    before, source = splits_by_id(stored / "photos"), stored / SOURCES["photos"]
    originals = {name: split for name, split in before.items() if split != "train"}
    put(source, {f"{name}.jpg": near_copy((source / name).read_bytes()) for name in originals})
    copies = {f"{name}.jpg": split for name, split in originals.items()}
    assert splits_by_id(refresh(stored, "photos")) == before | copies


def test_the_same_data_from_memory_publishes_nothing(stored):
    assert sw.build(in_memory(), stored / "memory", workers=1).version == 1
