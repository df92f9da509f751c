"""Every array-like container and dtype gives the plain array's result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import (
    SOLVERS,
    assert_close,
    assert_promise,
    graded,
    normal,
    peak_bytes,
    result_dtype,
    unaligned,
)

import eckart

X = graded(600) + 2
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def packed_field(X):
    """Strides that are no multiple of the item size."""
    records = np.zeros(X.shape, [("value", X.dtype), ("flag", "u1")])
    records["value"] = X
    return records["value"]


class Tensor:
    """Offers its data through DLPack alone, as a deep-learning tensor does."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class ArrayLike:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


CONTAINERS = {
    "fortran": np.asfortranarray,
    "reversed rows": lambda X: X[::-1].copy()[::-1],
    "reversed columns": lambda X: X[:, ::-1].copy()[:, ::-1],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "window": lambda X: np.pad(X, 3)[3:-3, 3:-3],
    "fortran window": lambda X: np.asfortranarray(np.pad(X, 3))[3:-3, 3:-3],
    "read-only": read_only,
    "unaligned": unaligned,
    "packed field": packed_field,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "matrix": lambda X: X.view(np.matrix),
    "nothing masked": np.ma.masked_invalid,
    "memoryview": memoryview,
    "array protocol": ArrayLike,
    "dlpack": Tensor,
}


def assert_like_plain(given, plain):
    """Every entry point treats `given` as it treats the C-ordered array `plain`."""
    dtype = result_dtype(plain)
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    for solver in SOLVERS:
        assert_promise(eckart.pca(given, 2, solver=solver), plain)
    model, floats = eckart.pca(plain, 2), plain.astype(float)
    calls = [
        lambda X: eckart.center(X).data,
        eckart.covariance,
        lambda X: eckart.truncated_svd(X, 2).S,
        lambda X: eckart.projection_error(X, model.components),
        model.transform,
        model.reconstruct,
        model.projection_error,
    ]
    for call in calls:
        result = call(given)
        assert type(result) is np.ndarray
        assert result.dtype == dtype
        assert_close(result, call(floats), tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("name", CONTAINERS)
def test_container(name, dtype):
    plain = X.astype(dtype)
    assert_like_plain(CONTAINERS[name](plain), plain)
    np.testing.assert_array_equal(plain, X.astype(dtype))


@pytest.mark.parametrize("name", CONTAINERS)
def test_container_of_one_row(name):
    model = eckart.pca(X, 2)
    row = CONTAINERS[name](X[:1].copy())
    assert_close(model.transform(row), model.transform(X)[:1])
    if type(row) is np.ndarray:
        assert_close(model.transform(row[0]), model.transform(X)[0])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(600, 9), (12, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_dtype(dtype, shape, order):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        plain = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    else:
        plain = normal(*shape) > 0.5 if dtype.kind == "b" else normal(*shape).astype(dtype)
    assert_like_plain(np.asarray(plain, order=order), plain)


def test_a_bool_is_true_whatever_its_non_zero_byte():
    raw = np.random.default_rng(0).integers(0, 3, (200, 4), np.uint8) * 100
    assert_promise(eckart.pca(raw.view(bool)), raw > 0)


def test_zero_strides():
    rows, columns = np.broadcast_to(X[0], (40, 5)), np.broadcast_to(X[:, :1], (600, 4))
    assert_promise(eckart.pca(rows), rows)
    assert_promise(eckart.pca(columns), columns)


def test_overlapping_windows():
    windows = np.lib.stride_tricks.sliding_window_view(normal(500).cumsum(), 12)
    assert_like_plain(windows, windows.copy())


def test_nested_sequences():
    assert_like_plain(X.tolist(), X)
    assert_like_plain(tuple(map(tuple, X)), X)
    assert_like_plain(list(X), X)
    assert_like_plain(X.astype(object), X)


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array], ids=["pandas", "polars", "arrow"]
)
def test_a_column_of_vectors_is_a_matrix(series):
    assert_like_plain(series(X.tolist()), X)


@pytest.mark.parametrize("gap", [None, pd.NA])
def test_a_null_among_objects_is_missing(gap):
    cells = X.astype(object)
    cells[17, 3] = gap
    assert_promise(eckart.pca(cells, missing="drop"), np.delete(X, 17, axis=0))


def test_options_take_any_container():
    weights, scale = np.arange(600) % 3 + 1, np.arange(1, 6)
    for convert in (list, lambda v: v.astype(">f4"), lambda v: np.repeat(v, 2)[::2]):
        model = eckart.pca(X, np.int8(2), weights=convert(weights), scale=convert(scale))
        assert_promise(model, X, weights=weights, scale=scale)


