"""Algorithm 1 of Zhang and Carin (2014), on one patch. It lowers

    Σ_l [ ‖y_l − H_l x‖²/λ_l + Σ_i ( x_i²/γ_i + log(λ_l + γ_i ‖h_il‖²) ) + (n − m) log λ_l ]

y and x are first differences. Here x is kept the gradient of an image, so it passes through roll and sampling as
light does; a pixel's two differences share one γ, so that edges cost the same in every direction; and each patch
has its own λ_l, so that bright, dark and moving parts of a frame are weighed apart. The line for w joins all
patches, and is in `weight_step`.
"""

import numpy as np

from ..._runtime.compilation import compiled
from ...operators import _warp
from ._gradients import (
    add_scaled,
    alignment_moments,
    assign,
    correlated,
    difference_energy,
    inner_differences,
    multiplied,
    posterior_sums,
    powers,
    prior_cost,
    settled_variances,
    shrink_differences,
    spectral_means,
    weighted_sum,
)
from .estimate import Estimate, Optics, backprojected, blurred, one_patch, planes_of, sampled, spectra_of

ADMM_ROUNDS = 4
ADMM_PENALTY = 0.3  # of the data's mean curvature; above 1 it outweighs the prior's concavity, but this is faster
NOTHING, MOTION, WEIGHTS = range(3)  # the step that `update_patches` prepares


@compiled
def update_patches(estimate: Estimate, optics: Optics, patches: np.ndarray, step: int, image: bool) -> None:
    """The lines for γ and z in some patches, after that for the `image`; and what λ and the next `step` need."""
    for at in patches:
        patch = one_patch(estimate, at)
        transfer = refreshed(patch, optics)
        power, descents = powers(transfer), backprojected(patch, optics, np.bool_(True))
        footprint = spectral_means(power, optics.column_power)  # ‖h‖²
        curvatures = (footprint * patch.precision).astype(np.float32)
        if image and curvatures.any():
            change = image_step(patch, optics, transfer, power, descents, curvatures)
            # At the frames' own resolution, the w step can do without a second pass through the warp.
            if step == WEIGHTS and optics.length == len(patch.values[0]):
                _move_roughly(patch, optics, transfer, change, descents)
            else:
                _move(patch, optics, transfer, change, power)
                descents = backprojected(patch, optics, np.bool_(True)) if step == WEIGHTS else descents

        differences = inner_differences(patch.image[0], optics.border, optics.length)  # x
        squares = (differences[0] ** 2 + differences[1] ** 2) / np.float32(2)
        variances = settled_variances(squares, curvatures)  # γ
        posterior = 2 * posterior_sums(variances, curvatures) * patch.coverage  # Σ_i z_il
        assign(patch.misfit, difference_energy(patch.residual, patch.robust))
        assign(patch.spread, posterior * footprint)
        patch.cost[0] = np.sum(patch.misfit * patch.precision) + 2 * prior_cost(squares, variances, curvatures)

        if step == MOTION:
            slopes = np.empty((2, len(transfer), 1, *patch.values.shape[1:]), np.float32)
            _warp.gather_slopes(blurred(transfer, patch.spectrum, optics), patch.positions, slopes)
            alignment_moments(slopes, patch.residual, patch.known, patch.moments)
        if step == WEIGHTS:
            _kernel_derivatives(patch, optics, transfer, descents, differences, posterior * patch.variance_weight)


@compiled
def refreshed(patch: Estimate, optics: Optics) -> np.ndarray:
    """Apply H for the residual, and return the spectra of its kernels."""
    transfer = spectra_of(patch.kernels, optics.kernel, optics.delay)
    add_scaled(patch.residual, patch.values, sampled(blurred(transfer, patch.spectrum, optics), patch), -1.0)
    return transfer


