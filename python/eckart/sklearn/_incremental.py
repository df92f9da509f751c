"""The replacement for scikit-learn's IncrementalPCA."""

import warnings
from functools import cached_property
from typing import Any, ClassVar, Self

from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import UNUSED

import eckart

from ._base import CenteredProjection
from ._edits import is_edited
from ._input import Array, as_matrix, as_tall_as_repeated, as_weights, later_rows, training_rows
from ._parameters import FLAG, NONE, check_parameters, integer
from ._streams import Settings, Stream, new_stream

RULES = {
    "n_components": NONE | integer(1),
    "whiten": FLAG,
    "copy": FLAG,
    "batch_size": NONE | integer(1),
    "scale": FLAG,
}


class IncrementalPCA(CenteredProjection):
    """PCA of rows that arrive in batches, exact whatever their size and order.

    With more than `eckart.Moments.MAX_WIDTH` features it moves to `eckart.Tracker`, which is
    approximate like scikit-learn's method, but keeps spare directions and so loses less.

    Parameters
    ----------
    n_components : int or None
        How many components to keep. None keeps min(n_samples_seen_, n_features), or with the
        tracker as many as the first batch has rows.
    whiten : bool
        Give the scores unit variance.
    scale : bool
        Divide each feature by its standard deviation over all the rows.
    copy, batch_size
        Checked as in scikit-learn. `fit` reads X in small tiles anyway, and never modifies it.
    """

    __metadata_request__partial_fit: ClassVar = {"check_input": UNUSED}

    _stream: Stream

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        scale: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.scale = scale

    def _fitted(self) -> eckart.PCAModel:
        """The model of the rows so far. It is solved for when first needed after a batch."""
        if not self._has_fit():
            raise self._not_fitted()
        if self._stream.solved is None:
            needed = max(2, self._stream.settings.n_components or 0)
            if self._stream.count < needed:
                raise NotFittedError(
                    f"This IncrementalPCA has seen {self._stream.count} of the {needed} rows that "
                    "it needs. Call 'partial_fit' with more."
                )
            self._stream.solved = self._stream.solve()
        return self._stream.solved

    @cached_property
    def var_(self) -> Array:
        """The variance of each feature, with divisor n."""
        if not self._has_fit():
            raise self._not_fitted()
        return self._stream.variances()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget earlier rows and fit those of X. Weights are frequencies."""
        check_parameters(self, RULES)
        self._start(X, sample_weight, is_whole=True)
        self.batch_size_ = self.batch_size or 5 * self.n_features_in_
        return self

    def partial_fit(
        self, X: Any, y: Any = None, check_input: bool = True, sample_weight: Any = None
    ) -> Self:
        """Add the rows of X, dense or sparse. A batch is always checked; a bad one adds nothing."""
        check_parameters(self, RULES)
        if not self._has_fit():
            self._warn_of_edits(None)
            self._start(X, sample_weight, is_whole=False)
            return self
        for name, before in self._stream.settings._asdict().items():
            if getattr(self, name) not in (None, before):
                raise ValueError(
                    f"{name} has changed from {before} to {getattr(self, name)} between calls to "
                    "partial_fit. Set it back, or call fit to start again."
                )
        self._warn_of_edits(self._stream.solved)
        self._add(self._stream, later_rows(self, X), sample_weight)
        return self

    def _has_fit(self) -> bool:
        return hasattr(self, "_stream")

    def _warn_of_edits(self, solved: eckart.PCAModel | None) -> None:
        if is_edited(self, solved) if solved else vars(self).keys() & self._defining:
            message = "partial_fit goes on from the rows seen so far, and discards every edit."
            warnings.warn(message, stacklevel=3)

    def _start(self, X: Any, sample_weight: Any, is_whole: bool) -> None:
        X, features = training_rows(self, X, least=2 if is_whole else 1)
        k, (n, d) = self.n_components, X.shape
        if k is not None and k > d:
            raise ValueError(
                f"n_components={k} invalid for n_features={d}, need more rows than columns for "
                "IncrementalPCA processing. Keep at most one component per feature."
            )
        if k is not None and k > n and is_whole:
            raise ValueError(f"n_components={k} must be at most the number of samples, {n}.")
        stream = new_stream(Settings(k, bool(self.whiten), bool(self.scale)), X.shape)
        self._add(stream, as_matrix(X), sample_weight)
        self._adopt(features)

    def _add(self, stream: Stream, X: Any, sample_weight: Any) -> None:
        weights = as_weights(sample_weight, X.shape[0])
        keeps_all = stream.settings.n_components is None
        if weights is not None and keeps_all and stream.count < X.shape[1]:
            X, weights = as_tall_as_repeated(X, weights)
        self._stream = stream.add(X, weights)
        self._stream.solved = None
        self._forget_attributes()
        self.n_samples_seen_ = self._stream.count
