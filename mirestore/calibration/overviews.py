"""The grey overviews of a burst, as a burst with a model of its own: what flow, lighting and focus are found on."""

from dataclasses import replace

import numpy as np

from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..model.response import Response
from ..motion.luminance import Luminance, filled
from ..operators import Camera, Shake
from ..operators.warp import project, rescaling
from .noise.model_error import SHAKEN

ENLARGED_PIXELS = 300_000  # smaller overviews are restored at twice their size, if the result is to be enlarged


def overview_burst(luminance: Luminance, model: ForwardModel) -> tuple[Burst, ForwardModel]:
    """The overviews as a linear grey burst, and its model."""
    pixel, lights = luminance.reduction, luminance.overviews
    gains = model.gain[model.used]
    alike = gains.max() < 1.1 * gains.min()  # then the frames clip alike too
    valid = tuple(
        np.isfinite(light) & (alike | ~clipped) for light, clipped in zip(lights, luminance.clipped, strict=True)
    )
    burst = replace(
        luminance.burst, frames=tuple(map(filled, lights)), levels=(0.0, 1.0), cfa=None, valid=valid, encoding="linear"
    )

    def reduced(frame: FrameModel) -> FrameModel:
        poses, weights, places = frame.shake.poses, frame.shake.weights, frame.shake.places
        return replace(
            scaled(frame, 1 / (pixel**2 * luminance.samples_per_pixel)),
            motion=np.linalg.inv(rescaling(pixel)) @ frame.motion @ rescaling(pixel),
            shake=Shake(poses / [pixel, pixel, 1], weights, None if places is None else places / pixel),
            usable=None,
            balance=None,
            **_rescaled_maps(frame, pixel),
        )

    row, column = project(np.linalg.inv(rescaling(pixel)), np.array(model.camera.centre))
    scale = 2 if model.scale > 1 and model.cfa is None and np.prod(model.size) < ENLARGED_PIXELS else 1
    frames, camera = tuple(map(reduced, model.frames)), Camera((row, column), model.camera.focal_length / pixel)
    small = ForwardModel(burst.size, 1, frames, camera, scale, model.reference, Response(), brightness=model.brightness)
    profile = model.noise_profile.of_grey(pixel)
    aliasing = (scale == 1) * (SHAKEN if model.reach else 1.0)
    return burst, replace(small, aliasing=aliasing, noise_profile=profile, keep=model.keep)


def from_overviews(luminance: Luminance, model: ForwardModel, small: ForwardModel) -> ForwardModel:
    """The model with the lighting and the maps that were found for its overviews."""
    frames = (
        replace(own, gain=found.gain, offset=found.offset, **_rescaled_maps(found, 1 / luminance.reduction))
        for own, found in zip(model.frames, small.frames, strict=True)
    )
    return replace(model, frames=tuple(frames))


def _rescaled_maps(frame: FrameModel, factor: float) -> dict:
    """A frame's maps for pixels `factor` times as wide."""
    flow = frame.flow and replace(frame.flow, values=frame.flow.values / np.float32(factor))
    maps = {"flow": flow, "shading": frame.shading, "weight_prior": frame.weight_prior}
    return {name: coarse and coarse.rescaled(factor) for name, coarse in maps.items()}


def scaled(frame: FrameModel, factor: float) -> FrameModel:
    """The frame with so many times the noise variance."""
    return replace(frame, shot=frame.shot * factor, read=frame.read * factor, noise=frame.noise * factor**0.5)
