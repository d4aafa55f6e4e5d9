"""One level of the pyramid: Algorithm 1, with the departures that make it work on photographs."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from ..._runtime.threads import parallel_map, serially
from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from ...operators import Shake
from ...operators.poses import CUBIC_REACH
from . import updates
from ._gradients import difference_energy
from .alignment import on_reference_grid, realigned, recentred, usual_bending
from .lattice import Support
from .patches import Patches
from .single_image import update_cartoon
from .updates import Estimate, FrameEstimate, per_patch

SHARED_PIXELS = 100_000  # latent ones, from which a level is worth sharing out over threads
SETTLED = 0.015  # a level ends once the kernels change by less than this share, and the motion by as many pixels
FIRST_NOISE, LEAST_NOISE = 0.05, 3e-3  # λ, relative to a patch's mean squared difference
CYCLE = 3  # iterations from one alignment, or cleaning of the kernels, to the next; also the fewest of a level
OVERSHOOT = 3.0  # of the w step, with several frames; it about halves the iterations needed
# Without a cost for each step in roll, noise is fitted as roll. Several frames pay mostly for steps off the path,
# which has one roll at each pitch and yaw.
ROLL_COST, SINGLE_ROLL_COST = 0.06, 0.02
OUTLIER = 4.0  # a sample whose surroundings miss by this many times its patch's misfit starts to lose trust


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
    """

    pixel: float
    budget: float
    iterations: int
    node: float = 1.0
    caution: float = 1.0
    variance_weight: float = 0.0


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


