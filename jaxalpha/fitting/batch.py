"""The fit of a flat batch of datasets, as one pure function."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap

from jaxalpha.core import Data
from jaxalpha.core.stepwise import map_groups
from jaxalpha.core.vectorised import vectorised
from jaxalpha.families import Family
from jaxalpha.fitting.auto import GRID, candidates, choose
from jaxalpha.fitting.dataset import Outcome, fit_dataset
from jaxalpha.fitting.tiles import map_tiles, tile_size
from jaxalpha.solvers.loop import Limits

_MAX_LANE_POINTS = 1 << 23
"""A dataset's α are taken in groups, so that α × n stays below this."""


class Problem(NamedTuple):
    """Datasets and all that belongs to each. Every leaf has a leading axis over the datasets."""

    family: Family
    x: Array
    weights: Array | None
    alphas: Array | None
    """`(datasets, A)`, or `None` where each dataset gets one α of its own."""
    init: Family | None


class Settings(NamedTuple):
    """What a compiled fit is specialised to, beside the family and the shapes."""

    tol: float
    max_steps: int
    auto: bool
    """Whether α is chosen from the data, and not by the default rule."""
    wide: bool
    """Whether to take the forms that suit an accelerator."""
    ordered: bool = False
    """Whether scalar datasets arrive sorted, with their absent points last."""


def datasets_per_tile(problem: Problem, settings: Settings) -> int:
    _, n, *event = problem.x.shape
    alphas = 1 if problem.alphas is None else problem.alphas.shape[1]
    footprint = problem.family.footprint(tuple(event), len(GRID) if settings.auto else alphas)
    return tile_size(n * footprint * problem.x.dtype.itemsize, settings.wide)


def solve_batch(problem: Problem, settings: Settings) -> Outcome:
    """Fit every dataset. Leaves are `(datasets, A, ...)`. This is not differentiable."""

    @custom_vmap
    def solve(problem: Problem) -> Outcome:
        one = functools.partial(_solve_one, settings=settings)
        tile = datasets_per_tile(problem, settings)
        return vectorised(lambda: map_tiles(one, (problem,), tile), settings.wide)

    @solve.def_vmap
    def _(size: int, batched: list[Any], problem: Problem) -> tuple[Outcome, Any]:
        # A caller's `vmap` only adds datasets, which are tiled with the rest.
        def fold(leaf: Array, has_axis: bool) -> Array:
            leaf = leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return leaf.reshape(size * leaf.shape[1], *leaf.shape[2:])

        shape = size, problem.x.shape[1 if batched[0].x else 0]
        outcome = solve(jax.tree.map(fold, problem, batched[0]))
        outcome = jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), outcome)
        return outcome, jax.tree.map(lambda _: True, outcome)

    return solve(problem)


def _solve_one(problem: Problem, settings: Settings) -> Outcome:
    family, x, weights, alphas, init = problem
    data = Data.of(x, weights, settings.ordered)
    limits = Limits(jnp.asarray(settings.tol, x.dtype), jnp.int32(settings.max_steps))
    is_default = None
    if alphas is None:
        # Bad data must not make `fit.alpha` unfit to pass on.
        default = jnp.nan_to_num(family.default_alpha(data), nan=1, posinf=1)
        alphas, is_default = (
            candidates(default) if settings.auto else (default[None], jnp.ones(1, bool))
        )
    fit_at = functools.partial(fit_dataset, family, data, init=init, limits=limits)
    fits = map_groups(fit_at, (alphas, is_default), max(1, _MAX_LANE_POINTS // x.size))
    return choose(family, data, fits) if settings.auto else fits
