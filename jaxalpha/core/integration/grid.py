"""Fixed nodes around a dataset, which resolve most smooth laws that fit it, with no search."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.domains import Interval
from jaxalpha.core.integration.line import Line
from jaxalpha.core.numerics import epsilon, matmul
from jaxalpha.core.order.quantiles import for_quantiles, median, spread

_INDEX = np.arange(-64.0, 64.0)

# The trapezoid rule in t converges exponentially. The stretch makes even a Cauchy's tail short.
_STEP = 0.07
_T = _STEP * _INDEX
_STRETCHED = _T + 0.005 * np.sinh(2.1 * _T)
_OFFSETS = np.sinh(_STRETCHED)
_LOG_WIDTHS = np.log(_STEP * np.cosh(_STRETCHED) * (1 + 0.0105 * np.cosh(2.1 * _T)))

_IS_FAR = (_INDEX[0] == _INDEX) | (_INDEX[-1] == _INDEX)
_IS_END = np.abs(_INDEX + 0.5) > 62
_COUNTS = np.where(_IS_FAR, 1e4, 1) * _INDEX
"""On the counts, the outermost two look for mass far away."""


class Grid(NamedTuple):
    """Points x and log widths, such that ∫ f = Σ exp(log width) f(x)."""

    x: Array
    log_widths: Array
    checks: Array
    """Weights on the terms: all of them, every other one less the rest, and those at the ends."""

    @classmethod
    def around(cls, data: Data, support: Interval) -> "Grid":
        line, dtype = Line(support), data.x.dtype
        on_line = for_quantiles(data).mapped(line.position)
        center = median(on_line)
        width = spread(on_line, center)
        alternate, is_end = jnp.asarray((-1) ** _INDEX, dtype), jnp.asarray(_IS_END)
        if support.integer:
            stride = 2 * jnp.floor(width / 11) + 1  # An even one would see only one parity.
            center = jnp.maximum(jnp.floor(center), support.low + 62 * stride)
            x = center + stride * _COUNTS.astype(dtype)
            log_widths, alternate = jnp.full_like(x, jnp.log(stride)), (stride > 1) * alternate
        else:
            u = center + width * _OFFSETS.astype(dtype)
            within = jnp.clip(u, *line.limits(u))
            x, log_slopes = line.point(jnp.zeros_like(center), within)
            # Nodes beyond the reach of floats stand at its end, and only tell whether mass is left.
            widths = jnp.where(within == u, jnp.log(width) + _LOG_WIDTHS.astype(dtype), 0)
            log_widths = log_slopes + widths
            is_end = is_end | (within != u)
        return cls(x, log_widths, jnp.stack([jnp.ones_like(x), alternate, is_end]))

    def log_terms(self, log_f: Array) -> Array:
        """From log f at the nodes. What overflowed or is not a number counts as no density."""
        return jnp.where(log_f < jnp.inf, log_f + self.log_widths, -jnp.inf)

    def shares(self, log_f: Array) -> tuple[Array, Array, Array]:
        """From log f at the nodes: their shares of ∫ f, its logarithm, and about its error."""
        logs = self.log_terms(log_f)
        terms = jnp.exp(logs - logs.max())
        total, uneven, outer = matmul(self.checks, terms)
        # Half the nodes would have about the root of the error, if f is smooth; allow for less.
        error = jnp.maximum(jnp.abs(uneven / total) ** 1.5, outer / total)
        return terms / total, logs.max() + jnp.log(total), error

    def resolves(self, error: Array) -> Array:
        return error < epsilon(error) ** 0.6
