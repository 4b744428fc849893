"""`index.html`: what it answers, that it stands alone, and that it works in a browser."""

import base64
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import MINE, settings_of, toml
from synthetic import finish, write_run

import tempdiv
from tempdiv.config import registry
from tempdiv.config.command import repeating_flags
from tempdiv.config.precedence import PRESETS
from tempdiv.store import files
from tempdiv.store.finding import find_runs
from tempdiv.store.folder import RunFolder, Status
from tempdiv.sweeps.folder import register

MARKUP = "<img src=x onerror=\"document.title='run'\"> & {{ 7 * 7 }}"


@pytest.fixture
def no_figures(monkeypatch):
    """Even making the figures takes most of the time."""

    def render_all(drawings, suffixes):
        yield from ((name, dict.fromkeys(suffixes, name.encode())) for name in drawings)

    monkeypatch.setattr("tempdiv.plots.rendering.render_all", render_all)


def page_of(root, **options):
    *_, file = tempdiv.plot(root, **options)
    assert file == Path(root, "figures/index.html")
    return BeautifulSoup(file.read_bytes(), "html.parser")


def rows(page, section):
    return [[x.text for x in row("td")] for row in page.select(f"#{section} tbody tr")]


def flags_in(page):
    """Those of each run's command, by the run's name."""
    return {x.find_next("div").text: shlex.split(x.text)[2:] for x in page.select("#runs code")}


def test_the_answer_is_the_thresholds_with_their_intervals(tmp_path, no_figures):
    # The score rises by 0.1 as M doubles, and its three seeds are 0.01 apart.
    for drift, at in [({"R": 100}, 6), ({"R": 20}, 100), ({}, 12)]:
        for diversity, seed in itertools.product([4, 8, 16, 32], range(3)):
            share = 0.5 + 0.1 * np.log2(diversity / at) + 0.01 * (seed - 1)
            write_run(tmp_path, share, skill=0.99, M=diversity, seed=seed, **drift)

    page, beyond = page_of(tmp_path), "above 32 (beyond the M trained)"
    assert [x["id"] for x in page("section")] == ["answer", "figures", "runs"]
    stationary, slow, fast = rows(page, "answer")
    assert slow == ["R = 20", beyond, "", "4 to 32", "12"]
    for cell, truth in [(stationary[1], 12), (fast[1], 6), (fast[2], 0.5)]:
        estimate, _percent, low, high = map(float, re.findall(r"[\d.]+", cell))
        assert estimate == pytest.approx(truth, rel=0.01)
        assert truth / 1.4 < low < truth < high < truth * 1.4
    finding = f"it ranges from {fast[1]} for “R = 100” to {beyond} for “R = 20”."
    assert page.select_one(".finding").text.endswith(finding)


def test_at_one_diversity_the_answer_is_the_verdicts_of_the_runs_that_count(tmp_path, no_figures):
    for seed, share in enumerate([0.1, 0.2]):
        write_run(tmp_path, share, seed=seed)
    left_out = write_run(tmp_path, 0.9, seed=2)
    write_run(tmp_path, 0.9, seed=3).write_status(Status("diverged", 10))
    write_run(tmp_path, 0.7, R=10)
    write_run(tmp_path, 0.7, skill=0.3, R=100)
    write_run(tmp_path, 0.9, off_line=9, skill=0, R=1000)

    page = page_of(tmp_path, exclude=[str(left_out.path)])
    assert rows(page, "answer") == [
        ["stationary", "0.15 ± 0.05", "0.40 ± 0.05", "0.15 ± 0.05", "1 ± 0", "memorises (2)", "2"],
        ["R = 10", "0.70", "0.95", "0.70", "1", "generalises (1)", "1"],
        ["R = 100", "0.16", "0.30", "0.70", "1", "between (1)", "1"],
        ["R = 1000", "0.00", "0.00", "0.90", "1", "neither (1)", "1"],
    ]
    assert "Of the 5 finished models, the verdict is “memorises” for 2" in page.text
    assert "7 in all, 1 excluded, 1 diverged, 1 like neither rule" in page.text
    assert {row[3] for row in rows(page, "runs")} == {"done", "done, excluded", "diverged"}
    assert "no answer yet" in page_of(tmp_path, exclude=["."]).text


def test_configurations_are_named_even_where_their_diversity_tells_them_apart(tmp_path, no_figures):
    for diversity, dim in [(2, 2), (8, 2), (4, 3), (16, 3), (32, 5)]:
        write_run(tmp_path, diversity / 40, M=diversity, D=dim)
    page = page_of(tmp_path)
    assert [row[0] for row in rows(page, "answer")] == ["D = 2", "D = 3", "M = 32, D = 5"]
    assert ["16", "3"] in [row[:2] for row in rows(page, "runs")]


