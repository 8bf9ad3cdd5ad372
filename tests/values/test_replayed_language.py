"""A replay runs the Python that programs use, from a checkpoint at any place in it."""

import pytest

from travelling import check_program

CLASSES = """
import abc, collections, dataclasses, enum, typing
import numpy as np

class Mode(enum.Enum):
    SLOW = 1
    FAST = 2
    def rate(self):
        return self.value / 8

class Pair(typing.NamedTuple):
    x: float
    y: float = 2.0

Point = collections.namedtuple("Point", "a b")

@dataclasses.dataclass
class Config:
    size: int = 4
    tags: list = dataclasses.field(default_factory=list)
    def __post_init__(self):
        self.tags.append(self.size)

@dataclasses.dataclass(frozen=True)
class Step:
    dt: float

class Base(abc.ABC):
    made = 0
    def __init__(self, size):
        Base.made += 1
        self.__secret = np.zeros(size)
    @property
    def secret(self):
        return self.__secret
    @secret.setter
    def secret(self, value):
        self.__secret[:] = value
    @abc.abstractmethod
    def advance(self, step): ...
    @staticmethod
    def half(x):
        return x / 2
    @classmethod
    def of(cls, config):
        return cls(config.size)

class Model(Base):
    __slots__ = ("u", "inner")
    def __init__(self, size):
        super().__init__(size)
        self.u = np.arange(float(size))
        self.inner = self.u[1:-1]
    def advance(self, step):
        for k in range(3):
            self.inner += step.dt * k
        self.secret = self.half(self.u)
        return self
    def __add__(self, other):
        return self.u.sum() + other
    def __len__(self):
        return len(self.u)
    def __enter__(self):
        self.u[0] += 1
        return self
    def __exit__(self, *details):
        self.u[0] *= 2

class Failure(ValueError):
    pass

config, mode, counts = Config(5), Mode.FAST, collections.Counter()
model, window = Model.of(config), collections.deque(maxlen=3)
for trip in range(6):
    with model as same:
        for again in (1, 2):
            same.advance(Step(mode.rate() * again))
    pair, point = Pair(model + trip), Point(len(model), Base.made)
    counts[mode] += point.b
    window.append(pair._replace(y=1.0))
    mode = Mode.SLOW if mode is Mode.FAST else Mode(2)
    try:
        if trip % 2:
            raise Failure(trip)
    except ValueError as error:
        config.tags.append(error.args)
    finally:
        total = model.secret.sum()
"""

FUNCTIONS = """
import functools, itertools, math
from contextlib import contextmanager
from math import sqrt as root
import numpy as np

calls = 0

def counted(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        global calls
        calls += 1
        return function(*args, **kwargs)
    return wrapper

@counted
def scale(x, /, by=2, *more, offset=0.5, **rest):
    return x * by + offset + sum(more) + len(rest)

def make_counter(start):
    def bump(by):
        nonlocal start
        for _ in range(by):
            start += 1
        return start
    return bump

def batches(data, size):
    for first in range(0, len(data), size):
        sent = yield data[first : first + size]
    yield from [data[:1], data[-1:]]

def fib(n):
    if n < 2:
        return n
    return fib(n - 1) + fib(n - 2)

@contextmanager
def section(log, name):
    log.append(name)
    yield len(log)
    log.append("end")

def main():
    data, bump, log = np.arange(7.0), make_counter(3), []
    twice, push = functools.partial(scale, by=2), log.append
    steps = [lambda x: x + 1, lambda x, k=3: x * k]
    for epoch in range(3):
        for batch in batches(data, 3):
            batch += bump(2)
            push(twice(batch, offset=root(epoch), extra=1))
        for (i, x), y in zip(enumerate(reversed(data)), itertools.count(5)):
            first, *others = [step(x + y) for step in steps]
        for a, b in itertools.product(range(2), "xy"):
            text = f"{a:03d}{b!r}" + "{0.real:.1f}".format(epoch) + "%d" % calls
        table = {k: v for k, v in zip("abc", data) if v > 2}
        for key, value in table.items():
            data[0] += math.floor(value) % 3
        with section(log, "fib") as place:
            while (n := len(log)) < 6 * epoch:
                log.append(fib(n % 4))
        match (epoch, text):
            case (0, _):
                del table
            case [1, str() as words] if words:
                data = np.vectorize(fib)(np.arange(7) % 3) * 1.0
            case _:
                data = np.array(sorted(data, key=lambda x: -x))
    return data

result = main()
"""

