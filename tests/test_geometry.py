"""The divergence and its projections, against mpmath, SciPy and brute force."""

import itertools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxalpha as ja

REFERENCES = json.loads(Path(__file__).with_name("geometry_references.json").read_text())
ENTROPIES, FINITE = REFERENCES["relative_alpha_entropy"], REFERENCES["finite_alphabet"]
Q, SYMBOLS = np.array(FINITE["Q"]), np.arange(5.0)
ALPHAS = np.array([0.7, 1 - 1e-9, 1.0, 1 + 1e-9, 1.2, 2.0])
entropy = ja.relative_alpha_entropy
vectors = st.lists(st.floats(0.01, 1), min_size=5, max_size=5).map(lambda v: np.divide(v, sum(v)))


def assert_near_one(found, exact):
    """At `ALPHAS`. `exact` cannot be trusted next to α = 1, where the slope is of order 1."""
    far = np.abs(ALPHAS - 1) > 0.01
    assert_allclose(found[far], [exact(alpha) for alpha in ALPHAS[far]], rtol=1e-8)
    assert_allclose(found[~far], exact(1.0), rtol=1e-8, atol=1e-8)


def by_quadrature(p, q, alpha, cuts=(0.0, 1.0)):
    def integral(f, law):
        low, high = law.support()
        ends = sorted({low, high, *(c for c in (*cuts, *q.support()) if low < c < high)})
        pieces = itertools.pairwise(ends)
        return sum(integrate.quad(f, *piece, epsabs=0, epsrel=1e-10)[0] for piece in pieces)

    def power(law):
        return np.log(integral(lambda x: np.exp(alpha * law.logpdf(x)), law))

    if alpha == 1:
        return integral(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), p)
    cross = integral(lambda x: np.exp(p.logpdf(x) + (alpha - 1) * q.logpdf(x)), p)
    return (power(p) - alpha * np.log(cross)) / (alpha - 1) + power(q)


def by_sums(log_p, log_q, alpha):
    if alpha == 1:
        return np.exp(log_p) @ (log_p - log_q)
    total = special.logsumexp
    cross = total(log_p + (alpha - 1) * log_q)
    return (total(alpha * log_p) - alpha * cross) / (alpha - 1) + total(alpha * log_q)


def pair(case, scalar, multivariate, **fields):
    for mean, cov in ((case["mu_p"], case["Sigma_p"]), (case["mu_q"], case["Sigma_q"])):
        is_scalar = len(mean) == 1
        yield (
            scalar(*mean, cov[0][0] ** 0.5, **fields)
            if is_scalar
            else multivariate(mean, cov, **fields)
        )


def t_law(df, mean, std):
    return ja.Student.from_df(df, mean=mean, std=std), stats.t(df, mean, std * (1 - 2 / df) ** 0.5)


def semicircle(mean, std):
    return ja.Student(mean, std, 3.0), stats.semicircular(mean, 2 * std)


def test_vectors_meet_the_references():
    p, q, alpha, value = (
        np.array([case[key] for case in ENTROPIES["discrete"]], float)
        for key in ("p", "q", "alpha", "value")
    )
    assert_allclose(entropy(p, q, alpha), value, rtol=1e-9)


@pytest.mark.parametrize("alpha", [1 - 1e-9, 1 + 1e-9, 1.003, 0.01, 40.0])
def test_vectors_keep_their_digits_at_any_alpha(alpha):
    p, q = [1e-200, 0.2, 0.3, 0.1, 0.4], [0.5, 1e-100, 0.25, 0.125, 0.125]
    with mpmath.workdps(60):
        a = mpmath.mpf(alpha)
        u, v = ([mpmath.mpf(entry) for entry in vector] for vector in (p, q))
        cross = mpmath.log(sum(x * y ** (a - 1) for x, y in zip(u, v, strict=True)))
        own, other = (mpmath.log(sum(x**a for x in vector)) for vector in (u, v))
        exact = float((own - a * cross) / (a - 1) + other)
    assert_allclose(entropy(p, q, alpha), exact, rtol=1e-12)


@given(vectors, vectors, st.floats(0.05, 5))
def test_the_divergence_is_positive_and_blind_to_scale(p, q, alpha):
    assert entropy(p, p, alpha) == pytest.approx(0, abs=1e-12)
    assert entropy(p, q, alpha) >= 0
    assert entropy(300 * p, 7 * q, alpha) == pytest.approx(entropy(p, q, alpha), abs=1e-11)


