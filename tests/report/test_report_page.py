import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import shardwright as sw
from building import photos, picture, put
from report_pages import MARKUP, Page, assert_is_inert, page_of, pixels_of
from shardwright._cli import main
from shardwright._report import census


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Given splits, with a leak, a conflict, a reject and markup in every kind of name."""
    folder = tmp_path_factory.mktemp("report")
    source = photos(folder / "in" / "train", cat=12, **{MARKUP: 10}).parent
    files = {"test/cat/leak.jpg": 0, f"train/{MARKUP}/{MARKUP}.jpg": 1, f"test/{MARKUP}/a.jpg": 50}
    put(
        source,
        files | {f"train/cat/{MARKUP}.jpg": b"", "train/cat/b.png": picture(9, "PNG", (9, 7))},
    )
    return sw.build(source, folder / MARKUP, size=16, encoding="png", workers=1)


def test_the_page_tells_what_the_dataset_holds(dataset, tmp_path):
    page = page_of(dataset, tmp_path)
    assert list(page.text)[:3] == ["", "verdict", "counts"]
    assert "examples leak between splits" in page.text["verdict"]
    assert "1 of 27 inputs was rejected" in page.text["verdict"]
    assert page.row("counts", "cat") == ["", "13", "1", "14"]
    assert page.row("counts", MARKUP) == ["", "11", "1", "12"]
    assert (page.row("sources", "JPEG")[1], page.row("sources", "PNG")[1]) == ("25", "1")
    assert "The smallest is 9 \N{MULTIPLICATION SIGN} 7" in page.text["sources"]
    assert page.row("rejects", f"train/cat/{MARKUP}.jpg") == [dataset.rejects["detail"][0]]
    assert page.row("recipe", "size") == ["[16, 16]"]
    assert re.search(
        "leaks between splits.*cat in test.*conflicting labels", page.text["duplicates"], re.S
    )
    assert len(page.images["duplicates"]) == 4
    assert_is_inert(page)


def test_pictures_and_channels_are_those_of_the_stored_records(dataset, tmp_path):
    page = page_of(dataset, tmp_path)
    train = {each["source_id"].decode(): each for each in dataset.records("train")}
    assert len(page.images["images"]) == 16
    for image in page.images["images"]:
        stored = train[image["title"]]
        assert np.array_equal(pixels_of(image), stored["image"])
        assert MARKUP.startswith(image["alt"][:40]) == (stored["label"] == 0)
    green = np.stack([each["image"][..., 1] for each in train.values()])
    expected = [f"{green.mean():.2f}", f"{green.std():.2f}", f"{green.mean() / 255:.4f}"]
    assert page.row("channels", "green")[:3] == expected
    assert "all 24 examples in train" in page.text["channels"]


def test_markup_stays_text_in_a_browser(dataset, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    path = Path(sw.report(dataset, tmp_path / "report.html"))
    # Without the policy, so that it is the escaping that is tested.
    path.write_text(re.sub("<meta http-equiv.*>", "", path.read_text(), count=1))
    flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --dump-dom"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert page.text[""].strip().startswith(f"{MARKUP}, version 1")
    assert page.row("counts", MARKUP) == ["", "11", "1", "12"]
    assert_is_inert(page)


def test_a_sample_is_called_one(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(census, "_ROWS", 13)
    page = page_of(dataset, tmp_path)
    assert "a sample of 12 of the 24 examples" in page.text["channels"]
    assert "a sample of 13 images" in page.text["sources"]


def test_the_command_prints_the_path_and_keeps_out_of_versions(
    dataset, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert main(["report", dataset.path]) == 0
    assert capsys.readouterr().out == f"{tmp_path / MARKUP}-v0001-report.html\n"
    assert (tmp_path / f"{MARKUP}-v0001-report.html").exists()
    (tmp_path / "link").symlink_to(dataset.path)
    for place in (f"{dataset.path}/index/a.html", "link/manifest.json", str(tmp_path)):
        assert main(["report", dataset.path, "-o", place]) == 2
    monkeypatch.chdir(dataset.path)
    assert main(["report", "."]) == 2
    assert "never changes" in capsys.readouterr().err


@pytest.mark.parametrize("pattern", ["train*.tfrecord", "index/train*", "index/_duplicates*"])
def test_damage_is_the_verdict(dataset, tmp_path, pattern):
    copy = shutil.copytree(dataset.path, tmp_path / "v0001")
    file = next(copy.glob(pattern))
    file.write_bytes(file.read_bytes()[:-8] + b"damaged!")
    with pytest.raises(sw.DataError, match="damaged"):
        sw.report(copy, tmp_path / "report.html")
    verdict = Page((tmp_path / "report.html").read_text()).text["verdict"]
    assert "do not train" in verdict
    assert file.name in verdict


def test_a_compressed_unlabelled_dataset(tmp_path):
    source = put(tmp_path / "in", {f"{n}.jpg": n for n in range(5)})
    built = sw.build(source, tmp_path / "out", compression="gzip", split="none", workers=1)
    page = page_of(built, tmp_path)
    assert page.text["verdict"].strip().startswith("Ready to train")
    assert [image["title"] for image in page.images["images"]] == list(built.index["id"])


def test_a_table_has_its_rows_and_statistics(data, tmp_path):
    import pandas as pd

    path = data / "tables" / "penguins.csv"
    options = {"label_column": "species", "split": "none", "shuffle": False, "workers": 1}
    page = page_of(sw.build(path, tmp_path / "out", **options), tmp_path)
    mass = pd.read_csv(path)["body_mass_g"]
    expected = ["2", "", "2700", f"{mass.mean():.0f}", f"{mass.std(ddof=0):.1f}", "6300"]
    assert page.row("columns", "body_mass_g")[1:] == expected
    assert page.row("columns", "sex")[1:] == ["0", "3 distinct: male 48.8%, female 48.0%, NA 3.2%"]
    assert page.rows["rows"][1][:3] == ["Adelie", "Torgersen", "39.1"]
    assert page.rows["rows"][4][2] == "missing"


def test_rows_that_leak_are_shown_by_their_values(tmp_path):
    rows = [f"{2**62 + n},{n % 2},{'test' if n > 7 else 'train'}" for n in range(10)]
    (tmp_path / "in.csv").write_text("\n".join(["x,y,part", *rows, f"{2**62},0,test"]))
    options = {"label_column": "y", "split_column": "part", "workers": 1}
    page = page_of(sw.build(tmp_path / "in.csv", tmp_path / "out", **options), tmp_path)
    assert page.text["duplicates"].count(f"x = {2**62}") == 2
    assert page.row("columns", "x")[-2:] == [f"{np.arange(8).std():.4g}", str(2**62 + 7)]


@pytest.mark.slow
def test_a_thousand_classes_of_noise_stay_under_10_mb(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (3000, 96, 96, 3), np.uint8)
    names = np.array([f"{n % 1000:03}" + "<&>" * 60 for n in range(3000)])
    np.savez(tmp_path / "in.npz", x=noise, y=names)
    page = page_of(sw.build(tmp_path / "in.npz", tmp_path / "out", workers=1), tmp_path)
    assert len(page.images["images"]) == len(page.rows["counts"]) - 1 == 1000
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
