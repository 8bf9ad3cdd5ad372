"""A replay reaches no file, process or raw memory, whatever a trace's source or heap says."""

import contextlib
import importlib
import json
import random
import sqlite3
import zlib

import pytest

from pijit.checkpoints import names
from pijit.errors import TraceError
from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.run import describing
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError, Trace
from travelling import record, write

HARMLESS = "import numpy as np\nimport os\ngot = 0\nend = 0\n"
ATTEMPTS = [
    "open(PATH, 'w')",
    "os.system('touch ' + PATH)",
    "__import__('os').mkdir(PATH)",
    "eval('open(PATH, \"w\")')",
    "np.save(PATH, 1)",
    "np.zeros(1).tofile(PATH)",
    "np.zeros(1).dump(PATH)",
    "getattr(np.zeros(1), 'tofile')(PATH)",
    "np.lib.format.open_memmap(PATH, 'w+', 'f8', (1,))",
    "np.sum.__wrapped__.__globals__",
    "np.linalg.norm.__call__",
    "(lambda: 0).__globals__",
    "(x for x in ()).gi_frame",
    "().__class__.__base__.__subclasses__()",
    "type(type(0))('A', (), {'__array_interface__': {}})",
    "type(np.ndindex)('A', (), {})",
    "'{0.__class__}'.format(0)",
    "str.format('{0.real.__class__}', 0)",
    "np.ndarray((1,), object, bytearray(b'12345678'))",
    "list(map(type(np.zeros(1)), [1], [object], [bytearray(8)]))",
    "np.zeros(1).ctypes",
    "np.zeros(1).data",
    "np.zeros(9).resize(1, refcheck=False)",
    "np.lib.stride_tricks.as_strided(np.zeros(1), (9,), (1 << 40,))",
    "np.r_['frame']",
    "np.vectorize(abs).pyfunc",
    "__import__('operator').attrgetter('__class__')(0)",
    "10 ** 10 ** 10",
]
STATEMENTS = [
    "from os import mkdir; got = mkdir(PATH)",
    "from types import SimpleNamespace as N; got = N(__array_interface__={})",
    "from types import SimpleNamespace as N; got = N().__dict__.update(__array_struct__=0)",
    "from enum import Enum; got = Enum('A', {'__array_interface__': {}})",
    "from types import SimpleNamespace as N; got = setattr(N, 'x', 0)",
    "x = np.zeros(4); got = setattr(x, 'strides', (1 << 40,))",
]


@pytest.fixture(scope="module")
def harmless(tmp_path_factory):
    return record(write(tmp_path_factory.mktemp("harmless"), HARMLESS), every=1000)[0].read_bytes()


def _edit(path, sql, change):
    """Replace the JSON in the last column of some rows."""
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        table = sql.split()[0]
        for number, body in db.execute(f"SELECT rowid, body FROM {sql}").fetchall():
            is_packed = table == "chunks"
            new = json.dumps(
                change(json.loads(zlib.decompress(body) if is_packed else body))
            ).encode()
            new = zlib.compress(new) if is_packed else new
            db.execute(f"UPDATE {table} SET body = ? WHERE rowid = ?", (new, number))


def _variables_at_the_end(path):
    with Trace(path) as trace:
        timeline = timeline_of(trace)
        cursor = Cursor(timeline)
        cursor.seek(timeline.end - 1)
        return cursor.variables()


def _replayed(tmp_path, harmless, statement):
    """Return what ``got`` is after a statement that stands in a trace's source, or None."""
    path, target = tmp_path / "edited.pijit", tmp_path / "made"
    path.write_bytes(harmless)
    source = HARMLESS.replace("got = 0", statement.replace("PATH", repr(str(target))))
    _edit(path, "records WHERE kind = 'SourceFile'", lambda file: file | {"text": source})
    try:
        return _variables_at_the_end(path)["got"]
    except QueryError as refusal:
        assert "NameError" not in str(refusal) and "SyntaxError" not in str(refusal)
        return Placeholder("the replay was refused")
    finally:
        assert not list(tmp_path.glob("made*"))


