"""Annotations in a file for each image, which has the image's name."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from ... import _storage as storage
from .catalogue import Catalogue, Mention, Origin
from .reading import File, stem_of

_SAMPLE = 32

# Whether a file is an annotation, or None if it is empty and so cannot tell.
Check = Callable[[File], bool | None]


def are_annotations(files: Iterable[File], check: Check) -> bool | None:
    """By the first few that can tell."""
    verdicts = (each for each in map(check, islice(files, _SAMPLE)) if each is not None)
    first = list(islice(verdicts, 5))
    return any(first) and 3 * sum(first) >= len(first) if first else None


def by_folder(
    catalogue: Catalogue, ending: str, check: Check
) -> Iterator[tuple[File, Iterator[tuple[File, bool]]]]:
    """Each folder of annotations, and its files, each with whether an image has its name."""
    catalogue.query("CREATE TABLE sidecars (folder, name, path, stem)")
    catalogue.database.executemany(
        "INSERT INTO sidecars VALUES (?, ?, ?, ?)",
        (
            (storage.parent(file.path), *file, stem_of(file.name[: -len(ending)]))
            for file in catalogue.files(ending)
        ),
    )
    catalogue.query("CREATE INDEX sidecars_by_folder ON sidecars (folder)")
    has_image = "EXISTS (SELECT 1 FROM images WHERE stem = sidecars.stem)"

    def files_in(folder: str) -> Iterator[tuple[File, bool]]:
        sql = f"SELECT name, path, {has_image} FROM sidecars WHERE folder = ? ORDER BY 3 DESC, 1"
        return ((File(name, path), found) for name, path, found in catalogue.query(sql, folder))

    sql = f"SELECT folder, min(name), max({has_image}) FROM sidecars GROUP BY folder ORDER BY 2"
    for folder, name, has_images in catalogue.query(sql).fetchall():
        verdict = are_annotations((file for file, _ in files_in(folder)), check)
        if verdict or (verdict is None and has_images):
            yield File((posixpath.dirname(name) or ".") + "/", folder), files_in(folder)


def mention(
    catalogue: Catalogue,
    origin: Origin,
    files: Iterable[tuple[File, bool]],
    check: Check,
    other_name: Callable[[File], str | None] = lambda _: None,
) -> None:
    """A file's own name finds its image. Failing that, `other_name` may."""

    def mentions() -> Iterator[Mention]:
        for file, has_image in files:
            written = storage.basename(file.name).rpartition(".")[0]
            if not has_image:
                if not check(file):
                    continue
                other = other_name(file)
                written = other if other and catalogue.has_image(other) else written
            yield Mention(file.name, written, sidecar=file.path)

    catalogue.add_mentions(origin, mentions())
    sql = "DELETE FROM others WHERE path IN (SELECT sidecar FROM mentions WHERE origin = ?)"
    catalogue.query(sql, origin.number)
