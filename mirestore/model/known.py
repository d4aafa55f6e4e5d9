"""The model of a camera whose kernels, shifts and noise the user knows."""

from numbers import Integral
from typing import Any

import numpy as np

from .._input import checks, options
from .._input.mosaic import parse_pattern
from ..errors import InputError
from ..operators import Camera, Shake
from ..operators.warp import rescaling
from .frame import FrameModel
from .response import MID_GREY, Response


def fields(
    kernels: Any, size: Any, channels: Any, scale: Any, shifts: Any, noise: Any, cfa: Any, encoding: Any
) -> dict[str, Any]:
    """The fields of the `Parameters` that `ForwardModel.from_kernels` describes, or raise `InputError`."""
    if np.shape(size) != (2,) or not all(map(_is_count, size)):
        raise InputError(f"size must be the rows and columns of a frame, not {size!r}")
    if not _is_count(channels) or (cfa is not None and channels not in (1, 3)):
        raise InputError(f"channels must be a count of 1 or more, and 3 for a mosaic, not {channels!r}")
    checks.encoding(encoding, mosaic=cfa is not None)
    size, scale, response = (int(size[0]), int(size[1])), options.scale(scale), Response(encoding)

    listed = list(kernels) if np.iterable(kernels) else []
    if not listed:
        raise InputError("kernels must list one 2-D kernel for each frame")
    shakes = [_shake(kernel, scale, f"kernel {index}") for index, kernel in enumerate(listed)]
    shifts = np.zeros((len(shakes), 2)) if shifts is None else _numbers(shifts, "shifts")
    if shifts.shape != (len(shakes), 2):
        raise InputError(
            f"shifts must be a (row, column) for each of {len(shakes)} frames, not of shape {shifts.shape}"
        )
    deviations = _numbers(noise, "noise")
    if deviations.shape not in ((), (len(shakes),)) or deviations.min() <= 0:
        raise InputError(f"noise must be a number above 0, or one for each of {len(shakes)} frames, not {noise!r}")

    # Even noise in sRGB values grows with the light, much as shot noise does. Match it at black and at mid grey.
    dark, grey = response.slope(np.array([0, MID_GREY])) ** -2
    frames = tuple(
        FrameModel(
            rescaling(1, -shift),
            None,
            shake,
            shot=sigma**2 * (grey - dark) / MID_GREY,
            read=sigma**2 * dark,
            noise=sigma,
        )
        for shake, shift, sigma in zip(shakes, shifts, np.broadcast_to(deviations, len(shakes)), strict=True)
    )
    return {
        "size": size,
        "channels": int(channels) if cfa is None else 3,
        "frames": frames,
        "camera": Camera(((size[0] - 1) / 2, (size[1] - 1) / 2)),
        "scale": scale,
        "response": response,
        "cfa": None if cfa is None else parse_pattern(cfa, size),
    }


def _shake(kernel: Any, scale: int, name: str) -> Shake:
    """A pose for each tap. They fall on whole output pixels, so H applies the kernel as it is."""
    taps = _numbers(kernel, name)
    if taps.ndim != 2:
        raise InputError(f"{name} has shape {taps.shape}, but kernels must list one 2-D kernel for each frame")
    if not taps.any() or taps.min() < 0:
        raise InputError(f"{name} must be non-negative and not all zero")
    shifts = (np.argwhere(taps) - np.array(taps.shape) // 2) / scale
    return Shake(np.pad(shifts, [(0, 0), (0, 1)]), taps[taps > 0] / taps.sum())


def _numbers(given: Any, name: str) -> np.ndarray:
    try:
        array = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from error
    if not np.isfinite(array).all():
        raise InputError(f"{name} has NaN or infinite values")
    return array


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0
