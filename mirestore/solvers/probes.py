"""Quick restorations of a few small regions, with some samples held out: how a model is measured and checked."""

from typing import NamedTuple

import numpy as np

from ..burst import Burst
from ..model import ForwardModel
from ..motion.luminance import Luminance
from ..runtime import parallel_map
from .evidence import Evidence
from .lamps import separate_lamps
from .nonblind import solve
from .texture import textured_squares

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
    corners = (
        textured_squares(luminance, model, width, PROBES if width < 1.5 * usual else PROBES // 2, central=True).astype(
            int
        )
        * model.scale
    )
    return [(slice(top, top + width * model.scale), slice(left, left + width * model.scale)) for top, left in corners]


def probe(burst: Burst, model: ForwardModel, regions: list[tuple[slice, slice]]) -> list[Probe]:
    """Restore each region, in output pixels, without a few of its samples."""

    def run(region: tuple[slice, slice]) -> Probe:
        evidence, facts = Evidence(burst, model, region), []
        separate_lamps(burst, evidence)
        for turn, frame in enumerate(evidence.frames):
            usable = frame.precision > 0
            usable.flat[frame.clipped] = False
            rows, columns = np.indices(usable.shape[1:]) // (HELD_BLOCK if len(evidence.frames) > 1 else 1)
            held = np.broadcast_to((3 * rows + columns + 5 * turn) % HELD_EVERY == 0, usable.shape)
            facts.append((frame.level, np.where(usable, frame.precision, 1) ** -0.5, usable, held))
            frame.weight = frame.precision = frame.precision * ~held
        (scene, residuals), margin = solve(evidence, ROUNDS), evidence.imaging.margin
        misses = [Misses(residual, *rest) for residual, rest in zip(residuals, facts, strict=True)]
        return Probe(scene[:, margin:-margin, margin:-margin], misses)

    return parallel_map(run, regions)


def held_out_error(probes: list[Probe]) -> float:
    """How badly the held-out samples were predicted. The logarithm keeps a few gross misses from deciding."""
    parts = [(part.residual / part.deviation)[part.held & part.usable] for each in probes for part in each.misses]
    misses = np.concatenate(parts)
    return float(np.expm1(np.log1p(misses**2 / GROSS**2).sum() / max(1, len(misses))))
