"""Each line of the paper's Algorithm 1, without the heuristics around it, lowers the paper's cost."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import simulated
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from mirestore.motion.luminance import Luminance
from mirestore.operators import Shake
from mirestore.solvers.blind import updates
from mirestore.solvers.blind._simplex import minimise_on_simplex, project_on_simplex
from mirestore.solvers.blind.lattice import Support
from mirestore.solvers.blind.patches import Patches


@pytest.fixture(params=[1, 2], ids=["same size", "through the sampling"])
def estimate(request):
    """Three shaken frames, aligned but thought to be at rest."""
    scale = request.param
    burst, _, model = simulated(3, scale, (48, 48), blur=3, encoding="linear")
    model = replace(model, frames=tuple(replace(frame, shake=Shake()) for frame in model.frames))
    luminance = Luminance(burst, model.response)
    patches = Patches(luminance, model, 1 / scale, 1e4, luminance)
    start = Support.of(Shake(), np.array([1, 1, 0.03]) / scale)
    frames = [updates.FrameEstimate(seen, start, np.full(len(patches), 1e-4)) for seen in patches.observations]
    estimate = updates.Estimate(patches, patches.first_guess(), frames)
    patches.inside = np.s_[..., :, :]  # the cost then counts every latent pixel, as the x step does
    return estimate


def weight_step(estimate, variances):
    correlations, patches = updates.autocorrelations(estimate), estimate.patches
    for frame in estimate.frames:
        candidates = frame.support.grown(patches.corner_jacobians, patches.radius - 2, roll=True)
        updates.update_weights(estimate, frame, candidates, updates.posterior_variance(frame, variances), correlations)


def noise_step(estimate, variances):
    for frame in estimate.frames:
        frame.noise = updates.update_noise(frame, updates.posterior_variance(frame, variances))


def test_the_image_update_lowers_the_cost(estimate):
    costs = [updates.cost(estimate, updates.update_variances(estimate))]
    for _ in range(4):
        updates.update_image(estimate, rounds=20, stiffness=2)
        costs.append(updates.cost(estimate, updates.update_variances(estimate)))
    assert (np.diff(costs) < 0).all()


def test_the_variance_update_is_the_papers_fixed_point_and_the_least_cost(estimate):
    variances = updates.update_variances(estimate)
    z = [variances / (1 + variances * (frame.footprint / frame.noise)[:, None, None]) for frame in estimate.frames]
    np.testing.assert_allclose(estimate.squares() + np.mean(z, axis=0), variances, rtol=1e-4, atol=1e-12)
    for factor in (0.8, 1.25):
        assert updates.cost(estimate, variances) < updates.cost(estimate, factor * variances)


@pytest.mark.parametrize("step", [weight_step, noise_step])
def test_the_weight_and_noise_updates_lower_the_cost(estimate, step):
    updates.update_image(estimate)
    variances = updates.update_variances(estimate)
    costs = [updates.cost(estimate, variances)]
    for _ in range(3):
        step(estimate, variances)
        for frame in estimate.frames:  # from the weights alone, not from what the step says it did
            frame.set_transfer(estimate.patches, estimate.patches.transfer(frame.support.poses, frame.support.weights))
            estimate.refresh(frame)
        costs.append(updates.cost(estimate, variances))
    assert (np.diff(costs) < 0).all()
    for frame in estimate.frames:
        assert frame.support.weights.min() > 0
        assert frame.support.weights.sum() == pytest.approx(1)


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
