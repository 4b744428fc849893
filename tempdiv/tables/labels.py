"""The words on a figure or in its table, with any that a user has replaced."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

from tempdiv.config import registry
from tempdiv.errors import InputError, suggest
from tempdiv.tables.comparison import Comparison, as_text, in_words, symbol

_AXES = {
    "share": "generalising share on new tasks",
    "skill": "skill on new tasks",
    "step": "training step",
    "threshold": "threshold M",
    "skill_threshold": "threshold M, by skill",
    "task_diversity": "task diversity M",
}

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
        labels, known = cls(), _renameable(found)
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
        return self.columns.get(name, _AXES.get(name, symbol(name)))

    def entry(self, text: str) -> str:
        """A line's name, a panel's title or a tick. Commas may join several entries."""
        if text in self.entries:
            return self.entries[text]
        if ", " in text:
            return ", ".join(map(self.entry, text.split(", ")))
        name, equals, value = text.partition(" = ")
        renamed = {symbol(column): x for column, x in self.columns.items()}
        return renamed.get(name, name) + equals + value if equals else text


def _renameable(found: Comparison) -> dict[str, str]:
    """Each column and entry on the figure, under every spelling that a user may give."""
    (x, y, _, col, _), rows = found.axes, found.rows
    entries = list(rows["series"])
    entries += [in_words(col, value) for value in rows[col]] if col else []
    for name in (name for name in (x, y) if rows[name].dtype.kind == "O"):
        entries += map(as_text, rows[name])
    entries = [part for text in dict.fromkeys(entries) for part in [text, *text.split(", ")]]

    symbols = {text.partition(" = ")[0] for text in entries if " = " in text}
    columns = [*filter(None, found.axes), *(x for x in registry.settings() if symbol(x) in symbols)]
    known = {_squeezed(text): text for text in entries if text}
    known |= {alias: name for alias, name in registry.aliases().items() if name in columns}
    for name in columns:
        known |= dict.fromkeys([name, name.replace("_", "-"), _squeezed(symbol(name))], name)
    return known


def _pairs(given: Given, known: Mapping[str, str]) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(str(name), str(text)) for name, text in given.items()]
    pairs = []
    for word in [given] if isinstance(given, str) else given or ():
        if "=" not in word:
            raise InputError(f"--label is {word}: give NAME=TEXT, such as M='number of tasks'.")
        # Both sides may hold =, so the name is the longest start that is on the figure.
        splits = [(word[:i], word[i + 1 :]) for i, sign in enumerate(word) if sign == "="]
        pairs.append(next((x for x in splits[::-1] if _squeezed(x[0]) in known), splits[0]))
    return pairs


def _squeezed(text: str) -> str:
    return text.replace(" ", "")
