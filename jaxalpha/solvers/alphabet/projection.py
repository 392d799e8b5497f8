"""The forward projection on a finite alphabet, by Newton's method on its convex dual.

The vector nearest q under which the rows of g have mean 0 is P ∝ [q^γ + γ η·g]₊^(1/γ), where η
minimises the α-norm of that expression. The form holds at every step, so a small mean of g is the
whole proof of a solution. The bracket is updated in place, which keeps the digits of its small
entries: above α = 2, P is very sensitive to them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core.bracket import Bracket, unit
from jaxalpha.core.lanes import blank, select
from jaxalpha.core.numerics import epsilon, invert, matvec
from jaxalpha.core.status import Status
from jaxalpha.solvers.loop import Limits, Solution, iterate, verdict


class Projection(NamedTuple):
    probs: Array
    eta: Array


class _Point(NamedTuple):
    bracket: Bracket
    eta: Array
    probs: Array
    log_norm: Array
    gradient: Array
    residual: Array
    """The largest mean of a row of g, relative to the mean of its size."""
    step: Array


def project(base: Bracket, g: Array, gamma: Array, limits: Limits) -> Solution:
    """Tilt `base` until each row of `g`, `(k, symbols)`, has mean 0.

    The status is `NO_SOLUTION` only if a direction was found that proves that none exists.
    """
    eps, allowed = epsilon(g), base.value < jnp.inf
    g, size = unit_rows(jnp.where(allowed[None], g, 0))
    exact = jnp.maximum(limits.tol**2, 16 * eps)
    # On a face of the features' hull the Hessian turns singular, and rounding stops the descent.
    enough = jnp.maximum(limits.tol, eps**0.5)

    @jax.jit
    def examine(bracket: Bracket, eta: Array) -> _Point:
        log_root = bracket.log_root(gamma)
        mass = jnp.exp(log_root - log_root.max())
        value = jnp.where(mass > 0, bracket.value, 1)
        power, pull = (mass * value).sum(), matvec(g, mass)
        gradient = pull / power
        scores = g / value[None] - gradient[:, None]
        hessian = (scores[:, None] * (scores * (mass * value / power)[None])[None]).sum(axis=2)
        return _Point(
            bracket,
            eta,
            mass / mass.sum(),
            (jnp.log(power) + log_root.max()) / (1 + gamma),
            gradient,
            (jnp.abs(pull) / (matvec(jnp.abs(g), mass) + eps**0.5 * eps / exact)).max(),
            -matvec(ridged_inverse(hessian, gradient**2), gradient),
        )

    def separates(direction: Array) -> Array:
        rounding = 16 * eps * jnp.abs(direction).sum()
        return ((matvec(g.T, direction) < -rounding) | ~allowed).all()

    def advance(state: tuple[_Point, Array]) -> tuple[tuple[_Point, Array], Array]:
        here, length = state
        step = length * here.step
        trial = examine(here.bracket.tilted(matvec(g.T, step), gamma), here.eta + step)
        before, after = (here.gradient * step).sum(), (trial.gradient * step).sum()
        no_higher = trial.log_norm <= here.log_norm + 8 * eps * (1 + jnp.abs(here.log_norm))
        accepted = (after <= 0) | ((after <= -before / 2) & no_higher)
        secant = jnp.clip(jnp.nan_to_num(before / (before - after), nan=0.5), 0.1, 0.7)
        best = select(accepted, trial, here)
        stalled = (here.residual <= enough) & ~(trial.residual < 0.9 * here.residual)
        best = select(stalled, here, best)
        status = verdict(
            (stalled | (best.residual <= exact), Status.OK),
            (separates(trial.eta) | separates(trial.step), Status.NO_SOLUTION),
        )
        longest = _longest_step(trial, matvec(g.T, trial.step), gamma)
        return (best, jnp.where(accepted, longest, secant * length)), status

    zero = jnp.zeros(len(g), g.dtype)
    start = blank(lambda: examine(base, zero))._replace(bracket=base)
    start = start._replace(residual=start.residual + jnp.inf)
    (end, _), status, steps = iterate(advance, (start, jnp.zeros((), g.dtype)), limits)
    value = Projection(end.probs, end.eta / size)
    return Solution.of(value, status, steps=steps, objective=jnp.nan * end.log_norm)


def centered(features: Array, center: Array) -> Array:
    """`features` − `center`, where a difference that is only rounding becomes 0."""
    difference = features - center
    noise = jnp.abs(difference) <= 8 * epsilon(difference) * jnp.abs(center)
    return difference - jax.lax.stop_gradient(jnp.where(noise, difference, 0))


def unit_rows(g: Array) -> tuple[Array, Array]:
    """Each row over its largest size, and those sizes."""
    size = jnp.abs(g).max(axis=1)
    size = jnp.where(size > 0, size, 1)
    return g / size[:, None], size


def ridged_inverse(matrix: Array, floor: Array | float = 0.0) -> Array:
    """The inverse of a covariance that redundant features or clipping may have made singular."""
    ridge = 8 * len(matrix) * epsilon(matrix) * (jnp.diagonal(matrix) + floor)
    return invert(matrix + jnp.diag(ridge + jnp.finfo(matrix.dtype).tiny ** 0.75))[0]


def _longest_step(point: _Point, tilt: Array, gamma: Array) -> Array:
    """The share of Newton's step to try first."""
    # No entry passes the present norm on the way down, so go little further than that.
    ceiling, bracket = Bracket.of(point.log_norm + 0.1, gamma), point.bracket
    room = jnp.where(
        jnp.abs(gamma) < 0.01,
        ceiling.excess - bracket.excess,
        (ceiling.value - bracket.value) / unit(gamma),
    )
    rising = jnp.where((tilt > room) & (tilt > 0), room / tilt, 1)
    # Above α = 2 the full step would clip an entry that Newton's method only means to shrink.
    change = tilt / bracket.value
    shrinks = (gamma > 1) & (bracket.value > 0) & (change > -1) & (change < -0.01)
    left = (1 + change) / (1 + change - gamma * change)  # About (1 + change)^γ.
    return jnp.where(shrinks, (left - 1) / (gamma * change), rising).min()
