"""The objective (19) and the weighted score equation (4): the definition of the estimator."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.arrays import array_api
from jaxalpha.core.bracket import unit
from jaxalpha.core.data import Data
from jaxalpha.core.domains import positive_definite
from jaxalpha.core.lanes import broadcast_map, select, varying
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import expm1_ratio, log1p_ratio

M = TypeVar("M", bound=Model)
T = TypeVar("T")


def objective(model: Model, data: Data, alpha: Array) -> Array:
    """L of (19), for one model and one dataset."""
    model = model.as_estimated().as_kernel()
    _, log_p = within_reach(model, data, alpha)
    return alpha * log_power_mean(log_p, data, alpha - 1) - model.log_power_integral(alpha)


def within_reach(model: Model, data: Data, alpha: Array) -> tuple[Array, Array]:
    """Points at which log p is safe to differentiate, and log p at the data.

    A point whose weight p^γ underflows gets −∞ and a zero derivative.
    """
    rough = lax.stop_gradient(model).log_prob(lax.stop_gradient(data.x))
    best, tiny = data.max(rough), _log_tiny(rough)
    exponent = (alpha - 1) * (rough - best)
    lost = (rough == -jnp.inf) | (exponent < 2 * tiny)
    if data.weights is not None:
        moderate = (exponent < -tiny / 8) & (jnp.abs(rough - best) < math.exp(-tiny / 4))
        lost |= (data.weights == 0) & ~moderate
    # The derivative at 1e300 overflows, and 0 × ∞ is NaN: swap in the likeliest point.
    likeliest = data.x[jnp.where(rough == best, jnp.arange(len(rough)), 0).max()]
    x = select(lost, lax.stop_gradient(likeliest)[None], data.x)
    return x, jnp.where(lost, -jnp.inf, _known(rough, model.log_prob(x)))


@jax.custom_jvp
def _known(value: Array, formula: Array) -> Array:
    """`value`, with the derivatives of a `formula` for it that is then never evaluated."""
    return value


_known.defjvp(lambda primals, tangents: (_known(*primals), tangents[1]))


def log_power_mean(log_p: Array, data: Data, gamma: Array) -> Array:
    """(1/γ) log mean p^γ, which is mean log p at γ = 0, with accurate derivatives near there."""
    return power_mean(log_p, data, gamma)[0]


def power_mean(log_p: Array, data: Data, gamma: Array) -> tuple[Array, Array]:
    """`log_power_mean`, and each point's weight times p^γ, scaled to sum to 1."""
    zero = log_p == -jnp.inf
    held = lax.stop_gradient(log_p)
    # Measure from the point of greatest weight, so that no power exceeds 1.
    sign = jnp.where(gamma < 0, -1, 1).astype(held.dtype)
    peak = sign * data.max(jnp.where(zero, -jnp.inf, sign * held))
    hopeless = jnp.isinf(peak)
    gap = jnp.where(zero, 0, log_p - jnp.where(hopeless, 0, peak))
    safe_gamma = unit(gamma)
    powers = jnp.exp(jnp.where(zero, -jnp.inf, gamma * gap))
    mean = data.mean(powers)
    slope = data.mean(jnp.where(zero, -1 / safe_gamma, gap * expm1_ratio(gamma * gap, powers)))
    close = mean > 0.5
    value = jnp.where(
        close,
        slope * log1p_ratio(jnp.where(close, gamma * slope, 0)),
        jnp.log(jnp.where(hopeless, 1, mean)) / safe_gamma,
    )
    lost = hopeless | ((data.max(zero * 1.0) > 0) & (gamma <= 0))
    return jnp.where(lost, -jnp.inf, peak + value), data.weigh(powers) / (mean * data.total)


def _log_tiny(like: Array) -> float:
    return float(jnp.finfo(like.dtype).minexp) * math.log(2)


def differentiable_data(model: Model, x: Array, weights: Array | None) -> Data:
    """`Data.of`, but an absent point that could be present stays where it is.

    The derivative in a weight of 0 is then that point's own, or 0 if `x` holds no valid point.
    """
    if weights is None:
        return Data.of(x)
    valid = (weights != 0) | model.support.contains(x).reshape(len(x), -1).all(axis=1)
    return Data.of(x, jnp.where(valid, weights, 0)).with_points(Data.of(x, valid * 1.0).x)


