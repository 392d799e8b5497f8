"""One dataset, as the code below `fitting` sees it."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core.lanes import select
from jaxalpha.core.numerics import einsum, power_of_two


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Data:
    """Points and their frequencies. Build it with `Data.of`."""

    x: Array
    """The points, `(n, *event)`. An absent point holds a copy of a present one."""
    weights: Array | None
    """Frequencies, scaled so that the largest is near 1; `None` if all are 1."""
    n: Array
    """The sum of the frequencies as they were given."""
    rounded: Array | bool = False
    """Whether ties are taken as rounding, so that a robust spread passes over them."""
    ordered: bool = dataclasses.field(default=False, metadata={"static": True})
    """Whether scalar points are already sorted."""

    @classmethod
    def of(cls, x: Array, weights: Array | None = None, ordered: bool = False) -> "Data":
        """A dataset in which a point of weight 0 has no effect, whatever `x` holds there."""
        if weights is None:
            return cls(x, None, jnp.asarray(len(x), x.dtype), ordered=ordered)
        present = weights != 0
        # Sorted data have their absent points last, so the last present point keeps the order.
        last = jnp.max(jnp.where(present, jnp.arange(len(x)), 0))
        x = select(present, x, jax.lax.stop_gradient(x[last])[None])
        return cls(x, weights / power_of_two(weights.max()), weights.sum(), ordered=ordered)

    @property
    def count(self) -> Array:
        """The number of points that are present."""
        return jnp.asarray(len(self.x)) if self.weights is None else (self.weights != 0).sum()

    @property
    def size(self) -> Array:
        """For choosing α: n, or Kish's effective count where weights below 1 make that larger.

        Otherwise weights that were scaled to sum to 1 would leave the default α no robustness.
        """
        if self.weights is None:
            return self.n
        kish = self.total**2 / (self.weights**2).sum()
        return jnp.where(kish > 1.0001 * self.n, kish, self.n)

    @property
    def copies(self) -> Array:
        """n, in units of the least weight: a count that is blind to a common factor."""
        if self.weights is None:
            return self.n
        return self.total / jnp.where(self.weights > 0, self.weights, 2).min()

    @property
    def total(self) -> Array:
        """The sum of `weights`."""
        return self.n if self.weights is None else self.weights.sum()

    def weigh(self, values: Array) -> Array:
        """`values`, `(..., n)`, times the weights."""
        return (
            values
            if self.weights is None
            else values * self.weights.reshape((1,) * (values.ndim - 1) + (-1,))
        )

    def mean(self, values: Array) -> Array:
        """The weighted mean of `values`, `(n, ...)`, over the points."""
        if values.dtype == bool:  # A selection is quicker than a conversion.
            values = jnp.where(values, jnp.ones((), self.x.dtype), 0)
        if self.weights is None:
            return values.mean(axis=0, dtype=self.x.dtype)
        return einsum("n,n...->...", self.weights, values.astype(self.x.dtype)) / self.total

    def means(self, rows: Array) -> Array:
        """The weighted mean of each of `rows`, `(..., n)`."""
        return self.weigh(rows).sum(axis=-1) / self.total

    def max(self, values: Array) -> Array:
        """The largest of `values`, `(n,)`, over the points that are present."""
        return values.max(
            where=None if self.weights is None else self.weights != 0, initial=-jnp.inf
        )

    def mapped(self, increasing: Callable[[Array], Array]) -> "Data":
        """The points through an increasing function, which keeps their order."""
        return dataclasses.replace(self, x=increasing(self.x))

    def with_points(self, x: Array) -> "Data":
        """Other values, such as one column or the logarithms, under the same weights."""
        return Data(x, self.weights, self.n, self.rounded)
