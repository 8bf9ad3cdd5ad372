"""The keys that work within one stage: changes, definitions and uses, regions, folds, slices."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial

from pijit_inspector.queries.flow import slices
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.navigation import rewrites, uses
from pijit_inspector.queries.store.wording import counted
from pijit_inspector.ui.tabs.ir import node_notes
from pijit_inspector.ui.tabs.ir.lines import StageLines
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.picker import PickerItem, filtering

_SIDES = {rewrites.GONE: "before", rewrites.NEW: "after"}


class Moves:
    def __init__(self, lines: StageLines) -> None:
        self.lines, self.host, self.trace = lines, lines.view.host, lines.view.trace

    def of_relatives(self) -> Iterator[Command]:
        title = "Go to the definition of an operand, or to a block that it jumps to"
        yield Command("d", title, partial(self._go_to_relative, True), "definition")
        title = "Go to a use of this value or block"
        yield Command("u", title, partial(self._go_to_relative, False), "uses")

    def of_text(self) -> Iterator[Command]:
        yield two_way("i", "I", "{Next|Previous} change in this stage", self._to_change)
        yield two_way("x", "X", "Show only the {backward|forward} slice", self._slice, "slice")
        yield Command("o", "Fold or unfold this region", self._fold, "fold")
        yield Command("O", "Fold or unfold all regions", self._fold_all)
        yield two_way("}", "{", "{Next|Previous} region: a function, loop or branch", self._region)
        yield Command("^", "Out to the head of this region", self._leave_region)
        if self.lines.outline.slice_name:
            yield Command("escape", "Show all the lines again", self._unslice)

    def _jump(self, row: int) -> None:
        self.host.jump(self.lines.view.selection)
        self.lines.go(row)

    def next_change(self, direction: int) -> bool:
        """Go to the next change in the stage, and tell whether there was one."""
        starts, row = self.lines.change_starts(), self.lines.place or 0
        place = bisect_right(starts, row) if direction > 0 else bisect_left(starts, row) - 1
        if is_found := 0 <= place < len(starts):
            self.lines.go(starts[place])
        return is_found

    def _to_change(self, direction: int) -> None:
        if not (self.lines.count and self.next_change(direction)):
            which = "later" if direction > 0 else "earlier"
            self.host.show_message(f"This stage shows no {which} change.")

    def relatives(self, are_definitions: bool) -> list[int]:
        """List the rows that define the operands of the cursor's line, or else that use it."""
        row, showing = self.lines.place, self.lines.showing
        if row is None or showing.stage == stages.SCHEDULE:
            return []
        found = uses.of_changes(self.trace, *showing)
        return (found.definitions if are_definitions else found.users)(row)

    def _go_to_relative(self, to_definition: bool) -> None:
        def item(row: int) -> PickerItem:
            sign = self.lines.changes[row].sign
            text = node_notes.unindented(self.lines.marked(row))
            return PickerItem(text, partial(self._jump, row), _SIDES.get(sign, ""))

        rows = self.relatives(to_definition)
        if len(rows) == 1:
            self._jump(rows[0])
        elif rows:
            title, items = "Operands" if to_definition else "Uses", list(map(item, rows))
            self.host.open_picker(title, "narrow the list", filtering(items), "None fits.")
        else:
            self.host.show_message(
                "This line has no operands." if to_definition else "Nothing uses this line's value."
            )

    def _region(self, direction: int) -> None:
        row = self.lines.place
        if row is None or (found := self.lines.regions().next_header(row, direction)) is None:
            which = "later" if direction > 0 else "earlier"
            self.host.show_message(f"This listing has no {which} region.")
        else:
            self.lines.go(found)

    def headers_around(self) -> list[int]:
        """List the rows that head the regions around the cursor, innermost first."""
        row, line = self.lines.place, self.lines.line
        is_inside = row is not None and line and line.depth
        return self.lines.regions().headers_around(row or 0) if is_inside else []

    def _leave_region(self) -> None:
        if headers := self.headers_around():
            self._jump(headers[0])
        else:
            self.host.show_message("This line is in no region.")

    def _fold(self) -> None:
        row, outline = self.lines.place, self.lines.outline
        if row is None or (region := self.lines.regions().around(row)) is None:
            self.host.show_message("This line is in no region.")
        else:
            outline.fold(outline.folded ^ {region.header})
            self.lines.go(region.header)

    def _fold_all(self) -> None:
        row, outline = self.lines.place, self.lines.outline
        if row is None or not (headers := self.lines.regions().foldable()):
            self.host.show_message("This listing has no regions.")
            return
        outline.fold(() if outline.folded else headers)
        hiding = [each for each in self.headers_around() if each in outline.folded]
        self.lines.go(hiding[-1] if hiding else row)

    def _unslice(self) -> None:
        self.lines.outline.cut_to("", None)
        self.host.redraw()

    def _slice(self, direction: int) -> None:
        lines, is_forward = self.lines, direction < 0
        compile, stage, rewrite, against = lines.showing

        def show(found: list[int]) -> None:
            if not found:
                self.host.show_message("Move the cursor to an op of a graph, for its slice.")
                return
            rows = [lines.row_of(each) for each in found]
            rows += [x - 1 for x in rows if x and rewrites.is_rewritten(lines.changes, x - 1)]
            name = f"{counted(len(found), 'op')} {'forward' if is_forward else 'backward'}"
            lines.outline.cut_to(name, rows)
            self.host.redraw()

        if rewrite is not None:
            self.host.show_message("A slice needs the whole pass. Press v, and then x again.")
        elif lines.is_on_removed and not rewrites.is_rewritten(lines.changes, lines.place or 0):
            self.host.show_message(f"This op is gone here. Its slice is in {against}.")
        elif lines.place is None:
            show([])
        else:
            work = partial(slices.of_row, self.trace, compile, stage, lines.stage_row, is_forward)
            self.host.runner.start(work, show)
