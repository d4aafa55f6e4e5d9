"""The depth of a result, and its light above white."""

import numpy as np
import pytest
import tifffile
from cameras import NEUTRAL, PATTERNS, scene, write_dng

from mirestore import InputError, read, write
from mirestore.burst import as_burst
from mirestore.model.response import linear_to_srgb, srgb_to_linear

PICTURE = scene((32, 48)).astype(np.float32)
BYTES = as_burst(np.rint(255 * PICTURE).astype(np.uint8))


def with_window(brightness):
    """Linear light of a room with a textured window, whose brightest point is `brightness` times white."""
    light = srgb_to_linear(scene((64, 96))).astype(np.float32)
    light[16:48, 48:80] *= brightness / light[16:48, 48:80].max()
    return light


def light_in(path):
    """A DNG's light as an editor shows it: clipped at its white level, and then exposed."""
    with tifffile.TiffFile(path) as file:
        tags = file.pages.first.tags
        stops = np.divide(*tags.valueof("BaselineExposure", (0, 1)))
        return (file.asarray() / np.max(tags.valueof("WhiteLevel"))).clip(0, 1) * 2**stops


@pytest.mark.parametrize(
    ("name", "depth", "dtype"),
    [
        ("a.tif", None, "u2"),
        ("a.tif", 8, "u1"),
        ("a.tif", 16, "u2"),
        ("a.tif", "float", "f4"),
        ("a.png", None, "u1"),
        ("a.png", 16, "u2"),
        ("a.jp2", 16, "u2"),
        ("a.ppm", 16, "u2"),
    ],
)
def test_a_result_of_8_bit_frames_has_the_depth_that_is_asked_for(tmp_path, name, depth, dtype):
    write(tmp_path / name, PICTURE, like=BYTES, depth=depth)
    back = read(tmp_path / name)
    assert back[0].dtype == dtype
    np.testing.assert_allclose(back.samples(0), PICTURE, atol=1e-7 if depth == "float" else 0.51 / back.levels[1])


@pytest.mark.parametrize("frames", [PICTURE, (65535 * PICTURE).astype(np.uint16)], ids=["floats", "words"])
@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("depth", [8, 16])
def test_deep_frames_go_to_fewer_bits_over_their_whole_range(tmp_path, frames, name, depth):
    write(tmp_path / name, PICTURE, like=as_burst(frames), depth=depth)
    np.testing.assert_allclose(read(tmp_path / name)[0], (2**depth - 1) * PICTURE, atol=0.51)


def test_an_8_bit_frame_is_saved_as_it_is(tmp_path):
    write(tmp_path / "a.tif", BYTES[0])
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), BYTES[0])


@pytest.mark.parametrize(("name", "depth"), [("a.png", "float"), ("a.dng", 8), ("a.npy", 16), ("a.tif", 12)])
def test_a_depth_that_the_format_lacks_is_refused(tmp_path, name, depth):
    with pytest.raises(InputError, match="the depth of"):
        write(tmp_path / name, PICTURE, like=BYTES, depth=depth)


@pytest.mark.parametrize(
    ("brightness", "depth", "dtype"), [(6, None, "u2"), (200, None, "f4"), (6, "float", "f4"), (40, 16, "u2")]
)
def test_a_dng_keeps_light_above_white_at_the_same_exposure(tmp_path, brightness, depth, dtype):
    light = with_window(brightness)
    write(tmp_path / "a.dng", linear_to_srgb(light), like=BYTES, depth=depth)
    assert tifffile.imread(tmp_path / "a.dng").dtype == dtype
    np.testing.assert_allclose(light_in(tmp_path / "a.dng"), light, rtol=1e-4, atol=4e-4)


def test_overshoot_does_not_move_a_dngs_white(tmp_path):
    light = with_window(4).clip(0, 1)
    light[20, 50:70] = 1.4
    write(tmp_path / "a.dng", linear_to_srgb(light), like=BYTES)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.dng") / 65535, light.clip(0, 1), atol=1e-5)


def test_a_raw_bracket_keeps_its_light_and_what_every_frame_clipped_stays_white(tmp_path):
    burst = read(write_dng(tmp_path / "a.dng", scene((64, 96)), PATTERNS["RGGB"], tags=[(50730, "2i", 1, (1, 2))]))
    light = np.full((64, 96, 3), 0.2) * NEUTRAL
    light[:20], light[40:], light[50, 9] = 3 * NEUTRAL, 4, 4.3
    write(tmp_path / "out.dng", light, like=burst)
    np.testing.assert_allclose(light_in(tmp_path / "out.dng"), 2**0.5 * light.clip(0, 4), atol=1e-3)
    write(tmp_path / "out.tif", light, like=burst, depth="float")
    greys = srgb_to_linear(tifffile.imread(tmp_path / "out.tif")[[30, 0, 60], 0])
    np.testing.assert_allclose(greys, np.outer([0.2, 3, 4], [1, 1, 1]), rtol=1e-3)
    write(tmp_path / "out.png", light, like=burst, tone_map=True)
    shown = read(tmp_path / "out.png").samples(0)[[30, 0, 60], 0]
    assert np.ptp(shown, axis=1).max() < 0.005
    assert shown[0, 0] < shown[1, 0] < shown[2, 0]


def test_a_float_tiff_keeps_light_above_white(tmp_path):
    image = linear_to_srgb(with_window(30))
    write(tmp_path / "a.tif", image, like=BYTES, depth="float")
    assert np.array_equal(read(tmp_path / "a.tif")[0], image)


@pytest.mark.parametrize("brightness", [4, 100])
def test_tone_mapping_shows_the_window_and_keeps_the_room_and_the_hues(tmp_path, brightness):
    light = with_window(brightness)
    write(tmp_path / "a.png", linear_to_srgb(light), like=BYTES, depth=16, tone_map=True)
    shown = srgb_to_linear(read(tmp_path / "a.png").samples(0))
    window, room = np.s_[20:44, 52:76], np.s_[:, :32]
    assert np.mean(shown[window] > 0.99) < 0.02 < 0.3 < np.mean(light[window] > 1)
    assert np.corrcoef(np.log([shown[window].ravel(), light[window].ravel()]))[0, 1] > 0.85
    assert 0.4 < shown[room].mean() / light[room].mean() <= 1
    np.testing.assert_allclose(shown[..., 0] / shown[..., 1], light[..., 0] / light[..., 1], rtol=0.01)


def test_tone_mapping_lifts_shadows_only_as_far_as_a_frame_shows_them(tmp_path):
    light = with_window(50) / 50
    frames = [np.rint(255 * linear_to_srgb((gain * light).clip(0, 1))).astype(np.uint8) for gain in (1, 1, 50)]
    for name, count in ("burst.png", 2), ("bracket.png", 3):
        write(tmp_path / name, linear_to_srgb(light), like=as_burst(frames[:count]), tone_map=True)
    np.testing.assert_allclose(read(tmp_path / "burst.png")[0], frames[0], atol=1)
    assert 0.6 < read(tmp_path / "bracket.png")[0][:, :32].mean() / frames[2][:, :32].mean() < 1.05
