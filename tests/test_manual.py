"""The manual's flags, links and samples, and the notebooks, at a reduced size."""

import math
import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
import typer.main
from nbclient import NotebookClient

from tempdiv.cli.main import make_app
from tempdiv.config.rules import Stack
from tempdiv.config.values import frozen
from tempdiv.sweeps.grid import STUDIES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
LANGUAGE = ROOT / "examples/8-language-models.ipynb"
COMMANDS = typer.main.get_command(make_app()).commands
MOST = {
    **dict.fromkeys(["num_steps", "batch_size", "embed_size", "mlp_size"], 8),
    **dict.fromkeys(["eval_batch_size", "pmc_rollouts"], 8),
    "num_blocks": 1,
}


def name(path):
    return path.stem


def samples(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_authors_page_has_every_hidden_flag():
    hidden = {flag for x in COMMANDS["train"].params if getattr(x, "hidden", 0) for flag in x.opts}
    assert hidden and hidden <= set(
        re.findall(r"--[a-z-]+", (ROOT / "docs/authors.md").read_text())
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


@pytest.mark.slow
@pytest.mark.parametrize("page", [x for x in PAGES if samples(x)], ids=name)
def test_a_pages_samples_run_in_order(page, command, monkeypatch):
    """A study has too many runs for that, so the commands on one are only parsed."""
    settle = Stack.settle

    def settle_and_shrink(stack, *tasks_shape):
        values = settle(stack, *tasks_shape)
        if not tasks_shape:  # One phase, whose run is shrunk after it.
            return values
        most = MOST | ({"num_steps": math.inf} if values.get("extended_from") else {})
        if phases := values.get("phase"):
            values["phase"] = frozen([{**x, "num_steps": 4} for x in phases])
            most["num_steps"] = 4 * len(phases)
        if (values.get("keep_checkpoints") or "").startswith("at:"):
            values["keep_checkpoints"] = "at:0,2,4"
        return values | {x: min(values[x], most[x]) for x in most if values.get(x)}

    monkeypatch.setattr(Stack, "settle", settle_and_shrink)
    for plugin in ("my_parts.py", "function_classes.py"):
        shutil.copy(ROOT / "examples" / plugin, ".")
    variables = {"__name__": "__main__"}
    for language, text in samples(page):
        if file := re.match(r"# (\w+\.(py|toml))\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), variables)
        for line in re.findall(r"(?:^|&& )tempdiv ([^&\n]*)", text * (language == "sh"), re.M):
            line = re.sub(r"--eval-batch-size \d+", "--eval-batch-size 8", line)
            words = shlex.split(line, comments=True)
            is_study = words[0] == "sweep" and words[1] in STUDIES
            if is_study or "runs/studies-" in line:
                COMMANDS[words[0]].make_context(words[0], words[1:])
            else:
                status, _, errors = command(*words)
                assert status == 0, (line, errors)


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
    NotebookClient(notebook, timeout=900).execute(cwd=tmp_path)
    assert "image/png" in nbformat.writes(notebook)
