"""Chrome trace JSON from any tool."""

from pijit.trace.events import Kernel
from pijit_inspector.queries.wording import counted
from pijit_inspector.readers.building import Dump, Unit
from pijit_inspector.readers.chrome.events import Events
from pijit_inspector.readers.files import InputFile
from pijit_inspector.readers.kinds import Kind
from pijit_inspector.readers.timelines import Timeline

MAX_NAMES = 20_000
"""Slices of one name share a colour and a row in the list. Later names share the last."""


def fill(unit: Unit, events: Events, clock: str) -> None:
    (tracks, slices), names = events.finish(), dict[str, int]()
    for each, interval in zip(slices, events.intervals, strict=True):
        name, each.about = interval.name[:200], interval.about
        if name not in names and len(names) >= MAX_NAMES:
            name, each.about = "(other names)", (name, *each.about)
        each.kernel = names.setdefault(name, len(names))
    unit.kernels = [Kernel("", [], [], [], name=name) for name in names]
    unit.timeline = Timeline(tracks, slices, "ns", clock)


def _read_file(dump: Dump, file: InputFile) -> None:
    events = Events(dump.unknown)
    why = events.read(file)
    if not events.intervals:
        dump.cut(file, why)
        return
    unit = Unit(dump, "slices", file.name.name)
    fill(unit, events, "times are the file's, from its first slice")
    dump.cut(
        file, why or f"it has no end for {counted(events.unended, 'slice')}" * bool(events.unended)
    )
    dump.count(tasks=len(events.intervals))


def read(dump: Dump, found: dict[Kind, list[InputFile]]) -> None:
    for file in found[Kind.CHROME]:
        with dump.reading(file):
            _read_file(dump, file)
