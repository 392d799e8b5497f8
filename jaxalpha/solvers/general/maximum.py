"""The general solver: the root of equation (4) for any density, by automatic differentiation."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from jaxalpha.core.data import Data
from jaxalpha.core.domains import positive
from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.lanes import select
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.status import Status
from jaxalpha.solvers.ascent import TRUST_RADIUS
from jaxalpha.solvers.general.expansion import Expansion, Jet, expand, score_units, with_slopes
from jaxalpha.solvers.general.newton import Position, newton
from jaxalpha.solvers.general.nodes import Nodes
from jaxalpha.solvers.loop import RESTART, RUNNING, Limits, Solution, iterate, verdict

_HOPELESS = 100.0
"""At α ≤ 1 every point counts, and Newton's steps crawl while a log density is this far down."""
_WIDENINGS = np.concatenate([sign * 2.0 ** np.arange(-1, 10) for sign in (-1, 1)])


class _Round(NamedTuple):
    found: Solution
    lonely_steps: Array


def maximize(
    start: Model,
    free: tuple[str, ...],
    data: Data,
    alpha: Array,
    limits: Limits,
    grid: Grid | None = None,
    integrate: bool = False,
) -> Solution:
    """The local maximum of L that is reached from `start` by moving the fields in `free`.

    With a `grid`, quadrature checks the density and its power integral at the start and at the
    end, and with `integrate` it gives that integral. Its nodes stand still for a round of Newton's
    steps, and rounds go on until one ends on nodes that still serve. Only ∫ p = 1 can show that,
    so a kernel gets new nodes at every step.
    """

    def one_round(last: _Round) -> tuple[_Round, Array]:
        model, spent = last.found.value, last.found.steps
        nodes = Nodes.around(model, alpha, grid, data) if grid and model.is_normalized else None
        fault = nodes.audit(model, integrate) if nodes else jnp.int32(Status.OK)
        is_faulty = fault != Status.OK

        model, widened = _covering(model, free, data, (spent == 0) & (alpha <= 1))
        waits = widened | (is_faulty & (spent == 0))
        budget = Limits(limits.tol, jnp.where(waits, 0, limits.max_steps - spent))
        (found, lonely_steps), distance = _climb(
            model,
            free,
            data,
            alpha,
            (nodes or grid) if integrate else None,
            last.lonely_steps,
            budget,
        )
        is_ok = found.status == Status.OK
        # The nodes' error is of second order in the distance from where they were placed.
        is_unsure = is_ok & (distance**2 > limits.tol)
        is_unsure &= ~nodes.serve(found.value, integrate, distance, limits.tol) if nodes else False
        status = verdict(
            (is_faulty & ((spent == 0) | (is_ok & ~is_unsure)), fault),
            (widened | is_unsure | (found.status == RESTART), RUNNING),
            otherwise=found.status,
        )
        return _Round(found._replace(steps=spent + found.steps + widened), lonely_steps), status

    first = _Round(Solution.of(start, RESTART, objective=jnp.nan * alpha), jnp.int32(0))
    (found, _), status, _ = iterate(one_round, first, limits)
    is_extreme = _has_extreme_scale(found.value, free) & (status != Status.COLLAPSED)
    # On constant data the scale shrinks until floats give out, whatever α is.
    gave_out = is_extreme | (status == Status.NOT_CONVERGED)
    status = verdict(
        (gave_out & (data.x == data.x[:1]).all(), Status.COLLAPSED),
        (is_extreme, Status.OUT_OF_RANGE),
        otherwise=status,
    )
    return found._replace(status=status)


def _climb(
    start: Model,
    free: tuple[str, ...],
    data: Data,
    alpha: Array,
    nodes: Nodes | Grid | None,
    lonely_steps: Array,
    limits: Limits,
) -> tuple[_Round, Array]:
    """One round of Newton's steps, and how far it went in the model's scale."""
    count = start.coordinate_count(free)
    units = score_units(lambda z: start.moved(z, free).log_prob(data.x), count, data)

    def model_at(z: Array) -> Model:
        return start.moved(units * z, free)

    def expansion(z: Array) -> Expansion:
        if isinstance(nodes, Grid):
            integral = Nodes.around(model_at(z), alpha, nodes, data).expand(model_at, z, data)
        elif nodes:
            integral = nodes.expand(model_at, z, data)
        else:
            integral = Jet.of(lambda z: model_at(z).log_power_integral(alpha), z), 0 * alpha
        is_one = (alpha == 1) & start.is_normalized
        jet, drift = select(is_one, jax.tree.map(jnp.zeros_like, integral), integral)
        return expand(Jet.of(lambda z: model_at(z).log_prob(data.x), z), jet, drift, data, alpha)

    def resolution(z: Array) -> Array:
        fields, slopes = with_slopes(lambda z: ravel_pytree(model_at(z).arrays)[0], z)
        relative = jnp.where(slopes == 0, 0, jnp.abs(slopes / fields[None]))
        return epsilon(z) / jnp.where(slopes.any(axis=1), relative.max(axis=1), jnp.inf)

    zero = jnp.zeros_like(units)
    reach = jnp.where(alpha > 1, TRUST_RADIUS, jnp.inf).astype(zero.dtype)
    found = newton(expansion, resolution, Position(zero, lonely_steps), reach, limits)
    z, lonely_steps = found.value
    found = found._replace(value=model_at(z), objective=alpha * found.objective)
    distance = jnp.maximum(jnp.abs(z).max() - 64 * resolution(zero).sum(), 0)
    return _Round(found, lonely_steps), distance


def _has_extreme_scale(model: Model, free: tuple[str, ...]) -> Array:
    """To differentiate, JAX divides by the square of a scale, which floats must be able to hold."""
    extreme = jnp.asarray(False)
    for scale in (getattr(model, name) for name in free if model.domains[name] is positive):
        limit = float(jnp.finfo(scale.dtype).max) ** 0.495
        extreme |= (scale > limit) | (scale < 1 / limit)
    return extreme


def _covering(
    start: Model, free: tuple[str, ...], data: Data, wanted: Array
) -> tuple[Model, Array]:
    """Widen a start that gives some points no chance, and tell whether it did."""
    count, dtype = start.coordinate_count(free), data.x.dtype
    moves = np.vstack([np.zeros(count), np.kron(np.eye(count), _WIDENINGS[:, None])]).astype(dtype)

    def extremes(model: Model) -> tuple[Array, Array]:
        log_p = jnp.where(model.is_valid(), model.log_prob(data.x), jnp.nan)
        log_p = jnp.where(jnp.isnan(log_p), -jnp.inf, log_p)
        return log_p.min(), log_p.max()

    def widen(model: Model) -> tuple[Model, Array]:
        lowest, highest = lax.map(lambda move: extremes(model.moved(move, free)), moves)
        # The levels of different kernels cannot be compared: take the least move that serves.
        least = jnp.where(lowest > -jnp.inf, -np.abs(moves).sum(axis=1), -jnp.inf)
        best = jnp.argmax(lowest if start.is_normalized else least)
        done = (best == 0) | (highest[best] - lowest[best] < _HOPELESS)
        return model.moved(jnp.asarray(moves)[best], free), verdict((done, Status.OK))

    lowest, highest = extremes(start)
    wanted &= ~(highest - lowest < _HOPELESS) if start.is_normalized else lowest == -jnp.inf
    return iterate(widen, start, Limits(jnp.zeros((), dtype), 8 * wanted))[0], wanted
