"""The stages of a fit, in their order."""

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._runtime.progress import Advance, Progress
from ..burst import Burst
from ..errors import RestorationWarning
from ..model.forward import ForwardModel
from ..model.frame import TRUSTED
from ..model.signature import signed
from ..motion.blur_order import power_deficits
from ..motion.glare import distance_from_glare
from ..motion.luminance import Luminance
from ..motion.start import first_model, realigned
from ..solvers.blind import pyramid
from ..solvers.blind.problem import Freedom
from . import rule, shake
from .bracket import bracket_response
from .defects import without_defects
from .exposure import with_exposures
from .focus import is_focus_bracket, with_sharpest_trusted
from .levels import surveyed_response
from .noise import with_rough_noise
from .overlay import find_overlay
from .response import best_response
from .scene_motion import with_scene_motion
from .selection import SLIGHTEST_EXTENT, calibrated
from .single_image import common_shake, scatters_edges, single_image_shake

NOTABLE_EXTENT = 1.5  # input pixels; a slighter shake hardly shows
SHAKE_DROPPED = "the estimated shake does not predict held-out samples, so the frames are merged without deblurring"
SURE_GAIN = 1.0  # runaway kernels have gained up to 0.8
DOUBTFUL_GAIN = 0.22  # notable shakes that were well fitted gain 0.8 to 2.6, or 0.3 in heavy noise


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
    anchor: int | None = None  # as for `Freedom`; no option sets it

    @property
    def freedom(self) -> Freedom:
        longest = 0 if "blur" in self.fixed else self.max_blur / 2
        if "motion" in self.fixed:
            return Freedom(longest, None, self.anchor)
        return Freedom(longest, "translation" if self.motion == "translation" else "homography", self.anchor)

    @property
    def flow(self) -> str | None:
        """As `refined_jointly` takes it."""
        return (
            None if "motion" in self.fixed or self.motion in ("translation", "homography") else self.motion or "chosen"
        )


def fit_model(burst: Burst, request: Request, bar: Progress, share: float) -> ForwardModel:
    """The model of a burst. The work is `share` of the bar."""
    advance = bar.stage("aligning", 0.1 * share)
    luminance, model = _start(burst, request)
    advance(1)

    freedom, settled = request.freedom, request.fixed | ({"lens"} if request.lens is not None else set())
    if len(model.used) == 1:
        advance = bar.stage("finding the shake", 0.9 * share)
        model = with_rough_noise(luminance.burst, single_image_shake(luminance, model, freedom, advance))
        return signed(calibrated(luminance, model, settled, request.initial)[0], burst)
    deficits = power_deficits(luminance, model)
    if freedom.longest_shift and not model.reach:
        if deficits.max() > shake.SHAKEN:
            if is_focus_bracket(luminance, model):
                return signed(with_sharpest_trusted(luminance, model), burst)
        elif panned := common_shake(luminance, model, freedom):
            model, settled = panned, settled | {"blur"}  # held-out samples cannot judge a blur that all frames share
    request = replace(request, fixed=settled)
    fitted = _merged(luminance, model, request, deficits, bar, share)
    if fitted.worth < SURE_GAIN and fitted.model.reach and scatters_edges(luminance, fitted.model):
        fitted = fitted._replace(worth=0.0)  # held-out samples cannot see a false blur that all frames share
    if fitted.worth < DOUBTFUL_GAIN and fitted.extent > NOTABLE_EXTENT and not model.reach:
        # Frames that are blurred alike agree on a blurred scene. The sharpest frame then has to say what it is.
        anchored = replace(request, anchor=model.used[int(deficits.mean(axis=0).argmin())])
        fitted = max(fitted, _merged(luminance, model, anchored, deficits, bar, 0), key=lambda each: each.worth)
    if fitted.worth <= rule.LEAST_GAIN and (fitted.extent > NOTABLE_EXTENT or deficits.max() > shake.SHAKEN):
        if fitted.extent > NOTABLE_EXTENT:
            warnings.warn(SHAKE_DROPPED, RestorationWarning, stacklevel=3)
        # The motion was found through the false shakes.
        fitted = _merged(luminance, model.at_rest(), replace(request, max_blur=0), deficits, bar, 0)
    _warn_if_unmerged(fitted.model)
    return signed(fitted.model, burst)


