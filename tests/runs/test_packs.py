import json
import signal
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
from helpers import PURE, TINY, assert_close, assert_same_run, saved_step, tiny, toml, wait_until

import tempdiv
from tempdiv import training
from tempdiv.config import ModelSpec
from tempdiv.config.build import build
from tempdiv.devices.hardware import Hardware
from tempdiv.runs.recorder import evaluation
from tempdiv.runs.stretches import Layout, Stretch
from tempdiv.runs.timing import time_pack
from tempdiv.store import files
from tempdiv.store.folder import RunFolder
from tempdiv.sweeps.folder import packs_left, statuses
from tempdiv.sweeps.job import carry_out
from tempdiv.sweeps.packs import plan
from tempdiv.training.loop import advance_pack

BRIEF = {"num_steps": 40, "eval_period": 20, "pmc_period": None, "pmc_rollouts": None}
CHANGES = [{}, {"R": 3, "seed": 1, "noise_var": 1}, {"learning_rate": 0.01, "eval_period": 7}]


def pack(root, changes=CHANGES):
    return {root / str(i): tiny(**BRIEF | x) for i, x in enumerate(changes)}


def stop_at(step):
    def on_progress(steps):
        if min(steps.values()) >= step:
            raise KeyboardInterrupt

    return on_progress


@pytest.mark.slow
def test_a_pack_agrees_with_single_runs_and_resumes_in_any_company(either_tuning, tmp_path):
    sizes = set()
    assert not carry_out(pack(tmp_path / "packed"), lambda steps: sizes.add(len(steps)))
    assert sizes == {3}

    with pytest.raises(KeyboardInterrupt):
        carry_out(pack(tmp_path / "cut"), stop_at(14))
    assert 14 <= saved_step(tmp_path / "cut/0") < 40
    assert not carry_out(pack(tmp_path / "cut"))

    # One has finished alone, one has begun alone, and one is new.
    mixed = list(pack(tmp_path / "mixed").items())
    carry_out(dict(mixed[:1]))
    with pytest.raises(KeyboardInterrupt):
        carry_out(dict(mixed[1:2]), stop_at(1))
    assert not carry_out(dict(mixed))

    for path, config in pack(tmp_path / "alone").items():
        tempdiv.run(config, path)
        assert_same_run(tmp_path / "cut" / path.name, tmp_path / "packed" / path.name)
        for kind in ["packed", "mixed"]:
            found, alone = tempdiv.load(tmp_path / kind / path.name), tempdiv.load(path)
            assert found.step == 40
            assert_close((found.model, found.tasks), (alone.model, alone.tasks), 1e-4)

    troubled = pack(tmp_path / "troubled", [CHANGES[0], {"learning_rate": 1e30}, *CHANGES[2:], {}])
    RunFolder(tmp_path / "troubled/3").write_config(tiny(M=9))
    assert list(carry_out(troubled)) == [tmp_path / "troubled/3"]
    assert [RunFolder(x).status().state for x in troubled][:3] == ["done", "diverged", "done"]
    for name in "02":
        assert_close(
            *(tempdiv.load(tmp_path / x / name).model for x in ["troubled", "packed"]), 1e-6
        )


@pytest.mark.slow
def test_a_packed_sweep_that_is_killed_resumes_bit_for_bit(launch, command, tmp_path):
    (tmp_path / "grid.toml").write_text(
        toml(**TINY | BRIEF | {"R": None, "num_steps": 400}) + "[grid]\nR = [5, 9]\n"
    )
    words, names = ["sweep", "grid.toml", "--pack=2"], list(tempdiv.read_sweep("grid.toml").runs)
    assert json.loads(command(*words, "--dry-run", "--json")[1])["packs"] == [names]
    assert command(*words, "--out=whole")[0] == 0

    launcher = launch(*words, "--out=killed")
    wait_until(lambda: saved_step(Path("killed", names[0])) > 50, launcher)
    for process in [*psutil.Process(launcher.pid).children(), launcher]:
        process.send_signal(signal.SIGKILL)
    launcher.wait()
    assert saved_step(Path("killed", names[0])) < 400
    assert command(*words, "--out=killed")[0] == 0
    for name in names:
        assert_same_run(Path("killed", name), Path("whole", name))


