"""Integrals and sums over a support, on nodes that follow the model to any location and scale."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxalpha.core.domains import Interval
from jaxalpha.core.integration.line import Line, LogDensity, Peak, find_peak
from jaxalpha.core.integration.panels import integral_rule, sum_rule
from jaxalpha.core.lanes import any_lane, select, varying
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon, stacked
from jaxalpha.core.stepwise import in_parts

_PANELS = 32
_FIRST_PANELS = 6
"""On each side of the peak, before any is split."""
_MAX_LANDMARKS = 6
_PROBES = np.array([1, 1.5, 2, 2.4, 2.8, 3.2, 3.6, 4, 4.5, 5, 6, 7.5, 10, 14, 20, 30, 60, 1000])
"""The values of t at which to look for the end of the mass."""
_TAIL_STEP = 2.0
"""On a log scale, the gap between the two points that give a tail's rate of decay."""


class Rule(NamedTuple):
    """Panels fitted to one density. They also serve the models near it, and hold no derivative."""

    peak: Peak
    left: Array
    right: Array
    """Each panel's edges in the stretched coordinate t. An unused panel has no width."""
    offsets: Array
    log_widths: Array
    """The nodes on the line, and their weights there."""
    tails: Array
    """Two offsets at the far left and two at the far right; NaN where nothing lies beyond."""

    def nodes(self, support: Interval) -> tuple[Array, Array]:
        """Points x and log widths, such that ∫ f = Σ exp(log width) f(x)."""
        x, log_slope = Line(support).point(self.peak.center, self.offsets)
        return x, self.log_widths + log_slope

    def rounding(self, support: Interval) -> Array:
        """The spacing of floats at the peak, relative to its width: the limit of any accuracy."""
        x, log_slope = Line(support).point(self.peak.center, jnp.zeros_like(self.peak.center))
        return epsilon(x) * jnp.exp(jnp.log(jnp.abs(x)) - log_slope) / self.peak.widths.min()

    def log_terms(self, log_f: LogDensity, support: Interval, powers: Array) -> tuple[Array, Array]:
        """For each power, the logs of the terms of ∫ f^power; and log f at its highest node.

        The last two terms are the tails, which are +∞ where they diverge.
        """
        line, has_tail = Line(support), ~jnp.isnan(self.tails[:, 0])
        tails = jnp.where(has_tail[:, None], self.tails, 0)
        offsets = jnp.concatenate([self.offsets, tails.ravel()])
        values, log_slopes = line.log_density(log_f, self.peak.center, offsets)
        seen = values > -jnp.inf
        terms = powers[:, None] * jnp.where(seen, values, 0)[None] + log_slopes[None]
        body = jnp.where(seen[None, :-4], terms[:, :-4] + self.log_widths[None], -jnp.inf)

        # Beyond the reach of floats, a tail or a pole goes on as the power law that it was.
        ends = terms[:, -4:].reshape(-1, 2, 2)
        if not line.is_curved:
            ends += jnp.log(jnp.where(has_tail[:, None], jnp.abs(tails), 1))[None]
        has_tail = (has_tail & seen[-4:].reshape(2, 2).all(axis=1))[None]
        decay = (ends[..., 0] - ends[..., 1]) / _TAIL_STEP
        decays = decay > epsilon(decay) ** 0.4
        beyond = ends[..., 1] - jnp.log(jnp.where(has_tail & decays, decay, 1))
        beyond = jnp.where(has_tail, jnp.where(decays, beyond, jnp.inf), -jnp.inf)
        return jnp.concatenate([body, beyond], axis=1), values.max()

    def log_integrals(
        self, log_f: LogDensity, support: Interval, powers: Array
    ) -> tuple[Array, Array]:
        """log ∫ f^power for each power, +∞ where it diverges; and log f at its highest node."""
        terms, top = self.log_terms(log_f, support, powers)
        total = logsumexp(jnp.where(terms == jnp.inf, 0, terms), axis=1)
        return jnp.where((terms == jnp.inf).any(axis=1), jnp.inf, total), top


