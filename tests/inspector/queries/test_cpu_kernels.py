"""What a trace says of each CPU kernel, as a query, as text and JSON, and on the screen."""

import json
import re

import pytest

import pijit
from inspector_support import FROZEN, LARGE, SMALL, drive, inspect, line_of, write
from pijit.native.llvm import compiler, places
from pijit.trace.events import Load
from pijit_inspector.queries.backend import dumps
from pijit_inspector.queries.model import cpu_facts, cpu_kernels
from pijit_inspector.queries.store.trace import QueryError, Trace

PROGRAM = """
import numpy as np

def work(x, rows, n):
    a = x + 1.5
    b = np.sqrt(a)
    total = np.cumsum(x)
    halves = rows[:n, ::2] * 3
    for i in range(1, 5000):
        x[i] = x[i - 1] / 7
    ordered = np.sort(b)
    return ordered, total, halves, np.unique(b)
"""
is_x86 = "x86" in compiler._host().triple


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The trace of two calls, whose ``n`` is a symbol, and the graph's native function."""
    path, scope = write(tmp_path_factory.mktemp("cpu") / "work.py", PROGRAM), {}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    jitted, np = pijit.jit(scope["work"], dynamic=True), scope["np"]
    with pijit.record(out := path.with_suffix(".pijit")):
        for _ in range(2):
            jitted(np.ones(100_000), np.ones((400, 200)), 300)
    return out, jitted._dispatcher.compiler.entries[0].graph.native


@pytest.fixture
def trace(recorded):
    with Trace(recorded[0]) as opened:
        yield opened


def kernel_at(trace, words):
    line = 0, line_of(trace, words)
    return next(each for each in cpu_kernels.kernels_of(trace, 0) if line in each.lines)


def facts_at(trace, words):
    return {each.topic: each.text for each in cpu_facts.facts(kernel_at(trace, words))}


@pytest.mark.skipif(not is_x86, reason="it names x86's instructions")
@pytest.mark.parametrize(
    ("words", "instruction"),
    [("1.5", "addp"), ("sqrt", "sqrtp"), ("* 3", "mulp"), ("/ 7", "divsd"), ("cumsum", "addsd")],
)
def test_an_instruction_leads_to_the_line_that_asked_for_it(trace, words, instruction):
    own = [x for x in kernel_at(trace, words).instructions if instruction in x.text]
    assert own and {x.lines for x in own} == {((0, line_of(trace, words)),)}
    listed = [x for x in dumps.listing(trace, 0, "assembly") if x.text == own[0].text]
    assert any(x.steps == own[0].steps for x in listed)


def test_locations_change_no_instruction(recorded):
    native = recorded[1]
    for text, *options in (native._library._code._source, (native._kernels.text, False, 2)):
        listings = []
        for each in (text, places.with_locations(text)):
            with compiler._module(each, *options) as module:
                listing = str(compiler._machine(options[1], -1).emit_assembly(module))
            listings.append(list(filter(places.is_instruction, listing.splitlines())))
        assert ".loc" in listing and len(listings[0]) > 50 and listings[0] == listings[1]


def test_each_kernel_says_why_it_lacks_vectors_or_threads(trace):
    assert facts_at(trace, "sqrt")["Vectors"].startswith("Yes. ")
    assert "2 apart in memory" in facts_at(trace, "* 3")["Vectors"]
    scan, loop = facts_at(trace, "cumsum"), facts_at(trace, "/ 7")
    assert scan["Vectors"] == scan["Threads"] == "No: each running total needs the one before it."
    assert "LLVM did not join trips" in loop["Vectors"] and "one after another" in loop["Threads"]
    assert "NumPy runs it" in facts_at(trace, "np.unique")["Code"]
    assert "no Python in between" in facts_at(trace, "np.sort")["Code"]
    assert facts_at(trace, "* 3")["Threads"].startswith("No: ")


@pytest.mark.parametrize(
    ("also", "why"),
    [
        ("None", "No: it is too small"),
        ("w.max()", "No: its reduce_max to one number needs all the elements, so it is one task, "),
    ],
)
def test_a_softmax_is_one_task_for_its_size_or_for_a_total_that_follows(tmp_path, also, why):
    source = f"""
    import numpy as np
    def softmax(x):
        e = np.exp(x - x.max(1, keepdims=True))
        w = e / e.sum(1, keepdims=True)
        return w, {also}
    """
    path, scope = write(tmp_path / "softmax.py", source), {}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    with pijit.record(out := path.with_suffix(".pijit")):
        pijit.jit(scope["softmax"])(scope["np"].ones((32, 32)))
    with Trace(out) as trace:
        assert facts_at(trace, "np.exp")["Threads"].startswith(why)


