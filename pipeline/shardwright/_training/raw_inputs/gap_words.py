"""Categories such as `NA` and `None`, which `pandas.read_csv` turns into NaN.

A build keeps them as text. So a DataFrame of the very file that a model was trained on would get
other answers than the file, unless they are put back.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from shardwright_transforms._model.schema import Schema

# The default `na_values` of `read_csv`, but for the empty cell.
_READ_AS_NAN = {
    *("#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
}


def gap_words(model: Any, schema: Schema) -> dict[str, str]:
    """Such a word that the model knows, for each column that had no real gaps in training."""
    import keras

    inputs = model.input if isinstance(model.input, dict) else {schema.inputs[0].name: model.input}
    names = {id(tensor): name for name, tensor in inputs.items() if len(tensor.shape) == 1}
    words: dict[str, str] = {}
    for layer in model.layers:
        name = isinstance(layer, keras.layers.StringLookup) and names.get(id(layer.input))
        if name and f"{name}_missing" not in inputs:
            known = [str(word) for word in layer.get_vocabulary() if word in _READ_AS_NAN]
            words |= {name: known[0]} if known else {}
    return words


def with_gap_words(cells: Any, words: Mapping[Any, str]) -> Any:
    """A DataFrame, or a row that came from one. `words` are by its own names."""
    if isinstance(cells, pd.DataFrame):
        cells = cells.copy(deep=False)
        for name, word in words.items():
            cells[name] = cells[name].astype(object).where(cells[name].notna(), word)
        return cells
    return cells | {name: word for name, word in words.items() if _is_nan(cells[name])}


def _is_nan(cell: Any) -> bool:
    return cell is pd.NA or (isinstance(cell, float) and cell != cell)
