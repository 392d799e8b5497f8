"""A robust start for a scalar family of which only the density is known.

Sixteen quantiles stand for the data, and the nine that lie closest together are its core. Values
that fields often take are tried on the core; the best are then tuned by a likelihood that gives up
on far points. None of this needs the power integral. A kernel is normalised on the data's grid.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxalpha.core.data import Data
from jaxalpha.core.domains import Interval, real
from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.integration.line import Line
from jaxalpha.core.lanes import varying
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import matmul
from jaxalpha.core.order.quantiles import in_order, quantile
from jaxalpha.solvers.general.expansion import score_units
from jaxalpha.solvers.general.quasi_newton import descend
from jaxalpha.solvers.loop import Limits

M = TypeVar("M", bound=Model)

_POINTS, _CORE = 16, 9


class _Sketch(NamedTuple):
    x: Array
    is_core: Array
    log_floor: Array
    """The density below which each point counts as an outlier."""
    quartiles: Array
    """The ends and the middle of the core."""
    spreads: Array
    """About a standard deviation, in x and on the line."""


def first_guess(family: M, support: Interval, data: Data) -> M:
    """`family` with its free fields filled in. `support` is as much of it as is known yet."""
    free = family.free_fields
    if family.event_ndim or any(family.domains[name].ndim for name in free):
        raise NotImplementedError(
            f"{type(family).__name__} has vectors among its fields or its observations, so it has "
            "no default start. Define start(self, data), or give init."
        )
    sketch = _sketch(Line(support), data)
    grid = Grid.around(data, support)

    def log_prob(model: M, x: Array) -> Array:
        if model.is_normalized:
            return model.log_prob(x)
        log_mass = jax.nn.logsumexp(grid.log_terms(model.log_prob(grid.x)))
        if support.integer:  # The grid may pass over a count that the data show.
            log_mass = jnp.logaddexp(log_mass, model.log_prob(sketch.x).max())
        return model.log_prob(x) - log_mass

    seed = _best_seed(family, log_prob, sketch, Line(support))
    core = Data.of(sketch.x, sketch.is_core.astype(sketch.x.dtype))
    units = score_units(lambda z: log_prob(seed.moved(z, free), core.x), len(free), core)

    def loss(z: Array) -> Array:
        log_p = log_prob(seed.moved(units * z, free), sketch.x)
        log_p = jnp.where(
            sketch.is_core,
            log_p,
            jnp.logaddexp(jnp.fmax(log_p, sketch.log_floor - 40), sketch.log_floor),
        )
        # So few points would send a shape to its boundary, where the fit could not move it.
        value = 0.02 * jnp.log1p(z * z).sum() - matmul(log_p, jnp.ones_like(log_p)) / _POINTS
        return jnp.where(jnp.isfinite(value), value, jnp.inf)

    # Constant data would collapse the scale; they are for the fit to judge.
    steps = jnp.where((sketch.x[0] < sketch.x[-1]) | support.integer, 40, 0)
    z = descend(loss, jnp.zeros_like(units), Limits(jnp.asarray(1e-3), steps))
    return seed.moved(units * z, free)


def pole_limit(support: Interval, data: Data) -> Array | float:
    """The largest γ that keeps the estimator's variance finite, if the data pile up at an end.

    A density like x^(k−1) with k < 1 needs γ well below k/(2(1−k)). The quartiles give k.
    """
    if not Line(support).is_curved:
        return math.inf
    data, dtype = in_order(data), data.x.dtype
    quartiles = jnp.stack([quantile(data, share) for share in (0.25, 0.5, 0.75)])
    sides = [quartiles - support.low] * support.has_low
    sides += [support.high - quartiles[::-1]] * support.has_high
    gaps = jnp.maximum(jnp.stack(sides), jnp.finfo(dtype).tiny)
    # These are a Weibull law's exponents. Outliers can spoil one of the two, but not both.
    rises = np.diff(np.log(-np.log([0.75, 0.5, 0.25]))).astype(dtype)[None]
    k = (rises / jnp.maximum(jnp.diff(jnp.log(gaps)), 0.1)).max(axis=1).min()
    return jnp.where(k < 1, k / (4 * (1 - jnp.where(k < 1, k, 0))), jnp.inf)


def has_pole(model: Model, support: Interval) -> Array | bool:
    """Whether the density still grows as x comes within rounding of an end of the support."""
    if not Line(support).is_curved:
        return False
    info = jnp.finfo(jnp.result_type(*model.arrays.values()))
    ends = [(support.low, 1)] * support.has_low + [(support.high, -1)] * support.has_high
    x = [
        [end + side * steps * max(info.tiny**0.5, info.eps * abs(end)) for steps in (16, 1024)]
        for end, side in ends
    ]
    log_p = model.log_prob(jnp.asarray(x, info.dtype))
    return (log_p[:, 0] > log_p[:, 1] + 0.01).any()


def _sketch(line: Line, data: Data) -> _Sketch:
    data, dtype = in_order(data), data.x.dtype
    x = jax.vmap(lambda share: quantile(data, share))(
        (jnp.arange(_POINTS, dtype=dtype) + 0.5) / _POINTS
    )
    x = jnp.floor(x) if line.support.integer else x
    u = jnp.clip(line.position(x), *line.limits(x))
    widths = u[_CORE - 1 :] - u[: 1 - _CORE]
    # Of the windows that are nearly the shortest take the most central, which a flat law needs.
    central = 1 + 0.05 * jnp.abs(jnp.arange(len(widths), dtype=dtype) - (len(widths) - 1) / 2)
    first = jnp.argmin(widths * central)
    middle = u[first + _CORE // 2]
    # A core of tied values takes in its nearest neighbours.
    nearest = jnp.where(u == middle, jnp.inf, jnp.abs(u - middle)).min()
    is_core = (u >= u[first]) & (u <= u[first + _CORE - 1])
    is_core |= jnp.abs(u - middle) <= (jnp.minimum(nearest, 2) if line.support.integer else nearest)

    both = jnp.stack([x, u])
    low = jnp.where(is_core[None], both, jnp.inf).min(axis=1)
    high = jnp.where(is_core[None], both, -jnp.inf).max(axis=1)
    spreads = (high - low + line.support.integer) / 1.35
    spreads = jnp.where(spreads > 0, spreads, jnp.maximum(jnp.abs(low), 1))
    log_floor = jnp.log(0.015 / spreads[1]) - line.point(jnp.zeros_like(middle), u)[1]
    return _Sketch(
        x, is_core, log_floor, jnp.stack([low[0], x[first + _CORE // 2], high[0]]), spreads
    )


def _candidates(domain: Interval, sketch: _Sketch, line: Line) -> Array:
    """What a location, a scale, a rate, a shape or a probability might be. The first is neutral."""
    middle, (spread, line_spread) = sketch.quartiles[1], sketch.spreads
    size, zero = jnp.abs(middle) + line.support.integer / 2, jnp.zeros_like(middle)
    below, above = sketch.x[0] - spread / 8, sketch.x[-1] + spread / 8
    if domain.has_low and domain.has_high:
        odds = jnp.stack([zero + odds for odds in (1, 0.01, 0.1, 0.3, 3, 10, 100, size, 1 / size)])
        odds = jnp.append(odds, jnp.stack([size / spread**2, spread**2 / size]))
        return jnp.append(domain.low + (domain.high - domain.low) * odds / (1 + odds), middle)
    if domain.has_low or domain.has_high:
        sizes = [spread, size, line_spread, spread**2]
        values = [zero + 1, *sizes, *(1 / v for v in sizes), zero + 4, size / spread**2, below]
        return domain.low + jnp.stack(values) if domain.has_low else domain.high - jnp.stack(values)
    logs = [jnp.log(spread), jnp.log(size), line.position(middle)]
    return jnp.stack([zero, middle, below, above, *logs, *(-v for v in logs), zero + 1, zero - 1])


def _best_seed(family: M, log_prob: Callable[[M, Array], Array], sketch: _Sketch, line: Line) -> M:
    """Change two fields at a time, since a location is of no use without its scale."""
    free = family.free_fields
    domains = (cast(Interval, family.domains[name]) for name in free)
    table = jnp.stack([_candidates(domain, sketch, line) for domain in domains])
    is_real = np.array([family.domains[name] is real for name in free])
    changes = []  # Each row is an index into `table` for each field, or −1 to keep the field.
    for fields in itertools.combinations(range(len(free)), min(2, len(free))):
        for chosen in itertools.product(range(table.shape[1]), repeat=len(fields)):
            changes.append(
                [dict(zip(fields, chosen, strict=True)).get(i, -1) for i in range(len(free))]
            )
    picks = np.array(changes).T
    options = jnp.stack([row[index] for row, index in zip(table, picks, strict=True)])

    def model_of(values: Array) -> M:
        return family.replace(**dict(zip(free, values, strict=True)))

    def merit(values: Array, x: Array) -> Array:
        model = model_of(values)
        # Of values that do about as well, a moderate one leaves a log odds room to move.
        extremity = (is_real * jnp.minimum(jnp.abs(values) / 20, 1)).sum()
        value = log_prob(model, x) + 0.3 * (values == table[:, 0]).sum() - 0.05 * extremity
        return jnp.where(model.is_valid() & (value < jnp.inf), value, -jnp.inf)

    def improve(_: Array, values: Array) -> Array:
        tried = jnp.where(picks < 0, values[:, None], options)
        # With the candidates in the last axis, a CPU treats a vector register of them at once.
        merits = jax.vmap(jax.vmap(merit, (1, None)), (None, 0))(tried, sketch.quartiles)
        return tried[:, jnp.argmax(merits.sum(axis=0))]

    return model_of(lax.fori_loop(0, (len(free) + 1) // 2, improve, varying(table[:, 0])))
