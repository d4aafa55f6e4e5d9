"""Joint alignment: the motion T_l refined against the estimate of the scene, and kept apart from the poses."""

from dataclasses import replace

import numpy as np

from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...model.frame import CoarseMap, FrameModel
from ...operators import Camera
from ...operators.poses import zone_shares
from ...operators.warp import project, rescaling
from ._gradients import alignment_moments
from .estimate import Estimate, patchwise

BLOCK = 8  # samples along a side of the blocks within which a correction is taken as one shift
OUTLIER = 3  # a block with this many times the usual misfit counts half
LOUDEST = 10.0  # no block counts for more usual ones than this, so that a vivid thing in motion is outvoted
SPARSEST = 0.01  # unless fewer than this share of them have more, as when a planet is all that there is
FAINT = 0.1  # squared slopes under this share of the misfit may be noise, which would be matched to other noise
LEAST_BENDING = 2.5e-4  # zoom, shear or perspective that any burst may have, as a share of the picture
BENDING_SHARE = 0.6  # of what a burst seems to have; the rest is taken for noise, so that noisy frames stay rigid


def realigned(
    estimate: Estimate, frames: list[FrameModel], size: tuple[int, int], shifts_only: bool
) -> tuple[list[FrameModel], float]:
    """The frames after one step of their motion, which the estimate follows; and how far they moved, in its pixels."""
    patches, seen, bending = estimate.patches, estimate.seen, usual_bending([frame.motion for frame in frames], size)
    moments = _moments(estimate)
    middles = np.indices(moments.shape[2:4]).reshape(2, -1).T * BLOCK + (BLOCK - 1) / 2
    moved, distances = [], []
    for at, frame in enumerate(frames):
        points = project(frame.motion, (middles * patches.step + seen.grids[:, at, None, :2, 2]).reshape(-1, 2))
        own = moments[:, at].reshape(-1, 7)
        motion = refined_motion(frame.motion, own, points, size, patches.pixel, bending, shifts_only)
        moved.append(replace(frame, motion=motion))
        distances.append(np.abs(project(motion, patches.centres) - project(frame.motion, patches.centres)))

    def lay_out(at: int) -> None:
        seen.positions[:, at] = patches.positions(moved[at], seen.grids[:, at])

    parallel_map(lay_out, range(len(frames)))
    patchwise(Estimate.refresh)(estimate)
    return moved, float(np.mean(distances) / patches.pixel)


@patchwise
def _moments(estimate: Estimate) -> np.ndarray:
    """The `alignment_moments` of each patch and frame, in proportion to their precision."""
    slopes, residual, known = estimate.slopes(), estimate.residual, estimate.seen.known
    stack = -1, *known.shape[2:]
    moments = alignment_moments(slopes.reshape(2, *stack), residual.reshape(stack), known.reshape(stack), BLOCK)
    moments[..., :6] *= estimate.precision.reshape(-1, 1, 1, 1)
    return moments.reshape(*known.shape[:2], *moments.shape[1:])


