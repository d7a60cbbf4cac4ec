"""A training run from start to end."""

from collections.abc import Callable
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
from .linear_probe import frozen, warm_up_head
from .loop import make_optimizer, run_steps
from .model_choice import pretraining_hint
from .models import build_model
from .objectives import objective_of
from .presets import Preset
from .results import Results
from .run_folder import MODEL, RunFolder
from .saving import check_savable, model_bytes
from .settings import Settings
from .statistics import learn_statistics


def run_job(
    version: Version, settings: Settings, run: RunFolder, require_gpu: bool, preset: Preset | None
) -> dict[str, Any]:
    manifest = version.manifest
    devices = find_devices(settings, require_gpu)
    note(f"Dataset: {version.folder} (version {manifest.version})\nDevices: {devices}")

    trained_on = with_fold_held_out(version, settings.fold)
    feed = Feed(trained_on, settings)
    of_inputs = settings.model == "auto" or has_own_units(manifest)
    statistics = learn_statistics(feed, of_inputs, run.model_revision())
    objective = objective_of(feed.manifest, statistics.label, settings.class_weights)
    build: Callable[[], Any] = partial(build_model, feed, statistics, objective, settings, preset)
    keras.utils.set_random_seed(settings.seed)
    probe = None
    if settings.freeze:
        # From here on `model` is only the head, and `feed` gives it features instead of images.
        with precision_policy("float32"):
            probe, feed = frozen(build(), objective, feed, settings)
        build = probe.build
    with devices.strategy.scope(), precision_policy(devices.precision):
        model = build()
        optimizer = make_optimizer(model, settings, devices.precision)
    if settings.model != "auto":
        check_savable(model, settings.model)
    whole = probe.model if probe else model
    note(
        f"Model: {whole.name}, {whole.count_params():,} parameters. {settings.steps:,} steps of "
        f"{settings.batch_size:,} examples ({settings.epochs:,.1f} epochs)."
    )
    if objective.task == "segment" and settings.size:
        note("Masks are learnt and scored at {}x{}. --size changes that.".format(*settings.size))
    if hint := pretraining_hint(settings.model, settings.weights, feed.manifest):
        note(hint)

    with run.locked():
        run.tidy()
        state = restore(run, model, optimizer) or State()
        if probe:
            probe.check_same_features(model)
        elif preset and not state.step:
            warm_up_head(model, objective, feed, settings)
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
        run.write(MODEL, model_bytes(probe.install(model) if probe else model))

        results = Results(trained_on, objective, evaluate)
        metrics = {
            "task": objective.task,
            "dataset": {"path": version.folder, "version": manifest.version},
            "settings": settings.to_json(),
            "model": {"name": whole.name, "parameters": whole.count_params()},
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
