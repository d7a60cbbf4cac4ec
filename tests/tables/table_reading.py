"""A table source run through its steps without Beam, which takes milliseconds."""

import json
import pickle
from dataclasses import dataclass
from functools import reduce

from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._model.references import References
from shardwright_transforms._sources import open_source


@dataclass
class Read:
    layout: object
    detected: dict
    references: list  # of the usable rows, in the order of the source
    rejects: dict  # reason and detail, by file and line
    ignored: dict
    values: dict  # by feature, with text decoded

    @property
    def dtypes(self):
        return {feature.name: feature.dtype for feature in self.layout.features}

    @property
    def warnings(self):
        return "\n".join(self.layout.warnings)

    def __getitem__(self, name):
        return [row[name] for row in self.references]


def read(path, previous=None, predicting=False, **options):
    recipe = make_recipe(None, {"source": path, **options})
    source = open_source(recipe, previous=previous and previous.detected, predicting=predicting)
    source = pickle.loads(pickle.dumps(source))
    surveys = [source.survey(chunk) for start in source.starts() for chunk in source.chunks(start)]
    layout = source.resolve(reduce(source.merge, [s.evidence for s in reversed(surveys)]))
    blocks = [block for survey in surveys for block in source.read(survey.chunk, layout)]
    table = References.concat(blocks)
    table = (
        table.select(n for n, f in References.fields.items() if not f.required)
        .carrying({n: table.carried(n) for n in table.carried_names()})
        .table
    )
    table = table.sort_by([("file", "ascending"), ("row", "ascending")])
    rejects, ignored = {}, {}
    for row in table.filter(table["reason"].is_valid()).to_pylist():
        place = f"{row['file']}:{row['row']}" if row["row"] else row["file"]
        if row["ignored"]:
            ignored[place] = row["reason"]
        else:
            rejects[place] = row["reason"], row["detail"]
    good = table.filter(table["reason"].is_null())
    columns = source.load(References(good), layout) if len(good) else {}
    values = {name: [_plain(a.tolist()) for a in each.arrays()] for name, each in columns.items()}
    detected = json.loads(json.dumps({"source": source.kind, "layout": layout.detected}))
    return Read(layout, detected, good.to_pylist(), rejects, ignored, values)


def _plain(value):
    """NaN is None, so that values can be compared."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value != value else value
