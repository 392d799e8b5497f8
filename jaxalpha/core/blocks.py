"""One long dataset taken in blocks, so that wide per-point arrays stay in cache."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core.data import Data
from jaxalpha.core.stepwise import apart, each_block

T = TypeVar("T")

BLOCK = 4096


def map_blocks(function: Callable[[Any, Array], T], arrays: Any, weights: Array | None) -> T:
    """`function(part, its weights)` for each block of the points of `arrays`, `(n, ...)`, stacked.

    The last block overlaps the one before it, and gives the shared points no weight.
    """
    like = jax.tree.leaves(arrays)[0]

    def block(first: Array) -> T:
        begin = jnp.minimum(first, len(like) - BLOCK)
        part, given = jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, begin, BLOCK, allow_negative_indices=False),
            (arrays, weights),
        )
        fresh = (begin + jnp.arange(BLOCK, dtype=first.dtype) >= first).astype(like.dtype)
        return apart(first, lambda: function(part, fresh if given is None else fresh * given))

    return each_block(block, jnp.arange(0, len(like), BLOCK, dtype=jnp.int32))


def in_blocks(means: Callable[[Any, Data], T], values: Any, data: Data) -> T:
    """`means(values, data)`, for a function that averages `values`, `(n, ...)`, over the points."""
    if len(data.x) <= 4 * BLOCK:
        return means(values, data)

    def sums(part: tuple[Array, Any], weights: Array) -> T:
        total = weights.sum()
        block = Data(part[0], jnp.where(total > 0, weights, 1), total)
        return jax.tree.map(lambda mean: total * mean, means(part[1], block))

    parts = map_blocks(sums, (data.x, values), data.weights)
    return jax.tree.map(lambda leaf: leaf.sum(axis=0) / data.total, parts)


def frequencies(data: Data, symbols: int) -> Array:
    """The share of the weight at each of 0, 1, ... A long running float32 total would stall."""

    def shares(_: None, block: Data) -> Array:
        counts = block.weigh(jnp.ones_like(block.x))
        totals = jnp.zeros(symbols, counts.dtype).at[block.x.astype(jnp.int32)].add(counts)
        return totals / totals.sum()

    return in_blocks(shares, None, data)
