"""Loops that take a batch a part at a time."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxalpha.core.lanes import blank, varying

T = TypeVar("T")


def apart(index: Array, compute: Callable[[], T]) -> T:
    """`compute()` in step `index` of a loop, behind a branch that is always taken.

    XLA then copies out the slices that the step reads. Fused into their users, they would keep
    those from being vectorised.
    """
    compute = jax.jit(compute)
    zeros = blank(compute)
    return lax.cond(index >= 0, lambda: varying(compute()), lambda: varying(zeros))


def each_block(function: Callable[[Any], T], blocks: Any) -> T:
    """Map over the first axis: in turn on a CPU, for its cache, and at once on an accelerator."""
    function = jax.jit(function)
    return lax.platform_dependent(
        blocks, cpu=functools.partial(lax.map, function), default=jax.vmap(function)
    )


def map_groups(function: Callable[..., T], args: tuple[Any, ...], size: int) -> T:
    """`function(*args)` for about `size` items at a time, joined along the first axis."""
    count = len(jax.tree.leaves(args)[0])
    if count <= size:
        return function(*args)
    # A size that divides the count saves a padded copy of the data.
    near = range(size, size // 2 - 1, -8) if size % 16 == 0 else range(size, size // 2, -1)
    size = min(near, key=lambda size: count % size > 0)
    groups = -(-count // size)

    def split(leaf: Array) -> Array:
        padding = [(0, groups * size - count)] + [(0, 0)] * (leaf.ndim - 1)
        return jnp.pad(leaf, padding, mode="edge").reshape(groups, size, *leaf.shape[1:])

    def one(step: tuple[Array, tuple[Any, ...]]) -> T:
        return apart(step[0], lambda: function(*step[1]))

    results = lax.map(one, (jnp.arange(groups), jax.tree.map(split, args)))
    return jax.tree.map(lambda leaf: leaf.reshape(groups * size, *leaf.shape[2:])[:count], results)


def in_parts(function: Callable[..., T], lanes: int) -> Callable[..., T]:
    """`function`, which takes any enclosing `vmap` about `lanes` at a time. It has no gradient.

    An accelerator takes a thousand times as many.
    """
    wrapped = custom_vmap(function)

    @wrapped.def_vmap
    def _(size: int, batched: list[Any], *args: Any) -> tuple[T, Any]:
        axes = jax.tree.map(lambda has_axis: 0 if has_axis else None, tuple(batched))
        most = lanes if jax.default_backend() == "cpu" else 1024 * lanes
        if size <= most:
            results = in_parts(jax.vmap(function, axes), max(1, lanes // max(1, size)))(*args)
        else:
            results = map_groups(jax.vmap(function), jax.vmap(lambda *a: a, axes)(*args), most)
        return results, jax.tree.map(lambda _: True, results)

    return wrapped
