"""Noise with a grain and colours, and counted photons."""

import numpy as np
import pytest

from mirestore import InputError
from mirestore._input.mosaic import tile_pattern
from mirestore.evaluation.simulation import simulate_with_model

GREY = np.full((192, 192, 3), 118, np.uint8)  # mid grey


def shot(**options):
    return simulate_with_model(GREY, 2, 1, **{"blur": 0, "noise": 0.02, "encoding": "linear"} | options)


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_each_channel_has_its_own_grain_and_strength():
    widths, factors = np.array([0, 1, 2]), np.array([1, 0.5, 2])
    burst, _, model = shot(grain=widths, channel_noise=factors)
    planes = np.moveaxis(burst[0], 2, 0)
    np.testing.assert_allclose(planes.std(axis=(1, 2)), 0.02 * factors, rtol=0.07)
    neighbours = [correlation(plane[1:], plane[:-1]) for plane in planes]
    np.testing.assert_allclose(neighbours, [0, *np.exp(-1 / (4 * widths[1:] ** 2))], atol=0.02)
    assert abs(correlation(burst[0], burst[1])) < 0.1
    assert model.noise[0] == pytest.approx(burst[0].std(), rel=0.07)


def test_channels_share_the_grey_part_of_their_noise():
    frame = shot(grey_noise=0.6)[0][0]
    assert correlation(frame[..., 0], frame[..., 2]) == pytest.approx(0.6, abs=0.02)
    assert frame.std() == pytest.approx(0.02, rel=0.03)


def test_a_mosaics_sites_have_the_noise_of_their_colour():
    burst = shot(cfa="GRBG", channel_noise=[1, 0.5, 2])[0]
    colours = tile_pattern(burst.cfa, burst.size)
    np.testing.assert_allclose([burst[0][colours == each].std() for each in range(3)], [0.02, 0.01, 0.04], rtol=0.04)


def test_photons_are_counted_and_their_light_is_kept():
    burst, truth, model = shot(noise=0, brightness=0.01, photons=30)
    counts, expected = 30 * burst[0], 30 * truth.mean()
    assert expected == pytest.approx(30 * 0.01 * 0.18, rel=0.02)
    np.testing.assert_allclose(counts, np.rint(counts), atol=1e-5)
    assert [counts.mean(), counts.var()] == pytest.approx([expected] * 2, rel=0.06)
    assert model.noise[0] == pytest.approx(np.sqrt(0.18 / 30), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [{"grain": -1}, {"grain": [1, 2]}, {"channel_noise": "red"}, {"grey_noise": 1.5}, {"photons": -1}],
    ids=str,
)
def test_bad_noise_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        shot(**options)
