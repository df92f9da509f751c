"""Lanczos on long, contiguous rows, whose late sweeps may be made in float32."""

import numpy as np
import pandas as pd
import pytest
from support import assert_promise, normal, planted

import eckart

D = 300


def falling(n, d=D, power=0.5):
    return normal(n, d) * np.arange(1, d + 1) ** -power


def skewed(size, choices):
    chances = 1 / np.arange(1, choices + 1)
    return np.sort(np.random.default_rng(0).choice(choices, size, p=chances / chances.sum()))


def late_direction():
    X = falling(2000)
    X[:, -1], X[-3] = 0, 0
    X[-3, -1] = 25
    return X


# In float32 the equal terms of the first three round the same way. The flat one restarts its basis.
KINDS = {
    "one-hot": lambda: 0.1 * np.eye(D)[skewed(9000, D)],
    "repeated rows": lambda: falling(200)[skewed(9000, 200)],
    "blocks": lambda: np.kron(np.diag(np.arange(1, 61) ** -0.4), np.full((100, 5), 0.1)),
    "flat": lambda: normal(3000, 700),
    "heavy tails": lambda: np.random.default_rng(0).standard_cauchy((2000, D)),
    "ties": lambda: planted(1000, D, 0.8 ** (np.arange(D) // 6)),
    "late direction": late_direction,
    "far from the origin": lambda: falling(2000) + 1e9,
    "beyond float32": lambda: falling(2000) * 1e60,
}


@pytest.mark.parametrize("orient", [np.asarray, np.transpose])
@pytest.mark.parametrize("k", [1, 10, 25])
@pytest.mark.parametrize("kind", KINDS)
def test_cheaper_sweeps_keep_the_promise(kind, k, orient):
    X = orient(KINDS[kind]())
    model = eckart.pca(X, k, solver="lanczos")
    assert model.report.solver == "lanczos"
    assert_promise(model, X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("extra", range(9))
def test_every_remainder_of_rows_and_columns(dtype, extra):
    n, d = 1201 + extra, 256 + 17 * extra
    X = (falling(2 * n, d + 1)[:, ::-1] + 1e4).astype(dtype, order="C")[::-2, 1:]
    assert_promise(eckart.pca(X, 5, solver="lanczos", scale=extra == 8), X, scale=extra == 8)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_absent_row_may_hold_nan(dtype):
    X, weights = falling(1000).astype(dtype), np.arange(1000) % 4
    given = np.where(weights[:, None] > 0, X, np.nan)
    model = eckart.pca(given, 5, solver="lanczos", weights=weights + 0.0, missing="drop")
    assert_promise(model, X, weights=weights)


def test_a_very_light_row_may_exceed_float32():
    X, weights = falling(1000), np.ones(1000)
    X[7], weights[7] = 1e45 * X[7], 1e-90
    assert_promise(eckart.pca(X, 5, solver="lanczos", weights=weights), X, weights=weights)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "order"), [((603, 589), "F"), ((589, 603), "C"), ((301, 900), "F")]
)
@pytest.mark.parametrize("least_weight", [None, 0, 1])
def test_either_side_may_have_the_contiguous_rows(dtype, shape, order, least_weight):
    X = (falling(*shape) + 100 * np.arange(shape[1])).astype(dtype, order=order)
    X[:, 0], X[:, 7] = 3, 0
    weights = None if least_weight is None else least_weight + np.arange(len(X)) % 3
    for scale in (False, True):
        model = eckart.pca(X, 6, solver="lanczos", weights=weights, scale=scale)
        assert_promise(model, X, weights=weights, scale=scale)


@pytest.mark.parametrize("dtypes", [["f4"], ["f8"], ["f8", "f4"]])
def test_the_long_rows_may_be_the_separate_columns_of_a_frame(dtypes):
    X = (falling(603, 589) + 100 * np.arange(589)).astype(dtypes[-1]).astype(dtypes[0])
    columns = {j: X[:, j].astype(dtypes[j % len(dtypes)]) for j in range(589)}
    assert_promise(eckart.pca(pd.DataFrame(columns, copy=False), 6, solver="lanczos"), X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"])
def test_cells_of_every_type(dtype, order):
    X = (12 * falling(601, 587, 0.3)).round().clip(-60, 60) + 60
    X = (X > 62 if dtype == "?" else X).astype(dtype, order=order)
    assert_promise(eckart.pca(X, 6, solver="lanczos"), X)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("base", [2**53 - 9, 2**59 + 61, 2**62 + 509])
def test_huge_integers_that_barely_vary(dtype, base):
    X = (falling(2000, power=0.1) > 1.7).astype(dtype) + np.array(base, dtype)
    assert_promise(eckart.pca(X, 6, solver="lanczos"), X)
