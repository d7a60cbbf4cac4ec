"""A source taken as far as the judge, without Beam, and ways to follow a message's advice."""

import json
import pickle
import re
import shlex
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import add

from shardwright_transforms._judging import judge_labels
from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._model.references import References
from shardwright_transforms._runtime.arrays import flags, is_set
from shardwright_transforms._sources import open_source, scanning
from shardwright_transforms._splitting.census import Labels


@dataclass
class Judged:
    examples: dict  # (split, label) by id
    rejects: dict
    doubts: tuple
    warnings: tuple
    detected: dict
    paths: dict

    @property
    def pairs(self):
        return set(self.examples.values())


def surveyed(source, previous=None, **options):
    recipe = make_recipe(None, {"source": source, **options})
    reader = pickle.loads(pickle.dumps(open_source(recipe, previous=previous)))
    surveys = [reader.survey(chunk) for start in reader.starts() for chunk in reader.chunks(start)]
    found = (scanning.Surveyed(reader, s.evidence, s.rows, s.carried_bytes) for s in surveys)
    scanned = scanning.resolve(reduce(add, found), recipe, {}, 0, 1)
    return scanned, surveys


def judged(source, previous=None, **options):
    scanned, surveys = surveyed(source, previous, **options)
    layout = scanned.layout
    blocks = [block for each in surveys for block in scanned.source.read(each.chunk, layout)]
    rows = References.concat([block.without_carried() for block in blocks])
    rows = rows.replace(id=rows.names()).filter(~flags(rows.ignored))
    good, bad = rows.filter(~is_set(rows.reason)), rows.filter(is_set(rows.reason))
    doubts = judge_labels(scanned, Labels.of(good, layout.task), Counter(bad.reason.to_pylist()))
    ids = good.id.to_pylist()
    pairs = zip(good.split.to_pylist(), good.label.to_pylist(), strict=True)
    return Judged(
        dict(zip(ids, pairs, strict=True)),
        dict(zip(bad.id.to_pylist(), bad.reason.to_pylist(), strict=True)),
        (*layout.doubts, *doubts),
        layout.warnings,
        json.loads(json.dumps({"source": scanned.source.kind, "layout": layout.detected})),
        dict(zip(ids, good.path.to_pylist(), strict=True)),
    )


def advice_in(message, source):
    """The source and options of each `command` or `--option` that a message quotes."""
    found = []
    for quoted in re.findall(r"`((?:shardwright|--)[^`]+)`", str(message)):
        words, options = shlex.split(quoted), {"source": source}
        if words[0] == "shardwright":
            options["source"], words = words[2], words[4:]
        while words:
            name, _, value = words.pop(0).partition("=")
            value = value or (words.pop(0) if words and words[0][:2] != "--" else True)
            name = name[2:].replace("-", "_")
            options[name] = [*options.get(name, []), value] if name == "add_split" else value
        found.append(options)
    return found
