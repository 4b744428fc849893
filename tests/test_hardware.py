"""On a machine with no accelerator."""

import contextlib
import importlib.metadata
import os
import subprocess
import sys

import jax
import pytest
from helpers import TEMPDIV, TINY, flags, on_a_cpu, tiny, toml

import tempdiv
from tempdiv.devices import hardware
from tempdiv.store.folder import RunFolder

pytestmark = on_a_cpu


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
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    with pytest.raises(tempdiv.InputError, match="XLA_PYTHON_CLIENT_PREALLOCATE=false"):
        tempdiv.run_sweep(tempdiv.read_sweep("mala"), tmp_path)


@pytest.mark.parametrize("allocator", ["default", "cuda_async", "platform", "Platform"])
@pytest.mark.parametrize("preallocate", ["", "true", "false", "False", "FALSE", "0", "no"])
def test_the_gpu_counts_as_held_just_when_jaxlib_reserves_it(monkeypatch, allocator, preallocate):
    client = pytest.importorskip("jaxlib.xla_client")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_ALLOCATOR", allocator)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", preallocate)
    options = client.generate_pjrt_gpu_plugin_options()
    reserves = options.get("preallocate", True) and options["allocator"] != "platform"
    with pytest.raises(tempdiv.InputError) if reserves else contextlib.nullcontext():
        hardware.refuse_if_held()


@pytest.mark.slow
def test_the_loss_is_reported_as_training_goes(tmp_path):
    losses = []
    tempdiv.run(tiny(), tmp_path, on_loss=losses.append)
    assert {x["train_loss"] for x in RunFolder(tmp_path).rows()[:-1]} < set(losses)


def test_the_advice_on_cuda_allows_for_an_older_gpu(command):
    assert "compute capability under 7.5, such as a V100" in command("doctor", "--device=gpu")[2]


def test_windows_is_refused_in_a_sentence_that_points_to_wsl():
    script = (
        "import signal, sys, tempdiv; sys.platform = 'win32'; del signal.SIGUSR2; "
        "from tempdiv.cli.main import main; main()"
    )
    done = subprocess.run([sys.executable, "-Pc", script, "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "WSL" in done.stderr) == (1, 1, True)


@pytest.mark.slow
@pytest.mark.parametrize("hard", [40, 1024])
def test_many_seeds_raise_the_limit_on_open_files_or_name_it(tmp_path, hard):
    limited = ["sh", "-c", f'ulimit -Sn 40; ulimit -Hn {hard}; exec "$@"', "sh", *TEMPDIV]
    words = "train", *flags(num_steps=1, pmc_period=0, pmc_rollouts=None), "--seeds=40"
    done = subprocess.run([*limited, *words], cwd=tmp_path, capture_output=True, text=True)
    if hard == 40:
        assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
        assert "`ulimit -n` allows only 40" in done.stderr and "--seeds" in done.stderr
    else:
        assert (done.returncode, len(list(tmp_path.rglob("ckpt.eqx")))) == (0, 40), done.stderr


EAGER = """
import jax, optax
from tempdiv.config import OptimiserSpec

RATE = jax.numpy.ones(())
print(jax.config.values["jax_platforms"] or "any", file=open("platforms", "a"), flush=True)

class Mine(OptimiserSpec):
    name = "mine"
    def build(self, config, rate):
        return optax.sgd(rate)
"""


@pytest.mark.slow
def test_a_plugin_that_makes_an_array_leaves_the_accelerator_to_a_sweeps_workers(launch, tmp_path):
    (tmp_path / "eager.py").write_text(EAGER)
    (tmp_path / "grid.toml").write_text(toml(**TINY | {"num_steps": 1, "optimiser": "mine"}))
    assert launch("sweep", "grid.toml", "--plugin=eager.py", cwd=tmp_path).wait() == 0
    assert (tmp_path / "platforms").read_text().split() == ["cpu", "any"]


def test_a_device_that_will_not_start_gets_jaxs_reason_and_no_pip_line(monkeypatch):
    def busy(device):
        raise RuntimeError("The TPU is already in use.")

    monkeypatch.setattr("jax.devices", busy)
    monkeypatch.setattr(hardware, "_is_supported", lambda device: True)
    with pytest.raises(tempdiv.InputError, match=r"already in use\.$"):
        hardware.Hardware.here("tpu")


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_cuda_plugin_counts_only_at_the_version_of_jaxlib(monkeypatch, tmp_path, is_stale):
    version = "0.4.1" if is_stale else importlib.metadata.version("jaxlib")
    (folder := tmp_path / f"jax_cuda12_pjrt-{version}.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: jax-cuda12-pjrt\nVersion: {version}\n")
    (folder / "entry_points.txt").write_text("[jax_plugins]\nxla_cuda12 = jax_plugins.xla_cuda12\n")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert hardware._is_supported("gpu") != is_stale


@pytest.mark.slow
def test_a_worker_that_has_lost_its_accelerator_does_not_train_on_the_cpu(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware.Hardware, "probed", lambda device: hardware.Hardware("tpu"))
    (tmp_path / "grid.toml").write_text(toml(**TINY))
    (status,) = tempdiv.run_sweep(tempdiv.read_sweep(tmp_path / "grid.toml"), tmp_path).values()
    assert (status.state, status.step, "needs a TPU" in status.message) == ("failed", 0, True)


@pytest.mark.slow
def test_the_usual_cache_is_mended_and_is_kept_from_the_gpu_autotuner(tmp_path):
    script = """
import jax, tempdiv
tempdiv.use_all_cores()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.jit(jax.numpy.sin)(1.0)
print(jax.config.jax_persistent_cache_enable_xla_caches)
"""
    variables = {k: x for k, x in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    variables["XDG_CACHE_HOME"] = str(tmp_path)

    def compile_once():
        words = [sys.executable, "-W", "error::UserWarning", "-c", script]
        return subprocess.run(words, env=variables, check=True, capture_output=True, text=True)

    assert compile_once().stdout == "none\n"
    (entry,) = tmp_path.glob("tempdiv/jax/*sin*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    compile_once()
    assert entry.stat().st_size > 100
