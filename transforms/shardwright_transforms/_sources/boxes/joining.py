"""Joining a root's annotations with its images, so that every one of either is accounted for."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ..._errors import DataError
from ..._model.wording import counted
from ..tables.files import is_image, split_in
from . import splits
from .catalogue import Catalogue, Mention, Origin
from .matching import find_home, is_mask_folder, match_at_home, match_elsewhere
from .objects import Annotation
from .reading import quoted

_MENTION = ", ".join(f'mentions."{name}"' for name in Mention._fields)
_SPLIT = "(SELECT split FROM splits WHERE image = images.id)"
_NAMED_ORIGINS = 8

_folder_split = lru_cache(maxsize=1024)(split_in)


class Input(NamedTuple):
    """An image, an annotation that has none, or a file that is ignored."""

    name: str
    reason: str | None = None
    detail: str | None = None  # a reason without one is for an ignored file
    size: int | None = None
    time: int | None = None
    split: str | None = None
    group: str | None = None
    image_id: int | None = None
    sidecar: str | None = None
    origin: int | None = None
    annotation: Annotation | None = None


class Join:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._findings = catalogue, catalogue.findings
        self._homes = {each.number: find_home(catalogue, each) for each in catalogue.origins}
        origins = sorted(catalogue.origins, key=self._precedence)
        for match in (match_at_home, match_elsewhere):
            for origin in origins:
                match(catalogue, origin, self._homes[origin.number])
                self._claim(origin)
        self._check_matched()
        self._findings.origins.update(sorted(each.name for each in origins)[:_NAMED_ORIGINS])
        self._listed = splits.separate(catalogue)
        self._labelled = self._count_labelled()
        is_split = len(self._labelled) > 1 and bool(self._labelled.keys() - {"train", None})
        self._is_split = catalogue.earlier.get("split", is_split)
        self._has_ids = catalogue.earlier.get("image_ids", self._are_ids_distinct())
        if is_split and not self._is_split and not catalogue.reading.split:
            self._findings.doubts.add(
                "This dataset keeps its own splits, but a new build would take those that the "
                "source now has. To get them, build a new dataset."
            )
        self._findings.kept |= {"split": self._is_split, "image_ids": self._has_ids}

    def inputs(self) -> Iterator[Input]:
        yield from self._mentioned()
        yield from self._unmentioned()
        sql = "SELECT name, reason FROM others WHERE reason NOT NULL AND offered >= ?"
        for name, reason in self._catalogue.query(sql, self._catalogue.reading.is_nearby):
            yield Input(name, reason)

    def _precedence(self, origin: Origin) -> tuple[Any, ...]:
        """Of two annotations for one image, the first counts: `train.json` before `all.json`."""
        is_astray = self._homes[origin.number].contradicts(origin)
        return origin.split is None, is_astray, len(origin.name), origin.name

    def _claim(self, origin: Origin) -> None:
        """Give the origin the images that it has matched, unless an earlier mention has them."""
        catalogue, first, same, other = self._catalogue, origin, 0, 0
        # A plus sign keeps SQLite from choosing that column's index.
        matched = (
            f"FROM mentions WHERE origin = {origin.number} AND +image NOT NULL AND reason IS NULL"
        )
        unclaimed = f"{matched} AND id IS NOT (SELECT mention FROM images WHERE id = image)"
        new = catalogue.query(
            "UPDATE images SET mention = (SELECT min(id) FROM mentions WHERE image = images.id "
            f"AND +origin = ?) WHERE id IN (SELECT image {matched}) AND coalesce(mention, -1) < 0",
            origin.number,
        ).rowcount
        for mention, image, key in catalogue.query(f"SELECT id, image, key {unclaimed}"):
            if self._repeats(earlier := self._claimant(image), origin, key):
                same += 1
                continue
            other, first = other + 1, catalogue.origins[earlier[0]]
            catalogue.query(
                "UPDATE mentions SET reason = 'annotated-twice', detail = ? WHERE id = ?",
                f"{first.name} and {origin.name} give it other objects; remove one",
                mention,
            )
        if origin.split and not catalogue.has_lists:
            catalogue.query(f"INSERT OR IGNORE INTO splits SELECT image, ? {matched}", origin.split)
        catalogue.query(f"DELETE {unclaimed}")
        if same and not (new or other or origin.split):
            catalogue.account_for(origin.path, "other files have the same annotations")
        if other > new and first.path != origin.path:
            self._set_aside(origin, first, other)

    def _claimant(self, image: int) -> tuple[int, str, str | None]:
        sql = "SELECT origin, key, sidecar FROM mentions WHERE id = (SELECT mention FROM images "
        [row] = self._catalogue.query(sql + "WHERE id = ?)", image)
        return row[0], row[1], row[2]

    def _repeats(self, earlier: tuple[int, str, str | None], origin: Origin, key: str) -> bool:
        """Whether it has the objects that an earlier mention has. Sidecars are not compared."""
        first, second = (
            Counter(box[:5] for box in self._catalogue.objects_of(*each))
            for each in (earlier[:2], (origin.number, key))
        )
        return earlier[2] is None and first == second

    def _set_aside(self, origin: Origin, first: Origin, count: int) -> None:
        """Another version of the annotations is no fault of the images."""
        self._catalogue.query(
            "UPDATE mentions SET reason = ?, detail = NULL WHERE origin = ? "
            "AND reason = 'annotated-twice'",
            *(f"its annotation in {first.name} is read, not that in {origin.name}", origin.number),
        )
        self._findings.doubts.add(
            f"{first.name} and {origin.name} both annotate {counted(count, 'image')}, and the "
            f"first was read. To read one alone, give {quoted('--annotations', first.path)} or "
            f"{quoted('--annotations', origin.path)}."
        )

    def _check_matched(self) -> None:
        catalogue = self._catalogue
        if catalogue.query("SELECT 1 FROM images WHERE mention NOT NULL").fetchone():
            return
        sql = "SELECT origin, written FROM mentions WHERE reason IS NULL ORDER BY 1, 2"
        if row := catalogue.query(sql).fetchone():
            raise DataError(
                f"{catalogue.origins[row[0]].path} annotates images such as {row[1]!r}, but none "
                f"of them is under {catalogue.reading.images.folder}. Name their folder with "
                "--image-root. To read other images without boxes, give --source-type images."
            )

    def _count_labelled(self) -> Counter[str | None]:
        """The annotated images by split."""
        sql = f"SELECT {_SPLIT}, folder, count(*) FROM images WHERE mention > 0 GROUP BY 1, 2"
        counts = Counter[str | None]()
        for listed, folder, count in self._catalogue.query(sql):
            if not self._is_unlisted(listed, folder):
                counts[self._split(listed, folder)] += count
        return counts

    def _split(self, listed: str | None, folder: str) -> str | None:
        by_folder = _folder_split(folder)
        is_unknown = self._catalogue.has_lists and by_folder in self._listed
        return listed or (None if is_unknown else by_folder)

    def _is_unlisted(self, listed: str | None, folder: str) -> bool:
        has_lists = self._catalogue.has_lists and len(self._listed) > 1
        return has_lists and self._split(listed, folder) is None

    def _are_ids_distinct(self) -> bool:
        """COCO's files often count their images from 0, which will do if each is a split."""
        split = _SPLIT if self._is_split else "NULL"
        return not self._catalogue.query(
            f"SELECT 1 FROM mentions JOIN images ON mention = mentions.id GROUP BY {split}, "
            "image_id HAVING count(*) > 1 OR image_id IS NULL"
        ).fetchone()

    def _mentioned(self) -> Iterator[Input]:
        catalogue, counts = self._catalogue, self._findings.counts
        rows = catalogue.query(
            f"SELECT origin, name, folder, size, time, {_SPLIT}, {_MENTION} FROM mentions "
            "LEFT JOIN images ON images.id = image ORDER BY mentions.id"
        )
        for origin, name, folder, size, time, listed, *fields in rows:
            mention = Mention(*fields)
            reason, detail = mention.reason, mention.detail
            if name is None:
                is_place = reason and not is_image(mention.written)  # such as a table's line
                name = mention.written if is_place else self._homes[origin].name_of(mention.written)
                if not reason:
                    reason = "missing"
                    detail = (
                        f"{catalogue.origins[origin].name} annotates it, but there is no such "
                        "image in a format that is read; restore it, or remove its annotation"
                    )
            elif not reason and self._is_unlisted(listed, folder):
                reason = "in no list of a split"
                counts["unlisted"] += 1
            if reason and not detail:
                yield Input(name, reason)
                continue
            objects = () if mention.sidecar else catalogue.objects_of(origin, mention.key)
            yield Input(
                *(name, reason, detail, size, time and int(time)),
                split=self._final_split(listed, folder or ""),
                group=mention.group,
                image_id=mention.image_id if self._has_ids else None,
                sidecar=mention.sidecar,
                origin=origin,
                annotation=Annotation(objects, mention.height, mention.width, mention.relative),
            )

    def _final_split(self, listed: str | None, folder: str) -> str | None:
        return (self._split(listed, folder) or "train") if self._is_split else None

    def _unmentioned(self) -> Iterator[Input]:
        catalogue, counts, reading = self._catalogue, self._findings.counts, self._catalogue.reading
        rows = catalogue.query(
            f"SELECT name, folder, size, time, {_SPLIT}, mention, "
            "folder IN (SELECT folder FROM images WHERE mention > 0), "
            "EXISTS (SELECT 1 FROM images AS twin WHERE twin.stem = images.stem "
            "AND twin.folder = images.folder AND twin.mention > 0) "
            "FROM images WHERE coalesce(mention, -1) < 0"
        )
        has_test = "test" in {*self._labelled, *catalogue.recipe.add_split}
        for name, folder, size, time, listed, unclear, is_among_annotated, has_twin in rows:
            split, image = self._split(listed, folder), Input(name, size=size, time=int(time))
            if unclear or has_twin:
                yield Input(name, "another image has its name")
            elif reading.format is None:
                yield image
            elif is_mask_folder(folder) and not is_among_annotated:
                counts["masks"] += 1
                yield Input(name, "a mask")
            elif reading.format == "yolo" and (
                (listed in self._labelled.keys() - {None})
                or (is_among_annotated and not self._is_unlisted(listed, folder))
            ):
                counts["without file"] += 1
                negative = Annotation(relative=True, missing=True)
                yield image._replace(split=self._final_split(listed, folder), annotation=negative)
            elif split == "test" and not (has_test or reading.split or reading.is_nearby):
                counts["unlabelled test"] += 1
                yield image._replace(split="test")
            elif is_among_annotated or not reading.is_nearby:
                counts["unannotated"] += 1
                counts["unannotated among others"] += is_among_annotated
                yield Input(name, "no annotation names it")
