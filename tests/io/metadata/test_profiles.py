"""Colour spaces are known by what they mean, however a file states them."""

import struct

import imagecodecs
import numpy as np
import pytest
from cameras import rendering
from PIL import Image, PngImagePlugin

from mirestore import InputError, RestorationWarning, read, write
from mirestore.io import write_video
from mirestore.io.metadata import icc

SRGB, ADOBE = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("adobergb")
COLOUR = np.full((32, 32, 3), (110, 150, 60), np.uint8)


def in_srgb(pixels, profile):
    return imagecodecs.cms_transform(pixels, profile, SRGB, colorspace="rgb", intent=1).astype(float)


def shown(path):
    with Image.open(path) as file:
        return in_srgb(np.array(file), file.info.get("icc_profile", SRGB))


def saved(path, **options):
    Image.fromarray(COLOUR).save(path, quality=100, **options)
    return read(path)


def test_a_name_decides_nothing(tmp_path):
    pytest.importorskip("av")
    wide = icc.made(((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))).replace(
        *(name.encode("utf-16-be") for name in ("RGB ", "sRGB"))
    )
    saved(tmp_path / "wide.png", icc_profile=wide)
    with pytest.raises(InputError, match="colour profile"):
        write_video(tmp_path / "a.mp4", [COLOUR], like=tmp_path / "wide.png")
    saved(tmp_path / "plain.png", icc_profile=SRGB.replace(*(name.encode("utf-16-be") for name in ("sRGB", "mine"))))
    write_video(tmp_path / "a.mp4", [COLOUR], like=tmp_path / "plain.png")


@pytest.mark.parametrize("profile", [SRGB, ADOBE, icc.made(gamma=1.8)], ids=["sRGB", "Adobe RGB", "gamma 1.8"])
def test_a_dng_develops_to_the_colours_of_the_profile(tmp_path, profile):
    burst = saved(tmp_path / "a.png", icc_profile=profile)
    write(tmp_path / "a.dng", burst.samples(0), like=burst)
    np.testing.assert_allclose(255 * rendering(tmp_path / "a.dng"), in_srgb(COLOUR, profile), atol=1.5)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(
    ("details", "profile"),
    [({0xA001: 0xFFFF, 0xA005: {1: "R03"}}, ADOBE), ({0xA001: 2}, ADOBE), ({0xA001: 1, 0xA005: {1: "R98"}}, SRGB)],
    ids=["by its rule", "by its code", "sRGB"],
)
def test_a_cameras_adobe_rgb_carries_over(tmp_path, suffix, details, profile):
    tags = Image.Exif()
    tags[0x8769] = details
    burst = saved(tmp_path / "a.jpg", exif=tags)
    write(tmp_path / f"out.{suffix}", burst.samples(0), like=burst, depth=8)
    np.testing.assert_allclose(shown(tmp_path / f"out.{suffix}"), in_srgb(COLOUR, profile), atol=3)


def test_a_pngs_own_chromaticities_carry_over(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 45471))
    chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000))
    burst = saved(tmp_path / "a.png", pnginfo=chunks)
    write(tmp_path / "out.png", burst.samples(0), like=burst)
    np.testing.assert_allclose(shown(tmp_path / "out.png"), in_srgb(COLOUR, ADOBE), atol=1)


def test_padding_is_cut_from_a_profile_and_a_damaged_one_is_dropped_with_a_word(tmp_path):
    burst = saved(tmp_path / "a.jpg", icc_profile=ADOBE + bytes(3))
    write(tmp_path / "out.png", burst.samples(0), like=burst)
    with Image.open(tmp_path / "out.png") as file:
        assert file.info["icc_profile"] == ADOBE
    with pytest.warns(RestorationWarning, match="a damaged colour profile"):
        assert "icc_profile" not in saved(tmp_path / "b.jpg", icc_profile=ADOBE[:200]).metadata[0]
