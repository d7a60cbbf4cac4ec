"""A dataset stored by any release opens, whole, and can be refreshed."""

import json
import zipfile
from pathlib import Path

import pytest

import shardwright as sw
from building import splits_by_id
from promises.make_stored_datasets import COUNT, KINDS, SOURCES, values_of


@pytest.fixture(scope="module", params=["format-1.zip"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with zipfile.ZipFile(Path(__file__).with_name(request.param)) as archive:
        archive.extractall(folder)
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_with_the_same_values_and_its_examples_are_known_again(stored, kind):
    dataset = sw.open(stored / kind)
    assert values_of(dataset) == json.loads((stored / f"{kind}.json").read_text())
    assert sw.validate(dataset, deep=True, expect=COUNT, workers=1).problems == ()
    labels = next(
        iter(sw.load(dataset, "test", batch_size=4, size=4 if kind == "compressed" else None))
    )[1]
    assert labels.numpy().tolist() == [row["label"] for row in dataset.records("test")]
    refreshed = sw.refresh(stored / kind, source=stored / "sources" / SOURCES[kind], workers=1)
    assert (refreshed.version, refreshed.changes["unchanged"]) == (2, COUNT)
    assert splits_by_id(refreshed) == splits_by_id(dataset)