def refined_motion(
    motion: np.ndarray,
    moments: np.ndarray,
    points: np.ndarray,
    size: tuple[int, int],
    pixel: float,
    bending: float,
    shifts_only: bool,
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
    fields[:, 2:] *= not shifts_only
    aa, ab, bb, ar, br, rr, count = moments[seen].T
    slopes = aa + bb
    # A black sky has neither slopes nor misfit, and must not set the scale.
    variance = np.quantile(rr / count, 0.5, weights=slopes.clip(1e-30) ** 0.25, method="inverted_cdf") + 1e-12
    noise = variance * count
    weights = 1 / (1 + (rr / (OUTLIER * noise + slopes / 4)) ** 2) / variance  # an edge may yet be half a pixel out
    weights /= 1 + slopes / (max(LOUDEST * np.median(slopes), np.quantile(slopes, 1 - SPARSEST)) + 1e-30)
    weights /= 1 + (FAINT * noise / (slopes + 1e-30)) ** 2
    tensors = weights * np.array([[aa, ab], [ab, bb]])
    normal = np.einsum("ipn,iqn->pq", fields, np.einsum("ijn,jqn->iqn", tensors, fields))
    prior = np.array([0, 0, 0, 1, 1, 1, 1, 1]) / bending**2
    gradient = np.einsum("ipn,in->p", fields, weights * np.array([ar, br]))
    gradient -= prior * _bending(motion, size)
    step = np.linalg.solve(normal + np.diag(prior + (radius / pixel) ** 2 + 1e-6 * np.trace(normal)), gradient)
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


def recentred(model: ForwardModel, shifts_only: bool) -> ForwardModel:
    """The same model with each frame's mean pose moved from w into T."""
    assert model.reference is not None
    frames = [_without_mean_pose(frame, model.camera, shifts_only) for frame in model.frames]
    if frames[model.reference].shake.places is not None:
        frames = _without_zone_means(frames, model)
    return replace(model, frames=tuple(frames))


def on_reference_grid(model: ForwardModel) -> ForwardModel:
    """The same model with the reference's T made the identity."""
    assert model.reference is not None
    motions = np.linalg.inv(model.frames[model.reference].motion) @ model.motion
    motions[model.reference] = np.eye(3)
    frames = (replace(frame, motion=motion / motion[2, 2]) for frame, motion in zip(model.frames, motions, strict=True))
    return replace(model, frames=tuple(frames))


def _without_zone_means(frames: list[FrameModel], model: ForwardModel) -> list[FrameModel]:
    """The frames with each zone's mean pose moved from w into the flow, relative to the reference's."""
    from scipy.interpolate import CubicSpline

    assert model.reference is not None
    step = max(model.size) / (8 * len(frames[model.reference].shake.zones))
    shape = int(np.ceil(model.size[0] / step)), int(np.ceil(model.size[1] / step))
    points = project(rescaling(step), np.indices(shape).reshape(2, -1).T)
    zones = frames[model.reference].shake.zones
    axis, jacobians = int(np.ptp(zones, axis=0).argmax()), model.camera.jacobians(points)
    # A path goes on beyond the middles of the outer zones.
    shares = CubicSpline(zones[:, axis], np.eye(len(zones)), bc_type="natural")(
        points[:, axis] - model.camera.centre[axis]
    )
    means = {index: np.array([frames[index].shake.at(zone).mean for zone in zones]) for index in model.used}
    for index, own in means.items():
        frame = frames[index]
        flow = (
            np.einsum("pij,pj->pi", jacobians, shares @ (means[model.reference] - own))
            .reshape(*shape, 2)
            .astype(np.float32)
        )
        added = CoarseMap(flow, step)
        if frame.flow is not None:
            added = replace(
                frame.flow,
                values=frame.flow.values
                + added.on_grid(rescaling(frame.flow.step, frame.flow.origin), frame.flow.values.shape[:2]),
            )
        assert frame.shake.places is not None
        shake = replace(frame.shake, poses=frame.shake.poses - zone_shares(zones, frame.shake.places) @ own)
        frames[index] = replace(frame, shake=shake, flow=None if index == model.reference else added)
    return frames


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


def _without_mean_pose(frame: FrameModel, camera: Camera, shifts_only: bool) -> FrameModel:
    mean = frame.shake.mean * [1, 1, not shifts_only]
    pitch, yaw, roll = -mean
    tilt = -np.array([pitch, yaw]) * (not shifts_only) / camera.focal_length**2
    turn = np.array([[np.cos(roll), -np.sin(roll), pitch], [np.sin(roll), np.cos(roll), yaw], [*tilt, 1]])
    from_centre = rescaling(1, camera.centre)
    motion = from_centre @ turn @ np.linalg.inv(from_centre) @ frame.motion
    return replace(frame, motion=motion, shake=replace(frame.shake, poses=frame.shake.poses - mean))
