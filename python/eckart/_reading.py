"""Reads batches while the previous one is being worked on."""

import mmap
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import groupby
from time import perf_counter
from typing import Any

import numpy as np

from ._arguments import Array
from ._input import is_frame, is_sparse

# A block is this large, or up to the most if it would otherwise have few rows or split a chunk.
_BLOCK_BYTES = 16 << 20
_MOST_BYTES = 64 << 20
# Below this many rows, merging a batch's d × d result costs a good part of computing it.
_ENOUGH_ROWS = 2048
_FEW_ROWS = 256
# A reading that is quicker than handing a batch to a thread, or than copying it, is not overlapped.
_HANDOVER_SECONDS = 2e-4
_COPY_SECONDS_PER_CELL = 1e-9


def block_rows(columns: int, itemsize: int, chunk_rows: int = 1) -> int:
    """How many rows to read at once: whole chunks, so that none is decompressed twice."""
    row_bytes = max(1, columns * itemsize)
    most = max(1, _MOST_BYTES // row_bytes)
    rows = min(most, max(_BLOCK_BYTES // row_bytes, _ENOUGH_ROWS))
    return max(1, rows // chunk_rows) * chunk_rows if chunk_rows <= most else most


def paged_in(block: Array) -> Array:
    """A part of a mapped file, once a cell of each of its pages has been read."""
    steps = (max(1, mmap.PAGESIZE // max(1, abs(stride))) for stride in block.strides)
    block[tuple(slice(None, None, step) for step in steps)].copy()
    return block


def gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """The batches, with each run of short arrays of one kind copied into blocks."""
    for kind, run in groupby(batches, _short_kind):
        if kind is None:
            yield from run
            continue
        dtype, columns = kind
        height = max(_FEW_ROWS, min(_ENOUGH_ROWS, block_rows(columns, dtype.itemsize)))
        block, filled = np.empty((height, columns), dtype), 0
        for batch in run:
            rows = len(batch) if batch.ndim == 2 else 1
            if filled + rows > height:
                yield block[:filled]
                filled = 0
            block[filled : filled + rows] = batch
            filled += rows
        yield block[:filled]


def _short_kind(batch: Any) -> tuple[np.dtype[Any], int] | None:
    is_short = type(batch) is np.ndarray and (
        batch.ndim == 1 or (batch.ndim == 2 and len(batch) < _FEW_ROWS)
    )
    is_narrow = is_short and 0 < batch.shape[-1] * batch.itemsize * _FEW_ROWS <= _BLOCK_BYTES
    return (batch.dtype, batch.shape[-1]) if is_narrow else None


def overlapped[Result](
    work: Callable[[Any], Result], batches: Iterable[Any], are_ours: bool
) -> Iterator[Result]:
    """Do `work` on each batch in order, on another thread while the next one is read.

    The reading stays on this thread, since a database cursor may insist on that. Unless the batches
    `are_ours`, the reader may refill the one it last gave, so the other thread gets a copy.
    """
    pending: Future[Result] | None = None
    with ThreadPoolExecutor(1, "eckart-batches") as pool:
        started = perf_counter()
        for batch in batches:
            waited = perf_counter() - started
            if pending is not None:
                yield pending.result()
            copying = 0 if are_ours else _COPY_SECONDS_PER_CELL * _cells(batch)
            if waited > _HANDOVER_SECONDS + copying:
                pending = pool.submit(copy_context().run, work, batch if are_ours else _own(batch))
            else:
                pending = None
                yield work(batch)
            started = perf_counter()
        if pending is not None:
            yield pending.result()


def _cells(batch: Any) -> float:
    """How many cells `_own` copies. Arrow data never changes, and unknown kinds are not copied."""
    if isinstance(batch, np.ndarray) or is_sparse(batch) or hasattr(batch, "iloc"):
        return int(batch.size)
    if is_frame(batch):
        return 0
    return float("inf")


def _own(batch: Any) -> Any:
    if isinstance(batch, np.ndarray):
        return batch.copy("K")
    return batch.copy() if _cells(batch) else batch
