"""Many dark or flat frames as one: robustly, on the pixels of the frames that they correct, and in little memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from mirestore._input.mosaic import shift_pattern, tile_pattern
from mirestore.burst import Burst
from mirestore.errors import InputError
from mirestore.io.development import by_bands
from mirestore.io.frame import orient, orient_pattern, undone
from mirestore.model.response import srgb_to_linear

GROUP = 12  # frames that are held at a time
LEVEL_TOLERANCE = 1.25  # a camera measures its levels anew for each shot; ranges further apart are of different depths
MOST_CLIPPED = 0.05  # of a flat

# A frame's light for a slice of its rows. Frames are held in their own type, and converted a band at a time.
Rows = Callable[[slice], np.ndarray]


class Series(NamedTuple):
    """Bursts of one frame each, decoded as they are asked for, and how many there are."""

    frames: Iterable[Burst]
    length: int


@dataclass(frozen=True)
class Sensor:
    """What the frames that are to be corrected say of their camera's counts."""

    lights: Burst

    @property
    def zero(self) -> float:
        """The count of no light. A signed type's black level lies far below it."""
        return max(0.0, self.lights.levels[0])

    @property
    def span(self) -> float:
        return self.lights.levels[1] - self.zero

    @property
    def is_curved(self) -> bool:
        """Whether counts follow sRGB's curve. Frames that come with darks and flats are otherwise an instrument's."""
        lights = self.lights
        for_screens = "icc_profile" in lights.metadata[0] or (lights.stored_type == np.uint8 and lights.channels == 3)
        return lights.encoding == "srgb" or (lights.encoding is None and for_screens)

    def light(self, counts: np.ndarray, zero: float | None = None) -> np.ndarray:
        """Linear light as float32, with white at 1."""
        unit = np.subtract(counts, self.zero if zero is None else zero, dtype=np.float32) / np.float32(self.span)
        return srgb_to_linear(unit) if self.is_curved else unit


def master_dark(darks: Series, sensor: Sensor) -> np.ndarray:
    """The light that the sensor reports in the dark, over the whole of the darks; NaN where they cannot tell."""
    return _combined((_unclipped(single, sensor, "dark") for single in darks.frames), darks.length)


def master_flat(flats: Series, sensor: Sensor, dark: np.ndarray | None) -> np.ndarray:
    """Each sample's sensitivity, with a mean of 1 in each colour, so that the lamp's colour does not matter."""

    def normalised(single: Burst) -> tuple[Rows, tuple[int, ...]]:
        light, shape = _unclipped(single, sensor, "flat")
        if dark is not None and dark.shape != shape:
            raise InputError(f"the flat {single.names[0]} has size {shape[:2]}, but the dark has size {dark.shape[:2]}")

        def above_dark(rows: slice) -> np.ndarray:
            return light(rows) if dark is None else light(rows) - dark[rows]

        # Each by itself, since the twilight fades from one to the next.
        means = _colour_means(above_dark(slice(None)), sensor.lights, single.names[0])
        period, lines = tile_pattern(means, (len(means), shape[1])), np.arange(shape[0]) % len(means)
        return lambda rows: above_dark(rows) / period[lines[rows]], shape

    flat = _combined(map(normalised, flats.frames), flats.length)
    return flat / tile_pattern(_colour_means(flat, sensor.lights, "made of them all"), flat.shape)


def part_for(master: np.ndarray, lights: Burst) -> np.ndarray:
    """The rectangle of a master that cropped frames show."""
    top, left = _start_of(lights, master.shape)
    return master[top : top + lights.size[0], left : left + lights.size[1]]


def _start_of(lights: Burst, shape: tuple[int, ...]) -> tuple[int, int]:
    return (0, 0) if shape[:2] == lights.size else lights.metadata[0].get("origin", (0, 0))


def _pattern_over(lights: Burst, shape: tuple[int, ...]) -> np.ndarray | None:
    top, left = _start_of(lights, shape)
    return None if lights.cfa is None else shift_pattern(lights.cfa, -top, -left)


def _unclipped(single: Burst, sensor: Sensor, role: str) -> tuple[Rows, tuple[int, ...]]:
    """A dark or a flat as light, turned as the frames are, with NaN where it is masked or clipped; and its shape."""
    counts, valid, pattern, facts = single[0], single.valid[0], single.cfa, single.metadata[0]
    # A camera with its cap on lies any way up. Without EXIF, a file may have been made from upright frames.
    if "flips" in sensor.lights.metadata[0] and (facts.get("flips") or "exif" in facts):
        for flips in undone(facts.get("flips", 0)), sensor.lights.metadata[0]["flips"]:
            pattern = None if pattern is None else orient_pattern(pattern, counts.shape, flips)
            counts, valid = orient(counts, flips), None if valid is None else orient(valid, flips)
    name = f"the {role} {single.names[0]}"
    _check_geometry(single, counts.shape, pattern, sensor.lights, name)
    _check_units(single, sensor.lights, name, is_dark=role == "dark")

    white = np.inf if counts.dtype.kind == "f" else single.levels[1]
    if counts.dtype == sensor.lights.stored_type and counts.dtype.kind != "f":
        white = min(white, sensor.lights.levels[1])
    if role == "flat" and (share := np.mean(counts >= white)) > MOST_CLIPPED:
        raise InputError(f"{name} is overexposed: {share:.0%} of it is white")

    def light(rows: slice) -> np.ndarray:
        known = counts[rows] < white
        if valid is not None:
            known[~valid[rows]] = False
        return sensor.light(
            np.where(known, counts[rows], np.float32(np.nan)), single.levels[0] if "raw" in facts else None
        )

    return light, counts.shape


