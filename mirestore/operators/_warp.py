"""Numba kernels of the warp and the sensor. Unsigned indices spare each access the check for a negative one."""

from typing import Any

import numpy as np

from .._runtime.compilation import compiled, inlined
from .._runtime.lanes import REAL_LANES, Lanes, delayed, leading, load, run_length, store

HALF, THREE_QUARTERS, ONE, TWO = np.float32(0.5), np.float32(0.75), np.float32(1), np.float32(2)
SHORTEST_RUN = 2
NEXT, AFTER_NEXT = np.uint64(1), np.uint64(2)


@compiled
def project_grid(homographies: np.ndarray, positions: np.ndarray) -> None:
    for grid in range(len(homographies)):
        (a, b, c), (d, e, f), (g, h, i) = homographies[grid, 0], homographies[grid, 1], homographies[grid, 2]
        for row in range(positions.shape[2]):
            for column in range(positions.shape[3]):
                depth = 1 / (g * row + h * column + i)
                positions[grid, 0, row, column] = (a * row + b * column + c) * depth
                positions[grid, 1, row, column] = (d * row + e * column + f) * depth


@inlined
def _locate(rows: np.ndarray, columns: np.ndarray, shape: tuple, shifts: np.ndarray, offsets: np.ndarray) -> None:
    """For each sample of a line: the flat index of its first tap less its own, and its offset from the middle tap."""
    bottom, right, width = np.float32(shape[-2] - 1.51), np.float32(shape[-1] - 1.51), np.int32(shape[-1])
    for i in range(len(rows)):
        row, column = min(max(rows[i], HALF), bottom), min(max(columns[i], HALF), right)
        top, left = np.int32(row - HALF), np.int32(column - HALF)
        shifts[0, i] = top * width + left - np.int32(i)
        offsets[0, i], offsets[1, i] = row - np.float32(top) - ONE, column - np.float32(left) - ONE


@inlined
def _spline(t: Any) -> tuple:
    """The three weights for an offset, or for lanes of offsets."""
    return (t - HALF) * (t - HALF) * HALF, t * t * -ONE + THREE_QUARTERS, (t + HALF) * (t + HALF) * HALF


@inlined
def _spline_slope(t: np.float32) -> tuple:
    return t - HALF, -TWO * t, t + HALF


@inlined
def _read(flat: np.ndarray, at: np.uint64, width: np.uint64, down: tuple, across: tuple) -> float:
    a, b, c = across
    middle, low = at + width, at + width + width
    return (
        down[0] * (a * flat[at] + b * flat[at + NEXT] + c * flat[at + AFTER_NEXT])
        + down[1] * (a * flat[middle] + b * flat[middle + NEXT] + c * flat[middle + AFTER_NEXT])
        + down[2] * (a * flat[low] + b * flat[low + NEXT] + c * flat[low + AFTER_NEXT])
    )


@inlined
def _add(flat: np.ndarray, at: np.uint64, width: np.uint64, down: tuple, across: tuple, value: float) -> None:
    for weight in down:
        flat[at] += value * weight * across[0]
        flat[at + NEXT] += value * weight * across[1]
        flat[at + AFTER_NEXT] += value * weight * across[2]
        at += width


@inlined
def _read_run(planes: np.ndarray, channel: int, at: int, width: int, down: tuple, across: tuple) -> Lanes:
    return (
        _read_row(planes, channel, at, across) * down[0]
        + _read_row(planes, channel, at + width, across) * down[1]
        + _read_row(planes, channel, at + 2 * width, across) * down[2]
    )


@inlined
def _read_row(planes: np.ndarray, channel: int, at: int, across: tuple) -> Lanes:
    a, b, c = across
    return load(planes, channel, at) * a + load(planes, channel, at + 1) * b + load(planes, channel, at + 2) * c


@inlined
def _add_run(planes: np.ndarray, channel: int, at: int, width: int, down: tuple, across: tuple, values: Lanes) -> None:
    for weight in down:
        share = values * weight
        spread = share * across[0] + delayed(share * across[1] + delayed(share * across[2]))
        store(planes, channel, at, load(planes, channel, at) + spread)
        at += width


