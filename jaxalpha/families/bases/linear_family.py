"""What exponential and power-law families share: parameters meet x only in a sum w·f(x)."""

import functools
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.equations import field_gradient
from jaxalpha.families.bases.family import Family


class LinearFamily(Family):
    """A family built from a base, a statistic and coefficients, as in equations (1) and (2)."""

    def statistic(self, x: Array) -> Array:
        """The sufficient statistic of one point, `(s,)`."""
        raise NotImplementedError(f"{type(self).__name__} must define statistic.")

    def coefficients(self) -> Array:
        """What multiplies the statistic in one model, `(s,)`: its natural parameters."""
        raise NotImplementedError(f"{type(self).__name__} must define coefficients.")

    def log_base(self, x: Array) -> Array:
        """The logarithm of the base at one point. It does not depend on the parameters."""
        return jnp.zeros((), x.dtype)

    def log_kernel(self, x: Array) -> Array:
        """log p at one point, but for the normaliser."""
        raise NotImplementedError

    def log_normalizer(self) -> Array:
        """log ∫ exp(`log_kernel`), of one model."""
        raise NotImplementedError

    def log_prob(self, x: Array) -> Array:
        return self.log_kernel(x) - self.log_normalizer()

    def statistic_gap(self, data: Data, regular: bool) -> Array:
        """The model's side less the sample's: of (9) or (10) if `regular`, else of (5) or (6)
        before the coefficients' derivatives multiply it."""
        raise NotImplementedError

    def projection_residual(self, data: Data, free: tuple[str, ...]) -> Array:
        """For one model and one dataset, as `projection_equation` returns it."""
        if self.coordinate_count(free) == len(self.coefficients()):
            return self.statistic_gap(data, regular=True)
        gap = self.statistic_gap(data, regular=False)
        slopes = field_gradient(lambda model: (model.coefficients() * gap).sum(), self, free)
        return jnp.concatenate([gap[:0], *(slopes[name].ravel() for name in free)])

    def _tilt(self, x: Array) -> Array:
        """w·f at one point. XLA would not vectorise a sum over so short an axis."""
        pairs = self.coefficients(), self.statistic(x)
        if len(pairs[0]) > 8:
            return jnp.multiply(*pairs).sum()
        return functools.reduce(jnp.add, (w * f for w, f in zip(*pairs, strict=True)))

    def _leaves_all_to(self, base: type) -> bool:
        """Whether the density and all its integrals are those that `base` finds by quadrature."""
        hooks = "log_prob", "log_normalizer", "log_power_integral"
        return all(getattr(type(self), hook) is getattr(base, hook) for hook in hooks)

    def _without_normalizer(self) -> Self:
        family: Any = type(self)
        return object.__new__(_kernel_class(family)).replace(**vars(self))


@functools.cache
def _kernel_class(family: Any) -> Any:
    class Kernel(family):
        is_normalized = False

        def log_normalizer(self) -> Array:
            return jnp.zeros_like(self.coefficients()[0])

    Kernel.__name__ = family.__name__  # For messages.
    return Kernel
