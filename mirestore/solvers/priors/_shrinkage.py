"""Numba kernels of the sliding-DCT prior.

An image is first sorted by each pixel's place in a grid of PERIOD × PERIOD cells. The blocks that start at one place
then lie side by side in memory, and each takes one lane of a vector.
"""

import numpy as np

from ..._runtime.compilation import compiled, inlined
from ..._runtime.lanes import REAL_LANES as LANES
from ..._runtime.lanes import Lanes, load, store, transpose

SIDE, AREA, PERIOD = 8, 64, LANES
DCT = (np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE) / 2).astype(np.float32)
DCT[0] /= np.sqrt(2)
TAPER = np.outer(*[np.kaiser(SIDE, 2.0)] * 2).astype(np.float32).ravel()  # hides the blocks' edges
OWN_SHARE = 0.35  # of a coefficient's expected energy; the rest is that of its four neighbours
GREY_SHARE = 0.015  # of the grey's energy, which the other colours count as their own
TINY = 1e-12


@inlined
def _four(blocks: np.ndarray, at: int, step: int) -> tuple:
    first, third = load(blocks, at, 0), load(blocks, at + 2 * step, 0)
    return first, load(blocks, at + step, 0), third, load(blocks, at + 3 * step, 0)


@inlined
def _dot(values: tuple, row: int, column: int, down: int, across: int) -> Lanes:
    """Four lanes times four entries of DCT, from [row, column] on in steps of (down, across)."""
    a, b, c, d = values
    return (
        a * DCT[row, column]
        + b * DCT[row + down, column + across]
        + c * DCT[row + 2 * down, column + 2 * across]
        + d * DCT[row + 3 * down, column + 3 * across]
    )


@inlined
def _analyse(blocks: np.ndarray, at: int, step: int) -> None:
    """The DCT of one row or column of each block, in place. Even terms see only its symmetric part."""
    (a, b, c, d), (e, f, g, h) = _four(blocks, at, step), _four(blocks, at + 4 * step, step)
    symmetric, opposed = (a + h, b + g, c + f, d + e), (a - h, b - g, c - f, d - e)
    for k in range(0, SIDE, 2):
        store(blocks, at + k * step, 0, _dot(symmetric, k, 0, 0, 1))
        store(blocks, at + (k + 1) * step, 0, _dot(opposed, k + 1, 0, 0, 1))


