"""`train` and `predict`. TensorFlow is imported only once the arguments are known to be good."""

import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import DataError, ShardwrightError, UsageError
from shardwright_transforms._versions import is_version, locate, resolve

from .._building.tfds import built_if_tfds
from .._console.terminal import note
from .._reading.dataset import Steps, as_path, as_version
from .._reading.options import Size
from .._running.tensorflow_import import import_tensorflow, in_command
from . import preflight
from .folds import with_fold_held_out
from .host_program import preserving_host_state
from .model_choice import is_built_in_preset
from .preset_settings import settle_with_preset
from .run_folder import CHECKPOINT, METRICS, MODEL, Record, RunFolder
from .settings import checked

Path = str | os.PathLike[str]


@preserving_host_state()
def train(
    dataset: Path,
    out: Path,
    *,
    model: Path | Callable[..., Any] = "auto",
    weights: Path | None = None,
    freeze: bool = False,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    schedule: str | None = None,
    decay_factor: float | None = None,
    decay_epochs: float | None = None,
    size: Size | None = None,
    augment: str = "auto",
    class_weights: str | None = None,
    precision: str = "auto",
    eval_every: int | None = None,
    eval_train: bool = False,
    checkpoint_every: int | None = None,
    fold: int | None = None,
    version: int | str | None = None,
    validate: bool = False,
    require_gpu: bool = False,
) -> dict[str, Any]:
    """Train and test a model in the folder `out`, or resume there. Returns `metrics.json`.

    Args:
        dataset: A dataset or one version. A TFDS folder is first built into `OUT-dataset`.
        model: A KerasHub preset, such as `hf://timm/resnet18.a1_in1k` or a folder that holds one;
            a Keras application's name; `package.module:function`, or such a function itself.
            The default is a model that suits the schema.
        weights: An application's first weights: `imagenet`, or a file.
        freeze: Train only a pretrained model's last layer, on features that are computed once.
        steps: The run's length. The default is 10 epochs, and at least 1,000 steps. To fine-tune
            a preset it is 5 epochs, and at least 100 steps. For masks the least is 500 steps.
        epochs: Its length in passes over `train` instead.
        batch_size: Examples in a step, over all devices.
        learning_rate: The highest rate.
        seed: Fixes the first weights, the order of the examples and their augmentation.
        schedule: `cosine`, `step` or `constant`.
        decay_factor: What `step` multiplies the rate by.
        decay_epochs: How often it does so.
        size: Resize images as they are read, to one side or to (height, width).
        augment: `auto`, `none`, `shift`, or `flip`, which also shifts.
        class_weights: `balanced` makes each class count alike in the loss, however rare it is.
        precision: `auto`, `float32`, `mixed_float16` or `mixed_bfloat16`.
        eval_every: Steps between evaluations of `validation`.
        eval_train: Evaluate `train` then as well.
        checkpoint_every: Steps between checkpoints.
        fold: Of a dataset built with `folds`, the one to validate on. The others are trained on.
        version: Its number or tag. The default is the newest, or the one a run began with.
        validate: Read and decode every record first.
        require_gpu: Fail when there is no GPU.
    """
    settings = checked(
        model=model,
        weights=weights and os.fspath(weights),
        freeze=freeze,
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        schedule=schedule,
        decay_factor=decay_factor,
        decay_epochs=decay_epochs,
        size=size,
        augment=augment,
        class_weights=class_weights,
        precision=precision,
        eval_every=eval_every,
        eval_train=eval_train,
        checkpoint_every=checkpoint_every,
        fold=fold,
    )
    run, source, wanted = RunFolder(as_path(out)), as_path(dataset), as_version(version)
    record = run.record()
    if record is None:
        run.check_free()
    source = built_if_tfds(source, f"{run.folder}-dataset")
    number = resolve(source, wanted)
    finished = run.has(METRICS)
    # A run that failed before its first checkpoint has nothing to lose, and starts afresh.
    begun = record if finished or run.has(CHECKPOINT) else None
    pinned = (
        preflight.pinned_version(source, number, run, begun) if begun else locate(source, number)
    )
    trained_on = with_fold_held_out(pinned, settings.fold)
    preflight.check_trainable(trained_on)
    if is_built_in_preset(settings.model) and not finished:
        start_tensorflow()  # only KerasHub knows its own names
    settings, preset = settle_with_preset(settings, trained_on, begun if finished else None)
    if begun:
        preflight.check_same_run(run, begun, settings.to_json(), finished)
    if finished:
        note(f"{run.folder} is already finished. To train again, give --out a new folder.")
        return run.metrics()
    preflight.check_files(pinned, validate)
    start_tensorflow()
    for name in ("matplotlib", "tensorboard"):
        if find_spec(name) is None:
            raise ShardwrightError(
                f"Training needs {name}. Install the `train` extra: pip install '.[train]'"
            )
    from .job import run_job

    return run_job(pinned, settings, run, require_gpu, preset)


