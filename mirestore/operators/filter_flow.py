"""Efficient filter flow: Σ w P as overlapping cells, each convolved with its local kernel by FFT.

The blur is bilinear, so it comes as a pair: linear in the image for fixed weights, and the other way round.
"""

from dataclasses import dataclass

import numpy as np

from . import fft
from .base import LinearOperator, Shape, check_floats, check_shape
from .poses import PoseBasis
from .tiling import Tiling

FADE = 4  # pixels over which a cell hands over to the next; their kernels differ by a fraction of a pixel


class Cells:
    """The layout of a filter flow from a region and its `margin` to the region alone.

    Parameters
    ----------
    shape : (int, int)
        Of the blurred region.
    margin : int
        The kernels' radius.
    spacing : float
        About how far apart cells may be. They are set a little nearer or further to fill an efficient FFT.
    """

    def __init__(self, shape: tuple[int, int], margin: int, spacing: float) -> None:
        starts, windows, centres = zip(*(_divide(length, margin, spacing) for length in shape), strict=True)
        self.margin = margin
        self.source = Tiling(
            (shape[0] + 2 * margin, shape[1] + 2 * margin), starts, (np.ones_like(windows[0]), np.ones_like(windows[1]))
        )
        self.target = Tiling(shape, (starts[0] - margin, starts[1] - margin), windows)
        self.centres = np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1).reshape(-1, 2)
        self.tile_shape = self.source.tile_shape
        self.spectra_shape = len(self.centres), self.tile_shape[0], self.tile_shape[1] // 2 + 1

    def analyse(self, image: np.ndarray) -> np.ndarray:
        """The spectra of an image's cells. Every frame's blur starts from the same ones."""
        check_floats(image, self.source.input_shape, "the image to blur, with its margin,")
        return fft.rfft2(image, tiling=self.source)

    def synthesise(self, spectra: np.ndarray) -> np.ndarray:
        """The counterpart of `analyse` in an adjoint."""
        check_shape(spectra, (None, *self.spectra_shape), "the spectra of Cells")
        return fft.irfft2(spectra, tiling=self.source)


@dataclass(frozen=True, eq=False)
class FilterFlow(LinearOperator):
    """The blur as a function of the (channels, rows, columns) image, given each cell's transfer function."""

    cells: Cells
    transfer: np.ndarray

    def __post_init__(self) -> None:
        check_shape(self.transfer, self.cells.spectra_shape, "the transfer functions of FilterFlow")

    @property
    def input_shape(self) -> Shape:
        return self.cells.source.input_shape

    @property
    def output_shape(self) -> Shape:
        return self.cells.target.input_shape

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.from_spectra(self.cells.analyse(x))

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        return self.cells.synthesise(self.adjoint_spectra(y))

    def from_spectra(self, spectra: np.ndarray) -> np.ndarray:
        check_shape(spectra, (None, *self.cells.spectra_shape), "the spectra of FilterFlow")
        return fft.irfft2(spectra, self.transfer, self.cells.target)

    def adjoint_spectra(self, y: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of FilterFlow.adjoint")
        if onto is not None:
            check_shape(onto, (len(y), *self.cells.spectra_shape), "the spectra of FilterFlow")
        return fft.rfft2(y, self.transfer, self.cells.target, onto)


class FilterFlowOfWeights(LinearOperator):
    """The blur of a fixed image as a function of the pose weights: the matrix U of the paper."""

    def __init__(self, cells: Cells, basis: PoseBasis, image: np.ndarray) -> None:
        check_shape(basis.jacobians, (len(cells.centres), 2, 3), "the jacobians, one for each cell,")
        self.cells, self.basis, self.spectra = cells, basis, cells.analyse(image)

    @property
    def input_shape(self) -> Shape:
        return self.basis.input_shape

    @property
    def output_shape(self) -> Shape:
        return len(self.spectra), *self.cells.target.shape

    def __call__(self, x: np.ndarray) -> np.ndarray:
        transfer = fft.kernel_spectra(self.basis(x), self.cells.tile_shape)
        return FilterFlow(self.cells, transfer).from_spectra(self.spectra)

    def adjoint(self, y: np.ndarray) -> np.ndarray:
        check_floats(y, self.output_shape, "the input of FilterFlowOfWeights.adjoint")
        correlation = fft.irfft2(fft.rfft2(y, self.spectra, self.cells.target).sum(axis=0))
        return self.basis.adjoint(fft.central_lags(correlation, self.basis.radius))


def _divide(length: int, margin: int, spacing: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The starts, windows and centres of the cells along one axis."""
    fewest = max(1, round(length / max(spacing, 2 * FADE)))

    def transform_length(count: int) -> int:
        return fft.fast_length(-(-length // count) + 2 * margin + FADE * (count > 1))

    count = min(range(fewest, fewest + 1 + fewest // 4), key=lambda count: count * transform_length(count))
    step = -(-length // count)
    count = -(-length // step)
    starts = step * np.arange(count) - FADE // 2 * (count > 1)
    pixels = starts[:, None] - margin + np.arange(transform_length(count))
    # How far each pixel is past each border between cells; the outer borders never fade.
    borders = np.r_[-np.inf, step * np.arange(1, count), np.inf][:, None]
    entered, left = (np.clip((pixels + 0.5 - edge) / FADE + 0.5, 0, 1) for edge in (borders[:-1], borders[1:]))
    return starts, (entered - left).astype(np.float32), step * np.arange(count) + (step - 1) / 2
