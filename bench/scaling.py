"""Time and memory at ten times the size, the cost of a bad dataset, and the machine's limits."""

import multiprocessing
import resource
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np

import jaxalpha as ja
from bench.timing import best_time, milliseconds, print_table
from bench.workloads import EXTREME, HEADLINE, contaminated
from jaxalpha.fitting.host import CPU_OPTIONS, core_count

_MEGABYTES = 1e-6 if sys.platform == "darwin" else 1024e-6


def time_and_memory(
    family: ja.Family, shape: tuple[int, ...], alphas: np.ndarray
) -> tuple[float, float]:
    """Seconds, and the process's peak memory in megabytes. Run it in a process of its own."""
    warnings.simplefilter("ignore", ja.FitWarning)
    x = np.empty(shape)
    for part in np.array_split(x, 20, axis=int(shape[0] < 20)):
        part[...] = contaminated(part.shape, seed=part.ctypes.data - x.ctypes.data)
    seconds = best_time(lambda: ja.fit(family, x, alphas), 2)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MEGABYTES - x.nbytes / 1e6


def growth() -> Iterator[list[str]]:
    context = multiprocessing.get_context("spawn")
    for workload in HEADLINE + EXTREME:
        datasets, n, *event = workload.shape
        grown, larger = (
            ("n", (datasets, 10 * n)) if datasets < 100 else ("datasets", (10 * datasets, n))
        )
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            (time, memory), (time_10, memory_10) = (
                pool.submit(time_and_memory, workload.family, shape, workload.alphas).result()
                for shape in (workload.shape, (*larger, *event))
            )
        yield [
            workload.title,
            grown,
            f"{time_10 / time:.1f}×",
            f"{memory:,.0f} MB",
            f"{memory_10:,.0f} MB",
        ]


def bad_datasets() -> Iterator[list[str]]:
    for workload in HEADLINE[:3]:
        x = contaminated(workload.shape)
        n, clean = x.shape[1], x[7].copy()
        spread = np.logspace(0, 300, n).reshape(n, *[1] * (x.ndim - 2))
        times = []
        for bad in (clean, clean * np.nan, (clean / 3).round(), clean * spread):
            x[7] = bad
            times.append(best_time(lambda w=workload, x=x: ja.fit(w.family, x, w.alphas), 7))
        yield [workload.title, *(f"{time / times[0] - 1:+.0%}" for time in times[1:])]


def limits() -> Iterator[list[str]]:
    """The time that the exponentials alone, or one reading of the data, would take on all cores."""
    cores, block, rounds = core_count(), np.linspace(-3, 0, 16_384), 500

    @jax.jit(compiler_options=CPU_OPTIONS)
    def exponentials(x: jax.Array) -> jax.Array:
        return jax.lax.fori_loop(0, rounds, lambda _, x: jnp.exp(-x), x)

    def work(_: int) -> np.ndarray:
        with jax.enable_x64(True):
            return np.asarray(exponentials(block))

    with ThreadPoolExecutor(cores) as pool:
        per_exp = best_time(lambda: list(pool.map(work, range(cores)))) / (
            cores * rounds * block.size
        )
        memory = np.array_split(np.ones(40_000_000), cores)
        per_byte = best_time(lambda: list(pool.map(np.max, memory))) / 320e6
    print(
        f"\nexp: {1e-9 / per_exp:.1f} billion a second. Reading: {1e-9 / per_byte:.0f} GB a second."
    )

    for workload in HEADLINE:
        x = contaminated(workload.shape)
        seconds = best_time(lambda w=workload, x=x: ja.fit(w.family, x, w.alphas))
        passes = ja.fit(workload.family, x, workload.alphas).steps.sum() * x.shape[1]
        bound, limit = max((per_exp * passes, "exp"), (per_byte * x.nbytes, "reading"))
        yield [workload.title, limit, milliseconds(bound), f"{seconds / bound:.1f}×"]


def main() -> None:
    warnings.simplefilter("ignore", ja.FitWarning)
    # First, since a child process inherits its parent's peak memory.
    print_table(["workload", "10 × the", "time", "memory beside x", "at 10 ×"], growth())
    print_table(["workload", "limit", "time at the limit", "jaxalpha takes"], list(limits()))
    print_table(["one dataset of", "NaN", "mostly ties", "300 orders of magnitude"], bad_datasets())


if __name__ == "__main__":
    main()
