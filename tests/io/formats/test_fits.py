"""FITS in and out."""

import numpy as np
import pytest
from cameras import PATTERNS, handheld, mosaic, scene

from mirestore import InputError, RestorationWarning, read, write
from mirestore.cli import main

fits = pytest.importorskip("astropy.io.fits")
WCS = pytest.importorskip("astropy.wcs").WCS

SKY = (30000 * scene((32, 48))[..., 0]).astype(np.int16)
CUBE = np.stack([SKY + n for n in range(5)])
TANGENT = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 31.0, "CRVAL2": 46.0, "CRPIX1": 20.5, "CRPIX2": 9}
MATRIX = {"CD1_1": -1e-3, "CD1_2": 2e-4, "CD2_1": 3e-4, "CD2_2": 1e-3}
SIP = {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 3, "B_ORDER": 3, "A_2_0": 1e-3, "B_1_2": 1e-4}


def save(path, data, cards=None):
    image = fits.PrimaryHDU(data)
    image.header.update(cards or {})
    image.writeto(path)
    return path


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i4", "u4", "f4", "f8"])
@pytest.mark.parametrize("name", ["a.FITS", "a.fit", "a.fits.gz"])
def test_a_cube_is_frames_in_its_own_type(tmp_path, dtype, name):
    burst = read(save(tmp_path / name, CUBE.astype(dtype)), frames=slice(1, 4))
    assert np.array_equal(burst, CUBE[1:4].astype(dtype))
    assert (burst[0].dtype, burst.levels[0], burst.encoding) == (dtype, 0, "linear")


def test_extensions_of_one_name_are_frames_with_the_primary_cards(tmp_path):
    units = [fits.CompImageHDU(frame, name=name) for frame in CUBE[:2] for name in ("SCI", "ERR")]
    fits.HDUList([fits.PrimaryHDU(header=fits.Header({"OBJECT": "M 13"})), *units]).writeto(tmp_path / "a.fits.fz")
    burst = read(tmp_path / "a.fits.fz")
    assert np.array_equal(burst, CUBE[:2])
    write(tmp_path / "out.fits", burst.samples(0), like=burst)
    assert fits.getval(tmp_path / "out.fits", "OBJECT") == "M 13"


@pytest.mark.parametrize(("zero", "step"), [(0, 1), (32768, 1), (10, 0.5)])
def test_blank_pixels_are_masked_and_the_rest_scaled(tmp_path, zero, step):
    path = save(tmp_path / "a.fits", np.where(SKY > 9000, SKY, np.int16(-7)))
    with fits.open(path, "update") as file:
        file[0].header.update(BLANK=-7, BZERO=zero, BSCALE=step)
    burst = read(path)
    assert np.array_equal(burst.valid[0], SKY > 9000)
    assert np.array_equal(burst[0][SKY > 9000], zero + step * SKY[SKY > 9000].astype(float))


@pytest.mark.parametrize(
    ("cards", "pattern"),
    [({}, "RGGB"), ({"XBAYROFF": 1}, "GRBG"), ({"ROWORDER": "TOP-DOWN"}, "RGGB"), ({"ROWORDER": "BOTTOM-UP"}, "GBRG")],
)
def test_a_bayer_pattern_makes_mosaics_and_a_result_is_colour(tmp_path, cards, pattern):
    burst = read(save(tmp_path / "a.fits", CUBE[:3], {"BAYERPAT": "RGGB"} | cards))
    assert (len(burst), burst.cfa.tolist()) == (3, PATTERNS[pattern].tolist())
    write(tmp_path / "out.fits", scene((32, 48)), like=burst, keep_location=True)
    result = read(tmp_path / "out.fits")
    assert result.cfa is None
    np.testing.assert_allclose(result, [32767 * scene((32, 48))], rtol=1e-6)


def test_three_planes_are_colours_or_frames_by_their_cards_and_their_company(tmp_path):
    assert read(save(tmp_path / "rgb.fits", CUBE[:3], {"ROWORDER": "TOP-DOWN"})).channels == 3
    assert len(read(save(tmp_path / "time.fits", CUBE[:3], {"CTYPE3": "TIME"}))) == 3
    plain = [save(tmp_path / name, CUBE[:3]) for name in ("a.fits", "b.fits")]
    assert np.array_equal(read(plain), [CUBE[:3].transpose(1, 2, 0)] * 2)
    with pytest.warns(RestorationWarning, match="taken as frames"):
        assert len(read(plain[0])) == 3


def test_spectra_and_cut_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="along FREQ"):
        read(save(tmp_path / "a.fits", CUBE, {"CTYPE3": "FREQ"}))
    path = save(tmp_path / "b.fits", CUBE)
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match=r"b\.fits: truncated"):
        read(path)


