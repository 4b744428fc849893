"""Folders in, figures and CSV files out."""
