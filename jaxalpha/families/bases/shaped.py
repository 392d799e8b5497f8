"""What the Gamma and the Beta share: shapes, below 1 of which the density is unbounded."""

import math
from functools import reduce
from operator import add
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data, Status
from jaxalpha.core.integration.overlap import divided_difference
from jaxalpha.core.lanes import when
from jaxalpha.core.numerics import epsilon
from jaxalpha.families.bases.exponential_family import ExponentialFamily
from jaxalpha.families.bases.family import Family
from jaxalpha.solvers.exponential.newton import Moments, Vector, bounded, floored, solve_exponential
from jaxalpha.solvers.loop import RESTART, Limits, Solution, verdict

Pair = tuple[Array, Array]

_LOG_2 = math.log(2)
_MAX_BLUR = 1e-3
_EXPONENTIAL_SPREAD = 0.7134
"""The robust spread of log x is this over k for a small shape k, and 1 / √k for a large one."""


class Shaped(ExponentialFamily):
    """A law with two positive fields, each of which is a natural parameter up to sign and shift.

    At large shapes their two statistics are nearly collinear, so the solver does not move them one
    by one. It multiplies each field by 1 + growth + lean × shift: `growth` narrows the law about
    its mean, and `shift` moves the mean.
    """

    shape_names: ClassVar[tuple[str, ...]]
    """The fields that are shapes."""

    def leans(self) -> Pair:
        """What a unit shift does to each field, relative to its value."""
        raise NotImplementedError

    def scores(self, x: Array) -> Pair:
        """What doubling each field adds to log p at the points, less what it adds at the mean."""
        raise NotImplementedError

    def log_tilted_integral(self, growth: Array, shift: Array, alpha: Array) -> Array:
        """log ∫ (p exp Σ (growth + lean × shift) × score)^α."""
        raise NotImplementedError

    def log_power_integral(self, alpha: Array) -> Array:
        diverges, zero = self._diverges(alpha), jnp.zeros_like(alpha)
        value = self.log_tilted_integral(zero, zero, jnp.where(diverges, 1, alpha))
        return jnp.where(diverges, jnp.inf, value)

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if not isinstance(p, type(self)):
            return super().log_power_mean(p, gamma)

        def log_normalizer(t: Array) -> Array:
            # The base is constant, so p q^t is in the family, unless its integral diverges.
            product = p.with_coefficients(p.coefficients() + t * self.coefficients())
            return jnp.where(product.is_valid(), product.log_normalizer(), jnp.inf)

        return divided_difference(log_normalizer, gamma) - self.log_normalizer()

    def needs_robust_start(self, alpha: Array) -> Array:
        return alpha > 1

    def default_alpha(self, data: Data) -> Array:
        """The usual rule, held well inside the α at which the estimator's variance is finite."""
        k = (self.start(data) if self.free_fields else self)._least_shape()
        k = jnp.where(k < 0.9, k, 0.9)  # From here on the cap is idle.
        return jnp.minimum(super().default_alpha(data), 1 + k / (4 - 4 * k))

    def may_retry(self, start: Self) -> Array:
        # Below shape 1, a tiny value collapses the fit, and would only bias it at a lower α.
        return start._least_shape() >= 1

    def accepts(self, alpha: Array, event: tuple[int, ...]) -> Array:
        return ~self._diverges(alpha)

    def accepts_data(self, data: Data, alpha: Array) -> Array:
        return ~self.start(data)._diverges(alpha)

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        is_free = len(self.free_fields) == 2
        if not is_free:  # One field sets the mean, so a blurred step costs it only a few ε.
            limits = limits._replace(tol=jnp.maximum(limits.tol, 4 * start._blur()))
        solution = start._climb(self.free_fields, data, alpha, limits)
        model, ok = solution.value, solution.status == Status.OK
        is_spike = ok & (alpha > 1) & (model._least_shape() < 1)
        is_spike = when(is_spike, lambda: _rests_on_one_value(model, data, alpha))
        has_ended, blur = ok | (solution.status == Status.NOT_CONVERGED), model._blur()
        status = verdict(
            (is_free & (data.x == data.x[0]).all(), Status.NO_SOLUTION),
            # A fitted shape always lies above the limit, however far below it the data's is.
            (start._diverges(alpha), Status.INVALID_ALPHA),
            (is_spike, Status.COLLAPSED),
            (is_free & has_ended & (blur > _MAX_BLUR) & (blur < jnp.inf), Status.OUT_OF_RANGE),
            # At α < 1 the escort exists for some shapes below 0, and the root may lie there.
            (ok & (model._least_shape() <= 0), Status.NO_SOLUTION),
            otherwise=solution.status,
        )
        return solution._replace(status=status)

    def _least_shape(self) -> Array:
        """Among the shapes that are set."""
        shapes = [self.arrays[name] for name in self.shape_names if name in self.arrays]
        return jnp.stack(shapes).min() if shapes else jnp.asarray(jnp.inf)

    def _blur(self) -> Array:
        """The rounding of the mean, in standard deviations. Two free fields err by about this."""
        shape = self._least_shape()
        return epsilon(shape) * jnp.sqrt(shape)

    def _diverges(self, alpha: Array) -> Array:
        return alpha * self._least_shape() <= alpha - 1

    def _climb(self, free: tuple[str, ...], data: Data, alpha: Array, limits: Limits) -> Solution:
        """Newton's method from this model: in shift and growth, or in the shift alone."""
        leans = dict(zip(self.parameter_names, self.leans(), strict=True))
        fixed = [lean for name, lean in leans.items() if name not in free]

        def growth_and_shift(eta: Vector) -> Pair:
            return -fixed[0] * eta[0] if fixed else eta[1], eta[0]

        def changes(eta: Vector) -> dict[str, Array]:
            growth, shift = growth_and_shift(eta)
            return {name: growth + leans[name] * shift for name in free}

        def stride(eta: Vector, step: Vector) -> Array:
            # No step may use more than 9/10 of the way to where the escort stops existing.
            now, falls = changes(eta), []
            for name, change in changes(step).items():
                limit = (1 - 1 / alpha) / getattr(self, name) if name in self.shape_names else 0
                falls.append(-change / (0.9 * (1 + now[name] - limit)))
            return jnp.stack(falls).max()

        def judge(eta: Vector, weighted: Moments) -> Array:
            left = weighted.cov[0][0] - 64 * epsilon(alpha) * weighted.mean[0] ** 2
            # Under the model, the variance of the shift's statistic is about shape / growth.
            is_point = (alpha > 1) & (left * (1 + eta[-1]) < 1e-8 * self._least_shape())
            # Growth and shift cancel in a field that has changed by a large factor, or beside one.
            factors, reach = 1 + jnp.stack(list(changes(eta).values())), epsilon(alpha) ** (-1 / 8)
            is_far = (factors.min() > 0) & ((factors.min() < 1 / reach) | (factors.max() > reach))
            return verdict((is_point & (not fixed), Status.COLLAPSED), (is_far, RESTART))

        scores = dict(zip(leans, map(bounded, self.scores(data.x)), strict=True))
        units = [list(unit) for unit in jnp.eye(len(free), dtype=alpha.dtype)]
        found = solve_exponential(
            data,
            [reduce(add, (c * scores[n] for n, c in changes(unit).items())) for unit in units],
            floored(self.log_prob(data.x)),
            lambda eta: self.log_tilted_integral(*growth_and_shift(eta), alpha) / alpha,
            [jnp.zeros_like(alpha)] * len(free),
            alpha,
            limits,
            judge,
            stride,
        )
        fields = {n: getattr(self, n) * (1 + c) for n, c in changes(found.value).items()}
        return found._replace(value=self.replace(**fields))


