"""Equation (4) to first order around a fit: what derivatives and standard errors are made of.

The estimator solves mean ψ = 0, with ψ = p^γ (s − E_escort s). Here s is the score in the
coordinates of `Model.moved`, and p^γ is scaled to have mean 1 over the data.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from jax.scipy.sparse.linalg import cg

from jaxalpha.core.data import Data
from jaxalpha.core.equations import within_reach
from jaxalpha.core.lanes import varying
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon, invert, matmul, matvec, symmetric_sum

Linear = Callable[[Array], Array]

MAX_DENSE = 64
"""With more coordinates than this, conjugate gradients are cheaper than forming the slope."""
_MAX_SWEPT = 12


class Linearization(NamedTuple):
    """For k coordinates and n points. The compiler drops whatever a caller does not read."""

    powers: Array
    """p^γ, `(n,)`."""
    terms: Array
    """ψ, `(k, n)`."""
    residual: Array
    """The mean of ψ, `(k,)`, which is zero at a fit."""
    slope: Array
    """Minus the Jacobian of the residual, `(k, k)`. It need be right only at a fit."""

    def inverse_slope(self) -> Array:
        """NaN unless the slope is positive definite, as it is at a strict maximum."""
        if len(self.slope) > _MAX_SWEPT:
            identity = jnp.eye(len(self.slope), dtype=self.slope.dtype)
            root = solve_triangular(jnp.linalg.cholesky(self.slope), identity, lower=True)
            return matmul(root.T, root)
        inverse, pivots = invert(self.slope)
        return jnp.where((pivots > 0).all(), inverse, jnp.nan)

    def response(self, push: Array) -> Array:
        """The step that cancels a `push` on the residual."""
        return matvec(self.inverse_slope(), push)


def iterated_response(slope: Linear, push: Array, precondition: Linear | None = None) -> Array:
    """`Linearization.response` by conjugate gradients, for a slope too large to form."""

    def solve(slope: Linear, push: Array) -> Array:
        step, _ = cg(slope, push, tol=epsilon(push) ** 0.6, M=precondition)
        solved = jnp.abs(slope(step) - push).max() <= epsilon(push) ** 0.4 * jnp.abs(push).max()
        return jnp.where(solved, step, jnp.nan)

    return lax.custom_linear_solve(slope, push, solve, symmetric=True)


def linearize(model: Model, free: tuple[str, ...], data: Data, alpha: Array) -> Linearization:
    """For any density, by autodiff. This is the definition that faster forms are tested against."""
    x, log_p = within_reach(model, data, alpha)
    lost = log_p == -jnp.inf
    powers = scaled_powers((alpha - 1) * jnp.where(lost, 0, log_p), data, lost)

    def log_prob(step: Array) -> Array:
        return model.moved(step, free).log_prob(x)

    def level(step: Array) -> Array:
        integral = model.moved(step, free).log_power_integral(alpha)
        return data.mean(powers * log_prob(step)) - integral / alpha

    origin = jnp.zeros(model.coordinate_count(free), x.dtype)
    # Under `shard_map`, a gradient at a point that the devices share would be summed over them.
    residual, bend = jax.linearize(jax.grad(level), varying(origin))
    scores = jax.jacfwd(log_prob)(origin).T
    scores = scores - data.mean((scores * powers[None]).T)[:, None]
    hessian = jax.vmap(bend)(varying(jnp.eye(len(origin), dtype=x.dtype)))
    slope = -hessian - (alpha - 1) * mean_outer(scores, powers, data)
    return Linearization(powers, scores * powers[None], residual, slope)


def scaled_powers(exponent: Array, data: Data, lost: Array | None = None) -> Array:
    """exp(`exponent`) scaled to have mean 1, and 0 where `lost`."""
    if lost is not None:
        exponent = jnp.where(lost, -jnp.inf, exponent)
    exponent = exponent - lax.stop_gradient(data.max(exponent))
    if data.weights is not None:  # An absent point may lie far above the rest.
        exponent = jnp.minimum(exponent, jnp.finfo(exponent.dtype).maxexp / 8)
    powers = jnp.exp(exponent)
    return powers * (1 / data.mean(powers))


def mean_outer(rows: Array, factors: Array, data: Data) -> Array:
    """The mean of `factors` times the outer product of `rows`, `(k, n)`, with themselves."""
    if len(rows) <= 2:  # One product with a vector needs no transposed copy.
        return (
            symmetric_sum(lambda i, j: rows[i] * rows[j], len(rows), data.weigh(factors))
            / data.total
        )
    return matmul(rows * data.weigh(factors)[None], rows.T) / data.total


def product(a: Array, b: Array) -> Array:
    """a @ b. With two columns, fused loops beat a call to a matrix kernel for each lane."""
    if len(b) <= 2:
        return functools.reduce(jnp.add, (a[:, i, None] * b[i][None] for i in range(len(b))))
    return matmul(a, b)
