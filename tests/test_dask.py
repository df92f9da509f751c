import os
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from support import (
    SOLVERS,
    assert_close,
    assert_promise,
    assert_same_bits,
    graded,
    normal,
    planted,
    run_python,
    unaligned,
)

import eckart
from eckart import _dask

CHUNKINGS = [(100, -1), (-1, 2), (37, 3), ((0, 1, 499, 0, 100), (4, 1)), (-1, -1)]


def of_unknown_length(X, chunks=100):
    """The rows of `X`, filtered out of more."""
    padded = da.from_array(np.insert(X, np.arange(0, len(X), 3), -777, axis=0), chunks)
    return padded[padded[:, 0] != -777]


@pytest.mark.parametrize("chunks", CHUNKINGS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array, sp.csc_matrix])
def test_any_chunks_give_the_answer_of_the_whole_matrix(chunks, dtype, kind):
    X = np.maximum(graded(600) * 10, 0).astype(dtype)
    lazy = da.from_array(X, chunks).map_blocks(kind)
    model = eckart.pca(lazy, 3)
    assert_promise(model, X)
    tolerance = 1e-5 if dtype == "f4" else 1e-12
    assert_close(eckart.covariance(lazy), eckart.covariance(X), tolerance)
    assert_close(model.transform(lazy).compute(), model.transform(X), tolerance)


@pytest.mark.parametrize("solver", SOLVERS)
def test_small_values_are_resolved(solver):
    X = planted(400, 120, np.logspace(0, -10, 8))
    assert_promise(eckart.pca(of_unknown_length(X), 8, solver=solver), X)


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_wide_arrays_take_lanczos(kind):
    X = np.maximum(planted(200, 6000, 1 / np.arange(1, 151)), 0)
    model = eckart.pca(da.from_array(X, (70, 4000)).map_blocks(kind), 4)
    assert model.report.solver == "lanczos"
    assert_promise(model, X)
    assert eckart.pca(of_unknown_length(X, (100, -1)), 4).report.solver == "lanczos"


@pytest.mark.parametrize("wrap", [lambda X: da.from_array(X, (70, 3)), of_unknown_length])
@pytest.mark.parametrize("held", [np.asarray, lambda weights: da.from_array(weights, 111)])
def test_the_options_combine(wrap, held):
    X, weights = graded(600) + 1e9, np.random.default_rng(0).uniform(0, 9, 600)
    holed = X.copy()
    holed[:150, 1] = np.nan
    events = []
    asked = {"scale": True, "missing": "drop", "variance": 0.7, "progress": events.append}
    model = eckart.pca(wrap(holed), weights=held(weights), **asked)
    assert_promise(model, X[150:], weights=weights[150:], scale=True)
    assert events[0] == ("scatter", 600, 600)
    with pytest.raises(ValueError, match="length 599, but there are 600 rows"):
        eckart.pca(wrap(X), weights=held(weights[1:]))


def test_masked_cells_are_missing():
    X = graded(300)
    masked = da.ma.masked_greater(da.from_array(X, (70, 2)), 9)
    assert_promise(eckart.pca(masked, missing="drop"), X[(X <= 9).all(axis=1)])


def test_frames_keep_their_labels():
    frame = pd.DataFrame(graded(300), columns=list("abcde"))
    lazy = dd.from_pandas(frame, npartitions=4)
    model = eckart.pca(lazy, 2)
    assert model.feature_names == tuple("abcde")
    assert_promise(model, frame.to_numpy())
    assert_close(model.transform(lazy[list("edcba")]).compute(), model.transform(frame))


@pytest.mark.parametrize("wrap", [lambda X: da.from_array(X, (70, 3)), of_unknown_length])
def test_results_are_lazy(wrap):
    X, read = graded(600), []
    model = eckart.pca(X, 2)
    lazy = wrap(X).map_blocks(lambda chunk: read.append(1) or chunk, meta=X[:0])
    methods = [model.transform, model.reconstruct, model.projection_error, model.log_likelihood]
    methods.append(eckart.Subspace(model.components).residual)
    results = [method(lazy) for method in methods]
    assert all(isinstance(result, da.Array) for result in results) and not read
    for method, result in zip(methods, results, strict=True):
        assert result.shape[1:] == method(X).shape[1:]
        assert_close(result.compute(), method(X))
    assert_close(model.inverse_transform(results[0]).compute(), model.reconstruct(X))
    assert np.isnan(lazy.shape[0]) == (wrap is of_unknown_length)


