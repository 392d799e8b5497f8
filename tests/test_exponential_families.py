"""The exponential families against SciPy, mpmath and their own estimating equations."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import jaxalpha as ja
from jaxalpha.core.special import log_peak, log_ratio
from tests.oracles import quiet_fit, small_fit

COUNTS = [0, 1, 1, 2, 2, 2, 3, 3, 4, 5, 2, 3, 25, 30]
WAITS = [0.1, 0.3, 0.4, 0.6, 0.8, 1.0, 1.3, 1.7, 2.2, 3.0, 25.0, 40.0]
SIZES = np.array([0.8, 1.2, 1.5, 1.9, 2.1, 2.4, 2.7, 3.0, 3.3, 3.8, 4.4, 5.1, 6.3, 30.0, 45.0])
SHARES = np.array([0.10, 0.14, 0.17, 0.19, 0.20, 0.22, 0.25, 0.31, 0.36, 0.999])
ALPHAS = np.array([0.9, 1, 1.1, 2])


def typical(law, n=60):
    """A sample without noise."""
    return law.ppf((np.arange(n) + 0.5) / n)


def weighted_mean(values, log_p, alpha):
    return np.asarray(values) @ special.softmax((alpha - 1) * log_p)


# Computed with mpmath at 40 digits, at α = 1, 1.1, 1.5 and 2.
@pytest.mark.parametrize(
    ("family", "x", "expected"),
    [
        (
            ja.Poisson(),
            COUNTS,
            {
                "rate": [5.928571428571, 2.431413804216, 2.434763300434, 2.488249424073],
                "L": [-6.003803013272, -3.345737650359, -2.079044931800, -1.865215838954],
            },
        ),
        (
            ja.Exponential(),
            WAITS,
            {
                "rate": [0.157068062827, 0.245330847686, 0.747382447338, 0.669694849260],
                "L": [-2.851076046384, -2.630096930146, -1.564244014363, -1.309739348161],
            },
        ),
        (
            ja.Gamma(),
            SIZES,
            {
                "shape": [0.811329515035, 0.971028249242, 3.184469648563, 3.034967131197],
                "rate": [0.107224164983, 0.154042293574, 1.060048085328, 1.004735720830],
                "L": [-3.008229910959, -2.889728980811, -2.121817748016, -1.926400679830],
            },
        ),
    ],
)
def test_reference_values(family, x, expected):
    fit = small_fit(family, x, [1, 1.1, 1.5, 2])
    for name, values in expected.items():
        assert_allclose(fit.objective if name == "L" else getattr(fit.model, name), values, 1e-9)


@pytest.mark.parametrize(
    ("x", "rate"),
    [
        ([2, 3, 3, 4, 1e9], 3.154356),
        ([2, 3, 3, 4, 1e300], 3.154356),
        ([970, 990, 1000, 1020, 1040], 1003.5771),
    ],
)
def test_poisson_sums_follow_the_model(x, rate):
    assert small_fit(ja.Poisson(), x, 1.5).model.rate == pytest.approx(rate, rel=2e-7)


@settings(max_examples=40)
@given(st.floats(-1, 5), st.floats(0.05, 8), st.integers(0, 1000), st.booleans())
def test_counts_solve_equation_4_by_brute_force(log_mean, alpha, seed, is_binomial):
    mean, rng = 10**log_mean, np.random.default_rng(seed)
    trials = int(mean * rng.choice([1.1, 2, 1000])) + 1
    family, law = (ja.Poisson(), stats.poisson)
    if is_binomial:
        family, law = ja.Binomial(trials), lambda m: stats.binom(trials, m / trials)
    x = np.append(law(mean).rvs(60, random_state=rng), [np.floor(mean), np.floor(mean) + 1])
    fit = small_fit(family, x, alpha)
    found = law(fit.model.mean_parameters()[0])
    counts = np.arange(1.5 * mean + 3000)
    escort = special.softmax(alpha * found.logpmf(counts)) @ counts
    assert abs(weighted_mean(x, found.logpmf(x), alpha) - escort) < 1e-7 * found.std()


def test_a_huge_count_below_alpha_one_balances_the_smallest():
    x = np.array([2, 3, 3, 4, 1e9])
    rate = small_fit(ja.Poisson(), x, 0.5).model.rate
    # The weighted mean swings by 1e8 times any change in the rate, so bracket the root.
    above, below = (
        weighted_mean(x, stats.poisson.logpmf(x, rate * f), 0.5) for f in (1 - 1e-11, 1 + 1e-11)
    )
    assert above > rate > below


def test_a_rare_event_keeps_its_relative_accuracy():
    fit = small_fit(ja.Poisson(), [0, 1], [1, 1.5, 2, 3], weights=[1e12, 1])
    assert_allclose(fit.model.rate, 1e-12, rtol=1e-8)


@pytest.mark.parametrize(
    ("family", "fixed"),
    [(ja.Gamma(), {}), (ja.Gamma(rate=1.2), {"fscale": 1 / 1.2}), (ja.Gamma(shape=3.0), {"f0": 3})],
)
def test_gamma_solves_its_free_equations(family, fixed):
    model = small_fit(family, SIZES, ALPHAS).model
    shape, _, scale = stats.gamma.fit(SIZES, floc=0, **fixed)
    assert_allclose([model.shape[1], model.rate[1]], [shape, 1 / scale], rtol=1e-4)
    for k, rate, alpha in zip(model.shape, model.rate, ALPHAS, strict=True):
        log_p, escort = stats.gamma.logpdf(SIZES, k, scale=1 / rate), alpha * (k - 1) + 1
        gaps = {
            "shape": weighted_mean(np.log(alpha * rate * SIZES), log_p, alpha)
            - special.psi(escort),
            "rate": weighted_mean(alpha * rate * SIZES, log_p, alpha) - escort,
        }
        assert_allclose([gaps[name] for name in family.free_fields], 0, atol=1e-8)


@pytest.mark.parametrize(("family", "fixed"), [(ja.Beta(), {}), (ja.Beta(a=4.0), {"fa": 4})])
def test_beta_solves_its_free_equations(family, fixed):
    model = small_fit(family, SHARES, ALPHAS).model
    expected = stats.beta.fit(SHARES, floc=0, fscale=1, **fixed)[:2]
    assert_allclose([model.a[1], model.b[1]], expected, rtol=1e-6)
    for *shapes, alpha in zip(model.a, model.b, ALPHAS, strict=True):
        escort = alpha * (np.array(shapes) - 1) + 1
        means = weighted_mean(
            np.log([SHARES, 1 - SHARES]), stats.beta.logpdf(SHARES, *shapes), alpha
        )
        gaps = dict(zip("ab", means - special.psi(escort) + special.psi(escort.sum()), strict=True))
        assert_allclose([gaps[name] for name in family.free_fields], 0, atol=1e-8)


def test_log_normal_is_the_normal_of_the_logarithms():
    ours, normal = (
        small_fit(ja.LogNormal(), SIZES, ALPHAS),
        small_fit(ja.Normal(), np.log(SIZES), ALPHAS),
    )
    assert_allclose(
        [ours.model.log_mean, ours.model.log_std], [normal.model.mean, normal.model.std]
    )
    assert_allclose(ours.objective, normal.objective)
    assert_allclose(
        ja.observation_weights(ours.model, SIZES, ALPHAS),
        ja.observation_weights(normal.model, np.log(SIZES), ALPHAS),
    )


def test_categorical_gives_the_frequencies_at_every_alpha():
    fit = small_fit(ja.Categorical(3), [0, 1, 2, 1], ALPHAS, weights=[1, 2, 3, 4])
    assert_allclose(fit.model.probs, np.tile([0.1, 0.6, 0.3], (4, 1)))


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("family", [ja.Exponential(), ja.Gamma()])
def test_units_and_a_huge_outlier_change_nothing(family, unit):
    plain = small_fit(family, SIZES, ALPHAS).model
    assert_allclose(small_fit(family, SIZES * unit, ALPHAS).model.rate * unit, plain.rate, 1e-9)
    spoiled = small_fit(family, [*SIZES * unit, 1e300], 2.0).model
    assert spoiled.rate * unit == pytest.approx(plain.rate[-1], rel=1e-9)


@pytest.mark.parametrize("shape", [1e4, 1e10])
def test_a_narrow_gamma_is_a_normal(shape):
    z = typical(stats.norm())
    model = small_fit(ja.Gamma(), shape + np.sqrt(shape) * z, ALPHAS).model
    std = small_fit(ja.Normal(), z, ALPHAS).model.std
    assert_allclose(shape / model.shape, std**2, rtol=10 / shape + 1e-8)


@pytest.mark.parametrize(
    ("family", "x"), [(ja.Poisson(), COUNTS), (ja.Gamma(), SIZES), (ja.Beta(), SHARES)]
)
def test_nothing_jumps_at_alpha_one(family, x):
    fit = small_fit(family, x, [1 - 1e-9, 1, 1 + 1e-9])
    for values in (*fit.model.arrays.values(), fit.objective):
        assert_allclose(values, values[1], rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "x", "alpha", "status"),
    [
        (ja.Poisson(), [0, 0, 0], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Poisson(), [0, 0, 0, 0, 1000], 1.5, ja.Status.NO_SOLUTION),
        (ja.Binomial(5), [0, 0, 0], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Binomial(5), [5, 5, 5], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Binomial(50), [50, 50, 50, 50, 0], 1.5, ja.Status.NO_SOLUTION),
        (ja.Categorical(3), [0, 2, 2], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Exponential(), [0, 0], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Gamma(), [2, 2, 2], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Beta(), [0.3, 0.3], ALPHAS, ja.Status.NO_SOLUTION),
        (ja.Exponential(), [0] * 7 + [1, 2, 3], 1.5, ja.Status.TIED),
        (ja.Gamma(), [2] * 7 + [3.1, 0.4, 9], 1.5, ja.Status.TIED),
        (ja.Gamma(), typical(stats.gamma(0.2)), 1.5, ja.Status.INVALID_ALPHA),
        (ja.Gamma(shape=0.2), typical(stats.gamma(0.2)), 1.5, ja.Status.INVALID_ALPHA),
        (ja.Beta(), typical(stats.beta(3, 0.2)), 1.5, ja.Status.INVALID_ALPHA),
        (ja.Gamma(), [1e-30, *typical(stats.gamma(0.5))], 1.25, ja.Status.COLLAPSED),
        (ja.Gamma(shape=0.5), [1e-30, *typical(stats.gamma(0.5))], 1.25, ja.Status.COLLAPSED),
        (ja.Gamma(rate=1.0), [1e-30, *typical(stats.gamma(0.5))], 1.25, ja.Status.COLLAPSED),
        (ja.Beta(), [1e-30, *typical(stats.beta(0.5, 40))], 1.25, ja.Status.COLLAPSED),
        (ja.Poisson(), [1, 2.5], 1.5, ja.Status.OUTSIDE_SUPPORT),
        (ja.Binomial(5), [1, 6], 1.5, ja.Status.OUTSIDE_SUPPORT),
        (ja.Categorical(3), [0, 1, 2, 3], 1.5, ja.Status.OUTSIDE_SUPPORT),
        (ja.Gamma(), [0, 1, 2], 1.5, ja.Status.OUTSIDE_SUPPORT),
        (ja.Beta(), [0.2, 0.5, 1], 1.5, ja.Status.OUTSIDE_SUPPORT),
        (ja.LogNormal(), [-1, 1, 2], 1.5, ja.Status.OUTSIDE_SUPPORT),
    ],
)
def test_failures_are_named(family, x, alpha, status):
    assert_array_equal(small_fit(family, x, alpha).status, status)


def test_a_small_shape_lowers_the_default_alpha_and_is_not_retried():
    x = np.stack([typical(stats.gamma(shape), 20_000) for shape in (0.2, 0.5, 0.5, 3)])
    x[2, 0] = 1e-300
    fit = quiet_fit(ja.Gamma(), x)
    assert_allclose(fit.alpha - 1, [0.2 / 3.2, 0.25, 0.25, 0.472], rtol=0.05)
    assert_allclose(fit.model.shape, [0.2, 0.5, np.nan, 3], rtol=0.01)
    assert fit.status[2] == ja.Status.COLLAPSED


def test_a_float32_gamma_is_accurate_or_out_of_range():
    x = np.stack([typical(stats.gamma(k, scale=3 / k)) for k in (1e4, 1e7, 1e10, 1e12)])
    x = x.astype(np.float32)
    fit = quiet_fit(ja.Gamma(), jnp.asarray(x), 1.0)
    assert fit.status.tolist() == [ja.Status.OK] * 2 + [ja.Status.OUT_OF_RANGE] * 2
    shapes = [stats.gamma.fit(row, floc=0)[0] for row in x[:2].astype(float)]
    assert_allclose(fit.model.shape[:2], shapes, rtol=5e-4)


def test_a_fixed_shape_may_be_of_any_size():
    x = 3 + 3e-14 * typical(stats.norm())
    assert_allclose(small_fit(ja.Gamma(shape=1e28), x, ALPHAS).model.rate, 1e28 / 3, rtol=2e-15)


def test_float32_counts_keep_their_digits():
    x = np.stack([typical(stats.poisson(rate)) for rate in (0.1, 26, 1e4, 1e8)]).astype(np.float32)
    x[:, 0] = 1e30
    rates = ja.fit(ja.Poisson(), jnp.asarray(x), 1.5).model.rate
    assert rates.dtype == np.float32
    assert_allclose(rates, [small_fit(ja.Poisson(), row, 1.5).model.rate for row in x], rtol=2e-5)
    draws = np.array(ja.Poisson(jnp.float32(1e8)).sample(jax.random.key(0), 20_000), float)
    assert stats.kstest(draws, stats.norm(1e8, 1e4).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (ja.Exponential(2.0), stats.expon(scale=0.5)),
        (ja.LogNormal(1.0, 2.0), stats.lognorm(2, scale=np.e)),
        (ja.Gamma(0.2, 3.0), stats.gamma(0.2, scale=1 / 3)),
        (ja.Poisson(1e8), stats.poisson(1e8)),
    ],
)
def test_outliers_lie_beyond_the_tail_quantiles(model, law):
    low, high = law.ppf([0.0125, 0.9875])
    below, above = (
        ([low - 1, low], [high, high + 1])
        if model.support.integer
        else np.outer([low, high], [0.999, 1.001])
    )
    flags = ja.outliers(model, [-1, *below, *above, 1e300])
    assert flags.tolist() == [True, True, False, False, True, True]


def test_rare_categories_are_outliers():
    model = ja.Categorical(probs=[0.02, 0.5, 0.004, 0.456, 0.02, 0])
    assert np.flatnonzero(ja.outliers(model, np.arange(7))).tolist() == [2, 5, 6]


MODELS = [
    ja.Normal([3.0, -1], [0.5, 2]),
    ja.MultivariateNormal([1.0, -2, 0.5], [[2, 0.6, 0.1], [0.6, 1, -0.3], [0.1, -0.3, 3]]),
    ja.LogNormal(0.3, 0.7),
    ja.Exponential([0.1, 40]),
    ja.Gamma([0.02, 3, 1e4], [1e-3, 2, 1e5]),
    ja.Beta([0.05, 2, 1e4], [0.3, 700, 2e4]),
    ja.Poisson([0.1, 1e8]),
    ja.Binomial([3, 1000], 0.2),
    ja.Categorical(probs=[[0.2, 0.5, 0.3], [0.9, 0.05, 0.05]]),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_parameters_convert_both_ways(model, x64):
    cls, constants = type(model), {"trials": model.trials} if hasattr(model, "trials") else {}
    theta, mean = model.natural_parameters(), model.mean_parameters()
    for back in (
        cls.from_natural_parameters(theta, **constants),
        cls.from_mean_parameters(mean, **constants),
    ):
        for name, value in model.arrays.items():
            assert_allclose(getattr(back, name), value, rtol=1e-8)

    # The pieces make up the density, and the mean is the gradient of the log-partition function.
    def first(array, ndim):
        return array[(0,) * (array.ndim - ndim)]

    one = jax.tree.map(first, model, model.ranks)
    x = np.full(3, 0.4) if model.event_ndim else np.array(1.0 if model.support.integer else 0.4)

    @jax.jit
    def pieces(one, theta):
        log_p = one.log_base(x) + theta @ one.statistic(x) - one.log_normalizer()
        return log_p - one.log_prob(x), jax.grad(
            lambda t: one.with_coefficients(t).log_normalizer()
        )(theta)

    gap, gradient = pieces(one, first(theta, 1))
    assert abs(gap) < 1e-12
    assert_allclose(gradient, first(mean, 1), rtol=1e-10)


@pytest.mark.parametrize(
    ("convert", "vector", "message"),
    [
        (ja.Poisson.from_mean_parameters, [[2.0], [0.0]], r"\[0\.\].*boundary"),
        (ja.Gamma.from_mean_parameters, [[0.0, 1.0]] * 3, "boundary"),
        (ja.Beta.from_mean_parameters, [[-0.1, -0.1]] * 3, "outside"),
        (ja.Normal.from_natural_parameters, [0.0, 1.0], "outside"),
        (ja.MultivariateNormal.from_mean_parameters, [0, 0, 1, 2, 1], "outside"),
        (ja.MultivariateNormal.from_mean_parameters, [0, 0, 1], "d dimensions"),
        (ja.Poisson.from_natural_parameters, [1.0, 2.0], "last axis"),
        (ja.Binomial.from_natural_parameters, [0.0], "trials must be given"),
    ],
)
def test_impossible_parameters_are_refused(convert, vector, message):
    with pytest.raises(ValueError, match=message):
        convert(vector)


@pytest.mark.parametrize(
    "build",
    [
        ja.Categorical,
        lambda: ja.Categorical(2.5),
        lambda: ja.Categorical(3, [0.5, 0.5]),
        lambda: ja.Binomial(2.5),
        lambda: ja.Binomial(3, 1.5),
    ],
)
def test_bad_fields_are_refused(build):
    with pytest.raises(ValueError, match=r"categories|trials|prob"):
        build()


class InverseGaussian(ja.ExponentialFamily):
    mean: ja.Parameter = ja.parameter(ja.positive)
    shape: ja.Parameter = ja.parameter(ja.positive)
    support = ja.positive

    def log_base(self, x):
        return -1.5 * jnp.log(x)

    def statistic(self, x):
        return jnp.stack([x, 1 / x], axis=-1)

    def coefficients(self):
        return -self.shape / 2 * jnp.stack([self.mean**-2, 1.0], axis=-1)

    def log_normalizer(self):
        return -self.shape / self.mean - jnp.log(self.shape / (2 * np.pi)) / 2


def test_a_users_family_is_fitted():
    def loss(logs):
        mean, shape = np.exp(logs)
        law = stats.invgauss(mean / shape, scale=shape)
        integral = law.expect(lambda x: np.sqrt(law.pdf(x)), epsabs=1e-12)
        return np.log(integral) - 3 * np.log(np.sqrt(law.pdf(SIZES)).mean())

    model = ja.fit(InverseGaussian(), SIZES, 1.5).model
    assert_allclose(
        optimize.approx_fprime(np.log([model.mean, model.shape]), loss, 1e-6), 0, atol=1e-5
    )


def test_a_users_parameters_are_solved_for_and_differentiable(x64):
    model = InverseGaussian([1e-20, 2, 1e6], [3e-20, 0.01, 1e9])
    mean = np.stack([model.mean, 1 / model.mean + 1 / model.shape], axis=-1)
    assert_allclose(model.mean_parameters(), mean, rtol=1e-10)
    for back in (
        InverseGaussian.from_mean_parameters(mean),
        InverseGaussian.from_natural_parameters(model.natural_parameters()),
    ):
        assert_allclose([back.mean, back.shape], [model.mean, model.shape], rtol=1e-8)
    # The shape is 1 / (m₂ − 1/m₁).
    slope = jax.grad(lambda m: InverseGaussian.from_mean_parameters(m).shape)(jnp.array([2.0, 1.0]))
    assert_allclose(slope, [-1, -4])


class Subbotin(ja.ExponentialFamily):
    """With no normaliser."""

    steepness: ja.Parameter = ja.parameter(ja.positive)
    power: ja.Parameter = ja.constant(ja.positive)

    def statistic(self, x):
        return jnp.stack([jnp.abs(x) ** self.power])

    def coefficients(self):
        return jnp.stack([-self.steepness])


def test_a_missing_normalizer_is_integrated():
    expected = stats.gennorm.logpdf([0, 0.7], 4, scale=0.5)
    assert_allclose(Subbotin(16.0, 4.0).log_prob([0, 0.7]), expected)


@pytest.mark.parametrize("power", [2.0, 1.0], ids=["on the grid", "on panels"])
def test_a_fit_needs_no_normalizer(power):
    x, alphas = np.append(stats.norm.ppf(np.linspace(0.01, 0.99, 50)), 300), np.array([1, 1.4])
    fit = ja.fit(Subbotin(power=power), x, alphas)
    for alpha, steepness, value in zip(alphas, fit.model.steepness, fit.objective, strict=True):
        law = stats.gennorm(power, scale=steepness ** (-1 / power))
        mean = np.average(np.abs(x) ** power, weights=np.exp((alpha - 1) * law.logpdf(x)))
        assert steepness == pytest.approx(1 / (alpha * power * mean), rel=1e-8)
        integral = (alpha - 1) * law.logpdf(0) - np.log(alpha) / power
        powered = np.mean(law.pdf(x) ** 0.4)
        level = law.logpdf(x).mean() if alpha == 1 else alpha / 0.4 * np.log(powered)
        assert value == pytest.approx(level - integral, abs=1e-7)


def test_a_narrow_line_between_the_nodes_of_the_grid_is_not_missed():
    class Spectrum(ja.ExponentialFamily):
        rate: ja.Parameter = ja.parameter(ja.positive)
        support = ja.interval(1.0, np.inf)

        def log_base(self, x):
            return jnp.log1p(250 * jnp.exp(-(((x - 5) / 0.02) ** 2) / 2))

        def statistic(self, x):
            return jnp.stack([x])

        def coefficients(self):
            return jnp.stack([-self.rate])

    def masses(rate):
        terms = (1 + 250 * np.exp(-(((t - 5) / 0.02) ** 2) / 2)) * np.exp(-rate * t)
        return terms / terms.sum()

    t = np.arange(1.00025, 40, 0.0005)
    x = np.random.default_rng(0).choice(t, (4, 1000), p=masses(1.0))
    rates = ja.fit(Spectrum(), x, 1.0).model.rate
    assert_allclose([masses(rate) @ t for rate in rates], x.mean(axis=1), rtol=1e-6)


def log_poisson_sum(rate, alpha):
    first = max(0, int(rate - 40 * rate**0.5))
    counts = range(first, int(rate + 40 * rate**0.5) + 150)
    logs = (k * mpmath.log(rate) - rate - mpmath.loggamma(k + 1) for k in counts)
    return mpmath.log(mpmath.fsum(mpmath.exp(alpha * log_p) for log_p in logs))


def log_gamma_integral(shape, alpha):
    escort = alpha * (shape - 1) + 1
    return mpmath.loggamma(escort) - escort * mpmath.log(alpha) - alpha * mpmath.loggamma(shape)


@pytest.mark.parametrize(
    ("build", "exact", "values"),
    [
        (ja.Poisson, log_poisson_sum, [0.1, 150]),
        (lambda shape: ja.Gamma(shape, 1.0), log_gamma_integral, [0.7, 8, 1e8]),
    ],
)
def test_power_integrals_have_accurate_second_derivatives(build, exact, values, x64):
    @jax.jit
    def derivatives(at):
        def integral(at):
            return build(jnp.exp(at[0])).log_power_integral(at[1])

        return integral(at), jax.hessian(integral)(at).ravel()

    for value in values:
        for alpha in (0.3, 1 + 1e-9, 2.5):
            at, orders = (np.log(value), alpha), [(2, 0), (1, 1), (1, 1), (0, 2)]
            with mpmath.workdps(25):
                expected = {
                    order: float(mpmath.diff(lambda t, a: exact(mpmath.exp(t), a), at, order))
                    for order in {(0, 0), *orders}
                }
            found, hessian = derivatives(jnp.array(at))
            assert found == pytest.approx(expected[0, 0], abs=1e-12)
            assert_allclose(hessian, [expected[order] for order in orders], atol=1e-9)


def test_special_functions_are_exact_to_rounding(x64):
    rng = np.random.default_rng(0)
    top = 10 ** rng.uniform(-300, 300, 300)
    bottom = top * (1 + 10 ** rng.uniform(-15, 1, 300))
    bottom[:100], x = rng.permutation(top)[:100], 10 ** rng.uniform(-10, 15, 300)
    with mpmath.workdps(50):
        ratios = [float(mpmath.log(mpmath.mpf(a) / b)) for a, b in zip(top, bottom, strict=True)]
        peaks = [float(v * mpmath.log(v) - v - mpmath.loggamma(v)) for v in map(mpmath.mpf, x)]
    assert_allclose(log_ratio(jnp.asarray(top), jnp.asarray(bottom)), ratios, rtol=1e-15)
    assert_allclose(log_peak(jnp.asarray(x)), peaks, rtol=0, atol=2e-14)
