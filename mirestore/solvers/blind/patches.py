"""One level of the blind problem: a few textured patches, each small enough to have one kernel a frame.

The blur is a few hundred numbers a frame, so a fixed budget of patches finds it however large the picture is.
Every patch has a latent image of its own, with a margin; all share each frame's one pose distribution.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...model.frame import TRUSTED, FrameModel
from ...motion.luminance import Luminance, filled
from ...motion.texture import textured_squares
from ...operators import Camera, Differences, Shake, fft
from ...operators.filters import combined
from ...operators.poses import CUBIC_REACH, zone_shares
from ...operators.sensor import block_centre
from ...operators.warp import project, rescaling, spline_prefilter
from .estimate import Optics

FULL_BUDGET_FRAMES = 4  # more frames say more of each pixel, and make do with fewer pixels
FEWEST_PATCHES = 8
SMALLEST_PATCH = 48
LARGEST_PATCH = 112  # latent pixels, unless long kernels need more
PATCH_PER_RADIUS = 2.5  # in a smaller patch, most samples would depend on the unobserved margin
ROLL_SMEAR = 0.35  # latent pixels by which a typical pose may move across a patch
GROWTH, HEADROOM = 1.15, 2.5  # a kernel may outgrow the last level's by this factor and this many pixels
SLACK = 1  # latent pixels by which a sample may lie outside its patch
CLIPPED_SHARE = 0.2  # of a reduced pixel, above which it is left out
LEAST_UNCLIPPED = 0.3  # where less than this is left, as on white paper, clipped light is better than none
LEAST_COVERAGE = 0.15  # a frame that sees less of a patch is left out of it


class Observations(NamedTuple):
    """The frames' views of the patches. Each array leads with (patches, frames).

    Attributes
    ----------
    values, known : (..., n, n) float32 ndarray
        Light at the reference's exposure, and 1 where it counts.
    grids : (..., 3, 3) ndarray
        The maps from those samples to the frame's pixels.
    positions : (..., 2, n, n) float32 ndarray
        Of the samples in the latent images.
    counts : ndarray
        The number n of observed differences.
    """

    values: np.ndarray
    known: np.ndarray
    grids: np.ndarray
    positions: np.ndarray
    counts: np.ndarray

    @property
    def coverage(self) -> np.ndarray:
        """The share of each patch that each frame sees."""
        return self.counts / (2 * self.known[0, 0].size)


class Patches:
    """The data and the operators of one level.

    Parameters
    ----------
    pixel : float
        The width of a latent pixel in input pixels. At ½ the frames are predicted through the sampling operator.

    Attributes
    ----------
    radius : int
        Of the kernels, in latent pixels.
    jacobians : (patches, 2, 3) ndarray
        From a pose to its shift in latent pixels.
    optics : Optics
    """

    def __init__(
        self,
        luminance: Luminance,
        model: ForwardModel,
        pixel: float,
        budget: float,
        guide: Luminance,
        zones: np.ndarray,
    ) -> None:
        self.zoom = max(1, round(1 / pixel))
        self.frames, self._bracket = model.used, model.is_bracket
        optics, offset = _optics(luminance, model, pixel)
        self.length, self.radius, side = _dimensions(model, pixel, self.zoom, len(optics) // 2, zones)
        self.step = luminance.achievable_step(pixel * self.zoom, self.length)
        self.pixel, self.shape = self.step / self.zoom, (side, side)
        border = (side - self.length * self.zoom) // 2

        budget *= min(1, np.sqrt(FULL_BUDGET_FRAMES / len(self.frames)))
        budget *= 3 if len(zones) > 1 else 1  # each zone has kernels of its own to find
        assert model.reference is not None
        self.reference = self.frames.index(model.reference)
        corners = textured_squares(guide, model, self.length * self.step, max(FEWEST_PATCHES, budget / side**2))
        corners = luminance.snapped(corners, self.step)
        self.centres = corners + (self.length * self.step - 1) / 2
        self.jacobians = model.camera.jacobians(self.centres) / self.pixel
        self.zones, self.shares = zones, zone_shares(zones, self.centres - model.camera.centre)
        self.corner_jacobians = model.camera.jacobians(model.corners) / self.pixel
        self.to_latent = np.array(
            [rescaling(1, (border + offset,) * 2) @ np.linalg.inv(rescaling(self.pixel, at)) for at in corners]
        )

        rows, columns = fft.frequencies(self.shape)
        lens = fft.kernel_spectra(optics.astype(np.float32), self.shape)
        difference_power = Differences.power(rows, columns)
        # A difference of samples is a sum of `zoom` latent differences, and only one in zoom² is observed.
        observed_power = Differences.power(self.zoom * rows, self.zoom * columns) * np.abs(lens / self.zoom) ** 2
        column_power = observed_power / difference_power.clip(1e-9)
        column_power[0, 0] = 1
        width, inside = 2 * self.radius + 1, self.length * self.zoom
        whole, kernel, observed = (fft.corner_layout((each, each), self.shape) for each in (side, width, inside))
        self.optics = Optics(
            whole,
            kernel,
            observed,
            border,
            inside,
            np.exp(-1j * self.radius * (rows + columns))[None].astype(np.complex64),
            (lens * spline_prefilter(rows, columns))[None].astype(np.complex64),
            *np.array([difference_power, observed_power, column_power], np.float32)[:, None],
        )

        clear = np.zeros((len(self), *self.shape), bool)
        clear[:, border - SLACK : border + inside + SLACK, border - SLACK : border + inside + SLACK] = True
        if (glare := guide.glare) is not None:
            clear &= glare.on_grid(np.linalg.inv(self.to_latent), self.shape) > self.step
        luminance.prepare(self.step)
        views = parallel_map(lambda index: self._observe(luminance, model.frames[index], index, clear), self.frames)
        self.observations = Observations(*(np.stack(each, axis=1) for each in zip(*views, strict=True)))

    def __len__(self) -> int:
        return len(self.centres)

    def positions(self, frame: FrameModel, grids: np.ndarray) -> np.ndarray:
        """Where a frame's samples lie in the latent images."""
        return frame.positions(grids, (self.length, self.length), self.to_latent)

    def first_guess(self) -> np.ndarray:
        """The reference's patches, enlarged and padded."""
        seen, side, border = self.observations, self.optics.length, self.optics.border
        images = [
            cv2.resize(filled(each), (side, side), interpolation=cv2.INTER_CUBIC)
            for each in np.where(seen.known[:, self.reference] > 0, seen.values[:, self.reference], np.nan)
        ]
        return np.pad(images, [(0, 0), *[(border, self.shape[0] - border - side)] * 2], "edge")

    def _observe(self, luminance: Luminance, frame: FrameModel, index: int, clear: np.ndarray) -> Observations:
        """One frame's, without that axis."""
        wanted = project(np.linalg.inv(frame.motion), self.centres) - (self.length * self.step - 1) / 2
        corners = luminance.snapped(wanted, self.step)
        squares = np.array([luminance.patch(index, at, self.length, self.step) for at in corners])
        values, clipped = squares[..., 0], squares[..., 1]
        grids = np.array([rescaling(self.step, corner) for corner in corners])
        positions = self.positions(frame, grids)
        rows, columns = np.rint(positions).clip(0, self.shape[0] - 1).astype(np.int32).swapaxes(0, 1)
        rows += self.shape[0] * np.arange(len(self), dtype=np.int32)[:, None, None]
        known = np.isfinite(values) & clear.take(rows * self.shape[1] + columns)
        if frame.weight_prior is not None:  # a lesser misfit may be what the kernels have yet to learn
            known &= frame.weight_prior.on_grid(grids, values.shape[1:]) > TRUSTED**2
        unclipped = known & (clipped < CLIPPED_SHARE)
        known = unclipped if unclipped.sum() > LEAST_UNCLIPPED * known.sum() or self._bracket else known
        known[known.sum(axis=(1, 2)) < LEAST_COVERAGE * min(self.length, min(luminance.size) / self.step) ** 2] = False
        counts = (known[:, 1:] & known[:, :-1]).sum(axis=(1, 2)) + (known[..., 1:] & known[..., :-1]).sum(axis=(1, 2))
        gain = frame.gain * (1 if frame.shading is None else frame.shading.on_grid(grids, values.shape[1:]))
        values = np.where(known, (values - np.float32(frame.offset)) / np.float32(gain), np.float32(0))
        mask = np.ascontiguousarray(known, np.float32)
        return Observations(values, mask, grids, positions, counts)


