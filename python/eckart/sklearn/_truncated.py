"""The replacement for scikit-learn's TruncatedSVD."""

from typing import Any, Self

import numpy as np

import eckart

from ._base import Projection
from ._input import as_matrix, as_weights, training_rows
from ._parameters import (
    FLAG,
    NON_NEGATIVE,
    NORMALIZER,
    RANDOM_STATE,
    check_parameters,
    integer,
    one_of,
)

RULES = {
    "n_components": integer(1),
    "algorithm": one_of("arpack", "randomized"),
    "n_iter": integer(0),
    "n_oversamples": integer(1),
    "power_iteration_normalizer": NORMALIZER,
    "random_state": RANDOM_STATE,
    "tol": NON_NEGATIVE,
    "scale": FLAG,
}


class TruncatedSVD(Projection):
    """Exact truncated SVD of dense or sparse data, without centring.

    Parameters
    ----------
    n_components : int
        How many components to keep. With fewer rows than that, there is one per row.
    scale : bool
        Divide each feature by its standard deviation first.
    algorithm, n_iter, n_oversamples, power_iteration_normalizer, random_state, tol
        Checked as in scikit-learn, but every setting gives the same exact result.

    Attributes
    ----------
    explained_variance_, explained_variance_ratio_
        The variance of each score about its mean, with divisor n, and its share of the total.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0,
        scale: bool = False,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.tol = tol
        self.scale = scale

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X. Weights are frequencies: a weight of 2 counts a row twice."""
        self._fit_scores(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the rows of X, and return their scores."""
        return self._fit_scores(X, sample_weight)

    def _fit_scores(self, X: Any, sample_weight: Any) -> Any:
        check_parameters(self, RULES)
        X, features = training_rows(self, X, least=1)
        X = as_matrix(X)  # it is read three times
        n, d = X.shape
        if self.n_components > d:
            raise ValueError(f"n_components={self.n_components} must be <= n_features={d}.")
        weights = as_weights(sample_weight, n)
        k = min(int(self.n_components), n)

        spread = eckart.pca(X, 0, scale=bool(self.scale), ddof=0, weights=weights)
        scale = spread.scale if spread.scale is not None else False
        model = eckart.pca(X, k, center=False, scale=scale, ddof=0, weights=weights)
        scores = model.transform(X)
        variances = eckart.covariance(scores, ddof=0, weights=weights).diagonal().copy()

        self._model = model
        self.explained_variance_ = variances
        self.explained_variance_ratio_ = variances / (spread.total_variance or 1.0)
        self._adopt(features)
        return scores
