"""Making a subject of a model in memory, or of a plain function, as though of some run."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np

from tempdiv import keys
from tempdiv._common.arrays import checked_tasks, read_tasks
from tempdiv.config import Config, registry, specs, values
from tempdiv.config.build import build
from tempdiv.config.precedence import Layer, parse_layer
from tempdiv.devices import hardware
from tempdiv.errors import InputError
from tempdiv.instruments import Subject
from tempdiv.instruments.outside import Outside
from tempdiv.predictors import AbstractPredictor
from tempdiv.runs.origin import started
from tempdiv.store.checkpoint import Checkpoint
from tempdiv.store.configuring import resolve
from tempdiv.training import Experiment, TrainState, phases
from tempdiv.training.parts import check_draws, data_calls

# A first check, before any measurement, takes a sequence for each position, within these limits.
_FEWEST_CHECKED, _MOST_CHECKED = 8, 32


def wrap(
    predict: TrainState | AbstractPredictor | Callable[..., Any],
    preset: str | Config | Experiment | None = None,
    *,
    tasks: Any = None,
    step: int | None = None,
    predict_batch_size: int | str = 256,
    progress: bool = True,
    **settings: Any,
) -> Subject:
    """Make a model in memory measurable, whether it is tempdiv's or from any other framework.

    The state that `train` returns is measured as a checkpoint is, by every instrument. An
    `AbstractPredictor` alone has weights, but no history of tasks for `memory`.

    Any other function gives only predictions. It is called from ordinary Python, with NumPy arrays.
    In regression it takes `xs` of shape (B, K, D) and `ys` of shape (B, K), and returns the means
    (B, K), or (means, variances). In classification `ys` are integers, and it returns probabilities
    (B, K, V). On tokens it takes those integers alone. Prediction k may read `xs[:, :k + 1]` and
    `ys[:, :k]`. Every batch that is measured is checked for that, and a function that reads more
    is refused.

    Args:
        predict: A `TrainState`, a predictor or a function. For `pmc` in regression a function must
            return variances.
        preset: The problem: a preset's name, by default "small", a whole configuration, or an
            `Experiment`.
        tasks: The tasks that the model was last trained on, as an array or an .npy file. By default
            they are a state's own, or those of the last of the run's `batches`. If it had none,
            give `M="inf"`. They set a preset's M and D, and must fit those of a whole
            configuration or an experiment.
        step: The updates that the model has had, if it stopped before the end of the run.
        predict_batch_size: The most sequences in one call of a function.
        progress: Whether to show a progress bar for those calls.
        **settings: Any of `configure`'s, such as `K`, `M` or `seed`. With an experiment, only
            `seed`, which is n for the key `jax.random.key(n)`, and by default 0.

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
    if not (isinstance(predict, TrainState) or callable(predict)):
        raise InputError(
            f"{predict!r:.60} cannot be called: give a function of NumPy batches, or the state "
            "that `train` returns before its history."
        )
    if isinstance(predict, TrainState) and tasks is not None:
        raise InputError("A state holds its own tasks: leave `tasks` out.")
    batch_size = values.count("--predict-batch-size", predict_batch_size, 1, 2**24)
    hardware.refuse_if_forked()
    hardware.share_gpu()
    tasks = None if tasks is None else _read(tasks)
    config, whole_run, seed = _described(preset, parse_layer(settings), tasks)
    whole_run = whole_run if step is None else _stopped(whole_run, step)
    step, key = whole_run.num_steps, jax.random.key(seed)
    experiment = whole_run.during(step - 1)
    experiment.posed.check_references()
    check_draws(experiment, data_calls)

    if isinstance(predict, TrainState):
        run = Checkpoint(experiment, predict, step, seed, config, generator=keys.generator())
        return _of_state(run, whole_run, is_seed_given="seed" in settings)
    if tasks is None or not len(tasks):
        state, start = phases.last_task_state(whole_run, key)
        experiment, held = experiment.at(state, np.int32(max(step - 1, 0)), start)
        pool = getattr(state, "pool", None)
    else:
        held, pool = experiment.posed.held(tasks), None
    if tasks is not None:
        _check_shape("`tasks`", held.shape if len(tasks) else (0, held.shape[1]), experiment)
    if isinstance(predict, AbstractPredictor):
        return Subject(experiment, predict, held, pool, key, step, run_key=key)

    if experiment.measuring.metrics:
        raise InputError("--metrics needs a model that JAX can trace: leave it out.")
    function = Outside(predict, experiment.process, batch_size, progress)
    subject = Subject(experiment, function, held, pool, key, step, run_key=key)
    count = min(max(experiment.process.num_examples, _FEWEST_CHECKED), _MOST_CHECKED)
    function.check(subject.new_sequences(count))
    return subject


