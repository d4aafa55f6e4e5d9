"""The stages of a fit, in their order."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.progress import Progress
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.signature import signed
from ..motion.luminance import Luminance
from ..motion.start import first_model, realigned
from ..solvers.blind import pyramid
from ..solvers.blind.level import Freedom
from . import shake
from .defects import without_defects
from .exposure import with_exposures
from .focus import is_focus_bracket, with_sharpest_trusted
from .levels import surveyed_response
from .noise import with_rough_noise
from .overlay import find_overlay
from .response import best_response
from .scene_motion import with_scene_motion
from .selection import calibrated

FIRST_ITERATIONS = 12
AGAIN = 1


@dataclass(frozen=True)
class Request:
    """The checked options of `fit`."""

    scale: int = 1
    reference: int | None = 0
    max_blur: float = np.inf
    lens: np.ndarray | None = None
    motion: str | None = None
    initial: ForwardModel | None = None
    fixed: frozenset[str] = frozenset()


def fit_model(burst: Burst, request: Request, bar: Progress, share: float) -> ForwardModel:
    """The model of a burst. The work is `share` of the bar."""
    advance = bar.stage("aligning", 0.1 * share)
    luminance, model = _start(burst, request)
    advance(1)

    fixed = request.fixed
    freedom = Freedom(
        longest_shift=0 if "blur" in fixed else request.max_blur / 2,
        motion=None if "motion" in fixed else "translation" if request.motion == "translation" else "homography",
    )
    if "blur" not in fixed and len(model.used) > 1 and is_focus_bracket(luminance, model):
        return signed(with_sharpest_trusted(luminance, model), burst)
    model, freedom = shake.searched(luminance, model, freedom, bar.stage("finding the shake", 0.35 * share))

    advance = bar.stage("refining", 0.55 * share)
    if len(model.used) > 1:
        model = pyramid.refine(luminance, model, freedom)
        advance(0.3)
        if (
            burst.encoding is None
            and "response" not in fixed
            and (response := best_response(luminance, model)) != model.response
        ):
            luminance, model = _exposed(luminance.through(response), replace(model, response=response))
            model = pyramid.refine(luminance, model, freedom)
        flow = (
            None if "motion" in fixed or request.motion in ("translation", "homography") else request.motion or "chosen"
        )
        model = with_scene_motion(luminance, model, flow)
        advance(0.4)
        if model.has_moving_scene and flow and freedom.longest_shift and model.reach:
            model, freedom = shake.with_readout(luminance, model, freedom)
            if AGAIN or freedom.zones != (1, 1):
                model = with_scene_motion(
                    luminance, pyramid.refine(luminance, model, freedom), flow, afresh=freedom.zones != (1, 1)
                )
    model = calibrated(
        luminance, model, request.fixed | ({"lens"} if request.lens is not None else set()), request.initial
    )
    advance(0.3)
    return signed(model, burst)


def _start(burst: Burst, request: Request) -> tuple[Luminance, ForwardModel]:
    """The frames roughly aligned and exposed, without what is not of the scene."""
    initial = request.initial
    luminance = Luminance(
        burst, initial.response if initial and "response" in request.fixed else surveyed_response(burst)
    )
    model = first_model(luminance, request.reference, request.scale, initial, request.motion == "translation")
    model = replace(with_exposures(luminance, model), lens=model.lens if request.lens is None else request.lens)
    sound, model = without_defects(luminance, model)
    if sound is not burst:
        luminance = Luminance(sound, model.response)
    if (overlay := find_overlay(luminance, model)) is not None:
        luminance, model = Luminance(sound, model.response, overlay), replace(model, overlay=overlay)
        model = model if initial else realigned(luminance, model, request.motion == "translation")
    return _exposed(luminance, model, again=luminance.burst is not burst or overlay is not None)


def _exposed(luminance: Luminance, model: ForwardModel, again: bool = True) -> tuple[Luminance, ForwardModel]:
    model = with_exposures(luminance, model) if again else model
    if any(frame.balance is not None for frame in model.frames):
        luminance = replace(luminance, balances=tuple(frame.balance for frame in model.frames))
    if GLARE:
        from ..motion.glare import distance_from_glare

        luminance.glare = distance_from_glare(luminance, model)
    return luminance, with_rough_noise(luminance.burst, model)


GLARE = 1
