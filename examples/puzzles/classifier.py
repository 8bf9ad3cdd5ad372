"""Scores batches with a linear model. It is slower than it should be, for three reasons."""

import numpy as np

import pijit


@pijit.jit
def score(x, weights):
    logits = x @ weights
    print("largest logit:", logits.max())
    e = np.exp(logits - logits.max(axis=1, keepdims=True))
    p = e / e.sum(axis=1, keepdims=True)
    return np.median(p, axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    weights = rng.standard_normal((32, 10), np.float32)
    batches = [rng.standard_normal((64, 32), np.float32) for _ in range(3)]
    batches.append(np.concatenate([batches[0][:60], np.zeros((4, 32))]))  # Padded to 64 rows.
    for batch in batches:
        score(batch, weights)
