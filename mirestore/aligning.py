"""`align`: the frames themselves on the reference's grid, for stacking them some other way."""

from typing import Any

import cv2
import numpy as np
from scipy import ndimage

from .burst import Burst
from .enlarging import enlarged
from .io import load
from .loss import frames_of
from .model.forward import ForwardModel
from .model.response import channels_first, channels_last
from .operators import Warp
from .operators.warp import SPLINE_REACH, rescaling
from .pipeline import fit

MASKED_SHARE = 0.05  # of a pixel's bilinear weights: less than this on masked samples or beyond the frame is no harm


def align(
    images: Any, model: ForwardModel | None = None, *, valid: Any = None, levels: tuple[float, float] | None = None
) -> np.ma.MaskedArray:
    """The frames, each moved by its homography and its flow onto the reference's grid.

    They keep their size, blur, noise and exposure. The colours that a mosaic lacks are interpolated.

    Parameters
    ----------
    images : arrays, paths, a folder, a video, a multi-page TIFF or a Burst
    model : ForwardModel, optional
        Of these frames. By default it is fitted.
    valid, levels : optional
        As for `fit`.

    Returns
    -------
    float32 masked array, shape (frames, rows, columns[, channels])
        In the units of `restore`'s result. Masked, and 0, are the pixels that a frame does not show: beyond its
        borders, under its mask or an overlay, and all of a frame that was left out.

    Raises
    ------
    InputError
        If the frames cannot be used, or are not the model's.
    """
    burst = load(images, valid=valid, levels=levels)
    model = fit(burst) if model is None else model
    burst = frames_of(model, burst)
    return np.ma.stack([aligned_frame(burst, model, index) for index in range(len(model))])


def aligned_frame(burst: Burst, model: ForwardModel, index: int, scale: int = 1) -> np.ma.MaskedArray:
    """One frame of `align`, enlarged by `scale`, for a burst that is known to be the model's."""
    frame, whole, picture = model.frames[index], model.whole, enlarged(burst, index, 1)
    known = frame.unmasked(*whole) & ~model.covered(*whole)
    if (valid := burst.valid[index]) is not None:
        known &= valid
    if known.any() and not known.all():  # the spline would ring at the rim of a hole
        picture = picture[*ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)]

    # A known kernel may lie off its centre, which moves the picture too.
    sources, found = frame.sources(rescaling(1, frame.shake.mean[:2]), model.size)
    seen = found & (cv2.remap(known.astype(np.float32), sources[1], sources[0], cv2.INTER_LINEAR) > 1 - MASKED_SHARE)
    if scale > 1:
        sources = np.array([cv2.resize(axis, None, fx=scale, fy=scale) for axis in sources])
        seen = seen.repeat(scale, axis=0).repeat(scale, axis=1)
    planes = [ndimage.spline_filter(plane, 2, np.float32) for plane in channels_first(picture)]
    padded = np.pad(planes, [(0, 0), *[(SPLINE_REACH,) * 2] * 2], "reflect")
    (moved,) = Warp(padded.shape[1:], sources[None] + SPLINE_REACH)(padded[None])
    hidden = np.broadcast_to(~seen, moved.shape).copy()
    return np.ma.MaskedArray(channels_last(moved * seen, picture.ndim), channels_last(hidden, picture.ndim))
