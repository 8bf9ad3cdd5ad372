"""Declares what can be fuzzed. Each ``fuzz_NAME.py`` beside this file defines one ``TARGET``.

``python tests/fuzz/run.py NAME`` fuzzes one with atheris. The inputs in ``kept/NAME/`` once
failed, and pytest replays them with the seeds. A kept input whose name ends in ``.gz`` is unpacked.
"""

import atexit
import contextlib
import gzip
import importlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Target:
    read: Callable[[bytes], object]
    """Does with an input all that the product would."""
    refusals: tuple[type[BaseException], ...]
    """The errors that reach a user as one clear message. Any other is a finding."""
    seeds: Callable[[], Iterable[bytes]]
    """Good inputs, none of which may be refused."""
    words: Sequence[str | bytes] = ()
    """Tokens for the fuzzer to splice in."""
    mutate: Callable[[bytes, int, int], bytes] | None = None
    """Makes a new input from an old one, a largest size and a random seed, in place of atheris."""

    def attempt(self, data: bytes) -> None:
        with contextlib.suppress(*self.refusals):
            self.read(data)


def names() -> list[str]:
    return sorted(path.stem.removeprefix("fuzz_") for path in HERE.glob("fuzz_*.py"))


def target(name: str) -> Target:
    return importlib.import_module(f"fuzz_{name}").TARGET


def kept(name: str) -> list[Path]:
    return sorted((HERE / "kept" / name).glob("*"))


def contents(path: Path) -> bytes:
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


@cache
def scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="pijit-fuzz-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def as_file(data: bytes, name: str = "input") -> str:
    """For a reader that takes a path. The next input with this name takes its place."""
    (path := scratch() / name).write_bytes(data)
    return str(path)
