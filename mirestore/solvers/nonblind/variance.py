"""The posterior variance of the result: the paper's z, at each frequency, under a prior that follows the local detail.

    z_i = mean over ω of  1 / ( S(ω) / v_i  +  |∇|²(ω) / γ_i )

S is the power that the frames pass, v the variance that the trusted samples leave, and γ that of the differences.
"""

import numpy as np

from ...operators import Differences, fft
from ...operators.filters import smooth
from .admm import Solver

# γ is the energy of the restored differences, and this many noise variances for the detail that the prior took away.
HIDDEN_DETAIL = 5.0  # with it, 68 % of the errors are within ±σ


def posterior_variance(solver: Solver) -> np.ndarray:
    """The variance of the solver's (channels, rows, columns) light."""
    linear, model = solver.linear, solver.linear.data.model
    rows, columns = (each[::4, ::4] for each in np.broadcast_arrays(*fft.frequencies(linear.padding.tile_shape)))
    passed, roughness = linear.spectrum[::4, ::4], Differences.power(rows, columns) + 1e-3
    # One frame alone says nothing beyond its own sampling limit, and it takes a frame for each phase to say all.
    spacing = model.scale * (1 if model.cfa is None else 2)
    within = np.maximum(np.abs(rows), np.abs(columns)) <= np.pi / spacing
    phases = np.clip((len(model.used) * solver.kept - 1) / spacing**2, 0, 1)

    differences = Differences()(solver.stabiliser.of(solver.scene))
    differences[0, :, -1] = differences[1, :, :, -1] = 0
    noise = solver.variance * model.coherence
    detail = smooth(np.square(differences).mean(axis=0), 1.5 * model.scale**0.5) + HIDDEN_DETAIL * noise
    ratios = np.geomspace(1e-3, 1e7, 41)  # γ / v
    alone, together = (
        np.interp(
            np.log(detail / noise), np.log(ratios), [np.mean(1 / (ratio * power + roughness)) for ratio in ratios]
        )
        for power in (passed * within, passed)
    )
    return (detail * (alone + phases * (together - alone)) / solver.stabiliser.stretch(solver.scene)).astype(np.float32)
