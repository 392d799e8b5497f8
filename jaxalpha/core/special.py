"""Pieces of Gamma-like densities, in forms that do not cancel at large parameters.

x log x − log Γ(x) is of order log x, but each of its terms is of order x log x. Densities written
with `log_peak` and `deviance` never form those terms (Loader's saddle-point form). They are also
several times faster on a CPU than XLA's log-gamma and its derivatives.
"""

import functools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
STIRLING_FROM = 8
"""From here on, the series is exact to float64."""


@jax.custom_jvp
@jax.jit
def log_ratio(top: Array, bottom: Array) -> Array:
    """log(top / bottom) of positive finite numbers: exact near 1, and never out of range."""
    info = jnp.finfo(jnp.result_type(top, bottom))
    top, bottom = jnp.broadcast_arrays(top.astype(info.dtype), bottom.astype(info.dtype))
    high, low = (lax.bitcast_convert_type(a, jnp.dtype(f"int{info.bits}")) for a in (top, bottom))
    # The bits of a float are nearly its logarithm, so these octaves leave a ratio in (2/3, 3/2).
    octaves = (high - low + (1 << info.nmant - 1)) >> info.nmant
    to_one = ((low >> info.nmant) + info.minexp - 1) << info.nmant
    a = lax.bitcast_convert_type(high - (octaves << info.nmant) - to_one, info.dtype)
    b = lax.bitcast_convert_type(low - to_one, info.dtype)
    z = (a - b) / (a + b)
    atanh = z * polynomial([1 / k for k in range(1, 2 * (info.nmant // 5) + 3, 2)], z * z)
    value = 2 * atanh + math.log(2) * octaves.astype(info.dtype)
    is_regular = (top > 0) & (bottom > 0) & (top < jnp.inf) & (bottom < jnp.inf)
    return jnp.where(is_regular, value, jnp.nan)


@log_ratio.defjvp
def _(values: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return log_ratio(*values), tangents[0] / values[0] - tangents[1] / values[1]


def deviance(x: Array, mean: Array) -> Array:
    """x log(x / mean) + mean − x, with an error no larger than that of rounding `mean`."""
    return (mean - x) - x * log_ratio(mean, x)


def relative_deviance(gap: Array) -> Array:
    """`deviance(1, 1 + gap)`, where the gap is known better than the sum."""
    return gap - jnp.log1p(gap)


@jax.custom_jvp
@jax.jit
def log_peak(x: Array) -> Array:
    """x log x − x − log Γ(x), which is near ½ log(x / 2π) for large x."""
    is_small, small, z = _lifted(x)
    inverse = 1 / z
    rising = math.prod((small + i) * inverse for i in range(STIRLING_FROM))
    lift = jnp.where(is_small, small * jnp.log(small * inverse) + STIRLING_FROM, 0)
    root = jnp.where(is_small, rising, 1) * jnp.sqrt(z)
    series = inverse * polynomial(STIRLING, inverse * inverse)
    return lift + jnp.log(root / math.sqrt(2 * math.pi)) - series


@log_peak.defjvp
def _(values: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return log_peak(*values), _log_peak_slope(*values) * tangents[0]


@jax.jit
def _log_peak_slope(x: Array) -> Array:
    """log x − ψ(x). As sums over an axis, it and its own derivatives compile quickly."""
    is_small, small, z = _lifted(x)

    def column(values: Sequence[float]) -> Array:
        return jnp.asarray(values, x.dtype).reshape(-1, *[1] * x.ndim)

    lift = jnp.log(small / z) + (1 / (small[None] + column(range(STIRLING_FROM)))).sum(axis=0)
    factors = column([0.5, *((2 * j + 1) * c for j, c in enumerate(STIRLING))])
    powers = column([1, *range(2, 2 * len(STIRLING) + 1, 2)])
    series = (factors * jnp.exp(-powers * jnp.log(z)[None])).sum(axis=0)
    return jnp.where(is_small, lift, 0) + series


def _lifted(x: Array) -> tuple[Array, Array, Array]:
    """Γ(x + 1) = x Γ(x) lifts a small x to where Stirling's series holds."""
    is_small = x < STIRLING_FROM
    return is_small, jnp.where(is_small, x, 1), jnp.where(is_small, x + STIRLING_FROM, x)


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    *rest, last = coefficients
    return functools.reduce(lambda value, c: value * x + c, rest[::-1], jnp.full_like(x, last))
