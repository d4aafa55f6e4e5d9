"""What held-out frames cannot tell about a lens, taken from the statistics of scenes instead.

A lens K with the image x predicts the same frames as no lens with K ∗ x. So the loss only bounds K from above, and a
network finds it easier to leave the blur in than to undo it. But over many scenes, power falls as a power of the
frequency, while behind a lens of covariance C it falls faster:

    log P(ω) = a − α log |ω| + b(direction of ω) − ωᵀ C ω
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal.windows import hann
from torch import Tensor, nn

from ..burst import Burst
from ..errors import InputError
from ..model.forward import ForwardModel
from ..model.response import channels_first
from ..pipeline import restore

# Lengths and frequencies are for scales 1 and 2. At higher ones they keep their size in input pixels.
PATCH = 48  # output pixels across one periodogram
BAND = (0.2, 2.0)  # radians a pixel: lower, the patch's window leaks; higher, a burst recovers too little
LARGEST_WINDOW = 256  # input pixels across the part of a burst that is restored
DEEPEST_LOSS = 3.0  # nats of power; where the lens takes more, what is left is mostly noise
SMOOTHING = 2.0  # noise that is left in a restoration passes for detail that the lens let through
BAND_ROUNDS = 4  # the band depends on C, and C on the band
WEIGHT = 1.0  # an error of 3 % in the transfer function then costs a fifth of a typical L1 loss
TINY_POWER = 1e-12  # gives a flat picture a logarithm


class LensPrior(nn.Module):
    """Holds a lens's transfer function, at the frequencies that scenes can vouch for, near to the one that they show.

    The loss is left to shape the rest: higher frequencies, and anything lopsided. Softness that all the scenes share
    counts as the lens's, so they should be many, varied and in focus.

    Parameters
    ----------
    bursts : iterable of (Burst, ForwardModel)
        From one camera, at one scale.

    Attributes
    ----------
    covariance : (2, 2) ndarray
        C, in squared output pixels.
    """

    frequencies: Tensor
    transfer: Tensor

    def __init__(self, bursts: Iterable[tuple[Burst, ForwardModel]]) -> None:
        super().__init__()
        spectra = []
        for burst, model in bursts:
            stretch = max(1, model.scale / 2)
            spectra.append(_log_spectrum(_restore_without_lens(burst, model), round(PATCH * stretch)))
        axis = 2 * np.pi * np.fft.fftfreq(len(spectra[0]))
        grid = np.stack(np.meshgrid(axis, axis, indexing="ij"), axis=-1)
        radius = stretch * np.linalg.norm(grid, axis=-1)
        band = (BAND[0] < radius) & (radius < BAND[1])
        self.covariance = _fit_covariance(grid[band], np.mean(spectra, axis=0)[band])
        transfer = np.exp(-_power_lost(grid[band], self.covariance) / 2)
        self.register_buffer("frequencies", torch.tensor(grid[band], dtype=torch.float32))
        self.register_buffer("transfer", torch.tensor(transfer, dtype=torch.float32))

    def forward(self, kernel: Tensor) -> Tensor:
        """The penalty on an odd-sized kernel."""
        offsets = torch.cartesian_prod(*(torch.arange(side).to(kernel) - side // 2 for side in kernel.shape))
        transfer = torch.cos(self.frequencies @ offsets.T) @ kernel.flatten()
        return WEIGHT * (transfer - self.transfer).square().mean()


def _restore_without_lens(burst: Burst, model: ForwardModel) -> np.ndarray:
    """K ∗ x in the middle of the picture: free of shake, aliasing, the colour filter and most noise."""
    window = [slice(max(0, side - LARGEST_WINDOW) // 2, min(side, (side + LARGEST_WINDOW) // 2)) for side in model.size]
    without_lens = replace(model.window(*window), lens=np.ones((1, 1)), smoothing=SMOOTHING * model.smoothing)
    return restore(burst.crop(*window), model=without_lens, workers=torch.get_num_threads(), progress=False)


def _log_spectrum(image: np.ndarray, side: int) -> np.ndarray:
    """The logarithm of the mean periodogram of half-overlapping patches."""
    if min(image.shape[:2]) < side:
        raise InputError(f"learning a lens takes results of at least {side} pixels a side, not {image.shape[:2]}")
    patches = sliding_window_view(channels_first(image).mean(axis=0), (side, side))[:: side // 2, :: side // 2]
    window = np.outer(hann(side), hann(side))
    means = np.tensordot(patches, window / window.sum())[..., None, None]
    return np.log(np.mean(np.abs(np.fft.fft2(window * (patches - means))) ** 2, axis=(0, 1)) + TINY_POWER)


def _fit_covariance(frequencies: np.ndarray, log_power: np.ndarray) -> np.ndarray:
    """C of the formula above, by least squares."""
    down, across = frequencies.T
    radius, angle = np.hypot(down, across), np.arctan2(down, across)
    lens_terms = [-(down**2), -2 * down * across, -(across**2)]
    scene_terms = [np.ones_like(radius), np.log(radius), np.cos(2 * angle), np.sin(2 * angle)]
    terms, covariance = np.transpose(lens_terms + scene_terms), np.zeros((2, 2))
    for _ in range(BAND_ROUNDS):
        # Each ring of frequencies counts the same, however many it holds.
        weights = (_power_lost(frequencies, covariance) < DEEPEST_LOSS) / np.sqrt(radius)
        rows, both, columns = np.linalg.lstsq(terms * weights[:, None], log_power * weights, rcond=None)[0][:3]
        variances, axes = np.linalg.eigh([[rows, both], [both, columns]])
        covariance = (axes * variances.clip(0)) @ axes.T  # no lens sharpens
    return covariance


def _power_lost(frequencies: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """ωᵀ C ω."""
    return np.sum(frequencies @ covariance * frequencies, axis=-1)
