"""`tempdiv train`."""

import collections
import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv.runs import signals

from .output import (
    AsJson,
    in_words,
    offering,
    print_json,
    print_metrics,
    print_table,
    suggest,
    warn,
    window_in_words,
)
from .progress import show_progress

if TYPE_CHECKING:
    from tempdiv.config import Config
    from tempdiv.problems import Problem
    from tempdiv.runs.driver import Outcome


def train(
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
    **settings: Any,
) -> None:
    """Train a transformer, or resume its training.

    Flags win over --config, which wins over the preset. The defaults shown are those of small.
    """
    from tempdiv.config.naming import folder_name
    from tempdiv.config.precedence import parse_layer, preset_name, read_toml
    from tempdiv.runs.configuring import resolve
    from tempdiv.runs.seeds import place_seeds

    preset = settings.pop("preset")
    stored = read_toml(config) if config else {}
    stored_preset, stored_seeds = stored.pop("preset", None), stored.pop("seeds", None)
    preset, seeds = preset or stored_preset, stored_seeds if seeds is None else seeds
    chosen = resolve(
        preset, parse_layer(stored, config, ["preset", "seeds"]), parse_layer(settings)
    )
    if out is None:
        suffix = f"_seed{chosen.seed}" if seeds is None else ""
        out = Path("runs", folder_name(preset_name(preset), chosen) + suffix)
    place_seeds(chosen, out, seeds, force_restart)

    loss = collections.deque([""], maxlen=1)
    with signals.deferred(), show_progress(note=lambda: loss[0]) as progress:
        from tempdiv.config.build import build

        tempdiv.use_all_cores()
        announce = functools.cache(lambda: warn(f"Training on {_devices(chosen)}."))
        outcomes = tempdiv.run(
            chosen,
            out,
            seeds=seeds,
            force_restart=force_restart,
            on_progress=lambda done, total: announce() or progress(done, total),
            on_loss=lambda x: loss.append(f", loss {x:.3g}"),
        )

    if not any(x.trained or x.status.state == "diverged" for x in outcomes):
        warn(f"{out} has already finished. Add --force-restart to train it again.")
    problem = build(chosen).posed
    reports = [_report(x, problem) for x in outcomes]
    if as_json:
        print_json(reports[0] if seeds is None else {"folder": str(out), "runs": reports})
    elif done := [x for x in reports if x["state"] == "done"]:
        _print(done, chosen, problem, out, several=seeds is not None)
    for x in (x for x in outcomes if x.status.state == "done" and x.status.message):
        warn(f"Seed {x.seed}: {x.status.message}")
    diverged = [x for x in outcomes if x.status.state == "diverged"]
    for x in diverged:
        warn(
            f"Seed {x.seed} diverged: {x.status.message}. {x.folder / 'ckpt.eqx'} keeps step "
            f"{x.status.step:,}. Try a lower --learning-rate."
        )
    raise typer.Exit(1 if diverged else 0)


def _devices(config: "Config") -> str:
    from tempdiv.hardware import Hardware

    return f"{Hardware.here()}, in {tempdiv.devices.arithmetic(config.precision or 'fp32')}"


def _report(outcome: "Outcome", problem: "Problem") -> dict[str, Any]:
    from tempdiv.analysis import reading

    return outcome.metrics | {
        "seed": outcome.seed,
        "state": outcome.status.state,
        "reading": reading(outcome.metrics, problem.scale, problem.roles),
        "checkpoint": str(outcome.folder / "ckpt.eqx"),
    }


def _print(
    reports: list[dict[str, Any]], config: "Config", problem: "Problem", out: Path, several: bool
) -> None:
    first, roles, extras = (
        reports[0],
        problem.roles,
        [x.replace("-", "_") for x in config.metrics or ()],
    )
    if not config.train:
        columns = ["renyi", "leading_term", "risk"]
        rows = [
            (x["seed"], f"{y['shift']:g}", *(y[z][-1] for z in columns))
            for x in reports
            for y in x["posterior"]
        ]
        print(f"The exact posterior after {config.num_examples} examples:")
        print_table(["seed", "shift", *columns], rows)
    elif several:
        names = [
            "id_mse",
            "ood_mse",
            *(f"ood_delta_{x}" for x in roles),
            f"ood_{roles.share}",
            *extras,
        ]
        names = [name for name in ["seed", *names, "reading"] if name in first]
        print_table(names, [[x[name] for name in names] for x in reports])
        print()
        for words, number in collections.Counter(
            in_words(x["reading"], x, problem) for x in reports
        ).items():
            print(f"{number} of {len(reports)} seeds:", words)
        print("Checkpoints:", out / "seed-*" / "ckpt.eqx")
    else:
        print_metrics(first, roles, extras)
        if shifts := first.get("shifts"):
            names = ["mse_best", "mse_mean", "mse_last"]
            print()
            print_table(
                ["shift", *names], [(f"{x['shift']:g}", *map(x.get, names)) for x in shifts]
            )
        if memory := first.get("memory"):
            print("\n" + window_in_words(memory, roles))
        print(f"\n{in_words(first['reading'], first, problem)}\nCheckpoint: {first['checkpoint']}")
    has_rollouts = (
        config.train
        and problem.has("estimate_task")
        and config.spec(tempdiv.config.HeadSpec).samples
    )
    if not has_rollouts or config.num_examples < problem.process.dim + 2:
        suggest("plot", out)
    else:
        suggest("pmc", first["checkpoint"])


def flags() -> dict[str, Any]:
    """--preset, and a flag for each setting. Values stay text, for the library to check."""
    from tempdiv.config import registry
    from tempdiv.config.precedence import PRESETS, read_toml

    option = typer.Option(
        help=f"One of {', '.join(PRESETS)}.",
        show_default="small",
        metavar="NAME",
        autocompletion=offering(PRESETS),
    )
    found: dict[str, Any] = {"preset": Annotated[str | None, option]}
    shown = read_toml(PRESETS["small"]) | {"pmc_length": "K"}
    for name, x in registry.settings().items():
        option = typer.Option(
            *x.flags,
            help=registry.describe(name),
            show_default=str(shown.get(name, x.default)).replace("None", "none"),
            metavar="VALUE",
            autocompletion=offering(registry.choices(name)),
        )
        found[name] = Annotated[str | None, option]
    return found
