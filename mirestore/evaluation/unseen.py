"""Detail of a result that no frame can see, because shake, the lens and the pixel all but cancel its frequencies.

Held-out frames cannot bear it out or refute it. A method may rightly infer some from the edges that the frames do show.
But the spectra of scenes fall, so detail that is much stronger than all they show in the octave below is false.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft

from ..model.forward import ForwardModel
from ..operators.filters import combined
from ..operators.sensor import block_centre
from .backprojection import DAMPING

BANDS = 16  # along each axis of the spectrum: enough to set a pattern apart, and each holds many frequencies
LEEWAY = 2  # in power, as the spectrum of a small picture is uneven


class Unseen(NamedTuple):
    """Root mean squares: of all the detail that no frame can see, and of the part that no scene would have."""

    detail: float
    excess: float


class UnseenDetail:
    """Measures results against all the frames of a model."""

    def __init__(self, model: ForwardModel) -> None:
        axes = [np.pi * np.arange(length) / length for length in model.output_size]  # the frequencies of the DCT
        optics, power = combined(model.lens, block_centre(model.scale)[0]), np.zeros(model.output_size, np.float32)
        for index in model.used:
            np.maximum(power, _power(combined(optics, model.kernel(index)), *axes), out=power)
        self._hidden = power < DAMPING  # where the loss gives up too
        self._starts = [np.unique(np.arange(BANDS) * length // BANDS) for length in model.output_size]
        self._hidden_sizes, self._shown_sizes = self._band_sums(self._hidden), self._band_sums(~self._hidden)
        radii = np.hypot.outer(*(axis[starts] for axis, starts in zip(axes, self._starts, strict=True))).ravel()
        finest_shown = radii[self._shown_sizes > self._hidden_sizes].max(initial=0)
        self._compared = radii >= np.minimum(radii, finest_shown)[:, None] / 2  # for each band, the others

    def __call__(self, image: np.ndarray) -> Unseen:
        spectra = fft.dctn(np.atleast_3d(image), axes=(0, 1), norm="ortho")
        power = np.square(spectra, dtype=float).mean(axis=2) / self._hidden.size
        hidden = self._band_sums(power * self._hidden)
        # A band that is mostly hidden counts for little here, or a pattern could excuse itself.
        shown = self._band_sums(power * ~self._hidden) / (self._shown_sizes + self._hidden_sizes)
        plausible = LEEWAY * (self._compared * shown).max(axis=1) * self._hidden_sizes
        return Unseen(float(np.sqrt(hidden.sum())), float(np.sqrt((hidden - plausible).clip(0).sum())))

    def _band_sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(values, self._starts[0], 0, float), self._starts[1], 1).ravel()


def _power(kernel: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The share of power that a kernel passes, on the better of the two diagonals that a cosine is made of."""
    down, across = (
        np.exp(1j * np.outer(axis, np.arange(side))).astype(np.complex64)
        for axis, side in zip((rows, columns), kernel.shape, strict=True)
    )
    along_rows = down @ kernel.astype(np.complex64)
    return np.maximum(np.abs(along_rows @ across.T), np.abs(along_rows @ across.conj().T)) ** 2
