"""``pijit.explain``: what the compiler makes of one call."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from pijit.capture.breaks import GraphBreak
from pijit.capture.plans import Declined
from pijit.ir.printer import format_graph
from pijit.runtime.compiler import format_break
from pijit.runtime.jit import JitFunction, _wrap
from pijit.runtime.options import Options


@dataclass(frozen=True, repr=False)
class Explanation:
    name: str
    graphs: list[str]
    """Each captured graph, as text."""
    guards: list[str]
    breaks: list[GraphBreak]
    declined: list[Declined] = field(default_factory=list)
    """The loops that were unrolled, and the branches that were left to Python."""

    def __str__(self) -> str:
        counts = {"graph": len(self.graphs), "break": len(self.breaks), "guard": len(self.guards)}
        totals = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        parts = [f"{self.name}: {totals}", *map(format_break, self.breaks)]
        parts += [
            f"{site.file}:{site.position.line}: the loop is not a graph loop: {message}"
            for what, message, site in self.declined
            if what == "loop"  # A branch has its break.
        ]
        parts += [graph.rstrip() for graph in self.graphs]
        if self.guards:
            parts.append("\n  ".join(["Guards:", *self.guards]))
        return "\n\n".join(parts)

    __repr__ = __str__


def explain(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Call ``fn`` once under a fresh compiler, and report its graphs, guards and breaks."""
    options = Options.checked(False, None, "numpy", None, None)
    if isinstance(getattr(fn, "__func__", None), JitFunction):
        fn, args = fn.__func__, (fn.__self__, *args)  # type: ignore[attr-defined]
    if isinstance(fn, JitFunction):
        options = replace(options, dynamic=fn._dispatcher.compiler.options.dynamic)
    jitted = _wrap(fn, options)
    jitted(*args, **kwargs)
    compiler = jitted._dispatcher.compiler
    guards = (str(guard) for entry in compiler.entries for guard in entry.capture.guards.guards)
    return Explanation(
        compiler.name,
        [format_graph(entry.graph.captured) for entry in compiler.entries if entry.graph],
        list(dict.fromkeys(guards)),
        list(compiler.breaks.values()),
        list({x.site: x for entry in compiler.entries for x in entry.capture.declined}.values()),
    )
