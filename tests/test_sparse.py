"""SciPy sparse input: every format gives the dense matrix's result and is left untouched."""

import numpy as np
import pytest
import scipy.sparse as sp
from support import SOLVERS, assert_close, assert_promise, assert_spectrum, exact_pca, normal

import eckart

FORMATS = ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"]


def counts(n, d, density=0.1):
    rng = np.random.default_rng(0)
    return (rng.random((n, d)) < density) * rng.integers(1, 9, (n, d)).astype(float)


X = counts(400, 60)


def untidy(X, layout, index_dtype):
    """`X` with every entry split in two, some explicit zeros, and unsorted indices."""
    rng = np.random.default_rng(1)
    rows, columns = np.nonzero((X != 0) | (rng.random(X.shape) < 0.05))
    data = np.r_[X[rows, columns] + 3, np.full(len(rows), -3)]
    order = rng.permutation(len(data))
    data, rows, columns = data[order], np.tile(rows, 2)[order], np.tile(columns, 2)[order]
    if layout == "coo":
        return sp.coo_array(
            (data, (rows.astype(index_dtype), columns.astype(index_dtype))), X.shape
        )
    major, minor, length = (
        (rows, columns, len(X)) if layout == "csr" else (columns, rows, X.shape[1])
    )
    order = np.argsort(major, kind="stable")
    pointers = np.searchsorted(major[order], np.arange(length + 1))
    parts = (data[order], minor[order].astype(index_dtype), pointers.astype(index_dtype))
    return getattr(sp, f"{layout}_array")(parts, X.shape)


def stored_arrays(S):
    return [S.data, S.row, S.col] if S.format == "coo" else [S.data, S.indices, S.indptr]


