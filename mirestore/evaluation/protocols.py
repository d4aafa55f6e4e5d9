"""How each public benchmark scores an image against its truth."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from .metrics import align_to_truth, psnr, ssim, whole_pixel_shift, without_border

LEVIN_BORDER = 15  # wider than half of any of its kernels
KOEHLER_REACH = 1 / 8  # of the picture's side: its longest shakes span about as much
BURST_BORDER = 40


def usual(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR and SSIM under the rule of `align_to_truth`."""
    image, truth, _ = align_to_truth(image, truth)
    return {"psnr": psnr(image, truth), "ssim": ssim(image, truth)}


def levin(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The sum of squared differences after a sub-pixel shift, with no gain; and the same as a PSNR."""
    image, truth = _shifted(image, truth, LEVIN_BORDER)
    return {"SSD": float(np.sum(np.square(image - truth), dtype=float)), "psnr": psnr(image, truth)}


def koehler(image: np.ndarray, truths: Iterable[np.ndarray]) -> dict[str, float]:
    """The best luminance PSNR over the sharp views along the camera's path, after a whole-pixel shift and a gain."""
    grey = _luminance(image.clip(0, 1))
    return {"psnr": max(_overlap_psnr(grey, _luminance(truth)) for truth in truths)}


def synthetic_burst(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in linear light after a fitted shift, and with none, which is the published rule.

    The truth lies 1.5 pixels from this package's grid, so the second is only fair to methods made for this set.
    """
    unmoved = psnr(without_border(image, BURST_BORDER).clip(0, 1), without_border(truth, BURST_BORDER))
    return {"psnr": psnr(*_shifted(image, truth, BURST_BORDER)), "PSNR unshifted": unmoved}


def burstsr(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in linear light after optical flow and a 3×3 colour fit, since the truth is from another camera."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM).calc(_for_flow(truth), _for_flow(image), None)  # type: ignore[call-overload]
    positions = flow + np.moveaxis(np.indices(truth.shape[:2], np.float32)[::-1], 0, 2)
    warped = cv2.remap(image, positions[..., 0], positions[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    ours, theirs = (without_border(each, BURST_BORDER).reshape(-1, 3) for each in (warped, truth))
    return {"psnr": psnr(ours @ np.linalg.lstsq(ours, theirs, rcond=None)[0], theirs)}


def _shifted(image: np.ndarray, truth: np.ndarray, border: int) -> tuple[np.ndarray, np.ndarray]:
    _, inner, alignment = align_to_truth(image, truth, border)
    return without_border(replace(alignment, gain=1.0)(image), border).clip(0, 1), inner


def _overlap_psnr(image: np.ndarray, truth: np.ndarray) -> float:
    shift = whole_pixel_shift(image, truth, int(KOEHLER_REACH * min(truth.shape)))
    ours, theirs = (
        picture[tuple(slice(max(0, sign * step), min(0, sign * step) or None) for step in shift)].astype(float)
        for picture, sign in ((image, -1), (truth, 1))
    )
    return psnr(ours * np.sum(ours * theirs) / max(np.sum(ours**2), 1e-30), theirs)


def _luminance(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _for_flow(light: np.ndarray) -> np.ndarray:
    """Eight bits of lightness, with the mean at mid grey whatever the exposure."""
    lightness = np.sqrt(_luminance(light).clip(0))
    return (128 * lightness / max(float(lightness.mean()), 1e-30)).clip(0, 255).astype(np.uint8)
