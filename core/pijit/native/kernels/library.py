"""Gets machine code for a graph's kernels, and compiles only those that no other graph has.

A recompile, or a compile of a function's caller, mostly has the same kernels as the one before.
"""

import weakref
from collections.abc import Mapping

from pijit.native.kernels.codegen import NativeKernel
from pijit.native.llvm.compiler import Library

_compiled: dict[NativeKernel, tuple["weakref.ref[Library]", str]] = {}
"""Each kernel's library and its name there. A weak dict's callbacks would swallow an interrupt."""
_LINES_OF_A_MODULE = 200
"""Kernels go to LLVM once they have so many lines, which outweigh the cost of any module."""


def module_text(kernels: Mapping[str, NativeKernel]) -> str:
    """Return the LLVM module that defines the kernels under these names."""
    definitions = dict(pair for kernel in kernels.values() for pair in kernel.definitions)
    functions = (kernel.text(name) for name, kernel in kernels.items())
    return "\n\n".join([*functions, *definitions.values()])


class KernelCode:
    """The machine code of some kernels, which lasts as long as this object.

    They are compiled in other threads while more are added. ``is_listed`` says that ``assembly``
    will be asked for. That compiles them all in any case, as one module.
    """

    def __init__(self, is_listed: bool) -> None:
        self.kernels: dict[str, NativeKernel] = {}
        self.was_cached = True
        """Whether none had to be compiled."""
        self._is_listed = is_listed
        self._homes: dict[str, tuple[Library, str]] = {}
        self._waiting: dict[str, NativeKernel] = {}
        self._waiting_lines = 0
        self._whole: Library | None = None

    @property
    def text(self) -> str:
        return module_text(self.kernels)

    def add(self, name: str, kernel: NativeKernel) -> None:
        self.kernels[name] = kernel
        found = None if self._is_listed else _compiled.get(kernel)
        if found and (library := found[0]()):
            self._homes[name] = library, found[1]
            return
        self._waiting[name] = kernel
        self._waiting_lines += kernel.body.count("\n")
        if self._waiting_lines >= _LINES_OF_A_MODULE and not self._is_listed:
            self.compile_the_rest()

    def compile_the_rest(self) -> None:
        """Begin to compile the kernels that are waiting for others to share a module with."""
        waiting, self._waiting, self._waiting_lines = self._waiting, {}, 0
        if not waiting:
            return
        library = Library(module_text(waiting), waiting, is_listed=self._is_listed)
        self._whole = None if self._homes else library
        self.was_cached &= library.was_cached
        for name, kernel in waiting.items():
            self._homes[name] = library, name
            _compiled[kernel] = weakref.ref(library), name

    def link(self) -> dict[str, int]:
        """Wait for all the kernels, and return their addresses."""
        self.compile_the_rest()
        for kernel, (reference, _) in list(_compiled.items()):
            if reference() is None:
                _compiled.pop(kernel, None)
        return {name: library.address(own) for name, (library, own) in self._homes.items()}

    def assembly(self) -> str:
        """Return the host CPU's assembly for all the kernels."""
        if not self.kernels:
            return ""
        return (self._whole or Library(self.text, [], is_listed=True)).assembly()
