"""Priors and processes, tested on shifted tasks (Azizian and Hasan 2026)."""

FIGURES = ("shift", "positions", "tasks")

CAPTIONS = {
    "shift": "The error on tasks that are shifted away from those of training.",
    "positions": "The error on shifted tasks, at each position in the context.",
    "tasks": "The error on shifted tasks, against the number of training tasks.",
}
