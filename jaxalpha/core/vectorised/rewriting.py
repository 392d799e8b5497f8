"""Swapping primitives in a traced function for the forms in `functions`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun

from jaxalpha.core.vectorised import functions

T = TypeVar("T")

_FORMS: dict[Any, tuple[Callable[..., Any], int]] = {
    lax.log_p: (functions.log, 1024),
    lax.log1p_p: (functions.log1p, 1024),
    lax.pow_p: (functions.power, 1024),
    lax.lgamma_p: (functions.log_gamma, 64),
    lax.digamma_p: (functions.digamma, 64),
    lax.polygamma_p: (functions.trigamma, 1),
}
"""Each primitive's replacement, and the fewest entries for which that is worth compiling."""


def vectorised(compute: Callable[[], T], wide: bool = False) -> T:
    """`compute()`, with the functions of its large float64 arrays replaced, unless it is `wide`.

    An accelerator has fast functions of its own.
    """
    if wide:
        return compute()
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()

    @functools.cache  # A function that is called twice stays one function.
    def within(jaxpr: Any) -> Any:
        if isinstance(jaxpr, ClosedJaxpr):
            return jaxpr.replace(jaxpr=within(jaxpr.jaxpr))
        return jaxpr.replace(eqns=[rewritten(eqn) for eqn in jaxpr.eqns])

    def rewritten(eqn: JaxprEqn) -> JaxprEqn:
        if _gains(eqn):
            form, _ = _FORMS[eqn.primitive]
            [call] = jax.make_jaxpr(form)(*(value.aval for value in eqn.invars)).eqns
            return call.replace(invars=eqn.invars, outvars=eqn.outvars)
        return eqn.replace(params={name: entered(value) for name, value in eqn.params.items()})

    def entered(value: Any) -> Any:
        if type(value) is tuple:  # The branches of a `cond`.
            return tuple(map(entered, value))
        return within(value) if isinstance(value, Jaxpr | ClosedJaxpr) else value

    return jax.tree.unflatten(jax.tree.structure(shapes), jaxpr_as_fun(within(traced))())


def _gains(eqn: Any) -> bool:
    if eqn.primitive not in _FORMS:
        return False
    first, result = eqn.invars[0], eqn.outvars[0].aval
    if eqn.primitive is lax.polygamma_p and not (isinstance(first, Literal) and first.val == 1):
        return False
    return result.dtype == np.float64 and result.size >= _FORMS[eqn.primitive][1]
