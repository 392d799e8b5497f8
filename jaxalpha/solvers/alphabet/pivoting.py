"""The forward projection where the brackets differ by many orders of magnitude.

An entry of 0.001 has a bracket of 1e-27 at α = 10, which no sum q^γ + γ η·g resolves. So the
unknowns here are the brackets of k basic symbols, those to which P is most sensitive, and the other
brackets follow from a tableau, as in the simplex method. Each of Newton's steps has an exact line
search, which can stop as near to a symbol's clipping point as it must.
"""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.bracket import Bracket
from jaxalpha.core.lanes import select, varying, when
from jaxalpha.core.numerics import epsilon, matmul, matvec
from jaxalpha.core.special import log_ratio
from jaxalpha.core.status import Status
from jaxalpha.solvers.alphabet.projection import Projection, project, ridged_inverse, unit_rows
from jaxalpha.solvers.loop import Limits, Solution, iterate, verdict

_HALVINGS = 24
"""Of the logarithm of a step's length. They leave it good to four digits."""
_PATIENCE = 40
"""The steps that `project` gets, where pivots can take over. They get twice as many."""


def project_or_pivot(base: Bracket, g: Array, gamma: Array, limits: Limits) -> Solution:
    """`project`, which is far quicker, and pivots if it fails or loses its digits."""
    is_far = jnp.abs(gamma) > 0.05  # Nearer to α = 1, the power 1/γ costs pivots their digits.
    budget = jnp.where(is_far, _PATIENCE, limits.max_steps)
    found = project(base, g, gamma, limits._replace(max_steps=budget))
    (probs, eta), eps = found.value, epsilon(g)
    # Its brackets carry the rounding of numbers near 1, which P magnifies by this much.
    bracket = base.tilted(matvec(g.T, eta), gamma).value
    gain = jnp.where(probs > 0, probs / jnp.abs(bracket), 0).sum()
    doubtful = is_far & ((found.status != Status.OK) | (gain > eps**-0.5))

    def pivot() -> Solution:
        # A rough answer is better than none, but does not overturn a verdict.
        is_open = found.status == Status.NOT_CONVERGED
        tol = jnp.where(is_open, eps**0.5, 128 * eps)
        again = _by_pivots(base.value, g, gamma, Limits(tol, doubtful * 2 * _PATIENCE))
        return select(is_open | (again.status == Status.OK), again, found)

    return when(doubtful, pivot, found)


def rebalanced(g: Array, weights: Array, tilt: Array, push: Array) -> tuple[Array, Array]:
    """t = `tilt` + η·g, and η, such that g @ (weights × t) = −`push`, for weights of any range."""
    g, units = unit_rows(jnp.where(weights[None] > 0, g, 0))
    table, basis = _tableau(g, jnp.log(lax.stop_gradient(weights)))
    rows, inverse = table[:, : len(tilt)], table[:, len(tilt) :] / units[None]
    own, weighted = matvec(basis, tilt), rows * weights[None]
    # The difference is 0 at a basic symbol anyway, but its transpose would cancel huge terms.
    tilt = jnp.where(basis.any(axis=0), 0, tilt - matvec(rows.T, own))
    hessian = matmul(weighted, rows.T) + jnp.diag(~basis.any(axis=1))
    basic = -matvec(ridged_inverse(hessian), matvec(weighted, tilt) + matvec(inverse, push))
    return tilt + matvec(rows.T, basic), matvec(inverse.T, basic - own)


