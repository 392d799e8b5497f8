"""`alpha="auto"`. Most tests share one compiled fit: 64 weighted datasets of 100 points."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxalpha as ja
from bench.auto import draw, root
from jaxalpha.fitting import batch

COUNT, N = 64, 100
DEFAULT = 1.4715
"""The default α for a scalar sample of ten points or more."""
SCORES = stats.norm.ppf((np.arange(N) + 0.5) / N)


def fit_many(x, alpha="auto", weights=1.0, family=None):
    """Fit `(datasets, N, ...)`, a multiple of COUNT, in calls that all have one shape."""
    weights = np.broadcast_to(weights, x.shape[:2])
    fits = [
        ja.fit(family or ja.Normal(), x[i : i + COUNT], alpha, weights=weights[i : i + COUNT])
        for i in range(0, len(x), COUNT)
    ]
    return jax.tree.map(lambda *a: np.concatenate(a, axis=np.ndim(alpha)), *fits)


def fit_one(x, alpha="auto", weights=1.0):
    """Fit one scalar sample of up to N points."""
    rows = np.zeros((2, COUNT, N))
    rows[0, :, : len(x)], rows[1, :, : len(x)] = x, weights
    return jax.tree.map(lambda leaf: leaf[..., 0], fit_many(rows[0], alpha, rows[1]))


def scalar_samples(*cluster, count=8 * COUNT):
    return draw(np.random.default_rng(0), (count, N, 1), *cluster)[..., 0]


def rms(errors):
    return np.sqrt(np.sum(errors**2) / len(errors))


def test_clean_data_lose_little_to_the_sample_mean():
    x = scalar_samples(count=64 * COUNT)
    fit = fit_many(x)
    assert (rms(x.mean(axis=1)) / rms(fit.model.mean)) ** 2 > 0.95
    assert np.mean(fit.alpha == 1) > 0.9
    assert np.mean(fit.model.std < 0.7 * x.std(axis=1)) < 0.003


@pytest.mark.parametrize(("fraction", "limit"), [(0.1, 0.162), (0.2, 0.305), (0.3, 0.607)])
@pytest.mark.parametrize("spread", [1.0, 0.05])
@pytest.mark.parametrize("distance", [4, 10])
def test_a_cluster_moves_the_mean_far_less_than_it_moves_mm(fraction, limit, spread, distance):
    # The limits are 0.75, 0.5 and 0.5 of the worst RMSE of R's CovMMest.
    assert rms(fit_many(scalar_samples(fraction, distance, spread)).model.mean) < limit


@pytest.mark.parametrize(
    ("cluster", "limit"),
    [
        ((), np.sqrt(5 / N / 0.9)),
        ((0.1, 6, 0.05), 0.3),
        ((0.2, 6, 1.0), 0.6),
        ((0.2, 6, 0.05), 1.04),
        ((0.3, 6, 0.05), 3.6),
        ((0.3, 20, 0.05), 0.32),
    ],
)
def test_accuracy_in_five_dimensions(cluster, limit):
    x = draw(np.random.default_rng(1), (4 * COUNT, N, 5), *cluster)
    mean = fit_many(x, family=ja.MultivariateNormal()).model.mean
    assert rms(np.linalg.solve(root(5), mean.T).T) < limit


def test_nearer_outliers_get_a_larger_alpha():
    moved = np.arange(N) % 5 == 2
    alphas = [fit_one(SCORES + d * moved).alpha for d in (0, 100, 6, 4)]
    assert alphas[0] == 1
    assert (np.diff(alphas) > 0).all()


def test_the_chosen_alpha_gives_the_same_fit():
    x = np.concatenate([scalar_samples(0.2, d, count=COUNT // 4) for d in (0, 4, 6, 50)])
    fit = fit_many(x)
    assert len(np.unique(fit.alpha)) >= 4
    for alpha in np.unique(fit.alpha):
        again, chosen = fit_many(x, alpha), fit.alpha == alpha
        for a, b in zip(jax.tree.leaves(again.model), jax.tree.leaves(fit.model), strict=True):
            np.testing.assert_allclose(a[chosen], b[chosen], atol=1e-9)
        np.testing.assert_allclose(again.objective[chosen], fit.objective[chosen])


@given(st.floats(-150, 150), st.floats(-1e3, 1e3), st.sampled_from([-1, 1]))
def test_units_do_not_change_the_choice(exponent, shift, sign):
    x, scale = scalar_samples(0.1, 4, count=COUNT), sign * 10**exponent
    fit, moved = fit_many(x), fit_many(scale * (x + shift))
    np.testing.assert_array_equal(moved.alpha, fit.alpha)
    np.testing.assert_allclose(moved.model.mean / scale - shift, fit.model.mean, atol=1e-7)


@given(st.integers(0, 2**32))
def test_weights_are_frequencies(seed):
    rng = np.random.default_rng(seed)
    x, counts = rng.standard_t(2, 30), rng.integers(0, 4, 30)
    weighted = fit_one(np.where(counts, x, np.nan), weights=counts)
    repeated = fit_one(np.repeat(x, counts))
    assert weighted.alpha == repeated.alpha
    assert weighted.model.std == pytest.approx(repeated.model.std)


@pytest.mark.parametrize(
    "law", [stats.t(10), stats.t(5), stats.lognorm(0.25), stats.gamma(4), stats.uniform()]
)
def test_a_huge_sample_that_is_not_quite_normal_keeps_a_moderate_alpha(law):
    x = law.ppf(stats.norm.cdf(SCORES))
    assert 1 < fit_one(x, weights=1e7).alpha < DEFAULT + 1e-3


@pytest.mark.parametrize(("count", "frequency"), [(4, 1), (10, 1), (99, 1), (99, 1e5)])
@pytest.mark.parametrize("far", [1e4, 1e300])
def test_one_gross_error_never_gets_through(count, frequency, far):
    x = np.r_[stats.norm.ppf((np.arange(count) + 0.5) / count), far]
    model = fit_one(x, weights=np.r_[np.full(count, frequency), 1]).model
    assert model.mean == pytest.approx(0, abs=1e-6)
    assert 0.7 < model.std < 1.1


def test_a_tied_majority_fails_and_does_not_fall_back_to_the_mean():
    with pytest.warns(ja.FitWarning, match="tied"):
        fit = fit_one([2] * 9 + [1000])
    assert fit.status == ja.Status.TIED
    assert np.isnan(fit.model.mean)


@pytest.mark.parametrize("zeros", [35, 47])
def test_ties_that_collapse_the_larger_alphas_leave_a_robust_fit(zeros):
    x = scalar_samples()
    x[:, :zeros], x[:, -1] = 0, 1000
    with pytest.warns(ja.FitWarning, match="collapsed"):
        fit_many(x, 2.2)
    model = fit_many(x).model
    assert np.abs(model.mean).max() < 0.5
    assert 0.05 < model.std.min() < model.std.max() < 1.2


@pytest.mark.parametrize(
    ("x", "status"), [([1, 2, np.inf, 4, 5], ja.Status.NON_FINITE), ([1], ja.Status.TOO_FEW)]
)
def test_a_bad_dataset_keeps_its_status(x, status):
    with pytest.warns(ja.FitWarning):
        assert fit_one(x).status == status


def test_two_points_get_maximum_likelihood():
    fit = fit_one([1, 3])
    assert (fit.alpha, fit.model.mean, fit.model.std) == (1, 2, 1)


@pytest.mark.parametrize(
    ("family", "law", "outlier", "field", "truth"),
    [
        (ja.Poisson(), stats.poisson(5), 20, "rate", 5),
        (ja.LogNormal(), stats.lognorm(2), 1e7, "log_std", 2),
        (ja.Student(mean=0.0), stats.norm(), 8, "std", 1),
    ],
    ids=["poisson", "log_normal", "student"],
)
def test_other_families(family, law, outlier, field, truth):
    x = np.tile(law.ppf(stats.norm.cdf(SCORES)), (2, 1))
    x[1, 5::10] = outlier
    fit = ja.fit(family, x, "auto")
    assert fit.alpha[0] == 1 < fit.alpha[1]
    np.testing.assert_allclose(getattr(fit.model, field), truth, rtol=0.1)


def test_a_finite_law_is_compared_at_each_fits_own_order():
    x = np.repeat(np.arange(5.0), [38, 26, 17, 11, 8])  # Nearly exp(−0.4 x), which has order 1.
    assert ja.fit(ja.FinitePowerLaw([0.2] * 5, np.arange(5.0)[:, None]), x, "auto").alpha == 1


def test_under_jit_in_float32_with_the_alphas_in_groups(monkeypatch):
    x = scalar_samples(0.1, 5, count=COUNT)
    expected = fit_many(x)
    monkeypatch.setattr(batch, "_MAX_LANE_POINTS", 4 * N)
    fit = jax.jit(lambda x: ja.fit(ja.Normal(), x, "auto"))(jnp.asarray(x, jnp.float32))
    assert fit.alpha.dtype == jnp.float32
    np.testing.assert_allclose(fit.alpha, expected.alpha, rtol=1e-6)
    np.testing.assert_allclose(fit.model.mean, expected.model.mean, atol=1e-4)
