"""The objective (19) to second order, by automatic differentiation of any density."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.equations import power_mean
from jaxalpha.core.numerics import epsilon, matmul, symmetric_sum


class Jet(NamedTuple):
    """A function's value and its first two derivatives, whose axes come before the value's."""

    value: Any
    slope: Any
    bend: Any

    @classmethod
    def of(cls, function: Callable[[Array], Any], at: Array) -> "Jet":
        (value, slope), (_, bend) = with_slopes(lambda z: with_slopes(function, z), at)
        return cls(value, slope, bend)

    def moments(self, share: Array) -> tuple[Array, Array, Array]:
        """For a value at each point: the slope's mean and covariance, and the bend's mean."""
        # The derivatives at a point without weight may have overflowed.
        slope, bend = (jnp.where(jnp.broadcast_to(share > 0, a.shape), a, 0) for a in self[1:])
        center = matmul(slope, share)
        deviation = slope - center[:, None]
        k = len(center)
        if k > 3:
            return center, matmul(deviation * share[None], deviation.T), matmul(bend, share)
        cov = symmetric_sum(lambda i, j: deviation[i] * deviation[j], k, share)
        return center, cov, symmetric_sum(lambda i, j: bend[i, j], k, share)


class Expansion(NamedTuple):
    """L/α around one point. The gradient is left minus right side of equation (4)."""

    value: Array
    gradient: Array
    hessian: Array
    metric: Array
    """The weighted mean of the squared residuals of (4). It measures steps, in any units."""
    is_lonely: Array
    """Whether all the weight rests on one value of the data."""
    drift: Array
    """About the error of the quadrature, up to 1; infinite if the integral diverges."""


def expand(log_p: Jet, log_integral: Jet, drift: Array, data: Data, alpha: Array) -> Expansion:
    """From log p at each point, and log ∫ p^α."""
    gamma = alpha - 1
    value, share = power_mean(log_p.value, data, gamma)
    center, cov, bend = log_p.moments(share)
    gradient = center - log_integral.slope / alpha
    metric = cov + gradient[:, None] * gradient[None]
    return Expansion(
        value - log_integral.value / alpha,
        gradient,
        bend + gamma * cov - log_integral.bend / alpha,
        metric,
        (jnp.diagonal(cov) <= epsilon(cov) ** 0.5 * jnp.diagonal(metric)).all(),
        jnp.where(log_integral.value == jnp.inf, jnp.inf, jnp.fmin(jnp.abs(drift), 1)),
    )


def with_slopes(function: Callable, at: Array) -> tuple:
    """The value and the Jacobian, with the coordinate first so that points stay contiguous."""
    basis = jnp.eye(len(at), dtype=at.dtype) + 0 * at[None]  # It must vary as `at` does.
    return jax.vmap(lambda along: jax.jvp(function, (at,), (along,)), out_axes=(None, 0))(basis)


def score_units(log_prob: Callable[[Array], Array], count: int, data: Data) -> Array:
    """How far each of `count` coordinates must go from 0 to change log p at the data by about 1."""
    log_p, score = with_slopes(log_prob, jnp.zeros(count, data.x.dtype))
    share = power_mean(log_p, data, jnp.full_like(data.n, 0.25))[1][None]
    size = jnp.where((share > 0) & jnp.isfinite(score), share * jnp.abs(score), 0).sum(axis=1)
    return 1 / jnp.where(size > 0, size, 1)
