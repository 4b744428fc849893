"""The transformer and its heads."""

from tempdiv.models.heads import AbstractHead, GaussianHead, MixtureHead, PointHead
from tempdiv.models.transformer import Architecture, Transformer

__all__ = [
    "AbstractHead",
    "Architecture",
    "GaussianHead",
    "MixtureHead",
    "PointHead",
    "Transformer",
]
