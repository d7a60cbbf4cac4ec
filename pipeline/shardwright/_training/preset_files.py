"""Getting a preset's files into a local folder, from a hub or an object store."""

import difflib
import os
import shutil
import sys
import tempfile
import weakref
from contextlib import nullcontext
from fnmatch import fnmatchcase
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, ShardwrightError, UsageError

from .._console.terminal import note
from .._running.tensorflow_import import import_tensorflow
from .model_choice import is_built_in_preset

CONFIG = "config.json"
CONVERTER = "image_converter.json"  # KerasHub's preprocessing
PROCESSOR = "preprocessor_config.json"  # Transformers' preprocessing

# Only these files are asked for. Neither Python modules nor pickles, such as *.bin, are among them.
_CONFIGS = [CONFIG, CONVERTER, PROCESSOR]
_WEIGHTS = ["model.safetensors", "model-*.safetensors", "model*.weights.h5"]
_SHARD_LISTS = ["model.safetensors.index.json", "model.weights.json"]

_INSTALL = "Install the `pretrained` extra: pip install '.[pretrained]' in Shardwright's folder."


def import_keras_hub(name: str) -> Any:
    """The `keras_hub` module, for the preset of that name."""
    _require(name, "keras_hub")
    import_tensorflow()
    try:
        return import_module("keras_hub")
    except ImportError as error:
        raise ShardwrightError(
            f"The model {name} needs KerasHub, which does not start ({error}). {_INSTALL}"
        ) from error


def _require(name: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise ShardwrightError(
                f"The model {name} needs {module}, which is not installed. {_INSTALL}"
            )


class PresetFiles:
    """The configuration comes apart from the weights, so an unsuitable model costs no download."""

    def __init__(self, name: str) -> None:
        _require(name, "keras_hub", "huggingface_hub", "safetensors")
        self.name = name
        self._address = _kaggle_address(name) if is_built_in_preset(name) else name

    @cached_property
    def configuration(self) -> Path:
        """A local folder with the JSON files that describe the model."""
        folder = self._fetch(_CONFIGS)
        if not (folder / CONFIG).is_file():
            hub = os.path.relpath(self.name) if self.name.startswith("/") else ""
            hint = f" For a model on Hugging Face, write hf://{hub}." * (hub.count("/") == 1)
            raise UsageError(
                f"--model {self.name} is not a preset: there is no {CONFIG} in it.{hint}"
            )
        return folder

    @cached_property
    def with_weights(self) -> Path:
        """A local folder with the whole preset."""
        note(f"Loading {self.name}.")
        folder = self._fetch([*_CONFIGS, *_SHARD_LISTS, *_WEIGHTS])
        if not any(any(folder.glob(pattern)) for pattern in _WEIGHTS):
            raise DataError(
                f"--model {self.name} has neither model.safetensors nor model.weights.h5. Weights "
                "in PyTorch's pickles are not read, as those can run code. Choose another preset."
            )
        return folder

    def _fetch(self, patterns: list[str]) -> Path:
        scheme, _, handle = self._address.partition("://")
        if not storage.is_remote(self._address):
            return Path(self._address)
        if scheme == "hf":
            return self._from_hugging_face(handle, patterns)
        if scheme == "kaggle":
            return self._from_kaggle(handle, everything=patterns != _CONFIGS)
        return self._from_store(patterns)

    def _from_hugging_face(self, handle: str, patterns: list[str]) -> Path:
        from huggingface_hub import errors, snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        shown = patterns != _CONFIGS and sys.stderr.isatty()
        try:
            with nullcontext() if shown else disable_progress_bars():
                return Path(snapshot_download(handle, allow_patterns=patterns))
        except errors.HFValidationError:
            raise UsageError(f"--model {self.name} is not of the form hf://OWNER/MODEL.") from None
        except Exception as error:  # its HTTP client's own errors come through too
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            raise self._failure("Hugging Face", "HF_TOKEN", cause or error) from None

    def _from_kaggle(self, handle: str, everything: bool) -> Path:
        import kagglehub

        if handle.count("/") not in (3, 4):
            raise UsageError(
                f"--model {self.name} is not of the form kaggle://OWNER/MODEL/keras/VARIANT."
            )
        try:
            if everything:
                return Path(kagglehub.model_download(handle))
            folder = Path(kagglehub.model_download(handle, CONFIG)).parent
            try:
                kagglehub.model_download(handle, CONVERTER)
            except OSError as error:
                if _status(error) != 404:  # a preset need not have one
                    raise
            return folder
        except Exception as error:  # its errors have no common base
            raise self._failure("Kaggle", "KAGGLE_API_TOKEN", error) from None

    def _from_store(self, patterns: list[str]) -> Path:
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for child in storage.children(self._address):
            if not child.is_dir and any(fnmatchcase(child.name, each) for each in patterns):
                path = storage.join(self._address, child.name)
                with storage.open_read(path) as source, (folder / child.name).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        return folder

    def _failure(self, hub: str, token: str, error: BaseException) -> ShardwrightError:
        if (status := _status(error)) in (401, 403, 404):
            return UsageError(
                f"{hub} does not give out {self.name} (HTTP {status}). Check the name. For a "
                f"private or gated model, accept its terms there and set {token}."
            )
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        return ShardwrightError(
            f"{self.name} cannot be downloaded from {hub} ({cause}), and is not in the cache. "
            "Check the network, or give --model a folder that holds the preset."
        )


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _kaggle_address(name: str) -> str:
    """Where KerasHub keeps one of its own presets."""
    hub = import_keras_hub(name)
    known = hub.models.Backbone.presets
    images = hub.layers.ImageConverter.presets.keys() - hub.models.CausalLM.presets.keys()
    if name in images:
        return str(known[name]["kaggle_handle"])
    if name in known:
        raise not_for_images(name)
    applications = [each for each in dir(import_module("keras").applications) if each[0].isupper()]
    names = {each.lower(): each for each in [*sorted(images), *applications]}
    close = difflib.get_close_matches(name.lower(), names, 1)
    hint = f"Did you mean {names[close[0]]}?" if close else "Try hf://timm/resnet18.a1_in1k."
    raise UsageError(
        f"--model {name!r} is not a KerasHub preset, a folder that holds one, a Keras application "
        f"or package.module:function. {hint}"
    )


def not_for_images(name: str) -> UsageError:
    return UsageError(
        f"--model {name} is not an image backbone: it takes text or other inputs. Give one such as "
        "hf://timm/resnet18.a1_in1k or hf://facebook/dinov2-small."
    )