def test_a_sweep_of_learning_rates_answers_at_the_best(tmp_path, no_figures):
    grid = "[grid]\nM = [4, 16]\nlearning_rate = [0.01, 0.02]"
    (tmp_path / "rates.toml").write_text(toml(best_of="learning_rate") + grid)
    sweep = tempdiv.read_sweep(tmp_path / "rates.toml")
    register(sweep, tmp_path)
    for name, config in sweep.runs.items():
        is_best = (config.task_diversity == 4) == (config.learning_rate == 0.01)
        share = {4: 0.4, 16: 0.6}[config.task_diversity] if is_best else 0.1
        folder = finish(RunFolder(tmp_path / name), config, share)
        files.write_json(folder.path / "final.json", {"validation_loss": 1 if is_best else 2})
    crossing = "8.0 (too few runs for an interval)"
    assert rows(page_of(tmp_path), "answer") == [["stationary", crossing, "4 to 16", "2"]]


def test_the_page_holds_its_figures_and_no_path_of_this_machine(tmp_path, my_parts, no_figures):
    shipped = registry.declared()
    tempdiv.load_plugins(my_parts)
    root = tmp_path / "study"
    for diversity in (2, 4):
        write_run(root, diversity / 5, **MINE | {"M": diversity})
    page = page_of(root)
    assert tmp_path.name not in str(page) and page.title.text == "study: results"
    assert all(x["href"].startswith("#") for x in page(href=True))
    held = [
        base64.b64decode(x["src"].removeprefix("data:image/png;base64,")) for x in page(src=True)
    ]
    assert sorted(held) == sorted(x.read_bytes() for x in root.glob("figures/*.png"))
    assert held[0].endswith(b"answer")

    commands = flags_in(page)
    assert {name: settings_of(*x) for name, x in commands.items()} == find_runs(root)
    assert all(words[:2] == ["--plugin", "my_parts.py"] for words in commands.values())
    registry.replace(shipped)
    assert page_of(root).text.count("A plugin is missing") == 2


