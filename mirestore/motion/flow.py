"""A frame beside the reference alone, before there is any estimate of the scene: coarse flow, and where they agree.

Both are first blurred by the other's shake, so that they differ only where the scene does. Lengths are in pixels of
the overviews.
"""

import cv2
import numpy as np

from ..model.parameters import Parameters
from ..operators import Cells, FilterFlow, Shake, fft
from ..operators.filters import dilated, slopes, smooth
from ..operators.poses import CUBIC_REACH
from ..operators.warp import project
from .luminance import filled

LOW_PASS = 1.0  # noise and aliasing fall under it, misalignment does not
PAIR_WINDOW = 1.6  # over which mismatch is averaged
SLIP = 0.15  # pixels of misalignment, and as much again for each pixel of shake, that are left to the joint estimate
SLIP_SHAKE = 0.5
CELL = 96  # the cross-blur needs only a coarse filter flow
FLOW_PIXELS = 400_000  # frames are enlarged twice up to this size, since the patches of DIS are 8 pixels wide
FLOW_GAIN = 2.0
FLOW_WINDOW = 4.0


class Pair:
    """A grey frame and the reference on the frame's grid, at the reference's exposure, each as if shaken like the other too.

    Attributes
    ----------
    ours, theirs : ndarray
        The frame's light and the reference's.
    known : ndarray
        1 where both are.
    """

    def __init__(self, light: np.ndarray, reference: np.ndarray, model: Parameters, index: int) -> None:
        assert model.reference is not None
        frame, first = model.frames[index], model.frames[model.reference]
        self.motion, self.brightness = frame.motion, model.brightness
        rows, columns = frame.positions(np.eye(3), model.size, np.eye(3))
        aligned = cv2.remap(reference, columns, rows, cv2.INTER_CUBIC, borderValue=np.nan)
        self.ours, ours_known = _as_if_shaken((light - frame.offset) / frame.gain, model, first.shake, frame.motion)
        self.theirs, theirs_known = _as_if_shaken(aligned, model, frame.shake, frame.motion)
        self.known = (~dilated(~(ours_known & theirs_known), 1)).astype(np.float32)
        self._coverage = smooth(smooth(self.known, LOW_PASS) ** 2, PAIR_WINDOW).clip(0.3)

        level = smooth(self.theirs, 3).clip(0) + 0.05 * model.brightness
        self.variance = first.variance(level) + frame.variance(level)
        slip = SLIP * (1 + SLIP_SHAKE * float(model.shake_extents[[index, model.reference]].mean()))
        self._slipped = slip**2 * smooth(np.square(slopes(smooth(self.ours, LOW_PASS))).mean(axis=0), PAIR_WINDOW)

    def mismatch(self, theirs: np.ndarray) -> np.ndarray:
        """The local energy of the difference at low frequencies, in variances of what white noise leaves there."""
        difference = smooth((self.ours - theirs) * self.known, LOW_PASS)
        return (
            smooth(difference**2, PAIR_WINDOW) * np.float32(4 * np.pi * LOW_PASS**2) / (self._coverage * self.variance)
        )

    def noise(self, mismatch: np.ndarray) -> float:
        """The usual mismatch of the flattest parts, which no motion disturbs."""
        known = self.known[::3, ::3] > 0
        if not known.any():
            return 1.0
        mismatches, slipped = mismatch[::3, ::3][known], (self._slipped / self.variance)[::3, ::3][known]
        return max(float(np.median(mismatches[slipped <= np.quantile(slipped, 0.25)])), 1e-3)

    def allowance(self, noise: float) -> np.ndarray:
        """The mismatch to expect of a frame that agrees."""
        return noise + self._slipped * np.float32(4 * np.pi * LOW_PASS**2) / self.variance

    def flow(self, mismatch: np.ndarray, allowance: np.ndarray) -> np.ndarray:
        """The (rows, columns, 2) flow from our pixels to theirs, wherever it matches better than none."""
        flow = _dense_flow(*(np.sqrt(light.clip(0) + 0.08 * self.brightness) for light in (self.ours, self.theirs)))
        gain = np.log((mismatch + allowance) / (self.mismatch(displaced(self.theirs, flow)) + allowance))
        better = smooth(gain * self.known, FLOW_WINDOW) > np.log(FLOW_GAIN) * smooth(self.known, FLOW_WINDOW)
        return flow * dilated(better, FLOW_GROW)[..., None]


FLOW_GROW = 4


def _as_if_shaken(
    light: np.ndarray, model: Parameters, shake: Shake, motion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Light after a shake, and where that draws on known pixels alone."""
    planes = np.array([filled(light), np.isfinite(light)], np.float32)
    if not shake.still:
        radius = int(1.2 * shake.reach(model.camera.jacobians(model.corners))) + 1 + CUBIC_REACH
        cells = Cells(light.shape, radius, max(CELL, 3 * radius))
        blur = FilterFlow(
            cells,
            fft.kernel_spectra(
                shake.kernels(model.camera, project(motion, cells.centres), 1, radius, np.linalg.inv(motion[:2, :2])),
                cells.tile_shape,
            ),
        )
        margin = [(radius, radius)] * 2
        planes = blur(np.array([np.pad(planes[0], margin, "edge"), np.pad(planes[1], margin)]))
    return planes[0], planes[1] > 0.95


def _dense_flow(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    zoom, (low, top) = 2 if 4 * ours.size <= FLOW_PIXELS else 1, np.quantile(theirs[::4, ::4], [0, 0.999])
    size = max(32, zoom * ours.shape[1]), max(32, zoom * ours.shape[0])
    first, second = (
        cv2.convertScaleAbs(
            cv2.resize(image - low, size, interpolation=cv2.INTER_CUBIC), alpha=250 / (top - low + 1e-9)
        )
        for image in (ours, theirs)
    )
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(FINEST if zoom == 2 else 1)
    flow = cv2.resize(solver.calc(first, second, np.empty(0)), ours.shape[::-1], interpolation=cv2.INTER_AREA)
    return (flow[..., ::-1] * np.divide(ours.shape, size[::-1])).astype(np.float32)


FINEST = 0


def displaced(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """The image at the ends of the flow."""
    rows, columns = np.indices(image.shape, np.float32) + np.moveaxis(flow, 2, 0)
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
