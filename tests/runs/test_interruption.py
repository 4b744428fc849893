"""Real processes, real signals."""

import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import assert_same_run, flags, saved_step, stop_after, tiny, wait_until

import tempdiv
from tempdiv.store.folder import RunFolder


def launches(folder):
    path = folder / "launches.jsonl"
    return path.read_text().count("\n") if path.exists() else 0


@pytest.mark.slow
def test_each_stopping_signal_saves_and_the_same_command_resumes(launch, finished, tmp_path):
    words = "train", *flags(checkpoint_period=10**6), "--out", tmp_path
    for i, number in enumerate([signal.SIGINT, signal.SIGTERM, signal.SIGUSR2], 1):
        process = launch(*words)
        wait_until(lambda i=i: len(RunFolder(tmp_path).rows()) >= 3 * i, process)
        process.send_signal(number)
        _, errors = process.communicate()
        assert process.returncode == 128 + number
        assert errors.endswith(f"{number.name} and saved. Run the same command to resume.\n")
        assert 140 * i <= tempdiv.load(tmp_path).step == saved_step(tmp_path) < 1200
    tempdiv.run(tiny(), tmp_path)
    assert_same_run(tmp_path, finished)


@pytest.mark.slow
def test_a_killed_run_resumes_bit_for_bit_with_the_compilers_optimisation_on(launch, tmp_path):
    """Every other test turns that off, to compile sooner. Users have it on."""
    shipped = {name: x for name, x in os.environ.items() if name != "XLA_FLAGS"}
    words = "train", *flags(checkpoint_period=37, ema=0.99, num_steps=6000), "--out"
    assert launch(*words, tmp_path / "whole", env=shipped).wait() == 0

    process = launch(*words, tmp_path / "killed", env=shipped)
    wait_until(lambda: saved_step(tmp_path / "killed") > 100, process)
    process.kill()
    assert process.wait() == -signal.SIGKILL and saved_step(tmp_path / "killed") < 6000
    assert launch(*words, tmp_path / "killed", env=shipped).wait() == 0
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_no_bit(launch, tmp_path):
    """With saves this frequent, half of the time goes on them, and many kills land in one."""
    tempdiv.run(tiny(), tmp_path / "whole", seeds=3)
    killed, rng, uneven = tmp_path / "killed", np.random.default_rng(0), 0
    folders = [killed / f"seed-{i}" for i in range(3)]
    for i, target in enumerate(np.sort(rng.uniform(0, 3 * 1000, 20))):
        process = launch("train", *flags(checkpoint_period=8), "--seeds=3", "--out", killed)
        wait_until(
            lambda i=i, target=target: (
                launches(folders[0]) > i and sum(map(saved_step, folders)) >= target
            ),
            process,
        )
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        uneven += len({tempdiv.load(folder).step for folder in folders}) > 1
    assert uneven

    tempdiv.run(tiny(), killed, seeds=3)
    for folder in folders:
        assert_same_run(folder, tmp_path / "whole" / folder.name)
    assert not list(killed.rglob("*.partial"))


@pytest.mark.slow
def test_a_suspended_run_holds_its_folder_and_then_carries_on(launch, command, finished, tmp_path):
    folder = tmp_path / "résultats [bold]1"
    process = launch("train", *flags(), "--out", folder, env=os.environ | {"TERM": "dumb"})
    wait_until(lambda: saved_step(folder) > 0, process)
    process.send_signal(signal.SIGSTOP)
    status, _, errors = command("train", *flags(), "--out", folder)
    assert status == 2
    assert f"Another process is training in {folder}" in errors
    assert "1 running" in command("status", folder)[1]

    process.send_signal(signal.SIGCONT)
    output, errors = process.communicate()
    assert process.returncode == 0
    assert f"Checkpoint: {folder}/ckpt.eqx" in output
    assert "\x1b" not in output + errors
    assert_same_run(folder, finished)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize(("name", "period"), [("metrics.jsonl", 10**6), ("ckpt.eqx", 25)])
@pytest.mark.slow
def test_a_full_disk_leaves_the_last_good_checkpoint(launch, finished, tmp_path, name, period):
    """The disk fills during the run: from then on, no file can grow past 5,000 bytes."""
    with pytest.raises(KeyboardInterrupt):
        tempdiv.run(tiny(), tmp_path, on_progress=stop_after(1))
    process = launch("train", *flags(checkpoint_period=period), "--out", tmp_path)
    wait_until(lambda: RunFolder(tmp_path).rows(), process)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (5000, 5000))
    _, errors = process.communicate()
    assert process.returncode == 1
    assert errors.endswith(f"File too large: '{tmp_path / name}'\n")
    assert "Traceback" not in errors
    assert 0 < tempdiv.load(tmp_path).step < 1200

    tempdiv.run(tiny(), tmp_path)
    assert_same_run(tmp_path, finished)


STOPS_ITSELF = """
import os, signal, sys, threading, tempdiv

def stop_soon(done, total):
    if done > 100:
        threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()

try:
    config = tempdiv.configure("small", eval_period=50)
    tempdiv.run(config, sys.argv[1], on_progress=stop_soon)
except tempdiv.Interrupted:
    sys.exit(3)
"""


@pytest.mark.slow
def test_a_script_that_catches_an_interruption_exits_with_its_own_status(tmp_path):
    """Python aborts if JAX comes back from a computation while the interpreter shuts down."""
    assert subprocess.run([sys.executable, "-Pc", STOPS_ITSELF, tmp_path]).returncode == 3
