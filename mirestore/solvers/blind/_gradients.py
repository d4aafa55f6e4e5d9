"""Numba kernels of the blind solver, each one fused pass over first differences."""

import numpy as np

from ..._runtime.compilation import compiled, compiled_sum

HALF, ZERO, TWO, FOUR, TINY = np.float32(0.5), np.float32(0), np.float32(2), np.float32(4), np.float32(1e-30)


@compiled
def difference_energy(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each patch ‖∇ values‖² over the pairs of known samples, and half of its gradient, ∇ᵀ∇ values."""
    count, rows, columns = values.shape
    energy, gradient = np.zeros(count), np.zeros_like(values)
    across, squares = np.zeros(columns + 1, values.dtype), np.empty(columns, values.dtype)
    for patch in range(count):
        squares[:] = 0
        for row in range(rows):
            here, mask, out = values[patch, row], known[patch, row], gradient[patch, row]
            for i in range(columns - 1):
                across[i + 1] = (here[i + 1] - here[i]) * mask[i] * mask[i + 1]
            for i in range(columns):
                out[i] += across[i] - across[i + 1]
                squares[i] += across[i] * across[i]
            if row + 1 < rows:
                below, mask_below, out_below = values[patch, row + 1], known[patch, row + 1], gradient[patch, row + 1]
                for i in range(columns):
                    down = (below[i] - here[i]) * mask[i] * mask_below[i]
                    out[i] -= down
                    out_below[i] = down
                    squares[i] += down * down
        energy[patch] = squares.sum()
    return energy, gradient


@compiled
def _differences(image: np.ndarray, row: int, down: np.ndarray, across: np.ndarray) -> None:
    here, below = image[row], image[(row + 1) % len(image)]
    for i in range(len(here)):
        down[i] = below[i] - here[i]
    for i in range(len(here) - 1):
        across[i] = here[i + 1] - here[i]
    across[-1] = here[0] - here[-1]


@compiled
def shrink_differences(images: np.ndarray, duals: np.ndarray, variances: np.ndarray, penalty: float) -> np.ndarray:
    """The pointwise half of an ADMM round on v = ∇x. Updates the scaled `duals`, and returns ∇ᵀ(v − dual).

    With γ at its optimum, the paper's penalty is concave in |∇x|. It is bounded by its tangent at the present x,
    which makes the step a soft threshold. `variances` is a = 1 / mean(‖h‖²/λ); the ADMM `penalty` is in units of L / a.
    """
    count, rows, columns = images.shape
    result = np.zeros_like(images)
    down, across = np.empty(columns, images.dtype), np.empty(columns, images.dtype)
    for patch in range(count):
        variance, scale = np.float32(variances[patch]), np.float32(variances[patch] / penalty)
        for row in range(rows):
            _differences(images[patch], row, down, across)
            dual_down, dual_across = duals[0, patch, row], duals[1, patch, row]
            for i in range(columns):
                square = HALF * (down[i] * down[i] + across[i] * across[i])
                threshold = TWO * scale / (np.sqrt(square) + np.sqrt(square + FOUR * variance))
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
def settled_variances(squares: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The γ with γ · mean_l(c_l γ / (1 + c_l γ)) = x², for (patches, frames) curvatures c = ‖h‖²/λ that are not 0.

    With one c it is the root of a quadratic. Each round takes the one c that acts, at the last γ, as all of them do.
    """
    variances, columns = np.zeros_like(squares), squares.shape[2]
    kept, slopes = np.empty(columns, squares.dtype), np.empty(columns, squares.dtype)
    for patch, row in np.ndindex(squares.shape[:2]):
        square, gamma = squares[patch, row], variances[patch, row]
        for _ in range(3):
            kept[:], slopes[:] = TINY, TINY
            for curvature in curvatures[patch]:
                for i in range(columns if curvature > 0 else 0):
                    share = np.float32(1) / (np.float32(1) + curvature * gamma[i])
                    kept[i] += share
                    slopes[i] += curvature * share
            for i in range(columns):
                gamma[i] = HALF * (square[i] + np.sqrt(square[i] * (square[i] + FOUR * kept[i] / slopes[i])))
    return variances


@compiled_sum
def posterior_sums(variances: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """For each patch, the sum of γ / (1 + c γ)."""
    sums = np.empty(len(variances))
    for patch in range(len(variances)):
        gamma, curvature, total = variances[patch].ravel(), curvatures[patch], ZERO
        for i in range(len(gamma)):
            total += gamma[i] / (np.float32(1) + curvature * gamma[i])
        sums[patch] = total
    return sums


@compiled
def alignment_moments(slopes: np.ndarray, residuals: np.ndarray, known: np.ndarray, block: int) -> np.ndarray:
    """For square blocks of each patch, the sums aa, ab, bb, ar, br, rr and 1 over the known samples.

    a, b and r are the two slopes and the residual, each less its mean in the block, so that shading does not count.
    """
    count, rows, columns = residuals.shape
    moments = np.zeros((count, rows // block, columns // block, 7))
    for patch, down, across in np.ndindex(moments.shape[:3]):
        n = sa = sb = sr = aa = ab = bb = ar = br = rr = ZERO
        for row in range(down * block, (down + 1) * block):
            first, second = slopes[0, patch, row, across * block :], slopes[1, patch, row, across * block :]
            error, mask = residuals[patch, row, across * block :], known[patch, row, across * block :]
            for i in range(block):
                a, b, r = mask[i] * first[i], mask[i] * second[i], mask[i] * error[i]
                n, sa, sb, sr = n + mask[i], sa + a, sb + b, sr + r
                aa, ab, bb, ar, br, rr = aa + a * a, ab + a * b, bb + b * b, ar + a * r, br + b * r, rr + r * r
        if n > block:
            out = moments[patch, down, across]
            out[0], out[1], out[2] = aa - sa * sa / n, ab - sa * sb / n, bb - sb * sb / n
            out[3], out[4], out[5], out[6] = ar - sa * sr / n, br - sb * sr / n, rr - sr * sr / n, n
    return moments
