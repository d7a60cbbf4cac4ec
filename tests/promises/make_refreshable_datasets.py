"""Make an archive of tiny datasets with their sources, for later releases to refresh.

    python -m promises.make_refreshable_datasets FILE.zip

refreshable-b4900d6.zip was made with that release's code on PYTHONPATH, as `released_builds`
describes. It is never made again.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import shardwright as sw
from building import splits_by_id
from promises.released_sources import (
    class_folders,
    floats,
    manifest_rows,
    noise,
    rows,
    write_csv,
    write_npz,
)

ARCHIVE = Path(__file__).with_name("refreshable-b4900d6.zip")
COUNT = 20
ADDED = 8
# The new class sorts before the old ones, so numbering the classes anew would show.
NEW_CLASS = "ant"
SOURCES = {
    "photos": "sources/photos",
    "manifest": "sources/listed/labels.csv",
    "table": "sources/table.csv",
    "arrays": "sources/arrays.npz",
}
OPTIONS = {
    "photos": {"size": 8},
    "manifest": {"size": 8, "label_column": "label"},
    "table": {},
    "arrays": {"size": 6},
}


def in_memory():
    return floats("memory", COUNT, 3), np.arange(COUNT) % 2


def write_sources(folder):
    class_folders(folder / SOURCES["photos"], COUNT)
    listed = folder / SOURCES["manifest"]
    write_csv(listed, manifest_rows(listed.parent, COUNT))
    write_csv(folder / SOURCES["table"], rows(COUNT))
    labels = [row["label"] for row in rows(COUNT)]
    write_npz(folder / SOURCES["arrays"], x=noise("stored", COUNT, 8, 8, 3), y=labels)


def add_examples(folder, kind):
    """Add ADDED examples to an unpacked source, some of them of NEW_CLASS."""
    source, classes = folder / SOURCES[kind], ("cat", NEW_CLASS)
    added = rows(ADDED, COUNT, classes)
    if kind == "photos":
        class_folders(source, ADDED, COUNT, classes)
    elif kind == "manifest":
        listed = manifest_rows(source.parent, ADDED, COUNT, classes)
        _, old = source.read_bytes().split(b"\n", 1)
        new = write_csv(source, listed).read_bytes()
        source.write_bytes(new + old)
    elif kind == "table":
        write_csv(source, added + rows(COUNT))
    else:
        with np.load(source) as old:
            x = np.concatenate([noise("added", ADDED, 8, 8, 3), old["x"]])
            y = [*(row["label"] for row in added), *old["y"]]
        write_npz(source, x=x, y=y)


def restore_deleted_photo(folder):
    """Move the deleted test image back into the source, and return its id."""
    [path] = (folder / "deleted").glob("*/*")
    name = path.relative_to(folder / "deleted").as_posix()
    path.rename(folder / SOURCES["photos"] / name)
    return name


def unpack(folder):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


def main(archive):
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as out,
    ):
        folder, split = Path(scratch), "train=0.6,validation=0.2,test=0.2"
        write_sources(folder)
        for kind, options in OPTIONS.items():
            sw.build(folder / SOURCES[kind], folder / kind, split=split, workers=1, **options)
        sw.build(in_memory(), folder / "memory", workers=1)

        # A new photo takes the deleted one's place in `test`. So when that returns, only its
        # tombstone sends it there: as a new example it would be dealt to another split.
        name = min(n for n, s in splits_by_id(folder / "photos").items() if s == "test")
        (folder / "deleted" / name).parent.mkdir(parents=True)
        (folder / SOURCES["photos"] / name).rename(folder / "deleted" / name)
        class_folders(folder / SOURCES["photos"], 1, 100, [Path(name).parent.name])
        sw.refresh(folder / "photos", workers=1)

        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            content = path.read_bytes()
            if path.name == "manifest.json":
                content = content.replace(scratch.encode(), b"")
            out.writestr(path.relative_to(folder).as_posix(), content)


if __name__ == "__main__":
    main(sys.argv[1])
