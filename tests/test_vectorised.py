"""The arithmetic forms of logarithms and log-gammas, and their swap into traced code."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

from jaxalpha.core.vectorised import vectorised

RNG = np.random.default_rng(0)
X = np.concatenate(
    [
        10 ** RNG.uniform(-150, 300, 500),
        RNG.uniform(-20, 20, 500),
        1e-5 * RNG.normal(size=500),
        1 + 1e-5 * RNG.normal(size=500),
    ]
)
EDGES = np.array([0.0, -0.0, 1, 2, -1, -2, -3, 0.5, -0.5, np.inf, -np.inf, np.nan])


def swapped(function, *arrays):
    def run(*arrays):
        return vectorised(lambda: function(*arrays))

    slow = re.compile(r" = (log|log1p|pow|lgamma|digamma|polygamma)\b")
    assert slow.search(str(jax.make_jaxpr(function)(*arrays)))
    assert not slow.search(str(jax.make_jaxpr(run)(*arrays)))
    return jax.jit(run)(*arrays)


@pytest.mark.parametrize(
    ("ours", "exact", "floor"),
    [(jnp.log, np.log, 0), (jnp.log1p, np.log1p, 0), (lax.lgamma, special.gammaln, 1e-14)],
)
def test_values_and_edges(x64, ours, exact, floor):
    x = np.append(X, np.delete(EDGES, -2))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(swapped(ours, x), exact(x), rtol=2e-15, atol=floor)


def test_derivatives_of_the_log_gamma(x64):
    first, second = swapped(jax.vmap(jax.value_and_grad(jax.grad(lax.lgamma))), X)
    np.testing.assert_allclose(first, special.digamma(X), rtol=1e-11, atol=1e-14)
    np.testing.assert_allclose(second, special.polygamma(1, X), rtol=1e-13, atol=1e-150)


def test_powers(x64):
    x, y = (np.resize(grid, len(X)) for grid in np.meshgrid(EDGES, EDGES))
    x, y = np.append(x, np.abs(X)), np.append(y, RNG.uniform(-1, 1, len(X)))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(swapped(jnp.power, x, y), x**y, rtol=3e-13)


def test_loops_and_branches_are_entered(x64):
    def nested(x):
        return lax.cond(x[0] > 0, lambda: lax.map(jax.jit(jnp.log), x[None])[0], lambda: x)

    np.testing.assert_allclose(swapped(nested, np.abs(X)), np.log(np.abs(X)), rtol=2e-15)
