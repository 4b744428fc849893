"""Grids of runs, the shipped studies, and launchers."""
