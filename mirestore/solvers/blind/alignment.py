"""Joint alignment: the motion T_l refined against the estimate of the scene, and kept apart from the poses."""

from dataclasses import replace

import numpy as np

from ..._runtime.threads import parallel_map, shared_out
from ...model.forward import ForwardModel
from ...model.frame import CoarseMap, FrameModel
from ...operators import Camera
from ...operators.poses import zone_shares
from ...operators.warp import project, rescaling
from ._gradients import BLOCK
from .estimate import Estimate
from .patches import Patches

OUTLIER = 3  # a block with this many times the usual misfit counts half
LOUDEST = 10.0  # no block counts for more usual ones than this, so that a vivid thing in motion is outvoted
SPARSEST = 0.01  # unless fewer than this share of them have more, as when a planet is all that there is
FAINT = 0.1  # squared slopes under this share of the misfit may be noise, which would be matched to other noise
LEAST_BENDING = 2.5e-4  # zoom, shear or perspective that any burst may have, as a share of the picture
BENDING_SHARE = 0.6  # of what a burst seems to have; the rest is taken for noise, so that noisy frames stay rigid


def realigned(
    patches: Patches, estimate: Estimate, frames: list[FrameModel], size: tuple[int, int], shifts_only: bool
) -> tuple[list[FrameModel], float]:
    """The frames after one step of their motion, which the estimate follows; and how far they moved, in its pixels."""
    grids, motions = patches.observations.grids, np.array([frame.motion for frame in frames])
    moments = estimate.moments.transpose(4, 1, 0, 2, 3).copy()
    moments[:6] *= estimate.precision.T[..., None, None]
    middles = np.indices(moments.shape[3:]).reshape(2, 1, 1, -1) * BLOCK + (BLOCK - 1) / 2
    points = (middles * patches.step + grids[..., :2, 2].T[..., None]).reshape(2, len(frames), -1)
    steps = motion_steps(motions, moments.reshape(7, len(frames), -1), points, size, patches.pixel, shifts_only)
    moved = [replace(frame, motion=step @ frame.motion) for frame, step in zip(frames, steps, strict=True)]

    def lay_out(frames: np.ndarray) -> None:
        for at in frames:
            estimate.positions[:, at] = patches.positions(moved[at], grids[:, at])

    parallel_map(lay_out, shared_out(len(frames)))
    distances = [np.abs(project(step, patches.centres) - patches.centres) for step in steps]
    return moved, float(np.mean(distances) / patches.pixel)


def motion_steps(
    motions: np.ndarray, moments: np.ndarray, points: np.ndarray, size: tuple[int, int], pixel: float, shifts_only: bool
) -> np.ndarray:
    """The homographies by which one Gauss-Newton step corrects each of the `motions`.

    Parameters
    ----------
    moments : (7, frames, blocks) ndarray
        Those of `alignment_moments`, in proportion to their precision, with slopes by pixels `pixel` input pixels wide.
    points : (2, frames, blocks) ndarray
        Where the blocks lie in their frames.
    """
    from_unit, radius = _from_unit_square(size), max(size) / 2
    mapped = np.linalg.inv(from_unit) @ motions @ np.stack([*points, np.ones_like(points[0])], axis=1)
    r, c = (mapped[:, :2] / mapped[:, 2:]).swapaxes(0, 1).astype(np.float32)
    one, zero = np.ones_like(r), np.zeros_like(r)
    # Two shifts and a roll; then zoom, two shears and two tilts.
    down, across = (
        np.stack([one, zero, -c, r, r, c, r * r, r * c], 1),
        np.stack([zero, one, r, c, -c, r, r * c, c * c], 1),
    )
    units = radius / pixel * np.array([1, 1, *[not shifts_only] * 6])
    aa, ab, bb, ar, br = (moments[:5] * _block_weights(moments))[:, :, None]
    normal = (aa * down + ab * across) @ down.swapaxes(1, 2) + (ab * down + bb * across) @ across.swapaxes(1, 2)
    normal, gradient = normal * np.outer(units, units), units * (ar * down + br * across).sum(axis=2)

    bends = _bending(motions, size)
    prior = np.array([0, 0, 0, 1, 1, 1, 1, 1]) / max(LEAST_BENDING**2, BENDING_SHARE**2 * np.mean(bends[:, 3:] ** 2))
    damping = prior + (radius / pixel) ** 2 + 1e-6 * np.trace(normal, axis1=1, axis2=2)[:, None]
    steps = np.linalg.solve(normal + damping[..., None] * np.eye(8), (gradient - prior * bends)[..., None])[..., 0]
    shifts = np.abs([(steps * units)[:, None] @ each for each in (down, across)])
    steps /= shifts.max(axis=(0, 3), initial=1)  # slopes hold for about a pixel
    rise, slide, roll, zoom, stretch, shear, pitch, yaw = steps.T
    change = [[zoom + stretch, shear - roll, rise], [shear + roll, zoom - stretch, slide], [-pitch, -yaw, 0 * yaw]]
    return from_unit @ (np.eye(3) + np.transpose(change, (2, 0, 1))) @ np.linalg.inv(from_unit)


def _block_weights(moments: np.ndarray) -> np.ndarray:
    """One over the variance of each (frames, blocks) misfit, and less for the blocks that would mislead."""
    aa, _, bb, _, _, rr, count = moments
    slopes, seen, misfit = (aa + bb).clip(0), count > 0, rr / count.clip(1)
    # A black sky has neither slopes nor misfit, and must not set the scale.
    (variance,) = _quantiles(misfit, [0.5], np.sqrt(np.sqrt(slopes))) + np.float32(1e-12)
    usual, strong = _quantiles(slopes, [0.5, 1 - SPARSEST], seen)
    noise = variance * count.clip(1)
    weights = 1 / (1 + (rr / (OUTLIER * noise + slopes / 4)) ** 2) / variance  # an edge may yet be half a pixel out
    weights /= 1 + slopes / (np.maximum(LOUDEST * usual, strong) + np.float32(1e-30))
    return weights * (slopes / np.hypot(slopes, FAINT * noise)) ** 2


def _quantiles(values: np.ndarray, shares: list[float], weights: np.ndarray) -> np.ndarray:
    """Of each row, under its weights, as (shares, rows, 1)."""
    order, rows = np.argsort(values), np.arange(len(values))[:, None]
    ranks = np.cumsum(weights[rows, order], axis=1)
    return np.array(
        [values[rows, order[rows, (ranks >= share * ranks[:, -1:]).argmax(1)[:, None]]] for share in shares]
    )


def _from_unit_square(size: tuple[int, int]) -> np.ndarray:
    radius = max(size) / 2
    return np.array([[radius, 0, (size[0] - 1) / 2], [0, radius, (size[1] - 1) / 2], [0, 0, 1]])


def _bending(motions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """How far each homography is from rigid, in the parameters of `motion_steps`."""
    unit = np.linalg.inv(_from_unit_square(size)) @ motions @ _from_unit_square(size)
    unit /= unit[:, 2:, 2:]
    (a, b), (_, d) = (unit[:, :2, :2] @ unit[:, :2, :2].swapaxes(1, 2) - np.eye(2)).transpose(1, 2, 0) / 2
    return np.transpose([0 * a, 0 * a, 0 * a, (a + d) / 2, (a - d) / 2, b, *-unit[:, 2, :2].T])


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
