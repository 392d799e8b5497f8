"""`alpha="auto"` against the default α: accuracy, choices on large samples, coverage and cost.

A dataset has unit variances and correlation 0.5. A fraction of its points is replaced by a cluster
in a random direction. An error is the Mahalanobis length of the mean's error.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jaxalpha as ja
from bench.timing import best_time, milliseconds, print_table
from jaxalpha.fitting.auto import GRID

SEED = 271828
REPLICATIONS = 2000
"""For each contaminated cell at n = 100. Clean data get five times as many."""
FRACTIONS = (0.1, 0.2, 0.3)
SPREADS = (1.0, 0.05)
DISTANCES = {1: (4, 6, 10), 5: (6, 10, 20), 20: (12, 20, 40)}
CORRELATIONS = (0, 0.5, 0.95, 0.999)
RULES = {'"auto"': "auto", "default": None}

Shape = tuple[int, int, int]
"""Replications, n and d."""
Rows = Iterator[list[object]]


def root(d: int, correlation: float = 0.5) -> np.ndarray:
    """The Cholesky factor of the true covariance."""
    return np.linalg.cholesky((1 - correlation) * np.eye(d) + correlation)


def draw(
    rng: np.random.Generator,
    shape: Shape,
    fraction: float = 0.0,
    distance: float = 0.0,
    spread: float = 1.0,
    correlation: float = 0.5,
) -> np.ndarray:
    """Normal datasets, with a cluster of `spread` at a Mahalanobis `distance`."""
    replications, n, d = shape
    z = rng.standard_normal(shape)
    direction = rng.standard_normal((replications, 1, d))
    direction /= np.linalg.norm(direction, axis=-1, keepdims=True)
    count = round(fraction * n)
    z[:, :count] = distance * direction + spread * z[:, :count]
    return z @ root(d, correlation).T


def problem(x: np.ndarray) -> tuple[Any, np.ndarray]:
    """The Normal family for datasets `(..., n, d)`, and the data as it takes them."""
    return (ja.Normal(), x[..., 0]) if x.shape[-1] == 1 else (ja.MultivariateNormal(), x)


def mean_square(means: np.ndarray) -> float:
    """Of the Mahalanobis lengths of `(replications, d)` estimates of the true mean, 0."""
    return float((np.linalg.solve(root(means.shape[1]), means.T) ** 2).sum(axis=0).mean())


def mse(x: np.ndarray, alpha: str | None) -> float:
    """Of the fitted mean. A failed fit is not left out: the sample mean stands in for it."""
    mean = ja.fit(*problem(x), alpha).model.mean.reshape(len(x), -1)
    return mean_square(np.where(np.isnan(mean), x.mean(axis=1), mean))


def accuracy(rng: np.random.Generator, *shapes: Shape) -> Rows:
    for replications, n, d in shapes:
        clean = [draw(rng, (replications, n, d)) for _ in range(5)]
        worst = np.zeros((len(RULES), len(FRACTIONS)))
        for (column, fraction), *cluster in itertools.product(
            enumerate(FRACTIONS), DISTANCES[d], SPREADS
        ):
            x = draw(rng, (replications, n, d), fraction, *cluster)
            worst[:, column] = np.maximum(worst[:, column], [mse(x, a) for a in RULES.values()])
        best = sum(mean_square(x.mean(axis=1)) for x in clean)
        for (name, alpha), errors in zip(RULES.items(), np.sqrt(worst), strict=True):
            efficiency = best / sum(mse(x, alpha) for x in clean)
            yield [d, n, name, *(f"{value:.3f}" for value in (efficiency, *errors))]


def misses(rng: np.random.Generator) -> Rows:
    """How often "auto" succeeds at d = 5, yet flags less than half of the cluster."""
    for fraction, spread in itertools.product(FRACTIONS, SPREADS):

        def share(
            correlation: float, distance: float, f: float = fraction, s: float = spread
        ) -> str:
            x = draw(rng, (500, 100, 5), f, distance, s, correlation)
            fit = ja.fit(ja.MultivariateNormal(), x, "auto")
            flagged = ja.outliers(fit.model, x)[:, : round(100 * f)].mean(axis=1)
            return f"{np.mean(fit.ok & (flagged < 0.5)):.0%}"

        cells = (f"{share(c, 6)}, {share(c, 10)}" for c in CORRELATIONS)
        yield [f"{fraction:.0%}", f"{spread:g}", *cells]


def large_samples(rng: np.random.Generator, n: int = 20_000) -> Rows:
    z, chi2 = rng.standard_normal((n, 5)), functools.partial(rng.chisquare, size=(n, 1))
    samples = {
        "Normal": z,
        "t, 10 degrees of freedom": z / np.sqrt(chi2(10)),
        "t, 5 degrees of freedom": z / np.sqrt(chi2(5)),
        "log-normal, skewness 0.8": np.exp(z / 4),
        "Gamma, skewness 1": rng.gamma(4, size=z.shape),
        "uniform": rng.random(z.shape),
    }
    for name, x in samples.items():
        yield [name, *(f"{ja.fit(*problem(x[:, :d]), 'auto').alpha:.2f}" for d in (1, 5))]


def coverage(rng: np.random.Generator) -> Rows:
    for d, fraction in itertools.product((1, 5), (0.0, 0.1, 0.2)):
        family, x = problem(draw(rng, (REPLICATIONS, 100, d), fraction, DISTANCES[d][1]))
        truth = (0.0, 1.0) if d == 1 else (np.zeros(d), root(d) @ root(d).T)
        shares = []
        for alpha in RULES.values():
            low, high = ja.confidence_intervals(ja.fit(family, x, alpha), x)
            for name, value in zip(family.free_fields, truth, strict=True):
                shares.append(np.mean((getattr(low, name) < value) & (value < getattr(high, name))))
        yield [d, f"{fraction:.0%}", *(f"{share:.1%}" for share in shares)]


def cost(rng: np.random.Generator) -> Rows:
    for shape, top in (((10_000, 100, 1), 2.0), ((2_000, 200, 5), 1.5)):
        fit = functools.partial(ja.fit, *problem(draw(rng, shape, 0.1, 10.0)))
        own = 1 + max(GRID) * (fit().alpha[0] - 1)
        alphas = "auto", np.linspace(1, own, 8), np.linspace(1, top, 8)
        times = (best_time(functools.partial(fit, alpha), 9) for alpha in alphas)
        yield [" × ".join(f"{size:,}" for size in shape), *map(milliseconds, times)]


def main() -> None:
    rngs = iter(np.random.default_rng(SEED).spawn(6))
    header = ["d", "n", "α", "efficiency", *(f"worst RMSE at {f:.0%}" for f in FRACTIONS)]
    print_table(header, accuracy(next(rngs), (REPLICATIONS, 100, 1), (REPLICATIONS, 100, 5)))
    others = (1000, 20, 1), (400, 1000, 1), (500, 40, 5), (50, 400, 20)
    print_table(header, accuracy(next(rngs), *others))
    print_table(["20,000 points", "α at d = 1", "α at d = 5"], large_samples(next(rngs)))
    fields = [f"{name}, {rule}" for rule in RULES for name in ("mean", "scale")]
    print_table(["d", "outliers", *fields], coverage(next(rngs)))
    grids = "eight α over its range", "eight α from 1 to 2, or to 1.5 at d = 5"
    print_table(["datasets × n × d", '"auto"', *grids], cost(next(rngs)))
    header = ["cluster", "spread", *(f"correlation {c:g}" for c in CORRELATIONS)]
    print_table(header, misses(next(rngs)))


if __name__ == "__main__":
    main()
