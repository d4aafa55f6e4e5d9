"""The readers and protocols of the public sets, on small files in their layouts."""

import pickle
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from cameras import PATTERNS, mosaic, scene
from PIL import Image
from scipy import ndimage
from scipy.io import savemat

from mirestore import InputError
from mirestore.evaluation import datasets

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


def test_burstsr_reads_black_levels_without_running_its_pickles(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    planes = {"canon": (5000 * TRUTH, [2048, 2050, 2050, 2046])}
    planes |= {f"samsung_{index:02}": (1023 * packed(TRUTH[::4, ::4]), [64, 65, 66, 67]) for index in range(2)}
    for name, (light, black) in planes.items():
        folder = tmp_path / "val" / "0006_0003" / name
        write_planes(folder / "im_raw.png", light + (black if light.shape[2] == 4 else np.delete(black, 2)))
        facts = {"black_level": black, "color_matrix": np.eye(3), "exif_data": {"a": Fraction(1, 3), "b": Touching()}}
        (folder / "meta_info.pkl").write_bytes(pickle.dumps(facts))
    (case,) = datasets.burstsr(tmp_path, frames=2)
    assert not (tmp_path / "touched").exists()
    np.testing.assert_allclose(case.burst[1], mosaic(TRUTH[::4, ::4], PATTERNS["RGGB"]), atol=1e-3)
    recoloured = ndimage.shift(TRUTH, (2, -1, 0), mode="mirror") @ np.float32([[1, 0.2, 0], [0, 0.8, 0], [0.1, 0, 1.2]])
    assert case.score(recoloured)["psnr"] > 45 > case.score(ndimage.gaussian_filter(TRUTH, (3, 3, 0)))["psnr"]


@pytest.mark.parametrize("reader", datasets.READERS.values())
def test_a_folder_of_something_else_is_refused(tmp_path, reader):
    with pytest.raises(InputError, match=tmp_path.name):
        next(reader(tmp_path))
