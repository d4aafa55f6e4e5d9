"""One level of the pyramid: the paper's updates in turn, with the heuristics that make them work on photographs."""

from dataclasses import dataclass, replace

import numpy as np

from ..frame_model import FrameModel
from ..model import ForwardModel, Iteration
from ..motion.luminance import Luminance
from ..operators import fft
from ..operators.poses import CUBIC_REACH
from ..operators.warp import project
from ..runtime import parallel_map
from . import edges, updates
from ._gradients import alignment_moments, difference_energy
from .alignment import BLOCK, motion_correction, recentred
from .lattice import Support
from .patches import Patches
from .updates import Estimate, FrameEstimate

WARM_UP = 3
SETTLED = 0.01
ROLL_STEP = 1.5
FLOOR = 3e-3
START = 0.05
SPREAD = 0
DAMP = 1.0
L0 = 0
L0P = 1
L0D = 0.95
DECAY = 0
CLEAN_EVERY = 5
ALIGN_EVERY = 3


class Level:
    """The blind problem at one resolution, started from `model`."""

    def __init__(self, luminance: Luminance, model: ForwardModel, pixel: float, node: float=1) -> None:
        self.start, self.patches = model, Patches(luminance, model, pixel)
        self.frames = [model.frames[index] for index in model.used]
        self.history = list(model.history)
        self.corners = model.camera.jacobians(np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * model.size) / self.patches.pixel
        self.contrast = np.nanvar(luminance.overviews[0])
        observations = self.patches.observations
        energies = sum(difference_energy(seen.values, seen.known)[0] for seen in observations)
        self.texture = energies / np.maximum(1, sum(seen.counts for seen in observations))
        self.texture += 0.01 * self.texture.mean() + 1e-10 * model.brightness**2
        spacing = node * self.patches.pixel * np.array([1, 1, ROLL_STEP / (np.hypot(*model.size) / 2)])
        unknowns = [
            FrameEstimate(seen, Support.of(frame.shake, spacing), START * self.texture)
            for seen, frame in zip(observations, self.frames, strict=True)
        ]
        assert model.reference is not None
        self.estimate = Estimate(self.patches, self.patches.first_guess(model.reference), unknowns)
        for _ in range(WARM_UP):
            updates.update_image(self.estimate)

    def run(self, iterations: int, reach: float) -> None:
        """Iterate until the kernels settle. No pose may shift a point by more than `reach` input pixels."""
        reach = min(reach / self.patches.pixel, self.patches.radius - CUBIC_REACH)
        for iteration in range(iterations):
            if L0 and len(self.frames) == 1:
                edges.update_cartoon(self.estimate, np.full(len(self.patches), self.contrast * L0 * self.patches.pixel**L0P * L0D**iteration))
            else:
                updates.update_image(self.estimate)
            variances = updates.update_variances(self.estimate)
            correlations = updates.autocorrelations(self.estimate) if reach else None
            last = iteration == iterations - 1

            def update_frame(index: int) -> float:
                frame = self.estimate.frames[index]
                if len(self.frames) > 1 and (iteration % ALIGN_EVERY == 0 or not reach):
                    self._align(index)
                spread = updates.posterior_variance(frame, variances) * frame.observation.counts / (2 * variances[0].size / self.patches.zoom**2)
                change = 0.0
                if correlations is not None:
                    candidates = frame.support.grown(self.corners, reach, len(self.patches) >= 4)
                    change = updates.update_weights(self.estimate, frame, candidates, SPREAD * spread, correlations)
                    if iteration % CLEAN_EVERY == CLEAN_EVERY - 1 and not last:
                        frame.support = frame.support.cleaned()
                        frame.set_transfer(self.patches, self.patches.transfer(frame.support.poses, frame.support.weights))
                        self.estimate.refresh(frame)
                frame.noise = DAMP * getattr(self, 'damp', 1) * updates.update_noise(frame, spread) + FLOOR * self.texture * max(1, START / FLOOR * DECAY**iteration)
                return change

            change = float(np.mean(parallel_map(update_frame, range(len(self.frames)))))
            self.history.append(Iteration(self.patches.pixel, updates.cost(self.estimate, variances), change))
            if reach and change < SETTLED and iteration > 3:
                break

    def model(self) -> ForwardModel:
        frames = list(self.start.frames)
        for index, frame, unknowns in zip(self.start.used, self.frames, self.estimate.frames, strict=True):
            frames[index] = replace(frame, shake=unknowns.support.cleaned().shake())
        return recentred(replace(self.start, frames=tuple(frames), history=tuple(self.history)))

    def _align(self, index: int) -> None:
        frame, unknowns, patches = self.frames[index], self.estimate.frames[index], self.patches
        seen = unknowns.observation
        slopes = seen.warp.slopes(fft.irfft2(self.estimate.through_lens, unknowns.transfer)[:, None])[:, :, 0]
        moments = alignment_moments(slopes, unknowns.residual, seen.known, BLOCK)
        moments[..., :6] *= unknowns.precision[:, None, None, None]
        middles = np.stack(np.indices(moments.shape[1:3]), axis=-1).reshape(-1, 2) * BLOCK + (BLOCK - 1) / 2
        points = project(frame.motion, np.concatenate([project(grid, middles) for grid in seen.grids]))
        correction = motion_correction(moments.reshape(-1, 7), points, self.start.size, patches.pixel)
        self.frames[index] = replace(frame, motion=correction @ frame.motion)
        seen.warp = patches.warp(self.frames[index], seen.grids)
        self.estimate.refresh(unknowns)
