"""Gets machine code for a graph's kernels, and compiles only those that no other graph has.

A recompile, or a compile of a function's caller, mostly has the same kernels as the one before.
"""

import weakref
from collections.abc import Mapping

from pijit.native.kernels.codegen import NativeKernel
from pijit.native.llvm.compiler import Library

_compiled: dict[NativeKernel, tuple["weakref.ref[Library]", str]] = {}
"""Each kernel's library and its name there. A weak dict's callbacks would swallow an interrupt."""


def module_text(kernels: Mapping[str, NativeKernel]) -> str:
    """Return the LLVM module that defines the kernels under these names."""
    definitions = dict(pair for kernel in kernels.values() for pair in kernel.definitions)
    functions = (kernel.text(name) for name, kernel in kernels.items())
    return "\n\n".join([*functions, *definitions.values()])


class KernelCode:
    """The machine code of some kernels, which lasts as long as this object.

    ``is_listed`` says that ``assembly`` will be asked for. That compiles them all in any case.
    """

    def __init__(self, kernels: Mapping[str, NativeKernel], is_listed: bool) -> None:
        self.text = module_text(kernels)
        self.addresses: dict[str, int] = {}
        self.was_cached = True
        """Whether none had to be compiled."""
        self._libraries: set[Library] = set()
        self._whole: Library | None = None
        if not is_listed:
            self._borrow(kernels)
        missing = {name: each for name, each in kernels.items() if name not in self.addresses}
        if missing:
            library = Library(module_text(missing), missing, is_listed=is_listed)
            self._libraries.add(library)
            self._whole = None if self.addresses else library
            self.was_cached = library.was_cached
            for name, kernel in missing.items():
                self.addresses[name] = library.address(name)
                _compiled[kernel] = weakref.ref(library), name
        for kernel, (reference, _) in list(_compiled.items()):
            if reference() is None:
                _compiled.pop(kernel, None)

    def _borrow(self, kernels: Mapping[str, NativeKernel]) -> None:
        """Take the addresses of the kernels that other graphs still hold."""
        for name, kernel in kernels.items():
            if (found := _compiled.get(kernel)) and (library := found[0]()):
                self._libraries.add(library)
                self.addresses[name] = library.address(found[1])

    def assembly(self) -> str:
        """Return the host CPU's assembly for all the kernels."""
        if not self.addresses:
            return ""
        return (self._whole or Library(self.text, [], is_listed=True)).assembly()
