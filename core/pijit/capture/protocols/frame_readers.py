"""Looks for code that a call may reach and that reads a frame's variables, as ``df.query`` does.

The search goes by names. Each name that reached code mentions is looked up in each module and class
that has been reached. So it finds more than can really run, and it runs none of the user's code.
"""

import gc
import sys
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pijit.capture.model import data
from pijit.capture.registry import JitWrapper

MAX_OBJECTS = 20_000
MAX_ITEMS = 64
"""A longer container is taken to hold data, and not code."""
_READS_VARIABLES = frozenset({"f_locals", "getargvalues"})
_WALKS_A_TRACEBACK = frozenset({"getinnerframes", "tb_next", "walk_tb"})
_CONTAINERS = frozenset(map(id, (list, tuple, dict, set, frozenset, deque)))
"""By id, since hashing a class may run its metaclass's code."""


def reads_variables(code: types.CodeType) -> bool:
    """Return whether this code itself names a frame's variables, other than to show an error."""
    names = code.co_names
    return not _READS_VARIABLES.isdisjoint(names) and _WALKS_A_TRACEBACK.isdisjoint(names)


class FrameReaderSearch:
    """One search. ``follows`` says, given its globals, whether to look inside a function.

    It may reach thousands of a package's functions, so it goes in rounds and takes them in bulk.
    """

    def __init__(self, follows: Callable[[dict[str, Any]], bool]) -> None:
        self._follows = follows
        self._reached: list[Any] = []
        """What the next round visits, unless it has been seen."""
        self._seen: dict[int, Any] = {}
        self._names: set[str] = set()
        self._unnamed: defaultdict[str, list[Any]] = defaultdict(list)
        """By name, the members of modules and classes that no reached code has mentioned yet."""
        self._looked_up: defaultdict[int | str, set[str]] = defaultdict(set)
        """The names tried so far in some globals, by their id, or in a package, by its name."""
        self._is_found = False

    def finds_reader(self, roots: Iterable[Any]) -> bool:
        """Return whether a reader can be reached from these objects, or from what was added."""
        self._reached += roots
        while self._reached and not self._is_found:
            tracked = list(filter(gc.is_tracked, self._reached))  # Plain data is not tracked.
            by_id, self._reached = dict(zip(map(id, tracked), tracked, strict=True)), []
            new = {key: each for key, each in by_id.items() if key not in self._seen}
            self._seen |= new
            if len(self._seen) >= MAX_OBJECTS:
                break
            functions: defaultdict[int, list[types.FunctionType]] = defaultdict(list)
            for each in new.values():
                if type(each) is types.FunctionType:
                    functions[id(each.__globals__)].append(each)
                else:
                    self._visit(each)
            for of_one_module in functions.values():
                self._visit_functions(of_one_module)
        return self._is_found

    def add_code(self, codes: list[types.CodeType], globals: dict[str, Any]) -> None:
        """Search from the code of a module's functions, and from that of those defined in them."""
        names: set[str] = set()
        while codes:
            names.update(*[code.co_names for code in codes])
            if not _READS_VARIABLES.isdisjoint(names) and any(map(reads_variables, codes)):
                self._is_found = True
            codes = [x for code in codes for x in code.co_consts if type(x) is types.CodeType]
        self._reached += map(globals.get, self._untried(names, id(globals)))
        if type(package := globals.get("__package__")) is str:
            submodules = [f"{package}.{name}" for name in self._untried(names, package)]
            self._reached += map(sys.modules.get, submodules)
        for name in names - self._names:
            self._reached.append(sys.modules.get(name))  # It may import that.
            self._reached += self._unnamed.pop(name, ())
        self._names |= names

    def _untried(self, names: set[str], place: int | str) -> set[str]:
        """Return the names that have not been looked up in a place, and note that they now are."""
        new = names - self._looked_up[place]
        self._looked_up[place] |= new
        return new

    def _visit_functions(self, functions: list[types.FunctionType]) -> None:
        """Visit functions that have the same globals."""
        globals = functions[0].__globals__
        if not self._follows(globals):  # They may be a library's wrappers around the program's.
            self._reached += [vars(each).get("__wrapped__") for each in functions]
            return
        self.add_code([each.__code__ for each in functions], globals)
        for each in functions:
            self._reached += each.__closure__, each.__defaults__, each.__kwdefaults__

    def _visit(self, found: Any) -> None:
        kind = type(found)
        if kind is types.ModuleType:
            if self._follows(vars(found)):
                self._add_members(vars(found), is_class=False)
        elif issubclass(kind, type):
            self._add_members(data.namespace(found), is_class=True)
            self._reached += data.mro(found)
        elif issubclass(kind, JitWrapper):  # The rest of it is the compiler's own.
            self._reached.append(vars(found).get("__wrapped__"))
        elif id(kind) not in _CONTAINERS or len(found) <= MAX_ITEMS:
            self._reached += gc.get_referents(found)

    def _add_members(self, namespace: Mapping[str, Any], is_class: bool) -> None:
        for name, member in list(namespace.items()):
            if type(name) is not str:
                continue
            # Python may call a special method, though no code mentions it.
            if name in self._names or (is_class and name.startswith("__")):
                self._reached.append(member)
            else:
                self._unnamed[name].append(member)
