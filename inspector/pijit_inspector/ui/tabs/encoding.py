"""The encoded block as tables beside its bytes, and what one instance makes of it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from pijit_inspector.queries.backend import drawings, encoding, programs
from pijit_inspector.queries.backend.encoding import EncodedRecord, Encoding
from pijit_inspector.queries.model import stages
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.selection import Selection
from pijit_inspector.queries.store.expressions import value_of
from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.wording import byte_size, counted
from pijit_inspector.ui.charts.diagram import Diagram
from pijit_inspector.ui.charts.hexdump import HexDump
from pijit_inspector.ui.panes import tiles
from pijit_inspector.ui.view import WIDE, Content, View, ViewHost
from pijit_inspector.ui.widgets import highlight
from pijit_inspector.ui.widgets.board import Area, FixedSize, across, down
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import Listing, ListRow
from pijit_inspector.ui.widgets.pane import Pane
from pijit_inspector.ui.widgets.picker import PickerItem, filtering
from pijit_inspector.ui.widgets.text import plain
from pijit_inspector.ui.widgets.theme import GOOD, QUIET


class EncodingView(View):
    TITLE = "Encoding"
    NEEDS = Part.ENCODING

    def __init__(self, host: ViewHost) -> None:
        super().__init__(host)
        self.tables = Listing("tables", self._table_moved)
        self.active = self.records = Listing("records", self._record_moved)
        self.hex = HexDump("hex", self._byte_moved)
        self.fields = Listing("fields", self._field_moved)
        self.expressions = Listing("expressions", self._expression_moved)
        self.tasks = Diagram("tasks", self._task_moved)
        self.hex.data = partial(self.stage_json, "encoded")
        self.record = 0
        self.field: str | None = None
        self._placed_for: tuple[object, ...] = ()
        self._is_drawn = False

    @property
    def address(self) -> str:
        return f"{self.name}:{self.record}"

    def enter(self, detail: str) -> None:
        if detail and self.selection and (block := self._block):
            self.record = min(int(detail), len(block.records) - 1)
            self.field = None
            self._placed_for = self._origin(self.selection)

    @property
    def _block(self) -> Encoding | None:
        return encoding.encoding_of(self.trace, self.selection.compile) if self.selection else None

    def arrange(self, width: int, height: int) -> Area:
        if width < WIDE:
            if self._is_drawn:
                return self.tasks
            return down(
                (across(self.records, (self.hex, FixedSize(35))), 3),
                (across((self.fields, 5), (self.expressions, 4)), 2),
            )
        dump = (self.hex, FixedSize(77 if width >= 170 else 43))
        below = down(self.fields, self.expressions)
        top = across((self.tables, FixedSize(32)), self.records, dump)
        return down(top, (across((below, 2), (self.tasks, 3)), 1.1))

    def commands(self) -> Iterable[Command]:
        yield two_way(".", ",", "{Next|Previous} table", self.tables.move, "table")
        yield from tiles.task_commands(self)
        yield Command(
            "g",
            "Swap the tables and the task graph",
            self._swap_panes,
            "tables" if self._is_drawn else "task graph",
        )
        yield Command(
            "d", "Go to a record that this one names", partial(self._go_to_related, True), "named"
        )
        yield Command(
            "u", "Go to a record that names this one", partial(self._go_to_related, False), "users"
        )

    def content(self, pane: Pane) -> Content:
        if pane in (self.tables, self.records):
            return self.stage_content("encoded", self.records)
        return super().content(pane)

    def _swap_panes(self) -> None:
        self._is_drawn = self.active is not self.tasks
        self.active = self.tasks if self._is_drawn else self.records
        self.host.redraw()

    @staticmethod
    def _origin(chosen: Selection) -> tuple[object, ...]:
        """Return the parts of a selection that decide the record. The task is not one."""
        return chosen.at, chosen.kernels, chosen.node, chosen.op

    def _choose_record(self, chosen: Selection, block: Encoding) -> None:
        """Move to the record of the selection, if something else has changed the selection."""
        if self._origin(chosen) != self._placed_for and self.moving_pane in (None, self.tasks):
            found = chosen.best_line(stages.listing(self.trace, chosen.compile, "encoded"))
            run = programs.run_of(self.trace, chosen)
            if run and (kernel := run.program.kernel) in chosen.kernels:
                is_whole = chosen.op is None and len(chosen.steps) > 1 and chosen.task is not None
                op = None if is_whole else selection.shown_op(self.trace, chosen, kernel)
                found = block.tile_ops.get(
                    (kernel, -1 if op is None else op), block.kernels.get(kernel)
                )
            self.record = self.record if found is None else found
            self.field = None
        self._placed_for = self._origin(chosen)
        self.record = min(self.record, len(block.records) - 1)

    def _draw_records(self, chosen: Selection, block: Encoding) -> None:
        lines = stages.listing(self.trace, chosen.compile, "encoded")
        record = block.records[self.record]

        def row(index: int) -> ListRow:
            each = block.records[index]
            fields = " ".join(
                f"{name}={encoding.shown(value)}" for name, value in each.fields.items()
            )
            text = highlight.code(f"{each.label} {fields}".strip())
            is_lit = index < len(lines) and chosen.lights(lines[index])
            return ListRow(
                text, is_lit, margin=plain((f"{each.name:<17} ", "bold" if is_lit else ""))
            )

        self.records.show(f"Records · {record.table}", len(block.records), row, self.record)
        rows = [
            ListRow(plain(f"{name:<13}", (f"{count:>5} {byte_size(size):>9}", QUIET)))
            for name, _, count, size in block.tables
        ]
        self.tables.show_rows(
            "Tables", rows, [each.name for each in block.tables].index(record.table)
        )
        title = f"Bytes · {len(block.data):,}"
        note = f"{record.name}.{self.field}" if self.field else record.name
        self.hex.show(
            title, block.data, record.bytes_of(None), record.bytes_of(self._field_of(record)), note
        )

    def _field_of(self, record: EncodedRecord) -> str | None:
        return self.field if self.field in record.fields else next(iter(record.fields), None)

    def _draw_fields(self, record: EncodedRecord, symbols: Mapping[str, int]) -> None:
        rows, width = [], max(map(len, record.fields), default=0)
        for name, value in record.fields.items():
            worked = "" if record.table == "expressions" else encoding.evaluated(value, symbols)
            result = (f"{worked} = " if worked else "", f"bold {GOOD}")
            code = highlight.code(encoding.shown(value))
            rows.append(ListRow(plain((f"{name:<{width}} ", QUIET), result, code)))
        cursor = list(record.fields).index(name) if (name := self._field_of(record) or "") else None
        note = f"bytes {record.start:06x} to {record.end:06x}"
        self.fields.show_rows(record.name, rows, cursor, empty="It has no fields.", note=note)

    def _expression_rows(self, block: Encoding, symbols: Mapping[str, int]) -> Iterator[ListRow]:
        for index, record in enumerate(block.records):
            if record.table == "expressions":
                value = value_of(text := encoding.expression_text(record), symbols)
                shown = (
                    f"{'·' if value is None else value:>6} ",
                    QUIET if value is None else f"bold {GOOD}",
                )
                yield ListRow(
                    plain(shown, ("= ", QUIET), highlight.code(text)), index == self.record
                )

    def _draw_instance(self, chosen: Selection, block: Encoding) -> None:
        run = programs.run_of(self.trace, chosen)
        symbols = run.symbols if run else {}
        title = "Expressions"
        if run and run.task is not None:
            title += f" · task {run.task}"
            if run.instance is not None:
                title += f", instance {run.instance}"
        self._draw_fields(block.records[self.record], symbols)
        rows = list(self._expression_rows(block, symbols))
        empty = "None: every size and offset is a constant."
        cursor = next((n for n, row in enumerate(rows) if row.lit), self.expressions.cursor)
        has_unknown = any(plain(row.margin, row.text).text.split()[:1] == ["·"] for row in rows)
        note = "a dot: no value in this task" if has_unknown else ""
        self.expressions.show_rows(title, rows, cursor, empty=empty, note=note)

    def _draw_tasks(self, chosen: Selection) -> None:
        graph, task = self.trace.graph_of(chosen.compile), selection.shown_task(self.trace, chosen)
        if graph is None or task is None:
            empty = "This graph has no tasks." if graph else self.why_no_graph()
            self.tasks.show_nothing("Task graph", empty)
            return
        schedule = schedule_of(self.trace, graph.id)
        drawing = drawings.of_tasks(self.trace, graph.id, task)
        shown = [box.items[0].key or 0 for box in drawing.boxes if box.kernel is not None]
        lit = [each for each in shown if schedule.kernel_of(each) in chosen.kernels]
        note = f"╎ stitched · {counted(drawing.left_out, 'other')} not drawn"
        self.tasks.show(
            f"Task graph · around task {task}",
            drawing,
            schedule.whole(task),
            lit,
            schedule.by_readiness,
            note=note,
        )

    def draw(self) -> None:
        chosen, block = self.selection, self._block
        if chosen and block:
            self._choose_record(chosen, block)
            self._draw_records(chosen, block)
            self._draw_instance(chosen, block)
            self._draw_tasks(chosen)
            return
        self.records.show_nothing("Records", self.why_no_graph())
        self.tasks.show_nothing("Task graph", self.why_no_graph())
        self.hex.empty = "No bytes."
        self.hex.show("Bytes", b"", range(0), range(0))
        for pane in (self.tables, self.fields, self.expressions):
            pane.show_nothing(str(pane.name).title(), "Nothing was encoded.")

    def _go_to(self, record: int, field: str | None = None, view: str | None = None) -> None:
        """Select a record. One that several kernels share stays with the selected kernel."""
        if (current := self.selection) is None or (block := self._block) is None:
            return
        self.record, self.field, found = record, field, current
        ops = sorted(
            (k not in current.kernels, k, op)
            for (k, op), n in block.tile_ops.items()
            if n == record
        )
        lines = stages.listing(self.trace, current.compile, "encoded")
        if ops:
            found = selection.of_tile_op(self.trace, current, *ops[0][1:])
        elif record < len(lines) and (
            own := selection.of_line(self.trace, current.at, lines[record])
        ):
            found = selection.keeping_task(self.trace, current, own)
        self.follow(self.records, found, view)

    def _jump_to(self, record: int) -> None:
        self.host.jump(self.selection)
        self._go_to(record)

    def _choose_among(self, title: str, found: list[int], nothing: str) -> None:
        """Jump to the one record found, or ask which of several."""
        if len(found) == 1:
            self._jump_to(found[0])
        elif found:
            rows = ((index, self.records.row(index)) for index in found)
            choices = [
                PickerItem(plain(row.margin, row.text), partial(self._jump_to, n))
                for n, row in rows
            ]
            self.host.open_picker(title, "narrow the list", filtering(choices), "None fits.")
        else:
            self.host.show_message(nothing)

    def _go_to_related(self, is_forward: bool) -> None:
        """Go to a record that this one names, or else to one that names it."""
        if block := self._block:
            record = block.records[self.record]
            named = [each for field in record.fields for each in block.named(record, field)]
            found = list(dict.fromkeys(named)) if is_forward else block.users(self.record)
            nothing = "It names no record." if is_forward else "No record names it."
            self._choose_among(
                f"{'Named by' if is_forward else 'Naming'} {record.name}", found, nothing
            )

    def _table_moved(self, index: int, activated: bool) -> None:
        if block := self._block:
            self._go_to(block.tables[index].first)

    def _record_moved(self, index: int, activated: bool) -> None:
        self._go_to(index, view="ir:tiled" if activated else None)

    def _byte_moved(self, address: int) -> None:
        if found := self._block and self._block.at(address):
            self._go_to(*found)

    def _field_moved(self, index: int, activated: bool) -> None:
        if block := self._block:
            self.field = field = list((record := block.records[self.record]).fields)[index]
            self.host.redraw()
            if activated:
                self._choose_among(field, block.named(record, field), "It names no record.")

    def _expression_moved(self, index: int, activated: bool) -> None:
        if block := self._block:
            self._go_to(
                [n for n, each in enumerate(block.records) if each.table == "expressions"][index]
            )

    def _task_moved(self, task: int, activated: bool) -> None:
        if (current := self.selection) and (graph := self.trace.graph_of(current.compile)):
            if task in schedule_of(self.trace, graph.id).order:
                self.follow(
                    self.tasks,
                    selection.of_task(self.trace, current.at, task),
                    "timeline" if activated else None,
                )
            else:
                self.host.show_message(
                    "A hub does no work: it joins the tasks above it to those below."
                )
