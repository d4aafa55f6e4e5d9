"""The posterior variance of the result: the paper's z, at each frequency, under a prior that follows the local detail.

    z_i = mean over ω of  1 / ( S(ω) / v_i  +  |∇|²(ω) / γ_i )

S is the power that the frames pass, v the variance that their samples leave, and γ that of the differences. To that
come the model's own error, and whatever a place that no frame shows might hold.
"""

import cv2
import numpy as np

from ...operators import Differences, fft
from ...operators.filters import dilated, smooth
from .admm import Solver

# γ is the energy of the restored differences, and this many noise variances for the detail that the prior took away.
HIDDEN_DETAIL = 3.0
# Shares of γ by which fitted kernels are wrong, those of a lone frame, and a fitted lens with the detail beyond it.
SHAKE_ERROR, LONE_ERROR, ENLARGING_ERROR = 0.12, 10.0, 0.7
UNSEEN = 0.05  # frames; a pixel with fewer behind it is made up
SURROUNDINGS = 16.0  # input pixels over which a made-up place may be like any other


def posterior_variance(solver: Solver) -> np.ndarray:
    """The variance of the solver's (channels, rows, columns) stabilised values."""
    model, spectra = solver.model, solver.linear.merged.spectra
    rows, columns = (each[::2, ::2] for each in np.broadcast_arrays(*fft.frequencies((spectra.shape[1],) * 2)))
    colour = model.noise_profile.power(model.scale * rows[:, 0], model.scale * columns[0]).mean(axis=0)
    passed, roughness = spectra.mean(axis=0)[::2, ::2] / (colour + 1e-3), Differences.power(rows, columns) + 1e-3
    # One frame alone says nothing beyond its own sampling limit, and it takes a frame for each phase to say all.
    spacing = model.scale * (1 if model.cfa is None else 2)
    within = np.maximum(np.abs(rows), np.abs(columns)) <= np.pi / spacing
    phases = np.clip((solver.frames - 1) / spacing**2, 0, 1)

    values = solver.stabiliser.of(solver.scene)
    differences = Differences()(values)
    differences[0, :, -1] = differences[1, :, :, -1] = 0
    noise = solver.variance / (model.channels if solver.linear.data.grey else 1)
    restored = smooth(np.square(differences).mean(axis=0), 1.5 * model.scale**0.5)
    detail, ratios = restored + HIDDEN_DETAIL * noise, np.geomspace(1e-3, 1e7, 41)  # γ / v
    alone, together = (
        np.interp(np.log(detail / noise), np.log(ratios), [np.mean(1 / (each * power + roughness)) for each in ratios])
        for power in (passed * within, passed)
    )
    wrong = (SHAKE_ERROR + LONE_ERROR / len(model.used) ** 4) * min(1, model.reach / model.scale)
    wrong += ENLARGING_ERROR * (model.scale > 1)
    variance = detail * (alone + phases * (together - alone)) + wrong * restored
    seen = ~dilated(solver.frames < UNSEEN, 3 * model.scale)  # `frames` is smooth, and reaches into a hole
    return (variance + _made_up(values, seen, model.scale)).astype(np.float32)


def _made_up(values: np.ndarray, seen: np.ndarray, scale: int) -> np.ndarray:
    """The variance of what is seen around a hole, which its fill nears with the distance from its rim."""
    if seen.all() or not seen.any():
        return np.full(1, 0.0 if seen.all() else np.inf)
    weights, sigma = seen.astype(np.float32), SURROUNDINGS * scale
    share = smooth(weights, sigma) + 1e-3
    mean, square = (
        (smooth(each * weights, sigma) + 1e-3 * each[:, seen].mean()) / share for each in (values, values**2)
    )
    anywhere = 2 * values[:, seen].var(axis=1)[:, None, None]  # a hole may hide a thing that its rim does not show
    depth = cv2.distanceTransform((~seen).astype(np.uint8), cv2.DIST_L2, 3)
    return (np.maximum(square - mean**2, anywhere) + (values - mean) ** 2) * depth / (depth + 2 * scale)
