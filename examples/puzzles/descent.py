"""Fits a logistic model by gradient descent. After a few steps, the loss is NaN."""

import numpy as np

import pijit


@pijit.jit
def step(w, x, labels, rate):
    p = 1 / (1 + np.exp(-(x @ w)))
    loss = -(labels * np.log(p) + (1 - labels) * np.log(1 - p)).mean()
    return w - rate * (x.T @ (p - labels)), loss


if __name__ == "__main__":
    x = np.linspace(-4, 4, 64, dtype=np.float32).reshape(32, 2)
    labels, w = (x[:, 0] > 0).astype(np.float32), np.zeros(2, np.float32)
    for _ in range(6):
        w, loss = step(w, x, labels, 0.2)
        print(f"loss {loss:.3f}")
