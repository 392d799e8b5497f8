"""Concrete data: chunks of the batch, spread over threads.

On a CPU, XLA runs a loop over tiles on one core, and NumPy sorts faster than XLA does. Chunks
also bound the memory on the device, and let every large batch share one compiled function.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxalpha.core.arrays import concretely, is_traced
from jaxalpha.fitting.batch import Problem, Settings, datasets_per_tile, solve_batch
from jaxalpha.fitting.dataset import Outcome

A = TypeVar("A")
T = TypeVar("T")

_ALIGNMENT = 64
_CHUNK_BYTES = 8_000_000
_TILES_PER_CHUNK = (16, 8, 4, 2)

CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
"""For a top-level `jit` on a CPU. XLA leaves half of each AVX-512 register idle by default."""

_solve_chunk = jax.jit(solve_batch, static_argnums=1, compiler_options=CPU_OPTIONS)


def core_count() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Route(NamedTuple):
    """Where a call's arrays are worked on."""

    devices: tuple[jax.Device, ...]
    """Those that hold its concrete JAX arrays."""
    wide: bool
    """Whether they are accelerators."""
    on_host: bool
    """Whether the host feeds them in chunks: NumPy arrays, or concrete arrays on one CPU device."""

    @classmethod
    def of(cls, arguments: Any) -> "Route":
        leaves = jax.tree.leaves(arguments)
        arrays = [a for a in leaves if isinstance(a, jax.Array) and not is_traced(a)]
        devices = tuple({device for array in arrays for device in array.devices()})
        wide = (devices[0].platform if devices else jax.default_backend()) != "cpu"
        return cls(devices, wide, not (is_traced(leaves) or len(devices) > (0 if wide else 1)))


def solve_on_host(
    problem: Problem, settings: Settings, device: jax.Device | None = None
) -> Outcome:
    """`solve_batch` for NumPy leaves."""
    settings = settings._replace(ordered=problem.x.ndim == 2 and not settings.wide)

    own = threading.local()

    def solve(part: Problem) -> Outcome:
        if not settings.wide:
            # A thread awaits each chunk before it takes the next, so one buffer serves them all.
            if not hasattr(own, "buffer"):
                own.buffer = _aligned_like(part.x)
            part = _copied(part, own.buffer, settings.ordered)
        with concretely(part.x.dtype), jax.default_device(device):
            return _solve_chunk(part, settings)

    return map_chunks(solve, problem, datasets_per_tile(problem, settings), settings.wide)


def map_chunks(function: Callable[[A], T], arrays: A, tile: int, wide: bool) -> T:
    """Apply `function` to chunks of whole tiles along the first axis; join the results in NumPy.

    It is called from other threads, so it must enter `concretely` itself.
    """
    count = len(jax.tree.leaves(arrays)[0])
    if count <= tile:
        return jax.tree.map(np.asarray, function(arrays))
    # An accelerator takes one wide tile at a time, while a second thread copies the next.
    threads = 2 if wide else core_count()
    # Few sizes, so that batches share compiled code; the largest that keeps every thread busy.
    most = 0 if wide else _CHUNK_BYTES * count / sum(a.nbytes for a in jax.tree.leaves(arrays))
    sizes = [tile * tiles for tiles in _TILES_PER_CHUNK if tile * tiles <= min(most, count)]
    size = next((s for s in sizes if -count % (s * threads) <= count / 12), tile)

    def run(first: int) -> T:
        # The last chunk overlaps the one before it, so that all have the same shape.
        begin = min(first, count - size)
        result = function(jax.tree.map(lambda leaf: leaf[begin : begin + size], arrays))
        return jax.tree.map(lambda leaf: np.asarray(leaf)[first - begin :], result)

    pool = ThreadPoolExecutor(threads)
    try:
        parts = list(pool.map(run, range(0, count, size)))
    finally:
        pool.shutdown(cancel_futures=True)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def _aligned_like(x: Any) -> np.ndarray:
    """An empty array that JAX's CPU device can use without a copy of its own."""
    room = np.empty(x.nbytes + _ALIGNMENT, np.uint8)
    return np.ndarray(x.shape, x.dtype, room, offset=-room.ctypes.data % _ALIGNMENT)


def _copied(problem: Any, buffer: np.ndarray, ordered: bool) -> Problem:
    """The problem with its `x` in `buffer`, and sorted if asked."""
    x, weights = problem.x, problem.weights
    if ordered and weights is not None:
        # NaN sorts last, and a dataset with a NaN of its own fails whatever its order.
        order = np.argsort(np.where(weights == 0, np.nan, x))
        x, weights = (np.take_along_axis(array, order, 1) for array in (x, weights))
    buffer[...] = x
    if ordered and weights is None:
        buffer.sort()
    return problem._replace(x=buffer, weights=weights)
