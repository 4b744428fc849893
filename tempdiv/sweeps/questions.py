"""What `tempdiv threshold` is asked: some configurations, and how exact the answer must be."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tempdiv.analysis.measures import MEASURES, SCORE, Measure
from tempdiv.config import Config, ProblemSpec, registry
from tempdiv.config.fields import choose
from tempdiv.config.naming import folder_name, name_in
from tempdiv.config.precedence import parse_layer
from tempdiv.config.values import above, blaming, count
from tempdiv.errors import InputError
from tempdiv.plots.output import file_name
from tempdiv.store.configuring import with_changes
from tempdiv.store.header import seeds_in
from tempdiv.store.record import Record
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps.grid import simplified
from tempdiv.tables.axes import varied
from tempdiv.tables.choosing import Choice, as_words, pairs
from tempdiv.tables.runs import INCIDENTAL, Runs
from tempdiv.tables.settings import columns_of, drift_in_words
from tempdiv.tables.words import in_words
from tempdiv.thresholds.search import Search

_MOST_TASKS = 2**16
_MOST_CONFIGURATIONS = 1000


@dataclasses.dataclass(frozen=True)
class RunsOverM:
    """The runs that differ from `config` only in M and the seed. Its own are the first of each."""

    preset: str
    config: Config

    def __post_init__(self) -> None:
        config = self.config
        if not config.num_tasks:
            raise InputError(
                "M is inf, and a search needs a number of tasks to start from: give --M."
            )
        obstacles = {
            "--tasks, which fixes M": config.tasks,
            "a phase that has its own M": any("task_diversity" in x for x in config.phase or ()),
            "a folder of seeds in --init-from": config.init_from and seeds_in(config.init_from),
            "--train false": not config.train,
        }
        for what, is_there in obstacles.items():
            if is_there:
                raise InputError(f"A threshold is found by training at many M: leave out {what}.")

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The columns that all its runs have in common."""
        return _in_common(self.config)

    def has(self, record: Record | None) -> bool:
        return _in_common(record) == self.settings

    def run(self, root: Path, size: int, seed: int) -> tuple[str, Config]:
        """The folder that a sweep would give this run, and its settings."""
        config = with_changes(self.config, {"task_diversity": size, "seed": seed})
        return f"{name_in(root, folder_name(self.preset, config), config)}/seed-{seed}", config

    @functools.cached_property
    def objections(self) -> dict[int, str | None]:
        """For each M in steps of √2 from its own, why its other settings rule that out, or None."""
        start, unit = self.config.num_tasks, self.config.spec(ProblemSpec).unit(self.config)
        sizes = {unit * max(round(start / unit * 2 ** (x / 2)), 1) for x in range(-32, 33)}
        objections: dict[int, str | None] = {}
        for size in sorted(size for size in sizes if size <= max(start, _MOST_TASKS)):
            try:
                with_changes(self.config, {"task_diversity": size})
                objections[size] = None
            except InputError as error:
                objections[size] = str(error)
        return objections


@dataclasses.dataclass(frozen=True)
class Question:
    """`name` is that of its sweep. Each threshold is set against that of its control."""

    name: str
    configurations: list[RunsOverM]
    controls: list[int]
    measure: Measure
    within: float
    max_runs: int

    @classmethod
    def of(cls, sweep: Sweep, by: str, within: object, max_runs: object, versus: Choice) -> Self:
        """Of each run of `sweep`. With `versus`, its control has those settings changed."""
        if sweep.best_of or len(sweep.runs) > _MOST_CONFIGURATIONS:
            raise InputError(
                f"A search takes at most {_MOST_CONFIGURATIONS:,} configurations, and no best_of."
            )
        # A folder's name begins with its preset, which may differ among a file's grids.
        configurations = [
            RunsOverM(name.partition("_")[0], config) for name, config in sweep.runs.items()
        ]
        if len(_distinct(configurations)) < len(configurations):
            raise InputError(
                "The search chooses M and the seeds: leave out `seeds`, and any list of M."
            )
        controls = [
            _control(configuration, versus) if versus else configurations[0]
            for configuration in configurations
        ]
        paired = _distinct(
            [
                configuration
                for pair in zip(controls, configurations, strict=True)
                for configuration in pair
            ]
        )
        if versus and len(paired) == len(_distinct(controls)):
            raise InputError("--versus changes nothing: give a value that the runs do not have.")
        places = [configuration.settings for configuration in paired]
        control_of = {
            places.index(configuration.settings): places.index(control.settings)
            for configuration, control in zip(configurations, controls, strict=True)
        }

        measures = {measure.name: measure for measure in MEASURES}
        with blaming("--by", by):
            measure = measures[choose(by, measures)]
        with blaming("--within", within):
            factor = above(1, 100)(within)
        # Each question has a list of runs and a figure of its own.
        words = [f"threshold-{sweep.name}", *(f"versus-{word}" for word in as_words(versus))]
        return cls(
            file_name(words if measure == SCORE else [*words, measure.name]),
            paired,
            [control_of.get(place, place) for place in range(len(paired))],
            measure,
            factor,
            count("--max-runs", max_runs, 8, 10_000),
        )

    def search(self, configuration: RunsOverM) -> Search:
        sizes = [size for size, objection in configuration.objections.items() if not objection]
        return Search(sizes, configuration.config.num_tasks, self.within)

    def labels(self) -> list[str]:
        """Each configuration in words: its drift, and whatever else tells it from the others."""
        rows = [columns_of(configuration.config) for configuration in self.configurations]
        table = pd.DataFrame(rows).assign(run=range(len(rows)), drift=[*map(drift_in_words, rows)])
        settings = tuple(
            {name: None for configuration in self.configurations for name in configuration.settings}
        )
        names = varied(Runs(Path(), table, settings)) or ["drift"]
        return [
            ", ".join(in_words(name, row[name]) for name in names)
            for row in table.to_dict("records")
        ]


def _in_common(record: Record | None) -> dict[str, Any]:
    free = {"task_diversity", *INCIDENTAL, *registry.of_parts("metrics")}
    columns = columns_of(record).items()
    return {name: value for name, value in columns if name not in free and value is not None}


def _distinct(configurations: list[RunsOverM]) -> list[RunsOverM]:
    return list(
        {
            repr(sorted(configuration.settings.items())): configuration
            for configuration in configurations
        }.values()
    )


def _control(configuration: RunsOverM, versus: Choice) -> RunsOverM:
    changes = parse_layer({name.replace("-", "_"): x for name, x in pairs(versus, "--versus")})
    config = Config.of(configuration.config.given(), changes)
    return RunsOverM(configuration.preset, simplified(config))
