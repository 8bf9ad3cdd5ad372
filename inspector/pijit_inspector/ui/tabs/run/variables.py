"""The variables of the selected frame, one to a line."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pijit.interpreter.placeholders import Placeholder
from pijit_inspector.queries.arrays.sparkline import sparkline
from pijit_inspector.queries.arrays.summary import Summary, quick_summary
from pijit_inspector.queries.run import describing, history
from pijit_inspector.queries.run.evaluating import EvaluationError
from pijit_inspector.queries.run.recalling import is_left_out
from pijit_inspector.queries.run.scene import Scene, Values
from pijit_inspector.queries.store.wording import clipped, counted
from pijit_inspector.ui.tabs.run.refining import Refiner
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.widgets.commands import Command
from pijit_inspector.ui.widgets.listing import CHANGED, GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.text import Styled, joined, plain, spread
from pijit_inspector.ui.widgets.theme import ASIDE, BAD, QUIET, WARNING

MOST_PARTS = 200
_WIDEST_NAME = 18
_GLOBALS = "the globals"
_PINNED, _ANSWER = ("◆", "magenta"), ("›", "bold blue")


class Entry(NamedTuple):
    """One row. Its ``path`` is an expression that gives its value."""

    path: str
    label: str
    value: Any
    indent: int = 0
    is_heading: bool = False


def _has_parts(value: Any) -> bool:
    return next(describing.parts(value), None) is not None


def _array_texts(summary: Summary) -> list[Styled]:
    """Write an array's line, and then a shorter one that leaves out the mean."""
    if summary.preview or not summary.size:
        return [plain(summary.text)]
    head = [(summary.type, QUIET), (summary.trouble_text, f"bold {BAD}")]
    head += [("" if summary.is_exact else "sampled:", QUIET), (summary.range_text, "")]
    choices = [*head, (summary.mean_text, QUIET)], head
    return [joined("  ", (each for each in parts if each[0])) for parts in choices]


def _texts_of(entry: Entry) -> list[Styled]:
    value = entry.value
    if isinstance(value, np.ndarray) and value.ndim:
        return _array_texts(quick_summary(np.asarray(value)))
    if isinstance(value, EvaluationError):
        return [plain((str(value).removeprefix(f"{entry.path}: "), ASIDE))]
    text = describing.one_line(value)
    style = f"bold {BAD}" if text in ("nan", "inf", "-inf") else ""
    return [plain((text, ASIDE if type(value) is Placeholder else style))]


