"""The linear half of the non-blind ADMM: one conjugate-gradient step a round on

    ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖x − target‖²_ρ  +  ½ ‖Δx‖²_μ

The preconditioner takes HᵀWH for a convolution scaled by the local density of data, so its cost does not grow with
the number of frames. The step lengths come from the exact H: a poor guess only slows the descent.
"""

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled, compiled_sum
from ...operators import Differences, Tiling, fft
from .data_term import DataTerm


class DataStep:
    """The estimate x, with the samples' residual kept up to date. The curvature is one more residual, of Δx = 0."""

    def __init__(self, data: DataTerm, scene: np.ndarray, weights: np.ndarray, density: np.ndarray) -> None:
        self.scene, self.bend = memory.copy(scene), -_laplacian(scene)
        shape = fft.fast_length(scene.shape[1]), fft.fast_length(scene.shape[2])
        self.spectrum, self.padding = data.spectrum(weights, shape), Tiling.padding(scene.shape[1:], shape)
        self.curvature_power = Differences.power(*fft.frequencies(shape)).astype(np.float32) ** 2
        self.restart(data)
        self.reweight(weights, density)

    def restart(self, data: DataTerm) -> None:
        """Go on with another data term of the same region."""
        self.data, self.residual, self.effect = data, data.predict(self.scene), data.blank()
        np.subtract(data.light, self.residual, out=self.residual)
        self.last_effect = memory.zeros(self.effect.shape)
        self.last_step, self.last_bending = memory.zeros(self.scene.shape), memory.zeros(self.scene.shape)

    def reweight(self, weights: np.ndarray, density: np.ndarray) -> None:
        """Take W, and the weight that it puts on each pixel of the scene."""
        self.weight, self.clipped_weight = weights, weights[self.data.clipped]
        self.density, self.whitening = density, 1 / np.sqrt(density)

    def step_towards(self, target: np.ndarray, penalty: np.ndarray, curvature_weight: float) -> None:
        """One step, with ρ = `penalty` × the density of data, and μ = `curvature_weight` × ρ."""
        data, rho = self.data, np.multiply(penalty, self.density, out=memory.empty(penalty.shape))
        # A clipped sample counts only while the estimate is too dark for it.
        self.weight[data.clipped] = self.clipped_weight * (self.residual[data.clipped] >= 0)
        descent = data.backproject(np.multiply(self.weight, self.residual, out=self.effect))
        _add_penalty_gradients(descent, rho, target, self.scene, _laplacian(rho * self.bend), curvature_weight)

        direction = self._precondition(descent, penalty, curvature_weight)
        effect, bending = data.predict(direction, self.effect), _laplacian(direction)

        # The best combination of this direction and the last step.
        gram = _gram(effect, self.last_effect, self.weight) + _gram(direction, self.last_step, rho)
        gram += curvature_weight * _gram(bending, self.last_bending, rho)
        slopes = [_inner(descent, direction), _inner(descent, self.last_step)]
        sizes = np.sqrt(gram.diagonal()) + 1e-30
        along, again = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-4 * np.eye(2), slopes / sizes) / sizes
        _advance(self.scene, self.last_step, direction, along, again, 1)
        _advance(self.bend, self.last_bending, bending, along, again, -1)
        _advance(self.residual, self.last_effect, effect, along, again, -1)

    def _precondition(self, descent: np.ndarray, penalty: np.ndarray, curvature_weight: float) -> np.ndarray:
        """A blend of the inverse filters for the lowest and the highest penalty, which keeps it symmetric."""
        level = np.log(penalty.mean(axis=0))
        ranked = np.sort(level[::4, ::4], axis=None)
        lowest, highest = ranked[[len(ranked) // 20, -1 - len(ranked) // 20]].tolist()
        blend = ((level - lowest) / (highest - lowest + 1e-3)).clip(0, 1)
        direction, prior_power = memory.zeros(descent.shape), 1 + curvature_weight * self.curvature_power
        for share, at in ((np.sqrt(1 - blend), lowest), (np.sqrt(blend), highest)):
            inverse = (1 / (self.spectrum + np.float32(np.exp(at)) * prior_power)).astype(np.complex64)
            for plane, whitening, out in zip(descent, self.whitening, direction, strict=True):
                scaling = whitening * share
                spectrum = fft.rfft2((plane * scaling)[None], tiling=self.padding)
                scaling *= fft.irfft2(spectrum, inverse, self.padding)[0]
                out += scaling
        return direction


def _laplacian(planes: np.ndarray) -> np.ndarray:
    """Δ with repeated edges, which makes it its own adjoint."""
    result = memory.empty(planes.shape)
    for plane, out in zip(planes, result, strict=True):
        cv2.Laplacian(plane, -1, out, borderType=cv2.BORDER_REPLICATE)
    return result


@compiled_sum
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    a, b, total = first.ravel(), second.ravel(), 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled_sum
def _gram(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted inner products of two arrays with themselves and each other."""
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


@compiled
def _add_penalty_gradients(
    descent: np.ndarray,
    rho: np.ndarray,
    target: np.ndarray,
    scene: np.ndarray,
    bends: np.ndarray,
    curvature_weight: float,
) -> None:
    """descent ← descent + ρ (target − scene) + curvature_weight · bends"""
    total, weights, ends, starts, bent = descent.reshape(-1), rho.ravel(), target.ravel(), scene.ravel(), bends.ravel()
    for i in range(len(total)):
        total[i] += weights[i] * (ends[i] - starts[i]) + np.float32(curvature_weight) * bent[i]
