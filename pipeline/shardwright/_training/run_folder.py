"""RUN: the folder that a training run writes, and that prediction reads."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, ShardwrightError, UsageError
from shardwright_transforms._model.manifest import Manifest
from shardwright_transforms._release import RELEASE
from shardwright_transforms._storage.local import is_draft
from shardwright_transforms._versions import Version, is_version

FORMAT_VERSION = 1
# Of the built-in models. A checkpoint fits only the revision that began it. 2 splits free text.
MODEL_REVISION = 2
RECORD = "run.json"
CHECKPOINT = "checkpoint.npz"
LOGS = "logs"
EVENTS = "events.out.tfevents."
MODEL = "model.keras"
PAGE = "report.html"
MISTAKES = "mistakes.csv"
METRICS = "metrics.json"  # written last: a run is finished when this exists

_KIND = "shardwright-run"


@dataclass(frozen=True)
class Record:
    """`run.json`. The copy of the manifest lets prediction do without the dataset."""

    dataset: str  # the version's folder
    manifest: Manifest
    settings: dict[str, Any]
    model_revision: int = 1


@dataclass(frozen=True)
class RunFolder:
    folder: str

    def path(self, name: str) -> str:
        return storage.join(self.folder, name)

    def has(self, name: str) -> bool:
        return storage.stat(self.path(name)) is not None

    def write(self, name: str, data: bytes) -> None:
        storage.write(self.path(name), data, durable=True)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")

    def write_record(self, version: Version, settings: dict[str, Any]) -> None:
        head = {"format": _KIND, "format_version": FORMAT_VERSION, "shardwright": RELEASE}
        body: dict[str, Any] = {"dataset": version.folder, "settings": settings}
        body |= {"model_revision": self.model_revision()}
        self.write_json(RECORD, head | body | {"manifest": version.manifest.to_json()})

    def record(self) -> Record | None:
        """None unless this is a run's folder."""
        path = self.path(RECORD)
        if not self.has(RECORD) or _KIND.encode() not in (data := storage.read(path))[:64]:
            return None
        with self.reading(RECORD):
            value = json.loads(data)
            if value["format_version"] > FORMAT_VERSION:
                raise DataError(
                    f"{path} has format version {value['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade shardwright."
                )
            manifest = Manifest.from_bytes(json.dumps(value["manifest"]).encode(), path)
            revision = int(value.get("model_revision", 1))
            return Record(value["dataset"], manifest, dict(value["settings"]), revision)

    def model_revision(self) -> int:
        """The one that the checkpoint was made with, or else the newest."""
        record = self.record() if self.has(CHECKPOINT) else None
        return record.model_revision if record else MODEL_REVISION

    def metrics(self) -> dict[str, Any]:
        with self.reading(METRICS):
            return dict(json.loads(storage.read(self.path(METRICS))))

    @contextmanager
    def reading(self, name: str, *more: type[Exception]) -> Iterator[None]:
        """Turn a parser's complaint into one that names the file."""
        kinds: tuple[type[Exception], ...] = (ValueError, KeyError, TypeError, *more)
        try:
            yield
        except ShardwrightError:
            raise
        except kinds as error:
            raise DataError(
                f"{self.path(name)} is damaged ({type(error).__name__}: {error}). "
                "Restore it from a copy, or train into a new folder."
            ) from None

    def check_free(self) -> None:
        """A new run takes only a folder that holds nothing."""
        used = any(not is_draft(child.name) for child in storage.children(self.folder))
        if used or storage.stat(self.folder) is not None:
            raise UsageError(
                f"{self.folder} holds something that is not a training run. "
                "Give --out a new or empty folder."
            )
        if is_version(storage.parent(self.folder)):
            raise UsageError(
                f"{self.folder} is inside a dataset's version, which never changes. "
                "Give --out a folder outside it."
            )

    def tidy(self) -> None:
        """Remove what a killed run was writing, and logs that no checkpoint goes with."""
        for name in [child.name for child in storage.children(self.folder) if is_draft(child.name)]:
            storage.remove(self.path(name))
        if not self.has(CHECKPOINT):
            for name in [child.name for child in storage.children(self.path(LOGS))]:
                if name.startswith(EVENTS):
                    storage.remove(self.path(f"{LOGS}/{name}"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second process out of a local run. The lock goes when its process does."""
        if storage.is_remote(self.folder):
            yield
            return
        os.makedirs(self.folder, exist_ok=True)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network disks have no locks
                try:
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise ShardwrightError(
                        f"Another process is training in {self.folder}. Wait for it, or give "
                        "--out another folder."
                    ) from None
            yield
        finally:
            os.close(descriptor)
