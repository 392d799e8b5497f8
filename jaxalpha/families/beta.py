"""The Beta law."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import digamma, gammaln, logit

from jaxalpha.core import Data, Parameter, parameter
from jaxalpha.core.domains import positive, unit_interval
from jaxalpha.core.draws import log_gammas
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.order.quantiles import median, spread
from jaxalpha.core.special import deviance, log_peak, log_ratio, relative_deviance
from jaxalpha.families.bases import shaped
from jaxalpha.families.bases.shaped import Pair, Shaped
from jaxalpha.solvers.inverse import solve_for_model


class Beta(Shaped):
    """Shares strictly between 0 and 1, with p(x) = x^(a−1) (1 − x)^(b−1) / B(a, b).

    Equation (4) sets the means of log x and log(1 − x) under weights p(x)^(α−1) equal to those of
    the Beta with shapes α(a − 1) + 1 and α(b − 1) + 1. Both must be positive, so the default α
    falls for shapes below 1, and a given α that is too large for the data fails as `invalid_alpha`.

    >>> import jaxalpha as ja
    >>> x = [0.10, 0.14, 0.17, 0.19, 0.20, 0.22, 0.25, 0.31, 0.999]
    >>> model = ja.fit(ja.Beta(), x, alpha=[1.0, 1.5]).model
    >>> (model.a / (model.a + model.b)).round(2)
    array([0.44, 0.2 ])
    """

    a: Parameter = parameter(positive)
    b: Parameter = parameter(positive)
    support = unit_interval
    shape_names = ("a", "b")

    def statistic(self, x: Array) -> Array:
        return jnp.stack([jnp.log(x), jnp.log1p(-x)])

    def coefficients(self) -> Array:
        return jnp.stack([self.a - 1, self.b - 1])

    def log_normalizer(self) -> Array:
        return gammaln(self.a) + gammaln(self.b) - gammaln(self.a + self.b)

    def expected_statistic(self) -> Array:
        return digamma(jnp.stack([self.a, self.b])) - digamma(self.a + self.b)

    def with_coefficients(self, theta: Array) -> Self:
        return self.replace(a=theta[0] + 1, b=theta[1] + 1)

    def with_expected_statistic(self, mean: Array) -> Self:
        geometric = jnp.exp(mean)
        room = -jnp.expm1(mean.max()) - geometric.min()
        a, b = jnp.where(room > 0, 0.5 + 0.5 * geometric / room, jnp.nan)
        return solve_for_model(type(self).expected_statistic, mean, self.replace(a=a, b=b))

    def log_prob(self, x: Array) -> Array:
        total = self.a + self.b
        loss = total * (deviance(self.a / total, x) + deviance(self.b / total, 1 - x))
        return _log_peak(self.a, self.b) - loss - jnp.log(x * (1 - x))

    def scores(self, x: Array) -> Pair:
        mean = self._mean()
        gap = (mean - x) / (1 - mean)
        upper = jnp.where(gap > -0.5, jnp.log1p(gap), jnp.log((1 - x) / (1 - mean)))
        return self.a * log_ratio(x, mean), self.b * upper

    def leans(self) -> Pair:
        return 1 - self._mean(), -self._mean()

    def log_tilted_integral(self, growth: Array, shift: Array, alpha: Array) -> Array:
        a, b, gamma, m = self.a, self.b, alpha - 1, self._mean()
        q = 1 - m
        first = alpha * a * (1 + growth + q * shift) - gamma
        second = alpha * b * (1 + growth - m * shift) - gamma
        # This is second × m − first × q, less the terms that cancel.
        gap = (b * m - a * q) * (1 + growth) - (b * m * m + a * q * q) * shift
        gap = alpha * gap - gamma * (m - q)
        width = first * relative_deviance(gap / first) + second * relative_deviance(-gap / second)
        return alpha * _log_peak(a, b) - gamma * jnp.log(m * q) + width - _log_peak(first, second)

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        logits = log_gammas(first, self.a, shape) - log_gammas(second, self.b, shape)
        return _inside(jax.nn.sigmoid(logits))  # Small shapes round to 0 and 1.

    def start(self, data: Data) -> Self:
        # The logit is the difference of the logarithms of two Gamma variables, of shapes a and b.
        logits = data.mapped(logit)
        middle = median(logits)
        if self.a is not None:
            return self.replace(b=_shape_beside(self.a, -middle))
        if self.b is not None:
            return self.replace(a=_shape_beside(self.b, middle))
        width, share = spread(logits, middle), jnp.ones_like(middle)
        for _ in range(3):
            small = shaped.shape_with_log_spread(width * share)
            large = _shape_beside(small, jnp.abs(middle))
            share = 1 / jnp.hypot(1, shaped.log_spread(large) / (width * share))
        return self.replace(
            a=jnp.where(middle < 0, small, large), b=jnp.where(middle < 0, large, small)
        )

    def plain_start(self, data: Data) -> Self:
        m, q = data.mean(data.x), data.mean(1 - data.x)
        if self.a is not None:
            return self.replace(b=self.a * q / m)
        if self.b is not None:
            return self.replace(a=self.b * m / q)
        total = 0.5 / data.mean(deviance(m, data.x) + deviance(q, 1 - data.x))
        return self.replace(a=total * m, b=total * q)

    def _mean(self) -> Array:
        return _inside(self.a / (self.a + self.b))


def _log_peak(a: Array, b: Array) -> Array:
    """The log density of logit x at its mode."""
    first, second, total = log_peak(jnp.stack([a, b, a + b]))
    return first + second - total


def _shape_beside(shape: Array, log_odds: Array) -> Array:
    """The shape whose Gamma variable has a median exp(`log_odds`) times that of `shape`."""
    return shaped.shape_with_log_median(shaped.log_median(shape) + log_odds)


def _inside(x: Array) -> Array:
    return jnp.clip(x, jnp.finfo(x.dtype).tiny, 1 - epsilon(x) / 2)
