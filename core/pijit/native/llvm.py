"""Compiles LLVM IR for the host CPU and links it into this process."""

import contextlib
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

import llvmlite
from llvmlite import binding

from pijit import locks
from pijit.native import objects

_RECIPE = 2
"""Part of each cache key. It changes when this file comes to compile the same text differently."""
_ASSEMBLES = re.compile("x86_64-.*linux")
"""Where LLVM is tested to read back its own assembly. An error in that would end the process."""
_library_numbers = itertools.count()  # ORC never lets a library's name be used again.
_LIBRARIES_PER_LINKER = 16
"""A linker keeps 10 kB of each library that it ever held, until it is freed itself."""
_linkers: dict[int, Any] = {}
"""By each library's id. Here the collector cannot finalize a linker before its libraries."""

with contextlib.suppress(AttributeError):  # Any thread may hold it, to free machine code.
    locks.FOREIGN.append(binding.ffi.lib._lock._lock)


@cache
def _host_features() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system.
        return binding.FeatureMap()


def register_bytes() -> int:
    return 32 if _host_features().get("avx2") else 16


@cache
def _host() -> tuple[str, str, str]:
    features = _host_features().flatten()
    return binding.get_default_triple(), binding.get_host_cpu_name(), features


@cache
def _machine(level: int) -> Any:
    triple, cpu, features = _host()
    return binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=level, reloc="pic", codemodel="small"
    )


@lru_cache(1)
def _linker(generation: int) -> Any:
    _host_features()
    return binding.create_lljit_compiler()


def _parsed(text: str, machine: Any, context: Any = None) -> Any:
    module = binding.parse_assembly(text, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def _optimize(module: Any, machine: Any) -> None:
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = True
    with binding.create_pass_builder(machine, options) as passes:
        manager = passes.getModulePassManager()
        manager.run(module, passes)
        # Its close() frees nothing in llvmlite 0.50, where another base class hides this method.
        binding.NewPassManager._dispose(manager)
        manager.detach()


@contextlib.contextmanager
def _module(text: str, caller: str, is_optimized: bool, level: int) -> Iterator[Any]:
    """In a context of its own, since LLVM's global one keeps every constant for ever."""
    machine, context = _machine(level), binding.create_context()
    try:
        with _parsed(caller, machine, context) as module:
            if is_optimized:
                _optimize(module, machine)
            module.link_in(_parsed(text, machine, context))
            yield module
    except BaseException:
        context.detach()  # The traceback may hold a module, which must not outlive it.
        raise
    context.close()


def _assembled(listing: str) -> bytes:
    """The same instructions as a second code generation would give, in a tenth of the time."""
    binding.initialize_native_asmparser()
    quoted = listing.replace("\\", "\\5C").replace('"', "\\22")
    with _module("", f'module asm "{quoted}"', False, 0) as module:
        return bytes(_machine(2).emit_object(module))


class Library:
    """Machine code, which is freed when this object is."""

    def __init__(
        self,
        text: str,
        symbols: Iterable[str],
        imports: Mapping[str, int] | None = None,
        caller: str = "",
        is_optimized: bool = False,
        level: int = 2,
        is_listed: bool = False,
    ) -> None:
        """``text`` is written as it should run. Only ``caller``, a second module, may see passes.

        ``level`` is the effort that goes into choosing instructions and registers. Level 0 compiles
        five times as fast, and suits code that only stands between kernels. ``is_listed`` says that
        ``assembly`` will be asked for, so that one code generation may serve for both.
        """
        self._source = text, caller, is_optimized, level
        with locks.LLVM:
            versions = _RECIPE, llvmlite.__version__, binding.llvm_version_info
            key = objects.key_of(versions, _host(), self._source)
            self._listing_key = objects.key_of(key, "assembly")
            self._listing: str | None = None
            image = objects.load(key)
            self.was_cached = image is not None
            if image is None and is_listed and _ASSEMBLES.match(_host()[0]):
                self._listing = self.assembly()
                objects.store(key, image := _assembled(self._listing))
            elif image is None:
                with _module(*self._source) as module:
                    image = _machine(level).emit_object(module)
                objects.store(key, image)
            builder = binding.JITLibraryBuilder().add_object_img(image)
            builder.add_current_process()
            for symbol, address in (imports or {}).items():
                builder.import_symbol(symbol, address)
            for symbol in symbols:
                builder.export_symbol(symbol)
            number = next(_library_numbers)
            linker = _linkers[id(self)] = _linker(number // _LIBRARIES_PER_LINKER)
            self._tracker = builder.link(linker, f"pijit{number}")

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            if hasattr(self, "_tracker"):
                self._tracker.close()
            _linkers.pop(id(self), None)

    def assembly(self) -> str:
        """Unless it is at hand or on disk, this compiles the text again, in the same way."""
        listing, self._listing = self._listing, None
        if listing is None and (stored := objects.load(self._listing_key)) is not None:
            listing = stored.decode()
        if listing is None:
            with locks.LLVM, _module(*self._source) as module:
                listing = str(_machine(self._source[-1]).emit_assembly(module))
            objects.store(self._listing_key, listing.encode())
        return listing

    def address(self, symbol: str) -> int:
        return int(self._tracker[symbol])
