"""The unknowns of one level. Arrays lead with the patch and then, if they have one, with the frame."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np

from ..._runtime import memory
from ..._runtime.threads import parallel_map
from ...operators import Differences, Warp, fft
from ._gradients import column_energy, difference_energy
from .lattice import Support
from .patches import Observations, Patches


@dataclass(eq=False)
class Estimate:
    """The latent images, whose differences are x; each frame's w and λ; and what follows from them.

    Updates write into the arrays, since a `part` shares them.
    """

    patches: Patches
    supports: list[list[Support]]  # for each frame and zone, the poses and their weights w
    seen: Observations
    images: np.ndarray
    spectra: np.ndarray  # of the images
    duals: np.ndarray  # of the x step's ADMM
    noise: np.ndarray  # λ
    transfer: np.ndarray  # the spectra of the local kernels
    footprint: np.ndarray  # ‖h‖²
    residual: np.ndarray  # y − H x before differences are taken

    @classmethod
    def first(cls, patches: Patches, supports: list[list[Support]], noise: np.ndarray) -> "Estimate":
        """With the reference for x."""
        seen, images = patches.observations, patches.first_guess()
        spectra, duals = fft.rfft2(images), np.zeros((len(images), 2, *patches.shape), np.float32)
        transfer = memory.empty((*noise.shape, *spectra.shape[1:]), spectra.dtype)
        derived = transfer, np.empty(noise.shape), memory.empty(seen.values.shape)
        estimate = cls(patches, supports, seen, images, spectra, duals, noise, *derived)
        set_kernels(estimate, patches.kernels(supports))
        return estimate

    def part(self, patches: slice) -> "Estimate":
        """A view of some of the patches."""
        _, _, seen, *arrays = vars(self).values()
        seen = Observations(*(each[patches] for each in seen))
        return Estimate(self.patches, self.supports, seen, *(each[patches] for each in arrays))

    @property
    def precision(self) -> np.ndarray:
        """1/λ, or 0 where a frame does not see a patch."""
        return (self.seen.counts > 0) / self.noise

    @property
    def viewers(self) -> np.ndarray:
        """L for each patch."""
        return np.maximum(1, np.count_nonzero(self.seen.counts, axis=1))

    @property
    def through_lens(self) -> np.ndarray:
        """The spectra of the images after the blur that all frames share."""
        return self.spectra * self.patches.common

    def differences(self) -> np.ndarray:
        """x in the observed part of each patch: (2, patches, n, n)."""
        return Differences()(self.images)[self.patches.inside]

    def squares(self) -> np.ndarray:
        """x², as the mean of a pixel's two differences."""
        down, across = self.differences()
        return (down * down + across * across) / 2

    def energy(self, samples: np.ndarray) -> np.ndarray:
        """The weighted sum of squared differences in each patch and frame: of the residual, ‖y − H x‖²."""
        return difference_energy(samples, self.seen.robust)

    def predict(self, spectra: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        """H x, from spectra like `through_lens`."""
        return self._warp()(self._blurred(spectra, transfer)).reshape(self.residual.shape)

    def slopes(self) -> np.ndarray:
        """The derivatives of H x by the samples' row and column."""
        return self._warp().slopes(self._blurred(self.through_lens, self.transfer)).reshape(2, *self.residual.shape)

    def backproject(self, samples: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """The spectra of the samples laid back on the latent grid, and correlated with what has these `spectra`."""
        planes = self._warp().adjoint(samples.reshape(-1, 1, *samples.shape[2:]))
        return fft.rfft2(planes.reshape(*samples.shape[:2], *self.patches.shape), spectra)

    def refresh(self) -> None:
        """Apply the exact H for the residual."""
        np.subtract(self.seen.values, self.predict(self.through_lens, self.transfer), out=self.residual)

    def _blurred(self, spectra: np.ndarray, transfer: np.ndarray) -> np.ndarray:
        return fft.irfft2(transfer, spectra[:, None]).reshape(-1, 1, *self.patches.shape)

    def _warp(self) -> Warp:
        return Warp(self.patches.shape, self.seen.positions.reshape(-1, *self.seen.positions.shape[2:]))


def patchwise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Share a function of an estimate, and of arrays that lead with its patches, over threads. Results are joined."""

    @wraps(function)
    def shared(estimate: Estimate, *arrays: np.ndarray, **options: Any) -> Any:
        results = parallel_map(
            lambda part: function(estimate.part(part), *(each[part] for each in arrays), **options),
            estimate.patches.parts,
        )
        if isinstance(results[0], tuple):
            return tuple(map(np.concatenate, zip(*results, strict=True)))
        return None if results[0] is None else np.concatenate(results)

    return shared


@patchwise
def set_kernels(estimate: Estimate, kernels: np.ndarray) -> None:
    """Take these local kernels, as `Patches.kernels` gives them."""
    estimate.transfer[...] = fft.kernel_spectra(kernels, estimate.patches.shape)
    estimate.footprint[...] = column_energy(estimate.transfer, estimate.patches.column_power)
    estimate.refresh()


def per_plane(values: np.ndarray) -> np.ndarray:
    """One number for each plane, shaped to scale it."""
    return values.astype(np.float32)[..., None, None]
