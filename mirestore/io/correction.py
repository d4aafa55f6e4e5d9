"""Frames less their dark and over their flat, so that the solver sees an even sensor."""

from dataclasses import replace
from typing import Any

import numpy as np

from mirestore.burst import Burst
from mirestore.errors import InputError
from mirestore.io.masters import Sensor, Series, master_dark, master_flat, part_for
from mirestore.model.response import linear_to_srgb

CLIPPED_SHARE = 0.99  # of the top count; compression and uneven black levels scatter clipped samples below it
LEAST_SENSITIVITY = 0.05  # a pixel below this is dead or covered, and dividing by it would only raise its noise
LEAST_RANGE = 0.5  # a pixel that its own dark current fills beyond this says little when it clips
SENSOR_BITS = range(10, 17)


def corrected(lights: Burst, dark: Series | None, flat: Series | None) -> Burst:
    """The burst with (frame − dark) / (flat − dark) in place of each frame, where the divisor has a mean of 1.

    The frames become float32 in their own counts, so that noise below black survives. Clipped samples stay at the top,
    and none rises above them. Pixels that cannot be corrected are masked.
    """
    _check_one_orientation(lights)
    sensor, top = Sensor(lights), _clipping_count(lights)
    whole_dark = None if dark is None else master_dark(dark, sensor)
    offset = np.zeros(lights[0].shape, np.float32) if whole_dark is None else part_for(whole_dark, lights)
    gain = np.float32(1) if flat is None else part_for(master_flat(flat, sensor, whole_dark), lights)
    sound = np.isfinite(offset) & (gain > LEAST_SENSITIVITY)
    offset, gain = np.where(sound, offset, 0), np.where(sound, gain, 1)
    is_hot = offset > LEAST_RANGE * sensor.light(np.array(np.inf if top is None else top))
    usable = _in_all_channels(sound)
    if not usable.any():
        raise InputError("no pixel can be corrected: the darks or the flats are masked or white throughout")

    frames, masks = [], []
    for counts, valid in zip(lights, lights.valid, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):  # masked pixels may hold anything
            light = (sensor.light(counts) - offset) / gain
            values = sensor.zero + sensor.span * (linear_to_srgb(light) if sensor.is_curved else light)
        mask = usable if valid is None else usable & valid
        if top is not None:
            clipped = counts >= sensor.zero + CLIPPED_SHARE * (top - sensor.zero)
            values = np.where(clipped, np.float32(top), np.minimum(values, np.float32(top)))
            if (lost := clipped & is_hot).any():
                mask = mask & _in_all_channels(~lost)
        frames.append(values)
        masks.append(None if mask.all() else mask)
    metadata = tuple(_facts(facts, lights, flattened=flat is not None) for facts in lights.metadata)
    return replace(lights, frames=tuple(frames), valid=tuple(masks), metadata=metadata)


def _facts(facts: dict[str, Any], lights: Burst, *, flattened: bool) -> dict[str, Any]:
    # A flat has measured the shading that a DNG asks to have corrected.
    kept = {name: value for name, value in facts.items() if not (flattened and name == "shading")}
    return kept | {"stored_type": lights.stored_type.name}


def _in_all_channels(marks: np.ndarray) -> np.ndarray:
    return np.asarray(np.atleast_3d(marks).all(axis=2))


def _check_one_orientation(lights: Burst) -> None:
    for name, facts in zip(lights.names, lights.metadata, strict=True):
        if facts.get("flips") != lights.metadata[0].get("flips"):
            raise InputError(f"{name} is turned another way than {lights.names[0]}, so no dark or flat fits both")


def _clipping_count(lights: Burst) -> float | None:
    """The count at which the frames clip; None if none of them does.

    That is their white, or the top of a sensor with fewer bits than their type if samples pile up there.
    """

    def measured(index: int) -> np.ndarray:
        valid = lights.valid[index]
        return lights[index] if valid is None else lights[index][valid]

    (black, white), indices = lights.levels, range(len(lights))
    white = black + (white - black) * min(facts.get("saturation", 1) for facts in lights.metadata)
    top = max(float(values.max()) for values in map(measured, indices) if values.size)
    is_float = lights.stored_type.kind == "f"
    if not is_float and top - black >= CLIPPED_SHARE * (white - black):
        return min(top, white)
    if not any(CLIPPED_SHARE * limit <= top <= limit for limit in (white, *(2**bits for bits in SENSOR_BITS))):
        return None
    at_top, near_top = (
        sum(np.count_nonzero(values >= level) for values in map(measured, indices))
        for level in (top, CLIPPED_SHARE * top)
    )
    return top if 2 * at_top > near_top and at_top > 1 else None
