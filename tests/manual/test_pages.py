"""Every page's commands and snippets run in order, and its links lead somewhere."""

import os
import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from building import put
from manual.blocks import Reader, snippets, words_of
from manual.inputs import images, provide
from shardwright._cli import command_parser
from shardwright._cli.beam_options import parse_with_beam_options
from shardwright._training import api
from shardwright_transforms._storage import remote
from store_servers import serving, upload

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
MOST_STEPS = 3

# What cannot run here, and why. Its flags, files and syntax are still checked.
NOT_RUN = {
    r"^pip install|^python -m venv|^source |^\./run_local\.sh": "tests/test_installation.py does",
    r"^tests/run\.sh|^\.ci/run": "this is one of those tests",
    r"^python benchmarks/": "it takes minutes",
    r"^python examples/train_detector\.py": "tests/detection does",
    r"--runner=FlinkRunner": "the tests marked flink do",
    r"--runner=DataflowRunner|^gcloud |^docker ": "it needs a cloud or Docker",
    r"^tensorboard ": "it serves until it is stopped",
    r"(?m)^import (torch|datasets)$": "the library is too large to install for this",
    r"^def (members|links)\(": "it is a fragment of the source",
}


def check_without_running(snippet):
    if snippet.language == "python":
        compile(snippet.text, "snippet", "exec")
        return
    words = words_of(snippet.text)
    if words[0] == "shardwright":
        parse_with_beam_options(command_parser(words[1]), words[2:])
    for word in words:
        if re.match(r"(benchmarks|examples|deploy|tests|\.ci|\.)/", word):
            assert (ROOT / word).exists()


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An empty folder with the repository's examples, in which training stops after a few steps."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HF_HOME", os.getenv("HF_HOME", str(Path.home() / ".cache/huggingface")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    checked = api.checked
    short = {"steps": MOST_STEPS, "epochs": None}
    monkeypatch.setattr(api, "checked", lambda **options: checked(**options | short))
    yield
    remote.use_options(None)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if any(snippets(p))], ids=lambda p: p.name)
def test_the_examples_run(page, desk, data):
    with ExitStack() as stack:
        reader = stack.enter_context(closing(Reader()))
        if page.name == "stores.md":
            stack.enter_context(serving("s3")).new_bucket("my-bucket")
            upload(put("local", images()), "s3://my-bucket/photos")
        for snippet in snippets(page):
            print(f"$ {snippet.text}")
            if any(re.search(pattern, snippet.text) for pattern in NOT_RUN):
                check_without_running(snippet)
            else:
                provide(page.name, snippet.text, data)
                reader.run(snippet)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []
