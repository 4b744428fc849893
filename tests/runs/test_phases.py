import dataclasses
import json
import shutil
import signal
import tomllib

import equinox as eqx
import jax
import numpy as np
import pytest
from helpers import (
    assert_close,
    assert_same_run,
    flags,
    saved_step,
    stop_after,
    toml,
    wait_until,
    weights,
)

import tempdiv
from tempdiv import priors, schedules, training
from tempdiv.config.build import build
from tempdiv.schedules.base import tasks_after
from tempdiv.store.folder import RunFolder

KEY = jax.random.key(0)
BRIEF = {"M": 3, "D": 2, "K": 4, "num_blocks": 1, "embed_size": 4, "mlp_size": 4, "batch_size": 8}
BRIEF |= {"eval_period": 10, "eval_batch_size": 16, "head_type": "point"}
PHASES = [
    {"num_steps": 15, "R": 4},
    {"num_steps": 10, "M": 5, "learning_rate": 1e-3},
    {"num_steps": 15, "M": 2, "gamma": 0.1},
]


def phased(phases=PHASES, **changes):
    return tempdiv.configure(**BRIEF | changes, phase=phases)


def entered(phases, step, **changes):
    """The task states on both sides of a boundary."""
    experiment = build(phased(phases, **changes))
    state = training.init(experiment, KEY)
    return state, training.enter(experiment, KEY, state, step)


def test_a_larger_set_adds_new_tasks_and_a_smaller_keeps_the_first():
    before, larger = entered([{"num_steps": 5}, {"num_steps": 5, "M": 5}], 5)
    np.testing.assert_array_equal(larger.tasks[:3], before.tasks)
    assert len(np.unique(larger.tasks)) == 10
    _, smaller = entered([{"num_steps": 5}, {"num_steps": 5, "M": 2, "R": 3}], 5)
    np.testing.assert_array_equal(smaller.tasks, before.tasks[:2])
    assert_close(smaller.opt_state, before.opt_state, 0)


def test_each_phase_has_its_own_rate_and_drift_within_one_warm_up():
    experiment = build(phased(warmup_fraction=0.5))
    rates = [experiment.during(t).optimiser.rate(t) for t in [10, 16, 24, 25]]
    assert rates == pytest.approx([3e-3 * 10 / 20, 1e-3 * 16 / 20, 1e-3, 3e-3])
    first, second, third = (experiment.during(t).schedule for t in [14, 15, 25])
    assert (first.num_resamples, first.num_steps, first.num_tasks) == (4, 15, 3)
    assert (type(second), second.num_tasks, third.num_tasks) == (schedules.Stationary, 5, 2)
    assert experiment.eval_steps().tolist() == [10, 15, 20, 25, 30, 40]
    inherited = build(phased([{"num_steps": 5}, {"num_steps": 15, "M": 4}], R=3))
    assert [inherited.during(t).schedule.num_steps for t in (0, 5)] == [20, 20]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"phase": [{"R": 3}]}, "phase 1 has no num_steps"),
        ({"phase": [{"num_steps": 5}, {"num_steps": 5, "D": 3}]}, "phase 2: task_dim cannot"),
        ({"phase": [{"num_steps": 5, "gama": 1}]}, "Did you mean gamma"),
        ({"phase": [{"num_steps": 5, "gamma": 1, "R": 3}]}, "phase 1: .* does not apply"),
        ({"phase": [{"num_steps": 5, "pool_size": 2}]}, "cannot hold"),
        ({"phase": [{"num_steps": 5}], "num_steps": 9}, "the phases decide it"),
        ({"phase": [{"num_steps": 5, "M": 2}], "M": 9}, "the phases decide it"),
        ({"phase": "5,5"}, r"give \[\[phase\]\] tables"),
        ({"moving_tasks": 2}, "give a drift"),
        ({"moving_tasks": 2, "phase": [{"num_steps": 5}]}, "no phase drifts"),
        (
            {"sequences_per_task": 2, "phase": [{"num_steps": 5, "R": 2}]},
            "keep the tasks stationary",
        ),
        ({"moving_tasks": 9, "R": 5}, "at most"),
        ({"keep_checkpoints": "at:0,20000"}, "within the run"),
        ({"keep_checkpoints": "at:0,x"}, "at:0,100,500"),
        ({"delta_tail_start": 16}, "below K"),
        ({"init_scale": 2, "init_from": "x", "preset": "small"}, "new weights"),
    ],
    ids=str,
)
def test_what_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(tempdiv.InputError, match=message):
        tempdiv.configure(**settings)


