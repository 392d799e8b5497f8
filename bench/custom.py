"""Users' own families, and Students whose order is not α, against a loop of SciPy's optimiser.

SciPy gets the same objective in plain NumPy and starts at the truth. It integrates by `quad`, or
sums, only where the family too has no closed form.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import stats
from jax.scipy.special import betaln
from scipy import integrate, optimize, special

import jaxalpha as ja
from bench.timing import best_time, once, print_table

N, ALPHA, BATCH, LOOPED = 100, 1.3, 1000, 20


class Logistic(ja.Family):
    loc: ja.Parameter = ja.parameter(ja.real)
    scale: ja.Parameter = ja.parameter(ja.positive)

    def log_prob(self, x: jax.Array) -> jax.Array:
        return stats.logistic.logpdf(x, self.loc, self.scale)


class LogisticWithIntegral(Logistic):
    def log_power_integral(self, alpha: jax.Array) -> jax.Array:
        return betaln(alpha, alpha) - (alpha - 1) * jnp.log(self.scale)


class Weibull(ja.Family):
    shape: ja.Parameter = ja.parameter(ja.positive)
    scale: ja.Parameter = ja.parameter(ja.positive)
    support = ja.positive

    def log_prob(self, x: jax.Array) -> jax.Array:
        power = self.shape * jnp.log(x / self.scale)
        return jnp.log(self.shape / x) + power - jnp.exp(power)


class NegativeBinomial(ja.Family):
    size: ja.Parameter = ja.parameter(ja.positive)
    prob: ja.Parameter = ja.parameter(ja.unit_interval)
    support = ja.counts

    def log_prob(self, x: jax.Array) -> jax.Array:
        return stats.nbinom.logpmf(x, self.size, self.prob)


class InverseGaussian(ja.ExponentialFamily):
    """Without its normaliser."""

    mean: ja.Parameter = ja.parameter(ja.positive)
    shape: ja.Parameter = ja.parameter(ja.positive)
    support = ja.positive

    def log_base(self, x: jax.Array) -> jax.Array:
        return -1.5 * jnp.log(x)

    def statistic(self, x: jax.Array) -> jax.Array:
        return jnp.stack([x, 1 / x])

    def coefficients(self) -> jax.Array:
        return -self.shape / 2 * jnp.stack([self.mean**-2, 1.0])


class Lomax(ja.PowerLawFamily):
    """Of a fixed order, and without its normaliser."""

    scale: ja.Parameter = ja.parameter(ja.positive)
    support = ja.nonnegative
    order = 0.8

    def statistic(self, x: jax.Array) -> jax.Array:
        return jnp.stack([x])

    def coefficients(self) -> jax.Array:
        return jnp.stack([1 / self.scale])


class Law(NamedTuple):
    title: str
    truth: ja.Family
    family: ja.Family
    log_prob: Callable[..., np.ndarray]
    """Of the points and the fields."""
    log_integral: Callable[..., float]
    """Of the fields."""


def logistic(x: np.ndarray, loc: float, scale: float) -> np.ndarray:
    z = abs(x - loc) / scale
    return -z - 2 * np.log1p(np.exp(-z)) - np.log(scale)


def weibull(x: np.ndarray, shape: float, scale: float) -> np.ndarray:
    return np.log(shape / scale) + (shape - 1) * np.log(x / scale) - (x / scale) ** shape


def negative_binomial(x: np.ndarray, size: float, prob: float) -> np.ndarray:
    ways = special.gammaln(x + size) - special.gammaln(x + 1) - special.gammaln(size)
    return ways + size * np.log(prob) + x * np.log1p(-prob)


def inverse_gaussian(x: np.ndarray, mean: float, shape: float) -> np.ndarray:
    return np.log(shape / (2 * np.pi * x**3)) / 2 - shape * (x - mean) ** 2 / (2 * mean**2 * x)


def lomax(x: np.ndarray, scale: float) -> np.ndarray:
    return np.log(4 / scale) - 5 * np.log1p(x / scale)


def t4(x: np.ndarray, mean: float, std: float) -> np.ndarray:
    return np.log(0.375 * 2**0.5 / std) - 2.5 * np.log1p(((x - mean) / std) ** 2 / 2)


def by_quad(log_prob: Callable[..., np.ndarray], low: float) -> Callable[..., float]:
    def log_integral(*fields: float) -> float:
        return np.log(
            integrate.quad(lambda x: np.exp(ALPHA * log_prob(x, *fields)), low, np.inf)[0]
        )

    return log_integral


def laws() -> list[Law]:
    def logistic_integral(loc: float, scale: float) -> float:
        return special.betaln(ALPHA, ALPHA) - (ALPHA - 1) * np.log(scale)

    def t4_integral(mean: float, std: float) -> float:
        width = np.log(2**0.5 * std) + special.betaln(0.5, 2.5 * ALPHA - 0.5)
        return ALPHA * t4(mean, mean, std) + width

    def summed(*fields: float) -> float:
        return np.log(np.exp(ALPHA * negative_binomial(np.arange(300.0), *fields)).sum())

    student, closed = ja.Student.from_df, LogisticWithIntegral
    return [
        Law("Logistic", Logistic(0, 1), Logistic(), logistic, by_quad(logistic, -np.inf)),
        Law("Weibull", Weibull(2, 3), Weibull(), weibull, by_quad(weibull, 0)),
        Law(
            "inverse Gaussian, an `ExponentialFamily`",
            InverseGaussian(2, 5),
            InverseGaussian(),
            inverse_gaussian,
            by_quad(inverse_gaussian, 0),
        ),
        Law("Lomax, a `PowerLawFamily`", Lomax(3), Lomax(), lomax, by_quad(lomax, 0)),
        Law("Student, 4 df", student(4, mean=0, std=1), student(4), t4, t4_integral),
        Law("Logistic, closed integral", closed(0, 1), closed(), logistic, logistic_integral),
        Law(
            "negative binomial",
            NegativeBinomial(3, 0.3),
            NegativeBinomial(),
            negative_binomial,
            summed,
        ),
    ]


def by_scipy(law: Law, x: np.ndarray) -> np.ndarray:
    names = law.family.free_fields
    maps = {
        ja.real: (float, float),
        ja.positive: (np.log, np.exp),
        ja.unit_interval: (special.logit, special.expit),
    }
    to_line, from_line = zip(*(maps[law.family.domains[name]] for name in names), strict=True)

    def fields(z: np.ndarray) -> list[float]:
        return [back(value) for back, value in zip(from_line, z, strict=True)]

    def loss(z: np.ndarray) -> float:
        values = fields(z)
        mean_power = np.mean(np.exp((ALPHA - 1) * law.log_prob(x, *values)))
        return law.log_integral(*values) - ALPHA / (ALPHA - 1) * np.log(mean_power)

    start = [forth(getattr(law.truth, name)) for forth, name in zip(to_line, names, strict=True)]
    return np.array(fields(optimize.minimize(loss, start).x))


def row(law: Law) -> list[str]:
    x = law.truth.sample(jax.random.key(0), (BATCH, N))
    x[:, :5] = 150
    first = once(lambda: ja.fit(law.family, x, ALPHA))
    model = ja.fit(law.family, x, ALPHA).check().model
    ours = best_time(lambda: ja.fit(law.family, x, ALPHA)) / BATCH
    theirs = best_time(lambda: [by_scipy(law, row) for row in x[:LOOPED]], repeats=2) / LOOPED
    fields = np.column_stack([getattr(model, name) for name in law.family.free_fields])[:LOOPED]
    gap = np.abs(fields - [by_scipy(law, row) for row in x[:LOOPED]]) / np.maximum(1, fields)
    if not gap.max() < 2e-3:
        raise RuntimeError(f"{law.title} and SciPy disagree by {gap.max():.1e}.")
    times = f"{first:.1f} s", f"{1e6 * ours:,.0f} µs", f"{1e6 * theirs:,.0f} µs"
    return [law.title, *times, f"{theirs / ours:,.0f}×", f"{gap.max():.0e}"]


def main() -> None:
    print(f"Per fit, in a batch of {BATCH:,} × {N} points at α = {ALPHA}, with 5% outliers.")
    header = [
        "family",
        "first call",
        "jaxalpha",
        "scipy.optimize.minimize",
        "speed-up",
        "largest gap",
    ]
    print_table(header, map(row, laws()))


if __name__ == "__main__":
    main()
