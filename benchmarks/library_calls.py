"""Functions of SciPy and scikit-learn, jitted as they are: their breaks, and their speed.

Usage: python benchmarks/library_calls.py [NAME...]
"""

import collections
import copy
import functools
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate, linalg, optimize, signal, spatial, special, stats
from scipy.spatial import distance
from sklearn import (
    decomposition,
    linear_model,
    metrics,
    mixture,
    naive_bayes,
    neural_network,
    preprocessing,
)
from sklearn.metrics import pairwise
from sklearn.utils import extmath

import pijit

Call = tuple[Any, ...]
"""A function and its arguments."""


@functools.cache
def calls(rows: int = 60) -> dict[str, Call]:
    rng = np.random.default_rng(0)
    (u, v), a, b = rng.random((2, 4 * rows)), rng.random((rows, 8)), rng.random((40, 8))
    labels, square = rng.integers(0, 3, rows), rng.random((8, 8))
    with warnings.catch_warnings(action="ignore"):  # These stop before they converge.
        mlp = neural_network.MLPClassifier((16, 16), max_iter=2, random_state=0).fit(a, labels)
        gaussians = mixture.GaussianMixture(2, max_iter=2, random_state=0).fit(a)
    of_two_vectors = (distance.cosine, distance.correlation, distance.cityblock, distance.canberra)
    of_two_matrices = (distance.cdist, spatial.distance_matrix, pairwise.euclidean_distances)
    kernels = (pairwise._euclidean_distances, pairwise.rbf_kernel, pairwise.cosine_similarity)
    by_own_name: list[Call] = [
        *((f, u) for f in (optimize.rosen, optimize.rosen_der, signal.detrend, stats.entropy)),
        *((f, u) for f in (integrate.trapezoid, integrate.simpson, stats.gmean)),
        *((f, a, 1) for f in (special.logsumexp, special.softmax, special.log_softmax)),
        *((f, a) for f in (stats.zscore, stats.skew, linalg.norm, extmath.row_norms)),
        *((f, u, v) for f in (*of_two_vectors, distance.euclidean, optimize.rosen_hess_prod)),
        *((f, u, v) for f in (stats.pearsonr, metrics.r2_score)),
        *((f, a, b) for f in (*of_two_matrices, *kernels, linalg.khatri_rao)),
        (optimize.rosen_hess, u[:100]),
        (distance.mahalanobis, a[0], a[1], square @ square.T),
        (signal.chirp, u, 1.0, 1.0, 5.0),
    ]
    return {call[0].__name__: call for call in by_own_name} | {
        "mlp_forward": (mlp._forward_pass_fast, a, False),
        "mlp_predict_proba": (mlp.predict_proba, a),
        "naive_bayes": (naive_bayes.GaussianNB().fit(a, labels)._joint_log_likelihood, a),
        "gaussian_mixture": (gaussians._estimate_log_prob, a),
        "logistic_predict_proba": (
            linear_model.LogisticRegression().fit(a, labels).predict_proba,
            a,
        ),
        "pca_transform": (decomposition.PCA(3).fit(a).transform, a),
        "scaler_transform": (preprocessing.StandardScaler().fit(a).transform, a),
    }


def fresh(args: Sequence[Any]) -> list[Any]:
    return [copy.deepcopy(arg) for arg in args]


def best_seconds(function: Callable[..., Any], args: Sequence[Any]) -> float:
    times = []
    for _ in range(15):
        copies, start = fresh(args), time.perf_counter()
        function(*copies)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    jitted = pijit.jit(function)
    for _ in range(2):
        np.testing.assert_allclose(jitted(*fresh(args)), function(*fresh(args)), 1e-9, 1e-11)
    return jitted.stats, best_seconds(function, args) / best_seconds(jitted, args)


def main() -> None:
    print("| function | breaks | 60 rows | 20,000 rows |\n|---|---|---|---|")
    groups = collections.defaultdict(list)
    for name in sys.argv[1:] or calls():
        (counts, small), (_, large) = measure(*calls()[name]), measure(*calls(20_000)[name])
        groups["with breaks" if counts.breaks else "as one graph"].append((small, large))
        print(f"| {name} | {counts.breaks} | {small:.2f}x | {large:.2f}x |", flush=True)
    for kind, ratios in groups.items():
        small, large = np.exp(np.log(ratios).mean(axis=0))
        print(f"{len(ratios)} {kind}: {small:.2f}x and {large:.2f}x in geometric mean")


if __name__ == "__main__":
    main()
