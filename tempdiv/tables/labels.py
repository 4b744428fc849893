"""The words on a figure or in its table, with any that a user has replaced."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Self

from tempdiv._common.given import as_list
from tempdiv.config import registry
from tempdiv.errors import InputError, suggest
from tempdiv.problems.base import label
from tempdiv.tables.comparison import Comparison
from tempdiv.tables.words import as_text, in_words, symbol

_AXES = {
    "score": "score on new tasks",
    "share": "generalising share on new tasks",
    "skill": "skill on new tasks",
    "step": "training step",
    "threshold": "threshold M",
    "skill_threshold": "threshold M, by skill",
    "share_threshold": "threshold M, by share",
    "train_loss": "training loss",
    "task_diversity": "task diversity M",
}

_SIDES = {"id": "on training tasks", "ood": "on new tasks"}
# The words for a metric of either side. {} stands for the name of a reference.
_METRICS = {
    "mse": "mean squared error",
    "gap": "Δ between the two references",
    "off_line": "Δ off the line between the references",
    "from_blind": "Δ to the blind rule",
    "memoriser_skill": "exact memoriser's skill",
    "delta_tail_{}": "Δ to {} in the tail",
    "delta_{}": "Δ to {}",
    "mse_{}": "mean squared error of {}",
    "loss_{}": "loss of {}",
    "accuracy_{}": "accuracy of {}",
    "kl_{}": "KL divergence from {}",
    "weight_{}": "weight of {}",
    "{}_share": "{} share",
}

PROBLEMS = {
    "markov": "Markov chains",
    "ou": "Ornstein-Uhlenbeck",
    "urn": "urns",
    "volterra": "Volterra",
}
"""What a figure calls those problems whose names for `--process` are abbreviations."""

Given = Mapping[str, str] | Iterable[str] | None
"""Each name with its text, as a mapping or as words of the form NAME=TEXT."""


@dataclasses.dataclass(frozen=True)
class Labels:
    """New texts for `columns`, by their names, and for `entries`, such as "R = 100"."""

    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    entries: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, found: Comparison, given: Given) -> Self:
        """Check that the figure has everything that `given` renames."""
        labels = cls(entries=dict(PROBLEMS) if "process" in found.axes else {})
        known = _renameable(found)
        for name, text in _pairs(given, known):
            if (target := known.get(_squeezed(name))) is None:
                hint = suggest(name, dict.fromkeys(known.values()))
                raise InputError(f"--label names {name}, which is not on this figure. {hint}")
            if target in found.axes or target in registry.settings():
                labels.columns[target] = text
            else:
                labels.entries[target] = text
        return labels

    def axis(self, name: str) -> str:
        return self.columns.get(name, _AXES.get(name) or _in_words(name))

    def value(self, found: Comparison) -> str:
        """The name of the number that a figure shows, which may be a difference."""
        name = found.axes.value
        if not found.versus or name in self.columns:
            return self.axis(name)
        return f"difference in {_in_words(name)} from {self.entry(found.versus)}"

    def caption(self, found: Comparison) -> str:
        """What a figure of lines shows, in a sentence."""
        x, _, hue, col, _ = found.axes
        words = f"The {self.value(found)}, against the {self.axis(x)}"
        splits = {"a line": hue, "a panel": col}
        each = [f"{what} for each {self.axis(name)}" for what, name in splits.items() if name]
        return f"{words}, with {' and '.join(each)}." if each else f"{words}."

    def entry(self, text: str) -> str:
        """A line's name, a panel's title or a tick. Commas may join several entries."""
        if text in self.entries:
            return self.entries[text]
        if ", " in text:
            return ", ".join(map(self.entry, text.split(", ")))
        name, equals, value = text.partition(" = ")
        if not equals:
            return text
        renamed = {symbol(column): new_name for column, new_name in self.columns.items()}
        return renamed.get(name, name) + equals + value


def _in_words(name: str) -> str:
    """A setting's symbol, or a metric's name as a reader would say it."""
    side, _, metric = name.partition("_")
    if side not in _SIDES:
        return symbol(name)
    for pattern, words in _METRICS.items():
        if found := re.fullmatch(pattern.format(r"(\w+)"), metric):
            return f"{words.format(*map(label, found.groups()))} {_SIDES[side]}"
    return f"{metric.replace('_', ' ')} {_SIDES[side]}"


def _renameable(comparison: Comparison) -> dict[str, str]:
    """Each column and entry on the figure, under every spelling that a user may give."""
    x, y, _, col, _ = comparison.axes
    rows = comparison.rows
    texts = [*rows["series"], comparison.versus]
    if col:
        texts += [in_words(col, value) for value in rows[col]]
    for name in (x, y):
        if rows[name].dtype.kind == "O":
            texts += map(as_text, rows[name])
    entries = []
    for text in dict.fromkeys(texts):
        entries += [text, *text.split(", ")]

    symbols = {text.partition(" = ")[0] for text in entries if " = " in text}
    columns = [name for name in comparison.axes if name]
    columns += [name for name in registry.settings() if symbol(name) in symbols]
    known = {_squeezed(text): text for text in entries if text}
    known |= {alias: name for alias, name in registry.aliases().items() if name in columns}
    for name in columns:
        known |= dict.fromkeys([name, name.replace("_", "-"), _squeezed(symbol(name))], name)
    return known


def _pairs(given: Given, known: Mapping[str, str]) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(str(name), str(text)) for name, text in given.items()]
    pairs = []
    for word in [] if given is None else as_list(given):
        if "=" not in word:
            raise InputError(f"--label is {word}: give NAME=TEXT, such as M='number of tasks'.")
        # Both sides may hold =, so the name is the longest start that is on the figure.
        splits = [(word[:i], word[i + 1 :]) for i, sign in enumerate(word) if sign == "="]
        on_figure = [(name, text) for name, text in splits if _squeezed(name) in known]
        pairs.append(on_figure[-1] if on_figure else splits[0])
    return pairs


def _squeezed(text: str) -> str:
    return text.replace(" ", "")
