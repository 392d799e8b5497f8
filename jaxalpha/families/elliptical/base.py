"""What the Normal and Student families share: a location, a scale and a radial shape."""

import math
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from jaxalpha.core import Data, Parameter, Status, parameter
from jaxalpha.core.domains import positive, positive_definite, real, real_vector
from jaxalpha.core.integration.pieces import Outline
from jaxalpha.core.numerics import chi2_quantile, clipped, invert, is_regular, matmul
from jaxalpha.core.order.quantiles import for_quantiles, median, spread, tied_share
from jaxalpha.families.bases.family import Family
from jaxalpha.solvers.elliptical.concentration import concentrate
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid, Free, standard_limit
from jaxalpha.solvers.elliptical.moments import sample_mean_and_std, sample_moments
from jaxalpha.solvers.loop import Solution, verdict


class Elliptical(Family):
    """A law whose density depends on x only through r² = (x − μ)ᵀ Σ⁻¹ (x − μ).

    A family joins a shape, which subclasses this, to `LocationScale` or `LocationScatter`.
    """

    if TYPE_CHECKING:  # The fields come with `LocationScale` or `LocationScatter`.

        def __getattr__(self, name: str) -> Any: ...

    @property
    def dimension(self) -> int:
        raise NotImplementedError

    @property
    def free(self) -> Free:
        return Free(*(getattr(self, name) is None for name in self.parameter_names))

    def log_scale(self) -> Array:
        """½ log |Σ|."""
        raise NotImplementedError

    def has_full_rank(self) -> Array:
        """Whether Σ is positive definite by more than its rounding."""
        return jnp.asarray(True)

    def standardize(self, x: Array, limit: float = math.inf) -> Array:
        """Points `(n, *event)` as `(n, d)`, with mean 0 and unit covariance under this model.

        Points beyond about `limit` are pulled in to there.
        """
        raise NotImplementedError

    def unstandardize(self, z: Array) -> Array:
        """Points `(..., d)` back in this model's units, `(..., *event)`."""
        raise NotImplementedError

    def placed(self, standard: Ellipsoid, free: Free) -> Self:
        """This model, moved to a mean and covariance given in its own standard units."""
        raise NotImplementedError

    def closed_form(self, data: Data) -> tuple[Self, Array, Array, Array]:
        """The sample moments as a model, with their status, their ½ log |Σ| and their mean r²."""
        raise NotImplementedError

    def log_shape(self, r2: Array) -> Array:
        """The log density of the standardised law."""
        raise NotImplementedError

    def log_shape_power_integral(self, alpha: Array) -> Array:
        """log ∫ p^α for the standardised law."""
        raise NotImplementedError

    def sample_shape(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        """Draws from the standardised law, `(*shape, d)`."""
        raise NotImplementedError

    def support_radius2(self) -> Array:
        """The r² at which the support ends."""
        return jnp.full((), jnp.inf, self.mean.dtype)

    def outline(self) -> Outline:
        radius2, width = self.support_radius2(), jnp.exp(self.log_scale())
        reach = width * jnp.sqrt(jnp.where(radius2 < jnp.inf, radius2, 1))
        reach = jnp.where(radius2 < jnp.inf, reach, jnp.inf)
        return Outline(self.mean - reach, self.mean, self.mean + reach, width)

    def squared_distances(self, x: Array) -> Array:
        """r² for one model and points `(n, *event)`."""
        r2 = (self.standardize(x) ** 2).sum(axis=1)
        unknown = jnp.isnan(x).reshape(len(x), -1).any(axis=1) | jnp.isnan(self.log_scale())
        return jnp.where(jnp.isnan(r2) & ~unknown, jnp.inf, r2)  # ∞ − ∞ in a far point.

    def log_prob(self, x: Array) -> Array:
        return self.log_shape(self.squared_distances(x[None])[0]) - self.log_scale()

    def log_power_integral(self, alpha: Array) -> Array:
        return self.log_shape_power_integral(alpha) - (alpha - 1) * self.log_scale()

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        return self.unstandardize(self.sample_shape(key, shape, self.log_scale().dtype))

    def plain_start(self, data: Data) -> Self:
        return self.closed_form(data)[0]

    def min_points(self, event: tuple[int, ...]) -> int:
        return max(1, self.free.mean + self.free.cov * math.prod(event))

    def is_outlier(self, x: Array, level: Array) -> Array:
        return self.squared_distances(x) > chi2_quantile(level, self.dimension)

    def standardized(self, data: Data) -> Data:
        """The data in this model's units, with fourth powers that cannot overflow."""
        return data.with_points(self.standardize(data.x, standard_limit(data.x)))

    def solution_from(self, standard: Solution, free: Free) -> Solution:
        """A solution for standardised data, back in this model's units."""
        model = self.placed(standard.value, free)
        return standard._replace(value=model, objective=standard.objective - self.log_scale())

    def unless_spurious(self, found: Solution, data: Data, alpha: Array, r2: Array) -> Solution:
        """Fail a maximum that rests on a minority of only d + 1 points, whose r² would be `r2`.

        Any d + 1 points that lie nearly on a plane make one. It is a collapse, cut short by chance.
        """
        if not self.free.cov:
            return found
        model, gamma = found.value, alpha - 1
        # L gives the mean weight, and so the share of the points that have a say.
        level = found.objective + model.log_scale() + model.log_shape_power_integral(alpha)
        share = jnp.exp(gamma * (level / alpha - model.log_shape(r2)))
        spurious = (gamma > 0) & (share < 0.49) & (share * data.copies < model.dimension + 1.5)
        # In its own standard units, even a covariance that is only rounding looks regular.
        spurious |= ~model.has_full_rank()
        status = verdict(
            ((found.status == Status.OK) & spurious, Status.COLLAPSED), otherwise=found.status
        )
        return found._replace(status=status)


class LocationScale(Elliptical):
    mean: Parameter = parameter(real)
    std: Parameter = parameter(positive)

    @property
    def dimension(self) -> int:
        return 1

    def log_scale(self) -> Array:
        return jnp.log(self.std)

    def standardize(self, x: Array, limit: float = math.inf) -> Array:
        shrink = jnp.where(self.std > 1, 0.25, 1)  # Near the largest float, x − mean overflows.
        centered, std = shrink * x - shrink * self.mean, shrink * self.std
        if limit < math.inf:
            reach = limit * lax.stop_gradient(std)
            centered = clipped(centered, reach)
        return (centered / std)[:, None]

    def unstandardize(self, z: Array) -> Array:
        return self.mean + self.std * z[..., 0]

    def placed(self, standard: Ellipsoid, free: Free) -> Self:
        return self.replace(
            mean=self.unstandardize(standard.mean) if free.mean else self.mean,
            std=self.std * jnp.sqrt(standard.cov[0, 0]) if free.cov else self.std,
        )

    def moved(self, step: Array, free: tuple[str, ...]) -> Self:
        if "mean" in free:
            step = step.at[0].multiply(self.std)
        return super().moved(step, free)

    def start(self, data: Data) -> Self:
        data = for_quantiles(data)
        mean = median(data) if self.mean is None else self.mean
        return self.replace(mean=mean, std=spread(data, mean) if self.std is None else self.std)

    def closed_form(self, data: Data) -> tuple[Self, Array, Array, Array]:
        mean, std = sample_mean_and_std(data, self.mean)
        model = self.replace(mean=mean, std=std if self.std is None else self.std)
        status = verdict((model.std == 0, Status.TIED), otherwise=Status.OK)
        return model, status, model.log_scale(), (std / model.std) ** 2

    def diagnose(self, data: Data, status: Array) -> Array:
        return super().diagnose(data, status) if self.free.cov else status


class LocationScatter(Elliptical):
    mean: Parameter = parameter(real_vector)
    cov: Parameter = parameter(positive_definite)
    event_ndim = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean is not None:
            self.check_event(self.mean.shape[-1:])

    def check_event(self, shape: tuple[int, ...]) -> None:
        if shape == (0,):
            raise ValueError("x has no columns.")
        for name in ("mean", "cov"):
            if (field := getattr(self, name)) is not None and field.shape[-1:] != shape:
                raise ValueError(
                    f"{name} is for {field.shape[-1]} columns, but there are {shape[0]}."
                )

    @property
    def dimension(self) -> int:
        return self.mean.shape[-1]

    def log_scale(self) -> Array:
        return jnp.log(jnp.diagonal(jnp.linalg.cholesky(self.cov))).sum()

    def has_full_rank(self) -> Array:
        return is_regular(self.cov, jnp.diagonal(jnp.linalg.cholesky(self.cov)) ** 2)

    def standardize(self, x: Array, limit: float = math.inf) -> Array:
        centered = x - self.mean[None]
        if limit < math.inf:
            reach = limit * jnp.sqrt(jnp.diagonal(lax.stop_gradient(self.cov)))[None]
            centered = clipped(centered, reach)
        identity = jnp.eye(self.dimension, dtype=x.dtype)
        return matmul(
            centered, solve_triangular(jnp.linalg.cholesky(self.cov), identity, lower=True).T
        )

    def unstandardize(self, z: Array) -> Array:
        return jnp.broadcast_to(self.mean, z.shape) + matmul(z, jnp.linalg.cholesky(self.cov).T)

    def placed(self, standard: Ellipsoid, free: Free) -> Self:
        root = jnp.linalg.cholesky(self.cov)
        cov = matmul(matmul(root, standard.cov), root.T)
        return self.replace(
            mean=self.unstandardize(standard.mean) if free.mean else self.mean,
            cov=cov / 2 + cov.T / 2 if free.cov else self.cov,
        )

    def moved(self, step: Array, free: tuple[str, ...]) -> Self:
        if "mean" in free:
            d, root = self.dimension, jnp.linalg.cholesky(self.cov)
            step = step.at[:d].set(matmul(root, step[:d]))
        return super().moved(step, free)

    def start(self, data: Data) -> Self:
        def column_start(column: Array, mean: Array | None) -> tuple[Array, Array]:
            ordered = for_quantiles(data.with_points(column))
            mean = median(ordered) if mean is None else mean
            return mean, spread(ordered, mean)

        mean, stds = jax.vmap(column_start)(data.x.T, self.mean)
        if self.cov is not None:
            return self.replace(mean=mean)
        limit = standard_limit(stds)
        z = jnp.clip((data.x - mean[None]) / stds[None], -limit, limit)
        core = concentrate(data.with_points(z), self.free)
        return self.replace(mean=mean + stds * core.mean, cov=stds[:, None] * core.cov * stds[None])

    def closed_form(self, data: Data) -> tuple[Self, Array, Array, Array]:
        mean, cov = sample_moments(data, self.mean)
        model = self.replace(mean=mean, cov=cov if self.cov is None else self.cov)
        status = verdict((~model.has_full_rank(), Status.COLLAPSED), otherwise=Status.OK)
        r2 = (
            jnp.asarray(len(mean), cov.dtype)
            if self.cov is None
            else (invert(self.cov)[0] * cov).sum()
        )
        return model, status, model.log_scale(), r2

    def diagnose(self, data: Data, status: Array) -> Array:
        if not self.free.cov:
            return status
        ties = jax.vmap(lambda column: tied_share(data.with_points(column)))(data.x.T).max()
        cov = sample_moments(data, self.mean).cov
        variances, info = jnp.diagonal(cov), jnp.finfo(cov.dtype)
        in_range = ((variances > info.tiny / info.eps) & (variances < info.max * info.eps)).all()
        return verdict(
            (ties == 1, Status.TIED),
            (in_range & ~is_regular(cov, invert(cov)[1]), Status.COLLINEAR),
            (ties > 0.5, Status.TIED),
            (~in_range, Status.OUT_OF_RANGE),
            otherwise=status,
        )

    def footprint(self, event: tuple[int, ...], alphas: int) -> int:
        return alphas + (event[0] + 3) * min(event[0] + 3, 16) // 2
