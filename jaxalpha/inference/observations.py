"""What a model makes of each observation."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data, FitWarning, array_api
from jaxalpha.core.arrays import is_traced
from jaxalpha.core.equations import map_datasets
from jaxalpha.core.vectorised import vectorised
from jaxalpha.families import Family
from jaxalpha.fitting.problem import omitting_nan


@array_api
def outliers(model: Family, x: Array, level: float = 0.975, weights: Array | None = None) -> Array:
    """Flag the observations that lie outside the model's central `level`, `(*batch, n)`.

    An elliptical model flags a Mahalanobis distance beyond the χ² quantile; any other, a small
    tail probability. Absent points and NaN are never flagged. A failed model flags nothing, and
    gives a `FitWarning`.

    >>> import jaxalpha as ja
    >>> x = [0, 1, 2, 3, 5, 100]
    >>> ja.outliers(ja.fit(ja.Normal(), x).model, x)
    array([False, False, False, False, False,  True])
    """
    check_level(level)
    flags, failed = _flag(checked_model(model), x, jnp.asarray(level), weights)
    if not is_traced(failed) and np.any(failed):
        message = f"{np.sum(failed)} of {failed.size} models failed to fit, and flag no outliers."
        warnings.warn(message, FitWarning, stacklevel=3)
    return flags


@array_api
def observation_weights(
    model: Family, x: Array, alpha: Array, weights: Array | None = None
) -> Array:
    """Each observation's p(x)^(α−1), its say in the fit, scaled so that the largest is 1.

    Absent points and NaN get 0.

    >>> import jaxalpha as ja
    >>> ja.observation_weights(ja.Normal(mean=0.0, std=1.0), [0, 1, 2, 10], 1.5).round(3)
    array([1.   , 0.779, 0.368, 0.   ])
    """
    return _weigh(checked_model(model), x, alpha, weights)


def check_level(level: Array | float) -> None:
    if not is_traced(level) and not np.all((np.asarray(level) > 0) & (np.asarray(level) < 1)):
        raise ValueError(f"level must lie between 0 and 1, not {level}.")


def checked_model(model: Family) -> Family:
    if not isinstance(model, Family):
        raise ValueError(f"model must be a model, such as fit.model, not a {type(model).__name__}.")
    return model


def _present(model: Family, data: Data) -> Array:
    return omitting_nan(data.x, data.weights, model.event_ndim) != 0


@jax.jit
def _flag(model: Family, x: Array, level: Array, weights: Array | None) -> tuple[Array, Array]:
    def flag(model: Family, data: Data, level: Array) -> tuple[Array, Array]:
        failed = jnp.stack([jnp.isnan(field).any() for field in model.arrays.values()]).any()
        failed |= jnp.isnan(data.n)  # Negative weights.
        return model.is_outlier(data.x, level) & _present(model, data) & ~failed, failed

    return vectorised(lambda: map_datasets(flag, model, x, weights, level))


@jax.jit
def _weigh(model: Family, x: Array, alpha: Array, weights: Array | None) -> Array:
    def weigh(model: Family, data: Data, alpha: Array) -> Array:
        log_p = model.as_estimated().log_prob(data.x)
        exponent = (alpha - 1) * jnp.where((alpha == 1) & jnp.isinf(log_p), 0, log_p)
        exponent = jnp.where(_present(model, data), exponent, -jnp.inf)
        peak = exponent.max()
        relative = jnp.where(jnp.isinf(exponent), exponent, exponent - peak)
        return jnp.where(jnp.isnan(data.n), jnp.nan, jnp.exp(jnp.minimum(relative, 0)))

    return map_datasets(weigh, model, x, weights, alpha)
