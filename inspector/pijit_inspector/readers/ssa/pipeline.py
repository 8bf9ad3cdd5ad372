"""Makes a compile of each function that a compiler prints, with a stage for each pass over it.

Nothing is parsed here. A text is compared with the function's last one, and stored if it differs.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from pijit.trace.events import Pass, Stage
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.readers.building import CompileUnit, Dump
from pijit_inspector.readers.io.files import Unreadable
from pijit_inspector.readers.ssa.syntax import MODULE, Printed, Syntax

MAX_INDENT = 2_000
_TOO_DEEP = "\n" + " " * (MAX_INDENT + 1)
_RESERVED = ("guards", "schedule", "measured", "captured", "optimized", "bytecode", "cpu_kernels")
_GONE = "the function is no longer in the module"


class PassRun(NamedTuple):
    """A pass, as a banner or a file's name gives it."""

    name: str
    title: str = ""
    function: str | None = None
    """What it ran on, if that is one function and is known."""


class Verdict(NamedTuple):
    """Whether a pass changed anything, where comparing the texts would not tell."""

    changed: bool | None


@dataclass
class _Function:
    """A function's stages so far, and its latest whole text."""

    stages: list[Stage] = field(default_factory=list)
    names: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_RESERVED, 1))
    syntax: Syntax | None = None
    text: str = ""
    table: str = ""
    whole: Stage | None = None
    """The stage that changed or printed that text last."""
    part: tuple[str, Stage] | None = None
    """The text and the stage of the latest part, if any has been printed since."""
    has_changed_in_part: bool = False
    awaited: int | None = None
    """The pass that it was printed before, whose result has not been seen yet."""
    optimized: str = ""


