"""One level of the pyramid: Algorithm 1, with the departures that make it work on photographs."""

import numpy as np

from ..._runtime.compilation import compiled
from ...model.forward import ForwardModel
from ...model.parameters import Iteration
from ...motion.luminance import Luminance
from ._gradients import BLOCK
from .estimate import Estimate, Optics
from .lattice import Support
from .problem import LEAST_NOISE, FreeParameters, Problem, Stage
from .single_image import EDGE_PRICE, update_cartoons
from .updates import MOTION, NOTHING, WEIGHTS
from .weight_step import Pace

CYCLE = 3  # iterations from one alignment, or cleaning of the kernels, to the next; also the fewest of a level
FIRST_STEPS = 2  # of x alone, which starts as blurred as the reference
# Without a cost for each step in roll, noise is fitted as roll. Several frames pay mostly for steps off the path,
# which has one roll at each pitch and yaw.
PACE = Pace(overshoot=1.5, momentum=0.6, roll_cost=0.001, stray_cost=0.06)
SINGLE_PACE = Pace(overshoot=1.65, momentum=0.57, roll_cost=0.07)
FEWEST_SHARERS = 4  # priors that grew further with fewer frames would outweigh the data
FITTED_NOISE = 0.6  # of a sample's noise variance, in a difference that x has partly fitted
NOISE_SPREAD = 4.5  # further weight of the z term where all texture is noise, of which the prior leaves x more
OUTLIER = 2.8  # a sample whose surroundings miss by this many times its patch's misfit starts to lose weight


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
        self.set_noise(self.noise / self.frame_weights)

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
        """‖y − H x‖² of each frame in each patch, once x has followed w."""
        self.update_patches(NOTHING)
        return self.estimate.misfit.T.copy()

    def unexplained(self) -> np.ndarray:
        """The residual under hardly any prior, and the light: (2, frames, patches, n, n), NaN where unknown."""
        estimate = self.estimate
        self.set_noise(np.full_like(self.noise, LEAST_NOISE * self.texture))
        self._settle_image()
        return np.where(estimate.known > 0, [estimate.residual, estimate.values], np.float32(np.nan)).swapaxes(1, 2)

    def _settle_image(self) -> None:
        for _ in range(FIRST_STEPS):
            self.update_patches(NOTHING)

    def _iterate(self, iteration: int, shaken: bool) -> float:
        """One round of Algorithm 1, with its w step if `shaken`. Returns how much changed."""
        change = moved = 0.0
        if not self.single and (iteration % CYCLE == 0 or not shaken):
            self.update_patches(MOTION)
            moved = self.align()
            if self.free.anchor is None:  # beside one, what misses is what the kernels have yet to learn
                self.each_patch(_update_robust_weights)
        if shaken:
            change = self._update_shakes(iteration)
        noise = self.stage.lambda_scale * self.usual_misfits() + LEAST_NOISE * self.texture
        cost = self.cost()
        # A frame with a lower λ than the rest would draw x to itself, fit better still, and end up called sharp.
        self.set_noise(np.maximum(noise, np.exp(np.log(noise).mean(axis=1, keepdims=True))) / self.frame_weights)
        self.history.append(Iteration(self.patches.pixel, cost, change))
        return max(change, moved)

    def _update_shakes(self, iteration: int) -> float:
        if self.single:  # coarser levels keep fewer edges, and as the kernel improves fainter ones can be trusted
            self.each_patch(update_cartoons, EDGE_PRICE * self.contrast * self.patches.pixel**1.3 * 0.85**iteration)
        self.estimate.variance_weight[...] = self._variance_weight()
        self.update_patches(WEIGHTS, image=not self.single)
        change = self.update_weights(SINGLE_PACE if self.single else self._pace(), self.fitted)
        if iteration % CYCLE == 1:
            for frame, zones in enumerate(self.supports):
                self.set_supports(frame, [each.cleaned() for each in self._smoothed(zones)])
        return change

    def _variance_weight(self) -> np.ndarray | float:
        """Of the z‖h‖² term. x holds a share of each frame's own noise, which a point kernel would fit without it."""
        stage = self.stage
        if self.single or self.frame_weights.max() > 1:  # a cartoon holds no noise, and an anchor's is its own
            return stage.variance_weight * self.single
        noisy = np.minimum(stage.lambda_scale * self.sensor_noise / self.noise, 1)
        faintness = np.minimum(self.sensor_noise / self.texture, 1)
        against_noise = (1 + NOISE_SPREAD * faintness) / (stage.lambda_scale * max(FEWEST_SHARERS, len(self.frames)))
        return noisy * against_noise + (1 - noisy) * stage.variance_weight

    def _pace(self) -> Pace:
        """The frames share the cost of roll. Beside an anchor x is as good as known, and they need far less of it."""
        count = len(self.frames)
        share = self.stage.node / (max(FEWEST_SHARERS, count) * (1 if self.free.anchor is None else count))
        return PACE._replace(roll_cost=share * PACE.roll_cost, stray_cost=share * PACE.stray_cost)

    def _smoothed(self, supports: list[Support]) -> list[Support]:
        """Each zone with some of its neighbours' weights: the more, the less texture it has to go by."""
        if len(supports) == 1:
            return supports
        texture = self.texture[:, 0]
        known = (self.fitted * texture / (texture + np.median(texture))) @ self.patches.shares + 1e-6
        shares = np.diag(known) + known.mean() / 100 * sum(np.eye(len(known), k=side) for side in (-1, 1))
        return [Support.mixed(supports, row / row.sum()) for row in shares]


@compiled
def _update_robust_weights(estimate: Estimate, optics: Optics, patches: np.ndarray) -> None:
    """Let λ vary within each patch, from block to block."""
    for at in patches:
        for frame in range(estimate.known.shape[1]):
            known, robust, moments = estimate.known[at, frame], estimate.robust[at, frame], estimate.moments[at, frame]
            total = weight = 1e-30
            for down, across in np.ndindex(moments.shape[:2]):
                share = robust[down * BLOCK + BLOCK // 2, across * BLOCK + BLOCK // 2] ** 2
                total += share * moments[down, across, 5]
                weight += share * moments[down, across, 6]
            factors = np.ones(len(known), np.float32)
            for down in range(len(moments)):
                for across in range(len(moments)):
                    misfit = moments[down, across, 5] / max(moments[down, across, 6], 1)
                    factors[across * BLOCK :] = 1 / np.sqrt(max(1, misfit * weight / (OUTLIER * total)))
                for row in range(down * BLOCK, len(known) if down == len(moments) - 1 else (down + 1) * BLOCK):
                    for i in range(len(factors)):
                        robust[row, i] = known[row, i] * factors[i]
