"""One level of the pyramid: Algorithm 1, with the departures that make it work on photographs."""

import cv2
import numpy as np

from ..._runtime.threads import parallel_map, serially
from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from . import updates
from .alignment import usual_bending
from .lattice import Support
from .problem import LEAST_NOISE, Freedom, Problem, Stage
from .single_image import update_cartoon
from .updates import FrameEstimate, per_patch

SHARED_PIXELS = 100_000  # latent ones, from which a level is worth sharing out over threads
CYCLE = 3  # iterations from one alignment, or cleaning of the kernels, to the next; also the fewest of a level
OVERSHOOT = 3.0  # of the w step, with several frames; it about halves the iterations needed
# Without a cost for each step in roll, noise is fitted as roll. Several frames pay mostly for steps off the path,
# which has one roll at each pitch and yaw.
ROLL_COST, SINGLE_ROLL_COST = 0.06, 0.02
OUTLIER = 4.0  # a sample whose surroundings miss by this many times its patch's misfit starts to lose trust


class Level(Problem):
    """The problem with the loop that `fit` runs. Set it beside `zhang2014.algorithm_1`."""

    def __init__(
        self, luminance: Luminance, model: ForwardModel, stage: Stage, freedom: Freedom, guide: Luminance | None = None
    ) -> None:
        super().__init__(luminance, model, stage, freedom, guide)
        patches = self.patches
        self.single, self.fitted = len(self.frames) == 1, np.ones(len(patches))
        self.contrast = luminance.variance(model.used[0]) if self.single else 0.0
        levels = np.mean([seen.values.mean(axis=(1, 2)) for seen in patches.observations], axis=0).clip(0)
        averaged = patches.step**2 * luminance.samples_per_pixel
        self.sensor_noise = 2 * np.mean([frame.variance(levels) for frame in self.frames], axis=0) / averaged
        # An x that is finer than the frames cannot be had from one of them.
        lead = 1 + len(self.frames) * (stage.pixel >= 1)
        self.favours = [lead if index == freedom.anchor else 1 for index in model.used]
        for frame, favour in zip(self.estimate.frames, self.favours, strict=True):
            frame.noise = frame.noise / favour
        self.small = len(patches) * patches.shape[0] ** 2 < SHARED_PIXELS

    def run(self, hold_shakes: bool = False) -> "Level":
        """Iterate until settled."""
        with serially(self.small):
            self._settle_image()
            for iteration in range(self.stage.iterations):
                if (
                    self._iterate(iteration, bool(self.longest) and not hold_shakes) < self.stage.settled
                    and iteration + 1 >= CYCLE
                ):
                    break
        return self

    def hold_out_patches(self) -> np.ndarray:
        """Keep every other patch of each zone out of the w step, and return which."""
        zones = self.patches.shares.argmax(axis=1)
        self.fitted = np.array([np.sum(zones[:patch] == zone) % 2 == 0 for patch, zone in enumerate(zones)], float)
        return self.fitted == 0

    def misfits(self) -> np.ndarray:
        """‖y − H x‖² of each frame in each patch."""
        return np.array([frame.misfit for frame in self.estimate.frames])

    def unexplained(self) -> np.ndarray:
        """The residual under hardly any prior, and the light: (2, frames, patches, n, n), NaN where unknown."""
        frames = self.estimate.frames
        for frame in frames:
            frame.noise = LEAST_NOISE * self.texture
        with serially(self.small):
            self._settle_image()
        pairs = np.swapaxes([(frame.residual, frame.observation.values) for frame in frames], 0, 1)
        return np.where([frame.observation.known > 0 for frame in frames], pairs, np.float32(np.nan))

    def _settle_image(self) -> None:
        for _ in range(CYCLE):
            updates.update_image(self.estimate)

    def _iterate(self, iteration: int, shaken: bool) -> float:
        """One round of Algorithm 1, with its w step if `shaken`. Returns how much changed."""
        estimate = self.estimate
        if self.single:
            update_cartoon(estimate, self.contrast, iteration)
        else:
            updates.update_image(estimate)
        variances = updates.update_variances(estimate)
        correlations = updates.autocorrelations(estimate) if shaken else None
        self.bending = usual_bending([frame.motion for frame in self.frames], self.start.size)

        def update_frame(index: int) -> tuple[float, float]:
            frame, change, moved = estimate.frames[index], 0.0, 0.0
            if not self.single and (iteration % CYCLE == 0 or not shaken):
                moved = self.align(index)
                self._update_trust(frame)
            posterior = updates.posterior_variance(frame, variances) * frame.observation.coverage
            if correlations is not None and self.start.used[index] != self.freedom.anchor:
                change = self._update_shake(frame, posterior, correlations, clean=iteration % CYCLE == 1)
            frame.noise = self.stage.caution * updates.update_noise(frame, posterior) + LEAST_NOISE * self.texture
            return change, moved

        change, moved = np.mean(parallel_map(update_frame, range(len(self.frames))), axis=0).tolist()
        # A frame with a lower λ than the rest would draw x to itself, fit better still, and end up called sharp.
        usual_noise = np.exp(np.mean([np.log(frame.noise) for frame in estimate.frames], axis=0))
        for frame, favour in zip(estimate.frames, self.favours, strict=True):
            frame.noise = np.maximum(frame.noise, usual_noise) / favour
        self.history.append(Iteration(self.patches.pixel, updates.cost(estimate, variances), change))
        return max(change, moved)

    def _update_shake(self, frame: FrameEstimate, posterior: np.ndarray, correlations: tuple, clean: bool) -> float:
        patches, count = self.patches, len(self.frames)
        candidates = self.candidates(frame)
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
