"""The general scan: narrow μ down by bounds on ℓ, then score every breakpoint interval left.

Each step treats many windows at once, so the same code suits a CPU and an accelerator.
"""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.data import Data
from jaxalpha.core.lanes import any_lane, select, varying, when
from jaxalpha.core.numerics import epsilon
from jaxalpha.core.order.selection import count_while, take
from jaxalpha.solvers.scan.sums import RunningSums

TIE = 64
"""Scores that differ by less than this many roundings are equal."""
_CELLS = 8


def best_window(data: Data, unit: Array, radius: Array) -> tuple[Array, Array]:
    """For sorted data: the smallest mean among the best windows, and their score."""

    def serve(state: tuple[Array, tuple[Array, Array]]) -> tuple[Array, tuple[Array, Array]]:
        # Radii within a factor of 8 share their running sums. All α above 1.033 do.
        limit, found = state
        wanted = (radius <= limit) & (radius > limit / 8)

        def search() -> tuple[Array, Array]:
            sample = _Sample(
                data, unit, jnp.where(wanted, radius, limit), RunningSums(data, unit, 2 * limit)
            )
            return sample.best_between(*sample.narrowed())

        return 8 * limit, when(wanted, search, found)

    state = jnp.asarray(8, radius.dtype), varying((jnp.full_like(radius, jnp.nan),) * 2)
    return lax.while_loop(
        lambda s: any_lane((radius > s[0] / 8) & (radius < jnp.inf)), serve, state
    )[1]


class _Sample:
    def __init__(self, data: Data, unit: Array, radius: Array, sums: RunningSums) -> None:
        self.x, self.n, self.unit, self.radius, self.sums = data.x, len(data.x), unit, radius, sums
        self.tie = 1 - TIE * epsilon(data.x)

    def count(self, origin: Array, offset: Array) -> Array:
        """How many points lie at or below `offset` units from `origin`."""
        origin, reach = jnp.broadcast_arrays(origin, offset * self.unit)
        # A difference of near points is exact, where x + R would round.
        return count_while(self.n, lambda i: take(self.x, i) - origin <= reach, origin)

    def narrowed(self) -> tuple[Array, Array]:
        """The indices of two points between which every maximum lies."""
        radius = self.radius

        def narrow(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            first, last, going = state
            stride = -((first - last) // _CELLS)
            grid = jnp.minimum(first + stride * jnp.arange(_CELLS + 1, dtype=jnp.int32), last)
            mu = take(self.x, grid)
            low, high = self.count(mu[None], jnp.stack([-radius, radius])[:, None])
            halves = self.sums.between(jnp.stack([low, grid, high]), mu)
            left, right = halves.mass - halves.second / radius**2
            height, inside = left + right, jnp.diff(self.sums.mass_below(grid))

            # In a cell, no point counts for more than at the nearer end, or 1 if it lies inside.
            loose = left[:-1] + inside + right[1:]
            # And ℓ plus a parabola is convex, which is the tighter bound in a short cell.
            in_reach = halves.mass[0, :-1] + inside + halves.mass[1, 1:]
            bulge = in_reach * (jnp.diff(mu) / self.unit / radius) ** 2 / 4
            bound = jnp.minimum(loose, jnp.maximum(height[:-1], height[1:]) + bulge)
            slack = 4 * (1 - self.tie) * self.sums.mass_below(jnp.int32(self.n))
            alive = ~(bound < height.max() - slack)

            ends = jnp.where(alive, grid[:-1], last).min(), jnp.where(alive, grid[1:], first).max()
            remaining = ends[1] - ends[0]
            return select(
                going, (*ends, (remaining > 4 * _CELLS) & (remaining < last - first)), state
            )

        whole = varying((jnp.int32(0), jnp.int32(self.n - 1), jnp.asarray(True)))
        return lax.while_loop(lambda state: any_lane(state[2]), narrow, whole)[:2]

    def best_between(self, first: Array, last: Array) -> tuple[Array, Array]:
        """The best of the windows that μ meets between two points."""
        radius, block = self.radius, max(4, min(self.n // 256, math.isqrt(self.n)))
        # A point enters the window at μ = x − R and leaves it at x + R.
        sides = jnp.stack([radius, -radius])[:, None]
        bounds = self.count(take(self.x, jnp.stack([first, last]))[None], sides)
        begin, end = bounds[:, 0] - 1, bounds[:, 1]

        def score_block(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            begin, mean, best = state
            index = jnp.minimum(
                begin[:, None] + jnp.arange(block, dtype=jnp.int32)[None], end[:, None] - 1
            )
            origin = take(self.x, index)
            low, high = self.count(origin[None], jnp.stack([-radius - sides, radius - sides]))
            means, scores = self._scored(low.ravel(), high.ravel(), origin.ravel())
            means, scores = jnp.append(means, mean), jnp.append(scores, best)
            found = jnp.where(scores >= self.tie * scores.max(), means, jnp.inf).min(), scores.max()
            return select((begin < end).any(), (begin + block, *found), state)

        state = varying((begin, jnp.full_like(radius, jnp.inf), jnp.zeros_like(radius)))
        return lax.while_loop(lambda state: any_lane(state[0] < end), score_block, state)[1:]

    def _scored(self, low: Array, high: Array, origin: Array) -> tuple[Array, Array]:
        mass, first, second = (
            sums[0] for sums in self.sums.between(jnp.stack([low, high]), origin)
        )
        offset = jnp.where(mass > 0, first / mass, 0)
        score = mass - jnp.maximum(second - first * offset, 0) / self.radius**2
        # Only a local maximum, whose mean picks out the same points again, may win a tie.
        edges = take(self.x, jnp.stack([low - 1, low, high - 1, high]))
        near = jnp.abs((edges - origin[None]) / self.unit - offset[None]) < self.radius
        holds = near[1] & near[2] & ((low == 0) | ~near[0]) & ((high == self.n) | ~near[3])
        return origin + self.unit * offset, jnp.where(holds, score, self.tie**2 * score)
