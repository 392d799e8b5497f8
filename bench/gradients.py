"""What derivatives and standard errors cost beside the fit: `python -m bench.gradients`."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxalpha as ja
from bench.timing import best_time, milliseconds, print_table


class Workload(NamedTuple):
    name: str
    family: ja.Family
    x: np.ndarray
    alpha: np.ndarray

    @property
    def title(self) -> str:
        return f"{self.name}, {len(self.x):,} × {self.x.shape[1]:,} × {len(self.alpha)}"


def workloads() -> Iterator[Workload]:
    rng = np.random.default_rng(0)

    def dirty(x: np.ndarray, shift: float = 6) -> np.ndarray:
        x[:, : x.shape[1] // 10] += shift
        return x

    def normal(*shape: int) -> np.ndarray:
        return dirty(rng.normal(size=shape))

    eight, several = np.linspace(1.05, 1.5, 8), ja.MultivariateNormal()
    yield Workload("Normal", ja.Normal(), normal(10_000, 100), eight)
    yield Workload("Normal, d = 5", several, normal(2_000, 200, 5), np.linspace(1.05, 1.25, 4))
    yield Workload("Normal, d = 30", several, normal(32, 1_000, 30), np.array([1.03, 1.05]))
    yield Workload("scan", ja.Student(std=1.0), normal(10_000, 100), np.linspace(1.2, 3, 16))
    yield Workload("Theorem 5", ja.MultivariateStudent(), normal(10_000, 200, 8), np.array([0.95]))
    yield Workload("Poisson", ja.Poisson(), dirty(rng.poisson(5, (10_000, 100)) * 1.0, 20), eight)


def gradient_row(work: Workload) -> list[str]:
    """The gradient is in the data, or in the weights where the data are counts."""
    x = jnp.asarray(work.x)
    weights = jnp.ones(x.shape) if work.family.support.integer else None

    def loss(x: Array, weights: Array | None) -> Array:
        model = ja.fit(work.family, x, work.alpha, weights=weights).model
        return sum((getattr(model, name) ** 2).sum() for name in work.family.free_fields)

    forward, backward = jax.jit(loss), jax.jit(jax.grad(loss, 0 if weights is None else 1))
    fit, gradient = best_time(lambda: forward(x, weights)), best_time(lambda: backward(x, weights))
    scratch = backward.lower(x, weights).compile().memory_analysis().temp_size_in_bytes
    times = map(milliseconds, (fit, gradient))
    return [work.title, *times, f"{gradient / fit:.2f}", f"{scratch / x.nbytes:.1f}"]


def inference_row(work: Workload) -> list[str]:
    _, family, x, alpha = work
    fit = ja.fit(family, x, alpha)
    calls = (
        lambda: ja.fit(family, x, alpha),
        lambda: ja.standard_errors(fit, x),
        lambda: ja.confidence_intervals(fit, x),
    )
    return [work.title, *(milliseconds(best_time(call)) for call in calls)]


def main() -> None:
    size = "datasets × n × α"
    with jax.enable_x64(True):
        header = [size, "jit(fit)", "jit(grad(fit))", "ratio", "scratch memory / data"]
        print_table(header, map(gradient_row, workloads()))
    header = [size, "fit", "standard_errors", "confidence_intervals"]
    print_table(header, map(inference_row, workloads()))


if __name__ == "__main__":
    main()
