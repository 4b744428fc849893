"""`tempdiv pmc`."""

from pathlib import Path
from typing import Annotated

import typer

from .evaluate import Checkpoint, Seed
from .output import AsJson, print_json, print_table


def pmc(
    checkpoint: Checkpoint,
    rollouts: Annotated[str, typer.Option(help="N, the tasks to sample.", metavar="N")] = "5000",
    length: Annotated[
        str | None,
        typer.Option(
            help="L, the new examples in a rollout: above D + 1.",
            show_default="K, less the prompt",
            metavar="N",
        ),
    ] = None,
    prompt: Annotated[
        Path | None,
        typer.Option(
            help="Arrays xs (P, D) and ys (P,), or tokens (P,), to sample the posterior.",
            metavar="FILE.npz",
        ),
    ] = None,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The samples' .npz file, or a folder for it. The picture goes beside it.",
            show_default="the checkpoint's folder",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sample a model's implicit prior or posterior over tasks, by predictive Monte Carlo."""
    import tempdiv
    from tempdiv import arrays
    from tempdiv.measure.readout import save_readout
    from tempdiv.store import files, header

    tempdiv.use_all_cores()
    path, kind = header.locate(checkpoint), "posterior" if prompt else "prior"
    out = out or path.parent
    if out.suffix.lower() not in (".npz", ".png"):
        out /= f"{path.stem}-{kind}.npz"
    samples, picture = out.with_suffix(".npz"), out.with_suffix(".png")
    if prompt and prompt.resolve() == samples.resolve():
        raise tempdiv.InputError(f"The samples would replace the prompt {prompt}: change --out.")

    run = tempdiv.load(path)
    given = arrays.read_prompt(prompt, run.experiment.posed.prompt_arrays) if prompt else None
    readout = tempdiv.pmc(run, rollouts=rollouts, length=length, prompt=given, seed=seed)

    files.make_folder(out.parent)
    save_readout(samples, readout)
    tempdiv.plots.readout_figure(readout, f"Implicit {kind} after {run.step:,} steps").savefig(
        picture
    )

    metrics = {name: float(x) for name, x in readout.metrics.items()}
    if as_json:
        print_json({"step": run.step, **metrics, "samples": str(samples), "picture": str(picture)})
        return
    targets = {"tasks": "the training tasks", "prior": "the true prior"}
    titles = {"energy": "energy", "wasserstein": "sliced Wasserstein"} if metrics else {}
    for measure, title in titles.items():
        print_table(
            [f"{title} distance from the implicit {kind}", "model", "floor"],
            [
                (
                    f"to {label}{', given the prompt' if prompt else ''}",
                    metrics[key],
                    metrics[f"{key}_floor"],
                )
                for name, label in targets.items()
                if (key := f"{measure}_to_{name}") in metrics
            ],
        )
        print()
    if metrics:
        print("The floor is what the exact Bayes predictor scores with the same rollouts.")
    else:
        print("There is no distance: this run has no task set, and its prior no exact posterior.")
    if not prompt and metrics.keys() >= {"energy_to_tasks", "energy_to_prior"}:
        _explain(metrics)
    print(f"Samples: {samples}\nPicture: {picture}")


def _explain(metrics: dict[str, float]) -> None:
    """Which of the two the implicit prior is nearer, and why that need not match the verdict."""
    from .verdict import say

    to_tasks, to_prior = (
        metrics[f"energy_to_{name}"] - metrics[f"energy_to_{name}_floor"]
        for name in ("tasks", "prior")
    )
    nearer = "the training tasks" if to_tasks < to_prior else "the true prior"
    print()
    say(
        f"The implicit prior is nearer {nearer}, by energy distance above the floor. It is what "
        "the model expects before any evidence, while the verdict of `train` is about how it "
        "follows the examples of a new task. So a model can lean to its training tasks here, and "
        "still generalise there."
    )
    print()
