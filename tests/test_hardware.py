"""On a machine with no accelerator."""

import os

import jax
import pytest
from helpers import flags, tiny

import tempdiv
from tempdiv.runs.folder import RunFolder

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs no accelerator")


@pytest.fixture(autouse=True)
def keep_platforms(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "")


@pytest.mark.parametrize(
    "words",
    [
        *[["train"], ["eval", "x"], ["pmc", "x"], ["memory", "x"], ["doctor"]],
        pytest.param(["sweep", "mala"], marks=pytest.mark.slow),
    ],
)
def test_a_device_that_is_absent_gets_its_pip_line(command, tmp_path, words):
    for device, extra in {"GPU": "jax[cuda12]", "tpu": "jax[tpu]", "npu": "gpu or tpu"}.items():
        status, _, errors = command(*words, "--device", device)
        assert (status, extra in errors, list(tmp_path.iterdir())) == (2, True, [])


def test_an_unknown_tuning_is_refused(command, monkeypatch):
    monkeypatch.setenv("TEMPDIV_TUNING", "fast")
    assert command("sweep", "mala")[::2] == (
        2,
        "Error: TEMPDIV_TUNING is fast: give cpu or accelerator, or unset it.\n",
    )


@pytest.mark.slow
def test_a_run_says_what_it_runs_on_and_warns_of_an_idle_gpu(
    command, tmp_path, monkeypatch, caplog
):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU 0: A100")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "Training on 2 CPU devices, in float32." in command("train", *flags(), "--out=run")[2]
    assert RunFolder("run").launched()[0]["arithmetic"] == "float32"
    assert "a GPU that JAX cannot use" in caplog.text
    caplog.clear()
    assert command("train", *flags(), "--out=run", "--device=cpu")[0] == 0
    assert not caplog.text


def test_a_sweep_from_a_process_that_holds_the_gpu_says_why_not(monkeypatch, tmp_path):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with pytest.raises(tempdiv.InputError, match="XLA_PYTHON_CLIENT_PREALLOCATE=false"):
        tempdiv.run_sweep(tempdiv.read_sweep("mala"), tmp_path)


@pytest.mark.slow
def test_the_loss_is_reported_as_training_goes(tmp_path):
    losses = []
    tempdiv.run(tiny(), tmp_path, on_loss=losses.append)
    assert {x["train_loss"] for x in RunFolder(tmp_path).rows()[:-1]} < set(losses)
