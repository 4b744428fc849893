"""The command of any instrument, made from its class."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tempdiv
from tempdiv._common import text
from tempdiv._common.progress import ignore, show_progress
from tempdiv.config import plugins
from tempdiv.errors import InputError, either, suggest, within_memory
from tempdiv.instruments import Instrument, Subject

from .assembly import keyword, with_parameters
from .output import AsJson, Where, print_json
from .settings import new_run, option_for

if TYPE_CHECKING:
    from tempdiv.instruments.running import CommandResult

_OUTSIDE = "A model outside tempdiv"
_OWN = "own_"

Checkpoint = Annotated[
    Path | None,
    typer.Argument(
        help="A .eqx file or a run's folder; or its `checkpoints` or a sweep, for each of those.",
        metavar="CKPT",
        show_default=False,
    ),
]
Out = Annotated[
    Path | None,
    typer.Option(
        "--out",
        help="The picture's .png file, or a folder for it. Other files go beside it.",
        show_default="the checkpoint's folder",
    ),
]
Figure = Annotated[
    Path | None,
    typer.Option(
        "--figure", help="Draw the result in this file, with a CSV beside it.", metavar="FILE.png"
    ),
]


def command_of(kind: type[Instrument]) -> Callable[..., None]:
    """A function whose signature has the instrument's flags."""

    def command(
        checkpoint: Path | None,
        out: Path | None,
        predictor: str | None,
        config: Path | None,
        predict_batch_size: str | None,
        as_json: bool,
        settings: dict[str, Any],
        where: list[str] | None = None,
        **own: Any,
    ) -> None:
        instrument = kind.of({name.removeprefix(_OWN): value for name, value in own.items()})
        if predictor is None:
            unused = settings | {"config": config, "predict_batch_size": predict_batch_size}
            run = _checkpoint(checkpoint, unused)
        elif checkpoint is not None:
            raise InputError(f"{checkpoint} and --predictor are both given: keep one.")
        else:
            run = _wrapped(predictor, settings, config, predict_batch_size)
        given = [name.removeprefix(_OWN) for name, value in own.items() if value is not None]
        with within_memory(_sizes(kind, given, is_wrapped=predictor is not None)):
            _measure(instrument, run, out, where, as_json)

    parameters = [keyword("checkpoint", Checkpoint)]
    for name, setting in kind.settings().items():
        group = None if name in kind.model_fields else "Test conditions"
        parameters.append(keyword(_OWN + name, option_for(setting, group=group, as_switch=True)))
    parameters += [
        keyword("out", Out if kind.always_draws else Figure),
        keyword("as_json", AsJson, False),
        *(keyword(name, option) for name, option in _outside_flags(bool(kind.needs)).items()),
        keyword("settings", Any),
    ]
    if "where" not in kind.settings():
        parameters.append(keyword("where", Where))
    command.__doc__ = kind.__doc__ or f"Measure {kind.name}."
    return with_parameters(command, parameters)


def _sizes(kind: type[Instrument], given: list[str], is_wrapped: bool) -> str:
    """The flags that may decide how much memory the instrument takes.

    Those are the test conditions that were `given`, and its settings that hold whole numbers.
    """
    settings = kind.settings()
    flags = [settings[name].flags[0] for name in given if name not in kind.model_fields]
    for setting in settings.values():
        is_whole = int in setting.types or tuple[int, ...] in setting.types
        if is_whole and setting.name != "seed":
            flags.append(setting.flags[0])
    if is_wrapped:
        flags += ["--predict-batch-size", "--num-examples"]
    return either(flags or ["the size of the run"])


def _outside_flags(hidden: bool) -> dict[str, Any]:
    def option(words: str, placeholder: str, **more: Any) -> Any:
        return typer.Option(
            help=words, metavar=placeholder, rich_help_panel=_OUTSIDE, hidden=hidden, **more
        )

    predictor = option(
        "Measure this function on NumPy batches, in the place of CKPT. Describe its problem and "
        "tasks by the flags of `train`. One that this command has too starts with --train-.",
        "FILE.py:NAME",
    )
    batch_size = option("The most sequences in one call of it.", "N", show_default="256")
    return {
        "predictor": Annotated[str | None, predictor],
        "config": Annotated[Path | None, option("Its run's settings, as for `train`.", "FILE")],
        "predict_batch_size": Annotated[str | None, batch_size],
    }


