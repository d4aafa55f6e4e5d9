"""RAW files in, and developed pictures and linear DNG out."""

import struct

import numpy as np
import pytest
import rawpy
import tifffile
from cameras import (
    NEUTRAL,
    PATTERNS,
    UPRIGHT,
    WHITE,
    XYZ_TO_CAMERA,
    gain_maps,
    mosaic,
    rendering,
    scene,
    tiled,
    write_dng,
)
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


def opcode_list(number, code, parameters, flags=0):
    block = struct.pack(">5I", 1, code, 0x01030000, flags, len(parameters)) + parameters
    return {1: 51008, 2: 51009, 3: 51022}[number], 7, len(block), block


def fractions(values):
    return [part for value in np.ravel(values) for part in (round(10_000 * value), 10_000)]


JPEG_XL = {"compression": 52546, "tile": (32, 32), "compressionargs": {"lossless": True}}


@pytest.mark.parametrize("pattern", [None, PATTERNS["GRBG"]], ids=["linear", "mosaic"])
def test_jpeg_xl_reads_as_the_same_picture_uncompressed(tmp_path, pattern):
    table = (50712, "H", 4096, (np.arange(4096) ** 2 // 4095).tolist())
    layout = {"black": UNEQUAL, "margins": (2, 4), "orientation": 6, "tags": [table]}
    plain = read(write_dng(tmp_path / "a.dng", LIGHT, pattern, **layout))
    packed = read(write_dng(tmp_path / "b.dng", LIGHT, pattern, **layout, **JPEG_XL))
    assert np.array_equal(packed[0], plain[0])
    assert (packed.levels, np.asarray(packed.cfa).tolist()) == (plain.levels, np.asarray(plain.cfa).tolist())
    assert packed.metadata[0]["readout"] == plain.metadata[0]["readout"] == 1
    np.testing.assert_allclose(develop(UPRIGHT[6](LIGHT), packed), develop(UPRIGHT[6](LIGHT), plain), atol=2e-3)


def test_interleaved_rows_and_columns_are_put_back(tmp_path):
    counts = read(write_dng(tmp_path / "a.dng", LIGHT, RGGB))[0]
    fields = np.block([[counts[::2, ::2], counts[::2, 1::2]], [counts[1::2, ::2], counts[1::2, 1::2]]])
    factors = [(50975, "H", 1, 2), (52547, "H", 1, 2)]
    assert np.array_equal(
        read(write_dng(tmp_path / "b.dng", LIGHT, RGGB, counts=fields, tags=factors, **JPEG_XL))[0], counts
    )


def test_floats_keep_their_values_in_and_out(tmp_path):
    light = (LIGHT / 1000).astype(np.float32)
    light[0, 0] = 30
    path = write_dng(
        tmp_path / "a.dng", light, counts=light, without=(50714, 50717), compression="zlib", predictor=34894
    )
    burst = read(path)
    assert np.array_equal(burst.samples(0), light)
    write(tmp_path / "out.dng", light, like=burst)
    assert np.array_equal(read(tmp_path / "out.dng").samples(0), light)


def test_a_white_balance_given_as_a_chromaticity_makes_grey_neutral(tmp_path):
    x, y = 0.4476, 0.4074  # illuminant A
    under_a = XYZ_TO_CAMERA * [[1.1], [1], [0.8]]
    tags = [(50729, "2I", 2, fractions([x, y])), (50722, "2i", 9, fractions(under_a)), (50779, "H", 1, 17)]
    grey = np.broadcast_to(0.3 * under_a @ [x / y, 1, (1 - x - y) / y], LIGHT.shape)
    burst = read(write_dng(tmp_path / "a.dng", grey, tags=tags, without=[50728]))
    assert np.ptp(develop(burst.samples(0), burst)) < 0.005


@pytest.mark.parametrize(
    "tags",
    [[(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON D850")], [(50734, "2I", 1, (8, 10))]],
    ids=["nikon", "stated"],
)
def test_a_limit_of_linearity_is_not_white(tmp_path, tags):
    assert read(write_dng(tmp_path / "a.dng", LIGHT, RGGB, tags=tags)).levels == (64, WHITE)


def test_small_raw_is_not_balanced_a_second_time(tmp_path):
    # Nikon packs two pixels in six bytes: 12 bits for each luma, and for the blue and red that they share.
    two_greys = sum(value << 12 * place for place, value in enumerate([1500, 1500, 2048, 2048])).to_bytes(6, "little")
    stored, path = np.frombuffer(two_greys * (32 * 24), np.uint8).reshape(32, 48, 3), tmp_path / "a.nef"
    tags = [(271, "s", 0, "NIKON CORPORATION"), (272, "s", 0, "NIKON D810"), (50728, "2I", 3, fractions(NEUTRAL))]
    tifffile.imwrite(path, stored, metadata=None, extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(34713)
        file.pages.first.tags["BitsPerSample"].overwrite((14, 14, 14))
    burst = read(path)
    developed = develop(burst.samples(0), burst)
    np.testing.assert_allclose(developed[8:-8, 8:-8], rendering(path)[8:-8, 8:-8], atol=5e-3)
    write(tmp_path / "out.dng", burst.samples(0), like=burst)
    np.testing.assert_allclose(rendering(tmp_path / "out.dng"), developed, atol=5e-3)


def test_rows_and_columns_with_their_own_black_levels_are_levelled(tmp_path):
    down, across = np.arange(51) % 3 * 10, np.arange(56) % 5 * 4
    tags = [(50716, "2i", 51, fractions(down)), (50715, "2i", 56, fractions(across))]
    counts = (1064 + down[:, None] + across).astype(np.uint16)
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, RGGB, counts=counts, tags=tags))
    assert (burst[0] == burst.levels[0] + 1000).all()


def test_dead_pixels_are_masked(tmp_path):
    listed = opcode_list(1, 5, struct.pack(">9I", 0, 1, 1, 7, 9, 10, 20, 12, 21))
    valid = read(write_dng(tmp_path / "a.dng", LIGHT, RGGB, margins=(2, 4), tags=[listed])).valid[0]
    assert np.argwhere(~valid).tolist() == [[5, 5], [8, 16], [9, 16]]
    counts = np.where(valid, 1000, 0).astype(np.uint16)
    path = write_dng(tmp_path / "b.dng", LIGHT, RGGB, counts=counts, tags=[opcode_list(1, 4, bytes(8))])
    assert np.array_equal(read(path).valid[0], valid)


def test_a_transparency_mask_is_a_mask(tmp_path):
    path, opaque = tmp_path / "a.dng", LIGHT[..., 1] > 0.3
    with tifffile.TiffWriter(path) as file:
        file.write(
            (65535 * LIGHT).astype(np.uint16), subifds=1, metadata=None, extratags=[(50706, "B", 4, (1, 4, 0, 0))]
        )
        file.write(opaque, photometric="mask", subfiletype=4, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[262].overwrite(34892)
    assert np.array_equal(read(path).valid[0], opaque)


def test_a_polynomial_is_applied_to_its_own_plane(tmp_path):
    squared_green = opcode_list(2, 8, struct.pack(">9I3d", 0, 0, 51, 56, 1, 1, 1, 1, 2, 0, 0, 1))
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, tags=[squared_green]))
    np.testing.assert_allclose(burst.samples(0), LIGHT ** [1, 2, 1], atol=2 * COUNT)


def test_pixels_that_are_not_square_are_stretched_after_turning(tmp_path):
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, orientation=6, tags=[(50718, "2I", 2, (2, 1, 1, 1))]))
    write(tmp_path / "out.dng", burst.samples(0), like=burst)
    assert read(tmp_path / "out.dng").size == develop(burst.samples(0), burst).shape[:2] == (112, 51)


def test_a_custom_illuminant_carries_over_with_its_data(tmp_path):
    data = struct.pack("<H4I", 0, *fractions([0.33, 0.35]))
    burst = read(write_dng(tmp_path / "a.dng", LIGHT, tags=[(50778, "H", 1, 255), (52533, 7, len(data), data)]))
    write(tmp_path / "out.dng", LIGHT, like=burst)
    with tifffile.TiffFile(tmp_path / "out.dng") as file:
        assert [file.pages.first.tags.valueof(code) for code in (50778, 52533, 50706)] == [255, data, b"\1\6\0\0"]


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ((50711, "H", 1, 2), "staggered"),
        ((50717, "I", 3, (4095, 3000, 4095)), "white levels of their own"),
        (opcode_list(2, 12, bytes(36)), "ScalePerRow"),
    ],
)
def test_rare_layouts_are_refused_by_name(tmp_path, tag, cause):
    with pytest.raises(InputError, match=cause):
        read(write_dng(tmp_path / "a.dng", LIGHT, tags=[tag]))


def test_optional_opcodes_and_warps_are_passed_over(tmp_path):
    tags = [opcode_list(2, 12, bytes(36), flags=1), opcode_list(3, 1, struct.pack(">I8d", 1, 1, *[0] * 5, 0.5, 0.5))]
    np.testing.assert_allclose(read(write_dng(tmp_path / "a.dng", LIGHT, tags=tags)).samples(0), LIGHT, atol=COUNT)


def test_a_four_colour_sensor_is_refused(tmp_path):
    path = write_dng(
        tmp_path / "a.dng", LIGHT[..., [0, 1, 2, 1]], np.array([[0, 1], [2, 3]]), tags=[(50710, "B", 4, (0, 1, 2, 3))]
    )
    with pytest.raises(InputError, match=r"a\.dng: its sensor has four colours"):
        read(path)
