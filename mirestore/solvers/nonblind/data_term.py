"""The data term of the non-blind step over one region, with the exact H: ½ Σ_l ‖y_l − H_l x‖²_W."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._runtime.threads import parallel_map
from ...burst import Burst
from ...model.imaging import Imaging, View
from ...model.parameters import Parameters
from .weights import Samples, sample_weights, weighed

Region = tuple[slice, slice]


class DataTerm:
    """The samples of all used frames that fall in a region of the scene, their weights, and H.

    With `grey`, the scene and the samples are the mean of the channels.

    Attributes
    ----------
    samples : list of Samples
    weights : list of ndarray
        For each of `imaging.views`.
    """

    def __init__(self, burst: Burst, model: Parameters, region: Region | None = None, grey: bool = False) -> None:
        self.model, self.grey = model, grey
        unbalanced = tuple(replace(frame, balance=None) for frame in model.frames) if grey else ()
        self.imaging = Imaging(replace(model, channels=1, frames=unbalanced) if grey else model, model.used, region)
        self.samples = parallel_map(lambda view: self._read(burst, view), self.imaging.views)
        self.weights = parallel_map(self._weights, range(len(self)))

    def __len__(self) -> int:
        return len(self.imaging.views)

    @cached_property
    def black(self) -> float:
        """The least light that the scene may have: 0, unless all frames go below it, or the data have no black."""
        return -np.inf if self.model.response.black else min(0.0, max(float(each.light.min()) for each in self.samples))

    def moved(self, model: Parameters) -> "DataTerm":
        """The same samples of the whole picture, under a model with slightly other motion or flow."""
        other = copy(self)
        other.model, other.imaging = model, self.imaging.moved(model)
        return other

    def residual(self, at: int, predicted: np.ndarray) -> np.ndarray:
        """y − H x of one view, in place of H x. A clipped sample counts only while the estimate is too dark for it."""
        samples = self.samples[at]
        residual = np.subtract(samples.light, predicted, out=predicted)
        if len(samples.clipped):
            flat = residual.reshape(-1)
            flat[samples.clipped] = np.maximum(flat[samples.clipped], 0)
        return residual

    def descent(self, scene: np.ndarray, reweighing: bool = False) -> np.ndarray:
        """Hᵀ W (y − H x). If `reweighing`, W is first estimated from that residual."""

        def weighted(at: int, predicted: np.ndarray) -> np.ndarray:
            residual = self.residual(at, predicted)
            if reweighing:
                self.weights[at] = self._weights(at, residual)
            return np.multiply(residual, self.weights[at], out=residual)

        return self.imaging.there_and_back(scene, weighted)

    def _weights(self, at: int, residual: np.ndarray | None = None) -> np.ndarray:
        return sample_weights(self.model, self.imaging.views[at], self.samples[at], residual)

    def _read(self, burst: Burst, view: View) -> Samples:
        model, frame = self.model, self.model.frames[view.frame]
        light, clipped = model.response.read(burst, view.frame, view.rows, view.columns)
        usable = view.inside & frame.unmasked(view.rows, view.columns) & ~model.covered(view.rows, view.columns)
        if (mask := burst.valid[view.frame]) is not None:
            usable &= mask[view.rows, view.columns]
        if frame.offset:
            light -= np.float32(frame.offset)
        if self.grey:
            shares = np.ones(len(light)) if frame.balance is None else 1 / frame.balance
            light = np.einsum("c,cij->ij", np.float32(shares / len(light)), light)[None]
            clipped = clipped.min(axis=0, keepdims=True)
        return weighed(model, view, light, clipped, usable)
