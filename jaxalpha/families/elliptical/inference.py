"""The hooks behind derivatives, standard errors, influence and efficiency, for elliptical laws."""

import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.lanes import varying
from jaxalpha.core.sensitivity.linearization import Linear, Linearization
from jaxalpha.core.sensitivity.sandwich import Entries, InfluenceSums, influence_sums
from jaxalpha.families.elliptical.base import Elliptical
from jaxalpha.families.elliptical.influence import Response, Shape, influence_moments, sample_slope
from jaxalpha.families.elliptical.linearization import (
    Profile,
    linearize_standard,
    squared_lengths,
    standard_slope_operator,
    standard_terms,
)
from jaxalpha.solvers.elliptical.ellipsoids import Ellipsoid, outer

MAX_FULL_DIMENSION = 12
"""In more dimensions, standard errors average the slope over rotations."""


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

    def slope_operator(self, model: Self, data: Data, alpha: Array) -> tuple[Linear, Array]:
        data = model.standardized(data)
        profile = self.profile(model, squared_lengths(data.x), data, alpha)
        return standard_slope_operator(data, self.free, profile, alpha)

    def influence_sums(self, model: Self, data: Data, alpha: Array) -> InfluenceSums:
        entries, standard = Entries(model, self.free_fields), model.standardized(data)
        r2, d = squared_lengths(standard.x), model.dimension
        profile = self.sampling_profile(model, r2, standard, alpha)
        if d <= MAX_FULL_DIMENSION or not self.free.cov:
            linear = linearize_standard(standard, self.free, profile, alpha)
            psi = functools.partial(standard_terms, self.free, alpha)
            points = standard.x, profile.powers, profile.pulls
            noise = profile.noise and profile.noise.dense(d, self.free)
            return influence_sums(entries, linear, standard, (psi, points), noise)
        slope = sample_slope(profile, r2, standard, alpha)
        response = Response.of(slope, profile, r2, alpha, d)
        stds, correlation = model._correlation()
        y = model.replace(mean=0 * stds, cov=correlation).unstandardize(standard.x).T
        moments = (influence_moments(response, y, correlation, data, power) for power in (1, 2, 4))
        units, first, second, fourth = (
            self._as_entries(model, *pair) for pair in [(stds, outer(stds)), *moments]
        )
        doubt = profile.noise.shape / slope.shape if profile.noise else 0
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
