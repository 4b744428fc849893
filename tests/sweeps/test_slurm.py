"""On the one-node cluster that `.ci/slurm` starts, and never on a real one."""

import json
import os
import subprocess
import time

import filelock
import pytest
from helpers import MINE, TINY, assert_same_run, saved_step, toml, wait_until

import tempdiv
from tempdiv.store.folder import RunFolder
from tempdiv.sweeps.job import carry_out
from tempdiv.sweeps.resources import Resources


def on_slurm(test):
    """With `--dist loadgroup` they share a worker, so that no other waits for the cluster."""
    return pytest.mark.xdist_group("slurm")(pytest.mark.usefixtures("cluster")(test))


@pytest.fixture
def cluster():
    """One test at a time, or their jobs would pre-empt each other."""
    if "TEMPDIV_TEST_SLURM" not in os.environ:
        pytest.skip("needs `.ci/slurm`")
    with filelock.FileLock(os.environ["SLURM_CONF"] + ".lock"):
        yield
        slurm("scancel", "--me")


def slurm(*words):
    time.sleep(0.1)  # Asked without a pause, Slurm takes a core from the jobs.
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def state(job):
    return slurm("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}").strip()


def has_ended(job):
    return state(job) in ("COMPLETED", "FAILED", "CANCELLED", "PREEMPTED")


def submit_one(command, *words):
    status, output, errors = command("sweep", *words, "--slurm", "--json")
    assert status == 0, errors
    ((name, job),) = json.loads(output)["submitted"].items()
    return name, job


@on_slurm
def test_jobs_are_submitted_once_and_resume_after_pre_emption_and_time_out(launch, tmp_path):
    def command(*words):
        output, errors = launch(*words, cwd=tmp_path).communicate()
        assert output, errors
        return json.loads(output)

    grid = tmp_path / "grid.toml"
    cells = "[[grid]]\nnum_steps = 3000\n[[grid]]\nR = [5, 9]\n"
    grid.write_text(toml(**TINY | {"checkpoint_period": 10**6}) + cells)
    words = "sweep", grid, "--slurm", "--out=out", "--time=10", "--concurrency=2", "--json"
    jobs = command(*words)["submitted"]
    assert len(jobs) == 3
    assert len({job.partition("_")[0] for job in jobs.values()}) == 2  # max_array_tasks is 2.
    assert command(*words)["submitted"] == {}

    (name, job), *_ = jobs.items()
    folder, steps = tmp_path / "out" / name, [0]
    pre_empt, time_out = ["scontrol", "requeue", job], ["scancel", "--signal=USR2", job]
    for interrupt in [pre_empt, time_out]:
        wait_until(lambda: any(row["step"] > steps[-1] + 70 for row in RunFolder(folder).rows()))
        slurm(*interrupt)
        wait_until(lambda: saved_step(folder) > steps[-1])
        steps.append(saved_step(folder))
    wait_until(lambda: not slurm("squeue", "--noheader"), seconds=400)

    assert [x["step"] for x in RunFolder(folder).launched()] == steps
    assert command("status", "out", "--json")["done"] == 3
    assert command(*words)["submitted"] == {}
    tempdiv.run(RunFolder(folder).config(), tmp_path / "alone")
    assert_same_run(folder, tmp_path / "alone")


@on_slurm
def test_a_packed_job_survives_a_requeue_bit_for_bit(command, tmp_path):
    settings = TINY | {"checkpoint_period": 10**6, "num_steps": 3000, "R": None}
    (tmp_path / "grid.toml").write_text(toml(**settings) + "[grid]\nR = [5, 9]\n")
    output = command("sweep", "grid.toml", "--slurm", "--pack=2", "--out=out", "--json")[1]
    (job,) = set(json.loads(output)["submitted"].values())
    runs = tempdiv.read_sweep("grid.toml").runs
    first = RunFolder(tmp_path / "out" / next(iter(runs)))
    wait_until(first.rows)
    slurm("scontrol", "requeue", job)
    wait_until(lambda: not slurm("squeue", "--noheader"), seconds=400)

    assert 0 < first.launched()[1]["step"] < 3000
    assert not carry_out({tmp_path / "whole" / name: x for name, x in runs.items()})
    for name in runs:
        assert_same_run(tmp_path / "out" / name, tmp_path / "whole" / name)


