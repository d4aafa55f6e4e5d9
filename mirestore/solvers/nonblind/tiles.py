"""The non-blind step over a whole picture, in overlapping tiles that bound its memory and share out its work."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from ..._runtime.threads import parallel_iterate
from ...burst import Burst
from ...model.forward import ForwardModel
from ...model.frame import FrameModel
from ...operators.warp import rescaling
from .admm import Solver
from .data_term import DataTerm
from .highlights import separate_highlights

TILE = 560  # output pixels; larger tiles waste less on overlap, but leave the cache
TILE_PER_REACH = 6  # long kernels need larger tiles
FADE = 4  # pixels on either side of a border over which two tiles are blended
CONTEXT = 8  # pixels of data beyond those, besides a share of the kernels' reach
CONTEXT_PER_REACH = 0.25


def reconstruct(burst: Burst, model: ForwardModel, advance: Callable[[float], None] = lambda share: None) -> np.ndarray:
    """The (rows, columns, channels) image in the frames' encoding. `advance` hears of each share of the work done."""
    size, reach = model.output_size, model.reach
    counts = [int(np.ceil(length / max(TILE, TILE_PER_REACH * reach))) for length in size]
    if counts == [1, 1] and max(size) > TILE / 2:  # for a second core; never by `workers`, which must not matter
        counts[int(np.argmax(size))] = 2
    spans = (
        pairwise(np.linspace(0, length, count + 1).astype(int)) for length, count in zip(size, counts, strict=True)
    )
    tiles = list(product(*spans))
    context = CONTEXT + int(CONTEXT_PER_REACH * reach) + model.scale

    def restore_tile(tile: tuple[tuple[int, int], ...]) -> tuple[tuple[slice, ...], np.ndarray]:
        parts, fades = zip(*(_faded(*span, length) for span, length in zip(tile, size, strict=True)), strict=True)
        rows, columns = (slice(part.start - context, part.stop + context) for part in parts)
        data = DataTerm(burst, model, (rows, columns))
        trim = context + data.imaging.margin
        lamps = separate_highlights(burst, data)
        light = Solver(data).run().result() + (0 if lamps is None else lamps)
        light = light[:, trim:-trim, trim:-trim]
        if model.overlay is not None and (cover := _cover(model, parts)).any():
            fixed = DataTerm(burst, _overlay_model(model), (rows, columns))
            trim = context + fixed.imaging.margin
            light += cover * (Solver(fixed).run().result()[:, trim:-trim, trim:-trim] - light)
        values = model.response.to_values(light)
        return parts, np.moveaxis(values * np.outer(*fades), 0, 2)

    image = np.zeros((*size, model.channels), np.float32)
    for parts, values in parallel_iterate(restore_tile, tiles):
        image[parts] += values
        advance(1 / len(tiles))
    return image


def _cover(model: ForwardModel, parts: tuple[slice, ...]) -> np.ndarray:
    """The overlay's share of each output pixel."""
    assert model.overlay is not None
    to_frame = np.linalg.inv(model.to_output()) @ rescaling(1, (parts[0].start, parts[1].start))
    return model.overlay.on_grid(to_frame, (parts[0].stop - parts[0].start, parts[1].stop - parts[1].start))


def _overlay_model(model: ForwardModel) -> ForwardModel:
    """The model of what is fixed to the sensor: one frame, which neither moves nor shakes."""
    shown = model.used[0] if model.reference is None else model.reference
    frames = tuple(
        FrameModel(shot=frame.shot, read=frame.read, usable=frame.usable, used=index == shown)
        for index, frame in enumerate(model.frames)
    )
    return replace(model, frames=frames, overlay=None, lens=np.ones((1, 1)))


def _faded(start: int, stop: int, length: int) -> tuple[slice, np.ndarray]:
    """A tile's span with its overlap, and its weights, which add up to 1 with its neighbours'."""
    part = slice(int(max(0, start - FADE)), int(min(length, stop + FADE)))
    pixels = np.arange(part.start, part.stop, dtype=np.float32) + 0.5
    rising = np.clip((pixels - start) / (2 * FADE) + 0.5, 0, 1) if start else np.ones_like(pixels)
    falling = np.clip((stop - pixels) / (2 * FADE) + 0.5, 0, 1) if stop < length else np.ones_like(pixels)
    return part, (rising * falling).astype(np.float32)
