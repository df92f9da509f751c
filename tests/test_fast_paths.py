"""Inputs that take a kernel of their own give the answer that every other input gets."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from support import assert_close, assert_promise, normal, planted

import eckart


def exact_covariance(X):
    whole = X.astype(np.int64)
    n, sums = len(X), whole.sum(axis=0).astype(object)
    scaled = n * (whole.T @ whole).astype(object) - np.outer(sums, sums)
    return (scaled * Fraction(1, n * (n - 1))).astype(np.float64)


@pytest.mark.parametrize("shape", [(131, 41), (5003, 150), (2300, 530)])
@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("u1", 0, 255), ("?", 0, 1), ("i1", -128, 127), ("i8", -2047, 2047), ("f8", 0, 255)],
)
def test_small_whole_numbers_have_an_exact_covariance(shape, dtype, low, high):
    X = np.random.default_rng(0).integers(low, high + 1, shape)
    # The largest sums, and a column that nearly cancels.
    X[:, 0], X[:, 1], X[:, 2], X[5, 2] = low, high, high, high - 1
    X = X.astype(dtype)
    expected = exact_covariance(X)
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    for cells in (X, np.asfortranarray(X)):
        assert np.all(np.abs(eckart.covariance(cells) - expected) <= 1e-14 * sizes)


@pytest.mark.parametrize("odd", [0.5, 1 + 1e-9, 256, -1, 2048, 2.0**32, 1e20])
def test_one_cell_that_is_no_small_whole_number(odd):
    X = np.random.default_rng(1).integers(0, 4, (3000, 64)).astype(float)
    X[2900, 63] = odd
    expected = np.cov(X, rowvar=False)
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.all(np.abs(eckart.covariance(X) - expected) <= 1e-13 * sizes)


def test_a_gap_among_whole_numbers_is_named():
    X = np.ones((3000, 64))
    X[2900, 63] = np.nan
    with pytest.raises(ValueError, match="row 2900, column 63"):
        eckart.pca(X, 2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(700, 150), (150, 700)])
@pytest.mark.parametrize("deviations", [0, 3.9, 4.5])
def test_offsets_around_the_limit_for_cells_read_in_place(dtype, order, shape, deviations):
    X = planted(*shape, 1 / np.arange(1, 141))
    X = np.asarray(X + deviations * X.std(axis=0), dtype, order)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(X))
    assert_promise(eckart.pca(X, 12, solver="lanczos"), X)
    assert_promise(eckart.pca(X, 12, solver="lanczos", weights=weights), X, weights=weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("d", "k"), [(3, 1), (7, 7), (17, 1), (53, 3), (53, 20), (2600, 2)])
@pytest.mark.parametrize("offset", [0, 100])
def test_scores_of_thin_and_thick_models(dtype, order, d, k, offset):
    X = np.asarray(np.random.default_rng(3).standard_normal((2101, d)) + offset, dtype, order)
    model = eckart.pca(X, k)
    centred = X - X.mean(axis=0, dtype="f8")
    expected = centred @ model.components.T
    close = {"rtol": 0, "atol": 1e-4 if dtype == "f4" else 1e-11}
    np.testing.assert_allclose(model.transform(X), expected, **close)
    np.testing.assert_allclose(model.transform(X[:3]), expected[:3], **close)
    np.testing.assert_allclose(model.transform(X[0]), expected[0], **close)
    X[2100, d - 1] = np.inf
    with pytest.raises(ValueError, match=f"row 2100, column {d - 1}"):
        model.transform(X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "k"), [(5, 1), (5, 4), (250, 9), (250, 210)])
def test_scores_of_a_few_long_rows(order, n, k):
    X = np.asarray(
        np.random.default_rng(4).standard_normal((n, 400_000 // n + 3)) + 50, order=order
    )
    model = eckart.pca(X, k)
    assert_close(model.transform(X), (X - X.mean(axis=0)) @ model.components.T)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("k", [0, 1, 2, 3, 7, 20, 125])
def test_sparse_scores_of_any_number_of_components(dtype, store, k):
    rng = np.random.default_rng(5)
    X = (rng.standard_normal((3001, 130)) * (rng.random((3001, 130)) < 0.1)).astype(dtype)
    model = eckart.pca(X, k, scale=True, whiten=True)
    assert_close(model.transform(store(X)), model.transform(X), 1e-5 if dtype == "f4" else 1e-13)
    X[2999, 7] = np.nan
    with pytest.raises(ValueError, match="row 2999, column 7"):
        model.transform(store(X))


@pytest.mark.parametrize("store", [sparse.csr_array, sparse.csc_array])
def test_sparse_scores_beside_a_column_of_timestamps(store):
    rng = np.random.default_rng(6)
    X = rng.standard_normal((500, 20)) * (rng.random((500, 20)) < 0.1)
    X[:, 3] = 1.7e12 + rng.standard_normal(500)
    model = eckart.pca(X, 4)
    model.transform(store(X * (np.arange(20) != 3)))
    assert_close(model.transform(store(X)), model.transform(X), 1e-13)


@pytest.mark.parametrize("share", [2e-5, 2e-4, 2e-3])
def test_distances_of_long_sparse_rows_near_the_subspace(share):
    rng = np.random.default_rng(8)
    X = rng.standard_normal((600, 3)) @ rng.standard_normal((3, 1500))
    X += np.sqrt(share) * X.std(axis=1, keepdims=True) * rng.standard_normal(X.shape)
    model = eckart.pca(X, 40, center=False)
    expected = np.linalg.norm(X - X @ model.components.T @ model.components, axis=1)
    error = abs(np.sqrt(model.projection_error(sparse.csr_array(X))) - expected)
    assert np.all(error <= 1e-13 * abs(X).max(axis=1) * np.sqrt(X.shape[1]))


@pytest.mark.parametrize(
    "middle", [-(2**63) + 9, -(2**53), -(2**32), 0, 2**31, 2**53, 2**63 - 9, 2**63 + 9, 2**64 - 9]
)
def test_wide_integers_keep_their_last_bit(middle):
    steps = np.random.default_rng(7).integers(-8, 8, (50, 11))
    X = (steps.astype(object) + middle).astype("u8" if middle > 2**63 else "i8")
    assert_close(eckart.covariance(X), np.cov(steps, rowvar=False), 1e-14)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [3, 13, 20, 150, 330])
@pytest.mark.parametrize("growth", [None, 1, 1e12])
def test_covariance_of_rows_that_drift_far(order, d, growth):
    n, rng = 9001, np.random.default_rng(9)
    X = rng.standard_normal((n, d)) + 1e9
    X[:, 0] += np.arange(n)
    X[n // 3 :, 1] += 1e4
    weights = growth and np.geomspace(1, growth, n) * rng.uniform(1, 2, n)
    expected = np.cov((X - X[-1]).astype(np.longdouble), rowvar=False, aweights=weights, ddof=0)
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    found = eckart.covariance(np.asarray(X, order=order), weights=weights, ddof=0)
    assert np.all(np.abs(found - expected) <= 1e-14 * sizes)


@pytest.mark.parametrize("shape", [(150_000, 12), (12, 150_000)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_many_short_and_empty_sparse_rows(shape, is_weighted):
    rng = np.random.default_rng(10)
    X = rng.uniform(1, 2, shape) * (rng.random(shape) < 0.08)
    weights = rng.integers(0, 3, len(X)) if is_weighted else None
    model = eckart.pca(sparse.csr_array(X), 3, weights=weights, solver="gram")
    assert_promise(model, X, weights=weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_lanczos_vectors_across_a_restart(dtype):
    values = np.linspace(1, 0.5, 3100)
    X = sparse.diags_array(values, format="csr", dtype=dtype)
    _, found, right = eckart.truncated_svd(X, 5)
    tolerance = 1e-4 if dtype == "f4" else 1e-10
    assert_close(found, values[:5], tolerance)
    assert np.abs(right * (values**2 - found[:, None] ** 2)).max() <= max(tolerance, 1e-8)


def hashed(n, d, used, seed=0):
    """A wide sparse matrix with cells in only so many of its columns."""
    rng = np.random.default_rng(seed)
    X = np.zeros((n, d))
    X[:, rng.choice(d, used, replace=False)] = normal(n, used) * (rng.random((n, used)) < 0.3)
    return sparse.csr_array(X)


@pytest.mark.parametrize("used", [1, 12, 150])
@pytest.mark.parametrize("rank", [{}, {"k": 0}, {"k": 5}, {"k": 30}, {"variance": 0.9}])
@pytest.mark.parametrize(
    "options", [{}, {"scale": True}, {"center": False}, {"weights": np.arange(60) % 3}]
)
def test_mostly_empty_columns_give_the_dense_model(used, rank, options):
    X = hashed(60, 400, used)
    model, expected = (eckart.pca(rows, **rank, **options) for rows in (X, X.toarray()))
    assert_promise(model, X, **options)
    assert model.components.shape == expected.components.shape
    for name in ("mean", "total_variance", "noise_variance"):
        assert_close(getattr(model, name), getattr(expected, name), 1e-10)
    np.testing.assert_allclose(model.transform(X), expected.transform(X), atol=1e-7)


def test_errors_count_the_empty_columns():
    X = hashed(60, 400, 12)
    with pytest.raises(ValueError, match="= 40, not 41"):
        eckart.pca(X, 41, weights=np.arange(60) % 3)
    X.data[-1] = np.inf
    with pytest.raises(ValueError, match=f"column {X.indices[-1]}\\b"):
        eckart.pca(X, 3)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("d", "k"), [(4, 3), (30, 21), (30, 29), (30, 30)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-5)])
def test_errors_of_a_model_with_most_components(store, d, k, dtype, tolerance):
    X = (normal(700, d) * np.logspace(0, -2, d) + 0.01).astype(dtype)
    model = eckart.pca(X.astype("f8"), k, whiten=True)
    rows = X - model.mean
    expected = np.linalg.norm(rows - rows @ model.components.T @ model.components, axis=1)
    assert np.abs(np.sqrt(model.projection_error(store(X))) - expected).max() <= tolerance
    X[500, 2] = np.nan
    with pytest.raises(ValueError, match="row 500, column 2"):
        model.projection_error(store(X))


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [1, 7, 230])
@pytest.mark.parametrize("options", [{}, {"scale": True, "whiten": True}])
def test_long_rows_are_restored_in_blocks(store, rows, options):
    model = eckart.pca(normal(40, 3001) + 2, 40, **options)
    X, scale = normal(rows, 3001, seed=1), model.scale if options else 1
    scores = (X - model.mean) / scale @ model.components.T
    assert_close(model.reconstruct(store(X)), scores @ model.components * scale + model.mean)
    coordinates = scores * np.sqrt(model.explained_variance) if options else scores
    expected = coordinates @ model.components * scale + model.mean
    assert_close(model.inverse_transform(scores), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-14), ("f4", 2e-6)])
@pytest.mark.parametrize("d", [5, 19, 330])
@pytest.mark.parametrize("order", "CF")
def test_columns_that_vary_only_in_their_last_bit(dtype, tolerance, d, order):
    steps = np.random.default_rng(11).random((6000, d)) < np.geomspace(0.002, 0.9, d)
    last_bit = float(np.finfo(dtype).eps)
    X = np.asarray(1 + last_bit * steps, dtype, order)
    expected = np.cov(steps, rowvar=False)
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert np.all(np.abs(eckart.covariance(X) / last_bit**2 - expected) <= tolerance * sizes)


@pytest.mark.parametrize(("dtype", "d"), [("f8", 2101), ("f4", 4203)])
def test_sweeps_over_very_long_rows(dtype, d):
    X = (normal(d + 50, 12) / np.arange(1, 13) @ normal(12, d, seed=1)).astype(dtype)
    model, tolerance = eckart.pca(X, 5, solver="lanczos"), 1e-4 if dtype == "f4" else 1e-8
    rows = X - X.mean(axis=0, dtype="f8")
    scores = rows @ model.components.T
    assert_close(model.transform(X), scores, tolerance)
    assert_close(scores.T @ rows / model.singular_values[:, None] ** 2, model.components, tolerance)
