"""Numba kernels of the warp and the sensor. Unsigned indices spare each access the check for a negative one."""

import numpy as np

from ..runtime import compiled

HALF, THREE_QUARTERS, ONE, TWO = np.float32(0.5), np.float32(0.75), np.float32(1), np.float32(2)
SPLINE_POLYNOMIALS = np.array([[0.125, -0.5, 0.5], [0.75, 0, -1], [0.125, 0.5, 0.5]], np.float32)  # of `_spline`
SHORTEST_RUN = 40
NEXT, AFTER_NEXT = np.uint64(1), np.uint64(2)


@compiled
def project_grid(homography: np.ndarray, positions: np.ndarray) -> None:
    (a, b, c), (d, e, f), (g, h, i) = homography[0], homography[1], homography[2]
    for row in range(positions.shape[1]):
        for column in range(positions.shape[2]):
            depth = 1 / (g * row + h * column + i)
            positions[0, row, column] = (a * row + b * column + c) * depth
            positions[1, row, column] = (d * row + e * column + f) * depth


@compiled
def _locate(rows: np.ndarray, columns: np.ndarray, shape: tuple, corners: np.ndarray, offsets: np.ndarray) -> None:
    """For a line of samples, the flat index of each one's first tap, and its offset from the middle tap."""
    bottom, right, width = np.float32(shape[-2] - 1.51), np.float32(shape[-1] - 1.51), np.int32(shape[-1])
    for i in range(len(rows)):
        row, column = min(max(rows[i], HALF), bottom), min(max(columns[i], HALF), right)
        top, left = np.int32(row - HALF), np.int32(column - HALF)
        corners[i] = top * width + left
        offsets[0, i], offsets[1, i] = row - np.float32(top) - ONE, column - np.float32(left) - ONE


@compiled
def _spline(t: np.float32) -> tuple:
    return HALF * (HALF - t) * (HALF - t), THREE_QUARTERS - t * t, HALF * (HALF + t) * (HALF + t)


@compiled
def _spline_slope(t: np.float32) -> tuple:
    return t - HALF, -TWO * t, t + HALF


@compiled
def _read(flat: np.ndarray, at: np.uint64, width: np.uint64, down: tuple, across: tuple) -> float:
    a, b, c = across
    middle, low = at + width, at + width + width
    return (
        down[0] * (a * flat[at] + b * flat[at + NEXT] + c * flat[at + AFTER_NEXT])
        + down[1] * (a * flat[middle] + b * flat[middle + NEXT] + c * flat[middle + AFTER_NEXT])
        + down[2] * (a * flat[low] + b * flat[low + NEXT] + c * flat[low + AFTER_NEXT])
    )


@compiled
def _add(flat: np.ndarray, at: np.uint64, width: np.uint64, down: tuple, across: tuple, value: float) -> None:
    for weight in down:
        flat[at] += value * weight * across[0]
        flat[at + NEXT] += value * weight * across[1]
        flat[at + AFTER_NEXT] += value * weight * across[2]
        at += width


@compiled
def _read_run(flat: np.ndarray, width: np.uint64, down: np.ndarray, across: np.ndarray, line: np.ndarray) -> None:
    for i in range(len(line)):
        line[i] = _read(flat, np.uint64(i), width, _spline(down[i]), _spline(across[i]))


@compiled
def _add_run(flat: np.ndarray, width: np.uint64, down: np.ndarray, across: np.ndarray, line: np.ndarray) -> None:
    """One pass for each column of taps, so that no pass adds to a pixel twice."""
    for tap in range(3):
        upper, middle, lower = flat[tap:], flat[tap + np.int64(width) :], flat[tap + 2 * np.int64(width) :]
        level, slope, bend = SPLINE_POLYNOMIALS[tap, 0], SPLINE_POLYNOMIALS[tap, 1], SPLINE_POLYNOMIALS[tap, 2]
        for i in range(len(line)):
            value = line[i] * (level + across[i] * (slope + bend * across[i]))
            a, b, c = _spline(down[i])
            upper[i] += a * value
            middle[i] += b * value
            lower[i] += c * value


@compiled
def transfer(images: np.ndarray, positions: np.ndarray, samples: np.ndarray, gather: bool) -> None:
    """Read the samples from the images, or add them to the images.

    Under a slight roll, long runs of samples lie on consecutive pixels. Those take plain vector loads and stores.
    """
    count, channels, rows, columns = samples.shape
    flat, width, area = images.reshape(-1), np.uint64(images.shape[3]), np.uint64(images.shape[2] * images.shape[3])
    values, sample_area = samples.reshape(-1), np.uint64(rows * columns)
    corners, offsets = np.empty(columns, np.uint32), np.empty((2, columns), np.float32)
    for image, row in np.ndindex(count, rows):
        _locate(positions[image, 0, row], positions[image, 1, row], images.shape, corners, offsets)
        plane, line = np.uint64(image * channels) * area, np.uint64((image * channels * rows + row) * columns)
        start = 0
        for end in range(1, columns + 1):
            if end < columns and corners[end] == corners[end - 1] + 1:
                continue
            if end - start >= SHORTEST_RUN:
                for channel in range(channels):
                    pixels = flat[np.int64(plane) + channel * np.int64(area) + corners[start] :]
                    run = offsets[0, start:end], offsets[1, start:end], samples[image, channel, row, start:end]
                    if gather:
                        _read_run(pixels, width, *run)
                    else:
                        _add_run(pixels, width, *run)
                start = end
            for i in range(np.uint64(start), np.uint64(end)):
                down, across = _spline(offsets[0, i]), _spline(offsets[1, i])
                at, sample = plane + corners[i], line + np.uint64(i)
                for _ in range(channels):
                    if gather:
                        values[sample] = _read(flat, at, width, down, across)
                    else:
                        _add(flat, at, width, down, across, values[sample])
                    at, sample = at + area, sample + sample_area
            start = end


@compiled
def gather_slopes(images: np.ndarray, positions: np.ndarray, slopes: np.ndarray) -> None:
    _, count, channels, rows, columns = slopes.shape
    flat, width, area = images.reshape(-1), np.uint64(images.shape[3]), images.shape[2] * images.shape[3]
    corners, offsets = np.empty(columns, np.uint32), np.empty((2, columns), np.float32)
    for image in range(count):
        for row in range(rows):
            _locate(positions[image, 0, row], positions[image, 1, row], images.shape, corners, offsets)
            for channel in range(channels):
                plane = np.uint64((image * channels + channel) * area)
                for i in range(columns):
                    at, down, across = plane + corners[i], offsets[0, i], offsets[1, i]
                    slopes[0, image, channel, row, i] = _read(flat, at, width, _spline_slope(down), _spline(across))
                    slopes[1, image, channel, row, i] = _read(flat, at, width, _spline(down), _spline_slope(across))
