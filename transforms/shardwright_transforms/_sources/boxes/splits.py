"""The source's own splits: from lists of images, or from the names of files and folders."""

from collections.abc import Iterable

from ..._model.wording import counted
from .catalogue import Catalogue, Mention
from .matching import find_home, match_at_home, match_elsewhere
from .reading import File, read_lines

# An image that is in several splits stays in the first of these.
PRECEDENCE = ("validation", "test", "train")


def add_list(catalogue: Catalogue, file: File, split: str) -> None:
    """A text file with an image's name or path on each line."""
    origin = catalogue.add_origin(file)
    lines = enumerate(read_lines(file.path, catalogue.recipe), 1)
    catalogue.add_mentions(origin, (Mention(str(number), line) for number, line in lines if line))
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
            add_images(catalogue, [image], split)
            catalogue.has_lists = True
    catalogue.query("DELETE FROM mentions WHERE origin = ?", origin.number)
    catalogue.origins.pop()


def add_folder(catalogue: Catalogue, folder: str, split: str) -> None:
    """All the images under a folder."""
    start = folder and folder + "/"
    rows = catalogue.query("SELECT id FROM images WHERE substr(name, 1, ?) = ?", len(start), start)
    add_images(catalogue, (image for (image,) in rows), split)
    catalogue.has_lists = True


def add_images(catalogue: Catalogue, images: Iterable[int], split: str) -> None:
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
