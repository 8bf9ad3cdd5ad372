"""Compiles LLVM IR for the host CPU and links it into this process."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

from pijit import locks
from pijit.native import objects

_RECIPE = 2
"""Part of each cache key. It changes when this file comes to compile the same text differently."""
_library_numbers = itertools.count()  # ORC never lets a library's name be used again.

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


@cache
def _linker() -> Any:
    _host_features()
    return binding.create_lljit_compiler()


def _parsed(text: str, machine: Any) -> Any:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def _module(text: str, caller: str, is_optimized: bool, level: int) -> Any:
    machine = _machine(level)
    module = _parsed(caller, machine)
    if is_optimized:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    module.link_in(_parsed(text, machine))
    return module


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
    ) -> None:
        """``text`` is written as it should run. Only ``caller``, a second module, may see passes.

        ``level`` is the effort that goes into choosing instructions and registers. Level 0 compiles
        five times as fast, and suits code that only stands between kernels.
        """
        self._source = text, caller, is_optimized, level
        with locks.LLVM:
            versions = _RECIPE, llvmlite.__version__, binding.llvm_version_info
            key = objects.key_of(versions, _host(), self._source)
            image = objects.load(key)
            self.was_cached = image is not None
            if image is None:
                image = _machine(level).emit_object(_module(*self._source))
                objects.store(key, image)
            builder = binding.JITLibraryBuilder().add_object_img(image)
            builder.add_current_process()
            for symbol, address in (imports or {}).items():
                builder.import_symbol(symbol, address)
            for symbol in symbols:
                builder.export_symbol(symbol)
            self._tracker = builder.link(_linker(), f"pijit{next(_library_numbers)}")

    def assembly(self) -> str:
        """This compiles the text again, in the same way."""
        with locks.LLVM:
            return str(_machine(self._source[-1]).emit_assembly(_module(*self._source)))

    def address(self, symbol: str) -> int:
        return int(self._tracker[symbol])
