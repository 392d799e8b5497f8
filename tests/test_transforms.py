"""`fit` under JAX's transforms, on several devices, and in the forms meant for accelerators."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jaxalpha as ja
from jaxalpha.fitting import tiles
from tests.oracles import normal_fixed_point
from tests.own_families import Shifted

X = np.random.default_rng(0).normal(size=(600, 30)) + 7 * (np.arange(30) < 3)
ALPHAS = np.array([1.0, 1.4])
SPLIT = PartitionSpec("datasets")


def means(x, alpha=ALPHAS, family=ja.Normal()):  # noqa: B008
    return ja.fit(family, x, alpha).model.mean


@pytest.fixture(scope="module")
def expected():
    return means(X)


def test_jit_compiles_nothing_for_a_new_alpha_or_fixed_value():
    compilations = []
    means(X[0], ALPHAS, ja.Student(std=1.0))

    def listen(event, *_, **__):
        compilations.extend([event] * ("compile" in event))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        assert_allclose(means(X[0], [0.5, 3.0], ja.Student(std=100.0)), X[0].mean())
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compilations


def test_vmap_over_data_and_alpha(expected):
    nested = jax.vmap(jax.vmap(means, (0, None)), (None, 0))
    assert_allclose(jax.jit(nested)(X[:299], ALPHAS), expected[:, :299], atol=1e-4)


def test_scan_and_traced_mistakes(expected):
    def body(_, arguments):
        x, alpha, std = arguments
        return None, ja.fit(ja.Normal(std=std), x, alpha)

    _, fit = jax.lax.scan(body, None, (X[:3], np.array([1, -1, 1.5]), np.array([1, 1, -1.0])))
    assert fit.status.tolist() == [
        ja.Status.OK,
        ja.Status.INVALID_ALPHA,
        ja.Status.INVALID_PARAMETER,
    ]
    assert_allclose(fit.model.mean[0], expected[0, 0], atol=1e-5)


def test_concrete_data_stay_float64_inside_jit(expected):
    seen = []
    jax.jit(lambda y: seen.append(means(X)) or y)(1.0)
    assert isinstance(seen[0], np.ndarray)
    assert_allclose(seen[0], expected, 1e-15)


def sharded(x, axis_type):
    mesh = jax.make_mesh((2,), ("datasets",), (axis_type,), devices=jax.devices("cpu")[:2])
    return mesh, jax.device_put(x.astype(np.float32), NamedSharding(mesh, SPLIT))


@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_sharded_datasets_are_fitted_where_they_lie(expected, axis_type):
    _, x = sharded(X, axis_type)
    compiled = jax.jit(means).lower(x).compile()
    for collective in ("all-gather", "all-to-all", "collective-permute"):
        assert collective not in compiled.as_text()
    for result in (means(x), compiled(x)):
        assert result.sharding.shard_shape(result.shape) == (2, 300)
        assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        (ja.Normal(), (600, 30)),
        (ja.Student(std=1.0), (600, 30)),
        (ja.MultivariateStudent(), (60, 100, 3)),
    ],
    ids=["newton", "scan", "active set"],
)
def test_a_users_shard_map(family, shape):
    mesh, x = sharded(X.reshape(shape), AxisType.Auto)
    each = jax.shard_map(
        lambda x: means(x, 1.2, family), mesh=mesh, in_specs=SPLIT, out_specs=SPLIT
    )
    assert_allclose(jax.jit(each)(x), means(X.reshape(shape), 1.2, family), atol=1e-3)


def test_a_users_family_under_a_users_shard_map():
    mesh, x = sharded(X[:8], AxisType.Auto)

    def locations(x):
        return ja.fit(Shifted(kind=0), x, 1.3).model.loc

    each = jax.shard_map(locations, mesh=mesh, in_specs=SPLIT, out_specs=SPLIT)
    assert_allclose(jax.jit(each)(x), np.median(X[:8, 3:], axis=1), atol=0.4)


def test_vmap_over_no_datasets():
    assert jax.eval_shape(jax.vmap(means), X[:0]).shape == (0, 2)


def test_the_accelerator_form_gives_the_same_answers(expected, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(tiles, "_ACCELERATOR_TILE_BYTES", 600_000)  # Three chunks of 250 datasets.
    assert_allclose(means(X), expected, atol=1e-10)


def test_long_and_wide_samples_in_both_forms(monkeypatch):
    rng = np.random.default_rng(1)
    long, wide = rng.normal(size=70_001), rng.normal(size=(1501, 14))
    mean, _ = normal_fixed_point(long[:, None], 1.2, 0, np.eye(1), steps=40)
    means_14, _ = normal_fixed_point(wide, 1.2, 0, np.eye(14), steps=200)
    for _ in range(2):
        assert_allclose(means(long, 1.2), mean[0], atol=1e-9)
        assert_allclose(means(wide, 1.2, ja.MultivariateNormal()), means_14, atol=1e-8)
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, cpu, default: default(*a))


def test_memory_does_not_grow_with_datasets_times_alpha():
    def scratch(datasets, alphas):
        shapes = (
            jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((datasets, 1000), (alphas,))
        )
        return jax.jit(means).lower(*shapes).compile().memory_analysis().temp_size_in_bytes

    assert scratch(4096, 64) < 4096 * 1000 * 4 * 2


def test_map_tiles_pads_a_count_that_no_size_divides():
    assert_allclose(tiles.map_tiles(jnp.sum, (X[:101],), 16), X[:101].sum(axis=1), 1e-5)