@on_slurm
def test_a_job_gets_the_plugins_and_logs_its_run(command, my_parts, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**MINE))
    words = "--plugin=my_parts.py", "--out=out", "--tensorboard=board"
    assert command("sweep", "grid.toml", "--slurm", *words)[0] == 0
    wait_until(lambda: not slurm("squeue", "--noheader"), seconds=400)
    (row,) = tempdiv.results("out").to_dict("records")
    assert (row["state"], row["model"]) == ("done", "gru")
    assert row["weight_norm"] > 0
    (log,) = (tmp_path / "board/out" / row["run"]).glob("events.*")
    assert log.read_bytes().count(b"weight_norm") == 2


@on_slurm
def test_a_job_is_requeued_after_a_grace_time_but_not_after_scancel(command, tmp_path):
    endless = {"num_steps": 10**7, "checkpoint_period": 10**7, "pmc_period": 10**7}
    (tmp_path / "grid.toml").write_text(toml(**TINY | endless))
    name, job = submit_one(command, "grid.toml", "--out=out", "--partition=spare", "--cpus=2")
    folder = RunFolder(tmp_path / "out" / name)

    def wait_for_training():
        step = saved_step(folder.path)
        wait_until(lambda: has_ended(job) or any(x["step"] > step + 70 for x in folder.rows()))
        assert state(job) == "RUNNING"

    wait_for_training()
    slurm("sbatch", "--partition=main", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: has_ended(job) or state(job) == "PENDING")
    assert state(job) == "PENDING"
    saved = saved_step(folder.path)
    assert saved > 0

    wait_for_training()
    slurm("scancel", job)
    wait_until(lambda: has_ended(job))
    assert state(job) == "CANCELLED"
    assert [x["step"] for x in folder.launched()] == [0, saved]
    assert folder.status().state == "stopped"
    assert folder.status().step > saved


@on_slurm
@pytest.mark.parametrize(
    "text", ["a b 'c' \"d\" $(touch ran) `touch ran` 5%j%a%2x #\ntouch ran\n", "a\\b%j"]
)
def test_names_stay_text(command, tmp_path, text):
    (tmp_path / f"{text}.toml").write_text(toml(**TINY | {"num_steps": 70}))
    name, job = submit_one(command, f"{text}.toml", f"--out={text}")
    assert slurm("squeue", "--noheader", "--format=%j", f"--jobs={job}") == f"tempdiv-{text}\n"
    wait_until(lambda: has_ended(job))
    assert state(job) == "COMPLETED"
    assert RunFolder(tmp_path / text / name).status().state == "done"
    assert list((tmp_path / text / "slurm").glob("*.log"))
    assert {x.name for x in tmp_path.iterdir()} == {text, f"{text}.toml"}
    assert not list(tmp_path.rglob("ran"))


@on_slurm
def test_a_job_submitted_from_inside_an_allocation_runs_once(command, monkeypatch, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 70}))
    inherited = {"SLURM_MEM_PER_NODE": "1", "SLURM_MEM_PER_CPU": "1", "SLURM_JOB_ID": "999"}
    with monkeypatch.context() as allocation:
        for variable, value in (inherited | {"SQUEUE_PARTITION": "spare"}).items():
            allocation.setenv(variable, value)
        name, job = submit_one(command, "grid.toml", "--out=out")
        assert "Submitted 0 of 1" in command("sweep", "grid.toml", "--out=out", "--slurm")[1]
    wait_until(lambda: has_ended(job))
    assert RunFolder(tmp_path / "out" / name).status().state == "done"


@on_slurm
def test_a_job_that_finds_its_folder_held_fails(command, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**TINY))
    (name,) = tempdiv.read_sweep(tmp_path / "grid.toml").runs
    with RunFolder(tmp_path / "out" / name).lock():
        _, job = submit_one(command, "grid.toml", "--out=out")
        wait_until(lambda: has_ended(job))
    assert state(job) == "FAILED"


@pytest.mark.parametrize(("text", "minutes"), [("90", 90), ("1:30:00", 90), ("2-00:00:30", 2881)])
def test_a_time_limit_is_written_as_for_slurm(text, minutes):
    assert Resources.parse(time=text).time == minutes


def test_without_slurm_the_flag_is_refused(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, errors = command("sweep", "mala", "--slurm")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "sbatch" in errors
