"""Leads from a place in the run to the capture steps that read the same line in the same calls."""

from itertools import takewhile

from pijit.trace.columns import NOTHING
from pijit_inspector.queries.model.sites import SiteIndex, sites_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store import progress
from pijit_inspector.queries.store.trace import Trace, remembered

Statement = tuple[int, range]
"""A file, and the lines of one statement in it."""


def _callers_in_common(sites: SiteIndex, site: int, callers: tuple[Statement, ...]) -> int:
    """Count the calls that a site is inlined into, or return -1 if the run's calls are others."""
    count = 0
    while (site := sites.caller[site]) != NOTHING:
        count, span = count + 1, sites.span(site)
        if count > len(callers):
            return -1
        file, lines = callers[-count]
        if span.file != file or span.line not in lines:
            return -1
    return count


@remembered
def selection_at(trace: Trace, stack: tuple[Statement, ...]) -> Selection | None:
    """Select the innermost statement in the compile whose inlined calls are most like the stack.

    Return None if capture has not been on it.
    """
    file, lines = stack[-1]
    best: tuple[int, int, list[int]] | None = None
    for compile in progress.one_by_one("Looking for that line", list(trace.compiles)):
        sites = sites_of(trace, compile)
        own = [site for line in lines for site in sites.on_line.get((file, line), ())]
        likeness = {site: _callers_in_common(sites, site, stack[:-1]) for site in own}
        most = max(likeness.values(), default=None)
        if most is not None and (best is None or most > best[0]):
            best = most, compile, [site for site in own if likeness[site] == most]
    if best is None:
        return None
    _, compile, own = best
    sites = sites_of(trace, compile)
    steps = sites.steps(own)
    first_time = takewhile(lambda step: sites.visits[sites.of[step]][0] == step, steps)
    focus = selection.last_with_work(trace, compile, list(first_time))
    return selection.of_steps(trace, compile, sites.steps(sites.with_callees(own)), focus)
