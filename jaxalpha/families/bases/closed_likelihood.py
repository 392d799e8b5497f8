"""Families whose maximum likelihood has a closed form."""

from typing import Self

from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.lanes import either
from jaxalpha.families.bases.exponential_family import ExponentialFamily
from jaxalpha.solvers.loop import Limits, Solution


class ClosedLikelihood(ExponentialFamily):
    """At α = 1 the fit needs no start, and below that no robust one."""

    def solve_likelihood(self, data: Data) -> Solution:
        """The fit at α = 1."""
        raise NotImplementedError

    def solve_weighted(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        """The fit at any other α."""
        raise NotImplementedError

    def needs_start(self, alpha: Array) -> Array:
        return alpha != 1

    def needs_robust_start(self, alpha: Array) -> Array:
        return alpha > 1

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        return either(
            alpha == 1,
            lambda: self.solve_likelihood(data),
            lambda: self.solve_weighted(start, data, alpha, limits),
        )
