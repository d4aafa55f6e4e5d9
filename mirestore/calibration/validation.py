"""Quick restorations of a few small regions, with some samples held out: how a model is measured and checked."""

from typing import NamedTuple

import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..motion.texture import textured_squares
from ..operators.filters import block_means, smooth
from ..solvers.nonblind.admm import Solver
from ..solvers.nonblind.aliasing import finest_detail
from ..solvers.nonblind.data_term import DataTerm, local_level
from ..solvers.nonblind.highlights import separate_highlights

PROBES, PROBE_SIDE = 4, 72  # input pixels at scale 1; fewer at larger scales
PROBE_PER_REACH = 3  # a smaller region would be mostly margin
HELD_EVERY = 11
HELD_BLOCK = 4  # whole blocks of one frame, since a camera's processing ties each sample to its neighbours
VALIDATION_ROUNDS = 7
GROSS = 4.0  # standard deviations


class Misses(NamedTuple):
    """One frame's samples of a probe, as (channels or 1, h, w) arrays."""

    residual: np.ndarray
    level: np.ndarray
    detail: np.ndarray  # the `finest_detail`
    activity: np.ndarray
    trust: np.ndarray
    deviation: np.ndarray  # the noise that was assumed
    usable: np.ndarray  # valid and not clipped
    held: np.ndarray  # kept from the restoration


class Patch(NamedTuple):
    scene: np.ndarray  # light over the region
    misses: list[Misses]  # for each used frame


def validation_regions(luminance: Luminance, model: ForwardModel) -> list[tuple[slice, slice]]:
    """A few small regions with much detail, in output pixels."""
    usual = int(PROBE_SIDE / np.sqrt(model.scale))
    width = min(max(usual, int(PROBE_PER_REACH * model.reach / model.scale)), *model.size)
    count = PROBES if width < 1.5 * usual else PROBES // 2
    corners = textured_squares(luminance, model, width, count, central=True).astype(int) * model.scale
    return [(slice(top, top + width * model.scale), slice(left, left + width * model.scale)) for top, left in corners]


def validation_patches(burst: Burst, model: ForwardModel, regions: list[tuple[slice, slice]]) -> list[Patch]:
    """Restore each region, in output pixels, without a few of its samples."""

    def run(region: tuple[slice, slice]) -> Patch:
        data = DataTerm(burst, model, region)
        levels = list(map(local_level, data.by_frame(data.light), (view.sensor.colours for view in data.imaging.views)))
        details = [finest_detail(light, model.cfa) for light in data.by_frame(data.light)]
        separate_highlights(burst, data)
        usable, held = (data.precision > 0) & ~data.clipped_mask(), data.blank(bool)
        for turn, (part, view) in enumerate(zip(data.by_frame(held), data.imaging.views)):
            rows, columns = np.indices(part.shape[1:]) // (HELD_BLOCK if len(data) > 1 else 1)
            part[...] = (3 * rows + columns + 5 * turn) % HELD_EVERY == 0
        deviation = np.where(usable, data.precision, 1) ** -0.5
        data.precision[held] = 0
        solver, margin = Solver(data).run(VALIDATION_ROUNDS), data.imaging.margin
        scene, residual = solver.result(), solver.linear.residual
        rest = map(data.by_frame, (deviation, usable, held))
        predicted = data.by_frame(data.light - residual)
        activities = [
            np.broadcast_to(smooth((p - local_level(p, v.sensor.colours, 1.5)) ** 2, 1.5), p.shape)
            for p, v in zip(predicted, data.imaging.views)
        ]
        trusts = [np.broadcast_to(t, p.shape) for t, p in zip(solver.trust.maps, predicted)]
        misses = list(map(Misses, data.by_frame(residual), levels, details, activities, trusts, *rest))
        return Patch(scene[:, margin:-margin, margin:-margin], misses)

    return parallel_map(run, regions)


def held_out_misfits(patches: list[Patch]) -> np.ndarray:
    """The mean squared error of each block of held-out samples, or 0 if it has none."""
    misfits = []
    for part in (part for patch in patches for part in patch.misses):
        chosen = np.float32(part.held & part.usable)
        total, count = (
            block_means(each.sum(axis=0), HELD_BLOCK)
            for each in (chosen * (part.residual / part.deviation) ** 2, chosen)
        )
        misfits.append(((total + FLOOR2 * count) / count.clip(1e-3)).ravel())
    return np.concatenate(misfits)


FLOOR2 = 0.2
