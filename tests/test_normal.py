"""The Normal families against reference values (mpmath, 40 digits) and equation (4)."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import jaxalpha as ja
from tests.oracles import NEWCOMB, normal_fixed_point, padded, quiet_fit, small_fit

FIVE = np.array([0.0, 1, 2, 3, 5])
ROWS = np.random.default_rng(1).normal(size=(60, 3)) @ [[1, 0.5, 0], [0, 1, 0.8], [0, 0, 0.4]]
ROWS[:8] += [6, -6, 3]


@pytest.mark.parametrize(
    ("alpha", "mean", "std", "objective"),
    [
        (0.5, 16.552837936185558, 18.81066647557063, -4.465621887958659),
        (0.9, 24.263779413423975, 14.818398820110891, -4.017131311474695),
        (1.0, 26.21212121212121, 10.663610099255504, -3.7857755530772814),
        (1.1, 27.599335290738217, 5.384932551308951, -3.315768119040029),
        (1.25, 27.636112169553407, 5.009332552686348, -3.131779286834113),
        (1.5, 27.514924476036697, 4.821996692275606, -3.021640119090733),
        (2.0, 27.24605208808306, 4.3390096858596685, -2.906336143004309),
    ],
)
def test_newcomb(alpha, mean, std, objective):
    fit = small_fit(ja.Normal(), NEWCOMB, alpha)
    assert_allclose([fit.model.mean, fit.model.std, fit.objective], [mean, std, objective], 1e-10)


def test_one_column_is_the_scalar_normal():
    alphas = [0.5, 0.9, 1.0, 1.1, 2.0]
    scalar = ja.fit(ja.Normal(), NEWCOMB, alphas)
    column = ja.fit(ja.MultivariateNormal(), NEWCOMB[:, None], alphas)
    assert_allclose(column.model.mean[:, 0], scalar.model.mean, 1e-9)
    assert_allclose(column.model.cov[:, 0, 0], scalar.model.std**2, 1e-9)
    assert_allclose(column.objective, scalar.objective, 1e-11)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 0), (1e150, 0), (1e-300, 0), (3e307, 0), (1, 1e9)]
)
def test_estimates_follow_the_units(scale, shift):
    alphas = [0.8, 1.0, 1.5]
    plain, fit = (small_fit(ja.Normal(), x, alphas) for x in (FIVE, FIVE * scale + shift))
    assert_allclose([plain.model.mean[2], plain.model.std[2]], [2.026045, 1.866780], 1e-6)
    assert_allclose(fit.model.mean, plain.model.mean * scale + shift, 1e-12)
    assert_allclose(fit.model.std, plain.model.std * scale, 1e-12)
    assert_allclose(fit.objective, plain.objective - np.log(scale), 1e-12)


@pytest.mark.parametrize("huge", [1e10, 1e300, -1.7e308])
def test_a_huge_value_changes_nothing_above_alpha_one(huge):
    alphas = [1.001, 1.5]
    plain, fit = (small_fit(ja.Normal(), x, alphas) for x in (FIVE, [*FIVE, huge]))
    assert_allclose([fit.model.mean, fit.model.std], [plain.model.mean, plain.model.std], 1e-10)


def test_a_huge_value_counts_in_full_at_alpha_one_and_below():
    fit = small_fit(ja.Normal(), [*FIVE, 1e300], [1.0, 0.7])
    limit = small_fit(ja.Normal(), [0, 0, 0, 0, 0, 1], [1.0, 0.7])
    assert_allclose(limit.model.mean[0], 1 / 6)
    assert_allclose(
        [fit.model.mean, fit.model.std], 1e300 * np.array([limit.model.mean, limit.model.std])
    )


def test_a_zero_mad_still_has_a_solution():
    fit = small_fit(ja.Normal(), [-1, 0, 0, 0, 1], 1.5)
    assert_allclose([fit.model.mean, fit.model.std], [0, 0.624270], atol=1e-6)


def test_alpha_next_to_one():
    fit = small_fit(ja.Normal(), FIVE, [1 - 1e-9, 1.0, 1 + 1e-9])
    for values in (fit.model.mean, fit.model.std, fit.objective):
        assert_allclose(values, values[1], atol=1e-8)
    assert_allclose(fit.model.std[1], FIVE.std())


def test_a_symmetric_sample_does_not_stop_at_the_minimum_between_its_clusters():
    fit = small_fit(ja.Normal(std=1.0), [-4, -4, 4, 4], 2.0)
    assert_allclose(fit.model.mean, -4, atol=1e-9)
    assert_allclose(small_fit(ja.Normal(std=1.0), [0, 1, 1e9, 1e9 + 5], 2.0).model.mean % 1e9, 0.5)


samples = st.tuples(st.integers(0, 2**32), st.integers(8, 70), st.floats(0, 0.3), st.floats(0, 30))


@pytest.mark.parametrize("family", [ja.Normal(), ja.Normal(std=1.5), ja.Normal(mean=0.3)], ids=repr)
@settings(max_examples=60)
@given(samples)
def test_scalar_fits_solve_equation_4(family, sample):
    seed, n, share, distance = sample
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n) + distance * (rng.random(n) < share)
    x, weights = padded(x.round(2), rng.integers(1, 3, n))
    fit = quiet_fit(family, x, [0.4, 0.95, 1.05, 1.3], weights=weights)
    assert fit.ok.all()
    score = ja.weighted_score(fit.model, x, fit.alpha, weights, family=family)
    assert_allclose(list(score.arrays.values()), 0, atol=1e-9)
    assert_allclose(
        fit.objective, ja.generalized_log_likelihood(fit.model, x, fit.alpha, weights), 1e-10
    )


@pytest.mark.parametrize(
    "family",
    [
        ja.MultivariateNormal(),
        ja.MultivariateNormal(mean=np.zeros(3)),
        ja.MultivariateNormal(cov=np.eye(3)),
    ],
    ids=["free", "mean fixed", "cov fixed"],
)
@settings(max_examples=30)
@given(samples)
def test_multivariate_fits_solve_equation_4(family, sample):
    seed, n, share, distance = sample
    rng, n = np.random.default_rng(seed), max(n, 30)
    x = rng.normal(size=(n, 3)) + distance * (rng.random((n, 1)) < share) * rng.normal(size=3)
    x, weights = padded(x, rng.integers(1, 3, n))
    fit = quiet_fit(family, x, [0.5, 0.9, 1.0, 1.2], weights=weights)
    assert fit.ok.all()
    for score in ja.weighted_score(fit.model, x, fit.alpha, weights, family=family).arrays.values():
        assert_allclose(score, 0, atol=1e-7)
    assert_allclose(
        fit.objective, ja.generalized_log_likelihood(fit.model, x, fit.alpha, weights), 1e-9
    )


def test_newton_finds_the_root_that_the_published_iteration_finds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 50)) + rng.uniform(3, 8, (150, 1)) * (np.arange(50) < 10)
    fit = ja.fit(ja.Normal(), x, 1.4)
    for row, mean, std in zip(x, fit.model.mean, fit.model.std, strict=True):
        center = np.median(row)
        spread = 1.4826 * np.median(np.abs(row - center))
        mu, cov = normal_fixed_point(row[:, None], 1.4, center, [[spread**2]])
        assert_allclose([mean, std], [mu[0], cov[0, 0] ** 0.5], atol=1e-8)


@pytest.mark.parametrize("d", [3, 14])
def test_multivariate_fit_is_the_published_fixed_point(d):
    x = np.random.default_rng(d).normal(size=(400, d)) + 8 * (np.arange(400) < 40)[:, None]
    fit = ja.fit(ja.MultivariateNormal(), x, 1.15)
    mean, cov = normal_fixed_point(x, 1.15, np.zeros(d), np.eye(d))
    assert_allclose(fit.model.mean, mean, atol=1e-9)
    assert_allclose(fit.model.cov, cov, atol=1e-9)
    assert_array_equal(fit.model.cov, fit.model.cov.T)


def test_a_long_way_from_the_start_is_not_a_collapse():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(64, 200, 5)) + rng.normal(size=(64, 200, 1))
    x[:, 160:] = [7, -7, 0, 0, 0] + 0.7 * rng.normal(size=(64, 40, 5))
    assert ja.fit(ja.MultivariateNormal(), x, 1.1).ok.all()


@pytest.mark.parametrize("mean", [None, np.zeros(3)], ids=["free", "mean fixed"])
def test_a_tight_cluster_across_correlated_columns_does_not_capture_the_start(mean):
    rng, root = np.random.default_rng(0), np.linalg.cholesky(0.99 + 0.01 * np.eye(3))
    for _ in range(10):
        z, angle = rng.normal(size=(60, 3)), rng.uniform(0, 2 * np.pi)
        z[:9] = 10 * np.array([0, np.cos(angle), np.sin(angle)]) + 0.05 * z[:9]
        x, weights = padded(z @ root.T, rng.integers(1, 3, 60))
        fit = ja.fit(ja.MultivariateNormal(mean), x, [1.25, 1.3, 1.35, 1.4], weights=weights)
        gaps = x[:9].mean(axis=0) - fit.model.mean
        assert (np.einsum("ai,aij,aj->a", gaps, np.linalg.inv(fit.model.cov), gaps) > 25).all()


def test_a_maximum_on_a_few_nearly_collinear_points_is_a_collapse():
    line = [[-0.5, -0.5], [0.1, 0.1001], [0.6, 0.6]]
    rows = np.array([*line, [2, -1], [-1, 3], [-3, 1], [1, -3], [4, 1]])
    thin = ja.MultivariateNormal([0, 0], [[0.3, 0.299], [0.299, 0.3]])
    assert quiet_fit(ja.MultivariateNormal(), rows, 1.6, init=thin).status == ja.Status.COLLAPSED
    pair = small_fit(ja.Normal(), [-9, -4, 0, 0.01, 4, 9, 15], 2.5, init=ja.Normal(0, 0.1))
    assert pair.status == ja.Status.COLLAPSED
    assert_allclose(small_fit(ja.Normal(), [0, 1, 1000], 2.0).model.mean, 0.5)


def test_columns_may_have_any_units():
    scale, shift, alphas = np.array([1e-140, 1, 1e140]), np.array([0, 1e6, 0]), [0.9, 1.0, 1.3]
    plain, fit = (
        small_fit(ja.MultivariateNormal(), x, alphas) for x in (ROWS, ROWS * scale + shift)
    )
    assert_allclose((fit.model.mean - shift) / scale, plain.model.mean, atol=1e-8)
    assert_allclose(fit.model.cov / scale / scale[:, None], plain.model.cov, atol=1e-8)


def test_huge_rows_change_nothing():
    rows = np.concatenate([ROWS, [[1e300, -1e300, 1e300], [0, 0, 1e200]]])
    plain, fit = (small_fit(ja.MultivariateNormal(), x, 1.3) for x in (ROWS, rows))
    assert_allclose(fit.model.cov, plain.model.cov, atol=1e-8)
    assert ja.outliers(fit.model, rows)[[*range(8), -2, -1]].all()


@pytest.mark.parametrize(("family", "x"), [(ja.Normal(), NEWCOMB), (ja.MultivariateNormal(), ROWS)])
@pytest.mark.parametrize("scale", [1, 1e-12, 1e12])
def test_float32(family, x, scale):
    alphas = [0.8, 1.0, 1.001, 1.3]
    single, double = (
        ja.fit(family, jnp.asarray(x * scale, jnp.float32), alphas),
        small_fit(family, x, alphas),
    )
    assert single.model.mean.dtype == single.objective.dtype == jnp.float32
    assert_allclose(np.asarray(single.model.mean) / scale, double.model.mean, 1e-4, 1e-4)
    shift = np.log(scale) * x[0].size
    assert_allclose(np.asarray(single.objective) + shift, double.objective, 1e-4)


def test_a_long_sample():
    x = np.random.default_rng(0).normal(size=100_003) + 9 * (np.arange(100_003) % 10 == 0)
    mean, cov = normal_fixed_point(x[:, None], 1.5, 0.0, [[1.0]])
    for dtype, tol in ((np.asarray, 1e-9), (jnp.asarray, 2e-5)):
        model = ja.fit(ja.Normal(), dtype(x), 1.5).model
        assert_allclose([model.mean, model.std], [mean[0], cov[0, 0] ** 0.5], atol=tol)
