"""The linear half of the non-blind ADMM: one step a round on

    ½ Σ_l ‖y_l − H_l x‖²_W  +  ½ ‖x − target‖²_ρ  +  ½ ‖Δx‖²_μ

with the `Merged` frames for its curvature. The gradient is carried from step to step, and the exact H corrects it.
Lengths come from that H too, so a poor curvature only slows the descent.
"""

from typing import NamedTuple

import cv2
import numpy as np

from ..._runtime import memory
from ..._runtime.compilation import compiled, compiled_sum
from .data_term import DataTerm
from .merged import Merged

LONGEST = 1.3  # times the way from one exact gradient to the next; the merged frames are seldom further out
_SOME = np.s_[:, ::3, ::3]


class _Way(NamedTuple):
    """A change of x, with what it takes from the data term's descent, and its Laplacian."""

    step: np.ndarray
    effect: np.ndarray
    bend: np.ndarray


class DataStep:
    """The estimate x, and the data term's `descent` Hᵀ W (y − H x) there."""

    def __init__(self, data: DataTerm) -> None:
        self.data, self.merged, self._error_share = data, Merged(data), 1.0
        self._last: _Way | None = None
        self.scene = self.merged.mean
        self.descent = data.descent(self.scene)
        self._start_afresh()

    def correct(self, reweighing: bool = False) -> None:
        """Apply the exact H at x; and if `reweighing`, estimate W there."""
        carried, moved = self.descent[_SOME], self._moved()
        self.descent = self.data.descent(self.scene, reweighing)
        if reweighing:
            self.merged.reweigh(self.data)
        else:
            error = np.mean(np.square((self.descent[_SOME] - carried) / self.merged.density[_SOME]))
            self._error_share = float(error) / (moved + 1e-30)
            (start, before), (target, rho) = self._checked, self._penalty
            way, effect = self.scene - start, before - self.descent
            slope = _inner(way, before) + _weighted(way, target - start, rho)
            length = float(np.clip(slope / (_inner(way, effect) + _weighted(way, way, rho) + 1e-30), 0, LONGEST))
            _add(self.scene, way, length - 1)
            _add(self.descent, effect, 1 - length)
        self._start_afresh()

    def drift(self) -> float:
        """The mean square, as light, by which the carried descent is likely to be wrong."""
        return self._error_share * self._moved()

    def step(self, target: np.ndarray, rho: np.ndarray, by_cell: np.ndarray, curvature: float, exact: bool) -> None:
        """One step, with μ = `curvature` × ρ, and with ρ over the density of data `by_cell`.

        The merged frames know nothing of how samples alias. If they do, each step needs its `exact` length.
        """
        bends = _laplacian(self.scene)
        downhill = _downhill(
            self.descent, rho, target, self.scene, _laplacian(np.multiply(bends, rho, out=bends)), curvature
        )
        step = self.merged.solved(downhill, by_cell, curvature)
        if not exact:
            _arrive(self.scene, self.descent, step, rho, target)
            self._penalty = target, rho
            return

        # The best combination of this step and the last one.
        new = _Way(step, self.descent - self.data.descent(self.scene + step), _laplacian(step))
        last = self._last or new

        def product(a: _Way, b: _Way) -> float:
            return (
                _inner(a.step, b.effect) + _weighted(a.step, b.step, rho) + curvature * _weighted(a.bend, b.bend, rho)
            )

        sizes = np.sqrt(np.abs([product(new, new), product(last, last)])) + 1e-30
        likeness = np.clip(product(new, last) / sizes.prod(), -0.99, 0.99)
        slopes = [_inner(new.step, downhill), _inner(last.step, downhill)] / sizes
        along, again = np.linalg.solve([[1, likeness], [likeness, 1]], slopes) / sizes
        for own, earlier in zip(new, last, strict=True):
            cv2.addWeighted(_flat(own), along, _flat(earlier), again, 0, _flat(own))
        self.scene += new.step
        self.descent -= new.effect
        self._last = new

    def _start_afresh(self) -> None:
        self._last = None
        self._checked = memory.copy(self.scene), memory.copy(self.descent)

    def _moved(self) -> float:
        return float(np.mean(np.square(self.scene[_SOME] - self._checked[0][_SOME])))


def _flat(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(-1, planes.shape[-1])


def _add(planes: np.ndarray, change: np.ndarray, factor: float) -> None:
    cv2.scaleAdd(_flat(change), factor, _flat(planes), _flat(planes))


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
def _weighted(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """The inner product under one plane of weights, or one for each channel."""
    total = 0.0
    for channel in range(len(first)):
        a, b, w = first[channel].ravel(), second[channel].ravel(), weights[channel % len(weights)].ravel()
        for i in range(len(a)):
            total += w[i] * a[i] * b[i]
    return total


@compiled
def _downhill(
    descent: np.ndarray, rho: np.ndarray, target: np.ndarray, scene: np.ndarray, bends: np.ndarray, curvature: float
) -> np.ndarray:
    """descent + ρ (target − scene) − curvature × bends, in place of the last."""
    for channel in range(len(scene)):
        out, data, weights = bends[channel].reshape(-1), descent[channel].ravel(), rho[channel % len(rho)].ravel()
        ends, starts = target[channel].ravel(), scene[channel].ravel()
        for i in range(len(out)):
            out[i] = data[i] + weights[i] * (ends[i] - starts[i]) - np.float32(curvature) * out[i]
    return bends


@compiled
def _arrive(scene: np.ndarray, descent: np.ndarray, step: np.ndarray, rho: np.ndarray, target: np.ndarray) -> None:
    """Take a step to the minimum, where the data term's descent and the penalty's cancel."""
    for channel in range(len(scene)):
        values, data = scene[channel].reshape(-1), descent[channel].reshape(-1)
        ends, steps, weights = target[channel].ravel(), step[channel].ravel(), rho[channel % len(rho)].ravel()
        for i in range(len(values)):
            values[i] += steps[i]
            data[i] = weights[i] * (values[i] - ends[i])
