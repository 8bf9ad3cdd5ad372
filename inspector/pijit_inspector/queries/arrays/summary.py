"""An array in one line: its type, range, mean, NaNs and infinities, and where they are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pijit_inspector.queries.arrays import elements, text
from pijit_inspector.queries.arrays.elements import Array, Index, Source

_PREVIEWED = 3


@dataclass(frozen=True)
class Summary:
    """The range and the mean are of the finite elements, and for complex ones of the magnitude.

    NaT counts as NaN. Of equal elements, a position names the first in C order.
    """

    type: str
    dtype: np.dtype[Any]
    shape: Index
    seen: int
    """How many elements were read. For a sample, the counts are of those alone."""
    low: Any = None
    high: Any = None
    mean: float | None = None
    nans: int = 0
    infinities: int = 0
    low_at: Index | None = None
    high_at: Index | None = None
    first_nan: Index | None = None
    first_infinity: Index | None = None
    preview: tuple[str, ...] = ()
    """The first elements, if there is only one or they are no numbers."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_exact(self) -> bool:
        return self.seen == self.size

    @property
    def limits(self) -> tuple[float, float]:
        """The range as floats, or zeros if no element is finite."""
        if self.low is None:
            return 0.0, 0.0
        return elements.as_float(self.low), elements.as_float(self.high)

    @property
    def range_text(self) -> str:
        if self.low is None:
            return ""
        digits = text.digits_between(*self.limits)
        low, high = (text.short_text(each, digits) for each in (self.low, self.high))
        span = f"all {low}" if self.low == self.high and self.is_exact else f"{low} … {high}"
        if self.low == self.high and (self.nans or self.infinities):
            span = low
        return f"|z| {span}" if self.dtype.kind == "c" else span

    @property
    def mean_text(self) -> str:
        if self.mean is None or self.low == self.high:
            return ""
        return f"mean {text.number_text(self.mean, text.digits_between(*self.limits))}"

    @property
    def trouble_text(self) -> str:
        """The counts of NaNs and infinities, or an empty string if none was seen."""
        counts = {"NaT" if self.dtype.kind in "mM" else "NaN": self.nans, "inf": self.infinities}
        return ", ".join(
            f"{count:,} {name}" if self.is_exact else f"some {name}"
            for name, count in counts.items()
            if count
        )

    @property
    def text(self) -> str:
        """The whole line, as in ``f64[128,128]  -1359 … 2.9  mean 2.31  3 NaN``."""
        if not self.size:
            return f"{self.type}  empty"
        if self.preview:
            more = ["…"] if self.size > len(self.preview) else []
            return f"{self.type}  {', '.join([*self.preview, *more])}"
        mark = "" if self.is_exact else "sampled:"
        parts = self.type, mark, self.range_text, self.mean_text, self.trouble_text
        return "  ".join(filter(None, parts))

    def data(self) -> dict[str, Any]:
        """Give the same as strict JSON can hold it."""
        places = ("low_at", "high_at", "first_nan", "first_infinity")
        return {
            "type": self.type,
            "dtype": str(self.dtype),
            "shape": list(self.shape),
            "is_exact": self.is_exact,
            "seen": self.seen,
            "low": _for_json(self.low),
            "high": _for_json(self.high),
            "mean": self.mean,
            "nans": self.nans,
            "infinities": self.infinities,
            **{name: None if (at := getattr(self, name)) is None else list(at) for name in places},
            "preview": list(self.preview),
        }


def _for_json(value: Any) -> Any:
    if value is None:
        return None
    return value.item() if value.dtype.kind in "biuf" and value.itemsize <= 8 else str(value)


def _mean(values: Array) -> float:
    floats = elements.as_floats(values)
    with np.errstate(all="ignore"):
        mean = float(floats.mean())
        if math.isfinite(mean):
            return mean
        return float(np.clip((floats / floats.size).sum(), floats.min(), floats.max()))


class _Tally:
    """Adds up a summary's fields, block by block."""

    def __init__(self, shape: Index) -> None:
        self.fields: dict[str, Any] = {"seen": 0, "nans": 0, "infinities": 0}
        self._shape, self._finite = shape, 0

    def _count(self, total: str, first: str, start: int, found: Array) -> None:
        if count := int(np.count_nonzero(found)):
            self.fields[total] += count
            at = elements.index_of(start + int(found.argmax()), self._shape)
            self.fields.setdefault(first, at)

    def add(self, start: int, block: Array) -> None:
        fields, values = self.fields, elements.ordered(block)
        fields["seen"] += block.size
        kept = values
        if not (is_finite := np.isfinite(values)).all():
            is_nan = np.isnan(values)
            self._count("nans", "first_nan", start, is_nan)
            self._count("infinities", "first_infinity", start, ~(is_finite | is_nan))
            kept = values[is_finite]
        if not kept.size:
            return
        for name, value, beats in (("low", kept.min(), np.less), ("high", kept.max(), np.greater)):
            if name not in fields or beats(value, fields[name]):
                position = start + int((values == value).argmax())
                fields[name], fields[f"{name}_at"] = value, elements.index_of(position, self._shape)
        if block.dtype.kind not in "mM":
            self._finite += kept.size
            weight = kept.size / self._finite
            fields["mean"] = fields.get("mean", 0.0) * (1 - weight) + _mean(kept) * weight


def _summary(source: Source, blocks: Iterable[tuple[int, Array]]) -> Summary:
    known = Summary(text.type_text(source), source.dtype, source.shape, source.size)
    is_numeric = elements.is_numeric(known.dtype)
    if source.size == 1 or not is_numeric:
        firsts = (elements.index_of(n, source.shape) for n in range(min(source.size, _PREVIEWED)))
        preview = tuple(text.exact_text(elements.element(source, at)) for at in firsts)
        known = replace(known, preview=preview)
    if not is_numeric:
        return known
    tally = _Tally(source.shape)
    with np.errstate(all="ignore"):
        for start, block in blocks:
            tally.add(start, block)
    return replace(known, **tally.fields)


def exact_summary(source: Source) -> Summary:
    """Read every element. It reports its progress, and so can be cancelled."""
    return _summary(source, elements.blocks(source, "Reading the array"))


def quick_summary(source: Source) -> Summary:
    """Answer at once: exactly for a small array, and else from a sample, with no positions."""
    if source.size <= elements.BLOCK or not elements.is_numeric(source.dtype):
        return exact_summary(source)
    found = _summary(source, [(0, elements.sample(source))])
    return replace(found, low_at=None, high_at=None, first_nan=None, first_infinity=None)


def largest_change(change: Summary) -> Index | None:
    """Give the place of the largest change in size, from the exact summary of a ``Change``.

    A change to or from an infinity or a NaN is larger than any other. None if nothing changed.
    """
    for place in (change.first_infinity, change.first_nan):
        if place is not None:
            return place
    low, high = change.limits
    if low == high == 0:
        return None
    return change.low_at if -low > high else change.high_at
