"""Which array is what, from the names of files, folders and members."""

import numpy as np
import pytest

from building import picture
from shardwright_transforms._errors import DataError, UsageError

X = np.arange(72, dtype=np.float32).reshape(12, 2, 3)
Y = np.arange(12) % 3
LABELS = list("012" * 4)


def four(*names):
    return dict(zip(names, [X[:9], Y[:9], X[9:], Y[9:]], strict=True))


def files(arrays):
    return {f"{name}.npy": array for name, array in arrays.items()}


@pytest.mark.parametrize(
    "source",
    [
        {"all.npz": four("x_train", "y_train", "x_test", "y_test")},
        {"all.npz": four("training_images", "training_labels", "test_images", "test_labels")},
        files(four("X_train", "y_train", "x_test", "Y_test")),
        files(four("x", "y", "x_test", "y_test")),
        files(four("trainX", "trainY", "testX", "testY")),
        files(four("train", "train_labels", "test", "test_labels")),
        files(four("set/train/x", "set/train/y", "set/test/x", "set/test/y")),
        files(four("images/train", "labels/train", "images/test", "labels/test")),
        {"train.npz": {"x": X[:9], "y": Y[:9]}, "test.npz": {"x": X[9:], "y": Y[9:]}},
        {
            f"k49-{name}.npz": {"arr_0": array}
            for name, array in four(
                "train-imgs", "train-labels", "test-imgs", "test-labels"
            ).items()
        },
    ],
)
def test_train_and_test_are_recognised(read, save, same, source):
    reading = read(save(source | {"README.txt": b"About", "._x.npy": b""}))
    for split, rows in (("train", slice(9)), ("test", slice(9, None))):
        [found] = reading.split(split).arrays.values()
        same(found, X[rows])
        assert reading.split(split).labels == LABELS[rows]
    assert reading.ignored == {"README.txt": "not an array", "._x.npy": "hidden"}


def test_a_name_may_hold_the_word_test(read, save):
    reading = read(save(files({"test_score": X, "age": Y, "y": Y})))
    assert (list(reading.features), reading.split().labels) == (["age", "test_score"], LABELS)


def test_one_split_is_not_split_yet(read, save):
    assert read(save({"x_train.npy": X, "y_train.npy": Y})).split(None).labels == LABELS


def test_an_added_split_needs_no_labels_and_no_name(read, save, same):
    extra = save({"unseen.npy": X[:2]}, "other") / "unseen.npy"
    reading = read(save({"x.npy": X, "y.npy": X * 2}), add_split={"test": extra})
    same(reading.split().arrays["label"], X * 2)
    assert reading.split("test").labels == [None, None]
    assert list(reading.split("test").arrays) == ["x"]
    same(reading.split("test").arrays["x"], X[:2])


def test_several_inputs_with_ids_groups_and_splits(read, save, same):
    arrays = {"a": X, "b1": Y * 0.5, "kind": Y, "key": 100 + np.arange(12), "who": Y.astype("S1")}
    arrays["part"] = np.array(["train"] * 9 + ["val", "val", "no good"])
    options = {"id_column": "key", "group_by": "who", "split_column": "part"}
    reading = read(save(files(arrays)), label_column="KIND", **options)
    roles = {feature.name: feature.role for feature in reading.layout.features}
    assert roles == {"a": "input", "b1": "input", "key": "id", "who": "meta", "part": "meta"}
    found = reading.split("validation")
    assert (found.ids, found.groups, found.labels) == (["109", "110"], ["0", "1"], ["0", "1"])
    same(found.arrays["b1"], Y[9:11] * 0.5)
    assert reading.rejects == {"111": "no-split"}


def test_an_added_split_needs_no_split_or_group_array(read, save, same):
    source = save(files({"x": X, "y": Y, "who": Y, "part": np.array(["train", "val"] * 6)}))
    added = {"test": save({"x.npy": X[:2]}, "other")}
    found = read(source, split_column="part", group_by="who", add_split=added).split("test")
    same(found.arrays["x"], X[:2])
    assert found.groups == [None, None]
    assert [each.item() for each in found.arrays["part"]] == [b"", b""]


def test_many_inputs_beside_a_label_are_still_stacks(read, save):
    reading = read(save(files({f"band{n}": X for n in range(20)} | {"y": Y})))
    assert (len(reading.features), reading.split().labels) == (20, LABELS)


