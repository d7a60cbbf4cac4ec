"""The features, label and classes of some records: from our manifests, or from the evidence."""

from collections import Counter
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from ..._errors import DataError, UsageError
from ..._foreign.inference import feature_of
from ..._foreign.survey import Key
from ..._model.labels import MAX_CLASSES, told_apart
from ..._model.manifest import Manifest
from ..._model.recipe import FeatureOptions
from ..._model.schema import IMAGE_ENCODINGS, Feature, Schema, Task
from ..._model.source import NO_LABEL, Setting
from ..._model.wording import some
from ..tables.names import require, select
from .evidence import Evidence, is_label_name
from .tfds import Info


@dataclass
class Contents:
    """`features` are as the source stores them. The label is not among them."""

    features: list[Feature]
    label: Feature | None = None
    task: Task | None = None
    classes: Sequence[str] = ()  # by id; empty if the label's values are the names
    one_hot: Feature | None = None
    labelled: frozenset[str | None] = frozenset()  # the splits of others' records that have labels
    implied: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    origin: dict[str, Any] | None = None  # see `origin_of`


def of_ours(manifests: dict[str, Manifest], setting: Setting) -> Contents:
    (folder, first), *others = manifests.items()
    schema, recipe = first.schema, setting.recipe
    if recipe.label_column or recipe.id_column or recipe.task not in (None, schema.task):
        raise UsageError(
            f"{folder} is a dataset, and keeps its ids and labels. Leave out --label-column, "
            "--id-column and --task, or change the labels with a --step."
        )
    features = {f.name: f for f in schema if f.role not in ("label", "one_hot")}
    for place, other in others:
        theirs = {f.name: f for f in other.schema if f.role not in ("label", "one_hot")}
        unlike = set(features) ^ set(theirs)
        for name in features.keys() & theirs.keys():
            if merged := _merged(features[name], theirs[name]):
                features[name] = merged
            else:
                unlike.add(name)
        unlike -= set(select(recipe.drop_columns, [*features, *theirs], "--drop-columns"))
        if other.schema.task not in (None, schema.task):
            unlike.add("label")
        if unlike:
            raise DataError(
                f"{folder} and {place} differ in {some(sorted(unlike))}, so they cannot be merged. "
                "Build them with the same options, or see --drop-columns."
            )
    classes = dict.fromkeys(name for each in manifests.values() for name in each.classes)
    # Groups stay together, and `preprocess` still resizes a new image as these were.
    same = [
        name
        for name in ("group_by", "size", "fit", "filter")
        if all(each.recipe.get(name) == first.recipe.get(name) for each in manifests.values())
    ]
    implied = {name: first.recipe[name] for name in same if name in first.recipe}
    if "size" in implied:
        implied["size"] = tuple(implied["size"])
    if first.recipe.get("steps"):  # they may have changed the size
        implied = {name: value for name, value in implied.items() if name == "group_by"}
    label, one_hot = schema._with_role("label"), schema._with_role("one_hot")
    return Contents([*features.values()], label, schema.task, [*classes], one_hot, implied=implied)


def origin_of(manifest: Manifest, kept: Collection[str]) -> dict[str, Any] | None:
    """How a dataset read its own source, so that `predict` can read such files for a copy of it.

    `kept` are the features that the copy has. None if steps came between the files and those.
    """
    kind, layout, recipe = manifest.detected["source"], manifest.detected["layout"], manifest.recipe
    if recipe.get("steps") or kind in ("images", "webdataset"):
        return None
    if kind == "records":
        if not (earlier := layout.get("origin")):
            return None
        kind, layout, recipe = earlier["source"], earlier["layout"], earlier["recipe"]
    if roles := layout.get("roles"):
        features = {name: each for name, each in roles["features"].items() if name in kept}
        packed = [name for name in roles["packed"] if name in kept]
        layout = layout | {"roles": roles | {"features": features, "packed": packed}}
    paths = "source", "source_function", "add_split"
    recipe = {name: value for name, value in recipe.items() if name not in paths}
    return {"source": kind, "layout": layout, "recipe": recipe}


def _merged(one: Feature, other: Feature) -> Feature | None:
    """Images may differ in size and format, and lists in length."""
    if one == other:
        return one
    if len(one.shape) != len(other.shape):
        return None
    shape = tuple(a if a == b else None for a, b in zip(one.shape, other.shape, strict=True))
    if {one.encoding, other.encoding} <= set(IMAGE_ENCODINGS) and shape[-1]:
        encoding = one.encoding if one.encoding == other.encoding else "original"
        one, other = replace(one, encoding=encoding), replace(other, encoding=encoding)
    elif len(shape) > 1:
        return None
    one, other = replace(one, shape=shape), replace(other, shape=shape)
    return one if one == other else None


