"""The scene over one region. Enlarging iterates on the grey alone, and takes its colours from the result at scale 1."""

from dataclasses import replace

import cv2
import numpy as np

from ...burst import Burst
from ...model.parameters import Parameters
from ..priors import DctShrinkage, PriorMaker
from .admm import Solver
from .data_term import DataTerm, Region
from .highlights import separate_highlights
from .reference import missed_of_reference
from .variance import posterior_variance

CONTEXT = 8  # output pixels of data beyond a region, besides a quarter of the kernels' reach
COLOUR_ROUNDS, COLOUR_ALIASING = 4, 0.1  # colours have less detail than the grey, and it aliases less


class Restoration:
    """The `solver` of a region of output pixels, with the highlights and the colours that it leaves to others."""

    def __init__(self, burst: Burst, model: Parameters, region: Region, prior: PriorMaker) -> None:
        self._region, scale = region, model.scale
        self._colours: Restoration | None = None
        # Other bands than red, green and blue need not share their detail, and a user's denoiser expects them all.
        grey = scale > 1 and model.channels == 3 and model.cfa is None and prior is DctShrinkage
        if grey:
            coarse = replace(model, scale=1, lens=np.ones((1, 1)), aliasing=COLOUR_ALIASING)
            rows, columns = (slice(part.start // scale - 2, -(-part.stop // scale) + 2) for part in region)
            self._colours = Restoration(burst, coarse, (rows, columns), prior)
            self._colours.solver.run(COLOUR_ROUNDS)
        context = CONTEXT + int(model.reach / 4) + scale
        rows, columns = (slice(part.start - context, part.stop + context) for part in region)
        data = DataTerm(burst, model, (rows, columns), bool(grey))
        self._highlights, self._trim = separate_highlights(burst, data), context + data.imaging.margin
        self.solver: Solver = Solver(data, prior)

    def light(self) -> np.ndarray:
        """(channels, rows, columns) light so far."""
        scene = self.solver.result()
        light = self._trimmed(scene + (0 if self._highlights is None else self._highlights))
        light += missed_of_reference(self.solver.linear.data, scene, self._region)
        if self._colours is None:
            return light
        # Differences between colours are smooth in the root of light. All roots rise alike, until they give the grey.
        stabiliser = self.solver.stabiliser
        roots, grey = self._enlarged(stabiliser.of(self._colours.light())), stabiliser.of(light)
        roots -= roots.mean(axis=0)
        roots += np.sign(grey) * np.sqrt(np.maximum(grey**2 - np.mean(roots**2, axis=0), grey**2 / 4))
        return np.maximum(stabiliser.to_light(roots), self._colours.solver.linear.data.black)

    def variance(self) -> np.ndarray:
        """Of that light."""
        variance = self._trimmed(posterior_variance(self.solver))
        if self._colours is not None:
            colours = self._colours
            variance = variance + self._enlarged(colours._trimmed(posterior_variance(colours.solver))).clip(0)
        return variance / self.solver.stabiliser.stretch(self.light())

    def _trimmed(self, planes: np.ndarray) -> np.ndarray:
        return planes[..., self._trim : -self._trim, self._trim : -self._trim]

    def _enlarged(self, planes: np.ndarray) -> np.ndarray:
        """From the colours' region to this one."""
        assert self._colours is not None
        scale, pairs = self.solver.model.scale, zip(self._region, self._colours._region, strict=True)
        rows, columns = (slice(part.start - scale * own.start, part.stop - scale * own.start) for part, own in pairs)
        return np.array([cv2.resize(plane, None, None, scale, scale, cv2.INTER_CUBIC) for plane in planes])[
            :, rows, columns
        ]
