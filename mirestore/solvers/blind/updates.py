"""Algorithm 1 of Zhang and Carin (2014), one function a line. Each update lowers `cost`:

    Σ_l [ ‖y_l − H_l x‖²/λ_l + Σ_i ( x_i²/γ_i + log(λ_l + γ_i ‖h_il‖²) ) + (n − m) log λ_l ]

y and x are first differences. Here x is kept the gradient of an image, so it passes through roll and sampling as
light does; a pixel's two differences share one γ, so that edges cost the same in every direction; and each patch
has its own λ_l, so that bright, dark and moving parts of a frame are weighed apart.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._runtime import memory
from ..._runtime.threads import parallel_map, serially
from ...operators import fft
from ._gradients import (
    add_scaled,
    column_energy,
    difference_gradient,
    posterior_sums,
    settled_variances,
    shrink_differences,
    weighted_power,
)
from ._simplex import minimise_on_simplex, pose_gram
from .estimate import Estimate, patchwise, per_plane
from .lattice import MOST_POSES, Support
from .patches import Patches

ADMM_ROUNDS = 4
ADMM_PENALTY = 0.3  # of the data's mean curvature; above 1 it outweighs the prior's concavity, but this is faster
SIMPLEX_ITERATIONS = 60
LONGEST_STEP = 1.8  # of the exact line search's; any step under 2 lowers a quadratic
NEW_POSES = 250  # candidates that may join the support in one step, the steepest first


@patchwise
def update_image(estimate: Estimate) -> None:
    """x ← argmin Σ_l ‖y_l − H_l x‖²/λ_l + L Σ_i x_i²/γ_i, with γ following x.

    The data term is replaced by its exact gradient and one spectrum for its curvature, so an ADMM round costs two
    FFTs however many frames there are.
    """
    patches, precision, viewers = estimate.patches, estimate.precision, estimate.viewers
    # The variance that one frame leaves in a difference.
    total = np.sum(estimate.footprint * precision, axis=1)
    frame_variance = np.where(total > 0, viewers / total.clip(1e-30), 1.0)
    gradients = difference_gradient(estimate.residual, estimate.seen.robust, precision)
    gradient = estimate.backproject(gradients, estimate.transfer).sum(axis=1) * patches.common.conj()
    power = weighted_power(estimate.transfer, precision) * patches.difference_power
    curvature, penalty = power * patches.column_power, per_plane(ADMM_PENALTY * viewers / frame_variance)
    curvature[:, 0, 0] = penalty[:, 0, 0]  # differences do not see the mean, so it stays

    inverse = 1 / (curvature + penalty * patches.difference_power)
    anchor, following = (curvature * estimate.spectra + gradient) * inverse, (penalty * inverse).astype(np.complex64)
    images = estimate.images
    for _ in range(ADMM_ROUNDS):
        target = shrink_differences(images, estimate.duals, frame_variance, ADMM_PENALTY)
        spectra = fft.rfft2(target, following, onto=anchor.copy())
        images = fft.irfft2(spectra)

    # Where samples fall unevenly, aliasing bends the cost more than the spectrum says, and the step is shortened.
    change = spectra - estimate.spectra
    effect = estimate.predict(change * patches.common, estimate.transfer)
    expected = [column_energy(each[None, None], bend)[0, 0] for each, bend in zip(change, curvature, strict=True)]
    actual = np.sum(estimate.energy(effect) * precision, axis=1)
    step = np.minimum(1, 1.3 * np.array(expected) / np.maximum(actual, 1e-30))
    estimate.images += per_plane(step) * (images - estimate.images)
    estimate.spectra += per_plane(step) * change
    _move(estimate.residual, effect, -step[:, None])


@patchwise
def update_variances(estimate: Estimate) -> np.ndarray:
    """γ_i ← x_i² + Σ_l z_il / L, solved for its fixed point, which the plain iteration nears only as 1/t."""
    return settled_variances(estimate.squares(), (estimate.footprint * estimate.precision).astype(np.float32))


def posterior_variance(estimate: Estimate, variances: np.ndarray) -> np.ndarray:
    """Σ_i z_il for each patch and frame, where z_il = 1 / (‖h_il‖²/λ_l + 1/γ_i)."""
    return 2 * posterior_sums(variances, (estimate.footprint / estimate.noise).astype(np.float32))


def update_weights(
    estimate: Estimate,
    candidates: Mapping[int, list[Support]],
    posterior: np.ndarray,
    prices: Mapping[int, Sequence[np.ndarray]] | None = None,
    fitted: np.ndarray | None = None,
    overshoot: float = 1.0,
) -> np.ndarray:
    """w_l ← argmin ‖y_l − H_l(w) x‖² + Σ_i z_il ‖h_il(w)‖² on the simplex, with `posterior` = Σ_i z_il.

    Each frame that has `candidates` takes a Newton step from the exact gradient, with an exact line search. `prices`
    adds a cost for each candidate's weight, and only the `fitted` patches count. x follows w and takes back much of
    each step, which an `overshoot` above 1 anticipates. Returns each frame's relative change of its kernels.
    """
    patches, precision = estimate.patches, estimate.precision * (1 if fitted is None else fitted[:, None])
    by_kernel, of_image = _kernel_derivatives(estimate, posterior)

    def newton_steps(frame: int) -> list[tuple[Support, np.ndarray, float]]:
        weight = per_plane(precision[:, frame])
        gradients = weight * by_kernel[:, frame]
        hessians = weight * (of_image + per_plane(posterior[:, frame].clip(0)) * patches.column_lags)
        return [
            _newton_step(patches, zone, each, gradients, hessians, prices[frame][zone] if prices else 0.0, overshoot)
            for zone, each in enumerate(candidates[frame])
        ]

    with serially(all(len(each[0].nodes) < 3 * NEW_POSES for each in candidates.values())):
        steps = dict(zip(candidates, parallel_map(newton_steps, candidates), strict=True))
    frames = [steps.get(frame, []) for frame in range(len(estimate.supports))]
    kernels = patches.kernels([[replace(start, weights=way) for start, way, _ in zones] for zones in frames])
    change, effect = (memory.empty(each.shape, each.dtype) for each in (estimate.transfer, estimate.residual))
    moved, misfit = _try_kernels(estimate, kernels, change, effect)

    descents = np.array([sum(descent for *_, descent in zones) for zones in frames])
    curvatures = np.sum(precision * (misfit + posterior.clip(0) * moved), axis=0)
    lengths = (min(overshoot, LONGEST_STEP) * descents / curvatures.clip(1e-25)).clip(0, 1)
    for frame, zones in steps.items():
        estimate.supports[frame] = [
            replace(start, weights=start.weights + lengths[frame] * way).keeping_positive() for start, way, _ in zones
        ]
    _take_kernels(estimate, change, effect, lengths=lengths)
    return lengths * np.sqrt(moved.sum(axis=0) / estimate.footprint.sum(axis=0))


def update_noise(estimate: Estimate, posterior: np.ndarray) -> np.ndarray:
    """λ_l ← (‖y_l − H_l x‖² + Σ_i z_il ‖h_il‖²) / n, with `posterior` = Σ_i z_il."""
    misfit = estimate.energy(estimate.residual)
    return (misfit + posterior * estimate.footprint) / np.maximum(estimate.seen.counts, 1)


def cost(estimate: Estimate, variances: np.ndarray) -> float:
    """The cost above at these γ, for each observed value."""
    counts = estimate.seen.counts
    return float(_costs(estimate, variances)[counts > 0].sum() / max(1, counts.sum()))


@patchwise
def _costs(estimate: Estimate, variances: np.ndarray) -> np.ndarray:
    sparsity = 2 * np.sum(estimate.squares() / np.maximum(variances, 1e-30), axis=(1, 2))
    ratios = variances[:, None] * per_plane(estimate.footprint / estimate.noise)
    volume = 2 * np.log(np.add(ratios, 1, out=ratios), out=ratios).sum(axis=(2, 3))
    misfit = estimate.energy(estimate.residual) / estimate.noise
    return misfit + sparsity[:, None] + volume + estimate.seen.counts * np.log(estimate.noise)


@patchwise
def _kernel_derivatives(estimate: Estimate, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The w step's gradient by each local kernel; and x's part of its Hessian, as a function of a shift."""
    patches = estimate.patches
    gradients = difference_gradient(estimate.residual, estimate.seen.robust, np.full(posterior.shape, -1.0))
    gradient = estimate.backproject(gradients, estimate.through_lens[:, None])
    _move(gradient, estimate.transfer * patches.column_power.astype(np.complex64), posterior)
    differences = np.ascontiguousarray(estimate.differences().swapaxes(0, 1))
    power = weighted_power(fft.padded_spectra(differences, patches.shape), np.ones((len(differences), 2)))
    lags = fft.central_lags(fft.irfft2((power * patches.column_power).astype(np.complex64)), 2 * patches.radius)
    return fft.central_kernels(gradient, patches.radius), lags


