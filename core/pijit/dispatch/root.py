"""What a jitted function's calls share, and the two ways in which they run as plain Python.

A function *rests* for some calls if compiled ones have lost time. A *program* is a long function
with loops that is not one graph. Compiling all its pieces would cost more than most of them save,
so it runs as under ``python -m pijit``: plain, with its hot functions and loops compiled.
"""

import os
import sys
import threading
import types
from typing import Any

import numpy as np

from pijit.auto import report
from pijit.auto.adopting import Adoption, reachable_functions
from pijit.auto.monitor import Monitor
from pijit.auto.originals import original_of
from pijit.capture.bytecode.assembler import with_code
from pijit.capture.bytecode.decoder import decode
from pijit.capture.frame import Capture
from pijit.dispatch import budget, stack
from pijit.dispatch.budget import Budget, Declined
from pijit.dispatch.cache import CodeCache
from pijit.dispatch.debugging import BREAKPOINTS
from pijit.dispatch.dispatcher import Dispatcher
from pijit.dispatch.observer import ObservedCall
from pijit.dispatch.options import Stats
from pijit.dispatch.regions.promoting import RegionPromoter
from pijit.utils.codes import nested_codes
from pijit.utils.origins import is_users_file

LEAST_PROGRAM = 200
"""Instructions, with those of its callees."""
_IS_A_PROGRAM = (
    "it is long, and is not one graph. So it runs as plain Python, and its functions and loops are "
    "compiled once they prove hot"
)


def _is_first_thread_and_process() -> bool:
    """Return whether this is where counts are the same on every run, unlike in a pool's worker."""
    pools = sys.modules.get("multiprocessing")
    is_worker = pools is not None and pools.parent_process() is not None
    return threading.current_thread() is threading.main_thread() and not is_worker


class _FirstCapture(Budget):
    """Has ``root`` adopt its callees if its first capture ends at a break."""

    def __init__(self, root: "RootFrame", arguments: tuple[Any, ...]) -> None:
        super().__init__()
        self._first: tuple[RootFrame, list[type]] | None = root, list(map(type, arguments))

    def admit(self, captured: Capture) -> int:
        first, self._first = self._first, None
        if first and captured.stop is not None:
            root, classes = first
            # One that takes arrays and only calls NumPy is a kernel, whose pieces will all be hot.
            is_numpys = (captured.stop.callee or "").startswith(("np.", "numpy."))
            is_kernel = is_numpys and np.ndarray in classes
            if not is_kernel and root.become_program(classes):
                raise Declined(_IS_A_PROGRAM)
        return super().admit(captured)


class RootFrame:
    """What each call needs, in slots, which are quicker to read than the wrapper's attributes."""

    __slots__ = (
        *("binder", "cache", "code", "dispatcher", "first", "function", "program", "stats"),
        *("_counting_code", "_depth", "_process", "_rest"),
    )

    def __init__(
        self,
        function: types.FunctionType,
        first: tuple[Any, ...],
        dispatcher: Dispatcher,
        stats: Stats,
    ) -> None:
        self.function, self.dispatcher, self.stats = function, dispatcher, stats
        self.first = first
        """The arguments that come before the caller's, such as a method's ``self``."""
        self.code: types.CodeType | None = None
        """The code that ``cache`` and ``binder`` are for."""
        self.cache: CodeCache | None = None
        """None while calls go to ``call_plain``."""
        self.program: Adoption | None = None
        self._rest = self._depth = self._process = 0

    def load_cache(self, args: tuple[Any, ...]) -> None:
        """Look up the cache, on the first call and whenever the function gets new code."""
        code, compiler = self.function.__code__, self.dispatcher.compiler
        self.program, self._rest = None, 0
        self.cache = stack.with_recursion_headroom(self.dispatcher.cache_of, self.function)
        if self.cache is not None:
            self.binder = self.cache.new_binder()
            if type(compiler.budget) is Budget and not compiler.entries and not compiler.copies:
                compiler.budget = _FirstCapture(self, args)
        self.code = code

    def _may_run_plain(self) -> bool:
        """Return whether plain calls would not show the frames of pijit's between, as warn does."""
        return self.cache is not None and "warn" not in self.function.__code__.co_names

    def become_program(self, classes: list[type]) -> bool:
        """Make this a program if it is one. ``classes`` are those of its arguments."""
        if not self._may_run_plain() or not _is_first_thread_and_process() or BREAKPOINTS:
            return False
        if not is_users_file(self.function.__code__.co_filename):  # Its callees get no counters.
            return False
        functions = reachable_functions(self.function, classes)
        codes = [x for each in functions for x in nested_codes(original_of(each.__code__))]
        instructions = [instr for code in codes for instr in decode(code).instructions]
        has_loop = any(x.op == "for_iter" for x in instructions)
        has_loop = has_loop or (self.cache is not None and self.cache.code.has_loops)
        is_recursive = any(self.function.__name__ in code.co_names for code in codes)
        if len(instructions) < LEAST_PROGRAM or not has_loop or is_recursive:
            return False
        monitor = Monitor()
        monitor.promoter = RegionPromoter(monitor, self.dispatcher.compiler)
        program = Adoption(monitor, functions, self.function.__code__)
        if self.function not in program.codes:
            return False
        self._counting_code = program.codes.pop(self.function)  # Other threads keep its own.
        report.add(monitor)
        self.program, self.cache, self._process = program, None, os.getpid()
        return True

    def rest_if_losing(self, args: tuple[Any, ...]) -> None:
        compiler = self.dispatcher.compiler
        if (calls := compiler.budget.calls_to_rest(args)) and self.cache and self._may_run_plain():
            compiler.note_not_worth_it(self.cache.entry, budget.SHORT_CALLS)
            self._rest, self.cache = calls, None

    def call_plain(self, args: tuple[Any, ...], kwargs: Any, call: ObservedCall | None) -> Any:
        """Run a call that has no cache to go to."""
        if self._rest > 0 and self._depth < stack.SHALLOW:
            self._rest -= 1
            self.stats.fallbacks += 1
            if not self._rest:
                self.code = None
            if call is not None:
                call.ran(None)
            self._depth += 1
            try:
                return self.function(*args, **kwargs)
            finally:
                self._depth -= 1
        if self.program and self._process == os.getpid() and _is_first_thread_and_process():
            twin = with_code(self.function, self._counting_code)
            return self.program.call(twin, *args, **kwargs)
        return (self.dispatcher.stand_in(self.function, ()) or self.function)(*args, **kwargs)
