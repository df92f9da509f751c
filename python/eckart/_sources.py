"""Tells rows that come in batches from rows that lie in memory."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from . import _core
from ._arguments import Array, Names
from ._input import Piece, is_frame, is_sparse

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


WIDE = 1024
"""With more columns the route depends on the number of rows, so those are counted first."""


class Opened(NamedTuple):
    """A source as a solver takes it."""

    rows: _core.Source
    names: Names | None
    is_one_shot: bool = False


class Batched(Protocol):
    """Rows that are never all in this process's memory."""

    def reduce[Result](
        self, solve: Callable[[Opened], Result], weights: ArrayLike | None, drop: bool = False
    ) -> Result:
        """What `solve` makes of the rows, with these weights, less incomplete ones if `drop`."""

    def map(self, method: Callable[[Any], Any], names: Names | None, out: Any = None) -> Any:
        """The results of a method that has one for each row. It was fitted on columns `names`."""

    def whole(self) -> tuple[object, Names | None]:
        """All the rows as one table, and its labels, for `missing="em"`; or else an error."""


def batched(X: Any, k: object = 0) -> Batched | None:
    """`X` as a source of batches, or `None` if it is to be read as one table.

    `k` components are wanted of it, or all for `None`.
    """
    if isinstance(X, np.ndarray):
        if not isinstance(X, np.memmap) or X.ndim != 2:
            return None
        from ._batches import mapped_file

        return mapped_file(X)
    if isinstance(X, Sequence):
        if type(X) in (Piece, memoryview) or not (len(X) and len(getattr(X[0], "shape", ())) == 2):
            return None
    elif "dask" in sys.modules and hasattr(type(X), "__dask_graph__"):
        from ._dask import chunks_of

        if (chunks := chunks_of(X)) is not None:
            return chunks
    kind = type(X)
    if hasattr(kind, "columns") or hasattr(kind, "__dlpack_device__") or is_sparse(X):
        return None
    return _on_disk_or_streamed(X, k)


def _on_disk_or_streamed(X: Any, k: object) -> Batched | None:
    from . import _batches

    # An Arrow dataset and a Parquet file start a new reader whenever they are asked.
    if hasattr(X, "to_batches") and is_frame(X):
        return _batches.Batches(X.to_batches, X.count_rows())
    if hasattr(X, "iter_batches") and is_frame(X):
        return _batches.parquet_file(X)
    if isinstance(X, Iterator):
        return _batches.Batches(lambda: X, is_one_shot=True)
    if hasattr(X, "shape"):
        is_sliced = len(X.shape) == 2 and hasattr(X, "dtype") and hasattr(X, "__getitem__")
        return _batches.stored_array(X, k) if is_sliced else None
    if isinstance(X, Sequence):
        return _batches.listed(X)
    is_table = isinstance(X, (Mapping, Set)) or hasattr(X, "__array__")
    return _batches.Batches(lambda: X) if isinstance(X, Iterable) and not is_table else None


def require_weights(weights: Array | Any, rows: int, is_all: bool = True) -> None:
    """Refuse weights that do not number `rows`, which is a lower bound unless `is_all`."""
    if len(weights) < rows or (is_all and len(weights) > rows):
        raise ValueError(
            f"weights has length {len(weights)}, but there are {'' if is_all else 'at least '}"
            f"{rows} rows; give one weight per row"
        )


def gram_cost(rows: int | None, columns: int, merging: float) -> float:
    """The price of one entry of a d × d matrix, in operations, given that of merging its parts.

    A large matrix that outgrows the rows themselves is a last resort, whatever time it saves.
    """
    return merging + (1e6 if rows is not None and columns > max(rows, WIDE) else 0.0)
