"""Lens kernels K, in output pixels."""

import numpy as np

from ..operators.filters import combined


def square_pixel(scale: int) -> np.ndarray:
    """The kernel that makes D the mean over a whole input pixel. At ×3 and ×4 a Gaussian in its place loses 3 dB."""
    taps = np.ones(scale) if scale % 2 else np.resize([1.0, 0.0], scale - 1)
    return np.outer(taps, taps) / taps.sum() ** 2


def gaussian_kernel(covariance: np.ndarray) -> np.ndarray:
    """A sampled Gaussian with sum 1. It is widened below half a pixel, where sampling would lose its variance."""
    values, axes = np.linalg.eigh(covariance)
    radius = int(np.ceil(3 * np.sqrt(max(values.max(), 0))))
    values = np.maximum(values, 0.08 + 0.68 * values.clip(0))
    offsets = np.moveaxis(np.indices((2 * radius + 1,) * 2) - radius, 0, 2) @ axes
    kernel = np.exp(-0.5 * (offsets**2 / values).sum(axis=2))
    return kernel / kernel.sum()


def gaussian_lens(sigma: float, scale: int) -> np.ndarray:
    """A Gaussian blur of `sigma` input pixels in front of square pixels."""
    return combined(square_pixel(scale), gaussian_kernel((scale * sigma) ** 2 * np.eye(2)))
