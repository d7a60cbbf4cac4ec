"""Where the members of a source's archives go in the one folder that stands for them all."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from ... import _storage as storage
from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._storage.mounts import Member
from ..listing import clutter
from ..tables.files import format_of, is_image, split_in
from .containers import stem

_NOTE = re.compile(
    r"readme|licen[cs]e|copying|citation|checksum|(md5|sha\d+)sum|submission"
    r"|\.(md|rst|pdf|html?|md5|sha\d+|url)$",
    re.IGNORECASE,
)

Folder = tuple[str, ...]


def is_note(name: str) -> bool:
    """Whether a file is about the data, and not part of it."""
    return not is_image(name) and _NOTE.search(name.rpartition("/")[2]) is not None


def is_clutter(name: str) -> bool:
    *folders, file = name.split("/")
    return bool(clutter(file)) or any(clutter(each, folder=True) for each in folders)


@dataclass
class Archive:
    """What one archive holds. Its members lose the prefix `wrapper`, and go into `target`."""

    name: str  # relative to the source's folder
    folders: set[Folder] = field(default_factory=set)  # those with files directly in them
    data_folders: set[Folder] = field(default_factory=set)  # those with other data than images
    has_images: bool = False
    table_splits: set[str | None] = field(default_factory=set)  # those in its tables' names
    wrapper: Folder = ()
    target: Folder = ()

    def add(self, member: Member) -> None:
        if member.problem or is_clutter(member.name):
            return
        folder = tuple(member.name.split("/")[:-1])
        self.folders.add(folder)
        if is_image(member.name):
            self.has_images = True
        elif not is_note(member.name):
            self.data_folders.add(folder)
            if format_of(member.name):
                self.table_splits.add(split_in(storage.basename(member.name)))

    @property
    def around_all(self) -> Folder:
        """The folders that all members are in. One like `year=2024` is a table's column."""
        return tuple(takewhile(lambda name: "=" not in name, _common(self.folders)))

    @property
    def around_folders(self) -> Folder:
        """Less the innermost if that holds only files, since it may be a class."""
        return self.around_all[:-1] if self.folders == {self.around_all} else self.around_all

    @property
    def may_list_images(self) -> bool:
        """Whether some member may refer to others, which then have to keep their names."""
        return bool(self.table_splits) or self.around_all in self.data_folders

    def to_json(self) -> dict[str, str]:
        return {"wrapper": "/".join(self.wrapper), "target": "/".join(self.target)}

    def renamed(self, name: str) -> str:
        inner = name.removeprefix("".join(f"{each}/" for each in self.wrapper))
        return "/".join([*self.name.split("/")[:-1], *self.target, inner])


def arrange(archives: Sequence[Archive], added: bool) -> list[str]:
    """Set each one's `wrapper` and `target`, and give any doubts.

    `added` is for an `--add-split` source.
    """
    doubts = []
    if len(archives) == 1:
        _arrange_one(archives[0], added)
    else:
        by_split = not added and len({split_in(stem(each.name)) for each in archives}) > 1
        groups: dict[tuple[str, str | None], list[Archive]] = {}
        for each in archives:
            split = split_in(stem(each.name)) if by_split else None
            groups.setdefault((os.path.dirname(each.name), split), []).append(each)
        for (_, split), group in groups.items():
            if split:
                _arrange_split(group, split)
            else:
                doubts += _arrange_together(group)
    return doubts


def keep_earlier(archive: Archive, earlier: Mapping[str, str]) -> bool:
    """Whether its `to_json` of the previous version, `earlier`, changed its wrapper."""
    if earlier["target"] != "/".join(archive.target):
        raise DataError(
            f"Beside the archives that are there now, {archive.name} would be another split or "
            "class than it was. Build into a new dataset, or run the first `build` command again "
            "and give a new split with --add-split."
        )
    # A file that is added beside the wrapper must not change every id.
    wrapper = tuple(filter(None, earlier["wrapper"].split("/")))
    is_there = any(folder[: len(wrapper)] == wrapper for folder in archive.folders)
    if not is_there or len(archive.around_all) >= len(wrapper):
        return False
    archive.wrapper = wrapper
    return True


