"""Whether a source has boxes, and in which format, from a bounded look at its files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from ... import _storage as storage
from ..._errors import DataError, UsageError
from ..._model.observations import names_no_class
from ..._model.recipe import Recipe, flag
from ..._model.recipe.amounts import split_and_affix
from ..._model.source import Root, Setting, Source
from ..._storage.patterns import Selection, select
from ..listing import Glimpse, entries, look
from ..tables.files import ending, format_of, is_image
from . import OTHER_READINGS
from .reading import TITLES, File, Reading, quoted, stem_of

_MAX_FOLDERS = 48
_SUBFOLDERS = 8
_MAX_NAMES = 200_000
_MAX_FILES = 12  # of one format, that are opened
_YOLO_FILES = (".yaml", ".yml", ".names")
_TELLING = re.compile(r"annot|label|image|train|val|test|voc|data", re.IGNORECASE)
# A word with a box's x in it, an image's name where there is no header, or UTF-16.
_BOX_HEADER = re.compile(
    rb"(?i)(?<![a-z])(?:x(?:min|tl|c|cent\w+)?|(?:c|min|center|centre|bb|roi|rect)x|left)(?![a-z])"
    rb"|box|\.(?:jpe?g|png|bmp|tiff?|webp)\b|\0"
)


def recognise(setting: Setting, seen: Glimpse, sure: bool) -> Source | None:
    recipe, root = setting.recipe, setting.roots[0]
    in_classes = not (sure or recipe.image_root) and _has_class_folders(seen)
    if in_classes and not _suggests_yolo(seen):
        return None  # the judge says so if boxes go unused
    earlier = (setting.previous or {}).get("box_source", {})
    found = _readings(root, setting, sure, earlier.get("", {}))
    found = [each for each in found if not in_classes or each[0].format == "yolo"]
    if not found:
        if not (recipe.annotations or recipe.source_type or earlier):
            return None
        raise DataError(
            f"No boxes were found in {recipe.annotations or recipe.source}. They are read from "
            "COCO's JSON, Pascal VOC's XML, YOLO's text files, and tables with columns such as "
            "filename, class, xmin, ymin, xmax and ymax. --annotations PATH says where they are."
        )
    _check_options(recipe)
    (reading, _), *others = found
    if not sure and (manifest := _labelled_images(setting, seen, found[0][1])):
        return manifest
    doubts = []
    if others and not earlier:
        options = [quoted("--annotations", _pattern(each, files)) for each, files in found]
        doubts.append(
            f"The boxes in {TITLES[reading.format]} were read, and not those in "
            f"{', '.join(files[0].name for _, files in others)}. "
            f"Choose with {' or '.join(options)}."
        )
    readings = [reading]
    for added in setting.roots[1:]:
        own = _readings(added, setting, True, earlier.get(added.split, {}))
        readings.append(own[0][0] if own else Reading(None, added.files, added.files, added.split))
    from .source import BoxSource

    return BoxSource(replace(setting, doubts=(*setting.doubts, *doubts)), readings)


def _check_options(recipe: Recipe) -> None:
    other_task = ["task"] if recipe.task not in (None, "detect") else []
    for name in (n for n in (*other_task, *OTHER_READINGS) if n in recipe._declared()):
        raise UsageError(f"{flag(name)} does not go with boxes. Leave it out.")


def _readings(
    root: Root, setting: Setting, sure: bool, earlier: dict[str, object]
) -> list[tuple[Reading, list[File]]]:
    """Each format that is there, the likeliest first, with some of its files."""
    recipe = setting.recipe
    images = annotations = root.files
    if recipe.annotations and not root.split:
        annotations = _selected(recipe.annotations, "--annotations")
    if recipe.image_root and not (root.split and _image_stems(_names(images, setting))):
        images = _selected(recipe.image_root, "--image-root")
    reading = Reading(None, images, annotations, root.split)
    if annotations.kind == "file" and ending(annotations.pattern) in (".yaml", ".yml"):
        reading = _by_config(reading, recipe)
    names = _names(reading.annotations, setting)
    files = [File(name, reading.annotations.path(name)) for name in names if not is_image(name)]
    stems = _image_stems(
        names if reading.images == reading.annotations else _names(reading.images, setting)
    )
    found = dict(_formats(files, stems, reading, recipe, sure))
    if sure and not found and reading.annotations.kind == "folder":  # look at every file
        listed = (e.name for e in entries(Root(reading.annotations), setting) if not e.problem)
        names = sorted(islice((name for name in listed if not is_image(name)), _MAX_NAMES))
        files = [File(name, reading.annotations.path(name)) for name in names]
        found = dict(_formats(files, stems, reading, recipe, sure))
    if found and not stems and reading.images == reading.annotations:
        reading, stems = _with_images_nearby(reading, setting)
    if "table" in found and not sure and not _names_some(found["table"], stems, recipe):
        del found["table"]
    formats = [name for name in found if earlier.get("format", name) == name]
    return [(replace(reading, format=name), found[name]) for name in formats]


def _formats(
    files: list[File], stems: set[str], reading: Reading, recipe: Recipe, sure: bool
) -> Iterator[tuple[str, list[File]]]:
    """A format's module is imported only if some file could be in it."""

    def those(*endings: str) -> list[File]:
        return [file for file in files if file.name.lower().endswith(endings)]

    def have_image(files: Iterable[File]) -> list[File]:
        return [file for file in files if stem_of(file.name.rpartition(".")[0]) in stems]

    if documents := those(".json", ".json.gz"):
        from . import coco

        paired = set(have_image(documents))
        likeliest = sorted(documents, key=lambda f: (f in paired, not _TELLING.search(f.name)))
        hits = (file for file in likeliest[:_MAX_FILES] if coco.holds_boxes(file, recipe))
        if first := next(hits, None):
            yield "coco", [first]
    if xml := have_image(those(".xml")) or those(".xml") * (sure or bool(stems)):
        from . import sidecars, voc

        if sidecars.are_annotations(_spread(xml), lambda file: voc.holds_boxes(file, recipe)):
            yield "voc", xml
    if texts := have_image(those(".txt")) or those(".txt") * (sure and not stems):
        from . import sidecars, yolo

        if sidecars.are_annotations(_spread(texts), lambda file: yolo.holds_boxes(file, recipe)):
            yield "yolo", texts
    if tables := list(islice(_box_tables(files, reading, recipe, sure), 2)):
        yield "table", tables


