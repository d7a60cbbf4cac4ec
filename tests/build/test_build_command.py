"""The command line: its output, its recipes and its refusals."""

import json
import logging
import os
import pty
import re
import subprocess
import sys

import pytest

import shardwright as sw
from building import manifest_of, photos, put, shard_hashes
from shardwright._cli import command_parser, main


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos("in", cat=10, dog=10)
    return tmp_path


def test_the_summary_ends_with_a_line_that_loads_the_result(here, capsys):
    put("in", {"cat/bad.jpg": b"", "dog/\x1b[31m.txt": b""})
    handlers = list(logging.getLogger().handlers)
    assert main(["build", "in", "out", "--direct_num_workers", "2"]) == 0
    out, err = capsys.readouterr()
    assert "Images in class folders" in out
    assert "Rejected: 1 (empty 1)" in out
    assert [line.split() for line in out.splitlines() if "cat" in line] == [["cat", "8", "1", "1"]]
    assert err.startswith("Reading the source\n")
    assert logging.getLogger().handlers == handlers
    images, _ = next(iter(eval(out.splitlines()[-1], {"shardwright": sw})))
    assert images.shape == (16, 224, 224, 3)


def test_flags_keywords_and_a_recipe_are_one_thing(here, capsys, monkeypatch):
    flags = "--size 8x12 --fit pad --no-one-hot --split train=0.5,val=0.5 --shard-size 2kB"
    assert main(["build", "in", "a", *flags.split(), "--compression=gzip", "--quiet"]) == 0
    options = {"size": (8, 12), "fit": "pad", "one_hot": False, "compression": "gzip"}
    sw.build("in", "b", split={"train": 0.5, "validation": 0.5}, shard_size=2000, **options)
    (here / "r.toml").write_text(
        'source = "in"\ndataset = "c"\nsize = "8x12"\nfit = "crop"\none-hot = false\n'
        'shard_size = "2kB"\ncompression = "gzip"\n[split]\ntrain = 0.5\nvalidation = 0.5\n'
    )
    monkeypatch.chdir("in")
    assert main(["build", "--recipe", "../r.toml", "--fit", "pad", "--quiet"]) == 0
    a, b, c = (here / name for name in "abc")
    assert shard_hashes(a) == shard_hashes(b) == shard_hashes(c)
    assert manifest_of(a)["recipe"] == manifest_of(b)["recipe"] == manifest_of(c)["recipe"]
    assert len(shard_hashes(a)) > 2
    assert all(name.endswith(".tfrecord.gz") for name in shard_hashes(a))


def test_a_dry_run_writes_nothing_and_estimates_the_size(here, capsys):
    assert main(["build", "in", "out", "--size=16", "--encoding=raw", "--dry-run", "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert not os.path.exists("out")
    assert plan["splits"] == {"train": 16, "validation": 2, "test": 2}
    sw.build("in", "out", size=16, encoding="raw")
    assert plan["estimated_bytes"] == sw.versions("out")[0]["bytes"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("in out --sise 8", 2, "Did you mean --size?"),
        ("in out -- --direct_num_wokers=2", 2, "Did you mean --direct_num_workers?"),
        ("in out --label cat", 2, "--label-column"),
        ("in out --size big", 2, "--size 'big' is not valid"),
        ("in out --fit squash", 2, "'stretch', 'crop', 'pad' or 'inside'"),
        ("in out --split train=0.9,test=0.3", 2, "add up to 1.2"),
        ("in out --channels 4 --encoding jpeg", 2, "Use --encoding png"),
        ("in out --runner DaskRunner", 2, "wrong results"),
        ("in out --recipe none.toml", 2, "cannot be read"),
        ("s3://key:secret@bucket/in out", 2, "holds credentials"),
        ("in", 2, "SOURCE and DATASET"),
        ("in in", 2, "both SOURCE and DATASET"),
        ("nowhere out", 1, "does not exist"),
        ("empty out", 1, "is empty"),
        ("in out --split test=30", 1, "asks for 30 examples, and there are 20"),
        ("in out --split test=0.001", 1, "leaves 'test' empty"),
        ("in in/cat", 2, "is not a Shardwright dataset"),
        ("in in/cat/0.jpg", 2, "is a file"),
        ("in in/cat/0.jpg/out", 1, "cannot be written"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(here, capsys, words, status, message):
    os.mkdir("empty")
    before = sorted(here.rglob("*"))
    assert main(["build", "--quiet", *words.split()]) == status
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert message in err
    assert "secret" not in err
    assert sorted(here.rglob("*")) == before


def test_a_misspelt_keyword_is_refused(here):
    with pytest.raises(sw.UsageError, match="Did you mean 'shuffle'"):
        sw.build("in", "out", shufle=False)


@pytest.mark.parametrize("content", [b"", b"\xff\xd8\xff\xe0 cut"], ids=["early", "in decoding"])
def test_too_many_rejects_publish_nothing_but_the_list(here, content):
    put("in", {f"cat/bad{n}.jpg": content for n in range(2)})
    with pytest.raises(sw.DataError, match="2 of 22 inputs were rejected"):
        sw.build("in", "out")
    assert sw.versions("out") == []
    assert "cat/bad1.jpg" in (here / "out/rejects.csv").read_text()
    sw.build("in", "out", max_rejects="10%")
    assert sorted(os.listdir("out")) == [".shardwright", "v0001"]


def test_a_terminal_gets_a_live_bar_and_no_tensorflow_is_imported(here):
    code = "import sys, shardwright._cli as c; s = c.main(); print(s, 'tensorflow' in sys.modules)"
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", code, "build", "in", "out"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as run:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError, match="Input/output"):  # how a terminal says that it ended
            while piece := os.read(ours, 4096):
                shown += piece
        assert run.stdout.read().endswith(b"0 False\n")
    os.close(ours)
    assert "━".encode() in shown
    assert b"WARNING" not in shown


def test_help_begins_with_ten_options_and_h_shows_no_others(capsys):
    def flags(text):
        return re.findall(r"^  (--[a-z-]+)", text, re.MULTILINE)

    assert main(["build", "-h"]) == 0
    common = flags(capsys.readouterr().out)
    every = flags(command_parser("build").format_help())
    assert (len(common), common[0], common[-1]) == (10, "--size", "--dry-run")
    assert every[:10] == common
    assert len(set(every)) == len(every) > 70


@pytest.mark.parametrize("words", [["--help"], ["build", "--help"], ["train", "--help"]])
def test_help_imports_neither_beam_nor_tensorflow(words):
    command = [sys.executable, "-X", "importtime", "-m", "shardwright", *words]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: shardwright" in run.stdout
    assert "shardwright_transforms._errors" in run.stderr
    assert " apache_beam" not in run.stderr
    assert " tensorflow" not in run.stderr
