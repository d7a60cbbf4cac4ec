"""`report`: gather each section, and fill the template."""

import json
import os
import tempfile
from collections.abc import Callable
from importlib.resources import files
from typing import Any, TypeVar

import jinja2

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError
from shardwright_transforms._statistics.summary import read_statistics
from shardwright_transforms._versions import Version, locate, number_of

from .._building.tfds import built_if_tfds, is_tfds
from .._console.terminal import plain, size_text
from .._reading.dataset import as_path, as_version
from .._reading.outputs import output_path
from .._reading.splits import check_shards
from . import charts, lists
from .census import Census, take_census
from .gallery import Thumbnails, gallery
from .statistics import measure, number_text
from .verdict import judge, leak_checks

_T = TypeVar("_T")


def report(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    version: int | None = None,
) -> str:
    """Write one self-contained HTML page about a dataset, and return its path.

    If it meets damage, it writes the page, which says so, and then raises `DataError`.

    Args:
        path: A dataset or one version. A TFDS folder is first built into a temporary folder.
        output: The page. The default is `NAME-vNNNN-report.html` in the working directory.
        version: The version's number. The default is the newest.
    """
    if is_tfds(source := as_path(path)):
        with tempfile.TemporaryDirectory() as folder:
            built = built_if_tfds(source, os.path.join(folder, storage.basename(source)))
            return report(built, output, version=version)
    found = locate(source, as_version(version))
    default = f"{_name(found)}-v{found.manifest.version:04d}-report.html"
    target = output_path(default if output is None else output, "-o", folder=False)
    damage: list[str] = []
    storage.write(target, _template().render(_sections(found, damage)).encode())
    if damage:
        raise DataError(f"{damage[0]}\nThe report on what could be read is {target}")
    return target


def _name(version: Version) -> str:
    name = storage.basename(version.folder)
    return name if number_of(name) is None else storage.basename(storage.parent(version.folder))


def _sections(version: Version, damage: list[str]) -> dict[str, Any]:
    def attempt(section: Callable[..., _T], *arguments: Any) -> _T | None:
        try:
            return section(version, *arguments)
        except DataError as error:
            if str(error) not in damage:
                damage.append(str(error))
            return None

    manifest = version.manifest
    for split in manifest.splits.values():
        attempt(check_shards, split)
    census = attempt(take_census) or Census()
    measures = attempt(measure, census)
    thumbnails = Thumbnails(manifest)
    duplicates = attempt(lists.duplicates, thumbnails)
    pictures = attempt(gallery, census, measures.by_class if measures else {}, thumbnails)
    rejects = attempt(lists.rejects)
    filtered = attempt(lists.filtered)
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    return {
        "name": _name(version),
        "manifest": manifest,
        "verdict": judge(manifest, damage),
        "checked": leak_checks(manifest),
        "shards": len(shards),
        "stored_bytes": sum(shard.bytes for shard in shards),
        "splits": charts.splits(manifest),
        "classes": charts.classes(manifest),
        "gallery": pictures,
        "measures": measures,
        "statistics": read_statistics(version),
        "sources": charts.sources(census),
        "rejects": rejects,
        "filtered": filtered,
        "duplicates": duplicates,
    }


def _text(value: object, most: int = 160) -> str:
    """Short enough for the page's size, with whatever would not show written as an escape."""
    text = plain(str(value)[: most + 1])
    return text if len(text) <= most else text[:most] + "…"


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        value = ", ".join(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in value.items())
    return _text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 1200)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(
            lambda name: files(__package__).joinpath(name).read_text("utf-8")
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": _text,
        "whole": "{:,}".format,
        "number": number_text,
        "size": size_text,
        "setting": _setting,
    }
    return environment.get_template("page.html")