def _box_tables(files: list[File], reading: Reading, recipe: Recipe, sure: bool) -> Iterator[File]:
    named = reading.annotations.kind == "file"
    tables = [
        f for f in files if format_of(f.name) or ending(f.name) == ".xlsx" or (named and sure)
    ]
    for file in tables[:_MAX_FILES]:
        if not (sure or _may_have_boxes(file)):
            continue
        from . import box_columns, table

        if not (named or table.is_table(file.name)):
            continue
        rows = table.first_rows(
            file, recipe, strict=bool(recipe.annotations and format_of(file.name))
        )
        columns = rows and box_columns.find_columns(rows, recipe)
        if rows and columns and (sure or table.are_objects(columns, rows)):
            yield file


def _may_have_boxes(file: File) -> bool:
    """Most plain text tables can be ruled out without parsing them."""
    if not file.name.lower().endswith((".csv", ".tsv")):
        return True
    try:
        return _BOX_HEADER.search(storage.read(file.path, 0, 2048)) is not None
    except OSError:
        return False


def _names_some(tables: list[File], stems: set[str], recipe: Recipe) -> bool:
    """Whether the images of a table of boxes are there. If not, it is a table like any other."""
    from ..tables.values import as_names
    from . import box_columns, table

    for rows in filter(None, (table.first_rows(file, recipe) for file in tables)):
        if columns := box_columns.find_columns(rows, recipe):
            cells = as_names(rows.cells[columns.image]).drop_null().unique().to_pylist()
            if not stems.isdisjoint(map(stem_of, cells)):
                return True
    return False


