"""A frame beside the reference alone, before there is any estimate of the scene.

Both are first blurred by the other's shake, so that they differ only where the scene, the light or the focus does.
Lengths are in pixels of the overviews.
"""

import cv2
import numpy as np

from ..burst import Burst
from ..model.parameters import Parameters
from ..operators import Cells, FilterFlow, Shake, fft
from ..operators.filters import block_means, dilated, slopes, smooth
from ..operators.poses import CUBIC_REACH
from ..operators.warp import project
from .fields import FLOW_BLOCK, Misfit
from .luminance import OVERVIEW_PIXELS, filled

LOW_PASSED_NOISE = 1 / (4 * np.pi)  # what a Gaussian of one pixel leaves; aliasing falls under it too
LEAST_FOLLOWED = 0.01  # of the picture; flow mends as much by chance
PAIR_WINDOW = 1.6  # over which mismatch is averaged
SLIP = 0.1  # the misalignment that is left to the joint estimate; half as much again for each pixel of shake
GROSS_ERROR = 5.0  # standard deviations; more counts against its own pixel alone, which keeps masks tight
CHANCE = 1.5  # the misfit, in noise variances, up to which a sample has full trust


class Pair:
    """A grey frame and the reference, on the frame's grid and at the reference's exposure.

    Attributes
    ----------
    ours, theirs : ndarray
        The frame's light and the reference's.
    known : ndarray
        1 where both are.
    variance : ndarray
        Of the noise in their difference.
    """

    def __init__(self, burst: Burst, model: Parameters, index: int) -> None:
        assert model.reference is not None
        frame, first, self.brightness = model.frames[index], model.frames[model.reference], model.brightness
        light, reference = (
            burst[each] if (valid := burst.valid[each]) is None else np.where(valid, burst[each], np.float32(np.nan))
            for each in (index, model.reference)
        )
        rows, columns = frame.positions(np.eye(3), model.size, np.eye(3))
        aligned = cv2.remap(reference, columns, rows, cv2.INTER_CUBIC, borderValue=np.nan)
        self.ours, ours_known = _as_if_shaken((light - frame.offset) / frame.gain, model, first.shake, frame.motion)
        self.theirs, theirs_known = _as_if_shaken(aligned, model, frame.shake, frame.motion)
        self.known = (~dilated(~(ours_known & theirs_known), 1)).astype(np.float32)

        level = smooth(self.theirs, 3).clip(0) + 0.05 * model.brightness
        self.variance = first.variance(level) + frame.variance(level)
        self._lead = np.maximum(1, first.variance(level) / frame.variance(level) / 2)
        self._unit = smooth(self.known, PAIR_WINDOW).clip(0.3) * self.variance * LOW_PASSED_NOISE
        slip = SLIP * (1 + float(model.shake_extents[[index, model.reference]].mean()) / 2)
        self._deviation = np.sqrt(self.variance + slip**2 * _steepness(self.ours, 1))
        self._slipped = slip**2 * _steepness(self.ours, PAIR_WINDOW) / (self.variance * LOW_PASSED_NOISE)

    def mismatch(self, ours: np.ndarray | None = None, theirs: np.ndarray | None = None) -> np.ndarray:
        """The local energy of the difference at low frequencies: 1 for the noise that the model expects."""
        difference = (self.ours if ours is None else ours) - (self.theirs if theirs is None else theirs)
        difference *= self.known
        limit = GROSS_ERROR * self._deviation
        usual = 1.3 * smooth(np.abs(smooth(difference.clip(-limit, limit), 1)), PAIR_WINDOW) ** 2 / self._unit
        return usual * np.maximum(1, smooth((difference / limit) ** 2, 0.5))

    def noise(self, mismatch: np.ndarray) -> float:
        """The usual mismatch of the flattest parts, which no motion disturbs."""
        known = self.known[::3, ::3] > 0
        if not known.any():
            return 1.0
        mismatches, slipped = mismatch[::3, ::3][known], self._slipped[::3, ::3][known]
        return max(float(np.median(mismatches[slipped <= np.quantile(slipped, 0.25)])), 1e-3)

    def allowance(self, noise: float) -> np.ndarray:
        """The mismatch to expect of a frame that agrees."""
        return noise + self._slipped

    def agreement(self, misfit: np.ndarray) -> np.ndarray:
        """The frame's trust, given its mismatch over its allowance.

        A frame that is far cleaner than the reference, as in a bracket, would outweigh it. What it misses counts so
        much more, and where nothing is known it has no lead.
        """
        return 1 / (1 + (misfit - CHANCE).clip(0) * self._lead + (1 - self.known) * (self._lead**2 - 1))

    def misfit(self, allowance: np.ndarray, trust: np.ndarray) -> Misfit:
        """Of a slight flow from here on, in blocks twice as wide as its own: neighbours then share little noise."""
        ours, theirs = cv2.pyrDown(self.ours), cv2.pyrDown(self.theirs)
        weights = (self.known * np.sqrt(trust) / (self.variance * allowance * LOW_PASSED_NOISE))[::2, ::2]
        field = np.zeros((*block_means(ours, FLOW_BLOCK).shape, 2), np.float32)
        return Misfit.of(field, slopes(ours + theirs) / 4, ours - theirs, weights, FLOW_BLOCK)

    def follow(self, mismatch: np.ndarray, allowance: np.ndarray) -> np.ndarray | None:
        """Find dense flow from our pixels to theirs, and move theirs by it around wherever it halves the mismatch.

        None if that is hardly anywhere.
        """
        flow = _dense_flow(*(np.sqrt(light.clip(0) + self.brightness / 12) for light in (self.ours, self.theirs)))
        gain = np.log((mismatch + allowance) / (self.mismatch(theirs=_displaced(self.theirs, flow)) + allowance))
        better = dilated(smooth(gain * self.known, 4) > np.log(2) * smooth(self.known, 4), 4)
        if better.mean() < LEAST_FOLLOWED:
            return None
        flow *= better[..., None]
        self.theirs = _displaced(self.theirs, flow)
        return flow


