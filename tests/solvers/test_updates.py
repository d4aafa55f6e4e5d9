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
from mirestore.solvers.blind import updates
from mirestore.solvers.blind._gradients import column_energy, difference_energy, difference_gradient
from mirestore.solvers.blind._simplex import minimise_on_simplex, project_on_simplex
from mirestore.solvers.blind.estimate import set_kernels
from mirestore.solvers.blind.lattice import Support
from mirestore.solvers.blind.level import OVERSHOOT
from mirestore.solvers.blind.problem import FreeParameters, Problem, Stage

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
    problem.patches.inside = np.s_[..., :, :]  # the cost then counts every latent pixel, as the x step does
    problem.estimate.noise[...] = 1e-4
    return problem


def weight_step(problem, variances, overshoot=1.0):
    z = updates.posterior_variance(problem.estimate, variances)
    updates.update_weights(problem.estimate, problem.candidates(), z, overshoot=overshoot)


def overshooting_weight_step(problem, variances):
    weight_step(problem, variances, OVERSHOOT)


def noise_step(problem, variances):
    estimate = problem.estimate
    estimate.noise = updates.update_noise(estimate, updates.posterior_variance(estimate, variances))


def test_the_image_update_lowers_the_cost(problem):
    estimate = problem.estimate
    costs = [updates.cost(estimate, updates.update_variances(estimate))]
    for _ in range(4):
        updates.update_image(estimate)
        costs.append(updates.cost(estimate, updates.update_variances(estimate)))
    assert (np.diff(costs) < 0).all()


def test_the_variance_update_is_the_papers_fixed_point_and_the_least_cost(problem):
    estimate = problem.estimate
    variances = updates.update_variances(estimate)
    z = [variances / (1 + variances * ratio[:, None, None]) for ratio in (estimate.footprint / estimate.noise).T]
    np.testing.assert_allclose(estimate.squares() + np.mean(z, axis=0), variances, rtol=0.01, atol=1e-12)
    for factor in (0.95, 1.05):
        assert updates.cost(estimate, variances) < updates.cost(estimate, factor * variances)


@pytest.mark.parametrize("step", [weight_step, overshooting_weight_step, noise_step])
def test_the_weight_and_noise_updates_lower_the_cost(problem, step):
    estimate = problem.estimate
    updates.update_image(estimate)
    variances = updates.update_variances(estimate)
    costs = [updates.cost(estimate, variances)]
    for _ in range(3):
        step(problem, variances)
        set_kernels(estimate, estimate.patches.kernels(estimate.supports))  # not what the step says it did
        costs.append(updates.cost(estimate, variances))
    assert (np.diff(costs) < 0).all()
    for (support,) in estimate.supports:
        assert support.weights.min() > 0
        assert support.weights.sum() == pytest.approx(1)


def test_the_updates_do_not_depend_on_how_patches_are_shared_out(problem):
    other = deepcopy(problem)
    problem.patches.parts = [slice(None)]
    other.patches.parts = [slice(patch, patch + 1) for patch in range(len(other.patches))]
    assert len(other.patches) > 1
    for each in (problem, other):
        updates.update_image(each.estimate)
        each.align()
        weight_step(each, updates.update_variances(each.estimate))
    np.testing.assert_allclose(other.estimate.residual, problem.estimate.residual, atol=1e-5)


def test_the_fused_kernels_agree_with_numpy():
    random = np.random.default_rng(0)
    values, known = random.random((2, 2, 3, 18, 20), np.float32)
    factors = random.random((2, 3))
    weights = np.array([known * np.roll(known, -1, axis) for axis in (-2, -1)])
    weights[0, ..., -1, :] = weights[1, ..., -1] = 0  # these pairs would wrap around
    differences = weights * Differences()(values)
    np.testing.assert_allclose(difference_energy(values, known), np.sum(differences**2, axis=(0, 3, 4)), rtol=1e-5)
    expected = factors[..., None, None] * Differences().adjoint(differences)
    np.testing.assert_allclose(difference_gradient(values, known, factors), expected, atol=1e-6)
    energy = column_energy(fft.rfft2(values), np.ones((18, 11), np.float32))
    np.testing.assert_allclose(energy, np.sum(values**2, axis=(2, 3)), rtol=1e-5)


def test_a_support_grows_by_each_neighbour_once():
    nodes = np.array([[0, 0, 0], [1, 0, 0], [-5, 7, 2]])
    grown = Support(nodes, np.array([0.5, 0.3, 0.2]), np.ones(3)).grown(np.zeros((1, 2, 3)), np.inf, roll=True)
    expected = {tuple(node + step) for node in nodes for step in product((-1, 0, 1), repeat=3)}
    assert sorted(map(tuple, grown.nodes)) == sorted(expected)
    np.testing.assert_allclose(grown.weights @ grown.nodes, [-0.7, 1.4, 0.4])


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
