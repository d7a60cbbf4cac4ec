"""`diff`, against changes that the tests make themselves."""

import csv
import json
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest

import shardwright as sw
from building import splits_by_id
from shardwright._cli import main
from shardwright_transforms._versions import comparison

MARKUP = "=<script>alert(1)</script>\x1b[31m"
EXPECTED = {"added": 3, "changed": 1, "relabelled": 2, "moved": 1, "deleted": 2, "unchanged": 194}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    rows = {f"k{n:03d}": (n + 0.5, "ab"[n % 2]) for n in range(200)}

    def build(**options):
        table = [(key, *values) for key, values in rows.items()]
        pd.DataFrame(table, columns=["key", "x", "y"]).to_csv(folder / "rows.csv", index=False)
        sw.build(folder / "rows.csv", folder / "out", id_column="key", label_column="y", **options)

    build(workers=1)
    del rows["k000"], rows["k001"]
    rows |= {"k002": (2.5, "b"), "k004": (4.5, "b"), "k003": (-1.0, "b")}
    rows |= {"renamed": rows.pop("k005"), "n1": (1e6, "a"), "n2": (2e6, "a")}
    rows[MARKUP] = 3e6, MARKUP
    build(workers=1, seed=3, resplit=True)
    return folder / "out"


@pytest.mark.parametrize("rows_per_partition", [1 << 17, 30])
def test_every_change_is_named(out, monkeypatch, rows_per_partition):
    monkeypatch.setattr(comparison, "_ROWS_PER_PARTITION", rows_per_partition)
    found = sw.diff(out)
    assert {kind: found["changes"][kind] for kind in EXPECTED} == EXPECTED == sw.open(out).changes
    ids = {kind: [row["id"] for row in found[kind]] for kind in list(EXPECTED)[:-1]}
    assert ids == {
        "added": [MARKUP, "n1", "n2"],
        "changed": ["k003"],
        "relabelled": ["k002", "k004"],
        "moved": ["renamed"],
        "deleted": ["k000", "k001"],
    }
    assert found["moved"][0]["previous_id"] == "k005"
    assert found["relabellings"] == [{"before": "a", "after": "b", "examples": 2}]
    old, new = splits_by_id(out / "v0001"), splits_by_id(out)
    old["renamed"] = old.pop("k005")
    crossed = sorted(name for name in old.keys() & new.keys() if old[name] != new[name])
    assert [row["id"] for row in found["changed_split"]] == crossed != []
    assert found["recipe"]["seed"]["after"] == 3
    assert found["classes"] == {MARKUP: {"before": None, "after": 2}}
    assert any(line.startswith("x: the greatest was") for line in found["statistics"])


def test_either_order_and_a_version_with_itself(out):
    backwards, same = sw.diff(out, 2, 1), sw.diff(out, "v0002")
    assert [row["id"] for row in backwards["added"]] == ["k000", "k001"]
    assert {kind: n for kind, n in same["changes"].items() if n} == {"unchanged": 201}
    assert (same["recipe"], same["schema"], same["statistics"]) == ({}, {}, [])


def test_lists_are_cut_but_the_counts_and_the_csv_are_whole(out, tmp_path, capsys):
    assert main(["diff", str(out), "1", "2", "--json", "--limit=1", f"--csv={tmp_path}/all"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (len(found["added"]), found["changes"]["added"]) == (1, 3)
    rows = list(csv.DictReader((tmp_path / "all").read_text().splitlines()))
    assert len(rows) == sum(found["changes"].values()) - 194
    assert {row["id"] for row in rows if row["change"] == "added"} == {f"'{MARKUP}", "n1", "n2"}


def test_users_text_stays_text(out, tmp_path, capsys):
    assert main(["diff", str(out)]) == 0
    text = capsys.readouterr().out
    assert "k005 -> renamed" in text
    assert "\x1b" not in text
    assert main(["diff", str(out), "-o", str(tmp_path / "page.html")]) == 0
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert "script" not in tags
    assert MARKUP.replace("\x1b", "\\x1b") in texts


@pytest.mark.slow
def test_identical_rows_without_ids_are_paired_by_label(tmp_path):
    for labels in ("aabbc", "abbc"):
        table = pd.DataFrame({"x": 1.5, "y": list(labels)})
        options = {"split": "none", "duplicates": "ignore", "max_loss": "100%", "workers": 1}
        sw.build(table, tmp_path, label_column="y", **options)
    found = sw.diff(tmp_path)
    assert {kind: n for kind, n in found["changes"].items() if n} == {"deleted": 1, "unchanged": 4}
    assert found["deleted"][0]["label"] == "a"


def test_what_cannot_be_compared_says_why(out, tmp_path):
    copy = shutil.copytree(out, tmp_path / "out")
    min(copy.glob("v0001/index/train-*")).write_bytes(b"")
    with pytest.raises(sw.DataError, match="does not match its checksum"):
        sw.diff(copy)
    sw.prune(copy, keep=1)
    with pytest.raises(sw.DataError, match="no version before 2"):
        sw.diff(copy)
    with pytest.raises(sw.UsageError, match="Give 0 or more"):
        sw.diff(out, limit=-1)