def _checkpoint(path: Path | None, for_a_predictor: dict[str, Any]) -> Path:
    if path is None:
        raise InputError("CKPT is missing: give a run's folder, a .eqx file, or a --predictor.")
    for name, value in for_a_predictor.items():
        if value is not None:
            raise InputError(
                f"{text.as_flag(name)} describes a --predictor, and {path} has its own settings: "
                "leave it out."
            )
    return path


def _wrapped(
    predictor: str, settings: dict[str, Any], file: Path | None, batch_size: str | None
) -> Subject:
    source, _, name = predictor.rpartition(":")
    if not (source and name):
        raise InputError(f"--predictor is {predictor}: give FILE.py:NAME, naming a function there.")
    config = new_run(settings, file, None, None).config
    tempdiv.use_all_cores()
    with contextlib.redirect_stdout(sys.stderr):  # What a user's code prints is no result.
        module = plugins.import_source(source, "predictor")
        if not hasattr(module, name):
            functions = [key for key, value in vars(module).items() if callable(value)]
            hint = suggest(name, functions, "Give the name of a function in it.")
            raise InputError(f"The predictor {source} has no {name}. {hint}")
        sizes: dict[str, Any] = {} if batch_size is None else {"predict_batch_size": batch_size}
        return tempdiv.wrap(getattr(module, name), config, **sizes)


def _measure(
    instrument: Instrument,
    run: Path | Subject,
    out: Path | None,
    where: list[str] | None,
    as_json: bool,
) -> None:
    from tempdiv.instruments import running
    from tempdiv.store import header

    if running.holds_runs(run, where) and isinstance(run, Path):
        from tempdiv.plots.requests import usual_folder

        tempdiv.use_all_cores()
        with show_progress("runs") as progress:
            out = out or usual_folder([run], where)
            _, outcome = running.measure_all(instrument, run, out, where, progress)
        return _print(instrument, outcome, "runs", as_json)

    is_series = isinstance(run, Path) and header.is_series(run)
    if isinstance(run, Subject):
        folder, prefix = Path(), "predictor-"
    elif is_series:
        if getattr(instrument, "by_position", False) and not as_json:
            raise InputError("--by-position needs one checkpoint: name a file, or add --json.")
        folder, prefix = header.kept(run)[0].parent, ""
    else:
        run = header.locate(run)
        folder, prefix = run.parent, f"{run.stem}-"
    picture = None
    if out or instrument.always_draws:
        picture = running.picture_path(instrument, out or folder, prefix + instrument.file_name())

    tempdiv.use_all_cores()
    with contextlib.ExitStack() as stack:
        if isinstance(run, Subject):  # It has a bar of its own.
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
            outcome = running.measure_one(instrument, run, picture, ignore)
        elif is_series:
            progress = stack.enter_context(show_progress("checkpoints"))
            outcome = running.measure_kept(instrument, run, picture, progress)
        else:
            progress = stack.enter_context(show_progress())
            outcome = running.measure_one(instrument, run, picture, progress)
    _print(instrument, outcome, "checkpoints" if is_series else None, as_json)


def _print(
    instrument: Instrument, outcome: "CommandResult", several: str | None, as_json: bool
) -> None:
    """`several` is "runs" or "checkpoints" if it measured those, and is then their key in JSON."""
    _warn(outcome.reports, several)
    written = {label: str(path) for label, path in outcome.files.items()}
    if as_json:
        last = {} if several == "runs" else outcome.reports[-1]
        print_json(last | ({several: outcome.reports} if several else {}) | written)
    else:
        lines = (f"{label.capitalize()}: {path}" for label, path in written.items())
        print(text.blocks(outcome.text, "\n".join(lines)))
    raise typer.Exit(1 if any(map(instrument.has_failed, outcome.reports)) else 0)


def _warn(reports: list[dict[str, Any]], several: str | None) -> None:
    """Each warning once, with the runs or the steps that it applies to."""
    key, words = ("run", " in ") if several == "runs" else ("step", " at step ")
    places: dict[str, list[str]] = {}
    for report in reports:
        for warning in report.get("warnings", []):
            places.setdefault(warning, []).append(str(report[key]))
    for warning, own in places.items():
        text.warn(f"Warning{words + ', '.join(own) if several else ''}: {warning}")