class _Fitted(NamedTuple):
    model: ForwardModel
    worth: float  # the `rule.gain` of the shakes
    extent: float  # their median before they were judged


def _merged(
    luminance: Luminance, model: ForwardModel, request: Request, deficits: np.ndarray, bar: Progress, share: float
) -> _Fitted:
    """The stages that take several frames."""
    advance = bar.stage("finding the shake", 0.35 * share)
    model, freedom = shake.searched(luminance, model, request.freedom, deficits, advance)
    advance = bar.stage("refining", 0.55 * share)
    luminance, model = _refined(luminance, model, freedom, request, advance)
    finished, worth = calibrated(luminance, model, request.fixed, request.initial)
    advance(0.2)
    return _Fitted(finished, worth, float(np.median(model.shake_extents[model.used])))


def _start(burst: Burst, request: Request) -> tuple[Luminance, ForwardModel]:
    """The frames roughly aligned and exposed, without what is not of the scene."""
    initial, shifts_only = request.initial, request.motion == "translation"
    luminance = Luminance(
        burst, initial.response if initial and "response" in request.fixed else surveyed_response(burst)
    )
    model = first_model(luminance, request.reference, request.scale, initial, shifts_only)
    model = replace(with_exposures(luminance, model), lens=model.lens if request.lens is None else request.lens)
    if not request.max_blur and "blur" not in request.fixed:
        model = model.at_rest()
    sound, model = without_defects(luminance, model)
    clean = luminance if sound is burst else Luminance(sound, model.response)
    if (overlay := find_overlay(clean, model)) is not None:
        clean, model = Luminance(sound, model.response, overlay), replace(model, overlay=overlay)
        model = model if initial else realigned(clean, model, shifts_only)
    if burst.encoding is None and "response" not in request.fixed:
        model = replace(model, response=bracket_response(clean, model))
        clean = clean if model.response == clean.response else clean.through(model.response)
    return _lit(clean, model if clean is luminance else with_exposures(clean, model))


def _lit(luminance: Luminance, model: ForwardModel) -> tuple[Luminance, ForwardModel]:
    """The frames and the model with what follows from the exposures: colour balance, glare and a first noise."""
    if any(frame.balance is not None for frame in model.frames):
        luminance = replace(luminance, balances=tuple(frame.balance for frame in model.frames))
    luminance.glare = distance_from_glare(luminance, model)
    return luminance, with_rough_noise(luminance.burst, model)


def _refined(
    luminance: Luminance, model: ForwardModel, freedom: Freedom, request: Request, advance: Advance
) -> tuple[Luminance, ForwardModel]:
    """Each further part that earns its place changes what the shakes have to explain, so they are refined again."""
    model = pyramid.refine(luminance, model, freedom)
    advance(0.3)
    free = luminance.burst.encoding is None and "response" not in request.fixed
    if free and (response := best_response(luminance, model)) != model.response:
        luminance = Luminance(luminance.burst, response, model.overlay)
        luminance, model = _lit(luminance, with_exposures(luminance, replace(model, response=response)))
        model = pyramid.refine(luminance, model, freedom, again=True)
    model = with_scene_motion(luminance, model, request.flow)
    advance(0.3)
    shaken = freedom.longest_shift and model.shake_extents.max() > SLIGHTEST_EXTENT / 2
    if request.flow and model.has_moving_scene and shaken:
        model, freedom = shake.with_readout(luminance, model, freedom)
        model = pyramid.refine(luminance, model, freedom, again=freedom.zones == (1, 1) and model.scale == 1)
        model = with_scene_motion(luminance, model, request.flow, afresh=freedom.zones != (1, 1))
    advance(0.2)
    return luminance, model


def _warn_if_unmerged(model: ForwardModel) -> None:
    shape, alone = (32, 32), np.ones((32, 32), bool)
    grid = np.diag([*np.divide(model.size, shape), 1])
    for index in set(model.used) - {model.reference}:
        frame = model.frames[index]
        alone &= (
            frame.agreement is not None
            and frame.agreement.on_grid(np.linalg.inv(frame.motion) @ grid, shape) <= TRUSTED
        )
    if alone.mean() > 1 / 3:
        message = f"{alone.mean():.0%} of the picture comes from the reference alone, as no other frame agrees with it"
        warnings.warn(message, RestorationWarning, stacklevel=4)
