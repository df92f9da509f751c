"""The three ways in which IncrementalPCA remembers rows."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import eckart

from ._input import Array


class Settings(NamedTuple):
    """The parameters that are fixed for the length of a stream."""

    n_components: int | None
    whiten: bool
    scale: bool


class Stream(ABC):
    """The rows so far, and their model once someone has asked for it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.solved: eckart.PCAModel | None = None

    @abstractmethod
    def add(self, X: Any, weights: Array | None) -> Stream:
        """The stream that has this batch too. A refused batch changes nothing."""

    @property
    @abstractmethod
    def count(self) -> float:
        """The sum of the weights."""

    @abstractmethod
    def solve(self) -> eckart.PCAModel:
        """The model."""

    @abstractmethod
    def variances(self) -> Array:
        """The variance of each column, with divisor n."""


class Held(Stream):
    """The rows themselves, while they are fewer than the columns and so cheaper than moments."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.batches: list[tuple[Any, Array]] = []
        self.rows = 0
        self.columns = eckart.Tracker(0)  # checks each batch, and keeps the count and variances

    def add(self, X: Any, weights: Array | None) -> Stream:
        n, d = X.shape
        if self.rows + n >= d:
            summed = Summed(self.settings).add(X, weights)
            return summed.add(*self._stacked()) if self.batches else summed
        self.columns.update(X, weights)
        # Results are float64, but large integers must stay whole until they are centred.
        kind = np.float64 if X.dtype.kind == "f" else X.dtype
        rows = sp.csr_array(X, dtype=kind, copy=True) if sp.issparse(X) else np.array(X, kind)
        self.batches.append((rows, np.ones(n) if weights is None else np.array(weights, float)))
        self.rows += n
        return self

    @property
    def count(self) -> float:
        return self.columns.count

    def solve(self) -> eckart.PCAModel:
        (X, weights), (k, whiten, scale) = self._stacked(), self.settings
        return eckart.pca(X, k, whiten=whiten, scale=scale, weights=weights, solver="gram")

    def variances(self) -> Array:
        return self.columns.variances(ddof=0)

    def _stacked(self) -> tuple[Any, Array]:
        parts, weights = zip(*self.batches, strict=True)
        if len(parts) == 1:
            return self.batches[0]
        sparse = any(map(sp.issparse, parts))
        X = sp.vstack(list(map(sp.csr_array, parts))) if sparse else np.vstack(parts)
        return X, np.concatenate(weights)


class Summed(Stream):
    """The exact moments of the rows."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.moments = eckart.Moments()

    def add(self, X: Any, weights: Array | None) -> Stream:
        self.moments.update(X, weights)
        return self

    @property
    def count(self) -> float:
        return self.moments.count

    def solve(self) -> eckart.PCAModel:
        k, whiten, scale = self.settings
        return self.moments.pca(k, whiten=whiten, scale=scale)

    def variances(self) -> Array:
        return self.moments.covariance(ddof=0).diagonal().copy()


class Tracked(Stream):
    """The leading directions of rows that are too wide for moments."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.tracker = eckart.Tracker(settings.n_components or 0, whiten=settings.whiten)

    def add(self, X: Any, weights: Array | None) -> Stream:
        self.tracker.update(X, weights)
        return self

    @property
    def count(self) -> float:
        return self.tracker.count

    def solve(self) -> eckart.PCAModel:
        return self.tracker.model

    def variances(self) -> Array:
        return self.tracker.variances(ddof=0)


def new_stream(settings: Settings, shape: tuple[int, int]) -> Stream:
    """An empty stream that suits a first batch of this shape."""
    if shape[1] <= eckart.Moments.MAX_WIDTH:
        return Held(settings) if shape[0] < shape[1] else Summed(settings)
    if settings.scale:
        raise ValueError(
            f"scale=True takes at most {eckart.Moments.MAX_WIDTH} features, not {shape[1]}. "
            "Scale the batches first, for example with StandardScaler."
        )
    return Tracked(settings._replace(n_components=settings.n_components or min(shape)))
