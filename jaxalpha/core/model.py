"""Models as frozen dataclasses and pytrees, whose methods are written for one model."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxalpha.core.arrays import array_api, as_float, is_traced
from jaxalpha.core.domains import Domain, Interval, real
from jaxalpha.core.lanes import broadcast_map

Parameter = Any
"""A field: a float array, or `None` while it is still to be estimated."""


def parameter(domain: Domain, *, default: Any = None) -> Any:
    """Declare a field that is estimated if left `None`, and fixed if given."""
    return dataclasses.field(default=default, metadata={"domain": domain, "estimated": True})


def constant(domain: Domain, *, required: bool = True) -> Any:
    """Declare a field that is never estimated, such as a number of trials."""
    return dataclasses.field(default=None, metadata={"domain": domain, "required": required})


@dataclass_transform(frozen_default=True)
class Model:
    """A distribution, or a batch of them along the leading axes of its fields.

    A subclass becomes a frozen dataclass. Fields declared with `parameter` or `constant` are the
    leaves of its pytree; any other field is static. It writes `log_prob` for one model and one
    point, and `sample` and `log_power_integral` for one model; they are mapped over batches here.
    """

    support: ClassVar[Interval] = real
    """Where each entry of an observation may lie. Make it a property if fields move it."""
    event_ndim: ClassVar[int] = 0
    is_normalized: ClassVar[bool] = True
    """False only for what `as_kernel` gives."""
    domains: ClassVar[dict[str, Domain]] = {}
    """The domain of each array field."""
    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The fields that can be estimated."""
    _static_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, frozen=True, eq=False, repr=False)
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        cls.domains = {f.name: f.metadata["domain"] for f in fields if "domain" in f.metadata}
        cls.parameter_names = tuple(f.name for f in fields if f.metadata.get("estimated"))
        cls._static_names = tuple(f.name for f in fields if f.name not in cls.domains)
        jax.tree_util.register_pytree_with_keys(
            cls, cls._flatten_with_keys, cls._unflatten, cls._flatten
        )
        for name, over_batch in _BATCHED_METHODS.items():
            if name in vars(cls):
                setattr(cls, name, over_batch(vars(cls)[name]))

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value, title = getattr(self, field.name), f"{type(self).__name__}'s {field.name}"
            if value is None and field.metadata.get("required"):
                raise ValueError(f"{title} must be given.")
            if value is not None and field.name in self.domains:
                vars(self)[field.name] = _checked(title, value, self.domains[field.name])
        self.batch_shape  # noqa: B018 (it raises if the fields do not broadcast)

    def __repr__(self) -> str:
        shown = (
            f"{name}={np.array2string(value, separator=', ')}"
            if isinstance(value, np.ndarray)
            else f"{name}={value!r}"
            for name in (*self._static_names, *self.domains)
            if (value := getattr(self, name)) is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def log_prob(self, x: Array) -> Array:
        """The log density at `x`, which is `(*batch, n, *event)` or one point."""
        raise NotImplementedError(f"{type(self).__name__} must define log_prob.")

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Random draws, `(*batch, *shape, *event)`."""
        raise NotImplementedError(f"{type(self).__name__} does not define sample.")

    def log_power_integral(self, alpha: Array) -> Array:
        """log ∫ p^α, which is +∞ where the integral diverges."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_power_integral.")

    def as_estimated(self) -> Self:
        """The model whose density gives the weights p^γ: this one, unless the family's estimator
        takes densities with respect to another measure than dx, as the LogNormal's does."""
        return self

    def as_kernel(self) -> Self:
        """This law up to a factor, to which L is blind: without its constant, if that is costly."""
        return self

    def replace(self, **fields: Any) -> Self:
        """A copy with some fields changed. Nothing is checked."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **fields)
        return copy

    @property
    def free_fields(self) -> tuple[str, ...]:
        """The names of the fields that a fit estimates."""
        return tuple(name for name in self.parameter_names if getattr(self, name) is None)

    @property
    def unset_fields(self) -> tuple[str, ...]:
        """The free fields, and those that follow α."""
        return tuple(name for name in self.domains if getattr(self, name) is None)

    @property
    def arrays(self) -> dict[str, Any]:
        """The array fields that are set."""
        return {name: a for name in self.domains if (a := getattr(self, name)) is not None}

    @property
    def ranks(self) -> Self:
        """For `broadcast_map`: how many trailing axes of each field belong to one model."""
        return self.replace(**{name: self.domains[name].ndim for name in self.arrays})

    @property
    def batch_shape(self) -> tuple[int, ...]:
        shapes = {k: a.shape[: a.ndim - self.domains[k].ndim] for k, a in self.arrays.items()}
        try:
            return np.broadcast_shapes(*shapes.values())
        except ValueError:
            raise ValueError(f"The fields' batch shapes do not broadcast: {shapes}.") from None

    def is_valid(self) -> Array:
        """Whether every field that is set lies in its domain."""
        inside = (self.domains[name].contains(a) for name, a in self.arrays.items())
        return functools.reduce(operator.and_, inside, jnp.asarray(True))

    def check_complete(self) -> None:
        """Raise unless this is a model, with every field set."""
        if missing := [name for name in self.domains if getattr(self, name) is None]:
            names = " and ".join(missing)
            raise ValueError(f"{type(self).__name__} has no {names}: give a value, or fit it.")

    def check_event(self, shape: tuple[int, ...]) -> None:
        """Raise unless an observation of this shape suits the fields that are set."""

    def check_points(self, x: Array) -> None:
        """Raise unless `x` is `(*batch, n, *event)`."""
        if x.ndim <= self.event_ndim:
            form = "(..., n, d), with a row for each observation" if self.event_ndim else "(..., n)"
            raise ValueError(f"x has shape {x.shape}, but {type(self).__name__} needs {form}.")
        self.check_event(x.shape[x.ndim - self.event_ndim :])

    def coordinate_count(self, free: tuple[str, ...]) -> int:
        """How many numbers the fields named in `free` hold, in one model."""
        return sum(self.domains[name].size(getattr(self, name)) for name in free)

    def moved(self, step: Array, free: tuple[str, ...]) -> Self:
        """The model at unconstrained coordinates `step` around this one, moving only `free`.

        Solvers and derivatives work in these coordinates, so a family that knows its scale
        overrides this to make them dimensionless.
        """
        fields, used = {}, 0
        for name in free:
            domain, value = self.domains[name], getattr(self, name)
            fields[name] = domain.moved(value, step[used : (used := used + domain.size(value))])
        return self.replace(**fields)

    def _flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        fields = vars(self)
        return [fields[k] for k in self.domains], tuple(fields[k] for k in self._static_names)

    def _flatten_with_keys(self) -> tuple[list[Any], tuple[Any, ...]]:
        leaves, static = self._flatten()
        return list(zip(map(jax.tree_util.GetAttrKey, self.domains), leaves, strict=True)), static

    @classmethod
    def _unflatten(cls, static: tuple[Any, ...], leaves: Iterable[Any]) -> Self:
        model = object.__new__(cls)
        vars(model).update(zip((*cls.domains, *cls._static_names), (*leaves, *static), strict=True))
        return model


def _checked(title: str, value: Any, domain: Domain) -> Any:
    array = as_float(title, value)
    if not hasattr(array, "ndim") or array.ndim < domain.ndim:
        raise ValueError(f"{title} must be {domain}, not {value!r}.")
    if not is_traced(array) and not np.all(domain.contains(np.asarray(array))):
        raise ValueError(f"{title} must be {domain}, not {np.array2string(np.asarray(array))}.")
    return array.copy() if isinstance(array, np.ndarray) else array


def _batched_log_prob(method: Callable[..., Array]) -> Callable[..., Array]:
    def at_point(model: Model, x: Array) -> Array:
        support = model.support
        if support is real:
            return method(model, x)
        # Mask the input as well as the output, so that gradients stay finite.
        inside = support.contains(x) | jnp.isnan(x)
        value = method(model, jnp.where(inside, x, support.member))
        return jnp.where(inside.all(), value, -jnp.inf)

    def log_prob(self: Model, x: Array) -> Array:
        self.check_complete()
        if x.ndim == self.event_ndim:
            self.check_event(x.shape)
            return broadcast_map(at_point, (self, x), (self.ranks, x.ndim))
        self.check_points(x)
        at_points = jax.vmap(at_point, (None, 0))
        return broadcast_map(at_points, (self, x), (self.ranks, self.event_ndim + 1))

    log_prob.__doc__ = method.__doc__ or Model.log_prob.__doc__
    return array_api(jax.jit(log_prob))


def _batched_sample(method: Callable[..., Array]) -> Callable[..., Array]:
    @functools.partial(jax.jit, static_argnums=2)
    def draw(model: Model, key: Array, shape: tuple[int, ...]) -> Array:
        model.check_complete()
        batch, dtype = model.batch_shape, jnp.result_type(*model.arrays.values())
        keys = jax.random.split(key, batch) if batch else key
        draws = broadcast_map(
            lambda m, k: method(m, k, shape), (model, keys), (model.ranks, key.ndim)
        )
        return draws.astype(dtype)

    def sample(self: Model, key: Array, shape: int | tuple[int, ...] = ()) -> Array:
        return draw(self, key, tuple(map(operator.index, np.atleast_1d(shape))))

    sample.__doc__ = method.__doc__ or Model.sample.__doc__
    return array_api(sample)


def _batched_log_power_integral(method: Callable[..., Array]) -> Callable[..., Array]:
    def log_power_integral(self: Model, alpha: Array) -> Array:
        self.check_complete()
        return broadcast_map(method, (self, alpha), (self.ranks, 0))

    log_power_integral.__doc__ = method.__doc__ or Model.log_power_integral.__doc__
    return array_api(jax.jit(log_power_integral))


_BATCHED_METHODS = {
    "log_prob": _batched_log_prob,
    "sample": _batched_sample,
    "log_power_integral": _batched_log_power_integral,
}
