"""Joint alignment: the motion T_l refined against the estimate of the scene, and kept apart from the poses."""

from dataclasses import replace

import numpy as np

from ..frame_model import FrameModel
from ..model import ForwardModel
from ..operators import Camera, Shake
from ..operators.warp import rescaling

BLOCK = 8  # samples along a side of the blocks within which a correction is taken as one shift
OUTLIER = 3  # a block with this many times the usual misfit counts half
BENDING_DOUBT = 0.3  # pixels of zoom, shear or perspective at the picture's edge that one step finds plausible


def motion_correction(moments: np.ndarray, points: np.ndarray, size: tuple[int, int], pixel: float) -> np.ndarray:
    """The Gauss-Newton step on a homography, as a map of the reference's pixels.

    Parameters
    ----------
    moments : (blocks, 7) ndarray
        Those of `alignment_moments`, over the noise variance, with slopes by pixels `pixel` input pixels wide.
    points : (blocks, 2) ndarray
        Where the blocks lie in the reference.
    """
    seen = moments[:, 6] > 0
    if not seen.any():
        return np.eye(3)
    moments, radius, centre = moments[seen], max(size) / 2, (np.array(size) - 1) / 2
    r, c = ((points[seen] - centre) / radius).T
    one, zero = np.ones_like(r), np.zeros_like(r)
    # Two shifts and a roll; then zoom, two shears and two tilts.
    fields = np.array([[one, zero, -c, r, r, c, r * r, r * c], [zero, one, r, c, -c, r, r * c, c * c]])
    aa, ab, bb, ar, br, rr, count = moments.T
    trust = 1 / (1 + (rr / count / (OUTLIER * np.median(rr / count) + 1e-30)) ** 2)
    normal = np.einsum("ipn,iqn->pq", fields, np.einsum("ijn,jqn->iqn", trust * np.array([[aa, ab], [ab, bb]]), fields))
    normal += np.diag([1] * 3 + [BENDING_DOUBT**-2] * 5) + 1e-6 * np.trace(normal) * np.eye(8)
    step = np.linalg.solve(normal, np.einsum("ipn,in->p", fields, trust * np.array([ar, br])))
    step /= max(1, np.abs(step @ fields).max())  # slopes hold for about a pixel
    down, across, roll, zoom, stretch, shear, pitch, yaw = step * pixel / radius
    unit = np.array([[1 + zoom + stretch, shear - roll, down], [shear + roll, 1 + zoom - stretch, across], [-pitch, -yaw, 1]])
    to_pixels = np.array([[radius, 0, centre[0]], [0, radius, centre[1]], [0, 0, 1]])
    return to_pixels @ unit @ np.linalg.inv(to_pixels)


def recentred(model: ForwardModel) -> ForwardModel:
    """The same model with each frame's mean pose moved from w into T, and the reference's T made the identity."""
    frames = [_without_mean_pose(frame, model.camera) for frame in model.frames]
    assert model.reference is not None
    to_reference = np.linalg.inv(frames[model.reference].motion)
    motions = [to_reference @ frame.motion for frame in frames]
    motions[model.reference] = np.eye(3)
    frames = [replace(frame, motion=motion / motion[2, 2]) for frame, motion in zip(frames, motions, strict=True)]
    return replace(model, frames=tuple(frames))


def focal_length(model: ForwardModel) -> float:
    """The focal length that the motion between frames shows: a turn that shifts by t tilts the picture by t/f².

    Infinite unless the frames agree on one.
    """
    from_centre = rescaling(1, model.camera.centre)
    motions = np.linalg.inv(from_centre) @ model.motion[model.used] @ from_centre
    shifts, tilts = ((part / motions[:, 2, 2:]).ravel() for part in (motions[:, :2, 2], -motions[:, 2, :2]))
    inverse_square = shifts @ tilts / max(shifts @ shifts, 1e-9)
    scatter = np.sum((tilts - inverse_square * shifts) ** 2)
    if len(model.used) < 3 or inverse_square <= 0 or scatter > 0.5 * tilts @ tilts:
        return np.inf
    return max(float(inverse_square**-0.5), max(model.size) / 2)


def _without_mean_pose(frame: FrameModel, camera: Camera) -> FrameModel:
    pitch, yaw, roll = -frame.shake.mean
    tilt = -np.array([pitch, yaw]) / camera.focal_length**2
    turn = np.array([[np.cos(roll), -np.sin(roll), pitch], [np.sin(roll), np.cos(roll), yaw], [*tilt, 1]])
    from_centre = rescaling(1, camera.centre)
    motion = from_centre @ turn @ np.linalg.inv(from_centre) @ frame.motion
    return replace(frame, motion=motion, shake=Shake(frame.shake.poses - frame.shake.mean, frame.shake.weights))
