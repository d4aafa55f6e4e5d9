"""SER, NPY, PGM, JPEG 2000, packed mosaics, and colour spaces that are stated by code."""

import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from cameras import NEUTRAL, PATTERNS, mosaic, scene

from mirestore import InputError, RestorationWarning, read, write
from mirestore.burst import as_burst

COUNTS = (4095 * scene((32, 48))).astype(np.uint16)
STACK = np.stack([COUNTS[..., 0] + n for n in range(5)])


def write_ser(path, frames, colour=0, bits=12, flag=0, order="<"):
    count, rows, columns = frames.shape[:3]
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", 0, colour, flag, columns, rows, bits, count)
    path.write_bytes(header + frames.astype(f"{order}u{frames.itemsize}").tobytes() + bytes(8 * count))
    return path


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("order", "<>")
def test_a_ser_mosaic_keeps_its_depth_whatever_its_header_says_of_byte_order(tmp_path, flag, order):
    burst = read(write_ser(tmp_path / "a.SER", STACK, colour=10, flag=flag, order=order), frames=slice(1, None, 2))
    assert np.array_equal(burst, STACK[1::2])
    assert (burst.levels, burst.cfa.tolist(), burst.encoding) == ((0, 4095), PATTERNS["GBRG"].tolist(), "linear")


def test_other_kinds_of_ser(tmp_path):
    colour = (COUNTS >> 4).astype(np.uint8)
    assert np.array_equal(read(write_ser(tmp_path / "a.ser", colour[None, ..., ::-1], 101, bits=8))[0], colour)
    assert read(write_ser(tmp_path / "a.ser", STACK << 4)).levels == (0, 65535)
    with pytest.raises(InputError, match="ColorID 16"):
        read(write_ser(tmp_path / "a.ser", STACK, 16))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("blank", [0, 2, 4])
def test_no_one_frame_decides_a_ser_files_depth_or_byte_order(tmp_path, order, blank):
    frames = (STACK << 4) * (np.arange(5) != blank)[:, None, None].astype(np.uint16)
    burst = read(write_ser(tmp_path / "a.ser", frames, order=order))
    assert np.array_equal(burst, frames)
    assert burst.levels == (0, 65535)


@pytest.mark.parametrize("order", "<>")
def test_a_ser_file_of_darks_is_read_like_its_lights(tmp_path, order):
    darks = np.random.default_rng(0).normal(40, 3, (5, 32, 48)).astype(np.uint16) << 4
    burst = read(write_ser(tmp_path / "a.ser", darks, order=order))
    assert np.array_equal(burst, darks)
    assert burst.levels == (0, 65535)


def write_gml_jp2(path, system, origin, steps):
    def box(kind, content):
        return (len(content) + 8).to_bytes(4) + kind + content

    name = f'srsName="urn:ogc:def:crs:EPSG::{system}"'
    vectors = "".join(f"<offsetVector {name}>{step}</offsetVector>" for step in steps)
    grid = f"<RectifiedGrid><origin><Point {name}><pos>{origin}</pos></Point></origin>{vectors}</RectifiedGrid>"
    document = box(
        b"xml ", f'<FeatureCollection xmlns="http://www.opengis.net/gml">{grid}</FeatureCollection>'.encode()
    )
    inner = box(b"asoc", box(b"lbl ", b"gml.root-instance") + document)
    picture = bytes(imagecodecs.jpeg2k_encode(STACK[0], codecformat="jp2"))
    path.write_bytes(picture + box(b"asoc", box(b"lbl ", b"gml.data") + inner))
    return path


@pytest.mark.parametrize(
    ("system", "origin", "steps", "size", "corner"),
    [
        (32733, "600005 7000015", ("10 0", "0 -10"), (5, 5), (600000, 7000020)),
        (4326, "47.75 8.5", ("0 1", "-0.5 0"), (0.5, 0.25), (8, 48)),
    ],
)
def test_gml_coordinates_carry_over(tmp_path, system, origin, steps, size, corner):
    write(tmp_path / "a.tif", np.zeros((64, 96)), like=read(write_gml_jp2(tmp_path / "a.jp2", system, origin, steps)))
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        tags = file.pages.first.tags
        assert (tags.valueof(33550)[:2], tags.valueof(33922)[3:5], tags.valueof(34735)[-1]) == (size, corner, system)


def test_gml_coordinates_whose_axes_are_not_known_are_dropped_with_a_word(tmp_path):
    with pytest.warns(RestorationWarning, match="GML coordinates"):
        burst = read(write_gml_jp2(tmp_path / "a.jp2", 3035, "3000000 4000000", ("0 10", "-10 0")))
    assert "calibration" not in burst.metadata[0]


@pytest.mark.parametrize(
    ("stored", "frames"),
    [
        (STACK[0], STACK[:1]),
        (STACK.astype(">f4"), STACK),
        (COUNTS, [COUNTS]),
        (np.asfortranarray([COUNTS] * 2), [COUNTS] * 2),
    ],
)
def test_an_npy_file_is_an_image_or_a_stack(tmp_path, stored, frames):
    np.save(tmp_path / "a.npy", stored)
    assert np.array_equal(read(tmp_path / "a.npy"), frames)


