"""`restore_video`: one result for each frame of a clip."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._input import options
from .._runtime.threads import threads
from ..burst import Encoding, as_burst
from ..errors import InputError
from ..io.choosing import MAX_FRAMES
from ..io.clip import one_by_one
from ..pipeline import restore
from .fitting import fitted, window_model
from .windows import Window, shots, windows


def restore_video(
    frames: Any,
    window: int = 7,
    scale: int = 1,
    *,
    cfa: Any = None,
    levels: tuple[float, float] | None = None,
    encoding: Encoding | None = None,
    max_blur: float | None = None,
    lens: float | np.ndarray | None = None,
    smoothing: float | None = None,
    workers: int | None = None,
) -> Iterator[np.ndarray]:
    """Restore each frame of a clip from the frames around it.

    Frames are read as results are asked for, and at most two windows of them are held. No window reaches across a cut.

    Parameters
    ----------
    frames : path, iterable of arrays or of paths, Clip or Burst
        A video, a stack, a folder of pictures, or any iterable of frames, such as a generator.
    window : int
        How many frames go into a result.
    scale : {1, 2, 3, 4}
    cfa, levels, max_blur, lens, smoothing, workers : optional
        As for `restore`.
    encoding : {"linear", "srgb"}, optional
        By default what the files state; else sRGB for colour and 8-bit frames, and linear for others.

    Returns
    -------
    iterator of float32 ndarray
        What `restore` gives, for each frame in turn: with that frame's viewpoint, moment and exposure.

    Raises
    ------
    InputError
        At once if an option or a path cannot be used, and for a frame when it is reached.
    """
    if not isinstance(window, Integral) or not 1 <= window <= MAX_FRAMES:
        raise InputError(f"window must be a count of 1 to {MAX_FRAMES} frames, not {window!r}")
    options.max_blur(max_blur)
    factor, workers = options.smoothing(smoothing), options.workers(workers)
    settings = {"scale": options.scale(scale), "max_blur": max_blur, "lens": options.lens(lens), "workers": workers}
    singles = (as_burst(frame, cfa=cfa, levels=levels, encoding=encoding) for frame in one_by_one(frames))

    def restored(each: Window) -> np.ndarray:
        with threads(workers):
            model = window_model(each)
        return restore(each.burst, model=model, smoothing=factor, workers=workers, progress=False)

    length = int(window)
    return (restored(each) for shot in shots(singles) for each in windows(fitted(shot, length, **settings), length))
