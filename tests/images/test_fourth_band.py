"""A dataset from before --channels 4 kept a TIFF's unnamed fourth band stays as it was."""

import io

import numpy as np
import pytest
import tifffile

import shardwright as sw
from building import manifest_of, put
from shardwright_transforms._model.manifest import Manifest


def tiff(green, *more):
    file, pixels = io.BytesIO(), np.tile(np.uint8([20, green, 80, *more]), (8, 8, 1))
    tifffile.imwrite(file, pixels, photometric="rgb", extrasamples=[0] * len(more))
    return file.getvalue()


@pytest.mark.slow
def test_a_refresh_treats_new_files_like_the_old_ones(tmp_path):
    source, out = put(tmp_path / "in", {"a/1.tif": tiff(1)}), tmp_path / "out"
    new = sw.build(source, out, channels=4, split="none", workers=1)
    assert new.preprocess(tiff(2, 10), scale=False)[0, 0].tolist() == [20, 2, 80, 10]
    manifest = Manifest.read(new.path)
    del manifest.detected["doubts"]  # which leaves what an early version stored
    (out / "v0001/manifest.json").write_bytes(manifest.to_bytes())
    assert sw.open(out).preprocess(tiff(2, 10), scale=False)[0, 0].tolist() == [20, 2, 80, 255]
    for green in (2, 3):
        put(source, {f"a/{green}.tif": tiff(green, 10)})
        dataset = sw.refresh(out, workers=1)
        stored = sorted(row["image"][0, 0].tolist() for row in dataset.records("train"))
        assert stored == [[20, n + 1, 80, 255] for n in range(green)]
        assert "To keep it, build a new dataset" in manifest_of(out)["detected"]["doubts"][0]