@pytest.mark.parametrize(("side", "is_alone"), [(100, True), (10, False)])
def test_a_modest_kernel_is_not_shared_between_calls_that_wake_blas(tmp_path, side, is_alone):
    source = """
    import numpy as np
    def relax(a, x):
        for _ in range(20):
            a = np.linalg.inv(a)
            x = np.tanh(x + a[0, 0])
        return x
    """
    path, scope = write(tmp_path / "relax.py", source), {}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    given = 2 * scope["np"].eye(side), scope["np"].ones(60_000)
    with pijit.record(out := path.with_suffix(".pijit")):
        assert pijit.jit(scope["relax"])(*given) == pytest.approx(scope["relax"](*given))
    with Trace(out) as trace:
        assert ("matrix library" in facts_at(trace, "np.tanh")["Threads"]) == is_alone
        assert not is_alone or kernel_at(trace, "np.tanh").timing.threads == 1


def test_the_work_is_counted_from_the_calls_own_sizes(trace):
    fused, halves, loop = (kernel_at(trace, x).timing.load for x in ("sqrt", "* 3", "/ 7"))
    assert (fused.runs, fused.bytes, fused.operations) == (1, 2 * 800_000, 5 * 100_000)
    assert (halves.bytes, halves.operations) == (300 * 100 * (16 + 8), 300 * 100)
    assert (loop.bytes, loop.operations) == (2 * 8 * 4999, 3 * 4999)
    assert fused.most_bytes > 0 and fused.most_operations > 0 and fused.tested_bytes == 1 << 20


def test_a_share_is_of_the_limit_of_one_core():
    load = Load(4, 2_000_000, False, "", 1e6, 3e6, most_bytes=8e9, most_operations=60e9)
    assert cpu_facts.shares(load) == pytest.approx((0.25, 0.1))
    assert cpu_facts.shares(Load(4, 2_000_000, False, "its size depends on the data")) is None


def test_the_text_and_the_json_agree(trace):
    text = "\n".join(dumps.dump_lines(trace, "cpu_kernels", None))
    done = inspect("dump", trace.path, "--stage", "cpu_kernels", "--format", "json")
    kernels = json.loads(done.stdout)["graphs"][0]["data"]["kernels"]
    assert all(fact in text for each in kernels for fact in each["facts"].values())
    assert all(x["text"] in text for each in kernels for x in each["instructions"])
    shares = [each["measured"]["share_of_task_time"] for each in kernels if each["measured"]]
    assert sum(shares) == pytest.approx(1) and shares == sorted(shares, reverse=True)


def test_an_earlier_trace_says_what_it_lacks():
    with Trace(FROZEN) as old, pytest.raises(QueryError, match="earlier pijit"):
        dumps.dump_lines(old, "cpu_kernels", None)

    async def journey(user):
        await user.press("K")
        assert "record it again" in user.reads("kernels")

    drive(FROZEN, SMALL, journey)


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_a_line_and_its_instructions_select_each_other(recorded, size):
    async def journey(user):
        await user.press("K")
        assert "of the time of the graph's tasks" in user.reads("facts")
        await user.press("g" if size == SMALL else "")
        await user.go_to_line("sqrt")
        code, source = user.pane("assembly"), user.pane("source")
        root, add = (line_of(user.trace, words) for words in ("sqrt", "1.5"))
        rows = [code.row(n) for n in range(code.count)]
        assert {x.margin.text.strip() for x in rows if x.lit} == {str(root)}
        assert re.search(rf"▶┃ *{root} ", user.cursor("assembly"))
        tints = {x.margin.text.strip(): x.tint for x in rows}
        assert tints[str(root)] == source.row(root - 1).tint != tints[str(add)] != ""
        code.move_to(next(n for n, x in enumerate(rows) if x.margin.text.strip() == str(add)))
        await user.settle()
        assert "x + 1.5" in user.cursor("source")
        await user.go_to_line("/ 7")
        assert "Assembly · loop" in user.sees("assembly")

    drive(recorded[0], size, journey)
