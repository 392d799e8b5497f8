"""L-BFGS with a line search, for starts so crude that Newton's method is not safe."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxalpha.core.lanes import select, unchecked
from jaxalpha.core.status import Status
from jaxalpha.solvers.ascent import dot
from jaxalpha.solvers.loop import Limits, iterate, verdict


def descend(loss: Callable[[Array], Array], start: Array, limits: Limits) -> Array:
    """A point where `loss` is no higher than at `start`, and has twice fallen by under `tol`."""
    import optax  # Few fits need it, so `import jaxalpha` does not pay for it.

    solver = optax.chain(optax.scale_by_lbfgs(memory_size=min(4, len(start))), optax.scale(-1.0))
    search = optax.scale_by_backtracking_linesearch(
        12, decrease_factor=0.25, increase_factor=jnp.inf
    )
    loss = jax.jit(loss)

    def along(direction: Array, point: Array, value: Array, gradient: Array) -> Any:
        state = search.init(point)
        return search.update(direction, state, point, value=value, grad=gradient, value_fn=loss)

    def step(state: tuple[Array, Any, Array]) -> tuple[tuple[Array, Any, Array], Array]:
        point, memory, last_fall = state
        # Forward mode keeps the NaN of a branch that is not taken out of the gradient.
        value, gradient = loss(point), jax.jacfwd(loss)(point)
        gradient = jnp.where(jnp.isfinite(gradient), gradient, 0)
        direction, memory = solver.update(gradient, memory, point)
        # Where the loss is not convex, the memory may point uphill.
        direction = jnp.where(dot(direction, gradient) > 0, -direction, direction)
        move, searched = unchecked(along, direction, point, value, gradient)
        fall = value - searched.value
        done = ~(fall > 0) | (jnp.maximum(fall, last_fall) < limits.tol)
        return (select(fall > 0, point + move, point), memory, fall), verdict((done, Status.OK))

    state = start, solver.init(start), jnp.full((), jnp.inf, start.dtype)
    return iterate(step, state, limits)[0][0]