def test_options_take_numpy_scalars():
    options = {"solver": np.str_("svd"), "scale": np.True_, "seed": np.uint64(2**64 - 1)}
    assert_promise(eckart.pca(X, np.array(2), ddof=np.array(0), **options), X, scale=True, ddof=0)


class TorchLike(Tensor):
    """PyTorch's habits: no export while it tracks gradients, and a negation that DLPack drops."""

    def __init__(self, array, tracks=True, is_negated=False, dtype="torch.float64"):
        super().__init__(array)
        self.tracks, self.is_negated, self.dtype = tracks, is_negated, dtype

    def __dlpack__(self, **options):
        if self.tracks or self.dtype == "torch.bfloat16":
            raise BufferError("cannot be exported")
        return super().__dlpack__(**options)

    def detach(self):
        return TorchLike(self.array, False, self.is_negated, self.dtype)

    def resolve_neg(self):
        cells = -self.array if self.is_negated else self.array
        return TorchLike(cells, self.tracks, False, self.dtype)

    def float(self):
        return TorchLike(self.array.astype(np.float32), self.tracks)


def test_tensors_that_track_gradients_hold_a_negation_or_are_bfloat16():
    assert_promise(eckart.pca(TorchLike(-X, is_negated=True)), X)
    assert_promise(eckart.pca([TorchLike(row) for row in X]), X)
    assert_promise(eckart.pca(X, weights=TorchLike(np.ones(len(X)))), X)
    assert_promise(eckart.pca(TorchLike(X, dtype="torch.bfloat16")), X.astype(np.float32))


def test_a_sharded_tensor_is_refused():
    class Sharded(Tensor):
        def __dlpack_device__(self):
            raise BufferError("only unsharded arrays")

    with pytest.raises(TypeError, match="gather them on the CPU"):
        eckart.pca(Sharded(X))


def test_out_must_be_an_array_for_one_row_too():
    with pytest.raises(TypeError, match="out must be a NumPy array"):
        eckart.pca(X, 2).transform(X[0].tolist(), out=[0.0, 0.0])


def test_a_tensor_on_a_gpu_is_refused():
    with pytest.raises((TypeError, ValueError), match=r"(?i)cpu"):
        eckart.pca(Tensor(X, device=(2, 0)))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("order", "CF")
def test_numpy_makes_no_copy_of_the_input(dtype, order):
    large = np.asarray(abs(normal(20_000, 20)) * 3 // 1, dtype, order=order)
    assert peak_bytes(lambda: eckart.pca(large, 2)) < large.size / 4


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_masked_cells_are_missing_and_their_numbers_unread(dtype):
    plain, mask = X.astype(dtype), np.zeros(X.shape, bool)
    mask[[17, 300], [3, 0]] = True
    masked = np.ma.array(
        np.where(mask, 10**9 if dtype == "int64" else np.inf, plain), dtype, mask=mask
    )
    with pytest.raises(ValueError, match=r"row 17\b.*column 3\b.*missing="):
        eckart.pca(masked)
    with pytest.raises(ValueError, match=r"row 17\b.*column 3\b"):
        eckart.pca(plain, 2).transform(masked)
    with pytest.raises(ValueError, match=r"column 3\b"):
        eckart.pca(plain, 2).transform(masked[17])
    for given in (masked, list(masked)):
        assert_promise(eckart.pca(given, missing="drop"), plain[~mask.any(axis=1)])


def test_a_masked_int64_array_stays_exact():
    stamps = np.ma.array(np.random.default_rng(0).integers(0, 100, (200, 3)) + 17 * 10**17)
    stamps[5, 1] = np.ma.masked
    assert_promise(eckart.pca(stamps, missing="drop"), np.delete(stamps.data, 5, axis=0))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(900, 6), (40, 200)], ids=["tall", "wide"])
def test_drop_leaves_out_incomplete_rows_and_their_weights(shape, solver):
    gappy, weights = normal(*shape), np.arange(shape[0]) % 3 + 1
    gappy[::7, 2] = gappy[3, :] = np.nan
    complete = ~np.isnan(gappy).any(axis=1)
    model = eckart.pca(gappy, 3, missing="drop", weights=weights, scale=True, solver=solver)
    assert_promise(model, gappy[complete], weights=weights[complete], scale=True)
    assert model.n_samples == weights[complete].sum()


def test_drop_keeps_no_more_components_than_complete_rows():
    gappy = normal(6, 10)
    gappy[:2, 0] = np.nan
    assert eckart.pca(gappy, missing="drop").n_components == 4
