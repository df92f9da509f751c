"""Short polars and Arrow frames, which their own library copies faster than it lends columns."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Array, Names
from ._frames import SHORT, exact


class Short(NamedTuple):
    """The labels of a frame, and all its cells."""

    names: Names
    block: Array


def read_polars(X: Any, names: Names | None) -> Short | None:
    """`None` unless `X` is short, has exactly these columns, and one array holds it exactly."""
    if not 0 < X.height <= SHORT:
        return None
    own, form = tuple(X.columns), _polars_form(frozenset(map(type, X.dtypes)))
    if form is None or (names is not None and names != own):
        return None
    # `to_numpy` pays for each column, and `row` for each cell.
    return _checked(own, np.array([X.row(0)], form.dtype) if X.height == 1 else X.to_numpy(), form)


def read_arrow(X: Any, names: Names | None) -> Short | None:
    """As `read_polars`, for a table."""
    if not 0 < len(X) <= SHORT:
        return None
    own, form = _described(X.schema)
    if form is None or (names is not None and names != own):
        return None
    batches = X.to_batches()
    batch = batches[0] if len(batches) == 1 else X.combine_chunks().to_batches()[0]
    if not hasattr(batch, "to_tensor"):  # before pyarrow 16
        return None
    return _checked(own, batch.to_tensor(null_to_nan=True, row_major=False).to_numpy(), form)


class _Form(NamedTuple):
    dtype: type[np.floating[Any]]
    may_round: bool


def _checked(names: Names, block: Array, form: _Form) -> Short | None:
    block = block.astype(form.dtype, copy=False)
    return Short(names, block) if not form.may_round or exact(block) else None


def _form(kinds: set[str]) -> _Form | None:
    """How columns of these types, named in lower case, fit one array."""
    if kinds in ({"float32"}, {"float"}):
        return _Form(np.float32, False)
    plain = {"float32", "float64", "float", "double", "int8", "int16", "int32", "int64"}
    if kinds and kinds <= plain | {"uint8", "uint16", "uint32"}:
        return _Form(np.float64, "int64" in kinds)
    return None


@cache
def _polars_form(kinds: frozenset[type]) -> _Form | None:
    names = {kind.__name__.lower() for kind in kinds}
    return _form((names - {"boolean"}) | {"uint8"} if names > {"boolean"} else names)


_last_schema: tuple[Any, Names, _Form | None] | None = None


def _described(schema: Any) -> tuple[Names, _Form | None]:
    """Remembers one schema, because comparing two is much faster than listing or hashing one."""
    global _last_schema
    last = _last_schema
    if last is None or not schema.equals(last[0]):
        last = _last_schema = schema, tuple(schema.names), _form(set(map(str, schema.types)))
    return last[1:]
