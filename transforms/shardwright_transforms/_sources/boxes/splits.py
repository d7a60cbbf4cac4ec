"""The source's own splits: from lists of images, or from the names of files and folders."""

import re
from collections.abc import Iterable, Iterator

from ..._model.recipe.amounts import split_and_affix
from ..._model.wording import counted
from .catalogue import Catalogue, Mention
from .matching import find_home, match_at_home, match_elsewhere
from .reading import File, read_lines

# An image that is in several splits stays in the first of these.
PRECEDENCE = ("validation", "test", "train")

_LIST_NAME = re.compile("train|val|test|dev")
_OTHER_TASK = re.compile("imagesets/(?!main$)")  # VOC's lists for segmentation, layout and action


def add_named_lists(catalogue: Catalogue) -> None:
    """Files such as `train.txt` and `ImageSets/Main/val.txt`, if their lines name images."""
    by_folder: dict[str, list[tuple[str, File]]] = {}
    for file in catalogue.files(".txt", offered=False):
        folder, _, name = file.name.lower().removesuffix(".txt").rpartition("/")
        if not _LIST_NAME.search(name) or _OTHER_TASK.search(folder) or catalogue.has_image(name):
            continue
        split, affix = split_and_affix(name) or (name, "")
        if split in (*PRECEDENCE, "trainval") and affix in ("", "list"):
            by_folder.setdefault(folder, []).append((split, file))
    for lists in by_folder.values():
        has_train = any(split == "train" for split, _ in lists)
        for split, file in lists:
            if split == "trainval" and has_train:
                catalogue.account_for(file.path, "train and validation together")
            elif any(catalogue.has_image(name) for _, name in _names_in(catalogue, file)):
                add_list(catalogue, file, split.replace("trainval", "train"))
            else:
                catalogue.account_for(file.path, "it lists none of the images")


def add_list(catalogue: Catalogue, file: File, split: str) -> None:
    """A text file with an image's name or path on each line."""
    origin = catalogue.add_origin(file)
    names = _names_in(catalogue, file)
    catalogue.add_mentions(origin, [Mention(str(number), name) for number, name in names])
    home = find_home(catalogue, origin)
    match_at_home(catalogue, origin, home)
    match_elsewhere(catalogue, origin, home)
    sql = "SELECT key, written, image FROM mentions WHERE origin = ?"
    for line, written, image in catalogue.query(sql, origin.number):
        if image is None:
            catalogue.findings.counts["listed without image"] += 1
            row = f"{file.path}:{line}", f"{file.name}:{line}", f"no one image is called {written}"
            catalogue.query("REPLACE INTO others VALUES (?, ?, 1, ?)", *row)
        else:
            _add_images(catalogue, [image], split)
            catalogue.has_lists = True
    catalogue.query("DELETE FROM mentions WHERE origin = ?", origin.number)
    catalogue.origins.pop()


def _names_in(catalogue: Catalogue, file: File) -> Iterator[tuple[int, str]]:
    """With their lines' numbers. More may follow a name, such as the path of its annotation."""
    for number, line in enumerate(read_lines(file.path, catalogue.recipe), 1):
        if words := line.split():
            is_first = len(words) > 1 and not catalogue.has_image(line)
            yield number, words[0] if is_first and catalogue.has_image(words[0]) else line


def add_folder(catalogue: Catalogue, folder: str, split: str) -> None:
    """All the images under a folder."""
    start = folder and folder + "/"
    rows = catalogue.query("SELECT id FROM images WHERE substr(name, 1, ?) = ?", len(start), start)
    _add_images(catalogue, (image for (image,) in rows), split)
    catalogue.has_lists = True


def _add_images(catalogue: Catalogue, images: Iterable[int], split: str) -> None:
    sql = "INSERT OR IGNORE INTO splits VALUES (?, ?)"
    catalogue.database.executemany(sql, ((image, split) for image in images))


def separate(catalogue: Catalogue) -> set[str]:
    """Leave each image in one split, and give the names of the splits."""
    sql = "SELECT split, count(*) FROM splits GROUP BY split"
    sizes: dict[str, int] = dict(catalogue.query(sql))
    shared = "FROM splits WHERE split = ? AND image IN (SELECT image FROM splits WHERE split = ?)"
    for split in sorted(sizes.keys() - {"train"}):
        [(count,)] = catalogue.query(f"SELECT count(*) {shared}", "train", split)
        if count == sizes.get("train"):
            catalogue.query(f"DELETE {shared}", split, "train")
            catalogue.findings.warnings.add(
                f"The source's {split} split has all the images of train. They stay in train alone."
            )
    order = [*(s for s in PRECEDENCE[:-1] if s in sizes), *sorted(sizes.keys() - PRECEDENCE)]
    for number, split in enumerate(order):
        for later in (*order[number + 1 :], "train"):
            if count := catalogue.query(f"DELETE {shared}", later, split).rowcount:
                catalogue.findings.warnings.add(
                    f"The source has {counted(count, 'image')} in both {later} and {split}. "
                    f"Only {split} keeps them."
                )
    return {split for (split,) in catalogue.query("SELECT DISTINCT split FROM splits")}
