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
from ..priors import DctShrinkage, Prior
from .admm import Solver
from .data_term import DataTerm
from .highlights import separate_highlights
from .variance import posterior_variance

Spans = tuple[tuple[int, int], ...]
Advance = Callable[[float], None]

TILE = 560  # output pixels; larger tiles waste less on overlap, but leave the cache
FADE = 4  # pixels on either side of a border over which two tiles are blended
CONTEXT = 8  # pixels of data beyond those, besides a quarter of the kernels' reach


class Tile:
    """One part of the picture, and its solver."""

    def __init__(self, burst: Burst, model: Parameters, spans: Spans, prior: Callable[[], Prior]) -> None:
        self._burst, self._model, self._prior = burst, model, prior
        self.parts, fades = zip(
            *(_faded(*span, length) for span, length in zip(spans, model.output_size, strict=True)), strict=True
        )
        self._share, self._context = np.outer(*fades), CONTEXT + int(model.reach / 4) + model.scale
        data = self._data_term(model)
        self._highlights = separate_highlights(burst, data)
        self.solver, self._overlay = Solver(data, prior()), self._restored_overlay()

    def image(self) -> np.ndarray:
        """The tile's share of the result so far."""
        light = self._trimmed(self.solver, self.solver.result() + (0 if self._highlights is None else self._highlights))
        if self._overlay is not None:
            cover, fixed = self._overlay
            light += cover * (fixed - light)
        return self._share * self._model.response.to_values(light)

    def deviation(self) -> np.ndarray:
        """The tile's share of the result's standard deviation."""
        deviation = np.sqrt(posterior_variance(self.solver)) * self._model.response.slope(self.solver.result())
        return self._share * self._trimmed(self.solver, deviation)

    def _data_term(self, model: Parameters) -> DataTerm:
        rows, columns = (slice(part.start - self._context, part.stop + self._context) for part in self.parts)
        return DataTerm(self._burst, model, (rows, columns))

    def _trimmed(self, solver: Solver, planes: np.ndarray) -> np.ndarray:
        trim = self._context + solver.linear.data.imaging.margin
        return planes[:, trim:-trim, trim:-trim]

    def _restored_overlay(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Its share of each pixel, and its light: that of one frame, which neither moves nor shakes."""
        model, corner = self._model, (self.parts[0].start, self.parts[1].start)
        to_frame = np.linalg.inv(model.to_output()) @ rescaling(1, corner)
        if model.overlay is None or not (cover := model.overlay.on_grid(to_frame, self._share.shape)).any():
            return None
        shown = model.reference if model.reference in model.used else model.used[0]
        frames = (
            FrameModel(shot=f.shot, read=f.read, usable=f.usable, used=i == shown) for i, f in enumerate(model.frames)
        )
        solver = Solver(
            self._data_term(replace(model, frames=tuple(frames), overlay=None, lens=np.ones((1, 1)))), self._prior()
        )
        return cover, self._trimmed(solver, solver.run().result())


def reconstruct(
    burst: Burst,
    model: Parameters,
    advance: Advance,
    prior: Callable[[], Prior] = DctShrinkage,
    rounds: int | None = None,
    wanted: Callable[[Tile], np.ndarray] = Tile.image,
) -> np.ndarray:
    """The (rows, columns, channels) image in the frames' encoding. `advance` hears of each share of the work done."""
    layout = _layout(model)

    def solved(spans: Spans) -> tuple[tuple, np.ndarray]:
        tile = Tile(burst, model, spans, prior)
        tile.solver.run(rounds)
        return tile.parts, wanted(tile)

    return _assembled(model, parallel_iterate(solved, layout), lambda: advance(1 / len(layout)))


def reconstruct_by_rounds(
    burst: Burst, model: Parameters, prior: Callable[[], Prior], rounds: int | None
) -> Iterator[np.ndarray]:
    """The image after each round; the last is that of `reconstruct`. All tiles are in memory at once."""
    tiles = parallel_map(lambda spans: Tile(burst, model, spans, prior), _layout(model))
    steps = [(True for _ in tile.solver.rounds(rounds)) for tile in tiles]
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
    counts = [int(np.ceil(length / max(TILE, 6 * model.reach))) for length in size]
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
