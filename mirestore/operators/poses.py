"""The projective motion path: camera poses, and the local kernels that a distribution over them gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.compilation import compiled, inlined
from ..errors import InputError
from .base import LinearOperator, Shape, check_floats, check_shape

CUBIC_REACH = 2  # pixels that a pose touches on either side of its position
SHARPENING = 0.125  # Keys' cubic, at 0, takes up to 12 % from the middle of the spectrum, and a camera's shift none


@dataclass(frozen=True)
class Camera:
    """A rotating pinhole camera, in input pixels.

    A pose is (pitch, yaw, roll): the first two as the shift in rows and columns that they give the centre,
    and roll in radians. At an infinite focal length these are the two shifts and the roll of Zhang and Carin.
    Within one exposure rotations are small, so they are taken to add.
    """

    centre: tuple[float, float]
    focal_length: float = np.inf

    def jacobians(self, points: np.ndarray) -> np.ndarray:
        """For (n, 2) points, the (n, 2, 3) matrices that turn a pose into the shift of the image there."""
        row, column = (np.asarray(points, float) - self.centre).T
        down, across = row / self.focal_length, column / self.focal_length
        entries = [[1 + down**2, down * across, -column], [down * across, 1 + across**2, row]]
        return np.ascontiguousarray(np.moveaxis(np.array(entries), -1, 0))


def zone_shares(centres: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The (points, n) shares that n zones on a grid have in some points: bilinear between their (n, 2) `centres`."""
    shares = np.ones((len(offsets), len(centres)))
    for axis in range(2):
        knots, which = np.unique(centres[:, axis], return_inverse=True)
        shares *= np.transpose([np.interp(offsets[:, axis], knots, hat) for hat in np.eye(len(knots))])[:, which]
    return shares


@dataclass(frozen=True, eq=False)
class Shake:
    """The (n, 3) poses of one exposure, and the share w of it spent in each. The default is a camera at rest.

    Under a rolling shutter each zone of the frame sees its own stretch of the path. `places` then holds the (n, 2)
    centre of each pose's zone, from the optical axis, and all zones have an equal share of the weights.
    """

    poses: np.ndarray = field(default_factory=lambda: np.zeros((1, 3)))
    weights: np.ndarray = field(default_factory=lambda: np.ones(1))
    places: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Shake"], zones: np.ndarray) -> "Shake":
        """The shake whose `zones`, given by their (k, 2) centres, have these shakes."""
        if len(parts) == 1:
            return parts[0]
        weights = np.concatenate([part.weights for part in parts]) / len(parts)
        places = np.repeat(zones, [len(part.weights) for part in parts], axis=0)
        return cls(np.vstack([part.poses for part in parts]), weights, places)

    @property
    def zones(self) -> np.ndarray:
        """The (k, 2) centres of the zones."""
        return np.zeros((1, 2)) if self.places is None else np.unique(self.places, axis=0)

    def local_weights(self, offsets: np.ndarray) -> np.ndarray:
        """The (points, n) weights at some (points, 2) offsets from the optical axis."""
        if self.places is None:
            return np.broadcast_to(self.weights, (len(offsets), len(self.weights)))
        weights = zone_shares(self.places, offsets) * self.weights
        return weights / weights.sum(axis=1, keepdims=True)

    def at(self, offset: np.ndarray) -> "Shake":
        """The shake of one place, as if it were the whole frame's."""
        weights = self.local_weights(np.array([offset]))[0]
        return Shake(self.poses[weights > 0], weights[weights > 0])

    def kernels(
        self, camera: Camera, points: np.ndarray, pixel: float, radius: int, turn: ArrayLike = ((1, 0), (0, 1))
    ) -> np.ndarray:
        """The local kernels at (n, 2) points of the reference, in pixels that are `pixel` input pixels wide.

        `turn` is a 2×2 map from the reference's axes to those of the kernels.
        """
        basis = PoseBasis(
            self.poses,
            np.matmul(turn, camera.jacobians(points)) / pixel,
            radius,
            self.local_weights(points - camera.centre),
        )
        return basis(np.ones(len(self.poses), np.float32))

    @property
    def still(self) -> bool:
        return not self.poses.any()

    @property
    def mean(self) -> np.ndarray:
        return self.weights @ self.poses

    def reach(self, jacobians: np.ndarray) -> float:
        """The largest shift, along rows or columns, at any of the points with these `Camera.jacobians`."""
        return float(np.abs(jacobians @ self.poses.T).max())


