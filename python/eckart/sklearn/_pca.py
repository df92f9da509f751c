"""The replacement for scikit-learn's PCA."""

from functools import cached_property, partial
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse

import eckart

from ._base import CenteredProjection
from ._input import Array, as_tall_as_repeated, as_weights, later_rows, training_rows
from ._parameters import (
    FLAG,
    FRACTION,
    NON_NEGATIVE,
    NONE,
    NORMALIZER,
    RANDOM_STATE,
    check_parameters,
    integer,
    one_of,
)

RULES = {
    "n_components": NONE | integer(0) | FRACTION | one_of("mle"),
    "copy": FLAG,
    "whiten": FLAG,
    "svd_solver": one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
    "tol": NON_NEGATIVE,
    "iterated_power": one_of("auto") | integer(0),
    "n_oversamples": integer(1),
    "power_iteration_normalizer": NORMALIZER,
    "random_state": RANDOM_STATE,
    "scale": FLAG,
    "missing": one_of("raise", "drop", "em"),
}

# scikit-learn solves sparse problems to rounding. Up to this size, so can we at little cost.
SMALL_SPARSE_CELLS = 1_000_000


class PCA(CenteredProjection):
    """Exact principal component analysis of dense or sparse data.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        How many components to keep. A fraction keeps the fewest that explain more than that
        share of the variance, "mle" follows Minka's rule, and None keeps them all.
    whiten : bool
        Give the scores unit variance.
    scale : bool
        Divide each feature by its standard deviation first.
    missing : "raise", "drop" or "em"
        Refuse NaN, fit the complete rows, or fit the observed cells, which needs an integer
        n_components. With the last two, `transform` fills gaps with their conditional mean.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Checked as in scikit-learn, but every setting gives the same exact result, and the input
        is never modified.
    """

    def __init__(
        self,
        n_components: Any = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        scale: bool = False,
        missing: Literal["raise", "drop", "em"] = "raise",
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.scale = scale
        self.missing = missing

    @cached_property
    def n_samples_(self) -> float:
        """The number of rows in the fit."""
        return self._fitted().n_samples or 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X. Weights are frequencies: a weight of 2 counts a row twice."""
        check_parameters(self, RULES)
        if self.missing == "em" and not isinstance(self.n_components, Integral):
            raise ValueError(
                f"missing='em' needs an integer n_components, not {self.n_components!r}."
            )
        X, features = training_rows(self, X, least=2)
        weights = as_weights(sample_weight, X.shape[0])
        if weights is not None and 0 < weights.sum() < 1 + 1e-5:
            raise ValueError(
                f"sample_weight sums to {weights.sum():.6g}, but weights count rows, and a "
                "variance needs more than one. Rescale them to sum to the number of rows."
            )
        if weights is not None and self.n_components is None:
            X, weights = as_tall_as_repeated(X, weights)
        self._model = self._fit_model(X, weights)
        self._adopt(features)
        return self

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row, which must be complete whatever `missing` is."""
        try:
            return super().score_samples(X)
        except ValueError as error:
            cause, _, remedy = str(error).rpartition(";")
            if "missing=" not in remedy:
                raise
            raise ValueError(f"{cause}; only complete rows can be scored") from None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        tags.input_tags.sparse = self.missing != "em"
        return tags

    def _rows(self, X: Any) -> Any:
        rows = later_rows(self, X)
        if self.missing == "raise" or issparse(rows) or not self._has_fit():
            return rows
        # A transformer cannot drop rows. A model fitted by EM fills their gaps by itself.
        fills_gaps = self.missing == "em" and self._current() is self._model
        return rows if fills_gaps else self._model.impute(rows)

    def _fit_model(self, X: Any, weights: Array | None) -> eckart.PCAModel:
        (n, d), wanted, sparse = X.shape, self.n_components, issparse(X)
        most = min(n, d)
        tol = 1e-13 if sparse and n * d <= SMALL_SPARSE_CELLS and X.dtype != np.float32 else None
        fit = partial(
            eckart.pca,
            X,
            whiten=self.whiten,
            scale=self.scale,
            weights=weights,
            missing=self.missing,
            tol=tol,
        )
        if wanted is None:
            # ARPACK cannot find the last component, and callers rely on the resulting shape.
            arpack = self.svd_solver == "arpack" or (self.svd_solver == "auto" and sparse)
            return fit(max(1, most - 1) if arpack else None)
        if isinstance(wanted, (int, Integral)):
            if wanted > most:
                raise ValueError(
                    f"n_components={wanted} must be between 0 and min(n_samples, n_features)="
                    f"{most} with svd_solver='full' or any other."
                )
            return fit(int(wanted))
        if wanted == "mle":
            if n < d:
                raise ValueError(
                    "n_components='mle' is only supported if n_samples >= n_features. "
                    "eckart.choose_k has rules for wide data."
                )
            model = fit()
            return model.truncate(model.minka_rank())
        # eckart stops on reaching the fraction, and scikit-learn only on passing it.
        model = fit(variance=float(wanted))
        just_reached = 0 < np.cumsum(model.explained_variance_ratio)[-1] <= wanted
        return fit(model.n_components + 1) if just_reached and model.n_components < most else model
