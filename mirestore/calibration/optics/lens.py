"""The lens kernel K of one burst: a square pixel, and a Gaussian from how soft the scene comes out without one.

No held-out frame can tell K from a softer scene, so this rests on a prior: sharp photographs have much the same
spectrum, and some edges that are steps. It errs on the narrow side, since a lens that is too wide rings,
and one too narrow only leaves the picture soft.
"""

from dataclasses import replace

import numpy as np

from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...model.lens import gaussian_kernel, square_pixel
from ...motion.luminance import Luminance
from ...motion.texture import textured_squares
from ...operators.filters import combined
from ...solvers.nonblind.admm import QUICK_ROUNDS, Solver
from ...solvers.nonblind.data_term import DataTerm
from .sharpness import edge_variances, spectral_variances

# The least and the most variance that a sharp scene's own spectrum may show, in pixels at scale 2. The edges say which.
SOFTNESS = -0.12, 0.23
MOST_BY_EDGES = 0.38  # many a photograph has no sharper edges than this of its own
MOSAIC_SOFTNESS = 0.12  # that of mosaics, in input pixels, since demosaicking leaves the most
UNDERSTATEMENT = 1.6  # how much wider than its sharpest edges a blur may be: the prior steepens them
SLIGHT_SHAKE = 0.5  # input pixels
FEWEST_VIEWS = 3
SIDE = 72  # input pixels along a square, over the root of the scale
# Undoing a lens magnifies whatever of the finest detail is false. From this much `aliasing` the lens fades.
FALSE_DETAIL = 0.1
# Makers match lenses to pixels. Softness beyond this variance in input pixels is likelier the scene's, behind a lens of
# the usual one in output pixels.
WIDEST_MEAN, USUAL_VARIANCE = 0.33, 0.5
NARROWEST_IN_MOSAICS = 0.02  # times the scale, in input pixels; a smaller variance may be demosaicking's own
NARROWEST_VARIANCE = 0.15  # in output pixels; sharp scenes differ among themselves by as much


def with_lens(luminance: Luminance, model: ForwardModel) -> ForwardModel:
    """The model with the lens that a few textured squares show, when restored without one.

    At scale 1 there is none: the result is as sharp as the camera's still frames are. Shake kernels take in the
    blur that frames have in common, but for the square pixel that D was when they were fitted, at scale 2.
    """
    scale, bare = model.scale, replace(model, lens=np.ones((1, 1)))
    if scale == 1 or model.usual_extent > SLIGHT_SHAKE:
        return replace(model, lens=square_pixel(scale))
    width = min(int(SIDE / np.sqrt(scale)), *model.size)

    def restored(corner: np.ndarray) -> np.ndarray:
        rows, columns = (slice(int(start) * scale, (int(start) + width) * scale) for start in corner)
        data = DataTerm(luminance.burst, bare, (rows, columns), grey=model.cfa is None)
        margin = data.imaging.margin
        return Solver(data, reweighing=False).run(QUICK_ROUNDS).result()[:, margin:-margin, margin:-margin]

    scenes = parallel_map(restored, textured_squares(luminance, model, width, 4, central=True))
    return replace(model, lens=_estimated(scenes, model, 1 / (1 + (model.aliasing / FALSE_DETAIL) ** 4)))


def _estimated(scenes: list[np.ndarray], model: ForwardModel, belief: float) -> np.ndarray:
    """K from (channels, rows, columns) light that was restored with no lens, with its variance times `belief`."""
    scale = model.scale
    pictures, covariance = [scene.mean(axis=0) for scene in scenes], np.zeros((2, 2))
    # With hardly any shift between frames, the softness is that of interpolation.
    views = len(np.unique(model.motion[model.used, :2, 2].round(1), axis=0))
    if views >= FEWEST_VIEWS and (edges := edge_variances(pictures, scale)) is not None:
        variances = spectral_variances(pictures, scale)
        plain = model.cfa is None and not model.has_moving_scene  # the errors of flow soften edges too
        by_edges = min(0.9 * edges.mean(), MOST_BY_EDGES) if plain else -np.inf
        variances -= (
            np.clip(variances.mean() - by_edges, *SOFTNESS) if model.cfa is None else MOSAIC_SOFTNESS * scale**2
        )
        # A smooth texture has a steep spectrum of its own, but then its edges are sharp.
        variances *= np.clip(UNDERSTATEMENT * edges.mean() / max(variances.mean(), 1e-9), 0, 1)
        likely = 1 / (1 + (max(variances.mean(), 0) / scale**2 / WIDEST_MEAN) ** 16)
        variances -= plain * SOFTNESS[1] * ((scale / 2) ** 2 - 1)  # what the frames cannot resolve passes for blur
        variances = belief * (likely * variances + (1 - likely) * USUAL_VARIANCE)
        down, falling, across, rising = variances
        mean, stretch, shear = (down + falling + across + rising) / 4, (down - across) / 2, (falling - rising) / 2
        covariance = np.array([[mean + stretch, shear], [shear, mean - stretch]])
    values, axes = np.linalg.eigh(covariance)
    # Processed frames have the whole pixel for an aperture. A photosite's may be smaller, and is left to the Gaussian.
    aperture = square_pixel(scale if model.cfa is None else 1)
    if model.cfa is not None:
        values *= np.clip(values.mean() / (NARROWEST_IN_MOSAICS * scale**3) - 1, 0, 1)
    aperture_variance = aperture.sum(axis=0) @ (np.arange(len(aperture)) - len(aperture) // 2) ** 2
    values = values - aperture_variance
    return combined(aperture, gaussian_kernel((axes * np.where(values < NARROWEST_VARIANCE, 0, values)) @ axes.T))
