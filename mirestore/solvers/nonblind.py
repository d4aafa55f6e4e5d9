"""The non-blind step: the scene's light from all frames, given the model.

    minimise  ½ Σ_l ‖y_l − H_l x‖²_W  +  prior(x)

by ADMM, with a shrinkage for the prior's proximal step. A round applies H and its adjoint once.
"""

import numpy as np

from ..motion.luminance import filled
from ..operators import fft
from ..runtime import compiled, stop_if_abandoned
from .evidence import Evidence, smooth
from .prior import Lightness, denoise

ROUNDS = 12
PRIOR_WEIGHT = 3.0
PENALTY = 0.06  # ρ, relative to the data's weight at frequency 0
# The prior is not convex. It starts far too strong and relaxes, so that noise is never mistaken for detail.
FIRST_STRENGTH = 100.0
FIRST_PENALTY = 0.5
RELAXING_SHARE = 0.7
FIRST_BLUR = 0.7  # of the distance between samples of one colour
LEAST_DENSITY = 0.1  # of the median, where no frame sees the scene
STRETCH_LIMITS = (0.1, 3.0)  # on how far ρ follows a pixel's own lightness, which the preconditioner cannot
REWEIGHTED = (0.55, 0.8)  # when, as shares of the rounds, misfitting samples are distrusted


def solve(evidence: Evidence, rounds: int | None = None) -> np.ndarray:
    """The light over the evidence's region and its margin."""
    rounds = rounds or ROUNDS
    model, lightness = evidence.model, Lightness(evidence.model.brightness)
    scene, density = _first_estimate(evidence)
    usual_stretch = lightness.stretch(scene)
    certainty = density / usual_stretch  # the data's weight on a pixel's lightness
    certainty = np.maximum(certainty, LEAST_DENSITY * np.median(certainty[:, ::4, ::4]) + 1e-4 * certainty.max() + 1e-20)
    density, noise = certainty * usual_stretch, 1 / certainty.mean(axis=0)

    fit = _DataFit(evidence, scene, density)
    dual = np.zeros_like(scene)
    reweighted = {int(share * rounds) for share in REWEIGHTED}
    for turn in range(rounds):
        stop_if_abandoned()
        if turn in reweighted:
            fit.distrust_misfits()
        early = max(0.0, 1 - turn / (RELAXING_SHARE * rounds))
        stretch = (lightness.stretch(smooth(scene, 0.6)) / usual_stretch).clip(*STRETCH_LIMITS)
        fit.step_towards(scene - dual, PENALTY * FIRST_PENALTY**early, stretch)
        dual += fit.scene
        strength = PRIOR_WEIGHT * model.smoothing / PENALTY * FIRST_STRENGTH**early
        scene = lightness.to_light(denoise(lightness.of(dual), strength * noise, turn))
        dual -= scene
    return scene


def _first_estimate(evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of the back-projected frames, and the weight behind each of its pixels."""
    imaging, model = evidence.imaging, evidence.model
    sigma = FIRST_BLUR * model.scale * (1 if model.cfa is None else np.sqrt(model.cfa.size).clip(2, 3))
    # A clipped sample is darker than its scene, and gives way to any frame that is not.
    weights = [frame.active_weight(-np.ones_like(frame.light)) + 0.01 * frame.weight for frame in evidence.frames]
    total = smooth(imaging.adjoint([w * frame.light for w, frame in zip(weights, evidence.frames, strict=True)]), sigma)
    density = smooth(imaging.adjoint([w * view.gain for w, view in zip(weights, imaging.views, strict=True)]), sigma)
    seen = density > 1e-3 * density.mean(axis=(1, 2), keepdims=True)
    mean = np.divide(total, density, out=np.full_like(total, np.nan), where=seen)
    return np.array([filled(plane) for plane in mean]), smooth(density, 0.3 + sigma).clip(0)


class _DataFit:
    """The linear half of ADMM: lowers ½ Σ ‖y − H x‖²_W + ½ ‖x − target‖²_ρ by one conjugate-gradient step a call.

    The preconditioner takes HᵀWH for a convolution scaled by the local density of data, at the cost of two FFTs
    however many frames there are. The step lengths come from the exact H, so a poor guess only slows it.
    """

    def __init__(self, evidence: Evidence, scene: np.ndarray, density: np.ndarray) -> None:
        self.evidence, self.scene, self.density = evidence, scene.copy(), density
        self.whitening = 1 / np.sqrt(density)
        shape = fft.fast_length(scene.shape[1]), fft.fast_length(scene.shape[2])
        self.spectrum, self.padded = evidence.spectrum(shape), np.zeros((len(scene), *shape), np.float32)
        self.residuals = evidence.residuals(scene)
        self.last_step, self.last_effects = np.zeros_like(scene), [np.zeros_like(each) for each in self.residuals]

    def distrust_misfits(self) -> None:
        """The reference keeps its weight: where frames disagree, it says what the scene is."""
        for view, frame, residual in zip(self.evidence.imaging.views, self.evidence.frames, self.residuals, strict=True):
            if view.frame != self.evidence.model.reference:
                frame.distrust_misfits(residual)

    def step_towards(self, target: np.ndarray, penalty: float, stretch: np.ndarray) -> None:
        imaging, rho = self.evidence.imaging, penalty * self.density * stretch
        pairs = list(zip(self.evidence.frames, self.residuals, strict=True))
        weights = [frame.active_weight(residual) for frame, residual in pairs]
        descent = imaging.adjoint([weight * residual for weight, residual in zip(weights, self.residuals, strict=True)])
        descent += rho * (target - self.scene)

        within = np.s_[:, : descent.shape[1], : descent.shape[2]]
        np.multiply(descent, self.whitening, out=self.padded[within])
        direction = fft.irfft2(fft.rfft2(self.padded), 1 / (self.spectrum + penalty))[within] * self.whitening
        effects = imaging(direction)

        # The best combination of this direction and the last step.
        gram = _weighted_gram(direction, self.last_step, rho) + sum(map(_weighted_gram, effects, self.last_effects, weights))
        slopes = [_inner(descent, direction), _inner(descent, self.last_step)]
        sizes = np.sqrt(gram.diagonal()) + 1e-30
        along, again = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-4 * np.eye(2), slopes / sizes) / sizes
        _advance(self.scene, self.last_step, direction, along, again, 1)
        for residual, last, effect in zip(self.residuals, self.last_effects, effects, strict=True):
            _advance(residual, last, effect, along, again, -1)


@compiled
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    a, b, total = first.ravel(), second.ravel(), 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _weighted_gram(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    a, b, w = first.ravel(), second.ravel(), weights.ravel()
    aa, ab, bb = 0.0, 0.0, 0.0
    for i in range(len(w)):
        aa, ab, bb = aa + w[i] * a[i] * a[i], ab + w[i] * a[i] * b[i], bb + w[i] * b[i] * b[i]
    return np.array([[aa, ab], [ab, bb]])


@compiled
def _advance(value: np.ndarray, step: np.ndarray, direction: np.ndarray, along: float, again: float, sign: int) -> None:
    """step ← along · direction + again · step; value ← value + sign · step."""
    values, steps, directions = value.reshape(-1), step.reshape(-1), direction.reshape(-1)
    for i in range(len(values)):
        steps[i] = np.float32(along) * directions[i] + np.float32(again) * steps[i]
        values[i] += np.float32(sign) * steps[i]