ARRAYS = """
import random
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

rng, legacy, own = np.random.default_rng(2), np.random.RandomState(3), random.Random(4)
grid = np.zeros((6, 8), order="F")
rows, column, flipped = grid[1:-1], grid[:, 2], grid[::-1, ::-2].T
windows, wide = sliding_window_view(column, 3), np.broadcast_to(column, (2, 6))
records = np.zeros(3, [("x", "f4"), ("name", "U3"), ("v", "i2", (2,))])
things = np.array([None, [1], "a"], object)
numbers, huge, odd = [0.5] * 40, 3**100, (float("nan"), -0.0, 1j, b"\\0", "\\ud800", np.float16(1))
for trip in range(8):
    rows += rng.normal(size=rows.shape) + np.random.rand() + legacy.rand()
    flipped[0] *= own.random() + random.gauss(0, 1)
    records["v"][trip % 3] += trip
    things[1].append(np.int8(trip))
    numbers.append(float(windows.sum() + wide[1, 1]))
    np.random.shuffle(column)
    with np.errstate(divide="raise"):
        for k in (1, 0):
            try:
                quotient = np.float64(1) / k
            except FloatingPointError:
                quotient = np.r_[1:3, k]
"""

OUTSIDE = """
import io, json, os, statistics, sys
from fractions import Fraction
from string import ascii_lowercase
import numpy as np
import pijit

try:
    import no_such_module
    kind = "fast"
except ImportError:
    kind = "slow"

def noisy(x, letters):
    for trip in range(40):
        x = x + statistics.fmean(x.tolist()) / 8
        third = float(Fraction(trip, 3) + 1)
        if trip % 16 == 3:
            print(trip, x)
            x[0] = json.loads(json.dumps(third))
    return x + len(letters)

noisy = JIT(noisy)
x, total, buffer = np.ones(3), 0, np.zeros(4, np.uint8)
for line in io.StringIO("1 2\\n3 4\\nx\\n5"):
    try:
        numbers = json.loads("[" + line.replace(" ", ",") + "]")
    except json.JSONDecodeError:
        continue
    total += sum(numbers) + len(os.path.join("a", line)) + len(sys.platform)
    io.BytesIO(line.encode()).readinto(buffer)
    x = noisy(x + buffer[0], ascii_lowercase)
    words = [word for word in io.StringIO(line)]
    for number, part in enumerate(io.StringIO(line)):
        total += number + len(part)
"""


@pytest.mark.parametrize("every", [2, 1000])
@pytest.mark.parametrize("source", [CLASSES, FUNCTIONS, ARRAYS], ids=["classes", "calls", "arrays"])
def test_language(source, every, tmp_path):
    timeline, _ = check_program(tmp_path, source, count=60, every=every)
    assert (len(timeline.starts) > 20) == (every == 2)


@pytest.mark.parametrize("every", [2, 1000])
@pytest.mark.parametrize("jit", ["", "pijit.jit"])
def test_what_comes_from_outside(jit, every, tmp_path):
    check_program(tmp_path, OUTSIDE.replace("JIT", jit), count=60, every=every)


CALLBACKS = """
import numpy as np
import pijit
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq

class Pendulum:
    def __init__(self):
        self.calls, self.lengths = 0, np.linspace(1, 2, 200)
    def rates(self, t, y):
        self.calls += 1
        print(t)
        return [y[1], -y[0] / self.lengths[7]]

def height(x, terms, seen):
    for power in range(2):
        seen.append(x)
    return x * x - terms

height = JIT(height)

def main():
    count, seen, pendulum = 0, [], Pendulum()
    def area(limit):
        nonlocal count
        count += 1
        return quad(lambda x: height(x, 0, []), 0, limit)[0] - 1 if count < 3 else limit - 1.5
    end = solve_ivp(pendulum.rates, (0, 0.1), [1.0, 0.0]).y[:, -1]
    root = brentq(height, 0, 2, args=(2, seen), xtol=0.1)
    limit = brentq(area, 1, 2, xtol=0.1)
    return end, root, limit, count

result = main()
"""


@pytest.mark.parametrize(("jit", "every"), [("", 5), ("", 10_000), ("pijit.jit", 20)])
def test_a_library_calls_back(jit, every, tmp_path):
    timeline, _ = check_program(tmp_path, CALLBACKS.replace("JIT", jit), count=60, every=every)
    assert not timeline.gaps and (len(timeline.starts) < 6) == (every == 10_000)
