"""Where one run keeps what passes between its steps, and between its workers and its driver."""

import json
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from .. import _storage as storage
from .._errors import DataError, ShardwrightError, UsageError
from .blocks import ArrowTable

_ERRORS = {kind.__name__: kind for kind in (UsageError, DataError, ShardwrightError)}
_FAILURES: dict[str, bytes] = {}  # by run. A full disk cannot take the file that says it is full.
_OWN_FILE_BYTES = 256 << 10  # a block of this size is worth freeing by itself


class Spilled(NamedTuple):
    path: str
    offset: int
    length: int
    is_alone: bool = False  # in its file


Handle = Spilled | bytes


class Stopped(Exception):
    """The run has failed elsewhere, or was interrupted."""


@dataclass(frozen=True)
class Scratch:
    """`folder` is seen by every worker. `spill` is a local folder, unless they are on a cluster.

    The local runner groups in memory, so there blocks go to files and only handles are grouped.
    On a cluster a handle is the block's bytes, and the runner's own shuffle carries it.
    """

    folder: str
    spill: str | None
    workers: int
    shelf: str = "driver"  # each step has its own, so that its files can be freed together
    runs_once: bool = False  # whether it is sure that the runner repeats no step

    def path(self, *names: str) -> str:
        return storage.join(self.folder, *names)

    def put(self, block: ArrowTable) -> Handle:
        return self.put_all([block])[0]

    def put_all(self, blocks: Sequence[ArrowTable]) -> list[Handle]:
        if self.spill is None:
            return [serialize(block).to_pybytes() for block in blocks]
        if self.runs_once and sum(block.nbytes for block in blocks) >= _OWN_FILE_BYTES * len(
            blocks
        ):
            return [self._in_one_file([block])[0] for block in blocks]
        return self._in_one_file(blocks)

    def _in_one_file(self, blocks: Sequence[ArrowTable]) -> list[Handle]:
        assert self.spill is not None
        path = os.path.join(self.spill, f"{self.shelf}-{os.urandom(8).hex()}")
        handles: list[Handle] = []
        with pa.output_stream(path, compression=None, buffer_size=1 << 18) as file:
            for block in blocks:
                start = file.tell()
                with pa.ipc.new_stream(file, block.schema) as writer:
                    writer.write_table(block)
                handles.append(Spilled(path, start, file.tell() - start, len(blocks) == 1))
        return handles

    def get(self, handle: Handle) -> ArrowTable:
        if isinstance(handle, bytes):
            return deserialize(handle)
        with pa.OSFile(handle.path) as file:
            file.seek(handle.offset)
            return deserialize(file.read_buffer(handle.length))

    def discard(self, *handles: Handle | None) -> None:
        """Free blocks after their last reading, where that is safe. `free` takes the others.

        The step's own output then takes their place, on the disk and in the page cache. Most
        blocks are gone before the system has written them out.
        """
        for handle in handles if self.runs_once else ():
            if isinstance(handle, Spilled) and handle.is_alone:
                storage.remove(handle.path)

    def empty(self, path: str) -> None:
        """`discard` for a file of a step's own. Its name stays, since progress is read from it."""
        if self.runs_once and not storage.is_remote(path):
            os.truncate(path, 0)

    def free(self, shelves: Sequence[str]) -> None:
        """Remove the blocks of steps whose outputs nothing reads any more."""
        if self.spill and shelves:
            names = [n for n, _ in storage.children(self.spill) if n.partition("-")[0] in shelves]
            paths = [os.path.join(self.spill, name) for name in names]
            # Deleting gigabytes takes a while, and every worker is waiting for this step.
            threading.Thread(target=lambda: list(map(storage.remove, paths)), daemon=True).start()

    def tell(self, subject: str, value: Any) -> None:
        storage.write(self.path(f"{subject}.json"), json.dumps(value).encode())

    def ask(self, subject: str) -> Any:
        try:
            return json.loads(storage.read(self.path(f"{subject}.json")))
        except FileNotFoundError:
            return None

    def fail(self, error: BaseException) -> None:
        """Leave the cause for the driver, which a runner would bury under its own traces."""
        kind = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), None)
        value = json.dumps({"kind": kind, "message": describe(error)}).encode()
        with suppress(Stopped, OSError):
            self.check_running()  # what fails after a stop is its effect, not its cause
            if self.spill:
                _FAILURES.setdefault(self.folder, value)
                storage.create_exclusive(self.path("failure.json"), value)
            else:  # a cluster tries again, so an earlier failure may have been got over
                storage.write(self.path("failure.json"), value)

    def failure(self) -> ShardwrightError | None:
        value = json.loads(_FAILURES.pop(self.folder, "null"))
        with suppress(OSError):
            value = value or self.ask("failure")
        return _ERRORS.get(value["kind"], ShardwrightError)(value["message"]) if value else None

    def stop(self) -> None:
        """Make local workers give up at their next element. It works on a full disk."""
        if self.spill:
            with suppress(OSError):
                os.rename(self.spill, self.spill + ".stopped")

    def check_running(self) -> None:
        if self.spill and not os.path.isdir(self.spill):
            raise Stopped


def describe(error: BaseException) -> str:
    if isinstance(error, ShardwrightError):
        return str(error)
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Put that right, and run the same command again."
    return f"A worker failed with {type(error).__name__}: {error}. --verbose shows where."


def serialize(block: ArrowTable) -> Any:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, block.schema) as writer:
        writer.write_table(block)
    return sink.getvalue()


def deserialize(data: Any) -> ArrowTable:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