@dataclass(frozen=True, eq=False)
class PoseBasis(LinearOperator):
    """The matrices B of the paper: (poses,) weights to the (points, 2 radius + 1, 2 radius + 1) local kernels B w.

    A pose falls between pixels, and is spread over them by cubic convolution. Linear weights would add a blur
    that the camera never had, and the restored image would make up for it by ringing.
    """

    poses: np.ndarray
    jacobians: np.ndarray  # of the points, scaled to the kernels' pixels
    radius: int
    shares: np.ndarray | float = 1.0  # (points, poses) factors on the weights

    def __post_init__(self) -> None:
        check_shape(self.poses, (None, 3), "the poses of PoseBasis")
        check_shape(self.jacobians, (None, 2, 3), "the jacobians of PoseBasis")
        if self.radius < CUBIC_REACH:
            raise InputError(f"the radius of PoseBasis must be at least {CUBIC_REACH}, not {self.radius}")

    @property
    def input_shape(self) -> Shape:
        return (len(self.poses),)

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return len(self.jacobians), 2 * self.radius + 1, 2 * self.radius + 1

    def __call__(self, x: np.ndarray) -> np.ndarray:
        check_floats(x, self.input_shape, "the input of PoseBasis")
        kernels = np.zeros(self.output_shape, x.dtype)
        transfer_poses(x, kernels, self.poses, self.jacobians, self._shares(), True)
        return kernels

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of PoseBasis.adjoint")
        weights = np.zeros(len(self.poses), y.dtype)
        transfer_poses(weights, np.ascontiguousarray(y), self.poses, self.jacobians, self._shares(), False)
        return weights

    def _shares(self) -> np.ndarray:
        return np.ascontiguousarray(np.ones((len(self.jacobians), 1)) * self.shares, np.float32)


@inlined
def _cubic(t: float) -> tuple[float, float, float, float]:
    """The weights for the pixels at -1, 0, 1 and 2 of a point at t. They add up to 1, and have their mean at t."""
    u = 1 - t
    bend, skew = t * u * (0.25 + SHARPENING), t * u * (u - t) / 4
    return -bend - skew, u + bend + 3 * skew, t + bend - 3 * skew, skew - bend


@compiled
def transfer_poses(
    weights: np.ndarray, kernels: np.ndarray, poses: np.ndarray, jacobians: np.ndarray, shares: np.ndarray, spread: bool
) -> None:
    """`PoseBasis` if `spread`, or else its adjoint, added to what is there. One column of `shares` serves all poses."""
    radius = kernels.shape[1] // 2
    limit = 2 * radius - CUBIC_REACH + 0.999
    for point in range(len(jacobians)):
        matrix, kernel = jacobians[point], kernels[point]
        for j in range(len(poses)):
            share = shares[point, min(j, shares.shape[1] - 1)]
            if share == 0 or (spread and weights[j] == 0):
                continue
            row = radius + matrix[0, 0] * poses[j, 0] + matrix[0, 1] * poses[j, 1] + matrix[0, 2] * poses[j, 2]
            column = radius + matrix[1, 0] * poses[j, 0] + matrix[1, 1] * poses[j, 1] + matrix[1, 2] * poses[j, 2]
            row, column = min(max(row, 1.0), limit), min(max(column, 1.0), limit)
            top, left = int(row), int(column)
            down, across = _cubic(row - top), _cubic(column - left)
            if spread:
                for a in range(4):
                    line, value = kernel[np.uint32(top - 1 + a)], share * weights[j] * down[a]
                    for b in range(4):
                        line[np.uint32(left - 1 + b)] += value * across[b]
            else:
                first = _along(kernel, top - 1, left, across) * down[0] + _along(kernel, top, left, across) * down[1]
                last = _along(kernel, top + 1, left, across) * down[2] + _along(kernel, top + 2, left, across) * down[3]
                weights[j] += share * (first + last)


@inlined
def _along(kernel: np.ndarray, row: int, left: int, taps: tuple) -> float:
    line = kernel[np.uint32(row)]
    first = line[np.uint32(left - 1)] * taps[0] + line[np.uint32(left)] * taps[1]
    return first + (line[np.uint32(left + 1)] * taps[2] + line[np.uint32(left + 2)] * taps[3])
