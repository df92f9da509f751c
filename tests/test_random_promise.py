"""The accuracy promise on random inputs.

ECKART_FUZZ_CASES sets how many cases run, and ECKART_FUZZ_START the seed of the first.
ECKART_FUZZ_SIZE multiplies the rows and the columns.
"""

import os
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from support import (
    SOLVERS,
    assert_one_pass_promise,
    assert_promise,
    assert_same_bits,
    assert_spectrum,
    assert_within,
    exact_pca,
    planted,
    result_dtype,
)

import eckart

START = int(os.environ.get("ECKART_FUZZ_START", "0"))
CASES = int(os.environ.get("ECKART_FUZZ_CASES", "200"))
SIZE = int(os.environ.get("ECKART_FUZZ_SIZE", "1"))
# Seeds that have found faults.
KEPT = {1406, 2062, 3606, 60389, 207124, 408190, 408201}
KEPT_STRUCTURED = {340, 928, 2116, 3698, 3988, 202202, 401327}
KEPT_GIVEN = {202299}
KEPT_MOMENTS = {60132}

CONTAINERS = {
    "c": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "pandas": pd.DataFrame,
    "polars": lambda X: pl.from_numpy(X, orient="row"),
    "csr": sp.csr_array,
    "csc": sp.csc_array,
}
SPECTRA = {
    "flat": lambda rank, rng: np.linspace(1, 0.9, rank),
    "power": lambda rank, rng: np.arange(1, rank + 1) ** -rng.uniform(0.2, 3),
    "graded": lambda rank, rng: np.logspace(0, -rng.uniform(1, 14), rank),
    "tied": lambda rank, rng: 0.7 ** (np.arange(rank) // rng.integers(2, 25)),
    "clustered": lambda rank, rng: (
        0.5 ** (np.arange(rank) // rng.integers(2, 25))
        * (1 + 10 ** rng.uniform(-12, -3) * rng.random(rank))
    ),
    "low rank": lambda rank, rng: rng.uniform(0.1, 1, rng.integers(1, min(rank, 12) + 1)),
    "cliff": lambda rank, rng: (
        np.where(np.arange(rank) < rng.integers(1, 6), 1, 10 ** -rng.uniform(1, 9))
        * rng.uniform(0.5, 1, rank)
    ),
}

# Exact ties, exact zeros and invariant subspaces, which a rotated spectrum never has.
STRUCTURES = {
    "one-hot": lambda n, d, rng: np.eye(d)[rng.integers(d, size=n)],
    "balanced one-hot": lambda n, d, rng: np.eye(d)[np.arange(n) % d],
    "diagonal": lambda n, d, rng: np.eye(n, d) * rng.integers(0, 4, d),
    "blocks": lambda n, d, rng: np.kron(np.eye(12), rng.random((n // 12 + 1, d // 12 + 1))),
    "band": lambda n, d, rng: np.eye(n, d) - np.eye(n, d, 1),
    "triangle": lambda n, d, rng: np.tri(n, d),
    "hilbert": lambda n, d, rng: 1 / np.add.outer(np.arange(1, n + 1), np.arange(d)),
    "powers": lambda n, d, rng: np.vander(np.linspace(0, 1, n), d),
    "few distinct rows": lambda n, d, rng: rng.random((5, d))[rng.integers(5, size=n)],
    "random walks": lambda n, d, rng: rng.standard_normal((n, d)).cumsum(axis=0),
    "word counts": lambda n, d, rng: rng.poisson(rng.lognormal(size=(n, 1)) / np.arange(1, d + 1)),
    "heavy tails": lambda n, d, rng: rng.standard_cauchy((n, d)) ** 3,
    "one cell": lambda n, d, rng: np.eye(1, n * d, rng.integers(n * d)).reshape(n, d),
}


def pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def draw_shape(rng):
    long, short = pick(rng, [((2, 40), (1, 12)), ((20, 5000), (2, 60)), ((150, 700), (80, 350))])
    n, d = SIZE * log_uniform(rng, *long), SIZE * log_uniform(rng, *short)
    return (max(d, 2), n) if rng.random() < 0.35 else (n, d)


def draw_matrix(rng, notes):
    n, d = draw_shape(rng)
    dtype = np.dtype(pick(rng, ["f8"] * 5 + ["f4"] * 4 + ["f2", "u1", "i4", "i8", "?"]))
    spectrum = pick(rng, SPECTRA)
    X = planted(n, d, SPECTRA[spectrum](min(n - 1, d), rng), rng)
    X /= abs(X).max()
    notes += [(n, d), dtype.name, spectrum]

    def sometimes(name, chance):
        happens = rng.random() < chance
        notes.extend([name] * happens)
        return happens

    digits = {"float64": 12, "float32": 5}.get(dtype.name, 1)
    if sometimes("units", 0.25):
        X *= 10 ** rng.uniform(-digits / 2, digits / 2, d)
    if sometimes("zeros", 0.3):
        X *= rng.random((n, d)) < rng.uniform(0.02, 0.6)
    if sometimes("offset", 0.4):
        X += 10 ** rng.uniform(-1, digits, d) * (rng.random(d) < pick(rng, [0.1, 1]))
    if sometimes("outlier", 0.1):
        X[pick(rng, [0, n // 2, -1])] = 10 ** rng.uniform(0, digits)
    if sometimes("constant column", 0.1):
        X[:, rng.integers(d)] = 0.1
    if sometimes("repeated column", 0.1):
        X[:, rng.integers(d)] = X[:, 0]
    if dtype.kind == "f" and dtype.itemsize > 2 and sometimes("magnitude", 0.2):
        X *= 10 ** (rng.uniform(-1, 1) * (250 if dtype.itemsize == 8 else 22))
    return converted(X, dtype, rng)


def converted(X, dtype, rng):
    if dtype.kind == "f":
        return X.astype(dtype)
    if dtype.kind == "b":
        return np.quantile(X, rng.uniform(0.1, 0.95)) < X
    span = min(np.iinfo(dtype).max, 10 ** rng.integers(2, 12))
    X = (abs(X) if dtype.kind == "u" else X) / (abs(X).max() or 1)
    return (X * span).astype(dtype) + dtype.type(pick(rng, [0, 17 * 10**17]) * (dtype == "i8"))


def draw_options(rng, n):
    options = {"center": bool(rng.random() < 0.85), "ddof": pick(rng, [0, 1])}
    options["scale"] = bool(options["center"] and rng.random() < 0.3)
    if rng.random() < 0.3:
        weights = pick(rng, [rng.integers(0, 4, n), 10 ** rng.uniform(-3, 3, n)])
        weights[rng.choice(n, 2, replace=False)] += 1
        options["weights"] = weights
    return options


def draw_case(seed):
    """Returns the matrix, its container, the data options, the solver options and a description."""
    rng, notes = np.random.default_rng(seed), []
    X = draw_matrix(rng, notes)
    container = pick(rng, list(CONTAINERS)[:5] if X.dtype == "f2" else CONTAINERS)
    options = draw_options(rng, len(X))
    most = min(np.count_nonzero(options.get("weights", np.ones(len(X)))), X.shape[1])
    size = pick(
        rng, [{"k": log_uniform(rng, 1, most)}] * 4 + [{}, {"variance": rng.uniform(0.3, 1)}]
    )
    solving = {**size, "solver": pick(rng, SOLVERS), "tol": pick(rng, [None] * 9 + [1e-3])}
    notes += [
        container,
        solving,
        {name: value if np.isscalar(value) else "..." for name, value in options.items()},
    ]
    return X, CONTAINERS[container](X), options, solving, " ".join(map(str, notes))


@pytest.mark.parametrize("seed", sorted({*range(START, START + CASES), *KEPT}))
def test_promise(seed):
    X, given, options, solving, description = draw_case(seed)
    print(description)
    model = eckart.pca(given, **options, **solving)
    print(model.report)
    exact = assert_promise(model, X, tol=solving["tol"], **options)

    single, unit = result_dtype(X) == np.float32, exact.singular_values[0] or 1
    squares = (exact.singular_values / unit) ** 2
    ratios = squares / (squares.sum() or 1)
    slack = 3 * max(solving["tol"] or 0, 1e-4 if single else 1e-10)
    kept = ratios[: model.n_components]
    assert_within(abs(model.explained_variance_ratio - kept), slack * ratios[0], "ratios")
    if "variance" in solving and squares.any():
        assert kept[:-1].sum() - slack < solving["variance"] <= kept.sum() + slack

    error = abs(np.asarray(model.transform(given)) - exact.rows @ model.components.T)
    reach = abs(exact.rows).max() * np.sqrt(X.shape[1])
    assert_within(error, (1e-5 if single else 1e-13) * reach, "scores")
    assert_same_bits(pickle.loads(pickle.dumps(model)), model)

    if 1e-15 < unit < 1e15:  # squares of others leave the range of float32
        rows = exact.rows / unit
        residuals = rows - rows @ model.components.T @ model.components
        distances = np.sqrt(np.asarray(model.projection_error(given), float)) / unit
        expected = np.linalg.norm(residuals, axis=1)
        # The square of an absent row's distance has no bound, and may rightly overflow float32.
        overflows = single & np.isposinf(distances) & (expected * unit > 2.0**64)
        error = abs(distances - expected)[~overflows]
        assert_within(error, (1e-5 if single else 1e-13) * reach / unit, "distances")
        left = squares[model.n_components :].sum()
        error = abs(model.discarded_variance / unit**2 * exact.divisor - left)
        assert_within(error, slack * squares.sum(), "discarded variance")


@pytest.mark.parametrize("seed", sorted({*range(START, START + CASES // 2), *KEPT_GIVEN}))
def test_promise_about_given_vectors_and_without_incomplete_rows(seed):
    X, _, options, solving, description = draw_case(seed)
    print(description)
    rng, (n, d) = np.random.default_rng([seed, 1]), X.shape
    options["center"] = pick(rng, [True, False, X[rng.integers(n)].astype(float)])
    options["scale"] = pick(rng, [True, False, 10 ** rng.uniform(-2, 2, d)])
    gaps = np.r_[np.zeros((n, d), bool), rng.random((2, d)) < 0.5]
    gaps[n:, 0], order = True, rng.permutation(n + 2)
    given = np.ma.array(np.r_[X, X[:2]], mask=gaps)[order]
    if X.dtype.kind == "f" and X.dtype != "f2":
        given = CONTAINERS[pick(rng, CONTAINERS)](given.filled(np.nan))
    spread = {"weights": np.r_[options["weights"], 1, 1][order]} if "weights" in options else {}
    model = eckart.pca(given, missing="drop", **(options | spread), **solving)
    print(options["center"] is True, options["scale"] is True, type(given), model.report)
    assert_promise(model, X, tol=solving["tol"], **options)


@pytest.mark.parametrize("seed", sorted({*range(START, START + CASES // 2), *KEPT_STRUCTURED}))
def test_promise_on_structured_matrices(seed):
    rng = np.random.default_rng([seed, 3])
    structure, container = pick(rng, STRUCTURES), pick(rng, ["c", "fortran", "csr"])
    n, d = (SIZE * log_uniform(rng, 30, 500) for _ in range(2))
    X = STRUCTURES[structure](n, d, rng).astype(pick(rng, ["f4", "f8"]))
    options = {"center": bool(rng.random() < 0.7), "scale": bool(rng.random() < 0.2)}
    k, solver = log_uniform(rng, 1, min(n, d)), pick(rng, [*SOLVERS, "lanczos"])
    print(X.shape, X.dtype, structure, container, k, solver, options)
    model = eckart.pca(CONTAINERS[container](X), k, solver=solver, **options)
    print(model.report)
    assert_promise(model, X, **options)


@pytest.mark.parametrize("seed", range(START, START + CASES // 2))
def test_promise_of_truncated_svd(seed):
    X, given, _, solving, description = draw_case(seed)
    print(description)
    U, S, Vh = eckart.truncated_svd(given, solving.get("k", min(X.shape)))
    exact, single = exact_pca(X, center=False, ddof=0), S.dtype == np.float32
    assert_spectrum(S, Vh, exact)
    U = U.astype(float)
    assert_within(abs(U.T @ U - np.eye(len(S))), 1e-6 if single else 1e-13, "left vectors")
    error = abs(exact.matrix @ Vh.T - U * S)
    assert_within(error, (1e-4 if single else 1e-8) * float(S[0]), "X·V − U·S")


@pytest.mark.parametrize("seed", sorted({*range(START, START + CASES // 2), *KEPT_MOMENTS}))
def test_promise_of_moments(seed):
    X, _, options, _, description = draw_case(seed)
    print(description)
    rng, moments = np.random.default_rng([seed, 2]), eckart.Moments()
    X = X[:, :400]
    stores = [np.asarray, np.asfortranarray] + [sp.csr_array] * (X.dtype != "f2")
    weights = options.get("weights")
    for rows in np.split(rng.permutation(len(X)), np.sort(rng.integers(0, len(X), 5))):
        moments.update(pick(rng, stores)(X[rows]), None if weights is None else weights[rows])
    model = moments.pca(**{name: options[name] for name in ("center", "scale", "ddof")})
    assert_one_pass_promise(model, X, **options)
