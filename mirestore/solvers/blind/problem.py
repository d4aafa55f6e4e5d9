"""The blind problem at one level of the pyramid: its data, its unknowns, and the way from and to a model."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...operators import Shake
from ...operators.poses import CUBIC_REACH
from ._gradients import difference_energy
from .alignment import on_reference_grid, realigned, recentred, usual_bending
from .lattice import Support
from .patches import Patches
from .updates import Estimate, FrameEstimate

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
    caution : float
        A factor on λ. At 1 only clear edges remain in x, which finds the kernels; below, texture refines them.
    variance_weight : float
        Of the w step's z‖h‖² term, besides what the sensor's noise calls for; 1 in the paper.
    settled : float
        The level ends once the kernels change by less than this share, and the motion by as many pixels.
    """

    pixel: float
    budget: float
    iterations: int = 0
    node: float = 1.0
    caution: float = 1.0
    variance_weight: float = 0.0
    settled: float = 0.015


@dataclass(frozen=True)
class Freedom:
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
    texture : ndarray
        Each patch's mean squared difference.
    longest : float
        The largest shift of any pose, in latent pixels.
    bending : float
        The `usual_bending` that `align` assumes.
    """

    def __init__(
        self, luminance: Luminance, model: ForwardModel, stage: Stage, freedom: Freedom, guide: Luminance | None = None
    ) -> None:
        self.start, self.stage, self.freedom, self.history = model, stage, freedom, list(model.history)
        zones = (np.argwhere(np.ones(freedom.zones)) + 0.5) / freedom.zones * model.size - model.camera.centre
        self.patches = patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance, zones)
        self.frames = [model.frames[index] for index in model.used]
        self.longest = min(freedom.longest_shift / patches.pixel, patches.radius - CUBIC_REACH)
        self.bending = usual_bending([frame.motion for frame in self.frames], model.size)

        observations = patches.observations
        energies = sum(difference_energy(seen.values, seen.known)[0] for seen in observations)
        self.texture = energies / np.maximum(1, sum(seen.counts for seen in observations))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2

        # A step in roll moves a corner by one and a half of those in pitch or yaw.
        spacing = stage.node * patches.pixel * np.array([1, 1, 3 / np.hypot(*model.size)])
        noise = FIRST_NOISE * stage.caution * self.texture
        bound = patches.corner_jacobians, (freedom.longest_shift or np.inf) / patches.pixel
        unknowns = [
            FrameEstimate(seen, [Support.of(frame.shake.at(zone), spacing).within(*bound) for zone in zones], noise)
            for seen, frame in zip(observations, self.frames, strict=True)
        ]
        self.estimate = Estimate(patches, patches.first_guess(), unknowns)

    def candidates(self, frame: FrameEstimate) -> list[Support]:
        """The poses that a frame's next w step may use, for each zone."""
        patches = self.patches
        return [each.grown(patches.corner_jacobians, self.longest, roll=len(patches) >= 4) for each in frame.supports]

    def align(self, index: int) -> float:
        """One step of a used frame's motion. Returns how far it moved, in latent pixels."""
        if not self.freedom.motion:
            return 0.0
        unknowns, shifts_only = self.estimate.frames[index], self.freedom.motion == "translation"
        self.frames[index], moved = realigned(
            self.estimate, unknowns, self.frames[index], self.start.size, self.bending, shifts_only
        )
        return moved

    def model(self) -> ForwardModel:
        """The model with this level's motion and shakes."""
        frames, freedom = dict(zip(self.start.used, self.frames, strict=True)), self.freedom
        for index, unknowns in zip(self.start.used, self.estimate.frames, strict=True) if freedom.longest_shift else ():
            shake = Shake.joined([each.cleaned().shake() for each in unknowns.supports], self.patches.zones)
            frames[index] = replace(frames[index], shake=shake)
        model = replace(self.start.with_frames(frames), history=tuple(self.history))
        if not freedom.motion:
            return model
        return on_reference_grid(recentred(model, freedom.motion == "translation") if freedom.longest_shift else model)
