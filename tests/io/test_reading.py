"""Pictures, stacks, videos and folders in."""

import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from cameras import PATTERNS, UPRIGHT, scene, write_dng, write_pngs, write_video
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from mirestore import InputError, RestorationWarning, read, write
from mirestore.io import load

BYTES = (255 * scene((32, 48))).astype(np.uint8)
WORDS = (65535 * scene((32, 48))).astype(np.uint16)


def names(burst):
    return [facts["path"].name for facts in burst.metadata]


@pytest.mark.parametrize("suffix", ["png", "bmp", "webp", "TIF"])
def test_lossless_pictures_read_exactly(tmp_path, suffix):
    Image.fromarray(BYTES).save(tmp_path / f"a.{suffix}", lossless=True)
    burst = read(tmp_path / f"a.{suffix}")
    assert np.array_equal(burst[0], BYTES)
    assert (burst.levels, burst.encoding) == ((0, 255), None)


@pytest.mark.parametrize("channels", [1, 3])
def test_png_keeps_16_bits_and_alpha_becomes_a_mask(tmp_path, channels):
    alpha = np.where(WORDS[..., 0] > 20000, WORDS[..., 1], 0)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([WORDS[..., :channels], alpha])))
    burst = read(tmp_path / "a.png")
    assert np.array_equal(burst[0], WORDS[..., :channels].squeeze())
    assert np.array_equal(burst.valid[0], alpha > 0)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", UPRIGHT)
def test_pictures_are_turned_upright(tmp_path, suffix, orientation):
    tags = Image.Exif()
    tags[Tag.Orientation] = orientation
    Image.fromarray(BYTES).save(tmp_path / f"plain.{suffix}")
    Image.fromarray(BYTES).save(tmp_path / f"turned.{suffix}", exif=tags)
    turned = read(tmp_path / f"turned.{suffix}")
    assert np.array_equal(turned[0], UPRIGHT[orientation](read(tmp_path / f"plain.{suffix}")[0]))
    assert turned.metadata[0].get("readout", 0) == (orientation > 4)


@pytest.mark.parametrize(
    ("details", "pixels"),
    [
        ({Tag.FocalLengthIn35mmFilm: 36}, 48),
        ({Tag.FocalLength: 50.0, Tag.FocalPlaneXResolution: 254.0, Tag.ExifImageWidth: 96}, 250),
        ({Tag.FocalLength: 50.0}, None),
    ],
)
def test_the_focal_length_is_in_pixels(tmp_path, details, pixels):
    tags = Image.Exif()
    tags[IFD.Exif] = details
    Image.fromarray(BYTES).save(tmp_path / "a.jpg", exif=tags)
    assert read(tmp_path / "a.jpg").metadata[0].get("focal_length") == pytest.approx(pixels)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
