"""The optimiser, the training step, and what happens between steps."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardwright_transforms._errors import ShardwrightError

from .._console.terminal import note
from . import checkpoints
from .checkpoints import State
from .devices import Devices
from .evaluation import Evaluator, headline
from .feeding import Feed, explaining_failures
from .model_choice import is_preset
from .objectives import Objective
from .progress import log_entry, showing_steps
from .run_folder import RunFolder
from .settings import Settings

_WEIGHT_DECAY = 0.05
_WARM_UP = 0.05  # of the steps


def make_schedule(settings: Settings) -> Any:
    rate, steps = settings.learning_rate, settings.steps
    schedules = keras.optimizers.schedules
    if settings.schedule == "cosine":
        warm = int(steps * _WARM_UP)
        if not warm:
            return schedules.CosineDecay(rate, steps)
        return schedules.CosineDecay(rate / warm, steps - warm, 0.0, "cosine", rate, warm)
    period = max(1, round(settings.decay_epochs * steps / settings.epochs))
    return schedules.ExponentialDecay(rate, period, settings.decay_factor or 1.0, staircase=True)


def make_optimizer(model: Any, settings: Settings, precision: str) -> Any:
    optimizer = keras.optimizers.AdamW(make_schedule(settings), weight_decay=_WEIGHT_DECAY)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    if precision == "mixed_float16":  # small gradients would round to zero
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(model.trainable_variables)
    return optimizer


def make_step(
    model: Any,
    optimizer: Any,
    objective: Objective,
    strategy: Any,
    batch_size: int,
    training: bool = True,
) -> Callable[[Any], Any]:
    """A function that learns from one batch, and returns its loss.

    Without `training`, batch normalisation keeps its statistics and nothing is dropped out.
    """
    scales_loss = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)

    def on_replica(features: Any, label: Any, mask: Any) -> Any:
        with tf.GradientTape() as tape:
            output = model(features, training=training)
            # The optimiser adds up the replicas' gradients, so each gives only its share.
            loss = tf.reduce_sum(objective.losses(label, output, mask)) / batch_size
            for penalty in model.losses:
                loss += tf.cast(penalty, tf.float32) / strategy.num_replicas_in_sync
            scaled = optimizer.scale_loss(loss)
        variables = model.trainable_variables
        gradients = tape.gradient(scaled, variables)
        if scales_loss and strategy.num_replicas_in_sync > 1:
            gradients = _share_overflow(gradients)
        optimizer.apply(gradients, variables)
        return loss

    def step(batch: Any) -> Any:
        return strategy.reduce("sum", strategy.run(unconverted, batch), axis=None)

    unconverted = tf.autograph.experimental.do_not_convert(on_replica)
    return step


def _share_overflow(gradients: list[Any]) -> list[Any]:
    """Make every replica's gradients NaN if any replica's overflowed, so that all skip the step.

    `LossScaleOptimizer` looks for an overflow before the replicas' gradients are added up, and
    only on the first replica. Exchanging one flag costs less than adding them up a second time.
    """
    present = [each for each in gradients if each is not None]
    values = [each.values if isinstance(each, tf.IndexedSlices) else each for each in present]
    finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(each)) for each in values])
    overflows = tf.distribute.get_replica_context().all_reduce("sum", tf.where(finite, 0.0, 1.0))
    factor = tf.where(overflows > 0, math.nan, 1.0)
    return [
        None if each is None else tf.math.scalar_mul(tf.cast(factor, each.dtype), each)
        for each in gradients
    ]


def run_steps(
    model: Any,
    optimizer: Any,
    objective: Objective,
    feed: Feed,
    evaluate: Evaluator,
    devices: Devices,
    settings: Settings,
    run: RunFolder,
    state: State,
) -> None:
    """Train from `state.step` to the end, and keep `state` up to date."""
    # A preset's statistics come from a million images, and its warmed-up head relies on them.
    training = settings.freeze or not is_preset(settings.model)
    step = make_step(model, optimizer, objective, devices.strategy, settings.batch_size, training)
    schedule, traced, saved = make_schedule(settings), None, state.step
    began = time.monotonic() - state.seconds

    def require_finite(what: str, *values: Any) -> None:
        if not all(np.isfinite(value).all() for value in values):
            kept = f"The checkpoint of step {saved:,} is kept." if saved else "Nothing was saved."
            raise ShardwrightError(
                f"{what} became NaN or infinite at step {state.step:,}. {kept} Try a lower "
                "--learning-rate, and check the labels for NaN."
            )

    if not feed.can_evaluate("validation"):
        note("There is no labelled validation split, so the last weights will be kept.")
    with showing_steps(state.step, settings.steps) as show, explaining_failures(feed.folder):
        for leg in feed.legs(state.step):
            batches = devices.strategy.experimental_distribute_dataset(leg)
            signature = [batches.element_spec]
            traced = traced or tf.function(step, input_signature=signature, autograph=False)
            for batch in batches:
                loss = float(traced(batch))
                state.step += 1
                state.loss_sum += loss
                require_finite("The loss", loss)
                show(state.step, loss)
                last = state.step == settings.steps
                if last or state.step % settings.eval_every == 0:
                    entry = _review(model, evaluate, feed, settings, state)
                    losses = [
                        entry[name]["loss"] for name in ("train", "validation") if entry[name]
                    ]
                    require_finite("The loss in evaluation", losses)
                    entry["learning_rate"] = float(schedule(state.step - 1))
                    log_entry(run, entry, settings.steps)
                if last or state.step % settings.checkpoint_every == 0:
                    require_finite("A weight", *model.get_weights())
                    state.seconds = time.monotonic() - began
                    checkpoints.save(run, model, optimizer, state)
                    saved = state.step


def _review(
    model: Any, evaluate: Evaluator, feed: Feed, settings: Settings, state: State
) -> dict[str, Any]:
    """Evaluate, remember the weights if they are the best so far, and add to the history."""
    since = state.history[-1]["step"] if state.history else 0
    entry: dict[str, Any] = {"step": state.step, "loss": state.loss_sum / (state.step - since)}
    entry["train"] = headline(evaluate("train")) if settings.eval_train else None
    entry["validation"] = None
    if feed.can_evaluate("validation"):
        figures = evaluate("validation")
        entry["validation"] = headline(figures)
        # By loss, because accuracy on a small split is mostly ties and luck.
        if figures["loss"] <= (state.best_figures or {"loss": math.inf})["loss"]:
            state.best_step, state.best_figures = state.step, figures
            state.best_weights = model.get_weights()
    state.history.append(entry)
    state.loss_sum = 0.0
    return entry
