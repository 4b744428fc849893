"""Reading one value, however a user writes it. A parser's ValueError gives the remedy."""

import contextlib
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from tempdiv._common.given import as_list, as_path
from tempdiv.errors import InputError

MOST_STEPS = 2**24


@contextlib.contextmanager
def blaming(label: str, value: Any) -> Iterator[None]:
    """For a value that is not a run's setting: name it in its parser's error."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{label} is {value}: {error}.") from None


def count(label: str, value: Any, low: int, high: int) -> int:
    with blaming(label, value):
        return whole(value, low, high)


def _number(value: Any) -> float:
    """`value` as a float, or NaN, which is in no range."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def whole(value: Any, low: float, high: float, hint: str = "") -> int:
    """A whole number in a range, however it is written: 100000, "1e5" or "100_000"."""
    number = _number(value)
    if not (low <= number <= high and number.is_integer()):
        raise ValueError(f"give a whole number from {low:,} to {high:,}{hint}")
    return int(number)


def within(value: Any, low: float, high: float) -> float:
    """A real number in a range."""
    if not low <= _number(value) <= high:
        raise ValueError(f"give a number from {low:g} to {high:g}")
    return _number(value) + 0.0  # Adding zero turns −0 into 0.


def above(low: float, high: float, or_inf: bool = False) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        number = _number(value)
        if low < number <= high or (or_inf and number == math.inf):
            return number
        hint = ", or inf" if or_inf else ""
        raise ValueError(f"give a number above {low:g}, up to {high:g}{hint}")

    return parse


def norm(value: Any) -> float | None:
    if str(value).lower() == "none":
        return None
    try:
        return above(0, 1e9)(value)
    except ValueError as error:
        raise ValueError(f"{error}, or none") from None


def truth(value: Any) -> bool:
    if (text := str(value).lower()) not in ("true", "false"):
        raise ValueError("give true or false")
    return text == "true"


class Table(dict[str, Any]):
    """A mapping within a setting's value, which is never changed."""

    def __hash__(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return hash(frozenset(self.items()))


def frozen(value: Any) -> Any:
    """Lists as tuples, so that a value equals what JSON gives back, and can be hashed."""
    if isinstance(value, dict):
        return Table({key: frozen(value[key]) for key in sorted(value)})
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def listed(value: Any) -> list[Any]:
    """The items of a list, or of text with commas between them."""
    return value.split(",") if isinstance(value, str) else as_list(value)


def numbers(value: Any, low: float, high: float, remedy: str) -> tuple[float, ...]:
    """Up to 100 different numbers in a range, from one, a list, or text such as "0,1,2"."""
    given = [_number(part) for part in listed(value)]
    if not (0 < len(given) <= 100 and all(low <= number <= high for number in given)):
        raise ValueError(f"give up to 100 {remedy}")
    return tuple(dict.fromkeys(given))


def shifts(value: Any) -> tuple[float, ...] | None:
    if str(value).lower() == "none":
        return None
    return numbers(value, -1000, 1000, "numbers within ±1,000, such as 0,1,2,4")


def path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("give a file's path")
    return os.path.normpath(as_path(value))


def diversity(value: Any) -> int | str:
    return "inf" if _number(value) == math.inf else whole(value, 1, 2**24, ", or inf")


def window(value: Any) -> tuple[int, ...] | None:
    if str(value).lower() == "none":
        return None
    try:
        parts = value.split(":") if isinstance(value, str) else value
        start, end, period, *sets = (whole(part, 0, MOST_STEPS) for part in parts)
        if len(sets) > 1:
            raise ValueError("too many numbers")
        end = whole(end, start, MOST_STEPS)
        period = whole(period, 1, 2**24)
        sets = [whole(num_sets, 1, 2**24) for num_sets in sets]
        return start, end, period, *sets
    except (TypeError, ValueError):
        raise ValueError("give START:END:PERIOD in steps, such as 4000:5000:50") from None


def spacing(value: Any) -> str | None:
    if (text := str(value).lower()) == "none":
        return None
    kind, _, rest = text.partition(":")
    with contextlib.suppress(ValueError):
        if kind == "at":
            return "at:" + ",".join(map(str, lengths(rest, 0)))
    if not re.fullmatch(r"(linear|log):[1-9][0-9]{0,3}", text):
        raise ValueError(
            "give linear:COUNT or log:COUNT, with a count from 1 to 9,999, or steps as at:0,100,500"
        )
    return text


def lengths(value: Any, least: int = 1) -> tuple[int, ...]:
    """Numbers of steps, in order."""
    return tuple(sorted({whole(part, least, MOST_STEPS) for part in listed(value)}))


def tables(value: Any) -> tuple[Table, ...] | None:
    """A list of tables, from a file or written in TOML on the command line."""
    if str(value).lower() == "none":
        return None
    if isinstance(value, str):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            value = tomllib.loads(f"x = {value}")["x"]
    is_list = isinstance(value, list | tuple)
    if not (is_list and value and all(isinstance(item, dict) for item in value)):
        raise ValueError("give [[phase]] tables, or [{num_steps = 500, R = 10}, {num_steps = 500}]")
    return frozen(value)


def check_rollout_length(
    label: str, length: int, dim: int, num_examples: int, prompt_length: int = 0
) -> None:
    """Refuse a rollout from which no task can be estimated, or that the model cannot read."""
    low, high = dim + 2, num_examples - prompt_length
    room = f"K less the prompt's {prompt_length} examples" if prompt_length else "K"
    if high < low:
        need = f"D + 2 = {low}" if dim else low
        remedy = "Shorten the prompt." if prompt_length else "Train with a larger --num-examples."
        raise InputError(f"A rollout needs {need} examples, and {room} is {high}. {remedy}")
    if not low <= length <= high:
        why = " (D + 2)" if dim else ""
        raise InputError(f"{label} is {length}: give a length from {low}{why} to {high} ({room}).")
