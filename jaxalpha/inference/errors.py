"""Standard errors and confidence intervals of fits."""

import functools
import math
import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data, FitWarning, array_api
from jaxalpha.core.arrays import concretely, is_readable
from jaxalpha.core.equations import broadcast_weights, shaped_like
from jaxalpha.core.sensitivity import sandwich
from jaxalpha.core.vectorised import vectorised
from jaxalpha.families import Family
from jaxalpha.fitting.devices import map_shards
from jaxalpha.fitting.host import CPU_OPTIONS, Route, map_chunks
from jaxalpha.fitting.problem import omitting_nan
from jaxalpha.fitting.result import Fit
from jaxalpha.fitting.tiles import map_lanes, map_tiles, tile_size
from jaxalpha.inference.intervals import interval, t_quantile
from jaxalpha.inference.observations import check_level


class Uncertainty(NamedTuple):
    """Each part is shaped like the model."""

    errors: Any
    low: Any
    high: Any


@array_api
def standard_errors(fit: Fit, x: Any, weights: Any = None) -> Any:
    """The standard error of each estimate, shaped like the model.

    It is the sandwich J⁻¹ K J⁻ᵀ / n of equation (4), which does not assume that the model is true.
    `x` and `weights` must be those of the fit. A failed fit, an estimate on the boundary and a
    sample with no spread to judge by get NaN.

    >>> import jaxalpha as ja
    >>> x = [0, 1, 2, 3, 5, 100]
    >>> ja.standard_errors(ja.fit(ja.Normal(), x, alpha=[1.0, 1.2]), x).mean.round(2)
    array([16.32,  0.96])
    """
    return _assess(fit, x, None, weights).errors


@array_api
def confidence_intervals(fit: Fit, x: Any, level: Any = 0.95, weights: Any = None) -> Any:
    """The low and high ends of an interval for each estimate, both shaped like the model.

    An interval is the estimate ± t standard errors, on the log or logit scale if the entry has a
    bounded range. `x` and `weights` must be those of the fit.

    >>> import jaxalpha as ja
    >>> x = [0, 1, 2, 3, 5, 100]
    >>> low, high = ja.confidence_intervals(ja.fit(ja.Normal(), x, alpha=1.2), x)
    >>> print(low.mean.round(1), high.mean.round(1))
    -0.5 4.8
    """
    return tuple(_assess(fit, x, level, weights)[1:])


@array_api
def uncertainty(fit: Fit, x: Any, level: Any = 0.95, weights: Any = None) -> Uncertainty:
    """`standard_errors` and `confidence_intervals` for the price of one."""
    return _assess(fit, x, level, weights)


class _Lanes(NamedTuple):
    """Fits and their data. Every leaf has a leading axis over the datasets."""

    model: Family
    """This and `alpha` have a second axis, over the fits of one dataset."""
    alpha: Array
    x: Array
    weights: Array | None


class _Job(NamedTuple):
    unset: tuple[str, ...]
    """The fields that the family left `None`."""
    omits_nan: bool
    wide: bool


def _assess(fit: Fit, x: Any, level: Any, weights: Any) -> Uncertainty:
    _check(fit, x, level, weights)
    if not fit.family.free_fields:
        return Uncertainty(*[shaped_like(fit.model, {})] * 3)
    devices, wide, on_host = Route.of((fit, x, level, weights))
    job = _Job(fit.family.unset_fields, fit.omits_nan, wide)
    if not on_host:
        parts, other_count, unsolved = _on_device(fit, x, level, weights, job)
    else:
        fit, x, level, weights = jax.tree.map(np.asarray, (fit, x, level, weights))
        lanes = _flattened(fit, x, weights, np)
        parts, other_count, unsolved = _arranged(fit, _on_host(lanes, level, job), np)
        parts = jax.device_put(parts, *devices) if devices else parts
    if is_readable(unsolved):
        _complain(np.asarray(other_count), np.asarray(unsolved))
    return parts


def _check(fit: Fit, x: Any, level: Any, weights: Any) -> None:
    if not isinstance(fit, Fit):
        raise ValueError(f"fit must be a result of ja.fit, not a {type(fit).__name__}.")
    fit.model.check_points(x)
    batch, shape = x.shape[: x.ndim - 1 - fit.model.event_ndim], fit.status.shape
    if shape[max(0, len(shape) - len(batch)) :] != batch:
        raise ValueError(f"x holds datasets {batch}, but the fits have shape {shape}.")
    if fit.weighted and weights is None:
        raise ValueError("The fit was given weights, or a masked array: pass the same here.")
    if level is not None:
        if np.ndim(level):
            raise ValueError(f"level must be one number, not an array of shape {level.shape}.")
        check_level(level)


