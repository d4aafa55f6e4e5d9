"""Every way of giving frames as arrays, and every way of giving them wrong."""

import numpy as np
import pytest

from mirestore import InputError
from mirestore.burst import as_burst

XTRANS = "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"


def noise(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize(
    ("shape", "count", "channels"),
    [((8, 9), 1, 1), ((8, 9, 3), 1, 3), ((8, 9, 4), 1, 4), ((3, 8, 9), 3, 1), ((2, 8, 9, 7), 2, 7)],
)
def test_arrays_are_split_without_copying(shape, count, channels):
    stack = noise(*shape)
    burst = as_burst(stack)
    assert (len(burst), burst.size, burst.channels) == (count, (8, 9), channels)
    assert all(np.shares_memory(frame, stack) for frame in burst)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">u2", "i2"])
def test_integers_span_their_range(dtype):
    limits = np.iinfo(dtype)
    samples = as_burst(np.array([[limits.min, limits.max]], dtype)).samples(0)
    assert samples.dtype == np.float32
    assert samples.tolist() == [[0, 1]]


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_wide_integers_keep_their_counts(dtype):
    counts = np.arange(12, dtype=dtype).reshape(2, 6)
    burst = as_burst(counts)
    np.testing.assert_allclose(burst.samples(0).astype(float) * burst.levels[1], counts, atol=1e-5)


def test_masked_pixels_may_hold_anything():
    frames = noise(2, 8, 9, 3)
    frames[1, 2, 3, 0] = np.nan
    burst = as_burst(np.ma.masked_invalid(frames))
    assert burst.valid[0] is None
    assert np.argwhere(~burst.valid[1]).tolist() == [[2, 3]]
    assert burst.samples(1, slice(2, 4))[0, 3].tolist() == [0, 0, 0]
    assert np.isnan(frames[1, 2, 3, 0])


@pytest.mark.parametrize(
    ("dtype", "missing"), [("f2", np.inf), ("f4", np.nan), ("f4", -3.4028235e38), ("f4", 3.4e38), ("f8", -1.79e308)]
)
def test_values_that_are_no_measurement_mask_their_pixels(dtype, missing):
    frames = noise(2, 8, 9, 3).astype(dtype)
    frames[1, 2, 3, 0] = missing
    burst = as_burst(frames, valid=np.arange(72).reshape(8, 9) > 0)
    assert np.argwhere(~burst.valid[0]).tolist() == [[0, 0]]
    assert np.argwhere(~burst.valid[1]).tolist() == [[0, 0], [2, 3]]
    assert burst.samples(1).max() <= 1


def test_four_channels_with_a_pattern_are_the_sites_of_a_mosaic():
    mosaic = (noise(8, 12) > 0.3).astype(np.float32)  # its fourth site would pass for alpha
    planes = np.dstack([mosaic[0::2, 0::2], mosaic[0::2, 1::2], mosaic[1::2, 0::2], mosaic[1::2, 1::2]])
    burst = as_burst([planes] * 2, cfa="GRBG", valid=[None, np.arange(24).reshape(4, 6) > 0])
    assert np.array_equal(burst[0], mosaic)
    assert (burst.cfa.tolist(), burst.valid[0]) == ([[1, 0], [2, 1]], None)
    assert np.argwhere(~burst.valid[1]).tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_a_burst_prints_as_one_line():
    assert str(as_burst(noise(2, 8, 9, 3))) == "<Burst of 2 float64 frame(s) of 8×9, 3 channels>"


def test_zero_alpha_masks_but_a_fourth_band_does_not():
    frames = (noise(2, 8, 9, 4) * 255).astype(np.uint8)
    frames[0, :2, :, 3] = 0
    assert as_burst(frames).valid == (None, None)
    frames[..., 3] = 255
    frames[0, :2, :, 3] = 0
    for burst in as_burst(frames), as_burst(frames / 255):
        assert burst.channels == 4
        assert np.array_equal(burst.valid[0], frames[0, ..., 3] > 0)
        assert burst.valid[1] is None


