"""A jitted callable describes itself as the plain one does, on each version of Python."""

import functools
import inspect
import typing

import pytest

import pijit


def scaled(x: int, /, by: float = 2, *rest: int, shift: int = 0, **more: str) -> float:
    """Scale and shift."""


def counting(n: int) -> typing.Iterator[int]:
    yield n


class Model:
    def forward(self, x: int, bias: float = 0) -> float: ...
    @staticmethod
    def halved(x: int) -> float: ...
    @classmethod
    def zeros(cls, size: int) -> float: ...
    def __call__(self, x: int, *, twice: bool = False) -> float: ...


class Jitted:
    forward, halved, zeros = (pijit.jit(vars(Model)[x]) for x in ("forward", "halved", "zeros"))


def described(function):
    return inspect.signature(function), typing.get_type_hints(function)


@pytest.mark.parametrize("plain", [scaled, counting, Model().forward, Model.zeros])
def test_a_function(plain):
    for jitted in (pijit.jit(plain), pijit.jit(backend="sim")(plain)):
        assert described(jitted) == described(plain)
        assert (jitted.__name__, jitted.__doc__) == (plain.__name__, plain.__doc__)
        assert inspect.getsource(jitted) == inspect.getsource(plain)


@pytest.mark.parametrize("name", ["forward", "halved", "zeros"])
def test_a_method(name):
    for jitted, plain in ((Jitted, Model), (Jitted(), Model())):
        assert described(getattr(jitted, name)) == described(getattr(plain, name))


@pytest.mark.parametrize("plain", [Model(), functools.partial(scaled, 1, shift=3)])
def test_a_callable_object(plain):
    assert inspect.signature(pijit.jit(plain)) == inspect.signature(plain)
