"""Algorithm 1 of Zhang and Carin (2014), one function a line. Each update lowers `cost`:

    Σ_l [ ‖y_l − H_l x‖²/λ_l + Σ_i ( x_i²/γ_i + log(λ_l + γ_i ‖h_il‖²) ) + (n − m) log λ_l ]

y and x are first differences. Here x is kept the gradient of an image, so it passes through roll and sampling as
light does; a pixel's two differences share one γ, so that edges cost the same in every direction; and each patch
has its own λ_l, so that bright, dark and moving parts of a frame are weighed apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..._runtime.threads import parallel_map
from ...operators import Differences, fft
from ._gradients import difference_energy, posterior_sums, settled_variances, shrink_differences
from ._simplex import minimise_on_simplex, pose_gram
from .lattice import MOST_POSES, Support
from .patches import Observation, Patches

ADMM_ROUNDS = 5
ADMM_PENALTY = 0.3  # of the data's mean curvature; above 1 it outweighs the prior's concavity, but this is faster
PATCHES_PER_TASK = 4
SIMPLEX_ITERATIONS = 60
LONGEST_STEP = 1.8  # of the exact line search's; any step under 2 lowers a quadratic
NEW_POSES = 250  # candidates that may join the support in one step, the steepest first


@dataclass(eq=False)
class FrameEstimate:
    """The unknowns of one frame, and what follows from them, for each patch."""

    observation: Observation
    supports: list[Support]  # for each zone, the poses and their weights w
    noise: np.ndarray  # λ
    transfer: np.ndarray = field(init=False)  # the spectra of the local kernels
    power: np.ndarray = field(init=False)  # the spectra of HᵀH on differences
    footprint: np.ndarray = field(init=False)  # ‖h‖²
    residual: np.ndarray = field(init=False)  # y − H x before differences are taken
    misfit: np.ndarray = field(init=False)  # ‖y − H x‖²
    gradient: np.ndarray = field(init=False)  # ∇ᵀ∇ residual

    @property
    def precision(self) -> np.ndarray:
        """1/λ, or 0 for a patch that the frame does not see."""
        return (self.observation.counts > 0) / self.noise

    def set_transfer(self, patches: Patches, transfer: np.ndarray) -> None:
        self.transfer, self.power = transfer, (transfer.real**2 + transfer.imag**2) * patches.column_power
        self.footprint = _spectral_mean(self.power)

    def set_residual(self, residual: np.ndarray) -> None:
        self.residual = residual
        self.misfit, self.gradient = difference_energy(residual, self.observation.trust)


class Estimate:
    """All unknowns of one level: the latent images, whose differences are x, and each frame's w and λ."""

    def __init__(self, patches: Patches, images: np.ndarray, frames: list[FrameEstimate]) -> None:
        self.patches, self.frames = patches, frames
        self.duals = np.zeros((2, *images.shape), images.dtype)
        self.set_images(images, fft.rfft2(images))

        def start(frame: FrameEstimate) -> None:
            frame.set_transfer(patches, patches.transfer(frame.supports))
            self.refresh(frame)

        parallel_map(start, frames)

    def set_images(self, images: np.ndarray, spectra: np.ndarray) -> None:
        self.images, self.spectra, self.through_lens = images, spectra, spectra * self.patches.common

    def refresh(self, frame: FrameEstimate) -> None:
        """Apply the exact H for a frame's residual."""
        prediction = self.patches.predict(frame.observation, self.through_lens, frame.transfer)
        frame.set_residual(frame.observation.values - prediction)

    @property
    def viewers(self) -> np.ndarray:
        """L for each patch."""
        return np.maximum(1, np.sum([frame.observation.counts > 0 for frame in self.frames], axis=0))

    @property
    def frame_variance(self) -> np.ndarray:
        """a = 1 / mean_l(‖h‖²/λ): the variance that one frame leaves in a difference."""
        curvature = np.sum([frame.footprint * frame.precision for frame in self.frames], axis=0)
        return np.where(curvature > 0, self.viewers / curvature.clip(1e-30), 1.0)

    def squares(self) -> np.ndarray:
        """x² in the observed part of each patch, as the mean of a pixel's two differences."""
        return np.mean(Differences()(self.images)[self.patches.inside] ** 2, axis=0)


