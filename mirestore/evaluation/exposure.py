"""One simulated exposure, line by line: the stretch of the camera's path that each line sees, its focus and its light.

Every pose is one cubic-spline warp by SciPy, and a frame is their sum. That shares neither the filter flow nor the
interpolation of `Imaging`, so the solver does not meet its own approximations here.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..model.frame import CoarseMap, FrameModel
from ..model.parameters import Parameters
from ..operators import Shake
from ..operators.filters import combined
from ..operators.sensor import block_centre
from ..operators.warp import project, rescaling
from .handheld import disc_lens, rigid

ZONES = 17  # of the true model, from the first line to the last: a kernel changes little from one to the next
FOCUS_STEP = 0.5  # output pixels between the radii that are blended where the focus varies
BANDS = 2.5  # of flicker across a frame: mains lamps at 100 Hz, and a readout of 25 ms


@dataclass(frozen=True, eq=False)
class Exposure:
    """How one frame of `model` is taken. That frame's shake is the whole path, from the first line to the last.

    Attributes
    ----------
    readout, axis, flicker
        As in `Effects`.
    focus : (2,) ndarray
        The signed radius of the defocus at the scene's first line and at its last, in input pixels.
    phase : float
        Of the flicker, in radians.
    """

    model: Parameters
    index: int
    readout: float
    axis: int
    focus: np.ndarray
    flicker: float
    phase: float

    @property
    def frame(self) -> FrameModel:
        return self.model.frames[self.index]

    @property
    def rolls(self) -> bool:
        return bool(self.readout) and not self.frame.shake.still

    def optics(self, scene: np.ndarray, margin: int) -> np.ndarray:
        """The spline coefficients of the scene after the defocus, the lens K and the averaging that is part of D."""
        scale = self.model.scale
        if self.focus.any():
            radii = scale * self._radii((np.arange(scene.shape[1 + self.axis]) - margin + 0.5) / scale - 0.5)
            steps = np.linspace(radii.min(), radii.max(), 1 + int(np.ceil(np.ptp(radii) / FOCUS_STEP)))
            shares = (self._across(np.interp(radii, steps, hat)) for hat in np.eye(len(steps)))
            blurred = (ndimage.convolve(scene, disc_lens(step)[None], mode="constant") for step in steps)
            scene = sum(map(np.multiply, shares, blurred), np.zeros_like(scene))
        light = ndimage.convolve(scene, combined(self.model.lens, block_centre(scale)[0])[None])
        return np.array([ndimage.spline_filter(plane, output=np.float32) for plane in light])

    def gather(self, coefficients: np.ndarray, margin: int) -> np.ndarray:
        """The frame's light: the sum over its poses of the scene as each one sees it."""
        model, frame, lines = self.model, self.frame, np.arange(self.model.size[self.axis])
        to_light = rescaling(1, np.full(2, margin + block_centre(model.scale)[1])) @ model.to_output()
        # The truth is both unbent and on the first frame's grid, so that frame's lines have blur but no drift.
        steadied = self._pixels() + self._drift() if self.rolls and self.index == model.reference else None
        total = np.zeros((len(coefficients), *model.size), np.float32)
        for pose, shares in zip(frame.shake.poses, self._shares(lines).T, strict=True):
            warp = to_light @ np.linalg.inv(rigid(pose, np.array(model.camera.centre))) @ frame.motion
            for plane, spline in zip(total, coefficients, strict=True):
                if steadied is None:
                    seen = ndimage.affine_transform(spline, warp, output_shape=model.size, prefilter=False)
                else:
                    seen = ndimage.map_coordinates(spline, np.moveaxis(project(warp, steadied), 2, 0), prefilter=False)
                plane += self._across(shares) * seen
        total *= self._across(self.lighting(lines))
        return total * (frame.gain if frame.balance is None else frame.gain * frame.balance[:, None, None])

    def lighting(self, lines: np.ndarray) -> np.ndarray:
        """The factor of the flicker on some of the frame's lines."""
        return 1 + self.flicker * np.sin(self.phase + 2 * np.pi * BANDS * self._progress(lines))

    def banded(self, picture: np.ndarray) -> np.ndarray:
        """(channels, rows, columns) light on the output grid, in this frame's flicker."""
        lines = (np.arange(picture.shape[1 + self.axis]) + 0.5) / self.model.scale - 0.5
        return picture * self._across(self.lighting(lines)).astype(np.float32) if self.flicker else picture

    def described(self) -> FrameModel:
        """The frame's model, with the blur of its lines as zones, and their drift as flow."""
        frame, centre = self.frame, np.array(self.model.camera.centre)
        if not (self.rolls or self.focus.any()):
            return frame
        if self.rolls and self.index != self.model.reference:
            frame = replace(frame, flow=CoarseMap(-self._drift().astype(np.float32), 1))
        varies = self.rolls or np.ptp(self.focus) > 0
        zones = np.outer(np.linspace(-1, 1, ZONES) if varies else [0], centre * np.eye(2)[self.axis])
        # Zones lie in the scene, but the time of a line goes by its place on the sensor.
        lines = np.array([frame.sources(rescaling(1, centre + zone), (1, 1))[0].item(self.axis) for zone in zones])
        parts = map(self._zone, self._shares(lines), self._radii((centre + zones)[:, self.axis]))
        return replace(frame, shake=Shake.joined(list(parts), zones))

    def shaded(self, frame: FrameModel, first: "Exposure") -> FrameModel:
        """This frame's finished model, with its flicker over that of the first frame, which the truth has."""
        if not self.flicker or self is first:
            return frame
        seen = frame.positions(np.eye(3), self.model.size, np.eye(3))[self.axis]
        shading = self.lighting(self._pixels()[..., self.axis]) / first.lighting(seen)
        return replace(frame, shading=CoarseMap(shading.astype(np.float32), 1))

    def _zone(self, shares: np.ndarray, radius: float) -> Shake:
        """A stretch of the path about its own mean, spread over a disc."""
        poses, disc = self.frame.shake.poses, disc_lens(radius * self.model.scale)
        taps = np.pad((np.argwhere(disc) - len(disc) // 2) / self.model.scale, [(0, 0), (0, 1)])
        spread = (poses[shares > 0] - shares @ poses)[:, None] + taps
        return Shake(spread.reshape(-1, 3), np.outer(shares[shares > 0], disc[disc > 0]).ravel())

    def _shares(self, lines: np.ndarray) -> np.ndarray:
        """The (lines, poses) share of each line's exposure that it spends in each pose."""
        weights = self.frame.shake.weights
        if not self.rolls:
            return np.broadcast_to(weights, (len(lines), len(weights)))
        instants = np.linspace(0, 1 + self.readout, len(weights) + 1)
        opening = self.readout * self._progress(lines).clip(0, 1)[:, None]
        return np.diff((instants - opening).clip(0, 1), axis=1)

    def _drift(self) -> np.ndarray:
        """The (h, w, 2) shift of the picture at each pixel by its own line's mean pose."""
        pixels = self._pixels()
        means = self._shares(np.arange(self.model.size[self.axis])) @ self.frame.shake.poses
        jacobians = self.model.camera.jacobians(project(self.frame.motion, pixels).reshape(-1, 2))
        return np.einsum("pij,pj->pi", jacobians, means[pixels[..., self.axis].ravel()]).reshape(pixels.shape)

    def _radii(self, lines: np.ndarray) -> np.ndarray:
        return np.abs(np.interp(self._progress(lines), (0, 1), self.focus))

    def _progress(self, lines: np.ndarray) -> np.ndarray:
        return lines / max(1, self.model.size[self.axis] - 1)

    def _pixels(self) -> np.ndarray:
        return np.moveaxis(np.indices(self.model.size), 0, 2)

    def _across(self, by_line: np.ndarray) -> np.ndarray:
        """A value for each line, shaped to broadcast over a picture."""
        return np.expand_dims(by_line, 1 - self.axis)
