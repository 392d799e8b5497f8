"""The two passes over multivariate data that every elliptical solver makes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.numerics import epsilon, invert, matmul, matvec, symmetric
from jaxalpha.core.stepwise import each_block

_MAX_FEATURE_DIMENSION = 12
_BLOCK_ENTRIES = 20_000


class Free(NamedTuple):
    """Which of the two parameters are estimated."""

    mean: bool
    cov: bool


class Ellipsoid(NamedTuple):
    mean: Array
    cov: Array

    @classmethod
    def standard(cls, like: Array) -> "Ellipsoid":
        """Mean 0 and unit covariance, for points `like`, `(n, d)`."""
        d = like.shape[1]
        return cls(jnp.zeros(d, like.dtype), jnp.eye(d, dtype=like.dtype))

    def inverted(self) -> tuple[Array, Array, Array]:
        """The precision, the log determinant, and the resolution.

        The resolution is the smallest conditional variance, relative to the size of the sums that
        it came from. Rounding has ruined a covariance whose resolution is near epsilon.
        """
        precision, pivots = invert(self.cov)
        size = 1 + jnp.diagonal(self.cov) + self.mean**2
        return precision, jnp.log(pivots).sum(), (pivots / size).min()

    def is_far(self, resolution: Array) -> Array:
        """Whether points standardised for the unit ellipsoid no longer serve this one."""
        eps = epsilon(self.cov)
        return (resolution < eps ** (1 / 3)) | (jnp.diagonal(self.cov).max() > 1 / eps)


def standard_limit(like: Array) -> float:
    """How far out a standardised point may lie before sums of its fourth power could overflow."""
    return float(jnp.finfo(like.dtype).max) ** 0.19


def is_singular(resolution: Array) -> Array:
    return ~(resolution > epsilon(resolution) ** 0.75)


class Cloud:
    """Standardised points, `(n, d)`, laid out so that each pass is a matrix product.

    In few dimensions the products of coordinates are formed once, and shared by every α. In
    many, the points are taken in blocks whose products stay in cache.
    """

    def __init__(self, data: Data) -> None:
        self.data = data
        n, d = data.x.shape
        rows = jnp.concatenate([jnp.ones((1, n), data.x.dtype), data.x.T])
        self.pairs = np.triu_indices(d + 1)
        self.features = None
        if d <= _MAX_FEATURE_DIMENSION:
            self.features = jnp.concatenate([rows[i][None] * rows[i:] for i in range(d + 1)])
        else:
            self.blocks = -(-n * d // _BLOCK_ENTRIES)
            self.columns = self._in_blocks(rows.T)
            self.rows = self.columns.mT

    def distances(self, mean: Array, precision: Array) -> Array:
        """Each point's squared Mahalanobis distance."""
        pull = matvec(precision, mean)
        edge = jnp.concatenate([(pull * mean).sum()[None], -pull])
        form = jnp.concatenate([edge[None], jnp.concatenate([-pull[:, None], precision], axis=1)])
        if self.features is None:
            r2 = each_block(lambda rows: (matmul(form, rows) * rows).sum(axis=0), self.rows)
            return r2.ravel()[: len(self.data.x)]
        doubled = np.where(self.pairs[0] == self.pairs[1], 1, 2).astype(form.dtype)
        return matmul(form[self.pairs] * doubled, self.features)

    def moments(self, weights: Array, about: Array | None = None) -> tuple[Array, Ellipsoid]:
        """The total, mean and covariance under `weights`, taken `about` a fixed mean if given."""
        weights = self.data.weigh(weights)
        if self.features is None:
            blocks = self.rows, self._in_blocks(weights), self.columns
            sums = each_block(lambda b: matmul(b[0] * b[1][None], b[2]), blocks).sum(axis=0)
            sums = (sums + sums.T) / 2
        else:
            sums = symmetric(matmul(self.features, weights), self.pairs)
        mean = sums[0, 1:] / sums[0, 0]
        cov = sums[1:, 1:] / sums[0, 0] - outer(mean)
        if about is not None:
            mean, cov = about, cov + outer(mean - about)
        return sums[0, 0], Ellipsoid(mean, cov)

    def _in_blocks(self, values: Array) -> Array:
        padding = [(0, -len(values) % self.blocks)] + [(0, 0)] * (values.ndim - 1)
        return jnp.pad(values, padding).reshape(self.blocks, -1, *values.shape[1:])


def outer(vector: Array) -> Array:
    return vector[:, None] * vector[None]
