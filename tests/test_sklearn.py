"""The estimators inside scikit-learn's machinery, beside its classes, and where they differ."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import config_context, decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_set_output_transform_pandas,
    check_transformer_get_feature_names_out_pandas,
    parametrize_with_checks,
)
from support import assert_close, assert_promise, assert_same_bits, graded, normal

import eckart
from eckart.sklearn import PCA, IncrementalPCA, RobustPCA, TruncatedSVD

each_class = pytest.mark.parametrize("cls", [PCA, IncrementalPCA, TruncatedSVD])
X = graded(200) @ normal(5, 5, seed=1) + 3


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@parametrize_with_checks(
    [
        PCA(),
        PCA(2, whiten=True, scale=True),
        IncrementalPCA(),
        IncrementalPCA(2),
        TruncatedSVD(),
        PCA(2, missing="drop"),
        PCA(1, missing="em"),
        RobustPCA(),
    ]
)
def test_check_estimator(estimator, check):
    check(estimator)


@each_class
@pytest.mark.parametrize(
    "check",
    [
        check_dataframe_column_names_consistency,
        check_set_output_transform_pandas,
        check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_checks_that_check_estimator_leaves_out(cls, check):
    check(cls.__name__, cls(2))


@each_class
def test_every_parameter_attribute_and_method_matches(cls):
    original = getattr(decomposition, cls.__name__)
    assert inspect.signature(original).parameters.keys() <= inspect.signature(cls).parameters.keys()
    assert original().get_params().items() <= cls().get_params().items()

    one_batch = {"batch_size": len(X)} if cls is IncrementalPCA else {}
    ours, theirs = cls(3, **one_batch).fit(X), original(3, **one_batch).fit(X)
    assert public(theirs) <= public(ours)
    for name in vars(theirs):
        if name.endswith("_"):
            assert_close(getattr(ours, name), getattr(theirs, name), 1e-10)
    for name in public(theirs) & {"transform", "score", "score_samples"}:
        assert_close(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-10)
    for name in public(theirs) & {"get_covariance", "get_precision"}:
        assert_close(getattr(ours, name)(), getattr(theirs, name)(), 1e-10)
    assert_close(ours.inverse_transform(X[:, :3]), theirs.inverse_transform(X[:, :3]), 1e-10)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "arpack", "randomized"])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_every_solver_name_gives_the_exact_result(solver, storage):
    flat = storage(normal(300, 120))
    estimator = PCA(5, svd_solver=solver, tol=0.1, iterated_power=0, random_state=7).fit(flat)
    assert_promise(estimator.model_, flat)
    assert_same_bits(estimator.model_, PCA(5).fit(flat).model_)


@pytest.mark.parametrize("wanted", [0.3, 0.9, 0.999, "mle"])
def test_rules_for_the_count_agree_with_scikit_learn(wanted):
    data = normal(400, 4) @ normal(4, 12, seed=1) + 0.3 * normal(400, 12, seed=2)
    expected = decomposition.PCA(wanted, svd_solver="full").fit(data)
    ours = PCA(wanted, whiten=True).fit(data)
    assert ours.n_components_ == expected.n_components_
    assert_close(ours.transform(data).std(axis=0, ddof=1), np.ones(ours.n_components_))


def test_a_fraction_must_be_passed_not_just_reached():
    cross = np.vstack([np.eye(4), -np.eye(4)])
    half = eckart.pca(cross).explained_variance_ratio.cumsum()[1]
    assert eckart.pca(cross, variance=half).n_components == 2
    assert PCA(half).fit(cross).n_components_ == 3


@each_class
def test_weights_equal_repeated_rows(cls):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = cls(3, scale=True), cls(3, scale=True).fit(X.repeat(weights, axis=0))
    assert_close(weighted.fit_transform(X, sample_weight=weights), repeated.transform(X), 1e-10)
    assert_close(weighted.explained_variance_ratio_, repeated.explained_variance_ratio_)


@each_class
def test_scale_divides_by_the_deviations(cls):
    deviations = X.std(axis=0, ddof=int(cls is not TruncatedSVD))
    scaled = cls(3, scale=True).fit(X)
    assert_close(scaled.scale_, deviations)
    assert_close(scaled.transform(X), cls(3).fit_transform(X / deviations), 1e-10)


@each_class
def test_weights_are_routed_through_a_pipeline(cls):
    weights = np.arange(len(X)) % 3
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(cls(2).set_fit_request(sample_weight=True))
        scores = pipeline.fit_transform(X, sample_weight=weights)
    model = eckart.pca(X, 2, weights=weights, center=cls is not TruncatedSVD)
    assert_close(scores, model.transform(X))


def test_grid_search_in_two_processes():
    digits, labels = load_digits(return_X_y=True)
    steps = [cls(k) for cls in (PCA, IncrementalPCA, TruncatedSVD) for k in (2, 20)]
    pipeline = make_pipeline(PCA(), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"pca": steps}, cv=2, n_jobs=2, error_score="raise")
    scores = search.fit(digits, labels).cv_results_["mean_test_score"]
    assert scores[1::2].min() > 0.9 > scores[::2].max()


@each_class
def test_pickle_keeps_the_fit_and_clone_drops_it(cls):
    fitted = cls(2).fit(X)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).transform(X), fitted.transform(X)
    )
    assert not hasattr(clone(fitted), "components_")
    with pytest.raises(NotFittedError):
        clone(fitted).transform(X)


@each_class
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_give_arrays_until_set_output(cls, library):
    frame = library.DataFrame(dict(zip("abcde", X.T, strict=True)))
    estimator = cls(2)
    assert type(estimator.fit_transform(frame)) is np.ndarray
    scores = estimator.set_output(transform=library.__name__).transform(frame)
    assert isinstance(scores, library.DataFrame)
    assert list(scores.columns) == [f"{cls.__name__.lower()}{i}" for i in range(2)]
    assert_close(scores.to_numpy(), cls(2).fit_transform(X))
    assert not hasattr(estimator.fit(X), "feature_names_in_")


@each_class
def test_a_refused_fit_changes_nothing(cls):
    estimator = cls(2).fit(pd.DataFrame(X, columns=list("abcde")))
    before = estimator.components_
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(np.where(np.eye(9, 3), np.nan, X[:9, :3]))
    assert list(estimator.feature_names_in_) == list("abcde")
    assert estimator.n_features_in_ == 5
    np.testing.assert_array_equal(estimator.components_, before)


@each_class
def test_masked_cells_are_not_read_as_data(cls):
    with pytest.raises(ValueError, match="row 0"):
        cls(2).fit(np.ma.masked_array(X, mask=np.eye(*X.shape)))


@each_class
def test_every_parameter_is_checked(cls):
    for name in cls().get_params():
        with pytest.raises(ValueError, match=f"{name!r} parameter of {cls.__name__}.*Got 'bad'"):
            cls(**{name: "bad"}).fit(X)


@pytest.mark.parametrize("wanted", [-1, 1.0, 1.5, True, np.nan])
def test_bad_counts_are_refused(wanted):
    with pytest.raises(ValueError, match="'n_components' parameter"):
        PCA(wanted).fit(X)


def test_a_singular_covariance_scores_minus_infinity():
    estimator = PCA().fit(X[:, [0, 1, 1]])
    with pytest.warns(RuntimeWarning, match="singular"):
        assert estimator.score(X[:, :3]) == -np.inf
    with pytest.raises(ValueError, match="singular"):
        estimator.get_precision()


def test_truncated_svd_keeps_at_most_one_component_per_row():
    assert TruncatedSVD(4).fit_transform(X[:3]).shape == (3, 3)


@each_class
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda cells: pd.DataFrame(cells, columns=list("abcde")).astype({"a": int, "b": float}),
        lambda cells: pd.DataFrame(cells).astype("Int64"),
        lambda cells: pd.DataFrame(cells).astype(object),
        lambda cells: pd.DataFrame(cells).astype("category"),
        lambda cells: pl.DataFrame(cells).cast({"column_0": pl.Int16}),
        np.ndarray.tolist,
        sp.coo_matrix,
    ],
)
def test_containers_give_the_scores_of_the_plain_array(cls, convert):
    cells = X.round().astype(int)
    scores = cls(2).fit_transform(convert(cells))
    assert type(scores) is np.ndarray
    assert scores.flags.writeable
    assert_close(scores, cls(2).fit_transform(cells.astype(float)), 1e-10)


def test_labels_reach_the_model_and_its_errors():
    frame = pd.DataFrame(X, columns=list("abcde"))
    assert PCA(2).fit(frame).model_.feature_names == tuple("abcde")
    with pytest.raises(ValueError, match="column 'c'"):
        PCA(2).fit(frame.assign(c=np.nan))


def test_normalised_weights_are_refused_with_a_remedy():
    with pytest.raises(ValueError, match="sum to the number of rows"):
        PCA(2).fit(X, sample_weight=np.full(len(X), 1 / len(X)))


@each_class
def test_a_notebook_can_show_an_estimator(cls):
    assert cls.__name__ in estimator_html_repr(cls(2).fit(X))


def test_mle_is_not_misled_by_the_rank_that_centring_removes():
    square = normal(10, 10) + 5 * normal(10, 2, seed=1) @ normal(2, 10, seed=2)
    assert PCA("mle").fit(square).n_components_ == 2


def test_a_fraction_of_constant_data_keeps_one_component():
    assert PCA(0.5).fit(np.ones((9, 3))).n_components_ == 1


@pytest.mark.parametrize("missing", ["drop", "em"])
def test_missing_values_pass_through_a_pipeline(missing):
    holed = np.where(normal(*X.shape, seed=3) > 1.5, np.nan, X)
    model = eckart.pca(holed, 2, missing=missing)
    pipeline = make_pipeline(PCA(2, missing=missing))
    assert_close(pipeline.fit_transform(holed), model.transform(model.impute(holed)))
    assert pipeline.score(X) == pytest.approx(model.log_likelihood(X).mean())
    with pytest.raises(ValueError, match="only complete rows"):
        pipeline.score(holed)


@pytest.mark.parametrize("wanted", [None, 0.9, "mle"])
def test_em_needs_a_count(wanted):
    with pytest.raises(ValueError, match="needs an integer n_components"):
        PCA(wanted, missing="em").fit(X)


def test_robust_pca_gives_the_native_fit():
    dirty = X + 100 * (np.arange(len(X)) < 20)[:, None]
    native = eckart.robust_pca(dirty, 3, coverage=0.8, seed=5)
    estimator = RobustPCA(3, coverage=0.8, random_state=5)
    scores = estimator.fit_transform(pd.DataFrame(dirty))
    assert_close(scores, native.model.transform(dirty), 1e-9)
    assert estimator.outliers_[:20].all()
    for name in native._fields[1:]:
        assert_close(getattr(estimator, f"{name}_"), getattr(native, name), 1e-9)
    assert RobustPCA(random_state=np.random.RandomState(1)).fit(dirty).outliers_[:20].all()
