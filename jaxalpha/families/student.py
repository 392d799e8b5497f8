"""The Student family, equation (12): t laws below order 1, and laws of compact support above."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core import Data, Parameter, Status, array_api, constant
from jaxalpha.core.arrays import as_float, is_traced
from jaxalpha.core.bracket import unit
from jaxalpha.core.domains import positive
from jaxalpha.core.draws import log_gammas
from jaxalpha.core.lanes import either
from jaxalpha.core.numerics import invert, log1p_ratio, log_gamma_ratio, matmul
from jaxalpha.families.bases.family import Family
from jaxalpha.families.bases.power_law_family import PowerLawFamily
from jaxalpha.families.elliptical.base import Elliptical, LocationScale, LocationScatter
from jaxalpha.families.elliptical.inference import Radial
from jaxalpha.families.elliptical.influence import Shape
from jaxalpha.families.elliptical.linearization import Profile
from jaxalpha.families.elliptical.overlap import Pair, between_shapes
from jaxalpha.families.elliptical.student_profile import across_edge, power_profile
from jaxalpha.solvers.elliptical.active_set import settle
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid, standard_limit
from jaxalpha.solvers.elliptical.reweighting import reweight
from jaxalpha.solvers.loop import Limits, Solution, unless_near_one, verdict
from jaxalpha.solvers.scan import scan


class _PowerShape(Radial, PowerLawFamily):
    """The density N [1 + b r²]₊^(1/(a−1)) of order a, with b = (1 − a) / (2a − d (1 − a)).

    The formulas use b / (1 − a), so that they pass smoothly through the Normal at a = 1.
    """

    def log_shape(self, r2: Array) -> Array:
        rate = _rate(self.order, self.dimension)
        rise = (1 - self.order) * rate * r2
        outside = (rise <= -1) | (r2 == jnp.inf)
        r2, rise = jnp.where(outside, 0, r2), jnp.where(outside, 0, rise)
        log_density = self._log_peak() - rate * r2 * log1p_ratio(rise)
        return jnp.where(outside, -jnp.inf, log_density)

    def log_shape_power_integral(self, alpha: Array) -> Array:
        finite = alpha > self.dimension * (1 - self.order) / 2
        alpha = jnp.where(finite, alpha, 1)
        return jnp.where(finite, alpha * self._log_peak() + self._log_volume(alpha), jnp.inf)

    def sample_shape(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        # A Normal over a root of χ² is a t; over the root of χ² plus its own square, it is compact.
        a, d = self.order, self.dimension
        direction_key, radius_key = jax.random.split(key)
        z = jax.random.normal(direction_key, (*shape, d), dtype)
        gap = jnp.where(a == 1, 1, jnp.abs(1 - a))
        half_df = jnp.where(a < 1, 1 / gap - d / 2, 1 / gap + 1)
        chi2 = 2 * jnp.exp(log_gammas(radius_key, jnp.asarray(half_df, dtype), (*shape, 1)))
        chi2 = chi2 + jnp.where(a > 1, (z * z).sum(axis=-1, keepdims=True), 0)
        return jnp.where(a == 1, z, z / jnp.sqrt(gap * _rate(a, d) * chi2))

    def _log_peak(self) -> Array:
        return -self._log_volume(jnp.ones_like(self.order))

    def _log_volume(self, alpha: Array) -> Array:
        """log ∫ [1 + b r²]₊^(α/(a−1))."""
        a, half = self.order, self.dimension / 2
        gaussian = half * jnp.log(math.pi / (alpha * _rate(a, self.dimension)))
        return gaussian + log_gamma_ratio((1 - a) / alpha, -half)

    @property
    def radial_shape(self) -> Shape:
        return Shape(self.dimension, _rate(self.order, self.dimension), 1 - self.order)

    def profile(self, model: Self, r2: Array, data: Data, alpha: Array) -> Profile:
        matched = self.order is None
        if matched and not self.free.cov:  # A factor common to all the terms cancels.
            inside = (r2 < model.support_radius2()).astype(r2.dtype)
            return Profile(inside, inside)
        return power_profile(model.radial_shape, r2, data, alpha, matched)

    def sampling_profile(self, model: Self, r2: Array, data: Data, alpha: Array) -> Profile:
        exact = power_profile(model.radial_shape, r2, data, alpha, matched=self.order is None)
        return across_edge(exact, model.radial_shape, self.free, r2, data, alpha)

    def support_radius2(self) -> Array:
        compact = self.order > 1
        radius2 = _radius2(jnp.where(compact, self.order, 2), self.dimension)
        return jnp.where(compact, radius2, jnp.inf).astype(self.mean.dtype)

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if isinstance(p, Elliptical):
            return between_shapes(Pair.of(p, self), gamma, self.order)
        return super().log_power_mean(p, gamma)

    # The pieces of Definition 1, as in equation (13).

    def statistic(self, x: Array) -> Array:
        return _quadratic(jnp.ones((), x.dtype), x, jnp.outer(x, x))

    def coefficients(self) -> Array:
        mean, (precision, _) = self.mean.reshape(-1), invert(self._covariance())
        pull = matmul(precision, mean)
        b = -unit(self.order - 1) * _rate(self.order, self.dimension)
        return b * _quadratic(matmul(pull, mean), -2 * pull, precision)

    def log_normalizer(self) -> Array:
        return self.log_scale() - self._log_peak()

    def expected_terms(self) -> Array:
        one, second = jnp.ones((), self.mean.dtype), jnp.outer(self.mean, self.mean)
        return jnp.append(one, _quadratic(one, self.mean, self._covariance() + second))

    def projection_residual(self, data: Data, free: tuple[str, ...]) -> Array:
        # A shift changes nothing in (6), and far from 0 its terms would cancel.
        centered = self.replace(mean=jnp.zeros_like(self.mean))
        shifted = data.with_points(data.x - self.mean[None])
        return PowerLawFamily.projection_residual(centered, shifted, free)

    def _covariance(self) -> Array:
        return self.cov if self.event_ndim else self.std[None, None] ** 2

    def check_event(self, shape: tuple[int, ...]) -> None:
        super().check_event(shape)
        d = math.prod(shape)
        if (
            self.order is not None
            and not is_traced(self.order)
            and np.any(self.order <= d / (d + 2))
        ):
            raise ValueError(
                f"order must exceed d/(d+2) = {d / (d + 2):.4g}, or the covariance is infinite."
            )

    def comparable(self, model: Self) -> Self:
        # A shape that follows α is held still, so that only the estimates are compared.
        return model.replace(order=jnp.ones_like(model.order)) if self.order is None else model

    def accepts(self, alpha: Array, event: tuple[int, ...]) -> Array:
        order, d = self.at_alpha(alpha).order, math.prod(event)
        return (order > d / (d + 2)) & (alpha > d * (1 - order) / 2)

    def needs_start(self, alpha: Array) -> Array:
        exact = (alpha <= 1) | (self.event_ndim == 0 and not self.free.cov)
        return ~(exact & (True if self.order is None else self.is_matched(alpha)))

    def needs_robust_start(self, alpha: Array) -> Array:
        # A t law's likelihood already discounts far points.
        return (alpha > 1) | ((alpha == 1) & (self.at_alpha(alpha).order < 1))

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        def matched() -> Solution:
            return either(
                alpha <= 1,
                lambda: self.at_alpha(alpha)._theorem_5(data),
                lambda: self._inside_support(start, data, limits),
            )

        if self.order is None:
            return matched()
        return either(
            self.is_matched(alpha), matched, lambda: self._unmatched(start, data, alpha, limits)
        )

    def footprint(self, event: tuple[int, ...], alphas: int) -> int:
        # The scan and the closed form hold little, and gain from wider tiles.
        scans = self.event_ndim == 0 and not self.free.cov
        return 3 if scans else max(alphas, super().footprint(event, alphas) // 4)

    def _theorem_5(self, data: Data) -> Solution:
        """At α = order ≤ 1, the fit is the sample moments."""
        model, status, log_scale, r2 = self.closed_form(data)
        return Solution.of(model, status, objective=model._matched_objective(r2) - log_scale)

    def _inside_support(self, start: Self, data: Data, limits: Limits) -> Solution:
        """At α = order > 1, the fit is the moments of the points inside its own support."""
        radius2 = _radius2(start.order, start.dimension)
        if start.dimension == 1 and not self.free.cov:
            points = data.with_points(data.x[:, 0]) if self.event_ndim else data
            std = jnp.sqrt(start.cov[0, 0]) if self.event_ndim else start.std
            mean, height = scan(points, std, jnp.sqrt(radius2))
            model = start.replace(mean=mean.reshape(data.x.shape[1:]))
            solution = Solution.of(model, Status.OK, objective=height)
        else:
            solution = settle(start.standardized(data), self.free, radius2, limits)
            solution = solution._replace(value=start.placed(solution.value, self.free))
        r2 = radius2 * (1 - solution.objective)
        objective = start._matched_objective(r2) - solution.value.log_scale()
        solution = solution._replace(objective=unless_near_one(start.order, objective))
        order = jnp.asarray(start.order, r2.dtype)
        return self.unless_spurious(solution, data, order, jnp.full_like(r2, start.dimension))

    def _unmatched(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        """The fit at an α that is not the order."""
        a, d = start.order, start.dimension
        rate, largest = _rate(a, d), float(jnp.finfo(data.x.dtype).max)

        def shape(r2: Array) -> tuple[Array, Array]:
            # A far point was drawn in along its own ray, where a t law's tail is a pure power.
            tail = jnp.where(a < 1, 2 * jnp.log(excess) / (1 - a), 0)
            return start.log_shape(r2) - tail, 2 * rate / (1 + (1 - a) * rate * r2)

        start, covers = self._covering(start, data, (alpha <= 1) & (a > 1))
        z = start.standardize(data.x, largest**0.9)
        excess = jnp.maximum(jnp.abs(z).max(axis=1) / standard_limit(data.x), 1)
        escort_pull = rate * (2 - (1 - a) * d / alpha)
        found = reweight(
            data.with_points(z / excess[:, None]), self.free, shape, escort_pull, alpha, limits
        )
        objective = found.objective - start.log_shape_power_integral(alpha)
        status = verdict((~covers, Status.OUTSIDE_SUPPORT), otherwise=found.status)
        found = start.solution_from(found._replace(status=status, objective=objective), self.free)
        return self.unless_spurious(found, data, alpha, d / (alpha * escort_pull))

    def _covering(self, start: Self, data: Data, needed: Array) -> tuple[Self, Array]:
        """A start whose support holds every point, if that is `needed`; and whether it does."""
        z = start.standardize(data.x)
        mean, cov = Ellipsoid.standard(z)
        if self.free.mean and not self.free.cov:
            mean = jnp.where(needed, z.min(axis=0) / 2 + z.max(axis=0) / 2, 0)
        reach = ((z - mean[None]) ** 2).sum(axis=1).max() / _radius2(start.order, start.dimension)
        growth = jnp.where(needed, jnp.maximum(1.5 * reach, 1), 1)
        wider = start.placed(Ellipsoid(mean, growth * cov), self.free)
        return wider, ~needed | self.free.cov | (reach < 1)

    def _matched_objective(self, r2: Array) -> Array:
        """L of the standardised law at α = order, where it depends only on the mean clipped r²."""
        a, d = self.order, self.dimension
        rate = _rate(a, d)
        b = (1 - a) * rate
        return self._log_peak() - a * rate * r2 * log1p_ratio(b * r2) - jnp.log1p(d * b)


def _quadratic(level: Array, linear: Array, square: Array) -> Array:
    return jnp.concatenate([level[None], linear.ravel(), square.ravel()])


def _rate(order: Array, d: int) -> Array:
    """b / (1 − order), which is ½ for the Normal."""
    return 1 / (2 * order - d * (1 - order))


def _radius2(order: Array, d: int) -> Array:
    """The squared radius of the support, above order 1."""
    return d + 2 * order / (order - 1)


def _order_from_df(df: Any, d: int) -> Any:
    df = as_float("df", df)
    if not is_traced(df) and not np.all(df > 2):
        raise ValueError(f"df must exceed 2, or the variance is infinite; it is {df}.")
    return 1 - 2 / (df + d)


class MultivariateStudent(_PowerShape, LocationScatter):
    """The Student law in d dimensions, with `mean`, covariance `cov` and `order`.

    Below order 1 it is the t law with 2/(1 − order) − d degrees of freedom. Above, its support is
    r² < d + 2 order/(order − 1). Left `None`, `order` follows the estimator's α.
    """

    order: Parameter = constant(positive, required=False)
    _columns = None  # The dimension that `from_df` was given. It is no field.

    @classmethod
    def from_df(cls, df: Any, dimension: int, **fields: Any) -> Self:
        """The t law with `df` > 2 degrees of freedom, for data with `dimension` columns."""
        if not isinstance(dimension, int | np.integer) or dimension < 1:
            raise ValueError(f"dimension must be a positive whole number, not {dimension!r}.")
        law = cls(order=_order_from_df(df, dimension), **fields).replace(_columns=int(dimension))
        for field in (law.mean, law.cov):
            if field is not None:
                law.check_event(field.shape[-1:])
        return law

    def check_event(self, shape: tuple[int, ...]) -> None:
        if self._columns and shape != (self._columns,):
            raise ValueError(
                f"from_df was given dimension {self._columns}, but there are {shape[0]} columns."
            )
        super().check_event(shape)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        # A mean or a covariance tells the dimension, so all models share one tree structure.
        leaves, static = super()._flatten()
        return leaves, (*static, self._columns if self.mean is None and self.cov is None else None)

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Any) -> Self:
        return super()._unflatten(static[:-1], leaves).replace(_columns=static[-1])


class ScalarStudent(_PowerShape, LocationScale):
    """A Student law on the line. A subclass gives its `order`, as a field or as a number."""

    @property
    def radius(self) -> Array:
        """The half width of the support, which is infinite up to order 1."""
        self.check_complete()
        return _half_width(self)


@array_api
def _half_width(model: ScalarStudent) -> Array:
    return model.std * jnp.sqrt(model.support_radius2())


class Student(ScalarStudent):
    """The Student law, with `mean`, standard deviation `std` and `order`.

    Below order 1 it is a t law, at 1 the Normal, and above 1 its support is bounded. Left `None`,
    `order` follows the estimator's α, as in the paper. With `std` fixed and α > 1, the fit is then
    the exact global maximum. This is the paper's example, whose answer is 296/35:

    >>> import jaxalpha as ja
    >>> x = [4.6, 4.7, 6.0, 7.0, 8.2, 8.6, 8.7, 8.8, 8.9, 9.0]
    >>> print(ja.fit(ja.Student(std=1.0), x, alpha=2.0).model.mean.round(6))
    8.457143
    """

    order: Parameter = constant(positive, required=False)
    multivariate = MultivariateStudent

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_event(())

    @classmethod
    def from_df(cls, df: Any, **fields: Any) -> Self:
        """The t law with `df` > 2 degrees of freedom. `std` is its standard deviation."""
        return cls(order=_order_from_df(df, 1), **fields)
