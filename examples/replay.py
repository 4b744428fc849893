"""Replay: each sequence takes its task from the set as it was at some time in the last L steps.

tempdiv train --plugin replay.py --preset small-urn --M 4 --R 101 --replay-steps 120
tempdiv sweep replay.toml --plugin replay.py
"""

import equinox as eqx
import jax
import jax.numpy as jnp

from tempdiv import schedules
from tempdiv.config import ScheduleSpec, setting


class ReplayState(eqx.Module):
    now: eqx.Module
    past: jax.Array  # The last L sets, in a ring.
    tasks = property(lambda self: self.now.tasks)


class Replay(schedules.AbstractSchedule):
    drift: schedules.AbstractSchedule
    length: int
    prior = property(lambda self: self.drift.prior)
    num_tasks = property(lambda self: self.drift.num_tasks)

    def init(self, key):
        return self.start_from(key, self.draw_tasks(key))

    def start_from(self, key, tasks):
        return ReplayState(self.drift.start_from(key, tasks), jnp.tile(tasks, (self.length, 1, 1)))

    def step(self, key, state, t):
        now = self.drift.step(key, state.now, t)
        return ReplayState(now, state.past.at[t % self.length].set(now.tasks))

    def task_distribution(self, state, t):
        return schedules.TaskDistribution(self.prior, state.past.reshape(-1, self.prior.dim))


class ReplaySpec(ScheduleSpec):
    """Tasks are resampled, and earlier sets are replayed."""

    name = "replay"
    shares = ("num_resamples",)
    replay_steps: int = setting("L, the steps whose sets are replayed.", 100, between=(1, 10**5))

    def build(self, config, prior):
        sizes = config.num_tasks, config.num_resamples, config.num_steps
        drift = schedules.Resample(prior, *sizes, repeats=bool(config.extended_from))
        return Replay(drift, self.replay_steps)
