"""The shape of the Beam graph."""

import pytest

import shardwright as sw
from building import photos
from shardwright._building import driver


def test_no_collection_is_both_a_main_and_a_side_input(tmp_path, monkeypatch):
    sw.build(photos(tmp_path / "in", cat=5), tmp_path / "out", compression="gzip", group_by="(.)")
    main, side, build_graph = set(), set(), driver.build_graph

    def look(pipeline, **arguments):
        build_graph(pipeline, **arguments)
        for transform in pipeline.to_runner_api().components.transforms.values():
            for tag, name in transform.inputs.items() if not transform.subtransforms else ():
                (side if "side" in tag else main).add(name)
        raise EOFError

    monkeypatch.setattr(driver, "build_graph", look)
    with pytest.raises(EOFError):
        sw.refresh(tmp_path / "out")
    assert len(side) >= 10
    assert not main & side
