import gc
import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jaxtyping
import pytest
from hypothesis import HealthCheck, Phase, settings

from tempdiv.devices.tunings import tuning

MATHEMATICAL_LAYERS = [
    *["priors", "distributions", "predictors", "processes", "schedules"],
    *["bayes", "models", "problems", "analysis"],
]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def quick_flags():
    """Tiny models take far longer to optimise than to run. `XLA_FLAGS= pytest` optimises them."""
    if importlib.metadata.entry_points(group="jax_plugins"):  # All processes then round alike.
        return "--xla_gpu_deterministic_ops=true --xla_gpu_enable_triton_gemm=false"
    flags = "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
    if importlib.metadata.version("jax").startswith("0.10."):
        flags += " --xla_cpu_use_fusion_emitters=false"
    return flags


def pytest_configure(config):
    """Set through the environment, so that subprocesses compute as this process does."""
    gc.set_threshold(100_000)  # As the command line does, since tracing makes many objects.
    os.environ["JAX_NUM_CPU_DEVICES"] = "2"
    os.environ.setdefault("XLA_FLAGS", quick_flags())
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # The tolerances are those of true float32.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The tests' processes share any GPU.
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # Lowering is quicker without them.
    os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="tempdiv-tests-")
        config.add_cleanup(lambda: shutil.rmtree(cache))

    jaxtyping.install_import_hook([f"tempdiv.{x}" for x in MATHEMATICAL_LAYERS], "shapes.check")
    jaxtyping.config.update("jaxtyping_disable", True)

    import tempdiv

    tempdiv.use_all_cores()


@pytest.fixture(autouse=True)
def check_shapes(request):
    """In the mathematical layers' own tests, every array must fit its annotated shape and dtype."""
    names = {request.path.parent.name, request.path.stem.removeprefix("test_")}
    is_checked = names & {*MATHEMATICAL_LAYERS} and "unchecked" not in request.keywords
    jaxtyping.config.update("jaxtyping_disable", not is_checked)
    yield
    jaxtyping.config.update("jaxtyping_disable", True)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The folder of a tiny run that was never interrupted. Copy it before changing it."""
    from helpers import tiny

    import tempdiv

    folder = tmp_path_factory.mktemp("finished")
    tempdiv.run(tiny(), folder)
    return folder


@pytest.fixture(params=["cpu", "accelerator"])
def either_tuning(request, monkeypatch):
    """Runs a test under each tuning, subprocesses included, and gives it the tuning's name."""
    monkeypatch.setenv("TEMPDIV_TUNING", request.param)
    return request.param


def tuning_of(test):
    parameters = test.callspec.params if hasattr(test, "callspec") else {}
    return parameters.get("either_tuning") or tuning().name


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The tests under the other tuning come last, so that JAX's caches are seldom cleared."""
    items.sort(key=lambda test: tuning_of(test) != tuning().name)


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Compiled functions do not know of the tuning, so none may cross a change of it."""
    import jax

    if nextitem and tuning_of(item) != tuning_of(nextitem):
        jax.clear_caches()


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch, tmp_path_factory):
    """Each test starts with the shipped parts alone."""
    from tempdiv.config import plugins, registry

    shipped, root = registry.declared(), str(tmp_path_factory.getbasetemp())
    monkeypatch.setattr(sys, "path", list(sys.path))
    modules = set(sys.modules)
    yield
    if shipped != registry.declared() or plugins.installed():
        registry.replace(shipped)
        plugins.installed.cache_clear()
    for name in set(sys.modules) - modules:
        file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
        if file.startswith(root):
            del sys.modules[name]


@pytest.fixture
def my_parts(tmp_path):
    """The example plugin, outside the checkout."""
    return shutil.copy(Path(__file__).parent.parent / "examples/my_parts.py", tmp_path)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `tempdiv ...` in this process, in an empty folder: (status, output, errors)."""
    from tempdiv.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["tempdiv", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def launch():
    """Starts `tempdiv ...` as a real process, which cannot outlive the test."""
    from helpers import TEMPDIV

    processes = []

    def start(*words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([*TEMPDIV, *map(str, words)], **pipes, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def figures(monkeypatch):
    """The figures that `plot` makes, by name. Their files are left empty, which is much quicker."""
    made = {}

    def render_all(drawings, suffixes):
        for name, make in drawings.items():
            made[name] = make()
            yield name, dict.fromkeys(suffixes, b"")

    monkeypatch.setattr("tempdiv.plots.rendering.render_all", render_all)
    return made