def _steepness(light: np.ndarray, window: float) -> np.ndarray:
    """The local mean of the squared slope at low frequencies."""
    return smooth(np.square(slopes(smooth(light, 1))).mean(axis=0), window)


def _as_if_shaken(
    light: np.ndarray, model: Parameters, shake: Shake, motion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A frame's light after a shake, and where that draws on known pixels alone."""
    planes = np.array([filled(light), np.isfinite(light)], np.float32)
    if not shake.still:
        turn = np.linalg.inv(motion[:2, :2])
        radius = int(shake.reach(turn @ model.camera.jacobians(model.corners))) + 1 + CUBIC_REACH
        cells = Cells(light.shape, radius, max(96, 3 * radius))  # a coarse filter flow will do
        kernels = shake.kernels(model.camera, project(motion, cells.centres), 1, radius, turn)
        margin = [(radius, radius)] * 2
        padded = np.array([np.pad(planes[0], margin, "edge"), np.pad(planes[1], margin)])
        planes = FilterFlow(cells, fft.kernel_spectra(kernels, cells.tile_shape))(padded)
    return planes[0], planes[1] > 0.95


def _dense_flow(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """By DIS, whose patches are 8 pixels wide: at full resolution in a small picture, and else at half."""
    low, top = np.quantile(theirs[::4, ::4], [0, 0.999]).tolist()
    size = max(32, ours.shape[1]), max(32, ours.shape[0])
    first, second = (
        cv2.convertScaleAbs(cv2.resize(image - low, size), alpha=250 / (top - low + 1e-9)) for image in (ours, theirs)
    )
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(int(ours.size > OVERVIEW_PIXELS / 4))
    flow = cv2.resize(solver.calc(first, second, np.empty(0)), ours.shape[::-1])
    return (flow[..., ::-1] * np.divide(ours.shape, size[::-1])).astype(np.float32)


def _displaced(image: np.ndarray, flow: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(image.shape[:2], np.float32) + np.moveaxis(flow, 2, 0)
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