def test_users_text_stays_text(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(tmp_path)
    np.save(f"{MARKUP}.npy", np.ones((5, 4)))
    for name, settings in [(MARKUP, {"tasks": f"{MARKUP}.npy"}), ("plain", {"M": 5})]:
        finish(RunFolder(Path(MARKUP, name)), tempdiv.configure(**settings), 0.3)
    page = page_of(MARKUP)
    assert not page(onerror=True) and page.h1.text == MARKUP
    assert f"tasks = {MARKUP}.npy" in [row[0] for row in rows(page, "answer")]
    assert {name: settings_of(*x) for name, x in flags_in(page).items()} == find_runs(MARKUP)


@pytest.mark.slow
def test_an_unchanged_page_is_left_alone_and_a_users_own_is_kept(tmp_path, no_figures):
    write_run(tmp_path, 0.3)
    *_, file = tempdiv.plot(tmp_path)
    written = file.stat().st_mtime_ns
    assert tempdiv.plot(tmp_path)[-1].stat().st_mtime_ns == written
    write_run(tmp_path, 0.3, seed=1)
    assert len(rows(page_of(tmp_path), "runs")) == 2

    (tmp_path / "earlier").mkdir()
    (tmp_path / "earlier/drawn.json").write_text("{}")
    for out in (tmp_path / "figures", tmp_path / "earlier"):
        (out / "index.html").write_text("mine")
        with pytest.raises(tempdiv.InputError, match=r"would replace .*index\.html"):
            tempdiv.plot(tmp_path, out)


@pytest.mark.slow
def test_a_runs_command_gives_its_own_settings(tmp_path):
    np.save(tmp_path / "pool.npy", np.ones((40, 4)))
    phases = [{"num_steps": 5, "R": 3}, {"num_steps": 7, "M": "inf"}]
    configs = [
        *(tempdiv.configure(preset) for preset in PRESETS),
        *(tempdiv.configure("authors", gamma=1 / 3, seed=seed) for seed in (0, 7, 42)),
        tempdiv.configure(
            "small-tails", clip_norm="none", shift=[-1, 2], M=4, R=10, moving_tasks=2
        ),
        tempdiv.configure("small-urn", R=1, pmc_window="10:20:5", keep_checkpoints="at:0,5"),
        tempdiv.configure(cycle_period=5, tasks=tmp_path / "pool.npy"),
        tempdiv.configure(train=False, shift=2),
        tempdiv.configure(R=30).extended(10**6),
        tempdiv.configure(phase=phases),
        tempdiv.configure(phase=phases).extended(20),
    ]
    assert [settings_of(*words) for words in repeating_flags(configs)] == configs
    (short,) = repeating_flags([tempdiv.configure("small-urn", M=4, R=100, seed=2)])
    assert " ".join(short) == "--preset small-urn --nonstat resample --R 100 --M 4 --seed 2"


def test_the_runs_of_earlier_releases_have_their_commands():
    fixtures = Path(__file__).parent.parent / "fixtures"
    runs = ["release/mala", "release/fresh", "release-d7132bd/phases", "release-dfbc01f/unclipped"]
    configs = [RunFolder(fixtures / run / "finished").config() for run in runs]
    for config, words in zip(configs, repeating_flags(configs), strict=True):
        assert settings_of(*words).given() == config.given()


# Added to a copy of the page, this does what a reader would, and leaves a record of what it saw.
READER = """<script>
addEventListener("load", async () => {
  const heading = (text) => [...document.querySelectorAll("th button")]
    .find((x) => x.textContent === text);
  const column = (text) => [...document.querySelectorAll("#runs tbody tr")]
    .filter((row) => row.checkVisibility())
    .map((row) => row.cells[heading(text).parentElement.cellIndex].innerText);
  const enter = (control, value) => {
    control.value = value;
    control.dispatchEvent(new Event("input", {bubbles: true}));
  };
  const seen = {title: document.title};
  for (const name of ["M", "Skill"]) {
    for (const way of ["up", "down"]) {
      heading(name).click();
      seen[`${name} ${way}`] = column(name);
    }
  }
  const menu = heading("M").nextElementSibling;
  seen.menu = [...menu.options].map((option) => option.text);
  enter(menu, [...menu.options].find((option) => option.text === "4").value);
  seen.chosen = column("M");
  enter(document.querySelector("input"), "Stationary memorises");
  seen.searched = column("Skill");
  seen.count = document.querySelector("output").value;
  seen.pictures = [...document.images].map((x) => [x.naturalWidth, +x.getAttribute("width")]);
  document.body.textContent = JSON.stringify(seen);
});
for (const image of document.images) image.loading = "eager";
</script>"""


@pytest.mark.slow
@pytest.mark.site
def test_in_a_browser_the_page_alone_shows_its_figures_and_sorts_and_filters(tmp_path):
    root = tmp_path / MARKUP
    for diversity, skills in {4: (-0.5, -0.1), 64: (0.9, 0.8), 16: (0.3, 0.7)}.items():
        write_run(root, 0.2, skill=skills[0], M=diversity)
        last = write_run(root, 0.2, skill=skills[1], M=diversity, R=100)
    last.write_status(Status("stopped", 10))
    mailed = tmp_path / "mailed.html"
    mailed.write_bytes(tempdiv.plot(root)[-1].read_bytes() + READER.encode())
    shutil.rmtree(root)

    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium requires it of root.
    words = ["chromium", "--headless", f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    shown = subprocess.check_output([*words, *offline, *as_root, mailed.as_uri()], timeout=300)
    seen = json.loads(BeautifulSoup(shown, "html.parser").body.text)

    pictures = seen.pop("pictures")
    assert pictures and all(decoded == declared > 0 for decoded, declared in pictures)
    assert seen == {
        "title": f"{MARKUP}: results",
        "M up": ["4", "4", "16", "16", "64", "64"],
        "M down": ["64", "64", "16", "16", "4", "4"],
        "Skill up": ["-0.50", "-0.10", "0.30", "0.80", "0.90", ""],
        "Skill down": ["0.90", "0.80", "0.30", "-0.10", "-0.50", ""],
        "menu": ["all", "4", "16", "64"],
        "chosen": ["4", "4"],
        "searched": ["-0.50"],
        "count": "1 of 6 runs",
    }


def test_there_is_no_threshold_where_some_runs_tasks_are_not_from_the_prior(
    tmp_path, no_figures, caplog, command
):
    for drift in [{"R": 100}, {}]:
        for diversity, share in [(4, 0.25), (8, 0.4), (32, 0.6)]:
            folder = write_run(tmp_path, share, M=diversity, **drift)
            if drift and diversity == 32:
                files.append_json(folder.metrics, folder.rows()[-1] | {"prior_misfit": 3.0})
    page = page_of(tmp_path)
    with_threshold, *others = rows(page, "answer")
    assert with_threshold[:2] == ["stationary", "16.0 (too few runs for an interval)"]
    assert [row[0] for row in others] == [f"M = {size}, R = 100" for size in (4, 8, 32)]
    assert "1 with tasks that are not from the prior" in page.text
    assert "M32_resample_R100/seed-0" in caplog.text and "no threshold" in caplog.text

    assert command("plot", tmp_path, "--x=R", "--y=threshold", "--out=asked")[0] == 0
    (file,) = tmp_path.glob("asked/*.csv")
    assert pd.read_csv(file)["threshold"].tolist() == [pytest.approx(16)]
