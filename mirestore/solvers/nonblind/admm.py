"""The non-blind step: the scene's light from all frames, given the model.

    minimise  ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖Δx‖²_μ  +  prior(x)

by ADMM, with a denoiser for the prior's proximal step. A round applies H and its adjoint once, and every other round
estimates W anew. The penalty ρ that ties the two halves is high where the scene is flat, and low in detail: as the
prior's pull is limited by ρ, that one map lets the same settings serve clean and noisy frames. The small curvature
term μ keeps the sampling grid, which is as sparse as any texture, out of frequencies that no frame sees.
"""

from collections.abc import Iterator

import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ..._runtime.threads import stop_if_abandoned
from ...motion.luminance import filled
from ...operators.filters import slopes, smooth
from ..priors import DctShrinkage, Prior
from ..priors.base import Stabiliser
from .data_step import DataStep
from .data_term import DataTerm
from .trust import Trust

# These were tuned together, on simulated and real bursts at scales 1 to 4. Halving or doubling one costs about 0.1 dB.
PRIOR_WEIGHT = 2.6  # the denoiser's noise variance times ρ
PENALTY = 0.02  # ρ in rich detail, relative to the data's weight at frequency 0
SHARP_PENALTY = 10.0  # so many times more if the frames pass every frequency: only weak ones need a low ρ to converge
FLAT = 60.0  # ρ doubles where the squared gradient is down to this many noise variances
MOST_PENALTY = 2.0  # and grows to about this
CURVATURE_WEIGHT = 1e-3  # μ relative to ρ at scale 1; it grows with the cube of the scale
# The prior is not convex. μ starts this many times too strong, so that noise is never taken for detail; and ρ too weak,
# so that detail is not held back while the start is still blurred. Both reach their own values in so many rounds.
FIRST_CURVATURE, FIRST_PENALTY, RELAXING_ROUNDS = 1500.0, 0.025, 6
# The rounds end when two of them move the scene by less than this share of its uncertainty, times their number. Each
# shrinks other blocks, so the scene never stands quite still.
CONVERGED = 0.01
MOSTLY = 0.75  # where this share of a point's light is clipped, the data no longer rule out dark specks


class Solver:
    """The state of the ADMM over one region. It starts from the mean of the frames that agree with the reference.

    Attributes
    ----------
    scene : ndarray
        (channels, rows, columns) light over the data term's region and its margin.
    linear : DataStep
        The other half of the splitting, with the samples' residual.
    trust : Trust
    kept : ndarray
        At each pixel, the share of the frames' weight that is trusted.
    """

    def __init__(self, data: DataTerm, prior: Prior | None = None, *, reweighting: bool = True) -> None:
        model = data.model
        self.prior, self.trust, self.stabiliser = prior or DctShrinkage(), Trust(data), Stabiliser(model.brightness)
        self.kept, weights = self.trust.kept(), self.trust.weights()
        self.scene, density = _first_estimate(data, weights)
        self._usual_stretch = self.stabiliser.stretch(self.scene)
        # The weight of all data on a stabilised value. Where no frame sees the scene, a little has to be assumed.
        certainty = density / self._usual_stretch / self.kept
        certainty = np.maximum(certainty, np.median(certainty[:, ::4, ::4]) / 10 + 1e-4 * certainty.max() + 1e-6)
        self._variance, self._density = 1 / certainty.mean(axis=0), certainty * self._usual_stretch
        self._floor = _floor(data, self.scene)

        self.linear = DataStep(data, self.scene, weights, self._density * self.kept)
        self._least_penalty = PENALTY * (
            1 + SHARP_PENALTY * (float(self.linear.spectrum.mean()) / model.scale**2) ** 1.5
        )
        # In a focus bracket, where even the reference has its agreement, the frames are meant to differ.
        self._reweighting = (
            reweighting and len(model.used) > 1 and any(model.frames[i].agreement is None for i in model.used)
        )
        self._stabilised, self._dual = self.stabiliser.of(self.scene), memory.zeros(self.scene.shape)
        self._turn, self._relaxing_rounds, self._last_penalty = 0, RELAXING_ROUNDS, self.kept
        self._doubt = 1.0  # the mean variance that the prior was last given

    @property
    def variance(self) -> np.ndarray:
        """What the trusted samples leave in a stabilised value, at frequency 0."""
        return self._variance / self.kept

    def rounds(self, count: int | None = None) -> Iterator[None]:
        """Run so many rounds, or else until converged. Yields after each."""
        if count is not None:
            self._relaxing_rounds = max(1, min(self._relaxing_rounds, round(0.7 * count)))
        scenes = [self._glimpse(self._stabilised)]
        while len(scenes) - 1 != count:
            self.advance()
            yield
            scenes.append(self._glimpse(self._stabilised))
            relaxed = count is None and self._turn > self._relaxing_rounds + 1
            if relaxed and not self._distance(scenes[-1], scenes[-3]) > CONVERGED * self._turn:
                return

    def run(self, count: int | None = None) -> "Solver":
        """Run all `rounds`."""
        for _ in self.rounds(count):
            pass
        return self

    def result(self) -> np.ndarray:
        """The scene, no darker than it can be. Within the rounds, a floor would spread a camera's sharpening halos."""
        return np.maximum(self.scene, self._floor)

    def advance(self) -> None:
        """One round."""
        stop_if_abandoned()
        model, dual = self.linear.data.model, self._dual
        # Earlier, the residual is mostly detail that x still lacks.
        if self._reweighting and self._turn % 2 and self._turn >= 3:
            self.update_trust()
        early, variance = max(0.0, 1 - self._turn / self._relaxing_rounds), model.smoothing * self.variance
        variance /= np.sqrt(self.kept)  # beside distrusted samples, the trusted ones are less sure too
        penalty = self._penalty(variance, model.scale)
        dual *= self._last_penalty / (penalty * self.kept)
        self._last_penalty = penalty * self.kept

        first_penalty = FIRST_PENALTY ** (1 - 1 / len(model.used))  # one frame's kernel has zeros, which would ring
        on_light = _on_light(
            penalty * first_penalty**early, smooth(self.scene, 0.6), self._usual_stretch, self.stabiliser.toe
        )
        curvature_weight = CURVATURE_WEIGHT * model.scale**3 * FIRST_CURVATURE**early
        self.linear.step_towards(np.subtract(self.scene, dual, out=self.scene), on_light, curvature_weight)
        dual += self.linear.scene
        doubt = PRIOR_WEIGHT * variance / penalty
        self._stabilised = self.prior(self.stabiliser.of(dual), doubt, settling=not early)
        self._doubt = float(doubt[::4, ::4].mean())
        self.scene = self.stabiliser.to_light(self._stabilised)
        dual -= self.scene
        self._turn += 1

    def update_trust(self) -> None:
        """Estimate W from the residual. Where few frames remain, the prior counts for more."""
        self.trust.update(self.linear.residual)
        self.kept = self.trust.kept()
        self.linear.reweight(self.trust.weights(self.linear.weight), self._density * self.kept)

    def switch_to(self, data: DataTerm) -> None:
        """Go on with a `DataTerm.moved`."""
        self.trust.data = data
        self.linear.restart(data)
        self.update_trust()

    def _distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """Between two glimpses, over their uncertainty. Enlarging converges slowly, most of all from few frames."""
        data = self.linear.data
        slowness = 1 if data.model.scale == 1 else 2 / self._glimpse(self.kept).clip(1 / len(data))
        return float(np.sqrt(np.mean(np.square(slowness * (first - second))) / self._doubt))

    def _glimpse(self, planes: np.ndarray) -> np.ndarray:
        """Some values from within the region."""
        margin = self.linear.data.imaging.margin + 4
        return planes[..., margin:-margin:5, margin:-margin:5].copy()

    def _penalty(self, variance: np.ndarray, scale: int) -> np.ndarray:
        """ρ relative to the data's weight: least in detail that stands far above the noise, more the flatter it is."""
        grey = self._stabilised.mean(axis=0)
        down, across = slopes(smooth(grey, scale / 4) if scale > 1 else grey)
        activity = scale * smooth(down * down + across * across, 3 * scale**0.5) / (FLAT * variance)
        return self._least_penalty * (1 + 1 / (activity + self._least_penalty / MOST_PENALTY))