@pytest.mark.parametrize(
    "cards", [MATRIX, MATRIX | SIP, {"CDELT1": -1e-3, "CDELT2": 1e-3, "CROTA2": 30}, {"PC1_1": 1e-3, "PC2_2": 2e-3}]
)
def test_the_wcs_follows_crop_and_scale(tmp_path, cards):
    path = save(tmp_path / "a.fits", SKY, TANGENT | cards | {"XPIXSZ": 4.5})
    write(tmp_path / "out.fits", np.zeros((60, 90)), like=read(path, crop=(slice(4, 24), slice(10, 40))))
    before, after = fits.getheader(path), fits.getheader(tmp_path / "out.fits")
    points = np.array([[0, 0], [89, 0], [40, 59]])
    expected = WCS(before).all_pix2world((points + 0.5) / 3 - 0.5 + [10, 4], 0)
    np.testing.assert_allclose(WCS(after).all_pix2world(points, 0), expected, atol=1e-9, rtol=0)
    assert after["XPIXSZ"] == 1.5


@pytest.mark.parametrize("keep", [False, True])
def test_the_command_keeps_counts_and_names_the_site_only_on_request(tmp_path, keep):
    private = {"SITELAT": 48.5, "OBSGEO-X": 4e6, "OBSERVER": "Caroline", "CAMERAID": "A-17"}
    for index, frame in enumerate(handheld(scene()[..., 0])):
        save(tmp_path / f"{index}.fits", (4000 * frame).astype(np.int16), private | {"OBJECT": "M 13"})
    arguments = ["restore", str(tmp_path), "-o", str(tmp_path / "out.fits"), "--max-blur", "0", "--workers", "1"]
    assert main(arguments) == main(arguments + ["--keep-location"] * keep) == 0
    with fits.open(tmp_path / "out.fits") as file:
        file.verify("exception")
        assert file[0].data.mean() == pytest.approx(4000 * scene()[..., 0].mean(), rel=0.002)
        assert file[0].header["OBJECT"] == "M 13"
        assert {name: file[0].header[name] for name in private if name in file[0].header} == (private if keep else {})


@pytest.mark.parametrize("cards", [{}, {"ROWORDER": "TOP-DOWN"}])
def test_three_planes_with_a_pattern_are_mosaics_only_if_they_look_so(tmp_path, cards):
    light, cards = 30000 * scene((32, 48)) * [0.5, 1, 0.7], cards | {"BAYERPAT": "GRBG"}
    stacked = read(save(tmp_path / "stacked.fits", light.transpose(2, 0, 1), cards))
    assert stacked.cfa is None
    assert np.array_equal(stacked, [light])
    mosaics = np.array([gain * mosaic(light, PATTERNS["GRBG"]) for gain in (1, 0.8, 0.5)])
    assert np.array_equal(read(save(tmp_path / "raw.fits", mosaics, cards)), mosaics)


def extensions(path, cards):
    fits.HDUList([fits.PrimaryHDU(), *(fits.ImageHDU(SKY, fits.Header(each)) for each in cards)]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ([{"EXTNAME": "SCI", "CCDCHIP": chip} for chip in (1, 2)], "CCDCHIP"),
        ([{"EXTNAME": f"ccd0{chip}"} for chip in (1, 2)], "EXTNAME"),
        ([TANGENT | MATRIX | {"CRPIX1": column} for column in (0, -50)], "their place on the sky"),
    ],
)
def test_the_chips_of_one_exposure_are_refused(tmp_path, cards, cause):
    with pytest.raises(InputError, match=f"differ in {cause}, so they are chips"):
        read(extensions(tmp_path / "a.fits", cards))


def test_dithered_exposures_of_one_chip_are_frames(tmp_path):
    cards = [TANGENT | MATRIX | {"CCDCHIP": 1, "CRVAL2": 46 + step / 1000} for step in range(3)]
    assert len(read(extensions(tmp_path / "a.fits", cards))) == 3


def test_the_uncertainty_has_the_results_counts_and_sky(tmp_path):
    noise = np.random.default_rng(0).normal(0, 200, (4, *SKY.shape))
    save(tmp_path / "a.fits", (SKY + noise).astype(np.int16), TANGENT | MATRIX | {"BUNIT": "adu"})
    outputs = ["-o", tmp_path / "out.fits", "--uncertainty", tmp_path / "sigma.fits"]
    assert main(["restore", *map(str, [tmp_path / "a.fits", *outputs, "--crop", "2:32,4:48", "--max-blur", 0])]) == 0
    result, sigma = (fits.getheader(tmp_path / name) for name in ("out.fits", "sigma.fits"))
    assert all(sigma[card] == result[card] for card in (*TANGENT, *MATRIX, "BUNIT"))
    assert 20 < np.median(fits.getdata(tmp_path / "sigma.fits")) < 400
