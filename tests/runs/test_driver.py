import collections
import io
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import assert_same_run, flags, saved_step, stop_after, tiny, weights

import tempdiv
from tempdiv import training
from tempdiv.store.folder import RunFolder


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.name != ".lock"}


@pytest.mark.slow
def test_measuring_never_changes_training_and_each_period_is_exact(finished, tmp_path):
    periods = {"eval_period": 501, "pmc_period": 700, "pmc_window": "10:30:7"}
    tempdiv.run(tiny(**periods, checkpoint_period=10**6, keep_checkpoints="log:3"), tmp_path)
    assert weights(tmp_path) == weights(finished)

    rows = RunFolder(tmp_path).rows()
    assert [x["step"] for x in rows if "id_mse" in x] == [501, 1002, 1200]
    assert [x["step"] for x in rows if "energy_to_prior" in x] == [10, 17, 24, 700, 1200]
    assert [x["step"] for x in RunFolder(tmp_path).snapshots()] == [10, 17, 24, 700, 1200]
    assert [tempdiv.load(x).step for x in sorted(tmp_path.glob("checkpoints/*"))] == [1, 35, 1200]


@pytest.mark.slow
def test_a_kept_checkpoint_evaluates_to_its_steps_row(tmp_path):
    tempdiv.run(tiny(keep_checkpoints="linear:3", eval_period=400), tmp_path)
    folder = RunFolder(tmp_path)
    row = next(x for x in folder.rows() if x["step"] == 800)
    found = tempdiv.evaluate(tempdiv.load(folder.kept_checkpoint(800)))
    assert (found["id_mse"], found["ood_delta_ridge"]) == (row["id_mse"], row["ood_delta_ridge"])


@pytest.mark.parametrize(("period", "seconds", "unit"), [(450, 1e6, 450), (10**6, 0, 1)])
@pytest.mark.slow
def test_checkpoints_are_taken_by_steps_and_by_time(tmp_path, period, seconds, unit):
    seen = {}
    config = tiny(checkpoint_period=period, checkpoint_seconds=seconds)
    tempdiv.run(
        config, tmp_path, on_progress=lambda done, _: seen.update({done: saved_step(tmp_path)})
    )
    assert len(seen) > 15
    assert seen == {done: done - done % unit for done in seen}


def test_rows_past_the_checkpoint_and_half_a_row_are_made_again(finished, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), tmp_path, on_progress=stop_after(100))
    (tmp_path / "metrics.jsonl").write_bytes((finished / "metrics.jsonl").read_bytes()[:-50])
    shutil.copytree(finished / "pmc", tmp_path / "pmc")
    tempdiv.run(tiny(), tmp_path)
    assert_same_run(tmp_path, finished)


@pytest.mark.slow
def test_periods_may_change_on_resuming_and_each_launch_is_recorded(finished, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), tmp_path, on_progress=stop_after(140))
    tempdiv.run(tiny(eval_period=500, pmc_period=0, pmc_rollouts=None), tmp_path)
    assert weights(tmp_path) == weights(finished)
    assert [x["step"] for x in RunFolder(tmp_path).rows()] == [70, 140, 500, 1000, 1200]
    launches = [json.loads(x) for x in (tmp_path / "launches.jsonl").read_text().splitlines()]
    assert [(x["step"], x["device_count"]) for x in launches] == [(0, 2), (140, 2)]
    assert launches[0]["versions"]["jax"] == jax.__version__


@pytest.mark.slow
def test_new_swept_values_seeds_and_stretches_compile_nothing(tmp_path):
    compiled = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            compiled.append(details)

    tempdiv.run(tiny(), tmp_path / "first")
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        tempdiv.run(tiny(R=7, learning_rate=1e-3, seed=5, checkpoint_period=333), tmp_path / "same")
        assert not compiled
        with pytest.raises(KeyboardInterrupt):
            tempdiv.run(tiny(M=19), tmp_path / "other", on_progress=stop_after(0))
        assert compiled, "A new shape must be seen, in the run's own thread too."
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def test_a_finished_run_says_so_and_is_left_alone(command, finished, tmp_path):
    before = contents(shutil.copytree(finished, tmp_path / "run"))
    status, output, errors = command("train", *flags(), "--out=run")
    assert (status, contents(tmp_path / "run")) == (0, before)
    assert "already finished" in errors
    assert "Next: tempdiv pmc run/ckpt.eqx" in output


