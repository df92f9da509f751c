"""Long, contiguous columns, as frames hold them, are multiplied where they lie."""

import numpy as np
import polars as pl
import pytest
from support import assert_promise, normal

import eckart


def far(n, d, dtype):
    return (normal(n, d) * np.linspace(3, 1, d) + 1e4 * np.arange(d)).astype(dtype, order="F")


def by_column(X):
    return pl.DataFrame({str(j): column.copy() for j, column in enumerate(X.T)})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("k", [*range(1, 15), 25, 48])
def test_scores_at_every_remainder(dtype, k):
    X = far(255 + k * k * 5 + k % 2, 2 * k + 1, dtype)
    model = eckart.pca(X.astype("f8"), k, scale=k % 3 == 0, whiten=k % 4 == 0)
    rows = X.astype(np.longdouble)
    axes = model.components.T / (model.scale[:, None] if k % 3 == 0 else 1)
    axes = axes / (np.sqrt(model.explained_variance) if k % 4 == 0 else 1)
    expected = (rows - rows.mean(axis=0)).astype("f8") @ axes
    # A long double may be only a double, whose mean is this far off.
    error = 1e-9 if dtype == "f8" else 1e-5
    for data in (X, by_column(X)):
        np.testing.assert_allclose(np.asarray(model.transform(data)), expected, rtol=0, atol=error)


@pytest.mark.parametrize("row", [0, 511, 1000])
def test_a_bad_cell_is_named_even_in_a_constant_column(row):
    X = far(1001, 11, "f8")
    X[:, 9] = 1
    model = eckart.pca(X, 3)
    X[row, 9] = np.inf
    with pytest.raises(ValueError, match=f"row {row}, column 9"):
        model.transform(X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [17, 18, 19, 20, 47, 100, 101, 200])
def test_fits(dtype, d):
    X, weights = far(3001 + d, d, dtype), np.arange(3001 + d) % 3
    assert_promise(eckart.pca(by_column(X), 5, solver="gram"), X)
    assert_promise(eckart.pca(X, 5, solver="gram", weights=weights), X, weights=weights)
