"""Times how soon `debug` reaches a stop in a hot loop: python benchmarks/live_speed.py

The program is the simulation of travel_speed.py. Each time runs from the start of the script's
process to the pause. The peers run the same number of steps, and the best of three counts.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pijit_inspector.cli.launch import ScriptJob
from pijit_inspector.live.debugger import Debugger
from pijit_inspector.live.messages import AtVisit
from pijit_inspector.live.program import Debuggee
from pijit_inspector.queries.navigation.navigator import Navigator
from pijit_inspector.queries.store.trace import Trace
from travel_speed import SIMULATION

STEPS, LINE, AFTER_THE_LOOP, ROUNDS = 4000, 14, 18, 3


def debugged(script: Path, stop: str, visit: int) -> None:
    job = ScriptJob(str(script), [], f"{script}.pijit", [], None, True)
    with Debuggee(job.command, dict(os.environ)) as program:
        program.first_stop = stop
        assert program.wait_for_trace()
        with Trace(job.out) as trace:
            debugger, shown = Debugger(program, Navigator(trace)), None
            while not isinstance(shown, AtVisit):
                report = program.read_report()
                assert report is not None
                shown = debugger.hear(report)
            assert shown.visit.number == visit, shown


def python(*words: object, typed: str = "") -> None:
    command = [sys.executable, *map(str, words)]
    subprocess.run(command, input=typed, text=True, capture_output=True, check=True)


def seconds(work: Callable[[], None]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole, short = Path(folder, "whole.py"), Path(folder, "short.py")
        whole.write_text(SIMULATION)
        short.write_text(SIMULATION.replace("5000", str(STEPS)))
        trace = "-m", "pijit_inspector", "trace", short, "--values", "--no-ui", "-o"
        ways: dict[str, Callable[[], None]] = {
            "compiled, unrecorded": partial(python, "-m", "pijit", short),
            "plain Python": partial(python, short),
            "trace --values": partial(python, *trace, Path(folder, "short.pijit")),
            "pdb, condition": partial(
                python, "-m", "pdb", whole, typed=f"b {LINE}, step == {STEPS - 1}\nc\nq\ny\n"
            ),
        }
        ways["debug, to after the loop"] = partial(debugged, short, str(AFTER_THE_LOOP), 1)
        for stop in (f"{LINE} if step == {STEPS - 1}", f"{LINE} visit {STEPS}"):
            ways[f"debug, {stop}"] = partial(debugged, whole, stop, STEPS)
        rounds = [{name: seconds(way) for name, way in ways.items()} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in ways}
    for name, spent in best.items():
        print(f"{name:28} {spent:6.2f} s {spent / best['compiled, unrecorded']:5.2f}x")


if __name__ == "__main__":
    main()
