"""`plot` writes what has changed and no more, in this process or in workers."""

import json
import pickle
import subprocess
import sys
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import toml
from matplotlib.figure import Figure

import tempdiv
from tempdiv.plots import output, rendering, style
from tempdiv.store import files
from tempdiv.store.folder import RunFolder, Status
from tempdiv.sweeps.folder import register

TABLE = pd.DataFrame({"x": [1.0, np.inf], "name": ["a", None], "window": [(1, 2), None]})


def blank(table):
    return Figure((0.1, 0.1))


def redrawn(out, **tables):
    """The files that writing these tables, and a figure of each, replaces."""
    before = {x: x.stat().st_mtime_ns for x in out.iterdir()}
    products = [(name, y) for name, x in tables.items() for y in (x, partial(blank, x))]
    written = output.write(out, products, lambda done, total: None)
    assert len(written) == 3 * len(tables)
    return {x.name for x in written if before.get(x) != x.stat().st_mtime_ns}


def test_only_what_changed_or_went_missing_is_written_again(tmp_path):
    figures = {"a.png", "a.pdf", "b.png", "b.pdf"}
    assert redrawn(tmp_path, a=TABLE, b=TABLE) == figures | {"a.csv", "b.csv"}
    assert redrawn(tmp_path, a=TABLE.copy(), b=TABLE) == set()
    tables = {"a": TABLE, "b": TABLE.replace(np.inf, np.nan)}
    assert redrawn(tmp_path, **tables) == {"b.csv", "b.png", "b.pdf"}

    (tmp_path / "a.pdf").unlink()
    assert redrawn(tmp_path, **tables) == {"a.pdf"}


def test_a_users_own_or_edited_file_is_never_replaced(tmp_path):
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(tempdiv.InputError, match=r"would replace .*b\.csv"):
        redrawn(tmp_path, a=TABLE, b=TABLE)
    assert [x.name for x in tmp_path.iterdir()] == ["b.csv"]

    redrawn(tmp_path, a=TABLE)
    (tmp_path / "a.pdf").write_text("retouched")
    with pytest.raises(tempdiv.InputError, match=r"would replace .*a\.pdf"):
        redrawn(tmp_path, a=TABLE)


def test_the_figures_of_an_earlier_release_are_drawn_again(tmp_path):
    (tmp_path / "drawn.json").write_text("{}")
    (tmp_path / "a.csv").write_text("old")
    assert redrawn(tmp_path, a=TABLE) == {"a.csv", "a.png", "a.pdf"}


def test_other_code_or_style_draws_again(tmp_path, tmp_path_factory, monkeypatch):
    figure, code = {"a.png", "a.pdf"}, tmp_path_factory.mktemp("code") / "__init__.py"
    monkeypatch.setattr(tempdiv, "__file__", str(code))
    code.write_text("old")
    redrawn(tmp_path, a=TABLE)
    code.write_text("new")
    assert redrawn(tmp_path, a=TABLE) == figure
    monkeypatch.setattr(matplotlib, "__version__", "3.99.0")
    assert redrawn(tmp_path, a=TABLE) == figure
    with matplotlib.rc_context({"font.size": 3}):
        assert redrawn(tmp_path, a=TABLE) == figure


@pytest.mark.slow
def test_a_figure_is_drawn_again_when_only_its_notes_change(command, tmp_path):
    (tmp_path / "grid.toml").write_text(toml(seeds=2, figures=["tracking"]))
    sweep = tempdiv.read_sweep(tmp_path / "grid.toml")
    register(sweep, tmp_path)
    (name, config), (pending, _) = sweep.runs.items()
    folder = RunFolder(tmp_path / name)
    folder.write_config(config)
    folder.write_status(Status("stopped", 500))
    files.append_json(folder.metrics, {"step": 500, "id_delta_ridge": 1, "ood_delta_ridge": 2})

    def progress(*exclude):
        calls = []
        tempdiv.plot(tmp_path, exclude=exclude, on_progress=lambda *x: calls.append(x))
        return calls

    listed = json.loads(command("plot", tmp_path, "--json")[1])["files"]
    assert progress() == []
    assert progress(pending) == [(0, 1), (1, 1)]
    assert list(map(str, tempdiv.plot(tmp_path, exclude=[pending]))) == listed


SCRIPT = """
import pathlib, matplotlib
from matplotlib.figure import Figure
from tempdiv.plots import rendering

def make():
    figure = Figure((2, 2), layout="constrained")
    figure.subplots().set(title="title", yscale="log", ylim=(1, 1000))
    return figure

print("started")
matplotlib.rcParams["savefig.facecolor"] = "red"
make().savefig("plain.png")
rendering.usable_cores, rendering._render = lambda: [0, 1], None  # Only a worker can render now.
for name, contents in rendering.render_all({str(i): make for i in range(6)}, (".png", ".pdf")):
    for suffix, content in contents.items():
        pathlib.Path(name + suffix).write_bytes(content)
"""


@pytest.mark.slow
def test_workers_save_what_savefig_would_for_a_script_without_a_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert printed == "started\n"
    assert {x.read_bytes() for x in tmp_path.glob("*.png")} == {
        (tmp_path / "plain.png").read_bytes()
    }
    assert len(list(tmp_path.glob("*.pdf"))) == 6


@pytest.mark.slow
def test_a_worker_imports_neither_jax_nor_pandas():
    figure, axes = style.panels(1, 1)
    style.log_axis(axes[0, 0])
    code = (
        f"import pickle, sys, {rendering.__name__}; pickle.load(sys.stdin.buffer); "
        "assert not {'jax', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-Pc", code], input=pickle.dumps(figure), check=True)


@pytest.mark.slow
def test_a_figure_of_many_panels_is_drawn_beside_others():
    sizes = {"large": 12, **{f"small {i}": 1 for i in range(rendering._FEW)}}
    drawings = {
        name: lambda n=n: style.panels(n, n, (0.5, 0.5), sharex=True, sharey=True)[0]
        for name, n in sizes.items()
    }
    drawn = dict(rendering.render_all(drawings, (".png",)))
    assert all(drawn[name][".png"].startswith(b"\x89PNG") for name in sizes)
