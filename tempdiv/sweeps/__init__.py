"""The running wing's grids of runs, and the launchers that train them."""
