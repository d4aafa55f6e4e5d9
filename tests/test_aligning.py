"""Frames on the reference's grid."""

from dataclasses import replace

import numpy as np
import pytest
from bursts import simulated
from forward_models import KINDS, SIZE, busy_model, record
from scipy import ndimage

from mirestore import ForwardModel, InputError, align
from mirestore.model.frame import CoarseMap, FrameModel


def smooth_scene(*shape):
    return 0.5 + ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2.5, axes=(0, 1))


def test_whole_shifts_and_an_off_centre_kernel_are_undone_exactly():
    scene = np.random.default_rng(0).random(SIZE)
    model = ForwardModel.from_kernels([[[1]], [[1]], [[0, 0, 1]]], SIZE, shifts=[(0, 0), (2, -3), (0, 0)])
    aligned = align([scene, np.roll(scene, (2, -3), (0, 1)), np.roll(scene, 1, 1)], model)
    expected = np.zeros((3, *SIZE), bool)
    expected[1, -2:] = expected[1, :, :3] = expected[2, :, -1] = True
    assert aligned.dtype == np.float32
    assert np.array_equal(aligned.mask, expected)
    np.testing.assert_allclose(aligned.data, np.where(expected, 0, scene), atol=1e-5)


@pytest.mark.parametrize("kind", ["still", "colour", "mosaic"])
def test_homographies_and_flow_are_undone_and_exposures_kept(kind):
    model = replace(busy_model(**KINDS[kind] | KINDS["still"], scale=1), lens=np.ones((1, 1)))
    flow = CoarseMap(np.random.default_rng(1).uniform(-1.5, 1.5, (3, 3, 2)).astype(np.float32), 12)
    model = model.with_frames({1: replace(model.frames[1], flow=flow)})
    scene = smooth_scene(*SIZE, 3)[..., 0 if kind == "still" else slice(None)]
    frames = record(model, scene)
    aligned = align(frames, model)
    assert aligned.shape == (5, *scene.shape)
    assert aligned.mask.mean() < 0.2
    for frame, gain in zip(aligned, model.gain, strict=True):
        error = frame - model.response.to_values(gain * model.response.to_light(scene))
        assert np.abs(error).mean() < (0.01 if kind == "mosaic" else 0.001)
    rigid = align(frames, model.with_frames({1: replace(model.frames[1], flow=None)}))
    assert np.abs(rigid[1] - aligned[1]).mean() > 0.015


def test_masks_the_overlay_and_frames_left_out_are_masked_and_do_not_bleed():
    model = ForwardModel.from_kernels([[[1]]] * 3, SIZE, shifts=[(0, 0), (0.5, 0), (0, 0)])
    model = replace(model.with_frames({2: FrameModel(used=False)}), **KINDS["overlay"])
    frames = record(model, np.full(SIZE, 0.5))
    frames[1, 5, 6] = np.nan
    aligned = align(frames, model)
    assert np.array_equal(aligned.mask[0], model.covered(*model.whole))
    assert np.argwhere(aligned.mask[1, :10]).tolist() == [[4, 6], [5, 6]]
    assert aligned.mask[2].all()
    np.testing.assert_allclose(aligned.compressed(), 0.5, atol=1e-5)


def test_what_the_flow_tears_open_is_masked():
    flow = np.zeros((*SIZE, 2), np.float32)
    flow[:, 16:, 1] = 4
    model = ForwardModel.from_kernels([[[1]]] * 2, SIZE).with_frames({1: FrameModel(flow=CoarseMap(flow, 1))})
    assert np.flatnonzero(align(np.ones((2, *SIZE)), model).mask[1, 10]).tolist() == [16, 17, 18, 19]


def test_without_a_model_one_is_fitted():
    burst = simulated(2, size=(48, 56), blur=0, noise=0.002)[0]
    first, second = align(burst)
    assert np.abs(second - first).mean() < 0.5 * np.abs(burst[1] - burst[0]).mean()


def test_the_model_of_other_frames_is_refused():
    with pytest.raises(InputError, match="the burst has 2 frame"):
        align(np.ones((2, *SIZE)), busy_model())
