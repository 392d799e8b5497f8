"""The log-normal law."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data, Parameter, parameter
from jaxalpha.core.domains import positive, real
from jaxalpha.core.sensitivity.linearization import Linearization
from jaxalpha.core.sensitivity.sandwich import InfluenceSums
from jaxalpha.families.bases.exponential_family import ExponentialFamily
from jaxalpha.families.bases.family import Family
from jaxalpha.families.normal import Normal
from jaxalpha.solvers.loop import Limits, Solution


class LogNormal(ExponentialFamily):
    """Positive values whose logarithm is Normal, with `log_mean` and `log_std`.

    The fit is that of the Normal to log x, which is equation (4) with respect to dx/x. So a value a
    thousand times too small counts as little as one a thousand times too large, and the objective
    is that of log x. `log_prob` and `log_power_integral` are with respect to dx, as usual.

    >>> import jaxalpha as ja
    >>> x = [1e-9, 0.5, 0.8, 1.0, 1.25, 2.0, 1e12]
    >>> print(abs(ja.fit(ja.LogNormal(), x, alpha=1.5).model.log_mean).round(6))
    0.0
    """

    log_mean: Parameter = parameter(real)
    log_std: Parameter = parameter(positive)
    support = positive

    def statistic(self, x: Array) -> Array:
        return self._normal().statistic(jnp.log(x))

    def coefficients(self) -> Array:
        return self._normal().coefficients()

    def log_base(self, x: Array) -> Array:
        return -jnp.log(x)

    def log_normalizer(self) -> Array:
        return self._normal().log_normalizer()

    def expected_statistic(self) -> Array:
        return self._normal().expected_statistic()

    def with_coefficients(self, theta: Array) -> Self:
        return self._of(self._normal().with_coefficients(theta))

    def with_expected_statistic(self, mean: Array) -> Self:
        return self._of(self._normal().with_expected_statistic(mean))

    def log_prob(self, x: Array) -> Array:
        return self._normal().log_prob(jnp.log(x)) - jnp.log(x)

    def log_power_integral(self, alpha: Array) -> Array:
        # The Normal's, times the mean of x^(−γ) under its escort.
        gamma = alpha - 1
        tilt = (gamma * self.log_std) ** 2 / (2 * alpha) - gamma * self.log_mean
        return self._normal().log_power_integral(alpha) + tilt

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if not isinstance(p, LogNormal):
            return super().log_power_mean(p, gamma)
        # As a function of log x, this density is a multiple of a shifted Normal's.
        shifted = self._normal().replace(mean=self.log_mean - self.log_std**2)
        return shifted.log_power_mean(p._normal(), gamma) - self.log_mean + self.log_std**2 / 2

    def as_estimated(self) -> Self:
        return _OnLogScale().replace(**self.arrays)  # type: ignore[return-value]

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        return jnp.exp(self._normal().sample(key, shape))

    def is_outlier(self, x: Array, level: Array) -> Array:
        return (x <= 0) | self._normal().is_outlier(jnp.log(x), level)

    def moved(self, step: Array, free: tuple[str, ...]) -> Self:
        return self._of(self._normal().moved(step, tuple(n.removeprefix("log_") for n in free)))

    def start(self, data: Data) -> Self:
        return self._of(self._normal().start(data.mapped(jnp.log)))

    def plain_start(self, data: Data) -> Self:
        return self._of(self._normal().plain_start(data.mapped(jnp.log)))

    def needs_start(self, alpha: Array) -> Array | bool:
        return self._normal().needs_start(alpha)

    def needs_robust_start(self, alpha: Array) -> Array:
        return self._normal().needs_robust_start(alpha)

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        solution = self._normal().solve(start._normal(), data.mapped(jnp.log), alpha, limits)
        return solution._replace(value=self._of(solution.value))

    def diagnose(self, data: Data, status: Array) -> Array:
        return self._normal().diagnose(data, status)

    def linearize(self, model: Self, data: Data, alpha: Array) -> Linearization:
        return self._normal().linearize(model._normal(), data.mapped(jnp.log), alpha)

    def influence_sums(self, model: Self, data: Data, alpha: Array) -> InfluenceSums:
        return self._normal().influence_sums(model._normal(), data.mapped(jnp.log), alpha)

    def _normal(self) -> Normal:
        """The law of log x."""
        return Normal().replace(mean=self.log_mean, std=self.log_std)

    def _of(self, normal: Normal) -> Self:
        return self.replace(log_mean=normal.mean, log_std=normal.std)


class _OnLogScale(LogNormal):
    """The same law, with its density taken with respect to dx/x."""

    def log_prob(self, x: Array) -> Array:
        return self._normal().log_prob(jnp.log(x))

    def log_power_integral(self, alpha: Array) -> Array:
        return self._normal().log_power_integral(alpha)
