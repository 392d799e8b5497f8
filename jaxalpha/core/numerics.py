"""Small numerical routines that stay accurate where the obvious formula does not."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammainc, gammaincc, gammaln, ndtri

# GPUs and TPUs multiply float32 matrices in reduced precision unless told otherwise.
matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)
einsum = functools.partial(jnp.einsum, precision=lax.Precision.HIGHEST)


def matvec(matrix: Array, vector: Array) -> Array:
    """matrix @ vector as a sum of products, which XLA can fuse with its neighbours."""
    return (matrix * vector[None]).sum(axis=1)


def stacked(rows: Sequence[Array]) -> Array:
    """`jnp.stack`, as selections. XLA vectorises what it fuses with those, but not with a stack."""
    index = jnp.arange(len(rows)).reshape(-1, *[1] * rows[0].ndim)
    chosen = rows[0][None]
    for i, row in enumerate(rows[1:], 1):
        chosen = jnp.where(index == i, row[None], chosen)
    return chosen


def symmetric_sum(entry: Callable[..., Array], size: int, weights: Array) -> Array:
    """The weighted sum over the points of a small symmetric matrix, whose entries are `(n,)`."""
    pairs = np.tril_indices(size)
    return symmetric(matmul(stacked(list(map(entry, *pairs))), weights), pairs)


def symmetric(entries: Array, pairs: tuple[np.ndarray, ...]) -> Array:
    """The symmetric matrix that has these `entries` at the indices `pairs` of one triangle."""
    place = np.zeros((pairs[0].max() + 1,) * 2, np.int32)
    place[pairs] = place.T[pairs] = np.arange(len(entries))
    return entries[place]


def epsilon(like: Array) -> float:
    """The spacing of floats near 1, in the dtype of `like`."""
    return float(jnp.finfo(like.dtype).eps)


def clipped(x: Array, reach: Array) -> Array:
    """x, kept within ±`reach`. Its derivative is cheaper than that of `jnp.clip`."""
    return jnp.where(jnp.abs(x) > reach, jnp.where(x > 0, reach, -reach), x)


def power_of_two(x: Array) -> Array:
    """The largest power of two not above |x|: a unit that divides without rounding."""
    info = jnp.finfo(x.dtype)
    bits = lax.bitcast_convert_type(lax.stop_gradient(jnp.abs(x)), jnp.dtype(f"int{info.bits}"))
    unit = lax.bitcast_convert_type(bits >> info.nmant << info.nmant, x.dtype)
    return jnp.clip(unit, info.tiny, 1 / info.tiny)


def log1p_ratio(x: Array) -> Array:
    """log(1 + x) / x, with accurate derivatives at and near 0."""
    small = jnp.abs(x) < epsilon(x) ** (1 / 7)
    near, far = jnp.where(small, x, 0), jnp.where(small, 1, x)
    series = functools.reduce(lambda rest, k: 1 / k - near * rest, range(8, 0, -1), 0.0 * near)
    return jnp.where(small, series, jnp.log1p(far) / far)


def expm1_ratio(x: Array, exp: Array | None = None) -> Array:
    """(exp(x) − 1) / x, with accurate derivatives at and near 0. Pass `exp` if it is at hand."""
    small = jnp.abs(x) < epsilon(x) ** (1 / 8)
    near, far = jnp.where(small, x, 0), jnp.where(small, 1, x)
    series = functools.reduce(lambda rest, k: 1 + near * rest / k, range(8, 1, -1), 1 + 0 * near)
    return jnp.where(small, series, ((jnp.exp(far) if exp is None else exp) - 1) / far)


def log_gamma_ratio(inverse: Array, shift: float) -> Array:
    """log Γ(m + shift) − log Γ(m) − shift × log |m| at m = 1 / `inverse`, smooth through m = ±∞.

    For negative m it is continued by reflection, as
    log Γ(1 − m) − log Γ(1 − m − shift) − shift × log |m|.
    """
    small = jnp.abs(inverse) * (1 + abs(shift)) < epsilon(inverse) ** (1 / 8) / 2
    t, s = jnp.where(small, inverse, 0), shift
    # Stirling's series: the coefficients are (−1)^k (B_k(s) − B_k(0)) / (k (k − 1)).
    bernoulli = (
        s**2 - s,
        s**3 - 1.5 * s**2 + 0.5 * s,
        s**4 - 2 * s**3 + s**2,
        s**5 - 2.5 * s**4 + 5 / 3 * s**3 - s / 6,
        s**6 - 3 * s**5 + 2.5 * s**4 - 0.5 * s**2,
        s**7 - 3.5 * s**6 + 3.5 * s**5 - 7 / 6 * s**3 + s / 6,
    )
    series = sum((-1) ** k * b / (k * (k - 1)) * t ** (k - 1) for k, b in enumerate(bernoulli, 2))
    m = 1 / jnp.where(small, 1 / (2 + abs(shift)), inverse)
    top, bottom = jnp.where(m > 0, m + s, 1 - m), jnp.where(m > 0, m, 1 - m - s)
    return jnp.where(small, series, gammaln(top) - gammaln(bottom) - s * jnp.log(jnp.abs(m)))


def chi2_quantile(level: Array, d: int) -> Array:
    """The `level` quantile of χ² with `d` degrees of freedom."""
    if d == 1:
        return ndtri((1 - level) / 2) ** 2
    half, upper = d / 2, level > 0.5
    target = jnp.log(jnp.where(upper, 1 - level, level))

    def newton(_: Array, log_x: Array) -> Array:
        # Both log tails are concave in log x, so the iteration cannot cycle.
        x = jnp.exp(log_x)
        log_tail = jnp.log(jnp.where(upper, gammaincc(half, x), gammainc(half, x)))
        slope = jnp.where(upper, -1, 1) * jnp.exp(half * log_x - x - gammaln(half) - log_tail)
        return log_x - (log_tail - target) / slope

    wilson_hilferty = 1 - 2 / (9 * d) + ndtri(level) * (2 / (9 * d)) ** 0.5
    start = jnp.log(half * jnp.maximum(wilson_hilferty, 0.1) ** 3)
    return 2 * jnp.exp(lax.fori_loop(0, 6, newton, start))


def invert(matrix: Array) -> tuple[Array, Array]:
    """The inverse of a positive definite matrix, and its pivots, whose product is its determinant.

    A pivot is a column's variance given the columns before it. The sweep operator vectorises over
    a batch of small matrices, where a call to LAPACK for each would cost more than the sums.
    """
    index = jnp.arange(len(matrix))

    def sweep(matrix: Array, k: Array) -> tuple[Array, Array]:
        here = index == k
        pivot = matrix[k, k]
        row = jnp.where(here, -1, matrix[k])
        rest = jnp.where(here | here[:, None], 0, matrix)
        return rest - row[:, None] * (row / pivot), pivot

    swept, pivots = jax.lax.scan(sweep, matrix, index)
    return -swept, pivots


def is_regular(matrix: Array, pivots: Array) -> Array:
    """Whether a covariance is positive definite by more than its rounding, in any units."""
    return jnp.all(pivots > epsilon(matrix) ** 0.75 * jnp.abs(jnp.diagonal(matrix)))
