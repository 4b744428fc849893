"""The error for input that tempdiv cannot use."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A bad setting, file or argument. The message names it, its value and the remedy."""


def suggest(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence that offers the known word nearest to `word`, or else lists them all."""
    known = sorted(known)
    nearest = difflib.get_close_matches(word, known, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return otherwise or f"Choose from {', '.join(known)}."


def either(words: Iterable[object]) -> str:
    """The words as "a, b or c"."""
    *first, last = map(str, words)
    return f"{', '.join(first)} or {last}" if first else last
