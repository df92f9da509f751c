"""polars and Arrow frames, through narwhals."""

import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from ._arguments import ArgumentError, Array, Names
from ._frames import Cells, not_numeric
from ._labels import positions
from ._short import read_arrow, read_polars

try:
    import narwhals.stable.v2 as nw
except ImportError as error:
    raise ImportError(
        "polars and Arrow frames are read through narwhals: pip install 'eckart[frames]'"
    ) from error

_BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)


class NarwhalsFrame(NamedTuple):
    """The labels of a frame, and the library that it came from."""

    names: Names
    library: Any
    needs_columns: bool = True

    def wrap(self, result: Array, names: Names | None) -> Any:
        labels = list(map(str, self.names if names is None else names))
        is_polars = self.library.__name__ == "polars"
        if result.ndim == 1:
            if is_polars:
                return self.library.Series(labels[0] if names else "", result)
            return self.library.chunked_array([result])
        if is_polars:
            # NumPy transposes several times faster than polars does.
            return self.library.DataFrame(np.asfortranarray(result), labels, orient="row")
        return self.library.table(list(result.T), names=labels)

    def row_label(self, row: int) -> Hashable:
        return row


def read_frame(X: Any, names: Names | None) -> Cells:
    """The columns of `X` in the order of `names`."""
    if (library := sys.modules.get("polars")) and isinstance(X, library.DataFrame):
        read_short = read_polars
    elif hasattr(type(X), "to_struct_array"):
        library, read_short = sys.modules["pyarrow"], read_arrow
        if isinstance(X, library.RecordBatch):
            X = library.Table.from_batches([X])
    else:
        raise ArgumentError(
            f"a {type(X).__name__} holds no rows; if it is a lazy frame, call its collect() first"
        )
    if (short := read_short(X, names)) is not None:
        return Cells([short.block], NarwhalsFrame(short.names, library))
    source = nw.from_native(X, eager_only=True)
    own = tuple(source.columns)
    if names is not None and names != own:
        source = source[:, positions(own, names, "the frame")]
        short = read_short(source.to_native(), None)
    columns = [short.block] if short else [_values(column) for column in source.iter_columns()]
    frame = NarwhalsFrame(own if names is None else names, library)
    return Cells(columns or [np.empty((len(source), 0))], frame)


def _values(column: Any) -> Array:
    """The cells, with each null as NaN, or masked among integers."""
    dtype, nulls = column.dtype, column.null_count()
    values: Array
    if dtype == nw.Unknown and (values := column.to_numpy()).dtype == np.float16:
        return values  # older releases of narwhals have no name for it
    if not dtype.is_numeric() and dtype != nw.Boolean:
        if dtype == nw.Unknown and nulls == len(column):
            return np.full(nulls, np.nan)
        raise not_numeric(column.name, dtype)
    if isinstance(dtype, _BEYOND_NUMPY):
        fits = dtype.is_integer() and -(2**63) <= (column.min() or 0) <= (column.max() or 0) < 2**63
        return _values(column.cast(nw.Int64 if fits else nw.Float64))
    if nulls == 0 or dtype.is_float():
        values = column.to_numpy()
    else:
        filled = column.fill_null(False if dtype == nw.Boolean else 0)
        values = np.ma.array(filled.to_numpy(), mask=column.is_null().to_numpy())
    return values
