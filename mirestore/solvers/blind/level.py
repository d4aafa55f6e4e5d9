"""One level of the pyramid: the paper's updates in turn, with the heuristics that make them work on photographs."""

from dataclasses import dataclass, replace

import numpy as np

from ..._runtime.threads import parallel_map, serially
from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from ...operators import fft
from ...operators.poses import CUBIC_REACH
from ...operators.warp import project
from . import updates
from ._gradients import alignment_moments, difference_energy
from .alignment import BLOCK, recentred, refined_motion, usual_bending
from .lattice import Support
from .patches import Patches
from .single_image import update_cartoon
from .updates import Estimate, FrameEstimate

WARM_UP = 3  # x steps before the kernels are trusted to the estimate
SHARED_PIXELS = 100_000  # latent ones, from which a level is worth sharing out over threads
SETTLED = 0.015  # a level ends once the kernels change by less than this, and the motion by under ALIGNED pixels
ALIGNED = 0.02
FEWEST_ITERATIONS = 3
FIRST_NOISE, LEAST_NOISE = 0.05, 3e-3  # λ, relative to a patch's mean squared difference
ROLL_STEP = 1.5  # the lattice's step in roll moves a corner by this many of its steps in pitch or yaw
PATCHES_FOR_ROLL = 4
SHARP_FAVOUR = 4.0  # when sharp frames lead, λ falls with this power of a frame's detail above the median
ALIGN_EVERY = 3
CLEAN_EVERY = 3
OVERSHOOT = 3.0  # of the w step, with several frames; it about halves the iterations needed
# The cost of a step in roll, for each observed value. Without it, noise is fitted as roll.
ROLL_COST = 0.001  # shared among the frames, or four if they are fewer
STRAY_ROLL_COST = 0.06  # likewise, for a step off the path: a curve has one roll at each pitch and yaw
SINGLE_ROLL_COST = 0.02
EDGE_PRICE = 0.025  # relative to the frame's variance
EDGE_PRICE_POWER = 1.3  # coarser levels keep fewer edges
EDGE_PRICE_DECAY = 0.88  # as the kernel improves, fainter edges can be trusted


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
    spread : float
        The weight of the w step's z‖h‖² term; 1 in the paper.
    led : bool
        Whether the sharpest frames count for far more than the others.
    """

    pixel: float
    budget: float
    iterations: int
    node: float = 1.0
    caution: float = 1.0
    spread: float = 0.0
    led: bool = False


class Level:
    """The blind problem at one resolution, started from `model`, on the patches that `guide` or `luminance` favours."""

    def __init__(self, luminance: Luminance, model: ForwardModel, stage: Stage, guide: Luminance | None = None) -> None:
        self.start, self.stage, self.history = model, stage, list(model.history)
        self.patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance)
        self.frames = [model.frames[index] for index in model.used]
        self.lone = len(self.frames) == 1
        self.contrast = luminance.variance(model.used[0]) if self.lone else 0.0

        observations = self.patches.observations
        energies = np.array([difference_energy(seen.values, seen.known)[0] for seen in observations])
        self.energies = energies.sum(axis=1) + 1e-30
        self.detail = self.energies / [max(1, seen.counts.sum()) for seen in observations]
        self.handicaps = (np.median(self.detail) / self.detail).clip(0, 1) ** (SHARP_FAVOUR * stage.led)
        self.handicaps *= np.mean(1 / self.handicaps)
        self.texture = energies.sum(axis=0) / np.maximum(1, sum(seen.counts for seen in observations))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2
        spacing = stage.node * self.patches.pixel * np.array([1, 1, ROLL_STEP / (np.hypot(*model.size) / 2)])
        unknowns = [
            FrameEstimate(seen, Support.of(frame.shake, spacing), FIRST_NOISE * stage.caution * handicap * self.texture)
            for seen, frame, handicap in zip(observations, self.frames, self.handicaps, strict=True)
        ]
        self.small = len(self.patches) * self.patches.shape[0] ** 2 < SHARED_PIXELS
        with serially(self.small):
            self.estimate = Estimate(self.patches, self.patches.first_guess(), unknowns)
            self._warm_up()

    def run(self, reach: float) -> "Level":
        """Iterate until settled. No pose may shift a point by over `reach` input pixels; at 0, w is held as it is."""
        reach = min(reach / self.patches.pixel, self.patches.radius - CUBIC_REACH)
        for iteration in range(self.stage.iterations):
            with serially(self.small):
                change, moved = self._iterate(iteration, reach)
            if change < SETTLED and moved < ALIGNED and iteration + 1 >= FEWEST_ITERATIONS:
                break
        return self

    def model(self) -> ForwardModel:
        """The model with this level's motion and shakes."""
        frames = list(self.start.frames)
        for index, frame, unknowns in zip(self.start.used, self.frames, self.estimate.frames, strict=True):
            frames[index] = replace(frame, shake=unknowns.support.cleaned().shake())
        return recentred(replace(self.start, frames=tuple(frames), history=tuple(self.history)))

    def neglect(self) -> float:
        """How much more of the sharpest frame's detail is left unexplained than of the usual frame's."""
        shares = np.array([frame.misfit.sum() for frame in self.estimate.frames]) / self.energies
        return float(shares[self.detail.argmax()] / (np.median(shares) + 1e-30))

    def disagreement(self) -> float:
        """How far the frames are from showing any one scene. It spends the level.

        It is the mean log of misfit over texture in small blocks, within which a change of encoding is about a factor.
        """
        for frame in self.estimate.frames:
            frame.noise = LEAST_NOISE * self.texture
        with serially(self.small):
            self._warm_up()
        pairs = ((frame.observation, frame.residual) for frame in self.estimate.frames)
        moments = np.sum([alignment_moments(np.array([seen.values] * 2), r, seen.known, BLOCK) for seen, r in pairs], 0)
        texture, misfit = moments[moments[..., 0] > 0].T[[0, 5]]
        return float(np.log(misfit.clip(0) / texture + 1e-9).mean()) if len(texture) else 0.0

    def _warm_up(self) -> None:
        for _ in range(WARM_UP):
            updates.update_image(self.estimate)

    def _iterate(self, iteration: int, reach: float) -> tuple[float, float]:
        """One round of Algorithm 1. Returns how much the kernels changed and, in latent pixels, the motion."""
        estimate = self.estimate
        if self.lone:
            price = EDGE_PRICE * self.patches.pixel**EDGE_PRICE_POWER * EDGE_PRICE_DECAY**iteration
            update_cartoon(estimate, price * self.contrast)
        else:
            updates.update_image(estimate)
        variances = updates.update_variances(estimate)
        correlations = updates.autocorrelations(estimate) if reach else None
        bending = usual_bending([frame.motion for frame in self.frames], self.start.size)

        def update_frame(index: int) -> tuple[float, float]:
            frame, change, moved = estimate.frames[index], 0.0, 0.0
            if not self.lone and (iteration % ALIGN_EVERY == 0 or not reach):
                moved = self._align(index, bending)
            spread = updates.posterior_variance(frame, variances) * frame.observation.coverage
            if correlations is not None:
                change = self._update_shake(frame, spread, correlations, reach, clean=iteration % CLEAN_EVERY == 1)
            frame.noise = self.stage.caution * updates.update_noise(frame, spread) + LEAST_NOISE * self.texture
            return change, moved

        change, moved = np.mean(parallel_map(update_frame, range(len(self.frames))), axis=0).tolist()
        # A frame with a lower λ than the rest would draw x to itself, fit better still, and end up called sharp.
        usual_noise = np.exp(np.mean([np.log(frame.noise) for frame in estimate.frames], axis=0))
        for frame, handicap in zip(estimate.frames, self.handicaps, strict=True):
            frame.noise = np.maximum(frame.noise, usual_noise) * handicap
        self.history.append(Iteration(self.patches.pixel, updates.cost(estimate, variances), change))
        return change, moved

    def _update_shake(
        self, frame: FrameEstimate, spread: np.ndarray, correlations: tuple, reach: float, clean: bool
    ) -> float:
        patches = self.patches
        candidates = frame.support.grown(patches.corner_jacobians, reach, roll=len(patches) >= PATCHES_FOR_ROLL)
        rolls = np.abs(candidates.nodes[:, 2] - candidates.weights @ candidates.nodes[:, 2])
        if self.lone:
            prices = SINGLE_ROLL_COST * rolls
        else:
            prices = (ROLL_COST * rolls + STRAY_ROLL_COST * candidates.stray_rolls()) / max(4, len(self.frames))
        prices *= self.stage.node * frame.observation.counts.sum()
        spread = spread * self.stage.spread
        overshoot = 1.0 if self.lone else OVERSHOOT
        change = updates.update_weights(self.estimate, frame, candidates, spread, correlations, prices, overshoot)
        if clean and len((cleaned := frame.support.cleaned()).nodes) < len(frame.support.nodes):
            frame.support = cleaned
            frame.set_transfer(patches, patches.transfer(cleaned.poses, cleaned.weights))
            self.estimate.refresh(frame)
        return change

    def _align(self, index: int, bending: float) -> float:
        frame, unknowns, patches = self.frames[index], self.estimate.frames[index], self.patches
        seen = unknowns.observation
        slopes = seen.warp.slopes(fft.irfft2(self.estimate.through_lens, unknowns.transfer)[:, None])[:, :, 0]
        moments = alignment_moments(slopes, unknowns.residual, seen.known, BLOCK)
        moments[..., :6] *= unknowns.precision[:, None, None, None]
        middles = np.indices(moments.shape[1:3]).reshape(2, -1).T * BLOCK + (BLOCK - 1) / 2
        points = project(frame.motion, np.concatenate([project(grid, middles) for grid in seen.grids]))
        motion = refined_motion(frame.motion, moments.reshape(-1, 7), points, self.start.size, patches.pixel, bending)
        self.frames[index] = replace(frame, motion=motion)
        seen.warp = patches.warp(self.frames[index], seen.grids)
        self.estimate.refresh(unknowns)
        return float(
            np.abs(project(motion, patches.centres) - project(frame.motion, patches.centres)).mean() / patches.pixel
        )
