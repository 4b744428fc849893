"""The programs that a GPU or a TPU would be given. Making them needs neither."""

import dataclasses
import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import MINE, errors_under, on_a_cpu, tiny

import tempdiv
from tempdiv import training
from tempdiv.config.build import build
from tempdiv.devices import spreading
from tempdiv.devices.batching import one_at_a_time
from tempdiv.instruments import Condition, trials
from tempdiv.instruments.conditions import InputScale, Shift
from tempdiv.runs import batches
from tempdiv.training import phases
from tempdiv.training.measure import evaluation_sequences, frozen_sequences, new_sequences

KEY = jax.random.key(0)
PLATFORMS = pytest.mark.parametrize("platform", ["cuda", "tpu"])
ACCELERATOR = pytest.mark.parametrize("either_tuning", ["accelerator"], indirect=True)
PLAIN = {"R": None, "pmc_period": None, "pmc_rollouts": None}


def lower(platform, function, *arguments):
    traced = jax.jit(lambda *x: function(*x)).trace(*arguments)
    return traced.lower(lowering_platforms=(platform,))


def operations(lowered, name):
    def within(operation):
        for block in (block for region in operation.regions for block in region.blocks):
            for inner in block.operations:
                yield inner.operation
                yield from within(inner.operation)

    return [x for x in within(lowered.compiler_ir().operation) if x.name == f"stablehlo.{name}"]


def loops(lowered):
    """Each loop's bound, or None if its test is not that of a counter against a constant."""

    def bound(loop):
        test = list(loop.regions[0].blocks[0].operations)
        if [x.operation.name.split(".")[1] for x in test] == ["constant", "compare", "return"]:
            return int(re.search(r"dense<(\d+)>", str(test[0]))[1])

    return [bound(x) for x in operations(lowered, "while")]


def waits(lowered):
    """What a GPU would ask the host about, and the library calls that take a matrix at a time."""
    serial = re.findall(
        r"custom_call @(\w*(?:gesvd|orgqr|syevd|Eigh|callback)\w*)", lowered.as_text()
    )
    choices = [x.operands[0] for x in operations(lowered, "case") if len(x.regions) > 1]
    branches = ["branch" for x in choices if "stablehlo.constant" not in str(x)]
    return [*serial, *branches, *("loop" for x in loops(lowered) if x is None)]


def start(**settings):
    experiment = build(tiny(**settings))
    return experiment, eqx.filter_eval_shape(training.init, experiment, KEY)


def lower_step(platform, **settings):
    experiment, state = start(**settings)
    return lower(platform, spreading.together(training.step), experiment, KEY, state, jnp.int32(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "settings", "under_cpu"),
    [("cuda", {"prior": "gennormal"}, {"loop"}), ("tpu", {"nonstat": "equispaced"}, {"branch"})],
)
def test_a_step_never_waits_for_the_host(either_tuning, platform, settings, under_cpu):
    expected = under_cpu if either_tuning == "cpu" else set()
    assert set(waits(lower_step(platform, **settings))) == expected


@pytest.mark.slow
@ACCELERATOR
@PLATFORMS
def test_volterras_inner_steps_are_no_loop(either_tuning, platform):
    lowered = lower_step(platform, **PLAIN, process="volterra", K=7)
    assert loops(lowered) == [7]


@pytest.mark.slow
@ACCELERATOR
def test_a_chain_is_drawn_with_no_loop(either_tuning):
    assert loops(lower_step("cuda", process="markov", D=None, num_components=None)) == []


@pytest.mark.slow
@ACCELERATOR
@PLATFORMS
def test_no_measurement_waits_for_the_host(either_tuning, platform):
    def regression(experiment, state):
        given = experiment, KEY, state.model, state.tasks
        return [
            training.evaluate(*given, 0),
            errors_under(Shift(), 1.0, experiment, state),
            errors_under(InputScale(), 2.0, experiment, state),
            training.snapshot(*given, 0),
        ]

    def forecasting(experiment, state):
        return errors_under(Shift(), 1.0, experiment, state)

    for measure, settings in [
        (regression, {"prior": "student-t"}),
        (forecasting, PLAIN | {"process": "ou", "K": 20}),
    ]:
        experiment, state = start(**settings)
        assert waits(lower(platform, measure, experiment, state)) == []


@on_a_cpu
def test_only_a_cpu_solves_one_matrix_at_a_time(either_tuning):
    solve = jax.vmap(one_at_a_time(jnp.linalg.solve))
    shapes = [jax.ShapeDtypeStruct(x, jnp.float32) for x in [(37, 3, 3), (37, 3)]]
    serial = {x: 37 in loops(lower(x, solve, *shapes)) for x in ["cpu", "cuda", "tpu"]}
    assert serial == {"cpu": True, "cuda": False, "tpu": False}


