"""The pane that shows where a number came from."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run.cursor import Hit
from pijit_inspector.queries.run.describing import number_for_json
from pijit_inspector.queries.run.origins.following import Place
from pijit_inspector.queries.run.origins.steps import Origins
from pijit_inspector.queries.run.origins.tree import Branch
from pijit_inspector.queries.store.trace import QueryError
from pijit_inspector.ui.tabs.run import origin_rows
from pijit_inspector.ui.tabs.run.state import RunState
from pijit_inspector.ui.widgets.commands import Command, two_way
from pijit_inspector.ui.widgets.listing import GUTTER, Listing, ListRow
from pijit_inspector.ui.widgets.text import Styled

T = TypeVar("T")


class OriginPane(Listing):
    """A tree of statements. Moving in it does not move in the run.

    ``looked`` is called with the visit of each branch that the user goes to, and ``went`` with the
    element that is to be browsed once a move to one has ended.
    """

    def __init__(
        self, state: RunState, looked: Callable[[Visit | None], None], went: Callable[[Place], None]
    ) -> None:
        super().__init__("origin", self._moved)
        self._state, self._looked, self._went = state, looked, went
        self._origins: Origins | None = None
        self.root: Branch | None = None
        self._selected: Branch | None = None
        self._owners: list[Branch] = []
        """The branch that each row is of."""
        self._title, self._file, self._width = "", 0, 0
        self._reveals = False
        self.data = self._data

    def _data(self) -> dict[str, Any]:
        def described(branch: Branch, indent: int) -> dict[str, Any]:
            visit = branch.line.step.visit if branch.line else None
            found: dict[str, Any] = {"element": branch.operand.label, "indent": indent}
            found |= {"value": number_for_json(branch.operand.value)}
            return found | ({"line": visit.line, "visit": visit.number} if visit else {})

        return {"origin": [described(*each) for each in (self.root.shown() if self.root else ())]}

    def ask(self, element: str | None, then: Callable[[], None]) -> None:
        """Start a tree at an element, or with None at the NaN that the present visit makes."""
        state = self._state
        is_new = self._origins is None or self._origins.timeline is not state.timeline
        origins = Origins(state.timeline) if is_new or not self._origins else self._origins

        def work() -> Branch:
            own = state.cursor.twin()
            own.seek(state.cursor.time)
            found = origins.element(own, element, state.depth) if element else None
            if (found := found or origins.first_nan(own.time)) is None:
                raise QueryError("a replay of this visit makes no NaN. Select an element")
            root = Branch(found, is_open=True)
            root.look_into(origins)
            return root

        def done(root: Branch) -> None:
            self._origins, self.root, self._file = origins, root, state.scene.frame.file
            self._title = f"Where {element or 'the first NaN'} came from"
            then()
            self._select(root)

        self._run(work, done)

    def _run(self, work: Callable[[], T], done: Callable[[T], None]) -> None:
        def attempt() -> Callable[[], None]:
            try:
                return partial(done, work())
            except QueryError as error:
                return partial(self._state.host.show_message, f"No origin: {error}.")

        self._state.run(attempt, lambda finish: finish())

    # Drawing

    def draw(self) -> None:
        trace, rows, self._owners = self._state.trace, list[ListRow](), []
        self._width = width = self.inner_size[0] - GUTTER
        for branch, indent in self.root.shown() if self.root else ():
            heading = origin_rows.heading(trace, branch, indent, width, self._file)
            own = [ListRow(heading, mark=origin_rows.CAUSE if branch.is_cause else None)]
            own += map(ListRow, origin_rows.details(branch, indent, width))
            rows, self._owners = rows + own, self._owners + [branch] * len(own)
        selected = self._selected
        cursor = self._owners.index(selected) if selected in self._owners else 0
        note = "o follows the likely cause ↳" if selected and selected.cause else ""
        self.show_rows(self._title, rows, cursor, note=note)

    def picture(self, width: int, height: int) -> list[Styled]:
        if self._width != self.inner_size[0] - GUTTER:
            self.draw()
        if self._reveals and (selected := self._selected) and self.cursor is not None:
            own = (selected, *selected.children)
            last = max(n for n, each in enumerate(self._owners) if each in own)
            self.top = min(max(last + 1 - self.inner_size[1], 0), self.cursor)
            self._reveals = self._follows_cursor = False
        return super().picture(width, height)

    # Moving in the tree

    def _select(self, branch: Branch, then: Callable[[], None] = lambda: None) -> None:
        """Look into a branch, and put the cursor on it."""

        def done(_: None = None) -> None:
            self._selected = branch
            then()
            self.draw()
            self._looked(branch.line.step.visit if branch.line else None)

        if branch.line is None and (origins := self._origins):
            self._run(lambda: branch.look_into(origins), done)
        else:
            done()

    def _open(self, branch: Branch) -> None:
        def open() -> None:
            branch.is_open, branch.is_brief, self._reveals = True, False, True

        self._select(branch, open)

    def follow(self) -> None:
        """Open the selected branch, or if it is open go on to its likely cause."""
        if (branch := self._selected) is None:
            return
        if not branch.is_open:
            self._open(branch)
        elif branch.cause:
            branch.is_brief = True
            self._open(branch.cause)
        else:
            self._state.host.show_message("The way back ends here. O goes a step forward again.")

    def retreat(self) -> None:
        """Go to the number that the selected one went into."""
        if (branch := self._selected) and branch.parent:
            branch.is_open = False
            self._open(branch.parent)

    def _fold(self, direction: int) -> None:
        if (branch := self._selected) is None:
            return
        if direction > 0:
            self._open(branch)
        elif branch.is_open:
            branch.is_open = False
            self.draw()
        elif branch.parent:
            self._select(branch.parent)

    def move(self, rows: int) -> None:
        """Move by rows, and on past those of the same branch."""
        at = max(0, min((self.cursor or 0) + rows, self.count - 1))
        while rows > 0 and at + 1 < self.count and self._owners[at] is self._selected:
            at += 1
        self.move_to(at)

    def _moved(self, index: int, activated: bool) -> None:
        self._select(self._owners[index], self._go if activated else lambda: None)

    def _go(self) -> None:
        """Go to the selected step: just after it, if its result is then in a variable."""
        line = self._selected.line if self._selected else None
        step = line.step if line else None
        if step is None or step.moment is None or not step.moment.visit.number:
            self._state.host.show_message("This number has no visit to go to.")
            return
        place, visit = step.place, step.moment.visit
        if place and place.moment is not step.moment and place.moment.depth >= step.moment.depth:
            place = None  # It was not named until a later line.
        if place is None:
            self._state.go(lambda _: visit, is_jump=True)
            return
        after = place.moment.after
        reason = f"Line {place.moment.visit.line} has just set {place.label}"
        target = visit if after is None else Hit(after, reason)
        is_there = after is not None or (place.moment is step.moment and bool(place.at))
        then = partial(self._went, place) if is_there else None
        self._state.go(lambda _: target, is_jump=True, then=then)

    def commands(self) -> Iterable[Command]:
        yield two_way("right", "left", "{Open|Close} the branch", self._fold, "fold")
        yield Command("enter", "Go to the visit that made this number", self.choose, "go there")
        yield from (each for each in super().commands() if each.keys not in ("right", "enter"))
