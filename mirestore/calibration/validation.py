"""Validation patches: quick restorations of a few small regions, with some samples held out."""

from typing import NamedTuple

import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..motion.texture import textured_squares
from ..operators.filters import block_means
from ..solvers.nonblind.admm import Solver
from ..solvers.nonblind.aliasing import finest_detail, may_alias
from ..solvers.nonblind.data_term import DataTerm, local_level
from ..solvers.nonblind.highlights import separate_highlights

PATCH_SIDE = 72  # input pixels at scale 1; fewer at larger scales
HELD_BLOCK = 4  # whole blocks of one frame are held out, since a camera's processing ties each sample to its neighbours
VALIDATION_ROUNDS = 7


class Misses(NamedTuple):
    """One frame's samples of a patch, as (channels or 1, h, w) arrays."""

    residual: np.ndarray
    level: np.ndarray  # the `local_level`
    detail: np.ndarray  # the `finest_detail`
    precision: np.ndarray  # of the noise that was assumed; 0 where masked or clipped
    trust: np.ndarray
    held: np.ndarray  # kept from the restoration


class Patch(NamedTuple):
    scene: np.ndarray  # light over the region
    misses: list[Misses]  # for each used frame


def validation_regions(luminance: Luminance, model: ForwardModel) -> list[tuple[slice, slice]]:
    """Four small regions with much detail, in output pixels; or two larger ones, where long kernels need them."""
    usual = int(PATCH_SIDE / np.sqrt(model.scale))
    width = min(max(usual, int(3 * model.reach / model.scale)), *model.size)
    corners = (
        textured_squares(luminance, model, width, 4 if width < 1.5 * usual else 2, central=True).astype(int)
        * model.scale
    )
    return [(slice(top, top + width * model.scale), slice(left, left + width * model.scale)) for top, left in corners]


def validation_patches(burst: Burst, model: ForwardModel, regions: list[tuple[slice, slice]]) -> list[Patch]:
    """Restore each region without one sample in eleven. Trust stays the model's, as the noise is not yet known."""

    def run(region: tuple[slice, slice]) -> Patch:
        data = DataTerm(burst, model, region)
        lights = data.by_frame(data.light)
        levels = [local_level(light, model.cfa) for light in lights]
        details = [finest_detail(light, model.cfa) for light in lights]
        separate_highlights(burst, data)
        precision, held = data.precision * ~data.clipped_mask(), data.blank(bool)
        for turn, part in enumerate(data.by_frame(held)):
            rows, columns = np.indices(part.shape[1:]) // (HELD_BLOCK if len(data) > 1 else 1)
            part[...] = (3 * rows + columns + 5 * turn) % 11 == 0
        data.precision[held] = 0
        solver, margin = Solver(data, reweighting=False).run(VALIDATION_ROUNDS), data.imaging.margin
        trusts = [np.broadcast_to(trust, light.shape) for trust, light in zip(solver.trust.maps, lights, strict=True)]
        residuals, precisions, helds = map(data.by_frame, (solver.linear.residual, precision, held))
        return Patch(
            solver.result()[:, margin:-margin, margin:-margin],
            list(map(Misses, residuals, levels, details, precisions, trusts, helds)),
        )

    return parallel_map(run, regions)


def held_out_misfits(*rivals: list[Patch]) -> list[np.ndarray]:
    """For each model's patches, the mean squared error of each block of held-out samples, or 0 if it has none.

    All are in the noise variances of the first, or a model would gain by expecting more noise.
    """

    def misfits(patches: list[Patch]) -> np.ndarray:
        parts, units = ([part for patch in each for part in patch.misses] for each in (patches, rivals[0]))
        pairs = zip(parts, units, strict=True)
        blocks = [_held_blocks(part, part.residual**2 * unit.precision + 0.2) for part, unit in pairs]
        misfit, share = np.concatenate(blocks, axis=1)
        return misfit / share.clip(1e-3)

    return list(map(misfits, rivals))


def false_detail(model: ForwardModel, patches: list[Patch]) -> float:
    """The held-out misfit beyond the noise, for each unit of finest detail, in the detailed blocks that fit best.

    What even those miss is no fault of one frame or place, and so cannot be left to trust.
    """
    blocks = [
        _held_blocks(
            part, part.residual**2, part.detail, model.frames[index].shot * part.level + model.frames[index].read
        )
        for patch in patches
        for index, part in zip(model.used, patch.misses, strict=True)
        if model.scale > 1 or model.cfa is not None or may_alias(model, index)
    ]
    *columns, share = np.concatenate(blocks, axis=1)
    if not (share > 0.3).any():
        return 0.0
    squares, detail, noise = np.array(columns)[:, share > 0.3]
    detailed = detail / noise >= np.quantile(detail / noise, 0.6)
    return max(0.0, float(np.quantile(((squares - 1.5 * noise) / np.maximum(detail, noise))[detailed], 0.15)))


def _held_blocks(part: Misses, *values: np.ndarray) -> np.ndarray:
    """For each block, the mean of each of the values times whether a sample is held out; then the share that is."""
    chosen = (part.held & (part.precision > 0)).astype(np.float32)
    return np.array([block_means((each * chosen).mean(axis=0), HELD_BLOCK).ravel() for each in (*values, chosen)])
