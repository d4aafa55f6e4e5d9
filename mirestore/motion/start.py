"""The model that the blind solver starts from: a reference, a first alignment, exposures, and which frames belong."""

import warnings
from collections.abc import Container
from dataclasses import replace
from functools import partial

import numpy as np

from .._runtime.threads import parallel_map
from ..detail import best_first
from ..errors import InputError, RestorationWarning
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..model.parameters import BRACKET_STOPS
from ..operators import Camera
from ..operators.warp import project, rescaling
from .fixed_pattern import behind_fixed_pattern
from .luminance import Luminance
from .registration import Registration, distinctness, register

RELATED = 0.45  # a frame belongs if its likeness is this share of what its noise and the reference's would allow
NO_CHANCE = 0.33  # unrelated pictures reach no more, however they are shifted and turned
FEATURELESS = 0.5  # below this distinctness, frames cannot be told apart or aligned


def first_model(
    luminance: Luminance,
    reference: int | None,
    scale: int,
    motion: str | None = "homography",
    initial: ForwardModel | None = None,
    copies: Container[int] = (),
) -> ForwardModel:
    """Frames at rest and roughly aligned. With no `reference`, it is the sharpest frame that belongs.

    An `initial` model gives its own shakes and lens. It gives its motion too, unless that is the identity throughout
    and `motion` says that a "translation" or a "homography" is to be found.
    """
    burst = luminance.burst
    usable = [
        index for index, valid in enumerate(burst.valid) if (valid is None or valid.any()) and index not in copies
    ]
    if not usable or (reference is not None and reference not in usable):
        raise InputError(f"{burst.names[reference or 0]} is the reference, but none of its pixels are valid")
    masks = [None if valid is None else np.packbits(valid, axis=1) for valid in burst.valid]
    if initial is not None:
        frames = tuple(
            FrameModel(frame.motion, frame.flow, frame.shake, usable=masks[index], used=frame.used and index in usable)
            for index, frame in enumerate(initial.frames)
        )
        model = replace(initial, frames=frames, response=luminance.response, history=(), overlay=None)
        if motion is None or not np.allclose(initial.motion, np.eye(3)) or initial.history:
            return model
        left_out = set(range(len(burst))) - set(model.used)
        return _with_motion_of(model, first_model(luminance, reference, scale, motion, copies=left_out))
    luminance.prepare(np.inf)
    clarity = parallel_map(lambda index: distinctness(luminance, index), range(len(burst)))

    def related(index: int, other: int) -> Registration | None:
        possible = float(np.sqrt(clarity[index] * clarity[other]))
        if index == other:
            return Registration(np.eye(3), 1.0)
        found = register(luminance, index, other)
        if max(clarity[index], clarity[other]) < FEATURELESS:  # flat, or fine grain, which is no noise if it matches
            return found if found.likeness > FEATURELESS else Registration(np.eye(3), 1.0)
        return found if found.likeness >= min(RELATED * max(possible, FEATURELESS), NO_CHANCE) else None

    for chosen in [reference] if reference is not None else best_first(luminance.burst, usable):
        found = dict(zip(usable, parallel_map(partial(related, other=chosen), usable), strict=True))
        strays = [index for index in usable if found[index] is None]
        # If no frame matches this one, and two of them match each other, this is the stray.
        if len(strays) < max(2, len(usable) - 1) or not any(related(index, strays[0]) for index in strays[1:3]):
            break
    else:
        raise InputError(f"{burst.names[chosen]} is the reference, but shows another scene than the other frames")
    for index, partner in exposure_partners(luminance, usable, chosen).items():
        if partner != chosen and (before := found[partner]) and (step := related(index, partner)):
            found[index] = Registration(before.motion @ step.motion, step.likeness)
    for index in range(len(burst)):
        if found.get(index) is None and index not in copies:
            cause = f"it does not show the scene of {burst.names[chosen]}" if index in usable else "it is all masked"
            warnings.warn(f"{burst.names[index]} is left out: {cause}", RestorationWarning, stacklevel=6)

    motions = behind_fixed_pattern(luminance, {index: match.motion for index, match in found.items() if match}, chosen)
    frames = tuple(
        FrameModel(motions[index], usable=mask) if index in motions else FrameModel(used=False)
        for index, mask in enumerate(masks)
    )
    model = ForwardModel(burst.size, burst.channels, frames, _camera(luminance, chosen), scale, chosen)
    model = replace(model, response=luminance.response, cfa=burst.cfa)
    return _shifts_only(model) if motion == "translation" else model


def exposure_partners(luminance: Luminance, frames: list[int], reference: int) -> dict[int, int]:
    """For each other frame, the one to compare it with, which comes before it or is the reference.

    The ends of a bracket share no tones, so they are reached through the frames between.
    """
    lights = {index: np.nanmean(np.sqrt(np.abs(luminance.overviews[index][::8, ::8]))) ** 2 for index in frames}
    stops = {
        index: np.nan_to_num(np.log2((light + 1e-9) / (lights[reference] + 1e-9))) for index, light in lights.items()
    }
    partners: dict[int, int] = {}
    for index in sorted(set(frames) - {reference}, key=lambda index: abs(stops[index])):
        nearest = min((abs(stops[other] - stops[index]), other) for other in (reference, *partners))[1]
        partners[index] = nearest if abs(stops[index]) > BRACKET_STOPS else reference
    return partners


def _with_motion_of(model: ForwardModel, registered: ForwardModel) -> ForwardModel:
    """A kernel that lies off its centre has moved its frame too, which the registration took for motion."""
    assert model.reference is not None
    offsets = [frame.shake.mean[:2] - model.frames[model.reference].shake.mean[:2] for frame in model.frames]
    frames = (
        replace(own, motion=rescaling(1, offset) @ found.motion, used=found.used)
        for own, found, offset in zip(model.frames, registered.frames, offsets, strict=True)
    )
    return replace(model, frames=tuple(frames))


def _shifts_only(model: ForwardModel) -> ForwardModel:
    middle = np.array(model.size) / 2
    frames = (replace(frame, motion=rescaling(1, project(frame.motion, middle) - middle)) for frame in model.frames)
    return replace(model, frames=tuple(frames))


def _camera(luminance: Luminance, reference: int) -> Camera:
    """The optical axis is at the centre of the frame as it was before any crop."""
    facts = luminance.burst.metadata[reference]
    row, column = (np.array(facts.get("size", luminance.size)) - 1) / 2 - facts.get("origin", (0, 0))
    return Camera((float(row), float(column)), float(facts.get("focal_length") or np.inf))
