"""The non-blind step: the scene's light from all frames, given the model.

    minimise  ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖Δx‖²_μ  +  prior(x)

by ADMM, with a shrinkage for the prior's proximal step. A round applies H and its adjoint once. The penalty ρ that
ties the two halves is high where the scene is flat, and low in detail: as the prior's pull is limited by ρ, that one
map lets the same settings serve clean and noisy frames. The small curvature term μ keeps the sampling grid, which is
as sparse as any texture, out of frequencies that no frame sees.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled
from ..._runtime.threads import stop_if_abandoned
from ...motion.luminance import filled
from ..priors.dct import DENSE, SPARSE, Lightness, denoise, opponent_colours
from .data_step import DataStep
from .data_term import DataTerm, smooth

# These were tuned together, on shaken, still and mosaic bursts at scales 1 to 4.
ROUNDS = 11
ROUNDS_OF_MANY = 8  # with many shaken frames a round is dear; three more gain about 0.6 dB
PRIOR_WEIGHT = 2.6  # the shrinkage's noise variance times ρ
PENALTY = 0.02  # ρ in rich detail, relative to the data's weight at frequency 0
SHARP_PENALTY = 10.0  # so many times more if the frames pass every frequency: only weak ones need a low ρ to converge
FLAT = 32.0  # ρ doubles where the squared gradient is down to this many noise variances
FIRMEST = 60.0  # and grows to at most about this many times PENALTY
STIFFNESS = 7e-4  # μ relative to ρ at scale 1; it grows with the cube of the scale
ACTIVITY_BLUR = 2.0
# The prior is not convex. It starts too strong and relaxes, so that noise is never mistaken for detail.
FIRST_STRENGTH = 12.0
FIRST_STIFFNESS = 450.0
FIRST_PENALTY = 0.5
RELAXING_SHARE = 0.7
ROUGH_SHARE = 0.67  # of the rounds, in which the prior hides the errors of rough evidence
REWEIGHTED = (0.78, 0.91)  # when, as shares of the rounds, misfitting samples are distrusted

FIRST_BLUR = 0.7  # of the distance between samples of one colour
LEAST_CERTAINTY = 0.1  # of the median, where no frame sees the scene
STRETCH_LIMITS = (0.1, 3.0)  # on how far ρ follows a pixel's own lightness and not that of its surroundings


class Solution(NamedTuple):
    scene: np.ndarray  # (channels, rows, columns) light over the evidence's region and its margin
    residual: np.ndarray  # of each sample, before the last shrinkage


def solve(evidence: DataTerm, rounds: int | None = None) -> Solution:
    """Run the ADMM from the mean of the frames."""
    model, lightness = evidence.model, Lightness(evidence.model.brightness)
    rough = evidence.rough()
    rounds = rounds or (ROUNDS if len(rough) == len(evidence) else ROUNDS_OF_MANY)
    scene, density = _first_estimate(rough)
    usual_stretch = lightness.stretch(scene)
    certainty = density / usual_stretch  # the data's weight on a pixel's lightness
    floor = LEAST_CERTAINTY * np.median(certainty[:, ::4, ::4]) + 1e-4 * certainty.max() + 1e-6
    certainty = np.maximum(certainty, floor)
    noise = model.smoothing / certainty.mean(axis=0)

    # Light is never negative, but a black level can be set too high, and signed data have none.
    black = min(0.0, float(scene.min())) if model.response.black >= 0 else -np.inf
    stabilised = lightness.of(scene)
    opponent = opponent_colours(stabilised)
    data = DataStep(rough, scene, certainty * usual_stretch)
    passed = float(data.spectrum.mean()) / model.scale**2
    least_penalty = PENALTY * (1 + SHARP_PENALTY * passed**1.5)
    dual, penalty, last_penalty_factor = memory.zeros(scene.shape), memory.empty(scene.shape), np.ones_like(noise)
    for turn in range(rounds):
        stop_if_abandoned()
        if turn == int(ROUGH_SHARE * rounds) and rough is not evidence:
            data.restart(evidence)
        if turn in {int(share * rounds) for share in REWEIGHTED}:
            data.distrust_misfits()
        early = max(0.0, 1 - turn / (RELAXING_SHARE * rounds))
        penalty_factor = _penalty_factor(stabilised.mean(axis=0), noise, model.scale, FIRMEST * PENALTY / least_penalty)
        dual *= last_penalty_factor / penalty_factor
        last_penalty_factor = penalty_factor
        _relative_stretch(smooth(scene, 0.6), usual_stretch, lightness.toe, penalty)
        penalty *= penalty_factor * (least_penalty * FIRST_PENALTY**early)

        scene -= dual
        data.step_towards(scene, penalty, STIFFNESS * model.scale**3 * FIRST_STIFFNESS**early)
        dual += data.scene
        strength = PRIOR_WEIGHT / least_penalty * FIRST_STRENGTH**early
        every = DENSE if turn >= rounds - 2 else SPARSE
        stabilised = denoise(lightness.of(dual), opponent, strength * noise / penalty_factor, turn, every)
        scene = lightness.to_light(stabilised)
        dual -= scene
    # Not within the rounds: the dark halos that a camera's sharpening draws would then spread.
    return Solution(np.maximum(scene, black, out=scene), data.residual)


@compiled
def _relative_stretch(light: np.ndarray, usual_stretch: np.ndarray, toe: float, out: np.ndarray) -> None:
    """`Lightness.stretch` over its usual value, within `STRETCH_LIMITS`."""
    values, usual, ratios, zero = light.reshape(-1), usual_stretch.reshape(-1), out.reshape(-1), np.float32(0)
    for i in range(len(values)):
        ratio = np.float32(1) / ((max(values[i], zero) + np.float32(toe)) * usual[i])
        ratios[i] = min(max(ratio, np.float32(STRETCH_LIMITS[0])), np.float32(STRETCH_LIMITS[1]))


def _penalty_factor(grey: np.ndarray, noise: np.ndarray, scale: int, firmest: float) -> np.ndarray:
    """The factor on ρ: 1 in detail that stands far above the noise, more the flatter the scene is."""
    grey = smooth(grey[None], scale / 4)[0] if scale > 1 else grey
    down, across = (cv2.Sobel(grey, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1))
    activity = scale * smooth((down * down + across * across)[None], ACTIVITY_BLUR * scale**0.5)[0]
    return 1 + 1 / (activity / (FLAT * noise) + 1 / firmest)


def _first_estimate(evidence: DataTerm) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of the back-projected frames, and the weight behind each of its pixels."""
    imaging, model = evidence.imaging, evidence.model
    sigma = FIRST_BLUR * model.scale * (1 if model.cfa is None else float(np.sqrt(model.cfa.size).clip(2, 3)))
    weight = memory.copy(evidence.precision)
    weight[evidence.clipped] *= 0.01  # it is darker than its scene, and gives way to any frame that is not
    total = smooth(evidence.backproject(np.multiply(weight, evidence.light, out=evidence.blank())), sigma)
    for part, view in zip(evidence.by_frame(weight), imaging.views, strict=True):
        part *= view.sensor.gain
    density = smooth(evidence.backproject(weight), sigma)
    seen = density > 1e-3 * density.mean(axis=(1, 2), keepdims=True)
    mean = np.divide(total, density, out=np.full_like(total, np.nan), where=seen)
    return np.array([filled(plane) for plane in mean]), smooth(density, 0.3 + sigma).clip(0)
