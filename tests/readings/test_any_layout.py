"""A labelled set, laid out in random ways, gives its true labels and splits, or a stop."""

import random
from collections import Counter
from unicodedata import normalize

import pytest

import shardwright as sw
from archives.packing import pack
from building import put
from readings.judged import judged
from shardwright_transforms import _storage as storage

CLASSES = ["cat", "dog", "great dane", "pâté", "train station", "test tube", "validator", "ant"]
SPLIT_WORDS = {
    "train": ["train", "training"],
    "validation": ["val", "valid", "validation", "dev"],
    "test": ["test", "testing"],
}
AFFIXES = ["{}", "{}", "{}_set", "{}2017", "seg_{}", "{} data", "pets-{}-images", "{}set"]
WRAPPERS = ["archive", "data", "images", "My Set v2", "2024"]
STRAYS = {
    "README.md": b"See cat/1.jpg, cat/2.jpg and dog/3.jpg.",
    ".DS_Store": b"\0",
    "Thumbs.db": b"\0",
    "__MACOSX/._1.jpg": b"\0",
    "notes.txt": b"Taken in May.\n",
    "classes.txt": b"cat\ndog\n",
    "train.py": b"pass\n",
    "cover.png": b"a stray image",
}


def draw_examples(draw):
    """(split, label) by a file's content."""
    classes = draw.sample(CLASSES, draw.randint(2, 3))
    splits = draw.choice([[None], ["train", "test"], ["train", "validation"], list(SPLIT_WORDS)])
    pairs = [(s, c) for s in splits for c in classes for _ in range(draw.randint(3, 6))]
    return {f"image {number}".encode(): pair for number, pair in enumerate(pairs)}


def draw_split_names(draw):
    affix, case = draw.choice(AFFIXES), draw.choice([str.lower, str.title, str.upper])
    return {s: case(affix.format(draw.choice(words))) for s, words in SPLIT_WORDS.items()}


def in_folders(draw, examples):
    names, labels_in_names = draw_split_names(draw), draw.random() < 0.2
    inside = {s: draw.choice([[], [], [name], ["images"]]) for s, name in names.items()}
    forms = {split: draw.choice(["NFC", "NFD"]) for split in (None, *names)}
    files, numbers = {}, Counter()
    for content, (split, label) in examples.items():
        numbers[split, label] += 1  # so that the classes have the same file names
        shown, number = normalize(forms[split], label), numbers[split, label]
        folders = [names[split], *inside[split]] if split else []
        own = f"{shown}_{number}.jpg" if labels_in_names else f"{shown}/{number}.jpg"
        files["/".join([*folders, own])] = content
    return files


def in_lists(draw, examples):
    names, folder = draw_split_names(draw), draw.choice(["", "images/", "photos/all/"])
    style = draw.choice(["one table", "a table for each split", "text"])
    files, lists = {}, {}
    for number, (content, (split, label)) in enumerate(examples.items()):
        files[path := f"{folder}{number}.jpg"] = content
        if style == "text":
            lists.setdefault(f"{names.get(split, 'labels')}.txt", []).append(f"{path} {label}")
        elif not split:
            lists.setdefault("labels.csv", ["path,label"]).append(f"{path},{label}")
        elif style == "one table":
            rows = lists.setdefault("labels.csv", ["path,label,split"])
            rows.append(f"{path},{label},{names[split]}")
        else:
            lists.setdefault(f"{names[split]}.csv", ["file,class"]).append(f"{path},{label}")
    return files | {name: "\n".join(rows).encode() for name, rows in lists.items()}


def in_archives(draw, examples, folder):
    """An archive for each split, which may hold a folder of its own name."""
    names = draw_split_names(draw)
    for split in sorted({split for split, _ in examples.values()}):
        inside = draw.choice(["", f"{names[split]}/"])
        own = [(label, data) for data, (each, label) in examples.items() if each == split]
        files = {f"{inside}{label}/{n}.jpg": data for n, (label, data) in enumerate(own)}
        pack(folder / f"{names[split]}{draw.choice(['.zip', '.tar.gz'])}", files)
    return folder


def lay_out(draw, examples, folder):
    if all(split for split, _ in examples.values()) and draw.random() < 0.1:
        return in_archives(draw, examples, folder / "source")
    files = draw.choice([in_folders, in_folders, in_lists])(draw, examples)
    for wrapper in [None, *draw.sample(WRAPPERS, draw.randint(0, 3))]:
        files = {f"{wrapper}/{name}" if wrapper else name: data for name, data in files.items()}
        files |= {name: data for name, data in STRAYS.items() if draw.random() < 0.15}
    container = draw.choice(["", "", ".zip", ".tar", ".tar.gz"])
    return (pack if container else put)(folder / f"source{container}", files)


def outcome(seed, folder):
    draw = random.Random(seed)
    examples = draw_examples(draw)
    try:
        found = judged(lay_out(draw, examples, folder))
    except sw.DataError:
        return "stopped"
    read = {storage.read(found.paths[name]): pair for name, pair in found.examples.items()}
    assert read == examples, f"seed {seed}"
    return "doubted" if found.doubts else "read"


@pytest.mark.parametrize(
    "seeds", [range(150), pytest.param(range(150, 600), marks=pytest.mark.slow)]
)
def test_any_layout_gives_the_true_dataset_or_a_stop(tmp_path, seeds):
    outcomes = Counter(outcome(seed, tmp_path / str(seed)) for seed in seeds)
    assert outcomes["read"] > 0.85 * len(seeds), outcomes
