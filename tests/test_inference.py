"""Standard errors, intervals, influence and efficiency, against independent answers."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.sharding import AxisType
from numpy.testing import assert_allclose
from scipy import integrate, stats

import jaxalpha as ja
from jaxalpha.core import Data, blocks
from jaxalpha.core.sensitivity import asymptotics, sandwich
from jaxalpha.families.elliptical import inference as elliptical_inference
from jaxalpha.inference.errors import uncertainty
from jaxalpha.inference.intervals import interval, t_quantile
from tests.oracles import ALPHAS, NEWCOMB, padded, quiet_fit
from tests.test_gradients import Laplace

rng = np.random.default_rng(0)
ROWS = rng.gamma(4, size=(60, 2)) @ np.array([[1, 0.5], [0, 1]])


def assessed(family, x, alpha, weights=None):
    """The fit and its uncertainty at four α, in shapes that share compilations."""
    x, weights = padded(x, weights)
    fit = quiet_fit(family, x, np.resize(alpha, ALPHAS), weights=weights)
    return fit, uncertainty(fit, x, 0.95, weights)


def numerical_sandwich(log_p, escort_score, theta, x, alpha):
    """J⁻¹ K J⁻ᵀ / n by finite differences, with the manual's factor for small samples."""

    def jacobian(f, at, h):
        return np.array([(f(at + h * e) - f(at - h * e)) / (2 * h) for e in np.eye(len(at))])

    def psi(theta):
        scores = jacobian(log_p, theta, 1e-5) - escort_score(theta)[:, None]
        return np.exp((alpha - 1) * log_p(theta)) * scores

    influence = np.linalg.solve(jacobian(lambda t: psi(t).mean(axis=1), theta, 1e-4).T, psi(theta))
    powers = np.exp((alpha - 1) * log_p(theta))
    count = powers.sum() ** 2 / (powers**2).sum()
    return np.sqrt((influence**2).sum(axis=1) * count / (count - 1)) / len(x)


def test_a_plain_mean_gets_the_textbook_error_and_interval():
    x = np.linspace(0, 1, 12)
    _, (errors, low, high) = assessed(ja.Normal(), x, 1.0)
    assert_allclose(errors.mean, stats.sem(x))
    assert_allclose(
        [low.mean[0], high.mean[0]], stats.t.interval(0.95, 11, 0.5, stats.sem(x)), 1e-6
    )


def test_multivariate_errors_are_the_sandwich():
    fit, (errors, low, high) = assessed(ja.MultivariateNormal(), ROWS, 1.3)

    def cov(theta):
        return theta[np.array([[2, 3], [3, 4]])]

    def log_p(theta):
        return stats.multivariate_normal.logpdf(ROWS, theta[:2], cov(theta))

    def escort_score(theta):
        return (
            -0.3
            / 1.3
            * np.append([0, 0], np.linalg.inv(cov(theta)).flat[[0, 1, 3]] * [0.5, 1, 0.5])
        )

    theta = np.append(fit.model.mean[0], fit.model.cov[0].flat[[0, 1, 3]])
    expected = numerical_sandwich(log_p, escort_score, theta, ROWS, 1.3)
    assert_allclose(errors.mean[0], expected[:2], rtol=1e-4)
    assert_allclose(errors.cov[0], cov(expected), rtol=1e-4)
    assert_allclose(np.diag(low.cov[0] * high.cov[0]), np.diag(fit.model.cov[0]) ** 2)
    assert_allclose(low.cov[0, 0, 1] + high.cov[0, 1, 0], 2 * fit.model.cov[0, 0, 1])


