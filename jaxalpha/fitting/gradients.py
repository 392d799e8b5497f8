"""Derivatives of a fit: the implicit derivatives of equation (4).

The solver is never differentiated. If g(θ, inputs) = 0 is equation (4), the estimate moves by
θ̇ = −(∂g/∂θ)⁻¹ ∂g/∂inputs. The rule takes θ from the differentiable fit itself, so that it can be
differentiated in turn.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from jaxalpha.core import Data, Status
from jaxalpha.core.equations import differentiable_data, objective
from jaxalpha.core.lanes import select, varying
from jaxalpha.core.sensitivity.linearization import Linearization
from jaxalpha.families import Family
from jaxalpha.fitting.batch import Problem, Settings, datasets_per_tile, solve_batch
from jaxalpha.fitting.dataset import Outcome, model_of
from jaxalpha.fitting.tiles import map_lanes, map_tiles

T = TypeVar("T")
Fields = dict[str, Array]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def differentiable_batch(problem: Problem, settings: Settings) -> Outcome:
    """`solve_batch`, with derivatives of every order. A failed fit has derivative zero."""
    return solve_batch(problem, settings)


def _batch_jvp(settings: Settings, primals: Any, tangents: Any) -> tuple[Outcome, Any]:
    outcome = differentiable_batch(*primals, settings)
    # The root does not depend on where the solver started.
    problem, change = primals[0]._replace(init=None), tangents[0]._replace(init=None)
    change = jax.tree.map(lambda leaf: None if isinstance(leaf, SymbolicZero) else leaf, change)
    tile = datasets_per_tile(problem, settings)
    fields, alpha, value = map_tiles(_dataset_tangent, (problem, change, outcome), tile)
    whole: Any = SymbolicZero(jax.typeof(outcome.status).to_tangent_aval())
    return outcome, Outcome(fields, alpha, whole, value, whole)


differentiable_batch.defjvp(_batch_jvp, symbolic_zeros=True)


def gated(passes: Array, tree: T) -> T:
    """The same values, with derivative zero where `passes` is false, even against a NaN."""
    return select(passes, tree, lax.stop_gradient(tree))


def _dataset_tangent(
    problem: Problem, change: Problem, outcome: Outcome
) -> tuple[Fields, Array, Array]:
    """How one dataset's fields, α and L follow a `change` in its inputs, where `None` is zero."""
    ok = outcome.status == Status.OK

    def sound(leaf: Array) -> Array:
        # A failed fit repeats a good one, so that no NaN meets the data that they share.
        return select(ok, leaf, lax.stop_gradient(leaf)[jnp.argmax(ok)][None])

    # Reverse mode keeps only the inputs, and does all its work on a tile while that is in cache.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def lane(fields: Fields, alpha: Array, alpha_change: Array | None) -> Any:
        own = problem._replace(alphas=None if problem.alphas is None else alpha)
        return _fit_tangent(own, change._replace(alphas=alpha_change), fields, alpha, ok.any())

    lanes = (*jax.tree.map(sound, (outcome.fields, outcome.alpha)), change.alphas)
    tangents = map_lanes(lane, lanes, 16 * problem.x.size * problem.x.dtype.itemsize)
    return jax.tree.map(lambda leaf: select(ok, leaf, jnp.zeros((), leaf.dtype)), tangents)


def _fit_tangent(
    problem: Problem, change: Problem, fields: Fields, alpha: Array, ok: Array
) -> tuple[Fields, Array, Array]:
    def inputs(problem: Problem, fields: Fields) -> tuple[Family, Family, Data, Array]:
        family, x, weights, given, _ = gated(ok, problem)
        moving = _chosen_alpha(family, Data.of(x, weights), alpha) if given is None else given
        model, data = model_of(family, fields, moving), differentiable_data(family, x, weights)
        return family, model, data, moving

    def equation(problem: Problem) -> tuple[Array, Any]:
        family, model, data, moving = inputs(problem, fields)
        linear = family.linearize(model, data, moving)
        return linear.residual, (family, model, data, moving, linear)

    def value(at: tuple[Problem, Fields]) -> tuple[tuple[Array, Array], None]:
        _, model, data, moving = inputs(*at)
        return (moving, objective(model, data, moving)), None

    moves = {}
    if fields:
        push, held = _partial_jvp(equation, problem, change)
        moves = _response(push, *held)
    # The fields' part in the change of L is zero, unless the fit rests on a kink.
    (alpha_change, value_change), _ = _partial_jvp(value, (problem, fields), (change, moves))
    return moves, alpha_change, value_change


def _chosen_alpha(family: Family, data: Data, alpha: Array) -> Array:
    """`alpha` as a function of the inputs: retries and "auto" take a multiple of the default γ."""
    gamma = family.default_alpha(data) - 1
    alpha, held = lax.stop_gradient((alpha, gamma))
    return alpha + jnp.where(held == 0, 1, (alpha - 1) / held) * (gamma - held)


def _response(
    push: Array, family: Family, model: Family, data: Data, alpha: Array, linear: Linearization
) -> Fields:
    """The change in the free fields that cancels a `push` on the residual."""
    free, origin = family.free_fields, varying(jnp.zeros(push.shape, push.dtype))
    step = family.response(model, data, alpha, linear, push)
    _, moved = jax.jvp(lambda step: model.moved(step, free), (origin,), (step,))
    return {name: getattr(moved, name) for name in free}


def _partial_jvp(function: Callable[[T], Any], at: T, change: T) -> tuple[Any, Any]:
    """The tangent and the aux of `function`, moving only the leaves that `change` holds."""
    tree: Any
    leaves, tree = jax.tree.flatten(at)
    moving = {i: leaf for i, leaf in enumerate(tree.flatten_up_to(change)) if leaf is not None}

    def of_moving(some: dict[int, Array]) -> Any:
        return function(tree.unflatten(some.get(i, leaf) for i, leaf in enumerate(leaves)))

    return jax.jvp(of_moving, ({i: leaves[i] for i in moving},), (moving,), has_aux=True)[1:]
