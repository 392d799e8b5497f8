"""Running one stage of a chunk's work on every local device."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import Mesh, PartitionSpec

from jaxalpha.fitting.host import CPU_OPTIONS

T = TypeVar("T")


@functools.partial(jax.jit, static_argnums=(0, 3), compiler_options=CPU_OPTIONS)
def on_devices(stage: Callable[..., T], shared: tuple, own: tuple, static: tuple = ()) -> T:
    """`stage(*shared, *own, *static)`. The leaves of `own` and of the result are by device.

    Each stage is compiled by itself: one program for all of them takes a gigabyte to compile.
    """

    def on_device(shared: tuple, own: tuple) -> Any:
        result = stage(*shared, *jax.tree.map(lambda leaf: leaf[0], own), *static)
        return jax.tree.map(lambda leaf: leaf[None], result)

    return jax.shard_map(
        on_device,
        mesh=Mesh(jax.local_devices(), "chunks"),
        in_specs=(PartitionSpec(), PartitionSpec("chunks")),
        out_specs=PartitionSpec("chunks"),
        check_vma=False,  # A user's loop may start from a constant.
    )(shared, own)