class VariableList(Listing):
    """``chosen`` is called when the user selects a row, with whether they asked to open it."""

    def __init__(self, state: RunState, refiner: Refiner, chosen: Callable[[bool], None]) -> None:
        super().__init__("variables", self._moved)
        self._state, self._refiner, self._chosen = state, refiner, chosen
        self._entries: list[Entry] = []
        self._texts: dict[str, tuple[Any, list[Styled]]] = {}
        """By path, the last value that was written, with its texts."""
        self._scene: Scene | None = None
        self._unfolded: set[str] = set()
        self._wanted, self._name_width = "", 0
        self.answer: Values = {}
        """The prompt's last answer, if it is worth opening. It is listed until the next move."""
        self.data = self._data

    @property
    def selected(self) -> Entry | None:
        entry = None if self.cursor is None else self._entries[self.cursor]
        return None if entry is None or entry.is_heading else entry

    def select(self, path: str) -> None:
        """Put the cursor on a row, whenever there is one with this path."""
        self._wanted = path

    def _data(self) -> Values:
        shown = (each for each in self._entries if not each.is_heading)
        return {"variables": {each.path: describing.as_json(each.value) for each in shown}}

    def _tree(self, entry: Entry) -> Iterator[Entry]:
        yield entry
        if entry.path not in self._unfolded:
            return
        parts, indent = describing.parts(entry.value), entry.indent + 1
        stem = entry.path if entry.indent else describing.as_operand(entry.path)
        for label, value in islice(parts, MOST_PARTS):
            yield from self._tree(Entry(stem + label, label, value, indent))
        if next(parts, None):
            label = f"… only the first {MOST_PARTS}; p evaluates any other"
            yield Entry(f"{stem} …", label, None, indent, is_heading=True)

    def _listed(self) -> Iterator[Entry]:
        """List the answer and the watches, what the line uses, what has changed, and the rest."""
        scene = self._state.scene
        values = scene.values | self.answer
        used = [name for name in scene.used if name in values]
        changed = [name for name in scene.variables if name in scene.changed]
        first = dict.fromkeys([*self.answer, *scene.pinned, *used, *changed, *scene.variables])
        for name in first:
            yield from self._tree(Entry(name, name, values[name]))
        if others := [name for name in scene.globals if name not in first]:
            yield Entry(_GLOBALS, counted(len(others), "global"), None, is_heading=True)
            for name in others if _GLOBALS in self._unfolded else ():
                yield from self._tree(Entry(name, name, values[name], 1))

    def _value_texts(self, entry: Entry) -> list[Styled]:
        if known := self._refiner.summaries.get(entry.path):
            return _array_texts(known)
        if is_left_out(entry.value) and self._refiner.is_busy:
            return [plain(("recalling…", ASIDE))]
        if entry.path not in self._texts or self._texts[entry.path][0] is not entry.value:
            self._texts[entry.path] = entry.value, _texts_of(entry)
        return self._texts[entry.path][1]

    def _row(self, index: int) -> ListRow:
        entry, scene = self._entries[index], self._state.scene
        fold = ""
        if entry.path == _GLOBALS or _has_parts(entry.value):
            fold = "▾ " if entry.path in self._unfolded else "▸ "
        if entry.is_heading:
            return ListRow(plain("  " * entry.indent, (fold + entry.label, QUIET)))
        is_used, is_changed = entry.path in scene.used, entry.path in scene.changed
        label = f"{'  ' * entry.indent}{clipped(entry.label, 2 * _WIDEST_NAME)}"
        name = plain((label.ljust(self._name_width), "bold" if is_used else ""), "  ", fold)
        samples = self._refiner.samples.get(entry.path, [])
        spark = sparkline(samples, history.SAMPLES) if len(set(samples)) > 1 else ""
        spark = spark.replace("█", "▇")  # A whole cell would join the row above.
        width, choices = self.inner_size[0] - GUTTER, self._value_texts(entry)
        room = width - name.width - len(spark) - 1
        text = plain(name, next((each for each in choices if each.width <= room), choices[-1]))
        if spark and text.width + len(spark) < width:
            text = spread(text, [plain((spark, "cyan"))], width)
        mark = _ANSWER if entry.path in self.answer else None
        mark = mark or (CHANGED if is_changed else _PINNED if entry.path in scene.pinned else None)
        return ListRow(text, is_used, mark)

    def _place_of_cursor(self) -> int:
        """Return the row that the user chose, or else the first array of those that matter now."""
        paths = [each.path for each in self._entries]
        if self._wanted in paths:
            return paths.index(self._wanted)
        arrays = (n for n, x in enumerate(self._entries) if isinstance(x.value, np.ndarray))
        return next(arrays, 0)

    def draw(self) -> None:
        if self._scene is not self._state.scene:
            self._scene, self._texts = self._state.scene, {}
        self._entries = list(self._listed())
        names = (2 * x.indent + len(x.label) for x in self._entries if not x.is_heading)
        self._name_width = max((each for each in names if each <= _WIDEST_NAME), default=0)
        title, verdict = plain(f"Variables · {self._state.scene.frame.name}"), self._refiner.verdict
        note = plain("the run's own values" if verdict else "replayed, not yet checked")
        if verdict and not verdict.is_exact:
            title = plain(title, (" · recomputed", f"bold {WARNING}"))
            note = plain((verdict.note, WARNING))
        self.show(
            title,
            len(self._entries),
            self._row,
            self._place_of_cursor(),
            empty="No variable has a value yet.",
            note=note,
        )

    def _toggle_fold(self) -> None:
        if self.cursor is not None:
            self._wanted = self._entries[self.cursor].path
            self._unfolded ^= {self._wanted}
            self.draw()

    def _moved(self, index: int, activated: bool) -> None:
        entry = self._entries[index]
        self._wanted = entry.path
        is_folder = entry.is_heading or _has_parts(entry.value)
        opens_fold = activated and is_folder and describing.as_array(entry.value) is None
        if opens_fold:
            self._toggle_fold()
        self._chosen(activated and not opens_fold)

    def commands(self) -> Iterable[Command]:
        yield Command("enter", "Browse the array, or unfold the object", self.choose, "open")
        yield Command("space", "Unfold or fold", self._toggle_fold)
        yield from super().commands()
