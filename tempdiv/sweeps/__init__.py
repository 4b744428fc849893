"""Grids of runs, and the launchers that train them.

This package is in the wing of running.
"""