def test_another_configuration_is_refused_by_name(command, finished, tmp_path):
    before = contents(shutil.copytree(finished, tmp_path / "run"))
    status, _, errors = command("train", *flags(R=5, seed=1, eval_period=9), "--out=run")
    assert (status, contents(tmp_path / "run")) == (2, before)
    assert "--num-resamples (--R) 20 (not 5), --seed 0 (not 1).\n" in errors


@pytest.mark.slow
def test_a_restart_removes_only_what_tempdiv_wrote(command, finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "run")
    own = {folder / name: name.encode() for name in ["notes.txt", "best.eqx", "pmc/mine.npz"]}
    for path, content in own.items():
        path.write_bytes(content)
    assert command("train", *flags(R=5, pmc_period=1000), "--out=run", "--force-restart")[0] == 0
    assert contents(folder).items() >= own.items()
    assert sorted(x.name for x in folder.glob("pmc/step*")) == [
        "step-00001000.npz",
        "step-00001200.npz",
    ]
    assert tempdiv.load(folder).config.num_resamples == 5


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl", "ckpt.eqx"])
def test_another_programs_files_are_never_overwritten(command, tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}\n')
    status, _, errors = command("train", *flags(), "--out=.", "--force-restart")
    assert (status, contents(tmp_path)) == (2, {tmp_path / name: b'{"mine": 1}\n'})
    assert name in errors


def test_a_run_past_the_devices_memory_is_refused(command, tmp_path):
    status, _, errors = command("train", "--embed-size=16384", "--num-blocks=128", "--seeds=512")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "GB of memory" in errors
    assert "--embed-size" in errors


@pytest.mark.slow
def test_a_seed_that_turns_nan_keeps_its_last_finite_state_and_the_others_go_on(command, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), tmp_path, seeds=2, on_progress=stop_after(200))
    run = tempdiv.load(tmp_path / "seed-0")
    huge = jax.tree.map(lambda x: 1e30 * x, run.model)
    state = training.TrainState(huge, run.state.opt_state, run.state.task_state, run.state.loss)
    tempdiv.save(tmp_path / "seed-0/ckpt.eqx", tempdiv.Checkpoint(**vars(run) | {"state": state}))

    for _ in range(2):
        status, output, errors = command("train", *flags(), "--seeds=2", "--out=.", "--json")
        assert status == 1
        assert [x["state"] for x in json.loads(output)["runs"]] == ["diverged", "done"]
        assert "Seed 0 diverged" in errors
    kept = tempdiv.load(tmp_path / "seed-0")
    assert kept.step == run.step
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(kept.state))


def test_a_command_reads_each_stored_file_once_before_the_first_update(command, monkeypatch):
    np.save("tasks.npy", np.eye(3, 2))
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(tasks="tasks.npy"), "run", on_progress=stop_after(100))
    reads, open_file = collections.Counter(), io.open

    def counting(path, mode="r", *others, **options):
        if "r" in mode and isinstance(path, str | Path) and Path(path).parent.name == "run":
            reads[Path(path).name] += 1
        return open_file(path, mode, *others, **options)

    def first_update(*arguments):
        raise LookupError(dict(reads))

    monkeypatch.setattr(io, "open", counting)
    monkeypatch.setattr("tempdiv.runs.stretches.Layout.advance", first_update)
    for words in [["--resume=run"], [*flags(tasks="tasks.npy"), "--out=run"]]:
        reads.clear()
        with pytest.raises(LookupError) as caught:
            command("train", *words)
        (counts,) = caught.value.args
        assert {"config.json", "ckpt.eqx", "metrics.jsonl", "status.json"} <= counts.keys()
        assert set(counts.values()) == {1}, counts
