"""The Normal law."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data, Status
from jaxalpha.core.numerics import epsilon, invert, matmul
from jaxalpha.core.sensitivity.linearization import scaled_powers
from jaxalpha.families.bases.closed_likelihood import ClosedLikelihood
from jaxalpha.families.bases.family import Family
from jaxalpha.families.elliptical.base import Elliptical, LocationScale, LocationScatter
from jaxalpha.families.elliptical.inference import Radial
from jaxalpha.families.elliptical.influence import Shape
from jaxalpha.families.elliptical.linearization import Profile
from jaxalpha.families.elliptical.overlap import Pair, between_normals, between_shapes
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid
from jaxalpha.solvers.elliptical.reweighting import reweight
from jaxalpha.solvers.exponential.newton import Moments, Vector, solve_exponential
from jaxalpha.solvers.loop import Limits, Solution, verdict

_LOG_TAU = math.log(2 * math.pi)


class _Gaussian(Radial, ClosedLikelihood):
    def log_normalizer(self) -> Array:
        return -self.log_prob(jnp.zeros_like(self.arrays["mean"]))

    def log_shape(self, r2: Array) -> Array:
        return -(r2 + self.dimension * _LOG_TAU) / 2

    def log_shape_power_integral(self, alpha: Array) -> Array:
        return -self.dimension * ((alpha - 1) * _LOG_TAU + jnp.log(alpha)) / 2

    def sample_shape(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        return jax.random.normal(key, (*shape, self.dimension), dtype)

    @property
    def radial_shape(self) -> Shape:
        return Shape(self.dimension, 0.5, 0.0)

    def profile(self, model: Self, r2: Array, data: Data, alpha: Array) -> Profile:
        powers = scaled_powers((1 - alpha) / 2 * r2, data)
        return Profile(powers, powers, (alpha - 1) * powers)

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if isinstance(p, _Gaussian):
            return between_normals(Pair.of(p, self), gamma)
        if isinstance(p, Elliptical):
            return between_shapes(Pair.of(p, self), gamma, order=1.0)
        return super().log_power_mean(p, gamma)

    def solve_likelihood(self, data: Data) -> Solution:
        model, status, log_scale, r2 = self.closed_form(data)
        return Solution.of(model, status, objective=model.log_shape(r2) - log_scale)

    def solve_weighted(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        solution = self.solve_standard(start.standardized(data), alpha, limits)
        solution = start.solution_from(solution, self.free)
        return self.unless_spurious(solution, data, alpha, start.dimension / alpha)

    def solve_standard(self, data: Data, alpha: Array, limits: Limits) -> Solution:
        """Fit standardised points, `(n, d)`, from mean 0 and unit covariance."""
        found = reweight(data, self.free, lambda r2: (-r2 / 2, None), 1.0, alpha, limits)
        log_integral = data.x.shape[1] * (_LOG_TAU - jnp.log(alpha)) / 2
        return found._replace(objective=found.objective - log_integral)


class MultivariateNormal(LocationScatter, _Gaussian):
    """The Normal law in d dimensions, with `mean` and covariance `cov`.

    Equation (4) reads μ = weighted mean and Σ = α × weighted covariance, under weights p(x)^(α−1).

    >>> import jaxalpha as ja
    >>> rows = [[0, 0], [1, 2], [2, 1], [3, 3], [1, 0], [2, 3], [0, 1], [3, 2], [40, -40]]
    >>> ja.fit(ja.MultivariateNormal(), rows, alpha=1.2).model.mean.round(3)
    array([1.5, 1.5])

    Its statistic is x, then the lower triangle of xxᵀ by rows. With K = Σ⁻¹, the natural parameters
    are Kμ, then −K on that triangle, halved on the diagonal.
    """

    def statistic(self, x: Array) -> Array:
        return _packed(x, jnp.outer(x, x))

    def coefficients(self) -> Array:
        precision, _ = invert(self.cov)
        return _packed(matmul(precision, self.mean), jnp.diag(precision.diagonal() / 2) - precision)

    def expected_statistic(self) -> Array:
        return _packed(self.mean, self.cov + jnp.outer(self.mean, self.mean))

    def with_coefficients(self, theta: Array) -> Self:
        linear, quadratic = _unpacked(theta)
        cov, _ = invert(-quadratic - jnp.diag(quadratic.diagonal()))
        return self.replace(mean=matmul(cov, linear), cov=cov / 2 + cov.T / 2)

    def with_expected_statistic(self, mean: Array) -> Self:
        first, second = _unpacked(mean)
        return self.replace(mean=first, cov=second - jnp.outer(first, first))


def _packed(vector: Array, matrix: Array) -> Array:
    return jnp.concatenate([vector, matrix[np.tril_indices(len(vector))]])


def _unpacked(packed: Array) -> tuple[Array, Array]:
    """The vector and the symmetric matrix."""
    d = (math.isqrt(9 + 8 * len(packed)) - 3) // 2
    if d == 0 or d * (d + 3) != 2 * len(packed):
        raise ValueError(f"d dimensions take d (d + 3) / 2 parameters, not {len(packed)}.")
    lower = jnp.zeros((d, d), packed.dtype).at[np.tril_indices(d)].set(packed[d:])
    return packed[:d], lower + jnp.tril(lower, -1).T


class Normal(LocationScale, _Gaussian):
    """The Normal law, with `mean` and standard deviation `std`.

    Equation (4) reads μ = weighted mean and σ² = α × weighted variance, under weights p(x)^(α−1).

    >>> import jaxalpha as ja
    >>> ja.fit(ja.Normal(), [0, 1, 2, 3, 5, 100], alpha=[1.0, 1.5]).model.mean.round(3)
    array([18.5  ,  2.026])
    """

    multivariate = MultivariateNormal

    def statistic(self, x: Array) -> Array:
        return jnp.stack([x, x * x])

    def coefficients(self) -> Array:
        return jnp.stack([self.mean / self.std, -0.5 / self.std]) / self.std

    def expected_statistic(self) -> Array:
        return jnp.stack([self.mean, self.mean**2 + self.std**2])

    def with_coefficients(self, theta: Array) -> Self:
        return self.replace(mean=-0.5 * theta[0] / theta[1], std=jnp.sqrt(-0.5 / theta[1]))

    def with_expected_statistic(self, mean: Array) -> Self:
        return self.replace(mean=mean[0], std=jnp.sqrt(mean[1] - mean[0] ** 2))

    def solve_standard(self, data: Data, alpha: Array, limits: Limits) -> Solution:
        z, free = data.x[:, 0], self.free
        zero = jnp.zeros_like(alpha)

        def mean_and_variance(eta: Vector) -> tuple[Array, Array]:
            variance = -0.5 / eta[-1] if free.cov else zero + 1
            return eta[0] * variance if free.mean else zero, variance

        def log_partition(eta: Vector) -> Array:
            mean, variance = mean_and_variance(eta)
            return (mean**2 / variance + (_LOG_TAU + jnp.log(variance / alpha)) / alpha) / 2

        def judge(eta: Vector, weighted: Moments) -> Array:
            mean, variance = mean_and_variance(eta)
            left = weighted.cov[0][0] if free.mean else weighted.mean[0]
            rounding = 64 * epsilon(z) * mean**2
            collapsed = (alpha > 1) & (variance > 0) & (left < 1e-8 * variance + rounding)
            return verdict((collapsed, Status.COLLAPSED))

        solution = solve_exponential(
            data,
            [z] * free.mean + [z * z] * free.cov,
            None if free.cov else -z * z / 2,
            log_partition,
            [zero] * free.mean + [zero - 0.5] * free.cov,
            alpha,
            limits,
            judge if free.cov else None,
        )
        mean, variance = mean_and_variance(solution.value)
        return solution._replace(value=Ellipsoid(mean[None], variance[None, None]))
