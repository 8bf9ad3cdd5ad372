"""Compiles LLVM IR for the host CPU and links it into this process."""

import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from llvmlite import binding

_lock = threading.RLock()
_library_numbers = itertools.count()  # ORC never lets a library's name be used again.

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire,
        after_in_parent=_lock.release,
        after_in_child=_lock._at_fork_reinit,  # type: ignore[attr-defined]
    )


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
def _machine() -> Any:
    features = _host_features().flatten()
    return binding.Target.from_default_triple().create_target_machine(
        cpu=binding.get_host_cpu_name(), features=features, opt=2, reloc="pic", codemodel="small"
    )


@cache
def _linker() -> Any:
    _host_features()
    return binding.create_lljit_compiler()


def _module(text: str, optimized: Iterable[str]) -> Any:
    """Kernels are written as they should run. Only the ``optimized`` functions see passes."""
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = _machine().triple, str(_machine().target_data)
    module.verify()
    for name in optimized:
        options = binding.create_pipeline_tuning_options(speed_level=2)
        passes = binding.create_pass_builder(_machine(), options)
        passes.getFunctionPassManager().run(module.get_function(name), passes)
    return module


class Library:
    """Machine code, which is freed when this object is."""

    def __init__(
        self,
        text: str,
        symbols: Iterable[str],
        imports: Mapping[str, int] | None = None,
        optimized: Iterable[str] = (),
    ) -> None:
        self._source = text, tuple(optimized)
        with _lock:
            image = _machine().emit_object(_module(*self._source))
            builder = binding.JITLibraryBuilder().add_object_img(image)
            builder.add_current_process()
            for symbol, address in (imports or {}).items():
                builder.import_symbol(symbol, address)
            for symbol in symbols:
                builder.export_symbol(symbol)
            self._tracker = builder.link(_linker(), f"pijit{next(_library_numbers)}")

    def assembly(self) -> str:
        """This compiles the text again, in the same way."""
        with _lock:
            return str(_machine().emit_assembly(_module(*self._source)))

    def address(self, symbol: str) -> int:
        return int(self._tracker[symbol])
