"""The non-blind step: the scene's light from all frames, given the model.

    minimise  ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖Δx‖²_μ  +  prior(x)

by ADMM, with a denoiser for the prior's proximal step. A round works on the `Merged` frames, and the exact H is applied
only when the gradient that they carry has drifted by more than the noise. Where samples alias, as in enlarging and in
mosaics, that is every round.

The penalty ρ between the two halves is high where the scene is flat, and low in detail. As the prior's step is limited
by ρ, that lets one schedule serve clean and noisy frames. The small curvature term μ keeps the sampling grid, which is
as sparse as any texture, out of frequencies that no frame sees.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.threads import stop_if_abandoned
from ...operators.filters import slopes, smooth
from ..priors import DctShrinkage, PriorMaker
from ..priors.base import Stabiliser, noise_bands
from .data_step import DataStep
from .data_term import DataTerm
from .weights import evening


@dataclass
class Schedule:
    """How the rounds go. The prior is not convex, so some values start elsewhere and relax to their own."""

    penalty: float  # ρ in rich detail, relative to the data's weight at frequency 0
    first_penalty: float  # a weak start does not hold detail back while x is still blurred
    prior_weight: float  # the denoiser's noise variance times ρ
    first_prior_weight: float
    curvature: float  # μ relative to ρ at scale 1; it grows with the cube of the scale
    first_curvature: float  # a strong start never takes noise or aliasing for detail
    flat: float  # ρ doubles where the squared gradient is down to this many noise variances
    most_penalty: float
    scarcity: float  # the power of the share of the frames that is missing, by which the rest are less sure too
    level_blur: float  # input pixels over which light is averaged to set the prior's noise
    relaxing: float  # rounds
    reweighing: float  # the round before which W is estimated from the residual; earlier it is detail that x lacks
    rounds: float  # the fewest; there are up to twice as many
    settled: float  # the share of the noise under which a drift of the gradient, or a round's change, does not matter


# These were tuned together on simulated and real bursts. Halving or doubling a value costs about 0.1 dB. Unless its
# samples alias, a burst's own lies between BLURRED and SHARP, by the share of the spectrum that it passes.
BLURRED = Schedule(0.036, 0.004, 3.3, 4.4, 5e-3, 5e-3, 20.0, 0.01, 0.07, 1.5, 5, 3, 6, 0.15)
ALIASED = Schedule(0.0225, 0.0008, 2.6, 0.25, 2e-5, 1.3, 80.0, 1.3, 0.78, 0.55, 7, 6, 9, 0.003)
SHARP = Schedule(0.9, 0.09, 2.5, 2.7, 4e-5, 4e-5, 40.0, 3.0, 0.15, 4.0, 5, 3, 6, 0.05)
QUICK_ROUNDS = 7  # enough for a restoration that only serves to measure something
FALSE_DETAIL = 0.25  # more curvature for the square of `aliasing`: what frames get wrong would be enlarged as stripes
TOE = 0.035  # of the scene's brightness; below it the prior's root turns linear, so that black noise is not magnified
TOE_PHOTONS = 4.0  # and of the merged frames, since the root of a few photons loses light
FEWEST_FRAMES = 0.1  # that the prior takes to stand behind a pixel


class Solver:
    """The state of the ADMM over one region. It starts from the frames' weighted mean.

    Attributes
    ----------
    scene : ndarray
        (channels, rows, columns) light over the data term's region and its margin.
    linear : DataStep
        The other half of the splitting.
    frames : ndarray
        How many usual frames the weight on each pixel is worth.
    variance : ndarray
        What those leave in a stabilised value, at frequency 0.
    """

    def __init__(self, data: DataTerm, prior: PriorMaker = DctShrinkage, *, reweighing: bool = True) -> None:
        model = self.model = data.model
        self.linear, self._reweighing = DataStep(data), reweighing and len(data) > 1
        self._aliased = model.scale > 1 or model.cfa is not None
        passed = float(self.linear.merged.spectra.mean())
        between = np.exp([1 - passed, passed] @ np.log([astuple(BLURRED), astuple(SHARP)]))
        self.schedule = ALIASED if self._aliased else Schedule(*between.tolist())

        self._curvature = self.schedule.curvature + FALSE_DETAIL * model.aliasing**2 * self._aliased
        self._photon = model.frames[model.typical_frame].shot / model.frames[model.typical_frame].gain
        self.stabiliser = Stabiliser(TOE * model.brightness + TOE_PHOTONS * self._photon / len(data))
        self.scene, self._dual = memory.copy(self.linear.scene), memory.zeros(self.linear.scene.shape)
        self._stabilised, self._last_penalty = self.stabiliser.of(self.scene), np.ones(1, np.float32)
        spreads = self._set_variance()
        self.bands = noise_bands(model.noise_profile, model.scale, spreads, model.channels * data.grey, 1 - passed)
        self._prior = prior(self.bands, self.stabiliser)

    def rounds(self, count: int | None = None) -> Iterator[None]:
        """Run so many rounds, or else until settled. Yields after each."""
        plan, linear, margin = self.schedule, self.linear, self.linear.data.imaging.margin
        fewest, some = count or round(plan.rounds), np.s_[:, margin:-margin:3, margin:-margin:3]
        scenes = [self._stabilised[some].copy()] * 3
        for turn in range(count or 2 * round(plan.rounds)):
            stop_if_abandoned()
            if self._aliased:
                change = np.mean(np.square(scenes[2] - scenes[0])) / np.mean(self.variance[some[1:]])
                unsettled = change > (plan.settled * turn) ** 2
            else:
                unsettled = linear.drift() > plan.settled * self._light_variance
            if turn >= fewest and not unsettled:
                return
            reweighing = self._reweighing and turn == min(round(plan.reweighing), max(2, fewest - 1))
            overdue = turn > plan.rounds + 1  # the merged frames' own errors would add up over further rounds
            if reweighing or ((unsettled or overdue) and turn and not self._aliased):
                linear.correct(reweighing)
            if reweighing or turn == 1:
                self._set_variance()
            self._advance(max(0, 1 - turn / min(plan.relaxing, fewest - 1)) if fewest > 1 else 0, turn >= fewest - 2)
            scenes = [*scenes[1:], self._stabilised[some].copy()]
            yield

    def run(self, count: int | None = None) -> "Solver":
        """Run all `rounds`."""
        for _ in self.rounds(count):
            pass
        return self

    def result(self) -> np.ndarray:
        """The scene, no darker than it can be. In deblurring, a floor within the rounds would spread halos."""
        return np.maximum(self.scene, self.linear.data.black)

    def _advance(self, early: float, settling: bool) -> None:
        """One round, with the share `early` of the way to the schedule's first values."""
        plan, dual, merged = self.schedule, self._dual, self.linear.merged
        variance, relaxed = self.model.smoothing * self.variance, (plan.first_penalty / plan.penalty) ** early
        by_cell = self._penalty(variance) * np.float32(relaxed)
        penalty = merged.by_pixel(by_cell)
        rho = penalty * merged.density
        dual *= self._last_penalty / rho
        self._last_penalty = rho

        curvature = self._curvature * self.model.scale**3 * (plan.first_curvature / self._curvature) ** early
        self.linear.step(np.subtract(self.scene, dual, out=self.scene), rho, by_cell, curvature, self._aliased)
        dual += self.linear.scene
        variance *= np.float32(plan.prior_weight * (plan.first_prior_weight / plan.prior_weight) ** early)
        self._stabilised = self._prior(self.stabiliser.of(dual), np.divide(variance, penalty, out=variance), settling)
        self.scene = self.stabiliser.to_light(self._stabilised)
        if self._aliased:  # stripes that the frames hardly see would swing below black in the shadows
            np.maximum(self.scene, self.linear.data.black, out=self.scene)
        dual -= self.scene

    def _penalty(self, variance: np.ndarray) -> np.ndarray:
        """Each cell's ρ relative to the data's weight: least in detail that stands far above the noise."""
        plan, scale, grey = self.schedule, self.model.scale, self._stabilised.mean(axis=0)
        down, across = slopes(smooth(grey, scale / 4) if scale > 1 else grey)
        activity = scale / plan.flat * self.linear.merged.by_cell((down * down + across * across) / variance).ravel()
        return plan.penalty * (1 + 1 / (activity + plan.penalty / plan.most_penalty))

    def _set_variance(self) -> np.ndarray:
        """Set `frames` and `variance` for the present scene and weights. Returns each channel's share of the noise."""
        model, scale, count, size = self.model, self.model.scale, len(self.linear.data), self.scene.shape[:0:-1]
        blur = np.sqrt(max(0.5, (self.schedule.level_blur * scale) ** 2 - 1)) / 2
        near = smooth(np.array([cv2.pyrDown(plane) for plane in self.scene]), blur)
        wide = smooth(np.array([cv2.pyrDown(plane) for plane in near]), scale).clip(0) + np.float32(self._photon)
        channels = range(len(wide)) if len(wide) > 1 else [None]
        noise = np.array([model.variance(model.typical_frame, *each) for each in zip(wide, channels, strict=True)])
        self._light_variance = float(noise.mean()) / count

        # The share of a frame's samples that falls on a pixel of each channel, and the weight that they have.
        sites = np.ones(1) if model.cfa is None else np.bincount(model.cfa.ravel()) / model.cfa.size
        shares = (sites / scale**2).astype(np.float32)[:, None, None]
        level = wide.mean(axis=0, keepdims=True) if model.cfa is None else wide
        usual = shares * evening(model, level) / model.variance(model.typical_frame, level)
        frames = self.linear.merged.weight / np.array([cv2.resize(plane.astype(np.float32), size) for plane in usual])
        self.frames = smooth(frames.mean(axis=0), 1.5)

        noise = np.array([cv2.resize(plane, near.shape[:0:-1]) for plane in (noise / shares).astype(np.float32)])
        noise *= self.stabiliser.stretch(near)
        scarcity = np.float32(count) / (self.frames + np.float32(FEWEST_FRAMES))
        self.variance = cv2.resize(noise.mean(axis=0) / count, size) * scarcity ** np.float32(
            1 + self.schedule.scarcity
        )
        return np.sqrt(np.mean(noise[:, ::4, ::4] / noise[:, ::4, ::4].mean(axis=0), axis=(1, 2)))
