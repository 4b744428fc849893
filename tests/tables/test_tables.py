"""On made-up runs whose thresholds and faults are known."""

import json

import numpy as np
import pandas as pd
import pytest
from synthetic import write_rows

import tempdiv
from tempdiv.store import files
from tempdiv.store.folder import RunFolder, Status
from tempdiv.studies import families
from tempdiv.studies.transition.figures import by_rate
from tempdiv.sweeps.folder import register
from tempdiv.tables.reading import read

THRESHOLDS = {0.0: 12, 0.01: 3}
SKILL_TAKES = 1.1  # Times as many tasks as the share does.
SPIKED, LOST = "small_M16_stationary_D1/seed-1", "small_M2_mala_gamma1.0_D1"
GRID = """
D = 1
pmc_period = 1000
seeds = 3
[grid]
M = [2, 4, 8, 16]
gamma = [0, 0.01, 1]
"""


def made_up_row(config, step, rng):
    threshold = THRESHOLDS.get(config.mala_step_size or 0.0, 1)
    share = 0.5 + 0.1 * np.log2(config.num_tasks / threshold) + 0.01 * (config.seed - 1)
    side = {"mse": np.exp(0.01 * rng.normal()), "mse_dmmse": 0.4, "mse_ridge": 0.8, "gap": 0.2}
    side |= {"ridge_share": share, "delta_dmmse": 0.1, "delta_ridge": 0.1, "off_line": 0.01}
    side["skill"] = share + 0.25 - 0.1 * np.log2(SKILL_TAKES)
    row = {f"{prefix}_{name}": x for prefix in ("id", "ood") for name, x in side.items()}
    return row | {"step": step, "train_loss": 1, "energy_to_prior": 0.1, "energy_to_tasks": 0.2}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The fastest drift has only begun: at M = 2, where it is like neither reference."""
    root, rng = tmp_path_factory.mktemp("sweep"), np.random.default_rng(0)
    (root / "grid.toml").write_text(GRID)
    sweep = tempdiv.read_sweep(root / "grid.toml")
    register(sweep, root)
    for name, config in sweep.runs.items():
        if config.mala_step_size == 1 and not name.startswith(LOST):
            continue
        rows = [made_up_row(config, step, rng) for step in range(1000, 12_001, 1000)]
        rows[9]["id_mse"] *= 5 if name == SPIKED else 1
        if name.startswith(LOST):
            rows = [row | {"id_off_line": 9, "ood_skill": 0.1} for row in rows]
        folder = RunFolder(root / name)
        folder.write_config(config)
        folder.write_status(Status("done", 12_000))
        write_rows(folder.metrics, rows)
        with files.replacing(folder.snapshot(12_000)) as file:
            np.savez(file, step=12_000, samples=rng.normal(size=(50, 1)), tasks=np.ones((1, 1)))
    return root


def test_results_has_a_row_for_every_run_and_flags_the_faulty(root):
    table = tempdiv.results(root).set_index("run")
    assert table["state"].value_counts().to_dict() == {"done": 27, "pending": 9}
    assert table["flag"].dropna().to_dict() == {SPIKED: "spike"}
    assert list(table.index[~table["converged"]]) == [f"{LOST}/seed-{i}" for i in range(3)]


def test_means_errors_and_thresholds_are_those_built_in(root):
    ((kind, _, family),) = families.by_drift(read([root]))
    summary = families.summary(family, ["ood_ridge_share"])
    assert (kind, set(summary["seeds"])) == ("mala", {3})
    sound, lost = summary[summary["converged"]], summary[~summary["converged"]]
    np.testing.assert_allclose(sound["ood_ridge_share_sem"], 0.01 / 3**0.5)
    assert lost["ood_ridge_share"].tolist() == [pytest.approx(0.6)]

    found = by_rate(family).set_index("rate")
    for drift, at in THRESHOLDS.items():
        row = found.loc[drift]
        assert row["share_threshold"] == pytest.approx(at, 0.01)
        assert row["threshold"] == pytest.approx(at * SKILL_TAKES, 0.02)  # The score has a kink.
        assert row["skill_threshold"] == pytest.approx(at * SKILL_TAKES, 0.01)
        assert at / 1.5 < row["share_low"] < at / 1.05 and at * 1.05 < row["share_high"] < at * 1.5
    assert found.loc[1, ["threshold", "skill_threshold"]].tolist() == [np.inf, np.inf]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "note", "seeds"),
    [
        ([], "1 flagged and kept", 3),
        pytest.param(["--exclude=flagged"], "1 excluded", 2, marks=pytest.mark.slow),
    ],
)
def test_plot_draws_an_unfinished_sweep_and_says_what_it_left_out(
    command, root, figures, words, note, seeds
):
    status, output, _ = command("plot", root, "--out=figures", "--json", *words)
    assert status == 0
    for name in ["transition", "threshold", "instability", "tracking-energy", "histograms-M2"]:
        assert f"figures/grid_mala_{name}.pdf" in json.loads(output)["files"]
        assert (
            f"36 runs in all, {note}, 9 unfinished" in figures[f"grid_mala_{name}"].get_suptitle()
        )
    assert len(pd.read_csv("figures/results.csv")) == 36
    summary = pd.read_csv("figures/grid_mala_summary.csv").set_index(["drift", "task_diversity"])
    assert summary.loc[(0, 16), "seeds"] == seeds

    stationary = figures["grid_mala_threshold"].axes[4].lines[0]  # Of the shares.
    expected = 0.5 + 0.1 * np.log2(np.array([2, 4, 8, 16]) / 12)
    np.testing.assert_allclose(stationary.get_ydata(), expected)


@pytest.mark.parametrize("is_path", [False, True])
def test_a_run_is_excluded_by_its_name_or_its_path(root, is_path):
    name = str(root / SPIKED) if is_path else SPIKED
    figure = tempdiv.figure(root, x="M", hue="gamma", exclude=[name])
    assert "36 runs in all, 1 excluded" in figure.get_suptitle()


def test_an_unknown_run_cannot_be_excluded(command, root):
    status, _, errors = command("plot", root, "--out=figures", "--exclude=flaged")
    assert status == 2
    assert "Did you mean flagged?" in errors
