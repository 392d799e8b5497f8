"""The power-law families: finite, Wigner's, and a user's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import jaxalpha as ja
from tests.oracles import small_fit

BASE, SYMBOLS = np.array([0.1, 0.15, 0.2, 0.25, 0.3]), np.arange(5.0)
FAMILY = ja.FinitePowerLaw(base=BASE, features=SYMBOLS[:, None])
COUNTS = np.array([30.0, 25, 20, 15, 10])


def probs(theta, order):
    masses = np.maximum(BASE ** (order - 1) + theta * SYMBOLS, 0) ** (1 / (order - 1))
    return masses / masses.sum()


def objective(p, counts, alpha):
    mean = np.average(p ** (alpha - 1), weights=counts)
    return alpha / (alpha - 1) * np.log(mean) - np.log(np.sum(p**alpha))


class Dome(ja.PowerLawFamily):
    """Wigner's parabolic law, from its pieces alone."""

    loc: ja.Parameter = ja.parameter(ja.real)
    half: ja.Parameter = ja.parameter(ja.positive)
    order = 2.0

    def statistic(self, x):
        return jnp.stack([jnp.ones_like(x), x, x * x])

    def coefficients(self):
        return -jnp.stack([self.loc**2, -2 * self.loc, jnp.ones_like(self.loc)]) / self.half**2


class Lomax(ja.PowerLawFamily):
    """(1 + x/scale)^(−4), which is regular."""

    scale: ja.Parameter = ja.parameter(ja.positive)
    support = ja.nonnegative
    order = 0.75

    def statistic(self, x):
        return jnp.stack([x])

    def coefficients(self):
        return jnp.stack([1 / self.scale])


def test_the_finite_law_is_its_formula_clipped_or_not():
    thetas, orders = [0.8, -0.09, -0.12], [0.5, 1.5, 2.0]
    model = ja.FinitePowerLaw(BASE, SYMBOLS[:, None], np.reshape(thetas, (3, 1)), orders)
    expected = np.array(list(map(probs, thetas, orders)))
    assert expected[2, -1] == 0
    assert_allclose(model.probs, expected, rtol=1e-13)
    found = np.exp(model.log_prob([*SYMBOLS, 5, -1, 0.5]))
    assert_allclose(found, np.pad(expected, [(0, 0), (0, 3)]), rtol=1e-13)


def test_the_finite_fit_passes_through_the_exponential_family():
    fit = small_fit(FAMILY, SYMBOLS, [1 - 1e-9, 1.0, 1 + 1e-9], COUNTS)
    tilted = BASE * np.exp(fit.model.theta[1] * SYMBOLS)
    assert_allclose(tilted @ SYMBOLS / tilted.sum(), 1.5, rtol=1e-13)
    assert_allclose(fit.model.probs, [tilted / tilted.sum()] * 3, atol=1e-9)


def test_a_symbol_that_the_fit_clips_has_no_say():
    clean, dirty = (small_fit(FAMILY, SYMBOLS, 2.0, [50, 33, 13, 0, n]) for n in (0, 4))
    assert dirty.model.probs[-1] == 0
    assert_allclose(dirty.model.theta, clean.model.theta, rtol=1e-12)
    best = optimize.minimize_scalar(
        lambda t: -objective(probs(t, 2), [50, 33, 13, 0, 4], 2),
        bounds=(-0.1, -0.078),
        method="bounded",
    )
    assert_allclose(dirty.objective, -best.fun, atol=1e-6)


def test_the_finite_fit_at_another_alpha_than_its_order_matches_scipy():
    family = ja.FinitePowerLaw(BASE, SYMBOLS[:, None], order=1.5)
    alphas = [0.7, 1.2, 1.5, 2.0]
    fit = small_fit(family, SYMBOLS, alphas, COUNTS)
    for alpha, theta in zip(alphas, fit.model.theta, strict=True):
        best = optimize.minimize_scalar(
            lambda t, a=alpha: -objective(probs(t, 1.5), COUNTS, a), bracket=(-0.1, -0.09, 0)
        )
        assert_allclose(theta, best.x, rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "x", "alpha", "status"),
    [
        ({}, [0, 0, 0], 1.0, ja.Status.NO_SOLUTION),
        ({}, [4, 4, 4], 0.5, ja.Status.NO_SOLUTION),
        ({}, [3, 4, 4, 4], 2.0, ja.Status.NO_SOLUTION),  # It would take an infinite theta.
        ({}, [2, 2, 2], 1.0, ja.Status.OK),
        ({}, [0, 1, 5], 1.5, ja.Status.OUTSIDE_SUPPORT),
        ({"base": [0, 1, 1, 1, 1]}, [0, 1, 2], 1.0, ja.Status.OUTSIDE_SUPPORT),
        ({"features": np.ones((5, 1))}, [0, 1, 2], 1.0, ja.Status.COLLINEAR),
    ],
)
def test_the_finite_fit_names_its_failures(fields, x, alpha, status):
    family = ja.FinitePowerLaw(**FAMILY.arrays | fields)
    assert small_fit(family, x, alpha).status == status


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"base": None}, "base must be given"),
        ({"base": -BASE}, "at least 0"),
        ({"features": np.ones((4, 1))}, "a row for each"),
        ({"theta": [1.0, 2.0]}, "theta has 2"),
        ({"theta": [-1.0], "order": 0.5}, "theta gives no law"),
    ],
)
def test_the_finite_law_refuses_bad_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        ja.FinitePowerLaw(**FAMILY.arrays | fields)


