"""Read Hugging Face's class names from Parquet files, and save its datasets as such files."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ... import _storage as storage
from ..._errors import DataError
from ..._model.labels import told_apart
from .names import tidy

_ROWS_AT_ONCE = 256


def class_names(schema: Any) -> dict[str, list[str]]:
    """By column, the names that an Arrow schema gives to class ids."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}
    found = {}
    for column, feature in features:
        inner = feature[0] if isinstance(feature, list) and feature else feature
        inner = inner.get("feature", inner) if isinstance(inner, dict) else None
        if isinstance(inner, dict) and inner.get("_type") == "ClassLabel" and inner.get("names"):
            found[tidy(column)] = told_apart(list(map(str, inner["names"])))
    return found


def save_dataset(value: Any, folder: str) -> str:
    """Write a `Dataset`, or a dict of them by split, and return the path that reads it."""
    if not isinstance(value, Mapping):
        return _write(value, storage.join(folder, "Dataset.parquet"))
    for split, dataset in value.items():
        _write(dataset, storage.join(folder, f"{split}.parquet"))
    return folder


def _write(dataset: Any, path: str) -> str:
    # In this format images stay encoded, and a selection or a shuffle of the rows is applied.
    tables = map(_with_bytes, dataset.with_format("arrow").iter(_ROWS_AT_ONCE))
    first = next(tables, None)
    if first is None:
        raise DataError(f"{storage.basename(path)[:-8]} has no rows. Give a dataset with some.")
    features = dataset.features.to_dict() if dataset.features else {}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    schema = first.schema.with_metadata(about)
    with storage.create(path) as file, pq.ParquetWriter(file, schema, compression="none") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(schema))
    return path


def _with_bytes(table: Any) -> Any:
    """Load the images that a dataset holds only as paths, as one made from a folder does."""
    for position, field in enumerate(table.schema):
        if pa.types.is_struct(field.type) and {f.name for f in field.type} == {"bytes", "path"}:
            cells = table[position].to_pylist()
            for cell in filter(None, cells):
                path = cell["path"]
                if cell["bytes"] is None and path and "://" not in path and storage.stat(path):
                    cell["bytes"] = storage.read(path)
            table = table.set_column(position, field, pa.array(cells, field.type))
    return table
