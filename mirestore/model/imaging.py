"""The operator H: a forward model's factors, put together over a region of the scene.

Poses are taken about the reference's axes, so the blur comes before the warp: H = g M D T K Σ w P. All frames then
share the scene's FFT, and only a frame's own samples are interpolated, which at scale s is s² times fewer.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np

from .._runtime import memory
from .._runtime.threads import parallel_map
from ..operators import Cells, FilterFlow, Sensor, Shake, fft
from ..operators.filters import combined
from ..operators.poses import CUBIC_REACH
from ..operators.sensor import block_centre, colour_indices
from ..operators.warp import SPLINE_REACH, project, rescaling, spline_prefilter
from .parameters import Parameters

Result = TypeVar("Result")

KERNEL_DRIFT = 0.22  # output pixels by which a typical pose may move from one cell to the next
ZONE_SHARE = 0.75
LARGEST_CELL = 300  # longer FFTs leave the cache
PREFILTER_REACH = 3  # the spline prefilter falls sixfold with each pixel


@dataclass(frozen=True, eq=False)
class View:
    """One frame's samples of a region.

    Attributes
    ----------
    frame : int
    rows, columns : slice
        The part of the frame.
    sensor : Sensor
    inside : (h, w) bool ndarray
        The samples that lie within the region. The others are extrapolated.
    """

    frame: int
    rows: slice
    columns: slice
    sensor: Sensor
    inside: np.ndarray


class Imaging:
    """H for several frames: the scene's light over a region and its `margin`, to a list of samples.

    Parameters
    ----------
    model : Parameters
    frames : sequence of int
    region : (slice, slice), optional
        In output pixels; it may reach beyond the picture. By default the whole picture, with whole frames.

    Attributes
    ----------
    shape : (int, int, int)
        Channels, rows and columns of the scene.
    radius : int
        Of the shakes' kernels.
    optics : ndarray
        The kernel of the lens and of D.
    spacing : float
        Over how many output pixels the kernels stay about the same.
    views : list of View
    blurs : dict
        The `FilterFlow` of each distinct shake, with the indices of its views. Still frames share one.
    """

    def __init__(self, model: Parameters, frames: Sequence[int], region: tuple[slice, slice] | None = None) -> None:
        self.model, self.region = model, region or (slice(0, model.output_size[0]), slice(0, model.output_size[1]))
        self._corner = np.array([part.start for part in self.region]) - SPLINE_REACH
        rows, columns = (part.stop - part.start + 2 * SPLINE_REACH for part in self.region)
        shakes = [model.frames[index].shake for index in frames]
        corners = self._corner + np.array([[0, 0], [0, columns], [rows, 0], [rows, columns]])
        self.radius = int(np.ceil(max(shake.reach(model.jacobians(corners)) for shake in shakes))) + CUBIC_REACH

        block, offset = block_centre(model.scale)
        self.optics = combined(model.lens, block)
        margin = max(self.radius - 1, PREFILTER_REACH) + max(self.optics.shape) // 2
        self.margin, self.shape = margin + SPLINE_REACH, (model.channels, rows + 2 * margin, columns + 2 * margin)
        to_light = rescaling(1, offset - self._corner) @ model.to_output()
        self._view = partial(_view, to_light=to_light, shape=(rows, columns), whole=region is None)
        self.views = parallel_map(partial(self._view, model), frames)
        self.spacing = min(_cell_spacing(model, shakes, corners, margin), max(LARGEST_CELL, 6 * margin))
        self._lay_out_blurs(Cells((rows, columns), margin, self.spacing))

    def moved(self, model: Parameters) -> "Imaging":
        """The operator of a model that differs from this one's only in some frames' motion or flow."""
        other, same = copy(self), [new is old for new, old in zip(model.frames, self.model.frames, strict=True)]
        other.model = model
        other.views = parallel_map(lambda view: view if same[view.frame] else self._view(model, view.frame), self.views)
        return other

    def _lay_out_blurs(self, cells: Cells) -> None:
        self.cells = cells
        tile, centres = self.cells.tile_shape, self.cells.centres + self._corner
        self.prefilter = spline_prefilter(*fft.frequencies(tile)).astype(np.float32)
        common = fft.kernel_spectra(self.optics.astype(np.float32), tile) * self.prefilter
        shakes = [self.model.frames[view.frame].shake for view in self.views]
        self.blurs: dict[FilterFlow, list[int]] = {}
        if still := [index for index, shake in enumerate(shakes) if shake.still]:
            self.blurs[FilterFlow(self.cells, np.repeat(common[None], len(centres), axis=0))] = still

        def blur(index: int) -> FilterFlow:
            transfer = fft.kernel_spectra(self.model.shake_kernels(self.views[index].frame, centres, self.radius), tile)
            return FilterFlow(self.cells, np.multiply(transfer, common, out=transfer))

        shaken = [index for index in range(len(shakes)) if index not in still]
        self.blurs |= {each: [index] for each, index in zip(parallel_map(blur, shaken), shaken, strict=True)}

    def __call__(self, scene: np.ndarray, out: Sequence[np.ndarray] | None = None) -> list[np.ndarray]:
        return self.each(
            scene, lambda index, light: self.views[index].sensor(light, None if out is None else out[index])
        )

    def each(
        self, scene: np.ndarray, use: Callable[[int, np.ndarray], Result], views: Container[int] | None = None
    ) -> list[Result]:
        """`use(index, light)` for each of the `views`, by default all, with the blurred light that its sensor takes."""
        spectra = self.cells.analyse(scene)

        def through(blur: FilterFlow) -> list[tuple[int, Result]]:
            members = [index for index in self.blurs[blur] if views is None or index in views]
            light = blur.from_spectra(spectra) if members else spectra
            return parallel_map(lambda index: (index, use(index, light)), members)

        results = dict(chain(*parallel_map(through, self.blurs)))
        return [results[index] for index in sorted(results)]

    def adjoint(self, samples: Sequence[np.ndarray]) -> np.ndarray:
        """The counterpart of a call. Unless they are mosaics, the samples may have any number of channels."""
        channels = len(samples[0]) if self.model.cfa is None else self.shape[0]
        return self._back(lambda blur: (samples[index] for index in self.blurs[blur]), channels, samples[0].dtype)

    def there_and_back(self, scene: np.ndarray, respond: Callable[[int, np.ndarray], np.ndarray]) -> np.ndarray:
        """The `adjoint` of `respond(index, samples)` for each view's samples, a view at a time within the cache."""
        spectra = self.cells.analyse(scene)

        def responses(blur: FilterFlow) -> Iterator[np.ndarray]:
            light = blur.from_spectra(spectra)
            return (respond(index, self.views[index].sensor(light)) for index in self.blurs[blur])

        return self._back(responses, len(scene), scene.dtype)

    def _back(
        self, samples: Callable[[FilterFlow], Iterator[np.ndarray]], channels: int, dtype: np.dtype
    ) -> np.ndarray:
        spectra = None
        for blur, members in self.blurs.items():
            light = memory.zeros((channels, *self.cells.target.shape), dtype)
            for index, each in zip(members, samples(blur), strict=True):
                self.views[index].sensor.adjoint(each, light)
            spectra = blur.adjoint_spectra(light, spectra)
        assert spectra is not None
        return self.cells.synthesise(spectra)


