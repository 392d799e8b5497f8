"""Control flow that stays cheap under `vmap`.

A lane is one dataset at one α. Under `vmap`, `lax.cond` runs both branches for every lane; the
functions here skip a branch that no lane needs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

T = TypeVar("T")


@custom_vmap
def any_lane(flag: Array) -> Array:
    """Whether `flag` holds in any lane of any enclosing `vmap`."""
    return jnp.any(flag)


@any_lane.def_vmap
def _(size: int, batched: list[bool], flag: Array) -> tuple[Array, bool]:
    return any_lane(flag), False


def columnwise(function: Callable[..., T]) -> Callable[..., T]:
    """Let a function of matrices `(n, lanes)` be called on vectors `(n,)` under any `vmap`.

    With the lanes in the last axis, a CPU treats a vector register of them in each instruction.
    """

    @custom_vmap
    def on_rows(*arrays: Array) -> T:
        *batch, n = arrays[0].shape
        columns = function(*(array.reshape(-1, n).T for array in arrays))
        return jax.tree.map(lambda column: column.T.reshape(*batch, len(column)), columns)

    @on_rows.def_vmap
    def _(size: int, batched: list[bool], *arrays: Array) -> tuple[T, Any]:
        shape = max((array.shape for array in arrays), key=len)
        results = on_rows(*(jnp.broadcast_to(array, shape) for array in arrays))
        return results, jax.tree.map(lambda _: True, results)

    return on_rows


def select(flag: ArrayLike, chosen: T, otherwise: T) -> T:
    """`where` over two pytrees. `flag` lines up with the leading axes of the leaves."""

    def pick(a: Array, b: Array) -> Array:
        spare = max(jnp.ndim(a), jnp.ndim(b)) - jnp.ndim(flag)
        return jnp.where(jnp.reshape(flag, jnp.shape(flag) + (1,) * spare), a, b)

    return jax.tree.map(pick, chosen, otherwise)


def varying(tree: T) -> T:
    """Mark a loop's first state as differing between devices, as `shard_map` requires."""
    axes = frozenset(jax.sharding.get_abstract_mesh().manual_axes)

    def mark(leaf: Array) -> Array:
        return lax.pcast(leaf, tuple(axes - jax.typeof(leaf).mat.varying), to="varying")

    return jax.tree.map(mark, tree) if axes else tree


def unchecked(function: Callable[..., T], *args: Array) -> T:
    """`function(*args)`, for another library's loop whose first state is not marked `varying`."""
    if not jax.typeof(args[0]).mat.varying:
        return function(*args)

    def unmarked() -> T:
        return function(*(1 * arg for arg in args))  # Here no result carries the mark.

    whole = jax.sharding.PartitionSpec()
    return varying(jax.shard_map(unmarked, in_specs=(), out_specs=whole, check_vma=False)())


def blank(compute: Callable[[], T]) -> T:
    """Zeros in the form of what `compute` returns. Pass a jitted function to trace it once."""
    return jax.tree.map(jnp.zeros_like, jax.eval_shape(compute))


def when(flag: Array, compute: Callable[[], T], otherwise: T | None = None) -> T:
    """`compute()` where `flag` holds, else `otherwise` (or zeros). It runs only if needed."""
    compute = jax.jit(compute)
    fallback = blank(compute) if otherwise is None else otherwise
    return lax.cond(
        any_lane(flag),
        lambda: varying(select(flag, compute(), fallback)),
        lambda: varying(fallback),
    )


def either(flag: Array, compute: Callable[[], T], otherwise: Callable[[], T]) -> T:
    """`lax.cond` that runs only the branches that some lane takes."""
    return when(~flag, otherwise, when(flag, compute))


def broadcast_map(function: Callable[..., T], args: Sequence[Any], ranks: Sequence[Any]) -> T:
    """Map `function` over the batch axes of `args`, which broadcast as in NumPy.

    `ranks` mirrors `args`, and counts the trailing axes of each leaf that are not batch axes.
    Nothing is copied along an axis that it is broadcast over.
    """
    tree: Any
    leaves, tree = jax.tree.flatten(tuple(args))
    kept = tree.flatten_up_to(tuple(ranks))
    batches = [jnp.shape(a)[: jnp.ndim(a) - rank] for a, rank in zip(leaves, kept, strict=True)]
    try:
        batch = jnp.broadcast_shapes(*batches)
    except ValueError:
        shapes = " and ".join(map(str, dict.fromkeys(filter(None, batches))))
        raise ValueError(f"The batch shapes {shapes} do not broadcast.") from None

    def mapped(*leaves: Array) -> T:
        return function(*tree.unflatten(leaves))

    def over_axis(inner: Callable[..., T], axis: int) -> Callable[..., T]:
        axes = [0 if len(b) >= axis and b[-axis] == batch[-axis] else None for b in batches]
        ones = [len(b) >= axis and a is None for b, a in zip(batches, axes, strict=True)]
        return lambda *leaves: jax.vmap(inner, axes)(
            *(leaf[0] if one else leaf for leaf, one in zip(leaves, ones, strict=True))
        )

    return functools.reduce(over_axis, range(1, len(batch) + 1), mapped)(*leaves)
