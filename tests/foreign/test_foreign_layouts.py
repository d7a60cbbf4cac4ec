"""The example recipes' records, described with their manifest and then without it."""

from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import picture, put
from foreign.foreign_files import run_parser

EXAMPLES = Path(__file__).parents[2] / "examples"
INT = ("int64", [1, 1], None)


def raw(size):
    return "bytes", [1, 1], ("raw", [size, size], None)


def tensor(dtype, shape):
    return "bytes", [1, 1], ("tensor", dtype, shape)


def arrays(folder, **named):
    np.savez(folder / "in.npz", **named)
    return folder / "in.npz"


def source_of(name, folder, data):
    noise = np.random.default_rng(0).random
    if name == "dense-targets":
        return arrays(folder, data=noise((1010, 3, 4), "f4"), label=noise((1010, 3, 4), "f4"))
    if name == "fixed-vectors":
        return arrays(folder, X=noise((50, 2), "f4"), y=np.arange(50) % 2)
    if name == "raw-image":
        return put(folder, {"a.jpg": picture(0)}) / "a.jpg"
    if name == "paired-tensors":
        return put(folder / "in", {f"{'un' * (n % 2)}dis_{n}.jpg": n for n in range(10)})
    return data / "mnist" if name == "mnist" else data / "tables" / "digits.csv"


def described(feature):
    content = None
    if feature["content"] == "raw":
        content = ("raw", feature["bytes"], feature["dtype"])
    elif feature["content"] == "tensor":
        content = ("tensor", feature["dtype"], feature["shape"])
    return feature["type"], feature["length"], content


LAYOUTS = {
    "dense-targets": (
        [1010],
        {"data": raw(48), "label": raw(48), "shape": ("int64", [2, 2], None)},
    ),
    "fixed-vectors": ([50], {"X": ("float", [2, 2], None), "y": INT}),
    "csv-pixels": ([500], {"image_raw": raw(784 * 8), "label": INT}),
    "raw-image": (
        [1],
        {"img_raw": raw(24 * 32 * 3), "img_raw_shape": ("int64", [3, 3], None), "label": INT},
    ),
    "paired-tensors": (
        [10, 10],
        {"image": tensor("float32", [256, 256, 3]), "label_one_hot": tensor("int64", [2])},
    ),
    "mnist": ([70_000], {"img_raw": raw(784), "label": INT}),
}


@pytest.mark.parametrize(
    "name",
    [n if n == "paired-tensors" else pytest.param(n, marks=pytest.mark.slow) for n in LAYOUTS],
)
def test_a_layout(name, tmp_path, data):
    options = {"label_value": "7"} if name == "raw-image" else {}
    source, recipe = source_of(name, tmp_path, data), EXAMPLES / f"{name}.toml"
    dataset = sw.build(source, tmp_path / "out", recipe=recipe, workers=1, **options)
    parsed = next(iter(run_parser(sw.inspect(dataset))["dataset"]))
    stored = dataset.records("train")[0]
    for feature in dataset.schema:
        assert parsed[feature.key].dtype == feature.dtype
        assert np.array_equal(parsed[feature.key], stored[feature.name])
    page = Path(sw.report(dataset, tmp_path / "a.html")).read_text()
    assert ("<img" in page) == (name in ("raw-image", "paired-tensors", "mnist"))

    bare = Path(dataset.path)
    (bare / "manifest.json").unlink()
    result, (counts, features) = sw.inspect(bare.parent), LAYOUTS[name]
    assert [group["examples"] for group in result["groups"]] == counts
    found = {feature["name"]: described(feature) for feature in result["features"]}
    assert found == features
    assert next(iter(run_parser(result)["dataset"])) is not None
    assert sw.validate(bare, expect=sum(counts)).ok
