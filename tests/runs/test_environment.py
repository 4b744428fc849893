"""JAX's settings, other variables, and the limits of one process."""

import os
import shutil
import subprocess

import jax
import jax.extend
import pytest
from helpers import FORMAT_1, TEMPDIV, flags, stop_after, tiny

import tempdiv
from tempdiv import training


@pytest.mark.parametrize(
    ("other", "needed"),
    [
        (lambda: jax.threefry_partitionable(False), "JAX_THREEFRY_PARTITIONABLE=True"),
        (lambda: jax.default_prng_impl("rbg"), "JAX_DEFAULT_PRNG_IMPL=threefry2x32"),
    ],
)
def test_settings_that_would_change_a_runs_random_numbers_are_refused(
    finished, tmp_path, caplog, other, needed
):
    folder = shutil.copytree(finished, tmp_path / "run")
    with other():
        for use in [
            lambda: tempdiv.run(tiny(), folder),
            lambda: tempdiv.memory(tempdiv.load(folder)),
        ]:
            with pytest.raises(tempdiv.InputError, match=needed):
                use()
        tempdiv.load(FORMAT_1)  # It does not record them.
    assert needed in caplog.text


def test_a_run_computes_under_its_callers_context_managers(tmp_path, monkeypatch):
    def look(*arguments):
        raise LookupError(jax.config.jax_default_matmul_precision, jax.config.jax_debug_nans)

    monkeypatch.setattr(training, "init", look)
    with (
        jax.default_matmul_precision("highest"),
        jax.debug_nans(True),
        pytest.raises(LookupError) as caught,
    ):
        tempdiv.run(tiny(), tmp_path)
    assert caught.value.args == ("highest", True)


@pytest.mark.slow
def test_compiled_programs_do_not_pile_up_over_many_shapes(tmp_path, monkeypatch):
    monkeypatch.setattr("tempdiv.devices.programs._MOST_SHAPES", 3)
    monkeypatch.setattr("tempdiv.devices.programs._shapes", [])
    counts, backend = [], jax.extend.backend.get_backend()
    for n in range(4):
        with pytest.raises(KeyboardInterrupt):
            tempdiv.run(tiny(eval_period=100 + n), tmp_path / str(n), on_progress=stop_after(0))
        counts.append(len(backend.live_executables()))
    assert counts[3] < counts[2]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: "),
        jax.errors.JaxRuntimeError("INTERNAL: YNNPACK operation failed: error"),
    ],
)
def test_running_out_of_memory_names_the_settings_to_lower(command, finished, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("tempdiv.runs.stretches.advance_seeds", fail)
    monkeypatch.setattr(training, "snapshot", fail)
    assert "Reduce --batch-size" in command("train", *flags(), "--out=run")[2]
    assert "Reduce --batch-size" in command("status", "run")[1]
    assert command("pmc", finished)[2].endswith("out of memory. Reduce --rollouts or --length.\n")


@pytest.mark.slow
def test_a_notebooks_backend_does_not_stop_a_command_from_drawing(finished, tmp_path):
    variables = os.environ | {"MPLBACKEND": "not-installed-here"}
    subprocess.run([*TEMPDIV, "plot", finished, "--out", tmp_path], env=variables, check=True)
    assert (tmp_path / "distances.png").exists()


@pytest.mark.parametrize(
    ("flag", "meant"), [("--lr", "--learning-rate"), ("--wd", "--weight-decay")]
)
def test_a_usual_abbreviation_gets_its_flag_suggested(command, flag, meant):
    assert (
        command("train", flag, "1")[2] == f"Error: No such option: {flag}. Did you mean {meant}?\n"
    )
