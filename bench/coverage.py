"""How often 95% intervals cover the truth: `python -m bench.coverage [WORD ...]`.

Words keep only the rows whose names hold one of them.
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import optimize, stats

import jaxalpha as ja
from bench.timing import print_table

SIZES = (20, 50, 400)
REPLICATIONS = 4_000


class Logistic(ja.Family):
    loc: ja.Parameter = ja.parameter(ja.real)
    scale: ja.Parameter = ja.parameter(ja.positive)

    def log_prob(self, x: jax.Array) -> jax.Array:
        return jax.scipy.stats.logistic.logpdf(x, self.loc, self.scale)


class Laplace(Logistic):
    def log_prob(self, x: jax.Array) -> jax.Array:
        return jax.scipy.stats.laplace.logpdf(x, self.loc, self.scale)


class Case(NamedTuple):
    name: str
    truth: ja.Family
    """What the estimator tends to. Its estimable fields are left free, but for those in `fixed`."""
    alpha: float | None = None
    source: ja.Family | None = None
    """The law of the data, if it is not `truth`."""
    fixed: tuple[str, ...] = ()


def compact_variance(order: float, d: int) -> float:
    """The variance of standard Normal data inside the support of the Student that it defines."""
    radius2, chi2 = d + 2 * order / (order - 1), stats.chi2.cdf
    return optimize.brentq(lambda v: chi2(radius2 * v, d + 2) / chi2(radius2 * v, d) - v, 0.01, 1.1)


def cases() -> Iterator[Case]:
    normal, zero, cov = ja.Normal(0.0, 1.0), np.zeros(5), 0.5 + 0.5 * np.eye(5)
    several = ja.MultivariateNormal(zero, cov)
    yield Case("Normal", normal)
    yield Case("Normal, α = 1", normal, 1.0)
    yield Case("MultivariateNormal, d = 5", several)
    yield Case("MultivariateNormal, d = 16", ja.MultivariateNormal(np.zeros(16), np.eye(16)))
    yield Case("LogNormal", ja.LogNormal(0.0, 1.0))
    yield Case("Exponential", ja.Exponential(2.0))
    yield Case("Gamma, shape 3", ja.Gamma(3.0, 2.0))
    yield Case("Beta(2, 5)", ja.Beta(2.0, 5.0))
    yield Case("Poisson, rate 4", ja.Poisson(4.0))
    yield Case("Binomial(10, 0.3)", ja.Binomial(trials=10, prob=0.3))
    yield Case("Categorical", ja.Categorical(probs=[0.2, 0.3, 0.5]))
    law = ja.FinitePowerLaw([0.2] * 5, np.arange(5.0)[:, None], [-0.03], 2.0)
    yield Case("FinitePowerLaw, order 2", law)
    yield Case("Student, 5 df", ja.Student.from_df(5, mean=0.0, std=1.0))
    t_law = ja.MultivariateStudent.from_df(5, 5, mean=zero, cov=cov)
    yield Case("MultivariateStudent, 5 df, d = 5", t_law)
    yield Case("WignerParabolic", ja.WignerParabolic(0.0, 1.0))
    yield Case("WignerSemicircle", ja.WignerSemicircle(0.0, 1.0))
    yield Case("scan, α = 2, on Normal data", ja.Student(0.0, 1.0, 2.0), None, normal, ("std",))
    for order in (1.5, 2.0, 3.0):
        compact = ja.Student(0.0, compact_variance(order, 1) ** 0.5, order)
        yield Case(f"Student, order {order:g}, on Normal data", compact, None, normal)
    for order in (1.2, 2.0):
        compact = ja.MultivariateStudent(zero, compact_variance(order, 5) * cov, order)
        name = f"MultivariateStudent, order {order:g}, d = 5, on Normal data"
        yield Case(name, compact, None, several)
    yield Case("user's logistic", Logistic(0.0, 1.0))
    yield Case("user's Laplace", Laplace(0.0, 1.0))


def coverage(case: Case, n: int) -> dict[str, str]:
    """For each free field: the range over its entries, and the share that got no interval."""
    free = [name for name in case.truth.parameter_names if name not in case.fixed]
    x = (case.source or case.truth).sample(jax.random.key(n), (REPLICATIONS, max(SIZES)))
    present = np.arange(max(SIZES)) < n  # Every size then shares one compilation.
    fit = ja.fit(case.truth.replace(**dict.fromkeys(free)), x, case.alpha, weights=present)
    ends = ja.confidence_intervals(fit, x, weights=present)

    def cell(truth: Any, low: np.ndarray, high: np.ndarray) -> str:
        given = np.isfinite(low)
        rates = 100 * ((low < truth) & (truth < high)).sum(axis=0) / given.sum(axis=0)
        span = "–".join(dict.fromkeys(f"{rate:.1f}" for rate in (rates.min(), rates.max())))
        missing = 1 - given.mean()
        return f"{span} ({missing:.0%} none)" if missing >= 0.005 else span

    return {name: cell(*(getattr(m, name) for m in (case.truth, *ends))) for name in free}


def rows(words: list[str]) -> Iterator[list[str]]:
    for case in cases():
        if any(word in case.name for word in words or [""]):
            columns = [coverage(case, n) for n in SIZES]
            for i, name in enumerate(columns[0]):
                yield ["" if i else case.name, f"`{name}`", *(cells[name] for cells in columns)]


def main() -> None:
    warnings.simplefilter("ignore", ja.FitWarning)
    print_table(["model", "field", *(f"n = {n}" for n in SIZES)], rows(sys.argv[1:]))


if __name__ == "__main__":
    main()