def update_image(estimate: Estimate, rounds: int = ADMM_ROUNDS, relative_penalty: float = ADMM_PENALTY) -> None:
    """x ← argmin Σ_l ‖y_l − H_l x‖²/λ_l + L Σ_i x_i²/γ_i, with γ following x.

    The data term is replaced by its exact gradient and one spectrum for its curvature, so an ADMM round costs two
    FFTs however many frames there are.
    """
    patches, frames, frame_variance = estimate.patches, estimate.frames, estimate.frame_variance

    def backprojected(frame: FrameEstimate) -> np.ndarray:
        return patches.backproject(frame.observation, frame.gradient * per_patch(frame.precision), frame.transfer)

    gradients = parallel_map(backprojected, frames)
    penalty = per_patch(relative_penalty * estimate.viewers / frame_variance)
    images, spectra, expected = estimate.images.copy(), estimate.spectra.copy(), np.empty(len(patches))

    def solve(part: slice) -> None:
        curvature = (
            sum(frame.power[part] * per_patch(frame.precision[part]) for frame in frames) * patches.difference_power
        )
        curvature[:, 0, 0] = penalty[part, 0, 0]  # differences do not see the mean, so it stays
        inverse = 1 / (curvature + penalty[part] * patches.difference_power)
        start = estimate.spectra[part]
        anchor = (curvature * start + sum(each[part] for each in gradients) * patches.common.conj()) * inverse
        inverse *= penalty[part]
        duals = np.ascontiguousarray(estimate.duals[:, part])
        for _ in range(rounds):
            target = fft.rfft2(shrink_differences(images[part], duals, frame_variance[part], relative_penalty))
            np.add(anchor, np.multiply(target, inverse, out=target), out=spectra[part])
            images[part] = fft.irfft2(spectra[part])
        estimate.duals[:, part] = duals
        expected[part] = _spectral_mean(curvature * np.abs(spectra[part] - start) ** 2)

    parallel_map(solve, [slice(first, first + PATCHES_PER_TASK) for first in range(0, len(patches), PATCHES_PER_TASK)])
    change = (spectra - estimate.spectra) * patches.common
    effects = parallel_map(lambda frame: patches.predict(frame.observation, change, frame.transfer), frames)
    # Where samples fall unevenly, aliasing bends the cost more than the spectrum says, and the step is shortened.
    pairs = list(zip(frames, effects, strict=True))
    actual = sum(difference_energy(effect, frame.observation.trust)[0] * frame.precision for frame, effect in pairs)
    step = per_patch(np.minimum(1, 1.3 * expected / np.maximum(actual, 1e-30)))
    estimate.set_images(
        estimate.images + step * (images - estimate.images), estimate.spectra + step * (spectra - estimate.spectra)
    )
    parallel_map(lambda pair: pair[0].set_residual(pair[0].residual - step * pair[1]), pairs)


def update_variances(estimate: Estimate) -> np.ndarray:
    """γ_i ← x_i² + Σ_l z_il / L, solved for its fixed point, which the plain iteration nears only as 1/t."""
    curvatures = np.transpose([frame.footprint * frame.precision for frame in estimate.frames]).astype(np.float32)
    return settled_variances(estimate.squares(), np.ascontiguousarray(curvatures))


def posterior_variance(frame: FrameEstimate, variances: np.ndarray) -> np.ndarray:
    """Σ_i z_il for each patch, where z_il = 1 / (‖h_il‖²/λ_l + 1/γ_i)."""
    return 2 * posterior_sums(variances, (frame.footprint / frame.noise).astype(np.float32))


