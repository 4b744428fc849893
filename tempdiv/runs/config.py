"""The settings of a run. The flags of `tempdiv train` and the keys of its files come from here."""

import math
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

SYMBOLS = {
    "M": "task_diversity",
    "gamma": "mala_step_size",
    "R": "num_resamples",
    "D": "task_dim",
    "K": "num_examples",
}
"""The papers' symbols, which work wherever the long names do."""

PERIODS = frozenset(
    [
        "eval_period",
        "pmc_period",
        "pmc_window",
        "checkpoint_period",
        "checkpoint_seconds",
        "keep_checkpoints",
        "shift",
        "validation_size",
    ]
)
"""The settings that may change when a run resumes."""

MOST_STEPS = 2**24
MOST_SEEDS = 512
MOST_ROLLOUTS = 10**6


def _number(value: Any) -> float:
    """`value` as a float, or NaN, which is in no range."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def whole(value: Any, low: int, high: int, hint: str = "") -> int:
    """A whole number in a range, however it is written: 100000, "1e5" or "100_000"."""
    number = _number(value)
    if not (low <= number <= high and number.is_integer()):
        raise ValueError(f"give a whole number from {low:,} to {high:,}{hint}")
    return int(number)


def _whole(low: int, high: int) -> BeforeValidator:
    return BeforeValidator(lambda value: whole(value, low, high))


def _real(low: float, high: float) -> BeforeValidator:
    def parse(value: Any) -> float:
        if not low <= _number(value) <= high:
            raise ValueError(f"give a number from {low:g} to {high:g}")
        return _number(value) + 0.0  # Adding zero turns −0 into 0.

    return BeforeValidator(parse)


def _above(low: float, high: float, or_inf: bool = False) -> BeforeValidator:
    def parse(value: Any) -> float:
        if not (low < _number(value) <= high or (or_inf and _number(value) == math.inf)):
            raise ValueError(f"give a number above {low:g}, up to {high:g}" + ", or inf" * or_inf)
        return _number(value)

    return BeforeValidator(parse)


def _shifts(value: Any) -> tuple[float, ...] | None:
    if str(value).lower() == "none":
        return None
    parts = value.split(",") if isinstance(value, str) else value
    numbers = [_number(x) for x in (parts if isinstance(parts, Iterable) else [parts])]
    if not (0 < len(numbers) <= 100 and all(abs(x) <= 1000 for x in numbers)):
        raise ValueError("give up to 100 numbers within ±1,000, such as 0,1,2,4")
    return tuple(dict.fromkeys(numbers))


def _diversity(value: Any) -> int | str:
    return "inf" if _number(value) == math.inf else whole(value, 1, 2**24, ", or inf")


def _window(value: Any) -> tuple[int, ...] | None:
    if str(value).lower() == "none":
        return None
    try:
        parts = value.split(":") if isinstance(value, str) else value
        start, end, period = (whole(x, 0, MOST_STEPS) for x in parts)
        return start, whole(end, start, MOST_STEPS), whole(period, 1, MOST_STEPS)
    except (TypeError, ValueError):
        raise ValueError("give START:END:PERIOD in steps, such as 4000:5000:50") from None


def _spacing(value: Any) -> str | None:
    if (text := str(value).lower()) == "none":
        return None
    if not re.fullmatch(r"(linear|log):[1-9][0-9]{0,3}", text):
        raise ValueError("give linear:COUNT or log:COUNT, with a count from 1 to 9,999")
    return text


_ANY_CASE = BeforeValidator(lambda value: str(value).lower())
_Period = Annotated[int, _whole(1, 10**12)]


def _setting(text: str, default: Any = ...) -> Any:
    """A field. Those with no default here take one from each preset."""
    return Field(default, description=text)


class Config(BaseModel):
    """A complete, checked configuration. `configure` makes one.

    A setting that the chosen parts do not use is None.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    nonstat: Annotated[Literal["none", "mala", "resample", "equispaced"], _ANY_CASE] = _setting(
        "How the task set drifts: none, mala, resample or equispaced.", "none"
    )
    task_diversity: Annotated[int | Literal["inf"], BeforeValidator(_diversity)] = _setting(
        "M, the number of tasks at one time; inf gives every sequence a new one."
    )
    mala_step_size: Annotated[float, _real(0, 1000)] | None = _setting(
        "γ, the step size of the tasks' random walk. Implies --nonstat mala.", None
    )
    num_resamples: Annotated[int, _whole(1, 2**20)] | None = _setting(
        "R, the values that each task takes in a run. Implies --nonstat resample.", None
    )

    prior: Annotated[Literal["gaussian", "student-t", "gennormal"], _ANY_CASE] = _setting(
        "Where tasks come from: gaussian, student-t or gennormal (generalised normal).", "gaussian"
    )
    nu: Annotated[float, _above(2, 1e4, or_inf=True)] | None = _setting(
        "ν, the degrees of freedom of --prior student-t. Lower has heavier tails.", None
    )
    beta: Annotated[float, _real(1, 10)] | None = _setting(
        "β, the shape of --prior gennormal. Lower has heavier tails.", None
    )
    prior_std: Annotated[float, _real(1e-4, 1e4)] = _setting(
        "s, the standard deviation of a task's coordinates; 0.2 with --process volterra.", 1.0
    )
    reweight: Annotated[float, _real(0, 1)] | None = _setting(
        "κ: weight each sequence's loss by its task's density to the power −κ.", None
    )

    process: Annotated[Literal["regression", "ou", "volterra"], _ANY_CASE] = _setting(
        "What a task generates: regression, ou (Ornstein-Uhlenbeck) or volterra.", "regression"
    )
    alpha: Annotated[float, _above(0, 100)] | None = _setting(
        "α, the exponent of --process volterra's kernel. Lower remembers for longer.", None
    )
    sequences_per_task: Annotated[int, _whole(1, 2**30)] | None = _setting(
        "S: train on only this many frozen sequences of each task.", None
    )
    task_dim: Annotated[int, _whole(1, 256)] = _setting("D, the dimension of inputs or states.")
    num_examples: Annotated[int, _whole(1, 4096)] = _setting("K, the examples in a sequence.")
    noise_var: Annotated[float, _real(1e-8, 1e8)] = _setting(
        "σ², the variance of the noise; 0.36 with --process volterra."
    )

    block_style: Annotated[Literal["plain", "gpt2"], _ANY_CASE] = _setting(
        "plain (ReLU, uniform weights) or gpt2 (GELU, normal weights, all biases).", "plain"
    )
    head_type: Annotated[Literal["point", "gaussian", "mog"], _ANY_CASE] = _setting(
        "What the model predicts: point, gaussian or mog (a mixture of Gaussians)."
    )
    num_components: Annotated[int, _whole(1, 1024)] | None = _setting(
        "G, the Gaussians in the mixture head.", None
    )
    num_blocks: Annotated[int, _whole(1, 128)] = _setting("Transformer blocks.")
    num_heads: Annotated[int, _whole(1, 256)] = _setting("Attention heads in a block.")
    embed_size: Annotated[int, _whole(1, 16384)] = _setting("Width of the embedding.")
    mlp_size: Annotated[int, _whole(1, 65536)] = _setting("Width of a block's MLP.")

    num_steps: Annotated[int, _whole(1, MOST_STEPS)] = _setting("T, the updates.")
    batch_size: Annotated[int, _whole(1, 2**20)] = _setting("B, the sequences in an update.")
    learning_rate: Annotated[float, _real(1e-12, 1e38)] = _setting("η, Adam's peak learning rate.")
    lr_schedule: Annotated[Literal["constant", "cosine"], _ANY_CASE] = _setting(
        "The learning rate after the warm-up: constant or cosine.", "constant"
    )
    warmup_fraction: Annotated[float, _real(0, 1)] = _setting(
        "The part of the run in which the learning rate rises from 0.", 0.1
    )
    optimiser: Annotated[Literal["adam", "adamw"], _ANY_CASE] = _setting("adam or adamw.", "adam")
    weight_decay: Annotated[float, _real(0, 1000)] | None = _setting(
        "λ, with which --optimiser adamw decays the blocks' matrices.", None
    )
    precision: Annotated[Literal["fp32", "bf16"], _ANY_CASE] = _setting(
        "Of the blocks' matrix products: fp32 or bf16.", "fp32"
    )
    seed: Annotated[int, _whole(0, 2**31 - 1)] = _setting(
        "Decides the weights, the tasks and the batches.", 0
    )

    eval_period: _Period = _setting("Steps between evaluations.")
    eval_batch_size: Annotated[int, _whole(1, 2**20)] = _setting(
        "Sequences in an evaluation, in distribution and again out of it."
    )
    pmc_period: Annotated[int, _whole(0, 10**12)] = _setting(
        "Steps between snapshots of the implicit prior; 0 for none.", 0
    )
    pmc_window: Annotated[tuple[int, int, int] | None, BeforeValidator(_window)] = _setting(
        "START:END:PERIOD, a stretch of steps with snapshots of its own.", None
    )
    pmc_rollouts: Annotated[int, _whole(2, MOST_ROLLOUTS)] | None = _setting(
        "N, the rollouts in a snapshot.", None
    )
    pmc_length: Annotated[int, _whole(3, 4096)] | None = _setting(
        "L, the examples in a rollout: above D + 1, and at most K.", None
    )

    shift: Annotated[tuple[float, ...] | None, BeforeValidator(_shifts)] = _setting(
        "At the end, measure the error on tasks shifted by each of these, such as 0,1,2,4.", None
    )
    validation_size: Annotated[int, _whole(0, 2**20)] = _setting(
        "At the end, measure validation_loss on this many sequences of their own.", 0
    )

    checkpoint_period: _Period = _setting("Steps between saves.")
    checkpoint_seconds: Annotated[float, _real(0, 1e9)] = _setting(
        "Save after this many seconds, too.", 120.0
    )
    keep_checkpoints: Annotated[str | None, BeforeValidator(_spacing)] = _setting(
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
        free = set(PERIODS)
        if None in (self.pmc_rollouts, other.pmc_rollouts):
            free |= {"pmc_rollouts", "pmc_length"}
        pairs = {name: (value, getattr(other, name)) for name, value in self if name not in free}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def flag(name: str) -> str:
    """How messages name a setting: `--task-diversity (--M)`."""
    symbols = [f" (--{symbol})" for symbol, long in SYMBOLS.items() if long == name]
    return "--" + name.replace("_", "-") + "".join(symbols)