def _check_geometry(
    single: Burst, shape: tuple[int, ...], pattern: np.ndarray | None, lights: Burst, name: str
) -> None:
    """Files show the whole sensor. Arrays may instead show the rectangle of cropped frames, and so may a like crop."""
    own, theirs, other = single.metadata[0], lights.metadata[0], lights.names[0]
    whole = theirs.get("size", lights.size)
    if "origin" in own:
        if shape[:2] != lights.size or any(own.get(key) != theirs.get(key) for key in ("origin", "size", "flips")):
            raise InputError(f"{name} is another crop than {other}")
    elif shape[:2] != whole and (shape[:2] != lights.size or "path" in own):
        raise InputError(f"{name} has size {shape[:2]}, but {other} has size {whole}")
    if shape[2:] != lights[0].shape[2:]:
        raise InputError(f"{name} has shape {shape}, but {other} has shape {lights[0].shape}")
    # A plain array or picture states no pattern, and is taken to have the frames'.
    if pattern is not None and pattern.tolist() != np.asarray(_pattern_over(lights, shape)).tolist():
        raise InputError(f"{name} has another colour pattern than {other}")


def _check_units(single: Burst, lights: Burst, name: str, *, is_dark: bool) -> None:
    """Floats are taken to be in the frames' counts, as a mean of such frames is."""
    own, theirs, other = single.stored_type, lights.stored_type, lights.names[0]
    if own.kind == "f" and theirs.kind != "f" and is_dark and 0 < np.nanmax(single[0]) <= 1:
        raise InputError(f"{name} has values from 0 to 1, but {other} has {theirs.name} counts; give it in those")
    if own.kind != "f" and theirs.kind != "f" and own.name != theirs.name:
        raise InputError(f"{name} has type {own.name}, but {other} has type {theirs.name}")
    ranges = np.ptp([single.levels, lights.levels], axis=1)
    if "raw" in single.metadata[0] and "raw" in lights.metadata[0] and ranges.max() > LEVEL_TOLERANCE * ranges.min():
        raise InputError(f"{name} has levels {single.levels}, but {other} has levels {lights.levels}")


def _colour_means(light: np.ndarray, lights: Burst, name: str) -> np.ndarray:
    """One period of the mean of each sample's colour."""
    known, pattern = np.isfinite(light), _pattern_over(lights, light.shape)
    if pattern is None:
        means = light.sum((0, 1), float, keepdims=True, where=known) / known.sum((0, 1)).clip(1)
    else:
        colours = tile_pattern(pattern.astype(np.uint8), light.shape)
        own = [known & (colours == colour) for colour in range(3)]
        means = np.array([light.sum(dtype=float, where=each) / max(1, each.sum()) for each in own])[pattern]
    if not (means > 0).all():
        raise InputError(f"the flat {name} holds no light above the dark")
    return means.astype(np.float32)


def _combined(frames: Iterator[tuple[Rows, tuple[int, ...]]], length: int) -> np.ndarray:
    """The mean of the middle half of each sample's values, in groups of about equal size."""
    groups = -(-length // GROUP)
    total, weight = np.float32(0), np.float32(0)
    for size in (len(range(group, length, groups)) for group in range(groups)):
        mean = _middle_mean(*zip(*islice(frames, size), strict=True))
        known = np.isfinite(mean)
        total, weight = total + size * np.where(known, mean, 0), weight + np.float32(size) * known
    return np.divide(total, weight, out=np.full_like(total, np.nan), where=weight > 0)


def _middle_mean(frames: tuple[Rows, ...], shapes: tuple[tuple[int, ...], ...]) -> np.ndarray:
    """Of three values it is the median. A cosmic ray, or a star in a sky flat, falls among those left out."""

    def band(rows: slice) -> np.ndarray:
        values = np.sort(np.stack([frame(rows) for frame in frames], axis=-1))  # NaN comes last
        count = np.isfinite(values).sum(axis=-1, keepdims=True)
        cut, rank = (count + 1) // 4, np.arange(len(frames))
        with np.errstate(invalid="ignore"):
            return values.sum(axis=-1, where=(rank >= cut) & (rank < count - cut)) / (count - 2 * cut)[..., 0]

    return by_bands(band, shapes[0], np.float32)