@pytest.mark.parametrize(
    "drift",
    [{"R": 40}, {"gamma": 0.5}, {"nonstat": "equispaced", "R": 9}, {"cycle_period": 5}],
    ids=str,
)
def test_only_the_moving_tasks_move_and_all_start_as_the_still_ones(drift):
    schedule = tempdiv.experiment(M=5, num_steps=40, moving_tasks=2, **drift).schedule
    tasks = np.array(tasks_after(schedule, KEY, np.arange(41)))
    assert (tasks != tasks[0]).any(axis=(0, 2)).tolist() == [True, True, False, False, False]
    np.testing.assert_allclose(
        tasks[0], schedules.begin(tempdiv.experiment(M=5).schedule, KEY).tasks, 1e-6
    )


def test_a_partly_moving_set_is_picked_from_evenly():
    schedule = schedules.Partly(schedules.Mala(priors.Gaussian(1), 2, 0.1), 5)
    tasks = jax.numpy.arange(5.0)[:, None]
    picked = jax.vmap(schedule.pick, (0, None))(jax.random.split(KEY, 5000), tasks)
    np.testing.assert_allclose(np.bincount(picked[:, 0].astype(int)) / 5000, 0.2, atol=0.02)


@pytest.mark.parametrize("nonstat", ["resample", "equispaced"])
def test_an_extended_run_keeps_its_past_and_its_rate_of_drift(nonstat):
    config = tempdiv.configure(M=300, D=1, R=5, nonstat=nonstat, num_steps=200)
    short, long = (build(x) for x in (config, config.extended(600)))
    tasks = np.array(tasks_after(long.schedule, KEY, np.arange(601)))
    np.testing.assert_array_equal(tasks[:201], tasks_after(short.schedule, KEY, np.arange(201)))
    changes = (tasks[1:] != tasks[:-1]).mean(axis=(1, 2)).reshape(3, 200).sum(axis=1)
    assert changes == pytest.approx([4, 4, 4] if nonstat == "resample" else [4, 5, 5], abs=0.1)
    assert [long.optimiser.rate(t) for t in (10, 30, 201)] == pytest.approx([1.5e-3, 3e-3, 3e-3])


def test_one_equispaced_set_stays_still_when_extended():
    longer = build(tempdiv.configure(nonstat="equispaced", R=1, num_steps=10).extended(30))
    assert_close(*tasks_after(longer.schedule, KEY, np.array([0, 30])), 0)


def test_the_runs_own_drift_goes_on_through_phases_that_change_the_set():
    phases = [{"num_steps": 7, "M": m} for m in (2, 3, 4, "inf")]
    experiment = build(tempdiv.configure(phase=phases, nonstat="equispaced", R=7))
    stages = jax.jit(lambda: training.phases.replay(experiment, KEY, np.arange(1, 22)))()
    first = np.concatenate([x[:, 0, 0] for x in stages[:3]])
    assert (np.flatnonzero(np.diff(first)) + 1).tolist() == [4, 8, 12, 16, 20]


def test_moving_tasks_apply_to_the_phases_that_drift():
    experiment = build(phased(PHASES[:2], moving_tasks=2))
    assert [type(experiment.during(t).schedule).__name__ for t in (0, 15)] == [
        "Partly",
        "Stationary",
    ]


def test_an_extended_cosine_keeps_its_past_and_decays_to_the_new_end():
    config = tempdiv.configure(num_steps=100, lr_schedule="cosine", learning_rate=1).extended(190)
    rates = [build(config).during(t).optimiser.rate(t) for t in (5, 55, 100, 190)]
    assert rates == pytest.approx([0.5, 0.5, 0.5, 0], abs=1e-5)


@pytest.mark.slow
def test_the_first_weights_are_scaled_and_a_gradient_is_clipped():
    import optax

    usual, changed = (
        tempdiv.experiment(**BRIEF, **x) for x in [{}, {"init_scale": 3, "clip_norm": 0.01}]
    )
    plain, scaled = (training.init(x, KEY).model for x in (usual, changed))
    assert_close(scaled.embedding.weight, 3 * plain.embedding.weight, 1e-6)
    assert_close(scaled.norm.scale, plain.norm.scale, 0)
    changed = dataclasses.replace(changed, optimiser=optax.sgd(1.0))
    after = jax.jit(lambda: training.step(changed, KEY, training.init(changed, KEY), 0))().model
    assert optax.tree.norm(optax.tree.sub(after, scaled)) == pytest.approx(0.01, rel=1e-2)


