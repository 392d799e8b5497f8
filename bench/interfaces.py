"""One job through each way of calling it, and every family and public function."""

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxalpha as ja
from bench.custom import Logistic
from bench.timing import best_time, milliseconds, once, print_table
from bench.workloads import HEADLINE, Workload, contaminated

MODELS = [
    ja.Normal(0.0, 1.0),
    ja.MultivariateNormal(np.zeros(4), np.eye(4)),
    ja.Student(0.0, 1.0, 1.25),
    ja.MultivariateStudent(np.zeros(4), np.eye(4), 1.25),
    ja.WignerSemicircle(0.0, 1.0),
    ja.WignerParabolic(0.0, 1.0),
    ja.LogNormal(0.0, 1.0),
    ja.Poisson(7.0),
    ja.Binomial(trials=20, prob=0.3),
    ja.Categorical(categories=3, probs=[0.3, 0.3, 0.4]),
    ja.Exponential(2.0),
    ja.Gamma(3.0, 1.0),
    ja.Beta(2.0, 5.0),
    ja.FinitePowerLaw([0.2] * 5, np.arange(5.0)[:, None], [-0.03], 1.5),
    Logistic(0.0, 1.0),
]


def timed(call: Callable[[], Any]) -> str:
    """A later call's time, and in brackets the first call's."""
    first = once(call)
    return f"{milliseconds(best_time(call, 2))} ({first:.1f} s)"


def interfaces(workload: Workload) -> Iterator[list[str]]:
    family, alphas, data = workload.family, workload.alphas, contaminated(workload.shape)

    def fit(x: Any, weights: Any = None) -> ja.Fit:
        return ja.fit(family, x, alphas, weights=weights)

    def loss(x: Any) -> jax.Array:
        return jnp.nansum(fit(x).model.mean)

    def row(dtype: str) -> list[str]:
        x = jnp.asarray(data, dtype)
        weights = jnp.asarray(np.arange(x.shape[1]) % 3 + 1, dtype)
        jitted, mapped, gradient = jax.jit(fit), jax.jit(jax.vmap(fit)), jax.jit(jax.grad(loss))
        calls = (
            lambda: fit(x),
            lambda: fit(x, weights),
            lambda: jitted(x),
            lambda: mapped(x),
            lambda: gradient(x),
        )
        return [workload.title, dtype, *map(timed, calls)]

    for dtype in ("float64", "float32"):
        with jax.enable_x64(dtype == "float64"):
            yield row(dtype)


FUNCTIONS: dict[str, Callable[[ja.Fit, np.ndarray], Any]] = {
    "standard errors": ja.standard_errors,
    "intervals": ja.confidence_intervals,
    "outliers": lambda fit, x: ja.outliers(fit.model, x),
    "weights": lambda fit, x: ja.observation_weights(fit.model, x, fit.alpha),
    "objective": lambda fit, x: ja.generalized_log_likelihood(fit.model, x, fit.alpha),
    "score": lambda fit, x: ja.weighted_score(fit.model, x, fit.alpha),
    "influence": lambda fit, x: ja.influence(fit.model, x, fit.alpha),
    "efficiency": lambda fit, _: ja.efficiency(fit.model, fit.alpha),
}


def functions(model: ja.Family) -> list[str]:
    family = model.replace(**dict.fromkeys(model.parameter_names))
    sample = functools.partial(model.sample, jax.random.key(0), (2_003, 149))
    cells, x = [timed(sample)], sample()
    cells.append(timed(lambda: ja.fit(family, x)))
    calls = (functools.partial(call, ja.fit(family, x), x) for call in FUNCTIONS.values())
    return [type(model).__name__, *cells, *map(timed, calls)]


def small_fits() -> Iterator[list[str]]:
    x, rows = contaminated((1, 100))[0], contaminated((1, 100, 3))[0]
    on_device, jitted = jnp.asarray(x), jax.jit(lambda x: ja.fit(ja.Normal(), x, 1.5))
    for title, call in {
        "Normal, NumPy": lambda: ja.fit(ja.Normal(), x, 1.5),
        "Normal, NumPy, default α": lambda: ja.fit(ja.Normal(), x),
        "Normal, JAX array": lambda: ja.fit(ja.Normal(), on_device, 1.5),
        "Normal, under `jit`": lambda: jitted(on_device),
        "scan, NumPy": lambda: ja.fit(ja.Student(std=1.0), x, 2.0),
        "multivariate Normal, d = 3, NumPy": lambda: ja.fit(ja.MultivariateNormal(), rows),
    }.items():
        first = once(call)
        yield [title, milliseconds(best_time(call, 200)), f"{first:.1f} s"]


def main() -> None:
    warnings.simplefilter("ignore", ja.FitWarning)
    print_table(["one fit, n = 100", "again", "first call"], small_fits())
    header = [
        "workload",
        "type",
        "JAX arrays",
        "with weights",
        "`jit`",
        "`jit(vmap)`",
        "`jit(grad)`",
    ]
    print_table(header, (row for workload in HEADLINE for row in interfaces(workload)))
    print_table(["2,003 × 149", "sample", "fit", *FUNCTIONS], map(functions, MODELS))


if __name__ == "__main__":
    main()
