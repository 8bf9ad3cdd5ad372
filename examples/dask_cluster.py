"""Maps a jitted function over a Dask array on a cluster. It needs ``pip install 'pijit[dask]'``.

    PIJIT_TRACE=run/ python examples/dask_cluster.py [SCHEDULER]
    pijit-inspect run

Each worker records a file of its own in run/. The last chunk is shorter than the others, so the
worker that gets it compiles differently, and the inspector says which.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import pijit


@pijit.jit
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def local_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def main(cluster):
    with Client(cluster) as client:
        x = da.random.default_rng(0).random((4100, 64), chunks=(512, 64))
        # Without meta, Dask would call the function here, on an empty array, to learn its type.
        y = x.map_blocks(softmax, meta=np.empty((0, 0)))
        result, given = client.gather(client.compute([y, x]))
    np.testing.assert_allclose(result, softmax.__wrapped__(given), rtol=1e-12)
    print(f"{x.npartitions} chunks agree with NumPy")


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1])
    else:
        with local_cluster() as cluster:
            main(cluster)
