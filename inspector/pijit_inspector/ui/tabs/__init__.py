"""The views, one for each tab. They may import all of ``ui`` but ``shell``, and never each other.

To add one, add a module: ``laps.py`` defines a ``View`` whose ``TITLE`` is Laps, and gets a tab and
a key. A view with helpers of its own is a package that exports it. Start at ``diff``.
"""

import importlib
import pkgutil

from pijit_inspector.queries.store.parts import Part
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.absent_view import AbsentView
from pijit_inspector.ui.view import View, ViewHost

STANDARD = (
    *("Profile", "Overview", "Capture", "Guards", "IR"),
    *("Memory", "Encoding", "Timeline", "Diff", "Run", "Kernels"),
)
"""These keep their keys, and are imported only when they are needed. Others follow them."""
_KEYS = "0123456789K"
_SHOWN_WITH = {
    "Profile": Part.CALLS,
    "Guards": Part.GUARDS,
    "IR": Part.STAGES,
    "Memory": Part.MEMORY,
    "Encoding": Part.ENCODING,
    "Timeline": Part.TASKS,
    "Run": Part.CALLS,
    "Kernels": Part.REAL_RUNS,
}
"""It is here, and not in the views, so that drawing the tabs imports none of them."""


def _view_class(name: str) -> type[View]:
    defined = vars(importlib.import_module(f"{__name__}.{name}")).values()
    return next(each for each in View.__subclasses__() if any(each is x for x in defined))


def titles() -> list[str]:
    """List the title of every view, in the order of the tabs."""
    standard = [each.lower() for each in STANDARD]
    others = (each.name for each in pkgutil.iter_modules(__path__) if each.name not in standard)
    return [*STANDARD, *(_view_class(name).TITLE for name in others)]


def empty_for(trace: Trace) -> set[str]:
    """Return the titles of the views that have nothing for a dump. Their keys still say why."""
    return {title for title, part in _SHOWN_WITH.items() if not trace.holds(part)}


def key_of(place: int) -> str:
    """Return the key of a tab: one of its own, or else a function key. ``f1`` is the help."""
    return _KEYS[place] if place < len(_KEYS) else f"f{place - len(_KEYS) + 2}"


def make(name: str, host: ViewHost) -> View:
    """Create a view, or a stand-in if the trace lacks what it shows."""
    view = _view_class(name)
    if view.NEEDS and (why := host.navigator.trace.lacks(view.NEEDS)):
        return AbsentView(host, view.TITLE, why)
    return view(host)
