"""The blind problem at one level of the pyramid: its data, its unknowns, and the way from and to a model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..._runtime.threads import parallel_map, shared_out
from ...model.forward import ForwardModel
from ...motion.luminance import Luminance
from ...operators import PoseBasis, Shake, fft
from ...operators.poses import CUBIC_REACH
from ._gradients import BLOCK, difference_energy
from .alignment import on_reference_grid, realigned, recentred
from .estimate import Estimate
from .lattice import Support
from .patches import Patches
from .updates import update_patches
from .weight_step import Derivatives, Pace, update_weights

FIRST_NOISE, LEAST_NOISE = 0.05, 3e-3  # λ, relative to a patch's mean squared difference


@dataclass(frozen=True)
class Stage:
    """What a level is asked to do.

    Attributes
    ----------
    pixel : float
        The width of a latent pixel, in input pixels.
    budget : float
        Latent pixels in all patches together.
    iterations : int
        At most.
    node : float
        The pose lattice's step, in latent pixels.
    lambda_scale : float
        A factor on λ. At 1 only clear edges remain in x, which finds the kernels; below, texture refines them.
    variance_weight : float
        Of the w step's z‖h‖² term, as far as the misfit is not the sensor's noise; 1 in the paper. It widens kernels.
    settled : float
        The level ends once the kernels change by less than this share, and the motion by as many pixels.
    """

    pixel: float
    budget: float
    iterations: int = 0
    node: float = 1.0
    lambda_scale: float = 1.0
    variance_weight: float = 0.0
    settled: float = 0.015


@dataclass(frozen=True)
class FreeParameters:
    """What the blind solver may change.

    Attributes
    ----------
    longest_shift : float
        Of any pose, in input pixels; 0 holds the shakes as they are.
    motion : {"translation", "homography", None}
        None holds the motion as it is.
    anchor : int or None
        A frame that is held at rest, and counts for as much as all the others.
    zones : (int, int)
        How many bands, down and across, have weights of their own. One of the two is 1.
    """

    longest_shift: float = np.inf
    motion: Literal["translation", "homography"] | None = "homography"
    anchor: int | None = None
    zones: tuple[int, int] = (1, 1)


class Problem:
    """It starts from `model`, on the patches that `guide` or `luminance` favours.

    Attributes
    ----------
    frames : list of FrameModel
        The used frames, with their motion so far.
    texture : (patches, 1) ndarray
        Each patch's mean squared difference.
    longest : float
        The largest shift of any pose, in latent pixels.
    """

    def __init__(
        self,
        luminance: Luminance,
        model: ForwardModel,
        stage: Stage,
        free: FreeParameters,
        guide: Luminance | None = None,
    ) -> None:
        self.start, self.stage, self.free, self.history = model, stage, free, list(model.history)
        zones = (np.argwhere(np.ones(free.zones)) + 0.5) / free.zones * model.size - model.camera.centre
        self.patches = patches = Patches(luminance, model, stage.pixel, stage.budget, guide or luminance, zones)
        self.frames = [model.frames[index] for index in model.used]
        self.longest = min(free.longest_shift / patches.pixel, patches.radius - CUBIC_REACH)

        seen = patches.observations
        stack = -1, patches.length, patches.length
        energies = difference_energy(seen.values.reshape(stack), seen.known.reshape(stack)).reshape(seen.counts.shape)
        self.texture = energies.sum(axis=1, keepdims=True) / np.maximum(1, seen.counts.sum(axis=1, keepdims=True))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2

        # A step in roll moves a corner by one and a half of those in pitch or yaw.
        spacing = stage.node * patches.pixel * np.array([1, 1, 3 / np.hypot(*model.size)])
        bound = patches.corner_jacobians, (free.longest_shift or np.inf) / patches.pixel
        shakes = (frame.shake for frame in self.frames)
        self.supports = [[Support.of(shake.at(zone), spacing).within(*bound) for zone in zones] for shake in shakes]
        self.estimate = _first_estimate(patches)
        self.set_noise(np.full(seen.counts.shape, FIRST_NOISE * stage.lambda_scale * self.texture))
        for frame, supports in enumerate(self.supports):
            self.set_supports(frame, supports)

    def set_noise(self, noise: np.ndarray) -> None:
        """Take these λ."""
        self.noise = noise
        self.estimate.precision[...] = (self.estimate.coverage > 0) / noise

    def set_supports(self, frame: int, supports: list[Support]) -> None:
        """Take these w for a frame's zones."""
        self.supports[frame], patches = supports, self.patches
        self.estimate.kernels[:, frame] = sum(
            PoseBasis(each.poses, patches.jacobians, patches.radius, shares[:, None])(each.weights.astype(np.float32))
            for each, shares in zip(supports, patches.shares.T, strict=True)
        )

    def each_patch(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Share out `kernel(estimate, optics, patches, *arguments)` over the threads."""
        parts = shared_out(len(self.patches))
        parallel_map(lambda part: kernel(self.estimate, self.patches.optics, part, *arguments), parts)

    def update_patches(self, step: int, image: bool = True) -> None:
        """The lines for x, γ and z, which prepare a `step`."""
        self.each_patch(update_patches, step, image)

    def update_weights(self, pace: Pace, fitted: np.ndarray | float = 1.0) -> float:
        """The w step of each frame but the anchor, on the `fitted` patches. Returns how much the weights changed."""
        patches, estimate = self.patches, self.estimate

        def update(frame: int) -> float:
            supports, changes = [], []
            for each, shares in zip(self.supports[frame], patches.shares.T, strict=True):
                precision, coverage = estimate.precision[:, frame] * fitted * shares, estimate.coverage[:, frame]
                cost = Derivatives(
                    np.ascontiguousarray(estimate.gradients[:, frame]),
                    estimate.correlation,
                    precision.astype(np.float32),
                    coverage.copy(),
                    patches.jacobians * each.spacing,
                    np.sum(patches.observations.counts[:, frame] * fitted * shares),
                )
                limits = patches.corner_jacobians.reshape(-1, 3) * each.spacing / (self.longest + 1e-9)
                nodes, weights, step, change = update_weights(
                    each.nodes, each.weights, each.last_step, limits, cost, pace
                )
                supports.append(Support(nodes, weights, step, each.spacing))
                changes.append(change)
            self.set_supports(frame, supports)
            return float(np.mean(changes))

        frames = [frame for frame, index in enumerate(self.start.used) if index != self.free.anchor]
        return sum(parallel_map(update, frames)) / len(self.frames)

    def usual_misfits(self) -> np.ndarray:
        """λ_l ← (‖y_l − H_l x‖² + Σ_i z_il ‖h_il‖²) / n."""
        return (self.estimate.misfit + self.estimate.spread) / np.maximum(self.patches.observations.counts, 1)

    def cost(self) -> float:
        """The paper's cost for each observed value."""
        counts = self.patches.observations.counts
        return float((self.estimate.cost.sum() + np.sum(counts * np.log(self.noise))) / max(1, counts.sum()))

    def align(self) -> float:
        """One step of every frame's motion. Returns how far they moved, in latent pixels."""
        if not self.free.motion:
            return 0.0
        self.frames, moved = realigned(
            self.patches, self.estimate, self.frames, self.start.size, self.free.motion == "translation"
        )
        return moved

    def model(self) -> ForwardModel:
        """The model with this level's motion and shakes."""
        frames, free = dict(zip(self.start.used, self.frames, strict=True)), self.free
        for index, zones in zip(self.start.used, self.supports, strict=True) if free.longest_shift else ():
            shake = Shake.joined([each.cleaned().shake() for each in zones], self.patches.zones)
            frames[index] = replace(frames[index], shake=shake)
        model = replace(self.start.with_frames(frames), history=tuple(self.history))
        if not free.motion:
            return model
        return on_reference_grid(recentred(model, free.motion == "translation") if free.longest_shift else model)


def _first_estimate(patches: Patches) -> Estimate:
    """With the reference for x."""
    seen, images, width = patches.observations, patches.first_guess()[:, None], 2 * patches.radius + 1
    count, frames = seen.counts.shape

    def zeros(*shape: int) -> np.ndarray:
        return np.zeros((count, *shape), np.float32)

    return Estimate(
        values=seen.values,
        known=seen.known,
        robust=seen.known.copy(),
        positions=seen.positions,
        coverage=seen.coverage,
        image=images,
        spectrum=fft.rfft2(images),
        duals=zeros(2, *patches.shape),
        kernels=zeros(frames, width, width),
        precision=zeros(frames),
        variance_weight=1 + zeros(frames),
        residual=zeros(*seen.values.shape[1:]),
        misfit=zeros(frames),
        spread=zeros(frames),
        cost=np.zeros((count, 1)),
        gradients=zeros(frames, width, width),
        correlation=zeros(2 * width - 1, 2 * width - 1),
        moments=zeros(frames, patches.length // BLOCK, patches.length // BLOCK, 7),
    )
