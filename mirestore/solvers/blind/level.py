"""One level of the pyramid: the paper's updates in turn, with the heuristics that make them work on photographs."""

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from ..._runtime.threads import parallel_map, serially
from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from ...operators import Shake, fft
from ...operators.poses import CUBIC_REACH
from ...operators.warp import project
from . import updates
from ._gradients import alignment_moments, difference_energy
from .alignment import BLOCK, on_reference_grid, recentred, refined_motion, usual_bending
from .lattice import Support
from .patches import Patches
from .single_image import update_cartoon
from .updates import Estimate, FrameEstimate

BLIND_TRUST, ZONE_TIE, NOISE_SPREAD = 0.0, 0.01, 1.0
WARM_UP = 3  # x steps before the kernels are trusted to the estimate
SHARED_PIXELS = 100_000  # latent ones, from which a level is worth sharing out over threads
SETTLED = 0.015  # a level ends once the kernels change by less than this, and the motion by under ALIGNED pixels
ALIGNED = 0.02
FEWEST_ITERATIONS = 3
FIRST_NOISE, LEAST_NOISE = 0.05, 3e-3  # λ, relative to a patch's mean squared difference
ROLL_STEP = 1.5  # the lattice's step in roll moves a corner by this many of its steps in pitch or yaw
PATCHES_FOR_ROLL = 4
LEAD, FINE_LEAD = 1.0, 0.0  # when sharp frames lead, λ falls with this power of a frame's detail above the median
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
    """

    pixel: float
    budget: float
    iterations: int
    node: float = 1.0
    caution: float = 1.0
    spread: float = 0.0


@dataclass(frozen=True)
class Freedom:
    """What the blind solver may change.

    Attributes
    ----------
    longest_shift : float
        Of any pose, in input pixels; 0 holds the shakes as they are.
    anchor : int or None
        A frame that is held at rest, and counts for more than blurrier ones.
    motion : {"translation", "homography", None}
        None holds the motion as it is.
    zones : (int, int)
        Rows and columns of the zones that have their own weights.
    """

    longest_shift: float = np.inf
    anchor: int | None = None
    motion: str | None = "homography"
    zones: tuple[int, int] = (1, 1)


class Level:
    """The blind problem at one resolution, started from `model`, on the patches that `guide` or `luminance` favours."""

    def __init__(
        self, luminance: Luminance, model: ForwardModel, stage: Stage, freedom: Freedom, guide: Luminance | None = None
    ) -> None:
        self.start, self.stage, self.freedom, self.history = model, stage, freedom, list(model.history)
        centres = [(np.arange(count) + 0.5) / count * length for count, length in zip(freedom.zones, model.size)]
        zones = np.array(list(product(*centres))) - model.camera.centre
        self.patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance, zones)
        self.fitted = np.ones(len(self.patches))
        self.frames = [model.frames[index] for index in model.used]
        self.lone = len(self.frames) == 1
        self.contrast = luminance.variance(model.used[0]) if self.lone else 0.0

        observations = self.patches.observations
        energies = np.array([difference_energy(seen.values, seen.known)[0] for seen in observations])
        self.energies = energies.sum(axis=1) + 1e-30
        self.detail = self.energies / [max(1, seen.counts.sum()) for seen in observations]
        lead = 1 + (LEAD if stage.pixel >= 1 else FINE_LEAD) * len(self.frames)
        self.handicaps = [1 / lead if index == freedom.anchor else 1.0 for index in model.used]
        self.texture = energies.sum(axis=0) / np.maximum(1, sum(seen.counts for seen in observations))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2
        levels = np.mean([seen.values.mean(axis=(1, 2)) for seen in observations], axis=0).clip(0)
        averaged = self.patches.step**2 * (model.channels if model.cfa is None else 8)
        self.sensor_noise = (
            2 * np.mean([(f.shot * levels * f.gain + f.read) / f.gain**2 for f in self.frames], axis=0) / averaged
        )
        spacing = stage.node * self.patches.pixel * np.array([1, 1, ROLL_STEP / (np.hypot(*model.size) / 2)])
        unknowns = [
            FrameEstimate(
                seen,
                [Support.of(frame.shake.at(zone), spacing) for zone in zones],
                FIRST_NOISE * stage.caution * handicap * self.texture,
            )
            for seen, frame, handicap in zip(observations, self.frames, self.handicaps, strict=True)
        ]
        self.small = len(self.patches) * self.patches.shape[0] ** 2 < SHARED_PIXELS
        with serially(self.small):
            self.estimate = Estimate(self.patches, self.patches.first_guess(), unknowns)
            if stage.iterations:
                self._warm_up()

    def run(self, steps=True) -> "Level":
        """Iterate until settled. No pose may shift a point by over `reach` input pixels; at 0, w is held as it is."""
        reach = min(self.freedom.longest_shift / self.patches.pixel, self.patches.radius - CUBIC_REACH)
        reach *= steps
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
            shake = Shake.joined([each.cleaned().shake() for each in unknowns.supports], self.patches.zones)
            frames[index] = replace(frame, shake=shake) if self.freedom.longest_shift else frame
        model = replace(self.start, frames=tuple(frames), history=tuple(self.history))
        if not self.freedom.motion:
            return model
        return on_reference_grid(recentred(model, self.freedom.motion) if self.freedom.longest_shift else model)

    def hold_out_patches(self) -> np.ndarray:
        """Keep every other patch of each zone out of the w step, and return which."""
        zones = self.patches.shares.argmax(axis=1)
        self.fitted = np.array([np.sum(zones[:patch] == zone) % 2 == 0 for patch, zone in enumerate(zones)], float)
        return self.fitted == 0

    def misfits(self) -> np.ndarray:
        """‖y − H x‖² of each frame in each patch."""
        return np.array([frame.misfit for frame in self.estimate.frames])

    def unexplained(self, effort: int) -> np.ndarray:
        """The residual under hardly any prior, and the light: (2, frames, patches, n, n), NaN where unknown.

        It spends the level.
        """
        for frame in self.estimate.frames:
            frame.noise = LEAST_NOISE * self.texture / effort**2
        with serially(self.small):
            for _ in range(effort):
                self._warm_up()
        pairs = [(frame.residual, frame.observation.values) for frame in self.estimate.frames]
        known = np.array([frame.observation.known for frame in self.estimate.frames]) > 0
        return np.where(known, np.swapaxes(pairs, 0, 1), np.float32(np.nan))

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
            if not self.lone and self.freedom.motion and (iteration % ALIGN_EVERY == 0 or not reach):
                moved = self._align(index, bending)
            if not self.lone and BLIND_TRUST and iteration % ALIGN_EVERY == 0:
                self._update_trust(frame)
            spread = updates.posterior_variance(frame, variances) * frame.observation.coverage
            if correlations is not None and self.start.used[index] != self.freedom.anchor:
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
        candidates = [
            each.grown(patches.corner_jacobians, reach, roll=len(patches) >= PATCHES_FOR_ROLL)
            for each in frame.supports
        ]
        prices = [
            self._prices(each) * count
            for each, count in zip(candidates, (frame.observation.counts * self.fitted) @ patches.shares)
        ]
        spread = spread * (
            self.stage.spread
            + NOISE_SPREAD
            * (not self.lone)
            * np.minimum(self.sensor_noise / frame.noise, 1 / self.stage.caution)
            / len(self.frames)
        )
        overshoot = 1.0 if self.lone else OVERSHOOT
        change = updates.update_weights(
            self.estimate, frame, candidates, spread, correlations, prices, self.fitted, overshoot
        )
        if clean:
            if len(patches.zones) > 1:
                frame.supports = [Support.mixed(frame.supports, row) for row in self._ties()]
            frame.supports = [each.cleaned() for each in frame.supports]
            frame.set_transfer(patches, patches.transfer(frame.supports))
            self.estimate.refresh(frame)
        return change

    def _ties(self) -> np.ndarray:
        """How much each zone takes of each other's weights: the more, the less texture it has to go by."""
        cells = np.array(list(np.ndindex(self.freedom.zones)))
        adjacent = np.abs(cells[:, None] - cells).sum(axis=2) == 1
        knowledge = (self.fitted * self.texture / (self.texture + np.median(self.texture))) @ self.patches.shares + 1e-6
        ties = np.diag(knowledge) + ZONE_TIE * knowledge.mean() * adjacent
        return ties / ties.sum(axis=1, keepdims=True)

    def _prices(self, candidates: Support) -> np.ndarray:
        """What each pose's weight costs, for each observed value."""
        offsets = candidates.nodes - candidates.weights @ candidates.nodes
        rolls = np.abs(offsets[:, 2])
        if self.lone:
            return SINGLE_ROLL_COST * rolls
        return (
            self.stage.node
            * (ROLL_COST * rolls + STRAY_ROLL_COST * candidates.stray_rolls())
            / max(4, len(self.frames))
        )

    def _update_trust(self, frame: FrameEstimate) -> None:
        seen = frame.observation
        tall = (frame.residual * seen.known).reshape(-1, seen.known.shape[2])
        misfit = cv2.blur(np.square(tall - cv2.blur(tall, (3, 3))), (5, 5)).reshape(seen.known.shape)
        usual = (misfit * seen.trust**2).sum(axis=(1, 2)) / (seen.trust**2).sum(axis=(1, 2)).clip(1) + 1e-30
        seen.trust = seen.known / np.sqrt(np.maximum(1, misfit / updates.per_patch(BLIND_TRUST * usual)))
        frame.set_residual(frame.residual)

    def _align(self, index: int, bending: float) -> float:
        frame, unknowns, patches = self.frames[index], self.estimate.frames[index], self.patches
        seen = unknowns.observation
        slopes = seen.warp.slopes(fft.irfft2(self.estimate.through_lens, unknowns.transfer)[:, None])[:, :, 0]
        moments = alignment_moments(slopes, unknowns.residual, seen.known, BLOCK)
        moments[..., :6] *= unknowns.precision[:, None, None, None]
        middles = np.indices(moments.shape[1:3]).reshape(2, -1).T * BLOCK + (BLOCK - 1) / 2
        points = project(frame.motion, np.concatenate([project(grid, middles) for grid in seen.grids]))
        motion = refined_motion(
            frame.motion,
            moments.reshape(-1, 7),
            points,
            self.start.size,
            patches.pixel,
            bending,
            self.freedom.motion == "translation",
        )
        self.frames[index] = replace(frame, motion=motion)
        seen.warp = patches.warp(self.frames[index], seen.grids)
        self.estimate.refresh(unknowns)
        return float(
            np.abs(project(motion, patches.centres) - project(frame.motion, patches.centres)).mean() / patches.pixel
        )
