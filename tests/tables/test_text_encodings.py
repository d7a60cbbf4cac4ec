"""The encodings of tables, class lists and recipes."""

import pytest

import shardwright as sw
from shardwright_transforms._sources.tables import segments
from tables.table_reading import read

WESTERN = ["Zoë", "5 €", "São Paulo", "20 °C", "l\u2019été"]
WORLD = [*WESTERN, "北京市", "привет", "😀"]


def saved(folder, words, encoding):
    text = "word,n\n" + "".join(f"{word},{n}\n" for n, word in enumerate(words))
    (folder / "t.csv").write_bytes(text.encode(encoding))
    return folder / "t.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("size", [21, 64, 1 << 20])
def test_unicode_is_read_wherever_a_block_ends(tmp_path, monkeypatch, encoding, size):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", size)
    words = ["plain"] * 9 + WORLD * 3
    found = read(saved(tmp_path, words, encoding), unlabelled=True)
    assert (found.values["word"], found.warnings) == (words, "")


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", "Windows-1252"), ("utf-16-le", "UTF-16")]
)
def test_a_guess_comes_with_a_warning(tmp_path, encoding, name):
    found = read(saved(tmp_path, WESTERN, encoding))
    assert found.values["word"] == WESTERN
    assert f"read as {name}. --text-encoding" in found.warnings


def test_the_first_accent_may_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 256)
    words = ["plain"] * 200 + WESTERN
    assert read(saved(tmp_path, words, "cp1252")).values["word"] == words


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["привет мир", "Москва"]),
        ("gbk", ["北京市", "上海"]),
        ("shift_jis", ["東京です"]),
    ],
)
def test_other_encodings_need_the_option(tmp_path, encoding, words):
    path = saved(tmp_path, words * 3, encoding)
    with pytest.raises(sw.DataError, match="--text-encoding"):
        read(path)
    assert read(path, text_encoding=encoding).values["word"] == words * 3


def test_a_byte_order_mark_outranks_the_option(tmp_path):
    assert read(saved(tmp_path, WORLD, "utf-8-sig"), text_encoding="cp1251").values["word"] == WORLD


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_class_list_is_any_unicode(tmp_path, encoding):
    (tmp_path / "classes.txt").write_bytes("\r\n".join(WORLD).encode(encoding))
    table = saved(tmp_path, WORLD, "utf-8")
    options = {"label_column": "word", "classes": tmp_path / "classes.txt", "split": "none"}
    assert list(sw.build(table, tmp_path / "out", workers=1, **options).classes) == WORLD


def test_the_encoding_of_a_class_list_is_never_guessed(tmp_path):
    (tmp_path / "classes.txt").write_bytes("café\nthé\n".encode("cp1252"))
    with pytest.raises(sw.UsageError, match="Save it as UTF-8"):
        sw.build(tmp_path, tmp_path / "out", classes=tmp_path / "classes.txt")


@pytest.mark.parametrize("rows", [30, 31])
def test_utf8_that_is_mostly_symbols_is_not_taken_for_utf16(tmp_path, rows):
    cells = [f"0.{n}µm±°²" for n in range(10, 10 + rows)]
    (tmp_path / "t.csv").write_text("size,label\n" + "".join(f"{c},a\n" for c in cells), "utf-8")
    found = read(tmp_path / "t.csv")
    assert (found.values["size"], found.warnings) == (cells, "")
