"""Notes the visits in which something happened, such as a warning or some output."""

from collections import Counter, defaultdict
from collections.abc import Callable
from types import FrameType, TracebackType

from pijit.recording.values.modules import UsersModule, UsersModules
from pijit.recording.values.stacks import outwards
from pijit.trace.checkpoints import EXCEPTION, EXIT, NAN, OVERFLOW, WARNING, Checkpoint, Mark, Visit

MOST_OF_A_KIND = 1024
"""Past this many, only every second is kept, then every fourth, and so on, and the last."""
_MOST_CHARACTERS = 200


def words_of(error: BaseException) -> str:
    """Return the start of an exception's or a warning's message, without running its code."""
    return next((each for each in error.args if type(each) is str), "")[:_MOST_CHARACTERS]


class Marks:
    def __init__(self, modules: UsersModules) -> None:
        self._modules = modules
        self._kept: dict[str, list[Mark]] = defaultdict(list)
        self._seen, self._halvings = Counter[str](), Counter[str]()
        self.on_mark: Callable[[Mark], None] | None = None

    def add(
        self, kind: str, module: UsersModule, line: int, text: str, visit: int | None = None
    ) -> None:
        """Mark a visit of a line, by default its latest."""
        kept, place = self._kept[kind], self._seen[kind]
        self._seen[kind] += 1
        if place and (place - 1) % (1 << self._halvings[kind]):  # It was kept only as the last.
            kept.pop()
        if len(kept) >= MOST_OF_A_KIND:
            kept[:] = kept[::2]
            self._halvings[kind] += 1
        at = module.visit(line) if visit is None else Visit(module.file, line, visit)
        kept.append(Mark(kind, at, self._modules.time(), text.encode(errors="replace").decode()))
        if self.on_mark:
            self.on_mark(kept[-1])

    def add_first_error(self, is_nan: bool, path: str, line: int, visit: int) -> None:
        if place := self._modules.place_of(path, line):
            text = "the first NaN is made here" if is_nan else "the first overflow happens here"
            self.add(NAN if is_nan else OVERFLOW, *place, text, visit)

    def add_exit(self, path: str, line: int, why: str) -> None:
        """Mark the visit that an exit has stopped before."""
        if place := self._modules.place_of(path, line):
            self.add(
                EXIT, *place, f"the compiled loop exits: {why}", place[0].visit(place[1]).number + 1
            )

    def add_warning(self, warning: Warning, frame: FrameType) -> None:
        """Mark the innermost of the user's lines that is running."""
        for each in outwards(frame):
            if place := self._modules.place_of(each.f_code.co_filename, each.f_lineno):
                self.add(WARNING, *place, f"{type(warning).__name__}: {words_of(warning)}")
                return

    def add_exception(self, error: BaseException) -> tuple[UsersModule, int] | None:
        """Mark the innermost of the user's lines in a traceback, and return it."""
        entry: TracebackType | None = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
        place = None
        while entry is not None:
            path = entry.tb_frame.f_code.co_filename
            place = self._modules.place_of(path, entry.tb_lineno) or place
            entry = entry.tb_next
        if place is not None:
            name, words = type(error).__name__, words_of(error)
            self.add(EXCEPTION, *place, f"{name}: {words}" if words else name)
        return place

    def all(self) -> list[Mark]:
        return sorted((x for kept in self._kept.values() for x in kept), key=lambda x: x.time)

    def precedes_nan(self, checkpoint: Checkpoint) -> bool:
        """Return whether there has been a NaN, and a checkpoint was taken before the first."""
        for mark in self._kept[NAN][:1]:
            for place, module in enumerate(self._modules.by_path.values()):
                if module.file == mark.visit.file and place < len(checkpoint.visits):
                    count = checkpoint.visits[place][[*module.lines].index(mark.visit.line)]
                    return count < mark.visit.number
            return True
        return False
