"""Mapping over many datasets in tiles, so that memory stays bounded and a CPU's cache is used."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from jaxalpha.core.stepwise import map_groups

T = TypeVar("T")

_CPU_TILE_BYTES = 800_000
_CPU_MAX_TILE = 128
"""A tile runs as long as its slowest lane, so a wider one gains nothing on a CPU."""
_ACCELERATOR_TILE_BYTES = 1 << 30
_LANE_GROUP_BYTES = 1 << 25


def tile_size(bytes_each: int, wide: bool) -> int:
    """How many items to work on at once: a cache's worth, or a `wide` batch for an accelerator."""
    if wide:
        return max(1, _ACCELERATOR_TILE_BYTES // bytes_each)
    # A power of two fills whole vector registers.
    return 1 << max(1, min(_CPU_MAX_TILE, _CPU_TILE_BYTES // bytes_each)).bit_length() - 1


def map_tiles(function: Callable[..., T], args: tuple[Any, ...], size: int) -> T:
    """`vmap(function)(*args)`, about `size` items at a time. The function is traced once."""
    return map_groups(jax.vmap(function), args, size)


def map_lanes(function: Callable[..., T], args: tuple[Any, ...], bytes_each: int) -> T:
    """`vmap` over the fits of one dataset, in groups if the dataset is large."""
    return map_tiles(function, args, max(1, _LANE_GROUP_BYTES // bytes_each))
