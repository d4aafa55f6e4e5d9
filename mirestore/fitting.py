"""The fit, from top to bottom. It is one pass, coarse to fine, and each stage returns a better model."""

from collections import ChainMap
from dataclasses import dataclass, replace

import numpy as np

from ._runtime.progress import Progress, progress_bar
from ._runtime.threads import parallel_map
from .burst import Burst
from .calibration.masks.copies import copied_frames
from .calibration.masks.defects import without_defects
from .calibration.masks.overlay import find_overlay
from .calibration.noise.measurement import noise_of_pairs, noise_of_residuals
from .calibration.noise.model_error import with_model_error
from .calibration.optics.lens import with_lens
from .calibration.optics.shakes import with_shakes
from .calibration.optics.single_image import single_image_shake
from .calibration.optics.spectra import compared_spectra
from .calibration.photometry.bracket import bracket_response
from .calibration.photometry.exposure import with_exposures, without_flicker
from .calibration.photometry.levels import surveyed_response
from .calibration.photometry.response import best_response
from .calibration.scene_motion import compared, with_scene_motion
from .detail import best_first
from .model.forward import ForwardModel
from .model.frame import FrameModel
from .model.parameters import Keep
from .model.response import Response
from .model.signature import signed
from .motion.glare import distance_from_glare
from .motion.luminance import Luminance
from .motion.start import first_model
from .solvers.blind import pyramid
from .solvers.blind.problem import FreeParameters

GROUP = 24  # frames that are fitted together, which bounds the memory


@dataclass(frozen=True)
class Request:
    """The checked options of `fit`."""

    scale: int = 1
    reference: int | None = 0
    max_blur: float = np.inf
    lens: np.ndarray | None = None
    motion: str | None = None
    keep: Keep = "reference"
    initial: ForwardModel | None = None
    fixed: frozenset[str] = frozenset()
    response: Response | None = None  # if it is known

    @property
    def free(self) -> FreeParameters:
        longest = 0 if "blur" in self.fixed else self.max_blur / 2
        if "motion" in self.fixed:
            return FreeParameters(longest, None)
        return FreeParameters(longest, "translation" if self.motion == "translation" else "homography")

    @property
    def flow(self) -> str | None:
        """As `with_scene_motion` takes it."""
        rigid = "motion" in self.fixed or self.motion in ("translation", "homography")
        return None if rigid else self.motion or "chosen"

    def knows_response(self, burst: Burst) -> bool:
        return burst.encoding is not None or self.response is not None


def fit_model(burst: Burst, request: Request, bar: Progress, share: float) -> ForwardModel:
    """The model of a burst. The work is `share` of the bar."""
    if request.initial is None and len(burst) > 1.5 * GROUP:
        model = _fitted_in_groups(burst, request, bar, share)
    else:
        model = _finished(*_fitted(burst, request, bar, share), request)
    return signed(without_flicker(burst, with_model_error(model)), burst)


def _fitted(burst: Burst, request: Request, bar: Progress, share: float) -> tuple[Luminance, ForwardModel]:
    advance = bar.stage("aligning", 0.15 * share)
    luminance, model = _masked(*_registered(burst, request), request)
    advance(1)

    advance = bar.stage("finding the shake", 0.55 * share)
    if len(model.used) == 1:
        return luminance, single_image_shake(luminance, model, request.free, advance)
    spectra = compared_spectra(luminance, model)
    (model, growth, _), free = with_shakes(luminance, model, request.free, spectra, advance)

    advance = bar.stage("refining", 0.3 * share)
    if not request.knows_response(burst) and (response := best_response(luminance, model, growth)) != model.response:
        luminance, model = _lit(Luminance(luminance.burst, response, model.overlay), replace(model, response=response))
        model = noise_of_pairs(luminance, model, roughly=True).model
    advance(0.3)
    model, free = with_scene_motion(luminance, model, free, request.flow, spectra.defocus)
    advance(0.4)
    return luminance, pyramid.refine(luminance, model, free) if free.longest_shift and model.reach else model