def test_columns_choose_the_inputs(read, save):
    folder = save(files({"a": X, "b": X, "y": Y}))
    for options in ({"columns": "a"}, {"drop_columns": "b"}):
        reading = read(folder, **options)
        assert (list(reading.features), reading.layout.task) == (["a"], "classify")
        assert reading.ignored == {"b.npy": "left out by the recipe"}
    assert list(read(folder, columns="a,y", unlabelled=True).features) == ["a", "y"]
    assert "'y' was left out" in read(folder, unlabelled=True).layout.warnings[0]


def test_numbered_stacks_follow_each_other(read, save, same):
    parts = {f"part-{8 + n}.npz": {"x": X[3 * n : 3 * n + 3], "y": Y[:3]} for n in range(4)}
    with pytest.raises(DataError, match=r"--no-per-file.*--per-file"):
        read(save(parts))
    same(read(save(parts), per_file=False).split().arrays["x"], X)
    assert read(save(parts), per_file=True).features["x"] == ("float32", (3, 2, 3))


def test_a_stack_for_each_class(read, save):
    reading = read(save({"cat.npy": X[:2], "dog.npy": X[2:5]}), label_pattern="([a-z]+)[.]")
    assert reading.split().labels == ["cat"] * 2 + ["dog"] * 3


@pytest.mark.parametrize(
    "names",
    [
        ("data/{}.npy", "label/{}.npy"),
        ("images/image_{}.npy", "masks/mask_{}.npy"),
        ("scans/ct{}.npy", "labels/gt{}.npy"),
        ("data_{}.npy", "label_{}.npy"),
        ("{}_x.npy", "{}_y.npy"),
        ("case{}.npy", "case{}_label.npy"),
        ("run{}/x.npy", "run{}/y.npy"),
    ],
)
def test_a_pair_of_files_for_each_example(read, save, same, names):
    data = [X[: n + 1, 0] for n in range(12)]
    source = {names[0].format(n): each for n, each in enumerate(data)}
    source |= {names[1].format(n): -each for n, each in enumerate(data)}
    reading = read(save(source | {names[0].format(12): X[0]}))
    found = reading.split()
    assert found.ids == [names[0].format(n) for n in range(12)]
    same(found.arrays[reading.layout.features[0].name], data)
    same(found.arrays["label"], [-each for each in data])
    assert reading.features["label"] == ("float32", (None, 3))
    assert reading.rejects == {names[0].format(12): "missing"}


def test_class_folders_of_sequences(read, save, same):
    source = {
        "train/mask/p1_a.npy": np.array([1, 2]),
        "train/mask/p2_a.npy": np.array([]),
        "train/y/p1_b.npy": np.array([3]),
        "train/y/cut.npy": b"\x93NUM",
        "train/stray.npy": np.array([4]),
        "test/mask/p3_a.npy": np.array([5]),
        "loose.npy": np.array([6]),
    }
    reading = read(save(source), group_by="(p[0-9])_")
    assert reading.features["data"] == ("int64", (None,))
    found = reading.split("train")
    assert (found.labels, found.groups) == (["mask", "mask", "y"], ["p1", "p2", "p1"])
    same(found.arrays["data"], [[1, 2], [], [3]])
    assert reading.rejects == {
        "train/y/cut.npy": "truncated",
        "train/stray.npy": "no-label",
        "loose.npy": "no-split",
    }
    save({"train/y/p1_b.npy": np.array([9])})
    with pytest.raises(DataError, match=r"p1_b\.npy changed during the build"):
        reading.split("train")


def test_an_npz_for_each_example(read, save, same):
    source = {f"{n}.npz": {"signal": X[n], "rate": n, "label": Y[n]} for n in range(12)}
    reading = read(save(source | {"12.npz": {"signal": X[0], "rate": 1}}))
    assert reading.split().labels == LABELS
    same(reading.split().arrays["signal"], X)
    same(reading.split().arrays["rate"], np.arange(12))
    assert reading.rejects == {"12.npz": "no-label"}


def test_a_declared_shape_joins_unlike_stacks(read, save, same):
    folder = save({"x_train.npy": X, "x_test.npy": X[:, :1]})
    reading = read(folder, features={"x": {"shape": [-1, 3]}})
    assert reading.features == {"x": ("float32", (None, 3))}
    same(reading.split("test").arrays["x"], X[:, :1])


