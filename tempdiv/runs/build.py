"""From a configuration to an experiment: the only code that knows parts by name."""

from typing import cast

import jax.numpy as jnp

from tempdiv import models, priors, processes, schedules
from tempdiv.runs.config import Config
from tempdiv.training import Adam, Experiment, Measuring


def build(config: Config) -> Experiment:
    """The experiment that `config` describes, but for the files that it starts from."""
    process = build_process(config)
    return Experiment(
        schedule=_schedule(config, _prior(config, process.task_dim)),
        process=process,
        make_model=models.Architecture(
            tokeniser=process.tokeniser,
            head=_head(config),
            num_examples=config.num_examples,
            num_blocks=config.num_blocks,
            num_heads=config.num_heads,
            embed_size=config.embed_size,
            mlp_size=config.mlp_size,
            dtype={"fp32": "float32", "bf16": "bfloat16"}[config.precision],
            style=config.block_style,
        ),
        optimiser=Adam(
            config.learning_rate,
            config.num_steps,
            config.warmup_fraction,
            config.lr_schedule,
            config.weight_decay,
        ),
        num_steps=config.num_steps,
        batch_size=config.batch_size,
        measuring=Measuring(
            eval_period=config.eval_period,
            eval_batch_size=config.eval_batch_size,
            pmc_period=config.pmc_period or None,
            pmc_window=config.pmc_window,
            pmc_rollouts=config.pmc_rollouts or Measuring().pmc_rollouts,
            pmc_length=config.pmc_length,
        ),
        reweight=None if config.reweight is None else jnp.asarray(config.reweight, jnp.float32),
        sequences_per_task=config.sequences_per_task,
    )


def build_process(config: Config) -> processes.AbstractProcess:
    sizes = config.task_dim, config.num_examples
    match config.process:
        case "regression":
            return processes.Regression(*sizes, config.noise_var)
        case "ou":
            return processes.OrnsteinUhlenbeck(*sizes, config.noise_var)
        case "volterra":
            return processes.Volterra(*sizes, cast(float, config.alpha), config.noise_var)


def _prior(config: Config, dim: int) -> priors.AbstractPrior:
    match config.prior:
        case "gaussian":
            return priors.Gaussian(dim, config.prior_std)
        case "student-t":
            return priors.StudentT(dim, cast(float, config.nu), config.prior_std)
        case "gennormal":
            return priors.GeneralisedNormal(dim, cast(float, config.beta), config.prior_std)


def _schedule(config: Config, prior: priors.AbstractPrior) -> schedules.AbstractSchedule:
    match config.nonstat:
        case "none":
            return schedules.Stationary(prior, config.num_tasks)
        case "mala":
            return schedules.Mala(prior, config.num_tasks, cast(float, config.mala_step_size))
        case "resample" | "equispaced":
            kind = schedules.Resample if config.nonstat == "resample" else schedules.Equispaced
            return kind(prior, config.num_tasks, cast(int, config.num_resamples), config.num_steps)
        case "cycle":
            pool_size, period = cast(int, config.pool_size), cast(int, config.cycle_period)
            return schedules.Cycle(prior, config.num_tasks, pool_size, period)


def _head(config: Config) -> models.AbstractHead:
    match config.head_type:
        case "point":
            return models.PointHead()
        case "gaussian":
            return models.GaussianHead()
        case "mog":
            return models.MixtureHead(cast(int, config.num_components))
