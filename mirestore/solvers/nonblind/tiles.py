"""The non-blind step over a whole picture, in overlapping tiles that bound its memory and share out its work."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from ..._runtime.threads import parallel_iterate, parallel_map
from ...burst import Burst
from ...model.frame import FrameModel
from ...model.parameters import Parameters
from ...operators.warp import rescaling
from ..priors import DctShrinkage, PriorMaker
from .restoration import Restoration
from .shadows import unlifted

Spans = tuple[tuple[int, int], ...]
Advance = Callable[[float], None]

TILE = 560  # output pixels; larger tiles waste less on overlap, but leave the cache
TILE_FLOATS = 30_000_000  # of samples, their weights and their positions; many frames get smaller tiles
FADE = 4  # pixels on either side of a border over which two tiles are blended


class Tile:
    """One part of the picture, and its restoration."""

    def __init__(self, burst: Burst, model: Parameters, spans: Spans, prior: PriorMaker) -> None:
        self._burst, self._model, lengths = burst, model, model.output_size
        self.parts, fades = zip(
            *(_faded(*span, length) for span, length in zip(spans, lengths, strict=True)), strict=True
        )
        self._share, self.restoration = np.outer(*fades), Restoration(burst, model, self.parts, prior)
        self._overlay = self._restored_overlay(burst, prior)

    def image(self) -> np.ndarray:
        """The tile's share of the result so far."""
        light = unlifted(self._burst, self._model, self.restoration.light())
        if self._overlay is not None:
            cover, fixed = self._overlay
            light += cover * (fixed - light)
        return self._share * self._model.response.to_values(light)

    def deviation(self) -> np.ndarray:
        """The tile's share of the result's standard deviation."""
        return self._share * np.sqrt(self.restoration.variance()) * self._model.response.slope(self.restoration.light())

    def _restored_overlay(self, burst: Burst, prior: PriorMaker) -> tuple[np.ndarray, np.ndarray] | None:
        """Its share of each pixel, and its light: that of one frame, which neither moves nor shakes."""
        model, corner = self._model, (self.parts[0].start, self.parts[1].start)
        to_frame = np.linalg.inv(model.to_output()) @ rescaling(1, corner)
        if model.overlay is None or not (cover := model.overlay.on_grid(to_frame, self._share.shape)).any():
            return None
        shown = model.reference if model.reference in model.used else model.used[0]
        frames = (
            FrameModel(shot=f.shot, read=f.read, usable=f.usable, used=i == shown) for i, f in enumerate(model.frames)
        )
        alone = replace(model, frames=tuple(frames), overlay=None, lens=np.ones((1, 1)))
        restoration = Restoration(burst, alone, self.parts, prior)
        restoration.solver.run()
        return cover, restoration.light()


def reconstruct(
    burst: Burst,
    model: Parameters,
    advance: Advance,
    prior: PriorMaker = DctShrinkage,
    rounds: int | None = None,
    wanted: Callable[[Tile], np.ndarray] = Tile.image,
) -> np.ndarray:
    """The (rows, columns, channels) image in the frames' encoding. `advance` hears of each share of the work done."""
    layout = _layout(model)

    def solved(spans: Spans) -> tuple[tuple, np.ndarray]:
        tile = Tile(burst, model, spans, prior)
        tile.restoration.solver.run(rounds)
        return tile.parts, wanted(tile)

    return _assembled(model, parallel_iterate(solved, layout), lambda: advance(1 / len(layout)))


def reconstruct_by_rounds(
    burst: Burst, model: Parameters, prior: PriorMaker, rounds: int | None
) -> Iterator[np.ndarray]:
    """The image after each round; the last is that of `reconstruct`. All tiles are in memory at once."""
    tiles = parallel_map(lambda spans: Tile(burst, model, spans, prior), _layout(model))
    steps = [(True for _ in tile.restoration.solver.rounds(rounds)) for tile in tiles]
    while any(parallel_map(lambda step: next(step, False), steps)):
        yield _assembled(model, parallel_iterate(lambda tile: (tile.parts, tile.image()), tiles), lambda: None)


def _assembled(model: Parameters, pieces: Iterable[tuple[tuple, np.ndarray]], placed: Callable[[], None]) -> np.ndarray:
    image = np.zeros((*model.output_size, model.channels), np.float32)
    for parts, planes in pieces:
        image[parts] += np.moveaxis(planes, 0, 2)
        placed()
    return image


def _layout(model: Parameters) -> list[Spans]:
    """The rows and columns of each tile. Long kernels need larger ones, or the margins would take all the time."""
    size = model.output_size
    held = len(model.used) * (3 + (model.channels if model.cfa is None else 1))  # floats for each pixel of a frame
    side = max(min(TILE, model.scale * np.sqrt(TILE_FLOATS / held)), 6 * model.reach, 4 * FADE)
    counts = [int(np.ceil(length / side)) for length in size]
    if counts == [1, 1] and max(size) > TILE / 2:  # for a second core; never by `workers`, which must not matter
        counts[int(np.argmax(size))] = 2
    return list(
        product(
            *(
                pairwise(np.linspace(0, length, count + 1).astype(int).tolist())
                for length, count in zip(size, counts, strict=True)
            )
        )
    )


def _faded(start: int, stop: int, length: int) -> tuple[slice, np.ndarray]:
    """A tile's span with its overlap, and its weights, which add up to 1 with its neighbours'."""
    part = slice(max(0, start - FADE), min(length, stop + FADE))
    pixels = np.arange(part.start, part.stop, dtype=np.float32) + 0.5
    rising = np.clip((pixels - start) / (2 * FADE) + 0.5, 0, 1) if start else np.ones_like(pixels)
    falling = np.clip((stop - pixels) / (2 * FADE) + 0.5, 0, 1) if stop < length else np.ones_like(pixels)
    return part, (rising * falling).astype(np.float32)
