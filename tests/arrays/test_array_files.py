"""Every way to store an array gives the same values, and every kind of damage is named."""

import gzip
import io
import os
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from shardwright_transforms._errors import DataError
from shardwright_transforms._sources.arrays import rows, stacked, stacks

X = np.arange(240, dtype=np.float32).reshape(20, 3, 4)
Y = np.arange(20) % 3
DTYPES = st.sampled_from(
    ["?", *(k + n for k in "iu" for n in "1248"), "f2", "f4", "f8", "c8", "c16"]
)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(array, writer=np.savez):
    file = io.BytesIO()
    writer(file, x=array)
    return file.getvalue()


CONTAINERS = {
    "x.npy": npy,
    "version3/x.npy": lambda array: npy(array, (3, 0)),
    "x.npy.gz": lambda array: gzip.compress(npy(array)),
    "x.npz": npz,
    "compressed.npz": lambda array: npz(array, np.savez_compressed),
}


@pytest.fixture
def small_steps(monkeypatch):
    """Small arrays take the ways of large ones."""
    monkeypatch.setattr(stacks, "_RANGE_BYTES", 100)
    monkeypatch.setattr(rows, "_WINDOW_BYTES", 250)
    monkeypatch.setattr(rows, "_SLAB_BYTES", 200)
    monkeypatch.setattr(rows, "_GAP_BYTES", 40)
    monkeypatch.setattr(stacked, "_LEAST_LOCAL_BYTES", 16)
    monkeypatch.setattr(stacked, "_LEAST_ARRAY_BYTES", 200)


@pytest.mark.parametrize("name", CONTAINERS)
@settings(max_examples=25)
@given(
    DTYPES,
    st.sampled_from("<>"),
    st.sampled_from("CF"),
    st.integers(1, 30),
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
    st.integers(0, 2**32),
)
def test_any_bits_come_back(read, save, same, small_steps, name, kind, end, order, n, shape, seed):
    random, dtype = np.random.default_rng(seed), np.dtype(end + kind)
    top = 2 if kind == "?" else 256
    noise = random.integers(0, top, n * int(np.prod(shape)) * dtype.itemsize, np.uint8)
    array = np.asarray(noise.view(dtype).reshape(n, *shape), order=order)
    reading = read(save({name: CONTAINERS[name](array)}) / name)
    assert reading.features == {"x": (dtype.name, shape)}
    shuffled = random.permutation(n)
    expected = [array[row, ...] for row in shuffled]
    same(reading.split(order=shuffled).arrays["x"], expected)


def test_fingerprints_do_not_depend_on_the_storage(read, save, small_steps):
    forms = [X, X.astype(">f4"), np.asfortranarray(X)]
    found = {
        tuple(read(save({name: write(form)}) / name).rows["fingerprint"].to_pylist())
        for name, write in CONTAINERS.items()
        for form in forms
    }
    assert len(found) == 1
    assert len(set(*found)) == len(X)


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_large_examples_stay_in_their_file(read, save, name):
    array = np.zeros((2100, 8000), np.uint8)
    reading = read(save({name: CONTAINERS[name](array)}))
    assert reading.rows.nbytes < array.nbytes / 20
    assert set(reading.rows["size"].to_pylist()) == {8000}


@pytest.mark.parametrize("target", ["x.npy", "y.npy"])
@pytest.mark.parametrize("change", [lambda a: npy(a + (a == 100)), lambda a: npy(a)[:-9]])
def test_a_change_during_the_build_stops_it(read, save, small_steps, target, change):
    reading = read(save({"x.npy": X, "y.npy": X}))
    save({target: change(X)})
    with pytest.raises(DataError, match=f"{target}.* changed during the build"):
        reading.split()


def test_text_arrays(read, save):
    texts = np.array([["naïve", ""], ["猫", "a b"]])
    reading = read(save({"a.npy": texts.astype(">U5"), "b.npy": np.array([b"\xff\0a", b""])}))
    assert reading.features == {"a": ("string", (2,)), "b": ("string", ())}
    found = reading.split().arrays
    assert [[text.decode() for text in row] for row in found["a"]] == texts.tolist()
    assert [value.item() for value in found["b"]] == [b"\xff\0a", b""]


