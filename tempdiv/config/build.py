"""From a configuration to an experiment. Each part is built by its spec."""

import jax.numpy as jnp

from tempdiv.config import specs
from tempdiv.config.configuration import Config
from tempdiv.training import Adam, Experiment, Measuring


def build(config: Config) -> Experiment:
    """The experiment that `config` describes, but for the files that it starts from."""
    problem = config.spec(specs.ProblemSpec)
    process = problem.build(config)
    prior = config.spec(specs.PriorSpec).build(config, process)
    head = config.spec(specs.HeadSpec).build(config)
    usual = Adam(config.learning_rate, config.num_steps, config.warmup_fraction, config.lr_schedule)
    return Experiment(
        schedule=config.spec(specs.ScheduleSpec).build(config, prior),
        process=process,
        make_model=config.spec(specs.ModelSpec).build(config, process, head),
        optimiser=config.spec(specs.OptimiserSpec).build(config, usual.rate),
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
                x.name.replace("-", "_"): x.build(config, process)
                for x in config.specs(specs.MetricSpec)
            },
        ),
        reweight=None if config.reweight is None else jnp.asarray(config.reweight, jnp.float32),
        sequences_per_task=config.sequences_per_task,
        problem=problem.problem(),
    )
