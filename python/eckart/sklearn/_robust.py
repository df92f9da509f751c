"""ROBPCA as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np

import eckart

from ._base import CenteredProjection
from ._input import training_rows
from ._parameters import RANDOM_STATE, between, check_parameters, integer

RULES = {"n_components": integer(1), "coverage": between(0.5, 1), "random_state": RANDOM_STATE}


class RobustPCA(CenteredProjection):
    """PCA of the regular rows of dense data, which outlying rows do not sway.

    Parameters
    ----------
    n_components : int
        How many components to keep.
    coverage : float
        The share of the rows that is trusted to be regular, from 0.5 to 1.
    random_state : int, RandomState or None
        Seeds the search. None stands for 0, so that fits repeat.

    Attributes
    ----------
    outliers_ : ndarray of bool
        Whether each row of the fit is beyond either cut-off.
    score_distances_, score_cutoff_
        How far each row is from the centre within the subspace, and the limit for a regular one.
    orthogonal_distances_, orthogonal_cutoff_
        How far each row is from the subspace, and the limit for a regular one.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        coverage: float = 0.75,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.coverage = coverage
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the regular rows of X, and flag the others."""
        check_parameters(self, RULES)
        X, features = training_rows(self, X, least=2)
        state = self.random_state
        seed = state.randint(2**31 - 1) if isinstance(state, np.random.RandomState) else state or 0
        fit = eckart.robust_pca(X, self.n_components, coverage=self.coverage, seed=seed)
        self._model = fit.model
        self.outliers_ = np.array(fit.outliers)
        self.score_distances_ = np.array(fit.score_distances)
        self.orthogonal_distances_ = np.array(fit.orthogonal_distances)
        self.score_cutoff_ = fit.score_cutoff
        self.orthogonal_cutoff_ = fit.orthogonal_cutoff
        self._adopt(features)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
