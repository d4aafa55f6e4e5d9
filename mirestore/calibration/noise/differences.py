"""What frames do not share, in a few squares: the differences of pairs, or what a quick restoration leaves."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.parameters import Parameters
from ...motion.luminance import filled
from ...motion.squares import Squares
from ...operators.filters import smooth
from ...solvers.nonblind.admm import QUICK_ROUNDS, Solver
from ...solvers.nonblind.data_term import DataTerm
from ...solvers.nonblind.weights import finest_detail
from .law import Cells

CELL = 4  # samples along a side. Whole cells are held out, since a camera ties each sample to its neighbours.
MOST_FRAMES = 12  # that are measured; any others have the usual noise
OPTIMISM = 0.4  # a half for a linear estimate; less, as a held-out cell also misses detail that only it had
TEXTURED = (
    0.5  # the structure of a lone frame's flatter cells, over their finest detail, at which half of that is noise
)
BEND = np.array([1, -4, 6, -4, 1], np.float32) / np.float32(np.sqrt(70))
SLOPE, SOFT = np.array([[-2, -4, 0, 4, 2], [1, 4, 6, 4, 1]], np.float32) / 16


class Difference(NamedTuple):
    """Pictures are (channels, rows, columns), with the squares one below the other.

    Attributes
    ----------
    frames : tuple of int
    errors : ndarray
        With the variance of one frame's noise; 0 where unknown.
    cells : list of Cells
        For each channel, those that are `known`.
    detail : ndarray
        The `finest_detail` in the same cells.
    phases : (2,) ndarray
        As of `Squares`.
    """

    frames: tuple[int, ...]
    errors: np.ndarray
    known: np.ndarray
    cells: list[Cells]
    detail: np.ndarray
    phases: np.ndarray


def measured_frames(model: Parameters) -> list[int]:
    return [model.used[at] for at in np.unique(np.linspace(0, len(model.used) - 1, MOST_FRAMES).round().astype(int))]


def frame_pairs(model: Parameters) -> list[tuple[int, int]]:
    """A ring through the `measured_frames`, in which neighbours are alike in exposure."""
    ring = sorted(measured_frames(model), key=lambda index: round(np.log2(model.frames[index].gain) / 2))
    pairs = list(zip(ring, [*ring[1:], ring[0]], strict=True))
    return pairs[:-1] if len(pairs) <= 2 or model.is_bracket else pairs


def of_pairs(squares: Squares) -> list[Difference]:
    """The difference of each of the `frame_pairs`."""
    model, frames = squares.model, measured_frames(squares.model)
    lights = dict(zip(frames, parallel_map(squares.light, frames), strict=True))

    def difference(pair: tuple[int, int]) -> Difference:
        both = np.array([lights[index] for index in pair])
        first, second = map(_tall, squares.balanced(model, pair, both))
        phases = np.mean([squares.phases(index) for index in pair], axis=0)
        return _summed(model, pair, first - second, first + second, _tall(both.mean(axis=0)[squares.inner]), phases)

    return parallel_map(difference, frame_pairs(model))


def of_lone_frame(squares: Squares, roughly: bool) -> list[Difference]:
    """A lone frame has no partner. Its finest detail stands in for a difference."""
    (index,), model = squares.model.used, squares.model
    light = squares.light(index)[squares.inner]
    errors = _tall(np.array([_filtered(planes, BEND, BEND) for planes in light]))
    grain = 2 * float(SLOPE @ SLOPE * (SOFT @ SOFT))
    found = _summed(model, (index,), errors, _tall(light), _tall(light), np.zeros(2), grain)
    if roughly or model.reach or not found.known.any():
        return [found]
    # A sharp texture that leaves no flat place only bounds the noise. Smoothing it away costs more than leaving noise.
    texture = max(0, np.quantile([each.structure / (each.around + 1e-30) for each in found.cells], 0.15))
    share = 1 / (1 + (texture / TEXTURED) ** 2)
    return [found._replace(cells=[each._replace(squares=share * each.squares) for each in found.cells])]


def of_restoration(burst: Burst, model: Parameters, corners: np.ndarray, side: int) -> list[Difference]:
    """Each frame's residual from a restoration at twice the size, which predicts the aliasing that a pair cannot.

    Fitted samples miss by too little, and held-out ones by too much. For a linear estimate the two factors are
    reciprocal, so their geometric mean is free of both.
    """
    frames = measured_frames(model)
    model = model.with_frames({i: replace(model.frames[i], used=False) for i in model.used if i not in frames})
    model = replace(model, scale=2, lens=np.ones((1, 1)), aliasing=0)
    cells = np.indices((side, side)) // CELL
    held = np.array([(3 * cells[0] + cells[1] + 5 * turn) % 11 == 0 for turn in range(len(frames))])

    def residuals(corner: np.ndarray) -> np.ndarray:
        rows, columns = (slice(2 * int(start) - 2 * CELL, 2 * (int(start) + side + CELL)) for start in corner)
        data = DataTerm(burst, model, (rows, columns))
        middles = [tuple(slice(max(0, n - side) // 2, (n + side) // 2) for n in each.shape) for each in data.weights]
        for weights, middle, mask in zip(data.weights, middles, held, strict=True):
            weights[middle] *= ~mask[: len(weights), : weights.shape[1]]
        scene = Solver(data, reweighing=False).run(QUICK_ROUNDS).linear.scene
        found = np.full((2, len(frames), model.channels, side, side), np.nan, np.float32)
        for at, (predicted, samples, middle) in enumerate(zip(data.imaging(scene), data.samples, middles, strict=True)):
            predicted.flat[samples.clipped] = np.nan
            view = data.imaging.views[at]
            trusted = model.frames[view.frame].validity(view.rows, view.columns)
            predicted[:, (samples.precision == 0) | ~trusted] = np.nan
            both = (
                np.array([samples.light - predicted, predicted])[:, :, middle[0], middle[1]]
                / model.frames[frames[at]].gain
            )
            found[:, at, :, : both.shape[2], : both.shape[3]] = both
        return found

    errors, light = np.moveaxis(np.array(parallel_map(residuals, corners)), 0, 3)
    sizes = np.abs(errors).transpose(1, 2, 0, 3, 4)
    unseen, fitted = (np.nanmean(np.r_[sizes[:, :, mask].ravel(), 1e-30]) for mask in (held, ~held))
    errors *= np.where(held, np.nan, np.clip(unseen / fitted, 1, 4) ** OPTIMISM)[:, None, None].astype(np.float32)
    return [
        _summed(model, (index,), _tall(own), _tall(shown), _tall(shown), np.zeros(2), 0)
        for index, own, shown in zip(frames, errors, light, strict=True)
    ]


def _summed(
    model: Parameters,
    frames: tuple[int, ...],
    errors: np.ndarray,
    total: np.ndarray,
    light: np.ndarray,
    phases: np.ndarray,
    grain: float = 1,
) -> Difference:
    """From errors and their sum in light, which are taken to the frames' values by the slope at this `light`.

    Without a partner to tell noise from structure, the share `grain` of the errors' squares is taken to be in it.
    """
    known, response, side = np.isfinite(_by_cell(errors).sum(axis=0)), model.response, errors.shape[2]
    light, total = filled(light), filled(total)
    slope = response.slope(smooth(light, 1) if model.reach or len(model.used) == 1 else light).astype(np.float32)
    errors, values = np.nan_to_num(errors) * slope, response.to_values(light)
    total = total * smooth(slope, 3) if len(frames) == 2 and model.reach else values * np.float32(np.sqrt(len(frames)))
    # No filter reaches from one square into the next.
    within = (np.abs(np.arange(len(errors[0])) % side - (side - 1) / 2) < side / 2 - 2)[:, None]

    def steepness(planes: np.ndarray) -> np.ndarray:
        energy = _filtered(planes, SLOPE, SOFT) ** 2 * within + _filtered(planes, SOFT, SLOPE) ** 2
        return smooth(_by_cell(energy), 0.6)

    squares, ring = _by_cell(errors**2), np.pad(np.zeros((1, 1), np.float32), 2, constant_values=1)
    count = cv2.filter2D(known.astype(np.float32), -1, ring).clip(1)
    around = np.array([cv2.filter2D(np.sqrt(plane) * known, -1, ring) / count for plane in squares]) ** 2
    structure = steepness(total) - (steepness(errors) if len(frames) == 2 else grain * around)
    level = response.to_light(_by_cell(values)[:, known])
    exposed = np.array([model.frames[index].gain * level + model.frames[index].offset for index in frames])
    factors = (response.slope(level) / response.slope(exposed) / model.gain[list(frames), None, None]) ** 2
    of_frames = response.to_values(exposed).swapaxes(0, 1), factors.swapaxes(0, 1)
    parts = squares[:, known], structure[:, known], around[:, known], *of_frames
    detail = _by_cell(finest_detail(total.mean(axis=0), None)[None] * within)[0][known]
    return Difference(frames, errors, known, [Cells(*each) for each in zip(*parts, strict=True)], detail, phases)


def _tall(squares: np.ndarray) -> np.ndarray:
    """(channels, squares, n, n) as (channels, squares × n, n)."""
    return np.ascontiguousarray(squares).reshape(len(squares), -1, squares.shape[3])


def _by_cell(planes: np.ndarray) -> np.ndarray:
    return np.array([cv2.resize(plane, None, None, 1 / CELL, 1 / CELL, cv2.INTER_AREA) for plane in planes])


def _filtered(planes: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    return np.array([cv2.sepFilter2D(plane, -1, across, down) for plane in planes])