def _fitted_in_groups(burst: Burst, request: Request, bar: Progress, share: float) -> ForwardModel:
    """A long burst, a few frames at a time beside the reference.

    The first group finds the camera. The others seek shakes and flow only if it has them.
    """
    chosen = best_first(burst, range(len(burst)))[:3] if request.reference is None else [request.reference]
    passed_over = {*chosen, *copied_frames(burst, chosen[0])}
    rest = [index for index in range(len(burst)) if index not in passed_over]
    count = max(1, round(len(rest) / GROUP))
    first, request = [*chosen, *rest[::count]], replace(request, reference=None if request.reference is None else 0)
    lead = _finished(*_fitted(burst.select(first), request, bar, share / 3), request)
    assert lead.reference is not None
    reference, usual = first[lead.reference], lead.frames[lead.typical_frame]
    request = replace(request, reference=0, response=lead.response, max_blur=request.max_blur if lead.reach else 0)
    request = replace(request, motion=request.motion or (None if lead.has_moving_scene else "homography"))
    advance = bar.stage("fitting the other frames", 2 * share / 3)

    def of_group(group: list[int]) -> dict[int, FrameModel]:
        with progress_bar(False) as silent:
            model = _fitted(burst.select([reference, *group]), request, silent, 0)[1]
        advance(1 / (count - 1))
        frames = (each.with_noise_of(usual) for each in model.frames[1:])
        return dict(zip(group, frames, strict=True))

    others = parallel_map(of_group, [rest[at::count] for at in range(1, count)])
    frames = ChainMap(dict(zip(first, lead.frames, strict=True)), *others)
    unused = FrameModel(used=False)
    return replace(lead, frames=tuple(frames.get(index, unused) for index in range(len(burst))), reference=reference)


def seen_from_reference(burst: Burst, model: ForwardModel) -> ForwardModel:
    """A model whose motion, shakes and noise are known, with what depends on its reference: exposure, flow, weights."""
    luminance, model = _lit(Luminance(burst, model.response, model.overlay), model)
    return compared(luminance, model, "chosen") if len(model.used) > 1 else model


def _registered(burst: Burst, request: Request) -> tuple[Luminance, ForwardModel]:
    """The frames roughly aligned and exposed, with a first measure of their noise."""
    initial, copies = request.initial, copied_frames(burst, request.reference)
    response = request.response or surveyed_response(burst)
    luminance = Luminance(burst, response)
    model = first_model(luminance, request.reference, request.scale, request.free.motion, initial, copies)
    model = replace(model, keep=request.keep, lens=model.lens if request.lens is None else request.lens)
    luminance, model = _lit(luminance, model if request.max_blur or "blur" in request.fixed else model.at_rest())
    return luminance, noise_of_pairs(luminance, model, roughly=True).model


def _masked(luminance: Luminance, model: ForwardModel, request: Request) -> tuple[Luminance, ForwardModel]:
    """The frames without what is not of the scene, and read through the tone curve that a bracket reveals."""
    sound, model = without_defects(luminance, replace(model, overlay=find_overlay(luminance, model)))
    response = model.response if request.knows_response(sound) else bracket_response(luminance, model)
    masked = Luminance(sound, response, model.overlay, luminance.balances)
    if model.overlay is None and response == model.response:
        masked.glare = luminance.glare
        return luminance if sound is luminance.burst else masked, model
    luminance, model = _lit(replace(masked, balances=()), replace(model, response=response))
    return luminance, noise_of_pairs(luminance, model, roughly=True).model


def _lit(luminance: Luminance, model: ForwardModel) -> tuple[Luminance, ForwardModel]:
    """The frames and the model with their exposures, and what follows from those: colour balance and glare."""
    model = with_exposures(luminance, model)
    if any(frame.balance is not None for frame in model.frames):
        luminance = replace(luminance, balances=tuple(frame.balance for frame in model.frames))
    luminance.glare = distance_from_glare(luminance, model)
    return luminance, model


def _finished(luminance: Luminance, model: ForwardModel, request: Request) -> ForwardModel:
    """The model with the noise and the lens that the non-blind step takes."""
    if request.initial is not None and "noise" in request.fixed:
        pairs = zip(model.frames, request.initial.frames, strict=True)
        frames = tuple(frame.with_noise_of(given) for frame, given in pairs)
        model = replace(model, frames=frames, noise_profile=request.initial.noise_profile)
    elif model.scale > 1 and model.cfa is None and len(model.used) > 1:
        model = noise_of_residuals(luminance, model).model
    else:
        model = noise_of_pairs(luminance, model).model
    if request.lens is None and "lens" not in request.fixed:
        model = with_lens(luminance, model)
    return model