@pytest.mark.slow
def test_the_highest_precision_reaches_every_product_of_the_gradient_and_of_a_rollout():
    def coarse(precision):
        _, state = start(precision=precision)
        xs = jnp.zeros((6, 2))
        programs = [
            lower_step("cuda", precision=precision),
            lower("tpu", lambda model: model.rollout(KEY, xs, xs[:0, 0]), state.model),
        ]
        products = [operations(x, "dot_general") for x in programs]
        return [sum("HIGHEST" not in str(x) for x in found) for found in products]

    # A block has 6 products, and the embedding and readout one each. Their gradients take two.
    assert coarse("fp32")[0] == 3 * 8 - 1
    assert coarse("highest") == [0, 0]


@pytest.mark.parametrize("changes", [{"precision": "high"}, {"dtype": "bfloat16"}])
def test_an_architecture_refuses_a_precision_that_it_cannot_keep(changes):
    head, tokeniser = tempdiv.models.PointHead(), tempdiv.processes.Interleaved(2)
    with pytest.raises(tempdiv.InputError, match="highest"):
        tempdiv.models.Architecture(
            tokeniser, head, 4, 1, 1, 4, 4, **{"precision": "highest"} | changes
        )


def test_no_product_in_the_mean_attention_is_coarser_than_the_models():
    experiment, state = start(precision="highest")
    lowered = lower("cuda", lambda x: training.attention(experiment, KEY, x, 8), state.model)
    products = [str(x) for x in operations(lowered, "dot_general")]
    assert products and all("HIGHEST" in x for x in products)


def precisions(program, *arguments):
    """For each product in a program for a GPU: its text, and whether it is in full float32."""
    lowered = lower("cuda", program, *arguments)
    products = map(str, operations(lowered, "dot_general"))
    return [(x, "HIGHEST" in x) for x in products]


class Mixing(tempdiv.priors.AbstractPrior):
    dim: int
    std: float = 1.0

    def sample(self, key):
        return jnp.tri(self.dim) @ jax.random.normal(key, (self.dim,))


def plainly_multiplying(**settings):
    """Its prior, process, references and metric use `@`, and its model is tempdiv's."""
    mine = {x: MINE[x] for x in ["nonstat", "period", "process", "M", "D", "K", "eval_batch_size"]}
    sizes = {"num_blocks": 1, "embed_size": 8, "mlp_size": 8, "batch_size": 4, "num_steps": 2}
    usual = tempdiv.experiment(**mine | sizes | settings, pmc_period=2, pmc_rollouts=4)
    metrics = {"overlap": lambda model, tasks: (tasks @ tasks.T).sum()}
    return dataclasses.replace(
        usual,
        schedule=dataclasses.replace(usual.schedule, prior=Mixing(2)),
        measuring=dataclasses.replace(usual.measuring, metrics=metrics),
    )


@pytest.mark.slow
def test_a_plugins_plain_products_are_full_float32_in_every_program(my_parts):
    tempdiv.load_plugins(my_parts)
    experiment = plainly_multiplying(precision="highest")
    state = eqx.filter_eval_shape(training.init, experiment, KEY)
    trial = trials.Trial(Condition(), experiment.posed, jnp.float32(0), KEY)
    steps, start = np.arange(2, dtype=np.int32), phases.offsets_only(None)
    programs = {
        "train": lambda x: tempdiv.train(experiment, KEY)[1],
        "init": lambda x: training.init(experiment, KEY),
        "step": lambda x: training.step(experiment, KEY, x, 0),
        "replay": lambda x: tempdiv.schedules.replay(experiment.schedule, KEY, 2),
        "evaluate": lambda x: training.evaluate(experiment, KEY, x.model, x.tasks, 0),
        "errors": lambda x: trials._errors(experiment, x.model, x.tasks, trial, 2),
        "trial's sequences": lambda x: trials._sequences(trial, 2),
        "evaluation's sequences": lambda x: evaluation_sequences(experiment, KEY, x.tasks, 0),
        "frozen sequences": lambda x: frozen_sequences(experiment, KEY, x.tasks, 0),
        "new sequences": lambda x: new_sequences(experiment, KEY, 2),
        "batches": lambda x: batches._draw(experiment, KEY, x.task_state, start, steps, steps[1]),
    }
    found = {name: {full for _, full in precisions(f, state)} for name, f in programs.items()}
    assert found == {name: {True} for name in programs}


@pytest.mark.slow
@pytest.mark.parametrize(("asked", "shown"), [(None, "DEFAULT"), ("tensorfloat32", "HIGH,")])
def test_only_the_models_products_take_jaxs_default_precision(my_parts, asked, shown):
    tempdiv.load_plugins(my_parts)
    experiment = plainly_multiplying()
    state = eqx.filter_eval_shape(training.init, experiment, KEY)

    def coarse(program):
        with jax.default_matmul_precision(asked):
            found = [x for x, full in precisions(program, state) if not full]
        assert all(shown in x for x in found)
        return len(found)

    # A block has 6 products, and the embedding and readout one each. Their gradients take two.
    assert coarse(lambda x: training.evaluate(experiment, KEY, x.model, x.tasks, 0)) == 8
    assert coarse(lambda x: training.step(experiment, KEY, x, 0)) == 3 * 8 - 1
