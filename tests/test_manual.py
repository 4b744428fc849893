"""The manual's flags, links and samples, and the notebooks, at a reduced size."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
import typer.main
from nbclient import NotebookClient
from reduced import pretend_to_be_a_cluster, shrink_runs, shrink_studies

from tempdiv.cli.main import make_app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
LANGUAGE = ROOT / "examples/8-language-models.ipynb"
COMMANDS = typer.main.get_command(make_app()).commands


def name(path):
    return path.stem


def samples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_page_of_departures_has_every_hidden_flag():
    hidden = {flag for x in COMMANDS["train"].params if getattr(x, "hidden", 0) for flag in x.opts}
    assert hidden and hidden <= set(
        re.findall(r"--[a-z-]+", (ROOT / "docs/departures.md").read_text())
    )


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, *NOTEBOOKS]:
        for link in re.findall(r"\]\(([\w./#-]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            text = target.read_text() if anchor and target.exists() else ""
            titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = ["", *(re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles)]
            if not target.exists() or anchor not in anchors:
                broken.append((page.name, link))
    assert not broken


def commands_in(script):
    """The words of each `tempdiv` command in a shell sample, with its loops unrolled."""
    script = re.sub(
        r"^for study in (.*); do (.*); done$",
        lambda loop: "\n".join(loop[2].replace("$study", x) for x in loop[1].split()),
        script,
        flags=re.MULTILINE,
    )
    for line in re.findall(r"(?:^|&& )tempdiv ([^&\n]*)", script, re.MULTILINE):
        line = re.sub(r"--eval-batch-size \d+", "--eval-batch-size 8", line)
        yield shlex.split(line, comments=True)


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if samples(x)], ids=name)
def test_a_pages_samples_run_in_order(page, command, monkeypatch):
    shrink_runs(monkeypatch)
    shrink_studies(monkeypatch)
    pretend_to_be_a_cluster(monkeypatch)
    for plugin in ("my_parts.py", "function_classes.py", "sticky_classes.py"):
        shutil.copy(ROOT / "examples" / plugin, ".")
    Path("benchmarks").symlink_to(ROOT / "benchmarks")
    variables = {"__name__": "__main__"}
    for language, text in samples(page):
        if file := re.match(r"# (\w+\.(py|toml))\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif language == "sh":
            for words in commands_in(text):
                status, _, errors = command(*words)
                assert status == 0, (words, errors)


@pytest.mark.slow
def test_the_loop_by_hand_trains_a_model_and_gives_its_verdict(monkeypatch, capsys):
    shrink_runs(monkeypatch)
    runpy.run_path(str(ROOT / "examples/training_by_hand.py"))
    assert "score" in capsys.readouterr().out


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_a_notebook_is_stored_after_one_clean_run(path):
    cells = [x for x in nbformat.read(path, 4).cells if x.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [x.execution_count for x in cells] == list(range(1, len(cells) + 1))
    assert not [x for x in outputs if x.output_type == "error" or x.get("name") == "stderr"]
    assert any("image/png" in x.get("data", {}) for x in outputs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "path",
    [pytest.param(x, marks=pytest.mark.examples) if x == LANGUAGE else x for x in NOTEBOOKS],
    ids=name,
)
def test_a_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_NUMPY_RANK_PROMOTION")
    notebook = nbformat.read(path, 4)
    (sizes,) = [x for x in notebook.cells if "parameters" in x.metadata.get("tags", [])]
    sizes.source = "steps = 60"
    if path == LANGUAGE:
        pytest.importorskip("transformers")
        sizes.source = "model_name, sequences, rollouts = 'distilbert/distilgpt2', 2, 2"
    shutil.copy(ROOT / "examples/solvable.py", tmp_path)
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path)
    assert "image/png" in nbformat.writes(notebook)
