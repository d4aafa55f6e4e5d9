"""What differs between frames besides the camera's pose: flow, shading, and where a frame cannot be trusted.

All is found on the grey overviews. Each frame is first set beside the reference. Flow is then refined against a quick
restoration from all frames, which sees through the aliasing and the noise that mislead a pair.
"""

from dataclasses import replace

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap, FrameModel
from ..model.response import Response
from ..motion.fields import Misfit
from ..motion.flow import Pair, displaced
from ..motion.luminance import Luminance, filled
from ..operators import Camera, Shake
from ..operators.filters import block_means, smooth
from ..operators.warp import project, rescaling
from ..solvers.nonblind.admm import Solver
from ..solvers.nonblind.data_term import DataTerm
from ..solvers.nonblind.trust import trust_for
from . import rule
from .noise import plausible

FLOW_BLOCK, SHADING_BLOCK = 4, 8  # pixels of the overview between the nodes of each field
FLOW_TENSIONS = (10.0, 100.0, 1000.0)  # to choose from, in noise variances for a squared pixel between two nodes
FLOW_STEP = 0.1  # pixels between two nodes, from which the flow may as well jump
SHADING_TENSIONS = (3e3, 1e5)
ENLARGED_PIXELS = 300_000  # smaller overviews are restored at twice their size, if the result is to be enlarged
FIRST_ROUNDS, ROUNDS_BETWEEN, FLOW_STEPS = 3, 1, 4
FLOW_OVERSHOOT = 1.3
DIS_ASK, DIS_AREA = 6.0, 0.002
PAIR_POWER = 1.0
PAIR_MOST = 2.0
JOINT_SMOOTHING = 1.0
JOINT_RELAX = 6
JOINT_ALIASING = 1.0


def with_scene_motion(luminance: Luminance, model: ForwardModel, flow: str | None, afresh: bool = True) -> ForwardModel:
    """The model with each frame's `flow`, `shading` and `agreement`. They start from the model's unless `afresh`."""
    if len(model.used) == 1:
        return model
    burst, small = _overviews(luminance, model)
    most = float(np.median([plausible(model, model.frames[index]) for index in model.used]))
    small, excess = _compared_in_pairs(burst, small, afresh and flow is not None, most * PAIR_MOST)
    small = _refined_jointly(burst, small, flow)

    def enlarged(index: int) -> FrameModel:
        return replace(
            model.frames[index],
            gain=small.frames[index].gain,
            **_rescaled_maps(small.frames[index], 1 / luminance.reduction),
        )

    return replace(model.with_frames({index: enlarged(index) for index in model.used}), coherence=min(excess, most))


def _overviews(luminance: Luminance, model: ForwardModel) -> tuple[Burst, ForwardModel]:
    """The overviews as a linear grey burst, and its model."""
    pixel, shape = luminance.reduction, luminance.overviews[0].shape
    to_frame, averaged = rescaling(pixel), pixel**2 * (model.channels if model.cfa is None else 4)
    gains = model.gain[model.used]
    alike = gains.max() < 1.1 * gains.min()  # then the frames clip alike too
    valid = [np.isfinite(light) & (alike | ~clipped) for light, clipped in zip(luminance.overviews, luminance.clipped)]
    burst = Burst(
        tuple(map(filled, luminance.overviews)),
        luminance.burst.names,
        (0.0, 1.0),
        None,
        tuple(valid),
        "linear",
        luminance.burst.metadata,
    )

    def reduced(frame: FrameModel) -> FrameModel:
        shake = frame.shake
        return FrameModel(
            np.linalg.inv(to_frame) @ frame.motion @ to_frame,
            shake=Shake(
                shake.poses / [pixel, pixel, 1], shake.weights, None if shake.places is None else shake.places / pixel
            ),
            gain=frame.gain,
            offset=frame.offset,
            shot=frame.shot / averaged,
            read=frame.read / averaged,
            used=frame.used,
            **_rescaled_maps(frame, pixel),
        )

    centre = project(np.linalg.inv(to_frame), np.array(model.camera.centre))
    scale = 2 if model.scale > 1 and model.cfa is None and np.prod(model.size) < ENLARGED_PIXELS else 1
    camera = Camera((centre[0], centre[1]), model.camera.focal_length / pixel)
    small = ForwardModel(
        shape, 1, tuple(map(reduced, model.frames)), camera, scale, model.reference, Response(black=-1e-9)
    )
    return burst, replace(
        small, brightness=model.brightness, smoothing=JOINT_SMOOTHING, aliasing=JOINT_ALIASING * (scale == 1)
    )


