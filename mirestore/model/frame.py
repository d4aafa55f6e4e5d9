"""What the forward model knows of one frame."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ..operators import Shake
from ..operators.warp import project_grid, rescaling

TRUSTED = 0.2  # the weight_prior above which a sample is valid
INVERSION_ROUNDS = 8  # each shrinks the error by the flow's slope, which is well below 1 but at the edge of a thing
INVERSION_ERROR = 0.5  # pixels by which a source may miss


def as_floats(record: object, *names: str) -> None:
    """Make fields of a frozen record plain floats. NumPy's own would turn the float32 arrays they meet into float64."""
    for name in names:
        object.__setattr__(record, name, float(getattr(record, name)))


@dataclass(frozen=True, eq=False)
class CoarseMap:
    """A smooth function over a frame, held on a coarser grid: `values` is (h, w) or (h, w, channels) float32.

    Its pixels are `step` frame pixels wide, and the first starts at the frame's pixel `origin`.
    """

    values: np.ndarray
    step: float
    origin: tuple[float, float] = (0.0, 0.0)

    def on_grid(self, to_frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Bilinear values on a grid that the affine map `to_frame` lays over the frame, or on a stack of them."""
        if to_frame.ndim == 3:
            tall = self.at(project_grid(to_frame, shape).swapaxes(0, 1).reshape(2, -1, shape[1]))
            return tall.reshape(-1, *shape, *tall.shape[2:])
        to_values = np.linalg.inv(rescaling(self.step, self.origin)) @ to_frame
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix = to_values[[1, 0]][:, [1, 0, 2]]  # OpenCV counts columns first
        return cv2.warpAffine(self.values, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def at(self, positions: np.ndarray) -> np.ndarray:
        """Bilinear values at (2, h, w) float32 positions in the frame."""
        rows, columns = (
            (axis + 0.5 - float(start)) / float(self.step) - 0.5
            for axis, start in zip(positions, self.origin, strict=True)
        )
        return cv2.remap(self.values, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def over(self, rows: slice, columns: slice) -> np.ndarray:
        """The values at each pixel of part of the frame."""
        shape = rows.stop - rows.start, columns.stop - columns.start
        return self.on_grid(rescaling(1, (rows.start, columns.start)), shape)

    def rescaled(self, factor: float) -> "CoarseMap":
        """The same map over the frame with pixels `factor` times as wide."""
        return CoarseMap(self.values, self.step / factor, (self.origin[0] / factor, self.origin[1] / factor))

    def shifted(self, top: int, left: int) -> "CoarseMap":
        """The same map over the frame cropped from (top, left)."""
        return replace(self, origin=(self.origin[0] - top, self.origin[1] - left))


@dataclass(frozen=True, eq=False)
class FrameModel:
    """The factors of H that belong to one frame.

    Attributes
    ----------
    motion : (3, 3) ndarray
        The homography from this frame's (row, column) to the reference's, in input pixels.
    flow : CoarseMap or None
        What to add to that position where the scene itself moved.
    shake : Shake
        The poses of the exposure, about `motion` and along the reference's axes.
    gain : float
        The exposure relative to the reference's.
    balance : (channels,) ndarray or None
        A further gain for each colour.
    shading : CoarseMap or None
        A further gain that varies smoothly over the frame.
    offset : float
        Light that is added to every sample.
    shot, read : float
        The variance of a sample is `shot` × light + `read`, times the factor of the model's `noise_profile`.
    noise : float
        A typical sample's standard deviation, in the result's units.
    weight_prior : CoarseMap or None
        From 0 to 1, the robust weight with which the frame starts: how surely it shows what the result should.
    usable : ndarray or None
        The mask that the user gave, packed by `numpy.packbits` along each row.
    used : bool
        False for a frame that was left out.
    signature : (n, 3) ndarray or None
        The row, column and value of a few samples, by which the frame is recognised.
    """

    motion: np.ndarray = field(default_factory=lambda: np.eye(3))
    flow: CoarseMap | None = None
    shake: Shake = field(default_factory=Shake)
    gain: float = 1.0
    shot: float = 0.0
    read: float = 1e-5
    noise: float = 0.0
    weight_prior: CoarseMap | None = None
    usable: np.ndarray | None = None
    used: bool = True
    balance: np.ndarray | None = None
    shading: CoarseMap | None = None
    offset: float = 0.0
    signature: np.ndarray | None = None

    def __post_init__(self) -> None:
        as_floats(self, "gain", "shot", "read", "noise", "offset")

    def with_noise_of(self, other: "FrameModel") -> "FrameModel":
        return replace(self, shot=other.shot, read=other.read, noise=other.noise)

    def positions(self, to_frame: np.ndarray, shape: tuple[int, int], from_reference: np.ndarray) -> np.ndarray:
        """T as (2, h, w) positions: of a grid laid over this frame, in a grid that is scaled from the reference.

        Stacks of grids give a stack of positions.
        """
        positions = project_grid(from_reference @ self.motion @ to_frame, shape)
        if self.flow is not None:
            positions += np.float32(from_reference.flat[0]) * np.moveaxis(self.flow.on_grid(to_frame, shape), -1, -3)
        return positions

    def sources(self, to_reference: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of T: the (2, h, w) positions in this frame of a grid that is laid over the reference.

        With them comes where they were found. Where the flow tears, the frame has no such position. Stacks of grids
        give stacks.
        """
        inverse = np.linalg.inv(self.motion)
        sources = project_grid(inverse @ to_reference, shape)
        if self.flow is None:
            return sources, np.ones((*sources.shape[:-3], *shape), bool)
        layout = (*sources.shape[:-3], *shape)
        wanted = np.moveaxis(project_grid(to_reference, shape), -3, -1).reshape(-1, shape[1], 2)
        sources = np.moveaxis(sources, -3, 0).reshape(2, -1, shape[1])
        for _ in range(INVERSION_ROUNDS):
            unmoved = (wanted - self.flow.at(sources))[..., ::-1]  # OpenCV counts columns first
            points = cv2.perspectiveTransform(unmoved, inverse[[1, 0, 2]][:, [1, 0, 2]])
            earlier, sources = sources, np.array([points[..., 1], points[..., 0]])
            if (errors := np.abs(sources - earlier).max(axis=0)).max() < INVERSION_ERROR / 10:
                break
        return np.moveaxis(sources.reshape(2, *layout), 0, -3), errors.reshape(layout) < INVERSION_ERROR

    def local_gains(self, rows: slice, columns: slice, colours: np.ndarray | None = None) -> np.ndarray | None:
        """Balance and shading over part of the frame, to broadcast to its samples; None if it has neither.

        A mosaic gives the `colours` of those samples.
        """
        if self.balance is None and self.shading is None:
            return None
        balance = np.reshape(1 if self.balance is None else self.balance, (-1, 1, 1)).astype(np.float32)
        if colours is not None and self.balance is not None:
            balance = balance.ravel()[colours][None]
        return balance if self.shading is None else balance * self.shading.over(rows, columns)

    def unmasked(self, rows: slice, columns: slice) -> np.ndarray:
        """The pixels of part of the frame that hold a sample at all."""
        valid = np.full((rows.stop - rows.start, columns.stop - columns.start), self.used)
        if self.usable is not None:
            valid &= np.unpackbits(self.usable[rows], axis=1)[:, columns].view(bool)
        return valid

    def validity(self, rows: slice, columns: slice) -> np.ndarray:
        """The mask v of Bhat et al. over part of the frame, together with the user's."""
        valid = self.unmasked(rows, columns)
        if self.weight_prior is not None and valid.size:
            valid &= self.weight_prior.over(rows, columns) > TRUSTED
        return valid

    def window(self, rows: slice, columns: slice) -> "FrameModel":
        """The model of this frame and the reference, both cropped."""
        corner = rows.start, columns.start
        crop, signature = rescaling(1, corner), self.signature
        if signature is not None:
            within = ((signature[:, :2] >= corner) & (signature[:, :2] < (rows.stop, columns.stop))).all(axis=1)
            signature = signature[within] - (*corner, 0) if within.any() else None
        return replace(
            self,
            motion=np.linalg.inv(crop) @ self.motion @ crop,
            flow=self.flow and self.flow.shifted(*corner),
            shading=self.shading and self.shading.shifted(*corner),
            signature=signature,
            weight_prior=self.weight_prior and self.weight_prior.shifted(*corner),
            usable=None if self.usable is None else np.packbits(np.unpackbits(self.usable[rows], 1)[:, columns], 1),
        )
