"""Bursts with a known truth, from a photograph and a simulated hand-held camera."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._input.mosaic import parse_pattern
from ..burst import Burst, Encoding, as_burst
from ..errors import InputError
from ..io import load
from ..model.forward import ForwardModel
from ..model.frame import FrameModel
from ..model.response import MID_GREY, Response, channels_first, channels_last, srgb_to_linear
from ..operators import Camera
from ..operators.warp import project
from . import processing
from .effects import Effects
from .exposure import Exposure
from .handheld import gaussian_lens, random_balance, random_jolts, random_motion, shake_of
from .noise import Noise
from .scenery import Arrangement, with_lamps

LENS_WIDTH = 0.3  # input pixels: about the standard deviation of a square pixel's aperture
SPLINE_MARGIN = 8  # output pixels within which a spline feels the border


def simulate(photo: Any, frames: int = 6, scale: int = 2, seed: int = 0, **camera: Any) -> tuple[Burst, np.ndarray]:
    """A hand-held burst of a photograph, and the truth that `restore(burst, scale=scale)` should give.

    Parameters
    ----------
    photo, frames, scale, seed, **camera
        As for `simulate_with_model`.

    Returns
    -------
    burst : Burst
    truth : ndarray
    """
    return simulate_with_model(photo, frames, scale, seed, **camera)[:2]


def simulate_with_model(
    photo: Any,
    frames: int = 6,
    scale: int = 2,
    seed: int = 0,
    *,
    size: tuple[int, int] | None = None,
    blur: float | Sequence[float] = 6.0,
    roll: float = 0.5,
    shift: float = 3.0,
    noise: float | Sequence[float] = 0.005,
    read_share: float = 0.1,
    lens: np.ndarray | None = None,
    cfa: Any = None,
    gains: float | Sequence[float] = 1.0,
    moving: float = 0.0,
    encoding: Encoding = "srgb",
    **more: Any,
) -> tuple[Burst, np.ndarray, ForwardModel]:
    """A hand-held burst of a photograph, its truth, and the true forward model.

    Parameters
    ----------
    photo : array or path
        An sRGB picture, grey or colour. Its pixels are the truth's. It is mirrored where a frame looks past it.
    frames, scale, seed : int
    size : (int, int), optional
        Rows and columns of a frame, which then shows the middle of the photograph. By default, all of it.
    blur : float, or one for each frame
        The extent of the shake in input pixels; 0 for none.
    roll : float
        Degrees: the most by which a frame is turned from the first, and the turn within a shaken exposure.
    shift : float
        The most by which a frame is moved from the first, in input pixels along each axis.
    noise : float, or one for each frame
        The standard deviation at mid grey, in linear light.
    read_share : float
        The part of that variance that is the same at any brightness. The rest is shot noise.
    lens : ndarray, optional
        The kernel K in output pixels. By default none at scale 1, and else a Gaussian of 0.3 input pixels.
    cfa : str or array, optional
        Makes the frames linear mosaics, and the truth linear RGB.
    gains : float, or one for each frame
        Exposures. Only their ratios to the first count.
    moving : float
        Input pixels by which a disc crosses the scene from each frame to the next; 0 for no disc.
    encoding : {"srgb", "linear"}
        Of the frames and the truth.
    **more
        Those of `Effects`: a rolling shutter, parallax, a tone curve and so on.

    Returns
    -------
    burst : Burst
        Of float32 frames, clipped at 1. With a tone curve, it states no encoding.
    truth : ndarray of float32
        On the first frame's grid at its mean pose, `scale` times its size. It has that frame's exposure, flicker,
        tone curve, clipping and overlay, but no blur, noise or other processing.
    model : ForwardModel
        It masks the disc, and what the post hides. It knows nothing of demosaicking, sharpening or compression,
        nor of the grain and the colours of noise.
    """
    if frames < 1 or scale not in (1, 2, 3, 4):
        raise InputError(f"simulate takes at least one frame and a scale of 1 to 4, not {frames} and {scale}")
    picture = load([photo]).samples(0)
    planes = srgb_to_linear(channels_first(picture))
    largest = picture.shape[0] // scale, picture.shape[1] // scale
    size = size or largest
    if not (0 < size[0] <= largest[0] and 0 < size[1] <= largest[1]):
        raise InputError(f"a photo of size {picture.shape[:2]} cannot fill frames of size {size} at scale {scale}")
    if cfa is not None and len(planes) != 3:
        raise InputError(f"a mosaic needs an RGB photo, but this one has {len(planes)} channel(s)")
    if lens is None:
        lens = gaussian_lens(LENS_WIDTH * scale) if scale > 1 else np.ones((1, 1))
    if np.ndim(lens) != 2 or not all(side % 2 for side in np.shape(lens)):
        raise InputError(f"lens must be a 2-D kernel with odd sides, not of shape {np.shape(lens)}")
    effects = Effects(**more)
    effects.check(len(planes), mosaic=cfa is not None)

    # Separate streams, so that changing the noise or one effect leaves the rest as it was.
    hand, sensor, shutter, white_balance, staging = np.random.default_rng(seed).spawn(5)
    centre = (np.array(size) - 1) / 2
    extents = _each(blur, frames, "blur")
    noises = [Noise(deviation, read_share, effects) for deviation in _each(noise, frames, "noise")]
    exposures = _each(gains, frames, "gains")
    curve = processing.contrast_curve(effects.tone)
    response = Response("linear" if cfa is not None else encoding, ceiling=1.0, curve=curve)

    def jolts() -> np.ndarray:
        earlier, later = (random_jolts(shutter, effects.readout / 2) for _ in range(2))
        return np.vstack([earlier, random_jolts(hand), later])

    frame_models = [
        FrameModel(
            motion=random_motion(hand, shift, roll, centre) if index else np.eye(3),
            shake=shake_of(jolts(), extents[index], roll, scale, float(np.hypot(*centre))),
            gain=exposures[index] / exposures[0],
            balance=random_balance(white_balance, effects.balance) if index else None,
            shot=noises[index].shot,
            read=noises[index].read,
            noise=noises[index].at_mid_grey * float(response.slope(np.array(MID_GREY))),
        )
        for index in range(frames)
    ]
    model = ForwardModel(
        size,
        len(planes),
        tuple(frame_models),
        Camera((centre[0], centre[1])),
        scale,
        response=response,
        cfa=None if cfa is None else parse_pattern(cfa, size),
        lens=np.asarray(lens, float) / np.sum(lens),
    )

    recorded, truth, model = _shoot(float(effects.brightness) * planes, model, effects, moving, noises, sensor, staging)
    recorded = [channels_last(values, picture.ndim if cfa is None else 2) for values in recorded]
    burst = as_burst(recorded, cfa=model.cfa, encoding=None if curve else response.encoding)
    return burst, channels_last(truth, picture.ndim), model


def _shoot(
    planes: np.ndarray,
    model: ForwardModel,
    effects: Effects,
    moving: float,
    noises: list[Noise],
    sensor: np.random.Generator,
    staging: np.random.Generator,
) -> tuple[list[np.ndarray], np.ndarray, ForwardModel]:
    """The frames' values and the truth's, and the model once it holds the effects too."""
    focus, phases = effects.focus(len(model)), staging.uniform(0, 2 * np.pi, len(model))
    exposures = [
        Exposure(model, index, effects.readout, int(effects.readout_axis), focus[index], effects.flicker, phases[index])
        for index in range(len(model))
    ]
    arrangements = _arrangements(model, effects, moving, staging)
    # Steadying the first frame's lines can take a pose as far again.
    scene, margin = _surroundings(
        planes, model, model.reach * bool(effects.readout) + model.scale * np.abs(focus).max()
    )
    scene = with_lamps(scene, model, effects.lights, staging)

    unchanging = arrangements[0].post is None and arrangements[0].travel is None and not focus.any()
    shared = exposures[0].optics(scene, margin) if unchanging else None
    recorded = []
    for exposure, arrangement, noise in zip(exposures, arrangements, noises, strict=True):
        light = exposure.gather(exposure.optics(arrangement(scene), margin) if shared is None else shared, margin)
        recorded.append(processing.record(light, model, noise, effects, sensor))

    light = exposures[0].banded(replace(arrangements[0], smear=0)(scene)[:, margin:-margin, margin:-margin])
    light = light.clip(None, 1) if effects.lights or effects.flicker else light
    truth = model.response.to_values(light)
    if effects.overlay:
        truth, model = processing.captioned(truth, model), replace(model, overlay=processing.overlay_map(model))

    model = replace(model, frames=tuple(exposure.described() for exposure in exposures), brightness=light.mean())
    blur = (model.reach + max(model.lens.shape) / 2) / model.scale
    frames = (
        exposure.shaded(arrangement.described(frame, blur), exposures[0])
        for frame, exposure, arrangement in zip(model.frames, exposures, arrangements, strict=True)
    )
    return recorded, truth, replace(model, frames=tuple(frames))


def _arrangements(
    model: ForwardModel, effects: Effects, moving: float, random: np.random.Generator
) -> list[Arrangement]:
    smears = _each(effects.moving_blur, len(model), "moving_blur")
    posts = effects.parallax * np.vstack([(0, 0), random.uniform(-1, 1, (len(model) - 1, 2))])
    return [
        Arrangement(model, post if effects.parallax else None, moving * index if moving or any(smears) else None, smear)
        for index, (post, smear) in enumerate(zip(posts, smears, strict=True))
    ]


def _each(values: float | Sequence[float], frames: int, name: str) -> list[float]:
    if np.shape(values) not in ((), (frames,)) or not np.all(np.asarray(values) >= 0):
        raise InputError(f"{name} must be a number from 0 up, or one for each of the {frames} frames, not {values!r}")
    return np.broadcast_to(values, frames).astype(float).tolist()


def _surroundings(planes: np.ndarray, model: ForwardModel, spare: float) -> tuple[np.ndarray, int]:
    """The middle of the photograph with a margin that holds all that any frame sees, and that margin."""
    travel = max(np.abs(project(motion, model.corners) - model.corners).max() for motion in model.motion)
    margin = int(model.scale * travel + model.reach + spare) + max(model.lens.shape) // 2 + SPLINE_MARGIN
    top, left = (np.array(planes.shape[1:]) - model.output_size) // 2
    rows, columns = np.array(model.output_size) + 2 * margin
    padded = np.pad(planes, [(0, 0), (margin, margin), (margin, margin)], "symmetric")
    return padded[:, top : top + rows, left : left + columns], margin
