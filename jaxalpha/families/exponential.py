"""The exponential law."""

import math
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data, Parameter, Status, parameter
from jaxalpha.core.domains import nonnegative, positive
from jaxalpha.core.numerics import log1p_ratio
from jaxalpha.core.order.quantiles import MAD_TO_STD, spread
from jaxalpha.families.bases.closed_likelihood import ClosedLikelihood
from jaxalpha.families.bases.family import Family
from jaxalpha.solvers.elliptical.moments import sample_mean_and_std
from jaxalpha.solvers.exponential.newton import Moments, Vector, bounded, solve_exponential
from jaxalpha.solvers.loop import Limits, Solution, verdict


class Exponential(ClosedLikelihood):
    """Waiting times, with density p(x) = λ exp(−λx) for x ≥ 0. λ is `rate`.

    Equation (4) reads λ = 1 / (α m), where m is the mean of x under weights p(x)^(α−1).
    One long wait drags down the rate at α = 1, but not at α = 1.5:

    >>> import jaxalpha as ja
    >>> waits = [0.2, 0.5, 0.9, 1.4, 60.0]
    >>> ja.fit(ja.Exponential(), waits, alpha=[1.0, 1.5]).model.rate.round(3)
    array([0.079, 1.025])
    """

    rate: Parameter = parameter(positive)
    support = nonnegative

    def statistic(self, x: Array) -> Array:
        return jnp.stack([x])

    def coefficients(self) -> Array:
        return jnp.stack([-self.rate])

    def log_normalizer(self) -> Array:
        return -jnp.log(self.rate)

    def expected_statistic(self) -> Array:
        return jnp.stack([1 / self.rate])

    def with_coefficients(self, theta: Array) -> Self:
        return self.replace(rate=-theta[0])

    def with_expected_statistic(self, mean: Array) -> Self:
        return self.replace(rate=1 / mean[0])

    def log_power_integral(self, alpha: Array) -> Array:
        # p^α is λ^(α−1) / α times the exponential density of rate αλ.
        return (alpha - 1) * jnp.log(self.rate) - jnp.log(alpha)

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if not isinstance(p, Exponential):
            return super().log_power_mean(p, gamma)
        ratio = self.rate / p.rate
        finite = gamma * ratio > -1
        value = jnp.log(self.rate) - ratio * log1p_ratio(jnp.where(finite, gamma * ratio, 0))
        return jnp.where(finite, value, -jnp.inf)

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        return jax.random.exponential(key, shape, self.rate.dtype) / self.rate

    def is_outlier(self, x: Array, level: Array) -> Array:
        tail = (1 - level) / 2
        return (self.rate * x < -jnp.log1p(-tail)) | (self.rate * x > -jnp.log(tail))

    def start(self, data: Data) -> Self:
        # The spread about 0 is the median, but passes over zeros where they would make it 0.
        return self.replace(rate=math.log(2) * MAD_TO_STD / spread(data, jnp.zeros_like(data.n)))

    def plain_start(self, data: Data) -> Self:
        return self.replace(rate=1 / sample_mean_and_std(data)[0])

    def solve_likelihood(self, data: Data) -> Solution:
        model = self.plain_start(data)
        status = verdict(((data.x == 0).all(), Status.NO_SOLUTION), otherwise=Status.OK)
        return Solution.of(model, status, objective=jnp.log(model.rate) - 1)

    def solve_weighted(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        def judge(eta: Vector, weighted: Moments) -> Array:
            is_on_zeros = (alpha > 1) & (-eta[0] * weighted.mean[0] < 1e-8) & (data.x == 0).any()
            return verdict((is_on_zeros, Status.COLLAPSED))

        # In units of the start's mean, the natural parameter is minus the rate.
        found = solve_exponential(
            data,
            [bounded(start.rate * data.x)],
            None,
            lambda eta: -jnp.log(-alpha * eta[0]) / alpha,
            [-jnp.ones_like(alpha)],
            alpha,
            limits,
            judge,
            lambda eta, step: step[0] / (-0.9 * eta[0]),
        )
        return found._replace(
            value=start.replace(rate=-found.value[0] * start.rate),
            status=verdict(((data.x == 0).all(), Status.NO_SOLUTION), otherwise=found.status),
            objective=found.objective + jnp.log(start.rate),
        )
