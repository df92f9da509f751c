"""Data frames: what is read from one, and how results return to its kind."""

import sys
from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._arguments import ArgumentError, Array, Names

# Up to this many rows, copying a column takes less time than asking the frame for a view of it.
SHORT = 2048


class Frame(Protocol):
    """What a result needs to come back as the kind of frame that went in."""

    @property
    def names(self) -> Names:
        """The labels of the columns that were read."""

    @property
    def needs_columns(self) -> bool:
        """Whether `wrap` copies a result unless its columns are contiguous."""

    def wrap(self, result: Array, names: Names | None) -> Any:
        """A frame with these columns (the input's for `None`), or a series for a 1-D result."""

    def row_label(self, row: int) -> Hashable:
        """What the user calls the row at this position."""


class Cells(NamedTuple):
    """The numbers of a frame."""

    blocks: Any
    """A list of columns and 2-D blocks of columns, masked or not; or else one sparse matrix."""
    frame: Frame
    is_row: bool = False


def read_frame(X: Any, names: Names | None, row_ok: bool) -> Cells | None:
    """The columns in the order of `names`, or `None` if `X` is to be read as a plain array.

    narwhals reads every frame but those of pandas. It goes column by column and wants text labels,
    while pandas holds whole 2-D blocks under labels of any type.
    """
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, (pandas.DataFrame, pandas.Series)):
        if not isinstance(X, pandas.Series):
            return _reader("_pandas", "read_frame")(X, names)
        is_row = row_ok and not holds_vectors(X.array)
        return _reader("_pandas", "read_row")(X, names) if is_row else None
    return _reader("_narwhals", "read_frame")(X, names) if hasattr(type(X), "columns") else None


@cache
def _reader(module: str, name: str) -> Callable[[Any, Names | None], Cells]:
    """Kept, because an import statement takes as long as transforming a row."""
    return getattr(import_module(f".{module}", __package__), name)  # type: ignore[no-any-return]


def exact(block: Array) -> bool:
    """Whether every integer that was converted to these doubles has kept its value."""
    return not (np.fmax.reduce(block, None) >= 2.0**53 or np.fmin.reduce(block, None) <= -(2.0**53))


def holds_vectors(cells: Any) -> bool:
    """Whether this is one column with a whole row in each cell, as frames hold embeddings."""
    return cells.ndim == 1 and len(cells) > 0 and isinstance(cells[0], (np.ndarray, list))


def not_numeric(label: Hashable, dtype: object) -> ArgumentError:
    """The error for a column of text, dates, categories or the like."""
    return ArgumentError(
        f"column {label!r} has dtype {dtype}, which does not hold real numbers; "
        "drop that column or encode it as numbers"
    )
