"""A model's local learning coefficient: what `tempdiv llc` measures."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any

import tempdiv
from tempdiv._common import text
from tempdiv._common.progress import OnProgress, ignore
from tempdiv.analysis import sampler
from tempdiv.config import setting
from tempdiv.config.values import above
from tempdiv.instruments.base import Instrument, Report, Series
from tempdiv.instruments.subject import Subject

if TYPE_CHECKING:
    import pandas as pd

    from tempdiv.analysis import Coefficient
    from tempdiv.instruments.base import Files
    from tempdiv.instruments.subject import Measurable

_DRIFT = "The tasks drift, so these weights are not at a minimum of their present loss."


def llc(
    run: Measurable,
    *,
    seed: int | str | None = None,
    on_progress: OnProgress = ignore,
    **settings: Any,
) -> Coefficient:
    """Estimate the local learning coefficient: how many parameters a model effectively uses.

    It is that of the training loss on the present tasks.

    Args:
        run: A checkpoint, or the path of one.
        seed: Decides the sampler's noise and batches. By default, the run's own seed does.
        on_progress: Is called with the sampler's steps that are done, and its steps in all.
        **settings: Those of `analysis.learning_coefficient`: `n_beta`, `step_size`,
            `localisation`, `chains`, `draws` and `burn_in`.

    Returns:
        An `analysis.Coefficient`, with the estimate as `mean` and `sem`, and the chains' `traces`.
        If they cannot be trusted, the estimate is NaN, and its `warnings` say why.

    Example:
        >>> estimate = tempdiv.llc("runs/first", chains=2, draws=20, burn_in=10)
        >>> estimate.traces.shape
        (2, 30)
    """
    return tempdiv.measure(run, "llc", seed=seed, on_progress=on_progress, **settings)


class LearningCoefficient(Instrument):
    """Estimate a model's local learning coefficient.

    That is how many parameters it effectively uses. Compare only estimates with the same settings.

    Example: tempdiv llc runs/first
    """

    name = "llc"
    needs = ("weights",)
    n_beta: float = setting("nβ, the weight of the loss.", sampler.N_BETA, parse=above(0, 1e9))
    step_size: float = setting("ε, the sampler's step.", sampler.STEP_SIZE, parse=above(0, 1))
    localisation: float = setting(
        "The strength of the pull back to the trained weights.",
        sampler.LOCALISATION,
        between=(0, 1e9),
    )
    chains: int = setting("Independent chains.", sampler.CHAINS, between=(2, 512))
    draws: int = setting("The steps of a chain that count.", sampler.DRAWS, between=(2, 10**6))
    burn_in: int = setting("The steps before those.", sampler.BURN_IN, between=(0, 10**6))

    def measure(self, subject: Subject, on_progress: OnProgress) -> Coefficient:
        import equinox as eqx

        from tempdiv.keys import Stream
        from tempdiv.training.batches import unseen_loss

        experiment = dataclasses.replace(subject.experiment, measuring=tempdiv.Measuring())
        return tempdiv.analysis.learning_coefficient(
            Stream.LEARNING_COEFFICIENT.key(subject.key),
            eqx.Partial(unseen_loss, experiment, subject.run_key, subject.tasks),
            subject.model,
            on_progress=on_progress,
            **self.model_dump(exclude={"seed"}),
        )

    def report(self, subject: Subject, result: Coefficient) -> Report:
        """There is no estimate from chains that cannot be trusted, and the `warnings` say why."""
        warnings = result.warnings
        estimate = {"llc": float(result.mean), "sem": float(result.sem)}
        if _is_drifting(subject):
            warnings.append(_DRIFT)
        return estimate | {"warnings": warnings, "settings": result.settings}

    def text(self, subject: Subject, report: Report) -> str:
        flags = " ".join(f"{text.as_flag(name)} {x:g}" for name, x in report["settings"].items())
        return text.blocks(
            text.table(["step", "llc", "sem"], [(subject.step, report["llc"], report["sem"])]),
            f"Compare it only with others at {flags}.",
        )

    def files(self, subject: Subject, result: Coefficient) -> Files:
        from tempdiv.plots.development import traces_figure

        picture = traces_figure(result, f"After {subject.step:,} steps")
        report = {"step": subject.step} | self.report(subject, result)
        return {"picture": picture, "table": _table([report])}

    def series_files(self, series: Series) -> Files:
        from tempdiv.plots.development import coefficient_figure

        picture = coefficient_figure(series.results)
        return {"picture": picture, "table": _table(series.reports)}

    def has_failed(self, report: Report) -> bool:
        return any("diverged" in warning for warning in report["warnings"])


def _table(reports: list[Report]) -> pd.DataFrame:
    """With the warnings and the settings, since an estimate means nothing without those."""
    import pandas as pd

    rows = [x | {"warnings": " ".join(x["warnings"])} | x["settings"] for x in reports]
    return pd.DataFrame(rows).drop(columns="settings")


def _is_drifting(subject: Subject) -> bool:
    """Whether the tasks move, or may."""
    schedule = subject.experiment.schedule
    return bool(schedule.num_tasks and schedule.diversity(2**24) != schedule.num_tasks)
