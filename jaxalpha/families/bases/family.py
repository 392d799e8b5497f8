"""What `fit` asks of a family, with the answers that serve any density."""

import math
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxalpha.core import Data, Model, Status
from jaxalpha.core.domains import Interval
from jaxalpha.core.integration.grid import Grid
from jaxalpha.core.integration.overlap import on_counts, on_line
from jaxalpha.core.integration.pieces import Outline
from jaxalpha.core.integration.quadrature import PowerIntegral
from jaxalpha.core.integration.tails import model_quantiles
from jaxalpha.core.lanes import varying
from jaxalpha.core.order.quantiles import tied_share
from jaxalpha.core.sensitivity import asymptotics
from jaxalpha.core.sensitivity.kinks import pinned
from jaxalpha.core.sensitivity.linearization import (
    MAX_DENSE,
    Linearization,
    iterated_response,
    linearize,
)
from jaxalpha.core.sensitivity.sandwich import Entries, InfluenceSums, influence_sums
from jaxalpha.core.stepwise import in_parts
from jaxalpha.solvers.general.first_guess import first_guess, has_pole, pole_limit
from jaxalpha.solvers.general.maximum import maximize
from jaxalpha.solvers.loop import Limits, Solution, verdict


class Family(Model):
    """A parametric family. A field left `None` is estimated, and a field that is given is fixed.

    The hooks below are called on the family as the user gave it, for one dataset and one α.
    """

    multivariate: ClassVar["type[Family] | None"] = None
    """The family that takes several columns as one sample."""
    smooth: ClassVar[bool] = False
    """Whether log p is known to be smooth in the fields, which spares the search for kinks."""

    def log_power_integral(self, alpha: Array) -> Array:
        """log ∫ p^α, which is +∞ where the integral diverges."""
        return PowerIntegral.around(self, alpha).at(self)[0]

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Random draws, `(*batch, *shape, *event)`."""
        dtype = jnp.result_type(*self.arrays.values())
        shares = jax.random.uniform(key, (math.prod(shape),), dtype, jnp.finfo(dtype).epsneg)
        return model_quantiles(self, shares).reshape(shape)

    def start(self, data: Data) -> Self:
        """A robust first guess of the free fields. All α of a dataset share it."""
        return self._with_fields_of(first_guess(self.as_kernel(), self._known_support, data))

    def excludes(self, x: Array) -> Array | bool:
        """Whether any of these finite values lies outside the support of every member."""
        if not isinstance(type(self).support, property):
            return self.support.excludes_finite(x)
        # An end that a free field moves is NaN, and excludes nothing.
        support = self._unknown().support
        beyond = (x < support.low) | (x > support.high)
        on_end = (x == support.low) | (x == support.high)
        return (
            beyond | (on_end & (not support.closed)) | (support.integer & (x != x.round()))
        ).any()

    def plain_start(self, data: Data) -> Self:
        """The start wherever `needs_robust_start` is false."""
        return self.start(data)

    def needs_start(self, alpha: Array) -> Array | bool:
        """False where `solve` is a closed form, which spares the work of a start."""
        return True

    def needs_robust_start(self, alpha: Array) -> Array | bool:
        return True

    def at_alpha(self, alpha: Array) -> Self:
        """The family with any field that follows α filled in."""
        return self

    def comparable(self, model: Self) -> Self:
        """A fitted `model`, in the form in which "auto" compares it with the fits at other α."""
        return model.as_estimated()

    def accepts(self, alpha: Array, event: tuple[int, ...]) -> Array:
        """Whether the fit is defined at this positive α."""
        return jnp.asarray(True)

    def accepts_data(self, data: Data, alpha: Array) -> Array | bool:
        """What `solve` judges by the robust start. It is asked when `init` replaces that."""
        return True

    def min_points(self, event: tuple[int, ...]) -> int:
        """The fewest observations that determine the free fields."""
        return max(1, len(self.free_fields))

    def default_alpha(self, data: Data) -> Array:
        """85% efficiency for a Normal's mean, and less robustness where n is small for d."""
        d, n = data.x[0].size, data.size
        q = (1 - 0.85 ** (2 / (d + 2))) ** 0.5
        stable = 0.7 / d * jnp.maximum(1, jnp.sqrt(n / (8 * d)))
        affordable = jnp.maximum(0, n - 1.5 * d - 1) / (16 * d)
        gamma = jnp.minimum(q / (1 - q), jnp.minimum(stable, affordable))
        if self.solves_generally and not self.event_ndim:
            gamma = jnp.minimum(gamma, pole_limit(self._known_support, data))
        return 1 + gamma

    def may_retry(self, start: Self) -> Array:
        """Whether a collapse at the default α may be tried again at a lower one."""
        return jnp.asarray(True)

    def solve(self, start: Self, data: Data, alpha: Array, limits: Limits) -> Solution:
        """The local maximum of L reached from `start`. The solution's value is a model."""
        law, free, support = start.as_kernel(), self.free_fields, self._known_support
        integrate = type(law).log_power_integral is Family.log_power_integral
        grid = None if self.event_ndim else Grid.around(data, support)
        found = maximize(law, free, data, alpha, limits, grid, integrate)
        # A fit keeps its own pole mild enough for α, and so is biased if the data's is not.
        biased = (found.status == Status.OK) & (
            not self.event_ndim
            and has_pole(found.value, support) & (alpha - 1 >= 4 * pole_limit(support, data))
        )
        status = verdict((biased, Status.DIVERGENT), otherwise=found.status)
        return found._replace(value=start._with_fields_of(found.value), status=status)

    def diagnose(self, data: Data, status: Array) -> Array:
        """A more telling status for a run that collapsed or did not converge, if there is one."""
        if self.event_ndim:
            return status
        if self._known_support.integer:
            return verdict((tied_share(data) == 1, Status.NO_SOLUTION), otherwise=status)
        return verdict((tied_share(data) > 0.5, Status.TIED), otherwise=status)

    def linearize(self, model: Self, data: Data, alpha: Array) -> Linearization:
        """Equation (4) around a fitted `model`, for the derivatives of the fit."""
        model, free = model.as_estimated().as_kernel(), self.free_fields
        linear = linearize(model, free, data, alpha)
        return pinned(linear, model, free, data) if model._may_have_kinks else linear

    def response(
        self, model: Self, data: Data, alpha: Array, linear: Linearization, push: Array
    ) -> Array:
        """The step from a fitted `model` that cancels a `push` on the residual of `linear`."""
        if len(push) <= MAX_DENSE:
            return linear.response(push)
        _, slope = jax.linearize(
            lambda step: -self.linearize(model.moved(step, self.free_fields), data, alpha).residual,
            varying(jnp.zeros(push.shape, push.dtype)),
        )
        return iterated_response(slope, push)

    def influence_sums(self, model: Self, data: Data, alpha: Array) -> InfluenceSums:
        """The points' influence on a fitted `model`, for its standard errors."""
        free, entries = self.free_fields, Entries(model, self.free_fields)
        if model._may_have_kinks:
            linear = linearize(model.as_estimated(), free, data, alpha)
            hidden = asymptotics.hidden_slope(model, free, alpha)
            linear = linear._replace(slope=linear.slope + hidden)
            # Only about √n points cross a kink within the estimate's own error.
            return influence_sums(entries, linear, data, noise=hidden * data.n**-0.25 / 2)
        return influence_sums(entries, self.linearize(model, data, alpha), data)

    def influence(self, model: Self, x: Array, alpha: Array) -> dict[str, Array]:
        """The influence function of each free field at `model`, at points `(n, *event)`."""
        return asymptotics.influence(model, self.free_fields, x, alpha)

    def variances(self, model: Self, alpha: Array) -> Array:
        """The asymptotic variance of each of the `Entries`, in units that do not depend on α."""
        return asymptotics.variances(model, self.free_fields, alpha)

    def outline(self) -> Outline:
        """For one scalar model: where its mass lies."""
        held = lax.stop_gradient(self)
        return Outline.of(held.log_prob, self.support, held)

    def log_power_mean(self, p: "Family", gamma: Array) -> Array:
        """For one model q and another, `p`: (1/γ) log E_p q^γ, the divergence's joint term."""
        if self.event_ndim:
            names = f"{type(p).__name__} and {type(self).__name__}"
            raise ValueError(f"No quadrature serves the multivariate laws {names}.")
        if self.support.integer:
            return on_counts(p, self, gamma)
        return on_line(
            lambda x: (p.log_prob(x), self.log_prob(x)), p.outline(), self.outline(), gamma, 32
        )

    def footprint(self, event: tuple[int, ...], alphas: int) -> int:
        """About how many numbers a fit holds for each point. It sets the size of a tile."""
        return 4 * alphas + 2 if self.solves_generally else alphas + 8

    def is_outlier(self, x: Array, level: Array) -> Array:
        """For one model: which points of `x`, `(n, *event)`, lie outside its central `level`."""
        shares = jnp.stack([1 - level, 1 + level]) / 2
        low, high = in_parts(model_quantiles, 64)(*lax.stop_gradient((self, shares)))
        return (x < low) | (x > high) | (~self.support.contains(x) & ~jnp.isnan(x))

    @property
    def solves_generally(self) -> bool:
        """Whether the general solver fits it, which always gives L."""
        return type(self).solve is Family.solve

    def _with_fields_of(self, law: Model) -> Self:
        return self.replace(**{name: getattr(law, name) for name in self.parameter_names})

    @property
    def _may_have_kinks(self) -> bool:
        return not (self.smooth or self.event_ndim or self.support.integer)

    @property
    def _known_support(self) -> Interval:
        """The support, without its ends if it is a property, since free fields may move them."""
        if not isinstance(type(self).support, property):
            return self.support
        return Interval(integer=self._unknown().support.integer)

    def _unknown(self) -> Self:
        return self.replace(**dict.fromkeys(self.unset_fields, jnp.asarray(jnp.nan)))
