"""Fits that outlying rows or corrupted cells do not sway."""

from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arguments import number, whole_number
from ._choice import needing_every_cell
from ._input import Table, table
from ._model import PCAModel
from ._sources import batched


class RobustFit(NamedTuple):
    """What `robust_pca` returns. Values for each row are a series if the input was a frame."""

    model: PCAModel
    """The centre, directions and variances of the regular rows."""
    outliers: Any
    """Whether either of a row's distances is above its cut-off."""
    score_distances: Any
    """Each row's Mahalanobis distance from the centre, within the subspace."""
    orthogonal_distances: Any
    """Each row's distance from the subspace. Components with no variance are no part of it."""
    score_cutoff: float
    """The score distance that 97.5% of regular, normal rows stay within."""
    orthogonal_cutoff: float
    """The orthogonal distance that about 97.5% of regular rows stay within."""


class LowRankPlusSparse(NamedTuple):
    """What `low_rank_plus_sparse` returns: two arrays or frames that add up to the input."""

    low_rank: Any
    """The clean matrix, with missing cells filled in."""
    sparse: Any
    """The errors: zero in the cells that were found clean, and in missing ones."""


def robust_pca(X: object, k: int, *, coverage: float = 0.75, seed: int = 0) -> RobustFit:
    """Fit principal components to the regular rows of `X`, and find the others (ROBPCA).

    Args:
        X: A dense array or frame in memory.
        k: How many components to keep.
        coverage: The share of the rows that is trusted to be regular, from 0.5 to 1.
        seed: Seeds the choice of directions and subsets.
    """
    asked = whole_number("k", k), number("coverage", coverage), whole_number("seed", seed)
    rows = _in_memory(X, "robust_pca")
    try:
        model, outliers, scores, orthogonal, *cutoffs = _core.robust_pca(rows.batch, *asked)
    except _core.CellError as error:
        raise needing_every_cell(rows, error) from None
    return RobustFit(
        PCAModel(model, rows.names),
        rows.like_input(outliers, ("outlier",)),
        rows.like_input(scores, ("score_distance",)),
        rows.like_input(orthogonal, ("orthogonal_distance",)),
        *cutoffs,
    )


def low_rank_plus_sparse(
    X: object, *, penalty: float | None = None, tol: float = 1e-7
) -> LowRankPlusSparse:
    """Split `X` into a matrix of low rank and a few gross errors (principal component pursuit).

    Args:
        X: A dense array or frame in memory. It may have missing cells.
        penalty: The price of an error's magnitude, against that of a singular value. The default
            is `1 / sqrt(p * max(n, d))`, where `p` is the share of cells that are observed.
        tol: How closely the parts must add up to `X`, relative to the norm of the low-rank one.
    """
    asked = None if penalty is None else number("penalty", penalty), number("tol", tol)
    rows = _in_memory(X, "low_rank_plus_sparse")
    try:
        parts = _core.low_rank_plus_sparse(rows.batch, *asked)
    except _core.CellError as error:
        raise rows.labelled(error) from None
    return LowRankPlusSparse(*map(rows.like_input, parts))


def _in_memory(X: object, method: str) -> Table:
    if not isinstance(X, np.ndarray) and batched(X) is not None:
        raise ValueError(
            f"{method} revisits every cell many times, so it needs the rows in memory as one "
            f"array or frame, not a {type(X).__name__}; load them, or a sample of them, first"
        )
    return table(X)
