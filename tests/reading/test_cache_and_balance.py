"""`load(cache=...)` and `load(balance=True)`."""

import shutil
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

import shardwright as sw
from building import picture, put
from shardwright._reading import caching, stream
from shardwright._reading.balancing import Balancer
from shardwright._reading.options import LoadOptions

CLASSES = np.repeat([0, 1, 2], [40, 7, 1])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Of their own sizes, in several shards."""
    files = {f"{'ab'[n < 4]}/{n}.jpg": picture(n, "JPEG", (10 + n, 20)) for n in range(24)}
    folder = tmp_path_factory.mktemp("photos")
    return sw.build(
        put(folder / "in", files), folder / "out", shards=3, split="train=18,test=6", workers=1
    )


def skewed(folder, **options):
    """Each example's `x` is its position in `CLASSES`."""
    x = np.arange(len(CLASSES))[:, None]
    return sw.build((x, CLASSES), folder, split="none", shards=3, workers=1, **options)


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    return skewed(tmp_path_factory.mktemp("numbers"))


def plain(batches):
    def listed(value):
        return value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy().tolist()

    return [tf.nest.map_structure(listed, batch) for batch in batches]


def drawn(batches):
    return [int(n) for x, _ in batches for n in x.numpy().reshape(-1)]


def check_cached_alike(dataset, split=None, **options):
    uncached, cached = (sw.load(dataset, split, cache=c, **options) for c in (False, True))
    assert cached.element_spec == uncached.element_spec
    assert len(cached) == len(uncached)
    passes = [plain(cached), plain(cached)]
    assert passes == [plain(uncached), plain(uncached)]
    return passes


@pytest.mark.parametrize(
    "options",
    [
        {"size": 6, "batch_size": 5, "repeat": 2, "scale": True, "one_hot": True, "seed": 3},
        {"ragged": True, "batch_size": 4, "as_dict": True, "shard": (1, 2)},
    ],
    ids=["resized", "ragged"],
)
def test_a_cache_changes_no_example_and_no_order(photos, options, monkeypatch):
    if "ragged" in options:  # as with a dataset of many shards
        monkeypatch.setattr(stream, "_MOST_REPLAYED_FILES", 1)
    first, second = check_cached_alike(photos, "train[2:]+test", shuffle=True, **options)
    assert first != second


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["boxes", "masks", "sequences", "tensors", "files"])
def test_every_kind_of_example_is_cached(tmp_path, numbers, kind):
    images = [picture(n, "PNG", (12 + n, 16)) for n in range(6)]
    boxes = [{"boxes": [[1, 1, 5, 5]] * (n % 3), "labels": ["a"] * (n % 3)} for n in range(6)]
    masks = [{"mask": np.eye(12 + n, 16, dtype="uint8")} for n in range(6)]
    source, built, options = {
        "boxes": (boxes, {}, {"size": 8, "box_format": "xywh", "scale": True}),
        "masks": (masks, {}, {"size": 8}),
        "sequences": ([{"x": [1.0] * n, "label": n % 2} for n in range(6)], {}, {"ragged": True}),
        "tensors": ((np.eye(6), np.arange(6) % 2), {"record": "tensor"}, {}),
        "files": (None, {}, {}),
    }[kind]
    if kind in ("boxes", "masks"):
        source = [row | {"image": image} for row, image in zip(source, images, strict=True)]
    if source is None:
        dataset = f"{numbers.path}/*.tfrecord"
    else:
        dataset = sw.build(source, tmp_path, split="none", workers=1, **built)
    check_cached_alike(dataset, batch_size=4, shuffle=True, **options)


def test_an_abandoned_epoch_leaves_a_whole_cache_that_other_loads_share(photos, tmp_path):
    copy = sw.open(shutil.copytree(photos.path, tmp_path / "copy"))
    expected = plain(copy.load(size=4, shuffle=False))
    cached = copy.load(size=4, shuffle=False, cache=True)
    next(iter(cached))
    for shard in (tmp_path / "copy").glob("*.tfrecord"):
        shard.write_bytes(bytes(shard.stat().st_size))
    assert plain(cached) == expected
    assert sorted(plain(copy.load(size=4, seed=5, cache="auto"))) == sorted(expected)


def test_training_decodes_its_photos_once_for_all_its_legs(photos, monkeypatch):
    from shardwright._training import feeding
    from shardwright._training.settings import checked, settle

    made = []
    monkeypatch.setattr(stream, "Cache", lambda *given: made.append(1) or caching.Cache(*given))
    monkeypatch.setattr(feeding, "_LEAST_LEG_STEPS", 1)
    settings = settle(checked(steps=4, batch_size=9, size=9, augment="none"), photos._version)
    legs = feeding.Feed(photos._version, settings).legs(0)
    assert [len(list(leg)) for leg in legs] == [2, 2]
    assert made == [1]


