"""`fit` finds each part of a real camera where it is, and invents none where it is not."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from bursts import psnr, simulated

import mirestore


@pytest.mark.parametrize(("scale", "blur"), [(1, 7), (2, 0)])
def test_a_plain_camera_gets_no_further_part(scale, blur):
    model = mirestore.fit(list(simulated(5, scale, (120, 120), colour=True, blur=blur)[0]), scale=scale)
    assert (model.encoding, model.overlay) == ("srgb", None)
    # Small shaken frames may get a slight curve by chance. Refusing those would lose real ones, which costs more.
    np.testing.assert_allclose(model.response.curve, np.linspace(0, 1, len(model.response.curve)), atol=0.05)
    for frame in model.frames:
        assert (frame.flow, frame.balance, frame.shading, frame.shake.places) == (None,) * 4


def test_a_rolling_shutter_along_either_axis():
    gains, found = [], []
    for seed in range(4):
        burst, truth, _ = simulated(6, size=(256, 256), colour=True, seed=seed, blur=6, readout=1.5)
        if axis := seed % 2:  # turned upright, with nothing said of it
            burst, truth = [frame.swapaxes(0, 1) for frame in burst], truth.swapaxes(0, 1)
        model = mirestore.fit(burst)
        gains.append(psnr(mirestore.restore(burst, model=model), truth) - psnr(burst[0], truth))
        found.append(np.ptp(model.frames[1].shake.zones, axis=0)[axis] > 0)
    assert sum(found) >= 3
    assert np.median(gains) > 4
    assert min(gains) > -0.3


def test_parallax_is_not_taken_for_a_rolling_shutter():
    model = mirestore.fit(simulated(5, size=(256, 256), blur=6, parallax=4)[0])
    assert model.has_moving_scene
    assert model.reach
    assert all(frame.shake.places is None for frame in model.frames)


def test_blur_reveals_the_tone_curve():
    burst, truth, _ = simulated(5, size=(200, 200), colour=True, tone=0.8, noise=0.002, blur=9)
    model = mirestore.fit(burst)
    assert model.response.curve
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(mirestore.restore(burst, encoding="srgb"), truth)


def test_a_bracket_reveals_the_tone_curve():
    burst, _, known = simulated(5, 1, (200, 200), True, tone=0.8, noise=0.002, blur=0, gains=[1, 0.5, 1.6, 0.7, 1.2])
    values, response = np.linspace(0.1, 0.9, 30), mirestore.fit(burst).response

    def departure(response):  # any power of a curve fits a bracket as well
        logs = np.log([response.to_light(values), known.response.to_light(values)])
        return np.polyfit(*logs, 1, full=True)[1][0]

    assert departure(response) < departure(replace(response, curve=())) / 3


def test_each_colours_gain():
    burst, _, known = simulated(4, colour=True, blur=0, balance=0.1)
    for found, true in zip(mirestore.fit(burst).frames[1:], known.frames[1:], strict=True):
        np.testing.assert_allclose(found.gain * found.balance, true.gain * true.balance, rtol=0.015)


def test_flicker_becomes_shading():
    burst, truth, _ = simulated(5, size=(160, 160), blur=0, flicker=0.2)
    model = mirestore.fit(burst)
    assert sum(frame.shading is not None for frame in model.frames) >= 3
    assert psnr(mirestore.restore(burst, model=model), truth) > psnr(burst[0], truth) - 0.2


def test_a_focus_bracket_is_sharp_wherever_any_frame_is():
    burst, truth, _ = simulated(3, size=(224, 224), blur=0, shift=1, defocus=[(0, 8), (-4, 4), (-8, 0)])
    assert psnr(mirestore.restore(burst), truth) > max(psnr(frame, truth) for frame in burst) + 1.5


def test_a_known_lens_is_not_undone_twice():
    lens = np.outer([1, 2, 1], [1, 2, 1]) / 16
    burst, truth, _ = simulated(4, size=(160, 160), blur=7, lens=lens, noise=0.002)
    assert psnr(mirestore.restore(burst, lens=lens), truth) > psnr(mirestore.restore(burst), truth) + 1


def test_a_near_fence_is_not_taken_for_a_focus_stack():
    burst, *_ = simulated(5, size=(224, 224), blur=0, shift=1)
    rows, columns = np.indices(burst.size)
    bars = [((rows + 23 * turn) % 90 < 9) | ((columns + 37 * turn) % 110 < 9) for turn in range(5)]
    frames = [np.where(each, 0.9, 0.3 * frame) for each, frame in zip(bars, burst, strict=True)]
    with warnings.catch_warnings(action="ignore", category=mirestore.RestorationWarning):
        assert psnr(mirestore.restore(frames), frames[0]) > 35
