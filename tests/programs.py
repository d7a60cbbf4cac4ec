"""Running a script as a program of its own, for what depends on a fresh process."""

import os
import subprocess
import sys
import textwrap


def start_program(script, *arguments, temporary=None, flags=()):
    """`temporary` is the folder that it takes for the system's temporary one."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.pop("TF_CPP_MIN_LOG_LEVEL", None)
    if temporary:
        temporary.mkdir(exist_ok=True)
        environment["TMPDIR"] = str(temporary)
    command = [sys.executable, *flags, "-c", textwrap.dedent(script), *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=environment, text=True, **pipes)


def run_program(script, *arguments, **how):
    """Its standard output and error. It has to succeed."""
    with start_program(script, *arguments, **how) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output, errors
