"""Dense flow where a homography does not explain a frame, and the validity mask of Bhat et al. where nothing does.

Each frame is compared with the reference alone, never with an estimate of the scene. Both are first blurred by the
other's shake, so that they differ only where the scene does.
"""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from .._runtime.threads import parallel_map
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap, FrameModel
from ..operators import Cells, FilterFlow, PoseBasis, Shake, fft
from ..operators.poses import CUBIC_REACH
from ..operators.warp import rescaling
from .luminance import Luminance, filled
from .registration import SWAP_AXES, resample

# Lengths are in pixels of the overviews.
LOW_PASS = 1.0  # noise and aliasing fall under it, misalignment does not
WINDOW = 2.0  # over which mismatch is averaged
NOISE_MARGIN = 3.0  # standard deviations
TOE = 0.08  # of the brightness, added under the root so that noise in the black is not taken for motion
SHAKE_LEEWAY = 0.3  # thresholds grow by this for each pixel of shake, as kernels are never exact
CELL = 96  # the cross-blur needs only a coarse filter flow

FLOW_SLIP = 0.25  # a mismatch as of this much misalignment asks for flow
FLOW_GAIN = 0.4  # which is kept where it leaves no more than this share of the mismatch
CLEAR_FLOW, FAINT_FLOW = 0.4, 0.1
LEAST_AREA = 60  # smaller regions of flow are chance
GAPS = 4  # flow is carried this far over flat parts of a moving thing
FLOW_PIXELS = 400_000  # frames are enlarged twice up to this size, since the patches of DIS are 8 pixels wide

MASK_SLIP = 0.6  # a mismatch as of this much misalignment is rejected
GROSS = 4.0  # where nothing moves it has to reach this many times that somewhere, or it is aliasing
FAINTEST = 0.01  # contrast, in the root of light over brightness, below which nothing is rejected
BORDER = 6


def with_flow_and_masks(luminance: Luminance, model: ForwardModel) -> ForwardModel:
    """The model with `flow` and `agreement` set for the frames that need them."""
    first = model.reference
    assert first is not None
    to_frame, shape = rescaling(luminance.reduction), luminance.overviews[0].shape
    ceiling = float(model.response.to_light(np.array(min(model.response.ceiling, 1e9))))
    clear, extents = np.ones(shape, bool), model.shake_extents
    if model.reach and luminance.glare is not None:  # a clipped streak does not blur into the other frame's
        clear = luminance.glare.values > model.reach / model.scale

    def compare(index: int) -> FrameModel:
        frame = model.frames[index]
        if index == first or not frame.used:
            return frame
        motion = np.linalg.inv(to_frame) @ frame.motion @ to_frame
        top = ceiling / max(1, frame.gain)  # what either frame clipped is clipped in both
        aligned = np.minimum(luminance.overviews[index] / np.float32(frame.gain), top)
        aligned = resample(aligned, np.linalg.inv(motion), cv2.INTER_CUBIC)
        reference = np.minimum(luminance.overviews[first], top)
        ours, ours_known = _as_if_shaken(aligned, model, model.frames[first].shake, luminance.reduction)
        theirs, theirs_known = _as_if_shaken(reference, model, frame.shake, luminance.reduction)
        leeway = 1 + SHAKE_LEEWAY * extents[[index, first]].mean() / luminance.reduction
        flow, rejected = _explain(ours, theirs, ours_known & theirs_known, clear, leeway)

        def over_frame(values: np.ndarray) -> CoarseMap:
            flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, values.shape[1::-1]
            moved = cv2.warpPerspective(values, SWAP_AXES @ motion @ SWAP_AXES, size, None, flags, cv2.BORDER_REPLICATE)
            return CoarseMap(moved, luminance.reduction)

        return replace(
            frame,
            flow=None if flow is None else over_frame(flow * luminance.reduction),
            agreement=over_frame((~rejected).astype(np.float32)) if rejected.any() else None,
        )

    return replace(model, frames=tuple(parallel_map(compare, range(len(model)))))


