"""The forward projection: the nearest member of a linear family."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core import Status, array_api
from jaxalpha.core.bracket import Bracket, log_or_minus_infinity
from jaxalpha.core.lanes import select
from jaxalpha.core.numerics import epsilon, matmul
from jaxalpha.geometry.batches import map_in_tiles
from jaxalpha.geometry.checks import check_vector, default_limits, normalized, warn_of
from jaxalpha.solvers.alphabet.pivoting import project_or_pivot, rebalanced
from jaxalpha.solvers.alphabet.projection import Projection, centered
from jaxalpha.solvers.loop import verdict


@array_api
def forward_projection(q: Any, features: Any, target: Any, alpha: Any) -> Array:
    """The probability vector P that minimises I_α(P, q) among those with E_P features = target.

        P ∝ [q^(α−1) + θ·(features − target)]₊^(1/(α−1))

    The minimum is unique and global. Above α = 1 it may give some symbols no mass. At α = 1 it is
    q tilted exponentially.

    Args:
        q: Probabilities, `(*batch, symbols)`.
        features: `(*batch, symbols, k)`, or `(symbols,)` for one feature.
        target: `(*batch, k)`; without the last axis if `features` has none.
        alpha: It broadcasts against the batch.

    Returns:
        `(*batch, symbols)`. It is NaN, with a `FitWarning`, where no vector meets the target. Up
        to α = 1, only the symbols to which `q` gives mass can be used.

    >>> import jaxalpha as ja
    >>> q = [0.1, 0.15, 0.2, 0.25, 0.3]
    >>> ja.forward_projection(q, [0, 1, 2, 3, 4], target=[2.0, 0.6], alpha=2.0).round(4)
    array([[0.2   , 0.2   , 0.2   , 0.2   , 0.2   ],
           [0.5333, 0.3333, 0.1333, 0.    , 0.    ]])
    """
    check_vector("q", q)
    if features.ndim == 1:
        features, target = features[:, None], target[..., None]
    target = target if target.ndim else target[None]
    if features.shape[-2:] != (q.shape[-1], target.shape[-1]) or not features.shape[-1]:
        raise ValueError(
            f"features has shape {features.shape}. It needs a row for each of the {q.shape[-1]} "
            f"symbols of q, and a column for each of the {target.shape[-1]} entries of target."
        )
    probs, status = _forward(q, features, target, alpha)
    warn_of(
        status == Status.NO_SOLUTION,
        "no probability vector has features of that mean. The target must lie in the convex hull "
        "of the rows of features (for alpha <= 1, of those where q is positive).",
    )
    warn_of(status == Status.NOT_CONVERGED, "the solver did not converge. Move alpha toward 1.")
    warn_of(status == Status.NON_FINITE, "q, features or target hold NaN or an infinity.")
    return probs


@jax.jit
def _forward(q: Array, features: Array, target: Array, alpha: Array) -> tuple[Array, Array]:
    def one(q: Array, features: Array, target: Array, alpha: Array) -> tuple[Array, Array]:
        inputs = (
            log_or_minus_infinity(q / q.max()),
            centered(features.T, target[:, None]),
            alpha - 1,
        )
        valid = jnp.isfinite(normalized(q).sum() + inputs[1].sum() + jnp.log(alpha))
        (probs, _), status = _solve(*select(valid, inputs, jax.tree.map(jnp.zeros_like, inputs)))
        status = verdict((~valid, Status.NON_FINITE), otherwise=status)
        return jnp.where(status == Status.OK, probs, jnp.nan), status

    bytes_each = 8 * features.shape[-2] * (features.shape[-1] + 8)
    return map_in_tiles(one, (q, features, target, alpha), (1, 2, 1, 0), bytes_each)


@jax.custom_jvp
def _solve(log_q: Array, g: Array, gamma: Array) -> tuple[Projection, Array]:
    found = project_or_pivot(Bracket.of(log_q, gamma), g, gamma, default_limits(g))
    return found.value, found.status


@_solve.defjvp
def _(primals: Any, tangents: Any) -> Any:
    """The implicit derivative of E_P g = 0. A failure passes zero."""
    found, status = _solve(*primals)
    point = (*found, *primals)
    probs, eta, *inputs = select(status == Status.OK, point, jax.tree.map(jnp.zeros_like, point))
    live = probs > 0

    def log_mass(log_q: Array, g: Array, gamma: Array) -> tuple[Array, Array]:
        bracket = Bracket.of(log_q, gamma).tilted(matmul(eta, g), gamma)
        # This sum loses the bracket of a tiny entry, which the entry itself still tells.
        top = jnp.maximum(bracket.value[jnp.argmax(probs)], epsilon(g) ** 3)
        told = jnp.maximum(top * (probs / probs.max()) ** gamma, jnp.finfo(g.dtype).tiny ** 0.8)
        value = bracket.value + lax.stop_gradient(jnp.where(live, -bracket.value, 0))
        value = jnp.where(live, value + lax.stop_gradient(told), 1)
        return bracket._replace(value=value).log_root(gamma), value

    _, logs, bracket = jax.jvp(log_mass, tuple(inputs), tuple(tangents), has_aux=True)
    tilt, push = jnp.where(live, bracket * logs, 0), matmul(tangents[1], probs)
    tilt, eta_change = rebalanced(inputs[1], probs / bracket, tilt, push)
    change = probs * (tilt / bracket - (probs * tilt / bracket).sum())
    zero = jnp.zeros(status.shape, jax.dtypes.float0)
    return (found, status), (Projection(change, eta_change), zero)
