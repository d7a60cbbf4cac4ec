"""Servers that a driver starts on loopback, and that end when it does."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from shardwright_transforms._errors import ShardwrightError

from .traces import root_cause

# Standard input closes when the driver ends, even by SIGKILL. The server has a group of its own.
_TIED = 'exec 3<&0; (read -r _ <&3; kill 0) > /dev/null 2>&1 & exec "$@"'
_START_SECONDS = 300
_STOP_SECONDS = 10


@contextmanager
def serving(
    title: str, command: Sequence[str], port: int, variables: Mapping[str, str], verbose: bool
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server, once it listens. Ctrl-C does not reach it, so a job can still be cancelled."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            ["sh", "-c", _TIED, "sh", *command],
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=2 if verbose else log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            if not _listens(port, process):
                log.seek(0)
                cause = root_cause(log.read().decode(errors="replace")) or "it did not answer"
                raise ShardwrightError(f"{title} did not start: {cause}. --verbose shows its log.")
            yield process
        finally:
            _stop(process)


@contextmanager
def worker_pool(
    options: Mapping[str, Any], verbose: bool = False, python: str = sys.executable
) -> Iterator[str]:
    """The address of workers in a process of their own, since they print every trace they meet."""
    port = free_port()
    command = [python, "-P", "-m", "shardwright_transforms._beam.worker_service", str(port)]
    variables = {"SHARDWRIGHT_BEAM_OPTIONS": json.dumps(options, default=str)}
    with serving("The worker pool", command, port, variables, verbose):
        yield f"127.0.0.1:{port}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _listens(port: int, process: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.1)
    return False


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
