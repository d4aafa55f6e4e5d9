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
from .data_term import DataTerm, smooth

MISFIT_BLUR = 1.5  # pixels
MISFIT_TOLERANCE = 5.0  # samples whose surroundings miss by more than this many variances count for less


class DataStep:
    """The estimate x, with the samples' residual kept up to date. The curvature is one more residual, of Δx = 0."""

    def __init__(self, evidence: DataTerm, scene: np.ndarray, density: np.ndarray) -> None:
        self.scene, self.density = memory.copy(scene), density
        self.whitening = 1 / np.sqrt(density)
        shape = fft.fast_length(scene.shape[1]), fft.fast_length(scene.shape[2])
        self.spectrum, self.padding = evidence.spectrum(shape), Tiling.padding(scene.shape[1:], shape)
        self.curvature_power = Differences.power(*fft.frequencies(shape)).astype(np.float32) ** 2
        self.bend = -_laplacian(self.scene)
        self.restart(evidence)

    def restart(self, evidence: DataTerm) -> None:
        """Go on with this evidence."""
        self.evidence, self.weight = evidence, memory.copy(evidence.precision)
        self.clipped_weight = self.weight[evidence.clipped]
        self.residual, self.effect = evidence.predict(self.scene), evidence.blank()
        self.last_effect = memory.zeros(self.effect.shape)
        np.subtract(evidence.light, self.residual, out=self.residual)
        self.last_step, self.last_bending = memory.zeros(self.scene.shape), memory.zeros(self.scene.shape)

    def distrust_misfits(self) -> None:
        """Take the local misfit for the variance wherever it far exceeds the noise.

        The reference keeps its weight: where frames disagree, it says what the scene is.
        """
        evidence, clipped = self.evidence, self.evidence.clipped
        squares = np.square(self.residual, out=self.effect)
        squares *= evidence.precision
        squares[clipped[self.residual[clipped] < 0]] = 0
        parts = map(evidence.by_frame, (squares, evidence.precision, self.weight))
        for view, square, precision, weight in zip(evidence.imaging.views, *parts, strict=True):
            if view.frame == evidence.model.reference:
                weight[...] = precision
            else:
                misfit = smooth(square.mean(axis=0, keepdims=True), MISFIT_BLUR)
                np.multiply(precision, MISFIT_TOLERANCE / misfit.clip(MISFIT_TOLERANCE), out=weight)
        self.clipped_weight = self.weight[clipped]

    def step_towards(self, target: np.ndarray, penalty: np.ndarray, stiffness: float) -> None:
        """One step, with ρ = `penalty` × the density of data, and μ = `stiffness` × ρ."""
        evidence, rho = self.evidence, np.multiply(penalty, self.density, out=memory.empty(penalty.shape))
        # A clipped sample counts only while the estimate is too dark for it.
        self.weight[evidence.clipped] = self.clipped_weight * (self.residual[evidence.clipped] >= 0)
        descent = evidence.backproject(np.multiply(self.weight, self.residual, out=self.effect))
        _add_pulls(descent, rho, target, self.scene, _laplacian(rho * self.bend), stiffness)

        direction = self._precondition(descent, penalty, stiffness)
        effect, bending = evidence.predict(direction, self.effect), _laplacian(direction)

        # The best combination of this direction and the last step.
        gram = _gram(effect, self.last_effect, self.weight) + _gram(direction, self.last_step, rho)
        gram += stiffness * _gram(bending, self.last_bending, rho)
        slopes = [_inner(descent, direction), _inner(descent, self.last_step)]
        sizes = np.sqrt(gram.diagonal()) + 1e-30
        along, again = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-4 * np.eye(2), slopes / sizes) / sizes
        _advance(self.scene, self.last_step, direction, along, again, 1)
        _advance(self.bend, self.last_bending, bending, along, again, -1)
        _advance(self.residual, self.last_effect, effect, along, again, -1)

    def _precondition(self, descent: np.ndarray, penalty: np.ndarray, stiffness: float) -> np.ndarray:
        """A blend of the inverse filters for the lowest and the highest penalty, which keeps it symmetric."""
        level = np.log(penalty.mean(axis=0))
        lowest, highest = np.quantile(level[::4, ::4], [0.05, 0.95]).tolist()
        blend = ((level - lowest) / (highest - lowest + 1e-3)).clip(0, 1)
        direction, prior_power = memory.zeros(descent.shape), 1 + stiffness * self.curvature_power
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
def _add_pulls(
    descent: np.ndarray, rho: np.ndarray, target: np.ndarray, scene: np.ndarray, bends: np.ndarray, stiffness: float
) -> None:
    """descent ← descent + ρ (target − scene) + stiffness · bends"""
    total, weights, ends, starts, bent = descent.reshape(-1), rho.ravel(), target.ravel(), scene.ravel(), bends.ravel()
    for i in range(len(total)):
        total[i] += weights[i] * (ends[i] - starts[i]) + np.float32(stiffness) * bent[i]
