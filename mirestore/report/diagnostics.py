"""What a fitted model says of its burst, as plain arrays."""

import numpy as np

from ..burst import Burst
from ..detail import best_first
from ..io import develop
from ..model.forward import ForwardModel
from ..operators.warp import project, rescaling

MAP_SIDE = 800  # a longer map is sampled more coarsely, since no figure could show it


def shares(model: ForwardModel) -> np.ndarray:
    """Each frame's share of the evidence for fine detail. They add up to 1.

    This is ‖h‖²/λ of Zhang and Carin over the trusted pixels: large for a sharp, bright and clean frame.
    """
    evidence = np.zeros(len(model))
    for index, frame in enumerate(model.frames):
        variance = frame.shot * frame.gain * model.brightness + frame.read
        energy = frame.gain**2 * np.sum(model.kernel(index) ** 2)
        evidence[index] = (
            np.nan_to_num(trust_map(model, index)).mean() * energy / max(variance, np.finfo(np.float32).tiny)
        )
    return evidence / (evidence.sum() or 1)


def sharpest_frame(burst: Burst, model: ForwardModel) -> int:
    """Of the frames that were used, the one that `reference="best"` takes."""
    return best_first(burst, model.used)[0]


def coverage(model: ForwardModel) -> np.ndarray:
    """How many frames have a valid sample at each point of the reference frame.

    Like the other maps, it spans the frame, and is at most `MAP_SIDE` points long.
    """
    grid, shape = _map_grid(model)
    count = np.zeros(shape, int)
    for index, frame in enumerate(model.frames):
        sources, found = frame.sources(grid, shape)
        rows, columns = np.rint(sources).astype(int)
        inside = found & (rows >= 0) & (rows < model.size[0]) & (columns >= 0) & (columns < model.size[1])
        count[inside] += model.validity(index)[rows[inside], columns[inside]]
    return count


def trust_map(model: ForwardModel, frame: int) -> np.ndarray:
    """A frame's `weight_prior` over its own pixels; NaN where it is masked, or under the overlay."""
    (grid, shape), own = _map_grid(model), model.frames[frame]
    step = int(grid[0, 0])
    known = (own.unmasked(*model.whole) & ~model.covered(*model.whole))[step // 2 :: step, step // 2 :: step]
    trust = 1.0 if own.weight_prior is None else own.weight_prior.on_grid(grid, shape)
    return np.where(known[: shape[0], : shape[1]], trust, np.nan)


def flow_map(model: ForwardModel, frame: int) -> np.ndarray:
    """A frame's `flow` over its own pixels, as (rows, columns, 2) input pixels."""
    (grid, shape), flow = _map_grid(model), model.frames[frame].flow
    return np.zeros((*shape, 2)) if flow is None else flow.on_grid(grid, shape)


def largest_flow(model: ForwardModel) -> float:
    """The longest flow in any frame that was used, in input pixels."""
    return max(float(np.linalg.norm(flow_map(model, index), axis=2).max()) for index in model.used)


def _map_grid(model: ForwardModel) -> tuple[np.ndarray, tuple[int, int]]:
    step = min(-(-max(model.size) // MAP_SIDE), *model.size)
    return rescaling(step), (model.size[0] // step, model.size[1] // step)


def displacements(model: ForwardModel) -> np.ndarray:
    """For each frame, how far its centre lies from the reference's in rows and columns, and its roll in degrees."""
    centre = (np.array(model.size) - 1) / 2
    points = np.array([project(motion, centre + np.array([[0, 0], [0, 1]])) for motion in model.motion])
    down, across = (points[:, 1] - points[:, 0]).T
    return np.column_stack([points[:, 0] - centre, np.degrees(np.arctan2(-down, across))])


def blur_lengths(model: ForwardModel) -> np.ndarray:
    """For each frame, the extent of its shake at the centre, in input pixels."""
    centre = (np.array(model.size) - 1) / 2 - model.camera.centre
    return np.array([np.ptp(frame.shake.at(centre).poses[:, :2], axis=0).max() for frame in model.frames])


def zoned_frames(model: ForwardModel) -> list[int]:
    """The frames whose shake differs from zone to zone."""
    return [index for index in model.used if len(model.frames[index].shake.zones) > 1]


def kernel_grid(model: ForwardModel, frame: int, points: int | tuple[int, int] = 3) -> np.ndarray:
    """A frame's local kernels at a grid of `points` down and across, as (down, across, side, side).

    The side is the same for all frames of the model.
    """
    side, counts = 2 * int(np.ceil(model.reach)) + 3, np.broadcast_to(points, 2)
    rows, columns = ((np.arange(n) + 0.5) / n * length for n, length in zip(counts, model.output_size, strict=True))
    kernels = [model.kernel(frame, (row, column)) for row in rows for column in columns]
    return np.reshape([np.pad(kernel, (side - len(kernel)) // 2) for kernel in kernels], (*counts, side, side))


def for_display(image: np.ndarray, burst: Burst, model: ForwardModel) -> np.ndarray:
    """An image in the space of the burst's results, as 8-bit RGB. Of more bands, the first three are shown."""
    reference, response = model.reference or 0, model.response
    if not burst.metadata[reference].get("raw"):
        image = (image - response.black) / (response.white - response.black)
    shown = np.atleast_3d(develop(image, burst, reference=reference))
    return np.rint(255 * shown[..., [0, 1, 2] if shown.shape[2] >= 3 else [0, 0, 0]]).astype(np.uint8)
