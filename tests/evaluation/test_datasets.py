"""The readers and protocols of the public sets, on small files in their layouts."""

import pickle
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from cameras import PATTERNS, mosaic, scene
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from mirestore import InputError
from mirestore.evaluation import datasets, protocols

TRUTH = scene((128, 128)).astype(np.float32)


def write_planes(path, planes):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.rint(planes).astype(np.uint16))


def packed(picture):
    return np.dstack([picture[::2, ::2, 0], picture[::2, 1::2, 1], picture[1::2, ::2, 1], picture[1::2, 1::2, 2]])


@pytest.mark.parametrize("word", ["flit", "ker"])
def test_levin_groups_four_captures_and_sums_squared_differences(tmp_path, word):
    sharp = TRUTH[..., 0]
    for kernel in range(1, 9):
        savemat(tmp_path / f"im05_{word}{kernel:02}.mat", {"x": sharp, "y": sharp * kernel / 10, "f": np.eye(3)})
    first, second = datasets.levin(tmp_path)
    assert (first.name, len(first.burst), first.scale) == ("scene 5, shakes 1 2 3 4", 4, 1)
    np.testing.assert_allclose(second.burst[1], 0.6 * sharp, atol=1e-6)
    assert first.score(ndimage.shift(sharp, (2.5, -4.25), mode="mirror"))["SSD"] < 0.001
    assert first.score(0.9 * sharp)["SSD"] == pytest.approx(0.01 * np.sum(sharp[15:-15, 15:-15] ** 2), rel=0.01)


def test_koehler_takes_the_best_view_after_a_shift_and_a_gain(tmp_path):
    views = [np.rint(255 * picture).astype(np.uint8) for picture in (scene((128, 128), seed=1), TRUTH)]
    for shake in 1, 10:
        Image.fromarray(views[1]).save(tmp_path / f"Blurry1_{shake}.png")
        Image.fromarray(views[0]).save(tmp_path / f"GroundTruth1_{shake}_1.png")
    savemat(tmp_path / "GroundTruth1_10_2.mat", {"GroundTruth": views[1]})
    unrelated, matching = (case.score(0.7 * np.roll(TRUTH, (6, -9), (0, 1))) for case in datasets.koehler(tmp_path))
    assert unrelated["psnr"] < 25
    assert matching["psnr"] > 55
    assert [len(case.burst) for case in datasets.koehler(tmp_path, frames=2)] == [2]


def test_koehler_reads_the_official_stack_and_passes_over_its_missing_view(tmp_path):
    views = [np.rint(255 * picture).astype(np.uint8) for picture in (scene((128, 128), seed=1), 0 * TRUTH, TRUTH)]
    Image.fromarray(views[2]).save(tmp_path / "Blurry1_3.png")
    savemat(tmp_path / "GroundTruth1_3.mat", {"GroundTruth": np.stack(views, axis=3)})
    (case,) = datasets.koehler(tmp_path)
    assert case.score(TRUTH)["psnr"] == 100
    assert case.score(scene((128, 128), seed=2).astype(np.float32))["psnr"] < 25


def test_koehler_counts_the_uncovered_strip_as_free_of_error():
    noisy = TRUTH + np.random.default_rng(0).normal(0, 0.01, TRUTH.shape).astype(np.float32)
    variance = 0.01**2 + 1 / (12 * 255**2)
    in_place = -10 * np.log10(variance * (0.299**2 + 0.587**2 + 0.114**2))
    assert protocols.koehler(noisy, [TRUTH])["psnr"] == pytest.approx(in_place, abs=0.1)
    moved = protocols.koehler(np.roll(noisy, -32, axis=1), [TRUTH])["psnr"]
    assert moved == pytest.approx(in_place - 10 * np.log10(96 / 128), abs=0.1)


def test_synthetic_burst_is_unpacked_and_scored_with_and_without_a_shift(tmp_path):
    write_planes(tmp_path / "gt/0000/im_rgb.png", 2**14 * TRUTH)
    for index in range(14):
        write_planes(tmp_path / f"bursts/0000/im_raw_{index:02}.png", 2**14 * packed(TRUTH[::4, ::4]))
    (case,) = datasets.synthetic_burst(tmp_path)
    assert (len(case.burst), case.scale, case.burst.cfa.tolist()) == (14, 4, [[0, 1], [1, 2]])
    np.testing.assert_allclose(case.burst[13], mosaic(TRUTH[::4, ::4], PATTERNS["RGGB"]), atol=1e-4)
    assert case.score(TRUTH + 0.01)["PSNR unshifted"] == pytest.approx(40, abs=0.01)
    scores = case.score(ndimage.shift(TRUTH, (1.5, 1.5, 0)))
    assert scores["psnr"] > 55 > 35 > scores["PSNR unshifted"]


