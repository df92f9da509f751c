"""Dask arrays and frames. The kernels run where the chunks are, and only their sums travel."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from . import _core
from ._arguments import ArgumentError, Array, Names, vector
from ._input import Piece, is_sparse, table
from ._labels import positions
from ._runtime import threads
from ._sources import WIDE, Opened, gram_cost, require_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_FAN_IN = 4
# Operations that take as long as fetching a byte of a chunk, and as sending an entry of a result.
_FETCH, _SEND = 20.0, 1000.0
# A sweep's vectors go in its graph, since scattered data would be lost with a worker.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1 TB"}

_Layer = dict[Any, Any]
_Counted = tuple[_core.Partial, int]


def chunks_of(X: Any) -> Chunks | None:
    """The chunks of a Dask array or frame, or of a labelled array that wraps one."""
    if hasattr(X, "to_dask_array") and X.ndim == 2:
        return Chunks(X.to_dask_array(), tuple(X.columns))
    array = X if isinstance(X, da.Array) else getattr(X, "data", None)
    return Chunks(array) if isinstance(array, da.Array) and array.ndim == 2 else None


class Chunks:
    """A 2-D Dask array, taken one band of rows at a time."""

    def __init__(self, array: Any, names: Names | None = None) -> None:
        self._array, self._names = _sized(array) if math.isnan(array.shape[1]) else array, names

    def reduce[Result](
        self, solve: Callable[[Opened], Result], weights: ArrayLike | None, drop: bool = False
    ) -> Result:
        """What `solve` makes of the rows, with these weights, less incomplete ones if `drop`."""
        X = _sized(self._array) if self._array.shape[1] > WIDE else self._array
        X, shares = _aligned(X, weights)
        try:
            return solve(Opened(_source(X, shares, drop), self._names))
        except _Unplaced:
            # Counting the rows costs a pass, so it waits until an error needs a row's number.
            X, shares = _aligned(_sized(X), weights)
            return solve(Opened(_source(X, shares, drop), self._names))

    def map(self, method: Callable[[Any], Any], names: Names | None, out: Any = None) -> Any:
        """The results of `method` for all the rows, as a lazy array with the same bands."""
        if out is not None:
            raise ArgumentError(
                "the result for a Dask array is lazy, so it cannot fill out; "
                "call its store or to_zarr method"
            )
        X = self._array
        if names and self._names and names != self._names:
            X = X[:, positions(self._names, names, "the frame")]
        sample = method(np.zeros((1, X.shape[1]), X.dtype))
        name, across = _name("rows"), sample.shape[1:]
        layer: _Layer = {f"{name}-method": partial(method)}
        for band, (keys, start) in enumerate(zip(X.__dask_keys__(), _starts(X), strict=True)):
            task = partial(_measure, start=start, band=band)
            layer[(name, band) + (0,) * len(across)] = (task, f"{name}-method", keys)
        graph = HighLevelGraph.from_collections(name, layer, [X])
        chunks = (X.chunks[0], *((length,) for length in across))
        return da.Array(graph, name, chunks, meta=sample[:0])  # type: ignore[no-untyped-call]

    def whole(self) -> NoReturn:
        """Refuses, since rows never travel to the client."""
        raise ValueError(
            'missing="em" needs the rows in one process, and a Dask array leaves them on the '
            'workers; pass X.compute(), or use missing="drop"'
        )


class _Unplaced(ValueError):
    """An error that counts rows within a band, as the earlier bands' lengths are unknown."""


def _name(what: str) -> str:
    return f"eckart-{what}-{uuid4().hex}"


def _sized(array: Any) -> Any:
    """The array with known chunk lengths. The caller's is left as it is."""
    return array.copy().compute_chunk_sizes() if math.isnan(array.size) else array


def _starts(X: Any) -> list[int | None]:
    starts = accumulate(X.chunks[0][:-1], initial=0)
    return [None if math.isnan(start) else int(start) for start in starts]


def _aligned(X: Any, weights: Any) -> tuple[Any, Any]:
    """The rows with known lengths if they have weights, and those weights in the same bands."""
    if weights is None:
        return X, None
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array()
    if not isinstance(weights, da.Array):
        weights = vector("weights", weights)
    elif weights.ndim != 1:
        raise ValueError(f"weights must be a vector, but has shape {weights.shape}")
    X, weights = _sized(X), _sized(weights)
    require_weights(weights, X.shape[0])
    if isinstance(weights, da.Array):
        return X, weights.rechunk((X.chunks[0],))  # type: ignore[no-untyped-call]
    return X, da.from_array(weights, (X.chunks[0],), name=False)  # type: ignore[no-untyped-call]


