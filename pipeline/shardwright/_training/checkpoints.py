"""A checkpoint is one file, replaced whole, so a kill at any moment leaves a good one."""

import io
import json
from dataclasses import dataclass, field, fields
from typing import Any
from zipfile import BadZipFile

import keras
import numpy as np

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError

from .._console.terminal import note
from .run_folder import CHECKPOINT, RunFolder


@dataclass
class State:
    """What a run knows besides its variables."""

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0  # since the last entry of `history`
    history: list[dict[str, Any]] = field(default_factory=list)
    best_step: int | None = None
    best_figures: dict[str, Any] | None = None
    best_weights: list[Any] = field(default_factory=list)


def save(run: RunFolder, model: Any, optimizer: Any, state: State) -> None:
    plain = {item.name: getattr(state, item.name) for item in fields(state)}
    arrays = {f"best/{n}": weight for n, weight in enumerate(plain.pop("best_weights"))}
    for group, variables in _variables(model, optimizer).items():
        arrays |= {f"{group}/{n}": variable.numpy() for n, variable in enumerate(variables)}
    data = io.BytesIO()
    np.savez(data, state=np.frombuffer(json.dumps(plain).encode(), np.uint8), **arrays)
    run.write(CHECKPOINT, data.getvalue())


def restore(run: RunFolder, model: Any, optimizer: Any) -> State | None:
    if not run.has(CHECKPOINT):
        return None
    data = io.BytesIO(storage.read(run.path(CHECKPOINT)))
    groups: dict[str, list[Any]] = {}
    with run.reading(CHECKPOINT, BadZipFile, EOFError), np.load(data) as file:
        for name in file.files:
            groups.setdefault(name.partition("/")[0], []).append(file[name])
        state = State(**json.loads(groups["state"][0].tobytes()))
    state.best_weights = groups.get("best", [])
    for group, variables in _variables(model, optimizer).items():
        if group == "loss_scale" and group not in groups:
            continue  # the run began on a card that needed none
        saved = groups.get(group, [])
        if [array.shape for array in saved] != [tuple(each.shape) for each in variables]:
            raise DataError(
                f"{run.path(CHECKPOINT)} is of another model than this one. Resume with the code "
                "that began the run, or give --out a new folder."
            )
        for variable, array in zip(variables, saved, strict=True):
            variable.assign(array)
    note(f"Resuming from step {state.step:,}.")
    return state


def _variables(model: Any, optimizer: Any) -> dict[str, list[Any]]:
    """`model.variables` are its weights and the state of its random layers."""
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        scale = [optimizer.dynamic_scale, optimizer.step_counter]
        return _variables(model, optimizer.inner_optimizer) | {"loss_scale": scale}
    return {"model": model.variables, "optimizer": optimizer.variables}
