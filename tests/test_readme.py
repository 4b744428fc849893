"""The README's findings are those of the committed tables."""

import re
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent
README = " ".join((ROOT / "README.md").read_text().split())


def table(name):
    return pd.read_csv(ROOT / f"docs/tables/{name}.csv")


def thresholds(name, rows="drift == drift", by=()):
    """Those of stationary runs, and those with R = 100."""
    found = table(name).query(rows).set_index(["drift", *by])["threshold"]
    return found["stationary"], found["R = 100"]


def error_at_shift_4(name, prior):
    rows = table(name).query(f"{prior} and shift == 4 and predictor == 'model'")
    return rows.loc[rows["reweight"].isna(), "mse_last"].item()


def fall(name, rows):
    return "from {:.0f} to {:.0f}".format(*thresholds(name, rows))


def test_every_number_among_the_headlines_is_a_setting_or_comes_from_a_table():
    still, drifting = thresholds(
        "architecture_thresholds", "mixer != 'softmax'", by=("process", "mixer")
    )
    on_cpu, on_gpu = (table(name)["ratio"] for name in ("pytorch", "pytorch_h100"))
    gaussian, heavy = (error_at_shift_4("tails_nu_errors", x) for x in ("nu > 1e9", "nu == 3"))
    over_time = table("time_thresholds").query("process == 'urn' and optimiser == 'adam'")
    rise, drop = (
        over_time[over_time["drift"] == drift]["threshold"].iloc[[0, -1]]
        for drift in ("stationary", "R = 1601")
    )
    findings = [
        "steps {:,} and {:,}".format(*over_time["step"].agg(["min", "max"])),
        "rises from {:.0f} to {:.0f}".format(*rise),
        "falls from {:.0f} to {:.0f}".format(*drop),
        fall("thresholds", "process == 'regression'") + " in regression",
        fall("thresholds", "process == 'urn'") + " on urns",
        fall("thresholds", "process == 'markov'") + " on Markov chains",
        fall("thresholds", "process == 'classes'") + " in classification",
        f"a factor of {(still / drifting).min():.1f} to {(still / drifting).max():.1f}",
        f"Gaussian tasks has a squared error of {gaussian:.1f}",
        f"Student distribution has {heavy:.1f}",
        f"still, at {error_at_shift_4('tails_prior_std_errors', 'prior_std == 2'):.1f}",
        f"step is {on_cpu.min():.1f} to {on_cpu.max():.1f} times as fast",
        f"H100 GPU, it is only {on_gpu.min():.1f} to {on_gpu.max():.1f} times as fast",
    ]
    settings = ["width 32", "R = 100", "shifted by 4", "(2026)"]

    headlines = README.partition("## Headlines")[2].partition("## ")[0]
    for phrase in [*findings, *settings]:
        assert phrase in headlines
        headlines = headlines.replace(phrase, "")
    assert not re.findall(r"\d+", headlines)


def test_drift_needs_from_about_a_third_of_the_tasks_to_a_tenth():
    still, drifting = thresholds("thresholds", by=("process",))
    assert "from a third as many to a tenth" in README
    assert (round((still / drifting).min()), round((still / drifting).max())) == (3, 10)
