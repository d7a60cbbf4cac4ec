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
from shardwright_transforms._foreign.finding import sniff_records
from shardwright_transforms._model.order_values import time_text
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
from .objects import measure_boxes, with_box_warnings
from .overlays import Palette, drawings, is_annotated
from .statistics import measure, number_text
from .verdict import judge, leak_checks

_T = TypeVar("_T")
# Options that keep a TFRecord file's examples together and in order, however many are bad.
_AS_IT_IS: dict[str, Any] = {
    "source_type": "records",
    "split": "none",
    "shuffle": False,
    "max_rejects": "100%",
}


def report(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    version: int | str | None = None,
) -> str:
    """Write one self-contained HTML page about a dataset, and return its path.

    If it meets damage, it writes the page, which says so, and then raises `DataError`.

    Args:
        path: A dataset or one version. A TFDS folder or a TFRecord file is first built into a
            temporary folder.
        output: The page. The default is `NAME-vNNNN-report.html` in the working directory.
        version: The version's number or tag. The default is the newest.
    """
    if is_tfds(source := as_path(path)):
        with tempfile.TemporaryDirectory() as folder:
            built = built_if_tfds(source, os.path.join(folder, storage.basename(source)))
            return report(built, output, version=version)
    if _is_record_file(source):
        from .._building.api import build

        with tempfile.TemporaryDirectory() as folder:
            built = os.path.join(folder, storage.basename(source))
            build(source, built, **_AS_IT_IS)
            return report(built, output, version=version)
    found = locate(source, as_version(version))
    default = f"{name_of(found)}-v{found.manifest.version:04d}-report.html"
    target = output_path(default if output is None else output, "-o", folder=False)
    damage: list[str] = []
    storage.write(target, template("page.html").render(_sections(found, damage)).encode())
    if damage:
        raise DataError(f"{damage[0]}\nThe report on what could be read is {target}")
    return target


def _is_record_file(path: str) -> bool:
    return not storage.is_dir(path) and bool(storage.stat(path)) and sniff_records(path)[1]


def name_of(version: Version) -> str:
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
    if is_annotated(manifest):
        pictures, drawn = None, attempt(drawings, census)
    else:
        by_class = measures.by_class if measures else {}
        pictures, drawn = attempt(gallery, census, by_class, thumbnails), None
    boxes = attempt(measure_boxes, census)
    annotations = attempt(lists.annotations)
    rejects = attempt(lists.rejects)
    filtered = attempt(lists.filtered)
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    return {
        "name": name_of(version),
        "manifest": manifest,
        "verdict": judge(with_box_warnings(manifest, boxes), damage),
        "checked": leak_checks(manifest),
        "shards": len(shards),
        "stored_bytes": sum(shard.bytes for shard in shards),
        "splits": charts.splits(manifest),
        "classes": charts.classes(manifest),
        "annotated": charts.annotated_classes(manifest),
        "palette": Palette(manifest),
        "gallery": pictures,
        "drawings": drawn,
        "boxes": boxes,
        "annotations": annotations,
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


def template(page: str) -> jinja2.Template:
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
        "time": time_text,
        "size": size_text,
        "setting": _setting,
    }
    return environment.get_template(page)