@inlined
def _synthesise(blocks: np.ndarray, at: int, step: int) -> None:
    """The inverse of `_analyse`."""
    even, odd = _four(blocks, at, 2 * step), _four(blocks, at + step, 2 * step)
    for i in range(SIDE // 2):
        symmetric, opposed = _dot(even, 0, i, 2, 0), _dot(odd, 1, i, 2, 0)
        store(blocks, at + i * step, 0, symmetric + opposed)
        store(blocks, at + (SIDE - 1 - i) * step, 0, symmetric - opposed)


@inlined
def _shrink(
    blocks: np.ndarray, first: int, energy: np.ndarray, precision: Lanes, factors: np.ndarray, kept: Lanes
) -> Lanes:
    """Scale each coefficient but the mean by how far it and its four neighbours stand above the noise.

    Colours have their edges where the grey has, so they count a little of its energy, which the first channel leaves
    in the second half of `energy`. Returns `kept` plus the sum of the squared gains.
    """
    for line in range(SIDE):
        _analyse(blocks, first + SIDE * line, 1)
    for line in range(SIDE):
        _analyse(blocks, first + line, SIDE)
    for k in range(1, AREA):
        store(energy, k, 0, load(blocks, first + k, 0) * load(blocks, first + k, 0) * precision * factors[k])
    store(energy, 0, 0, load(energy, 1, 0) + load(energy, SIDE, 0))
    for k in range(1, AREA):
        row, column = k // SIDE, k % SIDE
        up = load(energy, k - SIDE if row else k + SIDE, 0)
        down = load(energy, k + SIDE if row < SIDE - 1 else k - SIDE, 0)
        left = load(energy, k - 1 if column else k + 1, 0)
        right = load(energy, k + 1 if column < SIDE - 1 else k - 1, 0)
        ratio = load(energy, k, 0) * OWN_SHARE + (up + down + left + right) * ((1 - OWN_SHARE) / 4) + 1e-6
        if first:
            ratio = ratio + load(energy, AREA + k, 0) * GREY_SHARE
        else:
            store(energy, AREA + k, 0, ratio)
        gain = ratio * ratio / (ratio * ratio + 1)  # between Wiener's gain and a hard threshold
        store(blocks, first + k, 0, load(blocks, first + k, 0) * gain)
        kept = kept + gain * gain
    for line in range(SIDE):
        _synthesise(blocks, first + line, SIDE)
    for line in range(SIDE):
        _synthesise(blocks, first + SIDE * line, 1)
    return kept


@compiled
def _by_place(image: np.ndarray, down: int, across: int) -> np.ndarray:
    """(channels × places, cells), with edges repeated to fill `down` × `across` cells, and room to overrun."""
    channels, rows, columns = image.shape
    places = np.empty((channels * PERIOD**2, ((down + 1) * across + 2 * LANES) | 1), np.float32)
    line = np.ones((across + LANES, PERIOD), np.float32)
    for channel, row in np.ndindex(channels, down * PERIOD):
        source, flat = image[channel, min(max(row - SIDE // 2, 0), rows - 1)], line.reshape(-1)
        for i in range(columns):
            flat[i] = source[i]
        flat[columns : across * PERIOD] = source[-1]
        for cell in range(0, across, LANES):
            transpose(line, cell, 0, places, (channel * PERIOD + row % PERIOD) * PERIOD, row // PERIOD * across + cell)
    for place in range(len(places)):  # the last blocks reach this far
        places[place, down * across :] = image[place // PERIOD**2, -1, -1]
    return places


@compiled
def shrink_blocks(image: np.ndarray, noise: np.ndarray, factors: np.ndarray, corners: np.ndarray) -> None:
    """Replace an image by the mean of its shrunk blocks, trusting most those that kept least.

    Blocks start at the (n, 2) `corners` in every cell, and wrap around from the right edge to the left. The noise
    variance of a coefficient is `noise` at the block's middle over its (channels, AREA) `factors`.
    """
    channels, rows, columns = image.shape
    down, across = -(-(rows + 3 * SIDE // 2) // PERIOD), -(-columns // PERIOD)
    source, levels = _by_place(image, down, across), _by_place(noise.reshape(1, rows, columns), down, across)
    total, weights = np.zeros_like(source), np.zeros_like(levels)
    blocks, energy = np.empty((channels * AREA, LANES), np.float32), np.empty((2 * AREA, LANES), np.float32)
    places, cells = np.empty((len(corners), AREA), np.intp), np.empty((len(corners), AREA), np.intp)
    for index, k in np.ndindex(places.shape):
        row, column = corners[index, 0] + k // SIDE, corners[index, 1] + k % SIDE
        places[index, k] = row % PERIOD * PERIOD + column % PERIOD
        cells[index, k] = row // PERIOD * across + column // PERIOD
    for first in range(0, down * across, LANES):
        for index in range(len(corners)):
            place, cell, middle = places[index], cells[index], AREA // 2 + SIDE // 2
            level = load(levels, place[middle], first + cell[middle])
            one = kept = level * 0 + 1
            precision = one / (level + TINY)
            for channel in range(channels):
                for k in range(AREA):
                    store(blocks, channel * AREA + k, 0, load(source, channel * PERIOD**2 + place[k], first + cell[k]))
                kept = _shrink(blocks, channel * AREA, energy, precision, factors[channel], kept)
            trust = one / (kept * kept)
            for k in range(AREA):
                share, at = trust * TAPER[k], first + cell[k]
                store(weights, place[k], at, load(weights, place[k], at) + share)
                for channel in range(channels):
                    plane = channel * PERIOD**2 + place[k]
                    store(total, plane, at, load(total, plane, at) + share * load(blocks, channel * AREA + k, 0))
    _average(total, weights, image, across)


@compiled
def _average(total: np.ndarray, weights: np.ndarray, image: np.ndarray, across: int) -> None:
    """total / weights, back in the order of the image. A pixel that no block met stays as it is."""
    channels, rows, columns = image.shape
    sums, shares = np.empty((across + LANES, PERIOD), np.float32), np.empty((across + LANES, PERIOD), np.float32)
    weighted, weight = sums.reshape(-1), shares.reshape(-1)
    for row in range(rows):
        first, place = (row + SIDE // 2) // PERIOD * across, (row + SIDE // 2) % PERIOD * PERIOD
        for cell in range(0, across, LANES):
            transpose(weights, place, first + cell, shares, cell, 0)
        for channel in range(channels):
            for cell in range(0, across, LANES):
                transpose(total, channel * PERIOD**2 + place, first + cell, sums, cell, 0)
            line = image[channel, row]
            for i in range(columns):
                line[i] = (weighted[i] + np.float32(TINY) * line[i]) / (weight[i] + np.float32(TINY))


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
