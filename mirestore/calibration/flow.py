"""Flow, refined against a quick restoration from all frames, which sees through the aliasing that misleads a pair."""

from dataclasses import replace
from functools import partial
from itertools import compress

import cv2
import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap
from ..motion.fields import FLOW_BLOCK, Misfit, coarse_map, flow_nodes
from ..solvers.nonblind.admm import Solver
from ..solvers.nonblind.data_term import DataTerm
from . import rule

TENSIONS = (30.0, 300.0)  # to choose from, in noise variances for a squared pixel between two nodes
JUMP = 0.2  # pixels between two nodes, from which the flow may as well jump
FIRST_ROUNDS, FLOW_STEPS = 3, 4  # of the restoration before any flow is fitted; and then of both in turn
CLEAR_FLOW = 0.5  # pixels
HINT = 0.07  # frames of a still scene gain up to 0.06 from flow, unless they alias


def refined_jointly(burst: Burst, model: ForwardModel, flow: str) -> ForwardModel:
    """The model of a grey burst, with the agreement that the restoration finds.

    `flow` is "flow" to give it to every frame, or "chosen" to give it where it earns its place.
    """
    others = [index for index in model.used if index != model.reference]
    solver = Solver(DataTerm(burst, model))
    for _ in range(FIRST_ROUNDS):
        solver.advance()
    for step in range(FLOW_STEPS):
        if step:
            solver.advance()
        misfits = _misfits(solver, others)
        if step < 2:  # a second look, as the first flow has cleared x of its worst ghosts
            tensions = parallel_map(lambda misfit: _tension(misfit, wanted=flow == "flow"), misfits)
        flows = parallel_map(lambda pair: _stepped(*pair), zip(misfits, tensions, strict=True))
        changed = (pair for pair in zip(others, flows, strict=True) if pair[1] or model.frames[pair[0]].flow)
        model = model.with_frames({index: replace(model.frames[index], flow=each) for index, each in changed})
        others, tensions = list(compress(others, tensions)), list(filter(None, tensions))
        if not others:
            break
        solver.switch_to(solver.linear.data.moved(model))
    if not others:
        solver.update_trust()
    return _with_agreement(model, dict(zip(model.used, solver.trust.maps, strict=True)))


def _misfits(solver: Solver, frames: list[int]) -> list[Misfit]:
    """For each of some frames, its misfit to the estimate as a function of its flow."""
    linear, data, model = solver.linear, solver.linear.data, solver.linear.data.model
    views, residuals, weights = data.imaging.views, data.by_frame(linear.residual), data.by_frame(linear.weight)

    def of(at: int, light: np.ndarray) -> Misfit:
        nodes, slopes = flow_nodes(model.frames[views[at].frame], model.size), views[at].sensor.slopes(light)[:, 0]
        return Misfit.of(nodes, model.scale * slopes, residuals[at][0], weights[at][0], FLOW_BLOCK)

    return data.imaging.each(linear.scene, of, [model.used.index(index) for index in frames])


def hints_at_flow(misfit: Misfit) -> bool:
    """Whether a pair's misfit is worth the joint estimate. Aliasing passes for flow here, so it decides nothing."""
    fitted = misfit.halves()
    rigid, flowing = (
        _held_out(misfit, fitted, each) for each in (misfit.field, misfit.best(TENSIONS[0], np.inf, fitted))
    )
    return rule.earns_its_place(rigid, flowing, HINT)


def _held_out(misfit: Misfit, fitted: np.ndarray, field: np.ndarray) -> np.ndarray:
    return misfit(field)[~fitted] + 0.2  # noise varies between blocks; a lucky one must not decide


def _tension(misfit: Misfit, wanted: bool) -> float:
    """The tension of the flow that best predicts the blocks it was not fitted to; 0 if no flow earns its place."""
    fitted = misfit.halves()
    judged = partial(_held_out, misfit, fitted)
    rigid, fields = judged(0 * misfit.field), {tension: misfit.best(tension / 2, JUMP, fitted) for tension in TENSIONS}
    tension = max(fields, key=lambda each: rule.gain(rigid, judged(fields[each])))
    flowing, moving = judged(fields[tension]), np.linalg.norm(fields[tension][~fitted], axis=1) > CLEAR_FLOW
    # A small thing in motion is judged where it is.
    earned = rule.earns_its_place(rigid, flowing) or (
        moving.sum() > 8 and rule.earns_its_place(rigid[moving], flowing[moving])
    )
    return tension if wanted or earned else 0.0


def _stepped(misfit: Misfit, tension: float) -> CoarseMap | None:
    """The flow after one Gauss-Newton step. x has taken up a part of the error, and slopes hold for under a pixel."""
    if not tension:
        return None
    change = 1.3 * (misfit.best(tension, JUMP) - misfit.field)
    return CoarseMap(misfit.field + change.clip(-0.7, 0.7), FLOW_BLOCK)


def _with_agreement(model: ForwardModel, trusts: dict[int, np.ndarray]) -> ForwardModel:
    """A frame's agreement is its trust over the reference's."""
    assert model.reference is not None
    # Where nothing moves, a misfit that all frames have everywhere is the camera's, and no sign of disagreement.
    usual = (
        1.0
        if model.has_moving_scene
        else float(np.median([np.quantile(each[::4, ::4], 0.25) for each in trusts.values()]))
    )
    frames = {}
    for index, trust in trusts.items():
        rows, columns = model.frames[index].positions(np.eye(3), model.size, np.eye(3))
        first = cv2.remap(trusts[model.reference], columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        agreement = None if index == model.reference else coarse_map(np.minimum(trust / (usual * first), 1), 2)
        frames[index] = replace(model.frames[index], agreement=agreement)
    return model.with_frames(frames)
