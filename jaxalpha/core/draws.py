"""Gamma variables, many at a time. JAX's own sampler runs a loop for each draw."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.lanes import varying
from jaxalpha.core.special import log_ratio


def log_gammas(key: Array, k: Array, shape: tuple[int, ...]) -> Array:
    """Logarithms of Gamma variables of shape `k` and rate 1. They are differentiable in `k`."""
    own, boost = jax.random.split(key)
    # A variable of shape k + 1 times u^(1/k) has shape k.
    draws = _gammas(own, jnp.where(k < 1, k + 1, k), math.prod(shape)).reshape(shape)
    u = jnp.where(k < 1, 1 - jax.random.uniform(boost, shape, k.dtype), 1)
    one = jnp.ones_like(k)
    return log_ratio(draws, one) + log_ratio(u, one) / k


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _gammas(key: Array, k: Array, count: int) -> Array:
    """Marsaglia and Tsang's method, for k ≥ 1. It accepts at least 95 candidates in 100."""
    d, pool = k - 1 / 3, count + count // 12 + 16

    def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        key, draws, filled = state
        key, first, second = jax.random.split(key, 3)
        z, u = (
            jax.random.normal(first, (pool,), k.dtype),
            jax.random.uniform(second, (pool,), k.dtype),
        )
        y = z / jnp.sqrt(9 * d)
        # This is z²/2 + d (1 − v + log v) for v = (1 + y)³. The series does not cancel at large k.
        rest = log_ratio(1 + y, jnp.ones_like(y)) - y * (1 - y * (1 / 2 - y / 3))
        series = y**4 * (-1 / 4 + y * (1 / 5 - y * (1 / 6 - y / 7)))
        accepted = (y > -1) & (u < jnp.exp(3 * d * jnp.where(jnp.abs(y) < 0.03, series, rest)))
        places = jnp.where(accepted, filled + jnp.cumsum(accepted, dtype=jnp.int32) - 1, count)
        draws = draws.at[places].set(d * (1 + y) ** 3, mode="drop")
        return key, draws, filled + accepted.sum(dtype=jnp.int32)

    filled = jnp.where(jnp.isfinite(k) & (k >= 1), 0, count).astype(jnp.int32)
    state = varying((key, jnp.full(count, jnp.nan, k.dtype), filled))
    return lax.while_loop(lambda state: state[2] < count, attempt, state)[1]


@_gammas.defjvp
def _(
    count: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    draws = _gammas(*primals, count)
    return draws, lax.random_gamma_grad(
        jnp.broadcast_to(primals[1], draws.shape), draws
    ) * tangents[1]