def map_datasets(
    function: Callable[..., T], model: M, x: Array, weights: Array | None, *scalars: Array
) -> T:
    """Apply `function(model, data, *scalars)` to each model of a batch and its own dataset.

    An absent point may lie anywhere in the support.
    """
    model.check_complete()
    model.check_points(x)
    weights = broadcast_weights(weights, x.shape[: x.ndim - model.event_ndim])
    weights = None if weights is None else jnp.where(weights < 0, jnp.nan, weights)
    return broadcast_map(
        lambda model, x, weights, *scalars: function(
            model, differentiable_data(model, x, weights), *scalars
        ),
        (model, x, weights, *scalars),
        (model.ranks, model.event_ndim + 1, None if weights is None else 1, *[0] * len(scalars)),
    )


def broadcast_weights(weights: Array | None, shape: tuple[int, ...]) -> Any:
    """`weights` in the shape `(*batch, n)`."""
    if weights is None:
        return None
    try:
        return weights.__array_namespace__().broadcast_to(weights, shape)
    except ValueError:
        raise ValueError(
            f"weights of shape {weights.shape} do not broadcast to {shape}, one for each point."
        ) from None


def free_fields(model: Model, family: Model | None) -> tuple[str, ...]:
    """The fields of `model` that `family` leaves free; all of them if it is `None`."""
    if family is not None and type(family) is not type(model):
        raise ValueError(f"family is a {type(family).__name__}, not a {type(model).__name__}.")
    return model.parameter_names if family is None else family.free_fields


def field_gradient(
    function: Callable[[M], Array], model: M, free: tuple[str, ...]
) -> dict[str, Array]:
    """The gradient of `function` in the `free` fields, symmetric for a covariance."""
    fields = varying({name: getattr(model, name) for name in free})
    slopes = jax.grad(lambda fields: function(model.replace(**fields)))(fields)
    for name in free:
        if model.domains[name] is positive_definite:
            slopes[name] = (slopes[name] + slopes[name].T) / 2
    return slopes


def shaped_like(model: M, fields: dict[str, Array]) -> M:
    """An unchecked container of the model's type that holds `fields`, and `None` elsewhere."""
    return model.replace(**dict.fromkeys(model.domains) | fields)


@array_api
@jax.jit
def generalized_log_likelihood(
    model: Model, x: Array, alpha: Array, weights: Array | None = None
) -> Array:
    """The objective that `fit` maximises, equation (19). Its negative is a robust loss.

        L = α/(α−1) log mean p(x)^(α−1) − log ∫ p^α

    At α = 1 it is the mean log-likelihood. A far point costs it almost nothing at α > 1:

    >>> import jaxalpha as ja
    >>> model = ja.Normal(mean=0.0, std=1.0)
    >>> ja.generalized_log_likelihood(model, [-1.0, 0.0, 1.0, 50.0], [1.0, 1.5]).round(2)
    array([-313.67,   -2.06])
    """
    return map_datasets(objective, model, x, weights, alpha)


@array_api
@jax.jit
def weighted_score(
    model: M, x: Array, alpha: Array, weights: Array | None = None, *, family: M | None = None
) -> M:
    """Left minus right side of equation (4), shaped like the model. It is zero at a fit.

        Σ p(x)^(α−1) s(x) / Σ p(x)^(α−1)  −  ∫ p^α s / ∫ p^α,    s = ∇ log p

    `family` tells which fields are fixed; their entries are `None`.

    >>> import jaxalpha as ja
    >>> ja.weighted_score(ja.Normal(mean=0.0, std=1.0), [0.0, 1.0, 2.0], 1.0).mean
    array(1.)
    """
    free = free_fields(model, family)

    def score(model: M, data: Data, alpha: Array) -> M:
        slopes = field_gradient(lambda model: objective(model, data, alpha) / alpha, model, free)
        return shaped_like(model, slopes)

    return map_datasets(score, model, x, weights, alpha)
