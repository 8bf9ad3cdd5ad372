"""The keys and terms, shown by ``?``."""

from typing import ClassVar

from rich.table import Table
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from pijit_inspector.widgets.paint import plain

_SECTIONS = {
    "Everywhere": {
        "1 to 7": "switch view; the selection comes along",
        "s  n  r  c": "step an instruction, next line, return to the caller, continue to a break",
        "S  N  R  C": "the same, backwards",
        "[  ]": "previous and next compile",
        "↑ ↓  ← →": "move the cursor, scroll sideways; also page keys, home, end and the mouse",
        "enter": "follow the row under the cursor",
        "tab  z": "next pane; maximise the pane, or restore it",
        "?  q": "this help; quit",
    },
    "Capture and IR": {
        "g": "swap the graph and the generated code",
        ",  .": "previous and next stage",
    },
    "Timeline": {
        "space": "play or pause",
        "s  S": "next and previous event: a task starts or ends",
        "n  N  ↑ ↓": "next and previous task on this core; another core",
        "t  T": "next and previous trip of a loop",
        "p  u": "show the critical path; go to the task that held this one up",
        "+  -  f  ← →": "zoom in, zoom out, fit, pan",
    },
    "Marks": {
        "▶  ┃": "the cursor; a relative of the selection",
        "+  *": "made by this step; changed by the previous step, or by this pass",
        "●  ┌": "a line that breaks the graph; the start of a bytecode block",
    },
    "Terms": {
        "compile": "one capture of a function, or of its rest after a break",
        "guard": "an assumption that is checked before a compile is reused",
        "graph break": "something that Python must run, which splits the graph in two",
        "fallback": "a call that was given up and run as plain Python",
        "kernel": "nodes fused into one loop over tiles",
        "task": "one kernel on one part of its data, run by one core",
        "hub": "a task with no work, which joins many tasks to many others",
        "tail": "a task that nothing waits for, so its end resolves nothing",
        "instance": "one run of a straight stretch of kernels, such as a loop's trip",
        "stitch": "an edge from a task of one instance to a task of a later one",
        "wrap": "a cube task and a vector task that are dispatched together",
        "serial task": "a whole loop, too small to share, run by one core",
        "AIC  AIV": "the simulated NPU's cube (matrix) and vector cores",
        "AICPU": "its control processor, which reads conditions and runs host ops",
    },
}


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape,question_mark", "dismiss"), ("q", "app.quit")]

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for index, (title, entries) in enumerate(_SECTIONS.items()):
            if index:
                table.add_row()
            table.add_row(plain((title, "bold magenta")))
            for keys, meaning in entries.items():
                table.add_row(plain((f" {keys}", "bold blue")), plain(meaning))
        with VerticalScroll(classes="pane") as pane:
            pane.border_title, pane.border_subtitle = "Keys and terms", "↑↓ scroll · esc close"
            yield Static(table)
