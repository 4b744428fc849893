"""Real launchers and workers."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from helpers import TEMPDIV, TINY, saved_step, toml, wait_until

import tempdiv
from tempdiv.devices.hardware import Hardware
from tempdiv.store.folder import RunFolder
from tempdiv.sweeps import allocation


def write_grid(path, **grid):
    path.write_text(toml(**TINY, seeds=2) + "[grid]\n" + toml(**grid))
    return path


def is_alive(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_sweep_that_is_stopped_killed_and_grown_ends_as_one_left_alone(launch, command, tmp_path):
    """Runs train alone, as on a CPU, since a pack that grows rounds otherwise."""
    grid = write_grid(tmp_path / "grid.toml", R=[5, 9])
    assert command("sweep", grid, "--out=alone", "--pack=1")[0] == 0

    write_grid(grid, R=[5])
    first = tmp_path / "troubled" / next(iter(tempdiv.read_sweep(grid).runs))
    for number, status, step in [(signal.SIGINT, 130, 100), (signal.SIGKILL, -9, 600)]:
        launcher = launch("sweep", grid, "--out=troubled", "--pack=1")
        wait_until(lambda step=step: saved_step(first) >= step, launcher)
        children = psutil.Process(launcher.pid).children()
        launcher.send_signal(number)
        assert launcher.wait() == status
        assert children
        wait_until(lambda children=children: not any(map(is_alive, children)))
        counts = json.loads(command("status", "troubled", "--json")[1])
        assert (counts["running"], counts["failed"]) == (0, 0)
        assert counts["stopped"] > 0

    write_grid(grid, R=[5, 9])
    assert command("sweep", grid, "--out=troubled", "--pack=1")[0] == 0
    for table in (tempdiv.results, tempdiv.histories):
        pd.testing.assert_frame_equal(table("troubled"), table("alone"), check_exact=True)
    assert tempdiv.results("alone")["ood_mse"].nunique() == 4

    launches = {x: x.read_text() for x in tmp_path.glob("alone/*/*/launches.jsonl")}
    assert command("sweep", grid, "--out=alone", "--pack=1")[0] == 0
    assert launches == {x: x.read_text() for x in launches}


@pytest.mark.slow
def test_a_cell_that_fails_or_diverges_does_not_stop_the_rest(command, tmp_path):
    grid = tmp_path / "grid.toml"
    cells = [
        "embed_size = 16384\nmlp_size = 65536\nnum_blocks = 128",
        "learning_rate = [1e30, 0.003]",
    ]
    grid.write_text(toml(**TINY) + "".join(f"[[grid]]\n{cell}\n" for cell in cells))
    status, output, _ = command("sweep", grid)
    assert status == 1
    assert "3 runs: 1 done, 1 failed, 1 diverged" in output
    assert "GB of memory" in command("status", "runs/grid")[1]


@pytest.mark.slow
def test_a_dry_run_lists_and_estimates_but_writes_nothing(command, tmp_path):
    grid = write_grid(tmp_path / "grid.toml", R=[5, 9])
    found = json.loads(command("sweep", grid, "--dry-run", "--json")[1])
    assert [x["config"]["num_resamples"] for x in found["runs"]] == [5, 9, 5, 9]
    assert found["estimated_seconds"] > 0
    assert list(tmp_path.iterdir()) == [grid]


@pytest.mark.slow
def test_what_workers_print_goes_to_standard_error(tmp_path):
    """From a script without a `__main__` guard, which a worker must not run again."""
    (tmp_path / "sitecustomize.py").write_text(
        "import atexit, os, sys\n"
        "if 'script.py' not in sys.orig_argv:\n"
        "    os.write(1, b'Welcome \\xff\\n{}\\nno newline')\n"
        "    atexit.register(print, 'Goodbye for now')\n"
    )
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 70}))
    (tmp_path / "script.py").write_text(
        "import tempdiv\n"
        "for x in tempdiv.run_sweep(tempdiv.read_sweep('grid.toml'), 'out').values():\n"
        "    print(x.state)\n"
    )
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    ended = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        timeout=240,
    )
    assert ended.stdout == b"done\n", ended.stderr
    assert b"Welcome" in ended.stderr


@pytest.mark.slow
def test_a_finished_run_whose_new_measurements_are_locked_out_is_not_done(command, tmp_path):
    grid = tmp_path / "grid.toml"
    grid.write_text(toml(**TINY | {"num_steps": 70}, validation_size=8))
    ((name, config),) = tempdiv.read_sweep(grid).runs.items()
    folder = RunFolder(tmp_path / "out" / name)
    tempdiv.run(config.model_copy(update={"validation_size": 0}), folder.path)
    with folder.lock():
        status, output, _ = command("sweep", grid, "--out=out")
    assert status == 1
    assert "Another process" in output


@pytest.mark.parametrize(
    ("platform", "runs", "most", "expected"),
    [
        ("cpu", 99, None, ["1"] * 6),
        ("cpu", 2, None, ["3", "3"]),
        ("cpu", 99, 50, ["1"] * 6),
        ("gpu", 99, None, ["2", "3", "5", "7"]),
        ("gpu", 99, 2, ["2,3", "5,7"]),
    ],
)
def test_workers_divide_the_machine_without_overlap(monkeypatch, platform, runs, most, expected):
    monkeypatch.setattr(allocation, "usable_cores", lambda: list(range(6)))
    monkeypatch.setattr(allocation, "usable_memory", lambda: 10**12)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7")
    shares = allocation.divide_machine(Hardware(platform, 4), runs, most)
    assert [value for x in shares for value in x.variables.values()] == expected
    if platform == "cpu":
        assert [core for x in shares for core in x.cores] == list(range(6))


def test_the_estimate_counts_each_kinds_own_speed_compiling_and_the_workers_turns(
    monkeypatch, tmp_path
):
    """A made-up machine, on which an LSTM is slow and evaluating takes as long as M says."""
    from tempdiv.sweeps import estimate as estimates

    def timed(pool, order):
        settings, *_ = order.runs.values()
        return 7, 0.5 if settings["mixer"] == "lstm" else 0.1, settings["task_diversity"]

    monkeypatch.setattr(estimates, "_ask", timed)
    settings = toml(**TINY | {"M": None, "num_steps": 100, "eval_period": 50}, seeds=2)
    grid = tmp_path / "grid.toml"

    def estimate(axes, num_workers):
        grid.write_text(f"{settings}[grid]\n{axes}")
        sweep = tempdiv.read_sweep(grid)
        cpu, packs = SimpleNamespace(platform="cpu"), [[name] for name in sweep.runs]
        shared = allocation.Allocation(cpu, packs, [None] * num_workers)
        return estimates._estimate_seconds(sweep, tmp_path, shared, None)

    monkeypatch.setattr(estimates, "_rollouts_per_step", lambda config: 0)
    both = estimate('M = 2\nmixer = ["softmax", "lstm"]', 1)
    assert both == pytest.approx(2 * 7 + 2 * (10 + 4) + 2 * (50 + 4))
    assert estimate("M = [2, 4, 6]", 1) == pytest.approx(3 * 7 + 6 * 10 + 2 * 2 * (2 + 4 + 6))
    assert estimate("M = 2", 3) == pytest.approx(7 + 10 + 4)


HUNGRY = """
import os, optax
from tempdiv.config import OptimiserSpec
from tempdiv.runs import stretches

stretches.advance_pack = lambda *arguments: os.kill(os.getpid(), 9)

class Hungry(OptimiserSpec):
    "Workers load only the plugins whose parts they use."
    name = "hungry"

    def build(self, config, rate):
        return optax.sgd(rate)
"""


@pytest.mark.slow
def test_a_pack_whose_worker_is_killed_for_its_memory_goes_on_in_halves(command, tmp_path):
    (tmp_path / "hungry.py").write_text(HUNGRY)
    (tmp_path / "grid.toml").write_text(
        toml(**TINY | {"num_steps": 4}, optimiser="hungry", seeds=2)
    )
    words = "grid.toml", "--pack=2", "--plugin=hungry.py", "--out=out"
    assert subprocess.run([*TEMPDIV, "sweep", *words]).returncode == 0
    assert list(tempdiv.results("out")["state"]) == ["done", "done"]
