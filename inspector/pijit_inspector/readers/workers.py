"""Merges the traces of one run's processes into one trace.

Each worker keeps its own functions, calls and compiles, under new ids. Equal source files and code
objects are stored once, so that a break or a line is the same one on every worker.
"""

import contextlib
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from pijit.errors import TraceError
from pijit.trace import events, format
from pijit.trace.reader import TraceReader
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.queries.store.wording import abridged, counted

_SHARED: tuple[type[events.Record], ...] = (events.SourceFile, events.Code, events.Scope)
_OWN: tuple[type[events.Record], ...] = (
    *(events.Function, events.Compile, events.Graph),
    *(
        events.Divergence,
        events.Exit,
        events.Fallback,
        events.Suspicion,
        events.Measurement,
        events.Values,
    ),
    *(events.Stack, events.Interval, events.Decision, events.FirstError, events.Visits),
)
_LINKS: dict[type, dict[str, type]] = {
    events.Span: {"file": events.SourceFile},
    events.Function: {"code": events.Code},
    events.Compile: {"function": events.Function, "code": events.Code, "graph": events.Graph},
    events.Miss: {"compile": events.Compile},
    events.Graph: {"compile": events.Compile},
    events.Divergence: {"function": events.Function},
    events.Exit: {"compile": events.Compile},
    events.Fallback: {"function": events.Function},
    events.Suspicion: {"function": events.Function},
    events.Measurement: {"graph": events.Graph},
    events.Values: {"graph": events.Graph},
    events.Visits: {"file": events.SourceFile},
    events.Stack: {"caller": events.Stack, "scope": events.Scope},
    events.Cost: {"stack": events.Stack, "compile": events.Compile},
    events.Work: {"compile": events.Compile},
}
"""The fields that hold a record's id."""
_ROWS_AT_ONCE = 64
_MOST_NAMED = 4


def _rows(reader: TraceReader, columns: str, table: str) -> Iterator[Sequence[Any]]:
    sql, last = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY 1 LIMIT ?", 0
    while rows := reader.database.query(sql, last, _ROWS_AT_ONCE):
        if rows[-1][0] <= last:
            raise reader.damaged("its rows are out of order")
        yield from (row[1:] for row in rows)
        last = rows[-1][0]


class _Ids:
    """One worker's ids, and what they become."""

    def __init__(self, reader: TraceReader) -> None:
        self.reader = reader
        self.new: dict[type, dict[int, int]] = {kind: {} for kind in (*_SHARED, *_OWN)}

    def moved(self, value: Any) -> Any:
        """Return a value with every id in it replaced by the new one."""
        if isinstance(value, list | tuple):
            return type(value)(map(self.moved, value))
        if not isinstance(value, msgspec.Struct):
            return value
        links, fields = _LINKS.get(type(value), {}), {}
        for name in value.__struct_fields__:
            old = getattr(value, name)
            if name in links and old is not None:
                fields[name] = self.new[links[name]][old]
            elif isinstance(old, list | tuple | msgspec.Struct):
                fields[name] = self.moved(old)
        return replace(value, **fields)

    def _chunks(self, kind: type, owner: int) -> Iterator[list[Any]]:
        place, count = 0, self.reader.length(kind, owner)
        while place < count:
            first, items = self.reader.chunk(kind, owner, place)
            yield items[place - first :]
            place = first + len(items)

    def calls(self) -> Iterator[list[events.Call]]:
        functions, compiles = self.new[events.Function], self.new[events.Compile]
        for chunk in self._chunks(events.Call, format.NO_OWNER):
            ran = {x: tuple(compiles[n] for n in x) for x in {call.compiles for call in chunk}}
            yield [
                replace(call, function=functions[call.function], compiles=ran[call.compiles])
                for call in chunk
            ]

    def steps(self, compile: int) -> Iterator[list[events.Step]]:
        codes = self.new[events.Code]
        for chunk in self._chunks(events.Step, compile):
            yield [
                replace(x, code=codes[x.code], callers=tuple((codes[n], at) for n, at in x.callers))
                for x in chunk
            ]

    @property
    def keeps_codes(self) -> bool:
        return all(old == new for old, new in self.new[events.Code].items())

    def copy_bulk(self, reader: TraceReader, out: sqlite3.Connection) -> None:
        """Copy the lists and blobs that hold no changed id as they are stored, with indexes."""
        owners = dict.fromkeys(("Task", "Profile", "Instance", "Life"), self.new[events.Graph])
        owners["Step"] = self.new[events.Compile] if self.keeps_codes else {}
        chunks = (
            (kind, new, *rest)
            for kind, owner, *rest in _rows(reader, "kind, owner, first, count, body", "chunks")
            if (new := owners.get(re.split("[.:]", str(kind))[0], {}).get(owner)) is not None
        )
        out.executemany("INSERT OR IGNORE INTO chunks VALUES (?, ?, ?, ?, ?)", chunks)
        out.executemany(
            "INSERT OR IGNORE INTO blobs VALUES (?, ?)", _rows(reader, "hash, body", "blobs")
        )


