"""The lens that scores go through: the likeliest one for a burst, and the narrowest and widest that are plausible.

`fit` errs on the narrow side, which is safe for a picture. A judge that did so would favour soft results, and those
that share the fit's guess. No frame can tell a soft lens from a soft scene, so this weighs how soft the scene looks
against how much sharp scenes differ, and against what lenses are usual.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..burst import Burst
from ..calibration.optics.sharpness import edge_variances, spectral_variances
from ..model.forward import ForwardModel
from ..model.lens import gaussian_lens, square_pixel
from ..pipeline import restore

# A width is the standard deviation, in input pixels, of a Gaussian on top of a square pixel.
USUAL_WIDTH = 0.3  # makers match a lens to its pixels, and this is the pixel's own
WIDTH_SPREAD = 0.5  # of the logarithm: nine lenses in ten then lie between 0.13 and 0.7
NARROWEST, WIDEST = 0.02, 1.5
PIXELS_PER_WIDTH = 32  # a frame must be so many widths across, or few of its samples would see only the image
PLAUSIBLE = (0.05, 0.5, 0.95)  # quantiles

# Variances are in output pixels. These describe what photographs in focus show behind known lenses, at any scale.
SCENE_SPREAD = 0.35  # how much their own softness differs
RELATIVE_SPREAD = 0.25  # the error of the measurement grows with the variance
EDGE_SHARE = 2 / 3  # of the variance is left in edges, which the prior steepens
# How far the spectrum's variance may be from that of the edges. It reads too little where a wide lens leaves only
# noise, and too much in a smooth texture with sharp edges.
EDGE_LEEWAY = (-1.5, 0.3)
FAINTEST = 0.5  # of a frame's noise; a window with less contrast shows only the prior's smoothing

WINDOW, MOST_WINDOWS = 256, 3  # input pixels, and windows along each axis: enough edges, at a bounded cost


class Lenses(NamedTuple):
    """Kernels in output pixels, and the narrowest, the likeliest and the widest width."""

    likeliest: np.ndarray
    others: tuple[np.ndarray, ...]
    widths: tuple[float, float, float] | None


def scoring_lenses(burst: Burst, model: ForwardModel, workers: int | None = None) -> Lenses:
    """The lenses through which to score results of this burst.

    At scale 1 there is nothing to estimate: a result is meant to be as sharp as the camera's still frames.
    """
    if model.scale == 1:
        return Lenses(model.lens, (), None)
    widths = np.geomspace(NARROWEST, min(WIDEST, min(model.size) / PIXELS_PER_WIDTH), 400)
    variances = (model.scale * widths) ** 2
    cost = (np.log(widths / USUAL_WIDTH) / WIDTH_SPREAD) ** 2 / 2
    if (shown := _shown_variance(burst, model, workers)) is not None:
        spread = np.hypot(SCENE_SPREAD, RELATIVE_SPREAD * variances)
        cost += ((shown - variances) / spread) ** 2 / 2 + np.log(spread)
    belief = np.cumsum(np.exp(cost.min() - cost))
    narrowest, likeliest, widest = np.interp(PLAUSIBLE, belief / belief[-1], widths).tolist()
    others = gaussian_lens(narrowest, model.scale), gaussian_lens(widest, model.scale)
    return Lenses(gaussian_lens(likeliest, model.scale), others, (narrowest, likeliest, widest))


def _shown_variance(burst: Burst, model: ForwardModel, workers: int | None) -> float | None:
    """The blur that is left in the scene once the shake and the pixel are undone; None if it has no edges."""
    pictures = []
    for window in product(*map(_windows, model.size)):
        scene = restore(
            burst.crop(*window),
            model=model.window(*window),
            lens=square_pixel(model.scale),
            workers=workers,
            progress=False,
        )
        if scene.std(axis=(0, 1)).max() > FAINTEST * np.median(model.noise[model.used]):
            pictures.append(np.atleast_3d(model.response.to_light(scene)).mean(axis=2))
    if not pictures or (edges := edge_variances(pictures, model.scale)) is None:
        return None
    variance = np.clip(
        spectral_variances(pictures, model.scale).mean(), *(edges.mean() / EDGE_SHARE + np.array(EDGE_LEEWAY))
    )
    return max(float(variance), 0.0)  # no lens sharpens, so less is the scene's own


def _windows(length: int) -> list[slice]:
    """Parts of one length, each in the middle of its share of an axis."""
    count = min(MOST_WINDOWS, -(-length // WINDOW))
    share = length // count
    side = min(share, WINDOW)
    return [slice(start, start + side) for start in range((share - side) // 2, count * share, share)]