def test_poisson_errors_are_the_sandwich_and_nan_on_the_boundary():
    x, counts = np.append(rng.poisson(4, 30), 25.0), np.arange(200)
    fit, (errors, _, _) = assessed(ja.Poisson(), x, 1.4)

    def escort_score(rate):
        return np.average(counts, weights=stats.poisson.pmf(counts, rate) ** 1.4) / rate - 1

    expected = numerical_sandwich(
        lambda rate: stats.poisson.logpmf(x, rate), escort_score, fit.model.rate[:1], x, 1.4
    )
    assert_allclose(errors.rate[:1], expected, rtol=1e-4)
    far = np.append(x, 1e9)
    assert_allclose(assessed(ja.Poisson(), far, 1.0)[1].errors.rate, stats.sem(far))
    for same in (0, 3):
        assert np.isnan([part.rate for part in assessed(ja.Poisson(), [same] * 9, 1.4)[1]]).all()


def test_categorical_errors_are_those_of_proportions():
    x = np.repeat([0, 1, 2], [1, 9, 30])
    _, (errors, low, high) = assessed(ja.Categorical(categories=3), x, [1, 2])
    assert_allclose(errors.probs, [[stats.sem(x == k) for k in range(3)]] * ALPHAS)
    assert (low.probs > 0).all() and (high.probs < 1).all()


@settings(max_examples=20)
@given(st.integers(-150, 150), st.integers(0, 99))
def test_units_far_outliers_and_frequencies(exponent, seed):
    rng, unit = np.random.default_rng(seed), 10.0**exponent
    x, weights = rng.normal(size=20), rng.integers(0, 4, 20)
    _, copies = assessed(ja.Normal(), np.repeat(x, weights), 1.2)
    _, scaled = assessed(ja.Normal(), np.append(unit * x, 1e300), 1.2, np.append(weights, 1))
    assert_allclose(np.array(jax.tree.leaves(scaled)) / unit, jax.tree.leaves(copies), rtol=1e-6)


def test_no_spread_or_no_fit_gives_nan_and_never_a_small_number():
    errors = assessed(ja.Normal(), [0.0, 1.0], 1.0)[1].errors
    assert_allclose([errors.mean[0], errors.std[0]], [0.5, np.nan])
    assert np.isnan(jax.tree.leaves(assessed(ja.Normal(), [2.0] * 5, 1.2)[1])).all()
    errors = assessed(ja.Student(std=1.0), [0, 10, 20], 2.0)[1].errors
    assert np.isnan(errors.mean).all() and errors.std is None


def test_only_the_points_of_the_fit_are_used():
    x, weights = padded(NEWCOMB)
    fit, (errors, _, _) = assessed(ja.Normal(), NEWCOMB, 1.25)
    omitting = dataclasses.replace(fit, weighted=False, omits_nan=True)
    assert_allclose(ja.standard_errors(omitting, x).mean, errors.mean)
    with pytest.raises(ValueError, match="was given weights"):
        ja.standard_errors(fit, x)
    with pytest.raises(ValueError, match="another number of observations"):
        uncertainty(fit, x, 0.95, 2 * weights)
    with pytest.raises(ValueError, match="holds datasets"):
        ja.standard_errors(fit, np.stack([x, x]), weights)
    with pytest.raises(ValueError, match="between 0 and 1"):
        ja.confidence_intervals(fit, x, 95, weights)
    with pytest.warns(ja.FitWarning, match="do not solve"):
        assert np.isnan(uncertainty(fit, x + 3, 0.95, weights).errors.mean).all()


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_jit_float32_tiles_and_shards_give_the_same_errors(axis_type):
    fit, (_, _, high) = assessed(ja.Normal(), NEWCOMB, [1, 1.25])
    mesh = jax.make_mesh((2,), ("data",), (axis_type,), devices=jax.devices("cpu")[:2])

    def repeated(leaf, axis):
        split = jax.NamedSharding(mesh, jax.P(*[None] * axis, "data"))
        return jax.device_put(np.stack([leaf] * 302, axis), split)

    x, weights = (repeated(part, 0) for part in padded(NEWCOMB))
    many = jax.tree.map(lambda leaf: repeated(leaf, 1), fit)
    found = jax.jit(ja.confidence_intervals)(many, x, 0.95, weights)[1].std
    assert found.dtype == jnp.float32 and found.sharding.shard_shape(found.shape) == (ALPHAS, 151)
    assert_allclose(found, np.tile(high.std[:, None], 302), rtol=1e-4)