class _Merger:
    def __init__(self, writer: TraceWriter) -> None:
        self.writer = writer
        self._shared: dict[tuple[type, bytes], int] = {}

    def _share(self, record: events.Record) -> int:
        key = type(record), msgspec.json.encode(replace(record, id=0))
        if key not in self._shared:
            self._shared[key] = self.writer.add(replace(record, id=self.writer.new_id(key[0])))
        return self._shared[key]

    def add(self, name: str, trace: Trace) -> _Ids:
        writer, reader, ids = self.writer, trace.reader, _Ids(trace.reader)
        for kind in _SHARED:
            for old, record in reader.records(kind).items():
                ids.new[kind][old] = self._share(ids.moved(record))
        own = {kind: reader.records(kind) for kind in _OWN}
        for kind, records in own.items():
            ids.new[kind] = {old: writer.new_id(kind) for old in records}
        if not ids.keeps_codes:
            for old, new in ids.new[events.Compile].items():
                for steps in ids.steps(old):
                    writer.extend(new, steps)
        for kind, records in own.items():
            for old, record in records.items():
                writer.add(replace(ids.moved(record), id=ids.new[kind][old]))
        for calls in ids.calls():
            writer.extend(format.NO_OWNER, calls)
        versions = {key: text for key, text in reader.meta.items() if key in ("python", "numpy")}
        functions = list(ids.new[events.Function].values())
        number = writer.new_id(events.Worker)
        writer.add(events.Worker(number, name, functions, versions, trace.is_complete))
        return ids


def _names(paths: Sequence[Path]) -> list[str]:
    """Name each worker by its file, with its folder's name if another has the same."""
    uses = Counter(path.stem for path in paths)
    return [f"{x.parent.name}/{x.stem}" if uses[x.stem] > 1 else x.stem for x in paths]


class _UnreadableTrace(Exception):
    def __init__(self, path: Path, error: Exception) -> None:
        is_ours = isinstance(error, TraceError)
        self.path = path
        self.why = str(error) if is_ours else f"{path}: the trace is damaged (an id is missing)"


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Trace]:
    """Open one worker's trace at a time, and hold it still if the worker is running."""
    try:
        with Trace(path) as trace, trace.reader.news():
            yield trace
    except (TraceError, KeyError) as error:
        raise _UnreadableTrace(path, error) from None


def _write(names: dict[Path, str], left_out: list[str], out: str | os.PathLike[str]) -> None:
    writer, merged, unfinished = TraceWriter(out, {"source": "pijit"}), {}, []
    is_whole = False
    try:
        merger, missed = _Merger(writer), list[str | None]()
        for path, name in names.items():
            with _reading(path) as trace:
                merged[path] = merger.add(name, trace)
                if "values" in trace.reader.meta:
                    writer.set_meta("values", "yes")
                missed.append(trace.reader.meta.get("errors_missed"))
                if not trace.is_complete:
                    unfinished.append(name)
        if None not in missed:  # An older trace was not watched for NaNs at all.
            writer.set_meta("errors_missed", "\n".join(dict.fromkeys(filter(None, missed))))
        causes = [f"{counted(len(left_out), 'file')} could not be read"] if left_out else []
        if unfinished:
            who = abridged(unfinished, _MOST_NAMED)
            causes.append(f"the recording of {who} did not finish, so last calls may be missing")
        notes = [f"Left out {why}" for why in left_out]
        title = f"a run of {counted(len(names), 'worker')}"
        writer.add(events.Origin(0, title, notes=notes, why_incomplete="; ".join(causes)))
        is_whole = True
    finally:
        writer.close(complete=is_whole)
    with contextlib.closing(sqlite3.connect(out)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        for path, ids in merged.items():
            with _reading(path) as trace:
                ids.copy_bulk(trace.reader, db)


def merge(paths: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str]) -> None:
    """Merge traces into ``out``. One that cannot be read is left out and noted.

    It raises ``TraceError`` if none can be read.
    """
    files, left_out = [Path(each) for each in paths], list[str]()
    names = dict(zip(files, _names(files), strict=True))
    while names:
        try:
            _write(names, left_out, out)
        except _UnreadableTrace as unreadable:
            del names[unreadable.path]
            left_out.append(unreadable.why)
        except sqlite3.Error as error:
            raise TraceError(f"{out}: cannot write a trace there: {error}") from None
        else:
            return
    raise TraceError(left_out[0] if left_out else "there are no traces to merge")
