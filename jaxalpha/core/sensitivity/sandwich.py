"""The sandwich J⁻¹ K J⁻ᵀ / n, entry by entry, for one model and one dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.blocks import in_blocks
from jaxalpha.core.data import Data
from jaxalpha.core.domains import positive_definite
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon, matvec
from jaxalpha.core.sensitivity.linearization import Linearization, product

_LEAST_SLOPE_FREEDOM = 5
"""A slope that seems noisier than this has come out too flat, and has widened the interval."""


class Entries(NamedTuple):
    """The numbers in the free fields of one model as a vector, with symmetric pairs held once."""

    model: Model
    free: tuple[str, ...]

    def of(self, model: Model) -> Array:
        parts = [getattr(model, name).ravel() for name in self.free]
        kept = [np.unique(self._index(name)) for name in self.free]
        return jnp.concatenate([part[index] for part, index in zip(parts, kept, strict=True)])

    def fields(self, entries: Array) -> dict[str, Array]:
        """The inverse of `of`, along the last axis."""
        fields, used = {}, 0
        for name in self.free:
            kept, places = np.unique(self._index(name), return_inverse=True)
            fields[name] = entries[..., used + places]
            used += len(kept)
        return fields

    def rates(self) -> tuple[Array, Array]:
        """The entries' Jacobian in the coordinates of `Model.moved`, as units and scaled rows."""
        origin = jnp.zeros(self.model.coordinate_count(self.free), self.of(self.model).dtype)
        rates = jax.jacfwd(lambda step: self.of(self.model.moved(step, self.free)))(origin)
        units = jax.lax.stop_gradient(jnp.abs(rates).max(axis=1))
        return units, rates / jnp.where(units > 0, units, 1)[:, None]

    def _index(self, name: str) -> np.ndarray:
        value = getattr(self.model, name)
        index = np.arange(value.size).reshape(value.shape)
        symmetric = self.model.domains[name] is positive_definite
        return np.minimum(index, index.T) if symmetric else index


class InfluenceSums(NamedTuple):
    """The points' influence on each entry, −J⁻¹ψ, summed up."""

    units: Array
    """What the moments are counted in: about the standard deviation that the model implies."""
    first: Array
    """The mean, which is the way to the root."""
    second: Array
    fourth: Array
    powers: Array
    """p^γ at the points, with mean 1."""
    doubt: Array | float = 0.0
    """The relative error that noise in the slope leaves in each entry's influence."""


def influence_sums(
    entries: Entries,
    linear: Linearization,
    data: Data,
    terms: tuple[Callable[[Any], Array], Any] | None = None,
    noise: Array | None = None,
) -> InfluenceSums:
    """NaN unless the fit is a strict maximum.

    `terms` is a function that gives ψ from per-point values, and those values. It spares holding
    `linear.terms` for all the points at once. `noise` is the standard error of the slope, as a
    matrix, where a part of it rests on a few points.
    """
    units, rates = entries.rates()
    pull = product(rates, linear.inverse_slope())
    spread = jnp.sqrt((pull * rates).sum(axis=1))
    pull = pull / spread[:, None]
    psi, values = terms or (jnp.transpose, linear.terms.T)

    def moments(values: Any, data: Data) -> tuple[Array, Array]:
        squares = product(pull, psi(values)) ** 2
        return data.means(squares), data.means(squares**2)

    first = matvec(pull, linear.residual)
    second, fourth = in_blocks(moments, values, data)
    doubt = 0.0 if noise is None else (product(pull, noise) * pull).sum(axis=1)
    return InfluenceSums(units * spread, first, second, fourth, linear.powers, doubt)


class Errors(NamedTuple):
    size: Array
    """Each entry's standard error, or NaN if it has none."""
    freedom: Array
    """The degrees of freedom of each."""
    solved: Array
    """Whether these data solve equation (4), as the data of the fit do."""


def standard_errors(entries: Entries, influence: InfluenceSums, data: Data) -> Errors:
    """The sandwich, corrected for small samples so that a plain mean gets s/√n."""
    units, first, second, fourth, powers, doubt = influence
    eps = epsilon(units)
    rounding = 4 * eps * jnp.abs(entries.of(entries.model)) / units
    # Kish's count of the points that have a say: a rejected outlier changes nothing.
    count = data.n / data.mean(powers**2)
    # A fit that rests on a kink misses the root by up to twice the weightiest point's influence.
    solved = ~(jnp.abs(first) > 0.03 + 4 / count + rounding).any()
    known = solved & (second > eps) & (count > 1 + eps**0.5)
    variance = jnp.where(known, second / data.n * count / (count - 1), 1)
    # Satterthwaite's rule: a variance that rests on a few points has few degrees of freedom,
    # and so has one whose slope does.
    unsteadiness = fourth / second**2 / data.n - 1 / count
    of_slope = jnp.minimum(2 * doubt**2, 1 / _LEAST_SLOPE_FREEDOM)
    freedom = 1 / (jnp.maximum(unsteadiness / 2, 1 / (count - 1)) + of_slope)
    return Errors(jnp.where(known, units * jnp.sqrt(variance), jnp.nan), freedom, solved)
