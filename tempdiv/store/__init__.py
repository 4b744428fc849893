"""What tempdiv keeps on disk: a run's folder, its checkpoints, its lock and its launches.

This package knows the formats, and nothing of how a run is driven. This file imports nothing, so
that reading a folder does not start JAX.

This package is in the wing of settings and storage.
"""
