"""Look for slow corners: time seeded random cases beside scikit-learn at equal accuracy."""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from accuracy import keeps_promise
from peers import with_sklearn
from scipy import sparse
from timing import PAUSE, best_time

import eckart
from eckart.sklearn import PCA

LARGEST_GRAM = 3000
SPECTRA = {
    "steep": lambda j: 1 / j,
    "flat": lambda j: j**0,
    "graded": lambda j: 1e-6 ** (j / j[-1]),
    "deficient": lambda j: j**-0.5 * (j <= max(1, j[-1] // 4)),
}
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=0)[::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}
quick_time = partial(best_time, budget=0.03, pause=0)


class Case(NamedTuple):
    index: int
    n: int
    d: int
    k: int
    dtype: str
    layout: str
    density: float
    spectrum: str
    interface: str

    def __str__(self):
        storage = self.layout if self.density == 1 else f"{self.layout} {self.density:.1%}"
        return (
            f"#{self.index} {self.n}x{self.d} k={self.k} {self.dtype} {storage} "
            f"{self.spectrum} {self.interface}"
        )


def draw(index, random, most_cells):
    def log_uniform(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def pick(*choices):
        return choices[random.integers(len(choices))]

    layout = pick("C", "C", "C", "F", "F", "strided", "csr", "csc")
    is_sparse = layout in ("csr", "csc")
    density = log_uniform(0.002, 0.2) if is_sparse else 1
    # The larger of two draws, since small matrices are much alike.
    cells = max(log_uniform(1000, most_cells), log_uniform(1000, most_cells)) / density**0.5
    short = int(log_uniform(20 if is_sparse else 3, cells**0.5))
    long = int(cells / short)
    n, d = pick((long, short), (long, short), (short, long))
    k = int(log_uniform(1, short))
    dtype = pick("float64", "float64", "float32", "float32", "uint8", "int64")
    interface = pick("native", "sklearn") if is_sparse else pick("native", "sklearn", "frame")
    return Case(index, n, d, k, dtype, layout, density, pick(*SPECTRA), interface)


def matrix(case, random):
    n, d = case.n, case.d
    if case.density < 1:
        X = sparse.random_array((n, d), density=case.density, format="csr", rng=random)
        X.data *= SPECTRA[case.spectrum](np.arange(1.0, d + 1))[X.indices]
        X.eliminate_zeros()
    else:
        strengths = SPECTRA[case.spectrum](np.arange(1.0, min(n, d) + 1))
        axes, _ = np.linalg.qr(random.standard_normal((d, len(strengths))))
        X = random.standard_normal((n, len(strengths))) * strengths @ axes.T
        X -= X.min()
    if np.dtype(case.dtype).kind != "f":
        X = X * (255 / X.max())
    return LAYOUTS[case.layout](X.astype(case.dtype))


def as_accurate(X, estimator, model):
    """Whether scikit-learn's fit keeps our promise, judging its singular values by ours."""
    own, leading = (1e-4, 2e-7) if X.dtype == np.float32 else (1e-10, 5e-14)
    expected = model.singular_values
    close = np.allclose(estimator.singular_values_, expected, 2 * own, 2 * leading * expected[0])
    return close and keeps_promise(X, estimator)


def fastest_accurate_peer(case, X, data, model):
    """scikit-learn's fastest solver among those as accurate as ours, or else its most accurate."""
    solvers = ["covariance_eigh"] * (case.d <= min(LARGEST_GRAM, 4 * case.n)) + ["arpack"]
    if case.density == 1:
        solvers += ["randomized", "full"]
    fits = [
        quick_time(partial(with_sklearn, data, case.k, solver), pause=PAUSE / 3)
        for solver in solvers
    ]
    accurate = [fit for fit in fits if as_accurate(X, fit.result, model)]
    return min(accurate or fits[-1:], key=lambda fit: fit.seconds)


def error_by_sklearn(estimator, data):
    residual = np.asarray(estimator.inverse_transform(estimator.transform(data)))
    residual -= data.toarray() if sparse.issparse(data) else np.asarray(data)
    return np.einsum("ij,ij->i", residual, residual)


def measure(case, X):
    """Ratios for one case. Above 1, we beat scikit-learn, or the plan beats each forced solver."""
    data = pd.DataFrame(X, copy=False) if case.interface == "frame" else X
    native = fit = quick_time(lambda: eckart.pca(data, case.k), pause=PAUSE)
    model = native.result
    if case.interface == "sklearn":
        fit = quick_time(lambda: PCA(case.k).fit(data))
    transform = quick_time(lambda: fit.result.transform(data))
    error = quick_time(lambda: model.projection_error(data))
    solvers = ["gram", "lanczos"] + ["svd"] * (case.density == 1)
    forced = [quick_time(partial(eckart.pca, data, case.k, solver=s)).seconds for s in solvers]

    # This check wakes NumPy's threads, which then spin, so it comes after our timings.
    if not keeps_promise(X, model):
        raise AssertionError(f"{case}: the fit breaks the accuracy promise")
    peer_seconds, estimator = fastest_accurate_peer(case, X, data, model)
    return {
        "fit": peer_seconds / fit.seconds,
        "transform": quick_time(lambda: estimator.transform(data)).seconds / transform.seconds,
        "error": quick_time(lambda: error_by_sklearn(estimator, data)).seconds / error.seconds,
        "plan": min(forced) / native.seconds,
    }


def summarize(results, worst):
    for name, floor in {"fit": 1, "transform": 1, "error": 1, "plan": 1 / 1.2}.items():
        ranked = sorted((ratios[name], case) for case, ratios in results.items())
        values = np.array([value for value, _ in ranked])
        print(
            f"\n{name}: geometric mean {np.exp(np.log(values).mean()):.2f}x, "
            f"{np.sum(values < floor)} of {len(values)} below {floor:.2f}x; the worst:"
        )
        for value, case in ranked[:worst]:
            print(f"{value:8.2f}x  {case}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=200, help="how many cases to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cells", type=float, default=4e6, help="the most cells in a dense case")
    parser.add_argument("--only", type=int, nargs="+", help="run just the cases with these numbers")
    parser.add_argument("--worst", type=int, default=8, help="how many of the worst to list")
    options = parser.parse_args()

    results = {}
    for index in options.only or range(options.cases):
        random = np.random.default_rng([options.seed, index])
        case = draw(index, random, options.cells)
        results[case] = ratios = measure(case, matrix(case, random))
        print(f"{case!s:<62}", *(f"{k} {v:5.2f}x " for k, v in ratios.items()), flush=True)
    summarize(results, options.worst)


if __name__ == "__main__":
    main()
