"""Places numbers between 0 and 1, on a linear or a logarithmic scale."""

import math
from dataclasses import dataclass

import numpy as np

from pijit_inspector.queries.arrays.elements import Floats


@dataclass(frozen=True)
class Scale:
    """Runs from ``low`` to ``high``, which are finite.

    With a ``unit`` it is logarithmic, except from ``-unit`` to ``unit``, so that it can pass zero.
    """

    low: float
    high: float
    unit: float = 0.0

    def _stretched(self, values: Floats) -> Floats:
        if not self.unit:
            return values / 2  # The distance between two floats may be too large for a float.
        size = np.abs(values)
        decades = np.log10(np.maximum(size, self.unit)) - math.log10(self.unit)
        return np.asarray(np.sign(values) * (decades + np.minimum(size, self.unit) / self.unit))

    def shares(self, values: Floats) -> Floats:
        """Place each value. What is off the scale goes to its end, and a NaN stays one."""
        with np.errstate(all="ignore"):
            low, high = self._stretched(np.array([self.low, self.high]))
            if low == high:
                return np.asarray(0.5 + np.sign(values - self.low) / 2)
            return np.asarray(np.clip((self._stretched(values) - low) / (high - low), 0, 1))

    def level(self, share: float) -> float:
        """Give the value at a place on the scale."""
        if not 0 < share < 1:
            return self.low if share <= 0 else self.high
        with np.errstate(all="ignore"):
            low, high = self._stretched(np.array([self.low, self.high])).tolist()
        at = float(low * (1 - share) + high * share)
        if not self.unit:
            return at * 2
        if abs(at) <= 1:
            return at * self.unit
        return math.copysign(10 ** (abs(at) - 1 + math.log10(self.unit)), at)


def sizes_of(values: Floats) -> Floats:
    """Give the magnitudes that a logarithm can take."""
    return np.asarray(np.abs(values[np.isfinite(values) & (values != 0)]))


def logarithmic(low: float, high: float, values: Floats) -> Scale:
    """Make a logarithmic scale that suits these values.

    If it reaches zero, the smallest twentieth of them is left to its linear part.
    """
    if low > 0 or high < 0:
        return Scale(low, high, min(abs(low), abs(high)))
    sizes = sizes_of(values)
    return Scale(low, high, float(np.quantile(sizes, 0.05, method="lower")) if sizes.size else 1.0)
