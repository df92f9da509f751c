"""`out=` may have any layout, and nothing beside it is written."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from support import normal

import eckart

LAYOUTS = {
    "F": lambda room, shape: room[: np.prod(shape)].reshape(shape, order="F"),
    "strided": lambda room, shape: room[: 2 * np.prod(shape) : 2].reshape(shape),
    "strided F": lambda room, shape: room[: 2 * np.prod(shape) : 2].reshape(shape, order="F"),
    "reversed": lambda room, shape: room[: np.prod(shape)][::-1].reshape(shape),
    "upside down": lambda room, shape: room[: np.prod(shape)].reshape(shape)[::-1],
}
SHAPES = [(5, 3, 2), (6, 40, 1), (300, 5, 2), (2100, 40, 9), (40, 1100, 30)]
FORMS = [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array, pd.DataFrame, lambda X: X[0]]


def assert_fills(call, layout):
    expected = np.asarray(call(None))
    room = np.full(2 * expected.size + 1, 7.0)
    out = LAYOUTS[layout](room, expected.shape)
    assert call(out) is out
    # Compressed columns reach `out` by another route, with other rounding.
    np.testing.assert_allclose(out, expected, rtol=0, atol=1e-14 * np.abs(expected).max())
    out[...] = 7
    assert np.all(room == 7)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_measurements(n, d, k, layout):
    X = normal(n, d) + 1
    model = eckart.pca(X, k)
    scores = model.transform(X)
    for form in FORMS:
        for method, rows in [
            (model.transform, form(X)),
            (model.reconstruct, form(X)),
            (model.inverse_transform, form(scores)),
            (model.projection_error, form(X)),
        ]:
            if rows.ndim == 2 or method != model.projection_error:
                assert_fills(lambda out, call=method, rows=rows: call(rows, out=out), layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_with_gaps(layout):
    X = normal(200, 12)
    X[::7, 3] = np.nan
    model = eckart.pca(X, 3, missing="em")
    for method in (model.transform, model.reconstruct, model.projection_error):
        assert_fills(lambda out, call=method: call(X, out=out), layout)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "d"), [(7, 1), (2, 7), *(shape[:2] for shape in SHAPES)])
def test_center(n, d, layout):
    X = normal(n, d) + 1
    for rows in (X, np.asfortranarray(X), pd.DataFrame(dict(enumerate(X.T)), copy=False)):
        assert_fills(lambda out, rows=rows: eckart.center(rows, out=out).data, layout)
    own = LAYOUTS[layout](np.empty(2 * X.size), X.shape)
    own[...] = X
    np.testing.assert_allclose(eckart.center(own, out=own).data, X - X.mean(axis=0), atol=1e-14)
