"""What `tempdiv threshold` is asked: some configurations, and how exact the answer must be."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Self

import pandas as pd

from tempdiv.analysis.measures import MEASURES, SCORE, Measure
from tempdiv.config import Config, ProblemSpec, registry
from tempdiv.config.fields import choose
from tempdiv.config.general import CHANGEABLE
from tempdiv.config.naming import folder_name, name_in
from tempdiv.config.precedence import parse_layer
from tempdiv.config.values import above, blaming, count
from tempdiv.errors import InputError, suggest
from tempdiv.plots.output import file_name
from tempdiv.store.header import seeds_in
from tempdiv.store.record import Record
from tempdiv.store.sweeps import Sweep
from tempdiv.sweeps.grid import simplified
from tempdiv.tables.axes import varied
from tempdiv.tables.choosing import Choice, as_words, pairs
from tempdiv.tables.runs import INCIDENTAL, Runs
from tempdiv.tables.settings import columns_of, drift_in_words
from tempdiv.tables.words import as_text, full_name, in_words, short_name, symbol
from tempdiv.thresholds.search import Search

_M = "task_diversity"
# How far a search goes from its start. More steps or a wider model cost far more than more tasks.
_DOUBLINGS_OF_M, _DOUBLINGS = 16, 5
_MOST_CONFIGURATIONS = 1000


@dataclasses.dataclass(frozen=True)
class SearchedRuns:
    """The runs that differ from `config` only in the seed and in the setting that it is `over`.

    Its own values of those two are the first that a search takes.
    """

    preset: str
    config: Config
    over: str = _M

    def __post_init__(self) -> None:
        config, name = self.config, registry.flag(self.over)
        if not isinstance(self.start, int | float) or self.start <= 0:
            raise InputError(
                f"{name} is {as_text(self.start)}, and a search starts from a positive number: "
                f"give --{short_name(self.over).replace('_', '-')} one."
            )
        obstacles = {
            "--tasks, which fixes M": config.tasks and self.over == _M,
            f"a phase that has its own {name}": any(self.over in x for x in config.phase or ()),
            "a folder of seeds in --init-from": config.init_from and seeds_in(config.init_from),
            "--train false": not config.train,
        }
        for what, is_there in obstacles.items():
            if is_there:
                raise InputError(f"A search trains at many {symbol(self.over)}: leave out {what}.")

    @property
    def start(self) -> Any:
        return getattr(self.config, self.over)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The columns that all its runs have in common."""
        return _in_common(self.config, self.over)

    def has(self, record: Record | None) -> bool:
        return _in_common(record, self.over) == self.settings

    def run(self, root: Path, value: float, seed: int) -> tuple[str, Config]:
        """The folder that a sweep would give this run, and its settings."""
        config = self._with({self.over: value, "seed": seed})
        return f"{name_in(root, folder_name(self.preset, config), config)}/seed-{seed}", config

    @functools.cached_property
    def objections(self) -> dict[float, str | None]:
        """For each value in steps of √2 from its own, why it is ruled out, or None if it is not."""
        objections: dict[float, str | None] = {}
        for value in sorted(self._values()):
            try:
                is_kept = self.has(self._with({self.over: value}))
                objections[value] = None if is_kept else "It would be another configuration."
            except InputError as error:
                objections[value] = str(error)
        return objections

    def _values(self) -> set[float]:
        reach = 2 * (_DOUBLINGS_OF_M if self.over == _M else _DOUBLINGS)
        values = [self.start * 2 ** (power / 2) for power in range(-reach, reach + 1)]
        if isinstance(self.start, float):
            return {float(f"{value:.3g}") for value in values}
        if self.over != _M:
            return {max(round(value), 1) for value in values}
        unit = self.config.spec(ProblemSpec).unit(self.config)
        sizes = {unit * max(round(value / unit), 1) for value in values}
        return {size for size in sizes if size <= max(self.start, 2**_DOUBLINGS_OF_M)}

    def _with(self, changes: dict[str, Any]) -> Config:
        return Config.of(self.config.given(), parse_layer(changes))


