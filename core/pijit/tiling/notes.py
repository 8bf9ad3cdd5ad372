"""Says in a sentence why a kernel's tile has its shape."""

from collections.abc import Sequence

from pijit.tiling.builder import BuiltProgram


def noted(built: BuiltProgram, sizes: Sequence[int], *reasons: str) -> BuiltProgram:
    """Reasons that are empty do not apply."""
    shape = "x".join(map(str, sizes)) or "1"
    return built._replace(note=f"tile {shape}: {'; '.join(filter(None, reasons))}")


def halved(times: int, memory: str) -> str:
    how_often = {1: "once", 2: "twice"}.get(times, f"{times} times")
    return f"halved {how_often} to fit {memory}" if times else ""
