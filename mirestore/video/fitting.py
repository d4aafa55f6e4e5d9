"""Each window's model, with settings that follow those of the window before it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..model.forward import ForwardModel
from ..pipeline import fit
from .windows import Window

GLIDE = 1.05  # the most by which the prior's weight changes from one frame to the next; too little to be seen


def fitted(windows: Iterable[Window], **settings: Any) -> Iterator[tuple[Window, ForwardModel]]:
    """The windows of one shot with their models. `settings` are keywords for `fit`."""
    previous = None
    for window in windows:
        model = _fit_window(window, previous, settings)
        if previous:
            held = previous.smoothing
            model = replace(model, smoothing=float(np.clip(model.smoothing, held / GLIDE, held * GLIDE)))
        yield window, model
        previous = model


def _fit_window(window: Window, previous: ForwardModel | None, settings: dict[str, Any]) -> ForwardModel:
    held: dict[str, Any] = {"lens": previous.lens} if previous else {}
    return fit(window.burst, reference=window.reference, progress=False, **settings | held)
