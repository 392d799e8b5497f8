"""The hooks behind derivatives, standard errors, influence and efficiency, for elliptical laws."""

import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.lanes import either, varying
from jaxalpha.core.sensitivity.linearization import MAX_DENSE, Linearization
from jaxalpha.core.sensitivity.sandwich import Entries, InfluenceSums, influence_sums
from jaxalpha.families.elliptical.base import Elliptical
from jaxalpha.families.elliptical.influence import Response, Shape, influence_moments, sample_slope
from jaxalpha.families.elliptical.linearization import (
    Profile,
    linearize_standard,
    squared_lengths,
    standard_response,
    standard_terms,
)
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid, outer

MAX_FULL_DIMENSION = 12
"""In more dimensions, standard errors average the slope over rotations."""
_MAX_ALWAYS_FULL = 3


class Radial(Elliptical):
    """An elliptical law whose shape tells how a point's pull depends on its distance."""

    @property
    def radial_shape(self) -> Shape:
        raise NotImplementedError

    def profile(self, model: Self, r2: Array, data: Data, alpha: Array) -> Profile:
        """How each point's part in equation (4) depends on its r² under a fitted `model`."""
        raise NotImplementedError

    def sampling_profile(self, model: Self, r2: Array, data: Data, alpha: Array) -> Profile:
        """The same, with the decay that a new sample would meet on average."""
        return self.profile(model, r2, data, alpha)

    def linearize(self, model: Self, data: Data, alpha: Array) -> Linearization:
        data = model.standardized(data)
        profile = self.profile(model, squared_lengths(data.x), data, alpha)
        return linearize_standard(data, self.free, profile, alpha)

    def response(
        self, model: Self, data: Data, alpha: Array, linear: Linearization, push: Array
    ) -> Array:
        data = model.standardized(data)
        profile = self.profile(model, squared_lengths(data.x), data, alpha)
        if profile.decay is not None and len(push) <= MAX_DENSE // 2:
            return linear.response(push)
        return standard_response(data, self.free, profile, alpha, push)

    def influence_sums(self, model: Self, data: Data, alpha: Array) -> InfluenceSums:
        standard, d = model.standardized(data), model.dimension
        profile = self.sampling_profile(model, squared_lengths(standard.x), standard, alpha)
        full = functools.partial(self._full_sums, model, standard, profile, alpha)
        averaged = functools.partial(self._averaged_sums, model, standard, profile, alpha)
        if d <= _MAX_ALWAYS_FULL or not self.free.cov:
            return full()
        if d > MAX_FULL_DIMENSION or profile.decay is None:
            return averaged()
        # At the sample moments, the slope is the same in all directions.
        return either((profile.decay == 0).all(), averaged, full)

    def _full_sums(self, model: Self, data: Data, profile: Profile, alpha: Array) -> InfluenceSums:
        """From the whole slope, for standardised data."""
        entries = Entries(model, self.free_fields)
        linear = linearize_standard(data, self.free, profile, alpha)
        psi = functools.partial(standard_terms, self.free, alpha)
        points = data.x, profile.powers, profile.pulls
        noise = profile.noise and profile.noise.dense(model.dimension, self.free)
        sums = influence_sums(entries, linear, data, (psi, points), noise)
        return sums._replace(doubt=sums.doubt + jnp.zeros_like(sums.units))

    def _averaged_sums(
        self, model: Self, data: Data, profile: Profile, alpha: Array
    ) -> InfluenceSums:
        """From the slope averaged over rotations, for standardised data."""
        r2 = squared_lengths(data.x)
        slope = sample_slope(profile, r2, data, alpha)
        response = Response.of(slope, profile, r2, alpha, model.dimension)
        stds, correlation = model._correlation()
        y = model.replace(mean=0 * stds, cov=correlation).unstandardize(data.x).T
        moments = (influence_moments(response, y, correlation, data, power) for power in (1, 2, 4))
        units, first, second, fourth = (
            self._as_entries(model, *pair) for pair in [(stds, outer(stds)), *moments]
        )
        doubt = jnp.full_like(units, profile.noise.shape / slope.shape if profile.noise else 0)
        return InfluenceSums(units, first, second, fourth, profile.powers, doubt)

    def influence(self, model: Self, x: Array, alpha: Array) -> dict[str, Array]:
        shape, free = model.radial_shape, self.free
        # Only maximum likelihood for the Normal, or worse, follows a point however far it goes.
        near = model.standardize(x, float(jnp.finfo(x.dtype).max) ** 0.45)
        z = jnp.where((alpha <= 1) & (shape.taper == 0), model.standardize(x), near)
        r2 = squared_lengths(z)
        exponent = jnp.where(alpha == 1, 0, (alpha - 1) * model.log_shape(r2))
        powers = jnp.exp(exponent - model.log_shape_power_integral(alpha))
        outside = ~(r2 < model.support_radius2()) & (shape.taper < 0)
        profile = Profile(powers, powers * shape.phi(jnp.where(outside, 0, r2)))
        slope = shape.spread(alpha, alpha)
        response = Response.of(slope, profile, r2, alpha, shape.d)
        standard = varying(Ellipsoid.standard(z))

        def at_point(z: Array, response: Response, defined: Array) -> dict[str, Array]:
            cov = response.stretch * outer(z) - response.shrink * standard.cov
            change = Ellipsoid(response.shift * z, cov)
            _, moved = jax.jvp(lambda at: model.placed(at, free), (standard,), (varying(change),))
            return {k: jnp.where(defined, getattr(moved, k), jnp.nan) for k in self.free_fields}

        regular = (slope.shape < jnp.inf) & (model.log_shape_power_integral(alpha) < jnp.inf)
        return jax.vmap(at_point)(z, response, regular & (~outside | (alpha > 1)))

    def variances(self, model: Self, alpha: Array) -> Array:
        power = jnp.where(alpha > 0.5, 2 * alpha - 1, 1)
        log_mass = model.log_shape_power_integral(power)
        factor = jnp.exp(log_mass - 2 * model.log_shape_power_integral(alpha))
        correlation = model._correlation()[1] if self.event_ndim else jnp.ones_like(alpha)
        variances = self._as_entries(model, *model.radial_shape.variances(correlation, alpha))
        return jnp.where((alpha > 0.5) & (log_mass != math.inf), factor * variances, jnp.inf)

    def _correlation(self: Any) -> tuple[Array, Array]:
        stds = jnp.sqrt(jnp.diagonal(self.cov))
        return stds, self.cov / stds[:, None] / stds[None]

    def _as_entries(self, model: Self, location: Array, scale: Array) -> Array:
        fields = dict(zip(self.parameter_names, (location, scale), strict=True))
        return Entries(model, self.free_fields).of(model.replace(**fields))
