"""The self-supervised loss in NumPy: its value, its gradient, and what it keeps from a method."""

from dataclasses import replace

import numpy as np
import pytest
from forward_models import FRAMES, KINDS, SIZE, UNIFORM, busy_model, record, texture
from scipy import ndimage
from skimage import data

from mirestore import InputError, SelfSupervisedLoss, fit, simulate
from mirestore.burst import as_burst
from mirestore.evaluation.handheld import gaussian_lens
from mirestore.model.response import Response
from mirestore.model.signature import signed


@pytest.fixture(scope="module")
def model():
    return busy_model()


@pytest.fixture(scope="module")
def frames(model):
    return record(model, texture(model))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("norm", ["l1", "l2"])
def test_gradient_matches_finite_differences(kind, norm):
    model = busy_model(**KINDS[kind])
    loss = SelfSupervisedLoss(model, record(model, texture(model)), norm=norm)
    image, step = texture(model, seed=1), 1e-7
    gradient = loss.gradient(image)
    assert gradient.shape == image.shape
    for direction in np.random.default_rng(2).normal(size=(2, *image.shape)):
        slope = (loss(image + step * direction) - loss(image - step * direction)) / (2 * step)
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_linearised_predictions_match_finite_differences_and_their_adjoint(kind):
    model = busy_model(**KINDS[kind])
    loss, image, step = SelfSupervisedLoss(model, record(model, 0.5 * texture(model))), texture(model, seed=1), 1e-7
    jacobian, random = loss.linearised(image), np.random.default_rng(2)
    direction, samples = random.normal(size=image.shape), random.normal(size=jacobian.shape[0])
    change = (loss.residuals(image + step * direction) - loss.residuals(image - step * direction)) / (2 * step)
    np.testing.assert_allclose(jacobian @ direction.ravel(), change.ravel(), atol=1e-6)
    assert samples @ (jacobian @ direction.ravel()) == pytest.approx(jacobian.rmatvec(samples) @ direction.ravel())


@pytest.mark.parametrize(("norm", "power"), [("l1", 1), ("l2", 2)])
def test_value_is_the_mean_error_of_the_scored_samples_in_the_frames_encoding(norm, power):
    model = busy_model(**KINDS["colour"])
    frames, image = record(model, texture(model)), texture(model, seed=1).astype(np.float32)
    loss = SelfSupervisedLoss(model, frames, [1, 3], norm=norm)
    errors = [(model.predict(image, index) - frames[index])[v] for index, v in zip([1, 3], loss.scored, strict=True)]
    assert loss(image) == pytest.approx(np.mean(np.abs(np.concatenate(errors)) ** power), rel=1e-3)
    assert loss.gradient(image).dtype == np.float32


@pytest.mark.parametrize("kind", KINDS)
def test_the_scene_explains_its_own_frames(kind):
    model = busy_model(**KINDS[kind] | UNIFORM)
    assert SelfSupervisedLoss(model, record(model, texture(model)), [1, 2, 3, 4])(texture(model)) < 1e-4


@pytest.mark.parametrize("kind", ["flicker", "flickering mosaic"])
def test_balance_shading_and_offset_act_on_each_sample(kind):
    model = busy_model(**KINDS[kind])
    frame, scene = model.frames[2], texture(model)
    even = model.with_frames({2: replace(frame, balance=None, shading=None, offset=0)}).predict(scene, 2)
    shading = ndimage.zoom(frame.shading.values, 8, order=1, mode="nearest", grid_mode=True)[: SIZE[0]]
    gains = (
        shading[..., None] * frame.balance
        if model.cfa is None
        else shading * np.tile(frame.balance[model.cfa], (13, 16))
    )
    np.testing.assert_allclose(model.predict(scene, 2), gains * even + frame.offset, atol=1e-4)


def test_each_zone_is_blurred_by_its_own_shake():
    model = busy_model(zones=np.array([[-3.0, 0], [3, 0]]), **UNIFORM)
    frame, scene = replace(model.frames[0], motion=np.eye(3)), texture(model)
    zoned = model.with_frames({0: frame}).predict(scene, 0)
    for zone, own, other in ((-3, 0), np.s_[:5], np.s_[-5:]), ((3, 0), np.s_[-5:], np.s_[:5]):
        plain = model.with_frames({0: replace(frame, shake=frame.shake.at(zone))}).predict(scene, 0)
        assert np.abs(zoned - plain)[own].max() < 0.001 < 0.05 < np.abs(zoned - plain)[other].max()


def test_neither_the_overlay_nor_the_scene_behind_it_is_scored():
    model = busy_model(**KINDS["overlay"])
    scene = texture(model)
    loss = SelfSupervisedLoss(model, record(model, scene), [1, 2, 3, 4])
    captioned = np.where(np.kron(model.covered(*model.whole), np.ones((2, 2))), 1, scene)
    assert np.abs(loss.residuals(captioned)).max() < 0.01  # the caption differs by about a half
    plain = SelfSupervisedLoss(busy_model(), record(model, scene), [1, 2, 3, 4])
    assert np.array_equal(np.array(loss.scored)[:, :, :10], np.array(plain.scored)[:, :, :10])


