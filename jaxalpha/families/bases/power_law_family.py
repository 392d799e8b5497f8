"""Power-law families, Definition 1 of Gayen and Kumar."""

import functools
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import logsumexp

from jaxalpha.core import Data, Parameter, Status, constant
from jaxalpha.core.bracket import Bracket, unit
from jaxalpha.core.domains import real_vector
from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.integration.pieces import Outline, fitted_nodes
from jaxalpha.core.integration.quadrature import log_integral, rule_for
from jaxalpha.core.numerics import epsilon, matmul
from jaxalpha.core.order.quantiles import for_quantiles, quantile
from jaxalpha.families.bases.linear_family import LinearFamily
from jaxalpha.solvers.general.maximum import maximize
from jaxalpha.solvers.loop import Limits, Solution, verdict


class PowerLawFamily(LinearFamily):
    """The laws p(x) = Z [q(x)^(a−1) + w·f(x)]₊^(1/(a−1)) of order a, equation (2).

    A subclass declares its fields, its `support` and its `order`, as a number or as a field. It
    writes f as `statistic`, w as `coefficients`, and log q as `log_base` unless q is 1. Z comes
    from quadrature unless it writes `log_normalizer`. At order 1 the law is Z q exp(w·f).

    >>> import jax.numpy as jnp
    >>> import jaxalpha as ja
    >>> class Ramp(ja.PowerLawFamily):
    ...     end: ja.Parameter = ja.parameter(ja.positive)
    ...     support = ja.nonnegative
    ...     order = 2.0
    ...     def statistic(self, x):
    ...         return jnp.stack([x])
    ...     def coefficients(self):
    ...         return jnp.stack([-1 / self.end])
    >>> Ramp(end=2.0).log_prob([0.0, 1.0, 3.0]).round(6) + 0
    array([ 0.      , -0.693147,      -inf])
    """

    if TYPE_CHECKING:
        order: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if not hasattr(self, "order"):
            raise ValueError(
                f"{type(self).__name__} needs an order: a number, or a constant field."
            )

    def log_normalizer(self) -> Array:
        """−log Z of one model."""
        return self._log_kernel_integrals(jnp.ones(1, self._gamma().dtype))[0]

    def as_kernel(self) -> Self:
        return self._without_normalizer() if self._leaves_all_to(PowerLawFamily) else self

    def log_power_integral(self, alpha: Array) -> Array:
        power, mass = self._log_kernel_integrals(jnp.stack([alpha, jnp.ones_like(alpha)]))
        return power - alpha * mass if self.is_normalized else power

    def bracket(self, x: Array) -> Bracket:
        """q^(a−1) + w·f at one point."""
        gamma = self._gamma()
        return Bracket.of(self.log_base(x), gamma).tilted(self._tilt(x) / unit(gamma), gamma)

    def log_kernel(self, x: Array) -> Array:
        return self.bracket(x).log_root(self._gamma())

    def terms(self, x: Array) -> Array:
        """q^(a−1) and then f, at one point: the bracket is linear in these."""
        return jnp.append(Bracket.of(self.log_base(x), self._gamma()).value, self.statistic(x))

    def expected_terms(self) -> Array:
        """The mean of `terms` under one model."""
        one = jnp.ones_like(self._gamma())
        if self.support.integer:
            x, log_widths = rule_for(self, one).nodes(self.support)
        else:
            # The bracket's mean is the integral of p^a, so its nodes must serve that power too.
            x, log_widths, _ = self._nodes(jnp.stack([one, self.order * one]))
        masses = jax.nn.softmax(log_widths + jax.vmap(self.log_kernel)(x))
        return matmul(masses, jnp.where(masses[:, None] == 0, 0, jax.vmap(self.terms)(x)))

    def statistic_gap(self, data: Data, regular: bool) -> Array:
        def side(terms: Array) -> Array:
            linear = (self.coefficients() * terms[1:]).sum()
            return terms[1:] / (terms[0] + jnp.where(regular | (self.order == 1), 0, linear))

        return side(self.expected_terms()) - side(data.mean(jax.vmap(self.terms)(data.x)))

    def outline(self) -> Outline:
        def height(x: Array) -> Array:
            # Where the law is clipped, the bracket still shows the way to its mass.
            bracket, floor = held.bracket(x), jnp.finfo(x.dtype).minexp
            log_root = bracket.log_root(held._gamma())
            clipped = floor - 16 * jnp.log1p(jnp.maximum(-bracket.value, 0))
            return jnp.where(bracket.value > 0, log_root, clipped)

        held = lax.stop_gradient(self)
        outline = Outline.of(height, self.support, held)
        return outline.where_positive(lambda x: self.bracket(x).value)

    def is_matched(self, alpha: Array) -> Array:
        """Whether α is the order, so that the weights p^(α−1) are the clipped bracket itself."""
        return jnp.abs(alpha - self.at_alpha(alpha).order) <= 4 * epsilon(alpha) * alpha

    def at_alpha(self, alpha: Array) -> Self:
        return self.replace(order=alpha) if self.order is None else self

    def default_alpha(self, data: Data) -> Array:
        usual = super().default_alpha(data)
        return usual if self.order is None else jnp.where(self.order > 1, self.order, usual)

    def may_retry(self, start: Self) -> Array:
        return jnp.asarray(self.order is None or self.order <= 1)

    def start(self, data: Data) -> Self:
        law = self.at_alpha(self.default_alpha(data))
        return self._with_fields_of(LinearFamily.start(law, data))

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        if type(self).log_power_integral is not PowerLawFamily.log_power_integral:
            return super().solve(start, data, alpha, limits)
        kernel = start._without_normalizer()._probed(data)
        # Up to order 1 no edge is clipped, so nodes that stand still can serve.
        is_whole = isinstance(self.order, int | float) and self.order <= 1 and not self.event_ndim
        grid = Grid.around(data, self._known_support) if is_whole else None
        found = maximize(kernel, self.free_fields, data, alpha, limits, grid, is_whole)
        log_mass, log_power = found.value._log_kernel_integrals(jnp.stack([1 + 0 * alpha, alpha]))
        model = start._with_fields_of(found.value)
        is_given = type(self).log_normalizer is not PowerLawFamily.log_normalizer
        error = log_mass - model.log_normalizer() if is_given else 0 * alpha
        status = verdict(
            (~(jnp.abs(error) < epsilon(alpha) ** 0.3), Status.NOT_NORMALIZED),
            (log_power == jnp.inf, Status.DIVERGENT),
            otherwise=found.status,
        )
        return found._replace(value=model, status=status)

    def _probed(self, data: Data) -> Any:
        """The same law, for which a few points of the data replace the search for its peak."""
        data, shares = for_quantiles(data), jnp.linspace(0.1, 0.9, 9, dtype=data.x.dtype)
        probes = None if self.event_ndim else jax.vmap(lambda s: quantile(data, s))(shares)
        law: Any = object.__new__(_probed_class(self.__class__))  # type: ignore[arg-type]
        return law.replace(**vars(self), probes=probes)

    def _gamma(self) -> Array:
        return jnp.asarray(self.order - 1, self.coefficients().dtype)

    def _nodes(self, powers: Array) -> tuple[Array, Array, Array]:
        log_kernel = jax.vmap(lax.stop_gradient(self).log_kernel)
        return fitted_nodes(log_kernel, self.outline(), self.support, powers)

    @jax.jit
    def _log_kernel_integrals(self, powers: Array) -> Array:
        if self.event_ndim:
            raise NotImplementedError(
                f"{type(self).__name__} is multivariate, and quadrature serves only scalar laws: "
                "define log_normalizer and log_power_integral."
            )

        def summed(power: Array) -> Array:
            return log_integral(lambda x: power * self.log_kernel(x), self.support, powers.dtype)

        if self.support.integer:
            return jax.vmap(summed)(powers)
        x, log_widths, faults = self._nodes(powers)
        values = jax.vmap(self.log_kernel)(x)
        live = (values > -jnp.inf) & (log_widths > -jnp.inf)
        terms = powers[:, None] * jnp.where(live, values, 0)[None] + log_widths[None]
        return logsumexp(jnp.where(live[None], terms, -jnp.inf), axis=1) + faults


@functools.cache
def _probed_class(family: Any) -> type:
    class Probed(family):
        probes: Parameter = constant(real_vector, required=False)

        def outline(self) -> Outline:
            held = lax.stop_gradient(self)
            center = held.probes[jnp.argmax(jax.vmap(held.log_kernel)(held.probes))]
            width = held.probes[-2] - held.probes[1]
            outline = Outline.within(self.support, center, jnp.where(width > 0, width, 1))
            return outline.where_positive(lambda x: self.bracket(x).value)

    Probed.__name__ = family.__name__  # For messages.
    return Probed