def test_what_would_not_fit_is_refused_unless_the_cache_is_optional(photos, monkeypatch):
    with pytest.raises(sw.UsageError, match=r"18 examples in about 194\.40 GB, which is more than"):
        monkeypatch.setattr(caching, "free_bytes", lambda: 10**9)
        photos.load(size=60_000, cache=True)
    monkeypatch.setattr(caching, "free_bytes", lambda: 20_000)
    with pytest.raises(sw.UsageError, match="Leave it out, or keep less"):
        photos.load(cache=True)
    monkeypatch.setattr(stream, "Cache", None)
    assert len(photos.load(cache="auto")) == 18


def epochs_of(classes, length, **options):
    balancer = Balancer(classes, LoadOptions(shuffle=True, **options))
    return [balancer.chosen[epoch] for epoch in balancer.epochs(length)]


@pytest.mark.parametrize("sizes", [[40, 7, 1], [5], [3000, *range(1, 20)] + [2] * 980])
def test_classes_take_turns_and_so_do_their_examples(sizes):
    classes = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    epochs = epochs_of(classes, len(classes), epochs=4)
    for epoch in epochs:
        assert len(epoch) == len(classes)
        assert np.ptp(np.bincount(classes[epoch])) <= 2
    draws = np.concatenate(epochs)
    rounds = classes[draws[: len(draws) // len(sizes) * len(sizes)]].reshape(-1, len(sizes))
    assert (np.sort(rounds) == np.arange(len(sizes))).all()
    for number, size in enumerate(sizes[:20]):
        own = draws[classes[draws] == number]
        for start in range(0, len(own), size):
            assert len(set(own[start : start + size])) == len(own[start : start + size])


def test_workers_share_only_the_classes_that_are_too_small_to_deal():
    shares = [np.concatenate(epochs_of(CLASSES, 12, epochs=3, shard=(n, 4))) for n in range(4)]
    assert [np.bincount(CLASSES[share]).tolist() for share in shares] == [[12, 12, 12]] * 4
    workers = Counter(n for share in shares for n in set(share.tolist()))
    assert workers == dict.fromkeys(range(47), 1) | {47: 4}


def test_balanced_epochs_are_alike_from_memory_and_from_the_files(numbers, monkeypatch):
    batches = numbers.load(batch_size=12, balance=True)
    first, second = drawn(batches), drawn(batches)
    assert len(batches) == 4
    assert all(Counter(labels.numpy()) == {0: 4, 1: 4, 2: 4} for _, labels in batches)
    assert len({n for n in first + second if CLASSES[n] == 0}) == 32
    assert drawn(numbers.load(batch_size=48, balance=True, seed=1)) != first
    monkeypatch.setattr(stream, "SHUFFLE_BYTES", 0)
    monkeypatch.setattr(stream, "Cache", None)
    endless = numbers.load(batch_size=48, balance=True, repeat=True)
    assert drawn(islice(endless, 2)) == first + second


def test_balanced_photos_of_one_worker_are_cached(photos):
    options = {"balance": True, "shard": (1, 2), "size": 4, "batch_size": 8, "shuffle": False}
    first, second = check_cached_alike(photos, "train[1:]+test", drop_remainder=True, **options)
    assert first == second
    assert sum(first[0][1]) == 4


@pytest.mark.slow
def test_balancing_compressed_and_aligned_files(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "SHUFFLE_BYTES", 0)
    for name, value in {"record": "tensor", "compression": "gzip"}.items():
        dataset = skewed(tmp_path / name, **{name: value})
        [(x, labels)] = dataset.load(batch_size=48, balance=True)
        assert CLASSES[x[:, 0]].tolist() == labels.numpy().tolist()
        assert np.bincount(labels).tolist() == [16, 16, 16]
    monkeypatch.setattr(caching, "free_bytes", lambda: 100)
    with pytest.raises(sw.UsageError, match="without --compression"):
        dataset.load(balance=True)


@pytest.mark.slow
def test_balance_needs_one_class_for_each_example(numbers, tmp_path):
    x, options = np.eye(4), {"split": "none", "workers": 1}
    for path, message in [
        (sw.build((x, x[0] + 0.5), tmp_path / "r", **options), "have a number for a label"),
        (sw.build(x, tmp_path / "u", **options), "needs labels"),
        (f"{numbers.path}/*.tfrecord", "Build a dataset from these files"),
    ]:
        with pytest.raises(sw.UsageError, match=message):
            sw.load(path, balance=True)
