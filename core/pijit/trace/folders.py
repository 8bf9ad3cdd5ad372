"""Where the traces of one run's processes lie."""

import os
from pathlib import Path

SUFFIX = ".pijit"
WORKERS_SUFFIX = ".workers"


def workers_folder(trace: str | os.PathLike[str]) -> Path:
    """The children of the process that writes ``run.pijit`` record in ``run.workers``."""
    path = Path(trace)
    return path.parent / (path.name.removesuffix(SUFFIX) + WORKERS_SUFFIX)


def traces_in(folder: str | os.PathLike[str]) -> list[Path]:
    """The files that a folder stands for: its traces, their workers, and its workers' parent."""
    path = Path(folder)
    found = sorted(path.glob(f"*{SUFFIX}"))
    found += sorted(path.glob(f"*{WORKERS_SUFFIX}/*{SUFFIX}"))
    if path.suffix == WORKERS_SUFFIX:
        found.insert(0, path.with_suffix(SUFFIX))
    return [each for each in found if each.is_file()]
