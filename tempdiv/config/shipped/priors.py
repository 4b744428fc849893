import math
from typing import TYPE_CHECKING

import tempdiv
from tempdiv.config import values
from tempdiv.config.fields import setting
from tempdiv.config.specs import PriorSpec

if TYPE_CHECKING:
    from tempdiv.config.configuration import Config
    from tempdiv.priors import AbstractPrior
    from tempdiv.processes import AbstractProcess


class Gaussian(PriorSpec):
    """Independent normal coordinates."""

    name = "gaussian"
    prior_std: float = setting(
        "s, the standard deviation of a task's coordinates; 0.2 with --process volterra.",
        1.0,
        between=(1e-4, 1e4),
        symbol="prior s.d.",
    )

    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        return tempdiv.priors.Gaussian(process.task_dim, self.prior_std)


class StudentT(PriorSpec):
    """Student's t in each coordinate."""

    name = "student-t"
    shares = ("prior_std",)
    nu: float = setting(
        "ν, the degrees of freedom of --prior student-t. Lower has heavier tails.",
        3.0,
        parse=values.above(2, 1e4, or_inf=True),
        symbol="ν",
        short="nu",
        neutral=math.inf,
    )

    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        return tempdiv.priors.StudentT(process.task_dim, self.nu, config.prior_std)


class GeneralisedNormal(PriorSpec):
    """The generalised normal in each coordinate."""

    name = "gennormal"
    shares = ("prior_std",)
    beta: float = setting(
        "β, the shape of --prior gennormal. Lower has heavier tails.",
        1.5,
        between=(1, 10),
        symbol="β",
        short="beta",
        neutral=2.0,
    )

    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        return tempdiv.priors.GeneralisedNormal(process.task_dim, self.beta, config.prior_std)


class Dirichlet(PriorSpec):
    """Rows of probabilities, for a problem on tokens."""

    name = "dirichlet"
    discrete = True
    concentration: float = setting(
        "a, of --prior dirichlet. Lower puts a row's probability on fewer tokens.",
        1.0,
        between=(0.01, 1000),
        symbol="a",
        short="a",
    )

    def build(self, config: "Config", process: "AbstractProcess") -> "AbstractPrior":
        return tempdiv.priors.Dirichlet(process.task_dim, self.concentration)
