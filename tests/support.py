"""Oracles and test matrices shared by the whole suite. Nothing here computes with eckart."""

import os
import subprocess
import sys
import textwrap
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

ROOT = Path(__file__).resolve().parent.parent
SOLVERS = ["auto", "gram", "lanczos", "svd"]


@dataclass(frozen=True)
class Promise:
    """The accuracy promise for one precision. Pairs are factors on (own value, largest value)."""

    singular_value: tuple[float, float]
    residual: tuple[float, float]
    orthogonality: float
    sign_tie: float


PROMISES = {
    np.dtype("float64"): Promise((1e-10, 5e-14), (1e-8, 1e-13), 1e-13, 1e-8),
    np.dtype("float32"): Promise((1e-4, 2e-7), (1e-4, 2e-5), 1e-6, 1e-3),
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def graded(n, seed=0):
    """An n x 5 Gaussian cloud with deviations 5, 4, 3, 2 and 1."""
    return normal(n, 5, seed=seed) * [5, 4, 3, 2, 1]


def planted(n, d, singular_values, seed=0):
    """A centred n x d matrix with the given singular values (at most min(n - 1, d) of them)."""
    rng = np.random.default_rng(seed)
    rank = len(singular_values)
    left = np.linalg.qr(np.c_[np.ones(n), rng.standard_normal((n, rank))])[0][:, 1:]
    right = np.linalg.qr(rng.standard_normal((d, rank)))[0]
    return (left * singular_values) @ right.T


def signal(n, d, deviations, seed=0):
    """Gaussian rows with the given deviations along random orthogonal directions."""
    rng = np.random.default_rng(seed)
    directions = np.linalg.qr(rng.standard_normal((d, len(deviations))))[0]
    return (rng.standard_normal((n, len(deviations))) * deviations) @ directions.T


def dense(X):
    return X.toarray() if sp.issparse(X) else np.asarray(X)


def result_dtype(X):
    dtype = X.dtype if sp.issparse(X) else np.asarray(X).dtype
    return np.dtype("float32" if dtype.kind == "f" and dtype.itemsize <= 4 else "float64")


@dataclass(frozen=True)
class Exact:
    """PCA by long-double centring and a float64 SVD."""

    mean: np.ndarray
    scale: np.ndarray
    rows: np.ndarray  # centred and scaled
    matrix: np.ndarray  # those rows times the roots of their weights
    divisor: float
    singular_values: np.ndarray
    components: np.ndarray

    @property
    def variances(self):
        return self.singular_values**2 / self.divisor


def exact_pca(X, *, center=True, scale=False, ddof=1, weights=None):
    X = dense(X)
    weights = np.ones(len(X)) if weights is None else np.asarray(weights)
    weights = weights.astype(np.longdouble)
    divisor = weights.sum() - ddof
    if center is True:
        mean, rows = _centred(X, weights)
    else:
        mean = np.zeros(X.shape[1]) + np.asarray(center, np.longdouble)
        rows = X.astype(np.longdouble) - mean
    if scale is True:
        scale = _spread(rows, weights, divisor)
    elif scale is False:
        scale = np.ones(X.shape[1])
    rows = rows / scale
    matrix = (rows * np.sqrt(weights)[:, None]).astype(float)
    _, values, components = np.linalg.svd(matrix, full_matrices=False)
    mean, scale, rows = (np.asarray(part, float) for part in (mean, scale, rows))
    return Exact(mean, scale, rows, matrix, float(divisor), values, components)


def _centred(X, weights):
    present = X[weights > 0]
    rows, mean = X.astype(np.longdouble), 0
    if X.dtype.kind in "iu":  # exact even where a long double is only a double
        mean = X.min(axis=0)
        rows = (X.astype(np.uint64) - mean.astype(np.uint64)).astype(np.longdouble)
    for _ in range(2):
        shift = (weights / weights.sum()) @ rows
        rows, mean = rows - shift, mean + shift
    constant = (present == present[0]).all(axis=0)
    rows[:, constant] -= rows[np.argmax(weights > 0), constant]
    return mean, rows


def _spread(rows, weights, divisor):
    largest = abs(rows[weights > 0]).max(axis=0)
    unit = np.where(largest > 0, largest, 1)
    return np.where(largest > 0, unit * np.sqrt(weights @ (rows / unit) ** 2 / divisor), 1)


def assert_within(error, allowed, what):
    error, allowed = np.broadcast_arrays(np.atleast_1d(error), allowed)
    bad = np.flatnonzero(~(error <= allowed))
    assert not bad.size, (
        f"{what}: {bad.size} of {error.size} are off; at {bad[0]} the error is "
        f"{error.flat[bad[0]]:.3g} where {allowed.flat[bad[0]]:.3g} is allowed"
    )


def assert_close(actual, expected, tolerance=1e-12):
    """Equal shapes, and equal entries up to `tolerance` times the largest expected entry."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    assert_within(abs(actual - expected), tolerance * abs(expected).max(initial=0), "entries")


def signed_like(directions, reference):
    """`directions` with each row flipped to point the way of its row in `reference`."""
    directions = np.asarray(directions)
    return directions * np.sign(np.sum(directions * reference, axis=1))[:, None]


def assert_directions(components):
    """The rows are orthonormal and follow the sign convention."""
    promise = PROMISES[components.dtype]
    rows = components.astype(float)
    assert_within(abs(rows @ rows.T - np.eye(len(rows))), promise.orthogonality, "orthogonality")
    for row in rows:
        leading = np.flatnonzero(abs(row) >= abs(row).max() * (1 - promise.sign_tie))[0]
        assert row[leading] > 0, "the leading entry of a direction is negative"


def assert_spectrum(singular_values, components, exact, tol=None):
    """Singular values and directions meet the promise for their dtype against `exact`."""
    promise = PROMISES[components.dtype]
    # In units of the largest singular value, so that squares neither overflow nor vanish.
    unit = exact.singular_values[0] or 1.0
    truth = exact.singular_values / unit
    wanted, values = truth[: len(components)], singular_values.astype(float) / unit
    own, largest = promise.singular_value
    allowed = max(own, tol or 0) * wanted + largest * truth[0]
    assert_within(abs(values - wanted), allowed, "singular values")
    assert (np.diff(values) <= 0).all(), "singular values are not in descending order"

    matrix, directions = exact.matrix / unit, components.astype(float).T
    residual = np.linalg.norm(matrix.T @ (matrix @ directions) - directions * values**2, axis=0)
    own, largest = promise.residual
    assert_within(residual, (tol or own) * wanted**2 + largest * truth[0] ** 2, "residuals")
    assert_directions(components)


def assert_promise(model, X, *, tol=None, **options):
    """`model` meets the accuracy promise on `X`, fitted with the `options` of `exact_pca`.

    Returns the exact answer, for further checks.
    """
    exact = exact_pca(X, **options)
    assert model.components.dtype == model.singular_values.dtype == result_dtype(X)
    assert model.components.shape == (model.n_components, exact.matrix.shape[1])
    assert_spectrum(model.singular_values, model.components, exact, tol)
    return exact


def assert_one_pass_promise(model, X, **options):
    """Each variance is within 1e-14 of the largest, the promise for rows seen only once."""
    exact = exact_pca(X, **options)
    unit = exact.singular_values[0] or 1.0
    truth = np.r_[exact.singular_values / unit, np.zeros(model.n_components)] ** 2
    # LAPACK's own error can reach the promise on the large values, so those are measured again.
    large = exact.components[: np.count_nonzero(truth > 0.05)].T.astype(np.longdouble)
    quotients = ((exact.matrix / unit @ large) ** 2).sum(axis=0) / (large**2).sum(axis=0)
    truth[: len(quotients)] = np.sort(quotients)[::-1]
    wanted = truth[: model.n_components]
    error = abs((model.singular_values.astype(float) / unit) ** 2 - wanted)
    rounding = 2 * np.finfo(np.float32).eps if model.singular_values.dtype == np.float32 else 0
    assert_within(error, 1e-14 * truth[0] + rounding * wanted, "variances")
    assert_directions(model.components)
    return exact


def assert_same_bits(model, other):
    for name in ("components", "singular_values", "explained_variance", "mean", "total_variance"):
        np.testing.assert_array_equal(getattr(model, name), getattr(other, name), name, strict=True)


def peak_bytes(call):
    """The most that Python and NumPy hold at once during `call`, after one call to warm up."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, *, env=None, timeout=120, cwd=None):
    """Runs `code` in a fresh interpreter and returns what it printed. None in `env` unsets."""
    variables = {**os.environ, **(env or {})}
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env={name: value for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=cwd,
        check=False,
    )
    assert result.returncode == 0, f"exit code {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def unaligned(X):
    shifted = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted
