"""`model.keras` as bytes, so that it can go to any store."""

import io
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any
from zipfile import ZipFile

import keras

from shardwright_transforms._errors import UsageError

from .model_choice import is_own
from .own_models import import_own
from .preset_files import import_keras_hub
from .run_folder import MODEL


def model_bytes(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        model.save(Path(folder, MODEL))
        return Path(folder, MODEL).read_bytes()


def model_from(data: bytes, module: ModuleType | None = None) -> Any:
    """`module` is where a user's own layers are defined."""
    with ZipFile(io.BytesIO(data)) as archive:
        if b'"module": "keras_hub.' in archive.read("config.json"):
            import_keras_hub(f"in {MODEL}")
    own = {name: item for name, item in vars(module).items() if callable(item)} if module else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, MODEL).write_bytes(data)
        known = {name: item for name, item in own.items() if not _is_keras(item)}
        return keras.saving.load_model(Path(folder, MODEL), known, compile=False)


def check_savable(model: Any, choice: str | Callable[..., Any]) -> None:
    """Learn before training, rather than after, that a user's model will not load again."""
    if not is_own(choice):
        return
    if isinstance(choice, str):
        module = import_own(choice.rpartition(":")[0])
    else:
        module = sys.modules[choice.__module__]
    try:
        model_from(model_bytes(model), module)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise UsageError(
            f"The model would not load again once saved: {str(error).splitlines()[0][:300]} Give "
            "each layer of your own a get_config, and use such layers instead of a Lambda."
        ) from None


def _is_keras(item: object) -> bool:
    return str(getattr(item, "__module__", "")).startswith("keras.")
