"""Runs commands that meet a disaster at their nth change to the file system.

It reads [disaster, n, command] lines, and answers each with [status, changes seen, stderr]. Each
command runs in a fork, so that Beam is imported only once.
"""

import errno
import json
import os
import signal
import sys
import tempfile
from itertools import count

import shardwright._building.driver  # noqa: F401
from shardwright._cli import main


def run(disaster, when, command, tally):
    changes = count(1)

    def watch(event, arguments):
        writes = event == "open" and isinstance(arguments[0], str) and arguments[2] & os.O_CREAT
        if not (writes or event in ("os.rename", "os.remove", "os.link", "os.rmdir")):
            return
        number = next(changes)
        os.write(tally, b".")
        if disaster == "full":
            if writes and number >= when and not os.path.exists(arguments[0]):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), arguments[0])
        elif number == when:
            os.kill(os.getpid(), getattr(signal, disaster))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    return main(command)


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    for line in sys.stdin:
        with tempfile.TemporaryFile() as tally, tempfile.TemporaryFile() as errors:
            if not (child := os.fork()):
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
                os.dup2(errors.fileno(), 2)
                os._exit(run(*json.loads(line), tally.fileno()))
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            errors.seek(0)
            print(json.dumps([status, tally.seek(0, 2), errors.read().decode()]), flush=True)
