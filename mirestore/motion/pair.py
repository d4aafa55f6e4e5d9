"""A frame beside one other, before there is any estimate of the scene.

Both are first blurred by the other's shake, so that they differ only where the scene, the light or the focus does.
Lengths are in pixels of the overviews.
"""

from dataclasses import replace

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
from .robust import GROSS_ERROR, SLIP, robust_weight

LOW_PASSED_NOISE = 1 / (4 * np.pi)  # what a Gaussian of one pixel leaves; aliasing falls under it too
NOISE_RANGE = 0.03, 3.0  # of the flattest parts' misfit over the model's noise; beyond it, that is no noise
FLAT_MISFIT = 0.75  # the median misfit of noise alone
DARKEST = 0.005  # of the scene's brightness; the noise of black is not taken to be less than there
# Dense flow has to mend so gross a misfit in this share of the picture. It halves one that is only a kernel's error.
GROSS, LEAST_FOLLOWED = 8.0, 0.005
WINDOW = 1.6  # over which the misfit is averaged


class Pair:
    """A grey frame and its partner, on the frame's grid and at the reference's exposure.

    Attributes
    ----------
    ours, theirs : ndarray
        The frame's light and the partner's.
    known : ndarray
        1 where both are.
    variance : ndarray
        Of the noise in their difference.
    extent : float
        Of their shakes.
    noise : float
        How many times that the last `misfit` found in the flattest parts, which no motion disturbs.
    """

    def __init__(self, burst: Burst, model: Parameters, index: int, partner: int) -> None:
        frame, first, self.brightness = model.frames[index], model.frames[partner], model.brightness
        light, other_light = (
            burst[each] if (valid := burst.valid[each]) is None else np.where(valid, burst[each], np.float32(np.nan))
            for each in (index, partner)
        )
        rows, columns = frame.positions(np.eye(3), model.size, np.linalg.inv(first.motion))
        aligned = cv2.remap(
            (other_light - first.offset) / first.gain, columns, rows, cv2.INTER_CUBIC, borderValue=np.nan
        )
        self.ours, ours_known = _as_if_shaken((light - frame.offset) / frame.gain, model, first.shake, frame.motion)
        self.theirs, theirs_known = _as_if_shaken(aligned, model, frame.shake, frame.motion)
        self.known = (~dilated(~(ours_known & theirs_known), 1)).astype(np.float32)

        level = smooth(self.theirs, 3).clip(0) + DARKEST * model.brightness
        own, other = (
            cv2.resize(model.variance(each, level[::4, ::4]).astype(np.float32), level.shape[::-1])
            for each in (index, partner)
        )
        self.variance = (own + other) * np.float32(model.noise_profile.passed(1))
        self._lead = np.maximum(1, other / own / 2)
        self._unit = smooth(self.known, WINDOW).clip(0.3) * self.variance * LOW_PASSED_NOISE
        self.extent = float(model.shake_extents[[index, partner]].mean())
        slip = SLIP * (1 + self.extent / 2)
        self._limit = GROSS_ERROR * np.sqrt(self.variance + slip**2 * _steepness(self.ours, 1))
        self._slipped = slip**2 * _steepness(self.ours, WINDOW) / (self.variance * LOW_PASSED_NOISE)
        # Each frame's noise has passed through the other's kernel.
        kernels = (np.pad(replace(model, scale=1).kernel(each), 4).astype(np.float32) for each in (index, partner))
        self._passed = float(np.mean([np.sum(smooth(kernel, 1) ** 2) for kernel in kernels])) / LOW_PASSED_NOISE
        self.noise = 1.0

    def misfit(self) -> np.ndarray:
        """The local energy of the difference at low frequencies: about 1 where the frames agree."""
        energy, some = self._energy(self.theirs), np.s_[::5, ::5]
        if (weights := np.sqrt(self.variance[some]) * self.known[some]).any():  # a black sky says nothing of a planet
            flattest = self._slipped[some] <= np.quantile(
                self._slipped[some], 1 / 4, weights=weights, method="inverted_cdf"
            )
            flat = np.quantile(energy[some][flattest], 1 / 2, weights=weights[flattest], method="inverted_cdf")
            self.noise = float(np.clip(flat / FLAT_MISFIT / self._passed, *NOISE_RANGE))
        return energy / self._allowance

    def weight_prior(self, misfit: np.ndarray) -> np.ndarray:
        """The frame's robust weight.

        A frame that is far cleaner than its partner, as in a bracket, would outweigh it. What it misses counts so
        much more, and where nothing is known it has no lead.
        """
        return 1 / (1 / robust_weight(misfit, self._lead) + (1 - self.known) * (self._lead**2 - 1))

    def flow_misfit(self, prior: np.ndarray) -> Misfit:
        """Of a slight flow from here on, in blocks twice as wide as its own: neighbours then share little noise."""
        ours, theirs = cv2.pyrDown(self.ours), cv2.pyrDown(self.theirs)
        weights = (self.known * np.sqrt(prior) / (self.variance * self._allowance * LOW_PASSED_NOISE))[::2, ::2]
        field = np.zeros((*block_means(ours, FLOW_BLOCK).shape, 2), np.float32)
        return Misfit.of(field, slopes(ours + theirs) / 4, ours - theirs, weights, FLOW_BLOCK).clear_of_noise()

    def follow(self, misfit: np.ndarray) -> np.ndarray | None:
        """Find dense flow from our pixels to theirs, and move theirs by it around wherever it halves the misfit.

        None if it mends hardly any gross misfit.
        """
        if np.mean(misfit > GROSS) < LEAST_FOLLOWED:
            return None
        flow = _dense_flow(*(np.sqrt(light.clip(0) + self.brightness / 12) for light in (self.ours, self.theirs)))
        gain = np.log((misfit + 1) / (self._energy(_displaced(self.theirs, flow)) / self._allowance + 1))
        gain = smooth(gain * self.known, 4) / (smooth(self.known, 4) + np.float32(1e-3))
        if np.mean(gain > np.log(GROSS)) < LEAST_FOLLOWED:
            return None
        flow *= dilated(gain > np.log(2), 4)[..., None]
        self.theirs = _displaced(self.theirs, flow)
        return flow

    @property
    def _allowance(self) -> np.ndarray:
        return self.noise * self._passed + self._slipped

    def _energy(self, theirs: np.ndarray) -> np.ndarray:
        difference, limit = (self.ours - theirs) * self.known, self._limit
        # Averaging the roots keeps a misfit from spreading.
        usual = 1.3 * smooth(np.abs(smooth(difference.clip(-limit, limit), 1)), WINDOW) ** 2 / self._unit
        return usual * np.maximum(1, smooth((difference / limit) ** 2, 0.5))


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