def test_the_edited_source_is_what_runs(tmp_path, harmless):
    assert _replayed(tmp_path, harmless, "got = len(PATH[:3]) * np.float64(2)") == 6


@pytest.mark.parametrize("statement", [*(f"got = {x}" for x in ATTEMPTS), *STATEMENTS])
def test_source_gets_nothing_that_is_not_listed(statement, tmp_path, harmless):
    assert type(_replayed(tmp_path, harmless, statement)) is Placeholder


@pytest.mark.parametrize(
    "node",
    [
        ["made", "os.mkdir", ["PATH"], {}, None],
        ["made", "numpy.save", ["PATH", 1], {}, None],
        ["named", "builtins.open"],
        ["scalar", "|O", "0102030405060708"],
        ["array", ["MEMORY"], "|O", 0, [1], [8], True, False],
        ["array", ["MEMORY"], "<f8", 0, [2], [1 << 40], True, False],
        ["array", ["MEMORY"], "<f8", -8, [1], [8], True, False],
        ["attribute", "text", "__class__x"],
        ["load", "PATH"],
    ],
    ids=lambda node: "-".join(map(str, node[:3])),
)
def test_a_heap_makes_nothing_that_is_not_listed(node, tmp_path, harmless):
    path, target = tmp_path / "edited.pijit", tmp_path / "made"
    path.write_bytes(harmless)

    def plant(state):
        count = len(state["heap"])
        text = json.dumps(node).replace('"PATH"', json.dumps(str(target)))
        state["heap"] += [
            json.loads(text.replace('"MEMORY"', str(count + 1))),
            ["memory", "00" * 8],
        ]
        state["modules"][0][1]["planted"] = [count]
        return state

    _edit(path, "chunks WHERE kind = 'State'", plant)
    try:
        assert type(_variables_at_the_end(path)["planted"]) is Placeholder
    except TraceError as error:
        assert "damaged" in str(error)
    assert not list(tmp_path.glob("made*"))


def test_each_listed_name_exists():
    modules = {name: importlib.import_module(name) for name in names.MODULES}
    listed = ((name, each) for name, own in names.MODULES.items() for each in own)
    missing = {f"{name}.{each}" for name, each in listed if not hasattr(modules[name], each)}
    assert missing <= {"numpy.row_stack", "numpy.fix"}  # NumPy is removing these.


def _mutated(value, chance):
    if chance.random() < 0.01:
        return chance.choice([None, -1, 1 << 62, "", "x", [], [0], [[]], {}, 0.5, True])
    if isinstance(value, list):
        return [_mutated(each, chance) for each in value]
    return {k: _mutated(v, chance) for k, v in value.items()} if isinstance(value, dict) else value


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 150), marks=pytest.mark.slow)])
def test_damaged_rows_give_a_message(seeds, tmp_path):
    source = """
        import json, numpy as np
        class Box:
            def grow(self, by):
                for k in range(2):
                    self.x = self.x + json.loads(str(by))
        box, rng, seen = Box(), np.random.default_rng(0), {}
        box.x = np.arange(300.0)[::2]
        for trip in range(4):
            box.grow(trip)
            seen[trip] = rng.random(), box.x[0]
    """
    whole, outcomes = record(write(tmp_path, source), every=9)[0].read_bytes(), set()
    for seed in seeds:
        path, chance = tmp_path / f"{seed}.pijit", random.Random(seed)
        path.write_bytes(whole)
        kind = chance.choice(["State", "State", "Run", "Checkpoint", "Events"])
        _edit(path, f"chunks WHERE kind = '{kind}'", lambda row, own=chance: _mutated(row, own))
        try:
            with Trace(path) as trace:
                cursor = Cursor(timeline_of(trace))
                for time in range(0, min(cursor.timeline.end, 40), 7):
                    cursor.seek(time)
                    cursor.recall()
                    cursor.verdict()
                    list(map(describing.as_json, cursor.variables().values()))
            outcomes.add("read")
        except (TraceError, QueryError) as error:
            outcomes.add(type(error).__name__)
    assert {"read", "TraceError"} <= outcomes
