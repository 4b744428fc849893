"""Grids of runs: reading them, launching them, and their results as tables."""
