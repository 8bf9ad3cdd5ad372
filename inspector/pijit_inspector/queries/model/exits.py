"""The places at which a compiled loop handed its frames to Python, and how often."""

from typing import NamedTuple

from pijit.trace.events import Span
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.store.trace import Trace, remembered
from pijit_inspector.queries.store.wording import counted

_SEQUELS = {
    "in-python": "Python runs this part, and the loop then goes on compiled.",
    "interrupt": "The exception was raised in the function between two trips.",
    "changed": "The loop went on from the same trip, with the new value.",
    "pause": "The loop went on compiled. A run without --values has no such exit.",
    "failed-check": "Python ran a few trips itself, and the loop then went on compiled.",
}


class ExitSite(NamedTuple):
    """One exit in the source, over all the compiles that have it."""

    span: Span
    reason: str
    message: str
    taken: int
    at: Moment

    @property
    def how_often(self) -> str:
        return f"taken {counted(self.taken, 'time')}" if self.taken else "never taken"

    @property
    def sequel(self) -> str:
        """A sentence that says what happens once it is taken."""
        return _SEQUELS.get(self.reason, "Python carried on from there.")


@remembered
def exit_sites(trace: Trace) -> list[ExitSite]:
    """Return the exits, those that were taken most first."""
    sites: dict[tuple[Span, str, str], ExitSite] = {}
    for each in trace.exits.values():
        last_step = max(trace.compiles[each.compile].steps - 1, 0)
        at = Moment(each.compile, min(max(each.step, 0), last_step))
        key = each.span, each.reason, each.message
        site = sites.get(key) or ExitSite(*key, 0, at)
        sites[key] = site._replace(taken=site.taken + each.count)
    return sorted(sites.values(), key=lambda site: -site.taken)
