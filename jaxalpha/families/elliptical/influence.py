"""Influence and variance of an elliptical fit where the slope of (4) is the same in all directions.

That is so under the model, and it is what many dimensions must assume: the slope of the sample
itself has d⁴ entries. Nothing here is larger than d × d.
"""

import math
import operator
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.sensitivity.linearization import mean_outer
from jaxalpha.families.elliptical.linearization import Profile, Spherical


class Response(NamedTuple):
    """A point z moves the mean by `shift` z, and the covariance by `stretch` z zᵀ − `shrink` I."""

    shift: Array
    stretch: Array
    shrink: Array

    @classmethod
    def of(cls, slope: Spherical, profile: Profile, r2: Array, alpha: Array, d: int) -> "Response":
        pulls, level = profile.pulls, profile.powers / alpha
        trace = (pulls * r2 - d * level) / (2 * slope.shape + d * slope.size)
        shrink = (level + slope.size * trace) / slope.shape
        return cls(pulls / slope.location, pulls / slope.shape, shrink)


def sample_slope(profile: Profile, r2: Array, data: Data, alpha: Array) -> Spherical:
    """The slope of standardised data, averaged over rotations. NaN unless it is a maximum's."""
    slope = Spherical.of_rest(profile.pulls, data, alpha)
    if profile.decay is not None:
        slope = Spherical(*map(operator.sub, slope, Spherical.of_decay(profile.decay, r2, data)))
    if profile.even is not None:
        slope = Spherical(*map(operator.sub, slope, profile.even))
    size = 2 * slope.shape + data.x.shape[1] * slope.size
    definite = (slope.location > 0) & (slope.shape > 0) & (size > 0)
    return Spherical(*(jnp.where(definite, part, jnp.nan) for part in slope))


def influence_moments(
    response: Response, y: Array, correlation: Array, data: Data, power: int
) -> tuple[Array, Array]:
    """The mean `power` of the influence on each entry of the mean and of the covariance.

    `y`, `(d, n)`, holds the centred points in units of each column's standard deviation.
    """
    shift, stretch, shrink = response
    y, shifts = y * jnp.sqrt(stretch)[None], y * shift[None]
    binomial_terms = (
        math.comb(power, k)
        * (-correlation) ** (power - k)
        * mean_outer(y**k, shrink ** (power - k), data)
        for k in range(power + 1)
    )
    return data.mean(shifts.T**power), sum(binomial_terms, jnp.zeros_like(correlation))


class Shape(NamedTuple):
    """A standardised law whose φ is 2 rate / (1 + taper × rate × r²). The Normal's taper is 0."""

    d: int
    rate: Array | float
    taper: Array | float

    def phi(self, r2: Array) -> Array:
        return 2 * self.rate / (1 + jnp.where(self.taper == 0, 0, self.taper * self.rate * r2))

    def spread(self, power: Array, alpha: Array) -> Spherical:
        """E (φ t − δ/α)(φ t − δ/α)ᵀ under the escort of this `power`, by integration by parts.

        At `power` = α it is the slope. It is infinite where the score is too steep at an edge.
        """
        inverse = jnp.where(power + self.taper > 0, 1 / (power + self.taper), jnp.inf)
        location = self.rate * (2 - self.taper * self.d / power) * inverse
        return Spherical(
            location, inverse / power, inverse / power + (1 / alpha - 2 / power) / alpha
        )

    def variances(self, correlation: Array, alpha: Array) -> tuple[Array, Array]:
        """Of the standardised mean and covariance, but for the factor ∫ p^(2α−1) / (∫ p^α)²."""
        d, slope, noise = self.d, self.spread(alpha, alpha), self.spread(2 * alpha - 1, alpha)
        pair = noise.shape / slope.shape**2
        trace = (2 * noise.shape + d * noise.size) * (2 / (2 * slope.shape + d * slope.size)) ** 2
        cov = pair + (pair + (trace - 2 * pair) / d) * correlation**2
        # With an infinite slope, the estimate converges faster than 1/√n.
        steep, rough = slope.shape == jnp.inf, noise.shape == jnp.inf
        limit = jnp.where(rough & (alpha != 1), jnp.inf, 0)
        mean = jnp.full(d, noise.location / slope.location**2)
        return jnp.where(steep | rough, limit, mean), jnp.where(steep | rough, limit, cov)
