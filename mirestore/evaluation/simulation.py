"""Bursts with a known truth, from a photograph and a simulated hand-held camera.

Every pose of an exposure is one cubic-spline warp by SciPy, and a frame is their sum. That shares neither the filter
flow nor the interpolation of `Imaging`, so the solver does not meet its own approximations here.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.signal import convolve2d

from .._input.mosaic import parse_pattern, tile_pattern
from ..burst import Burst, Encoding, as_burst
from ..errors import InputError
from ..io import load
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap, FrameModel
from ..model.response import MID_GREY, Response, channels_first, channels_last, srgb_to_linear
from ..operators import Camera
from ..operators.sensor import block_centre
from ..operators.warp import project, rescaling
from .handheld import gaussian_lens, random_motion, random_shake, rigid

LENS_WIDTH = 0.3  # input pixels: about the standard deviation of a square pixel's aperture
OBJECT_RADIUS = 0.15  # of the picture's shorter side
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

    Returns
    -------
    burst : Burst
        Of float32 frames, clipped at 1.
    truth : ndarray of float32
        On the first frame's grid at its mean pose, `scale` times its size.
    model : ForwardModel
        It masks the disc, where there is one, and does not follow it.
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

    # Separate streams, so that changing the noise leaves the motion as it was.
    hand, sensor = np.random.default_rng(seed).spawn(2)
    centre = (np.array(size) - 1) / 2
    extents, deviations = _each(blur, frames, "blur"), _each(noise, frames, "noise")
    exposures = _each(gains, frames, "gains")
    response = Response("linear" if cfa is not None else encoding, ceiling=1.0)
    frame_models = [
        FrameModel(
            motion=random_motion(hand, shift, roll, centre) if index else np.eye(3),
            shake=random_shake(hand, extents[index], roll, scale, float(np.hypot(*centre))),
            gain=exposures[index] / exposures[0],
            shot=(1 - read_share) * deviations[index] ** 2 / MID_GREY,
            read=read_share * deviations[index] ** 2,
            noise=deviations[index] * float(response.slope(np.array(MID_GREY))),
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

    scene, margin = _surroundings(planes, model)
    truth = _with_disc(scene, model, 0 if moving else None)[:, margin:-margin, margin:-margin]
    still = None if moving else _through_optics(scene, model)
    recorded = []
    for index in range(frames):
        light = _through_optics(_with_disc(scene, model, moving * index), model) if still is None else still
        values = _record(_expose(light, margin, model, index), model, index, sensor)
        recorded.append(channels_last(values, picture.ndim if cfa is None else 2))
    if moving:
        model = replace(model, frames=tuple(_mask_disc(model, index, moving * index) for index in range(frames)))
    burst = as_burst(recorded, cfa=model.cfa, encoding=response.encoding)
    return burst, channels_last(response.to_values(truth), picture.ndim), replace(model, brightness=float(truth.mean()))


def _each(values: float | Sequence[float], frames: int, name: str) -> list[float]:
    if np.shape(values) not in ((), (frames,)) or not np.all(np.asarray(values) >= 0):
        raise InputError(f"{name} must be a number from 0 up, or one for each of the {frames} frames, not {values!r}")
    return np.broadcast_to(values, frames).astype(float).tolist()


def _surroundings(planes: np.ndarray, model: ForwardModel) -> tuple[np.ndarray, int]:
    """The middle of the photograph with a margin that holds all that any frame sees, and that margin."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * model.size
    travel = max(np.abs(project(motion, corners) - corners).max() for motion in model.motion)
    margin = int(model.scale * travel + model.reach) + max(model.lens.shape) // 2 + SPLINE_MARGIN
    top, left = (np.array(planes.shape[1:]) - model.output_size) // 2
    rows, columns = np.array(model.output_size) + 2 * margin
    padded = np.pad(planes, [(0, 0), (margin, margin), (margin, margin)], "symmetric")
    return padded[:, top : top + rows, left : left + columns], margin


def _through_optics(scene: np.ndarray, model: ForwardModel) -> np.ndarray:
    """The spline coefficients of the scene after the lens K and the averaging that is part of D."""
    light = ndimage.convolve(scene, convolve2d(model.lens, block_centre(model.scale)[0])[None])
    return np.array([ndimage.spline_filter(plane, output=np.float32) for plane in light])


def _expose(light: np.ndarray, margin: int, model: ForwardModel, index: int) -> np.ndarray:
    """One frame's light: the sum over its poses of the scene as each one sees it."""
    frame, centre = model.frames[index], np.array(model.camera.centre)
    to_light = rescaling(1, np.full(2, margin + block_centre(model.scale)[1])) @ model.to_output()
    total = np.zeros((len(light), *model.size), np.float32)
    for pose, weight in zip(frame.shake.poses, frame.shake.weights, strict=True):
        warp = to_light @ np.linalg.inv(rigid(pose, centre)) @ frame.motion
        for plane, coefficients in zip(total, light, strict=True):
            plane += weight * ndimage.affine_transform(coefficients, warp, output_shape=model.size, prefilter=False)
    return frame.gain * total


def _record(light: np.ndarray, model: ForwardModel, index: int, random: np.random.Generator) -> np.ndarray:
    """The colour filter, noise, encoding and clipping. Linear data keeps its noise below black, as RAW files do."""
    frame = model.frames[index]
    if model.cfa is not None:
        light = np.take_along_axis(light, tile_pattern(model.cfa, model.size)[None], axis=0)
    noisy = light + np.sqrt(frame.shot * light.clip(0) + frame.read) * random.standard_normal(light.shape)
    return model.response.to_values(noisy).clip(0 if model.encoding == "srgb" else None, 1).astype(np.float32)


def _disc(model: ForwardModel, travel: float) -> tuple[np.ndarray, float]:
    """The disc's offset from the picture's centre after `travel`, and its radius, in input pixels."""
    return np.array([0, -0.2 * model.size[1]]) + travel * np.array([0.6, 0.8]), OBJECT_RADIUS * min(model.size)


def _with_disc(scene: np.ndarray, model: ForwardModel, travel: float | None) -> np.ndarray:
    """The scene behind a disc that bears the scene's own middle, upside down."""
    if travel is None:
        return scene
    offset, radius = _disc(model, travel)
    pixels = np.moveaxis(np.indices(scene.shape[1:]), 0, -1) - (np.array(scene.shape[1:]) - 1) / 2
    distance = np.linalg.norm(pixels - model.scale * offset, axis=-1)
    cover = (model.scale * radius + 0.5 - distance).clip(0, 1).astype(np.float32)
    face = np.array([ndimage.shift(plane[::-1, ::-1], model.scale * offset, mode="mirror") for plane in scene])
    return scene + cover * (face.clip(0, 1) - scene)


def _mask_disc(model: ForwardModel, index: int, travel: float) -> FrameModel:
    """A frame's model without the pixels that the disc touches, there or in the first frame."""
    frame = model.frames[index]
    if travel == 0:
        return frame
    seen = project(frame.motion, np.moveaxis(np.indices(model.size), 0, -1)) - model.camera.centre
    spread = (model.reach + max(model.lens.shape) / 2) / model.scale
    discs = _disc(model, 0), _disc(model, travel)
    clear = np.all([np.linalg.norm(seen - offset, axis=-1) > radius + spread for offset, radius in discs], axis=0)
    return replace(frame, agreement=CoarseMap(clear.astype(np.float32), 1))
