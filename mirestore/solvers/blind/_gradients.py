"""Numba kernels of the blind solver, each one fused pass over first differences or their spectra."""

import numpy as np

from ..._runtime.compilation import compiled, compiled_sum, inlined

BLOCK = 8  # samples along a side of the blocks within which a correction of the motion is taken as one shift
_PRODUCTS = np.array([(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2), (0, 3), (1, 3), (2, 3), (3, 3)])


@compiled_sum
def difference_energy(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each plane, ‖∇ values‖² over the pairs of known samples."""
    energy, (rows, columns) = np.zeros(len(values)), values.shape[1:]
    for plane, row in np.ndindex(values.shape[:2]):
        here, mask, total = values[plane, row], known[plane, row], np.float32(0)
        below, mask_below = values[plane, min(row + 1, rows - 1)], known[plane, min(row + 1, rows - 1)]
        for i in range(columns - 1):
            down, across = (below[i] - here[i]) * mask_below[i], (here[i + 1] - here[i]) * mask[i + 1]
            total += (down * down + across * across) * mask[i] * mask[i]
        energy[plane] += total + ((below[-1] - here[-1]) * mask[-1] * mask_below[-1]) ** 2
    return energy


@compiled
def difference_gradient(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """∇ᵀ∇ values over the same pairs."""
    gradient, (rows, columns) = np.empty_like(values), values.shape[1:]
    size = rows * columns
    # Each difference, after as many zeros as lie between its two samples.
    down, across = np.zeros(size + columns, values.dtype), np.zeros(size + 1, values.dtype)
    for index in range(len(values)):
        plane, mask, out = values[index].ravel(), known[index].ravel(), gradient[index].ravel()
        for apart, differences in ((columns, down), (np.intp(1), across)):
            other, other_mask, ends = plane[apart:], mask[apart:], differences[apart:]
            for i in range(size - apart):
                ends[i] = (other[i] - plane[i]) * (mask[i] * other_mask[i]) ** 2
        across[::columns] = 0
        below, beside = down[columns:], across[1:]
        for i in range(size):
            out[i] = down[i] - below[i] + across[i] - beside[i]
    return gradient


@compiled
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """`target[:] = source`, which Numba would compile slowly, and without vectors."""
    ours, theirs = target.reshape(-1), source.ravel()
    for i in range(len(ours)):
        ours[i] = theirs[i]


@compiled
def add_scaled(target: np.ndarray, first: np.ndarray, second: np.ndarray, factor: float) -> None:
    """target ← first + factor × second."""
    out, a, b = target.reshape(-1).view(np.float32), first.ravel().view(np.float32), second.ravel().view(np.float32)
    for i in range(len(out)):
        out[i] = a[i] + np.float32(factor) * b[i]


@compiled
def multiplied(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The product of two arrays of one size, in the shape of the first."""
    return (first.ravel() * second.ravel()).reshape(first.shape)


@compiled
def powers(spectra: np.ndarray) -> np.ndarray:
    """|spectra|²."""
    parts, power = spectra.view(np.float32).ravel(), np.empty(spectra.size, np.float32)
    for i in range(len(power)):
        power[i] = parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1]
    return power.reshape(spectra.shape)