class Level:
    """The blind problem at one resolution, started from `model`, on the patches that `guide` or `luminance` favours."""

    def __init__(
        self, luminance: Luminance, model: ForwardModel, stage: Stage, freedom: Freedom, guide: Luminance | None = None
    ) -> None:
        self.start, self.stage, self.freedom, self.history = model, stage, freedom, list(model.history)
        zones = (np.argwhere(np.ones(freedom.zones)) + 0.5) / freedom.zones * model.size - model.camera.centre
        self.patches = patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance, zones)
        self.frames = [model.frames[index] for index in model.used]
        self.single, self.fitted = len(self.frames) == 1, np.ones(len(patches))
        self.contrast = luminance.variance(model.used[0]) if self.single else 0.0

        observations = patches.observations
        energies = sum(difference_energy(seen.values, seen.known)[0] for seen in observations)
        self.texture = energies / np.maximum(1, sum(seen.counts for seen in observations))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2
        levels = np.mean([seen.values.mean(axis=(1, 2)) for seen in observations], axis=0).clip(0)
        averaged = patches.step**2 * luminance.samples_per_pixel
        self.sensor_noise = 2 * np.mean([frame.variance(levels) for frame in self.frames], axis=0) / averaged
        # An x that is finer than the frames cannot be had from one of them.
        lead = 1 + len(self.frames) * (stage.pixel >= 1)
        self.favours = [lead if index == freedom.anchor else 1 for index in model.used]

        # A step in roll moves a corner by one and a half of those in pitch or yaw.
        spacing = stage.node * patches.pixel * np.array([1, 1, 3 / np.hypot(*model.size)])
        unknowns = [
            FrameEstimate(
                seen,
                [Support.of(frame.shake.at(zone), spacing) for zone in zones],
                FIRST_NOISE * stage.caution * self.texture / favour,
            )
            for seen, frame, favour in zip(observations, self.frames, self.favours, strict=True)
        ]
        self.small = len(patches) * patches.shape[0] ** 2 < SHARED_PIXELS
        with serially(self.small):
            self.estimate = Estimate(patches, patches.first_guess(), unknowns)

    def run(self, hold_shakes: bool = False) -> "Level":
        """Iterate until settled."""
        longest = min(self.freedom.longest_shift / self.patches.pixel, self.patches.radius - CUBIC_REACH)
        with serially(self.small):
            self._settle_image()
            for iteration in range(self.stage.iterations):
                if self._iterate(iteration, 0 if hold_shakes else longest) < SETTLED and iteration + 1 >= CYCLE:
                    break
        return self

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

    def hold_out_patches(self) -> np.ndarray:
        """Keep every other patch of each zone out of the w step, and return which."""
        zones = self.patches.shares.argmax(axis=1)
        self.fitted = np.array([np.sum(zones[:patch] == zone) % 2 == 0 for patch, zone in enumerate(zones)], float)
        return self.fitted == 0

    def misfits(self) -> np.ndarray:
        """‖y − H x‖² of each frame in each patch."""
        return np.array([frame.misfit for frame in self.estimate.frames])

    def unexplained(self, effort: int) -> np.ndarray:
        """The residual under hardly any prior, and the light: (2, frames, patches, n, n), NaN where unknown."""
        frames = self.estimate.frames
        for frame in frames:
            frame.noise = LEAST_NOISE * self.texture / effort**2
        with serially(self.small):
            for _ in range(effort):
                self._settle_image()
        pairs = np.swapaxes([(frame.residual, frame.observation.values) for frame in frames], 0, 1)
        return np.where([frame.observation.known > 0 for frame in frames], pairs, np.float32(np.nan))

    def _settle_image(self) -> None:
        for _ in range(CYCLE):
            updates.update_image(self.estimate)

    def _iterate(self, iteration: int, longest: float) -> float:
        """One round of Algorithm 1, with poses up to `longest` latent pixels. Returns how much changed."""
        estimate = self.estimate
        if self.single:
            update_cartoon(estimate, self.contrast, iteration)
        else:
            updates.update_image(estimate)
        variances = updates.update_variances(estimate)
        correlations = updates.autocorrelations(estimate) if longest else None
        bending = usual_bending([frame.motion for frame in self.frames], self.start.size)

        def update_frame(index: int) -> tuple[float, float]:
            frame, change, moved = estimate.frames[index], 0.0, 0.0
            if not self.single and (iteration % CYCLE == 0 or not longest):
                moved = self._align(index, bending)
                self._update_trust(frame)
            posterior = updates.posterior_variance(frame, variances) * frame.observation.coverage
            if correlations is not None and self.start.used[index] != self.freedom.anchor:
                change = self._update_shake(frame, posterior, correlations, longest, clean=iteration % CYCLE == 1)
            frame.noise = self.stage.caution * updates.update_noise(frame, posterior) + LEAST_NOISE * self.texture
            return change, moved

        change, moved = np.mean(parallel_map(update_frame, range(len(self.frames))), axis=0).tolist()
        # A frame with a lower λ than the rest would draw x to itself, fit better still, and end up called sharp.
        usual_noise = np.exp(np.mean([np.log(frame.noise) for frame in estimate.frames], axis=0))
        for frame, favour in zip(estimate.frames, self.favours, strict=True):
            frame.noise = np.maximum(frame.noise, usual_noise) / favour
        self.history.append(Iteration(self.patches.pixel, updates.cost(estimate, variances), change))
        return max(change, moved)

    def _update_shake(
        self, frame: FrameEstimate, posterior: np.ndarray, correlations: tuple, longest: float, clean: bool
    ) -> float:
        patches, count = self.patches, len(self.frames)
        candidates = [each.grown(patches.corner_jacobians, longest, roll=len(patches) >= 4) for each in frame.supports]
        observed = (frame.observation.counts * self.fitted) @ patches.shares
        prices = [self._roll_costs(each) * values for each, values in zip(candidates, observed, strict=True)]
        # x holds a share of each frame's own noise, which a point kernel would fit. z makes up for it.
        own_noise = 0 if self.single else np.minimum(self.sensor_noise / frame.noise, 1 / self.stage.caution) / count
        posterior = posterior * (self.stage.variance_weight + own_noise)
        overshoot = 1.0 if self.single else OVERSHOOT
        change = updates.update_weights(
            self.estimate, frame, candidates, posterior, correlations, prices, self.fitted, overshoot
        )
        if clean:
            frame.supports = [each.cleaned() for each in self._tied(frame.supports)]
            frame.set_transfer(patches, patches.transfer(frame.supports))
            self.estimate.refresh(frame)
        return change

    def _roll_costs(self, candidates: Support) -> np.ndarray:
        """What each pose's weight costs, for each observed value."""
        rolls = np.abs(candidates.nodes[:, 2] - candidates.weights @ candidates.nodes[:, 2])
        if self.single:
            return SINGLE_ROLL_COST * rolls
        return self.stage.node * ROLL_COST * (rolls / 60 + candidates.stray_rolls()) / max(4, len(self.frames))

    def _tied(self, supports: list[Support]) -> list[Support]:
        """Each zone with some of its neighbours' weights: the more, the less texture it has to go by."""
        if len(supports) == 1:
            return supports
        known = (self.fitted * self.texture / (self.texture + np.median(self.texture))) @ self.patches.shares + 1e-6
        ties = np.diag(known) + known.mean() / 100 * sum(np.eye(len(known), k=side) for side in (-1, 1))
        return [Support.mixed(supports, row / row.sum()) for row in ties]

    def _update_trust(self, frame: FrameEstimate) -> None:
        """Let λ vary within each patch. Beside an anchor, what misses is what the kernels have yet to learn."""
        if self.freedom.anchor is None:
            seen = frame.observation
            tall = (frame.residual * seen.known).reshape(-1, seen.known.shape[2])
            misfit = cv2.blur(np.square(tall - cv2.blur(tall, (3, 3))), (5, 5)).reshape(seen.known.shape)
            weights = seen.trust**2
            usual = (misfit * weights).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)).clip(1) + 1e-30
            seen.trust = seen.known / np.sqrt(np.maximum(1, misfit / per_patch(OUTLIER * usual)))
            frame.set_residual(frame.residual)

    def _align(self, index: int, bending: float) -> float:
        """Returns how far the frame moved, in latent pixels."""
        if not self.freedom.motion:
            return 0.0
        unknowns, shifts_only = self.estimate.frames[index], self.freedom.motion == "translation"
        self.frames[index], moved = realigned(
            self.estimate, unknowns, self.frames[index], self.start.size, bending, shifts_only
        )
        return moved
