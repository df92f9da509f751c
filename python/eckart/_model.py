"""The fitted model."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from . import _core
from ._arguments import Array, Names, frozen, whole_number
from ._input import table
from ._measure import What, measure
from ._sources import batched

if TYPE_CHECKING:
    from ._core import Model, Projection
    from ._files import Place
    from ._subspace import Subspace
    from ._summary import Summary


class Report(NamedTuple):
    """How a model was computed."""

    solver: str
    """The route that gave the result: "gram", "lanczos" or "svd"."""
    reason: str
    """Why it was taken, and each escalation on the way."""
    sweeps: int
    """How often the rows were read."""
    residual: float
    """The largest ‖Cv − λv‖ / λ₁: measured by Lanczos, and estimated for the direct routes."""
    workspace: int
    """About how many bytes the solver held."""


class PCAModel:
    """Principal components, as `pca` returns them. A model never changes, and threads can share it.

    Its methods take rows of any kind, or one row. A frame gives a frame, and is matched by label if
    the model was fitted on labelled columns.
    """

    _core: Model
    feature_names: Names | None
    """The labels of the columns, if they had any."""

    def __init__(self, core: Model, feature_names: Names | None = None) -> None:
        self.__dict__.update(_core=core, feature_names=feature_names)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"a PCAModel cannot be changed, so {name!r} cannot be set")

    __delattr__ = __setattr__

    @cached_property
    def components(self) -> Array:
        """One unit direction in each row: k × d."""
        return frozen(self._core.components())

    @cached_property
    def mean(self) -> Array:
        """What is subtracted from each column."""
        return frozen(self._core.mean())

    @cached_property
    def scale(self) -> Array | None:
        """What each centred column is divided by, or `None`."""
        scale = self._core.scale()
        return None if scale is None else frozen(scale)

    @cached_property
    def singular_values(self) -> Array:
        """Of the centred, scaled and weighted rows, in descending order."""
        return frozen(self._core.singular_values())

    @cached_property
    def loadings(self) -> Array:
        """The directions times their standard deviations: k × d."""
        return frozen(self._core.loadings())

    @cached_property
    def explained_variance(self) -> Array:
        """The variance along each component."""
        return frozen(self._core.explained_variance())

    @cached_property
    def explained_variance_ratio(self) -> Array:
        """Each component's share of the total variance."""
        return frozen(self._core.explained_variance_ratio())

    @property
    def total_variance(self) -> float:
        """The variance of all columns together."""
        return self._core.variances[0]

    @property
    def discarded_variance(self) -> float:
        """The variance that the components leave."""
        return self._core.variances[1]

    @property
    def noise_variance(self) -> float:
        """The discarded variance, spread over the d − k directions that are left."""
        return self._core.variances[2]

    @property
    def n_components(self) -> int:
        """k."""
        return self._core.shape[0]

    @property
    def n_features(self) -> int:
        """d."""
        return self._core.shape[1]

    @property
    def n_samples(self) -> float | None:
        """The number of rows, or the sum of their weights. `None` for a fit to a covariance."""
        count = self._core.n_samples
        return int(count) if count is not None and count.is_integer() else count

    @property
    def whiten(self) -> bool:
        """Whether scores have unit variance."""
        return self._core.whiten

    @property
    def report(self) -> Report:
        """How the model was computed."""
        return Report(*self._core.report)

    @cached_property
    def subspace(self) -> Subspace:
        """The span of the components in the space of `X / scale`, through `mean / scale`."""
        from ._subspace import Subspace

        return Subspace._of(self._core.subspace(), self._core.single, True, self.feature_names)

    @cached_property
    def _projection(self) -> Projection:
        return self._core.projection()

    def _measure(self, what: What, X: object, out: Array | None = None) -> Any:
        if type(X) is not np.ndarray and (source := batched(X)) is not None:
            names = None if what == "points" else self.feature_names
            return source.map(partial(self._measure, what), names, out)
        return measure(self._projection, what, X, self.feature_names, out)

    def transform(self, X: object, *, out: Array | None = None) -> Any:
        """The scores of each row, written to `out` if that is given."""
        if type(X) is np.ndarray:  # One row is scored in the time of a few calls.
            scores = self._projection.measure("coordinates", X, out)
            if scores is not None:
                return scores
        return self._measure("coordinates", X, out)

    def inverse_transform(self, Z: object, *, out: Array | None = None) -> Any:
        """The points that have these scores, in the original units."""
        return self._measure("points", Z, out)

    def reconstruct(self, X: object, *, out: Array | None = None) -> Any:
        """Each row as the components describe it, in the original units."""
        return self._measure("closest_points", X, out)

    def projection_error(self, X: object, *, out: Array | None = None) -> Any:
        """The squared distance of each row from the components, once centred and scaled."""
        return self._measure("errors", X, out)

    def impute(self, X: object) -> Any:
        """`X` with each missing cell replaced by its mean given the rest of its row."""
        return self._measure("imputed", X)

    def covariance(self) -> Array:
        """The covariance of probabilistic PCA, in the original units."""
        return self._core.covariance()

    def precision(self) -> Array:
        """The inverse of `covariance`. Raises `ValueError` if that is singular."""
        return self._core.precision()

    def log_likelihood(self, X: object) -> Any:
        """Each row's log-density under `covariance`. Raises `ValueError` if that is singular."""
        if (source := batched(X)) is not None:
            return source.map(self.log_likelihood, self.feature_names)
        rows = table(X, names=self.feature_names, row_ok=True)
        try:
            return rows.like_input(self._core.log_likelihood(rows.batch), ("log_likelihood",))
        except _core.CellError as error:
            raise rows.labelled(error) from None

    def minka_rank(self) -> int:
        """The rank from 1 to d − 1 that Minka's rule prefers. The model needs all d components."""
        evidence = self._core.minka_evidence()
        return 1 + int(evidence[1:].argmax()) if len(evidence) > 1 else 1

    def truncate(self, k: int) -> PCAModel:
        """The model of the first `k` components."""
        return PCAModel(self._core.truncate(whole_number("k", k)), self.feature_names)

    def align(self, reference: PCAModel) -> PCAModel:
        """This model, with each direction's sign flipped to agree with an earlier model's."""
        from ._subspace import reordered

        if not isinstance(reference, PCAModel):
            raise TypeError(f"the reference must be a PCAModel, not {type(reference).__name__}")
        directions = reference.components.astype(np.float64)
        if self.feature_names and reference.feature_names:
            directions = reordered(directions, reference.feature_names, self.feature_names)
        return PCAModel(self._core.align(directions), self.feature_names)

    def summary(self) -> Summary:
        """The variances, and each column's correlations, cos² and contributions, as tables."""
        from ._summary import Summary

        return Summary(self)

    def save(self, path: Place) -> None:
        """Write the model to an `.npz` file that `load` and plain NumPy can read.

        `path` is used as it is given, and a failure leaves any file that was there whole.
        """
        from ._files import save

        save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from ._files import from_fields, to_fields

        return from_fields, (to_fields(self),)

    def __repr__(self) -> str:
        kept = float(self.explained_variance_ratio.sum())
        size = f"{self.n_components} components of {self.n_features} columns"
        return f"<PCAModel: {size}, {kept:.1%} of the variance>"