def of_others(evidence: Evidence, infos: list[Info], setting: Setting) -> Contents:
    survey, recipe = evidence.survey, setting.recipe
    if not survey.keys or survey.kinds["sequence_example"]:
        what = survey.record and survey.record.replace("_", " ")
        raise DataError(
            f"{recipe.source} holds {f'records of the kind {what!r}' if what else 'no records'}, "
            "and only tf.train.Example records can be a source. `shardwright inspect` shows how "
            "to read others, and a --source-function can give them as rows."
        )
    keys = {name: key for (_, name), key in sorted(survey.keys.items())}
    info = infos[0] if infos else Info([])
    records = survey.kinds["example"]
    contents = Contents([])
    _choose_label(contents, evidence, keys, infos, setting)
    dropped = select(recipe.drop_columns, keys, "--drop-columns")
    if recipe.columns:
        chosen = select(recipe.columns, keys, "--columns")
        dropped += [name for name in keys if name not in (*chosen, recipe.id_column)]
    # A label that is stored as it was keeps its key. Any other leaves its values there.
    label = contents.label
    if label and (contents.classes or contents.task == "regress" or label.key == "label"):
        dropped.append(label.key)
    earlier = Schema.from_json(setting.previous["schema"]) if setting.previous else ()
    varying = {f.key: f for f in earlier if f.shape == (None,)}
    for name, key in keys.items():
        if name in dropped:
            continue
        if key.type == "mixed":
            raise DataError(
                f"The key {name!r} has different types in different records. Leave it out with "
                f"--drop-columns '{name}'."
            )
        feature = _feature(key, records, recipe.features.get(name, FeatureOptions()))
        if key.present == records and name in info.tensors:
            feature = info.tensors[name]
        elif name in varying and feature.encoding == "list":
            feature = replace(feature, shape=(None,))
        contents.features.append(feature)
    if lacking := [f.key for f in contents.features if keys[f.key].present < records]:
        contents.warnings.append(f"Some records lack {some(lacking)}, and get an empty list there.")

    images = [f.key for f in contents.features if f.image]
    inputs = [] if recipe.columns else [n for n in info.inputs if n not in dropped] or images
    for position, feature in enumerate(contents.features):
        is_key = feature.key in (recipe.id_column, recipe.group_by, label and label.key)
        if is_key or (inputs and feature.key not in inputs):
            feature = replace(feature, role="meta")
        if images == [feature.key] and "image" not in keys and feature.key not in recipe.features:
            feature = replace(feature, name="image")
        contents.features[position] = feature
    return contents


def _feature(key: Key, records: int, options: FeatureOptions) -> Feature:
    # The files do not say what raw bytes are, but a recipe may.
    if key.content in ("raw", "text") and options.dtype and options.dtype != "string":
        shape = tuple(None if side < 0 else side for side in options.shape or (-1,))
        return Feature(key.name, options.dtype, shape, "raw")
    if 2 * key.contents["image"] > records and options.image is not False:
        # The few records without a whole image become rejects.
        key = copy(key)
        key.contents, key.present = Counter(image=records), records
    feature = feature_of(key, records)
    return Feature(key.name, "string") if feature.image and options.image is False else feature


def _choose_label(
    contents: Contents,
    evidence: Evidence,
    keys: dict[str, Key],
    infos: list[Info],
    setting: Setting,
) -> None:
    recipe, info = setting.recipe, infos[0] if infos else Info([])
    if recipe.unlabelled or recipe.label_value is not None or recipe.task == "detect":
        return
    asked = recipe.label_column and require(recipe.label_column, keys, "--label-column")
    if setting.previous:
        asked = setting.previous["label"]
    named = [n for n in keys if is_label_name(n) and n not in recipe.drop_columns]
    choices = [info.label] if info.label in keys else named or [*info.classes]
    # Unasked, only a label whose values are stored as they were.
    usable = [n for n in choices if n in keys and _is_plain(keys[n], evidence, n in info.classes)]
    name = asked or (usable[0] if len(usable) == 1 and not setting.previous else None)
    if name not in keys:
        if name:
            raise DataError(f"The records no longer have the label {name!r}. Build a new dataset.")
        hint = some(choices or list(keys), 12)
        fix = f"Name one of {hint} with --label-column"
        if (recipe.task or recipe.classes) and not recipe.steps:
            raise DataError(f"No label was found in {recipe.source}. {fix}.")
        contents.warnings.append(f"{NO_LABEL} was found. {fix}, or give --unlabelled.")
        return
    key = keys[name]
    several = key.lengths.most > 1
    usual: Task = "regress" if key.type == "float" else "multilabel" if several else "classify"
    contents.task = recipe.task or (setting.previous or {}).get("task") or usual
    numeric = key.type in ("int64", "float")
    if (contents.task == "classify" and several) or (contents.task == "regress" and not numeric):
        raise UsageError(f"The label {name!r} does not suit --task {contents.task}. Use {usual}.")
    label = feature_of(key, key.present)
    contents.label = replace(
        label, name="label", role="label", shape=label.shape if several else ()
    )
    contents.labelled = frozenset(split for each, split in evidence.labelled if each == name)
    if contents.task != "regress" and _are_ids(evidence, name):
        contents.classes = _class_names(evidence, name, infos)


def _is_plain(key: Key, evidence: Evidence, has_classes: bool) -> bool:
    single = key.lengths.most == 1
    return (key.type == "float" and single) or (
        (single or has_classes) and _are_ids(evidence, key.name)
    )


def _are_ids(evidence: Evidence, key: str) -> bool:
    """-1 stands for no label, unless the labels are just -1 and 1."""
    ids = {number for number, _ in evidence.ids.get(key, ())}
    return bool(ids) and ids != {-1, 1} and min(ids) >= -1 and 0 <= max(ids) < MAX_CLASSES


def _class_names(evidence: Evidence, key: str, infos: list[Info]) -> list[str]:
    listed = {tuple(info.classes[key]) for info in infos if key in info.classes}
    if len(listed) > 1:
        raise DataError(
            f"The TFDS folders have different classes for {key!r}. Build each into a dataset, and "
            "then merge those."
        )
    names = dict(enumerate(next(iter(listed), ())))
    pairs = {(n, text) for n, text in evidence.ids[key] if n >= 0}
    texts = {n: text.decode(errors="replace") for n, text in pairs if text}
    if not names and len(texts) == len(pairs):
        names = texts
    count = max([*names, *(n for n, _ in pairs)]) + 1
    return told_apart([names.get(n, str(n)) for n in range(count)])
