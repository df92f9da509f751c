"""Fitting principal components."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

from numpy import ndarray

from . import _core
from ._arguments import Names, vector
from ._input import table
from ._model import PCAModel
from ._options import options
from ._runtime import Progress, reporting
from ._sources import Opened, batched

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def pca(
    X: object,
    k: int | None = None,
    *,
    variance: float | None = None,
    center: bool | ArrayLike = True,
    scale: bool | ArrayLike = False,
    whiten: bool = False,
    ddof: float = 1,
    weights: ArrayLike | None = None,
    missing: Literal["raise", "drop", "em"] = "raise",
    solver: Literal["auto", "gram", "lanczos", "svd"] = "auto",
    tol: float | None = None,
    seed: int = 0,
    progress: bool | Callable[[Progress], object] | None = None,
) -> PCAModel:
    """Fit principal components to the rows of `X`.

    Args:
        X: An array, frame, tensor or sparse matrix, a file-backed or Dask array, or batches.
        k: How many components to keep. With neither this nor `variance`, all min(n, d) are kept.
        variance: Keep the fewest components that explain at least this share of the variance.
        center: Whether to subtract the mean, or a vector to subtract.
        scale: Whether to divide by the deviation about the centre, or a vector to divide by.
        whiten: Whether scores get unit variance.
        ddof: Variances divide by `n - ddof`.
        weights: How often each row counts.
        missing: Whether to refuse missing values, drop their rows, or fit around them by EM.
        solver: The route to start on. It changes the time, never the accuracy.
        tol: Trades accuracy for time: the relative residual allowed on each eigenpair.
        seed: Seeds the starting block of Lanczos, and the rounding of a large Gram matrix.
        progress: `True` shows a bar, and a callable receives each `Progress`.
    """
    if progress is not None:
        with reporting(progress):
            return pca(
                X, k, variance=variance, center=center, scale=scale, whiten=whiten, ddof=ddof,
                weights=weights, missing=missing, solver=solver, tol=tol, seed=seed,
            )  # fmt: skip
    if missing not in ("raise", "drop", "em"):
        raise ValueError(f"missing must be 'raise', 'drop' or 'em', not {missing!r}")
    names = None
    if type(X) is not ndarray and (source := batched(X, k if variance is None else 0)) is not None:
        ask = partial(options, k, variance, center, scale, whiten, ddof, solver, tol, seed)
        if missing != "em":
            return source.reduce(partial(_fit_source, ask), weights, missing == "drop")
        X, names = source.whole()
    rows = table(X, weights=weights, drop=missing == "drop")
    names = names or rows.names
    asked = options(k, variance, center, scale, whiten, ddof, solver, tol, seed, names)
    try:
        fit = _core.pca_with_gaps if missing == "em" else _core.pca
        return PCAModel(fit(rows.batch, asked), names)
    except _core.CellError as error:
        raise rows.labelled(error) from None


def _fit_source(ask: Callable[[Names | None], _core.Options], source: Opened) -> PCAModel:
    fit = _core.Source.pca_in_one_pass if source.is_one_shot else _core.pca
    return PCAModel(fit(source.rows, ask(source.names)), source.names)


def pca_from_covariance(
    C: object,
    k: int | None = None,
    *,
    variance: float | None = None,
    mean: ArrayLike | None = None,
) -> PCAModel:
    """Fit principal components to a covariance or correlation matrix. `mean` defaults to zero."""
    matrix = table(C)
    centre = None if mean is None else vector("mean", mean, matrix.names)
    try:
        core = _core.pca_from_covariance(matrix.batch, options(k, variance), centre)
    except _core.CellError as error:
        place = f"row {error.row}, column {error.column}"
        raise ValueError(f"the covariance matrix has NaN or infinity at {place}") from None
    return PCAModel(core, matrix.names)