def test_radii():
    assert_allclose(ja.WignerSemicircle(1.0, [1.0, 3.0]).radius, [2, 6])
    assert_allclose(ja.WignerParabolic(1.0, 2.0).radius, 20**0.5)
    assert_allclose(ja.Student(0.0, 1.0, [0.5, 1.0, 1.5]).radius, [np.inf, np.inf, 7**0.5])


@pytest.mark.parametrize("df", [2.01, 3.0, 30.0, 1e6])
def test_students_from_degrees_of_freedom_are_scipys(df):
    x, shrink = np.array([[-3.0, 1], [0.5, 2], [40, -7]]), 1 - 2 / df
    found = ja.Student.from_df(df, mean=0.5, std=2.0).log_prob(x[:, 0])
    assert_allclose(found, stats.t(df, 0.5, 2 * shrink**0.5).logpdf(x[:, 0]), rtol=1e-9)
    cov = np.array([[2, 0.6], [0.6, 1]])
    found = ja.MultivariateStudent.from_df(df, 2, mean=[1, -1], cov=cov).log_prob(x)
    assert_allclose(found, stats.multivariate_t([1, -1], cov * shrink, df).logpdf(x), rtol=1e-9)


def test_degrees_of_freedom_hold_only_in_their_dimension():
    family, x = ja.MultivariateStudent.from_df(5, 3), np.arange(20.0).reshape(10, 2) ** 2
    for call in (
        lambda: ja.fit(family, x),
        lambda: jax.jit(ja.fit)(family, x),
        lambda: ja.MultivariateStudent.from_df(5, 3, mean=[0, 0]),
        lambda: ja.MultivariateStudent.from_df(5, 3, cov=np.eye(2)),
    ):
        with pytest.raises(ValueError, match="dimension 3, but there are 2 columns"):
            call()
    with pytest.raises(ValueError, match="positive whole number"):
        ja.MultivariateStudent.from_df(5, 2.5)
    assert repr(family) == "MultivariateStudent(order=0.75)"
    plain = ja.MultivariateStudent(np.zeros(3), np.eye(3), 0.75)
    assert jax.tree.structure(family.replace(**plain.arrays)) == jax.tree.structure(plain)


def test_a_users_law_is_normalised_in_any_units():
    model = Dome([1.0, 100, 0, -3], [2.0, 0.5, 1e-6, 1e5])
    z = np.array([0, 0.9, 1.1])
    found = np.exp(model.log_prob(model.loc[:, None] + model.half[:, None] * z))
    assert_allclose(found * model.half[:, None], [0.75 * np.maximum(1 - z * z, 0)] * 4, rtol=1e-9)


def test_the_normaliser_follows_a_moving_edge_to_second_order(x64):
    def log_normalizer(half):
        return Dome(1.0, half).log_normalizer()  # log(4 half / 3)

    assert_allclose(jax.jit(jax.jacfwd(jax.jacfwd(log_normalizer)))(2.0), -1 / 4, rtol=1e-9)


def test_a_users_clipped_law_fits_the_moments_of_the_points_inside_it():
    x = np.random.default_rng(0).normal(3, 2, 60)
    x[:4] = 40
    model = small_fit(Dome(), x, 2.0).model
    inside = x[np.abs(x - model.loc) < model.half]
    assert 45 < len(inside) <= 56
    assert_allclose([model.loc, model.half], [inside.mean(), 5**0.5 * inside.std()], rtol=1e-7)


def test_the_likelihood_of_a_users_clipped_law_covers_every_point():
    x = np.append(np.random.default_rng(0).normal(3, 2, 59), 15)
    model = small_fit(Dome(), x, 1.0).model
    u = (x - model.loc) / model.half
    assert_allclose([np.mean(u / (1 - u * u)), np.mean(2 * u * u / (1 - u * u))], [0, 1], atol=1e-6)


def test_a_users_heavy_tailed_law_solves_equation_4():
    x, alpha = np.append(stats.lomax.ppf(np.linspace(0.01, 0.99, 59), 3, scale=2), 1e6), 1.3
    scale = small_fit(Lomax(), x, alpha).model.scale
    # The score is linear in x / (scale + x), whose mean under the escort is 1 / (4 α).
    weights = (1 + x / scale) ** (-4 * (alpha - 1))
    assert np.average(x / (scale + x), weights=weights) == pytest.approx(1 / (4 * alpha), rel=1e-8)


def test_a_users_regular_law_has_equation_10():
    residual = ja.projection_equation(Lomax([4.0, 1e-8]), [1.0, 2.0, 6.0])
    assert_allclose(residual[:, 0], stats.lomax(3, scale=[4.0, 1e-8]).mean() - 3, rtol=1e-10)


def test_a_users_law_needs_an_order():
    class Orderless(ja.PowerLawFamily):
        pass

    with pytest.raises(ValueError, match="needs an order"):
        Orderless()
