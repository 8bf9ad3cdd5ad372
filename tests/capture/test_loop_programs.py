import zlib

import numpy as np
import pytest

import pijit
from loops import PROGRAMS, crc32
from support import BACKENDS, check


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_is_one_graph_with_no_host_op(name, backend):
    function, make_args = PROGRAMS[name]
    args = make_args("small", np.random.default_rng(0))
    stats = check(function, *args, backend=backend, fullgraph=True)
    assert (stats.compiles, stats.graphs, stats.host_ops, stats.fallbacks) == (1, 1, 0, 0)


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_graph_serves_every_size(name):
    function, make_args = PROGRAMS[name]
    args = make_args("small", np.random.default_rng(1))
    stats = check(function, *args, backend="native", fullgraph=True, dynamic=True)
    assert (stats.compiles, stats.host_ops, stats.fallbacks) == (1, 0, 0)


def test_the_checksum_is_that_of_zlib():
    data = np.frombuffer(b"The quick brown fox", np.uint8)
    assert pijit.jit(crc32, fullgraph=True)(data) == zlib.crc32(data.tobytes())
