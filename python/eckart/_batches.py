"""Files, iterators and lists of batches, read in this process in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core
from ._arguments import ArgumentError, Array, Names, vector
from ._input import Piece, dense, table
from ._reading import block_rows, gathered, overlapped, paged_in
from ._sources import WIDE, Opened, gram_cost, require_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Operations that take as long as fetching one byte, and as merging one entry of a batch's result.
_FROM_MEMORY, _FROM_DISK, _MERGE = 10.0, 40.0, 200.0
# A mapped file up to this size is likely to stay in the system's cache between passes.
_CACHED_BYTES = 1 << 30


class _Float64Met(Exception):
    """A source that began in float32 has a batch that is not."""


class Batches:
    """The batches that each call of `start` gives anew, or only once if it `is_one_shot`.

    `array` is what they are slices of, if they are.
    """

    def __init__(
        self,
        start: Callable[[], Iterable[Any]],
        rows: int | None = None,
        *,
        is_one_shot: bool = False,
        array: Any = None,
        flops_per_byte: float = _FROM_DISK,
    ) -> None:
        self._start, self._rows, self._is_one_shot = start, rows, is_one_shot
        self._array, self._flops_per_byte = array, flops_per_byte
        self._are_ours = array is not None

    def _read(self) -> Iterator[Any]:
        return iter(self._start()) if self._are_ours else gathered(map(_shaped, self._start()))

    def _each(self, work: Callable[[Piece, int], object], batches: Iterator[Any]) -> Iterator[int]:
        """Give `work` each piece and its height, and yield the heights as they are done."""
        done = 0

        def numbered(batch: Any) -> int:
            nonlocal done
            height = _height(batch)
            if height:
                work(Piece(batch, done), height)
            done += height
            return height

        yield from overlapped(numbered, batches, self._are_ours)
        if self._rows not in (None, done):
            raise ValueError(
                f"the source gave {done} rows where it had {self._rows} before; it must give the "
                "same rows at each reading, so pass iter(source) if it can be read only once"
            )
        self._rows = done

    def reduce[Result](
        self, solve: Callable[[Opened], Result], weights: ArrayLike | None, drop: bool = False
    ) -> Result:
        """What `solve` makes of the rows, with these weights, less incomplete ones if `drop`."""
        shares = None if weights is None else vector("weights", weights)
        if shares is not None and self._rows is not None:
            require_weights(shares, self._rows)
        try:
            return solve(self._open(shares, drop, may_be_single=not self._is_one_shot))
        except _Float64Met:
            return solve(self._open(shares, drop, may_be_single=False))

    def _open(self, weights: Array | None, drop: bool, may_be_single: bool) -> Opened:
        rest = self._read()
        first = next(filter(_height, rest), None)
        if first is None:
            raise ValueError("the input has no rows; if it is an iterator, it may be used up")
        sample = table(first, row_ok=True)
        (height, columns), names = sample.batch.shape, sample.names
        single, density = may_be_single and sample.batch.single, sample.batch.density
        begun = [chain(iter([first]), rest)]
        if self._rows is None and columns > WIDE and not self._is_one_shot:
            self._rows = sum(map(_height, begun.pop()))

        def run(sweep: _core.Pass) -> _core.Partial:
            tally = _core.Tally(sweep)

            def add(piece: Piece, height: int) -> None:
                end = piece.first_row + height
                if weights is not None:
                    require_weights(weights, end, is_all=False)
                part = None if weights is None else weights[piece.first_row : end]
                rows = table(piece, weights=part, drop=drop, names=names, row_ok=True)
                if rows.batch.shape[1] != columns:
                    raise ValueError(
                        f"the batch at row {piece.first_row} has {rows.batch.shape[1]} columns, "
                        f"but the first has {columns}; give every batch the same columns"
                    )
                if single and not rows.batch.single:
                    raise _Float64Met
                try:
                    tally.add(rows.batch)
                except _core.CellError as error:
                    raise rows.labelled(error) from None

            for height in self._each(add, begun.pop() if begun else self._read()):
                sweep.report(height)
            if weights is not None:
                require_weights(weights, self._rows or 0)
            return tally.finish()

        cell_bytes = (4 if single else 8) if density is None else 12 * density
        merging = _MERGE * (self._rows or 100 * height) / height
        costs = self._flops_per_byte * cell_bytes, gram_cost(self._rows, columns, merging)
        source = _core.Source(run, self._rows, columns, single, density, costs)
        return Opened(source, names, self._is_one_shot)

    def map(self, method: Callable[[Any], Any], names: Names | None, out: Any = None) -> Any:
        """The results of `method` for all the rows, in one array: `out`, if that is given."""
        if out is not None and not all(hasattr(out, name) for name in ("shape", "__setitem__")):
            raise ArgumentError("out must be a NumPy, h5py or Zarr array")
        if all(isinstance(array, np.ndarray) for array in (out, self._array)) and np.shares_memory(
            out, self._array
        ):
            raise ValueError("out overlaps the input in memory; pass a separate array")
        if out is not None and self._rows is not None:
            _require_rows(out, self._rows)
        parts: list[Array] = []

        def place(piece: Piece, height: int) -> None:
            nonlocal out
            result = np.asarray(method(piece))
            if len(piece.cells.shape) == 1:
                result = result[None]
            if out is None and self._are_ours and self._rows:
                out = np.empty((self._rows, *result.shape[1:]), result.dtype)
            if out is None:
                parts.append(result)
            else:
                _write(out, piece.first_row, result)

        if sum(self._each(place, self._read())) == 0:
            raise ValueError("the input has no rows; if it is an iterator, it may be used up")
        if out is None:
            return np.concatenate(parts)
        _require_rows(out, self._rows or 0)
        return out

    def whole(self) -> tuple[object, Names | None]:
        """All the rows as one array, and their labels, unless they can be read only once."""
        if self._is_one_shot:
            raise ValueError(
                'missing="em" reads the rows many times, and an iterator gives them only once; '
                'pass a list of its batches, or use missing="drop"'
            )
        if self._array is not None:
            return self._array, None
        parts: list[Array] = []
        names = None
        for batch in filter(_height, self._read()):
            rows = table(batch, names=names, row_ok=True)
            names = names if parts else rows.names
            parts.append(rows.batch.to_array())
        return np.concatenate(parts) if parts else [], names


def listed(batches: Sequence[Any]) -> Batches:
    """Batches that the caller holds."""
    rows = sum(_height(_shaped(batch)) for batch in batches)
    return Batches(lambda: batches, rows, flops_per_byte=_FROM_MEMORY)


def parquet_file(file: Any) -> Batches:
    """One row group at a time: a reader of them all may buffer the whole file."""

    def batches() -> Iterator[Any]:
        for group in range(file.num_row_groups):
            yield from file.iter_batches(row_groups=[group])

    return Batches(batches, file.metadata.num_rows)


def stored_array(X: Any, k: object) -> Batches | None:
    """An array whose slices are read on demand, unless `k` components would be as large."""
    rows, columns = X.shape
    if rows < columns and (k is None or (isinstance(k, (int, np.integer)) and 0 < rows <= 2 * k)):
        return None
    chunks = getattr(X, "chunks", None)
    chunk_rows = chunks[0] if isinstance(chunks, tuple) and type(chunks[0]) is int else 1
    return _sliced(X, chunk_rows, lambda block: block)


def mapped_file(X: Array) -> Batches | None:
    """A memmap, unless the kernels do best to read it where it lies."""
    is_readable = X.dtype.isnative and X.itemsize <= 8
    if is_readable and (X.nbytes <= _CACHED_BYTES or len(X) < X.shape[1]):
        return None
    return _sliced(np.asarray(X), 1, paged_in)


def _sliced(X: Any, chunk_rows: int, fetched: Callable[[Any], Any]) -> Batches | None:
    rows, columns = map(int, X.shape)
    step = block_rows(columns, getattr(X.dtype, "itemsize", 8), chunk_rows)

    def blocks() -> Iterator[Any]:
        return (fetched(X[start : min(rows, start + step)]) for start in range(0, rows, step))

    return Batches(blocks, rows, array=X) if rows and columns else None


def _shaped(batch: Any) -> Any:
    """The batch as something that has one axis or two. A tensor is viewed as an array."""
    if not hasattr(batch, "shape") or hasattr(batch, "__dlpack_device__"):
        batch = batch if type(batch) is np.ndarray else dense(batch)
    if len(batch.shape) not in (1, 2):
        raise ValueError(
            f"each batch must be a table or one row, but one has shape {tuple(batch.shape)}; "
            "try batch.reshape(len(batch), -1)"
        )
    return batch


def _height(batch: Any) -> int:
    return int(batch.shape[0]) if len(batch.shape) == 2 else min(1, int(batch.shape[0]))


def _require_rows(out: Any, rows: int, is_all: bool = True) -> None:
    if not out.shape or out.shape[0] < rows or (is_all and out.shape[0] > rows):
        bound = "" if is_all else "at least "
        raise ValueError(f"out has shape {out.shape}, but the result has {bound}{rows} rows")


def _write(out: Any, start: int, result: Array) -> None:
    _require_rows(out, start + len(result), is_all=False)
    if out.shape[1:] != result.shape[1:]:
        raise ValueError(
            f"out has shape {out.shape}, but each row of the result has shape {result.shape[1:]}"
        )
    if out.dtype != result.dtype:
        raise ValueError(f"out has dtype {out.dtype}, but the result has dtype {result.dtype}")
    out[start : start + len(result)] = result
