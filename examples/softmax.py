"""Plain NumPy that has never heard of pijit: pijit-inspect trace examples/softmax.py -f softmax"""

import numpy as np


def softmax(x):
    shifted = x - x.max(axis=-1, keepdims=True)
    e = np.exp(shifted)
    return e / e.sum(axis=-1, keepdims=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for _ in range(3):
        logits = rng.standard_normal((256, 512), dtype=np.float32)
        print("largest probability:", softmax(logits).max())
