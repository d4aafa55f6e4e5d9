"""The simple methods that any restoration has to beat. Each is called as `method(burst, scale=)`.

Those that merge frames share the first registration of `fit`, which knows nothing of blur. The reference is frame 0.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from scipy import fft, ndimage

from ..burst import Burst
from ..calibration.photometry.exposure import with_exposures
from ..calibration.photometry.levels import surveyed_response
from ..enlarging import as_image, colour_planes, enlarged, sampled_sites
from ..io import load
from ..model.response import channels_first
from ..motion.luminance import Luminance
from ..motion.start import first_model
from ..operators.warp import project_grid, rescaling

# The settings of Delbracio and Sapiro: the power of the weights, and the kernel size that smooths them.
FBA_POWER, FBA_KERNEL = 11, 50
DROP_SIZE = 0.7  # drizzle's "pixfrac": smaller drops leave holes with a burst's few frames


def bicubic(images: Any, scale: int = 1) -> np.ndarray:
    """The reference frame, enlarged. A mosaic is first interpolated bilinearly."""
    return enlarged(load(images), 0, scale)


def average(images: Any, scale: int = 1) -> np.ndarray:
    """Align-and-average: the mean of the frames, each warped bicubically onto the output grid."""
    burst = load(images)
    total, count = np.float32(0), np.float32(0)
    for planes, seen in _aligned(burst, scale):
        total, count = total + seen * planes, count + seen
    return as_image(np.where(count > 0, total / np.maximum(count, 1), channels_first(bicubic(burst, scale))), burst)


def fourier_accumulation(images: Any, scale: int = 1) -> np.ndarray:
    """Fourier burst accumulation (Delbracio and Sapiro, CVPR 2015), without their final denoising and sharpening.

    Shake only weakens frequencies, so each one is taken mostly from the frames in which it is strongest.
    """
    burst = load(images)
    reference = channels_first(bicubic(burst, scale))
    rim = min(FBA_KERNEL, *burst.size) * scale // 2  # mirrored, so that opposite borders do not meet
    total, weights = np.complex128(0), np.float64(0)
    for planes, seen in _aligned(burst, scale):
        spectra = fft.fft2(np.pad(np.where(seen, planes, reference), [(0, 0), (rim, rim), (rim, rim)], "symmetric"))
        strength = ndimage.gaussian_filter(np.abs(spectra).mean(axis=0), min(burst.size) / FBA_KERNEL, mode="wrap")
        weight = (strength.astype(float) + 1e-12) ** FBA_POWER
        total, weights = total + weight * spectra, weights + weight
    return as_image(fft.ifft2(total / weights).real[:, rim:-rim, rim:-rim], burst)


def drizzle(images: Any, scale: int = 1) -> np.ndarray:
    """Drizzle (Fruchter and Hook 2002), by the `drizzle` package. The reference frame fills any holes."""
    from drizzle.resample import Drizzle

    burst = load(images)
    reference = channels_first(bicubic(burst, scale))
    canvases = [Drizzle(out_shape=reference.shape[1:], disable_ctx=True) for _ in reference]
    for index, motion, gain in _registered(burst):
        rows, columns = project_grid(rescaling(scale) @ motion, burst.size)
        pixel_map = np.dstack([columns, rows]).astype(float)
        planes = np.broadcast_to(channels_first(burst.samples(index) / gain), (burst.channels, *burst.size))
        for canvas, plane, sampled in zip(canvases, planes, sampled_sites(burst, index), strict=True):
            canvas.add_image(plane.copy(), 1, pixel_map, weight_map=sampled, pixfrac=DROP_SIZE)
    covered = np.array([canvas.out_wht > 0 for canvas in canvases])
    return as_image(np.where(covered, [canvas.out_img for canvas in canvases], reference), burst)


def _registered(burst: Burst) -> list[tuple[int, np.ndarray, float]]:
    """Each frame that shows the scene: its index, its homography, and the ratio of its values to the reference's."""
    luminance = Luminance(
        burst, replace(surveyed_response(burst), encoding="linear", black=0.0)
    )  # "linear" leaves the values as they are
    model = with_exposures(luminance, first_model(luminance, 0, 1))
    return [(index, model.frames[index].motion, model.frames[index].gain) for index in model.used]


def _aligned(burst: Burst, scale: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame on the output grid at the reference's exposure, and the pixels there that it sees."""
    size = burst.size[0] * scale, burst.size[1] * scale
    for index, motion, gain in _registered(burst):
        rows, columns = project_grid(np.linalg.inv(rescaling(scale) @ motion), size)
        planes = [
            cv2.remap(plane, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
            for plane in colour_planes(burst, index)
        ]
        seen = cv2.remap(sampled_sites(burst, index).max(axis=0), columns, rows, cv2.INTER_NEAREST) > 0
        yield np.array(planes) / gain, seen
