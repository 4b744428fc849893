"""The programs that a GPU or a TPU would be given. Making them needs neither."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from helpers import tiny

import tempdiv
from tempdiv import devices, training
from tempdiv.config.build import build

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
    return lower(platform, devices.together(training.step), experiment, KEY, state, jnp.int32(0))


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
    def regression(experiment, model, tasks):
        given, distorted = (experiment, KEY, model, tasks), experiment.posed.distorted().process
        return [
            training.evaluate(*given, 0),
            training.under_shift(*given, 1.0),
            training.under_distortion(*given, distorted),
            training.snapshot(*given, 0),
        ]

    def forecasting(experiment, model, tasks):
        return training.under_shift(experiment, KEY, model, tasks, 1.0)

    for measure, settings in [
        (regression, {"prior": "student-t"}),
        (forecasting, PLAIN | {"process": "ou", "K": 20}),
    ]:
        experiment, state = start(**settings)
        assert waits(lower(platform, measure, experiment, state.model, state.tasks)) == []


def test_only_a_cpu_solves_one_matrix_at_a_time(either_tuning):
    solve = jax.vmap(devices.one_at_a_time(jnp.linalg.solve))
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
