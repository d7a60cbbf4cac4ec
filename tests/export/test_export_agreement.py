"""An export gives `predict`'s answers on real files, in a process that cannot import us."""

import shutil

import numpy as np
import pandas as pd
import pytest

import shardwright as sw
from serving import columns_of, names, predicted, served_elsewhere
from shardwright._training.run_folder import RunFolder
from shardwright_transforms._versions import locate

pytestmark = pytest.mark.slow

FITS = ("stretch", "crop", "pad", "inside")
SIDE = 49


def with_trained_weights(trained, dataset, run):
    """A run on `dataset`, without the cost of training. `inside` needs train's --size too."""
    shutil.copytree(trained, run)
    version, settings = locate(str(dataset)), RunFolder(str(run)).record().settings
    size = [SIDE, SIDE] if version.manifest.recipe["fit"] == "inside" else None
    RunFolder(str(run)).write_record(version, settings | {"size": size})


@pytest.fixture(scope="module")
def served(data, tmp_path_factory):
    """For each case its run, its inputs' paths, and what its export returned."""
    folder, cases, calls = tmp_path_factory.mktemp("served"), {}, []
    flowers = sorted((data / "flowers").glob("*/*.jpg"))
    for fit in FITS:
        dataset, run, out = (folder / f"{fit}-{part}" for part in ("data", "run", "export"))
        limit = 150 if fit == "stretch" else 25
        sw.build(data / "flowers", dataset, size=SIDE, fit=fit, limit=limit, workers=1)
        if fit == "stretch":
            sw.train(dataset, run, model="export_models:by_edges", steps=25, augment="none")
        else:
            with_trained_weights(folder / "stretch-run", dataset, run)
        sw.export(run, out)
        cases[fit] = run, flowers
        calls.append((out, {"image": [path.read_bytes() for path in flowers]}))
    table, run = data / "tables/penguins_raw.csv", folder / "penguins-run"
    sw.build(table, folder / "penguins", label_column="Species", missing=["NA"], workers=1)
    sw.train(folder / "penguins", run, steps=25)
    description = sw.export(run, folder / "penguins-export")
    cases["penguins"] = run, table
    calls.append((folder / "penguins-export", columns_of(pd.read_csv(table), description)))
    outputs = served_elsewhere(calls, folder)
    return {name: (*case, each) for (name, case), each in zip(cases.items(), outputs, strict=True)}


@pytest.mark.parametrize("fit", FITS)
def test_flowers(served, fit):
    run, paths, outputs = served[fit]
    expected, scores = predicted(run, paths)
    agreement = np.mean(np.array(names(outputs["prediction"])) == expected)
    print(f"{fit}: {agreement * 600:.0f} of 600 agree, {abs(outputs['scores'] - scores).max()=}")
    assert len(paths) == 600
    assert min(np.unique(expected, return_counts=True)[1]) >= 15 and len(set(expected)) == 5
    assert agreement >= 0.98
    if fit == "stretch":
        plain = np.mean(plainly_served(run, paths) == scores.argmax(1))
        print(f"decode_jpeg and resize: {plain * 600:.0f} of 600 agree")
        assert plain < 0.9


def plainly_served(run, paths):
    import keras
    import tensorflow as tf

    from export_models import Edges

    model = keras.saving.load_model(run / "model.keras", {"Edges": Edges})
    images = [tf.image.resize(tf.io.decode_jpeg(p.read_bytes(), 3), (SIDE, SIDE)) for p in paths]
    return np.argmax(model(tf.stack(images)), 1)


def test_every_penguin_and_those_with_gaps(served):
    run, table, outputs = served["penguins"]
    expected, scores = predicted(run, table)
    assert pd.read_csv(table)[["Sex", "Body Mass (g)"]].isna().sum().tolist() == [11, 2]
    assert len(expected) == 344 and len(set(expected)) == 3
    assert names(outputs["prediction"]) == expected
    np.testing.assert_allclose(outputs["scores"], scores, atol=1e-5)
