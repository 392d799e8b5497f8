"""Exponential families, equation (1): p(x) = h(x) exp(θ·t(x) − A(θ))."""

import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data, array_api
from jaxalpha.core.arrays import as_float, is_traced
from jaxalpha.core.domains import Interval
from jaxalpha.core.integration.quadrature import log_integral, rule_for
from jaxalpha.core.lanes import broadcast_map
from jaxalpha.core.numerics import matmul
from jaxalpha.families.bases.linear_family import LinearFamily
from jaxalpha.solvers.inverse import solve_for_model


class ExponentialFamily(LinearFamily):
    """A family with log p(x) = log_base(x) + coefficients()·statistic(x) − log_normalizer().

    A subclass declares its fields and `support`, and writes `statistic` and `coefficients` for one
    model and one point. Whatever else it leaves out is computed numerically.

    >>> import jax.numpy as jnp
    >>> import jaxalpha as ja
    >>> class Rayleigh(ja.ExponentialFamily):
    ...     scale: ja.Parameter = ja.parameter(ja.positive)
    ...     support = ja.positive
    ...     def log_base(self, x):
    ...         return jnp.log(x)
    ...     def statistic(self, x):
    ...         return jnp.stack([x * x])
    ...     def coefficients(self):
    ...         return jnp.stack([-0.5 / self.scale**2])
    >>> Rayleigh(scale=3.0).mean_parameters().round(6)
    array([18.])
    """

    smooth = True

    def log_normalizer(self) -> Array:
        """The log-partition function A, of one model."""
        return log_integral(self.log_kernel, self.support, self.coefficients().dtype)

    def expected_statistic(self) -> Array:
        """E t = ∇A(θ), of one model, `(k,)`."""
        names, theta = self.parameter_names, self.coefficients()
        zero = jnp.zeros(self.coordinate_count(names), theta.dtype)
        if len(zero) != len(theta):  # The fields do not reach every direction of θ.
            x, log_widths = rule_for(self, jnp.ones_like(theta[0])).nodes(self.support)
            return matmul(jnp.exp(log_widths + self.log_prob(x)), jax.vmap(self.statistic)(x))
        slopes = jax.jacfwd(lambda z: self.moved(z, names).coefficients())(zero)
        gradient = jax.grad(lambda z: self.moved(z, names).log_normalizer())(zero)
        return jnp.linalg.solve(slopes.T, gradient)

    def with_coefficients(self, theta: Array) -> Self:
        """The one model of this family whose `coefficients` are `theta`."""
        return solve_for_model(type(self).coefficients, theta, self._first_guess(theta))

    def with_expected_statistic(self, mean: Array) -> Self:
        """The one model of this family whose `expected_statistic` is `mean`."""
        return solve_for_model(type(self).expected_statistic, mean, self._first_guess(mean))

    def log_kernel(self, x: Array) -> Array:
        return self.log_base(x) + self._tilt(x)

    def as_kernel(self) -> Self:
        return self._without_normalizer() if self._leaves_all_to(ExponentialFamily) else self

    def statistic_gap(self, data: Data, regular: bool) -> Array:
        return self.expected_statistic() - data.mean(jax.vmap(self.statistic)(data.x))

    def natural_parameters(self) -> Any:
        """θ, `(*batch, k)`.

        >>> import jaxalpha as ja
        >>> ja.Normal(mean=3.0, std=0.5).natural_parameters()
        array([12., -2.])
        """
        return _of_each(self, "coefficients")

    def mean_parameters(self) -> Any:
        """The mean of the statistic, `(*batch, k)`: the gradient of the log-partition function.

        >>> import jaxalpha as ja
        >>> ja.Normal(mean=3.0, std=0.5).mean_parameters()
        array([3.  , 9.25])
        """
        return _of_each(self, "expected_statistic")

    @classmethod
    def from_natural_parameters(cls, theta: Any, **fields: Any) -> Self:
        """The models with natural parameters `theta`, `(*batch, k)`.

        `fields` are the constants, such as `trials`. A value that no model has raises
        `ValueError`; under a JAX transform, it gives NaN.
        """
        return cls._from_vectors("with_coefficients", "natural parameters", theta, fields)

    @classmethod
    def from_mean_parameters(cls, mean: Any, **fields: Any) -> Self:
        """The models under which the statistic has this `mean`, `(*batch, k)`.

        At a sample's mean statistic, that is the maximum-likelihood estimate. Where there is no
        closed form it is solved for. `fields` and errors are as in `from_natural_parameters`.

        >>> import jaxalpha as ja
        >>> print(ja.Gamma.from_mean_parameters([0.229637, 1.5]).shape.round(4))
        3.0
        """
        return cls._from_vectors("with_expected_statistic", "mean parameters", mean, fields)

    @classmethod
    def of_size(cls, k: int, **fields: Any) -> Self:
        """The family with these `fields` whose statistic has `k` entries."""
        return cls(**fields)

    @classmethod
    def _from_vectors(cls, hook: str, title: str, vectors: Any, fields: dict[str, Any]) -> Self:
        vectors = as_float(title, vectors)
        vectors = vectors if vectors.ndim else vectors[None]
        model, valid = _from_each(cls.of_size(vectors.shape[-1], **fields), vectors, hook)
        if not is_traced(valid) and not np.all(valid):
            vectors = np.broadcast_to(vectors, valid.shape + vectors.shape[-1:])
            first = vectors[~np.asarray(valid)][0]
            raise ValueError(
                f"No {cls.__name__} has the {title} {first}: they lie outside the family's range, "
                "or on its boundary."
            )
        return model

    def _first_guess(self, like: Array) -> Self:
        """The parameters that were given, and any member of its domain for each of the others."""
        fields = {}
        for name in self.free_fields:
            if not isinstance(domain := self.domains[name], Interval):
                raise ValueError(f"Give a first guess of {name}, so that its shape is known.")
            fields[name] = jnp.asarray(domain.member, like.dtype)
        return self.replace(**fields)


@array_api
@functools.partial(jax.jit, static_argnums=1)
def _of_each(model: ExponentialFamily, hook: str) -> Array:
    model.check_complete()
    return broadcast_map(getattr(type(model), hook), (model,), (model.ranks,))


@array_api
@functools.partial(jax.jit, static_argnums=2)
def _from_each(family: ExponentialFamily, vectors: Array, hook: str) -> tuple[Any, Array]:
    def convert(family: ExponentialFamily, vector: Array) -> tuple[ExponentialFamily, Array]:
        model = getattr(family, hook)(vector)
        theta = model.coefficients()
        if theta.shape != vector.shape:
            raise ValueError(
                f"The last axis has {len(vector)} entries, but {type(model).__name__}'s statistic "
                f"has {len(theta)}."
            )
        valid = model.is_valid() & jnp.isfinite(theta).all()
        fields = {k: jnp.where(valid, getattr(model, k), jnp.nan) for k in model.parameter_names}
        return model.replace(**fields), valid | jnp.isnan(vector).any()  # A failed fit stays one.

    return broadcast_map(convert, (family, vectors), (family.ranks, 1))
