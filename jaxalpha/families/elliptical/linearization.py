"""Equation (4) of an elliptical law, linearised in closed form.

With z the standardised point, t = (z, z zᵀ) and δ = (0, I), the score is φ t − δ, where
φ = −2 d log p / d r². So ψ = p^γ φ t − p^γ δ / α: a shape has only to give functions of r².
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxalpha.core import Data
from jaxalpha.core.blocks import in_blocks
from jaxalpha.core.numerics import matmul, stacked
from jaxalpha.core.sensitivity.linearization import Linearization, iterated_response, mean_outer
from jaxalpha.solvers.elliptical.ellipsoids import Free


class Profile(NamedTuple):
    """Functions of r² at the points."""

    powers: Array
    """p^γ, scaled to have mean 1."""
    pulls: Array
    """p^γ φ."""
    decay: Array | None = None
    """−2 d pulls / d r², or `None` for 0."""
    even: "Spherical | None" = None
    """What further decay, spread evenly over all directions, takes from the slope."""
    noise: "Spherical | None" = None
    """The standard error of the slope, or `None` to ignore it."""


class Spherical(NamedTuple):
    """A matrix over the coordinates that no rotation changes: three numbers say it all."""

    location: Array
    """The diagonal entries of the mean."""
    shape: Array
    """Those of the covariance's pairs; its variances have twice as much."""
    size: Array
    """The multiple of δ δᵀ that comes on top."""

    @classmethod
    def of_decay(cls, decay: Array, r2: Array, data: Data) -> "Spherical":
        """The mean of decay × t tᵀ, with each point spread evenly over all directions."""
        d = data.x.shape[1]
        pair = data.mean(decay * r2 * r2) / (d * (d + 2))
        return cls(data.mean(decay * r2) / d, pair, pair)

    @classmethod
    def of_rest(cls, pulls: Array, data: Data, alpha: Array) -> "Spherical":
        """The slope but for the decay. Equation (4) has been used to simplify it."""
        return cls(data.mean(pulls), 1 / alpha, (alpha - 1) / alpha**2)

    def diagonal(self, d: int, free: Free) -> Array:
        """The matrix but for δ δᵀ."""
        delta = _delta(d, free, self.shape)
        is_mean = np.arange(len(delta)) < d * free.mean
        return jnp.where(is_mean, self.location, self.shape * (1 + delta))

    def solve(self, d: int, free: Free, vector: Array) -> Array:
        """By Sherman and Morrison's formula."""
        delta = _delta(d, free, self.shape)
        trace = self.size * (delta * vector).sum() / (2 * self.shape + delta.sum() * self.size)
        return (vector - trace * delta) / self.diagonal(d, free)

    def dense(self, d: int, free: Free) -> Array:
        delta = _delta(d, free, self.shape)
        return jnp.diag(self.diagonal(d, free)) + self.size * jnp.outer(delta, delta)


def linearize_standard(data: Data, free: Free, profile: Profile, alpha: Array) -> Linearization:
    """Around mean 0 and unit covariance, for standardised points `(n, d)`."""
    (powers, pulls, decay, even, _), z, d = profile, data.x.T, data.x.shape[1]
    residual = _mean_statistics(data, free, pulls) - _delta(d, free, z) / alpha

    slope = Spherical.of_rest(pulls, data, alpha).dense(d, free)
    if decay is not None:
        slope -= in_blocks(
            lambda decay, part: mean_outer(_statistics(part.x.T, free), decay, part), decay, data
        )
    if even is not None:
        slope -= even.dense(d, free)
    terms = standard_terms(free, alpha, (data.x, powers, pulls))
    return Linearization(powers, terms, residual, slope)


def standard_response(data: Data, free: Free, profile: Profile, alpha: Array, push: Array) -> Array:
    """`Linearization.response` without forming the slope, at two matrix products a step."""
    z, d, decay = data.x.T, data.x.shape[1], profile.decay
    rest, delta = Spherical.of_rest(profile.pulls, data, alpha), _delta(d, free, z)
    if decay is None:
        return rest.solve(d, free, push)

    def slope(step: Array) -> Array:
        shift = step[:d, None] if free.mean else 0
        lower = jnp.zeros((d, d), z.dtype).at[np.tril_indices(d)]
        stretch = matmul(lower.set(step[d * free.mean :]), z) if free.cov else 0
        drop = _mean_statistics(data, free, decay * (z * (shift + stretch)).sum(axis=0))
        return rest.diagonal(d, free) * step + rest.size * delta * (delta * step).sum() - drop

    return iterated_response(slope, push, lambda v: lax.stop_gradient(rest).solve(d, free, v))


def _mean_statistics(data: Data, free: Free, factors: Array) -> Array:
    """The mean of `factors` times t."""
    z = data.x.T
    moments = [data.mean((z * factors[None]).T)] if free.mean else []
    moments += [mean_outer(z, factors, data)[np.tril_indices(len(z))]] if free.cov else []
    return jnp.concatenate(moments)


def standard_terms(free: Free, alpha: Array, points: tuple[Array, Array, Array]) -> Array:
    """ψ, `(k, n)`, from standardised points with their powers and pulls."""
    z, powers, pulls = points
    delta = _delta(z.shape[1], free, z)
    return _statistics(z.T, free) * pulls[None] - delta[:, None] * (powers / alpha)[None]


def _statistics(z: Array, free: Free) -> Array:
    if len(z) == 1:
        return stacked([z[0]] * free.mean + [z[0] ** 2] * free.cov)
    pairs = [z[i][None] * z[: i + 1] for i in range(len(z) * free.cov)]
    return jnp.concatenate([z] * free.mean + pairs)


def squared_lengths(z: Array) -> Array:
    return (z.T**2).sum(axis=0)


def _delta(d: int, free: Free, like: Array) -> Array:
    """δ in the order of the model's coordinates."""
    parts = [np.zeros(d)] * free.mean + [np.eye(d)[np.tril_indices(d)]] * free.cov
    return jnp.asarray(np.concatenate(parts), like.dtype)