def test_options_override_a_burst_and_masks_add_up():
    first, second = noise(2, 8, 9) > 0.3
    burst = as_burst(as_burst(noise(2, 8, 9), valid=[first, None]), valid=second, levels=(0.1, 2), cfa="grbg")
    assert np.array_equal(burst.valid[0], first & second)
    assert np.array_equal(burst.valid[1], second)
    assert (burst.levels, burst.encoding, burst.cfa.tolist()) == ((0.1, 2.0), "linear", [[1, 0], [2, 1]])


def test_patterns_reduce_to_one_period():
    frames = noise(2, 15, 20)
    xtrans = as_burst(frames, cfa=XTRANS).cfa
    assert xtrans.shape == (6, 6)
    assert np.array_equal(as_burst(frames, cfa=np.tile(xtrans, (3, 4))[:15, :20]).cfa, xtrans)
    assert as_burst(frames, cfa=[[0, 1], [3, 2]]).cfa.tolist() == [[0, 1], [1, 2]]


def test_cropping_keeps_the_pattern_on_its_pixels():
    colours = np.tile(as_burst(noise(6, 6), cfa=XTRANS).cfa, (4, 4))
    burst = as_burst([colours] * 3, cfa=XTRANS)[1:].crop(slice(1, 20), slice(2, None)).crop(slice(3, 9), slice(5, 11))
    assert np.array_equal(burst[0], burst.cfa)
    assert burst.names == ("frame 1", "frame 2")
    assert burst.metadata[0] == {"origin": (4, 7), "size": (24, 24)}
    with pytest.raises(InputError, match="cannot crop rows 2:7"):
        burst.crop(slice(2, 7), slice(None))


GREY = noise(8, 9)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        ([], {}, "no frames"),
        (None, {}, "not NoneType"),
        (noise(5), {}, r"shape \(5,\)"),
        ([GREY, noise(9)], {}, "frame 1 has shape"),
        ([GREY, noise(0, 9)], {}, "frame 1 is empty"),
        ([GREY, [[1, 2], [3]]], {}, "frame 1 is not an array"),
        ([GREY, noise(9, 8)], {}, "frame 1 has size"),
        ([GREY, noise(8, 9, 3)], {}, "frame 1 has 3 channels"),
        ([GREY, GREY.astype(np.uint8)], {}, "frame 1 has type uint8"),
        ([GREY + 0j], {}, "frame 0 holds complex"),
        ([GREY * np.nan], {}, "every pixel of every frame is masked, or is NaN"),
        (noise(2, 3, 20, 24), {}, r"frame 0 has shape \(3, 20, 24\), which has its channels first"),
        ([noise(4, 20, 24)], {"cfa": "RGGB"}, "channels first"),
        ([noise(8, 9, 4)], {"cfa": XTRANS}, "only a 2×2 cfa"),
        ([GREY], {"valid": GREY > 1}, "every pixel"),
        ([GREY], {"valid": GREY}, "must be boolean"),
        ([GREY], {"valid": [GREY > 0] * 2}, "2 masks for 1 frames"),
        ([GREY] * 2, {"valid": [None, GREY.T > 0]}, "mask of frame 1 has shape"),
        ([GREY], {"levels": (1, 1)}, "black below white"),
        ([GREY], {"levels": 255}, "two numbers"),
        ([GREY], {"encoding": "gamma"}, "encoding must be"),
        ([GREY], {"cfa": "RGGB", "encoding": "srgb"}, "mosaics are linear"),
        ([GREY], {"cfa": "RGB"}, "square pattern"),
        ([GREY], {"cfa": "RGGG"}, "red, green and blue"),
        ([GREY], {"cfa": [[0, 1], [2, 3]]}, "nothing else"),
        ([noise(8, 9, 3)], {"cfa": "RGGB"}, "must be 2-D"),
    ],
)
def test_bad_input_is_named(images, options, message):
    with pytest.raises(InputError, match=message):
        as_burst(images, **options)
