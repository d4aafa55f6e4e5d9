"""Numba kernels of the blind solver, each one fused pass over first differences."""

import numpy as np

from ..runtime import compiled

HALF, ZERO, TWO, FOUR, TINY = np.float32(0.5), np.float32(0), np.float32(2), np.float32(4), np.float32(1e-30)


@compiled
def difference_energy(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each patch ‖∇ values‖² over the pairs of known samples, and half of its gradient, ∇ᵀ∇ values."""
    count, rows, columns = values.shape
    energy, pull = np.zeros(count), np.zeros_like(values)
    across = np.zeros(columns + 1, values.dtype)
    for patch in range(count):
        for row in range(rows):
            here, mask, out, total = values[patch, row], known[patch, row], pull[patch, row], ZERO
            for i in range(columns - 1):
                across[i + 1] = (here[i + 1] - here[i]) * mask[i] * mask[i + 1]
            for i in range(columns):
                out[i] += across[i] - across[i + 1]
                total += across[i] * across[i]
            if row + 1 < rows:
                below, mask_below, out_below = values[patch, row + 1], known[patch, row + 1], pull[patch, row + 1]
                for i in range(columns):
                    down = (below[i] - here[i]) * mask[i] * mask_below[i]
                    out[i] -= down
                    out_below[i] = down
                    total += down * down
            energy[patch] += total
    return energy, pull


@compiled
def _differences(image: np.ndarray, row: int, down: np.ndarray, across: np.ndarray) -> None:
    here, below = image[row], image[(row + 1) % len(image)]
    for i in range(len(here)):
        down[i] = below[i] - here[i]
    for i in range(len(here) - 1):
        across[i] = here[i + 1] - here[i]
    across[-1] = here[0] - here[-1]


@compiled
def shrink_differences(images: np.ndarray, duals: np.ndarray, doubts: np.ndarray, penalty: float) -> np.ndarray:
    """The pointwise half of an ADMM round on v = ∇x. Updates the scaled `duals`, and returns ∇ᵀ(v − dual).

    With γ at its optimum, the paper's penalty is concave in |∇x|. It is bounded by its tangent at the present x,
    which makes the step a soft threshold. `doubts` is a = 1 / mean(‖h‖²/λ); the ADMM `penalty` is in units of L / a.
    """
    count, rows, columns = images.shape
    result = np.zeros_like(images)
    down, across = np.empty(columns, images.dtype), np.empty(columns, images.dtype)
    for patch in range(count):
        doubt, scale = np.float32(doubts[patch]), np.float32(doubts[patch] / penalty)
        for row in range(rows):
            _differences(images[patch], row, down, across)
            dual_down, dual_across = duals[0, patch, row], duals[1, patch, row]
            for i in range(columns):
                square = HALF * (down[i] * down[i] + across[i] * across[i])
                threshold = TWO * scale / (np.sqrt(square) + np.sqrt(square + FOUR * doubt))
                a, b = down[i] + dual_down[i], across[i] + dual_across[i]
                removed = min(threshold / np.sqrt(HALF * (a * a + b * b) + TINY), np.float32(1))
                dual_down[i], dual_across[i] = removed * a, removed * b
                down[i], across[i] = a - TWO * removed * a, b - TWO * removed * b
            out, out_below = result[patch, row], result[patch, (row + 1) % rows]
            for i in range(columns):
                out_below[i] += down[i]
            for i in range(1, columns):
                out[i] += across[i - 1] - across[i] - down[i]
            out[0] += across[-1] - across[0] - down[0]
    return result


@compiled
def alignment_moments(slopes: np.ndarray, residuals: np.ndarray, known: np.ndarray, block: int) -> np.ndarray:
    """For square blocks of each patch, the sums aa, ab, bb, ar, br, rr and 1 over pairs of known samples.

    a, b and r are the differences of the two slopes and of the residual.
    """
    count, rows, columns = residuals.shape
    moments = np.zeros((count, rows // block, columns // block, 7))
    sums = np.empty((7, columns), np.float32)
    for patch in range(count):
        first, second, error, mask = slopes[0, patch], slopes[1, patch], residuals[patch], known[patch]
        for band in range(rows // block):
            sums[:] = 0
            for row in range(band * block, min(rows - 1, (band + 1) * block)):
                for other, offset in ((row + 1, 0), (row, 1)):
                    for i in range(columns - 1):
                        pair = mask[row, i] * mask[other, i + offset]
                        a = pair * (first[other, i + offset] - first[row, i])
                        b = pair * (second[other, i + offset] - second[row, i])
                        r = pair * (error[other, i + offset] - error[row, i])
                        for moment, value in enumerate((a * a, a * b, b * b, a * r, b * r, r * r, pair)):
                            sums[moment, i] += value
            for i in range(columns // block * block):
                for moment in range(7):
                    moments[patch, band, i // block, moment] += sums[moment, i]
    return moments
