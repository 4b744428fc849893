"""Cycling runs against stationary training on the same pool (Effiezal Aswadi et al. 2026, §6.5)."""

FIGURES = ("cycle",)

CAPTIONS = {"weights": "The mixture of rules that best matches a model whose tasks cycle."}
