"""What ``--values`` costs a simulation, in time, memory and disk: python benchmarks/values_cost.py

Its loop also draws, appends and prints. Each run has an empty disk cache, and the ways take turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inspector_speed import COMMAND
from travel_speed import SIMULATION

REPEATS = {5_000: 5, 50_000: 1}
"""By the simulation's steps."""
MEBIBYTE = 1 << 20


def run(command: list[str | Path]) -> tuple[float, float]:
    """Return a command's seconds, and the MiB of the largest of its processes."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"PIJIT_CACHE_DIR": cache}
        child = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, status
    if status:
        raise SystemExit(f"{command} failed")
    return seconds, usage.ru_maxrss / 1024


def compare(folder: Path, steps: int, repeats: int) -> None:
    script, trace = folder / "simulation.py", folder / "run.pijit"
    script.write_text(SIMULATION.replace("simulate(5000)", f"simulate({steps})"))
    recorded: list[str | Path] = [*COMMAND, "trace", script, "--no-ui", "-o", trace]
    ways: dict[str, list[str | Path]] = {
        "python -m pijit": [sys.executable, "-m", "pijit", script],
        "plain NumPy": [sys.executable, script],
        "trace": recorded,
        "trace --values": [*recorded, "--values"],
    }
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
    sizes = {}
    for name, command in [*ways.items()] * repeats:
        runs[name].append(run(command))
        sizes[name] = f"{trace.stat().st_size / MEBIBYTE:.1f}" if trace in command else ""
    compiled = statistics.median(seconds for seconds, _ in runs["python -m pijit"])
    for name, own in runs.items():
        seconds, memory = (statistics.median(column) for column in zip(*own, strict=True))
        cells = f"{steps:,}", name, f"{seconds:.2f}", f"{seconds / compiled:.2f}", f"{memory:.0f}"
        print(f"| {' | '.join(cells)} | {sizes[name]} |", flush=True)


def main() -> None:
    print("| steps | run by | seconds | / compiled | peak MiB | trace, MiB |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for steps, repeats in REPEATS.items():
            compare(Path(folder), steps, repeats)


if __name__ == "__main__":
    main()
