"""The code blocks of a page of the manual, and running them as a reader would."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import shardwright as sw
from shardwright._cli import main

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# (\S+\.(?:py|toml))\n")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


@dataclass(frozen=True)
class Snippet:
    """One command, or one whole block of Python or TOML."""

    language: str
    text: str


def snippets(page):
    for language, text in _FENCE.findall(Path(page).read_text()):
        if language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            yield from (Snippet("sh", line) for line in lines if shlex.split(line, comments=True))
        elif language in ("python", "toml"):
            yield Snippet(language, text)
        else:
            assert language in ("", "text", "json", "console"), f"nothing runs {language}"


def words_of(command):
    return [os.path.expanduser(word) for word in shlex.split(command, comments=True)]


class Reader:
    """Types a page's snippets in order, in the working directory and in one Python session."""

    def __init__(self):
        self._names = {"__name__": "__main__"}
        self._typed = 0
        self._servers = []

    def run(self, snippet):
        if snippet.language == "sh":
            self._command(snippet.text)
        elif named := _FILE_NAME.match(snippet.text):
            Path(named[1]).write_text(snippet.text)
        elif snippet.language == "toml":
            sw.Recipe(**tomllib.loads(snippet.text))
        else:
            self._python(snippet.text)

    def close(self):
        for server in self._servers:
            server.terminate()
            server.wait()

    def _command(self, line):
        words = words_of(line)
        needs_shell = re.search(r"[|<>*$;&]", _QUOTED.sub("", line).partition(" #")[0])
        if words[-1] == "&":
            self._servers.append(subprocess.Popen(words[:-1]))
        elif words[0] == "shardwright" and not needs_shell:
            assert main(words[1:]) == 0  # in this process, which spares each the imports
        else:
            subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)

    def _python(self, text):
        # From a file, since a step's identity is made from its source.
        self._typed += 1
        path = Path(f".typed-{self._typed}.py").resolve()
        path.write_text(text)
        if "from tfrecord" in text:  # that package cannot share a process with TensorFlow
            subprocess.run([sys.executable, path], check=True)
        else:
            exec(compile(text, path, "exec"), self._names)
