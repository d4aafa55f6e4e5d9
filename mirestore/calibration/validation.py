"""Quick restorations of a few small regions, with some samples held out: how a model is measured and checked."""

from typing import NamedTuple

import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..motion.luminance import Luminance
from ..motion.texture import textured_squares
from ..solvers.nonblind.admm import solve
from ..solvers.nonblind.aliasing import finest_detail
from ..solvers.nonblind.data_term import DataTerm, local_level
from ..solvers.nonblind.highlights import separate_highlights

PROBES, PROBE_SIDE = 4, 72  # input pixels at scale 1; fewer at larger scales
PROBE_PER_REACH = 3  # a smaller region would be mostly margin
HELD_EVERY = 11
HELD_BLOCK = 4  # whole blocks of one frame, since a camera's processing ties each sample to its neighbours
ROUNDS = 7
GROSS = 4.0  # standard deviations


class Misses(NamedTuple):
    """One frame's samples of a probe, as (channels or 1, h, w) arrays."""

    residual: np.ndarray
    level: np.ndarray
    detail: np.ndarray  # the `finest_detail`
    deviation: np.ndarray  # the noise that was assumed
    usable: np.ndarray  # valid and not clipped
    held: np.ndarray  # kept from the restoration


class Probe(NamedTuple):
    scene: np.ndarray  # light over the region
    misses: list[Misses]  # for each used frame


def probe_regions(luminance: Luminance, model: ForwardModel) -> list[tuple[slice, slice]]:
    """A few small regions with much detail, in output pixels."""
    usual = int(PROBE_SIDE / np.sqrt(model.scale))
    width = min(max(usual, int(PROBE_PER_REACH * model.reach / model.scale)), *model.size)
    count = PROBES if width < 1.5 * usual else PROBES // 2
    corners = textured_squares(luminance, model, width, count, central=True).astype(int) * model.scale
    return [(slice(top, top + width * model.scale), slice(left, left + width * model.scale)) for top, left in corners]


def probe(burst: Burst, model: ForwardModel, regions: list[tuple[slice, slice]]) -> list[Probe]:
    """Restore each region, in output pixels, without a few of its samples."""

    def run(region: tuple[slice, slice]) -> Probe:
        evidence = DataTerm(burst, model, region)
        levels = list(map(local_level, evidence.by_frame(evidence.light), evidence.imaging.views))
        details = list(map(finest_detail, evidence.by_frame(evidence.light)))
        separate_highlights(burst, evidence)
        usable, held = (evidence.precision > 0) & ~evidence.clipped_mask(), evidence.blank(bool)
        for turn, part in enumerate(evidence.by_frame(held)):
            rows, columns = np.indices(part.shape[1:]) // (HELD_BLOCK if len(evidence) > 1 else 1)
            part[...] = (3 * rows + columns + 5 * turn) % HELD_EVERY == 0
        deviation = np.where(usable, evidence.precision, 1) ** -0.5
        evidence.precision[held] = 0
        (scene, residual), margin = solve(evidence, ROUNDS), evidence.imaging.margin
        rest = map(evidence.by_frame, (deviation, usable, held))
        misses = list(map(Misses, evidence.by_frame(residual), levels, details, *rest))
        return Probe(scene[:, margin:-margin, margin:-margin], misses)

    return parallel_map(run, regions)


def held_out_error(probes: list[Probe]) -> float:
    """How badly the held-out samples were predicted. The logarithm keeps a few gross misses from deciding."""
    parts = [(part.residual / part.deviation)[part.held & part.usable] for each in probes for part in each.misses]
    misses = np.concatenate(parts)
    return float(np.expm1(np.log1p(misses**2 / GROSS**2).sum() / max(1, len(misses))))