@pytest.mark.slow
@pytest.mark.parametrize(("optimiser", "name"), [("sgd", "momentum"), ("adam", "beta2")])
def test_a_pack_ranges_over_an_optimisers_settings_and_resumes(tmp_path, optimiser, name):
    phases = [{"num_steps": 20}, {"num_steps": 20, "learning_rate": 0.01}]
    shared = {"optimiser": optimiser, "phase": phases, "clip_norm": 1, "lr_schedule": "cosine"}
    changes = [shared | {name: x} for x in [0, 0.9]]
    sizes = set()
    assert not carry_out(pack(tmp_path / "whole", changes), lambda steps: sizes.add(len(steps)))
    assert sizes == {2}

    with pytest.raises(KeyboardInterrupt):
        carry_out(pack(tmp_path / "cut", changes), stop_at(14))
    assert not carry_out(pack(tmp_path / "cut", changes))
    for run in "01":
        assert_same_run(tmp_path / "cut" / run, tmp_path / "whole" / run)
    one, other = (RunFolder(tmp_path / "whole" / run).rows()[-1] for run in "01")
    assert one["train_loss"] != other["train_loss"]


@pytest.mark.slow
def test_runs_whose_programs_differ_after_all_train_in_turn(my_parts, tmp_path):
    tempdiv.load_plugins(my_parts)
    changes = [{"optimiser": "lion", **x} for x in [{}, {"seed": 1}, {"momentum": 0.5}]]
    groups = set()
    assert not carry_out(pack(tmp_path, changes), lambda x: groups.add("".join(y.name for y in x)))
    assert groups == {"01", "2"}


def test_the_papers_study_is_a_few_dozen_packs_on_a_gpu_and_single_runs_on_a_cpu():
    runs = tempdiv.read_sweep("mala", "paper").runs
    packs = plan(runs, Hardware("gpu", memory=30 * 10**9))
    assert sorted(name for x in packs for name in x) == sorted(runs)
    assert sorted(map(len, packs)) == [7] * 12 + [28] * 12
    assert all(len({(runs[x].task_diversity, runs[x].nonstat) for x in y}) == 1 for y in packs)
    assert {len(x) for x in plan(runs, Hardware("gpu", memory=8 * 10**9))} == {7, 9, 10}
    assert plan(runs, Hardware("cpu", memory=10**12)) == [[name] for name in runs]
    assert {len(x) for x in plan(runs, Hardware("cpu"), 4)} == {3, 4}


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_a_pack_lowered_for_an_accelerator_asks_the_host_once_in_16_updates(monkeypatch, platform):
    monkeypatch.setenv("TEMPDIV_TUNING", "accelerator")
    experiment = tempdiv.experiment(**PURE | {"R": None, "gamma": 0.1, "M": 11})
    shapes = jax.eval_shape(training.init, experiment, jax.random.key(0))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    program = Layout.of(4, 17, is_pack=True).program(
        [tempdiv.Checkpoint(experiment, state, 0, 0)], [1]
    )
    text = jax.jit(lambda: program()).trace().lower(lowering_platforms=(platform,)).as_text()
    conditions = [x.partition("} do {")[0] for x in text.split("stablehlo.while")[1:]]
    assert sorted("dense<16>" in x for x in conditions) == [False, True]


@pytest.mark.parametrize(("copying_seconds", "length"), [(0.01, 500), (3, 7500)])
def test_a_stretch_lasts_two_seconds_or_ten_times_the_copying_of_its_states(
    copying_seconds, length
):
    """A large pack takes seconds to copy, which must not shrink its stretches to nothing."""
    stretch = Stretch([], 32, computing_seconds=32 * 0.004, copying_seconds=copying_seconds)
    assert stretch.next_length == pytest.approx(length, abs=16)


def run_out_above(most, monkeypatch):
    """A device with room for a pack of `most` runs."""
    advance = advance_pack

    def limited(experiments, num_teams, seeds, *more):
        if len(seeds) > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return advance(experiments, num_teams, seeds, *more)

    monkeypatch.setattr("tempdiv.runs.stretches.advance_pack", limited)


