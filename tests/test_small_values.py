"""Singular values far below the largest: from units, from dependent columns, or from both."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg.lapack import dgejsv
from support import assert_promise, exact_pca, normal, planted

import eckart


def mixed(n, d):
    return normal(n, d) @ (np.eye(d) + 0.2 / d**0.5 * normal(d, d, seed=1))


def units(d, decades):
    return np.random.default_rng(2).permutation(np.logspace(0, -decades, d))


@pytest.mark.parametrize("store", [np.asarray, np.transpose, sparse.csr_array])
@pytest.mark.parametrize("k", [30, 60])
def test_small_values_are_refined_without_an_svd(store, k):
    X = store(planted(400, 60, np.logspace(0, -4.5, 60) if k == 60 else np.logspace(0, -8, 60)))
    model = eckart.pca(X, min(k, X.shape[0] - 1), solver="gram")
    assert_promise(model, X)
    assert model.report.solver == "gram"
    assert "second pass" in model.report.reason


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "decades", "tolerance"), [("f8", 5, 1e-9), ("f4", 3, 1e-4)])
@pytest.mark.parametrize(("d", "k"), [(6, 4), (14, 11), (90, 70)])
def test_columns_in_different_units_are_read_once(store, dtype, decades, tolerance, d, k):
    X = (mixed(5000, d) * units(d, decades)).astype(dtype)
    model = eckart.pca(store(X), k)
    assert_promise(model, X)
    assert model.report.sweeps == 1
    assert model.discarded_variance == pytest.approx(exact_pca(X).variances[k:].sum(), tolerance, 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-9), ("f4", 1e-4)])
@pytest.mark.parametrize("shape", [(3000, 6), (3000, 40), (6, 3000)])
@pytest.mark.parametrize("noise", [1e-2, 1e-3, 1e-4, 1e-5])
def test_discarded_variance_of_columns_that_cancel(dtype, tolerance, shape, noise):
    X = planted(*shape, [1, 0.5, noise, noise / 2, noise / 3]).astype(dtype)
    expected = exact_pca(X).variances[2:].sum()
    assert eckart.pca(X, 2).discarded_variance == pytest.approx(expected, tolerance, 0)


def test_small_values_that_tie_across_the_cut():
    values = np.r_[1, 1e-4 * (1 - 1e-9 * np.arange(20)), np.full(19, 1e-6)]
    X = planted(300, 40, values)
    assert_promise(eckart.pca(X, 5, solver="gram"), X)


@pytest.mark.parametrize("d", [7, 40, 130])
@pytest.mark.parametrize("decades", [6, 12, 100])
@pytest.mark.parametrize("has_gap", [False, True])
def test_units_cost_no_value_its_relative_accuracy(d, decades, has_gap):
    sizes = units(d, decades)
    X = mixed(400, d) * (np.where(sizes > np.median(sizes), 1, sizes.min()) if has_gap else sizes)
    values, _, _, work, _, _ = dgejsv(X, joba=0, jobu=3, jobv=3)  # one-sided Jacobi
    model = eckart.pca(X, center=False)
    assert_promise(model, X, center=False)
    np.testing.assert_allclose(model.singular_values, values * work[0] / work[1], rtol=1e-10)
    assert model.report.sweeps == 1


@pytest.mark.parametrize("store", [np.asarray, np.transpose, sparse.csr_array])
@pytest.mark.parametrize("decades", [0, 3, 7])
@pytest.mark.parametrize(("d", "dependent"), [(9, 1), (80, 4), (80, 45), (80, 70)])
@pytest.mark.parametrize("noise", [0, 1e-7, 1e-11])
def test_dependent_columns(store, decades, d, dependent, noise):
    X = mixed(300, d)
    sums = X[:, dependent:] @ normal(d - dependent, dependent, seed=3) / d**0.5
    X[:, :dependent] = sums + noise * X[:, :dependent]
    X = store(X * units(d, decades))
    model = eckart.pca(X, center=False)
    assert_promise(model, X, center=False)
    if not noise:
        assert np.count_nonzero(model.singular_values) == d - dependent


@pytest.mark.parametrize("seed", range(6))
def test_a_value_hidden_by_large_columns_outranks_small_columns(seed):
    X = normal(500, 6, seed=seed) * [1, 1, 1e-8, 1e-10, 1e-11, 1e-12]
    X[:, 2] += X[:, 0]
    assert_promise(eckart.pca(X, 3), X)
    expected = exact_pca(X).variances[2:].sum()
    assert eckart.pca(X, 2).discarded_variance == pytest.approx(expected, 1e-6, 0)


@pytest.mark.parametrize("k", [None, 12, 40])
def test_a_spectrum_that_falls_to_rounding(k):
    X = planted(400, 120, 0.2 ** np.arange(120))
    assert_promise(eckart.pca(X, k, solver="gram"), X)


def test_dependent_columns_in_far_apart_units_keep_their_small_values():
    for seed in range(20):
        X = mixed(200, 30)
        X[:, :21] = X[:, 21:] @ normal(9, 21, seed=seed) / 5 + 1e-9 * X[:, :21]
        X *= 10 ** -np.random.default_rng(seed).uniform(0, 13, 30)
        values, _, _, work, _, _ = dgejsv(X, joba=0, jobu=3, jobv=3)
        model = eckart.pca(X, center=False)
        np.testing.assert_allclose(model.singular_values, values * work[0] / work[1], rtol=1e-2)