def errors_at(family, model, x, alpha):
    """n × the squared standard errors, at a model that nearly solves equation (4)."""

    @jax.jit
    def errors(model, x, alpha):
        data, entries = Data.of(x), sandwich.Entries(model, family.free_fields)
        return sandwich.standard_errors(entries, family.influence_sums(model, data, alpha), data)

    return len(x) * errors(model, x, np.float64(alpha)).size ** 2


GRID = (np.arange(20_000) + 0.5) / 20_000


def test_the_edge_of_a_compact_student_counts(x64):
    # Autodiff's sandwich gives 0.872.
    found = errors_at(ja.Student(std=1.0), ja.Student(0.0, 1.0, 2.0), stats.norm.ppf(GRID), 2)
    assert_allclose(found, 1.207, rtol=0.005)


@pytest.mark.parametrize(("order", "alpha"), [(3.0, 3.0), (2.0, 2.9)])
def test_intervals_cover_a_compact_students_scale(order, alpha):
    x, family = np.random.default_rng(0).normal(size=(2000, 400)), ja.Student(order=order)
    grid = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    # The first fit, to quantiles of the Normal under its density, stands for the truth.
    x[0], weights = 2 * grid, np.ones_like(x)
    weights[0] = np.exp(-1.5 * grid**2)
    fit = quiet_fit(family, x, alpha, weights=weights)
    low, high = ja.confidence_intervals(fit, x, weights=weights)
    assert 0.93 < np.mean((low.std < fit.model.std[0]) & (fit.model.std[0] < high.std)) < 0.975


def test_a_fit_that_rests_on_a_kink_has_errors(x64):
    # The point on the kink holds against its neighbour, but autodiff puts both on one side.
    x = np.append([0, 0.01], np.linspace(-2, 2, 10))
    assert np.isfinite(errors_at(Laplace(), Laplace(0.0, 1.0), x, 1.5)).all()


def test_the_kink_of_a_users_density_counts(x64):
    found = errors_at(Laplace(), Laplace(0.0, 1.0), stats.laplace.ppf(GRID), 1.2)
    assert_allclose(found[0], 1.2**2 / 1.4, rtol=0.005)


def test_many_dimensions_agree_with_the_full_slope_on_elliptical_data(x64, monkeypatch):
    model = ja.MultivariateNormal([1.0, 2.0], [[4.0, 1.2], [1.2, 1.0]])
    # Twelve directions have the moments of a circle, up to the eleventh.
    rays = np.exp(1j * np.pi * np.arange(12) / 6) * stats.chi.ppf(GRID[20::40, None], 2)
    x = (
        model.mean
        + np.stack([rays.real.ravel(), rays.imag.ravel()], 1) @ np.linalg.cholesky(model.cov).T
    )
    full = errors_at(ja.MultivariateNormal(), model, x, 1.3)
    monkeypatch.setattr(elliptical_inference, "MAX_FULL_DIMENSION", 1)
    assert_allclose(errors_at(ja.MultivariateNormal(), model, x, 1.3), full, rtol=1e-9)
    least = np.array([4, 1, 32, 5.44, 2])
    efficiency = ja.efficiency(model, 1.3)
    assert_allclose(least / full, np.append(efficiency.mean, efficiency.cov.flat[[0, 1, 3]]), 0.005)


def test_blocks_of_a_long_dataset_add_up(x64, monkeypatch):
    fit, (errors, _, _) = assessed(ja.MultivariateNormal(), ROWS, 1.3)
    monkeypatch.setattr(blocks, "BLOCK", 7)
    model = ja.MultivariateNormal(fit.model.mean[0], fit.model.cov[0])
    found = errors_at(ja.MultivariateNormal(), model, ROWS, 1.3)
    assert_allclose(found / 60, np.append(errors.mean[0], errors.cov[0].flat[[0, 1, 3]]) ** 2)


