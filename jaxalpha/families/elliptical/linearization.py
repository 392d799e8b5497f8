"""Equation (4) of an elliptical law, linearised in closed form.

With z the standardised point, t = (z, z zᵀ) and δ = (0, I), the score is φ t − δ, where
φ = −2 d log p / d r². So ψ = p^γ φ t − p^γ δ / α: a shape has only to give functions of r².
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.blocks import in_blocks
from jaxalpha.core.sensitivity.linearization import Linearization, mean_outer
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

    def dense(self, d: int, free: Free) -> Array:
        delta = _delta(d, free, self.shape)
        is_mean = np.arange(len(delta)) < d * free.mean
        diagonal = jnp.where(is_mean, self.location, self.shape * (1 + delta))
        return jnp.diag(diagonal) + self.size * jnp.outer(delta, delta)


def linearize_standard(data: Data, free: Free, profile: Profile, alpha: Array) -> Linearization:
    """Around mean 0 and unit covariance, for standardised points `(n, d)`."""
    (powers, pulls, decay, even, _), z, d = profile, data.x.T, data.x.shape[1]
    moments = [data.mean((z * pulls[None]).T)] if free.mean else []
    moments += [mean_outer(z, pulls, data)[np.tril_indices(d)]] if free.cov else []
    residual = jnp.concatenate(moments) - _delta(d, free, z) / alpha

    slope = Spherical.of_rest(pulls, data, alpha).dense(d, free)
    if decay is not None:
        slope -= in_blocks(
            lambda decay, part: mean_outer(_statistics(part.x.T, free), decay, part), decay, data
        )
    if even is not None:
        slope -= even.dense(d, free)
    terms = standard_terms(free, alpha, (data.x, powers, pulls))
    return Linearization(powers, terms, residual, slope)


def standard_terms(free: Free, alpha: Array, points: tuple[Array, Array, Array]) -> Array:
    """ψ, `(k, n)`, from standardised points with their powers and pulls."""
    z, powers, pulls = points
    delta = _delta(z.shape[1], free, z)
    return _statistics(z.T, free) * pulls[None] - delta[:, None] * (powers / alpha)[None]


def _statistics(z: Array, free: Free) -> Array:
    pairs = [z[i][None] * z[: i + 1] for i in range(len(z) * free.cov)]
    return jnp.concatenate([z] * free.mean + pairs)


def squared_lengths(z: Array) -> Array:
    return (z.T**2).sum(axis=0)


def _delta(d: int, free: Free, like: Array) -> Array:
    """δ in the order of the model's coordinates."""
    parts = [np.zeros(d)] * free.mean + [np.eye(d)[np.tril_indices(d)]] * free.cov
    return jnp.asarray(np.concatenate(parts), like.dtype)