def test_normals_meet_the_references():
    for case in ENTROPIES["normal_normal"]:
        found = entropy(*pair(case, ja.Normal, ja.MultivariateNormal), case["alpha"])
        assert_allclose(found, float(case["value"]), rtol=1e-11)


def test_normals_next_to_alpha_one_and_in_any_units():
    def exact(alpha):
        return by_quadrature(stats.norm(0, 1), stats.norm(1, 2), alpha)

    for unit, origin in ((1, 0), (1e-150, 0), (1e150, 0), (1, 1e9)):
        p, q = ja.Normal(origin, unit), ja.Normal(origin + unit, 2 * unit)
        assert_near_one(entropy(p, q, ALPHAS), exact)


def test_students_meet_the_references():
    for case in ENTROPIES["student_student"]:
        p, q = pair(case, ja.Student, ja.MultivariateStudent, order=case["family_alpha"])
        alphas = np.full(len(ALPHAS), case["alpha"])
        assert_allclose(entropy(p, q, alphas), case["value"], rtol=1e-11)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (t_law(3, 0, 1), t_law(5, 1, 2)),
        (semicircle(0, 1), semicircle(0.5, 2)),
        (semicircle(1, 1), t_law(4, 0, 1)),
    ],
)
def test_students_of_any_order_match_quadrature(p, q):
    assert_near_one(entropy(p[0], q[0], ALPHAS), lambda alpha: by_quadrature(p[1], q[1], alpha))


def test_a_narrow_law_far_away_is_not_missed():
    (p, p_law), (q, q_law) = t_law(3, 0, 1), t_law(50, 300, 0.01)
    found = entropy(p, q, ALPHAS)
    assert found[0] == np.inf  # The tails of p outweigh q^γ.
    assert_allclose(
        found[-1], by_quadrature(p_law, q_law, 2.0, (0, 5, 299, 299.9, 300, 300.1, 301)), rtol=1e-8
    )


def test_mass_outside_the_support_of_q_costs_infinity_only_up_to_alpha_one():
    (p, p_law), (q, q_law) = semicircle(0, 1), semicircle(1, 1)
    found = entropy(p, q, ALPHAS)
    assert (found[:3] == np.inf).all()
    assert_allclose(found[3], -np.log(p_law.sf(-1)) / (ALPHAS[3] - 1), rtol=1e-7)
    assert_allclose(found[4], by_quadrature(p_law, q_law, 1.2), rtol=1e-8)
    assert (entropy(p, semicircle(9, 1)[0], ALPHAS) == np.inf).all()


def test_bivariate_students_match_a_grid():
    cov = np.array([[2.0, 0.6], [0.6, 1.0]])
    p = ja.MultivariateStudent([0.0, 0.0], np.eye(2), 1.5)
    q = ja.MultivariateStudent.from_df(6, 2, mean=[1.0, -1.0], cov=cov)
    nodes, weights = np.polynomial.legendre.leggauss(60)
    r, angle = np.meshgrid(8**0.5 * (nodes + 1) / 2, np.arange(200) * np.pi / 100)
    areas = r * weights * 8**0.5 / 2 * np.pi / 100
    density = (1 - r**2 / 8) ** 2 * 3 / (8 * np.pi)
    points = np.stack([r * np.cos(angle), r * np.sin(angle)], axis=-1)
    log_q = stats.multivariate_t([1, -1], cov * 4 / 6, 6).logpdf(points)

    def exact(alpha):
        if alpha == 1:
            return (areas * density * (np.log(density) - log_q)).sum()
        cross = np.log((areas * density * np.exp((alpha - 1) * log_q)).sum())
        own = np.log(8 * np.pi / (2 * alpha + 1)) + alpha * np.log(3 / (8 * np.pi))
        return (own - alpha * cross) / (alpha - 1) + q.log_power_integral(alpha)

    assert_near_one(entropy(p, q, ALPHAS), exact)


def test_the_quadrature_in_five_dimensions_matches_the_normals_closed_form():
    rng = np.random.default_rng(0)
    roots, means = rng.normal(size=(2, 5, 12)), rng.normal(size=(2, 5)) / 2
    fields = list(zip(means, roots @ roots.mT / 12, strict=True))
    students = [ja.MultivariateStudent(*given, order=1.0) for given in fields]
    normals = [ja.MultivariateNormal(*given) for given in fields]
    assert_allclose(entropy(*students, 1.3), entropy(*normals, 1.3), rtol=1e-8)