def assert_like_dense(S, X):
    for solver in SOLVERS:
        assert_promise(eckart.pca(S, 4, solver=solver), X)
    assert_promise(eckart.pca(S, 4, scale=True), X, scale=True)
    model = eckart.pca(X, 4, scale=True, whiten=True)
    calls = [
        eckart.covariance,
        eckart.correlation,
        lambda X: eckart.truncated_svd(X, 3).S,
        lambda X: eckart.projection_error(X, model.components, origin=model.mean),
        model.subspace.coordinates,
        model.subspace.residual,
        model.transform,
        model.reconstruct,
        model.projection_error,
        model.log_likelihood,
    ]
    for call in calls:
        result, expected = call(S), call(X)
        assert type(result) is np.ndarray
        assert result.dtype == expected.dtype
        assert_close(result, expected, 1e-4 if X.dtype == np.float32 else 1e-10)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("flavour", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
def test_format(layout, flavour):
    assert_like_dense(getattr(sp, f"{layout}_{flavour}")(X), X)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float32"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_dtype(layout, dtype):
    plain = X.astype(dtype)
    assert_like_dense(sp.coo_array(plain).asformat(layout), plain)


@pytest.mark.parametrize("index_dtype", ["int32", "int64"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_duplicates_unsorted_indices_and_explicit_zeros(layout, index_dtype):
    S = untidy(X, layout, index_dtype)
    before = [array.copy() for array in stored_arrays(S)]
    assert before[1].dtype == index_dtype
    assert_like_dense(S, X)
    for array, original in zip(stored_arrays(S), before, strict=True):
        np.testing.assert_array_equal(array, original, strict=True)


def test_read_only_and_strided_storage():
    S = sp.csr_array(X)
    S.data, S.indices = np.repeat(S.data, 2)[::2], np.repeat(S.indices, 2)[::2]
    for array in stored_arrays(S):
        array.flags.writeable = False
    assert_like_dense(S, X)


def test_empty_rows_and_columns():
    plain = X.copy()
    plain[:50] = plain[-50:] = plain[:, :3] = plain[:, -3:] = 0
    assert_like_dense(sp.csr_array(plain), plain)
    assert_like_dense(sp.csc_array(plain), plain)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("shape", [(900, 300), (150, 700)], ids=["tall", "wide"])
def test_one_full_column_with_a_huge_mean(shape, layout, solver):
    plain = counts(*shape, 0.03)
    plain[:, 11] = 1e9 + 3 * normal(len(plain))
    S = sp.coo_array(plain).asformat(layout)
    model = eckart.pca(S, 5, solver=solver)
    exact = assert_promise(model, plain)
    scores = exact.rows @ model.components.T
    assert_close(model.transform(S), scores)
    errors = ((exact.rows - scores @ model.components) ** 2).sum(axis=1)
    assert_close(model.projection_error(S), errors, 1e-10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1200, 500), (500, 1200)], ids=["tall", "wide"])
def test_lanczos_with_every_option_on_very_sparse_rows(shape, dtype):
    plain = (counts(*shape, 0.01) / np.sqrt(np.arange(1, shape[1] + 1))).astype(dtype)
    S, weights = sp.csr_array(plain), np.arange(len(plain)) % 3
    for options in ({}, {"scale": True, "weights": weights}):
        assert_promise(eckart.pca(S, 12, solver="lanczos", **options), plain, **options)
    U, values, Vh = eckart.truncated_svd(S, 12)
    assert_spectrum(values, Vh, exact_pca(plain, center=False))
    assert_close(U * values, plain @ Vh.T, 1e-4 if dtype == "float32" else 1e-8)


def test_a_matrix_far_too_large_to_make_dense():
    # Distinct rows and columns, so the entries are the singular values: 80 GB if dense.
    size = 100_000
    entries = 1000 / np.arange(1, size + 1)
    S = sp.csr_array((entries, (np.arange(size), np.random.default_rng(0).permutation(size))))
    np.testing.assert_allclose(eckart.truncated_svd(S, 3).S, entries[:3], rtol=1e-10)
    model = eckart.pca(S, variance=0.8)
    assert model.n_components == 3
    np.testing.assert_allclose(model.singular_values, entries[:3], rtol=1e-4)
    np.testing.assert_allclose(model.transform(S).var(axis=0, ddof=1), model.explained_variance)
    total_error = model.projection_error(S).sum()
    assert total_error == pytest.approx(model.discarded_variance * (size - 1), rel=1e-9)


def test_repeated_true_cells_are_true_once():
    cells = sp.csr_array((np.ones(5, bool), [0, 0, 1, 1, 0], [0, 3, 4, 5]), (3, 2))
    assert_promise(eckart.pca(cells), np.array([[1, 1], [0, 1], [1, 0]]))
    assert cells.nnz == 5


def test_huge_integers_in_a_large_matrix_are_refused_only_where_rounding_would_show():
    stamps = 17 * 10**17 + np.arange(3000)
    rest = sp.eye(3000, 2000, dtype="int64")
    with pytest.raises(ValueError, match=r"column 2000\b.*offset"):
        eckart.pca(sp.hstack([rest, stamps[:, None]]), 1)
    stamps[::2] = 0
    model = eckart.pca(sp.hstack([rest, stamps[:, None]]), 1)
    assert model.explained_variance[0] == pytest.approx(stamps.var(ddof=1), rel=1e-10)


def test_one_sparse_row():
    model, S = eckart.pca(X, 3), sp.csr_array(X)
    assert_close(model.transform(S[[5]]), model.transform(X[5:6]))
    # Older releases of SciPy have no 1-D arrays, and make this a matrix of one row.
    row = sp.coo_array(X[5])
    assert_close(model.transform(row), model.transform(X[5].reshape(row.shape)))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_stored_nan_is_a_missing_value(layout):
    gappy = X.copy()
    gappy[17, 3] = np.nan
    S = sp.coo_array(gappy).asformat(layout)
    with pytest.raises(ValueError, match=r"row 17\b.*column 3\b.*missing="):
        eckart.pca(S, 2)
    assert_promise(eckart.pca(S, 2, missing="drop"), np.delete(X, 17, axis=0))


def spoil(S, name, position, value):
    getattr(S, name)[position] = value


CORRUPTIONS = {
    "index past the end": lambda S: spoil(S, "indices", 7, 10**6),
    "last index one past the end": lambda S: spoil(
        S, "indices", -1, 400 if S.format == "csc" else 60
    ),
    "negative index": lambda S: spoil(S, "indices", 7, -1),
    "pointer past the end": lambda S: spoil(S, "indptr", -1, 10**7),
    "inner pointer past the end": lambda S: spoil(S, "indptr", 5, 10**7),
    "negative pointer": lambda S: spoil(S, "indptr", 5, -4),
    "too few pointers": lambda S: setattr(S, "indptr", S.indptr[:-5]),
    "too few values": lambda S: setattr(S, "data", S.data[:-5]),
}


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("fault", CORRUPTIONS)
def test_corrupt_index_arrays_are_refused(fault, layout):
    for call in (eckart.pca, eckart.covariance, eckart.pca(X, 2).transform):
        S = sp.coo_array(X).asformat(layout)
        CORRUPTIONS[fault](S)
        with pytest.raises(ValueError, match=r"(?i)ind(ex|ices|ptr)|pointer"):
            call(S)


@pytest.mark.parametrize("axis", ["row", "col"])
@pytest.mark.parametrize("index", [-1, 10**8])
def test_corrupt_coordinates_are_refused(index, axis):
    S = sp.coo_array(X)
    spoil(S, axis, 7, index)
    with pytest.raises(ValueError, match=r"(?i)ind(ex|ices)"):
        eckart.pca(S, 2)


def test_complex_entries_are_refused():
    with pytest.raises(TypeError, match="complex"):
        eckart.pca(sp.csr_array(X * 1j), 2)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_million_equal_float32_terms(is_sorted, is_wide):
    n, counts = 2_000_000, 10_000 * np.array([110, 50, 25, 10, 5])
    columns = np.repeat(np.arange(5), counts)
    columns = columns if is_sorted else np.random.default_rng(0).permutation(columns)
    X = sp.csr_array((np.full(n, 0.1, "f4"), columns, np.arange(n + 1)), shape=(n, 50_000))
    model = eckart.pca(X.T if is_wide else X, 2, center=False, solver="lanczos")
    np.testing.assert_allclose(model.singular_values, 0.1 * np.sqrt(counts[:2]), rtol=1e-5)


@pytest.mark.parametrize("store", [sp.csr_array, sp.csc_array])
def test_scores_of_long_float32_rows_of_equal_cells(store):
    X = np.outer([0.1, 0.3, 0, 0], np.ones(500_000)).astype("f4")
    scores = eckart.pca(X, 1, center=False).transform(store(X))
    np.testing.assert_allclose(scores[:, 0], X[:, 0] * np.sqrt(500_000), rtol=1e-5)