def keep_apart(archives: Sequence[Archive], recipe: Recipe) -> list[str]:
    """Give each a folder of its own, and give any doubts."""
    for each in archives:
        each.wrapper, each.target = each.around_folders, (*each.target, stem(each.name))
    if recipe.image_column or recipe.label_pattern or not any(a.has_images for a in archives):
        return []
    return [
        "The archives have members of the same names, so each was read as a folder with the "
        "archive's name, and those may have been taken for classes. If their tables list the "
        "images, name that column with --image-column. Otherwise give --label-pattern."
    ]


def _arrange_one(archive: Archive, added: bool) -> None:
    first = archive.around_all[:1]
    archive.wrapper = (*first, *_before_splits(archive.around_folders[1:]))
    # The only folder of a held-out split may be its only class.
    if added and first and not archive.around_folders and not _is_named_for(archive, first[0]):
        archive.wrapper = ()


def _arrange_split(archives: Sequence[Archive], split: str) -> None:
    for each in archives:
        named = each.around_all and _is_named_for(each, each.around_all[-1])
        each.wrapper, each.target = each.around_all if named else each.around_folders, (split,)
        if not each.has_images and each.table_splits == {split}:
            each.target = ()  # train.csv belongs beside train/


def _arrange_together(archives: Sequence[Archive]) -> list[str]:
    """As if all were unpacked into one folder, less the folders that only tell them apart."""
    stems, numbered = [stem(each.name) for each in archives], _are_numbered(archives)
    own = [_before_splits(each.around_folders) for each in archives]
    inside = [
        {folder[len(wrapper)] for folder in each.folders if len(folder) > len(wrapper)}
        for each, wrapper in zip(archives, own, strict=True)
    ]
    share_folders = len(set().union(*inside)) < sum(map(len, inside))
    shared = _before_splits(_common([each.around_all for each in archives]))
    shared = shared if len(archives) > 1 else own[0]
    for each, name, wrapper in zip(archives, stems, own, strict=True):
        each.wrapper = wrapper if share_folders else shared
        if numbered and each.around_all[:1] == (name,) and not each.wrapper:
            each.wrapper = (name,)
        if not numbered and each.has_images and each.folders == {each.wrapper} and len(stems) > 1:
            each.target = (name,)  # cats.zip and dogs.zip
    wrappers = sorted({"/".join(each.wrapper) for each in archives if each.wrapper})
    if len({re.sub(r"\d+", "", each) for each in wrappers}) < 2:
        return []
    return [
        f"The archives' outer folders, such as {wrappers[0]}/ and {wrappers[1]}/, hold folders of "
        "the same names, so they were merged. If the outer ones are the classes, unpack the "
        "archives into one folder, and give it with --label-pattern '^([^/]+)/'."
    ]


def _are_numbered(archives: Sequence[Archive]) -> bool:
    """`part-1` and `part-2` are, but not `class_0`, a bare digit, or ImageNet's `n01440764`."""
    stems = [stem(each.name).lower() for each in archives]
    words, *others = {re.sub(r"\d+", "", each) for each in stems}
    if others or re.search("class|label|categor|digit", words):
        return False
    if not words:
        return min(map(len, stems)) > 2
    return not re.fullmatch(r"[a-z]\d{8}", stems[0])


def _is_named_for(archive: Archive, folder: str) -> bool:
    return folder == stem(archive.name) or split_in(folder) is not None


def _before_splits(folders: Folder) -> Folder:
    return tuple(takewhile(lambda name: not split_in(name), folders))


def _common(folders: Collection[Folder]) -> Folder:
    levels = takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))
    return tuple(names[0] for names in levels)
