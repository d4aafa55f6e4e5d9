"""RAW files in, and developed pictures and linear DNG out."""

import struct

import numpy as np
import pytest
import rawpy
from cameras import NEUTRAL, PATTERNS, UPRIGHT, WHITE, gain_maps, mosaic, rendering, scene, tiled, write_dng
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from mirestore import InputError, develop, read, write

LIGHT = scene((51, 56)) * NEUTRAL
RGGB = PATTERNS["RGGB"]
COUNT = 1 / (WHITE - 80)
UNEQUAL = [[50, 60], [70, 80]]


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_every_sample_keeps_its_colour_and_level(tmp_path, name, orientation):
    path = write_dng(tmp_path / "a.dng", LIGHT, PATTERNS[name], black=UNEQUAL, margins=(3, 5), orientation=orientation)
    burst = read(path)
    # LibRaw gives up a row and a column to make odd margins even, except for X-Trans.
    visible = UPRIGHT[orientation](LIGHT if name == "X-Trans" else LIGHT[1:, 1:])
    assert (burst.levels, burst.encoding, burst[0].dtype) == ((80, WHITE), "linear", np.uint16)
    assert burst.cfa.shape == PATTERNS[name].shape
    np.testing.assert_allclose(burst.samples(0), mosaic(visible, burst.cfa), atol=COUNT)


@pytest.mark.parametrize(
    ("light", "black"), [(LIGHT, [[[60, 70, 80]]]), (LIGHT[..., 1], [[80]])], ids=["linear", "mono"]
)
def test_files_without_a_mosaic_go_through_dng_unchanged(tmp_path, light, black):
    burst = read(write_dng(tmp_path / "a.dng", light, black=black, orientation=6))
    assert burst.cfa is None
    np.testing.assert_allclose(burst.samples(0), UPRIGHT[6](light), atol=COUNT)
    write(tmp_path / "out.dng", burst.samples(0), like=burst)
    np.testing.assert_allclose(read(tmp_path / "out.dng").samples(0), burst.samples(0), atol=1e-5)
    np.testing.assert_allclose(rendering(tmp_path / "out.dng").squeeze(), develop(burst.samples(0), burst), atol=2e-3)


def test_frames_with_their_own_black_levels_agree(tmp_path):
    burst = read([write_dng(tmp_path / f"{black}.dng", LIGHT, RGGB, black=[[black]]) for black in (60, 64)])
    np.testing.assert_allclose(burst.samples(0), burst.samples(1), atol=4 * COUNT)
    assert abs(np.mean(burst.samples(0) - burst.samples(1))) < 2 * COUNT


def test_development_and_the_written_dng_look_like_libraw(tmp_path):
    path = write_dng(tmp_path / "a.dng", LIGHT, RGGB)
    burst = read(path)
    developed = develop(LIGHT, burst)
    assert np.abs(developed - rendering(path))[4:-4, 4:-4].mean() < 0.005
    write(tmp_path / "out.dng", LIGHT, like=burst)
    np.testing.assert_allclose(rendering(tmp_path / "out.dng"), developed, atol=2e-3)
    write(tmp_path / "out.png", LIGHT, like=burst)
    np.testing.assert_allclose(read(tmp_path / "out.png").samples(0), developed, atol=1e-4)

    # Other RAW formats have no tags to copy, and get a profile made from the matrix.
    del burst.metadata[0]["dng_profile"]
    write(tmp_path / "out.dng", LIGHT, like=burst)
    np.testing.assert_allclose(rendering(tmp_path / "out.dng"), developed, atol=2e-3)


@pytest.mark.parametrize("saturation", [1, 0.85])
def test_clipped_highlights_are_white(tmp_path, saturation):
    light = LIGHT.copy()
    light[10:20, 10:20] = saturation
    burst = read(write_dng(tmp_path / "a.dng", light, RGGB))
    np.testing.assert_allclose(develop(light, burst)[10:20, 10:20], 1, atol=2e-3)


