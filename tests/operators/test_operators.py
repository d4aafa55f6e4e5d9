"""Each operator against its adjoint and, since both may be wrong alike, against a plain SciPy reference."""

import numpy as np
import pytest
from forward_models import KINDS, busy_model
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from mirestore import InputError
from mirestore.model.imaging import Imaging
from mirestore.model.recording import Recording
from mirestore.operators import (
    Camera,
    Cells,
    Differences,
    FilterFlow,
    FilterFlowOfWeights,
    PoseBasis,
    Sensor,
    Warp,
    dot_test,
    fft,
)
from mirestore.operators.sensor import block_centre, colour_indices
from mirestore.operators.warp import project_grid, spline_prefilter

seeded = settings(max_examples=15, derandomize=True, database=None, deadline=None)
sides = st.integers(8, 70)
BAYER = np.array([[0, 1], [1, 2]])
RADIUS = 8


def positions(shape, samples, seed=0):
    """Anywhere on the plane, and a little beyond it."""
    spread = np.random.default_rng(seed).uniform(-0.1, 1.1, (2, *samples))
    return (spread * np.reshape(shape, (2, 1, 1))).astype(np.float32)


def shaken(shape, spacing, roll=0.02, count=6):
    """Cells, a pose basis over them, and weights."""
    random = np.random.default_rng(1)
    poses = random.uniform(-1, 1, (count, 3)) * [3, 3, roll]
    cells = Cells(shape, RADIUS, spacing)
    camera = Camera(tuple((np.array(shape) - 1) / 2))
    return cells, PoseBasis(poses, camera.jacobians(cells.centres), RADIUS), random.dirichlet(np.ones(count))


def operators(shape, channels):
    """Every operator, with the shape of its input."""
    cells, basis, weights = shaken(shape, 20)
    scene = (channels, *cells.source.shape)
    points = positions(shape, (9, 11))
    return [
        (Differences(), (channels, *shape)),
        (Warp(shape, points[None]), (1, channels, *shape)),
        (Sensor(shape, points), (channels, *shape)),
        (Sensor(shape, points, colour_indices(BAYER, slice(1, 10), slice(0, 11))), (3, *shape)),
        (Sensor(shape, points, shading=np.abs(points[:1])), (channels, *shape)),
        (Recording(busy_model(channels=channels, flicker=True), [1, 3]), (channels, 52, 64)),
        (cells.target, (channels, *shape)),
        (basis, weights.shape),
        (FilterFlow(cells, fft.kernel_spectra(basis(weights).astype(np.float32), cells.tile_shape)), scene),
        (FilterFlowOfWeights(cells, basis, np.random.default_rng(2).random(scene)), weights.shape),
    ]


