"""Results out: depth, counts, profiles and capture data."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from cameras import mosaic, rendering, scene, write_dng, write_pngs
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from mirestore import InputError, develop, read, write
from mirestore.burst import as_burst
from mirestore.io import check_output
from mirestore.io.formats import encoders

PICTURE = scene((32, 48))


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    size=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    bands=st.sampled_from([(), (2,), (3,), (4,), (7,)]),
    dtype=st.sampled_from(["u1", "i1", "u2", ">u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"]),
    step=st.sampled_from([1, -1, 2]),
    order=st.sampled_from("CF"),
)
def test_counts_survive_a_tiff(tmp_path_factory, size, bands, dtype, step, order):
    counts = np.random.default_rng(0).integers(1 if "u" in dtype else -100, 100, size + bands)
    frame = np.array(counts, dtype, order=order)[::step, ::step]
    burst, path = as_burst([frame]), tmp_path_factory.mktemp("counts") / "a.tif"
    write(path, burst.samples(0), like=burst, depth=8 if frame.itemsize == 1 else None)
    back = read(path)[0]
    assert np.array_equal(back, frame)
    assert back.dtype.name == ("float32" if dtype == "f2" else frame.dtype.name)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("levels", [None, (64, 4095)])
def test_twelve_bits_in_sixteen_keep_their_counts(tmp_path, suffix, levels):
    burst = as_burst((4095 * PICTURE).astype(np.uint16), levels=levels)
    write(tmp_path / f"a.{suffix}", burst.samples(0), like=burst)
    assert np.array_equal(read(tmp_path / f"a.{suffix}")[0], burst[0])


def test_overshoot_is_clipped_for_integers_and_kept_for_floats(tmp_path):
    image = np.array([[-0.2, 0.5, 1.3]], np.float32)
    write(tmp_path / "a.png", image)
    write(tmp_path / "b.png", image, like=as_burst(np.zeros((1, 3), np.uint8)))
    write(tmp_path / "a.tif", image)
    assert read(tmp_path / "a.png")[0].tolist() == [[0, 32768, 65535]]
    assert read(tmp_path / "b.png")[0].tolist() == [[0, 128, 255]]
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), image)


@pytest.mark.parametrize("unit", [255, 1e-6])
def test_floats_in_other_units_are_shown_over_their_own_range(tmp_path, unit):
    write(tmp_path / "a.png", unit * PICTURE, like=as_burst(unit * PICTURE))
    np.testing.assert_allclose(read(tmp_path / "a.png").samples(0), PICTURE / PICTURE.max(), atol=1e-4)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_the_reference_frames_profile_and_capture_data_carry_over(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for index in range(2):
        tags = Image.Exif()
        tags.update({Tag.Model: "Mark I", Tag.Orientation: 6})
        tags[IFD.Exif] = {Tag.ISOSpeedRatings: 100 + index, Tag.ExifImageWidth: 48}
        Image.fromarray((255 * PICTURE).astype(np.uint8)).save(
            tmp_path / f"{index}.jpg", exif=tags, icc_profile=profile
        )
    burst = read(tmp_path)
    write(tmp_path / f"out.{suffix}", burst.samples(1), like=burst, reference=1)
    with Image.open(tmp_path / f"out.{suffix}") as file:
        tags = file.getexif()
        assert (tags[Tag.Model], tags[Tag.Orientation], file.info["icc_profile"]) == ("Mark I", 1, profile)
        assert tags.get_ifd(IFD.Exif)[Tag.ISOSpeedRatings] == 101
        assert tags.get_ifd(IFD.Exif).get(Tag.ExifImageWidth, file.width) == file.width == 32
        assert np.abs(np.asarray(file) - burst[1].astype(float)).mean() < 1.5


def jpeg_with(path, block):
    Image.fromarray((255 * PICTURE).astype(np.uint8)).save(path, exif=block)
    return read(path)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "dng"])
@pytest.mark.parametrize("keep", [False, True])
def test_place_owner_and_serial_numbers_carry_over_only_on_request(tmp_path, suffix, keep):
    private = [Tag.CameraOwnerName, Tag.BodySerialNumber, Tag.LensSerialNumber, Tag.UserComment, 0xFDE8]
    tags = Image.Exif()
    tags[IFD.Exif] = dict.fromkeys(private, "a secret") | {Tag.LensModel: "50 mm"}
    tags[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 31.0, 12.5), GPS.GPSAreaInformation: b"a secret"}
    path = tmp_path / f"out.{suffix}"
    write(path, PICTURE, like=jpeg_with(tmp_path / "a.jpg", tags), **({"keep_location": True} if keep else {}))
    assert path.read_bytes().count(b"a secret") == (6 if keep else 0)
    tags.load(read(path).metadata[0]["exif"])
    assert tags.get_ifd(IFD.Exif)[Tag.LensModel] == "50 mm"
    assert tags.get_ifd(IFD.GPSInfo).get(GPS.GPSLatitude) == ((48.0, 31.0, 12.5) if keep else None)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "dng"])
@pytest.mark.parametrize("kind", [2, 129], ids=["as ASCII", "as UTF-8"])
def test_text_in_any_script_carries_over(tmp_path, suffix, kind):
    text = "© Zoë 山田".encode() + b"\0"
    block = b"Exif\0\0MM\0*" + struct.pack(">IHHH3I", 8, 1, Tag.Artist, kind, len(text), 26, 0) + text
    write(tmp_path / f"out.{suffix}", PICTURE, like=jpeg_with(tmp_path / "a.jpg", block))
    assert text in (tmp_path / f"out.{suffix}").read_bytes()


def test_linear_frames_are_not_decoded_on_the_way_to_a_dng(tmp_path):
    counts, gamma = np.full((32, 48, 3), 16384, np.uint16), b"gAMA" + struct.pack(">I", 100_000)
    png = imagecodecs.png_encode(counts)
    (tmp_path / "a.png").write_bytes(png[:33] + struct.pack(">I8sI", 4, gamma, zlib.crc32(gamma)) + png[33:])
    stated = read(tmp_path / "a.png")
    write(tmp_path / "a.tif", stated.samples(0), like=stated)
    profiled = read(tmp_path / "a.tif")
    assert stated.encoding == profiled.encoding == "linear"
    for like, encoding in (
        (stated, None),
        (profiled, None),
        (as_burst(counts[..., 0]), None),
        (as_burst(counts), "linear"),
    ):
        write(tmp_path / "out.dng", like.samples(0), like=like, encoding=encoding)
        assert (tifffile.imread(tmp_path / "out.dng") == 16384).all()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "dng", "npy", "jp2", "ppm", "ser"])
def test_a_disk_that_fills_on_the_last_byte_leaves_the_old_file(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path, like, usual = tmp_path / f"a.{suffix}", as_burst(PICTURE), resource.getrlimit(resource.RLIMIT_FSIZE)
    write(path, PICTURE, like=like)
    old = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) - 1, usual[1]))
    try:
        with pytest.raises(InputError, match="cannot write"):
            write(path, PICTURE, like=like)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


def test_a_big_tiff_keeps_its_capture_data(tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "CLASSIC_TIFF_BYTES", 0)
    burst = read(write_dng(tmp_path / "a.dng", PICTURE))
    write(tmp_path / "out.tif", PICTURE, like=burst)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.is_bigtiff
        assert file.pages.first.tags["ExifTag"].value["ExposureTime"] == (1, 30)
    assert read(tmp_path / "out.tif").size == (32, 48)


def test_a_dng_of_srgb_frames_or_of_bare_mosaics_develops_to_the_same_colours(tmp_path):
    write(tmp_path / "a.dng", PICTURE, like=as_burst(PICTURE))
    np.testing.assert_allclose(rendering(tmp_path / "a.dng"), PICTURE, atol=2e-3)
    burst = as_burst(mosaic(PICTURE, [[0, 1], [1, 2]]), cfa="RGGB")
    write(tmp_path / "b.dng", PICTURE, like=burst)
    np.testing.assert_allclose(rendering(tmp_path / "b.dng"), develop(PICTURE, burst), atol=2e-3)


def test_an_input_is_not_overwritten_under_another_name(tmp_path):
    folder = write_pngs(tmp_path / "burst")
    (tmp_path / "link").symlink_to(folder)
    with pytest.raises(InputError, match="one of the inputs"):
        check_output(tmp_path / "link" / "1.png", read(folder))


@pytest.mark.parametrize(
    ("name", "image", "like", "message"),
    [
        ("a.gif", PICTURE, None, "suffix must be one of"),
        ("missing/a.png", PICTURE, None, "no folder"),
        ("a.png", np.zeros((8, 8, 5)), None, "cannot hold 5 bands"),
        ("a.png", PICTURE * np.nan, None, "NaN"),
        ("a.png", PICTURE[..., 0], as_burst(PICTURE), "have 3 channels"),
        ("a.dng", PICTURE, None, "needs like="),
    ],
)
def test_a_refused_write_leaves_nothing(tmp_path, name, image, like, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / name, image, like=like)
    assert not list(tmp_path.iterdir())


def test_what_would_fail_on_writing_fails_before_the_work(tmp_path):
    strip = as_burst(np.zeros((4, 40_000), np.uint8))
    check_output(tmp_path / "a.jpg", strip)
    with pytest.raises(InputError, match="65,500 pixels a side"):
        check_output(tmp_path / "a.jpg", strip, scale=2)

    tags, folder = Image.Exif(), write_pngs(tmp_path / "burst")
    tags[Tag.Copyright] = "all rights reserved " * 4000
    Image.fromarray(read(folder)[2]).save(folder / "2.png", exif=tags)
    check_output(tmp_path / "a.tif", read(folder))
    with pytest.raises(InputError, match=r"a\.jpg: EXIF data is too long"):
        check_output(tmp_path / "a.jpg", read(folder))
