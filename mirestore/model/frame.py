"""What the forward model knows of one frame."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ..operators import Shake
from ..operators.warp import project_grid, rescaling


@dataclass(frozen=True, eq=False)
class CoarseMap:
    """A smooth function over a frame, held on a coarser grid: `values` is (h, w) or (h, w, channels) float32.

    Its pixels are `step` frame pixels wide, and the first starts at the frame's pixel `origin`.
    """

    values: np.ndarray
    step: float
    origin: tuple[float, float] = (0.0, 0.0)

    def on_grid(self, to_frame: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Bilinear values on a grid that the affine map `to_frame` lays over the frame."""
        to_values = np.linalg.inv(rescaling(self.step, self.origin)) @ to_frame
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        matrix = to_values[[1, 0]][:, [1, 0, 2]]  # OpenCV counts columns first
        return cv2.warpAffine(self.values, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)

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
    shot, read : float
        The variance of a sample is `shot` × light + `read`.
    noise : float
        A typical sample's standard deviation, in the result's units.
    agreement : CoarseMap or None
        Above ½ where the frame shows what the reference does.
    usable : ndarray or None
        The mask that the user gave, packed by `numpy.packbits` along each row.
    used : bool
        False for a frame that was left out.
    """

    motion: np.ndarray = field(default_factory=lambda: np.eye(3))
    flow: CoarseMap | None = None
    shake: Shake = field(default_factory=Shake)
    gain: float = 1.0
    shot: float = 0.0
    read: float = 1e-5
    noise: float = 0.0
    agreement: CoarseMap | None = None
    usable: np.ndarray | None = None
    used: bool = True

    def positions(self, to_frame: np.ndarray, shape: tuple[int, int], from_reference: np.ndarray) -> np.ndarray:
        """T as (2, h, w) positions: of a grid laid over this frame, in a grid that is scaled from the reference."""
        positions = project_grid(from_reference @ self.motion @ to_frame, shape)
        if self.flow is not None:
            positions += np.float32(from_reference[0, 0]) * np.moveaxis(self.flow.on_grid(to_frame, shape), 2, 0)
        return positions

    def validity(self, rows: slice, columns: slice) -> np.ndarray:
        """The mask v of Bhat et al. over part of the frame, together with the user's."""
        shape = rows.stop - rows.start, columns.stop - columns.start
        valid = np.full(shape, self.used)
        if self.agreement is not None and valid.size:
            valid &= self.agreement.on_grid(rescaling(1, (rows.start, columns.start)), shape) > 0.5
        if self.usable is not None:
            valid &= np.unpackbits(self.usable[rows], axis=1)[:, columns].view(bool)
        return valid

    def window(self, rows: slice, columns: slice) -> "FrameModel":
        """The model of this frame and the reference, both cropped."""
        corner = rows.start, columns.start
        crop = rescaling(1, corner)
        return replace(
            self,
            motion=np.linalg.inv(crop) @ self.motion @ crop,
            flow=self.flow and self.flow.shifted(*corner),
            agreement=self.agreement and self.agreement.shifted(*corner),
            usable=None if self.usable is None else np.packbits(np.unpackbits(self.usable[rows], 1)[:, columns], 1),
        )
