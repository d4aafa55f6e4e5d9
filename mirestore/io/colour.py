"""The sRGB standard (IEC 61966-2-1): its primaries and its transfer curve."""

import numpy as np

SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def to_srgb(light: np.ndarray) -> np.ndarray:
    """Linear light in 0..1, encoded."""
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def to_linear(values: np.ndarray) -> np.ndarray:
    """Encoded values in 0..1, as linear light."""
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
