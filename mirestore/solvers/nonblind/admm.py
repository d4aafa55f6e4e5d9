"""The non-blind step: the scene's light from all frames, given the model.

    minimise  ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖Δx‖²_μ  +  prior(x)

by ADMM, with a shrinkage for the prior's proximal step. A round applies H and its adjoint once. The penalty ρ that
ties the two halves is high where the scene is flat, and low in detail: as the prior's pull is limited by ρ, that one
map lets the same settings serve clean and noisy frames. The small curvature term μ keeps the sampling grid, which is
as sparse as any texture, out of frequencies that no frame sees.
"""

import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ..._runtime.threads import stop_if_abandoned
from ...motion.luminance import filled
from ...operators.filters import slopes, smooth
from ..priors.dct import DENSE, SPARSE, Lightness, denoise, opponent_colours
from .data_step import DataStep
from .data_term import DataTerm
from .trust import Trust

# These were tuned together, on shaken, still and mosaic bursts at scales 1 to 4.
PRIOR_WEIGHT = 2.6  # the shrinkage's noise variance times ρ
PENALTY = 0.02  # ρ in rich detail, relative to the data's weight at frequency 0
SHARP_PENALTY = 10.0  # so many times more if the frames pass every frequency: only weak ones need a low ρ to converge
FLAT = 32.0  # ρ doubles where the squared gradient is down to this many noise variances
FIRMEST = 60.0  # and grows to at most about this many times PENALTY
STIFFNESS = 1e-3  # μ relative to ρ at scale 1; it grows with the cube of the scale
ACTIVITY_BLUR = 3.0
# The prior is not convex. It starts too strong and relaxes, so that noise is never mistaken for detail.
FIRST_STRENGTH = 12.0
FIRST_STIFFNESS = 450.0
FIRST_PENALTY = 0.5
RELAXING_ROUNDS = 9.0
ROUNDS = 13
TRUST_FIRST, TRUST_EVERY = 1, 2
OVER = 1.0

FIRST_BLUR = 0.7  # of the distance between samples of one colour
LEAST_CERTAINTY = 0.1  # of the median, where no frame sees the scene
STRETCH_LIMITS = (0.1, 3.0)  # on how far ρ follows a pixel's own lightness and not that of its surroundings


