"""Runs on disk: their configuration, their files, and the loop that drives them.

This file imports nothing, so that reading a configuration does not start JAX.
"""
