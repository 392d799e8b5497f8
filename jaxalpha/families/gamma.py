"""The Gamma law."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import digamma, gammaln

from jaxalpha.core import Data, Parameter, parameter
from jaxalpha.core.domains import positive
from jaxalpha.core.draws import log_gammas
from jaxalpha.core.numerics import power_of_two
from jaxalpha.core.order.quantiles import median, spread
from jaxalpha.core.special import log_peak, log_ratio, relative_deviance
from jaxalpha.families.bases import shaped
from jaxalpha.families.bases.shaped import Pair, Shaped
from jaxalpha.solvers.elliptical.moments import sample_mean_and_std
from jaxalpha.solvers.inverse import solve_for_model


class Gamma(Shaped):
    """Positive values, with p(x) = βᵏ x^(k−1) exp(−βx) / Γ(k). k is `shape`, and β is `rate`.

    Equation (4) sets the means of log x and x under weights p(x)^(α−1) equal to those of the Gamma
    with shape α(k − 1) + 1 and rate αβ. That needs k > 1 − 1/α, so the default α falls for shapes
    below 1, and a given α that is too large for the data fails as `invalid_alpha`.

    >>> import jaxalpha as ja
    >>> x = [0.8, 1.2, 1.5, 1.9, 2.1, 2.4, 2.7, 3.0, 3.3, 3.8, 4.4, 5.1, 6.3, 30.0, 45.0]
    >>> ja.fit(ja.Gamma(), x, alpha=[1.0, 1.5]).model.shape.round(3)
    array([0.811, 3.184])
    """

    shape: Parameter = parameter(positive)
    rate: Parameter = parameter(positive)
    support = positive
    shape_names = ("shape",)

    def statistic(self, x: Array) -> Array:
        return jnp.stack([jnp.log(x), x])

    def coefficients(self) -> Array:
        return jnp.stack([self.shape - 1, -self.rate])

    def log_normalizer(self) -> Array:
        return gammaln(self.shape) - self.shape * jnp.log(self.rate)

    def expected_statistic(self) -> Array:
        return jnp.stack([digamma(self.shape) - jnp.log(self.rate), self.shape / self.rate])

    def with_coefficients(self, theta: Array) -> Self:
        return self.replace(shape=theta[0] + 1, rate=-theta[1])

    def with_expected_statistic(self, mean: Array) -> Self:
        shape = 0.5 / (jnp.log(mean[1]) - mean[0])
        guess = self.replace(shape=shape, rate=shape / mean[1])
        return solve_for_model(type(self).expected_statistic, mean, guess)

    def log_prob(self, x: Array) -> Array:
        return log_peak(self.shape) + sum(self.scores(x)) - jnp.log(x)

    def scores(self, x: Array) -> Pair:
        # In the model's own units, derivatives stay in range whatever those of the data are.
        unit = power_of_two(1 / self.rate)
        rate = self.rate * unit
        mean = self.shape / rate
        return self.shape * log_ratio(x, mean * unit), rate * (mean - x / unit)

    def leans(self) -> Pair:
        return jnp.zeros_like(self.shape), -jnp.ones_like(self.shape)

    def log_tilted_integral(self, growth: Array, shift: Array, alpha: Array) -> Array:
        k, gamma = self.shape, alpha - 1
        escort = alpha * k * (1 + growth) - gamma
        width = escort * relative_deviance((gamma - alpha * k * shift) / escort) - log_peak(escort)
        return alpha * log_peak(k) - gamma * (jnp.log(k) - jnp.log(self.rate)) + width

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        draws = jnp.exp(log_gammas(key, self.shape, shape) - jnp.log(self.rate))
        return jnp.maximum(draws, jnp.finfo(draws.dtype).tiny)  # A small shape underflows to 0.

    def start(self, data: Data) -> Self:
        middle = median(data)
        if self.rate is not None:
            return self._with_middle(jnp.log(middle))
        shape = self.shape
        if shape is None:
            logs = data.mapped(lambda x: log_ratio(x, middle))
            shape = shaped.shape_with_log_spread(spread(logs, jnp.zeros_like(middle)))
        return self.replace(shape=shape, rate=jnp.exp(shaped.log_median(shape) - jnp.log(middle)))

    def plain_start(self, data: Data) -> Self:
        if self.rate is not None:
            return self._with_middle(data.mean(jnp.log(data.x)))
        mean = sample_mean_and_std(data)[0]
        gap = data.mean((data.x - mean) / mean - log_ratio(data.x, mean))
        shape = 0.5 / gap if self.shape is None else self.shape
        return self.replace(shape=shape, rate=shape / mean)

    def _with_middle(self, log_x: Array) -> Self:
        return self.replace(shape=shaped.shape_with_log_median(log_x + jnp.log(self.rate)))