def _complain(other_count: np.ndarray, unsolved: np.ndarray) -> None:
    if other_count.any():
        raise ValueError(
            "x and weights hold another number of observations than the fit had. Pass those that "
            "it was given."
        )
    if unsolved.any():
        message = (
            f"{unsolved.sum()} of {unsolved.size} fits do not solve equation (4) for these data, "
            "and get no standard errors. Are x and weights those of the fit?"
        )
        warnings.warn(message, FitWarning, stacklevel=5)


def _flattened(fit: Fit, x: Any, weights: Any, xp: Any) -> _Lanes:
    points = x.ndim - fit.model.event_ndim
    count = math.prod(x.shape[: points - 1])
    each = math.prod(fit.status.shape[: fit.status.ndim - points + 1])

    def by_dataset(leaf: Any) -> Any:
        return leaf.reshape(each, count, *leaf.shape[fit.status.ndim :]).swapaxes(0, 1)

    if weights is not None:
        weights = broadcast_weights(weights, x.shape[:points]).reshape(count, x.shape[points - 1])
    x = x.reshape(count, *x.shape[points - 1 :])
    if x.shape[1] == 0:  # As in the fit, one absent point stands in.
        x, weights = xp.zeros((count, 1, *x.shape[2:]), x.dtype), xp.zeros((count, 1), x.dtype)
    return _Lanes(jax.tree.map(by_dataset, fit.model), by_dataset(fit.alpha), x, weights)


def _arranged(fit: Fit, found: Any, xp: Any) -> tuple[Uncertainty, Any, Any]:
    """The results in the fit's shape, and the fits whose count or equation the data contradict."""
    parts, n, solved = jax.tree.map(
        lambda leaf: leaf.swapaxes(0, 1).reshape(fit.status.shape + leaf.shape[2:]), found
    )
    other_count = fit.ok & ~(abs(n - fit.n) <= 64 * float(jnp.finfo(n.dtype).eps) * fit.n)
    known = fit.ok & ~other_count

    def blanked(leaf: Any) -> Any:
        return xp.where(known.reshape(known.shape + (1,) * (leaf.ndim - known.ndim)), leaf, xp.nan)

    shaped = (shaped_like(fit.model, jax.tree.map(blanked, fields)) for fields in parts)
    return Uncertainty(*shaped), other_count, known & ~solved


@functools.partial(jax.jit, static_argnums=4)
def _on_device(fit: Fit, x: Array, level: Any, weights: Any, job: _Job) -> Any:
    lanes = _flattened(fit, x, weights, jnp)
    found = map_shards(lambda part: _assess_batch(part, level, job), lanes, lanes.x)
    return _arranged(fit, found, jnp)


def _on_host(lanes: _Lanes, level: Any, job: _Job) -> Any:
    def assess(part: _Lanes) -> Any:
        with concretely(part.x.dtype):
            return _assess_chunk(part, level, job)

    return map_chunks(assess, lanes, _tile_sizes(lanes, job)[0], job.wide)


def _tile_sizes(lanes: _Lanes, job: _Job) -> tuple[int, int]:
    """How many datasets to take at once, and the bytes that one fit needs."""
    free = [name for name in job.unset if name in lanes.model.parameter_names]
    k = sum(math.prod(getattr(lanes.model, name).shape[2:]) for name in free)
    each = (lanes.x.shape[1] + k) * k * lanes.x.dtype.itemsize
    return tile_size(each * max(1, lanes.alpha.shape[1]), job.wide), each


def _assess_batch(lanes: _Lanes, level: Array | None, job: _Job) -> Any:
    tile, bytes_each = _tile_sizes(lanes, job)

    def dataset(models: Family, alphas: Array, x: Array, weights: Array | None) -> Any:
        if job.omits_nan:
            weights = omitting_nan(x, weights, models.event_ndim)
        data = Data.of(x, weights)
        one = functools.partial(_assess_one, data=data, level=level, unset=job.unset)
        return map_lanes(one, (models, alphas), bytes_each)

    return vectorised(lambda: map_tiles(dataset, lanes, tile), job.wide)


_assess_chunk = jax.jit(_assess_batch, static_argnums=2, compiler_options=CPU_OPTIONS)


def _assess_one(
    model: Family, alpha: Array, data: Data, level: Array | None, unset: tuple[str, ...]
) -> Any:
    family = model.replace(**dict.fromkeys(unset))
    entries = sandwich.Entries(model, family.free_fields)
    found = sandwich.standard_errors(entries, family.influence_sums(model, data, alpha), data)
    errors, low, high = entries.fields(found.size), {}, {}
    if level is not None:
        reach = entries.fields(found.size * t_quantile(1 - level, found.freedom))
        for name in entries.free:
            low[name], high[name] = interval(model.domains[name], getattr(model, name), reach[name])
    return (errors, low, high), data.n, found.solved
