"""Models made from known kernels, against SciPy; and any model as an operator for SciPy and PyLops."""

import numpy as np
import pytest
from bursts import photo, psnr
from forward_models import BAYER, KINDS, busy_model, texture
from scipy import ndimage
from scipy.sparse.linalg import lsqr

from mirestore import ForwardModel, InputError, restore

SIZE = (24, 30)
RANDOM = np.random.default_rng(0)
# Odd, even and mixed sides, and one whose weight lies in a corner.
KERNELS = [RANDOM.random((5, 5)), RANDOM.random((4, 6)), RANDOM.random((1, 2)), np.pad([[1.0, 2]], [(0, 6), (5, 0)])]
KERNELS = [kernel / kernel.sum() for kernel in KERNELS]
INNER = np.s_[4:-4, 4:-4]


def test_frames_are_scipys_convolutions():
    model, image = ForwardModel.from_kernels([7 * kernel for kernel in KERNELS], SIZE), RANDOM.random(SIZE)
    for index, kernel in enumerate(KERNELS):
        expected = ndimage.convolve(image, kernel, mode="nearest")
        np.testing.assert_allclose(model.predict(image, index), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_kernels_are_in_output_pixels_and_shifts_in_input_pixels(scale):
    shifts = [(0, 0), (2, -1), (-1.25, 0.5), (0.3, 1.6)]
    model = ForwardModel.from_kernels(KERNELS, SIZE, 3, scale, shifts)
    image, middle = texture(model), slice((scale - 1) // 2, scale // 2 + 1)
    for index, (kernel, shift) in enumerate(zip(KERNELS, shifts, strict=True)):
        blurred = ndimage.convolve(image, kernel[..., None], mode="nearest")
        moved = ndimage.shift(blurred, (*np.multiply(shift, scale), 0), order=2, mode="nearest")
        expected = moved.reshape(SIZE[0], scale, SIZE[1], scale, 3)[:, middle, :, middle].mean(axis=(1, 3))
        np.testing.assert_allclose(model.predict(image, index)[INNER], expected[INNER], atol=1e-4)


def test_a_mosaic_keeps_one_colour_and_srgb_blurs_in_light():
    image, kernel = RANDOM.random((*SIZE, 3)), KERNELS[0][..., None]
    mosaic = ForwardModel.from_kernels(KERNELS[:1], SIZE, cfa="RGGB").predict(image, 0)
    colours = np.tile(BAYER, (12, 15))[..., None]
    expected = np.take_along_axis(ndimage.convolve(image, kernel, mode="nearest"), colours, axis=2)[..., 0]
    np.testing.assert_allclose(mosaic, expected, atol=1e-4)
    model = ForwardModel.from_kernels(KERNELS[:1], SIZE, 3, encoding="srgb")
    light = ndimage.convolve(((0.5 + image / 2 + 0.055) / 1.055) ** 2.4, kernel, mode="nearest")
    np.testing.assert_allclose(model.predict(0.5 + image / 2, 0), 1.055 * light ** (1 / 2.4) - 0.055, atol=1e-4)


@pytest.mark.parametrize("encoding", ["linear", "srgb"])
def test_noise_is_in_the_frames_encoding(encoding):
    model = ForwardModel.from_kernels(KERNELS[:2], SIZE, noise=[0.01, 0.03], encoding=encoding)
    light = np.array([0, 0.05, 0.18, 0.5])
    assert model.noise.tolist() == [0.01, 0.03]
    np.testing.assert_allclose(np.sqrt(model.variance(1, light)) * model.response.slope(light), 0.03, rtol=0.15)


def test_known_kernels_restore_the_image_in_its_place_and_can_be_saved(tmp_path):
    truth, shifts = photo()[40:104, 90:154], [(0, 0), (2, -1), (-1, 3), (0, 1)]
    frames = [
        ndimage.shift(ndimage.convolve(truth, kernel, mode="nearest"), shift, mode="nearest")
        for kernel, shift in zip(KERNELS, shifts, strict=True)
    ] + RANDOM.normal(0, 0.003, (4, 64, 64))
    ForwardModel.from_kernels(KERNELS, (64, 64), shifts=shifts, noise=0.003).save(tmp_path / "model.npz")
    assert psnr(restore(frames, model=ForwardModel.load(tmp_path / "model.npz"), workers=1), truth) > 38


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernels": []}, "one 2-D kernel for each frame"),
        ({"kernels": KERNELS[0]}, "one 2-D kernel for each frame"),
        ({"kernels": [[[1, -0.1]]]}, "kernel 0 must be non-negative"),
        ({"kernels": [[[1]], [[0]]]}, "kernel 1 must be non-negative and not all zero"),
        ({"kernels": [[[np.nan]]]}, "kernel 0 has NaN"),
        ({"size": (24, 30, 3)}, "size must be"),
        ({"size": (24, 0)}, "size must be"),
        ({"channels": 0}, "channels must be"),
        ({"channels": 4, "cfa": "RGGB"}, "3 for a mosaic"),
        ({"scale": 5}, "scale must be"),
        ({"shifts": [(0, 0)]}, "for each of 4 frames"),
        ({"noise": 0}, "noise must be"),
        ({"noise": [0.1, 0.1]}, "noise must be"),
        ({"cfa": "RGGB", "encoding": "srgb"}, "mosaics are linear"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        ForwardModel.from_kernels(**{"kernels": KERNELS, "size": SIZE} | arguments)


@pytest.mark.parametrize("kind", ["colour", "flickering mosaic", "curve"])
def test_the_operator_predicts_the_frames_light(kind):
    model = busy_model(**KINDS[kind] | {"roll": 0, "focal": np.inf})
    image, to_light = texture(model), model.response.to_light
    frames = [to_light(model.predict(image, index)) - frame.offset for index, frame in enumerate(model.frames)]
    operator = model.operator()
    np.testing.assert_allclose(operator @ to_light(image).ravel(), np.ravel(frames), atol=1e-3)
    samples = RANDOM.normal(size=operator.shape[0])
    assert (operator.T @ samples) @ image.ravel() == pytest.approx(samples @ (operator @ image.ravel()), rel=1e-6)
    assert (operator @ np.ones((image.size, 2), np.float32)).dtype == np.float32


def test_scipy_and_pylops_solve_with_the_operator():
    operator, image = ForwardModel.from_kernels(KERNELS, SIZE).operator(), RANDOM.random(SIZE).ravel()
    np.testing.assert_allclose(lsqr(operator, operator @ image, iter_lim=60)[0], image, atol=0.01)
    pylops = pytest.importorskip("pylops")
    assert pylops.utils.dottest(pylops.aslinearoperator(operator))
