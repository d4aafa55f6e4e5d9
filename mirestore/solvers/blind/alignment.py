"""Joint alignment: the motion T_l refined against the estimate of the scene, and kept apart from the poses."""

from dataclasses import replace

import numpy as np

from ...model.forward import ForwardModel
from ...model.frame import FrameModel
from ...operators import Camera, Shake
from ...operators.warp import project, rescaling

BLOCK = 8  # samples along a side of the blocks within which a correction is taken as one shift
OUTLIER = 3  # a block with this many times the usual misfit counts half
LOUDEST = 10.0  # no block counts for more usual ones than this, so that a vivid thing in motion is outvoted
LEAST_BENDING = 2.5e-4  # zoom, shear or perspective that any burst may have, as a share of the picture
BENDING_SHARE = 0.6  # of what a burst seems to have; the rest is taken for noise, so that noisy frames stay rigid


def refined_motion(
    motion: np.ndarray, moments: np.ndarray, points: np.ndarray, size: tuple[int, int], pixel: float, bending: float
) -> np.ndarray:
    """A homography after one Gauss-Newton step.

    Parameters
    ----------
    moments : (blocks, 7) ndarray
        Those of `alignment_moments`, in proportion to their precision, with slopes by pixels `pixel` input pixels wide.
    points : (blocks, 2) ndarray
        Where the blocks lie in the reference.
    bending : float
        The `usual_bending`.
    """
    seen = moments[:, 6] > 0
    if not seen.any():
        return motion
    from_unit, radius = _from_unit_square(size), max(size) / 2
    r, c = project(np.linalg.inv(from_unit), points[seen]).T
    one, zero = np.ones_like(r), np.zeros_like(r)
    # Two shifts and a roll; then zoom, two shears and two tilts.
    fields = np.array([[one, zero, -c, r, r, c, r * r, r * c], [zero, one, r, c, -c, r, r * c, c * c]]) * radius / pixel
    aa, ab, bb, ar, br, rr, count = moments[seen].T
    variance = np.median(rr / count) + 1e-12
    trust = 1 / (1 + (rr / count / (OUTLIER * variance)) ** 2) / variance
    trust /= 1 + (aa + bb) / (LOUDEST * np.median(aa + bb) + 1e-30)
    normal = np.einsum("ipn,iqn->pq", fields, np.einsum("ijn,jqn->iqn", trust * np.array([[aa, ab], [ab, bb]]), fields))
    prior = np.array([0, 0, 0, 1, 1, 1, 1, 1]) / bending**2
    pull = np.einsum("ipn,in->p", fields, trust * np.array([ar, br]))
    pull -= prior * _bending(motion, size)
    step = np.linalg.solve(normal + np.diag(prior + (radius / pixel) ** 2 + 1e-6 * np.trace(normal)), pull)
    step /= max(1, np.abs(step @ fields).max())  # slopes hold for about a pixel
    down, across, roll, zoom, stretch, shear, pitch, yaw = step
    change = np.array([[zoom + stretch, shear - roll, down], [shear + roll, zoom - stretch, across], [-pitch, -yaw, 0]])
    return from_unit @ (np.eye(3) + change) @ np.linalg.inv(from_unit) @ motion


def usual_bending(motions: list[np.ndarray], size: tuple[int, int]) -> float:
    """The standard deviation of the prior on the five parameters by which a homography departs from rigid."""
    bends = np.array([_bending(motion, size)[3:] for motion in motions])
    return max(LEAST_BENDING, BENDING_SHARE * float(np.sqrt(np.mean(bends**2))))


def _from_unit_square(size: tuple[int, int]) -> np.ndarray:
    radius = max(size) / 2
    return np.array([[radius, 0, (size[0] - 1) / 2], [0, radius, (size[1] - 1) / 2], [0, 0, 1]])


def _bending(motion: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """How far a homography is from rigid, in the parameters of `refined_motion`."""
    unit = np.linalg.inv(_from_unit_square(size)) @ motion @ _from_unit_square(size)
    unit /= unit[2, 2]
    (a, b), (_, d) = (unit[:2, :2] @ unit[:2, :2].T - np.eye(2)) / 2
    return np.array([0, 0, 0, (a + d) / 2, (a - d) / 2, b, *-unit[2, :2]])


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