@pytest.mark.slow
def test_phases_that_change_nothing_are_the_plain_run(tmp_path):
    tempdiv.run(phased([{"num_steps": 10}, {"num_steps": 20}], R=4), tmp_path / "phased")
    tempdiv.run(tempdiv.configure(**BRIEF, R=4, num_steps=30), tmp_path / "plain")
    assert weights(tmp_path / "phased") == weights(tmp_path / "plain")


@pytest.mark.slow
def test_a_run_stopped_at_and_around_each_boundary_resumes_bit_for_bit(tmp_path, either_tuning):
    config = phased(checkpoint_period=1, memory_size=8)
    tempdiv.run(config, tmp_path / "whole")
    for step in [14, 15, 16, 24, 25, 26]:
        with pytest.raises(KeyboardInterrupt):
            tempdiv.run(config, tmp_path / "cut", on_progress=stop_after(step))
        run = tempdiv.load(tmp_path / "cut")
        assert (run.step, len(run.tasks)) == (step, 3 if step <= 15 else 5 if step <= 25 else 2)
    tempdiv.run(config, tmp_path / "cut")
    assert_same_run(tmp_path / "whole", tmp_path / "cut")

    rows = RunFolder(tmp_path / "whole").rows()
    assert [x["phase_number"] for x in rows] == [1, 1, 2, 2, 3, 3]
    state, history = tempdiv.train(build(config), KEY)
    assert_close(history["ood_mse"], np.array([x["ood_mse"] for x in rows]), 1e-3)
    assert_close(state.tasks, tempdiv.load(tmp_path / "whole").tasks, 1e-5)
    # The memory's replay of the last phase ends at the tasks that training ended on.
    run = tempdiv.load(tmp_path / "whole")
    start = training.phases.moved(run.state.start, 25)
    assert_close(
        tasks_after(run.experiment.schedule, KEY, np.array([15]), start)[0],
        run.tasks,
        1e-5,
    )


@pytest.mark.slow
def test_seeds_killed_at_and_around_a_boundary_resume_bit_for_bit(tmp_path, launch):
    settings = toml(**BRIEF, checkpoint_period=1, seeds=2)
    (tmp_path / "run.toml").write_text(
        settings + "".join(f"[[phase]]\n{toml(**x)}" for x in PHASES)
    )
    words = "train", "--config", tmp_path / "run.toml", "--out"
    assert launch(*words, tmp_path / "whole").wait() == 0
    for step in [14, 15, 16, 25]:
        process = launch(*words, tmp_path / "cut")
        wait_until(lambda step=step: saved_step(tmp_path / "cut/seed-0") >= step, process)
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert launch("train", "--resume", tmp_path / "cut").wait() == 0
    for seed in ["seed-0", "seed-1"]:
        assert_same_run(tmp_path / "whole" / seed, tmp_path / "cut" / seed)


@pytest.mark.slow
def test_a_sweep_in_phases_agrees_with_single_runs_when_packed(tmp_path, command):
    phases = "".join(f"[[phase]]\n{toml(**x)}" for x in PHASES)
    (tmp_path / "grid.toml").write_text(f"{toml(**BRIEF)}{phases}[grid]\nnoise_var = [0.25, 1]")
    assert command("sweep", "grid.toml", "--pack=2", "--workers=1")[0] == 0
    (alone,) = tempdiv.run(phased(), "alone")
    packed = tempdiv.results("runs/grid").set_index("noise_var")["ood_mse"]
    assert packed[0.25] == pytest.approx(alone.metrics["ood_mse"], rel=1e-3) != packed[1]
    marks = [x for x in tempdiv.figure("runs/grid").axes[0].lines if x.get_label() == "a new phase"]
    assert [x.get_xdata()[0] for x in marks] == [15, 25]


@pytest.mark.slow
def test_history_has_nan_for_what_a_phase_lacks():
    phases = [{"num_steps": 10, "M": "inf"}, {"num_steps": 10}]
    config = phased(phases, head_type="gaussian", pmc_period=10, pmc_rollouts=4)
    _, history = tempdiv.train(build(config), KEY)
    assert np.isnan(history["ood_ridge_share"]).tolist() == [True, False]
    assert np.isnan(history["pmc_tasks"]).sum(axis=(1, 2)).tolist() == [6, 0]


