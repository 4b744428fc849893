"""The driver: it trains a run into its folder, and calls the instruments that the run asks for.

This file imports nothing, so that a command can handle signals before JAX has started.

This package is in the wing of running.
"""
