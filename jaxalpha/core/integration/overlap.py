"""The term of the divergence that joins two laws: the log power mean (1/γ) log E_p q^γ.

It is E_p log q at γ = 0. It is −∞ where the divergence is infinite, and NaN where a quadrature
could not vouch for its result.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxalpha.core.bracket import unit
from jaxalpha.core.data import Data
from jaxalpha.core.domains import Interval
from jaxalpha.core.equations import log_power_mean
from jaxalpha.core.integration.pieces import (
    Outline,
    diverges,
    every_other,
    is_cut_short,
    nodes_between,
    retired,
)
from jaxalpha.core.integration.quadrature import log_integral, rule_for
from jaxalpha.core.lanes import either
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon

LogDensities = Callable[[Array], tuple[Array, Array]]
"""log p and log q at a vector of points."""

_MAX_LISTED = 1 << 20
"""A sum over a fixed range is taken in full up to this many terms."""


def divided_difference(convex: Callable[[Array], Array], gamma: Array) -> Array:
    """(F(γ) − F(0)) / γ. Where that would cancel, it is the mean slope, by Gauss's rule."""
    nodes, weights = (v.astype(gamma.dtype) for v in np.polynomial.legendre.leggauss(3))
    points = gamma * np.concatenate([np.array([0, 1], gamma.dtype), (nodes + 1) / 2])
    values, slopes = jax.jvp(jax.vmap(convex), (points,), (jnp.ones_like(points),))
    is_straight = (jnp.abs(slopes[1] - slopes[0]) < 0.02) & jnp.isfinite(values[1])
    is_straight &= jnp.abs(gamma) < epsilon(gamma) ** 0.15
    mean_slope = (slopes[2:] * weights).sum() / 2
    return jnp.where(is_straight, mean_slope, (values[1] - values[0]) / unit(gamma))


def of_masses(log_p: Array, log_q: Array, gamma: Array) -> Array:
    """For masses `exp(log_p)`, which are scaled to sum to 1, and the values of log q at them."""
    log_p, log_q = log_p.ravel() - logsumexp(log_p), log_q.ravel()
    present, zero = log_p != -jnp.inf, log_q == -jnp.inf
    counted = present & ~zero
    terms = jnp.where(counted, log_p, 0) + gamma * jnp.where(counted, log_q, 0)
    log_mean = logsumexp(terms, where=counted | ~counted.any())
    # The first form keeps its digits near γ = 0; the second, where the masses underflow.
    near = (jnp.abs(gamma) < epsilon(gamma) ** 0.15) & (jnp.abs(log_mean) < 1) | (gamma == 0)
    data = Data.of(log_q, jnp.exp(log_p))
    close = log_power_mean(data.x, data, gamma)
    value = jnp.where(near, close, log_mean / unit(gamma))
    lost = ~counted.any() | ((present & zero).any() & (gamma <= 0))
    return jnp.where(lost, -jnp.inf, value)


