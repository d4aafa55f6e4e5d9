"""One level of the pyramid: Algorithm 1, with the departures that make it work on photographs."""

import cv2
import numpy as np

from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from . import updates
from .estimate import Estimate, patchwise, per_plane, set_kernels
from .lattice import Support
from .problem import LEAST_NOISE, FreeParameters, Problem, Stage
from .single_image import update_cartoon

CYCLE = 3  # iterations from one alignment, or cleaning of the kernels, to the next; also the fewest of a level
FIRST_STEPS = 2  # of x alone, which starts as blurred as the reference
OVERSHOOT = 3.0  # of the w step, with several frames; it about halves the iterations needed
# Without a cost for each step in roll, noise is fitted as roll. Several frames pay mostly for steps off the path,
# which has one roll at each pitch and yaw.
ROLL_COST, SINGLE_ROLL_COST = 0.06, 0.02
FITTED_NOISE = 0.6  # of a sample's noise variance, in a difference that x has partly fitted
OUTLIER = 4.0  # a sample whose surroundings miss by this many times its patch's misfit starts to lose weight


class Level(Problem):
    """The problem with the loop that `fit` runs. Set it beside `zhang2014.algorithm_1`."""

    def __init__(
        self,
        luminance: Luminance,
        model: ForwardModel,
        stage: Stage,
        free: FreeParameters,
        guide: Luminance | None = None,
    ) -> None:
        super().__init__(luminance, model, stage, free, guide)
        patches = self.patches
        self.single, self.fitted = len(self.frames) == 1, np.ones(len(patches))
        self.contrast = luminance.variance(model.used[0]) if self.single else 0.0
        levels = patches.observations.values.mean(axis=(1, 2, 3)).clip(0)[:, None]
        averaged = patches.step**2 * luminance.samples_per_pixel
        variance = model.variance(model.typical_frame, levels) * model.noise_profile.finest
        self.sensor_noise = FITTED_NOISE * variance / averaged
        # An x that is finer than the frames cannot be had from one of them.
        lead = 1 + len(self.frames) * (stage.pixel >= 1)
        self.frame_weights = np.array([lead if index == free.anchor else 1 for index in model.used])
        self.estimate.noise /= self.frame_weights

    def run(self, hold_shakes: bool = False) -> "Level":
        """Iterate until settled."""
        if len(self.history) == len(self.start.history):
            self._settle_image()
        for iteration in range(self.stage.iterations):
            change = self._iterate(iteration, bool(self.longest) and not hold_shakes)
            if change < self.stage.settled and iteration + 1 >= CYCLE:
                break
        return self

    def hold_out_patches(self) -> np.ndarray:
        """Keep every other patch of each zone out of the w step, and return which."""
        zones = self.patches.shares.argmax(axis=1)
        self.fitted = np.array([np.sum(zones[:patch] == zone) % 2 == 0 for patch, zone in enumerate(zones)], float)
        return self.fitted == 0

    def misfits(self) -> np.ndarray:
        """‖y − H x‖² of each frame in each patch."""
        return self.estimate.energy(self.estimate.residual).T

    def unexplained(self) -> np.ndarray:
        """The residual under hardly any prior, and the light: (2, frames, patches, n, n), NaN where unknown."""
        estimate = self.estimate
        estimate.noise[...] = LEAST_NOISE * self.texture
        self._settle_image()
        pair = np.where(estimate.seen.known > 0, [estimate.residual, estimate.seen.values], np.float32(np.nan))
        return pair.swapaxes(1, 2)

    def _settle_image(self) -> None:
        for _ in range(FIRST_STEPS):
            updates.update_image(self.estimate)

    def _iterate(self, iteration: int, shaken: bool) -> float:
        """One round of Algorithm 1, with its w step if `shaken`. Returns how much changed."""
        estimate, change, moved = self.estimate, 0.0, 0.0
        if self.single:
            update_cartoon(estimate, contrast=self.contrast, iteration=iteration)
        else:
            updates.update_image(estimate)
        variances = updates.update_variances(estimate)
        if not self.single and (iteration % CYCLE == 0 or not shaken):
            moved = self.align()
            if self.free.anchor is None:  # beside one, what misses is what the kernels have yet to learn
                _update_robust_weights(estimate)
        posterior = updates.posterior_variance(estimate, variances) * estimate.seen.coverage
        if shaken:
            change = self._update_shakes(posterior, clean=iteration % CYCLE == 1)
        noise = self.stage.lambda_scale * updates.update_noise(estimate, posterior) + LEAST_NOISE * self.texture
        # A frame with a lower λ than the rest would draw x to itself, fit better still, and end up called sharp.
        estimate.noise = np.maximum(noise, np.exp(np.log(noise).mean(axis=1, keepdims=True))) / self.frame_weights
        self.history.append(Iteration(self.patches.pixel, updates.cost(estimate, variances), change))
        return max(change, moved)

    def _update_shakes(self, posterior: np.ndarray, clean: bool) -> float:
        estimate, patches, candidates = self.estimate, self.patches, self.candidates()
        observed = (estimate.seen.counts.T * self.fitted) @ patches.shares
        prices = {
            frame: [self._roll_costs(each) * values for each, values in zip(zones, observed[frame], strict=True)]
            for frame, zones in candidates.items()
        }
        # x holds a share of each frame's own noise, which a point kernel would fit. z makes up for it.
        stage = self.stage
        noisy = 0 if self.single else np.minimum(stage.lambda_scale * self.sensor_noise / estimate.noise, 1)
        posterior = posterior * (noisy / (stage.lambda_scale * len(self.frames)) + (1 - noisy) * stage.variance_weight)
        overshoot = 1.0 if self.single else OVERSHOOT
        changes = updates.update_weights(estimate, candidates, posterior, prices, self.fitted, overshoot)
        if clean:
            estimate.supports = [[each.cleaned() for each in self._smoothed(zones)] for zones in estimate.supports]
            set_kernels(estimate, patches.kernels(estimate.supports))
        return float(changes.mean())

    def _roll_costs(self, candidates: Support) -> np.ndarray:
        """What each pose's weight costs, for each observed value."""
        rolls = np.abs(candidates.nodes[:, 2] - candidates.weights @ candidates.nodes[:, 2])
        if self.single:
            return SINGLE_ROLL_COST * rolls
        return self.stage.node * ROLL_COST * (rolls / 60 + candidates.stray_rolls()) / max(4, len(self.frames))

    def _smoothed(self, supports: list[Support]) -> list[Support]:
        """Each zone with some of its neighbours' weights: the more, the less texture it has to go by."""
        if len(supports) == 1:
            return supports
        texture = self.texture[:, 0]
        known = (self.fitted * texture / (texture + np.median(texture))) @ self.patches.shares + 1e-6
        shares = np.diag(known) + known.mean() / 100 * sum(np.eye(len(known), k=side) for side in (-1, 1))
        return [Support.mixed(supports, row / row.sum()) for row in shares]


@patchwise
def _update_robust_weights(estimate: Estimate) -> None:
    """Let λ vary within each patch."""
    seen = estimate.seen
    tall = (estimate.residual * seen.known).reshape(-1, seen.known.shape[-1])
    misfit = cv2.blur(np.square(tall - cv2.blur(tall, (3, 3))), (5, 5)).reshape(seen.known.shape)
    weights = seen.robust**2
    usual = (misfit * weights).sum(axis=(2, 3)) / weights.sum(axis=(2, 3)).clip(1) + 1e-30
    np.divide(seen.known, np.sqrt(np.maximum(1, misfit / per_plane(OUTLIER * usual))), out=seen.robust)
