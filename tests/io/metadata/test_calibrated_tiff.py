"""TIFF as GDAL, ImageJ and OME write it: missing data, ground coordinates and the size of a pixel."""

from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from cameras import scene

from mirestore import InputError, read, write

BAND = (9000 * scene((32, 48))[..., 0]).astype(np.uint16)
KNOWN = BAND > 3000
CROP = slice(4, 24), slice(10, 40)


def geo_keys(raster_type):
    return 34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)


GRID = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (1, 2, 0, 500_010, 3_999_960, 0))]


def doubled(source, target):
    burst = read(source, crop=CROP)
    write(target, burst.samples(0).repeat(2, 0).repeat(2, 1), like=burst)
    return target


def tags_of(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages.first.tags}


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        ("f4", "-3.4028234663852886e+38", np.finfo("f4").min),
        ("f4", "-3.40282e+38", np.finfo("f4").min),
        ("f4", "-9999.9", -9999.9),
        ("i2", "32767", 32767),
        ("i2", "-9999.0", -9999),
        ("u2", "65535", 65535),
    ],
)
def test_a_no_data_value_masks_its_own_pixels_and_not_the_zeros(tmp_path, dtype, text, value):
    band = np.where(KNOWN, BAND * (BAND > 4000.0), np.array(value, dtype)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", band, extratags=[(42113, "s", 0, text)])
    assert np.array_equal(read(tmp_path / "a.tif").valid[0], KNOWN)


def test_mask_pages_and_mask_files_are_masks_and_overviews_are_not_frames(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step, reduced, mask in (1, 0, KNOWN), (2, 1, KNOWN), (1, 0, ~KNOWN):
            file.write(BAND[::step, ::step], subfiletype=reduced, metadata=None)
            file.write(mask[::step, ::step], photometric="mask", subfiletype=4 + reduced, metadata=None)
    assert np.array_equal(read(tmp_path / "a.tif").valid, [KNOWN, ~KNOWN])
    tifffile.imwrite(tmp_path / "b.tif", BAND)
    tifffile.imwrite(tmp_path / "b.tif.msk", 255 * KNOWN.astype(np.uint8))
    assert np.array_equal(read(tmp_path / "b.tif").valid[0], KNOWN)


@pytest.mark.parametrize(
    ("raster_type", "corner"), [(1, (500_100, 3_999_920)), (2, (500_097.5, 3_999_925))], ids=["area", "point"]
)
def test_a_map_covers_the_same_ground(tmp_path, raster_type, corner):
    tifffile.imwrite(tmp_path / "a.tif", BAND, extratags=[*GRID, geo_keys(raster_type)])
    tags = tags_of(doubled(tmp_path / "a.tif", tmp_path / "out.tif"))
    assert (tags[33550], tags[33922], tags[34735]) == ((5, 10, 0), (0, 0, 0, *corner, 0), geo_keys(raster_type)[3])

    burst = read(doubled(tmp_path / "a.tif", tmp_path / "out.jp2"))
    write(tmp_path / "back.tif", burst.samples(0), like=burst)
    assert tags_of(tmp_path / "back.tif")[33922] == tags[33922]


def test_a_turned_map_and_control_points_follow_too(tmp_path):
    matrix = np.array([[8, 6, 0, 5e5], [6, -8, 0, 4e6], [0, 0, 0, 0], [0, 0, 0, 1]])
    points = (33922, "d", 12, (10, 4, 0, 1, 2, 0, 20, 14, 0, 3, 4, 0))
    tifffile.imwrite(tmp_path / "a.tif", BAND, extratags=[(34264, "d", 16, matrix.ravel()), points, geo_keys(1)])
    tags = tags_of(doubled(tmp_path / "a.tif", tmp_path / "out.tif"))
    np.testing.assert_array_equal(np.reshape(tags[34264], (4, 4)) @ [60, 40, 0, 1], matrix @ [40, 24, 0, 1])
    assert tags[33922] == (0, 0, 0, 1, 2, 0, 20, 20, 0, 3, 4, 0)


def test_ground_that_no_frame_shows_stays_without_data(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BAND * KNOWN, extratags=[*GRID, geo_keys(1), (42113, "s", 0, "0")])
    write(tmp_path / "out.tif", np.zeros((64, 96)), like=read(tmp_path / "a.tif"))
    assert np.array_equal(read(tmp_path / "out.tif").valid[0], KNOWN.repeat(2, 0).repeat(2, 1))


def test_a_picture_of_another_shape_gets_no_coordinates(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BAND, extratags=[*GRID, geo_keys(1)])
    write(tmp_path / "out.tif", np.zeros((20, 20)), like=read(tmp_path / "a.tif"))
    assert 33922 not in tags_of(tmp_path / "out.tif")


def test_a_microscopes_pixel_size_is_halved(tmp_path):
    stack = np.array([BAND] * 5)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(4, 5), metadata={"axes": "ZYX", "unit": "um"})
    with tifffile.TiffFile(doubled(tmp_path / "a.tif", tmp_path / "out.tif")) as file:
        assert (file.pages.first.resolution, file.imagej_metadata["unit"]) == ((8, 10), "um")

    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeXUnit": "µm", "PhysicalSizeY": 400, "PhysicalSizeYUnit": "nm"}
    tifffile.imwrite(tmp_path / "b.ome.tif", stack, metadata={"axes": "TYX"} | sizes)
    with tifffile.TiffFile(doubled(tmp_path / "b.ome.tif", tmp_path / "out.ome.tif")) as file:
        stated = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [stated[name] for name in sizes] == [0.25, "µm", 200, "nm"]
    assert read(tmp_path / "out.ome.tif").size == (40, 60)


def test_several_stage_positions_are_not_one_burst(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for _ in range(2):
            file.write(np.array([BAND] * 5), metadata={"axes": "TYX"})
    with pytest.raises(InputError, match="2 OME images, such as stage positions"):
        read(tmp_path / "a.ome.tif")


@pytest.mark.parametrize(("depth", "hole"), [(None, 65535), (8, 255), ("float", np.nan)])
def test_a_maps_values_mean_the_same_at_every_depth(tmp_path, depth, hole):
    band = np.where(KNOWN, BAND // 40, 255).astype(np.uint8)
    items = (
        '<GDALMetadata><Item sample="0" role="scale">0.5</Item><Item sample="0" role="offset">-9</Item></GDALMetadata>'
    )
    tifffile.imwrite(tmp_path / "a.tif", band, extratags=[*GRID, (42112, "s", 0, items), (42113, "s", 0, "255")])
    burst = read(tmp_path / "a.tif")
    write(tmp_path / "out.tif", burst.samples(0), like=burst, depth=depth)
    tags, back = tags_of(tmp_path / "out.tif"), read(tmp_path / "out.tif")
    scale, offset = (float(item.text) for item in ElementTree.fromstring(tags[42112]))
    np.testing.assert_allclose((scale * back[0] + offset)[KNOWN], (0.5 * band - 9)[KNOWN], atol=1e-4)
    np.testing.assert_equal(float(tags[42113]), hole)
    assert np.array_equal(back.valid[0], KNOWN)