def _by_pivots(base: Array, g: Array, gamma: Array, limits: Limits) -> Solution:
    """From the brackets at η = 0. If it cannot finish, its best point within `tol` serves."""
    allowed, sign = base < jnp.inf, jnp.sign(gamma)
    g, units = unit_rows(jnp.where(allowed[None], g, 0))
    eps, tiny, (k, symbols) = epsilon(g), float(jnp.finfo(g.dtype).tiny), g.shape
    scale = jnp.where(gamma > 0, tiny**-0.5, 1)  # It leaves room for far smaller brackets.
    # A trace of mass on every symbol settles a target that only the symbols without any can meet.
    base = scale * jnp.where(allowed, jnp.maximum(base, tiny), 1)
    bases = jnp.pad(base, (0, k))  # The tableau's last k columns then have γη for brackets.

    def masses(bracket: Array) -> Array:
        """The largest is 1. Below α = 1, a bracket past its pole takes all."""
        top = sign * (sign * bracket).max(where=allowed, initial=-jnp.inf)
        mass = jnp.where(bracket > 0, jnp.exp(log_ratio(bracket, top) / gamma), gamma < 0)
        return jnp.where(allowed & ((top > 0) | (bracket <= 0)), mass, 0)

    def error(found: Projection) -> Array:
        return jnp.abs(matvec(g, found.probs)).max()

    def advance(state: tuple[Array, Projection]) -> tuple[tuple[Array, Projection], Array]:
        last, best = state
        # A symbol with mass ranks by its weight in the Hessian; after those, the nearest to return.
        log_size = jnp.log(jnp.abs(last) + tiny)
        table, basis = _tableau(g, jnp.where(last > 0, log_size / gamma, -1e4) - log_size)
        offset = _combined(jnp.vstack([table, bases]), jnp.append(-matvec(basis, base), 1))
        brackets = _combined(jnp.vstack([table, offset]), jnp.append(matvec(basis, last), 1))
        bracket, rows = brackets[:symbols], table[:, :symbols]

        def balance(bracket: Array, noise: float = 8 * eps) -> tuple[Array, Array]:
            mass = masses(bracket)
            pull, size = matvec(rows, mass), matvec(jnp.abs(rows), mass) + 1
            # The rounding of one row would drown the slope in a row of far smaller brackets.
            return mass, jnp.where(jnp.abs(pull) < noise * size, 0, pull)

        mass, pull = balance(bracket)
        hessian = matmul(rows * jnp.where(bracket > 0, mass / bracket, 0)[None], rows.T)
        step = -matvec(ridged_inverse(hessian), pull)
        step = step / jnp.abs(step).max()
        tilt = sign * _combined(rows, step)
        moved = _line_search(lambda b: (balance(b)[1] * step).sum(), bracket, tilt)
        found = Projection(mass / mass.sum(), brackets[symbols:] / scale / (gamma * units))
        is_solved = (balance(bracket, 64 * eps)[1] == 0).all()
        status = verdict(
            (mass.max() == 0, Status.NO_SOLUTION),
            (is_solved, Status.OK),
            (~jnp.isfinite(moved).all(), Status.NOT_CONVERGED),
        )
        is_best = (status == Status.OK) | (error(found) < jnp.fmin(error(best), jnp.inf))
        return (moved, select(is_best, found, best)), status

    (_, best), status, steps = iterate(advance, (base, Projection(jnp.nan * base, g[:, 0])), limits)
    status = verdict(
        (error(best) <= limits.tol, Status.OK),
        (status == Status.OK, Status.NOT_CONVERGED),
        otherwise=status,
    )
    return Solution.of(best, status, steps=steps, objective=jnp.nan * gamma)


def _tableau(g: Array, log_weights: Array) -> tuple[Array, Array]:
    """Gauss-Jordan elimination of [g, identity] that pivots on the heaviest symbols.

    The second result marks the pivots, `(k, symbols)`. A redundant row has none, and ends as 0.
    """
    (k, symbols), eps = g.shape, epsilon(g)
    # A symbol this near to the span of the heavier ones lies in it, as on a face of the hull.
    margin = eps**0.75 * jnp.abs(g).max(axis=0) + 4 * eps

    def cleaned(table: Array) -> Array:
        is_noise = jnp.abs(table) <= jnp.pad(margin, (0, k))[None]
        return table - lax.stop_gradient(jnp.where(is_noise, table, 0))

    def eliminate(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        table, basis = state
        scores = 2 * jnp.log(jnp.abs(table[:, :symbols])) + log_weights[None]
        scores = jnp.where(basis.any(axis=1, keepdims=True), -jnp.inf, scores)
        i, j = jnp.unravel_index(jnp.argmax(scores), scores.shape)
        has_pivot = scores[i, j] > -jnp.inf
        row = (table[i] / jnp.where(has_pivot, table[i, j], 1)).at[j].set(1)
        table = cleaned(table - table[:, j, None] * row[None]).at[i].set(row)
        return select(has_pivot, (table, basis.at[i, j].set(True)), state)

    columns = cleaned(jnp.hstack([g, jnp.eye(k, dtype=g.dtype)]))
    return lax.fori_loop(0, k, eliminate, varying((columns, jnp.zeros((k, symbols), bool))))


def _line_search(slope: Callable[[Array], Array], bracket: Array, tilt: Array) -> Array:
    """The brackets at which a slope that rises along `tilt` vanishes."""
    span = -2 * math.log(jnp.finfo(tilt.dtype).tiny)
    # A row of tiny brackets must not drag the others on without end.
    longest = jnp.log(1000 * jnp.abs(bracket).max())

    def search(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # The second search starts from the clipping point nearest to the end of the first.
        bracket, length = state
        kinks = jnp.append(jnp.where(tilt != 0, -bracket / tilt, 0), 0)
        shift = kinks[jnp.argmin(jnp.abs(kinks - length))]
        bracket = _combined(jnp.stack([bracket, tilt]), jnp.append(1, shift))
        sign = -jnp.sign(slope(bracket))

        def halve(high: Array, width: Array) -> tuple[Array, None]:
            is_short = sign * slope(bracket + sign * jnp.exp(high - width) * tilt) < 0
            return jnp.where(is_short, high, high - width), None

        widths = span * 0.5 ** jnp.arange(1, _HALVINGS + 1, dtype=tilt.dtype)
        return bracket, sign * jnp.exp(lax.scan(halve, longest, widths)[0])

    bracket, length = lax.fori_loop(0, 2, search, varying((bracket, jnp.zeros((), tilt.dtype))))
    return bracket + length * tilt


def _combined(rows: Array, factors: Array) -> Array:
    """`factors` @ `rows`, where a sum that is only rounding becomes 0."""
    terms = factors[:, None] * rows
    total, size = terms.sum(axis=0), jnp.abs(terms).sum(axis=0)
    return jnp.where(jnp.abs(total) <= 2 * epsilon(total) * size, 0, total)
