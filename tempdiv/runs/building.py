"""The experiments of several seeds. Those that share one share its compiled programs."""

from collections.abc import Iterable

from tempdiv.config import Config
from tempdiv.config.build import build
from tempdiv.runs.parts import describe
from tempdiv.training import Experiment


def build_seeds(configs: Iterable[Config]) -> list[Experiment]:
    """An experiment for each of these, which differ only in the seed.

    It is the same object for all, unless a plugin has made its part from `config.seed`. Sharing
    matters, since two of Optax's optimisers never share a program, however alike they are.
    """
    first, *others = configs
    shared = build(first)
    if not others or all(spec.is_shipped() for spec in first.specs()):
        return [shared] * (1 + len(others))

    description = describe(shared)
    # A part that holds on to the configuration may read its seed at any time.
    holds_config = Config.__name__ in description.values()
    own = (build(config) for config in others)
    return [shared, *(x if holds_config or describe(x) != description else shared for x in own)]
