"""The results wing's tables: runs as DataFrames, and their means, flags and thresholds."""
