"""Numba kernels of the blind solver, each one fused pass over first differences or their spectra."""

import numpy as np

from ..._runtime.compilation import compiled, compiled_sum, inlined

HALF, ZERO, TWO, FOUR, TINY = np.float32(0.5), np.float32(0), np.float32(2), np.float32(4), np.float32(1e-30)


@compiled_sum
def difference_energy(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each patch and frame, ‖∇ values‖² over the pairs of known samples."""
    energy, (rows, columns) = np.zeros(values.shape[:2]), values.shape[2:]
    for patch, frame, row in np.ndindex(values.shape[:3]):
        here, mask, total = values[patch, frame, row], known[patch, frame, row], ZERO
        below, mask_below = values[patch, frame, min(row + 1, rows - 1)], known[patch, frame, min(row + 1, rows - 1)]
        for i in range(columns - 1):
            down, across = (below[i] - here[i]) * mask_below[i], (here[i + 1] - here[i]) * mask[i + 1]
            total += (down * down + across * across) * mask[i] * mask[i]
        energy[patch, frame] += total + ((below[-1] - here[-1]) * mask[-1] * mask_below[-1]) ** 2
    return energy


@compiled
def difference_gradient(values: np.ndarray, known: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """∇ᵀ∇ values over the same pairs, times a factor for each patch and frame."""
    gradient, (rows, columns) = np.empty_like(values), values.shape[2:]
    size = rows * columns
    # Each difference, after as many zeros as lie between its two samples.
    down, across = np.zeros(size + columns, values.dtype), np.zeros(size + 1, values.dtype)
    for patch, frame in np.ndindex(factors.shape):
        plane, mask, out = values[patch, frame].ravel(), known[patch, frame].ravel(), gradient[patch, frame].ravel()
        for apart, differences in ((columns, down), (np.intp(1), across)):
            other, other_mask, ends = plane[apart:], mask[apart:], differences[apart:]
            for i in range(size - apart):
                ends[i] = (other[i] - plane[i]) * mask[i] * other_mask[i]
        across[::columns] = 0
        factor, below, beside = np.float32(factors[patch, frame]), down[columns:], across[1:]
        for i in range(size):
            out[i] = factor * (down[i] - below[i] + across[i] - beside[i])
    return gradient


@compiled_sum
def column_energy(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each patch and frame, the mean of weights × |spectrum|² over all frequencies, from those of `rfft2`."""
    energy, (rows, columns) = np.empty(spectra.shape[:2]), weights.shape
    shares = np.empty(2 * weights.size, np.float32)  # of the real and imaginary parts
    for row in range(rows):
        for column in range(columns):
            at, mirrored = 2 * (row * columns + column), 0 < column < columns - 1
            shares[at] = shares[at + 1] = weights[row, column] * (TWO if mirrored else np.float32(1))
    for patch, frame in np.ndindex(energy.shape):
        parts, total = spectra[patch, frame].view(np.float32).ravel(), ZERO
        for i in range(len(parts)):
            total += shares[i] * parts[i] * parts[i]
        energy[patch, frame] = total / (rows * 2 * (columns - 1))
    return energy


@compiled
def weighted_power(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each patch, the sum over the frames of weight × |spectrum|²."""
    power = np.zeros((len(spectra), spectra.shape[2], spectra.shape[3]), np.float32)
    for patch, frame in np.ndindex(weights.shape):
        spectrum, total, weight = spectra[patch, frame].ravel(), power[patch].ravel(), np.float32(weights[patch, frame])
        for i in range(len(total)):
            total[i] += weight * (spectrum[i].real * spectrum[i].real + spectrum[i].imag * spectrum[i].imag)
    return power


@compiled
def add_scaled(planes: np.ndarray, changes: np.ndarray, factors: np.ndarray) -> None:
    """Add the changes, times a factor for each patch and frame."""
    for patch, frame in np.ndindex(factors.shape):
        plane, change, factor = planes[patch, frame].ravel(), changes[patch, frame].ravel(), factors[patch, frame]
        for i in range(len(plane)):
            plane[i] += factor * change[i]


@inlined
def take_differences(image: np.ndarray, row: int, down: np.ndarray, across: np.ndarray) -> None:
    """One row of ∇ image, which wraps around."""
    here, below = image[row], image[(row + 1) % len(image)]
    for i in range(len(here)):
        down[i] = below[i] - here[i]
    for i in range(len(here) - 1):
        across[i] = here[i + 1] - here[i]
    across[-1] = here[0] - here[-1]


@inlined
def give_differences(image: np.ndarray, row: int, down: np.ndarray, across: np.ndarray) -> None:
    """Add ∇ᵀ of one row of differences to the image."""
    here, below = image[row], image[(row + 1) % len(image)]
    for i in range(len(here)):
        below[i] += down[i]
    for i in range(1, len(here)):
        here[i] += across[i - 1] - across[i] - down[i]
    here[0] += across[-1] - across[0] - down[0]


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
            take_differences(images[patch], row, down, across)
            dual_down, dual_across = duals[patch, 0, row], duals[patch, 1, row]
            for i in range(columns):
                square = HALF * (down[i] * down[i] + across[i] * across[i])
                threshold = TWO * scale / (np.sqrt(square) + np.sqrt(square + FOUR * variance))
                a, b = down[i] + dual_down[i], across[i] + dual_across[i]
                removed = min(threshold / np.sqrt(HALF * (a * a + b * b) + TINY), np.float32(1))
                dual_down[i], dual_across[i] = removed * a, removed * b
                down[i], across[i] = a - TWO * removed * a, b - TWO * removed * b
            give_differences(result[patch], row, down, across)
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
    """For each patch and frame, the sum of γ / (1 + c γ)."""
    sums = np.empty(curvatures.shape)
    for patch, frame in np.ndindex(sums.shape):
        gamma, curvature, total = variances[patch].ravel(), curvatures[patch, frame], ZERO
        for i in range(len(gamma)):
            total += gamma[i] / (np.float32(1) + curvature * gamma[i])
        sums[patch, frame] = total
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