@preserving_host_state()
def predict(
    run: Path,
    inputs: Any = (),
    *,
    split: str | None = None,
    all_scores: bool = False,
    steps: Steps | None = None,
    out: Path | None = None,
) -> list[dict[str, Any]]:
    """A trained model's answers in input order: a dict of `id`, `prediction` and `score` each.

    An input that cannot be read has an `error`, and None for its prediction. The dataset's
    steps are applied: an input that one leaves out has `filtered_by`, and each tile has a row.
    A segmentation model's `prediction` is an array of class ids at the source's size, and its
    rows have each class's `shares` instead of a score. The model stays loaded for the next call.

    Args:
        run: The folder of a finished run.
        inputs: One of these, or a list of them. Paths: image files, folders or globs of them,
            tables, arrays, or a dataset. Values: an image file's bytes, a Pillow image, an array
            of one example or of a batch, a DataFrame, an Arrow table, or a dict of one row or of
            columns. A value's id is its position, or a DataFrame's index.
        split: The split to read of a dataset, by default `test`. Without `inputs`, the dataset
            is the one that the model was trained on.
        all_scores: Add `scores`, with every class's by name.
        steps: In place of the dataset's steps, which are otherwise imported by name.
        out: A new or empty folder for a segmentation model's masks, as PNG files. Each
            `prediction` is then a file's path.
    """
    return list(stream_predictions(run, inputs, split, all_scores, steps, out))


def stream_predictions(
    run: Path,
    inputs: Any,
    split: str | None,
    all_scores: bool,
    steps: Steps | None = None,
    out: Path | None = None,
) -> Iterator[dict[str, Any]]:
    from .mask_outputs import MaskFolder
    from .raw_inputs import is_path, listed

    folder, record = finished_run(run)
    given, task = listed(inputs), record.manifest.schema.task
    if not given and not is_version(record.dataset):
        raise DataError(
            f"No input was given, and {record.dataset}, which the model was trained on, is no "
            "longer there. Give files to predict, or the dataset's new path."
        )
    if all_scores and task == "regress":
        raise UsageError("--all-scores needs classes, and this model has none. Leave it out.")
    if all_scores and task == "segment":
        raise UsageError("--all-scores is not for masks, whose rows have shares. Leave it out.")
    if out is not None and task != "segment":
        raise UsageError(
            "--out is a folder for masks, and this model makes none. Leave it out. To keep the "
            "rows, give --format csv and redirect them to a file."
        )
    masks = None if out is None else MaskFolder(out)
    for path in filter(is_path, (each.value for each in given)):
        as_path(path)
    start_tensorflow()
    from .prediction import predictions

    given = given or listed(record.dataset)
    return predictions(folder, record, given, split, all_scores, steps, masks)


def finished_run(run: Path) -> tuple[RunFolder, Record]:
    folder = RunFolder(as_path(run))
    record = folder.record()
    if record is None:
        state = "is not a training run" if storage.is_dir(folder.folder) else "is not a folder"
        raise DataError(f"{folder.folder} {state}. Give the --out of `shardwright train`.")
    if not folder.has(MODEL):
        raise DataError(f"{folder.path(MODEL)} is missing. Repeat the train command to finish.")
    return folder, record


def start_tensorflow() -> None:
    # TensorFlow turns oneDNN on by itself only for the newest x86 processors, though it speeds up
    # the gradients of convolutions on the others too.
    if in_command() and "tensorflow" not in sys.modules and platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    import_tensorflow()
    # Features go to a model by key, so it does no harm that some inputs have other names.
    warnings.filterwarnings("ignore", "When providing `inputs` as a dict", UserWarning)
