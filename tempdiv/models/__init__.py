"""The mathematics wing's transformer, and its heads."""

from tempdiv.models.heads import AbstractHead, CategoricalHead, GaussianHead, MixtureHead, PointHead
from tempdiv.models.transformer import Architecture, Trace, Transformer

__all__ = [
    "AbstractHead",
    "Architecture",
    "CategoricalHead",
    "GaussianHead",
    "MixtureHead",
    "PointHead",
    "Trace",
    "Transformer",
]
