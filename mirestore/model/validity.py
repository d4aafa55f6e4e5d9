"""Whether the values in a saved model are possible. Compiled kernels trust them, and check no bounds."""

from collections.abc import Iterator
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from .._input.options import SCALES
from ..errors import InputError
from .frame import CoarseMap, FrameModel
from .noise import NoiseProfile
from .parameters import Parameters

Model = TypeVar("Model", bound=Parameters)
# What a part of the model is called, and whether it is possible. Each may rely on those before it having passed.
Findings = Iterator[tuple[str, Any]]

ROUNDING = 1e-3  # kernels, weights and maps are worked out in float32
# A fitted shake spans at most a frame, but a model's window may be far smaller than the frame that was fitted.
LONGEST_SHAKE = 16_384  # input pixels


def checked(model: Model, path: str | PathLike[str]) -> Model:
    """`model`, which was read from `path`; or raise `InputError` with the first part of it that is impossible."""
    for part, possible in _findings(model):
        if not possible:
            raise InputError(f"{path} is damaged: {part} is impossible")
    return model


def _findings(model: Parameters) -> Findings:
    yield "the number of frames", len(model) > 0
    yield "the size", _whole(model.size, shape=(2,)) and min(model.size) > 0
    yield "the number of channels", _whole(model.channels) and model.channels > 0
    yield "the scale", _whole(model.scale) and model.scale in SCALES
    yield "the reference", model.reference is None or (_whole(model.reference) and 0 <= model.reference < len(model))
    yield "the brightness", _finite(model.brightness) and model.brightness > 0
    yield "the smoothing", _finite(model.smoothing) and model.smoothing > 0
    yield "the aliasing", _finite(model.aliasing) and model.aliasing >= 0
    yield "the noise profile", _is_profile(model.noise_profile, model.channels)
    yield "what is kept", model.keep in ("reference", "common")
    yield "the overlay", _is_map(model.overlay, (-1, -1), 0, 1)

    response, camera, cfa, lens = model.response, model.camera, model.cfa, model.lens
    yield "the encoding", response.encoding in ("linear", "srgb")
    yield "the range", _finite((response.black, response.white), shape=(2,)) and response.black < response.white
    yield "the clipping level", response.ceiling == np.inf or _finite(response.ceiling)
    yield "the tone curve", not response.curve or _rises_from_0_to_1(response.curve)
    yield "the optical axis", _finite(camera.centre, shape=(2,))
    yield "the focal length", isinstance(camera.focal_length, int | float) and camera.focal_length > 0
    if cfa is not None:
        yield "the colour filter", _whole(cfa, shape=(-1, -1)) and model.channels == 3 and set(cfa.flat) == {0, 1, 2}
    yield "the lens", _finite(lens, shape=(-1, -1)) and all(side % 2 for side in lens.shape) and _shares(lens)

    for index, frame in enumerate(model.frames):
        yield from ((f"{part} of frame {index}", possible) for part, possible in _frame_findings(frame, model))


def _frame_findings(frame: FrameModel, model: Parameters) -> Findings:
    yield "the motion", _finite(frame.motion, shape=(3, 3)) and np.linalg.matrix_rank(frame.motion) == 3
    yield "the gain", _finite(frame.gain) and frame.gain > 0
    yield (
        "the balance",
        frame.balance is None or (_finite(frame.balance, (model.channels,)) and frame.balance.min() > 0),
    )
    yield "the shading", _is_map(frame.shading, (-1, -1), lowest=0)
    yield "the offset", _finite(frame.offset)
    noise = (frame.shot, frame.read, frame.noise)
    yield "the noise", _finite(noise, shape=(3,)) and min(noise) >= 0
    yield "the use", isinstance(frame.used, bool)
    shake = frame.shake
    yield "the shake", _finite(shake.poses, shape=(-1, 3)) and _finite(shake.weights, shape=(-1,))
    yield "the shake", _shares(shake.weights) and shake.reach(model.camera.jacobians(model.corners)) < LONGEST_SHAKE
    yield "the grid of zones", shake.places is None or _is_whole_grid(shake.places, shake.weights)
    yield "the flow", _is_map(frame.flow, (-1, -1, 2))
    yield "the weight prior", _is_map(frame.weight_prior, (-1, -1), 0, 1)
    yield "the signature", frame.signature is None or _lies_within(frame.signature, model.size)
    if frame.usable is not None:
        rows, columns = model.size
        yield "the mask", frame.usable.dtype == np.uint8 and frame.usable.shape == (rows, -(-columns // 8))


def _is_map(coarse: CoarseMap | None, shape: tuple[int, ...], lowest: float = -np.inf, highest: float = np.inf) -> bool:
    if coarse is None:
        return True
    placed = _finite((coarse.step, *coarse.origin), shape=(3,)) and coarse.step > 0
    sound = placed and coarse.values.dtype == np.float32 and _finite(coarse.values, shape=shape)
    return sound and lowest - ROUNDING <= coarse.values.min() and coarse.values.max() <= highest + ROUNDING


def _is_profile(profile: NoiseProfile, channels: int) -> bool:
    levels, factors, correlation = profile.levels, profile.factors, profile.correlation
    if not (_finite(levels, (-1,)) and _finite(factors, (-1, len(levels))) and _finite(correlation, (-1, -1, -1))):
        return False
    shaped = {len(factors), len(correlation)} <= {1, channels} and all(side % 2 for side in correlation.shape[1:])
    return shaped and bool((np.diff(levels) >= 0).all()) and factors.min() > 0 and correlation[0].sum() > 1e-9


def _rises_from_0_to_1(curve: tuple[float, ...]) -> bool:
    return _finite(curve, shape=(-1,)) and np.allclose((curve[0], curve[-1]), (0, 1)) and min(np.diff(curve)) > 0


def _is_whole_grid(places: np.ndarray, weights: np.ndarray) -> bool:
    """Whether each row of zones meets each column in a zone with some weight. A gap would have no kernel."""
    if not _finite(places, shape=(len(weights), 2)):
        return False
    rows, columns = (len(np.unique(axis)) for axis in places.T)
    return len(np.unique(places[weights > 0], axis=0)) == rows * columns


def _lies_within(signature: np.ndarray, size: tuple[int, int]) -> bool:
    return _finite(signature, shape=(-1, 3)) and bool(((signature[:, :2] >= 0) & (signature[:, :2] < size)).all())


def _shares(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and abs(values.sum() - 1) < ROUNDING)


def _whole(value: Any, shape: tuple[int, ...] = ()) -> bool:
    return _finite(value, shape) and np.asarray(value).dtype.kind in "iu"


def _finite(value: Any, shape: tuple[int, ...] = ()) -> bool:
    """Whether `value` is finite numbers in `shape`, where -1 stands for any length but 0."""
    array = np.asarray(value)
    fits = array.ndim == len(shape) and all(wanted in (-1, n) for wanted, n in zip(shape, array.shape, strict=True))
    return fits and array.size > 0 and array.dtype.kind in "iuf" and bool(np.isfinite(array).all())
