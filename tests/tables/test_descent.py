"""The tables of the study `descent`, on made-up runs whose exponents are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic import write_rows

import tempdiv
from tempdiv.store.folder import RunFolder, Status
from tempdiv.studies.descent.report import report
from tempdiv.studies.families import Asked
from tempdiv.tables.reading import read

EXPONENTS = [0.2, 0.3, 0.7]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The drift that a seed needs grows as a power of η, and doubles once ηt has passed 180."""
    root = tmp_path_factory.mktemp("descent")
    for name, config in tempdiv.read_sweep("descent").runs.items():
        rate, changes = config.learning_rate, (config.num_resamples - 1) / config.num_steps
        if config.seed >= len(EXPONENTS) or rate == 0.3:
            continue
        rows = []
        for step in range(50, 1801, 50):
            needed = 0.01 * (rate / 0.1) ** EXPONENTS[config.seed] * (2 if rate * step > 181 else 1)
            is_settled = rate * step > 91
            skill = 0.5 + 0.1 * np.log(changes / needed) if is_settled else 1
            rows.append({"step": step, "ood_skill": skill})
        folder = RunFolder(root / name)
        folder.write_config(config)
        folder.write_status(Status("done", config.num_steps))
        write_rows(folder.metrics, rows)
    return read([root], most_rows=np.inf)


def exponents(runs):
    (family,) = report(runs, Asked(("descent",), "small-urn"))
    products = dict(family.products)
    assert len(products["skill"]().axes) == 4
    return pd.DataFrame(products["exponents"]).set_index("compared_at")


def test_the_exponent_is_found_apart_from_the_effect_of_longer_training(runs):
    table = exponents(runs)
    expected = np.array([0.4, *stats.ttest_1samp(EXPONENTS, 0).confidence_interval()])
    for name, more in [("equal ηt", 0), ("equal steps", np.log(2) / np.log(9))]:
        found = table.loc[name, ["exponent", "low", "high"]]
        np.testing.assert_allclose(found, [expected + more] * 2, atol=1e-6)
    np.testing.assert_allclose(table.loc["equal ηt", "needed"], [0.01, 0.01 * 9**0.4])


def test_a_seed_that_never_passes_the_level_leaves_no_exponent(runs):
    is_too_slow = (runs["seed"] == 2) & (runs["num_resamples"] > 19)
    assert exponents(runs.where(~is_too_slow))["exponent"].isna().all()


def test_one_rate_gives_no_exponent(runs):
    assert exponents(runs.where(learning_rate=0.1))["exponent"].isna().all()
