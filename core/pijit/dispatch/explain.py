"""``pijit.explain``: what the compiler makes of one call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pijit.backends.tiered import TieredBackend
from pijit.capture.model.breaks import GraphBreak
from pijit.capture.model.plans import DeclinedRegion
from pijit.dispatch import notebook
from pijit.dispatch.break_text import format_break, heading_of, notes_on, source_of
from pijit.dispatch.budget import Unlimited
from pijit.dispatch.cells import place
from pijit.dispatch.jit import JitFunction, wrap
from pijit.dispatch.options import Options
from pijit.ir.printer import format_graph
from pijit.trace import hints


@dataclass(frozen=True, repr=False)
class Explanation:
    """What ``explain`` returns. It prints as a report, and displays as HTML in a notebook."""

    name: str
    graphs: list[str]
    """Each captured graph, as text."""
    guards: list[str]
    breaks: list[GraphBreak]
    declined: list[DeclinedRegion] = field(default_factory=list)
    """The loops that were unrolled, and the branches that were left to Python."""

    def _totals(self) -> str:
        counts = {"graph": len(self.graphs), "break": len(self.breaks), "guard": len(self.guards)}
        return ", ".join(f"1 {noun}" if n == 1 else f"{n} {noun}s" for noun, n in counts.items())

    def _loops(self) -> list[str]:
        notes = []
        for what, message, site in self.declined:
            if what == "loop":  # A branch has its break.
                where = place(site.file, site.position.line)
                lines = [f"{where}: the loop is not a graph loop: {message}"]
                lines += [f"  hint: {hint}" for hint in hints.for_loop(message)]
                notes.append("\n".join(lines))
        return notes

    def __str__(self) -> str:
        parts = [f"{self.name}: {self._totals()}", *map(format_break, self.breaks), *self._loops()]
        parts += [graph.rstrip() for graph in self.graphs]
        if self.guards:
            parts.append("\n  ".join(["Guards:", *self.guards]))
        return "\n\n".join(parts)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return notebook.render(
            "explanation",
            name=self.name,
            totals=self._totals(),
            breaks=[(heading_of(x), x.reason, source_of(x), notes_on(x)) for x in self.breaks],
            loops=self._loops(),
            graphs=self.graphs,
            guards=self.guards,
        )


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Call ``fn`` once under a fresh compiler, and report its graphs, guards and breaks."""
    options = Options.checked(False, None, "numpy", None, None)
    if isinstance(getattr(fn, "__func__", None), JitFunction):
        fn, args = fn.__func__, (fn.__self__, *args)  # type: ignore[attr-defined]
    if isinstance(fn, JitFunction):
        options = replace(options, dynamic=fn._dispatcher.compiler.options.dynamic)
    jitted = wrap(fn, options)
    compiler = jitted._dispatcher.compiler
    compiler.backend, compiler.budget = TieredBackend(), Unlimited()
    jitted(*args, **kwargs)
    guards = (str(guard) for entry in compiler.entries for guard in entry.capture.guards.guards)
    return Explanation(
        compiler.name,
        [format_graph(entry.graph.captured) for entry in compiler.entries if entry.graph],
        list(dict.fromkeys(guards)),
        list(compiler.breaks.values()),
        list({x.site: x for entry in compiler.entries for x in entry.capture.declined}.values()),
    )
