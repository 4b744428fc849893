"""The flags of the first paper's own scripts, as tempdiv's. `--help` does not list them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv._common.text import as_flag, warn
from tempdiv.errors import InputError

if TYPE_CHECKING:
    from tempdiv.config import Config

_RENAMED = {
    "energy_distance_period": "pmc_period",
    "energy_n_samples": "pmc_rollouts",
    "snapshot_period": "pmc_period",
    "num_pr_samples": "pmc_rollouts",
    "pr_generation_steps": "pmc_length",
}
_DENSE = ["dense_step_start", "dense_step_end", "dense_snapshot_period", "dense_snapshot_window"]
_VALUES = [*_RENAMED, *_DENSE, "run_name", "output_root"]
_SWITCHES = ["lr_warmup", "compute_energy_distance", "final_checkpoint"]


def flags() -> dict[str, Any]:
    def hidden(kind: Any, declaration: str) -> Any:
        return Annotated[kind, typer.Option(declaration, hidden=True)]

    options = {name: hidden(str | None, as_flag(name)) for name in _VALUES}
    for name in _SWITCHES:
        options[name] = hidden(bool | None, f"{as_flag(name)}/{as_flag('no_' + name)}")
    options["no_force_restart"] = hidden(bool | None, "--no-force-restart")
    return options


def translate(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The flags as tempdiv's settings, and those of the scripts' that were given."""
    ours = {
        name: value for name, value in given.items() if value is not None and name not in flags()
    }
    theirs = {name: given[name] for name in flags() if given.get(name) is not None}

    def put(name: str, value: Any, source: str) -> None:
        if name in ours:
            raise InputError(
                f"{as_flag(source)} sets {as_flag(name)}, which is given too: keep one."
            )
        ours[name] = value

    if theirs.get("compute_energy_distance"):
        theirs.setdefault("energy_distance_period", 800)
    elif "compute_energy_distance" in theirs:
        put("pmc_period", 0, "no_compute_energy_distance")
    for name in theirs.keys() & _RENAMED.keys():
        if name.startswith("energy") and not theirs.get("compute_energy_distance"):
            raise InputError(f"{as_flag(name)} needs --compute-energy-distance: add that.")
        put(_RENAMED[name], theirs[name], name)
    if "lr_warmup" in theirs:
        put("warmup_fraction", 0.1 if theirs["lr_warmup"] else 0.0, "lr_warmup")
    if theirs.get("final_checkpoint") is False:
        warn("tempdiv keeps the final checkpoint all the same, since it marks the run as done.")

    # In the scripts, 0 turns a kind of drift off.
    if ours.keys() >= {"num_resamples", "mala_step_size"}:
        if _is_zero(ours["num_resamples"]):
            del ours["num_resamples"]
        elif _is_zero(ours["mala_step_size"]):
            del ours["mala_step_size"]
    return ours, theirs


def dense_window(theirs: dict[str, Any], config: "Config") -> dict[str, Any]:
    """The setting for the dense snapshots, if any are asked for."""
    from tempdiv.config.values import count

    start, end, period, width = map(theirs.get, _DENSE)
    if not theirs.keys() & _DENSE:
        return {}
    if period and start and end and not width:
        return {"pmc_window": f"{start}:{end}:{period}"}
    if period and not (start or end):
        is_resampled = config.nonstat == "equispaced" and config.num_resamples > 1
        if is_resampled:
            last = count("--dense-snapshot-window", width or 2048, 1, 2**24) - 1
            return {"pmc_window": f"0:{last}:{period}:{config.num_resamples}"}
    raise InputError(
        "Dense snapshots need --dense-snapshot-period, and either --dense-step-start and "
        "--dense-step-end, or resampling at equal intervals."
    )


def folder(theirs: dict[str, Any], out: Path | None, name: str) -> Path:
    """The run's folder, where `name` is the one that its settings give."""
    if out and (clash := theirs.keys() & {"run_name", "output_root"}):
        raise InputError(f"{as_flag(min(clash))} and the run's folder are both given: keep one.")
    return out or Path(theirs.get("output_root", "runs"), theirs.get("run_name") or name)


def _is_zero(text: str) -> bool:
    return "0" in text and not text.strip("0.")