def on_line(densities: LogDensities, p: Outline, q: Outline, gamma: Array, density: int) -> Array:
    """For two densities on the line, by quadrature between their ends and peaks.

    `density` is that of the nodes, as in `nodes_between`.
    """

    def evaluate(x: Array) -> tuple[Array, Array]:
        values = (value.reshape(x.shape) for value in densities(x.ravel()))
        log_p, log_q = (jnp.where(value < jnp.inf, value, -jnp.inf) for value in values)
        return log_p, log_q

    def survey(cuts: Array, density: int) -> tuple[Array, Array, Array, Array, Array]:
        x, log_widths = nodes_between(cuts, p.width, density)
        log_p, log_q = lax.stop_gradient(evaluate(x))
        masses = log_p + lax.stop_gradient(log_widths)
        sizes = lax.stop_gradient(gamma) * log_q + jnp.log1p(jnp.abs(log_q))
        return x, log_widths, masses, log_q, jnp.where(log_q > -jnp.inf, masses + sizes, -jnp.inf)

    def sorted_within_p(cuts: Array) -> Array:
        return jnp.sort(jnp.where(cuts <= p.low, p.low, jnp.where(cuts >= p.high, p.high, cuts)))

    cuts = jnp.stack([p.low, p.high, q.low, q.high, *lax.stop_gradient((p.center, q.center))])
    # The integrand's own peak may lie far from both.
    x, _, _, _, terms = survey(sorted_within_p(cuts), density // 4)
    cuts = jnp.append(cuts, lax.stop_gradient(x).ravel()[jnp.argmax(terms)])
    x, log_widths, masses, rough_q, terms = survey(sorted_within_p(cuts), density)

    eps = epsilon(x)
    x, matters = retired(x, jnp.maximum(masses, terms - jnp.nan_to_num(terms.max())))
    log_p, log_q = evaluate(x)
    # Where two supports end together, rounding may leave a sliver of p outside q.
    sliver = (rough_q == -jnp.inf) & (masses < jnp.log(eps)) & (gamma <= 0)
    log_p = jnp.where(matters & ~sliver, log_p + log_widths, -jnp.inf)
    value = of_masses(log_p, log_q, gamma)

    coarse = lax.stop_gradient(of_masses(every_other(log_p), log_q[:, ::2], gamma))
    doubtful = (
        (jnp.abs(value - coarse) > eps**0.3 * (1 + jnp.abs(value)))
        | ~(jnp.abs(logsumexp(masses)) < eps**0.4)
        | is_cut_short(terms)
    )
    uncovered = (p.low < q.low - 4 * eps * abs(q.low)) | (p.high > q.high + 4 * eps * abs(q.high))
    value = jnp.where(doubtful, jnp.nan, value)
    value = jnp.where(diverges(terms), jnp.where(gamma > 0, jnp.inf, -jnp.inf), value)
    return jnp.where(uncovered & (gamma <= 0), -jnp.inf, value)


def on_counts(p: Model, q: Model, gamma: Array) -> Array:
    """For two laws on whole numbers."""
    own, other = p.support, q.support
    if (x := _listed(own, gamma)) is not None:
        return of_masses(p.log_prob(x), q.log_prob(x), gamma)

    nodes, log_widths = rule_for(p, 1 + 0 * gamma).nodes(own)
    masses = log_widths + p.log_prob(nodes)
    if (x := _listed(other, gamma)) is not None:
        # All that p has outside q's few symbols is one mass, at which q is 0.
        beyond = logsumexp(masses, where=~other.contains(nodes))
        log_q = jnp.append(q.log_prob(x), -jnp.inf)
        value = of_masses(jnp.append(p.log_prob(x), beyond), log_q, gamma)
    else:

        def log_integrand(x: Array) -> Array:
            log_q = q.log_prob(x)
            return jnp.where(log_q == -jnp.inf, log_q, p.log_prob(x) + gamma * log_q)

        # The nodes of p serve only while q^γ barely tilts it.
        near = of_masses(masses, q.log_prob(nodes), gamma)
        is_near = (jnp.abs(gamma * near) < 0.01) & (jnp.abs(gamma) < 0.01) | (gamma == 0)
        common = Interval(
            own.low,
            own.high if not other.has_high else jnp.minimum(own.high, other.high),
            True,
            True,
        )
        value = either(
            is_near,
            lambda: near,
            lambda: log_integral(log_integrand, common, gamma.dtype) / unit(gamma),
        )
    uncovered = (own.low < other.low) | (own.high > other.high)
    return jnp.where(uncovered & (gamma <= 0), -jnp.inf, value)


def _listed(support: Interval, like: Array) -> Array | None:
    """Every member of a small support that no field moves."""
    fixed = all(isinstance(end, int | float) for end in (support.low, support.high))
    if fixed and support.high - support.low < _MAX_LISTED:
        return jnp.arange(support.low, support.high + 1, dtype=like.dtype)
    return None