class Pipeline:
    """The passes over one module. Call ``show``, ``before`` and ``after``, then ``finish``.

    ``spills`` says that a pass over one function may alter the module, or delete a function.
    """

    def __init__(self, dump: Dump, label: str, spills: bool = False) -> None:
        self.dump, self.label, self._spills = dump, label, spills
        self._functions: dict[str, _Function] = {}
        self._ops = 0
        self._last: Printed | None = None
        self._open: dict[PassRun, int] = {}
        """The place in the dump's passes of each that has begun, and has not ended."""
        self._latest_begun: int | None = None
        self._table = self._table_blob = ""
        self._has_seen_whole = self._has_changed_unseen = False
        """The second: whether a pass has changed some function since the last whole module."""

    def text_of(self, function: str) -> str:
        """Return a function's latest whole text."""
        return self._functions[function].text if function in self._functions else ""

    def live_functions(self) -> set[str]:
        return {name for name, own in self._functions.items() if own.text}

    def _stored_table(self, syntax: Syntax, table: str) -> str:
        if table and table != self._table:
            self._table, self._table_blob = table, self.dump.writer.blob(table)
            for path in sorted(syntax.paths_in_table(table)):
                self.dump.span(path, 0)
        return self._table_blob if table else ""

    def _stored(self, syntax: Syntax, text: str) -> Stage:
        if len(text) > MAX_INDENT and _TOO_DEEP in text:
            raise Unreadable(f"it is nested past the limit of {MAX_INDENT:,} columns of indent")
        if not (syntax.is_covered_by_tables and self._table):
            for path in sorted(syntax.paths(text)):
                self.dump.span(path, 0)
        blob = self.dump.writer.blob(text)
        return Stage("", blob, "", notation=syntax.name, ops=syntax.count(text))

    def _add(
        self,
        own: _Function,
        run: PassRun,
        like: Stage,
        changed: bool | None,
        previous: str,
        table: str = "",
        is_part: bool = False,
        is_uncertain: bool = False,
    ) -> Stage:
        """Add a stage with the text of ``like``, under the pass's name or a numbered one."""
        name, names = run.name, own.names
        while name in names:
            names[run.name] += 1
            name = f"{run.name}.{names[run.name]}"
        names[name] = 1
        changes = None if changed is None else int(changed)
        stage = Stage(
            name, like.listing, "", None, run.title if changed is not False else "", "", previous,
            changes, like.notation, table, like.ops, is_part, is_uncertain,
        )  # fmt: skip
        own.stages.append(stage)
        return stage

    def _add_part(
        self, own: _Function, run: PassRun, syntax: Syntax, text: str, changed: bool | None
    ) -> None:
        is_repeated = own.part is not None and own.part[0] == text
        like = own.part[1] if own.part and is_repeated else self._stored(syntax, text)
        start = own.part[1] if own.part and own.has_changed_in_part else own.whole
        previous = start.name if start and start.notation == syntax.name else ""
        own.part = text, self._add(own, run, like, changed, previous, is_part=True)
        own.has_changed_in_part |= changed is not False

    def _differs(self, own: _Function, syntax: Syntax, text: str, printed: Printed) -> bool | None:
        """Compare a function's text with its last. None means that there is no last."""
        if own.syntax is None:
            return True if self._has_seen_whole else None
        if own.syntax is not syntax:
            return True
        if text == own.text and printed.table in ("", own.table):
            return False
        return not syntax.is_same(own.text, own.table, text, printed.table)

    def _add_whole(
        self,
        own: _Function,
        run: PassRun,
        syntax: Syntax,
        text: str,
        table: str,
        changed: bool | None,
        is_uncertain: bool,
    ) -> None:
        last = own.whole if own.syntax is syntax else None
        like = last if last and text == own.text else self._stored(syntax, text)
        blob = self._stored_table(syntax, table) or (like.table if like is last else "")
        self._ops += (like.ops or 0) - (own.whole.ops or 0 if own.whole else 0)
        own.whole = self._add(
            own,
            run,
            like,
            changed,
            previous=last.name if last else "",
            table=blob,
            is_uncertain=is_uncertain or own.has_changed_in_part,
        )
        own.table = table or (own.table if like is last else "")
        own.syntax, own.text, own.part, own.has_changed_in_part = syntax, text, None, False

    def _texts(self, printed: Printed) -> dict[str, str]:
        """Return what was printed, with no text for each function that has gone."""
        if not printed.is_whole:
            return printed.functions
        return {name: "" for name, own in self._functions.items() if own.text} | printed.functions

    def _observe(
        self,
        name: str,
        run: PassRun,
        syntax: Syntax,
        printed: Printed,
        text: str,
        verdict: Verdict | None,
        is_subject: bool,
    ) -> bool | None:
        """Add a stage to one function, unless the pass neither ran on it nor changed it."""
        own = self._functions.get(name) or self._functions.setdefault(name, _Function())
        if printed.is_part:
            changed = verdict.changed if verdict else None
            self._add_part(own, run, syntax, text, changed)
            return changed
        changed = self._differs(own, syntax, text, printed)
        is_outside = name == MODULE or not text or own.syntax is None
        is_unseen = self._has_changed_unseen or (self._spills and not is_subject and not text)
        is_uncertain = bool(changed) and is_outside and printed.is_whole and is_unseen
        if verdict and not printed.is_whole:
            changed = verdict.changed
        if is_subject or changed is not False or own.has_changed_in_part:
            run = run if text else run._replace(title=_GONE)
            self._add_whole(own, run, syntax, text, printed.table, changed, is_uncertain)
        return None if is_uncertain else changed

    def _printed(self, printed: Printed, changed: bool | None) -> None:
        self._last = printed
        self._has_seen_whole |= printed.is_whole
        if printed.is_whole:
            self._has_changed_unseen = False
        elif changed is not False and self._spills:
            self._has_changed_unseen = True

    def _begin(self, run: PassRun, printed: Printed | None) -> int:
        function = run.function
        if function is None and printed and not printed.is_whole and len(printed.functions) == 1:
            function = next(iter(printed.functions))
        self.dump.passes.append(Pass(run.name, function, None, run.title or run.name, self._ops))
        return len(self.dump.passes) - 1

    def _conclude(self, place: int, changed: bool | None) -> None:
        entry = self.dump.passes[place]
        self.dump.passes[place] = replace(entry, changed=entry.changed or changed, ops=self._ops)

    def show(self, run: PassRun, syntax: Syntax, printed: Printed) -> None:
        """Add a print that is no pass's result, such as the input."""
        for name, text in self._texts(printed).items():
            self._observe(name, run, syntax, printed, text, None, is_subject=True)
        self._printed(printed, False)

    def before(
        self, run: PassRun, syntax: Syntax, printed: Printed, verdict: Verdict | None = None
    ) -> None:
        """Add what a pass was given. It is also the result of the pass that began before it."""
        place, texts, has_changed = self._begin(run, printed), self._texts(printed), False
        if printed is self._last and run.function in texts and printed.is_whole:
            texts = {x: y for x, y in texts.items() if x == run.function or self._is_awaited(x)}
        for name, text in texts.items():
            own = self._functions.get(name)
            awaited = own.awaited if own else None
            cause = self._latest_begun if awaited is None and printed.is_whole else awaited
            if cause is None:
                earlier = PassRun(f"before_{run.name}", f"what {run.name} was given")
            else:
                earlier = PassRun(self.dump.passes[cause].name, self.dump.passes[cause].title)
            is_subject = awaited is not None
            if is_subject or not (printed.is_part and verdict and verdict.changed is False):
                changed = self._observe(name, earlier, syntax, printed, text, verdict, is_subject)
                has_changed |= changed is not False
                if cause is not None:
                    self._conclude(cause, changed)
            is_next = run.function in (None, name) or not printed.is_whole
            self._functions[name].awaited = place if is_next else None
        self._open[run] = self._latest_begun = place
        self._printed(printed, has_changed)

    def _is_awaited(self, function: str) -> bool:
        return self._functions[function].awaited is not None

    def after(
        self, run: PassRun, syntax: Syntax, printed: Printed, verdict: Verdict | None = None
    ) -> None:
        """Add a pass's result."""
        if printed is self._last and verdict is None and not self._open and self._repeat(run):
            return
        place = self._open.pop(run) if run in self._open else self._begin(run, printed)
        texts, found = self._texts(printed), set[bool | None]()
        is_narrow = printed.is_whole and run.function in texts
        for name, text in texts.items():
            is_subject = not is_narrow or name == run.function
            found.add(self._observe(name, run, syntax, printed, text, verdict, is_subject))
            self._functions[name].awaited = None
        changed = True if True in found else None if None in found or not found else False
        if changed is False and self._differs_only_in_table(printed):
            changed = True
        changed = verdict.changed if verdict and printed.is_whole else changed
        self._conclude(place, changed)
        self._latest_begun = None
        self._printed(printed, changed)

    def _repeat(self, run: PassRun) -> bool:
        """Add a pass over one function that printed just what the last did, as most do."""
        assert self._last is not None
        name, functions = run.function, self._last.functions
        if name is None and len(functions) == 1:
            (name,) = functions
        own = self._functions.get(name or "") if name in functions else None
        if own is None or own.whole is None or own.part:
            return False
        own.whole = self._add(own, run, own.whole, False, own.whole.name, own.whole.table)
        self.dump.passes.append(Pass(run.name, name, False, run.title or run.name, self._ops))
        return True

    def _differs_only_in_table(self, printed: Printed) -> bool:
        last = self._last
        return bool(last and last.is_whole and printed.is_whole and last.table != printed.table)

    def unprinted(self, run: PassRun, changed: bool | None) -> None:
        """Add a pass that printed no IR."""
        self._conclude(
            self._open.pop(run) if run in self._open else self._begin(run, None), changed
        )
        if changed is not False:
            return
        named = self._functions if run.function is None else (run.function,)
        for own in filter(None, map(self._functions.get, named)):
            if own.whole and own.text:
                last = own.stages[-1]
                self._add(own, run, last, False, last.name, last.table, last.is_part)

    def mark_optimized(self) -> None:
        """Make each function's latest stage stand for ``optimized``, though others will follow."""
        for own in self._functions.values():
            own.optimized = own.whole.name if own.whole else ""

    def finish(self, captured: str = "", is_counted: bool = True) -> list[CompileUnit]:
        """Give the dump a compile for each function, and last one for the rest of the module.

        ``captured`` names the stage that is the compiler's input, if that is not the first.
        """
        units = []
        for name, own in sorted(self._functions.items(), key=lambda each: each[0] == MODULE):
            if not own.stages:
                continue
            unit = CompileUnit(self.dump, name, self.label)
            first = next((each for each in own.stages if each.name == captured), own.stages[0])
            last = own.optimized or (own.whole or own.stages[-1]).name
            unit.stages, unit.operations = own.stages, first.ops or 0
            unit.cast(first.name, "captured")
            unit.cast(last, "optimized")
            self.dump.count(graphs=1)
            if is_counted:
                self.dump.count(operations=unit.operations, functions=name != MODULE)
            self.dump.holds |= {Part.STAGES, Part.GRAPHS}
            units.append(unit)
        self._functions = {}
        return units
