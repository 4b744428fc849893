"""Stores `tests/fixtures/release-fbcd5b4`. Run it in that folder, with that release installed."""

from pathlib import Path

from release.store import TINY, stop_half_way, tidy

import tempdiv

RUNS = {
    "classes": {"preset": "small-classes", "M": 8, "V": 2, "R": 5},
    "zipf": {"preset": "small-classes", "M": 8, "V": 2, "zipf": 1},
    "sgd": {"optimiser": "sgd", "learning_rate": 0.01, "gamma": 0.1},
}
SEARCH = {name: x for name, x in TINY.items() if name != "D"} | {"preset": "small-urn", "R": 5}


def recipe(name):
    return tempdiv.configure(**TINY | RUNS[name])


def main():
    tempdiv.use_all_cores()
    for name in RUNS:
        stop_half_way(recipe(name), f"{name}/half")
        tempdiv.run(recipe(name), f"{name}/finished")
    tempdiv.threshold(**SEARCH, max_runs=8, out="search", workers=1)
    for picture in ["png", "pdf"]:
        (path,) = Path("search/figures").glob(f"*.{picture}")
        path.unlink()
    tidy()


if __name__ == "__main__":
    main()