def test_a_declared_dtype_joins_unlike_files(read, save, same):
    folder = save({"x_train.npy": X, "x_test.npy": X.astype(np.int16)})
    with pytest.raises(DataError, match=r"float32 in .*x_train.npy, but int16 in .*x_test.npy"):
        read(folder)
    same(read(folder, features={"x": {"dtype": "float32"}}).split("test").arrays["x"], X)


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ({"cat/1.jpg": picture(1), "dog/2.jpg": picture(2), "mean.npy": X}, "images"),
        ({"1.jpg": picture(1), "1.npy": X}, "images"),
        ({"1.jpg": picture(1), "index.idx": b"0 100\n"}, "images"),
        ({"x.npy": X, "y.npy": Y, "preview.jpg": picture(1)}, "arrays"),
    ],
)
def test_stray_files_do_not_decide_the_source(save, source, kind):
    from shardwright import Recipe
    from shardwright_transforms._sources import open_source

    assert open_source(Recipe(source=save(source))).kind == kind


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"x": X, "y": Y[:11]}, {}, r"x.npy has 12, .*y.npy has 11"),
        ({"x": X, "y": Y}, {"label_column": "z"}, "names 'z', but the arrays are 'x', 'y'"),
        ({"x": X, "y": Y}, {"drop_columns": "z"}, "--drop-columns names 'z'"),
        ({"x": X, "y": Y}, {"id_column": "x", "columns": "y"}, "cannot be its id"),
        ({"x": X}, {"drop_columns": "x"}, "leave none of the arrays"),
        ({"x": X, "y": Y, "labels": Y}, {}, "could each be the label"),
        ({"x": X}, {"task": "classify"}, "No labels were found among 'x'"),
        ({"y": Y}, {}, "no input array"),
        ({"x_train": X, "y_train": Y, "y_test": Y}, {}, "y_test.npy has no input array"),
        ({"x_train": X, "x_test": X[:, :1]}, {}, r"\(2, 3\) in .*, but \(1, 3\) in"),
        ({"x_train": X, "x_test": X, "mean": X[0]}, {}, "mean.npy is in no split"),
        ({"a_train": X, "b_train": X, "a_test": X}, {}, "differ in their arrays"),
        ({"x_train": X, "train_x": X}, {}, "are both the array 'x'"),
        ({"a/1": X, "b/2": X[0]}, {}, "one number of axes"),
        ({"a/1": X, "b/2": X}, {"group_by": "z"}, "matches no file"),
        ({"a/1": X, "b/2": X}, {"label_pattern": "(z)"}, "matches no file"),
    ],
)
def test_what_does_not_add_up_stops_the_build(read, save, arrays, options, message):
    with pytest.raises(DataError, match=message):
        read(save(files(arrays)), **options)


def test_options_for_tables_are_refused(read, save):
    with pytest.raises(UsageError, match="--types is for tables"):
        read(save({"x.npy": X}), types="x=int64")


def test_prediction_yields_the_inputs_of_training(read, save, same):
    trained = read(save(files({"a": X, "b": Y, "y": Y}))).detected
    new = save({"new.npz": {"B": Y[:2], "a": X[:2].astype("f8"), "y": X, "c": Y}}, "new")
    reading = read(new, trained, predicting=True)
    assert reading.features == {"a": ("float32", (2, 3)), "b": ("int64", ())}
    assert reading.split().labels == [None, None]
    same(reading.split().arrays["a"], X[:2])
    one = read(save({"one.npz": {"a": X[3], "b": 1}}, "one"), trained, predicting=True)
    same(one.split().arrays["a"], X[3:4])
    with pytest.raises(DataError, match="needs the array 'b'"):
        read(save({"a.npy": X}, "short"), trained, predicting=True)
    with pytest.raises(DataError, match=r"shape \(3, 2\), but the model was trained on \(2, 3\)"):
        read(save({"a.npy": X.reshape(12, 3, 2), "b.npy": Y}, "bad"), trained, predicting=True)


def test_only_arrays_that_every_split_needs_are_asked_for(read):
    arrays = {"x_train": X, "id_train": np.arange(len(X)), "y_train": np.arange(len(X)) % 2}
    with pytest.raises(DataError, match="differ in their arrays") as raised:
        read(arrays | {"x_test": X}, id_column="id")
    assert ("'id'" in str(raised.value), "'y'" in str(raised.value)) == (True, False)