def _newton_step(
    patches: Patches,
    zone: int,
    candidates: Support,
    gradients: np.ndarray,
    hessians: np.ndarray,
    price: np.ndarray | float,
    overshoot: float,
) -> tuple[Support, np.ndarray, float]:
    """The most promising candidates of a zone, the change of their weights, and how fast the cost falls along it."""
    slope = patches.basis(candidates.poses, zone).adjoint(gradients).astype(float) + price
    slope -= slope @ candidates.weights
    most = min(int(np.count_nonzero(candidates.weights)) + NEW_POSES, MOST_POSES)
    if len(slope) > most:
        chosen = np.sort(np.argsort(np.where(candidates.weights > 0, -np.inf, slope), kind="stable")[:most])
        candidates, slope = candidates.keeping(chosen), slope[chosen]
    gram = pose_gram(candidates.nodes, patches.jacobians * candidates.spacing, hessians, patches.shares[:, zone].copy())
    way = minimise_on_simplex(gram, overshoot * slope, candidates.weights, SIMPLEX_ITERATIONS) - candidates.weights
    return candidates, way, -slope @ way


@patchwise
def _try_kernels(estimate: Estimate, kernels: np.ndarray, change: np.ndarray, effect: np.ndarray) -> tuple:
    """Fill in what a change of the kernels does to their spectra and to H x, and return the energies of both."""
    change[...] = fft.kernel_spectra(kernels, estimate.patches.shape)
    effect[...] = estimate.predict(estimate.through_lens, change)
    return column_energy(change, estimate.patches.column_power), estimate.energy(effect)


@patchwise
def _take_kernels(estimate: Estimate, change: np.ndarray, effect: np.ndarray, *, lengths: np.ndarray) -> None:
    _move(estimate.transfer, change, lengths)
    _move(estimate.residual, effect, -lengths)
    estimate.footprint[...] = column_energy(estimate.transfer, estimate.patches.column_power)


def _move(planes: np.ndarray, change: np.ndarray, lengths: np.ndarray) -> None:
    """planes ← planes + lengths · change, with lengths that broadcast to one for each patch and frame."""
    add_scaled(planes.view(np.float32), change.view(np.float32), np.full(planes.shape[:2], lengths, np.float32))
