"""A function or a loop that is handed to compiled code leaves all as plain Python would."""

import pytest

from monitored import check_monitored, compiled_regions, make_compiling_free, run_monitored

LOOP, IN_MAIN = "<module>, loop at line", "main, loop at line"
CASES = {
    "module loop": (
        f"{LOOP} 3",
        """
        x, total = np.arange(50.0), 0
        for step in range(3, 200, 2):
            y = x * 0.5 + step
            total += y[3]
            x = y - 1
        """,
    ),
    "module while": (
        f"{LOOP} 3",
        """
        x, t = np.ones(20), 0
        while t < 30:
            x += t
            t += 0.25
        else:
            print("ran out", t)
        """,
    ),
    "variables after the loop": (
        f"{IN_MAIN} 4",
        """
        def main(n):
            x, dead = np.ones(9), 0
            for i in range(n):
                dead = x * 2
                last = dead + i
                x = last / 3
            return i, last, x
        result = main(100)
        """,
    ),
    "a variable that only a late trip binds": (
        f"{IN_MAIN} 4",
        """
        def main(n):
            x = np.ones(9)
            for i in range(n):
                x = x + 1
                if x[0] == 70:
                    found = i
                if x[0] == -1:
                    never = i
            print(found)
            print(never)
        main(100)
        """,
    ),
    "break skips else": (
        f"{IN_MAIN} 4",
        """
        def main(limit):
            x = np.ones(9)
            for i in range(100):
                x = x + 1
                if x[0] > limit:
                    break
            else:
                print("never found", limit)
            return i
        result = main(60), main(1000), main(30)
        """,
    ),
    "return from the loop": (
        f"{IN_MAIN} 5",
        """
        def main():
            x = np.ones(9)
            try:
                while True:
                    x = x * 1.5
                    if x.sum() > 1e30:
                        return x, "done"
            finally:
                print("finally", x[0])
        result = main()
        """,
    ),
    "an error reaches the frame's handler with the variables": (
        f"{IN_MAIN} 5",
        """
        def main():
            x, total = np.arange(80.0), 0.0
            try:
                for i in range(200):
                    total += (x * 2)[i]
            except IndexError as error:
                print(error, i, total)
                raise
        main()
        """,
    ),
    "a traceback through a compiled function": (
        "pick",
        """
        def pick(x, i):
            return (x * 2 + 1)[i] * 3
        x = np.arange(80.0)
        values = list(map(pick, [x] * 200, range(200)))
        """,
    ),
    "StopIteration in the body": (
        f"{LOOP} 3",
        """
        x, items = np.ones(5000), iter(range(50))
        for i in range(100):
            x = x * 0.5 + x / 3 + next(items)
        """,
    ),
    "a warning": (
        f"{LOOP} 3",
        """
        x = np.full(8, 1e250)
        for i in range(100):
            x = x * 10
            y = x - x
        """,
    ),
    "every kind of parameter": (
        "scale",
        """
        def scale(x, /, by=2.0, *more, shift=1.0, **rest):
            "Its docstring stays."
            return x * by + shift + len(more) + len(rest)
        x = np.ones(6)
        values = [scale(x, 3.0, 1, shift=2.0, other=0) for _ in range(30)] + [scale(x)]
        print(scale.__doc__, scale.__code__.co_varnames)
        """,
    ),
    "closures": (
        "make.<locals>.add",
        """
        def make(start):
            total = np.full(4, start)
            def add(x):
                nonlocal total
                total = total + x * 2
                return total
            return add
        adders = make(1.0), make(5.0)
        values = [adders[i % 2](np.ones(4)) for i in range(40)]
        """,
    ),
    "a loop that shares cells": (
        f"{IN_MAIN} 5",
        """
        def main():
            x, gain = np.ones(7), 0.5
            peek = lambda: x * gain
            for i in range(90):
                x = peek() + i
            gain = 2.0
            return peek()
        result = main()
        """,
    ),
    "a method with private attributes": (
        "Model.fit, loop at line 7",
        """
        class Model:
            def __init__(self):
                self.__weights = np.zeros(5)
            def fit(self, rows):
                self.seen = 0
                for number, (row, label) in enumerate(zip(rows, range(999)), 1):
                    self.__weights += row * label
                    self.seen = number
                return self.__weights, self.seen
        result = Model().fit(np.arange(600.0).reshape(120, 5))
        """,
    ),
    "a loop inside a generator": (
        "states, loop at line 4",
        """
        def states(x):
            for _ in range(3):
                for i in range(200):
                    x = x * 0.5 + i
                yield x, i
        result = list(states(np.ones(4)))
        """,
    ),
    "an iterator that the program also holds": (
        f"{LOOP} 3",
        """
        x, items = np.ones(5000), iter(list(range(100)))
        for i in items:
            x = x * 0.5 + x / 3 + i
            if i == 60:
                break
        rest = list(items)
        """,
    ),
    "a callee that reads its caller's variables": (
        f"{IN_MAIN} 7",
        """
        import sys
        def peek(name):
            return sys._getframe(1).f_locals["".join(name)]
        def main():
            x = np.ones(4)
            for i in range(100):
                hidden = x + i
                x = x * 0.5
            return peek(reversed("neddih"))
        result = main()
        """,
    ),
    "a row that only a comprehension shares": (
        f"{IN_MAIN} 4",
        """
        def main(rows):
            total = 0.0
            for row in rows:
                total += sum([row[k] * k for k in (0, 1)])
            return total
        result = main(np.arange(300.0).reshape(100, 3))
        """,
    ),
    "a variable that an outer loop sets first": (
        f"{IN_MAIN} 7",
        """
        def main():
            x = np.ones(3)
            for outer in "abc":
                last = 0
                print(outer)
                for i in range(300):
                    last = x * i
                    x = x + 1
                print(last)
        main()
        """,
    ),
    "a zip of an iterator that the program holds": (
        f"{LOOP} 3",
        """
        x, items = np.ones(5000), iter(list(range(100)))
        for i, j in zip(items, range(60)):
            x = x * 0.5 + x / 3 + i * j
        rest = list(items)
        """,
    ),
    "a global that a function's loop assigns": (
        f"{IN_MAIN} 5",
        """
        state = np.ones(4)
        def main():
            global state
            for i in range(100):
                state = state * 0.5 + i
        main()
        """,
    ),
    "a value that passes from one run of a loop to the next": (
        f"{IN_MAIN} 6",
        """
        def main():
            x, results = np.ones(4), []
            for outer in "abc":
                print(outer)
                for i in range(300):
                    x = x + (carried if i or outer != "a" else x) * 0.001
                    carried = x * 0.5
            return x
        result = main()
        """,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_handing_over_changes_nothing(name, monkeypatch):
    make_compiling_free(monkeypatch)
    region, source = CASES[name]
    assert region in compiled_regions(check_monitored(source))


PLAIN = {
    "an iterator with effects": """
        class Batches:
            def __iter__(self):
                print("starts")
                self.left = 40
                return self
            def __next__(self):
                self.left -= 1
                if self.left < 0:
                    print("ends")
                    raise StopIteration
                return self.left
        for _ in range(20):
            for last in Batches():
                pass
        """,
    "a generator is closed at break": """
        def numbers():
            try:
                yield from range(100)
            finally:
                print("closed")
        for i in numbers():
            if i == 50:
                break
        print("after")
        """,
    "an object is finalized when it is dropped": """
        class Noisy:
            def __del__(self):
                print("gone")
        def main():
            held = Noisy()
            for i in range(5):
                text = str(i)
            del held
            print("after")
            for item in map(lambda _: Noisy(), range(3)):
                del item
                print("dropped")
        main()
        """,
    "a list that grows": """
        items = [1]
        for each in items:
            if each < 500:
                items.append(len(str(each)) + each)
        """,
    "not iterable": """
        def main():
            for i in 5:
                pass
        try:
            main()
        except TypeError as error:
            print(error)
        """,
    "a loop's else leaves the outer loop": """
        for i in "abc":
            for j in "xy":
                print(i, j)
            else:
                break
        else:
            print("never")
        """,
    "a loop in a class, and locals()": """
        class Table:
            for i in range(30):
                last = i
        def names(a):
            for i in range(30):
                b = i
            return sorted(locals())
        result = Table.last, names(1), sorted(vars(Table))
        """,
}


@pytest.mark.parametrize("name", PLAIN)
def test_counting_changes_nothing(name):
    watcher = check_monitored(PLAIN[name])
    assert watcher.promoter is None
    assert any(x.count or x.entries for x in watcher.regions) or "locals" in name


def test_a_fault_of_the_monitors_leaves_the_region_plain(monkeypatch):
    monkeypatch.setattr("pijit.auto.estimates.Reader.read", lambda *_: 1 / 0)
    source = "total = 0\nfor i in range(50):\n    total += i"
    assert "ZeroDivisionError" in run_monitored(source)[0].error
    monkeypatch.delenv("PIJIT_STRICT")
    (loop,) = check_monitored(source).regions
    assert "internal error" in loop.refusal


@pytest.mark.parametrize(("start", "fits"), [("np.float64(0)", True), ("0", False)])
def test_a_loop_that_comes_again_is_entered_at_its_first_trip_if_that_fits(
    start, fits, monkeypatch
):
    make_compiling_free(monkeypatch)
    source = f"""
    def walk(x):
        total = {start}
        for i in range(50):
            last = x[i % 3]
            total = total + last
        yield total
    ends = [next(walk(np.arange(3.0) + n)) for n in range(30)]
    """
    loop = next(each for each in check_monitored(source).regions if each.is_loop)
    assert loop.compiled_runs == 30
    assert loop.count in (range(1, 5) if fits else range(30, 35)), "the trips that ran plain"


@pytest.mark.parametrize("every", [299, 100])
def test_an_arm_that_seldom_exits_is_not_compiled(every, monkeypatch):
    make_compiling_free(monkeypatch)
    watcher = check_monitored(f"""
    def main(x):
        for i in range(300):
            x = x * 0.5 + i
            if i % {every} == {every - 1}:
                print(x[0])
                print(x.sum())
                print(x.max())
    main(np.ones(5))
    """)
    (loop,) = watcher.promoter._loops.values()
    assert loop.compiler.stats.graphs and not loop.compiler.stats.breaks
    assert loop.compiler.stats.exits == 300 // every


def test_a_loop_with_no_local_variables_is_handed_back_after_a_plain_arm(monkeypatch):
    make_compiling_free(monkeypatch)
    watcher = check_monitored("""
    x = np.ones(5)
    for i in range(300):
        x = x * 0.5 + i
        if i % 100 == 99:
            print(x[0])
            print(x.sum())
    """)
    (loop,) = watcher.promoter._loops.values()
    assert not loop.code.co_nlocals
    assert loop.compiler.stats.exits == 3  # Each time, the loop went on compiled.
    assert all(each.capture.stop is None for each in loop.compiler.entries)  # No arm was compiled.
