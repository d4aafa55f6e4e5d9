"""Flow, refined against a quick restoration from all frames, which sees through the aliasing that misleads a pair."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._runtime.threads import parallel_map
from ..burst import Burst
from ..model.forward import ForwardModel
from ..model.frame import CoarseMap
from ..motion.fields import FLOW_BLOCK, Misfit, coarse_map, flow_nodes
from ..operators.warp import rescaling
from ..solvers.nonblind.admm import Solver
from ..solvers.nonblind.data_term import DataTerm
from ..solvers.nonblind.weights import robust_weights
from .evidence import belief, held_out_gain

SMOOTHNESS = (8.0, 80.0)  # to choose from, in noise variances for a squared pixel between two nodes
JUMP = 0.2  # pixels between two nodes, from which the flow may as well jump
FIRST_ROUNDS, FLOW_STEPS = 3, 3  # of the restoration before any flow is fitted; and then of both in turn
CLEAR_FLOW = 0.5  # pixels
FLOW_GAIN = 0.15  # at which half of a flow is taken. It gains a little from any flaw of a kernel, and then does harm.
LONG_SHAKE = 10.0  # pixels, at which the flaws of a kernel double that
OVERSHOOT, LONGEST_STEP = 1.3, 0.7  # x has taken up a part of the error, and slopes hold for under a pixel


def refined_jointly(burst: Burst, model: ForwardModel, wanted: bool) -> ForwardModel:
    """The model of a grey burst, with the flow that earns its place or is `wanted`, and the weights that follow."""
    others = [index for index in model.used if index != model.reference]
    solver = Solver(DataTerm(burst, model), reweighing=False)
    rounds = solver.rounds(FIRST_ROUNDS + FLOW_STEPS)
    for _ in range(FIRST_ROUNDS):
        next(rounds)
    for step in range(FLOW_STEPS):
        misfits = dict(zip(others, _misfits(solver, others), strict=True))
        if not step:
            found = parallel_map(partial(_smoothness_and_belief, half=_needed_gain(model)), misfits.values())
            choices = {index: (each, max(share, wanted)) for index, (each, share) in zip(others, found, strict=True)}
        flows = parallel_map(lambda task: _stepped(*task), [(misfits[index], *choices[index]) for index in others])
        model = model.with_frames({i: replace(model.frames[i], flow=f) for i, f in zip(others, flows, strict=True)})
        others = [index for index in others if model.frames[index].flow]
        solver.linear.data = solver.linear.data.moved(model)
        if not others:
            return model
        if step < FLOW_STEPS - 1:
            solver.linear.correct(reweighing=True)
            next(rounds)
    return _with_weight_priors(model, solver.linear.data, solver.linear.scene) if model.has_moving_scene else model


def _misfits(solver: Solver, frames: list[int]) -> list[Misfit]:
    """For each of some frames, its misfit to the estimate as a function of its flow."""
    data, model = solver.linear.data, solver.linear.data.model

    def of(at: int, light: np.ndarray) -> Misfit:
        view, weights = data.imaging.views[at], data.weights[at] / data.samples[at].evening
        nodes, slopes = flow_nodes(model.frames[view.frame], model.size), view.sensor.slopes(light)[:, 0]
        return Misfit.of(
            nodes, model.scale * slopes, data.residual(at, view.sensor(light))[0], weights, FLOW_BLOCK
        ).clear_of_noise()

    return data.imaging.each(solver.linear.scene, of, [model.used.index(index) for index in frames])


def _needed_gain(model: ForwardModel) -> float:
    return FLOW_GAIN * (1 + (model.usual_extent / LONG_SHAKE) ** 2)


def hints_at_flow(misfit: Misfit, model: ForwardModel) -> bool:
    """Whether a pair's misfit is worth the joint estimate. Aliasing passes for flow here, so it decides nothing."""
    fitted = misfit.halves()
    rigid, flowing = (
        _held_out(misfit, fitted, each) for each in (misfit.field, misfit.best(SMOOTHNESS[0], np.inf, fitted))
    )
    return held_out_gain(rigid, flowing) > _needed_gain(model) * 2 / 3


def _held_out(misfit: Misfit, fitted: np.ndarray, field: np.ndarray) -> np.ndarray:
    return misfit(field)[~fitted] + 0.2  # noise varies between blocks; a lucky one must not decide


def _smoothness_and_belief(misfit: Misfit, half: float) -> tuple[float, float]:
    """The smoothness weight of the flow that best predicts the blocks it was not fitted to, and the belief in it."""
    fitted = misfit.halves()
    rigid, fields = (
        _held_out(misfit, fitted, 0 * misfit.field),
        [misfit.best(each / 2, JUMP, fitted) for each in SMOOTHNESS],
    )
    flowing = [_held_out(misfit, fitted, field) for field in fields]
    gains = [held_out_gain(rigid, each) for each in flowing]
    best = int(np.argmax(gains))
    # A small thing in motion is judged where it is.
    moving = np.linalg.norm(fields[best][~fitted], axis=1) > CLEAR_FLOW
    local = held_out_gain(rigid[moving], flowing[best][moving]) if moving.sum() > 8 else 0.0
    return SMOOTHNESS[best], belief(max(gains[best], local), half)


def _stepped(misfit: Misfit, smoothness: float, share: float) -> CoarseMap | None:
    """The flow after one Gauss-Newton step towards its `share` of the best one."""
    if not share:
        return None
    change = OVERSHOOT * (share * misfit.best(smoothness, JUMP) - misfit.field)
    return CoarseMap(misfit.field + change.clip(-LONGEST_STEP, LONGEST_STEP), FLOW_BLOCK)


def _with_weight_priors(model: ForwardModel, data: DataTerm, scene: np.ndarray) -> ForwardModel:
    """Each frame's robust weights under this scene. What the reference misses too is the scene's own fault."""

    def of(at: int, light: np.ndarray) -> CoarseMap | None:
        view = data.imaging.views[at]
        weights = robust_weights(model, view, data.samples[at], data.residual(at, view.sensor(light)))
        return None if weights is None else coarse_map(weights, 2)

    priors = dict(zip(model.used, data.imaging.each(scene, of), strict=True))
    if model.keep == "reference" and model.reference in priors and (own := priors.pop(model.reference)) is not None:
        for index, prior in priors.items():
            if prior is not None:
                excused = own.on_grid(model.frames[index].motion @ rescaling(2), prior.values.shape[:2]) + 1e-6
                priors[index] = CoarseMap(np.minimum(prior.values / excused, 1), 2)
    return model.with_frames({i: replace(model.frames[i], weight_prior=prior) for i, prior in priors.items()})