@compiled
def image_step(
    patch: Estimate,
    optics: Optics,
    transfer: np.ndarray,
    power: np.ndarray,
    descents: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """x ← argmin Σ_l ‖y_l − H_l x‖²/λ_l + L Σ_i x_i²/γ_i, with γ following x.

    The data term is replaced by its exact gradient and one spectrum for its curvature, so an ADMM round costs two
    FFTs however many frames there are. Returns the change of the image, and its spectrum.
    """
    total, none = curvatures.sum(), optics.common[:0]
    frame_variance, penalty = np.float32(np.count_nonzero(curvatures) / total), np.float32(ADMM_PENALTY * total)
    curvature = multiplied(weighted_sum(power, patch.precision), optics.observed_power)
    curvature[0, 0, 0] = penalty  # differences do not see the mean, so it stays
    anchor, following = correlated(descents, transfer, patch.precision), np.empty_like(patch.spectrum)
    for at, row, i in np.ndindex(anchor.shape):
        inverse = np.float32(1) / (curvature[at, row, i] + penalty * optics.difference_power[at, row, i])
        anchor[at, row, i] = (anchor[at, row, i] + curvature[at, row, i] * patch.spectrum[at, row, i]) * inverse
        following[at, row, i] = penalty * inverse
    image, spectrum = patch.image, patch.spectrum
    for _ in range(ADMM_ROUNDS):
        target = shrink_differences(image, patch.duals, frame_variance, np.float32(ADMM_PENALTY))
        spectrum = spectra_of(target, optics.whole, following)
        add_scaled(spectrum, spectrum, anchor, 1.0)
        image = planes_of(spectrum, optics.whole, none, len(image[0]))
    add_scaled(spectrum, spectrum, patch.spectrum, -1.0)
    add_scaled(image, image, patch.image, -1.0)
    return image, spectrum


@compiled
def _move(patch: Estimate, optics: Optics, transfer: np.ndarray, change: tuple, power: np.ndarray) -> None:
    """Take an `image_step`. Where samples fall unevenly, aliasing bends the cost more, and the step is shortened."""
    effect, curvature = sampled(blurred(transfer, change[1], optics), patch), weighted_sum(power, patch.precision)
    expected = spectral_means(powers(change[1]), multiplied(curvature, optics.observed_power))[0]
    length = min(1, expected / max(np.sum(difference_energy(effect, patch.robust) * patch.precision), 1e-30))
    add_scaled(patch.residual, patch.residual, effect, -length)
    add_scaled(patch.image, patch.image, change[0], length)
    add_scaled(patch.spectrum, patch.spectrum, change[1], length)


@compiled
def _move_roughly(patch: Estimate, optics: Optics, transfer: np.ndarray, change: tuple, descents: np.ndarray) -> None:
    """Take an `image_step`, with its effect on the `descents` as if the frames lay on the latent grid."""
    add_scaled(patch.image, patch.image, change[0], 1.0)
    add_scaled(patch.spectrum, patch.spectrum, change[1], 1.0)
    seen, inside = np.zeros_like(patch.image), slice(optics.border, optics.border + optics.length)
    for row in range(optics.border, inside.stop):
        assign(seen[0, row, inside], change[0][0, row, inside])
    spectrum = multiplied(spectra_of(seen, optics.whole, optics.common[:0]), optics.observed_power)
    for frame in range(len(transfer)):
        add_scaled(descents[frame], descents[frame], multiplied(transfer[frame], spectrum), -patch.coverage[frame])


@compiled
def _kernel_derivatives(
    patch: Estimate,
    optics: Optics,
    transfer: np.ndarray,
    descents: np.ndarray,
    differences: np.ndarray,
    posterior: np.ndarray,
) -> None:
    """The w step's gradient by each local kernel, and its Hessian, with `posterior` = Σ_i z_il."""
    spectrum, column_power, none = patch.spectrum.ravel(), optics.column_power.ravel(), optics.common[:0]
    for frame in range(len(transfer)):
        own, kernel, z = descents[frame].reshape(-1), transfer[frame].ravel(), np.float32(posterior[frame])
        for i in range(len(own)):
            own[i] = z * column_power[i] * kernel[i] - own[i] * spectrum[i].conjugate()
    assign(patch.gradients, planes_of(descents, optics.kernel, optics.delay, len(patch.kernels[0])))

    power = weighted_sum(powers(spectra_of(differences, optics.inside, none)), np.ones(2, np.float32))
    usual = np.float32(max(0, posterior.sum() / max(patch.coverage.sum(), 1e-9)))
    hessian = np.empty_like(patch.spectrum)
    ours, theirs = hessian.reshape(-1), power.ravel()
    for i in range(len(ours)):
        ours[i] = (theirs[i] + usual) * column_power[i]
    lags, radius = planes_of(hessian, optics.whole, none, len(patch.image[0]))[0], len(patch.correlation) // 2
    places = (np.arange(2 * radius + 1) - radius) % len(lags)
    for row, column in np.ndindex(patch.correlation.shape):
        patch.correlation[row, column] = lags[places[row], places[column]]
