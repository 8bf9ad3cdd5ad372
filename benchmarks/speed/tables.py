"""Markdown output, and the verdict on each target."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Choices:
    """What the command line asked for."""

    programs: list[str]
    peers: list[str]
    runs: int

    def among(self, names: Mapping[str, object]) -> list[str]:
        return [name for name in names if name in self.programs or not self.programs]


class Verdict(NamedTuple):
    target: str
    measured: str
    is_met: bool


def row(*cells: object) -> None:
    print("|" + "|".join(f" {cell} " if cell != "" else " " for cell in cells) + "|", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 2 else 1 if ratio < 100 else 0}f}x"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{3 if seconds < 1e-4 else 2 if seconds < 1e-2 else 1}f}"


def mean_at_least(subject: str, bound: float, ratios: Mapping[str, float]) -> Verdict:
    mean = statistics.geometric_mean(ratios.values()) if all(ratios.values()) else 0
    return Verdict(subject.format(f"{bound:g}x"), f"{times(mean)} on {len(ratios)}", mean >= bound)


def each_at_least(subject: str, bound: float, ratios: Mapping[str, float]) -> Verdict:
    ranked = sorted(ratios, key=ratios.__getitem__)
    missed = [name for name in ranked if ratios[name] < bound]
    listed = ", ".join(f"{name} {times(ratios[name])}" for name in missed or ranked[:1])
    return Verdict(
        subject.format(f"{bound:g}x"), listed if missed else f"least: {listed}", not missed
    )
