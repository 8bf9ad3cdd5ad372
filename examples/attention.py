"""One attention block, with inlined calls, a graph break and a recompile to find."""

import numpy as np

import pijit


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def layer_norm(x, eps=1e-5):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + eps)


@pijit.jit
def attention(x, wq, wk, wv):
    q, k, v = x @ wq, x @ wk, x @ wv
    scale = q.shape[-1] ** -0.5
    weights = softmax(q @ k.T * scale)
    print("strongest weight:", weights.max())  # Python has to run this, so the graph breaks.
    return layer_norm(x + weights @ v)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    projections = rng.standard_normal((3, 64, 64), dtype=np.float32) / 8
    for tokens in (128, 128, 192):  # The last has a new shape, so it is compiled again.
        attention(rng.standard_normal((tokens, 64), dtype=np.float32), *projections)
