"""Many updates: a whole run as one scan, or a stretch of it for a caller that saves as it goes."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Key, PRNGKeyArray

from tempdiv.devices import spreading
from tempdiv.devices.tunings import tuning
from tempdiv.training.experiment import Experiment
from tempdiv.training.measure import evaluate
from tempdiv.training.parts import all_calls, check_draws
from tempdiv.training.phases import enter
from tempdiv.training.snapshots import snapshot
from tempdiv.training.state import TrainState
from tempdiv.training.step import init, step

History = dict[str, Array]
"""`step`, `train_loss` and the metrics, with an entry per evaluation. With predictive Monte Carlo,
also `pmc_step`, `pmc_samples`, `pmc_tasks` and the energy distances, with an entry per snapshot.
What a phase lacks, such as the tasks that a later one adds, is NaN."""


@eqx.filter_jit
def train(experiment: Experiment, key: PRNGKeyArray) -> tuple[TrainState, History]:
    """Train from start to end, as a pure function that `jax.vmap` can range over.

    Args:
        experiment: The run's parts.
        key: `jax.random.key(n)` gives the run of `--seed n`.

    Returns:
        The final `TrainState`, whose `model` and `tasks` are the trained ones, and the history.
        That has `step`, `train_loss` and each metric, as arrays with an entry for each evaluation.

    Example:
        >>> import jax
        >>> experiment = tempdiv.experiment("small-urn", num_steps=10)
        >>> state, history = tempdiv.train(experiment, jax.random.key(0))
        >>> history["step"].tolist()
        [10]
    """
    return jax.tree.map(lambda x: x[0], train_seeds(experiment, key[None]))


@eqx.filter_jit
def train_seeds(experiment: Experiment, keys: Key[Array, " seeds"]) -> tuple[TrainState, History]:
    """Train several seeds, dealt out to the devices. That is faster than `vmap` of `train`.

    Args:
        experiment: The run's parts.
        keys: One for each seed.

    Returns:
        What `train` returns, with a first axis of seeds.

    Example:
        >>> import jax
        >>> keys = jax.random.split(jax.random.key(0), 2)
        >>> experiment = tempdiv.experiment("small-urn", num_steps=10)
        >>> states, history = tempdiv.train_seeds(experiment, keys)
        >>> history["ood_skill"].shape
        (2, 1)
    """
    num_teams = spreading.count_teams(len(keys), experiment.batch_size)
    places = jnp.arange(num_teams * math.ceil(len(keys) / num_teams))

    def team(
        experiment: Experiment, keys: Key[Array, " n"], wanted: Bool[Array, " n"]
    ) -> tuple[TrainState, History]:
        run = jax.jit(functools.partial(_run, experiment))
        if tuning().packs:
            return jax.vmap(run)(keys)
        # A core does better one seed after another. It skips those that only pad its share.
        zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), run.eval_shape(keys[0]))

        def run_if_wanted(pair: tuple[PRNGKeyArray, Bool[Array, ""]]) -> tuple[TrainState, History]:
            key, is_wanted = pair
            return jax.lax.cond(is_wanted, run, lambda _: zeros, key)

        return jax.lax.map(run_if_wanted, (keys, wanted))

    padded = keys[places % len(keys)]
    results = spreading.across_teams(team, num_teams, experiment, padded, places < len(keys))
    check_draws(experiment, all_calls)
    return jax.tree.map(lambda x: x[: len(keys)], results)


@eqx.filter_jit
def advance_seeds(
    experiment: Experiment,
    num_teams: int,
    seeds: Int[ArrayLike, " seeds"],
    states: TrainState,
    starts: Int[ArrayLike, " seeds"],
    stops: Int[ArrayLike, " seeds"],
) -> tuple[TrainState, Int[Array, " seeds"]]:
    """Move each seed from its start to its stop, or to the first loss that is not finite.

    It returns the stacked states, and the steps that they reached. New steps cost no compilation,
    and how a run is cut into stretches changes no bit of it. `num_teams` must divide the seeds.
    """

    def team(experiment: Experiment, *slices: Any) -> tuple[TrainState, Array]:
        advance = functools.partial(_advance, experiment)
        if np.size(seeds) > num_teams:
            return jax.vmap(advance)(*slices)
        return jax.tree.map(lambda x: x[None], advance(*jax.tree.map(lambda x: x[0], slices)))

    return spreading.across_teams(team, num_teams, experiment, seeds, states, starts, stops)


@eqx.filter_jit
def advance_pack(
    experiments: Experiment,
    num_teams: int,
    seeds: Int[ArrayLike, " runs"],
    states: TrainState,
    starts: Int[ArrayLike, " runs"],
    stops: Int[ArrayLike, " runs"],
) -> tuple[TrainState, Int[Array, " runs"]]:
    """As `advance_seeds`, where every array of the `experiments` has a first axis of runs."""
    arrays, rest = eqx.partition(experiments, eqx.is_array)

    def team(rest: Experiment, *slices: Any) -> tuple[TrainState, Array]:
        return jax.vmap(lambda own, *run: _advance(eqx.combine(own, rest), *run))(*slices)

    return spreading.across_teams(team, num_teams, rest, arrays, seeds, states, starts, stops)


def _advance(
    experiment: Experiment, seed: Array, state: TrainState, start: Array, stop: Array
) -> tuple[TrainState, Int[Array, ""]]:
    """One run's stretch.

    `train` is a `scan`, whose length is fixed when it compiles, and which can be differentiated.
    The commands choose each stretch's length by the clock and stop where a loss is not finite, so
    this is a `while_loop`, which compiles once for all lengths.
    """
    key, length = jax.random.key(seed), tuning().steps_per_check

    def goes_on(carry: tuple[TrainState, Array]) -> Bool[Array, ""]:
        state, t = carry
        return (t < stop) & jnp.isfinite(state.loss)

    def update(carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        state, t = carry
        return step(experiment, key, state, t), t + 1

    def update_if_due(_: Array, carry: tuple[TrainState, Array]) -> tuple[TrainState, Array]:
        return jax.tree.map(functools.partial(jnp.where, goes_on(carry)), update(carry), carry)

    # A loop of fixed length needs no answer from the device. Its spare updates are thrown away.
    block = functools.partial(jax.lax.fori_loop, 0, length, update_if_due)
    return jax.lax.while_loop(goes_on, update if length == 1 else block, (state, start))


def _run(experiment: Experiment, key: PRNGKeyArray) -> tuple[TrainState, History]:
    """Each phase is a scan of its own, since the state's shapes may change between phases."""
    state = init(experiment, key)
    evaluations, snapshots = [], []
    for first, last in itertools.pairwise([0, *experiment.boundaries, experiment.num_steps]):
        state = enter(experiment, key, state, first)
        state, (evaluated, sampled) = _scan(experiment, key, state, range(first, last))
        evaluations.append(evaluated)
        snapshots.append(sampled)
    return state, _join(evaluations) | _join(snapshots)