def _source(X: Any, weights: Any, drop: bool) -> _core.Source:
    rows, columns = None if math.isnan(X.shape[0]) else int(X.shape[0]), int(X.shape[1])
    # Fused once, here, the steps that make a chunk serve every sweep.
    inputs = dask.optimize(*([X] if weights is None else [X, weights]))  # type: ignore[attr-defined, no-untyped-call]
    bands, starts = inputs[0].__dask_keys__(), _starts(X)
    shares = [None] * len(bands) if weights is None else inputs[1].__dask_keys__()

    def compute(name: str, layer: _Layer, key: Any) -> Any:
        graph = HighLevelGraph.from_collections(name, {**layer, name: key}, inputs)
        # Until `distributed` is imported its settings do not exist, and nor does a client.
        with dask.config.set(_NO_SIZE_WARNING if "distributed" in sys.modules else {}):
            return Delayed(name, graph).compute()  # type: ignore[no-untyped-call]

    def run(sweep: _core.Pass) -> _core.Partial:
        name = _name("sweep")
        layer: _Layer = {f"{name}-pass": sweep}
        for band, (keys, share, start) in enumerate(zip(bands, shares, starts, strict=True)):
            task = partial(_run, start=start, band=band, drop=drop)
            layer[name, 0, band] = (task, f"{name}-pass", keys, share)
        level, depth = [(name, 0, band) for band in range(len(bands))], 0
        while len(level) > 1:
            groups = [level[first : first + _FAN_IN] for first in range(0, len(level), _FAN_IN)]
            depth += 1
            level = [(name, depth, place) for place in range(len(groups))]
            layer.update(zip(level, ((_merge, group) for group in groups), strict=True))
        total: _Counted = compute(name, layer, level[0])
        sweep.report(total[1])
        return total[0]

    is_dense = isinstance(X._meta, np.ndarray)
    density = None if is_dense else compute(_name("density"), {}, (_density, bands[0]))
    cell_bytes = X.dtype.itemsize if density is None else 12 * density
    costs = _FETCH * cell_bytes, gram_cost(rows, columns, _SEND * len(bands))
    single = X.dtype.kind == "f" and X.dtype.itemsize < 8
    return _core.Source(run, rows, columns, single, density, costs)


# What follows runs on the workers. Dask gives each of its threads a core, so a task takes one.


def _run(
    sweep: _core.Pass,
    chunks: list[Any],
    weights: Array | None,
    start: int | None,
    band: int,
    drop: bool,
) -> _Counted:
    def work(piece: Piece) -> _Counted:
        rows = table(piece, weights=weights, drop=drop)
        return sweep.run(rows.batch), rows.batch.shape[0]

    return _on_band(work, chunks, start, band)


def _merge(parts: list[_Counted]) -> _Counted:
    return reduce(_core.Partial.merge, (part[0] for part in parts)), sum(part[1] for part in parts)


def _measure(method: Callable[[Any], Any], chunks: list[Any], start: int | None, band: int) -> Any:
    return _on_band(method, chunks, start, band)


def _density(chunks: list[Any]) -> float | None:
    return _on_band(lambda piece: table(piece).batch.density, chunks, 0, 0)


def _on_band[Result](
    work: Callable[[Piece], Result], chunks: list[Any], start: int | None, band: int
) -> Result:
    try:
        with threads(1):
            return work(Piece(_joined(chunks), start or 0))
    except _core.CellError as error:
        if start is not None:
            raise
        raise _Unplaced(f"{error} (that row is counted from the start of chunk {band})") from None


def _joined(chunks: list[Any]) -> Any:
    """The chunks of one band side by side. Those of the `sparse` package become SciPy's."""
    chunks = [
        chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk for chunk in chunks
    ]
    if len(chunks) == 1:
        # Sending a chunk packs it and may misalign it. Either would pick other kernels, and bits.
        is_odd = type(chunks[0]) is np.ndarray and not (
            chunks[0].flags.aligned and chunks[0].flags.forc
        )
        return chunks[0].copy("A") if is_odd else chunks[0]
    if any(map(is_sparse, chunks)):
        import scipy.sparse

        return scipy.sparse.hstack([scipy.sparse.csr_array(chunk) for chunk in chunks], "csr")
    if any(isinstance(chunk, np.ma.MaskedArray) for chunk in chunks):
        return np.ma.concatenate(chunks, axis=1)
    return np.concatenate(chunks, axis=1)
