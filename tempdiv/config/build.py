"""From a configuration to an experiment. Each part is built by its spec."""

import itertools

import jax
import jax.numpy as jnp
import optax

from tempdiv import schedules
from tempdiv.config import specs
from tempdiv.config.configuration import Config
from tempdiv.devices.precision import full_precision
from tempdiv.priors import AbstractPrior
from tempdiv.processes import AbstractProcess
from tempdiv.training import Adam, Experiment, Measuring, Phase, Scaled
from tempdiv.training.optimiser import AbstractOptimiser


@full_precision()
def build(config: Config) -> Experiment:
    """The experiment that `config` describes, but for the files that it starts from."""
    problem = config.spec(specs.ProblemSpec)
    first_stage = config.stages()[0]
    process = problem.build(config)
    prior = config.spec(specs.PriorSpec).build(config, process)
    head = config.spec(specs.HeadSpec).build(config)
    make_model = config.spec(specs.ModelSpec).build(config, process, head)
    if config.init_scale is not None:
        make_model = Scaled(make_model, jnp.asarray(config.init_scale, jnp.float32))
    return Experiment(
        schedule=_schedule(first_stage, prior),
        process=_process(first_stage) if config.phase else process,
        make_model=make_model,
        optimiser=_optimiser(config, first_stage, _lengths(config)[0]),
        num_steps=config.last_step,
        batch_size=config.batch_size,
        measuring=Measuring(
            eval_period=config.eval_period,
            eval_batch_size=config.eval_batch_size,
            pmc_period=config.pmc_period or None,
            pmc_window=config.pmc_window,
            pmc_rollouts=config.pmc_rollouts or Measuring().pmc_rollouts,
            pmc_length=config.pmc_length,
            metrics={
                metric.name.replace("-", "_"): metric.build(config, process)
                for metric in config.specs(specs.MetricSpec)
            },
            pmc_span=config.extended_from[0] if config.extended_from else None,
            delta_prompt_length=config.delta_prompt_length,
            delta_tail_start=config.delta_tail_start,
        ),
        reweight=_array(config.reweight),
        sequences_per_task=config.sequences_per_task,
        problem=problem.problem(),
        clip_norm=_array(config.clip_norm),
        phases=_phases(config, prior) if config.train else None,
        zipf=_array(config.general("zipf")),
        ema=_array(config.general("ema")),
    )


def _array(setting: float | None) -> jax.Array | None:
    return None if setting is None else jnp.asarray(setting, jnp.float32)


def _lengths(config: Config) -> list[int]:
    """Every length that the run has had."""
    return [*(config.extended_from or ()), config.num_steps]


def _process(stage: Config) -> AbstractProcess:
    return stage.spec(specs.ProblemSpec).build(stage)


def _schedule(stage: Config, prior: AbstractPrior) -> schedules.AbstractSchedule:
    spec = stage.spec(specs.ScheduleSpec)
    moving = stage.moving_tasks
    if moving is None or moving >= stage.num_tasks or stage.nonstat == "none":
        return spec.build(stage, prior)
    if moving == 0:
        return schedules.Stationary(prior, stage.num_tasks)
    few = spec.build(stage.model_copy(update={"task_diversity": moving}), prior)
    return schedules.Partly(few, stage.num_tasks)


def _optimiser(
    config: Config, stage: Config, length: int
) -> AbstractOptimiser | optax.GradientTransformation:
    """At the stage's learning rate, with the run's first warm-up and a decay to `length`."""
    fraction = config.warmup_fraction * (_lengths(config)[0] / length)
    own = stage.model_copy(update={"num_steps": length, "warmup_fraction": fraction})
    usual = Adam(own.learning_rate, length, fraction, own.lr_schedule)
    return own.spec(specs.OptimiserSpec).build(own, usual.rate)


def _phases(config: Config, prior: AbstractPrior) -> tuple[Phase, ...] | None:
    stages = config.stages()
    lengths = _lengths(config)
    neighbours = itertools.pairwise(config.phase or ())
    phases = []
    step = 0
    for (before, own), stage in zip(neighbours, stages[1:], strict=True):
        step += before["num_steps"]
        given_in_either = {*before, *own}
        goes_on = given_in_either <= {"num_steps", "learning_rate", "num_examples"}
        schedule = None if goes_on else _schedule(stage, prior)
        # Two of Optax's optimisers never share a program, so one is kept while its rate holds.
        keeps_rate = stage.learning_rate == before.get("learning_rate", config.learning_rate)
        optimiser = None if keeps_rate else _optimiser(config, stage, lengths[0])
        same_drift = "nonstat" not in given_in_either
        process = _process(stage) if "num_examples" in given_in_either else None
        phases.append(Phase(step, schedule, optimiser, same_drift, process))
    if config.lr_schedule != "constant":  # It has reached 0, so an extension takes a longer decay.
        for step, length in itertools.pairwise(lengths):
            phases.append(Phase(step, optimiser=_optimiser(config, stages[-1], length)))
    return tuple(phases) or None
