"""The settings of a run. The flags of `tempdiv train` and the keys of its files come from here."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tempdiv.runs import values
from tempdiv.runs.values import MOST_STEPS

SYMBOLS = {
    "M": "task_diversity",
    "gamma": "mala_step_size",
    "R": "num_resamples",
    "D": "task_dim",
    "K": "num_examples",
}
"""The papers' symbols, which work wherever the long names do."""

SAVING = ("checkpoint_period", "checkpoint_seconds", "keep_checkpoints")
AT_THE_END = ("shift", "validation_size", "memory_size")
CHANGEABLE = frozenset(["eval_period", "pmc_period", "pmc_window", *SAVING, *AT_THE_END])
"""The settings that may change when a run resumes."""

DRIFT = ("nonstat", "mala_step_size", "num_resamples", "pool_size", "cycle_period")
"""The settings that say how the task set moves."""

MOST_SEEDS = 512
MOST_ROLLOUTS = 10**6
MOST_MEMORY_SEQUENCES = 2**14
MOST_MEMORY_TASKS = 2**12


_ANY_CASE = BeforeValidator(lambda value: str(value).lower())
_Period = Annotated[int, values.whole_in(1, 10**12)]
_Path = Annotated[str, BeforeValidator(values.path)]


def _setting(text: str, default: Any = ...) -> Any:
    """A field. Those with no default here take one from each preset."""
    return Field(default, description=text)


