"""Recognising WebDataset shards: tar files in which each example is a run of members of one key."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._model.recipe.arrays import ArrayOptions
from ..._model.recipe.tables import TableOptions
from ..._model.source import Setting, Source
from ..._storage.mounts import Member
from ..archives import archives_in
from ..archives.arranging import is_clutter
from ..archives.containers import container_of, first_members, stem
from ..tables.files import is_image

LABEL = "cls"
TEXTS = ("txt", "json")


def detect(setting: Setting) -> Source | None:
    """It is asked before archives are mounted, because workers list the shards themselves."""
    files, previous = setting.roots[0].files, setting.previous
    declared = setting.recipe.source_type == "webdataset" or bool(previous)
    if not declared and unfit_options(setting.recipe):
        return None
    first = min(
        (each.name for each in archives_in(files, setting) if is_shard(each.name)), default=""
    )
    if not (declared or (first and _is_webdataset(files.path(first)))):
        return None
    from .source import WebDataset

    source = WebDataset(setting)
    for number, root in enumerate(setting.roots):
        if not any(source.shards(number)):
            raise DataError(
                f"{root.files.path(root.files.pattern)} holds no tar files, and a WebDataset "
                "source and its added splits are made of those. Check the path."
            )
    return source


def unfit_options(recipe: Recipe) -> list[str]:
    """Those given that are about a folder of files, and not about shards."""
    unfit = {"label_pattern", "label_value", *TableOptions.model_fields, *ArrayOptions.model_fields}
    unfit |= set() if recipe.label_column == LABEL else {"label_column"}
    return sorted((unfit - {"drop_columns"}) & set(recipe._declared()))


def is_shard(name: str) -> bool:
    return container_of(name) == "tar"


def key_and_ending(name: str) -> tuple[str, str]:
    """As WebDataset divides a name: at the first dot after the last slash."""
    folder, slash, file = name.rpartition("/")
    base, _, ending = file.partition(".")
    return folder + slash + base, ending.lower()


def samples(found: Iterable[Member]) -> Iterator[tuple[str, list[Member]]]:
    for key, run in groupby(found, lambda member: key_and_ending(member.name)[0]):
        yield key, list(run)


def is_usable(member: Member) -> bool:
    return not member.problem and not is_clutter(member.name)


def _is_webdataset(path: str) -> bool:
    """A packed folder may have a text file beside each image too, but no `.cls` file."""
    found = list(samples(filter(is_usable, first_members(path))))
    endings = [{key_and_ending(each.name)[1] for each in run} for _, run in found]
    complete = [
        each for each in endings if each & {LABEL, *TEXTS} and any(is_image(f"a.{e}") for e in each)
    ]
    if 2 * len(complete) <= len(found):
        return False
    in_folders = any("/" in key for key, _ in found)
    is_numbered = re.search(r"(^|\D)0\d{3,}$", stem(path)) is not None
    return LABEL in complete[0] or is_numbered or not in_folders
