"""The cells and the legend of a heat map. In colour a cell holds two values, one above another."""

from collections.abc import Sequence
from functools import cache

from pijit_inspector.ui.widgets.text import Styled, StyledRun, cells_of, of_cells
from pijit_inspector.ui.widgets.theme import BAD

NOT_FINITE = f"bold reverse {BAD}"
_SHADES = " ░▒▓█"
_STEPS = 24
_RISING = ((43, 26, 110), (38, 110, 165), (52, 178, 140), (246, 228, 70))
_SIGNED = ((30, 110, 255), (118, 120, 128), (255, 150, 20))


@cache
def _colour(step: int, is_signed: bool) -> str:
    ramp = _SIGNED if is_signed else _RISING
    place, part = divmod(step / _STEPS * (len(ramp) - 1), 1)
    low, high = ramp[int(place)], ramp[min(int(place) + 1, len(ramp) - 1)]
    return "#" + "".join(f"{round(a + (b - a) * part):02x}" for a, b in zip(low, high, strict=True))


def values_per_cell(has_colour: bool) -> int:
    return 2 if has_colour else 1


def cell(shares: Sequence[float], has_colour: bool, is_signed: bool = False) -> StyledRun:
    """Draw one or two places on a scale from 0 to 1.

    A signed scale has zero in its middle. Without colour it shows only the distance from there.
    """
    if not has_colour:
        share = abs(2 * shares[0] - 1) if is_signed else shares[0]
        return _SHADES[round(share * (len(_SHADES) - 1))], ""
    return "▀", " on_".join([_colour(round(share * _STEPS), is_signed) for share in shares])


def legend(has_colour: bool, is_signed: bool = False) -> Styled:
    """Draw the scale, from its low end to its high one."""
    if has_colour:
        return of_cells(("█", _colour(round(n / 7 * _STEPS), is_signed)) for n in range(8))
    return of_cells(cells_of(_SHADES[:0:-1] + _SHADES if is_signed else _SHADES, ""))
