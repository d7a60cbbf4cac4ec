"""Name the columns of a file to predict, when the training table was named by position.

That is so after --column-names, and for a table without a header. The file to predict may lack
the label, which shifts every column after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import DataError
from ..._model.recipe import Recipe
from ..._model.source import Setting
from ..._model.wording import counted, some
from .headers import is_number
from .names import find, fold, numbered


@dataclass(frozen=True)
class TrainedColumns:
    """Each list is in the order of the training table."""

    every: list[str]
    without_label: list[str]
    inputs: list[str]

    def with_header_option(self, recipe: Recipe, first_row: Sequence[str]) -> Recipe:
        """Where the training table had no header, the file has one only if it holds our names."""
        had_none = recipe.header is False or (recipe.header is None and not recipe.column_names)
        if not had_none or recipe.header_line:
            return recipe
        known = set(map(fold, self.every))
        only_names = all(fold(cell) in known for cell in first_row)
        has_header = only_names or self._names_all_inputs(first_row)
        has_header &= not recipe.data_line and not all(map(is_number, first_row))
        return recipe.model_copy(update={"header": has_header})

    def names_for(self, found: list[str], has_header: bool, file: str) -> list[str]:
        """`found` is the file's header, or a placeholder for each of its columns."""
        if has_header and self._names_all_inputs(found):
            return found
        for names in (self.every, self.without_label, self.inputs):
            if len(names) == len(found) and not (has_header and self._conflict(found, names)):
                return names
        has = f"the columns {some(found, 20)}" if has_header else counted(len(found), "column")
        raise DataError(
            f"{file} has {has}, and the model needs {some(self.inputs, 20)}. Name those in a "
            f"header, or give the training table's columns in order: {some(self.every, 20)}. "
            "The label may be left out."
        )

    def _names_all_inputs(self, header: Sequence[str]) -> bool:
        cells = dict.fromkeys(header)
        return all(find(name, cells) is not None for name in self.inputs)

    def _conflict(self, header: Sequence[str], names: Sequence[str]) -> bool:
        """Whether the header has one of our names, but not at the position that `names` gives."""
        cells = list(map(fold, header))
        in_place = {cell for cell, name in zip(cells, names, strict=True) if cell == fold(name)}
        return bool((set(cells) & set(map(fold, self.every))) - in_place)


def trained_columns(setting: Setting) -> TrainedColumns | None:
    """None unless this is a prediction, and the training table was named by position."""
    if not (setting.predicting and setting.previous):
        return None
    roles = setting.previous["roles"]
    columns = {*setting.previous["columns"], *roles["left_out"]}
    every = list(setting.recipe.column_names or map(numbered, range(len(columns))))
    if not setting.recipe.column_names and set(every) != columns:
        return None
    features = (names for key, names in roles["features"].items() if key not in roles["carried"])
    inputs = {roles["image"], *(name for names in features for name in names)}
    return TrainedColumns(
        every,
        [name for name in every if name not in roles["label"]],
        [name for name in every if name in inputs],
    )