def _rescaled_maps(frame: FrameModel, factor: float) -> dict:
    """A frame's maps for pixels `factor` times as wide."""
    maps = {name: getattr(frame, name) for name in ("flow", "shading", "agreement")}
    if frame.flow is not None:
        maps["flow"] = replace(frame.flow, values=frame.flow.values / np.float32(factor))
    return {name: coarse and coarse.rescaled(factor) for name, coarse in maps.items()}


def _compared_in_pairs(burst: Burst, model: ForwardModel, afresh: bool, most: float) -> ForwardModel:
    """The model with a first flow, shading and agreement, and with the noise that the flat parts of the pairs show."""
    first = model.reference
    assert first is not None

    def light(index: int) -> np.ndarray:
        return np.where(burst.valid[index], burst[index], np.float32(np.nan))

    def compare(index: int) -> tuple[FrameModel, float]:
        pair, frame = Pair(light(index), light(first), model, index), model.frames[index]
        gain, shading = _shading(pair, pair.theirs)
        theirs = pair.theirs * gain if shading is None else pair.theirs * shading
        mismatch, flow = pair.mismatch(theirs), None
        noise = min(pair.noise(mismatch), most)
        if afresh and np.mean(mismatch > DIS_ASK * pair.allowance(noise)) > DIS_AREA:
            pair.theirs = theirs
            flow = pair.flow(mismatch, pair.allowance(noise))
            mismatch = pair.mismatch(displaced(theirs, flow))
            noise = min(pair.noise(mismatch), most)
        trust = trust_for(mismatch / pair.allowance(noise)) ** PAIR_POWER
        frame = replace(
            frame,
            gain=frame.gain * gain,
            flow=frame.flow
            if flow is None or not flow.any()
            else CoarseMap(
                _coarse(flow @ frame.motion[:2, :2].T.astype(np.float32), FLOW_BLOCK).values
                + _flow_nodes(frame, model.size),
                FLOW_BLOCK,
            ),
            shading=None if shading is None else _coarse(shading, SHADING_BLOCK),
            agreement=CoarseMap(trust, 1),
        )
        passed = np.mean([_low_passed_noise(model, each) for each in (index, first)])
        return frame, noise / passed

    others = [index for index in model.used if index != first]
    frames, noises = zip(*parallel_map(compare, others), strict=True)
    noise = min(float(np.median(noises)), most)
    rule.LOG.append(("noise", round(noise, 1)))
    model = model.with_frames(dict(zip(others, frames, strict=True)))
    return replace(
        model, frames=tuple(replace(f, shot=float(noise * f.shot), read=float(noise * f.read)) for f in model.frames)
    ), noise


def _low_passed_noise(model: ForwardModel, index: int) -> float:
    """The share of the noise at low frequencies that is left after a frame's shake."""
    kernel = np.pad(replace(model, scale=1).kernel(index), 4).astype(np.float32)
    return float(np.sum(smooth(kernel, 1.0) ** 2) * 4 * np.pi)