@dataclasses.dataclass(frozen=True)
class Question:
    """`name` is that of its sweep. Each threshold is set against that of its control."""

    name: str
    configurations: list[SearchedRuns]
    controls: list[int]
    measure: Measure
    within: float
    max_runs: int

    @classmethod
    def of(
        cls, sweep: Sweep, over: str, by: str, within: object, max_runs: object, versus: Choice
    ) -> Self:
        """Of each run of `sweep`. With `versus`, its control has those settings changed."""
        if sweep.best_of or len(sweep.runs) > _MOST_CONFIGURATIONS:
            raise InputError(
                f"A search takes at most {_MOST_CONFIGURATIONS:,} configurations, and no best_of."
            )
        # A folder's name begins with its preset, which may differ among a file's grids.
        over = setting_named(over)
        configurations = [
            SearchedRuns(name.partition("_")[0], _with_setting(config, over), over)
            for name, config in sweep.runs.items()
        ]
        if len(_distinct(configurations)) < len(configurations):
            raise InputError(
                f"The search chooses {symbol(over)} and the seeds: leave out `seeds`, and any list "
                f"of {symbol(over)}."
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
        if over != _M:
            words.append(f"over-{short_name(over)}")
        return cls(
            file_name(words if measure == SCORE else [*words, measure.name]),
            paired,
            [control_of.get(place, place) for place in range(len(paired))],
            measure,
            factor,
            count("--max-runs", max_runs, 8, 10_000),
        )

    @property
    def over(self) -> str:
        return self.configurations[0].over

    def search(self, configuration: SearchedRuns) -> Search:
        sizes = [size for size, objection in configuration.objections.items() if not objection]
        return Search(sizes, configuration.start, self.within)

    def labels(self) -> list[str]:
        """Each configuration in words: its drift, and whatever else tells it from the others."""
        rows = [columns_of(configuration.config) for configuration in self.configurations]
        table = pd.DataFrame(rows).assign(run=range(len(rows)), drift=[*map(drift_in_words, rows)])
        settings = tuple(
            {name: None for configuration in self.configurations for name in configuration.settings}
        )
        is_over_drift = self.over in registry.of_drift()
        names = varied(Runs(Path(), table, settings), along=self.over)
        names = names or [_M if is_over_drift else "drift"]
        return [
            ", ".join(in_words(name, row[name]) for name in names)
            for row in table.to_dict("records")
        ]


def setting_named(typed: str) -> str:
    """The full name of the setting that `--over` gives."""
    numeric = [
        name
        for name, setting in registry.settings().items()
        if {int, float} & set(setting.types) and name not in {*CHANGEABLE, *INCIDENTAL}
    ]
    if (name := full_name(str(typed), numeric)) not in numeric:
        hint = suggest(name, [*numeric, *map(short_name, numeric)], "Give one such as M or R.")
        raise InputError(f"--over is {typed}, which is no numeric setting of training. {hint}")
    return name


def _with_setting(config: Config, name: str) -> Config:
    """If a run lacks the setting, as a stationary one lacks R, a search starts at its default."""
    default = registry.settings()[name].default
    if getattr(config, name) is None and default is not None:
        return Config.of(config.given(), {name: default})
    return config


def _in_common(record: Record | None, over: str) -> dict[str, Any]:
    free = {over, *INCIDENTAL, *registry.of_parts("metrics")}
    columns = columns_of(record).items()
    return {name: value for name, value in columns if name not in free and value is not None}


def _distinct(configurations: list[SearchedRuns]) -> list[SearchedRuns]:
    return list(
        {
            repr(sorted(configuration.settings.items())): configuration
            for configuration in configurations
        }.values()
    )


def _control(configuration: SearchedRuns, versus: Choice) -> SearchedRuns:
    changes = parse_layer({name.replace("-", "_"): x for name, x in pairs(versus, "--versus")})
    config = Config.of(configuration.config.given(), changes)
    return dataclasses.replace(configuration, config=simplified(config))
