"""The quadrature of one round of the general solver, and what it tells of the density."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.integration.quadrature import PowerIntegral
from jaxalpha.core.lanes import either, when
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.status import Status
from jaxalpha.solvers.general.expansion import Jet
from jaxalpha.solvers.loop import verdict


class Nodes(NamedTuple):
    """The data's grid where that resolves the model, and otherwise panels fitted to the model."""

    alpha: Array
    grid: Grid
    on_grid: Array
    panels: PowerIntegral
    log_mass: Array
    log_value: Array
    """log ∫ p and log ∫ p^α, of the model that the nodes were placed for."""

    @classmethod
    def around(cls, model: Model, alpha: Array, grid: Grid) -> "Nodes":
        _, log_value, error = _on_grid(grid, model.log_prob(grid.x), alpha, model.is_normalized)
        on_grid = grid.resolves(error)
        panels = when(~on_grid, lambda: PowerIntegral.around(model, alpha))
        log_value = jnp.where(on_grid, log_value, panels.log_value)
        return cls(alpha, grid, on_grid, panels, panels.log_mass, log_value)

    def expand(self, model_at: Callable[[Array], Model], z: Array) -> tuple[Jet, Array]:
        """log ∫ p^α around the coordinates `z`, and about its error."""
        alpha = self.alpha

        def on_grid() -> tuple[Jet, Array]:
            log_p = Jet.of(lambda z: model_at(z).log_prob(self.grid.x), z)
            share, value, error = _on_grid(self.grid, log_p.value, alpha, model_at(z).is_normalized)
            center, cov, bend = log_p.moments(share)
            return Jet(value, alpha * center, alpha * (bend + alpha * cov)), error

        def on_panels() -> tuple[Jet, Array]:
            jet = Jet.of(lambda z: self.panels.at(model_at(z)), z)
            return Jet(*(part[0] for part in jet)), jet.value[1]

        return either(self.on_grid, on_grid, on_panels)

    def serve(self, model: Model, integrate: bool, distance: Array, tol: Array) -> Array:
        """Whether they are good enough to vouch for another model, at this distance."""
        alpha = self.alpha
        _, log_value, error = _on_grid(self.grid, model.log_prob(self.grid.x), alpha, True)
        log_value, drift = when(~self.on_grid, lambda: self.panels.at(model), (log_value, error))
        slack = self._slack(model)
        if not integrate:
            return jnp.abs(drift) + jnp.abs(model.log_power_integral(alpha) - log_value) < slack
        # ∫ p speaks for ∫ p^α unless the power makes a pole or a tail heavier.
        is_alike = self.on_grid | (alpha > 1) & (self.panels.kink_factor > 0) & (distance < 1)
        return jnp.abs(drift) < jnp.where(alpha == 1, slack, is_alike * 4 * tol)

    def audit(self, model: Model, integrate: bool) -> Array:
        """The status that the integrals of the model that they were placed for deserve."""
        claimed = self.log_value if integrate else model.log_power_integral(self.alpha)
        slack = self._slack(model)
        return verdict(
            (~(jnp.abs(self.log_mass) <= slack), Status.NOT_NORMALIZED),
            (self.log_value == jnp.inf, Status.DIVERGENT),
            (~(jnp.abs(claimed - self.log_value) <= 4 * self.alpha * slack), Status.WRONG_INTEGRAL),
            otherwise=Status.OK,
        )

    def _slack(self, model: Model) -> Array:
        """How far the logarithm of a right integral may be off."""
        rounding = jnp.where(self.on_grid, 0, self.panels.rule.rounding(model.support))
        return epsilon(self.alpha) ** 0.3 + 16 * rounding


def _on_grid(grid: Grid, log_p: Array, alpha: Array, normalized: bool) -> tuple[Array, ...]:
    """The shares of ∫ p^α, its logarithm, and the larger of its error and that of ∫ p."""
    (_, log_mass, mass_error), (share, log_value, error) = map(grid.shares, (log_p, alpha * log_p))
    return share, log_value, jnp.maximum(error, jnp.abs(log_mass) if normalized else mass_error)
