"""Numba kernels of the sliding-DCT prior. A run of blocks is held side by side, one in each SIMD lane."""

import numpy as np

from ..runtime import compiled

SIDE, AREA, LANES = 8, 64, 32
DCT = (np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE) / 2).astype(np.float32)
DCT[0] /= np.sqrt(2)
INVERSE_DCT = DCT.T.copy()
TAPER = np.outer(*[np.kaiser(SIDE, 2.0)] * 2).astype(np.float32).ravel()  # hides the blocks' edges
ONE, HALF, QUARTER, TINY = np.float32(1), np.float32(0.5), np.float32(0.25), np.float32(1e-25)


@compiled
def _transform(blocks: np.ndarray, scratch: np.ndarray, matrix: np.ndarray) -> None:
    """matrix · block · matrixᵀ for (AREA, LANES) blocks, in place: twice down the columns, each time transposing."""
    for source, target in ((blocks, scratch), (scratch, blocks)):
        flat = source.reshape(-1)
        for k in range(SIDE):
            m = matrix[k]
            m0, m1, m2, m3, m4, m5, m6, m7 = m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7]
            for column in range(SIDE):
                out, base = target[column * SIDE + k], flat[column * LANES :]
                for lane in range(len(out)):
                    out[lane] = (
                        m0 * base[lane]
                        + m1 * base[lane + SIDE * LANES]
                        + m2 * base[lane + 2 * SIDE * LANES]
                        + m3 * base[lane + 3 * SIDE * LANES]
                        + m4 * base[lane + 4 * SIDE * LANES]
                        + m5 * base[lane + 5 * SIDE * LANES]
                        + m6 * base[lane + 6 * SIDE * LANES]
                        + m7 * base[lane + 7 * SIDE * LANES]
                    )


@compiled
def _shrink(blocks: np.ndarray, energy: np.ndarray, noise: np.ndarray, factors: np.ndarray, kept: np.ndarray) -> None:
    """Scale each coefficient but the mean by how far it and its four neighbours stand above the noise."""
    for k in range(1, AREA):
        for lane in range(len(noise)):
            energy[k, lane] = blocks[k, lane] * blocks[k, lane]
    for lane in range(len(noise)):
        energy[0, lane] = energy[1, lane] + energy[SIDE, lane]
    for k in range(1, AREA):
        row, column = divmod(k, SIDE)
        up, down = energy[k - SIDE if row else k + SIDE], energy[k + SIDE if row < SIDE - 1 else k - SIDE]
        left, right = energy[k - 1 if column else k + 1], energy[k + 1 if column < SIDE - 1 else k - 1]
        for lane in range(len(noise)):
            signal = HALF * (energy[k, lane] + QUARTER * (up[lane] + down[lane] + left[lane] + right[lane]))
            ratio = factors[k] * noise[lane] / (signal + TINY + np.float32(1e-6) * noise[lane])
            gain = ONE / (ONE + ratio * (ratio + QUARTER))  # between Wiener's gain and a hard threshold
            blocks[k, lane] *= gain
            kept[lane] += gain * gain


@compiled
def shrink_blocks(
    image: np.ndarray, noise: np.ndarray, factors: np.ndarray, tops: np.ndarray, lefts: np.ndarray
) -> np.ndarray:
    """Shrink the blocks with these corners and average them, trusting most those that kept least.

    The noise variance of a coefficient is `noise` at the block's middle times its (channels, AREA) `factors`.
    """
    channels, width, area = len(image), np.uint64(image.shape[2]), np.uint64(noise.size)
    total, weights = np.zeros_like(image), np.zeros(noise.shape, np.float32)
    source, target, shares = image.reshape(-1), total.reshape(-1), weights.reshape(-1)
    blocks, scratch = np.zeros((channels, AREA, LANES), np.float32), np.empty((AREA, LANES), np.float32)
    levels, kept = np.ones(LANES, np.float32), np.empty(LANES, np.float32)
    corners = np.zeros(LANES, np.uint64)
    for first in range(0, len(tops), LANES):
        lanes = min(LANES, len(tops) - first)
        for lane in range(lanes):
            corners[lane] = tops[first + lane] * image.shape[2] + lefts[first + lane]
            levels[lane] = noise[tops[first + lane] + SIDE // 2, lefts[first + lane] + SIDE // 2]
        kept[:] = 1
        for channel in range(channels):
            plane = blocks[channel]
            for lane in range(lanes):
                for row in range(SIDE):
                    at = np.uint64(channel) * area + corners[lane] + np.uint64(row) * width
                    for column in range(SIDE):
                        plane[row * SIDE + column, lane] = source[at + np.uint64(column)]
            _transform(plane, scratch, DCT)
            _shrink(plane, scratch, levels, factors[channel], kept)
            _transform(plane, scratch, INVERSE_DCT)
        for lane in range(lanes):
            trust = ONE / (kept[lane] * kept[lane])
            for row in range(SIDE):
                at = corners[lane] + np.uint64(row) * width
                for column in range(SIDE):
                    shares[at + np.uint64(column)] += trust * TAPER[row * SIDE + column]
                for channel in range(channels):
                    for column in range(SIDE):
                        k = row * SIDE + column
                        target[at + np.uint64(column)] += trust * TAPER[k] * blocks[channel, k, lane]
                    at += area
    return total / weights


@compiled
def mix_channels(matrix: np.ndarray, image: np.ndarray) -> np.ndarray:
    """matrix · image along the channels. BLAS would start threads of its own."""
    mixed = np.zeros_like(image)
    for row in range(image.shape[1]):
        for a, b in np.ndindex(matrix.shape):
            source, target, factor = image[b, row], mixed[a, row], matrix[a, b]
            for i in range(len(target)):
                target[i] += factor * source[i]
    return mixed
