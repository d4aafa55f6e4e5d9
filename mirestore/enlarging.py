"""One frame with all its colours, at any scale, by plain interpolation."""

import cv2
import numpy as np

from ._input.mosaic import tile_pattern
from .burst import Burst
from .model.response import channels_first, channels_last


def enlarged(burst: Burst, index: int, scale: int) -> np.ndarray:
    """One frame with all its colours, on the output grid."""
    size = burst.size[1] * scale, burst.size[0] * scale
    planes = [cv2.resize(plane, size, interpolation=cv2.INTER_CUBIC) for plane in colour_planes(burst, index)]
    return as_image(np.array(planes), burst)


def colour_planes(burst: Burst, index: int) -> np.ndarray:
    """A frame as (channels, rows, columns). The colours that a mosaic lacks are local means of their samples."""
    planes = channels_first(burst.samples(index))
    if burst.cfa is None:
        return planes
    radius = len(burst.cfa) // 2
    tent = radius + 1.0 - np.abs(np.arange(-radius, radius + 1))
    sampled = sampled_sites(burst, index)
    total, count = (
        np.array([cv2.sepFilter2D(plane, -1, tent, tent) for plane in each]) for each in (sampled * planes, sampled)
    )
    return np.where(sampled, planes, total / np.maximum(count, 1))


def sampled_sites(burst: Burst, index: int) -> np.ndarray:
    """For each channel, 1 at the pixels where the frame has a valid sample of it."""
    sampled = np.ones((burst.channels, *burst.size), np.float32)
    if burst.cfa is not None:
        sampled *= tile_pattern(burst.cfa, burst.size) == np.arange(3)[:, None, None]
    valid = burst.valid[index]
    return sampled if valid is None else sampled * valid


def as_image(planes: np.ndarray, burst: Burst) -> np.ndarray:
    """(channels, rows, columns) planes in the type and layout of the burst's results."""
    return channels_last(planes.astype(np.float32, copy=False), burst[0].ndim if burst.cfa is None else 3)