def test_malformed_exif_does_not_cost_the_picture(tmp_path):
    for block in b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\xff\xff":
        Image.fromarray(BYTES).save(tmp_path / "a.jpg", exif=block)
        assert read(tmp_path / "a.jpg").size == (32, 48)


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        (WORDS.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}, WORDS),
        (WORDS, {"tile": (16, 16), "byteorder": ">"}, WORDS),
        (WORDS / 7 - 100, {"photometric": "rgb"}, WORDS / 7 - 100),
        (~BYTES[..., 0], {"photometric": "miniswhite"}, BYTES[..., 0]),
        (~WORDS[..., 0].astype("i2"), {"photometric": "miniswhite"}, WORDS[..., 0].astype("i2")),
        (1 - BYTES[..., 0] / 256, {"photometric": "miniswhite"}, BYTES[..., 0] / 256),
        (np.dstack([~BYTES, 0 * BYTES[..., 0]]), {"photometric": "separated"}, BYTES),
        (BYTES[..., 0], {"colormap": np.outer([257, 0, 257], range(256)).astype("u2")}, BYTES[..., :1] * [1, 0, 1]),
        (BYTES[..., 0] > 99, {"photometric": "minisblack"}, 255 * (BYTES[..., 0] > 99)),
        (WORDS[..., [0, 1, 2, 0]], {"extrasamples": ["unassalpha"]}, WORDS[..., [0, 1, 2, 0]]),
        (np.dstack([BYTES, np.full((32, 48), 255, "u1")]), {"extrasamples": ["unassalpha"]}, BYTES),
        (np.dstack([BYTES // 5, np.full((32, 48), 51, "u1")]), {"extrasamples": ["assocalpha"]}, BYTES // 5 * 5),
    ],
    ids="planar tiled float inverted signed unit cmyk palette bilevel fourth-band alpha premultiplied".split(),  # noqa: SIM905
)
def test_kinds_of_tiff(tmp_path, stored, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert np.array_equal(read(tmp_path / "a.tif")[0], expected)


def test_missing_data_in_a_tiff_is_masked(tmp_path):
    band = np.where(BYTES[..., 0] > 99, BYTES[..., 0], np.nan)
    tifffile.imwrite(tmp_path / "a.tif", band, extratags=[(42113, "s", 0, "nan", True)])
    tifffile.imwrite(tmp_path / "b.tif", band)
    assert np.array_equal(read(tmp_path / "a.tif").valid[0], np.isfinite(band))
    assert np.array_equal(read(tmp_path / "b.tif").valid[0], np.isfinite(band))


STACK = np.stack([WORDS[..., 0] + n for n in range(6)])


@pytest.mark.parametrize(
    "options", [{}, {"metadata": None}, *({"imagej": True, "metadata": {"axes": axes}} for axes in ("TYX", "ZYX"))]
)
def test_pages_are_frames(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options)
    burst = read(tmp_path / "a.tif", frames=slice(1, None, 2), crop=(slice(3, 20), slice(-10, None)))
    assert np.array_equal(burst, STACK[1::2, 3:20, -10:])
    assert burst.names[1].startswith("frame 3 of")


@pytest.mark.parametrize(
    ("flavour", "axes", "cause"),
    [
        *((flavour, axes, "channels") for flavour in ("imagej", "ome") for axes in ("CYX", "TCYX")),
        ("ome", "ZYX", "depths"),
        ("imagej", "TZYX", "depths"),
    ],
)
def test_pages_that_are_not_frames_are_refused(tmp_path, flavour, axes, cause):
    stack = STACK.reshape(3, 2, 32, 48) if len(axes) == 4 else STACK
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": axes}, **{flavour: True})
    with pytest.raises(InputError, match=f"its pages are {cause}"):
        read(tmp_path / "a.tif")


def test_heic_keeps_its_depth(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.from_bytes("RGB;16", (48, 32), WORDS.tobytes()).save(tmp_path / "a.heic", quality=-1, chroma=444)
    np.testing.assert_allclose(read(tmp_path / "a.heic")[0], WORDS, atol=200)


@pytest.mark.parametrize(
    ("name", "module", "reader", "extra"),
    [
        ("a.mp4", "av", "video.decoding", "video"),
        ("a.heic", "pillow_heif", "formats.heic", "heic"),
        ("a.fits", "astropy.io", "formats.fits", "fits"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, reader, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"mirestore.io.{reader}", raising=False)
    (tmp_path / name).write_bytes(b"data")
    with pytest.raises(InputError, match=rf"mirestore\[{extra}\]"):
        read(tmp_path / name)


def test_folders_are_read_in_natural_order_past_everything_else(tmp_path):
    for name in "img10.PNG", "IMG2.png", "img1.png", ".hidden.png":
        Image.fromarray(BYTES).save(tmp_path / name)
    for name in "img1.xmp", "Thumbs.db", "img10.MOV":
        (tmp_path / name).write_text("not a frame")
    (tmp_path / "edits.png").mkdir()
    assert names(load(str(tmp_path))) == ["img1.png", "IMG2.png", "img10.PNG"]


def test_a_raw_file_and_its_jpeg_count_once_and_neither_is_overwritten(tmp_path):
    for stem in "ab":
        write_dng(tmp_path / f"{stem}.DNG", scene(), PATTERNS["RGGB"])
        Image.fromarray(BYTES).save(tmp_path / f"{stem}.jpg")
    burst = read(tmp_path, frames=slice(1))
    assert names(read(tmp_path)) == ["a.DNG", "b.DNG"]
    for name in "a.DNG", "a.jpg", "b.DNG":
        with pytest.raises(InputError, match="one of the inputs"):
            write(tmp_path / name, scene(), like=burst)


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.tif", "0.dng", "3.png", "out.jp2", "out.ppm", "out.ser"])
def test_an_earlier_result_is_not_a_frame(tmp_path, name):
    folder = write_pngs(tmp_path / "burst")
    write(folder / name, scene(), like=read(folder))
    for inputs in folder, sorted(folder.iterdir()):
        with pytest.warns(RestorationWarning, match=f"{name} is an earlier result"):
            burst = read(inputs)
        assert names(burst) == ["0.png", "1.png", "2.png"]
        write(folder / name, scene(), like=burst)


def test_frames_that_write_made_are_still_frames(tmp_path):
    for index in range(2):
        write(tmp_path / f"{index}.png", scene())
    write(tmp_path / "out.png", scene(), like=read(tmp_path))
    with pytest.warns(RestorationWarning, match=r"out\.png is an earlier result"):
        assert names(read(tmp_path)) == ["0.png", "1.png"]


@pytest.mark.parametrize("other", ["0.png", "first.png"])
@pytest.mark.parametrize("as_floats", [False, True])
def test_frames_that_write_made_are_frames_beside_another_picture(tmp_path, other, as_floats):
    source, folder = read(write_pngs(tmp_path / "source")), tmp_path / "burst"
    folder.mkdir()
    Image.fromarray(source[0]).save(folder / other)
    for index in 1, 2:
        write(folder / f"{index}.png", source.samples(index) if as_floats else source[index], like=source)
    assert sorted(names(read(folder))) == sorted([other, "1.png", "2.png"])


def test_pictures_that_are_not_read_are_named(tmp_path):
    folder = write_pngs(tmp_path / "burst")
    Image.fromarray(BYTES).save(folder / "3.gif")
    np.save(folder / "lens.npy", np.ones((3, 3)))
    with pytest.warns(RestorationWarning) as caught:
        assert len(read(folder)) == 3
    assert [str(warning.message).split()[0] for warning in caught] == [str(folder / "3.gif"), str(folder / "lens.npy")]


@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "stack.tif", "block.tif", "a.dng", "a.avi"]
)
def test_damaged_files_are_named_in_one_line(tmp_path, name):
    path = tmp_path / name
    if name == "a.dng":
        write_dng(path, scene(), PATTERNS["RGGB"])
    elif name == "a.avi":
        write_video(path, [BYTES] * 9)
    elif name == "stack.tif":
        tifffile.imwrite(path, STACK, metadata=None, compression="zlib")
    elif name == "block.tif":
        tifffile.imwrite(path, STACK)
    else:
        Image.fromarray(BYTES).save(path)
    whole = path.read_bytes()
    for content in whole[: len(whole) * 4 // 5], whole[: len(whole) // 2], whole[:20], b"", b"just text\n" * 30:
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"^cannot read .*{name}: .*$"):
            read(path)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    Image.fromarray(BYTES).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">2I", 20_000, 20_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match=r"a\.png is too large: 20000 × 20000"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("other", "cause"), [(BYTES[1:], "size"), (BYTES[..., 0].copy(), "no channels"), (WORDS, "type uint16")]
)
def test_frames_that_differ_are_refused_even_when_cropped(tmp_path, other, cause):
    tifffile.imwrite(tmp_path / "a.tif", BYTES)
    tifffile.imwrite(tmp_path / "b.tif", other)
    with pytest.raises(InputError, match=rf"b\.tif has {cause}"):
        read(tmp_path, crop=(slice(9), slice(9)))


def test_other_bad_requests(tmp_path):
    folder = write_pngs(tmp_path / "burst")
    (tmp_path / "notes.txt").write_text("words")
    for images, message in [
        (tmp_path, "the folder has no pictures"),
        (tmp_path / "gone.png", "no such file"),
        (tmp_path / "notes.txt", "'.txt' is not supported"),
        ([folder / "0.png", BYTES], "frame 1 is not a path"),
    ]:
        with pytest.raises(InputError, match=message):
            load(images)
    with pytest.raises(InputError, match="none of the 3 frames"):
        read(folder, frames=slice(5, 9))


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_a_palette_of_greys_is_one_channel(tmp_path, suffix):
    picture = Image.fromarray(BYTES[..., 0])
    picture.putpalette(np.arange(256, dtype=np.uint8).repeat(3).tobytes())
    picture.save(tmp_path / f"a.{suffix}")
    np.testing.assert_allclose(read(tmp_path / f"a.{suffix}").samples(0), BYTES[..., 0] / 255, atol=0.004)


def test_a_mosaic_that_was_saved_as_colour_takes_a_pattern(tmp_path):
    Image.fromarray(BYTES[..., [0, 0, 0]]).save(tmp_path / "a.png")
    assert np.array_equal(read(tmp_path / "a.png", cfa="RGGB")[0], BYTES[..., 0])
