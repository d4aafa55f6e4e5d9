"""Noise is measured between frames: its level, its grain, and each frame's share of it."""

import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage

import mirestore
from mirestore.model.response import linear_to_srgb

RANDOM = np.random.default_rng


@pytest.mark.parametrize("grain", [0, 1])
@pytest.mark.parametrize("level", [0.005, 0.03, 0.1])
def test_the_level_at_any_grain(level, grain):
    noise = ndimage.gaussian_filter(RANDOM(0).normal(size=(5, 128, 128)), (0, grain, grain))
    model = mirestore.fit(0.3 + 0.4 * photo()[40:168, 60:188] + level * noise / noise.std())
    np.testing.assert_allclose(model.noise, level, rtol=0.2)
    assert model.noise_profile.passed(2) == pytest.approx(10 if grain else 1, rel=0.4)
    assert not model.reach
    assert not model.has_moving_scene


def test_a_noisier_frame_is_known_for_one():
    levels = np.array([0.01, 0.01, 0.03, 0.01, 0.01, 0.01])
    model = mirestore.fit(simulated(6, blur=0, noise=levels, encoding="linear", read_share=1)[0])
    np.testing.assert_allclose(model.noise, levels, rtol=0.35)


def test_copies_count_once():
    frames = list(simulated(3, blur=0, noise=0.02)[0])
    np.testing.assert_allclose(mirestore.restore([*frames, *frames[1:]]), mirestore.restore(frames), atol=1e-5)


@pytest.mark.parametrize("photons", [0.1, 0.5, 5])
def test_few_photons_keep_their_light(photons):
    scene = photo()[64:192, 64:192]
    frames = RANDOM(0).poisson(photons * scene / scene.mean(), (16, 128, 128)).astype(np.float32)
    image = mirestore.restore(frames)
    assert image.mean() == pytest.approx(photons, rel=0.1)
    assert image.min() >= 0
    assert psnr(image * scene.mean() / photons, scene) > psnr(frames.mean(axis=0) * scene.mean() / photons, scene)


def test_noise_that_is_clipped_at_black_does_not_lift_the_shadows():
    light = np.where(photo()[64:192, 64:192] > 0.5, 0.3, 0.01)
    frames = np.rint(255 * linear_to_srgb(light + RANDOM(0).normal(0, 0.04, (12, 128, 128))).clip(0, 1))
    shadows = ndimage.binary_erosion(light < 0.1, iterations=3)
    assert mirestore.restore(frames.astype(np.uint8))[shadows].mean() == pytest.approx(linear_to_srgb(0.01), abs=0.035)


def test_a_planets_noise_is_not_that_of_the_black_around_it():
    disc = ndimage.gaussian_filter(1.0 * (np.hypot(*np.indices((128, 128)) - 64) < 25), 1) * photo()[:128, 64:192] / 2
    frames = RANDOM(0).poisson(800 * disc, (4, 128, 128)) / 800
    model = mirestore.fit(frames)
    assert model.variance(0, np.array(0.3)) == pytest.approx(0.3 / 800, rel=0.4)