def _described(
    preset: str | Config | Experiment | None, layer: Layer, tasks: np.ndarray | None
) -> tuple[Config | None, Experiment, int]:
    """The run that the arguments of `wrap` describe: any settings, its parts and its seed."""
    if isinstance(preset, Experiment):
        for name in sorted(layer.keys() - {"seed"}):
            raise InputError(
                f"An experiment is built already, so {name} cannot change it: give that to "
                "`tempdiv.experiment`."
            )
        if tasks is not None and len(tasks):
            _check_tasks_suffice(preset)
        return None, preset, layer.get("seed", 0)
    has_no_tasks = tasks is not None and not len(tasks)
    if has_no_tasks and not isinstance(preset, Config):
        layer = {"task_diversity": "inf"} | layer
    config = _configuration(preset, layer)
    if tasks is not None and (has_no_tasks or isinstance(preset, Config)):
        _check_fit(config, tasks)
    if tasks is None or has_no_tasks:
        return config, started(build(config), config), config.seed
    _check_tasks_suffice(build(config))
    fixed = build(_with_fixed_tasks(config, layer, tasks.shape))
    return None, dataclasses.replace(fixed, num_steps=config.last_step), config.seed


def _check_tasks_suffice(experiment: Experiment) -> None:
    schedule = experiment.during(experiment.num_steps - 1).schedule
    if schedule.has_own_distribution:
        raise InputError(
            f"{type(schedule).__name__} has a `task_distribution` of its own, which `tasks` cannot "
            "describe: leave them out, and give the `seed` and the `step` of training."
        )


def _stopped(experiment: Experiment, step: int) -> Experiment:
    """The first `step` updates of a run."""
    step = values.count("`step`", step, 0, experiment.num_steps)
    begun = tuple(phase for phase in experiment.phases or () if phase.step < step)
    return dataclasses.replace(experiment, num_steps=step, phases=begun or None)


def _of_state(run: Checkpoint, whole_run: Experiment, is_seed_given: bool) -> Subject:
    """A state does not hold its key, so it is a checkpoint only if the seed gives its tasks."""
    if np.ndim(run.state.loss):
        raise InputError(
            f"This state holds {np.size(run.state.loss)} runs: take one, as with "
            "`jax.tree.map(lambda x: x[0], states)`."
        )
    _check_shape("The state's task set", run.state.tasks.shape, run.experiment)
    if run.config is not None:  # An export would give those settings as the model's.
        described = eqx.filter_eval_shape(whole_run.make_model, run.key)
        if not eqx.tree_equal(described, eqx.filter_eval_shape(lambda: run.model)):
            raise InputError("These settings describe another model: give the state's own.")
    if whole_run.sequences_per_task is not None and run.config is None and not is_seed_given:
        raise InputError("The seed decides a run's frozen sequences: give `wrap` that `seed`.")
    replayed = phases.last_task_state(whole_run, run.key)[0].tasks
    if np.allclose(replayed, run.state.tasks, rtol=1e-3, atol=1e-3):
        return Subject.of(dataclasses.replace(run, since=phases.last_renewal(whole_run, run.step)))
    if is_seed_given or run.config is not None:
        raise InputError(
            f"This state's tasks are not those of seed {run.seed} after {run.step:,} steps: give "
            "the experiment, the `seed` and the `step` of its training."
        )
    return dataclasses.replace(Subject.of(run), checkpoint=None)


def _check_shape(label: str, shape: tuple[int, ...], experiment: Experiment) -> None:
    count, size = experiment.schedule.num_tasks, experiment.process.task_dim
    if shape != (count, size):
        raise InputError(
            f"{label} has shape {shape}, but this run has M = {count or '∞'}, and a task of this "
            f"problem has {size} numbers."
        )


def _read(tasks: Any) -> np.ndarray:
    """Checked tasks, from a file or an array. That may have no rows, as a batch's has at M = ∞."""
    if isinstance(tasks, str | os.PathLike):
        return read_tasks(tasks)
    tasks = np.asarray(tasks)
    return tasks if tasks.ndim > 1 and not len(tasks) else checked_tasks(tasks, "`tasks`")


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


def _check_fit(config: Config, tasks: np.ndarray) -> None:
    """Refuse tasks that cannot be the last ones of a run with this configuration."""
    last = config.stages()[-1]
    remedy = "leave `tasks` out, or give settings that fit it"
    if len(tasks) != last.num_tasks:
        raise InputError(
            f"`tasks` holds {len(tasks)} tasks, but the settings have M = {last.task_diversity}: "
            f"{remedy}."
        )
    size = config.spec(specs.ProblemSpec).task_size
    if size and tasks.shape[-1] != getattr(config, size):
        raise InputError(
            f"`tasks` has shape {tasks.shape}, but the settings have {registry.flag(size)} "
            f"{getattr(config, size)}: {remedy}."
        )
    never_move = all(x.nonstat == "none" and x.num_tasks == len(tasks) for x in config.stages())
    if config.tasks and never_move and not np.allclose(tasks, read_tasks(config.tasks), atol=1e-6):
        raise InputError(f"`tasks` differs from {config.tasks}, which the settings name: {remedy}.")
