"""Sends any kind of rows through a projection, and hands the result back in their form."""

from functools import lru_cache
from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import Array, Names
from ._input import is_sparse, table
from ._sparse import sparse_cells

What = Literal["coordinates", "points", "closest_points", "residuals", "errors", "imputed"]


@lru_cache(maxsize=16)
def score_names(count: int) -> Names:
    """The labels of a frame of scores."""
    return tuple(f"PC{index + 1}" for index in range(count))


def _coordinates_of_csc(projection: _core.Projection, X: Any) -> Array | None:
    """The scores of compressed columns, unless they must be turned into rows first."""
    if not is_sparse(X) or X.format != "csc" or isinstance(cells := sparse_cells(X), list):
        return None
    (rows, columns), _, starts, indices, values = cells
    transpose = _core.Batch(((columns, rows), True, starts, indices, values))
    return projection.coordinates_by_columns(transpose)


def measure(
    projection: _core.Projection,
    what: What,
    X: object,
    names: Names | None = None,
    out: Array | None = None,
) -> Any:
    """Measure each row of `X`. `names` are the labels of the columns that were fitted."""
    if type(X) is np.ndarray and (result := projection.measure(what, X, out)) is not None:
        return result
    is_plain = what == "coordinates" and out is None
    if is_plain and (result := _coordinates_of_csc(projection, X)) is not None:
        return result
    rows = table(X, names=None if what == "points" else names, row_ok=True)
    if what == "points" and rows.names is not None:
        labels = score_names(len(rows.names))
        if rows.names != labels and set(rows.names) == set(labels):
            rows = table(X, names=labels)
    cells = out[None] if rows.is_row and isinstance(out, np.ndarray) else out
    if out is None and what != "errors" and rows.frame is not None and rows.frame.needs_columns:
        cells = projection.empty_columns(what, rows.batch)
    try:
        result = projection.measure(what, rows.batch, cells)
    except _core.CellError as error:
        raise rows.labelled(error) from None
    if out is not None:
        return out
    if rows.frame is None:
        return rows.like_input(result)
    if what == "coordinates":
        names = score_names(result.shape[1])
    elif what == "errors":
        names = ("projection_error",)
    elif what == "points" and names is None:
        names = tuple(range(result.shape[1]))
    return rows.like_input(result, names)
