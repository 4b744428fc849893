"""Making a subject of a plain function, as though it had been trained by some run."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from tempdiv.arrays import checked_tasks, read_tasks
from tempdiv.config import Config, registry, values
from tempdiv.config.build import build
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.errors import InputError
from tempdiv.instruments import Subject
from tempdiv.instruments.outside import Outside
from tempdiv.runs.origin import started
from tempdiv.store.configuring import resolve
from tempdiv.training import phases

# The most positions at which a function is tested for reading its answer.
_MOST_TESTED = 32


def wrap(
    predict: Callable[..., Any],
    preset: str | Config | None = None,
    *,
    tasks: Any = None,
    predict_batch_size: int | str = 256,
    progress: bool = True,
    **settings: Any,
) -> Subject:
    """Make a model from any framework measurable, by `evaluate`, `pmc` and `measure`.

    `predict` is called from ordinary Python, with NumPy arrays. In regression it takes `xs` of
    shape (B, K, D) and `ys` of shape (B, K), and returns the means (B, K), or (means, variances).
    On tokens it takes integers (B, K), and returns probabilities (B, K, V). Prediction k may read
    `xs[:, :k + 1]` and `ys[:, :k]`, or the tokens before k. One that reads more is refused.

    Args:
        predict: The function. For `pmc` in regression it must return variances.
        preset: The problem: a preset's name, by default "small", or a whole configuration.
        tasks: The tasks that the model was last trained on, as an array or an .npy file. By default
            they are those of the last of the run's `batches`. If it had none, give `M="inf"`.
        predict_batch_size: The most sequences in one call.
        progress: Whether to show a progress bar.
        **settings: Any of `configure`'s, such as `K`, `M` or `seed`.

    Returns:
        An `instruments.Subject`.

    Example:
        >>> import numpy as np
        >>> def zero(xs, ys):
        ...     return np.zeros_like(ys)
        >>> subject = tempdiv.wrap(zero, "small", M="inf")
        >>> round(tempdiv.evaluate(subject)["ood_skill"], 2)
        0.0
    """
    if not callable(predict):
        raise InputError(f"{predict!r:.60} cannot be called: give a function of NumPy batches.")
    batch_size = values.count("--predict-batch-size", predict_batch_size, 1, 2**24)
    layer = parse_layer(settings)
    if tasks is not None:
        is_file = isinstance(tasks, str | os.PathLike)
        tasks = read_tasks(tasks) if is_file else np.asarray(tasks)
        if tasks.ndim > 1 and not len(tasks):  # As a batch has them with M = ∞.
            tasks = None
            layer = {"task_diversity": "inf"} | layer
    config = _configuration(preset, layer)
    if config.metrics:
        raise InputError("--metrics needs a model that JAX can trace: leave it out.")

    key = jax.random.key(config.seed)
    if tasks is None:
        whole_run = started(build(config), config)
        state = phases.last_task_state(whole_run, key)
        experiment = whole_run.during(config.last_step - 1)
        held = state.tasks
        pool = getattr(state, "pool", None)
    else:
        tasks = checked_tasks(tasks, "`tasks`")
        experiment = build(_with_fixed_tasks(config, layer, tasks.shape))
        held = experiment.posed.held(tasks)
        pool = None
        if held.shape[1] != experiment.process.task_dim:
            raise InputError(
                f"`tasks` has shape {tasks.shape}, and a task of this problem has "
                f"{experiment.process.task_dim} numbers."
            )

    function = Outside(predict, experiment.process, batch_size, progress)
    subject = Subject(experiment, function, held, pool, key, config.last_step)
    _check_causal(subject, function)
    return subject


def _configuration(preset: str | Config | None, layer: Layer) -> Config:
    if not isinstance(preset, Config):
        return resolve(preset, layer)
    return Config.of(preset.given(), layer) if layer else preset


def _with_fixed_tasks(config: Config, layer: Layer, shape: tuple[int, ...]) -> Config:
    """The same problem, on a set of this shape that never moves. `layer` must agree with that."""
    of_history = {"tasks", "moving_tasks", "phase", "extended_from", "init_from"}
    of_history.update(registry.of_drift())
    layers = [
        {name: value for name, value in settings.items() if name not in of_history}
        for settings in (config.given(), layer)
    ]
    return Config.of(*layers, tasks_shape=shape)


def _check_causal(subject: Subject, function: Outside) -> None:
    count = min(max(subject.experiment.process.num_examples, 8), _MOST_TESTED)
    both = subject.new_sequences(2 * count)
    batch = jax.tree.map(lambda x: np.asarray(x)[0::2], both)
    other = jax.tree.map(lambda x: np.asarray(x)[1::2], both)
    function.check_causal(batch, other)
