"""What a fitted model says of its burst, as plain arrays."""

import numpy as np

from ..burst import Burst
from ..io import develop
from ..model.forward import ForwardModel
from ..operators.warp import project, project_grid, rescaling

COVERAGE_SIDE = 800  # a longer map is sampled more coarsely, since no figure could show it


def shares(model: ForwardModel) -> np.ndarray:
    """Each frame's share of the evidence for fine detail. They add up to 1.

    This is ‖h‖²/λ of Zhang and Carin over the valid pixels: large for a sharp, bright and clean frame.
    """
    whole = slice(0, model.size[0]), slice(0, model.size[1])
    evidence = np.zeros(len(model))
    for index, frame in enumerate(model.frames):
        variance = frame.shot * frame.gain * model.brightness + frame.read
        energy = frame.gain**2 * np.sum(model.kernel(index) ** 2)
        evidence[index] = frame.validity(*whole).mean() * energy / max(variance, np.finfo(np.float32).tiny)
    return evidence / evidence.sum()


def coverage(model: ForwardModel) -> np.ndarray:
    """How many frames have a valid sample at each point of the reference frame, going by their homographies.

    The map spans the frame, and is at most `COVERAGE_SIDE` points long.
    """
    step = -(-max(model.size) // COVERAGE_SIDE)
    shape = max(1, model.size[0] // step), max(1, model.size[1] // step)
    count = np.zeros(shape, int)
    for frame in model.frames:
        rows, columns = np.rint(project_grid(np.linalg.inv(frame.motion) @ rescaling(step), shape)).astype(int)
        inside = (rows >= 0) & (rows < model.size[0]) & (columns >= 0) & (columns < model.size[1])
        count[inside] += frame.validity(slice(0, model.size[0]), slice(0, model.size[1]))[rows[inside], columns[inside]]
    return count


def displacements(model: ForwardModel) -> np.ndarray:
    """For each frame, how far its centre lies from the reference's in rows and columns, and its roll in degrees."""
    centre = (np.array(model.size) - 1) / 2
    points = np.array([project(motion, centre + np.array([[0, 0], [0, 1]])) for motion in model.motion])
    down, across = (points[:, 1] - points[:, 0]).T
    return np.column_stack([points[:, 0] - centre, np.degrees(np.arctan2(-down, across))])


def blur_lengths(model: ForwardModel) -> np.ndarray:
    """For each frame, the extent of its shake at the centre, in input pixels."""
    return np.array([np.ptp(frame.shake.poses[:, :2], axis=0).max() for frame in model.frames])


def kernel_grid(model: ForwardModel, frame: int, points: int = 3) -> np.ndarray:
    """A frame's local kernels at `points` × `points` places, as (points, points, side, side).

    The side is the same for all frames of the model.
    """
    side = 2 * int(np.ceil(model.reach)) + 3
    rows, columns = ((np.arange(points) + 0.5) / points * length for length in model.output_size)
    kernels = [model.kernel(frame, (row, column)) for row in rows for column in columns]
    return np.reshape([np.pad(kernel, (side - len(kernel)) // 2) for kernel in kernels], (points, points, side, side))


def for_display(image: np.ndarray, burst: Burst, model: ForwardModel) -> np.ndarray:
    """An image in the space of the burst's results, as 8-bit RGB. Of more bands, the first three are shown."""
    reference, response = model.reference or 0, model.response
    if not burst.metadata[reference].get("raw"):
        image = (image - response.black) / (response.white - response.black)
    shown = np.atleast_3d(develop(image, burst, reference=reference))
    return np.rint(255 * shown[..., [0, 1, 2] if shown.shape[2] >= 3 else [0, 0, 0]]).astype(np.uint8)
