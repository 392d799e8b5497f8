"""A robust start in several dimensions, by concentration steps on the nearest half.

The first half is the nearest in Euclidean terms. Where columns are correlated it can hold a cluster
of outliers, which further steps keep. So a rival half is cut from one side of the sample.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.data import Data
from jaxalpha.core.lanes import select, varying
from jaxalpha.core.numerics import matmul, matvec
from jaxalpha.core.order.quantiles import median, quantile
from jaxalpha.solvers.elliptical.ellipsoids import Cloud, Ellipsoid, Free, is_singular, outer

_STEPS = 4
_RIVAL_STEPS = 2
_REACH = 6
"""The r², for each dimension, beyond which a point fades from the choice of a side."""
_STRETCH = 1.25
"""A half is narrower than the points around it. This ratio of variances means a cluster in it."""


class _Half(NamedTuple):
    near: Array
    """Which points it holds."""
    centroid: Array
    """Their mean, even where the ellipsoid's is fixed."""
    ellipsoid: Ellipsoid
    precision: Array
    log_det: Array
    r2: Array
    singular: Array


def concentrate(data: Data, free: Free) -> Ellipsoid:
    """Start from points `(n, d)` that have coordinatewise median 0 and robust spread 1.

    Take the moments of the (n + d + 1) // 2 nearest points, four times over, and twice for the
    rival. Scale the better half's covariance so that the median r² is that of χ². A singular first
    half leaves the diagonal start.
    """
    cloud, d = Cloud(data), data.x.shape[1]
    n = jnp.round(jnp.minimum(data.copies, 1e6 * len(data.x)))
    share = (jnp.minimum(n, (n + d + 1) // 2) - 0.5) / n
    standard, no = Ellipsoid.standard(data.x), jnp.asarray(False)

    def lowest(ranks: Array, singular: Array) -> _Half:
        near = ranks <= quantile(data.with_points(ranks), share)
        _, (centroid, cov) = cloud.moments(near.astype(ranks.dtype))
        ellipsoid = (
            Ellipsoid(centroid, cov)
            if free.mean
            else Ellipsoid(standard.mean, cov + outer(centroid))
        )
        precision, log_det, resolution = ellipsoid.inverted()
        r2 = cloud.distances(ellipsoid.mean, precision)
        singular |= is_singular(resolution)
        return _Half(near, centroid, ellipsoid, precision, log_det, r2, singular)

    def step(count: Array, halves: tuple[_Half, _Half]) -> tuple[_Half, _Half]:
        # One loop serves both halves, so that a step is compiled once.
        first, last = halves
        seed = lax.cond(
            count == _STEPS, lambda: _toward_outliers(cloud, last), lambda: (last.r2, last.singular)
        )
        return select(count == _STEPS, last, first), lowest(*seed)

    r2 = (cloud.data.x.T**2).sum(axis=0)
    blank = _Half(r2 < 0, standard.mean, standard, standard.cov, jnp.zeros_like(r2[0]), r2, no)
    first, rival = lax.fori_loop(0, _STEPS + _RIVAL_STEPS, step, varying((blank, blank)))
    half = select(_beats(rival, first), rival, first)
    chi2_median = d - 2 / 3 + 32 / (405 * d) + 1472 / (25515 * d * d)
    scale = median(data.with_points(half.r2)) / chi2_median
    mean, cov = half.ellipsoid
    return select(half.singular | ~(scale > 1e-3), standard, Ellipsoid(mean, scale * cov))


def _toward_outliers(cloud: Cloud, half: _Half) -> tuple[Array, Array]:
    """The points' positions along the axis of their skew, and whether it rests on singular moments.

    A tight cluster that captured the half lies wholly in it. The other points are then clean, so
    they give the metric, and the half is wider than they are along the axis. Otherwise the outliers
    lie on the side of the large r².
    """
    reach = _REACH * len(half.centroid)
    say = (reach / jnp.maximum(half.r2, reach)) ** 2
    _, rest = cloud.moments(jnp.where(half.near, 0, say))
    precision, _, resolution = rest.inverted()
    excess = half.r2 - cloud.data.mean(say * half.r2) / cloud.data.mean(say)
    axis = matvec(precision, matmul(cloud.data.x.T, cloud.data.weigh(say * excess)))
    captured = _form(half.ellipsoid.cov, axis) > _STRETCH * _form(rest.cov, axis)
    positions = matmul(jnp.where(captured, -axis, axis), cloud.data.x.T)
    return positions, half.singular | is_singular(resolution)


def _beats(rival: _Half, first: _Half) -> Array:
    """Whether the first half's centroid is much farther from the rival than the reverse.

    A half that holds a cluster is stretched over the clean half's centroid, while its own is
    dragged away. Determinants alone would not tell: a tight cluster makes the smallest.
    """

    def gap(of: _Half, to: _Half) -> Array:
        return _form(to.precision, of.centroid - to.ellipsoid.mean)

    handicap = jnp.where(rival.log_det < first.log_det, 0, 2)
    return ~rival.singular & (gap(first, rival) > 2 * gap(rival, first) + handicap)


def _form(matrix: Array, vector: Array) -> Array:
    return (matvec(matrix, vector) * vector).sum()
