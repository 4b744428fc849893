"""The settings that belong to no one part, and those that choose the parts."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from tempdiv.config import values
from tempdiv.config.fields import setting
from tempdiv.config.values import MOST_STEPS

SAVING = ("checkpoint_period", "checkpoint_seconds", "keep_checkpoints")
AT_THE_END = ("shift", "validation_size", "memory_size")
CHANGEABLE = frozenset(["eval_period", "pmc_period", "pmc_window", "metrics", *SAVING, *AT_THE_END])
"""The settings that may change when a run resumes."""
FIRST_FILES = ("tasks", "init_from")
"""The settings that name the files from which a run starts."""

RESERVED = {
    *["preset", "config", "seeds", "out", "force_restart", "json", "plugin", "help", "h"],
    *["resume", "dry_run", "grid", "figures", "best_of", "format", "parts"],
    *["experiment", "run", "state", "step", "reading", "flag", "window", "chosen", "converged"],
    *["excluded", "drift", "level", "memorising", "generalising", "examples", "position"],
    *["predictor", "share", "threshold", "folder", "continues", "phase_number", "program_version"],
}
"""The words that stand beside a run's settings in commands, files and tables, and so name none."""

MOST_SEEDS = 512
MOST_ROLLOUTS = 10**6
MOST_MEMORY_SEQUENCES = 2**14
MOST_MEMORY_TASKS = 2**12

GROUPS = {
    "nonstat": "The task set and its drift",
    "prior": "The prior",
    "process": "The problem",
    "model": "The model",
    "train": "Training",
    "eval_period": "Measuring along the way",
    "shift": "Measuring at the end",
    "checkpoint_period": "Saving",
}
"""The titles of the settings in `--help`, each under the first setting of its group."""


