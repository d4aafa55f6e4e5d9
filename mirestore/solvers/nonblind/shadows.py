"""A picture made for screens clips its noise at black, which lifts the mean of its shadows. This lowers them again.

For Gaussian noise, the mean of the clipped samples over their standard deviation tells how much was cut off.
"""

import numpy as np
from scipy.special import ndtr

from ...burst import Burst
from ...model.parameters import Parameters

WIDE_SHADOWS = 0.15  # the share of samples at black from which the noise there is well measured; print has fewer
_TRUE = np.linspace(0, 3, 31)  # the light, in standard deviations of the noise before it was clipped
_DENSITY = np.exp(-(_TRUE**2) / 2) / np.sqrt(2 * np.pi)
_MEAN = _TRUE * ndtr(_TRUE) + _DENSITY
_RATIO = _MEAN / np.sqrt((_TRUE**2 + 1) * ndtr(_TRUE) + _TRUE * _DENSITY - _MEAN**2)


def unlifted(burst: Burst, model: Parameters, light: np.ndarray) -> np.ndarray:
    """The light whose clipped samples have this (channels, rows, columns) mean."""
    if model.encoding != "srgb" or len(model.used) == 1:
        return light
    lines = slice(None, None, 1 + max(model.size) // 200)
    samples = burst.samples(model.typical_frame, lines, lines)
    if samples.min() != 0:
        return light
    sure = min(1.0, np.mean(samples == 0) / WIDE_SHADOWS)
    levels = np.geomspace(1e-5, 1, 60)
    for channel, plane in enumerate(light):
        ratios = levels / np.sqrt(model.variance(model.typical_frame, levels, channel))
        shares = 1 - sure * np.interp(ratios, _RATIO, np.r_[1 - _TRUE[:-1] / _MEAN[:-1], 0])
        dark = plane < 2 * levels[shares < 1].max(initial=0)
        plane[dark] *= np.interp(plane[dark], levels, shares)
    return light
