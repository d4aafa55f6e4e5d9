"""Numba kernels of the warp and the sensor. Unsigned indices spare each access the check for a negative one."""

import numpy as np

from ..runtime import compiled

HALF, THREE_QUARTERS, ONE, TWO = np.float32(0.5), np.float32(0.75), np.float32(1), np.float32(2)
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
def gather(images: np.ndarray, positions: np.ndarray, samples: np.ndarray) -> None:
    count, channels, rows, columns = samples.shape
    flat, width, area = images.reshape(-1), np.uint64(images.shape[3]), images.shape[2] * images.shape[3]
    corners, offsets = np.empty(columns, np.uint32), np.empty((2, columns), np.float32)
    for image in range(count):
        for row in range(rows):
            _locate(positions[image, 0, row], positions[image, 1, row], images.shape, corners, offsets)
            for channel in range(channels):
                plane, line = np.uint64((image * channels + channel) * area), samples[image, channel, row]
                for i in range(columns):
                    line[i] = _read(flat, plane + corners[i], width, _spline(offsets[0, i]), _spline(offsets[1, i]))


@compiled
def scatter(images: np.ndarray, positions: np.ndarray, samples: np.ndarray) -> None:
    count, channels, rows, columns = samples.shape
    flat, width, area = images.reshape(-1), np.uint64(images.shape[3]), images.shape[2] * images.shape[3]
    corners, offsets = np.empty(columns, np.uint32), np.empty((2, columns), np.float32)
    for image in range(count):
        for row in range(rows):
            _locate(positions[image, 0, row], positions[image, 1, row], images.shape, corners, offsets)
            for channel in range(channels):
                plane, line = np.uint64((image * channels + channel) * area), samples[image, channel, row]
                for i in range(columns):
                    _add(flat, plane + corners[i], width, _spline(offsets[0, i]), _spline(offsets[1, i]), line[i])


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
