"""The linear half of the non-blind ADMM: one conjugate-gradient step a round on

    ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖x − target‖²_ρ  +  ½ ‖Δx‖²_μ

The preconditioner takes HᵀWH for a convolution scaled by the local density of data, so its cost does not grow with
the number of frames. The step lengths come from the exact H: a poor guess only slows the descent.
"""

import cv2
import numpy as np

from ..operators import Differences, fft
from ..runtime import compiled, compiled_sum
from .evidence import Evidence


class DataStep:
    """The estimate x, with each frame's residual kept up to date."""

    def __init__(self, evidence: Evidence, scene: np.ndarray, density: np.ndarray) -> None:
        self.scene, self.density = scene.copy(), density
        self.whitening = 1 / np.sqrt(density)
        shape = fft.fast_length(scene.shape[1]), fft.fast_length(scene.shape[2])
        self.spectrum, self.padded = evidence.spectrum(shape), np.zeros((len(scene), *shape), np.float32)
        self.curvature_power = Differences.power(*fft.frequencies(shape)).astype(np.float32) ** 2
        self.restart(evidence)

    def restart(self, evidence: Evidence) -> None:
        """Go on with this evidence. The curvature is one more residual, that of the observation Δx = 0."""
        self.evidence = evidence
        self.residuals = [*evidence.residuals(self.scene), -_laplacian(self.scene)]
        self.last_step, self.last_effects = np.zeros_like(self.scene), [np.zeros_like(each) for each in self.residuals]

    def distrust_misfits(self) -> None:
        """The reference keeps its weight: where frames disagree, it says what the scene is."""
        evidence = self.evidence
        for view, frame, residual in zip(evidence.imaging.views, evidence.frames, self.residuals[:-1], strict=True):
            if view.frame != evidence.model.reference:
                frame.distrust_misfits(residual)

    def step_towards(self, target: np.ndarray, penalty: np.ndarray, stiffness: float) -> None:
        """One step, with ρ = `penalty` × the density of data, and μ = `stiffness` × ρ."""
        imaging, rho = self.evidence.imaging, penalty * self.density
        pairs = zip(self.evidence.frames, self.residuals[:-1], strict=True)
        weights = [*(frame.active_weight(residual) for frame, residual in pairs), stiffness * rho]
        *pulls, bending = map(np.multiply, weights, self.residuals)
        descent = imaging.adjoint(pulls)
        descent += rho * (target - self.scene) + _laplacian(bending)

        direction = self._precondition(descent, penalty, stiffness)
        effects = [*imaging(direction), _laplacian(direction)]

        # The best combination of this direction and the last step.
        gram = _gram(direction, self.last_step, rho) + sum(map(_gram, effects, self.last_effects, weights))
        slopes = [_inner(descent, direction), _inner(descent, self.last_step)]
        sizes = np.sqrt(gram.diagonal()) + 1e-30
        along, again = np.linalg.solve(gram / np.outer(sizes, sizes) + 1e-4 * np.eye(2), slopes / sizes) / sizes
        _advance(self.scene, self.last_step, direction, along, again, 1)
        for residual, last, effect in zip(self.residuals, self.last_effects, effects, strict=True):
            _advance(residual, last, effect, along, again, -1)

    def _precondition(self, descent: np.ndarray, penalty: np.ndarray, stiffness: float) -> np.ndarray:
        """A blend of the inverse filters for the lowest and the highest penalty, which keeps it symmetric."""
        level = np.log(penalty.mean(axis=0))
        lowest, highest = np.quantile(level[::4, ::4], [0.05, 0.95]).tolist()
        blend = ((level - lowest) / (highest - lowest + 1e-3)).clip(0, 1)
        direction, within = np.zeros_like(descent), np.s_[:, : descent.shape[1], : descent.shape[2]]
        for share, at in ((1 - blend, lowest), (blend, highest)):
            scaling = self.whitening * np.sqrt(share)
            np.multiply(descent, scaling, out=self.padded[within])
            inverse = 1 / (self.spectrum + np.float32(np.exp(at)) * (1 + stiffness * self.curvature_power))
            direction += fft.irfft2(fft.rfft2(self.padded), inverse)[within] * scaling
        return direction


def _laplacian(planes: np.ndarray) -> np.ndarray:
    """Δ with repeated edges, which makes it its own adjoint."""
    result = np.empty_like(planes)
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