def test_the_model_of_another_burst_is_refused(model, frames):
    model = signed(model, as_burst(frames))
    assert SelfSupervisedLoss(model, frames)(texture(model)) < 1e-3
    with pytest.raises(InputError, match="is not the frame that the model was fitted to"):
        SelfSupervisedLoss(model, record(model, texture(model, seed=1)))


@pytest.mark.parametrize("cfa", [None, "RGGB"])
def test_the_truth_beats_blurred_sharpened_and_shifted_copies_under_a_fitted_model(cfa):
    lens = gaussian_lens(0.6)
    burst, truth = simulate(data.astronaut()[60:220, 140:300], blur=0, noise=0.003, lens=lens, cfa=cfa)
    loss = SelfSupervisedLoss(fit(burst, scale=2, max_blur=0, lens=lens, workers=1), burst)
    blurred = ndimage.gaussian_filter(truth, (0.8, 0.8, 0))
    for copy in (blurred, 2 * truth - blurred, ndimage.shift(truth, (0, 0.5, 0), mode="nearest")):
        assert 1.1 * loss(truth) < loss(copy)


def test_held_out_frames_do_not_reach_the_method(model, frames):
    inputs = SelfSupervisedLoss(replace(model, reference=2), frames, [0, 4]).inputs
    assert np.array_equal(inputs.frames, frames[[2, 1, 3]])
    assert all(frame.base is None for frame in inputs)


def test_the_loss_does_not_depend_on_the_input_frames(model, frames):
    other, image = frames.copy(), texture(model, seed=1)
    other[:3] = 0
    assert SelfSupervisedLoss(model, other, [3, 4])(image) == SelfSupervisedLoss(model, frames, [3, 4])(image)


def test_the_default_split_is_seeded_and_spares_the_reference_and_dropped_frames(model, frames):
    model = replace(model, reference=1, frames=(*model.frames[:4], replace(model.frames[4], used=False)))
    splits = [SelfSupervisedLoss(model, frames, seed=seed).held_out for seed in range(12)]
    assert set(splits) == {(0,), (2,), (3,)}
    assert splits == [SelfSupervisedLoss(model, frames, seed=seed).held_out for seed in range(12)]


def test_masked_samples_are_not_scored(model, frames):
    valid = np.ones(frames.shape, bool)
    valid[3, 12:16, 14:20] = False
    spoilt = np.where(valid, frames, np.nan)
    spoilt[3][~model.valid[3]] = 1
    assert SelfSupervisedLoss(model, spoilt, [3], valid=valid)(texture(model)) < 1e-4


def test_a_clipped_sample_asks_only_for_enough_light():
    model = busy_model(response=Response(ceiling=1.0))
    loss = SelfSupervisedLoss(model, np.ones((FRAMES, *SIZE)), [2])
    bright, dim = np.full(model.output_size, 3.0), np.full(model.output_size, 0.5)
    assert loss(bright) == 0
    assert not loss.gradient(bright).any()
    assert loss(dim) == pytest.approx(1 - 0.5 * model.gain[2], rel=1e-4)


def test_samples_that_see_past_the_image_are_not_scored(model):
    inner = texture(model)[12:-12, 12:-12]
    frames = record(model, np.pad(inner, 12, constant_values=1))[:, 6:-6, 6:-6]
    window = model.window(slice(6, -6), slice(6, -6))
    assert np.abs(window.predict(inner, 1) - frames[1]).max() > 0.1
    loss = SelfSupervisedLoss(window, frames, [1, 2, 3, 4], norm="l2")
    assert loss(inner) < 2e-3**2


@pytest.mark.parametrize(
    ("held_out", "message"),
    [
        ([0], "it is the reference"),
        ([5], "there are 5 frames"),
        ([4, -1], "frame 4 twice"),
        ([], "one or more frames"),
        ([1.5], "indices"),
        (3, "indices"),
    ],
)
def test_a_bad_split_is_refused(model, frames, held_out, message):
    with pytest.raises(InputError, match=message):
        SelfSupervisedLoss(model, frames, held_out)


def test_bursts_that_cannot_be_scored_are_refused(model, frames):
    with pytest.raises(InputError, match="no frame to hold out"):
        SelfSupervisedLoss(model.select([0]), frames[:1])
    with pytest.raises(InputError, match="without its reference"):
        SelfSupervisedLoss(model.select([1, 2]), frames[1:3])
    with pytest.raises(InputError, match="nothing to score"):
        SelfSupervisedLoss(model.window(slice(0, 5), slice(0, 5)), frames[:, :5, :5])
    with pytest.raises(InputError, match="the burst has 4 frame"):
        SelfSupervisedLoss(model, frames[:4])
    with pytest.raises(InputError, match="norm must be"):
        SelfSupervisedLoss(model, frames, norm="huber")


def test_a_bad_image_is_refused(model, frames):
    loss = SelfSupervisedLoss(model, frames)
    for image in (frames[0], np.zeros(model.output_size, np.uint8), np.zeros((*model.output_size, 3))):
        with pytest.raises(InputError, match="takes floats of 52×64 with 1 channel"):
            loss(image)
    with pytest.raises(InputError, match="NaN"):
        loss.gradient(np.full(model.output_size, np.nan))
