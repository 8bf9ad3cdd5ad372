"""An origin finds the visit that made a number, however the number has travelled since."""

import itertools
import random

import numpy as np
import pytest

from pijit_inspector.queries.run.origins import reels, searching
from pijit_inspector.queries.run.snapshots import Snapshots
from pijit_inspector.queries.store.trace import QueryError
from tracing_back import asking

LANGUAGE = """
import collections, math, os, random
import numpy as np

class Body:
    def __init__(self, mass, count):
        self.mass, self.count = mass, count
        self.u = np.zeros(5)
    def push(self, step):
        self.u[step % 5] = self.mass * step
    @property
    def twice(self):
        return self.mass * 2

def pair(x):
    return x + 0.5, len(str(x)) + 1

def factorial(n):
    if n < 2:
        return 1.5
    return n * factorial(n - 1)

def counter():
    total = 0.25
    def add(x):
        nonlocal total
        total = total + x
        return total
    return add

def squares(n):
    for i in range(n):
        yield i * 1.25

heavy = math.sqrt(7.0)
small = 1 + 2
other = 5 - 2
body, add = Body(heavy, small), counter()
xs, table, queue = [], {}, collections.deque(maxlen=3)
flags = [other, small]
scale = lambda x: x * 3.5
for step in range(12):
    body.push(step)
    first, width = pair(step)
    xs.append([first, scale(first)])
    table[step % 4] = add(first)
    queue.append(first - 1)
for square in squares(4):
    kept = square
view = body.u[1:][::2]
flags.reverse()
big = factorial(6)
doubled = body.twice
a, (b, *rest) = 0.125, body.u
point = collections.namedtuple('Point', 'x y')(other, y=small)
best = max(heavy, 0.5)
drawn = random.random()
outer = os.getpid() * 0.5
whole = np.array([2.75]).astype(int)
waiting = heavy * 4 + pair(heavy)[0]
"""
MADE_BY = {
    "body.mass": ("sqrt", "heavy = math.sqrt(7.0)", 1),
    "body.count": ("add", "small = 1 + 2", 1),
    "other": ("sub", "other = 5 - 2", 1),
    "body.u[3]": ("mul", "self.u[step % 5] = self.mass * step", 9),
    "view[0]": ("mul", "self.u[step % 5] = self.mass * step", 12),
    "xs[2][0]": ("add", "return x + 0.5, len(str(x)) + 1", 3),
    "width": ("add", "return x + 0.5, len(str(x)) + 1", 12),
    "xs[-3][1]": ("mul", "xs.append([first, scale(first)])", 10),
    "table[1]": ("add", "total = total + x", 10),
    "queue[0]": ("sub", "queue.append(first - 1)", 10),
    "step": ("for", "for step in range(12):", 12),
    "kept": ("mul", "yield i * 1.25", 4),
    "big": ("mul", "return n * factorial(n - 1)", 1),
    "doubled": ("mul", "return self.mass * 2", 1),
    "a": ("const", "a, (b, *rest) = 0.125, body.u", 1),
    "b": ("mul", "self.u[step % 5] = self.mass * step", 11),
    "point.x": ("sub", "other = 5 - 2", 1),
    "point.y": ("add", "small = 1 + 2", 1),
    "best": ("sqrt", "heavy = math.sqrt(7.0)", 1),
    "drawn": ("draw", "drawn = random.random()", 1),
    "whole[0]": ("cast", "whole = np.array([2.75]).astype(int)", 1),
}


@pytest.mark.parametrize("every", [pytest.param(3, marks=pytest.mark.slow), 10_000])
def test_a_number_is_followed_through_the_language(tmp_path, every):
    with asking(tmp_path, LANGUAGE, every) as asker:
        steps = {text: asker.step(text) for text in MADE_BY}
        found = {k: (x.op, *asker.where(x)) if x.visit else x.note for k, x in steps.items()}
        assert found == MADE_BY
        chain = list(asker.origins.chain(asker.element("outer")))
        assert [each.kind for each in chain] == ["op", "outside"]
        assert "os" in chain[1].note
        inner = asker.origins.step(next(x for x in steps["big"].operands if x.value == 180))
        assert asker.where(inner) == ("return n * factorial(n - 1)", 2)
        # Both are 3, which is one object. After `reverse`, nothing tells which is which.
        assert asker.step("flags[0]").kind == "unknown"