def autocorrelations(estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The two parts of the w step's Hessian as functions of a shift: that of x for each patch, and that of ‖h‖²."""
    patches = estimate.patches
    observed = np.zeros((2, *estimate.images.shape), estimate.images.dtype)
    observed[patches.inside] = Differences()(estimate.images)[patches.inside]
    spectra = fft.rfft2(observed)
    power = np.concatenate([(spectra.real**2 + spectra.imag**2).sum(axis=0), np.ones_like(spectra[0, :1].real)])
    lags = fft.central_lags(fft.irfft2((power * patches.column_power).astype(spectra.dtype)), 2 * patches.radius)
    return lags[:-1], lags[-1]


def update_weights(
    estimate: Estimate,
    frame: FrameEstimate,
    candidates: list[Support],
    posterior: np.ndarray,
    correlations: tuple[np.ndarray, np.ndarray],
    prices: Sequence[np.ndarray | float] | None = None,
    fitted: np.ndarray | float = 1.0,
    overshoot: float = 1.0,
) -> float:
    """w_l ← argmin ‖y_l − H_l(w) x‖² + Σ_i z_il ‖h_il(w)‖² on the simplex, with `posterior` = Σ_i z_il.

    A Newton step from the exact gradient and an exact line search. `prices` adds a cost for each candidate's
    weight. x follows w and takes back much of each step, which an `overshoot` above 1 anticipates.
    Returns the kernels' relative change.
    """
    patches, precision, area = estimate.patches, frame.precision * fitted, estimate.images[0].size
    spectra = frame.transfer * (per_patch(posterior) * patches.column_power)
    spectra -= patches.backproject(frame.observation, frame.gradient, estimate.through_lens)
    by_kernel = fft.central_lags(fft.irfft2(spectra), patches.radius) * per_patch(precision)
    hessians = correlations[0] * per_patch(precision) + correlations[1] * per_patch(precision * posterior)
    starts, directions, descent = [], [], 0.0
    for zone, (start, price) in enumerate(zip(candidates, prices or [0.0] * len(candidates), strict=True)):
        slope = patches.basis(start.poses, zone).adjoint(by_kernel).astype(float) + price
        slope -= slope @ start.weights
        urgency = np.where(start.weights > 0, -np.inf, slope)
        chosen = np.sort(
            np.argsort(urgency, kind="stable")[: min(np.count_nonzero(start.weights) + NEW_POSES, MOST_POSES)]
        )
        start, slope, near = start.keeping(chosen), slope[chosen], patches.shares[:, zone] > 0
        gram = pose_gram(
            start.nodes, patches.jacobians[near] * start.spacing, hessians[near] * per_patch(patches.shares[near, zone])
        )
        direction = minimise_on_simplex(gram, overshoot * slope, start.weights, SIMPLEX_ITERATIONS) - start.weights
        starts.append(start)
        directions.append(replace(start, weights=direction))
        descent -= slope @ direction

    change = patches.transfer(directions)
    effect = patches.predict(frame.observation, estimate.through_lens, change)
    moved = _spectral_mean((change.real**2 + change.imag**2) * patches.column_power)
    curvature = precision @ (difference_energy(effect, frame.observation.trust)[0] + posterior * moved)
    step = float(np.clip(min(overshoot, LONGEST_STEP) * descent / max(curvature, 1e-30 * area), 0, 1))
    frame.supports = [
        replace(start, weights=start.weights + step * direction.weights).keeping_positive()
        for start, direction in zip(starts, directions, strict=True)
    ]
    frame.set_transfer(patches, frame.transfer + step * change)
    frame.set_residual(frame.residual - step * effect)
    return step * float(np.sqrt(moved.sum() / frame.footprint.sum()))


def update_noise(frame: FrameEstimate, posterior: np.ndarray) -> np.ndarray:
    """λ_l ← (‖y_l − H_l x‖² + Σ_i z_il ‖h_il‖²) / n, with `posterior` = Σ_i z_il."""
    return (frame.misfit + posterior * frame.footprint) / np.maximum(frame.observation.counts, 1)


def cost(estimate: Estimate, variances: np.ndarray) -> float:
    """The cost above at these γ, for each observed value."""
    sparsity = 2 * np.sum(estimate.squares() / np.maximum(variances, 1e-30), axis=(1, 2), dtype=float)

    def share(frame: FrameEstimate) -> float:
        volume = 2 * np.log(1 + variances * per_patch(frame.footprint / frame.noise)).sum(axis=(1, 2), dtype=float)
        counts = frame.observation.counts
        return np.sum((frame.misfit / frame.noise + sparsity + volume + counts * np.log(frame.noise))[counts > 0])

    observed = sum(frame.observation.counts.sum() for frame in estimate.frames)
    return sum(parallel_map(share, estimate.frames)) / max(1, observed)


def per_patch(values: np.ndarray) -> np.ndarray:
    """One number for each patch, shaped to scale its planes."""
    return values.astype(np.float32)[:, None, None]


def _spectral_mean(power: np.ndarray) -> np.ndarray:
    """The mean over all frequencies, from the half that `rfft2` keeps."""
    total = 2 * power.sum(axis=(1, 2)) - power[..., 0].sum(axis=1) - power[..., -1].sum(axis=1)
    return total.astype(float) / (power.shape[1] * 2 * (power.shape[2] - 1))
