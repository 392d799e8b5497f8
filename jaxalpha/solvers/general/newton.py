"""Newton's method in a trust region, for objectives that may have kinks and saddles."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core.lanes import blank, select
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.status import Status
from jaxalpha.solvers.ascent import dot
from jaxalpha.solvers.general.expansion import Expansion
from jaxalpha.solvers.general.newton_step import (
    Plan,
    Visit,
    coordinate_sizes,
    plan_step,
    step_length,
)
from jaxalpha.solvers.loop import RESTART, RUNNING, Limits, Solution, iterate, verdict

_COLLAPSE_STEPS = 10
"""A model that one value alone keeps pulling for so many steps is closing on it."""
_MAX_DRIFT = 0.03
"""Of the quadrature. At a tenth of this, its nodes are placed anew."""
_MAX_DISTANCE = 1e3
"""From the start, in the model's scale, before the coordinates are centred anew."""


class Position(NamedTuple):
    point: Array
    lonely_steps: Array
    """For how many steps one value alone has had all the weight."""


class _State(NamedTuple):
    here: Visit
    other: Visit
    """A point nearby, across the kink if there is one."""
    plan: Plan
    taken: Array
    radius: Array
    stretch: Array
    """The multiple of the planned step to take, which grows while steps fall short."""
    lonely_steps: Array
    fading_steps: Array
    """For how many steps the curvature has kept falling, as on the way to a boundary."""
    jumps: Array
    """How often the climb has started again beside a blind point."""


