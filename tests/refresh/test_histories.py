"""Random histories of a folder, against a model of what each refresh owes."""

import os
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import shardwright as sw
from building import put, shard_hashes, splits_by_id

KINDS = ["add", "copy", "edit", "move", "relabel", "delete", "restore"]
operations = st.tuples(st.sampled_from(KINDS), st.integers(0, 999), st.sampled_from("abcdef"))
OPTIONS = {"size": 8, "encoding": "raw", "split": "train=0.5,validation=0.25,test=0.25"}


def content(dataset):
    rows = (row for split in dataset.splits for row in dataset.records(split))
    return {r["source_id"]: (dataset.classes[r["label"]], r["image"].tobytes()) for r in rows}


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.numbers = count(100)
        self.files = {f"{'cd'[n % 2]}/{n}.jpg": n for n in range(24)}  # name -> picture
        self.deleted = []  # (picture, split)
        self.save({})
        self.dataset = sw.build(self.folder / "in", self.folder / "out", workers=1, **OPTIONS)
        self.twin = shutil.copytree(self.folder / "out", self.folder / "twin")

    def save(self, before):
        for name in before.keys() - self.files.keys():
            os.remove(self.folder / "in" / name)
        put(self.folder / "in", {n: p for n, p in self.files.items() if before.get(n) != p})

    @rule(changes=st.lists(operations, min_size=3, max_size=8))
    def refresh(self, changes):
        before, was = dict(self.files), splits_by_id(self.dataset)
        owed, untouched = dict(was), sorted(self.files)
        for kind, choice, label in changes:
            name, fresh = untouched[choice % len(untouched)], next(self.numbers)
            number, new = self.files[name], f"{label}/{fresh}.jpg"
            # A picture takes part in one change at a time, so that the model is not ambiguous.
            untouched = [other for other in untouched if self.files[other] != number] or untouched
            if kind == "add" or len(untouched) < 8 or (kind == "restore" and not self.deleted):
                self.files[new] = fresh
            elif kind == "copy":
                self.files[new], owed[new] = number, was[name]
            elif kind == "edit":
                self.files[name] = fresh
            elif kind == "restore":
                self.files[new], owed[new] = self.deleted.pop(0)
            elif kind == "delete":
                self.deleted.append((self.files.pop(name), owed.pop(name)))
            else:
                new = f"{name[0]}/{fresh}.jpg" if kind == "move" else new
                self.files[new], owed[new] = self.files.pop(name), owed.pop(name)
        self.save(before)
        classes = self.dataset.classes
        self.dataset = sw.refresh(self.folder / "out", max_loss="100%", workers=1)
        assert sw.validate(self.dataset, workers=1).ok
        assert self.dataset.classes[: len(classes)] == classes
        assert splits_by_id(self.dataset).items() >= owed.items()
        counts = self.dataset.changes
        assert sum(counts.values()) - counts["deleted"] == len(self.files)
        assert sum(counts.values()) - counts["added"] == len(before)
        fresh = sw.build(
            self.folder / "in", tempfile.mkdtemp(dir=self.folder), workers=1, **OPTIONS
        )
        assert content(self.dataset) == content(fresh)
        twin = sw.refresh(self.twin, max_loss="100%", workers=2, rehash=True)
        assert shard_hashes(twin) == shard_hashes(self.dataset)

    def teardown(self):
        shutil.rmtree(self.folder)


@pytest.mark.parametrize(("runs", "steps"), [(2, 3), pytest.param(4, 12, marks=pytest.mark.slow)])
def test_every_refresh_keeps_its_promises(runs, steps):
    limits = settings(max_examples=runs, stateful_step_count=steps, phases=[Phase.generate])
    run_state_machine_as_test(History, settings=limits)
