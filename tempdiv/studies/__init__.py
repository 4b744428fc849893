"""The running wing's studies. Each folder here has its own grids, tables and figures.

A folder's `__init__.py` names its `FIGURES`, may give `CAPTIONS`, and imports nothing. Its grids
are the files `SCALE/NAME.toml`. Its `report.py` has one function, `report(runs, asked)`, which
yields a `Family` for each set of the runs that it can draw. `catalogue` finds all these, so none is
listed anywhere.
"""
