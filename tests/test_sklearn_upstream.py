"""scikit-learn's own tests of its three classes, read from the installed package, run on ours."""

import re
from importlib import import_module
from unittest import mock

import numpy as np
import pytest

pytest.importorskip("sklearn", minversion="1.10")

from sklearn import decomposition

from eckart.sklearn import PCA, IncrementalPCA, TruncatedSVD

NOT_REFUSED = pytest.fail.Exception

# A pattern for the test's name, how it fails, and why that is right. It must go on failing.
DIFFERENCES = [
    (r"test_pca_svd_solver_auto", AttributeError, "reads the private _fit_svd_solver"),
    (r"test_pca_score\[", AssertionError, "whitening must not change the likelihood"),
    (r"test_sparse_pca_solver_error", NOT_REFUSED, "every solver takes sparse input"),
    (r"test_n_components_mle_error", NOT_REFUSED, "every solver takes 'mle'"),
    (r"test_pca_validation\[(arpack|randomized)", NOT_REFUSED, "every solver takes any count"),
    (r"test_incremental_pca_sparse", NOT_REFUSED, "partial_fit takes sparse input"),
    (r"test_incremental_pca_validation", NOT_REFUSED, "the first batch may be of any size"),
    (r"test_too_many_components\[arpack-55", NOT_REFUSED, "every solver can keep all components"),
]


def upstream(name):
    """One of scikit-learn's test modules as a class, less its tests of Array API dispatch."""
    ours = {cls.__name__: cls for cls in (PCA, IncrementalPCA, TruncatedSVD)}
    with mock.patch.multiple(decomposition, **ours):
        module = vars(import_module(f"sklearn.decomposition.tests.{name}"))
    assert module["PCA"] is PCA
    tests = {
        key: staticmethod(value)
        for key, value in module.items()
        if key.startswith("test_") and "array_api" not in key
    }
    return type(name, (), tests), module


TestPCA, _ = upstream("test_pca")
TestIncrementalPCA, _ = upstream("test_incremental_pca")
TestTruncatedSVD, truncated_svd_module = upstream("test_truncated_svd")
X_sparse = truncated_svd_module["X_sparse"]


@pytest.fixture(autouse=True)
def known_difference(request):
    for pattern, failure, reason in DIFFERENCES:
        if re.match(pattern, request.node.name):
            request.applymarker(pytest.mark.xfail(raises=failure, reason=reason, strict=True))


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(params=[np.float64, np.float32])
def global_dtype(request):
    return request.param
