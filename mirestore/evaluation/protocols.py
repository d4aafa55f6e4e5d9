"""How each public benchmark scores an image against its truth."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from scipy import fft

from ..errors import InputError
from .metrics import align_to_truth, psnr, ssim, without_border

LEVIN_BORDER = 15  # wider than half of any of its kernels
BURST_BORDER = 40
# The published settings of BurstSR's colour fit, in pixels of the packed planes.
COLOUR_WINDOW, COLOUR_SIGMA, COLOUR_BORDER = (7, 7), 1.5, 5
COLOUR_TOLERANCE = 20 / 255  # the length of the RGB error from which a pixel is not scored
MASK_THRESHOLD = 0.9  # of the mask once it is enlarged


def usual(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR and SSIM under the rule of `align_to_truth`."""
    image, truth, _ = align_to_truth(image, truth)
    return {"psnr": psnr(image, truth), "ssim": ssim(image, truth)}


def with_published(image: np.ndarray, truth: np.ndarray, given: np.ndarray | None = None) -> dict[str, float]:
    """The `usual` scores, and the PSNR that papers give: of the clipped image as it lies, against the `given` truth."""
    return usual(image, truth) | {"PSNR unshifted": psnr(image.clip(0, 1), truth if given is None else given)}


def levin(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The sum of squared differences after a sub-pixel shift, with no gain; and the same as a PSNR."""
    image, truth = _shifted(image, truth, LEVIN_BORDER)
    return {"SSD": float(np.sum(np.square(image - truth), dtype=float)), "psnr": psnr(image, truth)}


def koehler(image: np.ndarray, truths: Iterable[np.ndarray]) -> dict[str, float]:
    """The best luminance PSNR over the sharp views along the camera's path, after a whole-pixel shift and a gain.

    The image is rounded to eight bits, and the strip that its shift uncovers counts as free of error.
    """
    image = np.rint(255 * image.clip(0, 1)) / 255
    scores = [_koehler_psnr(image, truth) for truth in truths]
    if not scores:
        raise InputError("there is no sharp view to score against")
    return {"psnr": max(scores)}


def synthetic_burst(image: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """PSNR in linear light after a fitted shift, and with none, which is the published rule.

    The truth lies 1.5 pixels from this package's grid, so the second is only fair to methods made for this set.
    """
    unmoved = psnr(without_border(image, BURST_BORDER).clip(0, 1), without_border(truth, BURST_BORDER))
    return {"psnr": psnr(*_shifted(image, truth, BURST_BORDER)), "PSNR unshifted": unmoved}


def burstsr(image: np.ndarray, truth: np.ndarray, first_frame: np.ndarray) -> dict[str, float]:
    """PSNR in linear light against a truth from another camera, after optical flow and a 3×3 colour matrix.

    The matrix is fitted to `first_frame`, the R, G and B of the packed planes, so a method's own errors of colour
    count. Pixels where it fails to match that frame to the truth are not scored.
    """
    image = image.clip(0, 1)
    solver = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_MEDIUM)
    flow = solver.calc(_for_flow(truth), _for_flow(image), np.empty(0))
    small_size = first_frame.shape[1::-1]
    small_flow = cv2.resize(flow, small_size) * (len(first_frame) / len(truth))
    matrix, matching = _colour_fit(_warped(first_frame, small_flow), cv2.resize(truth, small_size))
    scored = without_border(cv2.resize(matching.astype(np.float32), truth.shape[1::-1]) > MASK_THRESHOLD, BURST_BORDER)
    if not scored.any():
        raise InputError("no colour matrix takes the first frame to the truth")
    ours, theirs = (without_border(each, BURST_BORDER)[scored] for each in (_warped(image, flow) @ matrix, truth))
    return {"psnr": psnr(ours, theirs)}


def _warped(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape[:2], np.float32)
    return cv2.remap(image, columns + flow[..., 0], rows + flow[..., 1], cv2.INTER_LINEAR)


def _colour_fit(frame: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that takes a frame's local means to the truth's, and the pixels where it does so."""
    ours, theirs = (
        without_border(cv2.GaussianBlur(each, COLOUR_WINDOW, COLOUR_SIGMA), COLOUR_BORDER) for each in (frame, truth)
    )
    matrix = np.linalg.lstsq(ours.reshape(-1, 3), theirs.reshape(-1, 3), rcond=None)[0]
    return matrix, np.pad(np.linalg.norm(ours @ matrix - theirs, axis=2) < COLOUR_TOLERANCE, COLOUR_BORDER)


def _shifted(image: np.ndarray, truth: np.ndarray, border: int) -> tuple[np.ndarray, np.ndarray]:
    _, inner, alignment = align_to_truth(image, truth, border)
    return without_border(replace(alignment, gain=1.0)(image), border).clip(0, 1), inner


def _koehler_psnr(image: np.ndarray, truth: np.ndarray) -> float:
    if image.shape != truth.shape:
        raise InputError(f"the image has shape {image.shape}, but the truth has shape {truth.shape}")
    shift = _circular_shift(*(np.atleast_3d(each).mean(axis=2) for each in (image, truth)))
    ours, theirs = (
        picture[tuple(slice(max(0, sign * step), min(0, sign * step) or None) for step in shift)]
        for picture, sign in ((image, -1), (truth, 1))
    )
    gain = np.sum(ours * theirs, dtype=float) / max(np.sum(ours**2, dtype=float), 1e-30)
    share = np.sqrt(ours.size / image.size)  # spreads the overlap's squared error over the whole picture
    return psnr(share * gain * _luminance(ours), share * _luminance(theirs))


def _circular_shift(image: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The whole rows and columns by which to roll a grey image so that it correlates best with the truth."""
    size = np.array(truth.shape)
    likeness = fft.irfft2(fft.rfft2(truth - truth.mean()) * fft.rfft2(image).conj(), truth.shape)
    return (np.unravel_index(likeness.argmax(), truth.shape) + size // 2) % size - size // 2


def _luminance(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _for_flow(light: np.ndarray) -> np.ndarray:
    """Eight bits of lightness, with the mean at mid grey whatever the exposure."""
    lightness = np.sqrt(_luminance(light).clip(0))
    return (128 * lightness / max(float(lightness.mean()), 1e-30)).clip(0, 255).astype(np.uint8)