def test_burstsr_reads_black_levels_and_exposures_without_running_its_pickles(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    class RatioAsText:
        def __reduce__(self):
            return Fraction, ("1/25",)

    def exif(group, time, iso, f_number):
        values = {"ExposureTime": time, "ISOSpeedRatings": iso, "FNumber": f_number, "MakerNote": Touching()}
        return {f"{group} {name}": SimpleNamespace(values=[value]) for name, value in values.items()}

    shots = {"canon": (5000 * TRUTH, [2048, 2050, 2050, 2046], exif("EXIF", RatioAsText(), 200, Fraction(8)))}
    for index in range(2):
        settings = exif("Image", Fraction(1, 100), 50, Fraction(3, 2))
        shots[f"samsung_{index:02}"] = 1023 * packed(TRUTH[::4, ::4]), [64, 65, 66, 67], settings
    for name, (light, black, tags) in shots.items():
        folder = tmp_path / "val" / "0006_0003" / name
        write_planes(folder / "im_raw.png", light + (black if light.shape[2] == 4 else np.delete(black, 2)))
        facts = {"black_level": black, "color_matrix": np.eye(3), "exif_data": tags}
        (folder / "meta_info.pkl").write_bytes(pickle.dumps(facts))
    (case,) = datasets.burstsr(tmp_path, frames=2)
    assert not (tmp_path / "touched").exists()
    np.testing.assert_allclose(case.burst[1], mosaic(TRUTH[::4, ::4], PATTERNS["RGGB"]), atol=1e-3)
    ratio = (50 / 100 / 1.5**2) / (200 / 25 / 8**2)
    np.testing.assert_allclose(case.score.keywords["truth"], 5000 / 16383 * ratio * TRUTH, atol=1e-4)


def test_burstsr_takes_its_colours_from_the_first_frame_and_masks_what_they_do_not_explain():
    scenery = cv2.resize(TRUTH, (320, 320), interpolation=cv2.INTER_CUBIC)
    truth = scenery @ np.float32([[1, 0.2, 0], [0, 0.8, 0], [0.1, 0, 1.1]])
    image = ndimage.shift(scenery, (2, -1, 0), mode="mirror")
    first_frame = cv2.resize(image, (40, 40))
    assert protocols.burstsr(image, truth, first_frame)["psnr"] > 50
    too_dark = protocols.burstsr(0.9 * image, truth, first_frame)["psnr"]
    assert too_dark == pytest.approx(-10 * np.log10(np.mean((0.1 * truth[40:-40, 40:-40]) ** 2)), abs=0.2)
    truth[150:180, 150:180] += np.float32([0.2, -0.1, 0])  # as bright as before; if scored, it would allow 37 dB
    assert protocols.burstsr(image, truth, first_frame)["psnr"] > 40


def test_realbsr_raw_takes_the_black_level_off_its_frames_and_its_truth(tmp_path):
    write_planes(tmp_path / "022_0047/022_MFSR_Sony_0047_x4_rgb.png", 512 + 15871 * TRUTH)
    for index in range(3):
        write_planes(tmp_path / f"022_0047/022_MFSR_Sony_0047_x1_{index:02}.png", 512 + 15871 * packed(TRUTH[::4, ::4]))
    (case,) = datasets.realbsr_raw(tmp_path, frames=2)
    assert (case.name, len(case.burst), case.scale) == ("022_0047", 2, 4)
    np.testing.assert_allclose(case.burst[1], mosaic(TRUTH[::4, ::4], PATTERNS["RGGB"]), atol=1e-4)
    np.testing.assert_allclose(case.score.keywords["truth"], TRUTH, atol=1e-4)
    with pytest.raises(InputError, match="needs 14 frame"):
        next(datasets.realbsr_raw(tmp_path))


@pytest.mark.parametrize("reader", datasets.READERS.values())
def test_a_folder_of_something_else_is_refused(tmp_path, reader):
    with pytest.raises(InputError, match=tmp_path.name):
        next(reader(tmp_path))


def write_picture(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rint(255 * picture.clip(0, 1)).astype(np.uint8)).save(path)


@pytest.mark.parametrize(
    ("frame", "truth"),
    [
        ("Confocal_MICE/raw/19/shot{}.png", "Confocal_MICE/gt/19/avg50.png"),
        ("test_mix/raw/Confocal_MICE_{}.png", "test_mix/gt/Confocal_MICE_1.png"),
        ("raw/Confocal_MICE_{}.png", "gt/Confocal_MICE_1.png"),
        ("Confocal_MICE/frames/{}.png", "Confocal_MICE/truth.png"),
    ],
)
def test_fmd_takes_the_frames_out_of_their_truth(tmp_path, frame, truth):
    captures = (0.25 + TRUTH[..., 0] / 2 + np.random.default_rng(0).normal(0, 0.1, (50, 128, 128))).clip(0, 1)
    for number in range(11):
        write_picture(tmp_path / frame.format(number + 1), captures[number])
    write_picture(tmp_path / truth, captures.mean(axis=0))
    (case,) = datasets.fmd(tmp_path, frames=10)
    assert (case.name, len(case.burst)) == ("Confocal_MICE", 10)
    given, others = (case.score(part.mean(axis=0).astype(np.float32)) for part in (captures, captures[10:]))
    assert min(given["PSNR unshifted"], others["psnr"]) > 55
    assert max(given["psnr"], others["PSNR unshifted"]) < 45
    with pytest.raises(InputError, match="bursts of 12 frame"):
        next(datasets.fmd(tmp_path, frames=12))


def test_gopro_restores_the_middle_frame_of_each_run(tmp_path):
    for number in range(1, 8):
        for part in "train/other", "test/clip":
            write_picture(tmp_path / part / "blur" / f"{number:06}.png", np.full_like(TRUTH, number / 255))
            write_picture(tmp_path / part / "sharp" / f"{number:06}.png", np.roll(TRUTH, number, axis=0))
    for folder in tmp_path, tmp_path / "test":
        first, second = datasets.gopro(folder, frames=3)
        assert (first.name, [frame[0, 0, 0] for frame in second.burst]) == ("clip/000002", [5, 4, 6])
    assert second.score(np.roll(TRUTH, 5, axis=0))["PSNR unshifted"] > 55
    moved = second.score(TRUTH)
    assert moved["psnr"] > 55 > 35 > moved["PSNR unshifted"]
    with pytest.raises(InputError, match="does not hold bursts"):
        next(datasets.gopro(tmp_path, frames=8))
