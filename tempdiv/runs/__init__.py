"""Runs on disk: the folder, the checkpoint, and the loop that drives a run.

This file imports nothing, so that reading a folder does not start JAX.
"""
