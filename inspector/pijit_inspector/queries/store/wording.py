"""Small pieces of text that every screen and command writes the same way."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable

MODEL_NOTE = "cycles come from a model, not from hardware"

_REORDERING = [0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_VISIBLE = {
    **{code: 0x2400 + code for code in range(0x20)},
    0x7F: 0x2421,
    **dict.fromkeys([*range(0x80, 0xA0), *_REORDERING, *range(0xD800, 0xE000)], 0xFFFD),
}


def printable(text: str) -> str:
    """Replace each control character by one visible character, so that columns stay put."""
    return text if text.isprintable() else text.translate(_VISIBLE)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def nanoseconds(count: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count:.0f} ns"


def byte_size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            decimals = 1 if count < 100 * size else 0
            return f"{count / size:.{decimals}f}".removesuffix(".0") + f" {unit}"
    return f"{count} B"


def ranges(numbers: Iterable[int]) -> str:
    """Write numbers as runs, as in ``0-3, 7``."""
    ordered, runs, first = sorted(set(numbers)), [], 0
    while first < len(ordered):
        gap = ordered[first] - first
        last = bisect_right(range(len(ordered)), gap, first, key=lambda n: ordered[n] - n) - 1
        runs.append(f"{ordered[first]}-{ordered[last]}" if last > first else str(ordered[first]))
        first = last + 1
    return ", ".join(runs)


def numbered(noun: str, numbers: Collection[int]) -> str:
    """Name things by their numbers, as in ``kernel 2`` or ``kernels 0-3, 7``."""
    return f"{noun}{'s' if len(numbers) > 1 else ''} {ranges(numbers)}"


def abridged(items: Iterable[str], limit: int) -> str:
    """Join the first items with commas, and count the rest."""
    listed = list(items)
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def clipped(text: str, width: int) -> str:
    """Cut a label to a number of characters, with an ellipsis if it is cut and there is room."""
    if len(text) <= width or width < 2:
        return text[:width]
    return f"{text[: width - 1]}…"


def bar(fraction: float, width: int) -> str:
    full, part = divmod(round(max(0, min(fraction, 1)) * width * 8), 8)
    return ("█" * full + " ▏▎▍▌▋▊▉"[part].strip()).ljust(width)


def round_step(at_least: float) -> int:
    """Return the step between an axis's ticks: 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(max(at_least, 1)))
    return int(next(power * factor for factor in (1, 2, 5, 10) if power * factor >= at_least))
