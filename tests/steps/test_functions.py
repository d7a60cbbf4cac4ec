"""Marking, naming, importing, identifying and shipping the user's own functions."""

import functools
import importlib
import os
import pickle
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._model import functions
from shardwright_transforms._model.functions import name_of, resolve, source, step

HEADER = f"from {functions.__name__} import name_of, resolve, source, step\n"
LEAVES_MARKER = "open('imported', 'w').close()\n"
KEEP = "@step\ndef keep(row):\n    return row\n"


class Project:
    """A user's folder, which is the working directory."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text, header=HEADER):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + textwrap.dedent(text))

    def forget(self):
        for name, module in list(sys.modules.items()):
            if str(self.folder) in repr(module):
                del sys.modules[name]

    def identity(self, name="mine:work"):
        self.forget()
        return resolve(name, "step").identity

    def python(self, *arguments, cwd=None, **variables):
        root = str(Path(functions.__file__).parents[3])
        done = subprocess.run(
            [sys.executable, "-B", *arguments],
            cwd=cwd or self.folder,
            env={**os.environ, "PYTHONPATH": root, **variables},
            capture_output=True,
            text=True,
        )
        return (done.stdout + done.stderr).strip()

    def on_worker(self, function, expression="f.load()(1)"):
        elsewhere = self.folder / "worker"
        elsewhere.mkdir(exist_ok=True)
        (elsewhere / "f").write_bytes(pickle.dumps(function))
        code = f"import pickle; get = lambda: pickle.load(open('f', 'rb')); f = get(); print({expression})"  # noqa: E501
        return self.python("-c", code, cwd=elsewhere)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    project = Project(tmp_path)
    yield project
    project.forget()


def add(row, amount=1):
    """Adds."""
    return row + amount


class Add:
    def __init__(self, amount):
        self.amount = amount

    def __call__(self, row):
        return row + self.amount


def adding(amount):
    return step(lambda row: (row, amount))


@pytest.mark.parametrize(
    "function",
    [add, lambda row: row + 1, functools.partial(add, amount=1), Add(1), Add(1).__call__],
)
def test_any_callable_can_be_marked(function):
    marked = step(resized=True)(function)
    resolved = resolve(marked, "step")
    assert marked(1) == 2 and marked.__wrapped__ is function
    assert (resolved.resized, resolved.batched) == (True, False)
    assert pickle.loads(pickle.dumps(resolved)).load() is marked
    assert resolve(resolved.name, "step").load() is marked


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: step("v2"), "marks a function"),
        (lambda: step(resized="yes"), "True or False"),
        (lambda: step(version=[]), "version"),
        (lambda: step(Add), "instance"),
        (lambda: step(lambda: 1), "one argument"),
        (lambda: source(add), "no arguments"),
        (lambda: resolve(add, "step"), "@sw.step"),
        (lambda: resolve(step(add), "source"), "marked as a step.*@sw.source"),
        (lambda: name_of("steps.py"), "module:function"),
        (lambda: name_of("../a:b"), "module:function"),
        (lambda: resolve("os:system", "step"), "not marked"),
        (lambda: resolve("__main__:gone", "step"), r"notebook.*steps=\[\.\.\.\]"),
        (lambda: resolve("mine:make.<locals>.f", "step"), r"steps=\[\.\.\.\]"),
    ],
)
def test_mistakes_say_what_to_do(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_the_latest_function_of_a_name_wins():
    first, second = adding(1), adding(2)
    assert resolve(name_of(first), "step").load() is second


def test_a_name_is_imported_from_the_working_directory(project):
    text = "import functools\ndef add(row, n): return row + n\n"
    project.write("space/inner/mine.py", text + "work = step(functools.partial(add, n=2))")
    before = sys.path[:]
    work = resolve("space.inner.mine:work", "step").load()
    assert (work(1), name_of(work), sys.path) == (3, "space.inner.mine:work", before)


@pytest.mark.parametrize("name", ["plain:keep", "package.__main__:x", "marked:other", "talks:keep"])
def test_a_module_without_the_marked_function_is_not_imported(project, name):
    project.write("plain.py", LEAVES_MARKER + "def keep(row): pass", header="")
    project.write("talks.py", LEAVES_MARKER + "# @sw.step\ndef keep(row): pass")
    project.write("package/__init__.py", LEAVES_MARKER, header="")
    project.write("package/__main__.py", LEAVES_MARKER + "x = 1", header="")
    project.write("marked.py", LEAVES_MARKER + KEEP)
    with pytest.raises(UsageError, match="not imported"):
        resolve(name, "step")
    assert not (project.folder / "imported").exists()
    resolve("marked:keep", "step")
    assert (project.folder / "imported").exists()


@pytest.mark.parametrize(
    ("cwd", "name"),
    [("out", "theirs"), ("link", "theirs"), (".", "out.theirs"), (".", "link.theirs"), (".", "to")],
)
def test_nothing_is_imported_from_the_dataset(project, monkeypatch, cwd, name):
    project.write("out/theirs.py", LEAVES_MARKER + KEEP)
    Path("link").symlink_to("out")
    Path("to.py").symlink_to("out/theirs.py")
    monkeypatch.chdir(cwd)
    monkeypatch.syspath_prepend("")
    with pytest.raises(UsageError, match="never imported from"):
        resolve(f"{name}:keep", "step", never_from=[str(project.folder / "link")])
    assert not list(project.folder.rglob("imported"))


def test_a_guarded_script_is_imported_with_the_same_identity(project):
    main = 'if __name__ == "__main__":\n    f = resolve(keep, "step"); print(f.name, f.identity)'
    project.write("make-data.py", KEEP + main)
    name, identity = project.python("make-data.py").split()
    assert name == "make-data:keep"
    assert resolve(name, "step").identity == identity


@pytest.mark.parametrize(
    "main",
    [
        "print(name_of(keep))",
        "def main(): print(name_of(keep))\nmain()",
        "import other\nother.run(keep)",
    ],
)
def test_an_unguarded_script_is_not_imported(project, main):
    project.write("other.py", "def run(f): print(name_of(f))")
    project.write("script.py", LEAVES_MARKER + KEEP + main)
    name = project.python("script.py")
    Path("imported").unlink()
    with pytest.raises(UsageError, match='if __name__ == "__main__"'):
        resolve(name, "step")
    assert not Path("imported").exists()


def test_errors_show_only_the_users_frames(project):
    project.write("broken.py", KEEP + "1 / 0")
    with pytest.raises(UsageError, match=r'last\):\n  File ".*broken.py", line 5') as caught:
        resolve("broken:keep", "step")
    assert str(caught.value).count("File ") == 1

    project.write("mine.py", "@step\ndef work(row):\n    return row['absent']")
    work = resolve("mine:work", "step")
    with pytest.raises(KeyError) as raised:
        work.load()({})
    failure = work.failure(raised.value, "cat/1.jpg")
    assert isinstance(failure, ShardwrightError)
    assert str(failure).startswith("The step mine:work failed on cat/1.jpg:\nTraceback")
    assert "row['absent']" in str(failure) and "marks.py" not in str(failure)


MINE = """
import dataclasses, enum, functools, re
import helpers
from helpers import TABLE
LIMIT = 10
RENAMES = {"a": LIMIT}
RENAMES["b"] = 11
CALLS = []
COUNT = 0
WORDS = frozenset({"x", "y", "z"})
PATTERN = re.compile("a+")
UNUSED = 50