@pytest.mark.parametrize(
    ("models", "laws"),
    [
        ((ja.Gamma(2, 1), ja.Gamma(3, 0.5)), (stats.gamma(2), stats.gamma(3, scale=2))),
        ((ja.Gamma(0.6, 1), ja.Gamma(0.8, 2)), (stats.gamma(0.6), stats.gamma(0.8, scale=0.5))),
        ((ja.Beta(2, 3), ja.Beta(4, 1.5)), (stats.beta(2, 3), stats.beta(4, 1.5))),
        ((ja.Exponential(1), ja.Exponential(2)), (stats.expon(), stats.expon(scale=0.5))),
        (
            (ja.LogNormal(0, 0.5), ja.LogNormal(1, 1)),
            (stats.lognorm(0.5), stats.lognorm(1, 0, np.e)),
        ),
    ],
)
def test_closed_forms_of_exponential_families_match_quadrature(models, laws):
    assert_near_one(entropy(*models, ALPHAS), lambda alpha: by_quadrature(*laws, alpha))


def test_laws_of_different_families_match_quadrature():
    p, q = stats.lognorm(0.5), stats.gamma(3, scale=0.5)
    found = entropy(ja.LogNormal(0.0, 0.5), ja.Gamma(3.0, 2.0), ALPHAS)
    # Below α = 1, however little, the tail of q^γ outgrows that of p.
    assert (found[:2] == np.inf).tolist() == [True, True]
    assert_allclose(found[2:4], by_quadrature(p, q, 1.0), atol=1e-8)
    assert_allclose(found[4:], [by_quadrature(p, q, alpha) for alpha in ALPHAS[4:]], rtol=1e-8)


def test_an_undefined_divergence_is_nan_with_a_warning():
    with pytest.warns(ja.FitWarning, match="1 of 6 results are NaN"):
        found = entropy(ja.Gamma(0.4, 1.0), ja.Gamma(0.4, 2.0), ALPHAS)
    assert np.isnan(found).tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("rates", [(2.0, 3.0), (0.1, 30.0), (1e4, 1.01e4), (4.9e-4, 3.1e-4)])
def test_counts_match_their_sums(rates):
    log_p, log_q = (stats.poisson(rate).logpmf(np.arange(20_000)) for rate in rates)
    found = entropy(*map(ja.Poisson, rates), ALPHAS)
    assert_near_one(found, lambda alpha: by_sums(log_p, log_q, alpha))


@pytest.mark.parametrize(("p", "q"), [((9, 0.3), (9, 0.99)), ((3000, 0.4), (4000, 0.31))])
def test_binomials_match_their_sums(p, q):
    log_p, log_q = (stats.binom(*law).logpmf(np.arange(q[0] + 1)) for law in (p, q))
    found = entropy(ja.Binomial(*p), ja.Binomial(*q), ALPHAS)
    assert_near_one(found, lambda alpha: by_sums(np.maximum(log_p, -1e9), log_q, alpha))
    back = entropy(ja.Binomial(*q), ja.Binomial(*p), ALPHAS)
    assert np.isinf(back).tolist() == [p[0] < q[0]] * 3 + [False] * 3


def test_a_vector_meets_a_model_on_its_symbols():
    model = ja.FinitePowerLaw(Q, SYMBOLS[:, None], [-0.09], 1.5)
    found = entropy(FINITE["P_hat"], model, ALPHAS)
    assert_near_one(found, lambda a: by_sums(np.log(FINITE["P_hat"]), np.log(model.probs), a))


def test_derivatives_of_the_divergence_match_differences():
    def divergence(mean, alpha):
        return entropy(ja.Student(0.0, 1.0, 2.0), ja.Student(mean, 2.0, 2.0), alpha)

    def differences(mean, alpha, h=1e-5):
        steps = (h, 0), (-h, 0), (0, h), (0, -h)
        values = [divergence(mean + m, np.full(len(ALPHAS), alpha + a))[0] for m, a in steps]
        return (values[0] - values[1]) / (2 * h), (values[2] - values[3]) / (2 * h)

    gradient = jax.jit(jax.grad(divergence, (0, 1)))
    for point in ((1.0, 2.0), (3.0, 1.6)):  # The closed form, and a clipped quadrature.
        with jax.enable_x64(True):
            found = gradient(*point)
        assert_allclose(found, differences(*point), rtol=1e-6)


