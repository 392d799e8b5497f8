"""The pass over the data of an exponential family: sums under the weights exp(γ (b + η·t)).

It sums 1, each statistic, and the product of each of the `pairs` of them. The exponents are less a
shift that keeps them in range. An exact pass finds that shift. A rough pass is given a guess and
works in float32, at a third of the cost.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.blocks import BLOCK, map_blocks
from jaxalpha.core.data import Data
from jaxalpha.core.numerics import matmul, stacked

_SHORTEST_ROW = 32
"""XLA does not vectorise a shorter row of exponentials, so it is padded with weightless points."""


def tilted_sums(
    data: Data, statistics: Sequence[Array], log_base: Array | None
) -> "Shared | Blocked":
    terms = [*statistics] if log_base is None else [*statistics, log_base]
    form = Shared if len(terms[0]) < 16 * BLOCK else Blocked
    return form(terms, len(statistics), data.weights)


def pairs(k: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(k) for j in range(i + 1)]


class Shared:
    """The products are formed once for every step and every α, so a pass is one matrix product."""

    def __init__(self, terms: list[Array], k: int, weights: Array | None) -> None:
        self.features, self.terms = _features(terms[:k], weights), terms
        if 8 < (n := len(terms[0])) < _SHORTEST_ROW:
            self.features = jnp.pad(self.features, ((0, 0), (0, _SHORTEST_ROW - n)))
            self.terms = [row[np.minimum(np.arange(_SHORTEST_ROW), n - 1)] for row in terms]
        self.rough_features, *self.rough_terms = _in_float32(self.features, self.terms)

    def exact(self, eta: Sequence[Array], gamma: Array) -> tuple[Array, Array]:
        weights, shift = _tilted(self.terms, eta, gamma, None)
        return matmul(self.features, weights), shift

    def rough(self, eta: Sequence[Array], gamma: Array, shift: Array) -> tuple[Array, Array]:
        weights, _ = _tilted(self.rough_terms, eta, gamma, shift)
        return matmul(self.rough_features, weights).astype(gamma.dtype), shift


class Blocked:
    """A long sample's products would not stay in cache, so they are formed anew, block by block."""

    def __init__(self, terms: list[Array], k: int, weights: Array | None) -> None:
        self.terms, self.k, self.weights = terms, k, weights

    def exact(self, eta: Sequence[Array], gamma: Array) -> tuple[Array, Array]:
        return self.rough(eta, gamma, None)

    def rough(self, eta: Sequence[Array], gamma: Array, guess: Array | None) -> tuple[Array, Array]:
        def block(terms: list[Array], counts: Array) -> tuple[Array, Array]:
            if guess is not None:
                counts, *terms = _in_float32(counts, terms)
            weights, shift = _tilted(terms, eta, gamma, guess)
            return matmul(_features(terms[: self.k], counts), weights).astype(gamma.dtype), shift

        sums, shifts = map_blocks(block, self.terms, self.weights)
        return matmul(jnp.exp(shifts - shifts.max()), sums), shifts.max()


def _features(statistics: list[Array], weights: Array | None) -> Array:
    """What is summed, `(sums, n)`."""
    products = (statistics[i] * statistics[j] for i, j in pairs(len(statistics)))
    rows = stacked([jnp.ones_like(statistics[0]), *statistics, *products])
    return rows if weights is None else rows * weights[None]


def _in_float32(features: Array, terms: list[Array]) -> list[Array]:
    """A point too far out for float32 has no weight to speak of, and is left out."""
    near = jax.tree.reduce(jnp.logical_and, [jnp.abs(row) < 1e14 for row in terms])
    return [
        jnp.where(jnp.broadcast_to(near, a.shape), a, 0).astype(jnp.float32)
        for a in (features, *terms)
    ]


def _tilted(
    terms: list[Array], eta: Sequence[Array], gamma: Array, shift: Array | None
) -> tuple[Array, Array]:
    factors = [*(gamma * e for e in eta), gamma]  # The last is for b, if there is one.
    parts = [factor.astype(row.dtype) * row for factor, row in zip(factors, terms, strict=False)]
    exponent = jax.tree.reduce(jnp.add, parts)
    shift = exponent.max() if shift is None else shift
    return jnp.exp(exponent - shift.astype(exponent.dtype)), shift