@pytest.mark.slow
def test_a_tape_that_has_to_begin_again_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(reels, "MOST_BYTES", 20_000)
    with asking(tmp_path, LANGUAGE, 10_000) as asker:
        steps = {text: asker.step(text) for text in ("body.u[3]", "xs[2][0]", "table[1]", "big")}
        assert {k: (x.op, *asker.where(x)) for k, x in steps.items()}.items() <= MADE_BY.items()
        inner = [asker.origins.step(each) for each in asker.step("waiting").operands]
        assert sorted(each.text for each in inner) == ["heavy * 4", "x + 0.5"]


@pytest.mark.parametrize("every", [pytest.param(2, marks=pytest.mark.slow), 10_000])
def test_what_a_library_or_a_generator_wrote_is_not_put_down_to_the_arrays_maker(tmp_path, every):
    source = """
        import io, statistics
        import numpy as np
        rng = np.random.default_rng(0)
        filled, drawn, mixed = np.ones(3) * 2, np.ones(3) * 3, np.arange(3.0) * 4
        io.BytesIO(np.arange(3.0).tobytes()).readinto(filled)
        rng.random(out=drawn)
        rng.shuffle(mixed)
        middle = statistics.fmean([drawn[0], 5.0])
        for number in np.loadtxt(io.StringIO("1.5 2.5")):
            last = number
    """
    with asking(tmp_path, source, every) as asker:
        steps = [asker.step(x) for x in ("filled[1]", "drawn[1]", "mixed[1]", "middle", "last")]
    found = [(each.kind, each.visit.line) for each in steps]
    assert found == [("outside", 5), ("draw", 6), ("draw", 7), ("outside", 8), ("outside", 9)]


def _random_program(chance):
    """Return statements, each with a twin that moves or makes labels in place of numbers."""
    keys = ["[:4]", "[2:]", "[4:0:-1]", "[[5, 0, 3, 1]]", ".reshape(2, 3)[:, 1:].T.ravel()"]
    for _ in range(8):
        x, y, z = chance.choices("pqr", k=3)
        to, one, two = chance.choice(keys[:4]), *chance.choices(keys, k=2)
        guard = chance.choice(["", "", f"if trip % 7 == {chance.randrange(7)}: "])
        forms = [
            (f"{x}{to} = {y}{one} * 0.5 + {z}{two} * 0.25", f"{x}{to} = HERE"),
            (f"{x}{to} += 0.3", f"{x}{to} = HERE"),
            (f"{x}[trip % 6] = {y}[2] + 0.7", f"{x}[trip % 6] = HERE"),
            (f"{x}[trip * 5 % 6] = 0.0", f"{x}[trip * 5 % 6] = HERE"),
            (f"np.cos({y}[:2], out={x}[4:])", f"{x}[4:] = HERE"),
            *[(f"{x}{to} = {y}{one}.copy()",) * 2, (f"{x} = np.roll({y}, 1)",) * 2],
            *[(f"{x}, {y} = {y}, {x}",) * 2, (f"{x} = {y}[::-1]",) * 2],
        ]
        yield tuple(guard + each for each in chance.choice(forms))


def _check_program(folder, seed):
    statements, trips = list(_random_program(random.Random(seed))), 20
    head = ["import numpy as np", *(f"{x} = np.sin(np.arange(6) + {ord(x)})" for x in "pqr")]
    loop = [f"for trip in range({trips}):", *(f"    {each}" for each, _ in statements)]
    labels = {x: np.full(6, 1000 * line + 1) for line, x in enumerate("pqr", 2)} | {"np": np}
    for trip, (line, (_, twin)) in itertools.product(range(trips), enumerate(statements, 6)):
        exec(twin, labels.update(trip=trip, HERE=1000 * line + trip + 1) or labels)
    with asking(folder, source := "\n".join(head + loop), every=30) as asker:
        for name, at in itertools.product("pqr", range(6)):
            step = asker.step(f"{name}[{at}]")
            assert step.visit, (step, source)
            found = step.visit.line, step.visit.number
            assert found == divmod(labels[name][at], 1000), f"{name}[{at}] of\n{source}"
            if step.op == "add":
                assert sum(each.value for each in step.operands) == step.value


