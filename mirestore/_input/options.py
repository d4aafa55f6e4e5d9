"""Checks of the options of `fit` and `restore`, made before any long work."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from ..burst import Burst
from ..errors import InputError

SCALES = range(1, 5)
MOTIONS = ("translation", "homography", "flow")
PARTS = ("motion", "blur", "noise", "lens", "response")
SMALLEST_SIDE = 16
WIDEST_LENS = 10  # input pixels; a wider Gaussian leaves nothing that could be restored


def frame_size(burst: Burst) -> None:
    if min(burst.size) < SMALLEST_SIDE:
        size = "×".join(map(str, burst.size))
        raise InputError(f"{burst.names[0]} is {size}, too small: frames need {SMALLEST_SIDE} pixels each way")


def scale(value: Any) -> int:
    if value is not None and (not _is(value, Real) or value not in SCALES):
        raise InputError(f"scale must be 1, 2, 3 or 4, not {value!r}")
    return 1 if value is None else int(value)


def reference(value: Any, burst: Burst) -> int | None:
    """The index, or None for "best"."""
    if isinstance(value, str) and value == "best":
        return None
    if value is not None and not (_is(value, Integral) and -len(burst) <= value < len(burst)):
        raise InputError(f'reference must be "best" or a frame\'s index, 0 to {len(burst) - 1}, not {value!r}')
    return int(value or 0) % len(burst)


def max_blur(value: Any) -> float:
    if value is not None and not (_is(value, Real) and value >= 0):
        raise InputError(f"max_blur must be a number of pixels, 0 or more, not {value!r}")
    return np.inf if value is None else float(value)


def smoothing(value: Any) -> float:
    if value is not None and not (_is(value, Real) and 0 < value < np.inf):
        raise InputError(f"smoothing must be a positive factor, not {value!r}")
    return 1.0 if value is None else float(value)


def workers(value: Any) -> int | None:
    if value is not None and not (_is(value, Integral) and value >= 1):
        raise InputError(f"workers must be a count of 1 or more, not {value!r}")
    return None if value is None else int(value)


def keep(value: Any) -> Literal["reference", "common"]:
    if value is not None and not (isinstance(value, str) and value in ("reference", "common")):
        raise InputError(f'keep must be "reference" or "common", not {value!r}')
    return "common" if value == "common" else "reference"


def lens(value: Any) -> np.ndarray | float | None:
    """A Gaussian's standard deviation, or the kernel scaled to sum 1."""
    if value is None:
        return None
    if _is(value, Real):
        if not 0 <= value <= WIDEST_LENS:
            raise InputError(f"lens must be a standard deviation of 0 to {WIDEST_LENS} input pixels, not {value!r}")
        return float(value)
    try:
        kernel = np.array(value, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"lens must be a number or a 2-D array of numbers ({error})") from error
    if kernel.ndim != 2 or not all(side % 2 for side in kernel.shape):
        raise InputError(f"lens must be 2-D with odd sides, not of shape {kernel.shape}")
    if not (np.isfinite(kernel).all() and kernel.min() >= 0 and kernel.sum() > 0):
        raise InputError("lens must be finite, non-negative and not all zero")
    return kernel / kernel.sum()


def iterations(value: Any) -> int | None:
    if value is not None and not (_is(value, Integral) and value >= 1):
        raise InputError(f"iterations must be a count of 1 or more, not {value!r}")
    return None if value is None else int(value)


def motion(value: Any) -> str | None:
    if value is not None and not (isinstance(value, str) and value in MOTIONS):
        raise InputError(f"motion must be one of {', '.join(map(repr, MOTIONS))}, not {value!r}")
    return value


def fixed(value: Any, initial: Any) -> frozenset[str]:
    names = (
        [] if value is None else list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    )
    if not all(isinstance(name, str) and name in PARTS for name in names):
        raise InputError(f"fixed must list some of {', '.join(map(repr, PARTS))}, not {value!r}")
    if names and initial is None:
        raise InputError("fixed needs an initial model, whose parts it holds")
    return frozenset(names)


def _is(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)
