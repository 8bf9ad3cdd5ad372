"""Compiles LLVM IR for the host CPU and links it into this process.

Every call into LLVM is ``shielded``. An interrupt between a call that takes over an object and the
line of llvmlite's that notes this would have the object freed twice.
"""

import contextlib
import itertools
import re
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding

from pijit.native.llvm import disk_cache, places
from pijit.native.llvm.background import Generation
from pijit.utils import locks
from pijit.utils.interrupts import shielded

_RECIPE = 3
"""Part of each cache key. It changes when this file comes to compile the same text differently."""
_ASSEMBLES = re.compile("x86_64-.*linux")
"""Where LLVM is tested to read back its own assembly. An error in that would end the process."""
_NO_SEAT = -1
"""Stands for whichever thread holds ``locks.LLVM``."""
_library_numbers = itertools.count()  # ORC never lets a library's name be used again.
_LIBRARIES_PER_LINKER = 16
"""A linker keeps 10 kB of each library that it ever held, until it is freed itself."""
_linked: dict["weakref.ref[Library]", tuple[Any, Any]] = {}
"""The tracker and the linker of each library. Here the collector cannot finalize either."""
_unfinished: set["_ObjectCode"] = set()
"""Those whose module LLVM may still be reading."""

with contextlib.suppress(AttributeError):  # Another user of llvmlite may hold it in any thread.
    locks.FOREIGN.append(binding.ffi.lib._lock._lock)


class _HostTarget(NamedTuple):
    """What code is generated for. All of it is part of each cache key."""

    triple: str
    cpu: str
    features: str
    relocation: str
    code_model: str


@cache
def _host_features() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        return binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system.
        return binding.FeatureMap()


@cache
def host_features() -> frozenset[str]:
    """Return the names of the instruction sets that this CPU has."""
    return frozenset(name for name, is_there in shielded(_host_features).items() if is_there)


def register_bytes() -> int:
    return 32 if "avx2" in host_features() else 16


@cache
def _host() -> _HostTarget:
    features = _host_features().flatten()
    triple, cpu = binding.get_default_triple(), binding.get_host_cpu_name()
    if sys.platform == "win32":
        # With no JITLink, sections may lie any distance apart, and COFF's stubs for data are wrong.
        return _HostTarget(f"{triple}-elf", cpu, features, "static", "large")
    return _HostTarget(triple, cpu, features, "pic", "small")


@cache
def _machine(level: int, seat: int) -> Any:
    """Return a target machine that only the thread in this seat generates code with."""
    host = _host()
    return binding.Target.from_triple(host.triple).create_target_machine(
        cpu=host.cpu,
        features=host.features,
        opt=level,
        reloc=host.relocation,
        codemodel=host.code_model,
    )


@lru_cache(1)
def _linker(generation: int) -> Any:
    """Return a JIT linker. Each new ``generation`` gets a fresh one.

    JITLink keeps a library's code and constants together, as the small code model needs. The
    default linker maps them apart, and aborts if a large array has come between them.
    """
    _host_features()
    return binding.create_lljit_compiler(use_jit_link=_host().code_model == "small")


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
def _module(text: str, is_optimized: bool, level: int) -> Iterator[Any]:
    """Yield the module of some IR, optimized if asked.

    The module has a context of its own, since LLVM's global one keeps every constant for ever.
    """
    machine, context = _machine(level, _NO_SEAT), binding.create_context()
    try:
        with _parsed(text, machine, context) as module:
            if is_optimized:
                _optimize(module, machine)
            yield module
    except BaseException:
        context.detach()  # The traceback may hold a module, which must not outlive it.
        raise
    context.close()


def _assembled(listing: str) -> bytes:
    """Assemble a listing, which takes a tenth of the time of generating its code again."""
    binding.initialize_native_asmparser()
    quoted = listing.replace("\\", "\\5C").replace('"', "\\22")
    with _module(f'module asm "{quoted}"', False, 0) as module:
        return bytes(_machine(2, _NO_SEAT).emit_object(module))


def _unload_dropped() -> None:
    """Free the code of the libraries that have gone. A finalizer would swallow an interrupt."""
    for library in [each for each in _linked if each() is None]:
        _linked[library][0].close()
        del _linked[library]  # Only now may its linker go.


