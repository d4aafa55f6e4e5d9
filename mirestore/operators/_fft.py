"""Numba kernels that cut float32 tiles and transform them, or transform them back and add them up, within the cache.

A row of 2 M real numbers is transformed as M complex ones, whose two halves are then told apart. An inverse
transform is a forward one that is read backwards. Where LANES do not divide a length, the last step overlaps.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compilation import compiled, inlined
from .._runtime.lanes import COMPLEX_LANES as LANES
from .._runtime.lanes import conjugate, load, store, transpose
from ._butterflies import Plan, transform


class Layout(NamedTuple):
    """A `Tiling`, with the plans of its tiles' columns and half rows."""

    tops: np.ndarray
    lefts: np.ndarray
    row_windows: np.ndarray
    column_windows: np.ndarray
    down: Plan
    across: Plan


class _Room(NamedTuple):
    band: np.ndarray  # LANES rows of a tile
    pairs: np.ndarray  # the same, as complex numbers
    packed: np.ndarray  # those transposed, and then transformed
    split: np.ndarray  # the spectra of the rows, transposed
    middle: np.ndarray  # those of all rows, in strips of LANES columns
    square: np.ndarray


@compiled
def forward(
    images: np.ndarray, layout: Layout, factors: np.ndarray, which: np.ndarray, spectra: np.ndarray, add: bool
) -> None:
    """Set, or `add` to, the spectra of each image's tiles in turn, times the conjugates of `factors[which]`."""
    room, count = _room(spectra.shape[1], spectra.shape[2] - 1), len(layout.tops) * len(layout.lefts)
    for tile, image in np.ndindex(count, len(images)):  # a tile's factor stays in the cache for all images
        index = image * count + tile
        _transform_rows(images[image], layout, tile, room)
        _transform_columns(room.middle, layout.down, factors, which[index], spectra[index], add)


@compiled
def inverse(spectra: np.ndarray, factors: np.ndarray, which: np.ndarray, layout: Layout, images: np.ndarray) -> None:
    """Set each image to the sum of its tiles, from their spectra times `factors[which]`, if there are any."""
    room, count = _room(spectra.shape[1], spectra.shape[2] - 1), len(layout.tops) * len(layout.lefts)
    for tile, image in np.ndindex(count, len(images)):
        index = image * count + tile
        if tile == 0:
            images[image].reshape(-1)[:] = 0
        _invert_columns(spectra[index], layout.down, factors, which[index], room.middle)
        _invert_rows(room, layout, tile, images[image])


