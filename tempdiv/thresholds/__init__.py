"""The mathematics wing's threshold: the M from which the mean score stays above its level.

- `curve` holds what the runs of one configuration measured, and finds their threshold.
- `fit` is the smooth curve near the crossing, on which the estimate and its interval rest.
- `ratio` compares two thresholds.
- `search` says at which M to train next, and when to stop.

This is statistics on plain numbers. `tables.thresholds` makes curves of stored runs, and
`sweeps.search` trains the runs that a search asks for.
"""