def _join(of_phases: list[History]) -> History:
    """One table after another. What a phase lacks, or has fewer of, is padded with NaN."""
    tables = [table for table in of_phases if table]

    def column(name: str) -> Array:
        widest = np.max([x[name].shape[1:] for x in tables if name in x], axis=0).astype(int)
        parts = []
        for table in tables:
            num_rows = len(next(iter(table.values())))
            part = table.get(name, jnp.full((num_rows, *widest), jnp.nan))
            if np.any(lacking := widest - part.shape[1:]):
                part = jnp.pad(part, [(0, 0), *((0, n) for n in lacking)], constant_values=jnp.nan)
            parts.append(part)
        return jnp.concatenate(parts)

    return {name: column(name) for name in {name for table in tables for name in table}}


def _scan(
    whole_run: Experiment, key: PRNGKeyArray, state: TrainState, span: range
) -> tuple[TrainState, list[History]]:
    """The updates of one phase, with a table of its evaluations and one of its snapshots."""
    experiment = whole_run.during(span.start)

    def within_phase(steps: np.ndarray) -> np.ndarray:
        """A run that trains nothing is measured at step 0, which then counts as its first phase."""
        has_begun = (steps > span.start) | (span.start == 0)
        return steps[has_begun & (steps <= span.stop)]

    def evaluation(state: TrainState, done: Int[Array, ""]) -> History:
        now, tasks = experiment.at(state.task_state, done - 1, state.start)
        metrics, _ = evaluate(now, key, state.model, tasks, done, state.pool)
        return {"step": done, "train_loss": state.loss, **metrics}

    def readout(state: TrainState, done: Int[Array, ""]) -> History:
        now, tasks = experiment.at(state.task_state, done - 1, state.start)
        found = snapshot(now, key, state.model, tasks, done)
        return {
            "pmc_step": done,
            "pmc_samples": found.samples,
            "pmc_tasks": found.tasks,
            **found.metrics,
        }

    logs = [
        _Log(evaluation, within_phase(whole_run.eval_steps()), state),
        _Log(readout, within_phase(whole_run.pmc_steps()), state),
    ]

    # On a GPU each look at whether a measurement is due waits for the host, so it looks seldom.
    due = np.concatenate([log.steps for log in logs])
    stride = 1 if tuning().branches else math.gcd(span.start, *due) or 1

    def update(carry: tuple[TrainState, list[History]], t: Array) -> tuple[tuple, None]:
        state, tables = carry
        if stride == 1:
            state = step(experiment, key, state, t)
        else:
            state = jax.lax.fori_loop(
                0, stride, lambda i, x: step(experiment, key, x, t + i), state
            )
        tables = [log.record(x, state, t + stride) for log, x in zip(logs, tables, strict=True)]
        return (state, tables), None

    steps = jnp.arange(span.start, span.stop, stride, dtype=jnp.int32)
    (state, tables), _ = jax.lax.scan(update, (state, [log.blank() for log in logs]), steps)
    return state, jax.tree.map(lambda column: column[:-1], tables)  # Without the spare row.


class _Log:
    """Fills a table with a row at each of `steps`. Other steps write zeros to a spare last row."""

    def __init__(
        self, measure: Callable[[TrainState, Array], History], steps: np.ndarray, like: TrainState
    ):
        self.measure = measure
        self.steps = steps.astype(np.int32)
        row = jax.eval_shape(measure, like, self.steps[0]) if len(steps) else {}
        self.zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), row)

    def blank(self) -> History:
        return jax.tree.map(
            lambda x: jnp.zeros((len(self.steps) + 1, *x.shape), x.dtype), self.zeros
        )

    def record(self, table: History, state: TrainState, done: Int[Array, ""]) -> History:
        if not len(self.steps):
            return table
        index = jnp.searchsorted(self.steps, done, method="compare_all")
        due = jnp.asarray(self.steps).at[index].get(mode="clip") == done
        row = jax.lax.cond(due, self.measure, lambda *_: self.zeros, state, done)
        place = jnp.where(due, index, len(self.steps))
        return jax.tree.map(lambda column, x: column.at[place].set(x), table, row)
