"""A training run from start to end."""

from functools import partial
from typing import Any

import keras

from shardwright_transforms._versions import Version

from .._console.terminal import note
from .checkpoints import State, restore
from .devices import find_devices, precision_policy
from .evaluation import Evaluator
from .feeding import Feed
from .folds import with_fold_held_out
from .kinds import has_own_units
from .loop import make_optimizer, run_steps
from .models import build_model
from .objectives import objective_of
from .results import Results
from .run_folder import MODEL, RunFolder
from .saving import check_savable, model_bytes
from .settings import Settings
from .statistics import learn_statistics


def run_job(
    version: Version, settings: Settings, run: RunFolder, require_gpu: bool
) -> dict[str, Any]:
    manifest = version.manifest
    devices = find_devices(settings, require_gpu)
    note(f"Dataset: {version.folder} (version {manifest.version})\nDevices: {devices}")

    trained_on = with_fold_held_out(version, settings.fold)
    feed = Feed(trained_on, settings)
    statistics = learn_statistics(feed, inputs=settings.model == "auto" or has_own_units(manifest))
    objective = objective_of(manifest, statistics.label, settings.class_weights)
    build = partial(build_model, feed, statistics, objective, settings)
    keras.utils.set_random_seed(settings.seed)
    with devices.strategy.scope(), precision_policy(devices.precision):
        model = build()
        optimizer = make_optimizer(model, settings, devices.precision)
    if settings.model != "auto":
        check_savable(model, settings.model)
    note(
        f"Model: {model.name}, {model.count_params():,} parameters. {settings.steps:,} steps of "
        f"{settings.batch_size:,} examples ({settings.epochs:,.1f} epochs)."
    )

    with run.locked():
        run.tidy()
        state = restore(run, model, optimizer) or State()
        run.write_record(version, settings.to_json())
        evaluate = Evaluator(model, objective, feed)
        run_steps(model, optimizer, objective, feed, evaluate, devices, settings, run, state)

        chosen = state.best_weights or model.get_weights()
        if devices.precision != "float32" or devices.replicas > 1:
            # What is tested and saved is plain float32, which runs well on any machine.
            with precision_policy("float32"):
                model = build()
            evaluate = Evaluator(model, objective, feed)
        model.set_weights(chosen)
        run.write(MODEL, model_bytes(model))

        results = Results(trained_on, objective, evaluate)
        metrics = {
            "task": objective.task,
            "dataset": {"path": version.folder, "version": manifest.version},
            "settings": settings.to_json(),
            "model": {"name": model.name, "parameters": model.count_params()},
            "devices": {"names": devices.names, "precision": devices.precision},
            "steps": state.step,
            "seconds": round(state.seconds, 1),
            "chosen_step": state.best_step or state.step,
            "validation": state.best_figures,
            "test": results.figures.get("test"),
            "history": state.history,
        }
        results.finish(run, metrics)
    return metrics