def test_npy_files_with_channels_first_are_one_frame_each_and_a_pickle_is_refused(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", COUNTS.transpose(2, 0, 1))
    assert np.array_equal(read(tmp_path), [COUNTS] * 2)
    np.save(tmp_path / "a.npy", np.full((32, 48), None))
    with pytest.raises(InputError, match=r"cannot read .*a\.npy"):
        read(tmp_path / "a.npy")


def test_an_npy_result_is_the_array_itself(tmp_path):
    image = scene((64, 96)).astype(np.float32) * 3 - 1
    write(tmp_path / "a.npy", image, like=as_burst(COUNTS))
    assert np.array_equal(np.load(tmp_path / "a.npy"), image)


@pytest.mark.parametrize("white", [100, 255, 4095])
@pytest.mark.parametrize("magic", "2356")
def test_netpbm_keeps_its_counts(tmp_path, white, magic):
    counts = (COUNTS[..., 0] if magic in "25" else COUNTS).astype(int) * white // 4095
    body = (
        counts.astype(">u2" if white > 255 else "u1").tobytes()
        if magic in "56"
        else " ".join(map(str, counts.flat)).encode()
    )
    (tmp_path / "a.pnm").write_bytes(f"P{magic}\n# from camera 2\n48 32\n{white}\n".encode() + body)
    burst = read(tmp_path / "a.pnm")
    assert np.array_equal(burst[0], counts)
    assert burst.levels == (0, white)


@pytest.mark.parametrize("container", ["jp2", "j2k"])
def test_jpeg_2000_keeps_its_depth(tmp_path, container):
    path = tmp_path / f"a.{container}"
    path.write_bytes(imagecodecs.jpeg2k_encode(COUNTS, codecformat=container, reversible=True, bitspersample=12))
    assert np.array_equal(read(path)[0], COUNTS)
    assert read(path).levels == (0, 4095)


@pytest.mark.parametrize(("suffix", "frame"), [("pgm", STACK[0]), ("ppm", COUNTS), ("jp2", COUNTS), ("ser", COUNTS)])
def test_counts_and_depth_survive_and_a_cut_file_is_refused(tmp_path, suffix, frame):
    burst, path = as_burst(frame, levels=(0, 4095)), tmp_path / f"a.{suffix}"
    image = burst.samples(0)
    image[0, 0] = 1.2
    write(path, image, like=burst)
    back = read(path)
    assert np.array_equal(back[0][1:], frame[1:])
    assert back.levels == (0, 4095) == (0, back[0].max())
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="cannot read"):
        read(path)


WRITERS = {
    "opencv.png": lambda path, planes: cv2.imwrite(str(path), planes),
    "plain.png": lambda path, planes: path.write_bytes(imagecodecs.png_encode(planes)),
    "a.tif": tifffile.imwrite,
    "a.npy": np.save,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("cfa", ["RGGB", "GRBG"])
@pytest.mark.parametrize("colour", [True, False])
def test_packed_planes_are_a_mosaic_and_the_fourth_is_never_dropped(tmp_path, name, cfa, colour):
    light = scene((64, 96)) * NEUTRAL if colour else scene((64, 96))[..., [0, 0, 0]]
    counts = (1023 * mosaic(light, PATTERNS[cfa])).astype(np.uint16)
    WRITERS[name](tmp_path / name, np.dstack([counts[row::2, column::2] for row in (0, 1) for column in (0, 1)]))
    assert read(tmp_path / name)[0].shape == (32, 48, 4)
    burst = read(tmp_path / name, cfa=cfa, valid=np.arange(32 * 48).reshape(32, 48) > 0)
    assert np.array_equal(burst[0], counts)
    assert np.array_equal(burst.cfa, PATTERNS[cfa])
    assert np.count_nonzero(~burst.valid[0]) == 4


def test_a_band_that_spans_its_range_stays_and_faint_or_graded_alpha_does_not(tmp_path):
    colour, path = (COUNTS >> 4).astype(np.uint8), tmp_path / "a.png"
    band = np.random.default_rng(0).integers(0, 256, (32, 48))
    for last, channels in (band, 4), (np.full((32, 48), 128), 3), (np.tile(np.linspace(0, 255, 48), (32, 1)), 3):
        path.write_bytes(imagecodecs.png_encode(np.dstack([colour, last.astype(np.uint8)])))
        assert read(path).channels == channels


# sRGB's red at diffuse white, as PQ signals with BT.2020's primaries.
PQ_RED = np.tile(np.rint(65535 * np.array([0.5325, 0.327, 0.2201])).astype(np.uint16), (32, 48, 1))


def test_a_pq_png_reads_as_srgb(tmp_path):
    png, chunk = imagecodecs.png_encode(PQ_RED), b"cICP" + bytes([9, 16, 0, 1])
    (tmp_path / "a.png").write_bytes(png[:33] + struct.pack(">I8sI", 4, chunk, zlib.crc32(chunk)) + png[33:])
    np.testing.assert_allclose(read(tmp_path / "a.png").samples(0)[0, 0], [1, 0, 0], atol=0.01)


def test_heic_is_read_in_the_colour_space_that_its_codes_name(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    image, lossless = pillow_heif.from_bytes("RGB;16", (48, 32), PQ_RED.tobytes()), {"quality": -1, "chroma": 444}
    image.save(tmp_path / "pq.heic", color_primaries=9, transfer_characteristics=16, matrix_coefficients=0, **lossless)
    np.testing.assert_allclose(read(tmp_path / "pq.heic").samples(0)[0, 0], [1, 0, 0], atol=0.02)

    image.save(tmp_path / "p3.heic", color_primaries=12, transfer_characteristics=13, matrix_coefficients=0, **lossless)
    burst = read(tmp_path / "p3.heic")
    write(tmp_path / "p3.png", burst.samples(0), like=burst)
    red_in_p3 = np.array([[[234, 51, 35]]], np.uint8)
    profiles = read(tmp_path / "p3.png").metadata[0]["icc_profile"], imagecodecs.cms_profile("srgb")
    np.testing.assert_allclose(
        imagecodecs.cms_transform(red_in_p3, *profiles, colorspace="rgb")[0, 0], [255, 0, 0], atol=3
    )