def _cell_spacing(model: Parameters, shakes: Sequence[Shake], corners: np.ndarray, margin: int) -> float:
    """As wide as the kernels' drift allows, but not so narrow that the margins take all the time."""
    here, further = model.jacobians(corners), model.jacobians(corners + np.sqrt(0.5))
    drift = max(np.sqrt(np.max(((further - here) @ shake.poses.T) ** 2 @ shake.weights * 2)) for shake in shakes)
    zoned = (np.diff(np.unique(axis)) for shake in shakes for axis in shake.zones.T)
    zone = model.scale * min(gaps.min(initial=np.inf) for gaps in zoned)
    return max(1.5 * margin, min(KERNEL_DRIFT / max(drift, 1e-9), ZONE_SHARE * zone))


def _view(model: Parameters, index: int, to_light: np.ndarray, shape: tuple[int, int], whole: bool) -> View:
    frame = model.frames[index]
    first, last = np.zeros(2, int), np.array(model.size)
    if not whole:
        outline = project(np.linalg.inv(to_light @ frame.motion), np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * shape)
        slack = 0 if frame.flow is None else np.abs(frame.flow.values).max()
        first = np.clip(np.floor(outline.min(axis=0) - slack), 0, last - 1).astype(int)
        last = np.clip(np.ceil(outline.max(axis=0) + slack), first + 1, last).astype(int)
    rows, columns = (slice(int(start), int(stop)) for start, stop in zip(first, last, strict=True))
    positions = frame.positions(rescaling(1, first), (rows.stop - rows.start, columns.stop - columns.start), to_light)
    inside = (positions.min(axis=0) >= 1) & (positions[0] <= shape[0] - 2) & (positions[1] <= shape[1] - 2)
    colours = None if model.cfa is None else colour_indices(model.cfa, rows, columns)
    sensor = Sensor(shape, positions, colours, float(frame.gain), frame.local_gains(rows, columns, colours))
    return View(index, rows, columns, sensor, inside)
