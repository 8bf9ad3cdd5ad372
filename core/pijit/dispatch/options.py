"""The options of ``jit``, and the counters that it keeps."""

import os
from dataclasses import dataclass
from typing import Any

from pijit.backends.pipeline import BACKENDS, make_backend
from pijit.backends.protocol import Backend
from pijit.errors import DeviceError
from pijit.targets import DEFAULT_DEVICE, Target, load_target, with_tiles

forced_backend: str | None = None
"""Set by ``pijit-inspect trace --backend``, to override the script's own choice."""


@dataclass
class Stats:
    """Totals over a function and its resume functions."""

    calls: int = 0
    compiles: int = 0
    recompiles: int = 0
    graphs: int = 0
    breaks: int = 0
    """Source positions, however often each is met."""
    fallbacks: int = 0
    """Frames that were given up and run as plain Python."""
    host_ops: int = 0
    exits: int = 0
    """Times that a graph handed a running loop to Python."""


@dataclass(frozen=True)
class Options:
    """The options of one jitted function, with its devices loaded."""

    fullgraph: bool
    dynamic: bool | None
    backend: str
    npu: Target
    """What the simulator runs on, and what a recording shows whichever backend runs."""
    target: Target
    """What the backend compiles for."""

    @staticmethod
    def checked(
        fullgraph: bool, dynamic: bool | None, backend: str, device: Any, tiles: Any
    ) -> "Options":
        """Validate the arguments of ``jit``, and load the devices that they name."""
        if backend not in BACKENDS:
            raise ValueError(f"unknown backend {backend!r}: choose from {', '.join(BACKENDS)}")
        if dynamic is not None and not isinstance(dynamic, bool):
            raise ValueError(f"dynamic must be None, True or False, not {dynamic!r}")
        if device is not None and not isinstance(device, str | os.PathLike):
            raise DeviceError(f"device must be a name or the path of a TOML file, not {device!r}")
        npu = with_tiles(load_target(device or DEFAULT_DEVICE), tiles)
        if npu.cycles is None or npu.host_ops:
            raise DeviceError(
                f"{device} is not a simulated device: it needs [cycles] and no host_ops"
            )
        target = with_tiles(load_target("cpu"), tiles) if backend == "native" else npu
        return Options(bool(fullgraph), dynamic, backend, npu, target)

    @property
    def is_for_speed(self) -> bool:
        """Whether what does not pay is left to Python. The other backends are for study."""
        return self.backend == "native" and not self.fullgraph

    def make_backend(self) -> Backend:
        return make_backend(self.backend, self.target)
