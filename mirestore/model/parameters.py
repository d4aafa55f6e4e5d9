"""The numbers that make up a forward model, and the geometry that follows from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from .._input.mosaic import shift_pattern
from ..burst import Burst, Encoding
from ..errors import InputError
from ..operators import Camera, Shake
from ..operators.warp import rescaling
from .frame import CoarseMap, FrameModel, as_floats
from .noise import NoiseProfile
from .response import Response

Keep = Literal["reference", "common"]

BRACKET_STOPS = 2  # frames that are further apart in exposure share too few tones to be set side by side


class Iteration(NamedTuple):
    """One round of the blind solver's updates."""

    pixel: float  # the width of this level's pixels, in input pixels
    cost: float  # the paper's cost for each observed value; comparable within a level
    change: float  # how much of the kernels' energy moved


@dataclass(frozen=True, eq=False, repr=False)
class Parameters:
    """How a camera turned one scene into each frame of a burst.

    Attributes
    ----------
    size : (int, int)
        Rows and columns of a frame.
    channels : int
        Of the scene; 3 for mosaics.
    frames : tuple of FrameModel
    camera : Camera
        The geometry that turns poses into shifts.
    scale : int
        Output pixels across one input pixel.
    reference : int or None
        The frame whose grid and exposure the scene has; None if `select` left it out.
    response : Response
        The encoding and range of the frames' values.
    cfa : ndarray or None
        One period of the colour filter, as in `Burst`.
    lens : ndarray
        The kernel K in output pixels: odd-sized, non-negative, with sum 1.
    brightness : float
        The scene's typical light, which sets the scale of the prior.
    smoothing : float
        The weight of the prior in the non-blind step.
    history : tuple of Iteration
        How the blind solver converged.
    aliasing : float
        The variance that H cannot predict, for each unit of a frame's finest detail.
    noise_profile : NoiseProfile
        How the noise depends on brightness, and how it is correlated.
    overlay : CoarseMap or None
        Above ½ where all frames show something that is fixed to the sensor, such as a caption.
    keep : {"reference", "common"}
        Whether the result shows what the reference does, or what most frames do.
    """

    size: tuple[int, int]
    channels: int
    frames: tuple[FrameModel, ...]
    camera: Camera
    scale: int = 1
    reference: int | None = 0
    response: Response = field(default_factory=Response)
    cfa: np.ndarray | None = None
    lens: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    brightness: float = 0.2
    smoothing: float = 1.0
    history: tuple[Iteration, ...] = ()
    aliasing: float = 0.0
    noise_profile: NoiseProfile = field(default_factory=NoiseProfile)
    overlay: CoarseMap | None = None
    keep: Keep = "reference"

    def __post_init__(self) -> None:
        as_floats(self, "brightness", "smoothing", "aliasing")

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        return f"<ForwardModel of {len(self)} {self.encoding} frames of {self.size[0]}×{self.size[1]}, ×{self.scale}>"

    @property
    def output_size(self) -> tuple[int, int]:
        return self.size[0] * self.scale, self.size[1] * self.scale

    @property
    def whole(self) -> tuple[slice, slice]:
        """All rows and columns of a frame."""
        return slice(0, self.size[0]), slice(0, self.size[1])

    @property
    def encoding(self) -> Encoding:
        return self.response.encoding

    @property
    def motion(self) -> np.ndarray:
        """(frames, 3, 3) homographies from each frame's (row, column) to the reference's, in input pixels."""
        return np.array([frame.motion for frame in self.frames])

    @property
    def noise(self) -> np.ndarray:
        """Each frame's typical standard deviation, in the result's units."""
        return np.array([frame.noise for frame in self.frames])

    @property
    def gain(self) -> np.ndarray:
        """Each frame's exposure relative to the reference's."""
        return np.array([frame.gain for frame in self.frames])

    @property
    def valid(self) -> list[np.ndarray]:
        """For each frame, a boolean mask of the pixels that the model explains."""
        return [self.validity(index) for index in range(len(self))]

    @cached_property
    def used(self) -> list[int]:
        """The frames that were not left out."""
        return [index for index, frame in enumerate(self.frames) if frame.used]

    @cached_property
    def typical_frame(self) -> int:
        """The used frame of median noise, at the reference's exposure."""
        variances = [self.variance(index, np.array(self.brightness)) for index in self.used]
        return self.used[int(np.argsort(variances, kind="stable")[(len(variances) - 1) // 2])]

    @cached_property
    def still_frame(self) -> int | None:
        """A used frame with no shake, if there is any: the reference, if it is one."""
        still = [index for index in self.used if self.frames[index].shake.still]
        return min(still, key=lambda index: index != self.reference, default=None)

    @property
    def usual_extent(self) -> float:
        """The median of the used frames' `shake_extents`."""
        return float(np.median(self.shake_extents[self.used]))

    @property
    def has_moving_scene(self) -> bool:
        """Whether at least half of the frames have flow."""
        return 2 * sum(self.frames[index].flow is not None for index in self.used) >= len(self.used)

    @property
    def is_bracket(self) -> bool:
        """Whether the exposures differ by more than `BRACKET_STOPS`."""
        return bool(np.ptp(np.log2(self.gain[self.used])) > BRACKET_STOPS)

    @property
    def corners(self) -> np.ndarray:
        """The (4, 2) corners of a frame, where poses shift it most."""
        return np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * self.size

    @cached_property
    def reach(self) -> float:
        """The largest shift of any pose from its frame's mean, along rows or columns, in output pixels."""
        corners = self.scale * self.camera.jacobians(self.corners)
        return max(frame.shake.reach(corners) for frame in self.frames)

    @cached_property
    def shake_extents(self) -> np.ndarray:
        """Each frame's root-mean-square shift within its exposure, over the picture, in input pixels."""
        lever = np.array([1, 1, np.hypot(*self.size) / np.sqrt(12)])
        shakes = (frame.shake for frame in self.frames)
        return np.sqrt([shake.weights @ ((shake.poses * lever) ** 2).sum(axis=1) for shake in shakes])

    def variance(self, frame: int, light: np.ndarray, channel: int | None = None) -> np.ndarray:
        """The noise variance of a frame's samples of this light, both at the reference's exposure.

        It is that of one channel, or the mean of all channels' variances.
        """
        own = self.frames[frame]
        exposed = np.maximum(own.gain * light + own.offset, 0)
        return (own.shot * exposed + own.read) * self.noise_profile.factor(exposed, channel) / own.gain**2

    def validity(self, frame: int) -> np.ndarray:
        """One frame's entry in `valid`."""
        return self.frames[frame].validity(*self.whole) & ~self.covered(*self.whole)

    def covered(self, rows: slice, columns: slice) -> np.ndarray:
        """Where the overlay hides the scene in part of any frame."""
        if self.overlay is None:
            return np.zeros((rows.stop - rows.start, columns.stop - columns.start), bool)
        return self.overlay.over(rows, columns) > 0.5

    def shake_kernels(self, frame: int, points: np.ndarray, radius: int) -> np.ndarray:
        """The kernels that H applies at (n, 2) output pixels."""
        return self.frames[frame].shake.kernels(self.camera, (points + 0.5) / self.scale - 0.5, 1 / self.scale, radius)

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        """`Camera.jacobians` with the (n, 2) points, and the shifts, in output pixels."""
        return self.scale * self.camera.jacobians((np.asarray(points) + 0.5) / self.scale - 0.5)

    def kernel(self, frame: int, at: tuple[float, float] | None = None) -> np.ndarray:
        """A frame's shake kernel at the output pixel (row, column), by default the centre.

        It is in output pixels, odd-sized and centred, without the lens. Poses between pixels are shared linearly,
        which keeps it non-negative and a little wider than the kernel that `predict` applies.
        """
        point = (np.array(self.output_size) - 1) / 2 if at is None else np.array(at)
        shake = self.frames[frame].shake.at((point + 0.5) / self.scale - 0.5 - self.camera.centre)
        shifts = self.jacobians(point[None])[0] @ shake.poses.T
        radius = int(np.ceil(np.abs(shifts).max()))
        down, across = (1 - np.abs(np.arange(-radius, radius + 1)[:, None] - shifts[:, None])).clip(0)
        return (down * shake.weights) @ across.T

    def select(self, frames: Sequence[int]) -> Self:
        """The model of some of the frames. The scene stays on the reference's grid, chosen or not."""
        chosen = [range(len(self))[index] for index in frames]
        reference = chosen.index(self.reference) if self.reference in chosen else None
        return replace(self, frames=tuple(self.frames[index] for index in chosen), reference=reference)

    def at_rest(self) -> Self:
        """The same model with no shake in any frame."""
        return replace(self, frames=tuple(replace(frame, shake=Shake()) for frame in self.frames))

    def with_frames(self, frames: Mapping[int, FrameModel]) -> Self:
        """The same model with other parts for some frames, given by index."""
        return replace(self, frames=tuple(frames.get(index, frame) for index, frame in enumerate(self.frames)))

    def window(self, rows: slice, columns: slice) -> Self:
        """The model of every frame cropped to `[rows, columns]`, in input pixels."""
        (top, bottom, row_step), (left, right, column_step) = rows.indices(self.size[0]), columns.indices(self.size[1])
        if top >= bottom or left >= right or (row_step, column_step) != (1, 1):
            raise InputError(f"the window {rows}, {columns} is empty or has a step")
        return replace(
            self,
            size=(bottom - top, right - left),
            frames=tuple(frame.window(slice(top, bottom), slice(left, right)) for frame in self.frames),
            camera=replace(self.camera, centre=(self.camera.centre[0] - top, self.camera.centre[1] - left)),
            overlay=self.overlay and self.overlay.shifted(top, left),
            cfa=None if self.cfa is None else shift_pattern(self.cfa, top, left),
        )

    def to_output(self) -> np.ndarray:
        """The homography from the reference's pixels to output pixels."""
        return rescaling(self.scale)

    def check(self, burst: Burst) -> None:
        """Raise `InputError` unless the burst has the frames that this model describes."""

        def describe(count: int, size: tuple[int, int], channels: int, cfa: np.ndarray | None) -> str:
            kind = f"{channels} channel(s)" if cfa is None else f"the colour filter {cfa.tolist()}"
            return f"{count} frame(s) of {size[0]}×{size[1]} with {kind}"

        fitted = describe(len(self), self.size, self.channels, self.cfa)
        given = describe(len(burst), burst.size, burst.channels, burst.cfa)
        if fitted != given:
            raise InputError(f"the model is of {fitted}, but the burst has {given}")
