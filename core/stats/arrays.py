"""Array types, and the few operations that several modules need."""

from fractions import Fraction
from math import isfinite, lcm
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = np.nan) -> Floats:
    """top / bottom, and `otherwise` where bottom is 0."""
    result = np.full(np.broadcast(top, bottom).shape, otherwise, float)
    np.divide(top, bottom, out=result, where=np.not_equal(bottom, 0))
    return result


def known(values: NDArray[Any]) -> Floats:
    """The finite values, flattened."""
    return np.asarray(values[np.isfinite(values)], np.float64)


def number(value: float | np.number[Any] | NDArray[Any]) -> float | None:
    """A plain float, or None for what could not be computed."""
    return float(value) if isfinite(value) else None


def mean_of(values: NDArray[Any]) -> float | None:
    values = known(values)
    return number(values.mean()) if len(values) else None


def sd_of(values: NDArray[Any]) -> float | None:
    values = known(values)
    return number((values - values[0]).std(ddof=1)) if len(values) > 1 else None


def common_denominator(values: Floats, limit: int) -> int | None:
    """The smallest whole number up to `limit` that turns every value into a whole number."""
    scale = 1
    while scale <= limit:
        stray = np.abs(values * scale - np.rint(values * scale)) > 1e-9 * scale
        if not stray.any():
            return scale
        wider = lcm(scale, Fraction(float(values[stray.argmax()])).limit_denominator(limit).denominator)
        if wider == scale:
            break
        scale = wider
    return None


def with_runs(cells: NDArray[Any], runs: int, blank: float) -> NDArray[Any]:
    """A copy of [arm, run - 1, case] with room for at least this many runs."""
    grown = np.full((len(cells), max(runs, cells.shape[1]), cells.shape[2]), blank, cells.dtype)
    grown[:, : cells.shape[1]] = cells
    return grown