class General(BaseModel):
    """Those with no default here take one from each preset.

    A new one states its `neutral` value, which lets it give way to a plugin's setting of the same
    name, and is read with `Config.general`.
    """

    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)

    nonstat: str = setting("How the task set drifts", "none")
    task_diversity: int | Literal["inf"] = setting(
        "M, the number of tasks at one time; inf gives every sequence a new one.",
        parse=values.diversity,
        placeholder="INTEGER|inf",
        alias="M",
    )
    moving_tasks: int | None = setting(
        "Let only the first this many of the M tasks drift.", None, between=(0, 2**24)
    )
    zipf: float | None = setting(
        "A: draw the task in place r of the set with a chance proportional to r to the power −A.",
        None,
        between=(0, 4),
        symbol="Zipf exponent",
        short="zipf",
        neutral=0,
    )
    tasks: str | None = setting(
        "An .npy file of the first tasks, or of a cycle's pool, with a task in each row.",
        None,
        parse=values.path,
        placeholder="FILE.npy",
    )
    prior: str = setting("Where tasks come from", "gaussian", short="")
    reweight: float | None = setting(
        "κ: weight each sequence's loss by its task's density to the power −κ.",
        None,
        between=(0, 1),
    )
    process: str = setting(
        "The problem: what a task generates", "regression", short="", shaping=True
    )
    sequences_per_task: int | None = setting(
        "S: train on only this many frozen sequences of each task.",
        None,
        between=(1, 2**30),
        short="S",
    )
    num_examples: int = setting(
        "K, the examples in a sequence.", between=(1, 4096), alias="K", shaping=True
    )
    model: str = setting("What learns", "transformer", shaping=True)
    head_type: str = setting("What the model predicts", shaping=True)

    init_scale: float | None = setting(
        "Multiply the new model's matrices by this.", None, parse=values.above(0, 1000)
    )

    train: bool = setting(
        "false: stop at step 0, and measure the exact posterior at each --shift instead.",
        True,
        parse=values.truth,
    )
    num_steps: int = setting("T, the updates.", between=(1, MOST_STEPS), short="T")
    phase: tuple[values.Table, ...] | None = setting(
        "The run's phases, each with its num_steps and its own drift, M, K or learning rate. "
        "In a --config file, write [[phase]] tables.",
        None,
        parse=values.tables,
        placeholder="TOML",
    )
    extended_from: tuple[int, ...] | None = setting(
        "The lengths that the run had before --resume extended it. R and the warm-up keep to the "
        "first.",
        None,
        parse=values.lengths,
        placeholder="STEPS,…",
    )
    batch_size: int = setting("B, the sequences in an update.", between=(1, 2**20), short="B")
    learning_rate: float = setting("η, the peak learning rate.", between=(1e-12, 1e38), short="lr")
    lr_schedule: Literal["constant", "cosine", "linear"] = setting(
        "The learning rate after the warm-up: constant, or a cosine or linear decay to 0.",
        "constant",
    )
    warmup_fraction: float = setting(
        "The part of the run in which the learning rate rises from 0.", 0.1, between=(0, 1)
    )
    clip_norm: float | None = setting(
        "Shorten any gradient to this length. It is 1 in small-tails, and for a point head on "
        "regression with --prior student-t, except in the papers' presets.",
        None,
        parse=values.norm,
        placeholder="NUMBER|none",
    )
    ema: float | None = setting(
        "Keep a moving average of the weights with this decay, such as 0.999, as the run's model.",
        None,
        between=(0, 0.999999),
        symbol="EMA decay",
        neutral=0,
        placeholder="DECAY",
    )
    optimiser: str = setting("What updates the weights", "adam")
    seed: int = setting(
        "Decides the weights, the tasks and the batches.", 0, between=(0, 2**31 - 1)
    )
    init_from: str | None = setting(
        "A checkpoint, or a folder of seeds, whose weights and tasks to go on from; without "
        "--preset, its settings too.",
        None,
        parse=values.path,
        short="from-",
        placeholder="CKPT",
    )

    eval_period: int = setting("Steps between evaluations.", between=(1, 10**12))
    eval_batch_size: int = setting(
        "Sequences in an evaluation, in distribution and again out of it.", between=(1, 2**20)
    )
    delta_prompt_length: int | None = setting(
        "Take every Δ, and so the share, over only this many first positions.",
        None,
        between=(1, 4096),
    )
    delta_tail_start: int | None = setting(
        "Also measure delta_tail_…, from this position on. The first is 0.", None, between=(0, 4095)
    )
    metrics: tuple[str, ...] | None = setting(
        "More metrics for each evaluation, with commas between", None, placeholder="NAME,…"
    )
    pmc_period: int = setting(
        "Steps between snapshots of the implicit prior; 0 for none.", 0, between=(0, 10**12)
    )
    pmc_window: tuple[int, ...] | None = setting(
        "A stretch of steps with snapshots of its own.",
        None,
        parse=values.window,
        placeholder="START:END:PERIOD",
    )
    pmc_rollouts: int | None = setting(
        "N, the rollouts in a snapshot.", 5000, between=(2, MOST_ROLLOUTS)
    )
    pmc_length: int | None = setting(
        "L, the examples in a rollout: above D + 1, and at most K.",
        None,
        between=(3, 4096),
        shown="K",
    )

    shift: tuple[float, ...] | None = setting(
        "At the end, measure the error on tasks shifted by each of these, such as 0,1,2,4.",
        None,
        parse=values.shifts,
        placeholder="M,…",
    )
    validation_size: int = setting(
        "At the end, measure validation_loss on this many sequences of their own.",
        0,
        between=(0, 2**20),
    )
    memory_size: int = setting(
        "At the end, fit the memory window on this many sequences.",
        0,
        between=(0, MOST_MEMORY_SEQUENCES),
    )

    checkpoint_period: int = setting("Steps between saves.", between=(1, 10**12))
    checkpoint_seconds: float = setting(
        "Save after this many seconds, too.", 120.0, between=(0, 1e9), traced=False
    )
    keep_checkpoints: str | None = setting(
        "Checkpoints to keep along the way: linear:COUNT, log:COUNT, or steps as at:0,100,500.",
        None,
        parse=values.spacing,
        placeholder="KIND:COUNT",
    )
