"""The data and the unknowns of one level, and H on one of its patches.

All of it is compiled, so that a thread takes its patches through a whole iteration, each within the cache.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime.compilation import compiled
from ...operators import _fft, _warp
from ._gradients import difference_gradient, multiplied


class Optics(NamedTuple):
    """What all patches of a level share.

    Attributes
    ----------
    whole, kernel, inside : Layout
        For the FFTs of a latent image, a kernel, and the observed part of an image.
    border, length : int
        The latent pixels before that part, and across it.
    delay : ndarray
        The spectrum of a shift from a kernel's corner to its middle.
    common : ndarray
        The spectrum of the blur that all frames share, and of the warp's prefilter.
    difference_power, observed_power : ndarray
        |∇|², and the power that the differences of a still frame's samples have of an image.
    column_power : ndarray
        The spectrum whose mean, weighted by a kernel's own, is ‖h‖²: the energy of a latent difference's footprint.
    """

    whole: _fft.Layout
    kernel: _fft.Layout
    inside: _fft.Layout
    border: int
    length: int
    delay: np.ndarray
    common: np.ndarray
    difference_power: np.ndarray
    observed_power: np.ndarray
    column_power: np.ndarray


class Estimate(NamedTuple):
    """Arrays that lead with the patch, and then with the frame if they differ by frame. Updates write into them."""

    values: np.ndarray  # y before differences are taken: light at the reference's exposure
    known: np.ndarray  # 1 where that counts
    robust: np.ndarray  # the root of each sample's weight within its patch: `known`, less where it keeps missing
    positions: np.ndarray  # of the samples in the latent image
    coverage: np.ndarray  # the share of a patch's differences that are observed
    image: np.ndarray  # whose differences are x
    spectrum: np.ndarray  # of that image
    duals: np.ndarray  # of the x step's ADMM
    kernels: np.ndarray  # the local kernels of w
    precision: np.ndarray  # 1/λ, or 0 where a frame does not see a patch
    variance_weight: np.ndarray  # on the w step's z‖h‖² term; 1 in the paper
    residual: np.ndarray  # y − H x before differences are taken
    misfit: np.ndarray  # ‖y − H x‖²
    spread: np.ndarray  # Σ_i z_il ‖h_il‖²
    cost: np.ndarray  # one number
    gradients: np.ndarray  # of the w step's cost by each kernel
    correlation: np.ndarray  # its Hessian, as a function of the shift between two poses
    moments: np.ndarray  # the `alignment_moments`


@compiled
def one_patch(e: Estimate, at: int) -> Estimate:
    """Views of the arrays, without their first axis."""
    return Estimate(
        e.values[at], e.known[at], e.robust[at], e.positions[at], e.coverage[at], e.image[at], e.spectrum[at],
        e.duals[at], e.kernels[at], e.precision[at], e.variance_weight[at], e.residual[at], e.misfit[at],
        e.spread[at], e.cost[at], e.gradients[at], e.correlation[at], e.moments[at],
    )  # fmt: skip


@compiled
def spectra_of(planes: np.ndarray, layout: _fft.Layout, times: np.ndarray) -> np.ndarray:
    """`rfft2` of a stack, times the conjugate of one spectrum, or of none if that stack is empty."""
    spectra = np.empty((len(planes), len(layout.down.roots), len(layout.across.roots) + 1), np.complex64)
    _fft.forward(planes, layout, times, np.zeros(len(planes), np.int64), spectra, np.bool_(False))
    return spectra


@compiled
def planes_of(spectra: np.ndarray, layout: _fft.Layout, times: np.ndarray, side: int) -> np.ndarray:
    """The counterpart of `spectra_of`."""
    planes = np.empty((len(spectra), side, side), np.float32)
    _fft.inverse(spectra, times, np.zeros(len(spectra), np.int64), layout, planes)
    return planes


@compiled
def blurred(transfer: np.ndarray, spectrum: np.ndarray, optics: Optics) -> np.ndarray:
    """The spline coefficients of an image behind the lens and each frame's kernel."""
    planes = planes_of(transfer, optics.whole, multiplied(spectrum, optics.common), spectrum.shape[1])
    return planes.reshape(len(planes), 1, *planes.shape[1:])


@compiled
def sampled(light: np.ndarray, patch: Estimate) -> np.ndarray:
    """Each frame's samples of its `blurred` light."""
    samples = np.empty((len(light), 1, *patch.values.shape[1:]), np.float32)
    _warp.transfer(light, patch.positions, np.empty((0, 0), np.uint8), samples, 1.0, np.bool_(True))
    return samples.reshape(patch.values.shape)


@compiled
def backprojected(patch: Estimate, optics: Optics, differences: bool) -> np.ndarray:
    """The spectra of each frame's weighted residual, or of ∇ᵀ∇ of it, taken back to just behind its kernel."""
    samples = difference_gradient(patch.residual, patch.robust) if differences else patch.residual * patch.robust
    planes, stack = np.zeros((len(samples), 1, *patch.image.shape[1:]), np.float32), (len(samples), 1)
    samples = samples.reshape(*stack, *samples.shape[1:])
    _warp.transfer(planes, patch.positions, np.empty((0, 0), np.uint8), samples, 1.0, np.bool_(False))
    return spectra_of(planes.reshape(len(planes), *planes.shape[2:]), optics.whole, optics.common)