def test_forward_projections_meet_the_references():
    for case in FINITE["forward"]:
        found = ja.forward_projection(Q, SYMBOLS, case["target_mean"], case["alpha"])
        assert_allclose(found, case["P_star"], atol=1e-13)
        assert_allclose(entropy(found, Q, case["alpha"]), case["I_Pstar_Q"], rtol=1e-11)


def test_the_forward_projection_passes_through_the_exponential_tilt():
    exact, *near = (ja.forward_projection(Q, SYMBOLS, 0.6, a) for a in (1, 1 - 1e-9, 1 + 1e-9))
    assert_allclose(np.diff(np.log(exact / Q), 2), 0, atol=1e-13)
    assert_allclose(exact @ SYMBOLS, 0.6, rtol=1e-14)
    assert_allclose(near, [exact, exact], atol=2e-9)


@given(vectors, vectors, st.sampled_from([0.2, 0.7, 1.0, 1.5, 2.0, 3.0]))
def test_the_forward_projection_obeys_pythagoras(q, p, alpha):
    features = np.stack([SYMBOLS, SYMBOLS**2], axis=1)
    best = ja.forward_projection(q, features, p @ features, alpha)
    assert_allclose(best @ features, p @ features, rtol=1e-7)
    gap = entropy(p, q, alpha) - entropy(p, best, alpha) - entropy(best, q, alpha)
    assert gap > -1e-7 and (gap < 1e-7 or best.min() == 0)


@pytest.mark.parametrize("alpha", [0.5, 1.0, 1.5, 3.0])
def test_forward_projections_at_the_edge_of_what_is_possible(alpha):
    assert_allclose(ja.forward_projection(Q, SYMBOLS, 4.0, alpha), np.eye(5)[4], atol=1e-12)
    twice = ja.forward_projection(Q, np.stack([SYMBOLS, 3 * SYMBOLS + 1], 1), [1.0, 4.0], alpha)
    assert_allclose(twice, ja.forward_projection(Q, SYMBOLS, 1.0, alpha), atol=1e-8)
    with pytest.warns(ja.FitWarning, match="convex hull"):
        assert np.isnan(ja.forward_projection(Q, SYMBOLS, 4.001, alpha)).all()


def tilted_by_bisection(q, target, alpha):
    """The forward projection with the feature `SYMBOLS`, at enough digits for any bracket."""
    with mpmath.workdps(120):
        gamma, g = mpmath.mpf(alpha) - 1, [mpmath.mpf(x) - target for x in SYMBOLS]
        base, theta = [mpmath.mpf(entry) ** gamma for entry in q], 0
        for step in range(380):
            mass = [max(b + theta * x, 0) ** (1 / gamma) for b, x in zip(base, g, strict=True)]
            theta -= mpmath.sign(mpmath.fdot(mass, g)) * mpmath.ldexp(1, 30 - step)
        return [float(entry / sum(mass)) for entry in mass]


@pytest.mark.parametrize(
    ("target", "alpha"), [(2**-30, 3.0), (1 - 2**-14, 5.0), (4 - 2**-20, 5.0), (2**-10, 10.0)]
)
def test_forward_projections_resolve_tiny_entries(target, alpha):
    q = np.array([0.02, 0.9, 0.07, 0.0, 0.01])
    exact = tilted_by_bisection(q, target, alpha)
    assert_allclose(ja.forward_projection(q, SYMBOLS, target, alpha), exact, atol=1e-13)
    single = ja.forward_projection(jnp.asarray(q), SYMBOLS, target, alpha)
    assert single.dtype == jnp.float32
    assert_allclose(single, exact, atol=2e-5)


@pytest.mark.parametrize("alpha", [1.2, 2.0, 5.0, 10.0])
@pytest.mark.parametrize("share", [1e-4, 0.0])
def test_a_face_on_which_q_is_faint_keeps_its_proportions(share, alpha):
    features = np.array([[0, 0], [1, 1], [2, 2], [0, 3], [1, 2.5]])
    face = np.array([0.25, 0.5, 0.25]) if share else np.full(3, 1 / 3)
    found = ja.forward_projection(np.append(share * face, [0.3, 0.7]), features, [1.0, 1.0], alpha)
    assert_allclose(found, [*face, 0, 0], atol=1e-8)


def test_only_above_alpha_one_can_a_projection_use_a_symbol_that_q_lacks():
    q = [0.5, 0.5, 0, 0, 0]
    # q + θ (x − 2) has mean 2 at θ = 0.15.
    assert_allclose(
        ja.forward_projection(q, SYMBOLS, 2.0, 2.0), [0.2, 0.35, 0, 0.15, 0.3], atol=1e-12
    )
    with pytest.warns(ja.FitWarning, match="q is positive"):
        assert np.isnan(ja.forward_projection(q, SYMBOLS, 2.0, 1.0)).all()


