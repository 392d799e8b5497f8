"""α from the data, by Lepski's rule: the smallest α whose fit no more robust fit contradicts."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data, Status
from jaxalpha.core.numerics import expm1_ratio, matmul
from jaxalpha.families import Family
from jaxalpha.fitting.dataset import Outcome, model_of

GRID = (0.0, 0.4, 1.0, 1.75, 2.5)
"""The γ that are tried, as multiples of the default γ."""
_DEFAULT = GRID.index(1.0)

# These four are set by simulation of Normal samples, at n from 6 to 1,000 and d from 1 to 12.
_SIGNIFICANCE = 2.5
"""A gap counts once it is this many standard deviations above what chance gives."""
_SMALL_SAMPLE = 34.0
"""Allows for the jump of a very robust fit as it closes on a chance cluster."""
_MAJORITY = 1.15
"""A chance cluster can hold half of the points, and about this times γ/√n more."""
_LARGE_SAMPLE = 70.0
"""Above α = 1, a gap that this many points could not reveal is too small to matter."""

_MAX_LOG_RATIO = 30.0
"""Keeps a gap finite where a point lies outside either support."""


def candidates(default: Array) -> tuple[Array, Array]:
    """The α to choose from, and which of them is the `default` α."""
    multiples = jnp.asarray(GRID, default.dtype)
    return 1 + (default - 1) * multiples, multiples == 1


def choose(family: Family, data: Data, fits: Outcome) -> Outcome:
    """The one lane that the data choose, of the fits at the `candidates`."""
    lane = jnp.asarray(0)
    if family.free_fields:
        ok = fits.status == Status.OK
        usable = ok & (_shares(family, fits) > _majorities(data, fits.alpha - 1))
        rivals = usable[None] & (fits.alpha[:, None] < fits.alpha[None])
        contradicted = rivals & ~(_gaps(family, data, fits) <= _tolerances(family, data, fits))
        lane = jnp.argmin(jnp.where(usable & ~contradicted.any(axis=1), fits.alpha, jnp.inf))
        # A low α that only wins because the others failed is not robust: the default's fit stands.
        vouched = usable[_DEFAULT:].any() | (ok[_DEFAULT] & usable[1:].any())
        lane = jnp.where(vouched, lane, _DEFAULT)
    return jax.tree.map(lambda leaf: leaf[lane][None], fits)


def _shares(family: Family, fits: Outcome) -> Array:
    """The share of the data that each fit explains, mean p^γ / ∫ p^α, which L already holds."""

    def share(fit: Outcome) -> Array:
        power = model_of(family, fit.fields, fit.alpha).as_estimated().log_power_integral(fit.alpha)
        return jnp.exp(((fit.alpha - 1) * fit.objective - power) / fit.alpha)

    return jax.vmap(share)(fits)


def _majorities(data: Data, gamma: Array) -> Array:
    """The share that each fit must explain: half, and beyond the default α, clearly more."""
    margin = (data.x[0].size + 1) / (2 * data.size) + _MAJORITY * gamma / jnp.sqrt(data.size)
    return 0.5 + margin.at[: _DEFAULT + 1].set(0)


def _gaps(family: Family, data: Data, fits: Outcome) -> Array:
    """`[k, j]`: the mean square of log(p_k / p_j), under the weights that fit j gives the points.

    It has no units, and between close fits it is about their squared distance in Fisher's metric.
    """

    def log_prob(fields: dict[str, Array], alpha: Array) -> Array:
        return family.comparable(model_of(family, fields, alpha)).log_prob(data.x)

    def gaps_to(j: int) -> Array:
        say = data.weigh(jnp.exp(gamma[j] * (log_p[j] - peaks[j]))).astype(jnp.float32)
        squares = (log_p[:j] - log_p[j][None]) ** 2
        gaps = matmul(jnp.where(squares < _MAX_LOG_RATIO**2, squares, _MAX_LOG_RATIO**2), say)
        return jnp.pad(gaps / say.sum(), (0, len(GRID) - j))

    log_p = jax.vmap(log_prob)(fits.fields, fits.alpha)
    # A few digits are enough, and float32 halves the work.
    log_p, gamma = (
        a.astype(jnp.float32)
        for a in (log_p - jnp.nan_to_num(log_p[_DEFAULT].max()), fits.alpha - 1)
    )
    peaks = log_p.max(axis=1)
    # Only a later fit is a rival.
    return jnp.stack([jnp.zeros_like(peaks), *map(gaps_to, range(1, len(GRID)))], axis=1)


def _tolerances(family: Family, data: Data, fits: Outcome) -> Array:
    """`[k, j]`: the largest gap that is put down to chance, or to a model that is nearly right."""
    gamma = fits.alpha - 1
    # The covariance of two fits of a Normal, relative to the variance at α = 1, less 1. The power
    # lies between the mean's, (d + 2)/2, and that of the covariance's shape, (d + 4)/2.
    overlap = gamma[:, None] * gamma[None] / (1 + gamma[:, None] + gamma[None])
    power = (data.x[0].size + 3) / 2 * jnp.log1p(overlap.ravel())
    excess = (power * expm1_ratio(power)).reshape(overlap.shape)
    own = jnp.diagonal(excess)
    difference = own[:, None] + own[None] - 2 * excess

    n = jnp.where(gamma > 0, jnp.minimum(data.size, _LARGE_SAMPLE), data.size)
    jumps = _SMALL_SAMPLE * own * (jnp.asarray(GRID, gamma.dtype) / data.size) ** 2
    model = family.replace(**{name: field[0] for name, field in fits.fields.items()})
    count = model.coordinate_count(family.free_fields)
    # An upper quantile of χ², raised where the points are few for the parameters.
    quantile = (count + _SIGNIFICANCE * (2 * count) ** 0.5) * (1 + count / data.size)
    return quantile * (difference / n[:, None] + jumps[None])