def newton(
    expand: Callable[[Array], Expansion],
    resolution: Callable[[Array], Array],
    start: Position,
    reach: Array,
    limits: Limits,
) -> Solution:
    """Climb from `start` to a local maximum, in steps no longer than `reach`.

    `resolution` gives the smallest change of each coordinate that floats can hold.
    """
    expand, eps, zero = jax.jit(expand), epsilon(reach), jnp.zeros_like(start.point)

    def step(state: _State) -> tuple[_State, Array]:
        last, is_first = state.plan, state.here.local.value == -jnp.inf
        trial = Visit(point := state.here.point + state.taken, expand(point))
        taken = step_length(state.here.local.metric, state.taken)
        before = dot(state.here.local.gradient, state.taken)
        after = dot(trial.local.gradient, state.taken)
        rise = trial.local.value - state.here.local.value
        is_finite = jnp.isfinite(trial.local.value + after + trial.local.metric.sum())
        is_finite &= trial.local.drift < _MAX_DRIFT
        # Near the top, rounding hides the rise, but the slopes still show it.
        is_hidden = (jnp.abs(rise) < eps**0.5) & (after > -0.8 * before)
        is_hidden |= last.at_kink & (rise > -16 * eps * (1 + jnp.abs(trial.local.value)))
        accepted = is_finite & ((rise > 1e-4 * before) | is_hidden)

        here = select(accepted, trial, state.here)
        keeps_other = ~is_finite | (accepted & last.at_kink & ~_is_across(trial, state))
        other = select(keeps_other, state.other, select(accepted, state.here, trial))
        other = select(is_first, here, other)
        plan = plan_step(here, other)

        shrunk = jnp.minimum(state.radius, taken) / jnp.where(rise > -8 * before, 2, 8)
        # A step that only found the kink says little against the radius.
        shrunk = jnp.where(plan.at_kink, jnp.minimum(state.radius, 1 + taken) / 2, shrunk)
        # While one value holds all the weight, the model is in no basin that a step could leave.
        is_lonely = here.local.is_lonely & (reach < jnp.inf)
        grown = jnp.minimum(
            jnp.where(is_lonely, jnp.inf, reach), (2 + 6 * is_lonely) * state.radius
        )
        radius = jnp.where(accepted, grown, shrunk)
        # Newton's steps fall short where the curvature fades, as before an inflection.
        fell_short = accepted & ~is_first & (after > 0.2 * before) & ~plan.at_kink
        stretch = jnp.where(fell_short, 3 * state.stretch, 1)
        lonely_steps = jnp.where(is_lonely, state.lonely_steps + accepted, 0)

        floor = (resolution(here.point) * coordinate_sizes(here.local)).sum()
        tol = limits.tol + 2 * floor
        squared = accepted & plan.is_newton & last.is_newton & (plan.length**2 <= tol * last.length)
        is_noise = plan.is_newton & last.is_newton & (last.length < eps**0.4 + 16 * floor)
        fading = accepted & ~is_first & (plan.log_volume < last.log_volume - 0.5)
        arrived = plan.is_concave & ~fading & ((plan.length <= tol) | squared | is_noise)
        arrived |= plan.is_concave & plan.at_kink & (plan.length < eps**0.5)
        fading_steps = jnp.where(accepted, (state.fading_steps + 1) * fading, state.fading_steps)
        is_flat = dot(here.local.gradient, plan.step) < max(1e-6, 100 * eps)
        # A blind point, such as a skew normal without skew, is a root of (4) for any data, and two
        # derivatives cannot tell whether it is a maximum. Start again on each side of it.
        jumps = is_flat & (plan.length < 0.2) & plan.blind.any() & (state.jumps < 2)
        status = verdict(
            (is_first & (trial.local.drift == jnp.inf), Status.DIVERGENT),
            (is_first & (trial.local.drift == 1) & (rise > 0), Status.NOT_NORMALIZED),
            (is_first & ~accepted, Status.NOT_CONVERGED),
            (lonely_steps > _COLLAPSE_STEPS, Status.COLLAPSED),
            ((floor > 0.05) & here.local.is_lonely, Status.COLLAPSED),
            (floor > 0.05, Status.OUT_OF_RANGE),
            (jumps, RUNNING),
            (arrived, Status.OK),
            (is_flat & (fading_steps >= 3), Status.NO_SOLUTION),
            (~(radius > tol / 16), jnp.where(is_lonely, Status.COLLAPSED, Status.NOT_CONVERGED)),
            (here.local.drift > _MAX_DRIFT / 10, RESTART),
            (step_length(here.local.metric, here.point) > _MAX_DISTANCE, RESTART),
        )
        length = step_length(here.local.metric, plan.step)
        share = jnp.where(status == Status.OK, 1, jnp.minimum(stretch, radius / length))
        ahead = jnp.where(
            jumps, (0.2 - 0.4 * state.jumps).astype(zero.dtype) * plan.blind, share * plan.step
        )
        here = select(jumps, _forgotten(here), here)
        counts = lonely_steps, fading_steps, state.jumps + jumps
        return _State(here, other, plan, ahead, radius, stretch, *counts), status

    nowhere = _forgotten(Visit(start.point, blank(lambda: expand(zero))))
    plan = blank(lambda: plan_step(nowhere, nowhere))
    counts = start.lonely_steps, jnp.int32(0), jnp.int32(0)
    state = _State(nowhere, nowhere, plan, zero, reach, jnp.ones_like(reach), *counts)
    state, status, steps = iterate(step, state, limits)
    point = state.here.point + jnp.where(status == Status.OK, state.taken, 0)
    position = Position(point, state.lonely_steps)
    return Solution.of(position, status, steps=steps, objective=state.here.local.value)


def _forgotten(visit: Visit) -> Visit:
    """A visit from which any step is a rise."""
    return visit._replace(
        local=visit.local._replace(value=jnp.full_like(visit.local.value, -jnp.inf))
    )


def _is_across(trial: Visit, state: _State) -> Array:
    """Whether the trial's gradient is more like that of the other side than of this one."""
    sizes = coordinate_sizes(trial.local)
    this, that = (
        jnp.abs((trial.local.gradient - visit.local.gradient) / sizes).sum()
        for visit in (state.here, state.other)
    )
    return that < this
