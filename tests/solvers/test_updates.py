"""Each line of the paper's Algorithm 1, without the heuristics around it, lowers the paper's cost."""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from bursts import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from mirestore.motion.luminance import Luminance
from mirestore.operators import Differences, fft
from mirestore.solvers.blind import _gradients
from mirestore.solvers.blind._simplex import minimise_on_simplex, project_on_simplex
from mirestore.solvers.blind.lattice import NEIGHBOURS, merged, stray_rolls
from mirestore.solvers.blind.problem import FreeParameters, Problem, Stage
from mirestore.solvers.blind.updates import MOTION, NOTHING, WEIGHTS, update_patches
from mirestore.solvers.blind.weight_step import Pace

BLURS = {"alike": [3, 3, 3], "unequal": [0, 3, 9]}


@pytest.fixture(params=product([1, 2], BLURS), ids=str)
def problem(request):
    """Three shaken frames, aligned, but with each shake a third too short."""
    scale, blurs = request.param
    burst, _, model = simulated(3, scale, (48, 48), blur=BLURS[blurs], encoding="linear")
    frames = (replace(frame, shake=replace(frame.shake, poses=frame.shake.poses * 2 / 3)) for frame in model.frames)
    problem = Problem(
        Luminance(burst, model.response), replace(model, frames=tuple(frames)), Stage(1 / scale, 1e4), FreeParameters()
    )
    problem.set_noise(np.full_like(problem.noise, 1e-4))
    return problem


def cost(problem):
    """With γ at its best."""
    problem.update_patches(NOTHING, image=False)
    return problem.cost()


def image_step(problem):
    problem.update_patches(NOTHING)


def weight_step(problem):
    problem.update_patches(WEIGHTS, image=False)
    problem.update_weights(Pace())


def noise_step(problem):
    problem.set_noise(problem.usual_misfits())


@pytest.mark.parametrize("step", [image_step, weight_step, noise_step])
def test_each_update_lowers_the_cost(problem, step):
    if step is not image_step:
        image_step(problem)
    costs = [cost(problem)]
    for _ in range(3):
        step(problem)
        costs.append(cost(problem))
    assert (np.diff(costs) < 0).all()
    for (support,) in problem.supports:
        assert support.weights.min() > 0
        assert support.weights.sum() == pytest.approx(1)


def test_the_variance_update_is_the_papers_fixed_point_and_the_least_cost():
    squares = np.geomspace(1e-8, 1, 64, dtype=np.float32).reshape(8, 8)
    curvatures = np.array([1e4, 2e3, 500], np.float32)
    variances = _gradients.settled_variances(squares, curvatures)
    z = [variances / (1 + variances * curvature) for curvature in curvatures]
    np.testing.assert_allclose(squares + np.mean(z, axis=0), variances, rtol=0.02)
    np.testing.assert_allclose(_gradients.posterior_sums(variances, curvatures), np.sum(z, axis=(1, 2)), rtol=1e-4)
    costs = [_gradients.prior_cost(squares, np.float32(factor) * variances, curvatures) for factor in (1, 0.95, 1.05)]
    assert np.argmin(costs) == 0


def test_the_updates_do_not_depend_on_how_patches_are_shared_out(problem):
    together, apart, patches = problem.estimate, deepcopy(problem.estimate), np.arange(len(problem.patches))
    assert len(patches) > 1
    for step in (MOTION, WEIGHTS):
        update_patches(together, problem.patches.optics, patches, step, True)
        for patch in patches[::-1]:
            update_patches(apart, problem.patches.optics, patches[patch : patch + 1], step, True)
    for ours, theirs in zip(together, apart, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_fused_kernels_agree_with_numpy():
    values, known = np.random.default_rng(0).random((2, 3, 18, 20), np.float32)
    weights = np.array([known * np.roll(known, -1, axis) for axis in (-2, -1)])
    weights[0, ..., -1, :] = weights[1, ..., -1] = 0  # these pairs would wrap around
    differences = weights * Differences()(values)
    energy = _gradients.difference_energy(values, known)
    np.testing.assert_allclose(energy, np.sum(differences**2, axis=(0, 2, 3)), rtol=1e-5)
    expected = Differences().adjoint(weights * differences)
    np.testing.assert_allclose(_gradients.difference_gradient(values, known), expected, atol=1e-6)
    energy = _gradients.spectral_means(_gradients.powers(fft.rfft2(values)), np.ones((1, 18, 11), np.float32))
    np.testing.assert_allclose(energy, np.sum(values**2, axis=(1, 2)), rtol=1e-5)


def test_a_support_grows_by_each_neighbour_once():
    nodes = np.array([[0, 0, 0], [1, 0, 0], [-5, 7, 2]])
    grown, weights = merged(nodes, np.array([0.5, 0.3, 0.2]), NEIGHBOURS)
    expected = {tuple(node + step) for node in nodes for step in product((-1, 0, 1), repeat=3)}
    assert sorted(map(tuple, grown)) == sorted(expected)
    np.testing.assert_allclose(weights @ grown, [-0.7, 1.4, 0.4])


def test_a_path_may_roll_as_it_goes_but_not_on_the_spot():
    along = np.arange(20)
    nodes = np.vstack([np.transpose([along, 0 * along, along]), [10, 0, 14]])
    strays = stray_rolls(nodes, np.r_[np.full(20, 0.05), 0])
    np.testing.assert_allclose(strays[2:18], 0, atol=1e-9)
    assert strays[-1] == pytest.approx(4)


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(-5, 5), min_size=1, max_size=30))
def test_the_projection_is_the_nearest_point_of_the_simplex(values):
    point = np.array(values)
    nearest = project_on_simplex(point)
    assert nearest.min() >= 0
    assert nearest.sum() == pytest.approx(1)
    assert ((np.eye(len(point)) - nearest) @ (point - nearest)).max() < 1e-9  # no corner lies towards the point


def test_the_quadratic_program_agrees_with_scipy():
    random = np.random.default_rng(0)
    factor, slope, start = random.normal(size=(20, 12)), 3 * random.normal(size=12), np.full(12, 1 / 12)
    gram = factor.T @ factor
    expected = minimize(
        lambda w: 0.5 * (w - start) @ gram @ (w - start) + slope @ (w - start),
        start,
        bounds=[(0, 1)] * 12,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(minimise_on_simplex(gram.astype(np.float32), slope, start, 300), expected.x, atol=1e-4)
