"""pandas frames and rows."""

from collections.abc import Hashable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ._arguments import Array, Names
from ._frames import SHORT, Cells, exact, not_numeric
from ._input import readable
from ._labels import positions


class PandasFrame(NamedTuple):
    """The axes of a frame. A row has no index, but it may have a name."""

    names: Names
    columns: Any
    rows: Any = None
    name: Hashable = None
    needs_columns: bool = False

    def wrap(self, result: Array, names: Names | None) -> Any:
        if result.ndim == 1:
            if self.rows is None:
                return result[0]
            return pd.Series(result, self.rows.view(), name=names[0] if names else None, copy=False)
        columns = (self.columns if names is None or names == self.names else _index(*names)).view()
        if self.rows is None:
            return pd.Series(result[0], columns, name=self.name, copy=False)
        return pd.DataFrame(result, self.rows.view(), columns, copy=False)

    def row_label(self, row: int) -> Hashable:
        label: Hashable = row if self.rows is None else self.rows[row : row + 1].tolist()[0]
        return label


@lru_cache(maxsize=16, typed=True)
def _index(*names: Hashable) -> Any:
    """Kept, because building one takes longer than transforming a small frame."""
    return pd.Index(names)


def _matched(labels: Any, names: Names | None, owner: str) -> tuple[Names, list[int] | None]:
    """The labels to read, and their positions unless those are all of them in order."""
    own = tuple(labels.tolist())
    return (own, None) if names is None or names == own else (names, positions(own, names, owner))


def read_row(row: Any, names: Names | None) -> Cells:
    """A series as one row, labelled by its index."""
    names, places = _matched(row.index, names, "the row")
    if places is not None:
        row = row.take(places)
    frame = PandasFrame(names, row.index, None, row.name)
    if not _may_be_numeric(row.dtype):
        raise not_numeric(names[0] if names else 0, row.dtype)
    return Cells([readable(_values(row)[None], names)], frame, True)


def read_frame(X: Any, names: Names | None) -> Cells:
    """The columns of `X` in the order of `names`."""
    names, places = _matched(X.columns, names, "the frame")
    frame = PandasFrame(names, X.columns if places is None else X.columns[places], X.index)
    if places is None and (block := _from_blocks(X)) is not None:
        return Cells([block], frame)
    dtypes = X.dtypes.to_numpy()
    if places is not None:
        dtypes = dtypes[places]
    kinds = set(dtypes)
    if not all(map(_may_be_numeric, kinds)):
        place = next(place for place, dtype in enumerate(dtypes) if not _may_be_numeric(dtype))
        raise not_numeric(names[place], dtypes[place])

    is_sparse = bool(kinds) and all(map(_is_sparse, kinds))
    if places is not None and (is_sparse or len(X) <= SHORT):
        X, places = X.take(places, axis=1), None
    if is_sparse:
        return Cells(X.sparse.to_coo(), frame)
    if places is None and (block := _as_block(X, kinds)) is not None:
        return Cells([block], frame)
    columns = [column for _, column in X.items()]
    chosen = zip(names, range(len(names)) if places is None else places, strict=True)
    blocks = [readable(_values(columns[place]), (label,)) for label, place in chosen]
    return Cells(blocks or [np.empty((len(X), 0))], frame)


def _may_be_numeric(dtype: Any) -> bool:
    """Objects and decimals are judged cell by cell."""
    return dtype.kind in "fiub" or dtype.type in (np.object_, Decimal)


def _is_sparse(dtype: Any) -> bool:
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "fiub" and dtype.fill_value == 0


def _from_blocks(X: Any) -> Array | None:
    """The cells of a frame of NumPy numbers: a view of its one block, or a short, exact copy.

    The blocks are private to pandas, but `dtypes` and `to_numpy` spend 1 µs on each of them. A
    pandas without them only loses this short cut.
    """
    try:
        manager = X._mgr
        blocks = [block.values for block in manager.blocks]
        owners, places = manager.blknos, manager.blklocs
    except AttributeError:
        return None
    if set(map(type, blocks)) != {np.ndarray}:
        return None
    kinds = {block.dtype for block in blocks}
    if any(dtype.kind not in "fiub" for dtype in kinds):
        return None
    if len(blocks) == 1 and (len(places) == 1 or (places[1:] > places[:-1]).all()):
        return readable(blocks[0].T)
    if not 0 < blocks[0].shape[1] <= SHORT:
        return None
    if len(blocks) < len(owners):
        owners = np.cumsum([0, *map(len, blocks)])[owners] + places
    cells = np.concatenate(blocks, dtype=_float_dtype(kinds) if len(kinds) > 1 else None)
    if (owners[1:] < owners[:-1]).any():
        cells = cells[owners]
    return readable(cells.T) if len(kinds) == 1 or _is_exact(cells, kinds) else None


def _as_block(X: Any, kinds: set[Any]) -> Array | None:
    """All the cells as one array, if that is a short and exact copy."""
    if not 0 < len(X) <= SHORT or any(dtype.kind not in "fiub" for dtype in kinds):
        return None
    is_plain = all(isinstance(dtype, np.dtype) for dtype in kinds)
    block: Array = X.to_numpy(_float_dtype(kinds), **({} if is_plain else {"na_value": np.nan}))
    return block if _is_exact(block, kinds) else None


def _float_dtype(kinds: set[Any]) -> type[np.floating[Any]]:
    is_single = all(dtype.kind == "f" and _numpy_dtype(dtype).itemsize < 8 for dtype in kinds)
    return np.float32 if is_single else np.float64


def _is_exact(block: Array, kinds: set[Any]) -> bool:
    return all(dtype.kind not in "iu" for dtype in kinds) or exact(block)


def _numpy_dtype(dtype: Any) -> np.dtype[Any]:
    plain: np.dtype[Any] = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    return plain


def _values(series: Any) -> Array:
    """The cells, with each null as NaN or `None`, or masked among integers."""
    dtype = series.dtype
    values: Array
    if dtype.kind not in "fiub":
        values = series.to_numpy(object, na_value=None)
    elif isinstance(dtype, np.dtype):
        values = series.to_numpy()
    elif not series.hasnans:
        values = series.to_numpy(_numpy_dtype(dtype))
    elif dtype.kind == "f":
        values = series.to_numpy(_numpy_dtype(dtype), na_value=np.nan)
    else:
        filled = series.to_numpy(_numpy_dtype(dtype), na_value=False if dtype.kind == "b" else 0)
        values = np.ma.array(filled, mask=series.isna().to_numpy())
    return values