def test_the_forward_projection_differentiates_in_float32_and_a_failure_passes_zero():
    def first(target, alpha):
        return ja.forward_projection(Q, SYMBOLS, target, alpha)[0]

    # The fourth has an entry of 0.01, whose bracket is below the rounding of its terms.
    targets, alphas, h = np.array([1.5, 0.6, 1.5, 0.04, 9]), np.array([0.5, 1.5, 1, 10, 2]), 1e-6
    found = jax.jit(jax.vmap(jax.grad(first, (0, 1))))(jnp.asarray(targets), jnp.asarray(alphas))
    expected = [
        [(first(t + dt, a + da) - first(t - dt, a - da)) / (2 * h) for dt, da in np.eye(2) * h]
        for t, a in zip(targets[:4], alphas, strict=False)
    ]
    assert found[0].dtype == jnp.float32
    assert_allclose(np.transpose(found), [*expected, [0, 0]], atol=1e-4)


def reverse(p, base, alpha, exhaustive=False):
    family = ja.FinitePowerLaw(base, SYMBOLS[:, None])
    return ja.reverse_projection(p, family, alpha, exhaustive=exhaustive)


def test_reverse_projections_meet_the_references():
    for case in FINITE["reverse"]:
        model = reverse(FINITE["P_hat"], Q, case["alpha"]).model
        assert_allclose(model.theta, [case["theta"]], rtol=1e-12)
        assert_allclose(model.probs, case["P_theta"], rtol=1e-12)
        found = entropy(FINITE["P_hat"], model.probs, case["alpha"])
        assert_allclose(found, case["I_Phat_Ptheta"], atol=1e-14)


@pytest.mark.parametrize(("exhaustive", "name"), [(False, "linear"), (True, "global")])
def test_a_clipped_member_can_beat_the_solution_of_equation_10(exhaustive, name):
    case = FINITE["clipping_counterexample"]
    probs = reverse(case["P_hat"], [0.2] * 5, 2.0, exhaustive).model.probs
    assert_allclose(probs, case[f"P_{name}"], atol=1e-13)
    assert_allclose(entropy(case["P_hat"], probs, 2.0), case[f"I_{name}"], rtol=1e-12)


@pytest.mark.filterwarnings("ignore::jaxalpha.FitWarning")
@given(vectors, vectors, st.sampled_from([1.3, 2.0, 3.0]))
def test_no_member_is_nearer_than_the_exhaustive_projection(p, base, alpha):
    p = p**3 / np.sum(p**3)
    thetas = np.append(np.outer([-1, 1], np.geomspace(1e-6, 1e4, 4000)), [0, 1e12])
    members = np.maximum(base ** (alpha - 1) + thetas[:, None] * SYMBOLS, 0) ** (1 / (alpha - 1))
    distances = entropy(p, members, alpha)
    fit = reverse(p, base, alpha, exhaustive=True)
    if fit.ok:
        assert entropy(p, fit.model.probs, alpha) <= distances.min() + 1e-7
    else:  # The members come nearest as θ grows without bound.
        assert fit.status == ja.Status.NO_SOLUTION
        assert distances[-1] <= distances.min() + 1e-7


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: entropy([0.5, 0.5], [1.0, 0, 0], 2.0), "2 probabilities"),
        (lambda: entropy([1.5, -0.5], [0.5, 0.5], 2.0), "at least 0"),
        (lambda: entropy([0.5, 0.5], [0.5, 0.5], 0.0), "alpha must be"),
        (lambda: entropy(ja.Normal(), ja.Normal(0, 1), 2.0), "has no mean"),
        (lambda: entropy(ja.Poisson(1), ja.Normal(0, 1), 2.0), "whole numbers"),
        (lambda: ja.forward_projection(Q, np.ones((4, 1)), [1.0], 2.0), "a row for each"),
        (lambda: ja.reverse_projection(Q, ja.Normal(), 2.0), "whole numbers"),
        (lambda: reverse([0.5, 0.5], Q, 2.0), "has 5 values"),
        (lambda: ja.reverse_projection(Q, ja.Poisson(), 2.0, exhaustive=True), "no exhaustive"),
        (lambda: ja.projection_equation([0.5, 0.5], [1.0]), "no projection equation"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
