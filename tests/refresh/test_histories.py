"""Random histories of a folder, against a model of what each refresh owes."""

import os
import shutil
import tempfile
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from random import Random

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import shardwright as sw
from building import near_copy, picture, put, shard_hashes, splits_by_id
from shardwright_transforms import _storage as storage
from store_servers import serving

KINDS = [
    "add",
    "copy",
    "edit",
    "move",
    "relabel",
    "delete",
    "restore",
    "near",
    "near deleted",
    "join",
]
OPTIONS = {
    "size": 8,
    "encoding": "raw",
    "split": "train=0.5,validation=0.25,test=0.25",
    "group_by": "(g[0-9]+)-",
}


def content(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {r["source_id"]: (dataset.classes[r["label"]], r["image"].tobytes()) for r in rows}


def group_of(name):
    return name[2:].partition("-")[0]


class History(RuleBasedStateMachine):
    def __init__(self, mode, append=False, bucket=None, read=None):
        super().__init__()
        self.folder, self.drops = Path(tempfile.mkdtemp()), mode == "drop"
        self.options = OPTIONS | {"duplicates": mode, "near_duplicates": mode, "workers": 1}
        if append:  # with shards so small that some have no change
            self.options |= {"append": True, "one_hot": False, "shards": 4}
        self.out, self.read, self.kept = bucket or self.folder / "out", read, 0
        self.numbers = count(100)
        # A name has a class and a group. Its file is a picture, and 0 or a near copy's number.
        self.files = {f"{'cd'[n % 2]}/g{n // 2}-{n}.jpg": (n, 0) for n in range(24)}
        self.deleted = []  # (file, split)
        self.steps = 0
        self.save({})
        self.dataset = sw.build(self.folder / "in", self.out, **self.options)
        self.twin = None if bucket else shutil.copytree(self.out, self.folder / "twin")

    def save(self, before):
        for name in before.keys() - self.files.keys():
            os.remove(self.folder / "in" / name)
        for name, (number, copy) in self.files.items() - before.items():
            put(self.folder / "in", {name: near_copy(picture(number), copy) if copy else number})

    @rule(seed=st.integers())
    def refresh(self, seed):
        # Drawn from a seed, since the first history that Hypothesis tries would only add files.
        random = Random(f"{seed} {self.dataset.version} {self.drops}")
        before, was = dict(self.files), splits_by_id(self.dataset)
        owed, untouched = dict(was), sorted(was)
        sizes = (2, 5) if "append" in self.options else (6, len(KINDS))
        self.steps += 1
        # Every third refresh is undone, and one of its new files comes back in the next.
        first = [["add"], ["restore"], []][(self.steps - 1) % 3]
        earlier, deleted, undoes = self.dataset, list(self.deleted), first == ["add"]
        if undoes:
            sw.tag(self.out, earlier.version, "good")
        for kind in first + random.sample(KINDS, random.randint(*sizes))[len(first) :]:
            name, label = random.choice(untouched), random.choice("abcdef")
            fresh = next(self.numbers)
            file, new = self.files.get(name), f"{label}/g{fresh}-{fresh}.jpg"
            # A picture or group takes part in one change at a time, so that the model is not
            # ambiguous. Under `drop`, removing one that has copies would bring one of those back.
            copies = [other for other, (number, _) in self.files.items() if number == file[0]]
            if self.drops and len(copies) > 1 and kind not in ("copy", "near", "join"):
                kind = "add"
            others = [n for n in untouched if n not in copies and group_of(n) != group_of(name)]
            if kind == "add" or len(others) < 6:
                self.files[new] = fresh, 0
                continue
            untouched = others
            if kind in ("copy", "near"):
                self.files[new] = file if kind == "copy" else (file[0], fresh)
                owed |= {} if self.drops else {new: was[name]}
            elif kind == "edit":
                self.files[name] = fresh, 0
            elif kind in ("restore", "near deleted") and self.deleted:
                file, owed[new] = self.deleted.pop(0)
                self.files[new] = file if kind == "restore" else (file[0], fresh)
            elif kind in ("delete", "restore", "near deleted"):
                self.deleted.append((self.files.pop(name), owed.pop(name)))
            elif kind == "join":
                new = f"{label}/{group_of(name)}-{fresh}.jpg"
                self.files[new], owed[new] = (fresh, 0), was[name]
            else:
                new = f"{name[0] if kind == 'move' else label}/{group_of(name)}-{fresh}.jpg"
                self.files[new], owed[new] = self.files.pop(name), owed.pop(name)
        self.save(before)
        classes = self.dataset.classes
        self.dataset = sw.refresh(self.out, max_loss="100%", workers=1)
        if "append" in self.options:  # a version stands alone, though it shares files
            sw.prune(self.out, keep=1)
            self.kept += len(self.dataset._version.manifest.appended.get("kept", ()))
            assert self.kept
        self.check(owed, len(was))
        assert self.dataset.classes[: len(classes)] == classes
        if self.twin:
            twin = sw.refresh(self.twin, max_loss="100%", workers=2, rehash=True)
            assert shard_hashes(twin) == shard_hashes(self.dataset)
        if undoes:
            self.roll_back(earlier, before, deleted)
        if self.read:
            self.read(self.dataset)

    def roll_back(self, earlier, files, deleted):
        """The source is mended too. The undone pictures are owed their splits if they return."""
        known = {number for number, _ in [*files.values(), *(file for file, _ in deleted)]}
        undone = [(self.files[name], split) for name, split in splits_by_id(self.dataset).items()]
        fresh = [(file, split) for file, split in undone if file[0] not in known]
        self.deleted = sorted(fresh, key=lambda each: each[1] == "train") + deleted
        bad, self.files = self.files, files
        self.save(bad)
        expected, number = content(sw.open(self.out, version="good")), self.dataset.version + 1
        self.dataset = sw.rollback(self.out, "good")
        if self.twin:
            sw.rollback(self.twin, earlier.version)
        splits = splits_by_id(earlier)
        assert sw.tag(self.out, remove="good") == {}
        assert sw.prune(self.out, keep=1)["kept"] == [number] == [self.dataset.version]
        assert (content(self.dataset), splits_by_id(self.dataset)) == (expected, splits)

    def check(self, owed, earlier_examples):
        splits, manifest = splits_by_id(self.dataset), self.dataset._version.manifest.to_json()
        assert sw.validate(self.dataset, workers=1).ok
        assert splits.items() >= owed.items()
        found, near = manifest["duplicates"], manifest["near_duplicates"]
        assert found["leaks"] == found["group_leaks"] == near["leaks"] == 0
        pictures = {number for number, _ in self.files.values()}
        assert {self.files[name][0] for name in splits} == pictures
        assert len(splits) == len(pictures if self.drops else self.files)
        counts = self.dataset.changes
        assert sum(counts.values()) - counts["deleted"] == len(splits)
        assert sum(counts.values()) - counts["added"] == earlier_examples
        # A new dataset might keep other copies, so it keeps them all.
        options = self.options | {"duplicates": "ignore", "near_duplicates": "ignore"}
        fresh = sw.build(self.folder / "in", tempfile.mkdtemp(dir=self.folder), **options)
        assert content(self.dataset).items() <= content(fresh).items()

    def teardown(self):
        shutil.rmtree(self.folder)


@pytest.mark.parametrize(
    ("mode", "runs", "steps"),
    [
        ("together", 1, 3),
        pytest.param("together", 2, 12, marks=pytest.mark.slow),
        pytest.param("drop", 2, 12, marks=pytest.mark.slow),
    ],
)
def test_every_refresh_keeps_its_promises(runs, steps, mode):
    limits = settings(max_examples=runs, stateful_step_count=steps, phases=[Phase.generate])
    run_state_machine_as_test(lambda: History(mode), settings=limits)


def read_with_tensorflow_and_tfds(dataset):
    import tensorflow as tf
    import tensorflow_datasets as tfds

    with tempfile.TemporaryDirectory() as folder:  # TensorFlow cannot reach the emulators
        for name, is_dir in storage.children(dataset.path):
            if not is_dir:
                Path(folder, name).write_bytes(storage.read(f"{dataset.path}/{name}"))
        ids = dataset.index.query("split == 'train'")["id"].tolist()
        records = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(f"{folder}/train-*")))
        examples = (tf.train.Example.FromString(each.numpy()) for each in records)
        assert [
            e.features.feature["source_id"].bytes_list.value[0].decode() for e in examples
        ] == ids
        rows = tfds.builder_from_directory(folder).as_dataset(split="train[1:]")
        assert sorted(row["source_id"].numpy().decode() for row in rows) == sorted(ids[1:])


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "steps"), [(None, 8), ("s3", 2), ("gs", 2)])
def test_appending_keeps_them_too(scheme, steps):
    limits = settings(max_examples=1, stateful_step_count=steps, phases=[Phase.generate])
    with serving(scheme) if scheme else nullcontext() as front:
        place = front and f"{front.new_bucket()}/out"
        read = read_with_tensorflow_and_tfds
        run_state_machine_as_test(lambda: History("together", True, place, read), settings=limits)