def test_refusals():
    X = graded(600)
    model, lazy = eckart.pca(X, 2), da.from_array(X, 100)
    with pytest.raises(ValueError, match="4 columns"):
        model.transform(lazy[:, 1:])
    with pytest.raises(ValueError, match="lazy"):
        model.transform(lazy, out=np.empty((600, 2)))
    with pytest.raises(ValueError, match="on the workers"):
        eckart.pca(lazy, 2, missing="em")
    with pytest.raises(ValueError, match="no rows"):
        eckart.pca(lazy[lazy[:, 0] > 1e9])
    for bad in (lazy[:, 0], lazy[None]):
        with pytest.raises(ValueError, match="2-D"):
            eckart.pca(bad)
    X[555, 3] = np.inf
    with pytest.raises(ValueError, match="row 555, column 3"):
        eckart.pca(of_unknown_length(X))
    with pytest.raises(ValueError, match="row 555, column 3"):
        model.transform(da.from_array(X, 100)).compute()
    with pytest.raises(ValueError, match="from the start of chunk 7"):
        model.transform(of_unknown_length(X)).compute()


def test_it_works_before_distributed_is_imported():
    code = """
        import dask.array as da, eckart
        print(eckart.pca(da.eye(6, chunks=2), 2).n_samples)
    """
    assert run_python(code) == "6"


def test_a_task_takes_one_thread(monkeypatch):
    counts, table = [], _dask.table

    def counting(*arguments, **named):
        counts.append(eckart.get_threads())
        return table(*arguments, **named)

    monkeypatch.setattr(_dask, "table", counting)
    with eckart.threads(4):
        eckart.pca(da.from_array(graded(300), 100), 2)
    assert counts == [1, 1, 1]


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **settings) as cluster:
        yield cluster


@pytest.fixture
def on_cluster(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def made_on_workers(n, d, height):
    """Rows with a decaying spectrum, which raise an error if the client comes to hold any."""
    client_process = os.getpid()

    def make(block_id):
        assert os.getpid() != client_process
        return np.random.default_rng(block_id[0]).standard_normal((height, d)) / np.arange(1, d + 1)

    lazy = da.map_blocks(make, chunks=((height,) * (n // height), (d,)), meta=np.empty((0, 0)))
    X = np.vstack([normal(height, d, seed=band) for band in range(n // height)])
    return lazy, X / np.arange(1, d + 1)


def bytes_sent(client):
    """What has left the workers. The scheduler is free to move a chunk between them."""
    workers = set(client.nthreads())

    def sent(dask_worker):
        log = dask_worker.transfer_outgoing_log
        return sum(entry["total"] for entry in log if entry["who"] not in workers)

    return sum(client.run(sent).values())


@pytest.mark.parametrize(
    ("shape", "solver"), [((80_000, 30, 10_000), "gram"), ((1600, 3000, 400), "lanczos")]
)
def test_a_cluster_gives_the_same_bits_and_keeps_its_rows(on_cluster, shape, solver):
    lazy, X = made_on_workers(*shape)
    before = bytes_sent(on_cluster)
    model = eckart.pca(lazy, 3)
    assert 0 < (bytes_sent(on_cluster) - before) / model.report.sweeps < X.nbytes / 8
    assert model.report.solver == solver
    with dask.config.set(scheduler="threads"):
        assert_same_bits(model, eckart.pca(da.from_array(X, lazy.chunks), 3))
    assert_close(model.singular_values, eckart.pca(X, 3).singular_values, 1e-10)
    assert_close(model.transform(lazy).compute(), model.transform(X))
    assert_close(model.projection_error(lazy).compute(), model.projection_error(X))


def test_errors_come_back_from_a_cluster(on_cluster):
    X = graded(600)
    X[555, 3] = np.nan
    for lazy in (da.from_array(X, 100), of_unknown_length(X)):
        with pytest.raises(ValueError, match="row 555, column 3"):
            eckart.pca(lazy)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [unaligned, lambda X: np.repeat(X, 2, axis=1)[:, ::2]])
def test_the_form_in_which_a_chunk_arrives_changes_no_bit(solver, form):
    lazy = da.from_array(normal(900, 200) / np.arange(1, 201), (300, -1))
    fits = [eckart.pca(X, 3, solver=solver) for X in (lazy, lazy.map_blocks(form, meta=lazy._meta))]
    assert_same_bits(*fits)


@pytest.mark.parametrize(("solver", "fatal_reading"), [("gram", 1), ("lanczos", 3)])
def test_killing_a_worker_does_not_change_the_answer(on_cluster, tmp_path, solver, fatal_reading):
    lazy, _ = made_on_workers(1600, 200, 200)
    log = str(tmp_path / "readings")

    def fatal(chunk, block_id):
        if block_id[0] == 5:
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            if len(Path(log).read_text().split()) == fatal_reading:
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return chunk

    expected = eckart.pca(lazy, 3, solver=solver)
    assert expected.report.solver == solver
    assert_same_bits(
        eckart.pca(lazy.map_blocks(fatal, meta=lazy._meta), 3, solver=solver), expected
    )
    killed = int(Path(log).read_text().split()[fatal_reading - 1])
    assert killed not in on_cluster.run(os.getpid).values()