class Config(BaseModel):
    """A complete, checked configuration. `configure` makes one.

    A setting that the chosen parts do not use is None.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    nonstat: Annotated[Literal["none", "mala", "resample", "equispaced", "cycle"], _ANY_CASE] = (
        _setting("How the task set drifts: none, mala, resample, equispaced or cycle.", "none")
    )
    task_diversity: Annotated[int | Literal["inf"], BeforeValidator(values.diversity)] = _setting(
        "M, the number of tasks at one time; inf gives every sequence a new one."
    )
    mala_step_size: Annotated[float, values.real_in(0, 1000)] | None = _setting(
        "γ, the step size of the tasks' random walk. Implies --nonstat mala.", None
    )
    num_resamples: Annotated[int, values.whole_in(1, 2**20)] | None = _setting(
        "R, the values that each task takes in a run. Implies --nonstat resample.", None
    )
    pool_size: Annotated[int, values.whole_in(1, 2**24)] | None = _setting(
        "P, the tasks that the set cycles through: at least M. Implies --nonstat cycle.", None
    )
    cycle_period: Annotated[int, values.whole_in(1, MOST_STEPS)] | None = _setting(
        "N, the steps between a cycle's moves. Implies --nonstat cycle.", None
    )
    tasks: _Path | None = _setting(
        "An .npy file of the first tasks, or of a cycle's pool, with a task in each row.", None
    )

    prior: Annotated[Literal["gaussian", "student-t", "gennormal"], _ANY_CASE] = _setting(
        "Where tasks come from: gaussian, student-t or gennormal (generalised normal).", "gaussian"
    )
    nu: Annotated[float, values.real_above(2, 1e4, or_inf=True)] | None = _setting(
        "ν, the degrees of freedom of --prior student-t. Lower has heavier tails.", None
    )
    beta: Annotated[float, values.real_in(1, 10)] | None = _setting(
        "β, the shape of --prior gennormal. Lower has heavier tails.", None
    )
    prior_std: Annotated[float, values.real_in(1e-4, 1e4)] = _setting(
        "s, the standard deviation of a task's coordinates; 0.2 with --process volterra.", 1.0
    )
    reweight: Annotated[float, values.real_in(0, 1)] | None = _setting(
        "κ: weight each sequence's loss by its task's density to the power −κ.", None
    )

    process: Annotated[Literal["regression", "ou", "volterra"], _ANY_CASE] = _setting(
        "What a task generates: regression, ou (Ornstein-Uhlenbeck) or volterra.", "regression"
    )
    alpha: Annotated[float, values.real_above(0, 100)] | None = _setting(
        "α, the exponent of --process volterra's kernel. Lower remembers for longer.", None
    )
    sequences_per_task: Annotated[int, values.whole_in(1, 2**30)] | None = _setting(
        "S: train on only this many frozen sequences of each task.", None
    )
    task_dim: Annotated[int, values.whole_in(1, 256)] = _setting(
        "D, the dimension of inputs or states."
    )
    num_examples: Annotated[int, values.whole_in(1, 4096)] = _setting(
        "K, the examples in a sequence."
    )
    noise_var: Annotated[float, values.real_in(1e-8, 1e8)] = _setting(
        "σ², the variance of the noise; 0.36 with --process volterra."
    )

    block_style: Annotated[Literal["plain", "gpt2"], _ANY_CASE] = _setting(
        "plain (ReLU, uniform weights) or gpt2 (GELU, normal weights, all biases).", "plain"
    )
    head_type: Annotated[Literal["point", "gaussian", "mog"], _ANY_CASE] = _setting(
        "What the model predicts: point, gaussian or mog (a mixture of Gaussians)."
    )
    num_components: Annotated[int, values.whole_in(1, 1024)] | None = _setting(
        "G, the Gaussians in the mixture head.", None
    )
    num_blocks: Annotated[int, values.whole_in(1, 128)] = _setting("Transformer blocks.")
    num_heads: Annotated[int, values.whole_in(1, 256)] = _setting("Attention heads in a block.")
    embed_size: Annotated[int, values.whole_in(1, 16384)] = _setting("Width of the embedding.")
    mlp_size: Annotated[int, values.whole_in(1, 65536)] = _setting("Width of a block's MLP.")

    num_steps: Annotated[int, values.whole_in(1, MOST_STEPS)] = _setting("T, the updates.")
    batch_size: Annotated[int, values.whole_in(1, 2**20)] = _setting(
        "B, the sequences in an update."
    )
    learning_rate: Annotated[float, values.real_in(1e-12, 1e38)] = _setting(
        "η, Adam's peak learning rate."
    )
    lr_schedule: Annotated[Literal["constant", "cosine"], _ANY_CASE] = _setting(
        "The learning rate after the warm-up: constant or cosine.", "constant"
    )
    warmup_fraction: Annotated[float, values.real_in(0, 1)] = _setting(
        "The part of the run in which the learning rate rises from 0.", 0.1
    )
    optimiser: Annotated[Literal["adam", "adamw"], _ANY_CASE] = _setting("adam or adamw.", "adam")
    weight_decay: Annotated[float, values.real_in(0, 1000)] | None = _setting(
        "λ, with which --optimiser adamw decays the blocks' matrices.", None
    )
    precision: Annotated[Literal["fp32", "bf16"], _ANY_CASE] = _setting(
        "Of the blocks' matrix products: fp32 or bf16.", "fp32"
    )
    seed: Annotated[int, values.whole_in(0, 2**31 - 1)] = _setting(
        "Decides the weights, the tasks and the batches.", 0
    )
    init_from: _Path | None = _setting(
        "A checkpoint whose weights and tasks to go on from; without --preset, its settings too.",
        None,
    )

    eval_period: _Period = _setting("Steps between evaluations.")
    eval_batch_size: Annotated[int, values.whole_in(1, 2**20)] = _setting(
        "Sequences in an evaluation, in distribution and again out of it."
    )
    pmc_period: Annotated[int, values.whole_in(0, 10**12)] = _setting(
        "Steps between snapshots of the implicit prior; 0 for none.", 0
    )
    pmc_window: Annotated[tuple[int, int, int] | None, BeforeValidator(values.window)] = _setting(
        "START:END:PERIOD, a stretch of steps with snapshots of its own.", None
    )
    pmc_rollouts: Annotated[int, values.whole_in(2, MOST_ROLLOUTS)] | None = _setting(
        "N, the rollouts in a snapshot.", None
    )
    pmc_length: Annotated[int, values.whole_in(3, 4096)] | None = _setting(
        "L, the examples in a rollout: above D + 1, and at most K.", None
    )

    shift: Annotated[tuple[float, ...] | None, BeforeValidator(values.shifts)] = _setting(
        "At the end, measure the error on tasks shifted by each of these, such as 0,1,2,4.", None
    )
    validation_size: Annotated[int, values.whole_in(0, 2**20)] = _setting(
        "At the end, measure validation_loss on this many sequences of their own.", 0
    )
    memory_size: Annotated[int, values.whole_in(0, MOST_MEMORY_SEQUENCES)] = _setting(
        "At the end, fit the memory window on this many sequences.", 0
    )

    checkpoint_period: _Period = _setting("Steps between saves.")
    checkpoint_seconds: Annotated[float, values.real_in(0, 1e9)] = _setting(
        "Save after this many seconds, too.", 120.0
    )
    keep_checkpoints: Annotated[str | None, BeforeValidator(values.spacing)] = _setting(
        "linear:COUNT or log:COUNT, to keep that many checkpoints along the way.", None
    )

    @property
    def num_tasks(self) -> int:
        """The size of the task set, which is empty if M = ∞."""
        return 0 if self.task_diversity == "inf" else self.task_diversity

    @property
    def num_tokens(self) -> int:
        """In a sequence."""
        return self.num_examples * (2 if self.process == "regression" else 1)

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """The settings, with both values, that keep one run from continuing as the other."""
        free = set(CHANGEABLE)
        if None in (self.pmc_rollouts, other.pmc_rollouts):
            free |= {"pmc_rollouts", "pmc_length"}
        pairs = {name: (value, getattr(other, name)) for name, value in self if name not in free}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def flag(name: str) -> str:
    """How messages name a setting: `--task-diversity (--M)`."""
    symbols = [f" (--{symbol})" for symbol, long in SYMBOLS.items() if long == name]
    return "--" + name.replace("_", "-") + "".join(symbols)