class _ObjectCode:
    """The object code of some IR, from the disk cache or else from LLVM in another thread."""

    _generation: Generation

    def __init__(self, text: str, is_optimized: bool, level: int, is_listed: bool) -> None:
        for earlier in [each for each in _unfinished if each._generation.is_done]:
            earlier.image()  # After an interrupt, nothing else would ask for it.
        self._source = text, is_optimized, level
        self._listing: str | None = None
        versions = _RECIPE, llvmlite.__version__, binding.llvm_version_info
        self._key = disk_cache.key_of(versions, _host(), self._source)
        self._listing_key = disk_cache.key_of(self._key, "assembly with locations")
        self._image = disk_cache.load(self._key)
        self.was_cached = self._image is not None
        if not self.was_cached:
            self._is_text = is_listed and bool(_ASSEMBLES.match(_host().triple))
            with contextlib.ExitStack() as stack:
                module = stack.enter_context(self._parse(has_locations=self._is_text))
                self._generation = Generation(module, partial(_machine, level), self._is_text)
                self._open_module = stack.pop_all()
            _unfinished.add(self)

    def _parse(self, has_locations: bool) -> contextlib.AbstractContextManager[Any]:
        text, is_optimized, level = self._source
        return _module(places.with_locations(text) if has_locations else text, is_optimized, level)

    def image(self) -> bytes:
        if self._image is None:
            _unfinished.remove(self)
            with self._open_module:
                written = self._generation.result()
            if self._is_text:
                disk_cache.store(self._listing_key, written)
                self._listing = written.decode()
                written = _assembled(places.without_locations(self._listing))
            disk_cache.store(self._key, written)
            self._image = written
        return self._image

    def take_image(self) -> bytes:
        image, self._image = self.image(), b""
        return image

    def assembly(self) -> str:
        self.image()
        listing, self._listing = self._listing, None
        if listing is not None:
            return listing
        if (stored := disk_cache.load(self._listing_key)) is not None:
            return stored.decode()
        with self._parse(has_locations=True) as module:
            listing = str(_machine(self._source[-1], _NO_SEAT).emit_assembly(module))
        disk_cache.store(self._listing_key, listing.encode())
        return listing


class Library:
    """Machine code. Once this object has gone, the next library to be made frees it."""

    def __init__(
        self,
        text: str,
        symbols: Iterable[str],
        imports: Mapping[str, int] | None = None,
        is_optimized: bool = False,
        level: int = 2,
        is_listed: bool = False,
    ) -> None:
        """Load the IR's code from the disk cache, or begin to compile it in another thread.

        ``text`` is written as it should run, unless ``is_optimized`` asks for LLVM's passes.
        ``level`` is the effort that goes into choosing instructions and registers. Level 0 compiles
        five times as fast, and suits code that only stands between kernels. ``is_listed`` says that
        ``assembly`` will be asked for, so that one code generation may serve for both.
        """
        self._symbols, self._imports = list(symbols), imports or {}
        self._addresses: dict[str, int] | None = None

        def begin() -> _ObjectCode:
            _unload_dropped()
            return _ObjectCode(text, is_optimized, level, is_listed)

        self._code = shielded(begin)
        self.was_cached = self._code.was_cached

    def link(self, imports: Mapping[str, int] | None = None) -> dict[str, int]:
        """Wait for the code, link it with some more imports, and return its symbols' addresses."""
        return self._addresses or shielded(partial(self._link, imports or {}))

    def _link(self, imports: Mapping[str, int]) -> dict[str, int]:
        if self._addresses is not None:
            return self._addresses
        builder = binding.JITLibraryBuilder().add_object_img(self._code.take_image())
        builder.add_current_process()
        for symbol, address in {**self._imports, **imports}.items():
            builder.import_symbol(symbol, address)
        for symbol in self._symbols:
            builder.export_symbol(symbol)
        number = next(_library_numbers)
        linker = _linker(number // _LIBRARIES_PER_LINKER)
        tracker = builder.link(linker, f"pijit{number}")
        _linked[weakref.ref(self)] = tracker, linker
        self._addresses = {symbol: int(tracker[symbol]) for symbol in self._symbols}
        return self._addresses

    def assembly(self) -> str:
        """Return the assembly. Unless it is at hand or on disk, the text is compiled again."""
        return shielded(self._code.assembly)

    def address(self, symbol: str) -> int:
        return self.link()[symbol]
