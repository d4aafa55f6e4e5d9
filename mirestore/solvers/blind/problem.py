"""The blind problem at one level of the pyramid: its data, its unknowns, and the way from and to a model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...operators import Shake
from ...operators.poses import CUBIC_REACH
from ._gradients import difference_energy
from .alignment import on_reference_grid, realigned, recentred
from .estimate import Estimate
from .lattice import Support
from .patches import Patches

FIRST_NOISE, LEAST_NOISE = 0.05, 3e-3  # λ, relative to a patch's mean squared difference


@dataclass(frozen=True)
class Stage:
    """What a level is asked to do.

    Attributes
    ----------
    pixel : float
        The width of a latent pixel, in input pixels.
    budget : float
        Latent pixels in all patches together.
    iterations : int
        At most.
    node : float
        The pose lattice's step, in latent pixels.
    lambda_scale : float
        A factor on λ. At 1 only clear edges remain in x, which finds the kernels; below, texture refines them.
    variance_weight : float
        Of the w step's z‖h‖² term, as far as the misfit is not the sensor's noise; 1 in the paper. It widens kernels.
    settled : float
        The level ends once the kernels change by less than this share, and the motion by as many pixels.
    """

    pixel: float
    budget: float
    iterations: int = 0
    node: float = 1.0
    lambda_scale: float = 1.0
    variance_weight: float = 0.0
    settled: float = 0.015


@dataclass(frozen=True)
class FreeParameters:
    """What the blind solver may change.

    Attributes
    ----------
    longest_shift : float
        Of any pose, in input pixels; 0 holds the shakes as they are.
    motion : {"translation", "homography", None}
        None holds the motion as it is.
    anchor : int or None
        A frame that is held at rest, and counts for as much as all the others.
    zones : (int, int)
        How many bands, down and across, have weights of their own. One of the two is 1.
    """

    longest_shift: float = np.inf
    motion: Literal["translation", "homography"] | None = "homography"
    anchor: int | None = None
    zones: tuple[int, int] = (1, 1)


class Problem:
    """It starts from `model`, on the patches that `guide` or `luminance` favours.

    Attributes
    ----------
    frames : list of FrameModel
        The used frames, with their motion so far.
    texture : (patches, 1) ndarray
        Each patch's mean squared difference.
    longest : float
        The largest shift of any pose, in latent pixels.
    """

    def __init__(
        self,
        luminance: Luminance,
        model: ForwardModel,
        stage: Stage,
        free: FreeParameters,
        guide: Luminance | None = None,
    ) -> None:
        self.start, self.stage, self.free, self.history = model, stage, free, list(model.history)
        zones = (np.argwhere(np.ones(free.zones)) + 0.5) / free.zones * model.size - model.camera.centre
        self.patches = patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance, zones)
        self.frames = [model.frames[index] for index in model.used]
        self.longest = min(free.longest_shift / patches.pixel, patches.radius - CUBIC_REACH)

        seen = patches.observations
        energies = difference_energy(seen.values, seen.known).sum(axis=1, keepdims=True)
        self.texture = energies / np.maximum(1, seen.counts.sum(axis=1, keepdims=True))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2

        # A step in roll moves a corner by one and a half of those in pitch or yaw.
        spacing = stage.node * patches.pixel * np.array([1, 1, 3 / np.hypot(*model.size)])
        bound = patches.corner_jacobians, (free.longest_shift or np.inf) / patches.pixel
        supports = [[Support.of(each.shake.at(zone), spacing).within(*bound) for zone in zones] for each in self.frames]
        noise = np.full(seen.counts.shape, FIRST_NOISE * stage.lambda_scale * self.texture)
        self.estimate = Estimate.first(patches, supports, noise)

    def candidates(self) -> dict[int, list[Support]]:
        """The poses that the next w step may use, for each frame but the anchor, and each zone."""
        patches = self.patches
        return {
            frame: [each.grown(patches.corner_jacobians, self.longest, roll=len(patches) >= 4) for each in zones]
            for frame, zones in enumerate(self.estimate.supports)
            if self.start.used[frame] != self.free.anchor
        }

    def align(self) -> float:
        """One step of every frame's motion. Returns how far they moved, in latent pixels."""
        if not self.free.motion:
            return 0.0
        self.frames, moved = realigned(self.estimate, self.frames, self.start.size, self.free.motion == "translation")
        return moved

    def model(self) -> ForwardModel:
        """The model with this level's motion and shakes."""
        frames, free = dict(zip(self.start.used, self.frames, strict=True)), self.free
        for index, zones in zip(self.start.used, self.estimate.supports, strict=True) if free.longest_shift else ():
            shake = Shake.joined([each.cleaned().shake() for each in zones], self.patches.zones)
            frames[index] = replace(frames[index], shake=shake)
        model = replace(self.start.with_frames(frames), history=tuple(self.history))
        if not free.motion:
            return model
        return on_reference_grid(recentred(model, free.motion == "translation") if free.longest_shift else model)
