"""Runs as DataFrames, and families, thresholds and fits across runs.

This package is in the wing of results.
"""
