"""The closed form: the sample mean, and the covariance with divisor n."""

import jax.numpy as jnp
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.numerics import matmul, power_of_two
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid


def sample_moments(data: Data, mean: Array | None = None) -> Ellipsoid:
    """Of points `(n, d)`. With `mean` given, the second moment is taken about it."""
    # Counted from one of the points, a constant column has a variance of exactly 0.
    origin = data.x[0] if mean is None else mean
    centered = data.x.T - origin[:, None]
    if mean is None:
        offset = data.means(centered)
        mean, centered = origin + offset, centered - offset[:, None]
    cov = matmul(data.weigh(centered), centered.T) / data.total
    return Ellipsoid(mean, cov if data.weights is None else (cov + cov.T) / 2)


def sample_mean_and_std(data: Data, mean: Array | None = None) -> tuple[Array, Array]:
    """Of scalar points, even where their squares would overflow or underflow."""
    largest = jnp.abs(data.x).max()
    unit = power_of_two(largest if mean is None else jnp.maximum(largest, jnp.abs(mean)))
    x = data.x / unit
    center = x[0] + data.mean(x - x[0]) if mean is None else mean / unit
    return unit * center, unit * jnp.sqrt(data.mean((x - center) ** 2))
