import numpy as np
import pytest

from kernels import WORKLOADS
from support import BACKENDS, check

MATRIX_PRODUCTS = {"swiglu_mlp": 3, "causal_attention": 2, "transformer_block": 6}
"""Those that are large enough to go to NumPy, at the small size."""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_is_one_graph_and_matches_numpy(name, backend):
    function, make_args = WORKLOADS[name]
    args = make_args("small", np.random.default_rng(0))
    stats = check(function, *args, backend=backend, fullgraph=True)
    assert (stats.compiles, stats.graphs, stats.breaks, stats.fallbacks) == (1, 1, 0, 0)
    assert stats.host_ops == (MATRIX_PRODUCTS.get(name, 0) if backend == "native" else 0)


@pytest.mark.parametrize("name", WORKLOADS)
def test_large_workload_matches_numpy_on_the_thread_pool(name):
    function, make_args = WORKLOADS[name]
    args = make_args("large", np.random.default_rng(0))
    assert check(function, *args, backend="native", fullgraph=True).graphs == 1


@pytest.mark.parametrize(
    "options", [{"device": "npu-large"}, {"tiles": (3, 5)}, {"tiles": {"cube": (5, 7, 3)}}]
)
def test_result_does_not_depend_on_device_or_tiles(options):
    function, make_args = WORKLOADS["transformer_block"]
    args = make_args("small", np.random.default_rng(0))
    assert check(function, *args, backend="sim", fullgraph=True, **options).graphs == 1
