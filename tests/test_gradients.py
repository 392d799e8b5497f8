"""Derivatives of a fit and of its objective, against finite differences and known values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxalpha as ja
from jaxalpha.core import Data
from jaxalpha.core.sensitivity.linearization import linearize
from jaxalpha.fitting import gradients
from jaxalpha.fitting.batch import Settings
from jaxalpha.fitting.dataset import Outcome
from jaxalpha.fitting.problem import Call
from tests.oracles import quiet_fit, small_fit

pytestmark = pytest.mark.usefixtures("x64")

rng = np.random.default_rng(0)
N = 40
POINTS = np.append(rng.normal(size=N - 1), 1e200)
ROWS = np.vstack([rng.normal(size=(N - 1, 2)), [1e200, -1e200]])
FIVE = np.array([0.0, 1, 2, 3, 5])


class Laplace(ja.Family):
    loc: ja.Parameter = ja.parameter(ja.real)
    scale: ja.Parameter = ja.parameter(ja.positive)

    def log_prob(self, x):
        return -jnp.abs(x - self.loc) / self.scale - jnp.log(2 * self.scale)

    def log_power_integral(self, alpha):
        return (1 - alpha) * jnp.log(2 * self.scale) - jnp.log(alpha)


def finite_power_law(t):
    return ja.FinitePowerLaw(np.array([0.1, 0.2, 0.3, 0.4]) + t, [[0.0], [1], [2], [4]])


# The family as a function of a shift in its fixed fields, data, α, and the order to test to.
CASES = {
    "multivariate normal": (lambda t: ja.MultivariateNormal(), ROWS, 1.2, 2),
    "scan": (lambda t: ja.Student(std=1 + t), POINTS, 2.0, 1),
    "t": (lambda t: ja.Student(order=0.7 + t), POINTS, 1.2, 1),
    "poisson": (lambda t: ja.Poisson(), np.append(rng.poisson(4, N - 1), 1e9), 1.4, 1),
    "binomial": (lambda t: ja.Binomial(trials=10), np.arange(N) % 5.0, 1.4, 1),
    "beta": (lambda t: ja.Beta(), np.linspace(0.1, 0.8, N) ** 2, 1.2, 1),
    "log-normal": (lambda t: ja.LogNormal(log_std=1 + t), abs(POINTS), 1.3, 1),
    "exponential": (lambda t: ja.Exponential(), abs(POINTS), 1.3, 1),
    "categorical": (lambda t: ja.Categorical(categories=3), np.arange(N) % 3.0, 1.5, 1),
    "parabolic": (lambda t: ja.WignerParabolic(), POINTS, 2.3, 1),
    "multivariate student": (lambda t: ja.MultivariateStudent(), ROWS, 1.5, 1),
    "finite power law": (finite_power_law, 1.0 * rng.integers(0, 4, N), 1.5, 1),
    "a user's family with a kink": (lambda t: Laplace(), POINTS, 1.2, 1),
}


def check_rule(monkeypatch, make_family, x, alpha, order):
    """Differentiate along data, weights, α and fixed fields, at roots that `fit` finds apart.

    The roots travel in `init`, so that the solver is not compiled again with each derivative.
    """
    monkeypatch.setattr(gradients, "solve_batch", lambda problem, settings: problem.init)
    rng = np.random.default_rng(1)
    x_change = (
        rng.normal(size=x.shape) * np.minimum(abs(x), 1) * (not make_family(0).support.integer)
    )
    weights, weights_change = 1 + rng.random(len(x)), rng.normal(size=len(x))

    def call(v):
        moved = x + v[0] * x_change, alpha + v[2], weights + v[1] * weights_change
        return Call(make_family(v[3]), *moved, None)

    def root(v):
        fit = small_fit(*call(v)[:4]).check()
        fields = {name: getattr(fit.model, name) for name in fit.family.free_fields}
        outcome = Outcome(fields, fit.alpha, fit.status, fit.objective, fit.steps)
        return jax.tree.map(lambda leaf: leaf[None, None], outcome)

    def summary(outcome):
        leaves = [leaf.ravel() for leaf in (*outcome.fields.values(), outcome.objective)]
        return sum((leaf / np.arange(1, leaf.size + 1)).sum() for leaf in leaves)

    def value(v, outcome):
        problem = call(v).flattened(False, jnp)._replace(init=outcome)
        return summary(gradients.differentiable_batch(problem, Settings(1e-9, 9, False, False)))

    @jax.jit
    def derivatives(v, outcome):
        slope = functools.partial(jax.grad(value), outcome=outcome)
        return jax.jvp(slope, (v,), (jnp.ones(4),)) if order == 2 else (slope(v), None)

    h = 1e-4
    slope, bend = derivatives(np.zeros(4), root(np.zeros(4)))
    expected = [(summary(root(h * e)) - summary(root(-h * e))) / (2 * h) for e in np.eye(4)]
    assert_allclose(slope, expected, rtol=1e-4, atol=1e-5)
    if order == 2:
        above, below = (derivatives(v, root(v))[0] for v in (np.full(4, h), np.full(4, -h)))
        assert_allclose(bend, (above - below) / (2 * h), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_derivatives_match_finite_differences(name, monkeypatch):
    check_rule(monkeypatch, *CASES[name])


@pytest.mark.parametrize(("name", "order"), [("multivariate normal", 2), ("categorical", 1)])
def test_conjugate_gradients_give_the_same_derivatives(name, order, monkeypatch):
    monkeypatch.setattr("jaxalpha.families.bases.family.MAX_DENSE", 0)
    monkeypatch.setattr("jaxalpha.families.elliptical.inference.MAX_DENSE", 0)
    check_rule(monkeypatch, *CASES[name][:3], order)


@pytest.mark.parametrize(
    ("family", "x", "alpha"),
    [(ja.MultivariateNormal(), ROWS, 1.2), (ja.Student(order=0.7), POINTS, 1.2)],
)
def test_closed_forms_are_equation_4_by_autodiff(family, x, alpha):
    model = small_fit(family, x, alpha).model

    @jax.jit
    def both(model, x, alpha):
        data = Data.of(x)
        return family.linearize(model, data, alpha), linearize(
            model, family.free_fields, data, alpha
        )

    for closed, automatic in zip(*both(model, x, alpha), strict=True):
        assert_allclose(closed, automatic, atol=1e-7)


@jax.jit
def normal_derivatives(x, weights, alpha, gain):
    """Of the summed means of three datasets at two α. The second is reverse over reverse."""

    def total(x, weights, alpha, gain):
        fit = ja.fit(ja.Normal(), x + gain, alpha, weights=weights)
        return jnp.where(fit.ok, fit.model.mean, 0).sum()

    def first(*inputs):
        slopes = jax.grad(total, (0, 1, 2, 3))(*inputs)
        return slopes[0][0, 0], slopes

    return jax.grad(first, has_aux=True)(x, weights, alpha, gain)


def with_sixth_point(sixth, weight, scale=1.0):
    """The known sample beside a dataset of NaN and a tied one, at α = 1.5 and an invalid α."""
    x = np.array([np.append(scale * FIVE, sixth), np.full(6, np.nan), np.full(6, 2.0)])
    weights = np.tile(np.append(np.ones(5), weight), (3, 1))
    return normal_derivatives(x, weights, np.array([1.5, np.nan]), 0.0)


@pytest.mark.parametrize(("sixth", "weight"), [(1e300, 1), (np.nan, 0), (-np.inf, 0), (1e300, 0)])
def test_known_derivatives_beside_failures_and_far_or_absent_points(sixth, weight):
    bend, (x, weights, alpha, shared) = with_sixth_point(sixth, weight)
    found = x[0, 0], weights[0, 0], alpha[0], bend[0, 0], shared
    assert_allclose(found, [0.039843, -0.526606, -0.363223, 0.027379, 1], atol=1e-6)
    for zero in (x[0, 5], weights[0, 5], alpha[1], x[1:], weights[1:], bend[1:]):
        assert_allclose(zero, 0, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_any_units(scale):
    _, (x, weights, _, _) = with_sixth_point(np.nan, 0, scale)
    assert_allclose([x[0, 0], weights[0, 0] / scale], [0.039843, -0.526606], atol=1e-6)


def test_a_weight_of_zero_has_its_own_points_derivative():
    _, (_, weights, _, _) = with_sixth_point(0.0, 0)
    assert_allclose(weights[0, 5], weights[0, 0])


def test_the_default_alpha_moves_with_the_weights_under_vmap_and_jvp():
    def outputs(weights):
        fit = ja.fit(ja.Normal(), FIVE, weights=weights)
        return jnp.stack([fit.alpha, fit.model.std])

    along = jax.jit(jax.vmap(lambda w: jax.jvp(outputs, (w,), (jnp.arange(5.0),))))
    h = 1e-5
    values, slopes = along(1 + np.array([[0], [h], [-h]]) * np.arange(5.0))
    assert_allclose(slopes[0, 0], 10 / 16)  # Here γ = (n − 2.5) / 16.
    assert_allclose(slopes[0], (values[1] - values[2]) / (2 * h), rtol=1e-5)


def test_a_failed_fit_passes_nothing_to_a_fixed_field():
    def total(std):
        fit = quiet_fit(ja.Normal(mean=0.0, std=std), np.array([[1.0, 2], [1, np.nan]]), 1.0)
        return fit.model.std.sum() + jnp.where(fit.ok, fit.objective, 0).sum()

    assert_allclose(jax.jit(jax.grad(total))(1.0), 1 + (2.5 - 1))


def test_reverse_mode_in_tiles_shards_and_float32_lowers_for_accelerators():
    def total(x):
        return ja.fit(ja.Exponential(), x, jnp.float32([1.2, 1.5])).model.rate.sum()

    mesh, spec = jax.make_mesh((2,), ("data",)), jax.P("data")
    sharded = jax.shard_map(jax.grad(total), mesh=mesh, in_specs=spec, out_specs=spec)
    x = jax.ShapeDtypeStruct((600, 9), jnp.float32, sharding=jax.NamedSharding(mesh, spec))
    with jax.enable_x64(False):
        exported = jax.export.export(jax.jit(sharded), platforms=["cuda", "tpu"])(x)
    assert exported.out_avals[0].shape == x.shape
    assert "all_reduce" not in exported.mlir_module()  # No device's datasets reach another's.


@jax.jit
def student_loss(v, x, weights):
    def loss(v, x):
        return ja.generalized_log_likelihood(ja.Student(*v[:3]), x, v[3], weights)

    return jax.value_and_grad(loss, (0, 1))(v, x)


@pytest.mark.parametrize("order", [0.5, 1.0, 1.5])
@pytest.mark.parametrize(("alpha", "far"), [(1.0, 1.5), (1 + 1e-9, 1.5), (1.5, 1e300)])
def test_the_loss_has_finite_and_right_gradients(order, alpha, far):
    v = np.array([0.1, 1.2, order, alpha])
    x, weights = np.array([-1, 0.3, 0.9, far, np.nan, 1e300]), np.array([1, 2, 1, 1, 0, 0.0])
    _, (slope, x_slope) = student_loss(v, x, weights)
    values = np.array(
        [[student_loss(v + h * e, x, weights)[0] for e in np.eye(4)] for h in (1e-6, -1e-6)]
    )
    assert_allclose(slope, (values[0] - values[1]) / 2e-6, rtol=1e-6, atol=1e-8)
    assert_allclose(x_slope.sum(), -slope[0])
    assert_array_equal(x_slope[4:], 0)
