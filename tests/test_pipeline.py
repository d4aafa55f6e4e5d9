"""What `restore` promises of its result, and how it treats odd and bad input."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from bursts import photo, psnr, simulated
from scipy import ndimage

import mirestore
from mirestore import InputError
from mirestore.evaluation.simulation import simulate_with_model
from mirestore.model.response import linear_to_srgb, srgb_to_linear
from mirestore.solvers.nonblind import tiles


def enlarged(frame, scale):
    return cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
@pytest.mark.parametrize("reference", [0, 2])
def test_the_result_lies_on_the_references_grid(scale, reference):
    def spot(rows, columns):
        return 0.1 + 0.7 * np.exp(-((rows - 19.3) ** 2 + (columns - 22.6) ** 2) / 18)

    shifts = np.array([[0, 0], [0.4, -1.2], [-1.7, 0.5]])
    frames = [spot(*np.indices((40, 46)) - shift[:, None, None]) for shift in shifts]
    image = mirestore.restore(frames, scale=scale, reference=reference)
    assert image.shape == (40 * scale, 46 * scale)
    centre = (np.array(ndimage.center_of_mass((image - 0.15).clip(0))) + 0.5) / scale - 0.5
    np.testing.assert_allclose(centre, shifts[reference] + [19.3, 22.6], atol=0.03)


@pytest.mark.parametrize(
    ("camera", "gain"),
    [
        ({"frames": 6, "scale": 2, "blur": 0}, 3),
        ({"frames": 6, "scale": 2, "blur": 5}, 5),
        ({"frames": 2, "blur": 7}, 5),
        ({"frames": 1, "blur": 0}, -1),
        ({"frames": 1, "blur": 0, "scale": 2}, 0),
        ({"frames": 1, "blur": 8, "roll": 0, "size": (220, 220)}, 2),
        ({"frames": 30, "blur": 0, "noise": 0.03, "size": (48, 56), "encoding": "linear"}, 7),
        ({"frames": 4, "blur": 0, "gains": [1, 0.25, 3, 0.5], "noise": 0.01}, 3),
    ],
    ids=str,
)
def test_the_result_beats_the_reference_frame(camera, gain):
    burst, truth, known = simulated(**camera)
    image = mirestore.restore(burst, scale=known.scale)
    assert psnr(image, truth) > psnr(enlarged(burst[0], known.scale), truth) + gain


def test_fit_then_restore_is_restore_whatever_the_workers():
    burst, *_ = simulated(3, 2, (48, 128), colour=True, blur=4)
    before = [frame.copy() for frame in burst]
    image = mirestore.restore(burst, scale=2, workers=3)
    assert image.dtype == np.float32
    np.testing.assert_array_equal(mirestore.restore(burst, model=mirestore.fit(burst, scale=2, workers=1)), image)
    np.testing.assert_array_equal(list(burst), before)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_from_threads_and_forked_children_agree():
    frames = list(simulated(3, size=(48, 48), blur=3)[0])
    expected = mirestore.restore(frames)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(mirestore.restore, [frames] * 3))
    with multiprocessing.get_context("fork").Pool(1) as children:
        results.append(children.apply_async(mirestore.restore, [frames]).get(timeout=120))
    np.testing.assert_array_equal(results, [expected] * 4)


def test_tiles_leave_no_seams(monkeypatch):
    soft = ndimage.gaussian_filter(photo(), 1.0)  # the errors at sharp edges would drown a seam's
    burst, truth, model = simulate_with_model(soft, 4, 1, size=(192, 192), blur=9)
    whole = mirestore.restore(burst, model=model)
    monkeypatch.setattr(tiles, "TILE", 48)
    errors = np.array([whole, mirestore.restore(burst, model=model)]) - truth
    seams = np.add.outer([48, 96, 144], np.arange(-4, 4)).ravel()
    for seam in (np.s_[:, seams], np.s_[:, :, seams]):
        untiled, tiled = np.sqrt(np.mean(errors[seam] ** 2, axis=(1, 2)))
        assert tiled < 1.1 * untiled


def test_signed_data_keep_their_deepest_dips():
    scene = np.random.default_rng(0).normal(0, 0.01, (48, 48))
    scene[:, :24] -= 0.5
    scene[30, 12] = -3
    assert mirestore.restore([scene] * 3, max_blur=0)[30, 12] < -2.5


def test_merging_aliased_frames_at_their_own_size_does_no_harm():
    burst, truth, _ = simulated(4, scale=2, blur=0)
    truth = linear_to_srgb(cv2.resize(srgb_to_linear(truth), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    assert psnr(mirestore.restore(burst), truth, border=2) > psnr(burst[0], truth, border=2)


def test_other_frames_fill_what_the_reference_lacks():
    burst, truth, _ = simulated(4, blur=0)
    frames, valid = np.array(list(burst)), np.ones((4, *burst.size), bool)
    frames[0, 40:70, 50:90], valid[0, 40:70, 50:90] = 1, False
    model = mirestore.fit(frames, valid=valid)
    assert psnr(mirestore.restore(frames, model=model)[40:70, 50:90], truth[40:70, 50:90], border=1) > 32


def test_a_lamp_does_not_ring():
    scene = 0.7 * photo()[60:190, 60:190]
    scene[60:63, 70:73] = 4  # some twenty times white, once decoded
    burst, truth, _ = simulate_with_model(scene, 4, 1, blur=9, roll=0)
    error = (mirestore.restore(burst, model=mirestore.fit(burst)).clip(0, 1) - truth.clip(0, 1))[45:78, 55:88]
    assert error.std() < 0.06
    assert np.abs(burst[0] - truth.clip(0, 1))[45:78, 55:88].std() > 0.1


@pytest.mark.parametrize("level", [0, 0.3, 1])
@pytest.mark.parametrize(("count", "scale"), [(1, 1), (3, 2)])
def test_flat_frames_stay_flat(level, count, scale):
    image = mirestore.restore(np.full((count, 24, 40, 3), level, np.float32), scale=scale)
    np.testing.assert_allclose(image, level, atol=2e-3)


@pytest.mark.parametrize("scale", [1, 2])
def test_identical_frames_give_that_frame(scale):
    frame = photo()[60:150, 80:180].astype(np.float32)
    image = mirestore.restore([frame] * 4, scale=scale)
    assert psnr(cv2.resize(image, frame.shape[::-1], interpolation=cv2.INTER_AREA), frame) > 33


@pytest.mark.parametrize("size", [(16, 16), (17, 230), (230, 19)])
def test_tiny_and_thin_frames(size):
    burst, truth, _ = simulated(3, size=size, blur=0, shift=1, roll=0)
    assert psnr(mirestore.restore(burst), truth, border=2) > 30


def test_more_smoothing_leaves_less_detail():
    burst, _, model = simulated(3, size=(48, 48), blur=0, noise=0.02)
    detail = [np.abs(np.diff(mirestore.restore(burst, model=model, smoothing=s))).mean() for s in (0.2, 1, 5)]
    assert detail[0] > detail[1] > detail[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": 0}, "scale must be"),
        ({"scale": 1.5}, "scale must be"),
        ({"scale": True}, "scale must be"),
        ({"reference": 2}, "reference must be"),
        ({"reference": "worst"}, "reference must be"),
        ({"max_blur": -1}, "max_blur must be"),
        ({"smoothing": 0}, "smoothing must be"),
        ({"workers": 0}, "workers must be"),
        ({"lens": np.ones((2, 3))}, "odd sides"),
        ({"lens": -np.ones((3, 3))}, "non-negative"),
        ({"model": "burst.npz"}, "must be a ForwardModel"),
        ({"valid": [np.zeros((20, 20), bool), np.ones((20, 20), bool)]}, "frame 0 is the reference"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        mirestore.restore(np.ones((2, 20, 20)), **options)


def test_frames_too_small_and_options_against_the_model():
    with pytest.raises(InputError, match="frame 0 is 8×40, too small"):
        mirestore.restore(np.ones((2, 8, 40)))
    burst, _, model = simulated(2, size=(32, 32))
    with pytest.raises(InputError, match="scale is 2, but the model was fitted with 1"):
        mirestore.restore(burst, model=model, scale=2)


def test_a_bar_only_when_asked_for_or_on_a_terminal(capsys):
    frames = list(simulated(2, size=(32, 32), blur=0)[0])
    mirestore.restore(frames)
    assert not capsys.readouterr().err
    mirestore.restore(frames, progress=True)
    assert "restoring" in capsys.readouterr().err


def test_importing_the_package_loads_nothing_slow():
    code = "import sys, mirestore; print({'numba', 'cv2', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"
