"""The running wing's driver, which opens a run and trains it into its folder.

This file imports nothing, so that a command can handle signals before JAX has started.
"""
