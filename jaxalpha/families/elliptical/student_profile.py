"""The Student's part in equation (4) as a function of r², and what its edge adds to the slope.

The density is proportional to B^(1/(order−1)), with the bracket B = [1 + taper × rate × r²]₊.
"""

import jax.numpy as jnp
from jax import Array

from jaxalpha.core import Data
from jaxalpha.core.numerics import log1p_ratio
from jaxalpha.core.sensitivity.linearization import scaled_powers
from jaxalpha.families.elliptical.influence import Shape
from jaxalpha.families.elliptical.linearization import Profile, Spherical
from jaxalpha.solvers.elliptical.ellipsoids import Free

_WIDTH = 1.5
"""The window's reach in log r², times n^¼ √d. It and `trust` were set by simulated coverage."""


def power_profile(shape: Shape, r2: Array, data: Data, alpha: Array, matched: bool) -> Profile:
    """`matched` tells that the order follows α, so that p^γ is the bracket itself."""
    rise = shape.taper * shape.rate * r2
    inside = rise > -1
    if matched:
        bracket = _bracket(shape, r2)
        scale = 1 / data.mean(bracket)
        return Profile(scale * bracket, jnp.where(inside, 2 * shape.rate * scale, 0))
    r2, rise = jnp.where(inside, r2, 0), jnp.where(inside, rise, 0)
    powers = scaled_powers((1 - alpha) * shape.rate * r2 * log1p_ratio(rise), data, ~inside)
    phi = shape.phi(r2)
    return Profile(powers, powers * phi, (alpha - 1 + shape.taper) * powers * phi * phi)


def across_edge(
    exact: Profile, shape: Shape, free: Free, r2: Array, data: Data, alpha: Array
) -> Profile:
    """The profile with the decay that points meet as they cross the edge of a compact support.

    There the pull drops as B^m, and at α = order it jumps. No point lies on the edge, so the
    derivative misses that. A secant across a window that narrows as n grows does not.
    """
    (d, rate, taper), matched = shape, exact.decay is None
    gap = jnp.where(taper < 0, -taper, 1)
    m = 0 if matched else jnp.maximum((alpha - 1) / gap - 1, 0)
    steep = (taper < 0) & (alpha > 1) & (m < 1)
    edge, width = 1 / (gap * rate), _WIDTH * data.n**-0.25 / d**0.5
    near, far = edge * jnp.exp(-width), edge * jnp.exp(width)

    def pull(r2: Array, edge: Array) -> Array:
        return jnp.where(r2 < edge, jnp.where(r2 < edge, 1 - r2 / edge, 1) ** m, 0)

    # A point inside draws the support over itself, so a fit leaves a gap at its edge. The density
    # there is that of the points as fits without them would see them.
    mean_pull = data.mean(exact.pulls)
    leverage = (2 * free.mean + (r2 - 1 if free.cov else 0)) * (1 / (data.n * mean_pull))
    apart = r2 * (1 + leverage * exact.pulls)
    window = (near <= apart) & (apart < far)
    count, inner = (data.n * data.mean(part) for part in (window, window & (apart < edge)))
    # The geometric mean of the two halves follows a steep density, and vanishes where data end.
    balance = 2 * jnp.sqrt((inner + 0.5) * (count - inner + 0.5)) / (count + 1)
    level = 2 * rate if matched else mean_pull
    scale = level / data.mean(_bracket(shape, r2) if matched else pull(r2, edge)) / width

    def on_edge(points: Array) -> Spherical:
        location = jnp.where(steep, balance * scale * width**m * points / (data.n * d), 0)
        return Spherical(location, location * edge / (d + 2), location * edge / (d + 2))

    profile = exact._replace(noise=on_edge(count / jnp.sqrt(jnp.maximum(count, 1))))
    directed = d > 1 or all(free)
    if matched and not directed:
        return profile._replace(even=on_edge(count))
    # A point in the window stands for one on the edge, which has a longer lever on the scale.
    lever = edge / jnp.where(window, r2, 1) if free.cov else 1
    drop = (pull(apart, far) - pull(apart, near)) * scale * jnp.where(window, balance * lever, 1)
    secant = drop / jnp.where(r2 > 0, r2, 1)
    decay = jnp.where(steep, secant, 0 if exact.decay is None else exact.decay)
    if not directed:
        return profile._replace(decay=decay)
    # A few points in the window cannot tell directions apart.
    trust = jnp.where(steep, count / (count + 2 * d * d), 1)
    even = on_edge(count) if matched else Spherical.of_decay(decay, r2, data)
    return profile._replace(decay=trust * decay, even=Spherical(*((1 - trust) * e for e in even)))


def _bracket(shape: Shape, r2: Array) -> Array:
    rise = shape.taper * shape.rate * r2
    return jnp.where(rise > -1, 1 + rise, 0)