def _labelled_images(setting: Setting, seen: Glimpse, boxes: list[File]) -> Source | None:
    """Boxes may be an extra beside a table that gives each image its class."""
    from .. import manifests
    from ..tables.names import LABEL_NAMES, fold
    from . import box_columns, table

    files, recipe = setting.roots[0].files, setting.recipe
    for name in [name for name in seen.top_files if table.is_table(name)][:_MAX_FILES]:
        rows = table.first_rows(File(name, files.path(name)), recipe)
        if not rows or box_columns.find_columns(rows, recipe):
            continue
        labelled = any(fold(column) in LABEL_NAMES for column in rows.cells)
        if labelled and any(map(box_columns.names_images, rows.cells.values())):
            doubt = (
                f"The labels in {name} were read, and not the boxes in {boxes[0].name}. For "
                "those, give `--task detect`. If the labels are meant, give `--task classify`."
            )
            return manifests.detect(replace(setting, doubts=(*setting.doubts, doubt)), seen)
    return None


def _by_config(reading: Reading, recipe: Recipe) -> Reading:
    """YOLO's YAML file stands for the folder that it describes."""
    from . import yolo_config

    named = reading.annotations
    config = yolo_config.load(File(named.pattern, named.path(named.pattern)), recipe)
    if config is None:
        return reading
    folder = Selection("folder", yolo_config.folder_of(config))
    images = folder if reading.images == named else reading.images
    return replace(reading, images=images, annotations=folder, config=config.file.path)


def _with_images_nearby(reading: Reading, setting: Setting) -> tuple[Reading, set[str]]:
    """For annotations alone: their folder if it holds images, or else the one above it."""
    here = reading.annotations.folder
    above = [storage.parent(here)] if _TELLING.search(storage.basename(here)) else []
    for folder in (Selection("folder", path) for path in (here, *above)):
        if stems := _image_stems(_names(folder, setting)):
            return replace(reading, images=folder, is_nearby=True), stems
    return reading, set()


def _names(files: Selection, setting: Setting) -> list[str]:
    """More than a glimpse: one annotation file may lie among a hundred thousand images."""
    root = Root(files)
    if files.kind != "folder":
        return sorted(islice((e.name for e in entries(root, setting) if not e.problem), _MAX_NAMES))
    pending, names = [""], list[str]()
    for prefix in islice(pending, _MAX_FOLDERS):  # the list grows meanwhile
        try:
            found, folders = look(root, setting, prefix, max(_MAX_NAMES - len(names), 1000))
        except PermissionError:
            continue
        names += found
        likeliest = sorted(folders, key=lambda name: not _TELLING.search(storage.basename(name)))
        pending += [name + "/" for name in likeliest[:_SUBFOLDERS]]
    return names


def _image_stems(names: Iterable[str]) -> set[str]:
    return {stem_of(name) for name in names if is_image(name)}


def _spread(files: list[File]) -> list[File]:
    """Some from all over, since the first may all be of images without objects."""
    return files[:: len(files) // 32 + 1]


def _selected(path: str, option: str) -> Selection:
    files = select(path)
    if files is None:
        raise DataError(f"{option} names {path}, which does not exist. Check the path.")
    return files


def _pattern(reading: Reading, files: list[File]) -> str:
    """A glob for one format's files."""
    return reading.annotations.path("**/*." + files[0].name.rpartition(".")[2])


def _has_class_folders(seen: Glimpse) -> bool:
    """Whether images lie in sibling folders that are no splits, batches or `images/`."""
    siblings: dict[str, set[str]] = {}
    for path in filter(is_image, (*seen.top_files, *seen.deeper_files)):
        parent, _, folder = path.rpartition("/")[0].rpartition("/")
        if folder:
            siblings.setdefault(parent, set()).add(folder)
    return any(map(_are_classes, siblings.values()))


def _are_classes(folders: set[str]) -> bool:
    words, *others = {re.sub(r"[\W\d_]", "", name).lower() for name in folders}
    numbered = not others and len(words) > 1 and not re.search("class|label|categor", words)
    named = [name for name in folders if not split_and_affix(name)]
    return len(named) > 1 and not numbered and not any(map(names_no_class, named))


def _suggests_yolo(seen: Glimpse) -> bool:
    """Then folders inside `images/` are no classes."""
    in_labels = (name for name in seen.deeper_files if "labels" in name.split("/")[:-1])
    has_config = any(ending(name) in _YOLO_FILES for name in seen.top_files)
    return has_config or any(name.endswith(".txt") for name in in_labels)