@pytest.mark.parametrize(
    "seed",
    [2, *(pytest.param(each, marks=pytest.mark.slow) for each in (0, 1, 11, 17, 19, 23, 25))],
)
def test_random_programs_give_the_visit_that_computed_each_element(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(Snapshots, "wait", 0)  # The shortest tapes, and not by the clock.
    _check_program(tmp_path, seed)


@pytest.fixture
def taped(monkeypatch):
    """The visits of each tape that is made."""
    taped, record = [], reels.Reels._record

    def counting(self, *args):
        reel = record(self, *args)
        taped.append(reel.stretch.last - reel.stretch.first)
        return reel

    monkeypatch.setattr(reels.Reels, "_record", counting)
    monkeypatch.setattr(searching, "THOROUGH_BYTES", 0)
    return taped


def test_a_value_from_before_a_long_loop_needs_few_of_its_visits_taped(tmp_path, taped):
    source = """
        import numpy as np
        def run():
            rate = 1 / 3
            u = np.zeros(8)
            u[0] = 2.0 * 4
            for step in range(600):
                new = u.copy()
                new[1:] = u[1:] + rate * (u[:-1] - u[1:])
                u = new
            return u
        result = run()
    """
    with asking(tmp_path, source, every=20) as asker:
        asker.timeline.snapshots.is_on = False  # They would cut the tapes by the clock.
        asker.go("return u")
        rate, edge = asker.step("rate"), asker.step("u[0]")
        assert (asker.where(rate), rate.note) == (("rate = 1 / 3", 1), "")
        assert (asker.where(edge), edge.through) == (("u[0] = 2.0 * 4", 1), ("copy",))
        assert "at each checkpoint since" in edge.note
        assert sum(taped) < asker.timeline.end / 4


def test_a_plain_number_is_watched_past_stores_to_other_places(tmp_path, taped):
    source = """
        import numpy as np
        u, flags = np.zeros((4, 5)), [0] * 5
        for step in range(400):
            u[1 + step % 3, step % 5] = step % 2
            flags[1 + step % 4] = step % 2
            u[0, 0 if step == 250 else 1] = 0
            flags[0 if step == 150 else 1] = 0
    """
    with asking(tmp_path, source, every=20) as asker:
        asker.timeline.snapshots.is_on = False  # They would cut the tapes by the clock.
        found = [asker.step(each).visit for each in ("u[0, 4]", "u[0, 0]", "flags[0]")]
        assert [(each.line, each.number) for each in found] == [(2, 1), (6, 251), (7, 151)]
        assert sum(taped) < asker.timeline.end / 2


def test_an_operand_has_the_value_that_it_had_then(tmp_path):
    source = """
        import numpy as np
        u = np.arange(6.0)
        u[1:] += u[:-1]
        v = u * 2
        u[:] = -1
    """
    with asking(tmp_path, source, 10_000) as asker:
        doubled = asker.line("v[3]")
        summed = asker.origins.step(doubled.inputs[0])
    assert [(each.label, each.value) for each in doubled.inputs] == [("u[3]", 5)]
    assert [(each.label, each.value) for each in summed.operands] == [("u[3]", 3), ("u[2]", 2)]
    assert summed.place[:2] == ("u", (3,))


def test_the_first_nan_of_a_visit_is_the_one_that_its_op_made(tmp_path):
    source = """
        import numpy as np
        old = np.array([np.nan, 1.0, 2.0, 3.0])
        p = np.array([1.0, 4.0, -9.0, 1.0])
        c = old * 2 + np.sqrt(p + old)
    """
    with asking(tmp_path, source) as asker:
        assert asker.origins.first_nan(asker.cursor.time) is None
        asker.go("c = old * 2 + np.sqrt(p + old)")
        chain = list(asker.origins.chain(asker.origins.first_nan(asker.cursor.time)))
    assert [(each.op, each.at) for each in chain] == [("sqrt", (2,)), ("add", (2,)), ("const", ())]
    assert [each.value for each in chain[1:]] == [-7, -9]


def test_what_is_not_one_number_is_refused(tmp_path):
    refusals = {
        "u": r"u is f64\[2,3\]: name one element, as in u\[0, 0\]",
        "u[2, 0]": "index 2 is out of bounds",
        "name": "name is 'x', which is not a number",
        "missing": "'missing' is not defined",
        "u[": "not a Python expression",
        "[x for x in u][0][0]": "no lambda, comprehension",
    }
    with asking(tmp_path, "import numpy as np\nu, name = np.ones((2, 3)), 'x'") as asker:
        for text, words in refusals.items():
            with pytest.raises(QueryError, match=words):
                asker.element(text)
