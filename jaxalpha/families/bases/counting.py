"""What the Poisson and the Binomial share: the statistic is the count, and escorts are sums."""

import math
from collections.abc import Callable
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core import Data, Status
from jaxalpha.core.bracket import unit
from jaxalpha.core.integration.lattice import lattice_rule
from jaxalpha.core.integration.overlap import of_masses
from jaxalpha.core.lanes import either, varying, when
from jaxalpha.core.numerics import epsilon, matmul
from jaxalpha.core.sensitivity.linearization import Linearization, linearize, scaled_powers
from jaxalpha.families.bases.closed_likelihood import ClosedLikelihood
from jaxalpha.families.bases.family import Family
from jaxalpha.solvers.exponential.newton import Moments, Vector, bounded, floored, solve_exponential
from jaxalpha.solvers.loop import Limits, Solution, verdict

_TAIL_DEPTH = 40
"""A sum leaves out terms below exp(−40) of the largest."""
_WINDOW = 72
"""So many counts, a stride apart, hold a model and the escorts that a fit usually meets."""
_STRIDE_PER_STD = 0.39


class Counting(ClosedLikelihood):
    """A log-concave law on the counts with one parameter, whose `moved` shifts θ."""

    def log_mass(self, x: Array) -> Array:
        """log p, continued smoothly between the counts, at an array of points."""
        raise NotImplementedError

    def variance(self) -> Array:
        raise NotImplementedError

    def mode(self) -> Array:
        raise NotImplementedError

    def statistic(self, x: Array) -> Array:
        return jnp.stack([x])

    def log_prob(self, x: Array) -> Array:
        return self.log_mass(x)

    def log_power_integral(self, alpha: Array) -> Array:
        x, weights = lax.stop_gradient(self._escort_rule(alpha))
        return jax.nn.logsumexp(alpha * self.log_mass(x) + jnp.log(weights))

    def log_power_mean(self, p: Family, gamma: Array) -> Array:
        if not isinstance(p, type(self)):
            return super().log_power_mean(p, gamma)
        end, largest = self.support.high, float(jnp.finfo(gamma.dtype).max) ** 0.85

        def narrowed(_: Array, ends: Array) -> Array:
            # p q^γ is log-concave, so the terms that matter lie in one run.
            span = jnp.log(ends[1] + 1) - jnp.log(ends[0] + 1)
            x = ends[0] + (ends[0] + 1) * jnp.expm1(span * jnp.linspace(0, 1, 32, dtype=span.dtype))
            x = jnp.minimum(x, ends[1])
            terms = p.log_mass(x) + gamma * self.log_mass(x)
            kept = terms >= terms.max() - _TAIL_DEPTH
            low = x.max(where=x < x.min(where=kept, initial=jnp.inf), initial=ends[0])
            high = x.min(where=x > x.max(where=kept, initial=0), initial=ends[1])
            return lax.stop_gradient(jnp.stack([jnp.floor(low), jnp.ceil(high)]))

        ends = jnp.stack([0 * gamma, jnp.minimum(jnp.minimum(p.support.high, end), largest)])
        low, high = lax.fori_loop(0, 12, narrowed, varying(lax.stop_gradient(ends)))
        rules = zip(lattice_rule(low, high), p._escort_rule(1 + 0 * gamma), strict=True)
        x, weights = (lax.stop_gradient(jnp.stack(pair)) for pair in rules)
        masses = p.log_mass(x) + jnp.log(weights)
        log_q = jnp.where(x > end, -jnp.inf, self.log_mass(jnp.minimum(x, end)))
        far = jax.nn.logsumexp(masses[0] + gamma * log_q[0])
        far = jnp.where(high < largest / 2, far, jnp.inf)
        # The nodes of p keep the digits near γ = 0, while q^γ barely tilts it and cuts nothing off.
        near, lost = of_masses(masses[1], log_q[1], gamma), jnp.exp(masses[1]).sum(where=x[1] > end)
        is_near = (abs(gamma) * jnp.maximum(1, abs(near)) < 0.01) & (lost < epsilon(x) ** 0.8)
        value = jnp.where(is_near | (gamma == 0), near, far / unit(gamma))
        return jnp.where((p.support.high > end) & (gamma <= 0), -jnp.inf, value)

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        # JAX's samplers work in float32, or lose their digits at large counts.
        model = lax.stop_gradient(self)
        return either(
            model.variance() < 16,
            lambda: model._sample_by_inversion(key, shape),
            lambda: model._sample_by_rejection(key, shape),
        )

    def plain_start(self, data: Data) -> Self:
        # Below α = 1 the ends of the sample weigh most, and L has a sharp bend where they balance.
        model, ends = self._likeliest(data), jnp.stack([data.x.min(), data.x.max()])
        slope = jnp.diff(model.log_mass(ends)) / jnp.maximum(1, jnp.diff(ends))
        return model.moved(-slope, self.parameter_names)

    def solve_likelihood(self, data: Data) -> Solution:
        model = self._likeliest(data)
        status = verdict((model.variance() == 0, Status.NO_SOLUTION), otherwise=Status.OK)
        return Solution.of(model, status, objective=data.mean(model.log_mass(data.x)))

    def solve_weighted(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        return start._climb(data, alpha, limits)

    def linearize(self, model: Self, data: Data, alpha: Array) -> Linearization:
        # As in the fit, every α is a tilt of one start, so that they share its log masses.
        start = self.start(lax.stop_gradient(data))
        eta = model.coefficients()[0] - start.coefficients()[0]
        is_far = ~(eta**2 * (1 + start.variance()) < 100)
        eta = jnp.where(is_far, 0, eta)
        is_exact, (_, mean, variance) = start._window_sums(alpha)(eta)
        offset = bounded(data.x - start.mode())
        log_p = floored(start.log_mass(data.x))
        powers = scaled_powers((alpha - 1) * (log_p + eta * offset), data)
        scores = offset - mean
        terms = powers * scores
        slope = alpha * variance - (alpha - 1) * data.mean(terms * scores)
        tilted = Linearization(powers, terms[None], data.mean(terms)[None], slope[None, None])
        general = jax.checkpoint(lambda: linearize(model, self.free_fields, data, alpha))
        return when((is_far | ~is_exact) & model.is_valid(), general, tilted)

    def diagnose(self, data: Data, status: Array) -> Array:
        at_end = self._likeliest(data).variance() == 0
        return verdict((at_end, Status.NO_SOLUTION), otherwise=status)

    def footprint(self, event: tuple[int, ...], alphas: int) -> int:
        return 2 * alphas + 8

    def _likeliest(self, data: Data) -> Self:
        return self.with_expected_statistic(data.mean(data.x)[None])

    def _climb(self, data: Data, alpha: Array, limits: Limits) -> Solution:
        """Newton's method from this model, in η = θ − θ₀ with the statistic x − mode."""
        mode, over_window = self.mode(), self._window_sums(alpha)

        def tilted(eta: Array) -> Counting:
            return self.moved(eta[None], self.parameter_names)

        def over_own_nodes(eta: Array) -> tuple[Array, Array, Array]:
            x, weights = tilted(eta)._escort_rule(alpha)
            exponent = alpha * (self.log_mass(x) + eta * (x - mode))
            terms = weights * jnp.exp(exponent - exponent.max())
            mean = (terms * (x - mode)).sum() / terms.sum()
            variance = (terms * (x - mode - mean) ** 2).sum() / terms.sum()
            return exponent.max() + jnp.log(terms.sum()), mean, variance

        def log_partition(eta: Vector) -> Array:
            # The escort's mean and variance are the derivatives, so its parabola stands for Ψ.
            here = lax.stop_gradient(eta[0])
            is_exact, moments = over_window(here)
            is_needed = ~is_exact & jnp.isfinite(here + self.log_mass(mode))
            log_sum, mean, variance = when(is_needed, lambda: over_own_nodes(here), moments)
            gap = eta[0] - here
            return log_sum / alpha + gap * (mean + gap * alpha * variance / 2)

        def judge(eta: Vector, weighted: Moments) -> Array:
            at_end = tilted(eta[0]).variance() <= 1e-8 * jnp.minimum(1, self.variance())
            return verdict((at_end, Status.NO_SOLUTION))

        found = solve_exponential(
            data,
            [bounded(data.x - mode)],
            floored(self.log_mass(data.x)),
            log_partition,
            [jnp.zeros_like(alpha)],
            alpha,
            limits,
            judge,
            lambda eta, step: jnp.abs(step[0]),
        )
        return found._replace(value=tilted(found.value[0]))

    def _window_sums(self, alpha: Array) -> Callable[[Array], tuple[Array, tuple[Array, ...]]]:
        """From η: whether the window holds that escort; its log sum; x − mode's mean, variance."""
        mode = self.mode()
        window, stride, is_cut = self._window()
        offset, log_p = window - mode, self.log_mass(jnp.minimum(window, self.support.high))
        within = window <= self.support.high
        features = jnp.stack([jnp.ones_like(offset), offset, offset**2, is_cut])
        peak = log_p.max()

        def over_window(eta: Array) -> tuple[Array, tuple[Array, Array, Array]]:
            exponent = jnp.where(within, alpha * (log_p - peak + eta * offset), -jnp.inf)
            sums = matmul(features, jnp.exp(exponent))
            mean, second, cut = sums[1:] / sums[0]
            variance = second - mean**2
            is_exact = (cut < epsilon(eta) ** 0.7) & ((stride == 1) | (variance > 1.3 * stride**2))
            return is_exact, (alpha * peak + jnp.log(stride * sums[0]), mean, variance)

        return over_window

    def _window(self) -> tuple[Array, Array, Array]:
        """Evenly spaced counts around the mode, their stride, and the ends that cut a sum short.

        A sum over every second or hundredth count is exact to rounding where the terms are smooth.
        """
        stride = jnp.maximum(1, jnp.floor(_STRIDE_PER_STD * jnp.sqrt(self.variance())))
        index, high = jnp.arange(_WINDOW, dtype=stride.dtype), self.support.high
        first = jnp.minimum(self.mode() - stride * (_WINDOW // 2), high - stride * (_WINDOW - 1))
        window = jnp.maximum(first, 0) + stride * index
        is_whole = (stride == 1) & ((window == 0) | (window == high))
        is_cut = ((index == 0) | (index == _WINDOW - 1)) & ~is_whole
        return window, stride, is_cut.astype(stride.dtype)

    def _escort_rule(self, alpha: Array) -> tuple[Array, Array]:
        """Nodes and weights for a sum of p^α, over the range that Bernstein's inequality gives."""
        depth, mode = _TAIL_DEPTH / alpha, self.mode()
        reach = jnp.ceil(3 + depth / 3 + jnp.sqrt(depth**2 / 9 + 2 * depth * self.variance()))
        high = jnp.minimum(mode + reach, self.support.high)
        return lattice_rule(jnp.maximum(mode - reach, 0), high)

    def _sample_by_inversion(self, key: Array, shape: tuple[int, ...]) -> Array:
        window, high = self._window()[0], self.support.high
        probs = jnp.where(window <= high, jnp.exp(self.log_mass(jnp.minimum(window, high))), 0)
        return jax.random.choice(key, window, shape, p=probs)

    def _sample_by_rejection(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Stadlober's ratio of uniforms, which accepts about 7 draws in 10."""
        center, peak = self.expected_statistic()[0] + 0.5, self.log_mass(self.mode())
        width = jnp.sqrt(8 / math.e * (self.variance() + 0.5)) + 3 - math.sqrt(12 / math.e)

        def attempt(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            key, draws, pending = state
            key, own = jax.random.split(key)
            u, v = 1 - jax.random.uniform(own, (2, *shape), center.dtype)
            x = jnp.floor(center + width * (v - 0.5) / u)
            refused = (x < 0) | (x > self.support.high) | (2 * jnp.log(u) > self.log_mass(x) - peak)
            return key, jnp.where(pending, x, draws), pending & refused

        state = varying((key, jnp.full(shape, center), jnp.full(shape, jnp.isfinite(peak))))
        return lax.while_loop(lambda state: state[2].any(), attempt, state)[1]
