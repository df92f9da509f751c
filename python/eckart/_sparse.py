"""SciPy sparse matrices, in the compressed form that the kernels take."""

from typing import Any

import numpy as np

from ._arguments import ArgumentError, Array

# A dense copy of so many cells, or of so many for each stored one, is no burden.
_FREE_CELLS = 1 << 22
_CELLS_PER_STORED = 4


def sparse_cells(X: Any) -> list[Array] | tuple[tuple[int, int], bool, Array, Array, Array]:
    """The cells of a sparse matrix or row, as a batch takes them. `X` is left as it is."""
    if X.dtype.kind not in "fiub":
        raise ArgumentError(
            f"the sparse matrix has dtype {X.dtype}, from column 0 on; convert it to real numbers"
        )
    if len(X.shape) == 1:
        X = _checked(X).reshape(1, -1)
    if X.format not in ("csr", "csc"):
        X = _checked(X).tocsr()
    elif X.dtype.kind == "b":
        # Duplicates are true together, where the kernels would add them.
        X = _checked(X)
        X.sum_duplicates()
    if X.dtype.kind in "iu" and X.dtype.itemsize == 8 and _is_beyond_float(X.data):
        X = _checked(X)
        if X.shape[0] * X.shape[1] <= max(_FREE_CELLS, _CELLS_PER_STORED * X.nnz):
            return [X.toarray()]
        _require_harmless_rounding(X)
    kind = np.float32 if X.dtype.kind == "f" and X.dtype.itemsize < 8 else np.float64
    starts, indices = (
        np.require(index, np.int32 if index.dtype == np.int32 else np.int64, ["C", "A"])
        for index in (X.indptr, X.indices)
    )
    return X.shape, X.format == "csr", starts, indices, np.require(X.data, kind, ["C", "A"])


def _is_beyond_float(integers: Array) -> bool:
    return integers.size > 0 and max(-int(integers.min()), int(integers.max())) > 2**53


def _require_harmless_rounding(X: Any) -> None:
    """Rounding a column to float64 matters only if its cells lie close together, far from zero."""
    least, most = (ends.toarray().ravel().astype(float) for ends in (X.min(axis=0), X.max(axis=0)))
    size = np.maximum(-least, most)
    if (columns := np.flatnonzero((size >= 2**53) & (most - least < size / 2))).size:
        raise ValueError(
            f"column {columns[0]} of the sparse matrix has integers beyond 2**53, which float64 "
            "would round; subtract an offset from that column first"
        )


def _checked(X: Any) -> Any:
    """`X` or a copy, for SciPy's own routines, which write wherever the indices point."""
    if X.format in ("csr", "csc", "bsr"):
        try:
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("indptr is out of order")
            X = X.copy()
            X.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(
                f"the sparse matrix has an index out of bounds ({error}); rebuild it"
            ) from None
    elif X.format == "coo":
        for axis, index, size in (
            ("row", X.row, (1, *X.shape)[-2]),
            ("column", X.col, X.shape[-1]),
        ):
            if index.shape != X.data.shape or (
                index.size and not 0 <= index.min() <= index.max() < size
            ):
                raise ValueError(f"the sparse matrix has a {axis} index out of bounds; rebuild it")
    return X