@seeded
@given(shape=st.tuples(sides, sides), channels=st.integers(1, 3))
def test_every_operator_has_an_exact_adjoint(shape, channels):
    for operator, given_shape in operators(shape, channels):
        assert dot_test(operator, given_shape) < 1e-7, type(operator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operators_keep_the_float_type(dtype):
    for operator, shape in operators((20, 24), 2)[:-1]:
        image = operator(np.ones(shape, dtype))
        assert image.dtype == operator.adjoint(image).dtype == dtype, type(operator)


def wrong_arrays(shape, declared):
    """With an axis too few, with each fixed axis too short or too long, and of integers."""
    yield np.ones(shape[1:])
    for axis, length in enumerate(declared):
        for change in () if length is None else (-1, 1):
            yield np.ones(np.add(shape, change * (np.arange(len(shape)) == axis)))
    yield np.ones(shape, int)


def test_operators_refuse_arrays_that_are_not_theirs():
    for operator, shape in operators((20, 24), 2)[1:]:
        for each, right in (operator, shape), (operator.T, operator(np.ones(shape)).shape):
            assert all(declared in (None, length) for declared, length in zip(each.input_shape, right, strict=True))
            for array in wrong_arrays(right, each.input_shape):
                with pytest.raises(InputError, match=r"must (have the shape|be float32)"):
                    each(array)


def test_parts_that_do_not_fit_together_are_refused():
    cells, basis, _ = shaken((50, 70), 20)
    warp = Warp((20, 24), positions((20, 24), (9, 11))[None])
    mistakes = {
        r"\(any, 3\), not \(6, 2\)": lambda: PoseBasis(basis.poses[:, :2], basis.jacobians, 8),
        "jacobians of PoseBasis": lambda: PoseBasis(basis.poses, basis.jacobians[0], 8),
        "radius": lambda: PoseBasis(basis.poses, basis.jacobians, 1),
        "positions of Warp": lambda: Warp((20, 24), warp.positions[0]),
        "each above 2": lambda: Warp((2, 24), warp.positions),
        "output of Warp must": lambda: warp(np.ones((1, 1, 20, 24)), np.ones((1, 2, 9, 11))),
        "output of Warp.adjoint": lambda: warp.adjoint(np.ones((1, 2, 9, 11)), np.ones((1, 1, 20, 24))),
        "Warp.slopes": lambda: warp.slopes(np.ones((2, 1, 20, 24))),
        "transfer functions": lambda: FilterFlow(cells, np.ones((1, 8, 5), np.complex64)),
        "Differences.adjoint": lambda: Differences().adjoint(np.ones((3, 8, 8))),
        r"B gives the shape \(1, any, 9, 11\), but A takes \(1, any, 20, 24\)": lambda: warp @ warp,
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()


def test_operators_compose_and_transpose():
    cells, basis, weights = shaken((20, 24), 20)
    blur = FilterFlow(cells, fft.kernel_spectra(basis(weights), cells.tile_shape))
    sensor, nabla = Sensor((20, 24), positions((20, 24), (9, 11))), Differences()
    chain, scene = nabla @ sensor @ blur, np.random.default_rng(0).random((2, *cells.source.shape))
    edges = nabla(sensor(blur(scene)))
    assert np.array_equal(chain @ scene, edges)
    assert np.array_equal((chain.T @ chain)(scene), blur.adjoint(sensor.adjoint(nabla.adjoint(edges))))
    assert dot_test(chain, scene.shape) < 1e-7
    assert dot_test(chain.T, edges.shape) < 1e-7
    assert blur.T.T is blur
    assert (sensor @ blur).T.input_shape == (None, 9, 11)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("region", [None, (slice(-3, 20), slice(9, 30))])
def test_the_whole_model_has_an_exact_adjoint(kind, region):
    model, random = busy_model(**KINDS[kind]), np.random.default_rng(0)
    imaging = Imaging(model, model.used, region)
    scene = random.normal(size=imaging.shape)
    frames = imaging(scene)
    others = [random.normal(size=frame.shape) for frame in frames]
    assert sum(map(np.vdot, frames, others)) == pytest.approx(np.vdot(scene, imaging.adjoint(others)), rel=1e-5)


@seeded
@given(count=st.integers(1, 40), rows=st.sampled_from([15, 16, 72]), columns=st.sampled_from([16, 100]))
def test_fft_agrees_with_numpy_and_spares_its_input(count, rows, columns):
    planes = np.random.default_rng(0).random((count, rows, columns))
    spectra = fft.rfft2(planes)
    np.testing.assert_allclose(fft.irfft2(spectra), planes, atol=1e-12)
    np.testing.assert_allclose(spectra, np.fft.rfft2(planes), atol=1e-9)


def test_differences_are_numpys():
    image = np.random.default_rng(0).random((9, 12))
    down, across = Differences()(image)
    np.testing.assert_allclose(down[:-1], np.diff(image, axis=0))
    np.testing.assert_allclose(across[:, :-1], np.diff(image, axis=1))


def test_the_warp_is_scipys_quadratic_spline():
    image = np.random.default_rng(0).random((40, 48))
    points = project_grid(np.array([[0.9, 0.1, 3.3], [-0.1, 0.95, 6.1], [1e-3, 0, 1]]), (30, 34))
    coefficients = fft.irfft2(fft.rfft2(image) * spline_prefilter(*fft.frequencies(image.shape)))
    expected = ndimage.map_coordinates(image, points, order=2, mode="grid-wrap")
    np.testing.assert_allclose(Warp(image.shape, points[None])(coefficients[None, None])[0, 0], expected, atol=1e-5)


def test_the_warps_slopes_are_its_derivatives():
    coefficients = np.random.default_rng(0).random((1, 1, 20, 20))
    points = positions((12, 12), (6, 7))[None] + np.float32(4)
    for axis, step in enumerate(np.eye(2, dtype=np.float32).reshape(2, 2, 1, 1) / 256):
        ahead, behind = (Warp((20, 20), points + sign * step)(coefficients) for sign in (1, -1))
        np.testing.assert_allclose(Warp((20, 20), points).slopes(coefficients)[axis], (ahead - behind) * 128, atol=5e-3)


def test_a_mosaic_keeps_one_colour_of_each_sample():
    light, points = np.random.default_rng(0).random((3, 20, 22)), positions((20, 22), (8, 10))
    colours = colour_indices(BAYER, slice(0, 8), slice(0, 10))
    expected = np.take_along_axis(Sensor((20, 22), points)(light), colours[None], axis=0)
    np.testing.assert_allclose(Sensor((20, 22), points, colours)(light), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 2, 3, 4])
def test_sampling_takes_the_middle_of_each_block(scale):
    image = np.random.default_rng(0).random((12, 12))
    kernel, offset = block_centre(scale)
    first, middle = int((scale - 1) / 2 + offset), slice((scale - 1) // 2, scale // 2 + 1)
    expected = image.reshape(12 // scale, scale, -1, scale)[:, middle, :, middle].mean(axis=(1, 3))
    np.testing.assert_allclose(signal.convolve2d(image, kernel, "same")[first::scale, first::scale], expected)


def test_a_local_kernel_has_the_mass_and_the_mean_of_its_poses():
    _, basis, weights = shaken((60, 80), 30)
    kernels, offsets = basis(weights), np.arange(-RADIUS, RADIUS + 1)
    means = np.stack([kernels.sum(axis=2) @ offsets, kernels.sum(axis=1) @ offsets], axis=1)
    np.testing.assert_allclose(kernels.sum(axis=(1, 2)), 1)
    np.testing.assert_allclose(means, basis.jacobians @ (weights @ basis.poses), atol=1e-9)


def test_poses_shift_points_as_a_turning_pinhole_camera_does():
    focal, point, (pitch, yaw, roll) = 500.0, np.array([150.0, -200.0]), (0.4, -0.3, 5e-4)
    ray = np.array([*point, focal])
    ray = ray + np.cross([-yaw / focal, pitch / focal, roll], ray)
    shift = Camera((0, 0), focal).jacobians(point[None])[0] @ [pitch, yaw, roll]
    np.testing.assert_allclose(shift, focal * ray[:2] / ray[2] - point, atol=1e-3)


def test_filter_flow_with_one_kernel_is_a_convolution():
    cells, basis, weights = shaken((50, 70), 20, roll=0)
    scene = np.random.default_rng(0).random((1, *cells.source.shape))
    blurred = FilterFlow(cells, fft.kernel_spectra(basis(weights), cells.tile_shape))(scene)
    np.testing.assert_allclose(blurred[0], signal.convolve2d(scene[0], basis(weights)[0], "valid"), atol=1e-6)


def test_filter_flow_nears_the_exact_sum_of_warps_as_its_cells_shrink():
    shape = np.array([96, 128])
    scene = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape + 2 * RADIUS), 1.5)
    errors = []
    for spacing in (200, 32, 12):
        cells, basis, weights = shaken(tuple(shape), spacing)
        exact = 0
        for (pitch, yaw, roll), weight in zip(basis.poses, weights, strict=True):
            back, centre = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]]), (shape - 1) / 2
            offset = centre + RADIUS - back @ (centre + np.array([pitch, yaw]))
            exact += weight * ndimage.affine_transform(scene, back, offset, tuple(shape))
        by_image = FilterFlow(cells, fft.kernel_spectra(basis(weights), cells.tile_shape))(scene[None])
        np.testing.assert_allclose(FilterFlowOfWeights(cells, basis, scene[None])(weights), by_image, atol=1e-9)
        errors.append(np.std(by_image[0] - exact) / np.std(exact))
    assert errors[0] > 2 * errors[1] > 2.5 * errors[2]
    assert errors[2] < 0.03
