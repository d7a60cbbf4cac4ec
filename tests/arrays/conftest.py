from types import SimpleNamespace

import numpy as np
import pytest

from shardwright_transforms._model.recipe.making import make_recipe
from shardwright_transforms._model.references import References
from shardwright_transforms._sources import open_source
from shardwright_transforms._sources.memory import save_source


class Reading:
    """A source taken through all its steps, without Beam."""

    def __init__(self, source, previous, predicting):
        self.source = open_source(source, previous=previous, predicting=predicting)
        chunks = [chunk for start in self.source.starts() for chunk in self.source.chunks(start)]
        surveys = [self.source.survey(chunk) for chunk in chunks]
        if not surveys:
            pytest.fail("the source has no chunks")
        evidence = surveys[-1].evidence
        for survey in surveys[:-1]:
            evidence = self.source.merge(evidence, survey.evidence)
        self.layout = self.source.resolve(evidence)
        self.detected = {"source": self.source.kind, "layout": self.layout.detected}
        blocks = [block for each in surveys for block in self.source.read(each.chunk, self.layout)]
        rows = References.concat(blocks)
        absent = {n: rows.column(n) for n, field in rows.fields.items() if not field.required}
        rows = rows.replace(**absent).table
        self.rows = rows.filter(rows["reason"].is_null())
        others = rows.filter(rows["reason"].is_valid()).to_pylist()
        self.ignored = {row["id"]: row["reason"] for row in others if row["ignored"]}
        self.rejects = {r["id"] or r["row"]: r["reason"] for r in others if not r["ignored"]}
        self.features = {f.name: (f.dtype, f.shape) for f in self.layout.features}

    def split(self, name=None, order=None):
        """A split's labels, ids and arrays by feature, in the order of the source."""
        rows = self.rows.filter(np.array([each == name for each in self.rows["split"].to_pylist()]))
        rows = rows.sort_by([("file", "ascending"), ("row", "ascending")])
        rows = rows if order is None else rows.take(order)
        columns = self.source.load(References(rows), self.layout)
        return SimpleNamespace(
            labels=rows["label"].to_pylist(),
            ids=rows["id"].to_pylist(),
            groups=rows["group"].to_pylist(),
            arrays={feature: column.arrays() for feature, column in columns.items()},
        )


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    def read(source, previous=None, predicting=False, **options):
        if hasattr(source, "__fspath__"):
            recipe = make_recipe(None, options | {"source": source})
        else:
            folder = str(tmp_path_factory.mktemp("staged"))
            recipe = make_recipe(None, options)
            recipe = recipe.model_copy(update=save_source(source, recipe, folder))
        return Reading(recipe, previous, predicting)

    return read


@pytest.fixture
def save(tmp_path):
    """Write files by name into one folder: an array as .npy, a dict as .npz, or bytes."""

    def save(files, folder="source"):
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                elif isinstance(content, dict):
                    np.savez(file, **content)
                else:
                    np.save(file, content)
        return tmp_path / folder

    return save


@pytest.fixture(scope="session")
def same():
    def same(found, expected):
        """Equal bit for bit, example by example, whatever the byte order."""
        assert len(found) == len(expected)
        for ours, theirs in zip(found, map(np.asarray, expected), strict=True):
            ours = np.asarray(ours)
            assert ours.shape == theirs.shape
            if theirs.size:
                assert ours.dtype.name == theirs.dtype.name
                assert ours.tobytes() == theirs.astype(ours.dtype).tobytes()

    return same
