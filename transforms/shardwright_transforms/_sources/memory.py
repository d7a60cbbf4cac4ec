"""Data that is in memory, saved where workers can read it like any other source."""

import math
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from .. import _storage as storage
from .._errors import DataError, UsageError
from .._model.recipe import Recipe
from .arrays.files import FROM_MEMORY, dtype_problem
from .arrays.naming import SHAPES

_STEP_BYTES = 16 << 20
_ACCEPTED = (
    "Give a path, a NumPy array, a tuple (x, y), a dict of arrays, a list with an array for each "
    "example, a pandas DataFrame, an Arrow table, or rows as an iterable of dicts."
)


class _Saved(NamedTuple):
    """An array, as pieces that follow each other in C order."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    pieces: Sequence[NDArray[Any]]


def save_source(value: Any, recipe: Recipe, folder: str) -> dict[str, Any]:
    """Save `value` under `folder`, and give the options that read it from there."""
    if _is_frame(value):
        from .tables import save_frame

        return {"source": save_frame(value, folder)}
    if _is_hugging_face(value):
        from .tables.hugging_face import save_dataset

        return {"source": save_dataset(value, folder)}
    if is_arrow_table(value):
        from .tables.arrow_tables import save_table

        return {"source": save_table(value, folder)}
    if recipe.source_type not in (None, "arrays") or recipe.per_file:
        raise UsageError("`source_type` and `per_file` are for files. Leave them out for arrays.")
    arrays = [saved for name, each in _named(value).items() for saved in _arrays(name, each)]
    path = storage.join(folder, FROM_MEMORY)
    with storage.create(path) as file, zipfile.ZipFile(file, "w") as archive:
        for saved in arrays:
            _write(archive, saved)
    return {"source": path, "source_type": "arrays", "per_file": False}


def _named(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        for name in value:
            if not (isinstance(name, str) and name.isprintable() and name) or {*name} & {*"/\\"}:
                raise UsageError(f"{name!r} cannot name an array. Use text without slashes.")
        if not value:
            raise UsageError(f"The source is an empty dict. {_ACCEPTED}")
        return dict(value)
    if not isinstance(value, tuple):
        return {"x": value}
    if len(value) in (2, 3) and all(isinstance(pair, tuple) for pair in value):
        splits = ("train", "test") if len(value) == 2 else ("train", "validation", "test")
        pairs = zip(splits, map(_named, value), strict=True)
        return {f"{name}_{split}": each for split, pair in pairs for name, each in pair.items()}
    if len(value) != 2:
        raise UsageError(f"The source is a tuple of {len(value)} items. {_ACCEPTED}")
    inputs, label = _named(value[0]), value[1]
    if "y" in inputs:
        raise UsageError("In (x, y), x has an array called 'y' too. Rename that one.")
    counts = [_count(name, each) for name, each in (inputs | {"y": label}).items()]
    if len(set(counts)) > 1:
        facts = ", ".join(f"{n} has {c:,}" for n, c in zip([*inputs, "y"], counts, strict=True))
        raise DataError(f"The arrays differ in their number of examples: {facts}. Make them equal.")
    return inputs | {"y": label}


def _count(name: str, value: Any) -> int:
    return len(_examples(name, value))


def _examples(name: str, value: Any) -> Any:
    """An array with a first axis, or a list."""
    if isinstance(value, list | tuple | range):
        return value
    if _is_frame(value):
        raise UsageError(
            f"{name} is a DataFrame. Pass it alone, with `label_column`, or pass its .to_numpy()."
        )
    if hasattr(value, "row_splits"):  # a tf.RaggedTensor
        value = value.numpy()
    if not hasattr(value, "__array__"):
        raise UsageError(
            f"The source holds {type(value).__name__!r}, which is no array. {_ACCEPTED}"
        )
    array = _array(name, value)
    if not array.ndim:
        raise UsageError(f"{name} is a single value, not one for each example. {_ACCEPTED}")
    return array


def _arrays(name: str, value: Any) -> Iterator[_Saved]:
    examples = _examples(name, value)
    if not len(examples):
        raise DataError(f"{name} holds no examples. Pass at least one.")
    if isinstance(examples, np.ndarray) and examples.dtype != object:
        yield _Saved(name, examples.dtype, examples.shape, [examples])
        return
    if all(np.isscalar(each) for each in examples):
        array = _from_objects(name, list(examples))
        yield _Saved(name, array.dtype, array.shape, [array])
        return
    pieces = [_from_objects(f"{name}[{n}]", each) for n, each in enumerate(examples)]
    filled = [piece for piece in pieces if piece.size] or pieces
    dtype, model = _shared_dtype(name, filled), filled[0]
    # An empty list has neither a type nor the other axes.
    shapes = [(0, *model.shape[1:]) if p.shape == (0,) and model.ndim else p.shape for p in pieces]
    for number, shape in enumerate(shapes):
        if len(shape) != model.ndim:
            raise DataError(
                f"{name}[{number}] has the shape {shape}, but another has {model.shape}. Give all "
                "examples one number of axes."
            )
    if len(set(shapes)) == 1:
        yield _Saved(name, dtype, (len(shapes), *shapes[0]), filled)
        return
    table = np.array(shapes, np.int64)
    yield _Saved(name, dtype, (sum(piece.size for piece in pieces),), filled)
    yield _Saved(name + SHAPES, table.dtype, table.shape, [table])


def _array(name: str, value: Any) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise DataError(f"{name} has masked values. Choose what they become, with .filled(value).")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{name} is not an array ({error}). Make it a NumPy array.") from None
    if array.dtype.kind == "T":
        return array.astype(object)
    if array.dtype != object and (problem := dtype_problem(array.dtype)):
        raise DataError(f"{name} {problem}.")
    return array


def _from_objects(name: str, value: Any) -> NDArray[Any]:
    """Python's values as an array, unless NumPy would alter some to give them one type."""
    array = _array(name, value)
    if hasattr(value, "dtype") and array.dtype != object:
        return array
    objects = np.array(value, object)
    if array.dtype == object:
        array = _array(name, objects.tolist())
    if array.dtype.kind not in "biu":
        for given, kept in zip(objects.flat, array.reshape(-1).tolist(), strict=False):
            known = isinstance(given, int | float | complex | str | bytes | np.generic)
            huge = isinstance(given, int) and not -(2**63) <= given < 2**64
            if not known or huge or (given != kept and (given == given or kept == kept)):
                raise DataError(
                    f"{name} holds {repr(given)[:80]}, which no array holds exactly beside its "
                    "other values. Give it only numbers of one type, or only text."
                )
    return array


