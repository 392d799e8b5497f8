"""Sums over short runs of a sorted sample, without cancellation."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.blocks import BLOCK, map_blocks
from jaxalpha.core.data import Data
from jaxalpha.core.lanes import when
from jaxalpha.core.numerics import epsilon, matmul, power_of_two
from jaxalpha.core.order.selection import count_while, take

_ROW = 16


class Sums(NamedTuple):
    """Σ w, Σ w z and Σ w z² of a run, where z counts units from some origin."""

    mass: Array
    first: Array
    second: Array

    def shifted(self, by: Array) -> "Sums":
        """The sums of z + `by`."""
        first = self.first + self.mass * by
        return Sums(self.mass, first, self.second + by * (self.first + first))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(a + b for a, b in zip(self, other, strict=True)))


class RunningSums:
    """Running sums for runs up to `span` units long.

    Plain running sums of x and x² lose every digit after one huge value. Here the line is cut into
    cells, and each point is counted from the middle of its own. A run touches at most two cells.
    """

    def __init__(self, data: Data, unit: Array, span: Array) -> None:
        self.x, self.unit, self.cell = data.x, unit, 2 * power_of_two(1.125 * span * unit)
        # Cells are centered on the median, which keeps the terms of ordinary data smallest.
        self.anchor = _remainder(data.x[len(data.x) // 2], self.cell)

        def in_rows(x: Array, weights: Array | None) -> list[Array]:
            z = (x - self._middle(x)) / unit
            terms = [z, z * z] if weights is None else [weights * z, weights * z * z, weights]
            return [_within_rows(term) for term in terms[: 2 + (data.weights is not None)]]

        is_long = len(data.x) > 4 * BLOCK
        rows = (
            map_blocks(in_rows, data.x, data.weights) if is_long else in_rows(data.x, data.weights)
        )
        running = [_Running(within, len(data.x) if is_long else None) for within in rows]
        self.first, self.second = running[:2]
        self.weights = None if data.weights is None else running[2]

    def mass_below(self, index: Array) -> Array:
        return index.astype(self.x.dtype) if self.weights is None else self.weights(index)

    def between(self, cuts: Array, origin: Array) -> Sums:
        """The sums about `origin` of the runs between successive rows of indices, `cuts`."""
        n = len(self.x)
        cells = self._middle(take(self.x, cuts[0])), self._middle(take(self.x, cuts[-1] - 1))

        def last_cell_start() -> Array:
            return count_while(n, lambda i: self._middle(take(self.x, i)) < cells[1], cuts[0])

        split = when(cells[0] < cells[1], last_cell_start, cuts[0])

        def part(cuts: Array, middle: Array) -> Sums:
            totals = self.mass_below(cuts), self.first(cuts), self.second(cuts)
            shift = jnp.where(cuts[:-1] < cuts[1:], (middle - origin)[None], 0) / self.unit
            return Sums(*(total[1:] - total[:-1] for total in totals)).shifted(shift)

        before, after = jnp.minimum(cuts, split[None]), jnp.maximum(cuts, split[None])
        return part(before, cells[0]).plus(part(after, cells[1]))

    def _middle(self, x: Array) -> Array:
        rest = _remainder(x, self.cell)
        turns = jnp.round((rest - self.anchor) / self.cell)
        return (x - rest + turns * self.cell) + self.anchor


def _within_rows(values: Array) -> Array:
    """Running sums that begin anew in each row. A product is much faster than `cumsum` on a CPU."""
    # XLA would fuse `pad` with whatever computes the values, and not vectorise the result.
    padding = jnp.zeros(-len(values) % _ROW, values.dtype)
    rows = jnp.concatenate([values, padding]).reshape(-1, _ROW)
    return matmul(rows, np.triu(np.ones((_ROW, _ROW), values.dtype)))


class _Running:
    """The sum of the values below an index. `n` is their number, if they come in blocks."""

    def __init__(self, within: Array, n: int | None) -> None:
        self.within, self.n = within.ravel(), n
        self.before = jnp.pad(jnp.cumsum(within[..., -1].ravel()), (1, 0))

    def __call__(self, index: Array) -> Array:
        last = index - 1
        if self.n is not None:  # The last block begins with points that count for nothing.
            last += jnp.where(last < self.n // BLOCK * BLOCK, 0, -self.n % BLOCK)
        return jnp.where(index > 0, take(self.before, last // _ROW) + take(self.within, last), 0)


def _remainder(x: Array, cell: Array) -> Array:
    """x less the nearest multiple of a power of two: exact, however large x is."""
    return jnp.where(jnp.abs(x) * epsilon(x) < cell, x - jnp.round(x / cell) * cell, 0)
