"""The settings and storage wing's files: a run's folder, its checkpoints, lock and launches.

This package knows the formats, and nothing of how a run is driven. This file imports nothing, so
that reading a folder does not start JAX.
"""
