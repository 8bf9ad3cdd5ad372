"""Whole programs beside NumPy and the peers: the workloads, and the loop-heavy ones."""

import copy
import statistics
from collections.abc import Iterator, Mapping

import numpy as np

from kernels import WORKLOADS, MakeArgs
from loops import PROGRAMS
from speed import contenders, limits, tables, timing
from speed.contenders import COMPILERS, NUMPY, PIJIT, Args, Compiler, Entry, Function
from speed.tables import Choices, Verdict

Suite = Mapping[str, tuple[Function, MakeArgs]]


class Contest:
    """Checks and times one call under each compiler."""

    def __init__(
        self, plain: Function, args: Args, compilers: Mapping[str, Compiler], runs: int
    ) -> None:
        expected = contenders.outcome(plain, args)
        self.entries = {NUMPY: Entry(plain)} | {
            name: contenders.enter(name, compiler, plain, args, expected)
            for name, compiler in compilers.items()
        }
        arrays = [each for each in args if isinstance(each, np.ndarray)]
        is_spent = not all(map(np.array_equal, reversed(arrays), reversed(expected)))

        def arguments() -> Args:
            """New ones if the call changes them: a solver has no work on a solved problem."""
            return copy.deepcopy(args) if is_spent else args

        entered = {name: entry.function for name, entry in self.entries.items() if entry.function}
        self.race = timing.race({k: timing.trial(f, arguments) for k, f in entered.items()}, runs)

    def speed_up(self, name: str, over: str = NUMPY) -> float:
        """Zero for a compiler that fails or is wrong."""
        return self.race.speed_up(name, over) if name in self.race else 0

    def cell(self, name: str) -> str:
        ratio = tables.times(self.speed_up(name)) if name in self.race else ""
        return f"{ratio} {self.entries[name].note}".strip()

    def milliseconds(self, name: str) -> str:
        return tables.milliseconds(self.race.seconds(name)) if name in self.race else ""

    def share_of_limit(self, plain: Function, args: Args) -> str:
        is_timed = PIJIT in self.race
        return limits.share_reached(plain, args, self.race.seconds(PIJIT)) if is_timed else ""


def _mean(ratios: list[float], total: int) -> str:
    count = f" on {len(ratios)}" * (len(ratios) < total)
    return tables.times(statistics.geometric_mean(ratios)) + count if ratios else ""


def compare(
    title: str, suite: Suite, peers: Mapping[str, Compiler], choices: Choices, with_limit: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """Prints a table. Gives pijit's speed-ups over NumPy, and over each program's best peer."""
    compilers = {PIJIT: COMPILERS[PIJIT], **peers}
    extras = ["pijit / best peer"] * bool(peers) + ["share of limit"] * with_limit
    tables.header(title, "program", "NumPy, ms", "pijit, ms", *compilers, *extras)
    contests, over_peers = {}, {}
    for name in choices.among(suite):
        plain, make_args = suite[name]
        args = make_args("large", np.random.default_rng(0))
        contest = contests[name] = Contest(plain, args, compilers, choices.runs)
        if rivals := [contest.speed_up(PIJIT, peer) for peer in peers if peer in contest.race]:
            over_peers[name] = min(rivals)
        cells = [*map(contest.milliseconds, (NUMPY, PIJIT)), *map(contest.cell, compilers)]
        cells += [tables.times(min(rivals)) if rivals else ""] * bool(peers)
        tables.row(name, *cells, *([contest.share_of_limit(plain, args)] if with_limit else []))
    columns = [[contest.speed_up(each) for contest in contests.values()] for each in compilers]
    columns += [list(over_peers.values())] * bool(peers)
    means = (_mean(list(filter(None, column)), len(contests)) for column in columns)
    tables.row("geometric mean", "", "", *means, *[""] * with_limit)
    return {name: contest.speed_up(PIJIT) for name, contest in contests.items()}, over_peers


def workloads(choices: Choices) -> Iterator[Verdict]:
    peers = {name: COMPILERS[name] for name in choices.peers}
    over_numpy, over_peers = compare("Workloads", WORKLOADS, peers, choices, with_limit=True)
    yield tables.mean_at_least("Workloads: geometric mean {} NumPy", 6, over_numpy)
    yield tables.each_at_least("Workloads: each {} NumPy", 0.95, over_numpy)
    if over_peers:
        yield tables.each_at_least("Workloads: each {} its best peer", 0.8, over_peers)


def loops(choices: Choices) -> Iterator[Verdict]:
    peers = {"numba": contenders.checked_numba} if "numba" in choices.peers else {}
    over_numpy, over_numba = compare("Loop programs", PROGRAMS, peers, choices, with_limit=False)
    if over_numba:
        yield tables.mean_at_least("Loop programs: geometric mean {} numba", 1, over_numba)
        yield tables.each_at_least("Loop programs: each {} numba", 0.8, over_numba)
    yield tables.each_at_least("Loop programs: each {} NumPy", 0.95, over_numpy)


def beside_numpy(title: str, suite: Suite, choices: Choices) -> Iterator[Verdict]:
    over_numpy, _ = compare(title, suite, {}, choices, with_limit=False)
    yield tables.each_at_least(f"{title}: each {{}} NumPy", 0.95, over_numpy)
