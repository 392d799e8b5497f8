"""The Gamma variables behind the Gamma's, the Beta's and the Student's draws."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from jaxalpha.core.draws import log_gammas

draw = jax.jit(lambda k: log_gammas(jax.random.key(0), k, (50_000,)))


@pytest.mark.parametrize("k", [1e-3, 0.9, 1.0, 4.0, 1e4, 1e15])
def test_they_follow_the_law(x64, k):
    logs = np.asarray(draw(np.array(k)))
    if k < 1e6:
        assert stats.kstest(logs, stats.loggamma(k).cdf).pvalue > 1e-3
    else:
        assert stats.kstest((logs - np.log(k)) * k**0.5, "norm").pvalue > 1e-3


def test_their_mean_has_the_right_derivative_and_a_bad_shape_gives_nan(x64):
    slope = jax.jit(jax.grad(lambda k: draw(k).mean()))
    for k in (0.5, 4.0):
        assert slope(np.array(k)) == pytest.approx(special.polygamma(1, k), rel=0.02)
    assert jnp.isnan(draw(np.array(np.nan))).all()
