"""What a user's type checker sees. `make lint` runs mypy here, and fails on an unused ignore."""

from typing import TypeVar, assert_type

import numpy as np
from numpy.typing import NDArray

import pijit

Vector = NDArray[np.float64]
T = TypeVar("T")


@pijit.jit
def scaled(x: Vector, by: float = 2.0, *, clip: bool = False) -> Vector:
    return x * by


@pijit.jit(fullgraph=True, backend="numpy")
def total(x: Vector) -> float:
    return float(x.sum())


@pijit.jit
def same(x: T) -> T:
    return x


class Model:
    @pijit.jit
    def forward(self, x: Vector, bias: float = 0.0) -> Vector:
        return x + bias

    @staticmethod
    @pijit.jit
    def halved(x: Vector) -> Vector:
        return x / 2

    @staticmethod
    @pijit.jit
    def squared(x: float) -> float:
        return x * x

    @staticmethod
    @pijit.jit
    def unit() -> Vector:
        return np.ones(1)

    @classmethod
    @pijit.jit
    def zeros(cls, size: int) -> Vector:
        return np.zeros(size)

    def __call__(self, x: Vector) -> Vector:
        return x


class Larger(Model):
    pass


def right(x: Vector, model: Model) -> None:
    assert_type(scaled(x, 3.0, clip=True), Vector)
    assert_type(total(x=x), float)
    assert_type(same(x), Vector)
    assert_type(model.forward(x, bias=1.0), Vector)
    assert_type(Larger().forward(x), Vector)
    assert_type(Model.forward(model, x), Vector)
    assert_type(model.halved(x), Vector)
    assert_type(Model.halved(x=x), Vector)
    assert_type(model.squared(2.0), float)
    assert_type(model.unit(), Vector)
    assert_type(model.zeros(3), Vector)
    assert_type(Model.zeros(3), Vector)
    assert_type(Larger.zeros(3), Vector)
    assert_type(pijit.jit(model)(x), Vector)
    assert_type(scaled.stats.compiles + model.forward.stats.calls, int)
    assert_type(pijit.explain(scaled, x).breaks[0].line, int)
    assert_type(pijit.verify(scaled, x).ok, bool)
    assert_type(pijit.emitter.Emitter("f").input("x", np.float64), pijit.emitter.Tensor)


def wrong(x: Vector, model: Model) -> None:
    scaled(x, "twice")  # type: ignore[arg-type]
    scaled(x, clipped=True)  # type: ignore[call-arg]
    total()  # type: ignore[call-arg]
    model.forward(x, bias="none")  # type: ignore[arg-type]
    model.forward()  # type: ignore[call-arg]
    Model.zeros("three")  # type: ignore[arg-type]
    pijit.jit(full_graph=True)  # type: ignore[call-overload]
    pijit.explian(scaled, x)  # type: ignore[attr-defined]
