"""What the frames' values span: black, white and the clipping level, and the encoding to assume."""

from dataclasses import replace

import numpy as np

from ...burst import Burst
from ...model.response import Response
from ...model.signature import Model

SURVEYED_ROWS = 256
TAILS = (0.01, 0.999)  # quantiles that no hot pixel, cosmic ray or star moves far
FOOTROOM = 0.1  # of the span between them: noise reaches no further below zero, or below the darkest of a scene
CLIPPED_SHARE = 0.99  # of the top value; compression scatters clipped pixels a little below it


def surveyed_response(burst: Burst) -> Response:
    """Black is zero, unless the values go well below it, or stand on a pedestal that is higher than they span.

    Without a stated encoding, colour and 8-bit pictures are taken to be made for screens, and all else by instruments.
    """
    lines = slice(None, None, max(1, burst.size[0] // SURVEYED_ROWS) | 1)
    frames = []
    for index, valid in enumerate(burst.valid):
        samples = burst.samples(index, lines, lines)
        frames.append((samples if valid is None else samples[valid[lines, lines]]).ravel())
    frames = [each for each in frames if len(each)] or [np.zeros(1)]
    lows, highs = np.transpose([np.quantile(each[:: 1 + len(each) // SURVEYED_ROWS**2], TAILS) for each in frames])
    low, high = float(np.median(lows)), float(np.median(highs))
    zero = max(0.0, burst.levels[0] / (burst.levels[0] - burst.levels[1]))  # above 0 for signed integers

    nominal = burst.stored_type == np.uint8 or (low > -FOOTROOM * (high - low) and zero == 0 and 0.25 < high < 1.5)
    offset = high > low and not -FOOTROOM <= (low - zero) / (high - low) <= 1
    for_screens = burst.stored_type == np.uint8 or (burst.channels == 3 and (nominal or not offset))
    encoding = burst.encoding or ("srgb" if for_screens else "linear")
    black = low - FOOTROOM * (high - low) if offset and encoding == "linear" and burst.cfa is None else zero
    white = 1.0 if nominal and black == 0 else high if high > black else black + 1

    # Only clipping makes several frames reach exactly the same top.
    top = float(max(each.max() for each in frames))
    clipped = CLIPPED_SHARE <= top <= 1 or (top > low and sum(np.sum(each == top) for each in frames) > 2 * len(frames))
    return Response(encoding, black, white, black + CLIPPED_SHARE * (top - black) if clipped else np.inf)


def in_units_of(burst: Burst, model: Model) -> Model:
    """A model that was never fitted, with the range and the brightness of these frames, which scale the prior."""
    white = surveyed_response(burst).white if model.response == Response("linear") else model.response.white
    unit, response = white / model.response.white, replace(model.response, white=white)
    light = np.abs(response.read(burst, model.used[0], *model.whole)[0])
    valid = burst.valid[model.used[0]]
    frames = tuple(
        replace(frame, shot=frame.shot / unit, read=frame.read / unit**2, offset=frame.offset / unit)
        for frame in model.frames
    )
    lit = light.ravel() if valid is None else light[:, valid]
    return replace(model, frames=frames, response=response, brightness=max(lit.mean() if lit.size else 0, 1e-4))