def _as_if_shaken(light: np.ndarray, model: ForwardModel, shake: Shake, pixel: int) -> tuple[np.ndarray, np.ndarray]:
    """The root of an overview after a shake, and where that draws on known pixels alone."""
    planes = np.array([filled(light), np.isfinite(light)], np.float32)
    if not shake.still:
        radius = int(model.reach / model.scale / pixel) + 1 + CUBIC_REACH
        cells = Cells(light.shape, radius, max(CELL, 3 * radius))
        basis = PoseBasis(shake.poses, model.camera.jacobians(cells.centres * pixel) / pixel, radius)
        blur = FilterFlow(cells, fft.kernel_spectra(basis(shake.weights.astype(np.float32)), cells.tile_shape))
        planes = blur(np.pad(planes, [(0, 0), (radius, radius), (radius, radius)]))
        planes[0] /= planes[1].clip(0.5) ** (planes[1] > 0.98)
    return np.sqrt(planes[0].clip(0) / model.brightness + TOE, dtype=np.float32), planes[1] > 0.98


def _explain(
    ours: np.ndarray, theirs: np.ndarray, seen: np.ndarray, clear: np.ndarray, leeway: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """The (rows, columns, 2) flow from our pixels to theirs, if any is needed, and the pixels that still disagree."""
    unseen = _dilated(~seen, 1)
    known = (clear & ~unseen).astype(np.float32)
    coverage = _smooth(_smooth(known, LOW_PASS) ** 2, WINDOW).clip(0.3)

    def mismatch(other: np.ndarray) -> np.ndarray:
        return _smooth(_smooth((ours - other) * known, LOW_PASS) ** 2, WINDOW) / coverage

    rigid, smoothed = mismatch(theirs), _smooth(theirs, LOW_PASS)
    if not known.any():
        return None, known > 0
    slope = _smooth(np.mean([cv2.Sobel(smoothed, -1, dx, 1 - dx, scale=1 / 8) ** 2 for dx in (0, 1)], axis=0), WINDOW)
    noise = NOISE_MARGIN**2 * np.quantile(rigid[::3, ::3][known[::3, ::3] > 0], 0.25) if known[::3, ::3].any() else 0
    unexplained = rigid > noise + (leeway * FLOW_SLIP) ** 2 * slope + 1e-8
    flow, left, needed = None, rigid, np.zeros(known.shape, bool)
    if _without_specks(unexplained).any():
        dense = _dense_flow(ours, theirs)
        better = _smooth(mismatch(_displaced(theirs, dense)), WINDOW) < FLOW_GAIN * _smooth(rigid, WINDOW)
        length = np.hypot(*np.moveaxis(_smooth(dense, WINDOW), 2, 0))
        certain = _without_specks(better & unexplained & (length > leeway * CLEAR_FLOW))
        # Faint flow counts only where it adjoins clear flow: aliasing alone mimics a fraction of a pixel.
        needed = _adjoining(certain, (length > FAINT_FLOW) & _dilated(better & unexplained, GAPS))
        if needed.any():
            flow = dense * _smooth(_dilated(needed, 2).astype(np.float32), 1.0)[..., None]
            left = mismatch(_displaced(theirs, flow))
    excess = left / (noise + leeway * MASK_SLIP**2 * slope + (leeway * FAINTEST) ** 2)
    rejected = _dilated(_adjoining(excess > np.where(needed, 1, GROSS), excess > 1), 1)
    # Nothing can be checked at the border, and what moves beside it probably crosses it.
    rejected |= unseen & _dilated(rejected | needed, BORDER)
    return flow, rejected


def _dense_flow(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    zoom, top = 2 if 4 * ours.size <= FLOW_PIXELS else 1, np.quantile(theirs[::4, ::4], 0.999)
    size = max(32, zoom * ours.shape[1]), max(32, zoom * ours.shape[0])
    first, second = (
        cv2.convertScaleAbs(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), alpha=250 / top)
        for image in (ours, theirs)
    )
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0 if zoom == 2 else 1)
    flow = cv2.resize(solver.calc(first, second, np.empty(0)), ours.shape[::-1], interpolation=cv2.INTER_AREA)
    return (flow[..., ::-1] * np.divide(ours.shape, size[::-1])).astype(np.float32)


def _displaced(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape, np.float32) + np.moveaxis(flow, 2, 0)
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _smooth(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def _dilated(mask: np.ndarray, radius: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) > 0


def _adjoining(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The connected parts of the mask that hold a seed."""
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    return mask & np.isin(labels, labels[seeds & mask])


def _without_specks(mask: np.ndarray) -> np.ndarray:
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    return mask & (np.bincount(labels.ravel()) >= LEAST_AREA)[labels]
