"""Darks and flats."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from cameras import NEUTRAL, PATTERNS, UPRIGHT, WHITE, gain_maps, handheld, mosaic, scene, tiled, write_dng

import mirestore
from mirestore import InputError, read, write
from mirestore.io import load
from mirestore.model.response import linear_to_srgb

SIZE = 50, 56
RANDOM = np.random.default_rng(0)
SKY = 20000 * scene(SIZE)[..., 0]
DARK = 500 + RANDOM.exponential(300, SIZE).round()
_FALLOFF = (1 - np.square(np.indices(SIZE) / 60 - 0.4).sum(axis=0)) * RANDOM.normal(1, 0.03, SIZE)
FLAT = _FALLOFF / _FALLOFF.mean()


def counts(light):
    return np.rint(light * FLAT + DARK).clip(0, 65535).astype(np.uint16)


def saved(folder, frames):
    folder.mkdir()
    for index, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{index}.tif", frame)
    return folder


def test_the_dark_is_taken_from_both_and_the_flat_has_a_mean_of_one(tmp_path):
    lights, darks, flats = (saved(tmp_path / str(n), [counts(each)] * 2) for n, each in enumerate((SKY, 0, 30000)))
    burst = read(lights, dark=darks, flat=flats)
    np.testing.assert_allclose(burst, [SKY] * 2, atol=1.5)
    np.testing.assert_allclose(read(lights, dark=darks)[0], SKY * FLAT, atol=0.51)
    crop = slice(3, 30), slice(7, 40)
    assert np.array_equal(read(lights, crop=crop, dark=darks, flat=flats)[0], burst[0][crop])
    for name in "out.tif", "out.png":
        write(tmp_path / name, burst.samples(0), like=burst)
        assert read(tmp_path / name)[0].dtype == np.uint16
        np.testing.assert_allclose(read(tmp_path / name)[0], burst[0], atol=0.51)


def test_a_restoration_shows_neither_the_dark_nor_the_flat():
    lights = [counts(frame) for frame in handheld(SKY, noise=20)]
    options = {"dark": [counts(0)], "flat": counts(30000)}
    model = mirestore.fit(lights, max_blur=0, **options)
    assert np.abs(65535 * mirestore.restore(lights, model=model, **options) - SKY).mean() < 60


@pytest.mark.parametrize("number", [3, 8, 13, 300])
def test_cosmic_rays_and_stars_do_not_reach_the_result_from_any_number_of_frames(number):
    darks = [counts(0) for _ in range(number)]
    flats = [counts(level) for level in np.linspace(40000, 10000, number)]
    for index in range(number):
        darks[index].flat[index] += 9000
        flats[index].flat[-index] += 9000
    np.testing.assert_allclose(load(counts(SKY), dark=darks, flat=flats)[0], SKY, atol=3)


def test_many_darks_lower_the_noise_in_little_memory(tmp_path):
    darks = np.random.default_rng(1).normal(1000, 50, (300, 100, 100)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "darks.tif", darks)
    load(darks[0], dark=tmp_path / "darks.tif")
    tracemalloc.start()
    burst = load(np.full((100, 100), 990, np.uint16), dark=tmp_path / "darks.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert burst[0].std() < 1.2 * 50 / 300**0.5
    assert burst[0].mean() == pytest.approx(-9.5, abs=0.2)
    assert peak < darks.nbytes / 2


@pytest.mark.parametrize("top", [65535, 16383])
def test_clipped_samples_stay_at_the_top_and_useless_pixels_are_masked(top):
    light, dark, flat = counts(SKY / 2).clip(0, top), counts(0), counts(9000)
    light[20:25, 20:25] = light[:3, :3] = top
    dark[30, 30], flat[30, 30], light[30, 30] = 0.9 * top, 0.9 * top + 1000, top
    flat[40, 40] = dark[40, 40]
    burst = load(light, dark=dark, flat=flat)
    assert np.argwhere(~burst.valid[0]).tolist() == [[30, 30], [40, 40]]
    assert burst[0].max() == top
    assert np.array_equal(burst[0] == top, light == top)


def test_an_even_scene_is_not_taken_for_a_clipped_one():
    assert (load(np.full(SIZE, 3000, np.uint16), dark=np.full(SIZE, 500, np.uint16))[0].round() == 2500).all()


@pytest.mark.parametrize("pattern", ["GRBG", "X-Trans"])
@pytest.mark.parametrize(("of_lights", "of_others"), [(1, 1), (6, 1), (1, 3), (8, 6), (5, 7)])
def test_raw_frames_keep_their_colours_however_the_camera_was_held(tmp_path, pattern, of_lights, of_others):
    def shot(name, light, orientation, black):
        seen = light * FLAT[..., None] + DARK[..., None] / 40000
        return write_dng(tmp_path / name, seen, PATTERNS[pattern], orientation=orientation, black=[[black]])

    light = scene(SIZE) * NEUTRAL
    dark, flat = (
        shot("dark.dng", 0 * light, of_others, 66),
        shot("flat.dng", 0 * light + [0.6, 0.4, 0.2], of_others, 62),
    )
    burst = read(shot("a.dng", light, of_lights, 64), dark=dark, flat=flat)
    assert burst.levels == (64, WHITE)
    np.testing.assert_allclose(burst.samples(0), mosaic(UPRIGHT[of_lights](light), burst.cfa), atol=0.004)


def test_a_flat_replaces_a_dngs_own_lens_shading(tmp_path):
    maps = gain_maps({(0, 0): np.full((2, 2), 2.0)}, SIZE)
    path = write_dng(tmp_path / "a.dng", scene(SIZE), PATTERNS["RGGB"], tags=[maps])
    assert "shading" in read(path, dark=np.full(SIZE, 64, np.uint16)).metadata[0]
    assert "shading" not in read(path, flat=np.full(SIZE, 900, np.uint16)).metadata[0]


def test_plain_mosaics_are_corrected_under_an_odd_crop(tmp_path):
    lamp = 30000 * NEUTRAL[tiled(PATTERNS["RGGB"], SIZE)]
    lights, crop = saved(tmp_path / "lights", [counts(SKY)]), (slice(1, 40), slice(3, 40))
    burst = read(lights, cfa="RGGB", crop=crop, dark=counts(0), flat=saved(tmp_path / "flats", [counts(lamp)]))
    np.testing.assert_allclose(burst[0], SKY[crop], rtol=0.005)


def test_pictures_for_screens_are_corrected_in_linear_light():
    def picture(light):
        return np.rint(255 * linear_to_srgb(light * FLAT[..., None] + DARK[..., None] / 50000)).astype(np.uint8)

    light = 0.8 * scene(SIZE)
    burst = load(picture(light), dark=picture(0 * light), flat=picture(0 * light + 0.5))
    np.testing.assert_allclose(burst.samples(0), linear_to_srgb(light), atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dark": counts(0)[1:]}, r"the dark frame 0 has size \(49, 56\)"),
        ({"flat": np.dstack([counts(9)] * 3)}, "the flat frame 0 has shape"),
        ({"dark": counts(0).astype(np.uint8)}, "has type uint8"),
        ({"dark": DARK / 65535}, "values from 0 to 1"),
        ({"dark": []}, "dark: there are no frames"),
        ({"flat": counts(70000)}, "overexposed"),
        ({"dark": counts(0), "flat": counts(0)}, "no light above the dark"),
        ({"dark": load(np.pad(counts(0), 1)).crop(slice(1, 51), slice(1, 57))}, "another crop"),
    ],
)
def test_frames_that_cannot_correct_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load(counts(SKY), **options)


def test_files_of_another_pattern_or_turn_are_refused_by_name(tmp_path):
    lights = write_dng(tmp_path / "a.dng", scene(SIZE), PATTERNS["RGGB"])
    with pytest.raises(InputError, match=r"the flat .*b\.dng has another colour pattern"):
        read(lights, flat=write_dng(tmp_path / "b.dng", scene(SIZE), PATTERNS["BGGR"]))
    turned = [write_dng(tmp_path / f"{turn}.dng", scene(SIZE), orientation=turn) for turn in (1, 3)]
    with pytest.raises(InputError, match=r"3\.dng is turned another way"):
        read(turned, dark=np.zeros((*SIZE, 3)))