def _shared_dtype(name: str, pieces: Sequence[NDArray[Any]]) -> np.dtype[Any]:
    dtypes = {piece.dtype for piece in pieces}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) == 1 or not kinds & {"S", "U"}:
        shared: np.dtype[Any] = np.result_type(*dtypes)
        whole = [p for p in pieces if p.dtype.kind in "iu" and shared.kind in "fc"]
        if all(p.astype(shared).tolist() == p.tolist() for p in whole):
            return shared
    found = " and ".join(sorted(dtype.name for dtype in dtypes)[:5])
    raise DataError(f"The examples of {name} are {found}, and no type holds all. Give them one.")


def _write(archive: zipfile.ZipFile, saved: _Saved) -> None:
    header = {"descr": saved.dtype.str, "fortran_order": False, "shape": saved.shape}
    with archive.open(f"{saved.name}.npy", "w", force_zip64=True) as file:
        npy.write_array_header_2_0(file, header)
        for piece in map(np.atleast_1d, saved.pieces):
            rows = max(1, _STEP_BYTES // max(1, math.prod(piece.shape[1:]) * piece.itemsize))
            for start in range(0, len(piece), rows):
                file.write(piece[start : start + rows].astype(saved.dtype, copy=False).tobytes())


def is_arrow_table(value: Any) -> bool:
    """A table, batch or reader of any library. A single column has a stream, but no schema."""
    return hasattr(type(value), "__arrow_c_stream__") and hasattr(type(value), "schema")


def _is_hugging_face(value: Any) -> bool:
    """A `datasets.Dataset` or `IterableDataset`, or a dict of them."""
    parts = list(value.values()) if isinstance(value, Mapping) else [value]
    needed = "features", "with_format", "iter"
    return bool(parts) and all(hasattr(type(part), name) for part in parts for name in needed)


def _is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)