def _optics(luminance: Luminance, model: ForwardModel, pixel: float) -> tuple[np.ndarray, float]:
    """The blur that all frames share at this level, and the offset of `block_centre`."""
    optics, offset = luminance.blur.astype(float) if pixel == 1 else np.ones((1, 1)), 0.0
    if pixel < 1:
        optics = np.zeros(2 * np.array(luminance.blur.shape) - 1)
        optics[::2, ::2] = luminance.blur
        if model.scale == 2 or model.lens.size == 1:  # at larger scales, a lens holds the pixel's aperture
            block, offset = block_centre(2)
            optics = combined(optics, block)
    if model.lens.size > 1:
        taps = np.argwhere(model.lens >= 0) - np.array(model.lens.shape) // 2
        radius = int(np.abs(taps).max() / model.scale / pixel) + CUBIC_REACH
        lens = Shake(np.pad(taps / model.scale, [(0, 0), (0, 1)]), model.lens.ravel())
        optics = combined(optics, lens.kernels(Camera((0, 0)), np.zeros((1, 2)), pixel, radius)[0])
    return optics, offset


def _dimensions(
    model: ForwardModel, pixel: float, zoom: int, optics_radius: int, zones: np.ndarray
) -> tuple[int, int, int]:
    """The kernels' radius, and the sides of a patch in samples and of its latent image."""
    shakes = [model.frames[index].shake for index in model.used]
    corners = model.camera.jacobians(model.corners)
    radius = int(np.ceil(GROWTH * max(shake.reach(corners) for shake in shakes) / pixel + HEADROOM)) + CUBIC_REACH
    radius = min(radius, int(min(model.size) / pixel / 4) + 2 * CUBIC_REACH)
    roll = np.sqrt(np.mean([shake.weights @ shake.poses[:, 2] ** 2 for shake in shakes]))
    wanted = max(np.clip(ROLL_SMEAR / max(roll, 1e-9), SMALLEST_PATCH, LARGEST_PATCH), PATCH_PER_RADIUS * radius)
    extent = np.array(model.size) / pixel
    wanted = min(wanted, max(extent.min() / 2, PATCH_PER_RADIUS * radius, 32))
    if len(zones) > 1:  # no higher than a zone, even if much of a patch is then margin
        wanted = max(min(wanted, min(extent / [len(np.unique(axis)) for axis in zones.T])), 1.5 * radius)
    # A whole number of patches across the shorter side wastes no margin.
    wanted = max(16, extent.min() / max(1, round(extent.min() / wanted)))
    margins = 2 * (radius + optics_radius)
    side = fft.fast_length(int(np.ceil(wanted)) + margins)
    return int(min(side - margins, max(wanted, extent.min())) // zoom), radius, side