@compiled_sum
def spectral_means(power: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each plane, the mean of weights × power over all frequencies, from those of `rfft2`."""
    means, shares, (rows, columns) = np.empty(len(power)), weights.ravel(), power.shape[1:]
    for plane in range(len(power)):
        values, total = power[plane].ravel(), np.float32(0)
        for i in range(len(values)):
            total += shares[i] * values[i]
        for first in range(0, len(values), columns):  # these two columns have no mirror image
            total -= (shares[first] * values[first] + shares[first + columns - 1] * values[first + columns - 1]) / 2
        means[plane] = total / (rows * (columns - 1))
    return means


@compiled
def weighted_sum(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight × plane, as a stack of one."""
    total = np.zeros(planes[0].size, planes.dtype)
    for index in range(len(planes)):
        plane, weight = planes[index].ravel(), np.float32(weights[index])
        for i in range(len(total)):
            total[i] += weight * plane[i]
    return total.reshape(1, *planes.shape[1:])


@compiled
def correlated(spectra: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight × spectrum × the conjugate of the other, as a stack of one."""
    total = np.zeros(spectra[0].size, spectra.dtype)
    for index in range(len(spectra)):
        ours, theirs, weight = spectra[index].ravel(), others[index].ravel(), np.complex64(weights[index])
        for i in range(len(total)):
            total[i] += weight * ours[i] * theirs[i].conjugate()
    return total.reshape(1, *spectra.shape[1:])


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
def shrink_differences(image: np.ndarray, duals: np.ndarray, variance: np.float32, penalty: np.float32) -> np.ndarray:
    """The pointwise half of an ADMM round on v = ∇x. Updates the scaled `duals`, and returns ∇ᵀ(v − dual).

    With γ at its optimum, the paper's penalty is concave in |∇x|. It is bounded by its tangent at the present x,
    which makes the step a soft threshold. `variance` is a = 1 / mean(‖h‖²/λ); the ADMM `penalty` is in units of L / a.
    """
    result, (rows, columns), two = np.zeros_like(image), image.shape[1:], np.float32(2)
    down, across = np.empty(columns, image.dtype), np.empty(columns, image.dtype)
    for row in range(rows):
        take_differences(image[0], row, down, across)
        dual_down, dual_across = duals[0, row], duals[1, row]
        for i in range(columns):
            square = (down[i] * down[i] + across[i] * across[i]) / two
            threshold = two * variance / penalty / (np.sqrt(square) + np.sqrt(square + two * two * variance))
            a, b = down[i] + dual_down[i], across[i] + dual_across[i]
            removed = min(threshold / np.sqrt((a * a + b * b) / two + np.float32(1e-30)), np.float32(1))
            dual_down[i], dual_across[i] = removed * a, removed * b
            down[i], across[i] = a - two * removed * a, b - two * removed * b
        give_differences(result[0], row, down, across)
    return result


@compiled
def inner_differences(image: np.ndarray, border: int, length: int) -> np.ndarray:
    """∇ image over the square of this `length` that starts at this `border`: (2, length, length)."""
    differences = np.empty((2, length, length), image.dtype)
    for row in range(length):
        here, below = image[border + row, border:], image[(border + row + 1) % len(image), border:]
        down, across = differences[0, row], differences[1, row]
        for i in range(length):
            down[i] = below[i] - here[i]
        for i in range(length):
            across[i] = here[min(i + 1, len(here) - 1)] - here[i]
    return differences


@compiled
def settled_variances(squares: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """The γ with γ · mean_l(c_l γ / (1 + c_l γ)) = x², for the frames' curvatures c = ‖h‖²/λ that are not 0.

    With one c it is the root of a quadratic. Each round takes the one c that acts, at the last γ, as all of them do.
    """
    variances, columns, one, two = np.zeros_like(squares), squares.shape[1], np.float32(1), np.float32(2)
    kept, slopes = np.empty(columns, squares.dtype), np.empty(columns, squares.dtype)
    for row in range(len(squares)):
        square, gamma = squares[row], variances[row]
        for _ in range(2):
            kept[:], slopes[:] = 1e-30, 1e-30
            for curvature in curvatures:
                for i in range(columns if curvature > 0 else 0):
                    share = one / (one + curvature * gamma[i])
                    kept[i] += share
                    slopes[i] += curvature * share
            for i in range(columns):
                gamma[i] = (square[i] + np.sqrt(square[i] * (square[i] + two * two * kept[i] / slopes[i]))) / two
    return variances


@compiled_sum
def posterior_sums(variances: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """For each curvature c, the sum of γ / (1 + c γ)."""
    sums, gamma = np.empty(len(curvatures)), variances.ravel()
    for frame, curvature in enumerate(curvatures):
        total = np.float32(0)
        for i in range(len(gamma)):
            total += gamma[i] / (np.float32(1) + curvature * gamma[i])
        sums[frame] = total
    return sums


@compiled_sum
def prior_cost(squares: np.ndarray, variances: np.ndarray, curvatures: np.ndarray) -> float:
    """The sum of x²/γ + log(1 + c γ) over the pixels and the curvatures c that are not 0."""
    total, square, gamma = 0.0, squares.ravel(), variances.ravel()
    for curvature in curvatures:
        for first in range(0, len(gamma) if curvature > 0 else 0, 32):  # one log serves a run, whose product is finite
            product, ratios, own, theirs = 1.0, np.float32(0), square[first : first + 32], gamma[first : first + 32]
            for i in range(len(own)):
                product *= np.float32(1) + curvature * theirs[i]
                ratios += own[i] / (theirs[i] + np.float32(1e-30))
            total += ratios + np.log(product)
    return total


@compiled
def alignment_moments(slopes: np.ndarray, residuals: np.ndarray, known: np.ndarray, moments: np.ndarray) -> None:
    """Fill in, for square blocks of each frame, the sums aa, ab, bb, ar, br, rr and 1 over the known samples.

    a, b and r are the two slopes and the residual, each less its mean in the block, so that shading does not count.
    """
    sums, total = np.empty((10, residuals.shape[2]), np.float32), np.empty(10, np.float32)
    for frame, down in np.ndindex(moments.shape[:2]):
        sums[:] = 0
        for row in range(down * BLOCK, (down + 1) * BLOCK):
            mask = known[frame, row]
            lines = slopes[0, frame, 0, row], slopes[1, frame, 0, row], residuals[frame, row], mask
            for k in range(len(sums)):
                line, first, second = sums[k], lines[_PRODUCTS[k, 0]], lines[_PRODUCTS[k, 1]]
                for i in range(len(line)):
                    line[i] += mask[i] * first[i] * second[i]
        for across in range(moments.shape[2]):
            for k in range(len(sums)):
                total[k] = 0
                for i in range(across * BLOCK, (across + 1) * BLOCK):
                    total[k] += sums[k, i]
            count, out = total[9], moments[frame, down, across]
            for k in range(6):
                centred = total[k] - total[6 + _PRODUCTS[k, 0]] * total[6 + _PRODUCTS[k, 1]] / max(count, 1)
                out[k] = centred * (count > BLOCK)
            out[6] = count * (count > BLOCK)