def _rests_on_one_value(model: Shaped, data: Data, alpha: Array) -> Array:
    """Whether a value that is a minority of the sample has nearly all of the weight p^γ."""
    log_p = model.log_prob(data.x)
    is_top, weights = log_p == log_p.max(), jnp.exp((alpha - 1) * (log_p - log_p.max()))
    return (data.mean(is_top) < 0.5) & (data.mean(is_top) > 0.9 * data.mean(weights))


# Starts match the median and the robust spread of the logarithm of a Gamma variable of rate 1. They
# do not sort, since the default α follows the start and a sort has no derivative.
# These approximations are good to a few per cent of the spread at every shape.


def log_median(shape: Array) -> Array:
    """The logarithm of the median, log 2 / (2^(1/k) − 1)."""
    z = _LOG_2 / shape
    return math.log(_LOG_2) - z - jnp.log(-jnp.expm1(-z))


def shape_with_log_median(value: Array) -> Array:
    return _LOG_2 / jax.nn.softplus(math.log(_LOG_2) - value)


def shape_with_log_spread(spread: Array) -> Array:
    return jnp.hypot(1 / spread**2, _EXPONENTIAL_SPREAD / spread)


def log_spread(shape: Array) -> Array:
    square = _EXPONENTIAL_SPREAD**2
    return jnp.sqrt((square + jnp.hypot(square, 2 * shape)) / 2) / shape
