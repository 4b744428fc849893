"""Runs as DataFrames, and families, thresholds and fits across runs."""
