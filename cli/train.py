"""`tempdiv train`."""

import collections
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tempdiv.runs import signals
from tempdiv.runs.config import SYMBOLS, Config
from tempdiv.runs.layers import (
    PART_DEFAULTS,
    PRESETS,
    Layer,
    configure,
    preset_name,
    read_toml,
    resolve,
)
from tempdiv.runs.naming import folder_name

from .output import (
    AsJson,
    in_words,
    print_json,
    print_metrics,
    print_table,
    suggest,
    warn,
    window_in_words,
)
from .progress import show_progress

if TYPE_CHECKING:
    from tempdiv.runs.driver import Outcome


def train(
    preset: Annotated[
        str | None,
        typer.Option(help=f"One of {', '.join(PRESETS)}.", show_default="small", metavar="NAME"),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            help="Settings over the preset's, keyed as the flags are.", metavar="FILE.toml"
        ),
    ] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            help="Train this many seeds, from --seed up, into OUT/seed-N.", metavar="COUNT"
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="The run's folder.", show_default="named from the settings, in runs/"),
    ] = None,
    force_restart: Annotated[
        bool, typer.Option("--force-restart", help="Discard the run in OUT and start over.")
    ] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Train a transformer, or resume its training.

    Flags win over --config, which wins over the preset. The defaults shown are those of small.
    """
    from tempdiv.runs.seeds import place_seeds

    stored = read_toml(config) if config else {}
    stored_preset, stored_seeds = stored.pop("preset", None), stored.pop("seeds", None)
    preset, seeds = preset or stored_preset, stored_seeds if seeds is None else seeds
    settings = resolve(preset, Layer.parse(stored, config, ["preset", "seeds"]), Layer.parse(flags))
    if out is None:
        suffix = f"_seed{settings.seed}" if seeds is None else ""
        out = Path("runs", folder_name(preset_name(preset), settings) + suffix)
    place_seeds(settings, out, seeds, force_restart)

    with signals.deferred(), show_progress() as progress:
        from tempdiv import run, use_all_cores

        use_all_cores()
        outcomes = run(
            settings, out, seeds=seeds, force_restart=force_restart, on_progress=progress
        )

    if not any(x.trained or x.status.state == "diverged" for x in outcomes):
        warn(f"{out} has already finished. Add --force-restart to train it again.")
    reports = [_report(x, settings) for x in outcomes]
    if as_json:
        print_json(reports[0] if seeds is None else {"folder": str(out), "runs": reports})
    elif done := [x for x in reports if x["state"] == "done"]:
        _print(done, settings, out, several=seeds is not None)
    diverged = [x for x in outcomes if x.status.state == "diverged"]
    for x in diverged:
        warn(
            f"Seed {x.seed} diverged: {x.status.message}. {x.folder / 'ckpt.eqx'} keeps step "
            f"{x.status.step:,}. Try a lower --learning-rate."
        )
    raise typer.Exit(1 if diverged else 0)


def _report(outcome: "Outcome", config: Config) -> dict[str, Any]:
    from tempdiv.analysis import reading

    return outcome.metrics | {
        "seed": outcome.seed,
        "state": outcome.status.state,
        "reading": reading(outcome.metrics, config.task_dim),
        "checkpoint": str(outcome.folder / "ckpt.eqx"),
    }


def _print(reports: list[dict[str, Any]], config: Config, out: Path, several: bool) -> None:
    first = reports[0]
    if several:
        names = ["id_mse", "ood_mse", "ood_delta_dmmse", "ood_delta_ridge", "ood_ridge_share"]
        names = [name for name in ["seed", *names, "reading"] if name in first]
        print_table(names, [[x[name] for name in names] for x in reports])
        print()
        for words, number in collections.Counter(
            in_words(x["reading"], x) for x in reports
        ).items():
            print(f"{number} of {len(reports)} seeds:", words)
        print("Checkpoints:", out / "seed-*" / "ckpt.eqx")
    else:
        print_metrics(first)
        if shifts := first.get("shifts"):
            names = ["mse_best", "mse_mean", "mse_last"]
            print()
            print_table(
                ["shift", *names], [(f"{x['shift']:g}", *map(x.get, names)) for x in shifts]
            )
        if memory := first.get("memory"):
            print("\n" + window_in_words(memory))
        print(f"\n{in_words(first['reading'], first)}\nCheckpoint: {first['checkpoint']}")
    has_rollouts = config.process == "regression" and config.head_type != "point"
    if not has_rollouts or config.num_examples < config.task_dim + 2:
        suggest("plot", out)
    else:
        suggest("pmc", first["checkpoint"])


def _setting_flags() -> list[inspect.Parameter]:
    """A flag for each setting. Values stay text, for the library to check."""
    defaults = configure().model_dump() | PART_DEFAULTS | {"pmc_length": "K"}
    flags = []
    for name, field in Config.model_fields.items():
        option = typer.Option(
            "--" + name.replace("_", "-"),
            *(f"--{symbol}" for symbol, long in SYMBOLS.items() if long == name),
            help=field.description,
            show_default=str(defaults[name]).replace("None", "none"),
            metavar="VALUE",
        )
        kind, annotation = inspect.Parameter.KEYWORD_ONLY, Annotated[str | None, option]
        flags.append(inspect.Parameter(name, kind, default=None, annotation=annotation))
    return flags


*_own_flags, _ = inspect.signature(train).parameters.values()
train.__signature__ = inspect.Signature([*_own_flags, *_setting_flags()])  # pyright: ignore[reportFunctionMemberAccess]