def test_capture_data_carries_over_with_the_orientation_reset(tmp_path):
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, RGGB, orientation=8))
    for name in "out.dng", "out.jpg":
        write(tmp_path / name, UPRIGHT[8](LIGHT), like=burst)
    with rawpy.imread(str(tmp_path / "out.dng")) as raw:
        assert (raw.sizes.flip, raw.sizes.height, raw.sizes.width) == (0, 56, 51)
        assert raw.other.shutter_speed == pytest.approx(1 / 30)
    with Image.open(tmp_path / "out.jpg") as file:
        tags = file.getexif()
        assert (tags[Tag.Model], tags[Tag.Orientation]) == ("Mark I", 1)
        assert tags.get_ifd(IFD.Exif)[Tag.ExposureTime] == pytest.approx(1 / 30)


def test_lens_shading_follows_orientation_crop_and_scale(tmp_path):
    size = (48, 64)
    down, across = np.meshgrid([0, 1], [0, 1], indexing="ij")
    maps = {(0, 0): 1 + down, (0, 1): 1 + across / 2, (1, 0): 1 + across / 2, (1, 1): 2 - down * across}
    path = write_dng(tmp_path / "a.dng", scene(size), RGGB, orientation=6, tags=[gain_maps(maps, size)])
    burst = read(path, crop=(slice(11, 41), slice(5, 35)))
    write(tmp_path / "out.dng", np.full((60, 60, 3), 0.25), like=burst)

    down, across = np.meshgrid(*((np.arange(2 * n) + 0.5) / (2 * n) for n in size), indexing="ij")
    gains = UPRIGHT[6](np.dstack([1 + down, 1 + across / 2, 2 - down * across]))[22:82, 10:70]
    np.testing.assert_allclose(read(tmp_path / "out.dng").samples(0), 0.25 * gains, atol=1e-4)


def test_a_radial_vignette_is_corrected(tmp_path):
    block = struct.pack(">5I7d", 1, 3, 0x01030000, 1, 56, 1, 0, 0, 0, 0, 0.5, 0.5)
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, tags=[(51022, 7, len(block), block)]))
    write(tmp_path / "out.dng", np.full(LIGHT.shape, 0.25), like=burst)
    result = read(tmp_path / "out.dng").samples(0)
    np.testing.assert_allclose([result[25, 28], result[0, 0]], [[0.25] * 3, [0.49] * 3], atol=2e-3)


def test_cropping_keeps_a_pattern_on_its_pixels(tmp_path):
    colours = tiled(PATTERNS["X-Trans"], (30, 30)).astype(np.uint8)
    Image.fromarray(colours).save(tmp_path / "a.png")
    burst = read(tmp_path / "a.png", cfa=PATTERNS["X-Trans"], crop=(slice(1, 7), slice(2, 8)))
    assert np.array_equal(burst[0], burst.cfa)


def test_raw_files_of_different_kinds_are_refused(tmp_path):
    first = write_dng(tmp_path / "a.dng", LIGHT, RGGB)
    with pytest.raises(InputError, match=r"b\.dng has another colour pattern"):
        read([first, write_dng(tmp_path / "b.dng", LIGHT, PATTERNS["BGGR"])])
    Image.fromarray(read(first)[0]).save(tmp_path / "c.png")
    with pytest.raises(InputError, match=r"a\.dng is a RAW file, but .*c\.png is not"):
        read([first, tmp_path / "c.png"])


def test_a_four_colour_sensor_is_refused(tmp_path):
    path = write_dng(
        tmp_path / "a.dng", LIGHT[..., [0, 1, 2, 1]], np.array([[0, 1], [2, 3]]), tags=[(50710, "B", 4, (0, 1, 2, 3))]
    )
    with pytest.raises(InputError, match=r"a\.dng: its sensor has four colours"):
        read(path)
