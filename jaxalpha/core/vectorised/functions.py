"""Float64 functions made of arithmetic alone. Each is one `jit`, which replaces one primitive.

They end in a quotient: XLA copies cheaper operations into each of their users.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.special import STIRLING, STIRLING_FROM, polynomial

_MANTISSA_BITS = 52
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
_ATANH = [2 / k for k in range(1, 21, 2)]
_SINE = [(-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k + 1) for k in range(11)]
"""Of sin(π r) / (π r), in r²."""


@jax.custom_jvp
def _log(x: Array, less_one: Array) -> Array:
    """log x. Near 1 it reads `less_one`, which may hold more of the digits of x − 1."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    octaves = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = lax.bitcast_convert_type(bits - (octaves << _MANTISSA_BITS), x.dtype)
    excess = jnp.where(octaves == 0, less_one, mantissa - 1)
    z = excess / (2 + excess)
    value = z * polynomial(_ATANH, z * z) + math.log(2) * octaves.astype(jnp.int32).astype(x.dtype)
    is_zero = jnp.abs(x) < jnp.finfo(x.dtype).tiny
    bottom = jnp.where(is_zero | (x == jnp.inf), 0, jnp.where(x > 0, 1, jnp.nan))
    return jnp.where(is_zero, -1, value) / bottom


_log.defjvp(lambda values, tangents: (_log(*values), tangents[0] / values[0]))


@jax.jit
def log(x: Array) -> Array:
    return _log(x, x - 1)


@jax.jit
def log1p(x: Array) -> Array:
    return _log(1 + x, x)


@jax.jit
def power(x: Array, y: Array) -> Array:
    y = y.astype(x.dtype)
    size = jnp.where((y == 0) | (jnp.abs(x) == 1), 1, jnp.exp(y * log(jnp.abs(x))))
    is_whole, is_even = jnp.round(y) == y, jnp.round(y / 2) == y / 2
    sign = jnp.where(is_whole, jnp.where(is_even, 1, -1), jnp.where(x == -jnp.inf, 1, jnp.nan))
    return size / jnp.where(jnp.where(is_whole, jnp.signbit(x), x < 0), sign, 1)


@jax.jit
def log_gamma(x: Array) -> Array:
    """Stirling's series, after Γ(x) Γ(1 − x) = π / sin πx and Γ(x + 1) = x Γ(x)."""
    is_negative, turn = x < 0, x - jnp.round(x)
    y = jnp.where(is_negative, 1 - x, x)
    is_small = y < STIRLING_FROM
    small, z = jnp.where(is_small, y, 1), jnp.where(is_small, y + STIRLING_FROM, y)
    # The factors y + i, paired from both ends.
    last = STIRLING_FROM - 1
    ends = small * (small + last)
    rising = math.prod(ends + i * (last - i) for i in range(STIRLING_FROM // 2))
    sine = jnp.abs(turn) * polynomial(_SINE, turn * turn)
    rest = jnp.where(is_small, rising, 1) / jnp.where(is_negative, sine, 1)
    inverse = 1 / z
    series = inverse * polynomial(STIRLING, inverse * inverse) + (math.log(2 * math.pi) - 1) / 2
    value = (z - 0.5) * (log(z) - 1) + series - log(rest)
    return jnp.where(jnp.isinf(x), jnp.inf, value) / jnp.where(is_negative & (x > -jnp.inf), -1, 1)


@jax.jit
def digamma(x: Array) -> Array:
    return jax.jvp(log_gamma, (x,), (jnp.ones_like(x),))[1]


@jax.jit
def trigamma(order: Array, x: Array) -> Array:
    """`polygamma` at order 1."""
    return jax.jvp(digamma, (x,), (jnp.ones_like(x),))[1]