class Solver:
    """The state of the ADMM over one region. It starts from the mean of the frames that agree with the reference.

    Attributes
    ----------
    scene : ndarray
        (channels, rows, columns) light over the data term's region and its margin.
    linear : DataStep
        The other half of the splitting, with the samples' residual.
    trust : Trust
    """

    def __init__(self, data: DataTerm, relaxing_rounds: float | None = None) -> None:
        model = data.model
        self.trust, self.turn, self._relaxing_rounds = Trust(data), 0, relaxing_rounds or RELAXING_ROUNDS
        self._lightness, self._kept = Lightness(model.brightness), self.trust.kept()
        weights = self.trust.weights()
        self.scene, density = _first_estimate(data, weights)
        self._usual_stretch = self._lightness.stretch(self.scene)
        certainty = density / self._usual_stretch / self._kept  # the weight of all data on a stabilised value
        floor = LEAST_CERTAINTY * np.median(certainty[:, ::4, ::4]) + 1e-4 * certainty.max() + 1e-6
        certainty = np.maximum(certainty, floor)
        self._variance, self._density = float(model.smoothing) / certainty.mean(axis=0), certainty * self._usual_stretch
        # Light is never negative, but a black level can be set too high, and data with an offset have none.
        self._black = min(0.0, float(self.scene.min())) if model.response.black == 0 else -np.inf

        self._stabilised = self._lightness.of(self.scene)
        self._opponent = opponent_colours(self._stabilised)
        self.linear = DataStep(data, self.scene, weights, self._density * self._kept)
        passed = float(self.linear.spectrum.mean()) / model.scale**2
        self._least_penalty = PENALTY * (1 + SHARP_PENALTY * passed**1.5)
        self._dual, self._last_factor = memory.zeros(self.scene.shape), np.ones_like(self._variance)

    def run(self, rounds: int | None = None) -> "Solver":
        rounds = rounds or ROUNDS
        for turn in range(rounds):
            self.advance(last=turn >= rounds - 2)
        return self

    def result(self) -> np.ndarray:
        """The scene, no darker than black. Within the rounds, that floor would spread a camera's sharpening halos."""
        return np.maximum(self.scene, self._black)

    def switch_to(self, data: DataTerm) -> None:
        """Go on under a corrected model of the same frames and region."""
        maps, self.trust = self.trust.maps, Trust(data)
        self.trust.maps = maps
        self.linear.restart(data)
        self.update_trust()

    def update_trust(self) -> None:
        self.trust.update(self.linear.residual, self.linear.last_effect)
        self._kept = self.trust.kept()
        self.linear.reweight(self.trust.weights(self.linear.weight), self._density * self._kept)

    def advance(self, last: bool = False) -> float:
        """One round. Returns how far the data step lowered its cost, for each sample."""
        stop_if_abandoned()
        data, lightness, dual = self.linear.data, self._lightness, self._dual
        if len(data) > 1 and self.turn >= TRUST_FIRST and (self.turn - TRUST_FIRST) % TRUST_EVERY == 0:
            self.update_trust()
        early, scale = max(0.0, 1 - self.turn / self._relaxing_rounds), data.model.scale
        variance = self._variance / self._kept
        factor = _penalty_factor(
            self._stabilised.mean(axis=0), variance, scale, FIRMEST * PENALTY / self._least_penalty
        )
        dual *= self._last_factor / (factor * self._kept)
        self._last_factor = factor * self._kept
        penalty = memory.empty(self.scene.shape)
        _relative_stretch(smooth(self.scene, 0.6), self._usual_stretch, lightness.toe, penalty)
        penalty *= factor * (self._least_penalty * FIRST_PENALTY**early)

        fall = self.linear.step_towards(self.scene - dual, penalty, STIFFNESS * scale**3 * FIRST_STIFFNESS**early)
        dual += self.linear.scene if OVER == 1 else OVER * self.linear.scene + (1 - OVER) * self.scene
        variance *= PRIOR_WEIGHT / self._least_penalty * FIRST_STRENGTH**early / factor
        self._stabilised = denoise(lightness.of(dual), self._opponent, variance, self.turn, DENSE if last else SPARSE)
        self.scene = lightness.to_light(self._stabilised)
        dual -= self.scene
        self.turn += 1
        return fall


@compiled
def _relative_stretch(light: np.ndarray, usual_stretch: np.ndarray, toe: float, out: np.ndarray) -> None:
    """`Lightness.stretch` over its usual value, within `STRETCH_LIMITS`."""
    values, usual, ratios, zero = light.reshape(-1), usual_stretch.reshape(-1), out.reshape(-1), np.float32(0)
    for i in range(len(values)):
        ratio = np.float32(1) / ((max(values[i], zero) + np.float32(toe)) * usual[i])
        ratios[i] = min(max(ratio, np.float32(STRETCH_LIMITS[0])), np.float32(STRETCH_LIMITS[1]))


def _penalty_factor(grey: np.ndarray, noise: np.ndarray, scale: int, firmest: float) -> np.ndarray:
    """The factor on ρ: 1 in detail that stands far above the noise, more the flatter the scene is."""
    down, across = slopes(smooth(grey, scale / 4) if scale > 1 else grey)
    activity = scale * smooth(down * down + across * across, ACTIVITY_BLUR * scale**0.5)
    return 1 + 1 / (activity / (FLAT * noise) + 1 / firmest)


def _first_estimate(data: DataTerm, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of the back-projected frames, and the weight behind each of its pixels."""
    imaging, model = data.imaging, data.model
    sigma = FIRST_BLUR * model.scale * (1 if model.cfa is None else float(np.sqrt(model.cfa.size).clip(2, 3)))
    weight = memory.copy(weights)
    weight[data.clipped] *= 0.01  # it is darker than its scene, and gives way to any frame that is not
    total = smooth(data.backproject(np.multiply(weight, data.light, out=data.blank())), sigma)
    for part, view in zip(data.by_frame(weight), imaging.views, strict=True):
        part *= view.sensor.exposure
    density = smooth(data.backproject(weight), sigma)
    seen = density > 1e-5 * density.mean(axis=(1, 2), keepdims=True)
    mean = np.divide(total, density, out=np.full_like(total, np.nan), where=seen)
    return np.array([filled(plane) for plane in mean]), smooth(density, 0.3 + sigma).clip(0)
