"""`fit` and `restore`: the stages in their order."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ._input import options
from ._runtime.progress import progress_bar
from ._runtime.threads import threads
from .burst import Burst, Encoding
from .calibration.photometry.levels import in_units_of
from .errors import InputError
from .fitting import Request, fit_model
from .io import load
from .model.forward import ForwardModel
from .model.lens import gaussian_lens
from .model.parameters import Keep
from .model.signature import check_signatures
from .solvers import priors
from .solvers.nonblind.tiles import Tile, reconstruct, reconstruct_by_rounds

Motion = Literal["translation", "homography", "flow"]

BALANCED_PIXELS = 600_000  # the output size at which fitting and the non-blind step take about as long


def fit(
    images: Any,
    *,
    scale: int | None = None,
    reference: int | Literal["best"] | None = None,
    cfa: Any = None,
    valid: Any = None,
    levels: tuple[float, float] | None = None,
    encoding: Encoding | None = None,
    dark: Any = None,
    flat: Any = None,
    max_blur: float | None = None,
    lens: float | np.ndarray | None = None,
    motion: Motion | None = None,
    keep: Keep | None = None,
    initial: ForwardModel | None = None,
    fixed: Iterable[str] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ForwardModel:
    """The blind half of `restore`: estimate how the camera recorded each frame.

    `restore(images, model=fit(images))` is `restore(images)`, which describes the other arguments.

    Parameters
    ----------
    initial : ForwardModel, optional
        A model of frames like these, which replaces the first alignment and sets the scale and the reference.
    fixed : sequence of {"motion", "blur", "noise", "lens", "response"}, optional
        The parts of `initial` that stay as they are.

    Returns
    -------
    ForwardModel
    """
    burst = load(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding, dark=dark, flat=flat)
    known_scale = initial.scale if isinstance(initial, ForwardModel) else scale
    request = _request(burst, known_scale, reference, max_blur, lens, motion, keep)
    request = replace(request, fixed=options.fixed(fixed, initial))
    if initial is not None:
        stated = {"encoding": encoding} if "response" in request.fixed else {}
        burst = _matching(burst, initial, "initial", scale=scale, reference=reference, **stated)
        if initial.reference not in initial.used:
            raise InputError("the initial model leaves out its reference frame")
        request = replace(
            request, reference=initial.reference, initial=initial, keep=options.keep(keep or initial.keep)
        )
        request = replace(request, response=initial.response if "response" in request.fixed else None)
    with threads(options.workers(workers)), progress_bar(progress) as bar:
        return fit_model(burst, request, bar, 1.0)


def restore(
    images: Any,
    *,
    scale: int | None = None,
    model: ForwardModel | None = None,
    reference: int | Literal["best"] | None = None,
    cfa: Any = None,
    valid: Any = None,
    levels: tuple[float, float] | None = None,
    encoding: Encoding | None = None,
    dark: Any = None,
    flat: Any = None,
    max_blur: float | None = None,
    lens: float | np.ndarray | None = None,
    motion: Motion | None = None,
    keep: Keep | None = None,
    smoothing: float | None = None,
    prior: Literal["dct", "tv"] | priors.Denoiser | None = None,
    iterations: int | None = None,
    callback: Callable[[np.ndarray], object] | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """One sharp picture from one or more shaken, misaligned, noisy or low-resolution frames.

    Every option left at None is estimated, or read from the files or from `model`.

    Parameters
    ----------
    images : arrays, paths, a folder, a video, a multi-page TIFF or a Burst
        Channels come last. Integers span their type's range; floats may have any.
    scale : {1, 2, 3, 4}, optional
        Output pixels across one input pixel; 1 unless `model` says otherwise.
    model : ForwardModel, optional
        What `fit` returned for these frames.
    reference : int or "best", optional
        The frame whose viewpoint, moment and exposure the result has; by default the first.
    cfa : str or array, optional
        Marks 2-D arrays as linear mosaics: "RGGB", or one period of colour indices.
    valid : array or sequence of arrays, optional
        Boolean masks of usable pixels, one for all frames or one each.
    levels : (float, float), optional
        Black and white in the input's units. They become 0 and 1.
    encoding : {"linear", "srgb"}, optional
    dark, flat : optional
        Frames like `images`, taken in the dark and of an even light. See `read`.
    max_blur : float, optional
        The longest shake in input pixels; 0 for none.
    lens : float or 2-D array, optional
        A blur to undo: a Gaussian's standard deviation in input pixels, or a kernel in output pixels, such as another
        model's.
    motion : {"translation", "homography", "flow"}, optional
        The kind of motion between frames.
    keep : {"reference", "common"}, optional
        What the result shows where the frames differ: what the reference does, by default, or what most of them do.
    smoothing : float, optional
        A factor on the weight of the prior.
    prior : {"dct", "tv"} or callable, optional
        By default "dct". A callable is `denoise(image, sigma) -> image`, on a tile with its channels last, about 0..1
        and perceptually encoded. Several threads may call it at once, unless `workers` is 1.
    iterations : int, optional
        Rounds of the non-blind step; by default until each tile has converged.
    callback : callable, optional
        Is given the whole image after each round. All tiles are then held in memory at once.
    workers : int, optional
        Threads; by default one for each core. The result does not depend on it.
    progress : bool, optional
        Whether to show a bar; by default only on a terminal.

    Returns
    -------
    float32 ndarray
        `scale` times a frame's size, in the frames' encoding, not clipped at white. Mosaics give linear camera RGB.

    Raises
    ------
    InputError
        If a frame or an option cannot be used.
    """
    burst = load(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding, dark=dark, flat=flat)
    factor, rounds, share = options.smoothing(smoothing), options.iterations(iterations), 0.0
    if not (prior is None or callable(prior) or (isinstance(prior, str) and prior in priors.BUILT_IN)):
        raise InputError(f'prior must be "dct", "tv" or a function of an image and sigma, not {prior!r}')
    if not (callback is None or callable(callback)):
        raise InputError(f"callback must be a function of the image, not {callback!r}")
    with threads(options.workers(workers)), progress_bar(progress) as bar:
        if model is None:
            share = 1 / (1 + np.sqrt(np.prod(burst.size) * options.scale(scale) ** 2 / BALANCED_PIXELS))
            model = fit_model(burst, _request(burst, scale, reference, max_blur, lens, motion, keep), bar, share)
        else:
            for name, value in (("max_blur", max_blur), ("motion", motion)):
                if value is not None:
                    raise InputError(f"{name} belongs to the fit, and cannot change a given model")
            burst = _matching(burst, model, "model", scale=scale, reference=reference, encoding=encoding, keep=keep)
            model = _ready(burst, model, _lens(lens, model.scale))
        model, advance = replace(model, smoothing=model.smoothing * factor), bar.stage("restoring", 1 - share)
        make_prior = partial(priors.Plugged, prior) if callable(prior) else priors.BUILT_IN[prior or "dct"]
        if callback is None:
            return burst.shaped(reconstruct(burst, model, advance, make_prior, rounds))
        for image in reconstruct_by_rounds(burst, model, make_prior, rounds):
            callback(burst.shaped(image).copy())
        return burst.shaped(image)


def uncertainty(images: Any, model: ForwardModel | None = None, **settings: Any) -> np.ndarray:
    """The standard deviation of `restore`'s result, in its shape and units.

    It is larger in fine detail, and where few frames are trusted. It allows for the usual error of a fitted shake or
    lens, and not for a failed fit.

    Parameters
    ----------
    images, model
        As for `restore`.
    **settings
        Those of `fit`. With a model, only `cfa`, `valid`, `levels`, `dark`, `flat`, `workers` and `progress`.
    """
    running = {name: settings.pop(name, None) for name in ("workers", "progress")}
    burst = load(images, **{name: settings.pop(name, None) for name in ("cfa", "valid", "levels", "dark", "flat")})
    if model is None:
        model = fit(burst, **settings, **running)
    elif settings:
        raise InputError(f"{next(iter(settings))} belongs to the fit, and cannot change a given model")
    burst = _matching(burst, model, "model")
    model = _ready(burst, model)
    with threads(options.workers(running["workers"])), progress_bar(running["progress"]) as bar:
        return burst.shaped(reconstruct(burst, model, bar.stage("restoring", 1), wanted=Tile.deviation))


def _request(burst: Burst, scale: Any, reference: Any, max_blur: Any, lens: Any, motion: Any, keep: Any) -> Request:
    options.frame_size(burst)
    checked = options.scale(scale), options.reference(reference, burst), options.max_blur(max_blur)
    return Request(*checked, _lens(lens, checked[0]), options.motion(motion), options.keep(keep))


def _lens(given: Any, scale: int) -> np.ndarray | None:
    lens = options.lens(given)
    return gaussian_lens(lens, scale) if isinstance(lens, float) else lens


def _ready(burst: Burst, model: ForwardModel, lens: np.ndarray | None = None) -> ForwardModel:
    """A given model, as the non-blind step takes it. One that was built from known parts has seen no frames yet."""
    is_fitted = model.history or any(frame.signature is not None for frame in model.frames)
    return replace(model if is_fitted else in_units_of(burst, model), lens=model.lens if lens is None else lens)


def _matching(burst: Burst, model: ForwardModel, role: str, **given: Any) -> Burst:
    """The burst as the model reads it, once the frames and the options are known to agree with the model."""
    if not isinstance(model, ForwardModel):
        raise InputError(f"{role} must be a ForwardModel, not {type(model).__name__}")
    if burst.cfa is None and model.cfa is not None and burst[0].ndim == 2:
        burst = replace(burst, cfa=model.cfa)
    model.check(burst)
    if not model.used:
        raise InputError("the model leaves out every frame")
    for name, value in given.items():
        if value is not None and value != "best" and value != getattr(model, name):
            raise InputError(f"{name} is {value!r}, but the model was fitted with {getattr(model, name)!r}")
    if role == "model":  # an initial one may be of other frames, as of the last window of a clip
        check_signatures(model, burst)
    return burst