@compiled
def _on_light(penalty: np.ndarray, light: np.ndarray, usual_stretch: np.ndarray, toe: float) -> np.ndarray:
    """ρ is a penalty on stabilised values, so on light it follows each pixel's own stretch, within limits."""
    for channel, row in np.ndindex(light.shape[:2]):
        values, usual, factors = light[channel, row], usual_stretch[channel, row], penalty[row]
        for i in range(len(values)):
            ratio = np.float32(1) / ((max(values[i], np.float32(0)) + np.float32(toe)) * usual[i])
            values[i] = factors[i] * min(max(ratio, np.float32(0.1)), np.float32(3))
    return light


def _floor(data: DataTerm, start: np.ndarray) -> np.ndarray:
    """The least light that the result may have."""
    model = data.model
    # Light is never negative, but a black level can be set too high, and data with an offset have none.
    black = np.full((), min(0.0, start.min()) if model.response.black == 0 else -np.inf, np.float32)
    if not (len(data.clipped) and model.reach) or model.is_bracket:
        return black
    clipped = smooth(data.backproject(data.clipped_mask().astype(np.float32)), model.scale) * model.scale**2 / len(data)
    ceiling = model.response.ceiling_light
    return np.where((clipped > MOSTLY) & (start > MOSTLY * ceiling), np.minimum(start, ceiling), black)


def _first_estimate(data: DataTerm, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of the back-projected frames, and the weight behind each of its pixels."""
    model = data.model
    sigma = (
        0.7 * model.scale * (1 if model.cfa is None else float(np.sqrt(model.cfa.size).clip(2, 3)))
    )  # it closes gaps
    weight = memory.copy(weights)
    weight[data.clipped] *= 0.01  # it is darker than its scene, and gives way to any frame that is not
    total = smooth(data.backproject(np.multiply(weight, data.light, out=data.blank())), sigma)
    for part, view in zip(data.by_frame(weight), data.imaging.views, strict=True):
        part *= view.sensor.exposure
    density = smooth(data.backproject(weight), sigma)
    seen = density > 1e-5 * density.mean(axis=(1, 2), keepdims=True)
    mean = np.divide(total, density, out=np.full_like(total, np.nan), where=seen)
    return np.array([filled(plane) for plane in mean]), smooth(density, 0.3 + sigma).clip(0)