def test_the_content_counts_and_not_the_ending(read, save, same):
    folder = save({"a.bin": npy(X), "b.npy": npz(X), "c.npz": npy(X), "D.NPY": npy(X)})
    for path in folder.iterdir():
        [found] = read(path).split().arrays.values()
        same(found, X)


@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
def test_unnamed_members_are_ragged_examples(read, tmp_path, same, small_steps, writer):
    examples = [np.asfortranarray(X[:n, 0]) for n in range(1, 13)]
    examples[4] = np.array([])
    writer(tmp_path / "steps.npz", *examples, y=Y[:12])
    reading = read(tmp_path / "steps.npz")
    assert reading.features == {"steps": ("float32", (None, 4))}
    examples[4] = np.zeros((0, 4))
    same(reading.split().arrays["steps"], examples)
    assert reading.split().labels == list("012" * 4)


def test_flat_values_with_their_shapes(read, save, same, small_steps):
    lengths = np.array([100, 0, 7, 133, 0])
    reading = read(save({"x.npy": X.ravel().astype(">f4"), "x.shapes.npy": lengths}))
    assert reading.layout.private.left_in_place
    same(reading.split().arrays["x"], np.split(X.ravel(), lengths.cumsum()[:-1]))
    with pytest.raises(DataError, match=r"x\.shapes\.npy does not describe"):
        read(save({"x.shapes.npy": lengths + 1}))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", [*CONTAINERS, "pickle.npy"])
def test_nothing_is_unpickled(read, save, tmp_path, name):
    objects = np.array([Trap(tmp_path / "ran")], object)
    path = save({name: CONTAINERS.get(name, pickle.dumps)(objects)}) / name
    with pytest.raises(DataError, match=r"pickle.* never loaded"):
        read(path)
    assert not (tmp_path / "ran").exists()


def test_a_pickled_member_can_be_left_out(read, save, same):
    folder = save({"all.npz": {"x": X, "y": Y, "notes": np.array({"by": "me"})}})
    same(read(folder, drop_columns="notes").split().arrays["x"], X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(X)[:-5], r"cut off: float32 of shape \(20, 3, 4\) takes 960 bytes, but it has 955"),
        (gzip.compress(npy(X)[:-5]), "takes 960 bytes, but it has 955"),
        (npy(X) + npy(X), "too long.* several arrays"),
        (npy(X)[:40], "header of .* is cut off or damaged"),
        (b"", "is empty"),
        (b"<html>Not found</html>", "not in NumPy's format"),
        (npy(np.zeros(3, "i4,f4")), "has named fields"),
        (npy(np.zeros(3, "M8[s]")), r"datetime64\[s\].*astype"),
        (npy(np.array(3)), "a single value"),
        (npy(np.array([0x110000], "u4").view("U1")), "not valid Unicode"),
    ],
    ids=range(10),
)
def test_a_bad_file_stops_the_build(read, save, content, message):
    with pytest.raises(DataError, match=message):
        read(save({"x.npy": content}))


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("order", "CF")
def test_no_cut_goes_unnoticed(read, save, name, order):
    whole = CONTAINERS[name](np.asarray(X, order=order))
    for length in [*range(0, len(whole), 23), len(whole) - 1]:
        with pytest.raises(DataError, match=os.path.basename(name)):
            read(save({name: whole[:length]}) / name)


@pytest.mark.parametrize("name", ["x.npz", "compressed.npz", "x.npy.gz"])
def test_no_wrong_byte_passes_a_checksum(read, save, same, name):
    whole, refused = CONTAINERS[name](X), 0
    for place in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[place] ^= 0x84
        try:
            [found] = read(save({name: bytes(damaged)}) / name).split().arrays.values()
        except DataError:
            refused += 1
        else:
            same(found, X)
    assert refused > len(whole) / 4