class Side(enum.Enum):
    LEFT = 12

@dataclasses.dataclass
class Box:
    size: int = 13
    def grown(self):
        return self.size + 14

@functools.cache
def cached(n):
    return cached(n - 1) if n else 15

@step(version="one")
def work(row, extra=16):
    '''Words.'''
    global COUNT
    from late import shift  # a comment
    COUNT += 1
    CALLS.append(f"{row:>{extra}}")
    assert row not in {"p", "q", "r"} | WORDS and PATTERN
    total = sum(RENAMES.values()) + Box().grown() + Side.LEFT.value + cached(2) + TABLE[0]
    return helpers.twice(row) + total + extra + shift()
"""
HELPERS = "FACTOR = [17]\nTABLE = [18]\ndef twice(n): return n * FACTOR[0]\ndef idle(): return 51"
LATE = "def shift(): return 19"


def write_all(project, old="", new=""):
    for name, text in (("mine", MINE), ("helpers", HELPERS), ("late", LATE)):
        project.write(f"{name}.py", text.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((str(number), "99") for number in range(10, 20)),
        ('"one"', '"two"'),
        ('"one"', '"one", resized=True'),
        ("a+", "b+"),
        ('"z"', '"w"'),
        ("+ total", "- total"),
    ],
)
def test_identity_follows_what_the_step_does(project, old, new):
    write_all(project)
    before = project.identity()
    write_all(project, old, new)
    assert project.identity() != before


@pytest.mark.parametrize(
    ("old", "new"),
    [("a comment", "more\n\n"), ("Words", "Prose"), ("50", "9"), ("51", "9"), ("(2)", "( 2, )")],
)
def test_identity_ignores_the_rest(project, old, new):
    write_all(project)
    before = project.identity()
    write_all(project, old, new)
    assert project.identity() == before


def test_identity_is_the_same_after_running_and_in_other_processes(project, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_all(project)
    work = resolve("mine:work", "step")
    work.load()(1)
    assert resolve("mine:work", "step").identity == work.identity
    for seed in "12":
        code = HEADER + "print(resolve('mine:work', 'step').identity)"
        assert project.python("-c", code, PYTHONHASHSEED=seed) == work.identity


def test_identity_without_source(project):
    def identity(number, seed):
        code = (
            f"f = step(lambda r: r in {{'a', 'b', {number}}}); print(resolve(f, 'step').identity)"
        )
        return int(project.python("-c", HEADER + code, PYTHONHASHSEED=seed), 16)

    assert identity(1, "1") == identity(1, "2") != identity(2, "1")


@pytest.mark.parametrize("make", [adding, lambda n: step(functools.partial(add, amount=n)), Add])
def test_identity_follows_bound_data(make):
    def identities():
        values = [1, 1.0, "1", [1], {"a": {1}}, {"a": {2}}, np.zeros(2000), np.eye(1, 2000, 999)[0]]
        return [resolve(step(make(value)), "step").identity for value in values]

    assert len(set(identities())) == 8 and identities() == identities()


@pytest.mark.parametrize("number", ["11", "14", "17"])
def test_identity_describes_the_imported_code_not_the_edited_file(project, number):
    write_all(project)
    before = project.identity()
    write_all(project, number, "99")
    assert resolve("mine:work", "step").identity == before != project.identity()


@pytest.mark.parametrize(("old", "new"), [("17", "999"), ("n * F", "n ** F")])
def test_a_helper_edited_between_its_import_and_marking(project, monkeypatch, old, new):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(project.folder)
    write_all(project)
    importlib.import_module("helpers")
    write_all(project, old, new)
    assert resolve("mine:work", "step").identity != project.identity()


def test_a_worker_needs_none_of_the_users_files(project):
    write_all(project)
    registry = cloudpickle.list_registry_pickle_by_value()
    work = resolve("mine:work", "step")
    assert cloudpickle.list_registry_pickle_by_value() == registry
    for file in project.folder.glob("*.py"):
        file.unlink()
    assert project.on_worker(work, "f.load()(1), f.load() is get().load()") == "145 True"


def test_a_package_whose_modules_refer_to_each_other_is_sent(project):
    project.write("lib/__init__.py", "from . import a")
    project.write("lib/a.py", "import lib\ndef one(): return 1")
    project.write("lib/b.py", "def two(): return 2")
    body = "    from .b import two\n    return lib.a.one() + two()"
    project.write("lib/mine.py", "import lib\n@step\ndef work(row):\n" + body)
    work = resolve("lib.mine:work", "step")
    (project.folder / "lib").rename("moved")
    assert project.on_worker(work) == "3"


def test_what_cannot_be_pickled_is_imported_by_name(project):
    text = (
        "import threading\nLOCK = threading.Lock()\n@step\ndef work(row):\n    with LOCK: return 7"
    )
    project.write("mine.py", text)
    work = resolve("mine:work", "step")
    assert project.on_worker(work) == "7"
    project.write("mine.py", text.replace("7", "8"))
    assert "not the same" in project.on_worker(work)


def test_what_can_be_neither_pickled_nor_imported_works_only_here(project):
    lock = threading.Lock()
    work = resolve(step(lambda row: lock.locked()), "step")
    assert pickle.loads(pickle.dumps(work)).load()(1) is False
    assert "A worker cannot load the step" in project.on_worker(work)


def test_importing_is_cheap(project):
    heavy = "{'numpy', 'pyarrow', 'pydantic', 'apache_beam', 'cloudpickle'}"
    assert project.python("-c", f"{HEADER}import sys; print({heavy} & set(sys.modules))") == "set()"
