"""On the one-node cluster that `.ci/slurm` starts, and never on a real one."""

import json
import os
import subprocess

import pytest
from helpers import MINE, TINY, assert_same_run, saved_step, toml, wait_until

import tempdiv
from tempdiv.runs import files
from tempdiv.runs.folder import RunFolder
from tempdiv.sweeps.slurm import Resources


def slurm(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif("TEMPDIV_TEST_SLURM" not in os.environ, reason="needs `.ci/slurm`")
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
    assert len({job.partition("_")[0] for job in jobs.values()}) == 2  # MaxArraySize is 2.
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

    assert [x["step"] for x in files.read_json_lines(folder / "launches.jsonl")] == steps
    assert command("status", "out", "--json")["done"] == 3
    assert command(*words)["submitted"] == {}
    tempdiv.run(RunFolder(folder).config(), tmp_path / "alone")
    assert_same_run(folder, tmp_path / "alone")


@pytest.mark.skipif("TEMPDIV_TEST_SLURM" not in os.environ, reason="needs `.ci/slurm`")
def test_a_job_gets_the_plugins(command, my_parts, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(**MINE))
    assert command("sweep", "grid.toml", "--slurm", "--plugin=my_parts.py", "--out=out")[0] == 0
    wait_until(lambda: not slurm("squeue", "--noheader"), seconds=400)
    (row,) = tempdiv.results("out").to_dict("records")
    assert (row["state"], row["model"]) == ("done", "gru")
    assert row["weight_norm"] > 0


@pytest.mark.parametrize(("text", "minutes"), [("90", 90), ("1:30:00", 90), ("2-00:00:30", 2881)])
def test_a_time_limit_is_written_as_for_slurm(text, minutes):
    assert Resources.parse(time=text).time == minutes


def test_without_slurm_the_flag_is_refused(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, errors = command("sweep", "mala", "--slurm")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "sbatch" in errors