def _flow_nodes(frame: FrameModel, size: tuple[int, int]) -> np.ndarray:
    """A frame's flow at the middle of each block."""
    shape = -(-size[0] // FLOW_BLOCK), -(-size[1] // FLOW_BLOCK)
    return np.zeros((*shape, 2), np.float32) if frame.flow is None else frame.flow.on_grid(rescaling(FLOW_BLOCK), shape)


def _coarse(values: np.ndarray, side: int) -> CoarseMap:
    return CoarseMap(block_means(values, side) / block_means(np.ones_like(values), side), side)


def _shading(pair: Pair, theirs: np.ndarray) -> np.ndarray | None:
    """The smooth gain from the reference's light to the frame's, if it earns its place."""

    def reduce(x):
        return block_means(x * pair.known, 4)

    ours, theirs, known = reduce(pair.ours), reduce(theirs), reduce(np.float32(1))
    variance = block_means(pair.variance, 4) + 1e-30
    # Edges that are out of place must not pass for a change of light.
    variance += SHADING_EDGE * (reduce(pair.theirs**2) - theirs**2 / known.clip(1e-3)).clip(0)
    ones = np.ones_like(ours)
    field = np.zeros((*block_means(ours, 2).shape, 2), np.float32)
    regressors = np.array([theirs, 0 * theirs])
    weights = (known > 0.9) / variance
    for turn in range(4):
        gain = cv2.resize(field[..., 0], None, fx=2, fy=2)[: ours.shape[0], : ours.shape[1]]
        residual = ours - theirs * (1 + gain)
        squares = smooth((weights * residual**2).astype(np.float32), 1.0)
        robust = (
            weights / (1 + squares / (2 * np.median(squares[known > 0.9]) + 1e-9)) if (known > 0.9).any() else weights
        )
        misfit = Misfit.of(field, regressors, residual, robust.astype(np.float32), 2)
        strength = np.mean(misfit.moments[0]) + 1e-20
        if turn == 0:
            field = field + np.float32([misfit.moments[3].sum() / (misfit.moments[0].sum() + 1e-30), 0])
        elif turn == 1:
            fitted = misfit.halves()
            trial = misfit.best(SHADING_TENSION * strength, np.inf, fitted)
            if not rule.earns_its_place(misfit(field)[~fitted] + 1 / 16, misfit(trial)[~fitted] + 1 / 16, "sh"):
                return 1 + float(field[0, 0, 0]), None
        if turn:
            field = misfit.best(SHADING_TENSION * strength, np.inf)
    return 1.0, (1 + CoarseMap(field[..., 0], 8).over(*(slice(0, n) for n in pair.ours.shape))).clip(0.5, 2)


SHADING_TENSION, SHADING_EDGE = 1.0, 0.02


def _refined_jointly(burst: Burst, model: ForwardModel, flow: str | None) -> ForwardModel:
    solver = Solver(DataTerm(burst, model), JOINT_RELAX)
    for _ in range(FIRST_ROUNDS):
        solver.advance()
    tensions: dict[int, float] = {}
    for step in range(FLOW_STEPS if flow else 0):
        misfits = dict(zip(model.used, _flow_misfits(solver), strict=True))
        others = [index for index in model.used if index != model.reference]
        if step < DECIDE_STEPS:
            tensions = dict(zip(others, parallel_map(lambda index: _tension(misfits[index], flow == "flow"), others)))
            rule.LOG.append(("t", list(tensions.values())))

        def moved(index: int) -> FrameModel:
            frame, misfit = model.frames[index], misfits[index]
            if not tensions[index]:
                return replace(frame, flow=None)
            change = (FLOW_OVERSHOOT * (misfit.best(tensions[index], FLOW_STEP) - misfit.field)).clip(
                -FLOW_CLIP, FLOW_CLIP
            )
            return replace(frame, flow=CoarseMap(misfit.field + change, FLOW_BLOCK))

        model = model.with_frames(dict(zip(others, parallel_map(moved, others), strict=True)))
        if not any(tensions.values()):
            break
        solver.switch_to(DataTerm(burst, model))
        for _ in range(ROUNDS_BETWEEN * (step < FLOW_STEPS - 1)):
            solver.advance()
    solver.update_trust()
    maps = dict(zip(model.used, solver.trust.maps, strict=True))

    usual = (
        1.0
        if model.has_moving_scene
        else min(1.0, float(np.median([np.quantile(trust[::4, ::4], 0.25) for trust in maps.values()])))
    )

    def trusted(index: int) -> FrameModel:
        frame = model.frames[index]
        rows, columns = frame.positions(np.eye(3), model.size, np.eye(3))
        first = cv2.remap(maps[model.reference], columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        relative = maps[index] / first
        # Where nothing moves, a misfit that all frames have everywhere is the camera's, and no sign of disagreement.
        return replace(frame, agreement=_coarse(np.minimum(relative / usual, 1), 2))

    return model.with_frames({index: trusted(index) for index in model.used if index != model.reference})


DECIDE_STEPS, FLOW_CLIP = 2, 0.7


def _flow_misfits(solver: Solver) -> list[Misfit]:
    """For each frame, its misfit to the estimate as a function of its flow."""
    data, linear = solver.linear.data, solver.linear
    model, imaging = data.model, data.imaging
    misfits = []
    for view, slopes, residual, weights in zip(
        imaging.views, imaging.slopes(linear.scene), data.by_frame(linear.residual), data.by_frame(linear.weight)
    ):
        field = _flow_nodes(model.frames[view.frame], model.size)
        misfits.append(Misfit.of(field, model.scale * slopes[:, 0], residual[0], weights[0], FLOW_BLOCK))
    return misfits


def _tension(misfit: Misfit, wanted: bool) -> float:
    """The tension of the flow that best predicts the blocks it was not fitted to; 0 if no flow earns its place."""
    fitted = misfit.halves()

    def judged(field):
        return misfit(field)[~fitted] + FLOOR

    rigid = judged(0 * misfit.field)
    fields = {tension: misfit.best(tension / 2, FLOW_STEP, fitted) for tension in FLOW_TENSIONS}
    trials = {tension: judged(field) for tension, field in fields.items()}
    best = max(trials, key=lambda tension: rule.gain(rigid, trials[tension]))
    # A small thing in motion is judged where it is.
    moving = np.hypot(*np.moveaxis(fields[best], 2, 0))[~fitted] > CLEAR_FLOW
    earned = rule.earns_its_place(rigid, trials[best], "fl") or (
        moving.sum() > LEAST_BLOCKS and rule.earns_its_place(rigid[moving], trials[best][moving], "flm")
    )
    return best if wanted or earned else 0.0


FLOOR, CLEAR_FLOW, LEAST_BLOCKS = 0.2, 0.5, 8
