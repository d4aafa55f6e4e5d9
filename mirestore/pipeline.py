"""`fit` and `restore`: the stages in their order."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ._input import options
from ._runtime.progress import Progress, progress_bar
from ._runtime.threads import threads
from .burst import Burst, Encoding
from .calibration.stages import Request, fit_model
from .errors import InputError
from .io import load
from .model.forward import ForwardModel
from .model.signature import check_signatures
from .solvers.nonblind.tiles import reconstruct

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
    max_blur: float | None = None,
    lens: np.ndarray | None = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> ForwardModel:
    """The blind half of `restore`: estimate how the camera recorded each frame.

    The arguments are those of `restore`, and `restore(images, model=fit(images))` is `restore(images)`.

    Returns
    -------
    ForwardModel
    """
    burst = load(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding)
    with threads(options.workers(workers)), progress_bar(progress) as bar:
        return _fit(burst, scale, reference, max_blur, lens, bar, 1.0)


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
    max_blur: float | None = None,
    lens: np.ndarray | None = None,
    smoothing: float | None = None,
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
    max_blur : float, optional
        The longest shake in input pixels; 0 for none.
    lens : 2-D array, optional
        A known lens kernel in output pixels, such as another model's.
    smoothing : float, optional
        A factor on the weight of the prior.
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
    burst = load(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding)
    factor, share = options.smoothing(smoothing), 0.0
    with threads(options.workers(workers)), progress_bar(progress) as bar:
        if model is None:
            share = 1 / (1 + np.sqrt(np.prod(burst.size) * options.scale(scale) ** 2 / BALANCED_PIXELS))
            model = _fit(burst, scale, reference, max_blur, lens, bar, share)
        else:
            burst = _matching(burst, model, scale=scale, reference=reference, encoding=encoding, max_blur=max_blur)
            model = model if (kernel := options.lens(lens)) is None else replace(model, lens=kernel)
        image = reconstruct(
            burst, replace(model, smoothing=model.smoothing * factor), bar.stage("restoring", 1 - share)
        )
    return image[..., 0] if burst.cfa is None and burst[0].ndim == 2 else image


def _fit(
    burst: Burst, scale: Any, reference: Any, max_blur: Any, lens: Any, bar: Progress, share: float
) -> ForwardModel:
    options.frame_size(burst)
    request = Request(
        options.scale(scale), options.reference(reference, burst), options.max_blur(max_blur), options.lens(lens)
    )
    return fit_model(burst, request, bar, share)


def _matching(burst: Burst, model: ForwardModel, **given: Any) -> Burst:
    """The burst as the model reads it, once the frames and the options are known to agree with the model."""
    if not isinstance(model, ForwardModel):
        raise InputError(f"model must be a ForwardModel, not {type(model).__name__}")
    if burst.cfa is None and model.cfa is not None and burst[0].ndim == 2:
        burst = replace(burst, cfa=model.cfa)
    model.check(burst)
    check_signatures(model, burst)
    if not model.used:
        raise InputError("the model leaves out every frame")
    if given.pop("max_blur") is not None:
        raise InputError("max_blur belongs to the fit, and cannot change a given model")
    for name, value in given.items():
        if value is not None and value != "best" and value != getattr(model, name):
            raise InputError(f"{name} is {value!r}, but the model was fitted with {getattr(model, name)!r}")
    return burst