@inlined
def _transform_rows(image: np.ndarray, layout: Layout, tile: int, room: _Room) -> None:
    band, pairs, packed, split, middle, _ = room
    (top, weights, first_row, last_row), (left, window, first, last) = _placement(layout, tile, image)
    rows, half, across = len(weights), len(packed), layout.across
    band[:] = 0
    for base in range(0, len(middle), rows):
        middle[base : base + first_row] = 0
        middle[base + last_row : base + rows] = 0
    for start in range(first_row, last_row, LANES):
        start = min(start, rows - LANES)
        for row in range(start, start + LANES):
            if first_row <= row < last_row:
                source, target, shares = image[top + row, left + first :], band[row - start, first:], window[first:]
                weight = weights[row]
                for i in range(last - first):
                    target[i] = weight * shares[i] * source[i]
            else:
                band[row - start] = 0
        for column in range(0, half, LANES):
            transpose(pairs, 0, min(column, half - LANES), packed, min(column, half - LANES), 0)
        transform(packed, 0, across)
        for k in range(half + 1):
            own, mirror = load(packed, across.places[k], 0), load(packed, across.places[np.uint64(half - k)], 0)
            store(split, k, 0, own * across.halves[k, 0] + conjugate(mirror) * across.halves[k, 1])
        for strip in range(half // LANES + 1):
            transpose(split, min(strip * LANES, half + 1 - LANES), 0, middle, strip * rows + start, 0)


@inlined
def _transform_columns(
    middle: np.ndarray, down: Plan, factors: np.ndarray, index: int, spectrum: np.ndarray, add: bool
) -> None:
    rows, last = len(spectrum), spectrum.shape[1] - LANES
    strips, factor = len(middle) // rows, factors[index] if len(factors) else spectrum
    for strip in range(strips):
        transform(middle, strip * rows, down)
    for k in range(rows):
        place, end = down.places[k], load(spectrum, k, last)  # read before the overlap is written
        for strip in range(strips):
            column, value = min(strip * LANES, last), load(middle, strip * rows + place, 0)
            if len(factors):
                value = value * conjugate(load(factor, k, column))
            if add:
                value = value + (load(spectrum, k, column) if column < last else end)
            store(spectrum, k, column, value)


@inlined
def _invert_columns(spectrum: np.ndarray, down: Plan, factors: np.ndarray, index: int, middle: np.ndarray) -> None:
    rows, last = len(spectrum), spectrum.shape[1] - LANES
    strips, factor = len(middle) // rows, factors[index] if len(factors) else spectrum
    for k in range(rows):
        for strip in range(strips):
            column = min(strip * LANES, last)
            value = load(spectrum, k, column)
            store(middle, strip * rows + k, 0, value * load(factor, k, column) if len(factors) else value)
    for strip in range(strips):
        transform(middle, strip * rows, down)


@inlined
def _invert_rows(room: _Room, layout: Layout, tile: int, image: np.ndarray) -> None:
    band, pairs, packed, split, middle, square = room
    (top, weights, first_row, last_row), (left, window, first, last) = _placement(layout, tile, image)
    rows, half, across = len(weights), len(packed), layout.across
    for start in range(first_row, last_row, LANES):
        for strip in range(half // LANES + 1):
            for lane in range(LANES):
                place = layout.down.places[np.uint64(max(0, rows - start - lane))]
                store(square, lane, 0, load(middle, strip * rows + place, 0))
            transpose(square, 0, 0, split, min(strip * LANES, half + 1 - LANES), 0)
        for k in range(half):
            own, mirror = load(split, k, 0), conjugate(load(split, half - k, 0))
            value = own * across.halves[k, 0].conjugate() + mirror * across.halves[k, 1].conjugate()
            store(packed, half - k if k else 0, 0, value)
        transform(packed, 0, across)
        for column in range(first // 2, (last + 1) // 2, LANES):
            column = min(column, half - LANES)
            for lane in range(LANES):
                store(square, lane, 0, load(packed, across.places[np.uint64(column + lane)], 0))
            transpose(square, 0, 0, pairs, 0, column)
        for row in range(start, min(start + LANES, last_row)):
            source, target, shares = band[row - start, first:], image[top + row, left + first :], window[first:]
            weight = weights[row] / np.float32(rows * half)
            for i in range(last - first):
                target[i] += weight * shares[i] * source[i]


@inlined
def _placement(layout: Layout, tile: int, image: np.ndarray) -> tuple:
    """Down and across: where a tile starts in the image, its window, and the ends of that window's `_open_span`."""
    cell_row, cell_column = divmod(tile, len(layout.lefts))
    top, weights = layout.tops[cell_row], layout.row_windows[cell_row]
    left, window = layout.lefts[cell_column], layout.column_windows[cell_column]
    first_row, last_row = _open_span(weights, top, len(image))
    first, last = _open_span(window, left, image.shape[1])
    return (top, weights, first_row, last_row), (left, window, first, last)


@inlined
def _open_span(window: np.ndarray, start: int, length: int) -> tuple[int, int]:
    """The part of a window that is not 0, and lies within an image of `length` if it begins at `start`."""
    first, last = max(0, -start), min(len(window), length - start)
    while first < last and window[first] == 0:
        first += 1
    while first < last and window[last - 1] == 0:
        last -= 1
    return (first, last) if first < last else (0, 0)


@compiled
def _room(rows: int, half: int) -> _Room:
    pairs = _lines(half).reshape(LANES, half)
    middle = _lines((half // LANES + 1) * rows)
    return _Room(pairs.view(np.float32), pairs, _lines(half), _lines(half + 1), middle, _lines(LANES))


@compiled
def _lines(count: int) -> np.ndarray:
    """Room for (count, LANES) numbers, with each row on a cache line of its own."""
    room = np.empty((count + 1) * LANES, np.complex64)
    first = -np.int64(room.ctypes.data) // room.itemsize % LANES
    return room[first : first + count * LANES].reshape(count, LANES)
