"""The exact maximum of ℓ(μ) = Σ w [1 − (x − μ)²/R²]₊, by a scan over its breakpoints x ± R.

A window is a run of the sorted sample. Its score is its weight less its sum of squares about its
own mean, over R². No score exceeds the maximum of ℓ, and the best score equals it. Sums are always
taken about a point of the window, so a huge value elsewhere costs no digits.
"""

import jax.numpy as jnp
from jax import Array

from jaxalpha.core.data import Data
from jaxalpha.core.lanes import when
from jaxalpha.core.order.quantiles import in_order
from jaxalpha.core.stepwise import in_parts
from jaxalpha.solvers.scan.breakpoints import best_window
from jaxalpha.solvers.scan.majority import best_majority_window

_MAJORITY_MAX_POINTS = 400
_LANES = 32


def scan(data: Data, unit: Array, radius: Array) -> tuple[Array, Array]:
    """The smallest μ that maximises ℓ for R = `radius` × `unit`, and ℓ there over the total weight.

    Only `radius` should depend on α: the rest of the work is then shared by all α.
    """
    data = in_order(data)
    # In parts, a dataset that needs a long search holds back few others.
    search = in_parts(lambda needed, *args: when(needed, lambda: best_window(*args)), _LANES)
    if data.weights is None and len(data.x) <= _MAJORITY_MAX_POINTS:
        *quick, settled = best_majority_window(data.x, unit, radius)
        mean, score = when(~settled, lambda: search(~settled, data, unit, radius), tuple(quick))
    else:
        mean, score = search(jnp.asarray(True), data, unit, radius)
    return mean, score / data.total