@pytest.mark.slow
def test_a_pack_that_runs_out_of_memory_trains_and_resumes_as_its_halves(monkeypatch, tmp_path):
    seeds = [{"seed": seed} for seed in range(4)]
    halves, cut = list(pack(tmp_path / "halves", seeds).items()), pack(tmp_path / "cut", seeds)
    assert not carry_out(dict(halves[:2])) | carry_out(dict(halves[2:]))

    run_out_above(2, monkeypatch)
    with pytest.raises(KeyboardInterrupt):
        carry_out(cut, stop_at(14))
    assert {RunFolder(path).status().state for path in cut} == {"stopped"}
    assert not carry_out(cut)
    for path in cut:
        assert_same_run(path, tmp_path / "halves" / path.name)
    assert min(time_pack(halves[0][1], 4)) > 0


@pytest.mark.slow
def test_only_a_run_that_does_not_fit_alone_fails(monkeypatch, tmp_path):
    def limited(run):
        if run.seed == 1:
            raise MemoryError
        return evaluation(run)

    monkeypatch.setattr("tempdiv.runs.recorder.evaluation", limited)
    runs = pack(tmp_path, [{"seed": seed} for seed in range(2)])
    assert "Reduce --eval-batch-size" in carry_out(runs)[tmp_path / "1"]
    assert [RunFolder(path).status().state for path in runs] == ["done", "failed"]


PLUGIN = """
from tempdiv.config import ModelSpec, Size, setting
import tempdiv

class Boastful(ModelSpec):
    "A transformer that overstates its size."
    name = "boastful"
    breadth: int = setting("The embedding's width.", 8)

    def build(self, config, process, head):
        sizes = dict(num_blocks=1, num_heads=2, embed_size=self.breadth, mlp_size=8)
        return tempdiv.models.Architecture(
            process.tokeniser, head, num_examples=config.num_examples, **sizes
        )

    def size(self, config):
        return Size(10**15, 10**15, 0)
"""


@pytest.mark.slow
def test_a_plugins_count_refuses_only_a_model_that_is_truly_too_large(command, tmp_path):
    (tmp_path / "boastful.py").write_text(PLUGIN)
    settings = toml(model="boastful", num_steps=4, eval_batch_size=8, batch_size=8)
    (tmp_path / "grid.toml").write_text(settings + "[grid]\nbreadth = [8, 1_000_000]\n")
    command("sweep", "grid.toml", "--plugin=boastful.py", "--out=out", "--workers=1")
    small, large = statuses("out").values()
    assert (small.state, large.state) == ("done", "failed")
    assert "Reduce --breadth" in large.message


@pytest.mark.slow
@pytest.mark.parametrize("mixer", ["softmax", "linear", "gated", "lstm"])
@pytest.mark.parametrize("sizes", [{}, {"K": 128, "embed_size": 32, "num_heads": 4}])
def test_the_count_of_activations_is_over_half_of_xlas_and_not_above_it(monkeypatch, mixer, sizes):
    """So a default pack fits, and no run that fits is refused."""
    monkeypatch.setenv("TEMPDIV_TUNING", "accelerator")
    config = tempdiv.configure("paper-pmc", mixer=mixer, num_blocks=3, **sizes)
    experiment = build(config)
    shapes = jax.eval_shape(training.init, experiment, jax.random.key(0))
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    program = Layout(1, 1, False).program([tempdiv.Checkpoint(experiment, state, 0, 0)], [1])
    lowered = program.func.lower(*program.args).lowered
    memory = lowered.compile({"xla_backend_optimization_level": 0}).memory_analysis()
    allotted = memory.temp_size_in_bytes * jax.local_device_count()
    counted = 4 * config.batch_size * config.spec(ModelSpec).size(config).activations
    assert 0.5 < counted / allotted <= 1


def test_a_finished_run_keeps_its_slot_only_beside_one_that_began_with_it(tmp_path):
    for name, pack in {"done": "first", "stopped": "first", "other": "second"}.items():
        (tmp_path / name).mkdir()
        files.append_json(RunFolder(tmp_path / name).launches, {"step": 0, "pack": pack})
    packs = [["done", "stopped", "other", "new"]]
    assert packs_left(packs, {"stopped"}, tmp_path) == [["done", "stopped"]]
    assert packs_left(packs, {"new"}, tmp_path) == [["new"]]
    assert packs_left(packs, set(), tmp_path) == []
