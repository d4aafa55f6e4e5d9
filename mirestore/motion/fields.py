"""Smooth fields over a frame, such as flow and shading, fitted to what a linearised model leaves unexplained."""

from dataclasses import dataclass

import numpy as np

from ..model.frame import CoarseMap, FrameModel
from ..operators.filters import block_means, smooth
from ..operators.warp import rescaling
from ._multigrid import block_moments, coarsen, refine, relax, slope_votes, weigh_edges

FLOW_BLOCK = 4  # pixels of an overview between the nodes of its flow
FAINT = 0.15  # squared slopes in noise variances; see `clear_of_noise`
CYCLES = 3  # of multigrid, each with the edge weights of the last


@dataclass(frozen=True, eq=False)
class Misfit:
    """For each square block of samples, Σ w (r − a·δu)² as a function of the change δu in a field of 2-vectors.

    Attributes
    ----------
    field : (rows, columns, 2) ndarray
        Where it was linearised.
    moments : (6, rows, columns) ndarray
        The weighted means of aa, ab, bb, ar, br and rr, with a and b the two regressors.
    """

    field: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(
        cls, field: np.ndarray, regressors: np.ndarray, residual: np.ndarray, weights: np.ndarray, side: int
    ) -> "Misfit":
        """From (2, h, w) regressors, and an (h, w) residual with its weights."""
        regressors, residual, weights = (
            np.ascontiguousarray(each, np.float32) for each in (regressors, residual, weights)
        )
        return cls(field, block_moments(regressors, residual, weights, side))

    def __call__(self, field: np.ndarray) -> np.ndarray:
        """The misfit of each block."""
        (u, v), (aa, ab, bb, ar, br, rr) = np.moveaxis(field - self.field, 2, 0), self.moments
        return rr - 2 * (ar * u + br * v) + aa * u * u + 2 * ab * u * v + bb * v * v

    def best(self, smoothness: float, step: float, blocks: np.ndarray | float = 1.0) -> np.ndarray:
        """The field of least misfit in some `blocks`, plus `smoothness` times its squared differences.

        With a finite `step`, differences count from their local mean, so a thing may turn; and one far above `step`
        costs little more, so the field may jump at its edge.
        """
        (u, v), (aa, ab, bb, ar, br, _) = np.moveaxis(self.field, 2, 0), self.moments * blocks
        damping = 1e-6 * smoothness  # where nothing is known, the field stays
        aa, bb = aa + damping, bb + damping
        field = np.pad(self.field.astype(float), [(1, 1), (1, 1), (0, 0)])
        system, level = np.zeros((*field.shape[:2], 7)), np.zeros((3, *u.shape), np.float32)
        inner, nodes = field[1:-1, 1:-1], system[1:-1, 1:-1]
        nodes[..., :3] = np.stack([aa, ab, bb], axis=-1)
        gradient = np.stack([ar + aa * u + ab * v, br + ab * u + bb * v], axis=-1)
        for _ in range(CYCLES):
            nodes[..., 3:5] = gradient
            for across in (0, 1):
                votes = smooth(slope_votes(field, 1 - across, across), 3) if np.isfinite(step) else level
                weigh_edges(system, field, across, votes, float(smoothness), float(step))
            _cycle(system, field)
        return inner.astype(np.float32)

    def clear_of_noise(self) -> "Misfit":
        """With less say for blocks so faint that their slopes may be noise, which flow would match to other noise."""
        aa, _, bb, *_ = self.moments
        share = (aa + bb) ** 2 / ((aa + bb) ** 2 + FAINT**2)
        return Misfit(self.field, np.concatenate([self.moments[:5] * share, self.moments[5:]]))

    def halves(self) -> np.ndarray:
        """A checkerboard of the blocks: the half to fit to, if the other is to judge the fit."""
        return np.indices(self.moments.shape[1:]).sum(axis=0) % 2 == 0


def coarse_map(values: np.ndarray, side: int) -> CoarseMap:
    """A map over a frame, by the means of its square blocks."""
    return CoarseMap(block_means(values, side) / block_means(np.ones_like(values), side), side)


def flow_nodes(frame: FrameModel, size: tuple[int, int]) -> np.ndarray:
    """A frame's flow at the middle of each block."""
    shape = -(-size[0] // FLOW_BLOCK), -(-size[1] // FLOW_BLOCK)
    return np.zeros((*shape, 2), np.float32) if frame.flow is None else frame.flow.on_grid(rescaling(FLOW_BLOCK), shape)


def _cycle(system: np.ndarray, field: np.ndarray) -> None:
    """A multigrid V-cycle, in place."""
    rows, columns = np.array(field.shape[:2]) - 2
    relax(system, field)
    if rows * columns > 1:
        coarse = np.zeros(((rows + 5) // 2, (columns + 5) // 2, 7))
        coarsen(system, field, coarse)
        correction = np.zeros((*coarse.shape[:2], 2))
        _cycle(coarse, correction)
        refine(system, correction, field)
