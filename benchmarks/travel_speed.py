"""Times the Run view in a pseudo-terminal: python benchmarks/travel_speed.py [SCRIPT LINE]

Each time runs from writing a key to the frame that shows the new place. The peer is the plain
script, which a debugger that only goes forwards must run again to reach an earlier visit.
"""

import argparse
import os
import random
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from inspector_speed import COMMAND, Terminal, opened
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import Trace

SIMULATION = """\
import numpy as np

def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u

def simulate(steps):
    rng = np.random.default_rng(1)
    u, v, totals = np.ones((256, 256)), np.zeros((256, 256)), []
    v[100:150, 100:150] = 0.5
    for step in range(steps):
        uvv = u * v * v
        feed = 0.035 + 0.001 * rng.standard_normal(256)
        u = u + 0.16 * laplacian(u) - uvv + feed * (1 - u)
        v = v + 0.08 * laplacian(v) + uvv - 0.095 * v
        totals.append(v.sum())
        if step % 500 == 0:
            print(step, totals[-1])
    return u

print(simulate(5000).mean())
"""
SIMULATION_LINE = 13
JUMPS, STEPS = 10, 20
SETTLING_SECONDS, READING_SECONDS, BETWEEN_KEYS_SECONDS = 8, 1.0, 0.2
PRESENT_LINE, LABEL = "▷".encode(), b" visit "
NEIGHBOURS = (
    ("step", "s", PRESENT_LINE),
    ("step back", "S", PRESENT_LINE),
    ("next line", "n", PRESENT_LINE),
    ("previous line", "N", PRESENT_LINE),
    ("next trip", "t", LABEL),
    ("previous trip", "T", LABEL),
)


def idle(terminal: Terminal, seconds: float) -> None:
    end = time.perf_counter() + seconds
    while (left := end - time.perf_counter()) > 0:
        if select.select([terminal.descriptor], [], [], left)[0]:
            os.read(terminal.descriptor, 1 << 20)


def timed(terminal: Terminal, keys: str, shown: bytes, pause: float) -> float:
    idle(terminal, pause)
    start = time.perf_counter()
    os.write(terminal.descriptor, keys.encode())
    return terminal.wait_for(shown, start)


def jump(terminal: Terminal, line: int, visit: int) -> float:
    """Go to a visit of a line by a breakpoint, from the start of the run."""
    breakpoint = f"B{line} visit {visit}\r"
    os.write(terminal.descriptor, f"^{breakpoint}".encode())
    taken = timed(terminal, "c", f"visit {visit:,} of".encode(), READING_SECONDS)
    os.write(terminal.descriptor, breakpoint.encode())
    return taken


def journeys(trace: Path, line: int, size: list[int]) -> Iterator[tuple[str, list[float]]]:
    with Trace(trace) as read:
        timeline = timeline_of(read)
        place = timeline.program.index[timeline.index.files[0].file, line]
        total, starts = timeline.totals[place], timeline.starts
    with opened(trace, *size) as (terminal, _):
        idle(terminal, SETTLING_SECONDS)
        visits = random.Random(0).sample(range(2, total), JUMPS)
        yield "any visit", [jump(terminal, line, each) for each in visits]
        for name, key, shown in NEIGHBOURS:
            jump(terminal, line, total // 2)
            idle(terminal, READING_SECONDS)
            yield name, [timed(terminal, key, shown, BETWEEN_KEYS_SECONDS) for _ in range(STEPS)]
    with opened(trace, *size) as (terminal, _):
        idle(terminal, SETTLING_SECONDS)
        times = []
        for start in [each for each in starts if 0 < each.counts[place] < total][1::3]:
            jump(terminal, line, start.counts[place] + 1)
            times.append(timed(terminal, "T", LABEL, READING_SECONDS))
        yield "previous trip, over a checkpoint", times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", nargs="?", type=Path, help="default: a 5,000-step simulation")
    parser.add_argument("line", nargs="?", type=int, default=SIMULATION_LINE, help="in a loop")
    parser.add_argument("--size", default="140x40", help="columns and rows (default: 140x40)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        script, trace = options.script or Path(folder, "simulation.py"), Path(folder, "run.pijit")
        if options.script is None:
            script.write_text(SIMULATION)
        recording = [*COMMAND, "trace", script, "--values", "--no-ui", "-o", trace]
        subprocess.run(recording, check=True, capture_output=True)
        start = time.perf_counter()
        subprocess.run([sys.executable, script], check=True, capture_output=True)
        half = (time.perf_counter() - start) * 1000 / 2
        print(f"Half of the plain run takes {half:.0f} ms.\n")
        print(f"| at {options.size} | median, ms | slowest, ms | median / half a plain run |")
        print("|---|---|---|---|")
        for name, times in journeys(trace, options.line, list(map(int, options.size.split("x")))):
            median = statistics.median(times)
            print(f"| {name} | {median:.0f} | {max(times):.0f} | {median / half:.3f} |", flush=True)


if __name__ == "__main__":
    main()