def test_errors_of_the_sample_moments_in_five_dimensions(x64):
    x = np.random.default_rng(3).gamma(3, size=(60, 5))
    z = x - x.mean(axis=0)
    model = ja.MultivariateNormal(x.mean(axis=0), z.T @ z / 60)
    products = (z[:, :, None] * z[:, None])[:, *np.triu_indices(5)]
    expected = np.append(z.var(axis=0), products.var(axis=0))
    assert_allclose(errors_at(ja.MultivariateNormal(), model, x, 1.0), expected * 60 / 59)


def test_t_quantiles_and_ranges(x64):
    tails, freedom = np.meshgrid([0.9, 0.5, 0.05, 1e-6], [1, 2, 2.5, 7, 1e9])
    assert_allclose(jax.jit(t_quantile)(tails, freedom), stats.t.isf(tails / 2, freedom), 1.1e-3)
    low, high = interval(ja.interval(1.0, 3.0), jnp.array(2.0), jnp.array(0.5))
    assert_allclose([low, high], 1 + 2 / (1 + np.exp([1, -1])))


def test_known_efficiencies_of_the_normal():
    found = ja.efficiency(ja.Normal(5.0, 1e150), [1.2245158, 1.2, 1.5, 0.5])
    assert_allclose(found.mean, [0.95, 1 / 1.04316, 1 / 1.19324, 0], rtol=1e-5)


@pytest.mark.parametrize(("order", "alpha"), [(0.6, 1.3), (0.8, 0.95), (1.3, 1.4)])
def test_closed_forms_at_the_model_agree_with_quadrature(order, alpha, x64):
    model, x = ja.Student(0.5, 2.0, order), np.array([-3.0, 0.5, 1.0, 4.0])
    influence, efficiency = by_quadrature(model, x, np.float64(alpha))
    found = ja.influence(model, x, alpha)
    assert_allclose([found.mean, found.std], [influence["mean"], influence["std"]], 1e-5, 1e-7)
    found = ja.efficiency(model, alpha)
    assert_allclose([found.mean, found.std], efficiency, rtol=1e-4)


@jax.jit
def by_quadrature(model, x, alpha):
    free, alphas = ("mean", "std"), jnp.stack([1, alpha])
    least, own = jax.vmap(lambda alpha: asymptotics.variances(model, free, alpha))(alphas)
    return asymptotics.influence(model, free, x, alpha), least / own


def test_influence_and_efficiency_of_a_finite_law_by_brute_force():
    model, x, alpha = ja.Binomial(trials=6, prob=0.3), np.arange(7.0), 1.5
    p, score = stats.binom.pmf(x, 6, 0.3), (x - 1.8) / 0.21
    psi = p ** (alpha - 1) * (score - np.average(score, weights=p**alpha))
    expected = psi / (p * psi * score).sum()
    assert_allclose(ja.influence(model, [*x, 0.5], alpha).prob, [*expected, np.nan])
    assert_allclose(ja.efficiency(model, alpha).prob, 0.21 / 6 / (p * expected**2).sum())


def test_influence_is_unbiased_and_ends_at_a_far_point():
    model = ja.Student(0.5, 2.0, 0.6)
    x = np.array([1e300, -np.inf, 0, 0])
    assert_allclose(ja.influence(model, x, 1.3).std[:2], 0, atol=1e-100)
    t = stats.t(4, 0.5, 2**0.5)
    mean = integrate.quad(
        lambda x: t.pdf(x) * ja.influence(model, [x] * 4, 1.3).std[0], -np.inf, np.inf
    )
    assert abs(mean[0]) < 1e-7
    assert ja.influence(model, x, 1.3, family=ja.Student(std=2.0)).std is None
