"""The fit of one dataset at several α: checks, starts, restarts and the final verdict."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core import Data, Status
from jaxalpha.core.equations import objective
from jaxalpha.core.lanes import any_lane, blank, select, varying, when
from jaxalpha.families import Family
from jaxalpha.solvers.loop import RESTART, Limits, Solution, verdict

_MAX_RETRIES = 4


class Outcome(NamedTuple):
    """The fits of one dataset. Every leaf has an axis over α."""

    fields: dict[str, Array]
    """The free fields; NaN where the fit failed."""
    alpha: Array
    status: Array
    objective: Array
    steps: Array


def fit_dataset(
    family: Family,
    data: Data,
    alphas: Array,
    is_default: Array | None,
    init: Family | None,
    limits: Limits,
) -> Outcome:
    """Fit at each of `alphas`, `(A,)`. One that `is_default` marks is lowered if it collapses."""
    status = jax.vmap(lambda alpha: _check(family, data, alpha, init))(alphas)
    if family.free_fields:
        found = _search(family, data, alphas, status, init, limits, is_default)
    else:
        found = Outcome({}, alphas, status, jnp.full_like(alphas, jnp.nan), jnp.zeros_like(status))
    return jax.vmap(functools.partial(_conclude, family, data))(found)


def model_of(family: Family, fields: dict[str, Array], alpha: Array) -> Family:
    """The complete model with these values in the family's free fields."""
    return family.at_alpha(alpha).replace(**fields)


def _check(family: Family, data: Data, alpha: Array, init: Family | None) -> Array:
    x, event = data.x, data.x.shape[1:]
    weights = jnp.ones(1) if data.weights is None else data.weights
    valid_alpha = (alpha > 0) & (alpha < jnp.inf) & family.accepts(alpha, event)
    if init is not None:
        valid_alpha &= family.accepts_data(data, alpha)
    return verdict(
        (~((weights >= 0) & (weights < jnp.inf)).all(), Status.INVALID_WEIGHTS),
        (data.count == 0, Status.TOO_FEW),
        (~jnp.isfinite(x).all(), Status.NON_FINITE),
        (
            ~family.is_valid() | (False if init is None else ~init.is_valid()),
            Status.INVALID_PARAMETER,
        ),
        (family.excludes(x), Status.OUTSIDE_SUPPORT),
        (data.count < family.min_points(event), Status.TOO_FEW),
        (~valid_alpha, Status.INVALID_ALPHA),
        otherwise=Status.OK,
    )


class _Search(NamedTuple):
    found: Outcome
    pending: Array
    retries: Array


def _search(
    family: Family,
    data: Data,
    alphas: Array,
    checked: Array,
    init: Family | None,
    limits: Limits,
    is_default: Array | None,
) -> Outcome:
    """Solve in rounds, each for the α that share a start. One round is the usual case.

    Sharing the start lets solvers prepare the data once for all α. Further rounds serve the α that
    need another kind of start, a solver that asks for a restart, and retries of the default α.
    """

    def free_part(model: Family) -> dict[str, Array]:
        return {k: jnp.asarray(getattr(model, k), alphas.dtype) for k in family.free_fields}

    def is_robust(alpha: Array) -> Array:
        return jnp.asarray(family.needs_robust_start(alpha))

    @jax.jit
    def fresh_start(alpha: Array, is_retry: Array, needed: Array) -> dict[str, Array]:
        def robust() -> dict[str, Array]:
            return free_part(family.start(dataclasses.replace(data, rounded=is_retry)))

        if init is not None:
            return free_part(init)
        if family.needs_robust_start(alpha) is True:
            return robust()
        plain = when(needed & ~is_robust(alpha), lambda: free_part(family.plain_start(data)))
        return when(needed & is_robust(alpha), robust, plain)

    def solve(start: dict[str, Array], alpha: Array, steps: Array) -> Outcome:
        budget = limits._replace(max_steps=limits.max_steps - steps)
        solution: Solution = family.solve(model_of(family, start, alpha), data, alpha, budget)
        steps = steps + jnp.maximum(solution.steps, solution.status == RESTART)
        return Outcome(free_part(solution.value), alpha, solution.status, solution.objective, steps)

    def one_round(search: _Search) -> _Search:
        found, pending, retries = search
        lead = jnp.argmax(pending)
        leader = jax.tree.map(lambda leaf: leaf[lead], found)
        resumed = leader.status == RESTART
        alike = (found.status != RESTART) & (
            jax.vmap(is_robust)(found.alpha) == is_robust(leader.alpha)
        )
        wanted = pending & jnp.where(resumed, jnp.arange(len(pending)) == lead, alike)

        needed = (wanted & jax.vmap(family.needs_start)(found.alpha)).any() & ~resumed
        start = select(resumed, leader.fields, fresh_start(leader.alpha, retries > 0, needed))
        # A lane that sits this round out follows the leader, with no steps to spend.
        alphas = jnp.where(wanted, found.alpha, leader.alpha)
        spent = jnp.where(wanted, found.steps, limits.max_steps)
        solved = jax.vmap(solve, (None, 0, 0))(start, alphas, spent)

        unexplained = wanted & (
            (solved.status == Status.COLLAPSED) | (solved.status == Status.NOT_CONVERGED)
        )
        diagnose = jax.vmap(lambda status: family.diagnose(data, status))
        status = when(unexplained, lambda: diagnose(solved.status), solved.status)
        found = select(wanted, solved._replace(status=status), found)
        pending = jnp.where(
            wanted, (found.status == RESTART) & (found.steps < limits.max_steps), pending
        )
        if is_default is not None:
            again = wanted & is_default & (found.status == Status.COLLAPSED)
            again &= retries < _MAX_RETRIES
            again &= family.may_retry(model_of(family, start, leader.alpha))
            halved = found._replace(alpha=(1 + found.alpha) / 2, steps=jnp.zeros_like(found.steps))
            return _Search(select(again, halved, found), pending | again, retries + again.any())
        return _Search(found, pending, retries)

    zero = jnp.int32(0)
    fields = blank(lambda: fresh_start(alphas[0], zero > 0, zero > 0))
    fields = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (len(alphas), *leaf.shape)), fields)
    found = Outcome(fields, alphas, checked, jnp.zeros_like(alphas), jnp.zeros_like(checked))
    search = varying(_Search(found, checked == Status.OK, zero))
    return lax.while_loop(lambda search: any_lane(search.pending), one_round, search).found


def _conclude(family: Family, data: Data, found: Outcome) -> Outcome:
    """Let nothing pass as a success that is not a valid model, and complete the objective."""
    usable = jnp.asarray(True)
    for name, value in found.fields.items():
        usable &= family.domains[name].admits(value)
    status = verdict(
        (found.status == RESTART, Status.NOT_CONVERGED),
        ((found.status == Status.OK) & ~usable, Status.OUT_OF_RANGE),
        otherwise=found.status,
    )
    ok = status == Status.OK
    value, model = found.objective, model_of(family, found.fields, found.alpha)
    if not (family.solves_generally and found.fields):
        value = when(ok & jnp.isnan(value), lambda: objective(model, data, found.alpha), value)
    fields, value = jax.tree.map(lambda leaf: jnp.where(ok, leaf, jnp.nan), (found.fields, value))
    return Outcome(fields, found.alpha, status, value, found.steps)