class PowerIntegral(NamedTuple):
    """∫ p^α for the models near one, on the nodes of that one. Build it with `around`."""

    rule: Rule
    alpha: Array
    log_mass: Array
    """log ∫ p, which should be 0."""
    log_value: Array
    kink_factor: Array
    """How much of the drift of log ∫ p shows in log ∫ p^α; 0 at a pole, and for a kernel."""

    @classmethod
    def around(cls, model: Model, alpha: Array) -> "PowerIntegral":
        held, power = lax.stop_gradient((model, alpha))
        rule, powers = rule_for(held, power), jnp.stack([jnp.ones_like(power), power])
        (log_mass, log_value), top = rule.log_integrals(held.log_prob, held.support, powers)
        # Fixed nodes miss the curvature of a kink that moves with the mode. ∫ p is constant, so
        # what it seems to gain is that part, which p^α has α p^(α−1) times over.
        factor = power * jnp.exp((power - 1) * top + log_mass - log_value)
        is_known = (factor < 4 * power**2) & model.is_normalized
        return cls(rule, alpha, log_mass, log_value, jnp.where(is_known, factor, 0))

    def at(self, model: Model) -> tuple[Array, Array]:
        """log ∫ p^α, and the drift of log ∫ p, which shows how well the nodes still serve."""
        powers = jnp.stack([jnp.ones_like(self.alpha), self.alpha])
        (log_mass, log_value), _ = self.rule.log_integrals(model.log_prob, model.support, powers)
        is_known = jnp.isfinite(self.log_mass) & model.is_normalized
        drift = jnp.where(is_known, log_mass - self.log_mass, 0)
        return log_value - self.kink_factor * drift, drift


@jax.jit
def rule_for(model: Model, alpha: Array) -> Rule:
    """The rule that resolves both p and p^α, for one scalar model."""
    if model.event_ndim:
        raise NotImplementedError(
            f"{type(model).__name__} is multivariate, and quadrature serves only scalar laws: "
            "define log_power_integral, start, sample and is_outlier as you need them."
        )
    return in_parts(_rule_for, 128)(*lax.stop_gradient((model, alpha)))


def _rule_for(model: Model, alpha: Array) -> Rule:
    # Modes and kinks tend to lie at the values of fields.
    fields = jnp.concatenate([jnp.ravel(field) for field in model.arrays.values()] or [alpha[None]])
    return _fitted(model.as_kernel().log_prob, model.support, alpha, fields[:_MAX_LANDMARKS])


def log_integral(log_f: LogDensity, support: Interval, dtype: np.dtype | type = float) -> Array:
    """log ∫ exp(`log_f`), differentiable in what `log_f` closes over and in the support's ends."""
    one = jnp.ones((), jnp.result_type(jax.eval_shape(log_f, jnp.zeros((), dtype)).dtype))
    held = Interval(_held(support.low), _held(support.high), support.closed, support.integer)
    rule = _fitted(lambda x: lax.stop_gradient(log_f(x)), held, one, 0 * one[None])
    return rule.log_integrals(log_f, support, one[None])[0][0]


def _held(end: Array | float) -> Array | float:
    return lax.stop_gradient(end) if isinstance(end, jax.Array) else end


def panel_nodes(line: Line, peak: Peak, left: Array, right: Array) -> tuple[Array, Array]:
    """Offsets and log weights on the line, `(8, panels)`, for panels with these edges in t."""
    if line.support.integer:
        offsets, weights = sum_rule(jnp.ceil(peak.offset(left)), jnp.ceil(peak.offset(right)))
        return offsets, jnp.log(weights)
    t, weights = integral_rule(left, right)
    return peak.offset(t), jnp.log(weights) + peak.log_stretch(t)