@compiled
def transfer(
    images: np.ndarray, positions: np.ndarray, colours: np.ndarray, samples: np.ndarray, gain: float, gather: bool
) -> None:
    """Read the samples from the images, or add them to the images; either way times `gain`.

    If there are `colours`, each sample sees that one channel. Under a slight roll, runs of samples lie on consecutive
    pixels. Those take plain vector loads and stores.
    """
    (count, channels, height, width), (rows, columns), mosaic = images.shape, samples.shape[2:], len(colours) > 0
    area, factor, longest = height * width, images.dtype.type(gain), REAL_LANES if gather else REAL_LANES - 2
    # A line of samples is worked on in buffers that lanes may overrun.
    shifts = np.full((1, columns + REAL_LANES), np.iinfo(np.int32).min, np.int32)
    offsets = np.zeros((2, columns + REAL_LANES), np.float32)
    line = np.zeros((channels, columns + REAL_LANES), samples.dtype)
    for image in range(count):
        planes, flat = images[image].reshape(channels, area), images[image].reshape(-1)
        for row in range(rows):
            _locate(positions[image, 0, row], positions[image, 1, row], images.shape, shifts, offsets)
            first, last = _span(colours[row]) if mosaic else (0, channels)
            for channel in range(first, first if gather else last):
                _spread_line(samples[image], row, colours, channel, factor, line[channel])
            start = 0
            while start < columns:
                length, corner = min(run_length(shifts, 0, start), longest), shifts[0, np.uint64(start)] + start
                if length >= SHORTEST_RUN and corner + 2 * width + 2 + REAL_LANES <= area:
                    down, across = _spline(load(offsets, 0, start)), _spline(load(offsets, 1, start))
                    for channel in range(first, last):
                        if gather:
                            store(line, channel, start, _read_run(planes, channel, corner, width, down, across))
                        else:
                            values = leading(load(line, channel, start), length, 0)
                            _add_run(planes, channel, corner, width, down, across, values)
                else:
                    length = min(REAL_LANES if length == 1 else length, columns - start)
                    for i in range(np.uint64(start), np.uint64(start + length)):
                        below, beside = _spline(offsets[0, i]), _spline(offsets[1, i])
                        own = np.int64(colours[row, i]) if mosaic else 0
                        for channel in range(own, own + 1 if mosaic else channels):
                            at = np.uint64(channel * area + shifts[0, i] + np.int64(i))
                            if gather:
                                line[channel, i] = _read(flat, at, np.uint64(width), below, beside)
                            else:
                                _add(flat, at, np.uint64(width), below, beside, line[channel, i])
                start += length
            for channel in range(first, last if gather else first):
                _collect_line(samples[image], row, colours, channel, factor, line[channel])


@inlined
def _span(colours: np.ndarray) -> tuple:
    """The range of channels in a row of a mosaic."""
    low = high = colours[0]
    for i in range(len(colours)):
        low, high = min(low, colours[i]), max(high, colours[i])
    return np.int64(low), np.int64(high) + 1


@inlined
def _spread_line(
    samples: np.ndarray, row: int, colours: np.ndarray, channel: int, gain: float, line: np.ndarray
) -> None:
    if len(colours):
        for i in range(samples.shape[2]):
            line[i] = gain * samples[0, row, i] * np.float32(colours[row, i] == channel)
    else:
        for i in range(samples.shape[2]):
            line[i] = gain * samples[channel, row, i]


@inlined
def _collect_line(
    samples: np.ndarray, row: int, colours: np.ndarray, channel: int, gain: float, line: np.ndarray
) -> None:
    if len(colours):
        for i in range(samples.shape[2]):
            samples[0, row, i] = gain * line[i] if colours[row, i] == channel else samples[0, row, i]
    else:
        for i in range(samples.shape[2]):
            samples[channel, row, i] = gain * line[i]


@compiled
def gather_slopes(images: np.ndarray, positions: np.ndarray, slopes: np.ndarray) -> None:
    _, count, channels, rows, columns = slopes.shape
    flat, width, area = images.reshape(-1), np.uint64(images.shape[3]), images.shape[2] * images.shape[3]
    shifts, offsets = np.empty((1, columns), np.int32), np.empty((2, columns), np.float32)
    for image in range(count):
        for row in range(rows):
            _locate(positions[image, 0, row], positions[image, 1, row], images.shape, shifts, offsets)
            for channel in range(channels):
                plane = (image * channels + channel) * area
                for i in range(columns):
                    at, down, across = np.uint64(plane + shifts[0, i] + i), offsets[0, i], offsets[1, i]
                    slopes[0, image, channel, row, i] = _read(flat, at, width, _spline_slope(down), _spline(across))
                    slopes[1, image, channel, row, i] = _read(flat, at, width, _spline(down), _spline_slope(across))
