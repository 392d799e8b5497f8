"""Quadrature between known cuts, by the double-exponential rule of Takahasi and Mori.

Its nodes crowd toward every cut, so a kink, a pole or a narrow peak there costs no accuracy. They
move with the cuts, so derivatives are right where the edge of a support moves.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxalpha.core.domains import Interval
from jaxalpha.core.integration.line import Line, LogDensity, find_peak
from jaxalpha.core.lanes import varying
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon


class Outline(NamedTuple):
    """Where a scalar density lies: the ends of its mass, which may be infinite, and its peak."""

    low: Array
    center: Array
    high: Array
    width: Array

    @classmethod
    def of(cls, log_f: LogDensity, support: Interval, model: Model) -> "Outline":
        """Search for the peak, which is often at the value of one of the model's fields."""
        line = Line(model.support)
        landmarks = jnp.concatenate(
            [field.ravel() for field in model.arrays.values()] or [jnp.zeros(1)]
        )[:6]
        positions = jnp.nan_to_num(line.position(landmarks), posinf=0, neginf=0)
        peak = lax.stop_gradient(find_peak(line, log_f, positions))
        offsets = jnp.stack([-peak.widths[0], 0, peak.widths[1]])
        left, center, right = line.point(peak.center, offsets)[0]
        return cls.within(support, center, (right - left) / 2)

    @classmethod
    def within(cls, support: Interval, center: Array, width: Array) -> "Outline":
        low, high = (jnp.asarray(end, center.dtype) for end in (support.low, support.high))
        return cls(low, center, high, width)

    def where_positive(self, function: LogDensity) -> "Outline":
        """With each end drawn in to where `function` first turns negative, if it does."""
        low, center, high, width = lax.stop_gradient(self)

        def crossing(x: Array) -> tuple[Array, Array, Array]:
            negative = lax.stop_gradient(jax.vmap(function)(x)) < 0
            first = jnp.argmax(negative)
            return x[jnp.maximum(first - 1, 0)], x[first], negative.any()

        def narrow(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            return crossing(jnp.linspace(*ends, 17))[:2]

        def edge(side: Array, otherwise: Array) -> Array:
            offsets = np.append(0, np.geomspace(0.01, 1e12, 31)).astype(center.dtype)
            inner, outer, found = crossing(jnp.clip(center + side * width * offsets, low, high))
            inner, outer = lax.fori_loop(0, 6, narrow, varying((inner, outer)))
            x = inner
            for _ in range(2):  # Two of Newton's steps carry the edge's first three derivatives.
                value, slope = jax.jvp(function, (x,), (jnp.ones_like(x),))
                usable = found & (
                    jnp.abs(value) <= jnp.abs(slope) * (2 * jnp.abs(outer - inner) + 1e-3 * width)
                )
                x = x - jnp.where(usable, value, 0) / jnp.where(usable & (slope != 0), slope, 1)
            return jnp.where(found, x, otherwise)

        low, high = jax.vmap(edge)(
            jnp.array([-1, 1], center.dtype), jnp.stack([self.low, self.high])
        )
        return self._replace(low=low, high=high)


def nodes_between(cuts: Array, width: Array, density: int) -> tuple[Array, Array]:
    """Points x and log widths, `(pieces, nodes)`, such that ∫ f = Σ exp(log width) f(x).

    `cuts` are sorted, and at least one is finite. `width` is the scale of an unbounded piece, and
    each piece gets about ten times `density` nodes.
    """
    reach = math.asinh(0.45 * math.log(jnp.finfo(cuts.dtype).max) / math.pi)
    half = 2 * int(reach * density / 2)
    t = np.arange(-half, half + 1)[None] / density
    s, log_step = math.pi * np.sinh(t), np.log(math.pi * np.cosh(t) / density)
    share = 1 / (1 + np.exp(np.abs(s)))

    def table(values: np.ndarray) -> np.ndarray:
        return values.astype(cuts.dtype)

    low, high = cuts[:-1, None], cuts[1:, None]
    empty, from_low, from_high = ~(low < high), jnp.isfinite(low), jnp.isfinite(high)
    low, high, bounded = (
        jnp.where(from_low, low, 0),
        jnp.where(from_high, high, 0),
        from_low & from_high,
    )
    size = jnp.where(bounded & ~empty, high - low, lax.stop_gradient(width))
    inner = jnp.where(t < 0, low + size * table(share), high - size * table(share))
    outer = jnp.where(from_low, low, high) + jnp.where(from_low, size, -size) * table(np.exp(s / 2))
    log_widths = jnp.log(size) + jnp.where(
        bounded,
        table(log_step + np.log(share * (1 - share))),
        table(log_step + s / 2 - math.log(2)),
    )
    return jnp.where(bounded, inner, outer), jnp.where(empty, -jnp.inf, log_widths)


def every_other(log_terms: Array) -> Array:
    """The terms of the rule with half the nodes. Its error bounds that of the full rule."""
    return log_terms[..., ::2] + math.log(2)


def diverges(log_terms: Array) -> Array:
    """Whether the terms of an integral still grow at the outermost nodes, and matter there."""
    last, before = log_terms[:, np.array([0, -1])], log_terms[:, np.array([1, -2])]
    return ((last >= before) & (last - log_terms.max() > math.log(epsilon(last)))).any()


def is_cut_short(log_terms: Array) -> Array:
    """Whether a tail or a pole holds mass beyond the outermost nodes."""
    last = log_terms[:, np.array([0, -1])].max()
    return last - logsumexp(log_terms) > 0.5 * math.log(epsilon(last))


def retired(x: Array, log_terms: Array) -> tuple[Array, Array]:
    """The nodes, with those that do not matter moved to one that does; and which ones matter.

    Derivatives overflow at far nodes, and 0 × ∞ would make the whole gradient NaN.
    """
    matters = log_terms - log_terms.max() > 1.5 * math.log(epsilon(x))
    return jnp.where(matters, x, lax.stop_gradient(x).ravel()[jnp.argmax(log_terms)]), matters


def fitted_nodes(
    log_f: Callable[[Array], Array], outline: Outline, support: Interval, powers: Array
) -> tuple[Array, Array, Array]:
    """Flat nodes and log widths for each ∫ f^power, and what to add to each logarithm.

    That is 0, or +∞ if the integral diverges, or NaN if these nodes do not resolve it.
    """
    low, center, high, width = outline
    # The outer pieces hold no mass unless the outline has missed some, and then they tell.
    whole = Outline.within(support, center, width)
    cuts = jnp.stack([whole.low, low, center, high, whole.high])
    x, log_widths = nodes_between(cuts, width, 16)
    held, widths, powers = lax.stop_gradient((x, log_widths, powers))
    values = log_f(held.ravel()).reshape(x.shape)
    usable = support.contains(held) & ~jnp.isnan(values) & (widths > -jnp.inf)
    terms = jax.vmap(lambda power: jnp.where(usable, power * values + widths, -jnp.inf))(powers)

    def fault(terms: Array) -> Array:
        error = jnp.abs(logsumexp(terms) - logsumexp(every_other(terms)))
        doubtful = ~(error < epsilon(x) ** 0.3) | is_cut_short(terms)
        infinite = diverges(terms) | (terms.max() == jnp.inf)
        return jnp.where(infinite, jnp.inf, jnp.where(doubtful, jnp.nan, jnp.zeros_like(error)))

    x, matters = retired(x, jax.vmap(lambda terms: terms - terms.max())(terms).max(axis=0))
    return x.ravel(), jnp.where(matters, log_widths, -jnp.inf).ravel(), jax.vmap(fault)(terms)
