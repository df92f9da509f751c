"""A Gram matrix of cells rounded to 16 bits keeps the same promise as an exact one."""

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as features
from support import assert_promise, assert_same_bits, normal, planted, signal

import eckart

pytestmark = pytest.mark.skipif(not features.get("AVX2"), reason="only AVX2 multiplies integers")

AS_IT_IS, MENDED, ABANDONED = "rounded to 16 bits", "mended it", "needs the exact cells"
N, D = 15_001, 400


def smooth(n=N, d=D):
    return signal(n, d, np.arange(1, 101) ** -0.5) + 0.01 * normal(n, d, seed=1)


def with_outliers():
    X = smooth()
    X[[0, 1022, N - 1], [3, 200, D - 1]] = 20, -30, 40
    return X


MATRICES = {
    "smooth": smooth,
    "wide": lambda: smooth().T.copy(),
    "fortran": lambda: np.asfortranarray(smooth()),
    "many strips": lambda: smooth(9000, 530),
    "offset": lambda: smooth() + 1e6,
    "huge": lambda: smooth() * 1e200,
    "outliers": with_outliers,
    "growing": lambda: smooth() * np.logspace(-6, 0, N)[:, None],
    "units": lambda: smooth() * np.logspace(-20, 0, D) ** 0.2,
    "constant columns": lambda: smooth() * (np.arange(D) % 7 > 0) + 0.1,
    # Rounding to the nearest step would make the same error in every row.
    "two values": lambda: np.where(smooth() > 0.05, np.pi, 0.3),
    "ties": lambda: planted(N, D, np.r_[np.ones(6), np.full(200, 0.2)]),
}


@pytest.mark.parametrize("name", MATRICES)
def test_exact_products_mend_the_rounding(name):
    X = MATRICES[name]()
    model = eckart.pca(X, 6, solver="gram")
    assert model.report.reason.endswith(MENDED)
    assert_promise(model, X)


def test_weights_and_scaling():
    X, weights = smooth(), np.random.default_rng(0).integers(0, 4, N)
    model = eckart.pca(X, 6, solver="gram", weights=weights, scale=True)
    assert model.report.reason.endswith(MENDED)
    assert_promise(model, X, weights=weights, scale=True)


@pytest.mark.parametrize(("dtype", "tol"), [("f4", None), ("f8", 1e-3)])
def test_many_rows_average_the_rounding_away(dtype, tol):
    X = smooth(24_000, 600).astype(dtype)
    model = eckart.pca(X, 6, solver="gram", tol=tol)
    assert model.report.reason.endswith(AS_IT_IS)
    assert_promise(model, X, tol=tol)


@pytest.mark.parametrize(
    "values",
    [np.ones(50), np.logspace(0, -40, 50), np.ones(3)],
    ids=["no gap", "graded", "low rank"],
)
def test_what_rounding_would_hide_takes_the_exact_cells(values):
    X = planted(N, D, values)
    model = eckart.pca(X, 6, solver="gram")
    assert ABANDONED in model.report.reason
    assert_promise(model, X)


def test_random_rounding_repeats_at_any_thread_count():
    X = smooth()
    with eckart.threads(1):
        model = eckart.pca(X, 6, solver="gram")
    with eckart.threads(5):
        assert_same_bits(eckart.pca(X, 6, solver="gram"), model)
