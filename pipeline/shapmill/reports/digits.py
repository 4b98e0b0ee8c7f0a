"""How many digits a number deserves, and how it is written."""

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shapmill.core.arrays import Floats

MISSING = "n/a"
OPEN = "open"

EXACT_DIGITS = 4  # of the largest number in a column
ERROR_DIGITS = 2  # of a typical half-width
MOST_DIGITS = 7  # however narrow the intervals
FLOAT_DIGITS = 15
ROUNDING_NOISE = 1e-10  # of the largest number in a column
PLAIN_MAGNITUDES = range(-3, 7)  # written without an exponent


def typeset(figure: str) -> str:
    """With true minus signs, as on a plot's axes."""
    return figure.replace("-", "\N{MINUS SIGN}")


@dataclass(frozen=True)
class Digits:
    """Numbers rounded at 10**place, and written as multiples of 10**exponent.

    A number above `negligible` that would round to zero gets the digits that show it.
    """

    place: int
    exponent: int = 0
    negligible: float = math.inf
    percent: bool = False

    @classmethod
    def for_values(cls, values: ArrayLike, interval: Floats | None = None) -> Self:
        """Four digits of the largest value, or two of the median half-width of (rows, 2) ends."""
        error = _typical_error(interval)
        largest = max(_largest(values), error)
        size = _magnitude(largest)
        exponent = 0 if size in PLAIN_MAGNITUDES else size
        if error:
            place = max(_magnitude(error) - ERROR_DIGITS, size - MOST_DIGITS) + 1
            return cls(place, exponent)
        return cls(min(size - EXACT_DIGITS + 1, exponent), exponent, ROUNDING_NOISE * largest)

    @classmethod
    def for_shares(cls, interval: Floats | None = None) -> Self:
        """Percentages with one decimal, or none to two as their uncertainty allows."""
        error = _typical_error(interval)
        place = min(max(_magnitude(100 * error) - ERROR_DIGITS + 1, -2), 0) if error else -1
        return cls(place, percent=True)

    def for_total(self, total: float) -> Self:
        """These digits, or more where the values cancel and would hide their sum."""
        if not math.isfinite(total) or abs(total) < 10.0 ** (self.place - 6):
            return self
        return replace(self, place=min(self.place, _magnitude(total) - 1))

    def for_levels(self, levels: ArrayLike) -> Self:
        """Levels rounded where the changes are, so that a small change in a large one shows."""
        largest = _largest(levels)
        size = _magnitude(largest)
        if not largest or size <= self.exponent != 0:
            return replace(self, negligible=math.inf)
        place = max(self.place, size - FLOAT_DIGITS + 1)
        plain = size in PLAIN_MAGNITUDES or (size > 0 and place <= 0) or size <= self.exponent == 0
        return type(self)(place, 0 if plain else size)

    def number(self, value: float) -> str:
        if not math.isfinite(value):
            return MISSING
        if self.negligible < abs(value) < 10.0**self.place / 2:
            size = _magnitude(value)
            return Digits(size - 1, 0 if size in PLAIN_MAGNITUDES else size).number(value)
        return self._written(value, ROUND_HALF_EVEN)

    def lower(self, value: float) -> str:
        """Ends round outwards, so that a printed range holds the computed one."""
        return self._end(value, ROUND_FLOOR)

    def upper(self, value: float) -> str:
        return self._end(value, ROUND_CEILING)

    def interval(self, low: float, high: float) -> str:
        if math.isnan(low) and math.isnan(high):
            return MISSING
        if low == high:  # an exact figure among estimates, which rounding outward would blur
            return f"[{self.number(low)}, {self.number(high)}]"
        return f"[{self.lower(low)}, {self.upper(high)}]"

    def _end(self, value: float, rounding: str) -> str:
        if not math.isfinite(value):
            return MISSING if math.isnan(value) else OPEN
        return self._written(value, rounding)

    def _written(self, value: float, rounding: str) -> str:
        units = Decimal(float(value)).scaleb(2 * self.percent - self.place)
        # Rounding twice keeps a solver's 0.30000001 from being rounded up to 0.31.
        whole = int(Decimal(f"{units:.3f}").to_integral_value(rounding))
        mantissa = Decimal(whole).scaleb(self.place - self.exponent)
        suffix = "%" if self.percent else f"e{self.exponent}" if self.exponent else ""
        return f"{mantissa:f}{suffix}"


def _magnitude(value: float) -> int:
    """The power of ten of the leading digit, taking 0.09999999999999998 for 0.1."""
    return Decimal(f"{value:.6e}").adjusted() if value else 0


def _largest(values: ArrayLike) -> float:
    sizes = np.abs(np.asarray(values, dtype=float))
    return float(sizes.max(initial=0.0, where=np.isfinite(sizes)))


def _typical_error(interval: Floats | None) -> float:
    if interval is None:
        return 0.0
    closed = interval[np.isfinite(interval).all(axis=1)]
    half_widths = (closed[:, 1] - closed[:, 0]) / 2
    # Null groups have no error, and must not decide the digits of those that have.
    errors = half_widths[half_widths > ROUNDING_NOISE * half_widths.max(initial=0.0)]
    return float(np.median(errors)) if len(errors) else 0.0
