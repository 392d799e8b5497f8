"""The quadrature of one round of the general solver, and what it tells of the density."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.integration.quadrature import PowerIntegral
from jaxalpha.core.lanes import either, when
from jaxalpha.core.model import Model
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.order.selection import count_while, take
from jaxalpha.core.status import Status
from jaxalpha.solvers.general.expansion import Jet
from jaxalpha.solvers.loop import verdict

_MAX_EXCESS = 0.1
"""How far log p may stray from its range at two neighbouring nodes, if they resolve it."""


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
    def around(cls, model: Model, alpha: Array, grid: Grid, data: Data) -> "Nodes":
        _, log_value, error = _on_grid(grid, model.log_prob(grid.x), alpha, model.is_normalized)
        on_grid = grid.resolves(error) & ~_misses(model, grid.x, data)
        panels = when(~on_grid, lambda: PowerIntegral.around(model, alpha))
        log_value = jnp.where(on_grid, log_value, panels.log_value)
        return cls(alpha, grid, on_grid, panels, panels.log_mass, log_value)

    def expand(self, model_at: Callable[[Array], Model], z: Array, data: Data) -> tuple[Jet, Array]:
        """log ∫ p^α around the coordinates `z`, and about its error."""
        alpha = self.alpha

        def on_grid() -> tuple[Jet, Array]:
            log_p = Jet.of(lambda z: model_at(z).log_prob(self.grid.x), z)
            share, value, error = _on_grid(self.grid, log_p.value, alpha, model_at(z).is_normalized)
            center, cov, bend = log_p.moments(share)
            return Jet(value, alpha * center, alpha * (bend + alpha * cov)), error

        def on_panels() -> tuple[Jet, Array]:
            jet = Jet.of(lambda z: self.panels.at(model_at(z)), z)
            model = model_at(z)
            missed = _misses(model, jnp.sort(self.panels.rule.nodes(model.support)[0]), data)
            return Jet(*(part[0] for part in jet)), jnp.where(missed, 1, jet.value[1])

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


def _misses(model: Model, nodes: Array, data: Data) -> Array:
    """Whether the data show a peak or a dip of a kernel between sorted `nodes`.

    A density needs no such check, since the mass that its nodes miss is missing from ∫ p = 1.
    """
    if model.is_normalized:
        return jnp.asarray(False)
    below = count_while(len(nodes), lambda i: take(nodes, i) < data.x, data.x)
    at_nodes, own = model.log_prob(nodes), model.log_prob(data.x)
    left, right = take(at_nodes, below - 1), take(at_nodes, below)
    excess = jnp.maximum(own - jnp.maximum(left, right), jnp.minimum(left, right) - own)
    counts = (
        jnp.maximum(own, jnp.minimum(left, right)) > at_nodes.max() + math.log(epsilon(own)) / 2
    )
    return ((excess > _MAX_EXCESS) & counts & (below > 0) & (below < len(nodes))).any()


def _on_grid(grid: Grid, log_p: Array, alpha: Array, normalized: bool) -> tuple[Array, ...]:
    """The shares of ∫ p^α, its logarithm, and the larger of its error and that of ∫ p."""
    (_, log_mass, mass_error), (share, log_value, error) = map(grid.shares, (log_p, alpha * log_p))
    return share, log_value, jnp.maximum(error, jnp.abs(log_mass) if normalized else mass_error)