@pytest.mark.slow
def test_an_extension_is_the_longer_run_where_nothing_depends_on_the_length(command, tmp_path):
    words = "train", *flags(BRIEF, gamma=0.1, warmup_fraction=0, validation_size=8)
    command(*words, "--num-steps=20", "--out=short")
    command(*words, "--num-steps=40", "--out=long")
    for _ in range(2):
        assert command("train", "--resume=short", "--num-steps=40")[0] == 0
    assert_same_run(tmp_path / "short", tmp_path / "long")
    assert RunFolder("short").final() == RunFolder("long").final()
    for bad, message in [("--num-steps=30", "cannot be fewer"), ("--M=4", "holds a run with")]:
        status, _, errors = command("train", "--resume=short", bad)
        assert (status, message in errors) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resample", "tasks", "init-from"])
def test_a_released_run_is_extended_without_the_files_that_it_began_from(name, command, request):
    shutil.copytree(request.path.parents[1] / "fixtures/release" / name / "finished", "run")
    before = RunFolder("run").rows()
    status, output, _ = command(
        "train", "--resume=run", "--num-steps=30", "--eval-period=5", "--json"
    )
    assert (status, json.loads(output)["step"], tempdiv.load("run").step) == (0, 30, 30)
    assert RunFolder("run").rows()[:-2] == before


@pytest.mark.parametrize(
    "settings",
    [
        {"phase": PHASES, "pmc_window": "20:30:5", "pmc_rollouts": 8, "pmc_length": 7},
        {"phase": PHASES, "pmc_window": "0:4:2:3"},
        {"phase": [{"num_steps": 5, "M": "inf"}, {"num_steps": 5}], "R": 3, "memory_size": 8},
        {"phase": [{"num_steps": 5, "M": 4}, {"num_steps": 5, "M": "inf"}], "gamma": 0.1},
        {"phase": [{"num_steps": 5, "R": 3}, {"num_steps": 5, "R": 4}], "moving_tasks": 2},
        {"phase": [{"num_steps": 5, "nonstat": "none"}, {"num_steps": 5}], "cycle_period": 2},
    ],
    ids=str,
)
def test_what_show_prints_of_phases_gives_them_again(settings, command):
    config = tempdiv.configure(**settings)
    for own in [config, config.extended(90)]:
        RunFolder("run").write_config(own)
        assert tempdiv.configure(**tomllib.loads(command("show", "run")[1])) == own


def blank_checkpoint(config, step, path):
    """Of the right shapes for its phase, with no training."""
    experiment = build(config)
    shapes = eqx.filter_eval_shape(training.init, experiment.during(step - 1), KEY)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    tempdiv.save(path, tempdiv.Checkpoint(experiment, state, step, 0, config))
    return path


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (0, (3, "resample", 3e-3, 15)),
        (15, (3, "resample", 3e-3, 15)),
        (16, (5, "none", 1e-3, 40)),
        (40, (2, "mala", 3e-3, 15)),
    ],
)
def test_a_run_goes_on_under_the_phase_that_its_checkpoint_is_from(step, expected, tmp_path):
    new = tempdiv.configure(init_from=blank_checkpoint(phased(), step, tmp_path / "a.eqx"))
    assert (new.task_diversity, new.nonstat, new.learning_rate, new.num_steps) == expected


@pytest.mark.slow
def test_memory_says_that_it_replays_the_last_phase_alone(command):
    tempdiv.run(phased(PHASES[:2]), "run")
    output = command("memory", "run", "--sequences=8")[1]
    assert "only the last phase, from step 15, is replayed" in output
    assert "never" not in output and "whole run" not in output


@pytest.mark.slow
def test_every_figure_is_drawn_of_phases_that_change_the_set(command):
    phases = [{"num_steps": 10, "M": m} for m in (2, "inf", 4)]
    settings = {"D": 1, "M": None, "head_type": "gaussian", "keep_checkpoints": "linear:6"}
    tempdiv.run(phased(phases, pmc_window="5:30:5", pmc_rollouts=8, **settings), "run")
    status, output, _ = command("plot", "run")
    assert (status, "prior.png" in output, "energy.png" in output) == (0, True, True)
    assert command("trajectory", "run", "--sequences=8")[0] == 0
    assert command("eval", "run/checkpoints")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("optimiser", ["adam", "lion"])
def test_further_phases_of_the_same_shapes_compile_nothing(tmp_path, my_parts, caplog, optimiser):
    tempdiv.load_plugins(my_parts)
    compiled = []

    def note(row):
        compiled.append(caplog.text.count("Compiling"))

    phases = [{"num_steps": 10, "R": sets} for sets in range(2, 8)]
    with jax.log_compiles():
        tempdiv.run(phased(phases, optimiser=optimiser, K=5), tmp_path, on_metrics=note)
    assert len(compiled) == 6 and compiled[0] > 0
    assert compiled[1] == compiled[-1]
    assert caplog.text.count("Compiling jit(advance_seeds)") == 1