def _fitted(log_f: LogDensity, support: Interval, alpha: Array, landmarks: Array) -> Rule:
    line, eps = Line(support), epsilon(alpha)
    if support.integer and support.has_low:  # A law of counts often treats its first apart.
        landmarks = jnp.append(landmarks, jnp.array([support.low, support.low + 7.5], alpha.dtype))
    landmarks = jnp.nan_to_num(line.position(landmarks), posinf=0, neginf=0)
    peak = find_peak(line, log_f, landmarks)

    def log_terms(offsets: Array, log_widths: Array) -> Array:
        values, log_slopes = line.log_density(log_f, peak.center, offsets)
        return stacked([values, alpha * values]) + (log_slopes + log_widths)[None]

    edges, tails, log_unit = _first_edges(line, peak, landmarks, log_terms)

    @jax.jit
    def assess(left: Array, right: Array) -> tuple[Array, Array]:
        """Each panel's mass, and how much that changes if the panel is halved."""
        middle = (left + right) / 2
        sides = jnp.concatenate([left, left, middle]), jnp.concatenate([right, middle, right])
        offsets, log_widths = panel_nodes(line, peak, *sides)
        # A narrow second mode sits on an edge, where Gauss's nodes would not see it.
        inset = (sides[1] - sides[0]) * 1e-4
        rims = peak.offset(jnp.stack([sides[0] + inset, sides[1] - inset]))
        terms = log_terms(jnp.vstack([offsets, rims]), jnp.vstack([log_widths, log_widths[::7]]))
        terms = jnp.exp(terms - log_unit[:, None, None])
        whole, one, other = jnp.split(terms[:, :-2].sum(axis=1), 3, axis=1)
        rim = terms[:, -2:, : len(left)].sum(axis=1)
        return whole, jnp.abs(one + other - whole) + jnp.where(rim > 16 * whole, rim, 0)

    def worst(masses: Array, errors: Array) -> Array:
        return (errors / masses.sum(axis=1, keepdims=True)).max(axis=0)

    def is_rough(panels: tuple) -> Array:
        left, right, masses, errors = panels
        return (worst(masses, errors).max() > eps**0.65) & (left == right).any()

    def split(panels: tuple) -> tuple:
        left, right, masses, errors = panels
        old, new = jnp.argmax(worst(masses, errors)), jnp.argmax(left == right)
        cuts = jnp.stack([left[old], (left[old] + right[old]) / 2, right[old]])
        halves = cuts[:2], cuts[1:], *assess(cuts[:2], cuts[1:])
        slot = jnp.arange(_PANELS)

        def placed(values: Array, two: Array) -> Array:
            at = slot.reshape((1,) * (values.ndim - 1) + (-1,))
            return jnp.where(at == old, two[..., :1], jnp.where(at == new, two[..., 1:], values))

        more = is_rough(panels) & (cuts[0] < cuts[1]) & (cuts[1] < cuts[2])
        return select(more, tuple(map(placed, panels, halves)), panels)

    def padded(values: Array) -> Array:
        return jnp.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, _PANELS - values.shape[-1])])

    panels = tuple(map(padded, (edges[:-1], edges[1:], *assess(edges[:-1], edges[1:]))))
    _, (left, right, _, _) = lax.while_loop(
        lambda state: any_lane(is_rough(state[1]) & (state[0] < _PANELS)),
        lambda state: (state[0] + 1, split(state[1])),
        varying((0, panels)),
    )
    offsets, log_widths = (values.ravel() for values in panel_nodes(line, peak, left, right))
    # Derivatives may overflow where there is no mass, so such nodes retire to one that has some.
    shares = (log_terms(offsets, log_widths) - log_unit[:, None]).max(axis=0)
    used = shares > 2 * math.log(eps)
    offsets = jnp.where(used, offsets, offsets[jnp.argmax(shares)])
    return Rule(peak, left, right, offsets, jnp.where(used, log_widths, -jnp.inf), tails)


def _first_edges(
    line: Line, peak: Peak, landmarks: Array, log_terms: Callable[[Array, Array], Array]
) -> tuple[Array, Array, Array]:
    """Sorted edges in t that cover the mass; the tails; and the log of each power's rough size."""
    dtype, info = landmarks.dtype, jnp.finfo(landmarks.dtype)
    signs, room = jnp.array([-1, 1], dtype), jnp.abs(line.limits(landmarks) - peak.center)
    if line.support.integer:
        room += 0.5
        far: Array | float = jnp.maximum(info.eps**-0.75, 64 * peak.widths)
    else:  # Further out, second derivatives could overflow.
        far = 0.4 * math.log(info.max) if line.is_curved else info.max**0.2 * peak.widths
    is_open = jnp.ones(2, bool) if line.is_curved else room > far
    room = jnp.minimum(room, far)
    limits = jnp.abs(peak.stretched(signs * room))

    ladder = jnp.minimum(_PROBES.astype(dtype)[None], limits[:, None])
    marks = jnp.clip(peak.stretched(landmarks - peak.center), -limits[0], limits[1])
    t = jnp.concatenate([jnp.zeros(1, dtype), marks, -ladder[0], ladder[1]])
    terms = log_terms(peak.offset(t), peak.log_stretch(t))
    log_unit = terms.max(axis=1)
    matters = (terms - log_unit[:, None]).max(axis=0) > 0.85 * math.log(info.eps)
    outermost = jnp.where(matters[None], signs[:, None] * t[None], 0).max(axis=1)
    ends = jnp.where(ladder > outermost[:, None], ladder, limits[:, None]).min(axis=1)

    grades = np.linspace(0, 1, _FIRST_PANELS + 1, dtype=dtype)[None, 1:]
    sides = 2 * jnp.sinh(jnp.arcsinh(ends / 2)[:, None] * grades)
    marks = jnp.where(matters[1 : 1 + len(marks)], marks, 0)
    edges = jnp.sort(jnp.concatenate([t[:1], marks, -sides[0], sides[1]]))
    inner = room - _TAIL_STEP if line.is_curved else room * math.exp(-_TAIL_STEP)
    tails = signs[:, None] * jnp.stack([inner, room], axis=1)
    return edges, jnp.where((is_open & (outermost >= limits))[:, None], tails, jnp.nan), log_unit
